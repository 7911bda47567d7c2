-- The judge's arithmetic: plain Lua on plain numbers, in forms that keep their digits.
local abs, exp, log, sqrt = math.abs, math.exp, math.log, math.sqrt

local M = {}

local STIRLING_FROM = 15 -- from here on, four terms of Stirling's series are good to 1e-14
local SWEEPS = 12 -- Jacobi's method converges quadratically, and these matrices have seven rows at most

function M.map(list, f)
    local out = {}
    for i = 1, #list do
        out[i] = f(list[i], i)
    end
    return out
end

function M.dot(a, b)
    local sum = 0
    for i = 1, #a do
        sum = sum + a[i] * b[i]
    end
    return sum
end

--- The inner products of a list of vectors.
function M.gram(vectors)
    return M.map(vectors, function(a)
        return M.map(vectors, function(b) return M.dot(a, b) end)
    end)
end

function M.finite(x) return abs(x) < math.huge end

function M.log1p(x)
    local sum = 1 + x
    return sum == 1 and x or log(sum) * (x / (sum - 1))
end

function M.softplus(x) return math.max(x, 0) + M.log1p(exp(-abs(x))) end

local function stirling_tail(x)
    local r = 1 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x
end

--- log(gamma(a + b) / (gamma(a) a^b)), which tends to 0 as `a` grows.
function M.log_rising(a, b)
    if not (a > 0) then return 0 / 0 end
    local lifted, ratio = a, 1
    while lifted < STIRLING_FROM do
        lifted, ratio = lifted + 1, ratio * lifted / (lifted + b)
    end
    local series = (lifted + b - 0.5) * M.log1p(b / lifted) - b + stirling_tail(lifted + b) - stirling_tail(lifted)
    return series + b * log(lifted / a) + log(ratio)
end

function M.lgamma(x) return x > 0 and M.log_rising(1, x - 1) or 0 / 0 end

--- log(w exp(a) + (1 - w) exp(b))
function M.log_mixture(w, a, b)
    local top = math.max(a, b)
    return top + log(w * exp(a - top) + (1 - w) * exp(b - top))
end

local function rotate(u, v, cosine, sine)
    for k = 1, #u do
        u[k], v[k] = cosine * u[k] - sine * v[k], sine * u[k] + cosine * v[k]
    end
end

--- The eigenvalues and eigenvectors of a symmetric matrix, by Jacobi's method, which resolves small ones well.
function M.eigen(matrix)
    local A = M.map(matrix, function(row) return { table.unpack(row) } end)
    local vectors = M.map(A, function(row, i)
        return M.map(row, function(_, j) return i == j and 1 or 0 end)
    end)
    for _ = 1, SWEEPS do
        for i = 1, #A do
            for j = i + 1, #A do
                if abs(A[i][j]) > 1e-17 * sqrt(abs(A[i][i] * A[j][j])) then
                    local angle = math.atan(2 * A[i][j] / (A[j][j] - A[i][i])) / 2
                    local cosine, sine = math.cos(angle), math.sin(angle)
                    rotate(A[i], A[j], cosine, sine)
                    rotate(vectors[i], vectors[j], cosine, sine)
                    for _, row in ipairs(A) do
                        row[i], row[j] = cosine * row[i] - sine * row[j], sine * row[i] + cosine * row[j]
                    end
                    A[i][j], A[j][i] = 0, 0
                end
            end
        end
    end
    return M.map(A, function(row, i) return row[i] end), vectors
end

--- Solves (|A| + damping) x = b, given the eigenvalues and eigenvectors of A.
function M.solve(values, vectors, b, damping)
    local x = M.map(b, function() return 0 end)
    for k, vector in ipairs(vectors) do
        local share = M.dot(vector, b) / (abs(values[k]) + damping)
        for j = 1, #x do
            x[j] = x[j] + share * vector[j]
        end
    end
    return x
end

return M
