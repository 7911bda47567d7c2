-- Seeded programs of numbers, vectors and matrices: their recordings against differences of plain calls.
local lu, nd = require "luaunit", require "nadir"

TestRandomPrograms = {}

-- s is a number, u and v are vectors of 3, and A is a matrix of 3 by 3. Each statement keeps them of moderate size.
local STATEMENTS = {
    "s = math.sin(s + p[1] * x[i])",
    "s = nd.tanh(nd.dot(u, v) / 3 + p[2])",
    "s = nd.logsumexp(A) / 4 + nd.mean(u) / 4",
    "s = nd.logdet(definite(A)) / 4",
    "s = nd.logpdf.mvnormal(u, v, definite(A)) / 8",
    "s = A[2][3] * v[1] / 2 + s / 4",
    "u = nd.tanh(nd.dot(A, v) / 2 + p[3])",
    "u = nd.linear_solve(definite(A), v + p[1])",
    "u = nd.sin(nd.concat(s, v[{ 3, 1 }]) + x[i])",
    'u = nd.sum(A, "rows") / 6 + nd.cos(v) * p[2]',
    "u = nd.cumsum(v) / 4",
    "u = nd.array(u) u[2] = s * p[3]",
    "v = nd.sin(nd.dot(u, A) + p)",
    "v = nd.where(nd.less({ 0, 1, 2 }, 1), u, s) / 2 + nd.diag(A) / 4",
    'v = nd.logsumexp(A, "columns") / 4',
    "v = nd.group_sum(u, { 3, 1, 3 }) / 3 + A:column(2) / 4",
    "A = nd.sin(nd.outer(u, v) + nd.transpose(A) / 2)",
    "A = nd.inverse(definite(A)) * s + nd.columns(u, p, 1) / 4",
    "A = nd.tanh(nd.dot(A, A) / 4 + nd.diag(p))",
    "A = nd.cholesky(definite(A)) / 3",
    "A = nd.array { u, v, { s, p[1], x[i] } } / 2",
    "A = A[{ 2, 3, 1 }] / 2 + nd.transpose(u) / 4",
}

local FRAME = [[
local nd, x = ...
local function definite(A) return nd.dot(A, nd.transpose(A)) + nd.identity(3) end
return function(p)
    local s, u, v, A, sum = p[1], p / 2, nd.cos(p), nd.outer(p, { 1, -1, 0.5 }), 0
    for i = 1, #x do
        %s
        sum = sum + s * x[i] + nd.dot(u, v) + nd.sum(A ^ 2)
        s, u, v, A = s / 2 + 0.1, u / 2 + 0.1, v / 2, A / 2 -- or it could be chaotic
    end
    return sum / #x
end]]

local function check_programs(seed, count, steps)
    local rng = nd.rng(seed)
    for _ = 1, tonumber(os.getenv("NADIR_FUZZ_TRIALS")) or count do
        local lines = {}
        for k = 1, 6 do
            lines[k] = STATEMENTS[rng:integer(nil, #STATEMENTS)]
        end
        local source = FRAME:format(table.concat(lines, "\n        "))
        local f, calls = assert(load(source))(nd, rng:uniform(steps, -1, 1):tolist()), 0
        local function counted(p)
            calls = calls + 1
            return f(p)
        end
        local point = rng:uniform(3, -0.8, 0.8)
        for _, derivative in ipairs { nd.gradient, nd.hessian } do
            local expected = derivative(f, point, { differentiation = "finite-difference" })
            local error = nd.max(nd.abs(derivative(counted, point) - expected))
            lu.assertTrue(error < 1e-5 * (1 + nd.max(nd.abs(expected))), source)
        end
        -- A recording and two plain calls each: it was not given up for differences.
        lu.assertEquals(calls, 6, source)
    end
end

function TestRandomPrograms.test_short_programs() check_programs(1, 40, 2) end

function TestRandomPrograms.test_long_loops() check_programs(2, 5, 100) end
