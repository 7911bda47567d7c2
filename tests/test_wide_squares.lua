-- Least squares with many bounds, and with crossed effects.
local lu, nd = require "luaunit", require "nadir"

local QUIET = { quiet = true }

local function agree(a, b, share) lu.assertTrue(nd.max(nd.abs(a - b)) <= share * nd.max(nd.abs(b))) end

---The rising sequence nearest to z, by the max-min formula.
local function isotonic(z)
    local sums, fitted = nd.concat(0, nd.cumsum(z)):tolist(), nd.zeros(#z) - math.huge
    for first = 1, #z do
        local least = math.huge
        for last = #z, first, -1 do
            least = math.min(least, (sums[last + 1] - sums[first]) / (last - first + 1))
            fitted[last] = math.max(fitted[last], least)
        end
    end
    return fitted
end

TestWideSquares = {}

function TestWideSquares.test_many_bounds_are_not_found_one_factorisation_at_a_time()
    local n = 80
    local z = nd.linspace(0, 3, n) + nd.rng(2):normal(n, 0, 0.3)
    local function curve(p) return p.a + nd.concat(0, nd.cumsum(p.d)) end
    local start = { a = 0, d = nd.bounded(nd.ones(n - 1) / n, 0, nil) }
    local fit = nd.least_squares(function(p) return curve(p) - z end, start, QUIET)
    lu.assertEquals(fit.status, "converged")
    lu.assertNotEquals(fit.method, "levenberg-marquardt")
    agree(curve(fit.x), isotonic(z), 1e-5)
end

function TestWideSquares.test_the_hessian_of_crossed_effects_keeps_the_least_curvature_of_residuals()
    local rng, rows, size = nd.rng(5), 600, 130
    local a, b = nd.linspace(1, rows, rows) % 100 + 1, rng:integer(rows, 101, size)
    local y, A, B = rng:normal(rows), nd.identity(size)[a], nd.identity(size)[b]
    for _, bend in ipairs { 0, 1e-8, 0.05 } do
        local function residuals(u) return y - u[a] - u[b] - bend * u[a] * u[b] end
        local fit = nd.least_squares(function(u) return nd.concat(residuals(u), u) end, nd.zeros(size), QUIET)
        local J = A * nd.columns(1 + bend * fit.x[b]) + B * nd.columns(1 + bend * fit.x[a])
        local own = -bend * nd.dot(nd.transpose(A), B * nd.columns(residuals(fit.x)))
        local half = nd.dot(nd.transpose(J), J) + nd.identity(size) + own + nd.transpose(own)
        agree(fit.hessian, 2 * half, 1e-12 + 1e-5 * bend)
    end
end
