-- Standard problems of global optimisation, with their usual ranges. peers/scipy_global.py has the same.
local nd = require "nadir"

local pi = math.pi

local function rastrigin(x) return nd.sum(x ^ 2 + 10 - 10 * nd.cos(2 * pi * x)) end

local function ackley(x)
    return 20 + math.exp(1) - 20 * nd.exp(-0.2 * nd.sqrt(nd.mean(x ^ 2))) - nd.exp(nd.mean(nd.cos(2 * pi * x)))
end

local function griewank(x)
    local product = 1
    for i = 1, #x do
        product = product * math.cos(x[i] / math.sqrt(i))
    end
    return 1 + nd.sum(x ^ 2) / 4000 - product
end

local function schwefel(x) return -nd.sum(x * nd.sin(nd.sqrt(nd.abs(x)))) end

local function levy(x)
    local w, n = 1 + (x - 1) / 4, #x
    local sum = math.sin(pi * w[1]) ^ 2 + (w[n] - 1) ^ 2 * (1 + math.sin(2 * pi * w[n]) ^ 2)
    for i = 1, n - 1 do
        sum = sum + (w[i] - 1) ^ 2 * (1 + 10 * math.sin(pi * w[i] + 1) ^ 2)
    end
    return sum
end

local function michalewicz(x) return -nd.sum(nd.sin(x) * nd.sin(nd.linspace(1, #x, #x) * x ^ 2 / pi) ^ 20) end

local function styblinski_tang(x) return nd.sum(x ^ 4 - 16 * x ^ 2 + 5 * x) / 2 end

local function rosenbrock(x)
    local sum = 0
    for i = 1, #x - 1 do
        sum = sum + 100 * (x[i + 1] - x[i] ^ 2) ^ 2 + (1 - x[i]) ^ 2
    end
    return sum
end

local function eggholder(p)
    local x, y = p[1], p[2] + 47
    return -y * math.sin(math.sqrt(math.abs(x / 2 + y))) - x * math.sin(math.sqrt(math.abs(x - y)))
end

local ONE_TO_FIVE = nd.linspace(1, 5, 5)

local function shubert(x)
    local function factor(at) return nd.sum(ONE_TO_FIVE * nd.cos((ONE_TO_FIVE + 1) * at + ONE_TO_FIVE)) end
    return factor(x[1]) * factor(x[2])
end

local SHEKEL_CENTRES = nd.array {
    { 4, 1, 8, 6, 3, 2, 5, 8, 6, 7 },
    { 4, 1, 8, 6, 7, 9, 5, 1, 2, 3.6 },
    { 4, 1, 8, 6, 3, 2, 3, 8, 6, 7 },
    { 4, 1, 8, 6, 7, 9, 3, 1, 2, 3.6 },
}
local SHEKEL_WIDTHS = nd.array { 0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5 }

local function shekel(x)
    return -nd.sum(1 / (nd.sum((SHEKEL_CENTRES - nd.columns(x)) ^ 2, "columns") + SHEKEL_WIDTHS))
end

local function lennard_jones(x)
    local energy = 0
    for i = 1, #x - 3, 3 do
        for j = i + 3, #x, 3 do
            local inverse = ((x[i] - x[j]) ^ 2 + (x[i + 1] - x[j + 1]) ^ 2 + (x[i + 2] - x[j + 2]) ^ 2) ^ -3
            energy = energy + 4 * inverse * (inverse - 1)
        end
    end
    return energy
end

return {
    { name = "Rastrigin", f = rastrigin, size = 10, range = { -5.12, 5.12 }, least = 0 },
    { name = "Ackley", f = ackley, size = 10, range = { -32.768, 32.768 }, least = 0 },
    { name = "Griewank", f = griewank, size = 10, range = { -600, 600 }, least = 0 },
    { name = "Schwefel", f = schwefel, size = 10, range = { -500, 500 }, least = -4189.828873 },
    { name = "Levy", f = levy, size = 10, range = { -10, 10 }, least = 0 },
    { name = "Michalewicz", f = michalewicz, size = 10, range = { 0, pi }, least = -9.660152 },
    { name = "Styblinski-Tang", f = styblinski_tang, size = 10, range = { -5, 5 }, least = -391.661657 },
    { name = "Rosenbrock", f = rosenbrock, size = 10, range = { -5, 10 }, least = 0 },
    { name = "Eggholder", f = eggholder, size = 2, range = { -512, 512 }, least = -959.640663 },
    { name = "Shubert", f = shubert, size = 2, range = { -10, 10 }, least = -186.730909 },
    { name = "Shekel", f = shekel, size = 4, range = { 0, 10 }, least = -10.536410 },
    { name = "Lennard-Jones", f = lennard_jones, size = 21, range = { -2, 2 }, least = -16.505384 },
}
