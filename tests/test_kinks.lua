-- Minima at kinks, in few parameters and in many.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local function solve(f, start, options)
    local result = nd.minimize(f, start, t.quiet(options))
    t.converged(result)
    return result
end

local function shrink(v, by) return nd.sign(v) * nd.max(nd.abs(v) - by, 0) end

TestKinks = {}

-- b is the lasso's answer exactly when it is a fixed point of the soft-thresholded gradient step.
function TestKinks.test_lasso()
    for _, size in ipairs { { 80, 60 }, { 40, 90 }, { 300, 250 } } do
        local rows, columns, rng = size[1], size[2], nd.rng(size[2])
        local X = nd.reshape(rng:normal(rows * columns), rows, columns)
        local y = nd.dot(X, shrink(rng:normal(columns), 1.5) * 4) + rng:normal(rows)
        local b = solve(
            function(b) return nd.sum((y - nd.dot(X, b)) ^ 2) / 2 + 15 * nd.sum(nd.abs(b)) end,
            nd.zeros(columns)
        ).x
        close(b, shrink(b + nd.dot(y - nd.dot(X, b), X) / rows, 15 / rows), { absolute = 1e-5 })
    end
end

function TestKinks.test_soft_thresholds_in_thousands_of_parameters()
    local y = 3 * nd.rng(1):normal(3000)
    local result = solve(function(b) return nd.sum((y - b) ^ 2) / 2 + nd.sum(nd.abs(b)) end, nd.zeros(#y))
    close(result.x, shrink(y, 1), { absolute = 1e-5 })
end

function TestKinks.test_medians_of_many_groups()
    local rng = nd.rng(2)
    local middle, below, above = 8 + rng:normal(400), rng:uniform(400), rng:uniform(400)
    local result = solve(
        function(b) return nd.sum(nd.abs(middle - b) + nd.abs(middle - below - b) + nd.abs(middle + above - b)) end,
        nd.zeros(400)
    )
    close(result.x, middle, 1e-5)
end

function TestKinks.test_a_median_of_two_is_not_unique()
    local low = nd.rng(3):normal(5)
    local result = solve(function(b) return nd.sum(nd.abs(low - b) + nd.abs(low + 1 - b)) end, nd.zeros(5))
    close(result.value, 5)
    lu.assertNotNil(t.finding(result, "not_identified"))
end

function TestKinks.test_such_a_median_still_counts_as_a_parameter()
    local y = nd.rng(40):normal(40)
    for _, mode in ipairs(t.modes) do
        local function laplace(p) return -nd.abs(y - p.m) / p.s - nd.log(2 * p.s) end
        lu.assertEquals(nd.mle(laplace, { m = 0, s = nd.positive(1) }, { differentiation = mode }).rank, 2)
    end
end

-- Chained LQ (Haarala, Miettinen and Mäkelä 2004) has its minimum at 1/√2 in every variable.
function TestKinks.test_a_chain_of_maxima()
    local n = 600
    local first, second = nd.linspace(1, n - 1, n - 1), nd.linspace(2, n, n - 1)
    local result = solve(function(x)
        local a, b = x[first], x[second]
        return nd.sum(nd.max(-a - b, -a - b + a ^ 2 + b ^ 2 - 1))
    end, -0.5 * nd.ones(n))
    close(result.value, -(n - 1) * math.sqrt(2))
end

-- The best cubic for x⁴ leaves Chebyshev's polynomial, T₄ / 8.
function TestKinks.test_minimax()
    local x = nd.cos(nd.linspace(0, math.pi, 41))
    local X = nd.columns(1, x, x ^ 2, x ^ 3)
    local result = solve(function(c) return nd.max(nd.abs(x ^ 4 - nd.dot(X, c))) end, nd.zeros(4))
    close(result.x, { -1 / 8, 0, 1, 0 }, { absolute = 1e-6 })
end

function TestKinks.test_group_lasso()
    local rng = nd.rng(4)
    local u, v = rng:normal(30), rng:normal(30)
    local result = solve(
        function(p) return nd.sum(((p.u - u) ^ 2 + (p.v - v) ^ 2) / 2 + nd.sqrt(p.u ^ 2 + p.v ^ 2)) end,
        { u = nd.ones(30), v = nd.ones(30) }
    )
    local kept = nd.max(1 - 1 / nd.sqrt(u ^ 2 + v ^ 2), 0)
    close(result.x, { u = kept * u, v = kept * v }, { absolute = 1e-5 })
end

function TestKinks.test_kinks_within_bounds()
    local y = 3 * nd.rng(5):normal(250)
    local result = solve(
        function(b) return nd.sum((y - b) ^ 2) / 2 + nd.sum(nd.abs(b)) end,
        nd.bounded(nd.zeros(#y), -1, 2)
    )
    close(result.x, nd.min(nd.max(shrink(y, 1), -1), 2), { absolute = 1e-5 })
end

-- With the knot fixed the model is linear, so nd.ols gives the profile on both sides.
function TestKinks.test_broken_stick()
    local year = nd.linspace(1981, 2020, 40)
    for seed = 1, 8 do
        local y = 2 + 0.2 * (year - 1980) + 0.8 * nd.max(year - 2004, 0) + 2 * nd.rng(seed):normal(40)
        local fit = nd.curve_fit(
            function(at, p) return p.a + p.b * at + p.c * nd.max(at - p.knot, 0) end,
            year,
            y,
            { a = 1, b = 1, c = 1, knot = 2000 }
        )
        local function profile(knot) return nd.ols(nd.columns(1, year, nd.max(year - knot, 0)), y).value end
        t.converged(fit)
        close(fit.value, profile(fit.x.knot))
        lu.assertTrue(math.min(profile(fit.x.knot - 0.005), profile(fit.x.knot + 0.005)) > fit.value)
    end
end
