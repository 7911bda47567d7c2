-- Models written as plain loops over rows: recorded, by finite differences, and with a gradient written in Lua.
local bench, nd = require "bench", require "nadir"
local exp, log = math.exp, math.log

local ROWS = 20000

local rng = nd.rng(1)
local u, v = rng:normal(ROWS), rng:normal(ROWS)
local yes = rng:bernoulli(ROWS, nd.sigmoid(0.5 + u - 0.7 * v)):tolist()
local waiting = nd.where(rng:bernoulli(ROWS, 0.35), rng:normal(ROWS, -1, 0.7), rng:normal(ROWS, 1.5, 1.1)):tolist()
u, v = u:tolist(), v:tolist()

local logistic = { name = "logistic", start = { 0, 0, 0 } }

function logistic.f(b)
    local sum = 0
    for i = 1, ROWS do
        local eta = b[1] + b[2] * u[i] + b[3] * v[i]
        sum = sum + yes[i] * eta - log(1 + exp(eta))
    end
    return sum
end

function logistic.gradient(b)
    local g1, g2, g3 = 0, 0, 0
    for i = 1, ROWS do
        local r = yes[i] - 1 / (1 + exp(-(b[1] + b[2] * u[i] + b[3] * v[i])))
        g1, g2, g3 = g1 + r, g2 + r * u[i], g3 + r * v[i]
    end
    return { g1, g2, g3 }
end

local mixture = { name = "mixture" }
mixture.start = { m1 = -2, m2 = 2, s1 = nd.positive(1), s2 = nd.positive(1), w = nd.probability(0.5) }

function mixture.f(p)
    local sum = 0
    for i = 1, ROWS do
        local a, b = (waiting[i] - p.m1) / p.s1, (waiting[i] - p.m2) / p.s2
        sum = sum + log(p.w / p.s1 * exp(-0.5 * a * a) + (1 - p.w) / p.s2 * exp(-0.5 * b * b))
    end
    return sum
end

function mixture.gradient(p)
    local m1, m2, s1, s2, w = 0, 0, 0, 0, 0
    for i = 1, ROWS do
        local a, b = (waiting[i] - p.m1) / p.s1, (waiting[i] - p.m2) / p.s2
        local first, second = p.w / p.s1 * exp(-0.5 * a * a), (1 - p.w) / p.s2 * exp(-0.5 * b * b)
        local r = first / (first + second)
        m1, m2, s1, s2, w =
            m1 + r * a, m2 + (1 - r) * b, s1 + r * (a * a - 1), s2 + (1 - r) * (b * b - 1), w + r - p.w
    end
    return { m1 = m1 / p.s1, m2 = m2 / p.s2, s1 = s1 / p.s1, s2 = s2 / p.s2, w = w / (p.w * (1 - p.w)) }
end

local rows = { { "", "default", "finite differences", "ratio", "Lua gradient", "ratio" } }
for k, model in ipairs { logistic, mixture } do
    local function time(options)
        local seconds, fit = bench.best(3, nd.mle, model.f, model.start, options)
        return assert(fit.converged, fit.message) and seconds
    end
    local ours, differenced = time {}, time { differentiation = "finite-difference" }
    local by_hand = time { gradient = model.gradient, check_gradient = false }
    rows[k + 1] = { model.name, bench.time(ours), bench.time(differenced), bench.ratio(differenced, ours) }
    rows[k + 1][5], rows[k + 1][6] = bench.time(by_hand), bench.ratio(by_hand, ours)
end
bench.table(("Scalar loops, %d rows"):format(ROWS), rows)
