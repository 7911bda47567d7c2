-- Verdicts at the limits of rounding: optima that only a limit reaches, numbers near underflow, and very narrow kinks.
local lu, nd, t = require "luaunit", require "nadir", require "support"

TestNearRounding = {}

-- The squares fall for as long as the step grows steeper.
function TestNearRounding.test_a_sigmoid_that_becomes_a_step()
    local x = nd.linspace(0, 10, 30)
    local y = nd.greater(x, 5) + 0.1 * nd.cos(7 * x)
    y[15], y[16], y[17] = -0.05, 0.9, 1.1
    local function model(at, p) return p.a * nd.sigmoid(p.k * (at - p.m)) end
    lu.assertEquals(nd.curve_fit(model, x, y, { a = 1, k = 1, m = 4 }, t.quiet()).status, "no_finite_optimum")
end

-- Counts with less variance than mean have their greatest likelihood at the Poisson limit.
function TestNearRounding.test_a_likelihood_that_runs_off_into_noise()
    for _, seed in ipairs { 2, 6, 41 } do
        local y = nd.rng(seed):poisson(50, 4)
        local function terms(p)
            local ways = nd.lgamma(y + p.size) - nd.lgamma(p.size) - nd.lgamma(y + 1)
            return ways + p.size * nd.log(p.q) + y * nd.log(1 - p.q)
        end
        lu.assertTrue(nd.mean((y - nd.mean(y)) ^ 2) < nd.mean(y))
        local start = { size = nd.positive(1), q = nd.probability(0.5) }
        local fit = nd.mle(terms, start, t.quiet { differentiation = "finite-difference" })
        lu.assertEquals(fit.status, "no_finite_optimum")
    end
end

-- Counting the years from 2000 changes only the height.
function TestNearRounding.test_growth_whose_height_is_near_underflow()
    local years = nd.linspace(0, 10, 40)
    local y = 5 * nd.exp(0.2 * years) + nd.rng(2):normal(40)
    local function model(x, p) return p.a * nd.exp(p.k * x) end
    local raw = nd.curve_fit(model, 2000 + years, y, { a = 1, k = 0.001 })
    local slope = raw.x.a * math.exp(2000 * raw.x.k) * years * nd.exp(raw.x.k * years)
    local height = nd.exp(raw.x.k * years)
    local information = nd.sum(slope ^ 2) - nd.sum(slope * height) ^ 2 / nd.sum(height ^ 2)
    lu.assertNil(t.finding(raw, "not_smooth"))
    t.close(raw.se.k, math.sqrt(raw.value / 38 / information), 1e-4)
end

-- A call is worth more than its intrinsic value at any volatility.
function TestNearRounding.test_an_asymptote_that_flickers_is_no_root()
    for strike = 50, 98, 6 do
        local function excess(v)
            local d = (math.log(100 / strike) + v * v / 4) / (v * 0.5 ^ 0.5)
            local price = 50 * nd.erfc(-d / 2 ^ 0.5) - strike / 2 * nd.erfc(-(d - v * 0.5 ^ 0.5) / 2 ^ 0.5)
            return price - (100 - strike)
        end
        for tenths = 1, 9 do
            lu.assertFalse(nd.root(excess, nd.positive(tenths / 10), t.quiet()).converged)
            lu.assertFalse(nd.root(excess, tenths / 10, t.quiet()).converged)
        end
    end
    lu.assertTrue(nd.root(function(x) return x * x - 2 * x + 1 end, 1).converged)
end

function TestNearRounding.test_a_constant_taken_from_a_kinked_value()
    local x, y = nd.linspace(0, 1, 201), nd.rng(1):normal(201)
    local function deviations(p) return nd.sum(nd.abs(y - p[1] - p[2] * x)) end
    local plain = nd.minimize(deviations, { 0, 0 })
    for _, left in ipairs { 1e-8, 1e-9, 0, -1e-9 } do
        t.converged(nd.minimize(function(p) return deviations(p) - plain.value + left end, { 0, 0 }), plain.x)
    end
end

-- At the minimum, the running sums of the residuals stay within the penalty, and reach it at each jump.
function TestNearRounding.test_total_variation_needs_no_walks()
    local n, penalty = 300, 3
    local y = 2 * nd.greater(nd.linspace(0, 1, n), 0.4) + nd.rng(n):normal(n)
    local left, right = nd.linspace(1, n - 1, n - 1), nd.linspace(2, n, n - 1)
    local function f(x) return nd.sum((x - y) ^ 2) / 2 + penalty * nd.sum(nd.abs(x[right] - x[left])) end
    local result, running = nd.minimize(f, y, { max_evaluations = 15000 }), 0
    t.converged(result)
    for i = 1, n - 1 do
        running = running + result.x[i] - y[i]
        local jump = result.x[i + 1] - result.x[i]
        lu.assertTrue(math.abs(running) < penalty + 1e-4)
        if math.abs(jump) > 1e-4 then t.close(running, penalty * nd.sign(jump), 1e-4) end
    end
end
