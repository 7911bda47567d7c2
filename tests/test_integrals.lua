-- nd.integrate against closed forms.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local INF, PI, exp, sqrt = math.huge, math.pi, nd.exp, nd.sqrt
local function gamma(x) return exp(nd.lgamma(x)) end
local function normal(mean, sd)
    return function(x) return exp(nd.logpdf.normal(x, mean, sd)) end
end

TestIntegrals = {}

function TestIntegrals.test_values_meet_the_tolerance()
    for name, case in pairs {
        smooth = { nd.sin, 0, PI, 2 },
        reversed = { exp, 1, 0, 1 - exp(1) },
        pole_at_zero = { function(x) return x ^ -0.95 end, 0, 1, 20 },
        pole_at_one = { function(x) return (1 - x) ^ -0.9 end, 0, 1, 10 },
        arcsine = { function(x) return 1 / sqrt(1 - x ^ 2) end, -1, 1, PI },
        beta = { function(x) return x ^ -0.3 * (1 - x) ^ -0.6 end, 0, 1, gamma(0.7) * gamma(0.4) / gamma(1.1) },
        logarithm_at_one = { function(x) return nd.log(1 - x) end, 0, 1, -1 },
        pole_inside = { function(x) return 1 / sqrt(nd.abs(x)) end, -1, 4, 6 },
        cauchy = { function(x) return 1 / (1 + x ^ 2) end, -INF, INF, PI },
        slow_tail = { function(x) return x ^ -1.1 end, 1, INF, 10 },
        lower_tail = { exp, -INF, -3, exp(-3) },
        planck = { function(x) return x ^ 3 / (exp(x) - 1) end, 0, INF, PI ^ 4 / 15 },
        overflows = { function(x) return exp(x) / (1 + exp(x)) ^ 2 end, -INF, INF, 1 },
        high_power = { function(x) return x ^ 80 * exp(-x) end, 0, INF, gamma(81) },
        far_peak = { normal(1000, 1), -INF, INF, 1 },
        far_pair = { function(x) return normal(1000, 1)(math.abs(x)) end, -INF, INF, 2 },
        narrow_peak = { normal(0.3, 1e-4), 0, 1, 1 },
        wide_range = { normal(0, 1), -1e6, 3e6, 1 },
        tiny_units = { normal(3e-19, 1e-19), -INF, INF, 1 },
        huge_units = { normal(2e30, 1e29), 0, INF, 1 },
        boundary_layer = { function(x) return 1 + 1e7 * exp(-1e7 * x) end, 0, 1, 2 },
        kink = { function(x) return nd.abs(x - 0.3) end, 0, 1, 0.29 },
        jump = { function(x) return x < 0.9995 and 1 or 0 end, 0, 1, 0.9995 },
        oscillating = { function(x) return nd.cos(200 * x) ^ 2 end, 0, PI, PI / 2 },
        damped = { function(x) return exp(-x) * nd.sin(10 * x) end, 0, INF, 10 / 101 },
        noisy_end = { function(x) return (1 - nd.cos(x)) / x ^ 2 * exp(-x) end, 0, INF, PI / 4 - math.log(2) / 2 },
        bose = { function(x) return sqrt(x) / (exp(x) - 1) end, 0, INF, 2.612375348685488 * gamma(1.5) },
        euler = { function(x) return (1 / (1 - exp(-x)) - 1 / x) * exp(-x) end, 0, INF, 0.5772156649015329 },
        logarithmic_pole = { function(x) return nd.log(1 - x) / sqrt(1 - x) end, 0, 1, -4 },
        far_from_zero = { function(x) return x - 1e6 end, 1e6, 1e6 + 2, 2 },
    } do
        local value = nd.integrate(table.unpack(case, 1, 3))
        lu.assertTrue(math.abs(value / case[4] - 1) < 1e-10, ("%s: %.15g for %.15g"):format(name, value, case[4]))
    end
end

function TestIntegrals.test_the_range_is_cut_at_switches()
    local function window(x) return nd.where(nd.less(33, x) * nd.less(x, 33.001), 1, 0) end
    local function one_if(holds)
        return function(x) return holds(x) and 1 or 0 end
    end
    for name, case in pairs {
        by_if = { one_if(function(x) return x > 33 and x < 34 end), 0, 100, 1 },
        by_where = { window, 100, -INF, -0.001 },
        by_rows = { window, 0, { 10, 33.0005, 100, INF }, { 0, 0.0005, 0.001, 0.001 } },
        tent = { function(x) return 1 + math.max(0, 0.1 - math.abs(x - 33)) end, 0, 100, 100.01 },
        bell = { one_if(function(x) return exp(-(x - 333) ^ 2) > 0.5 end), 0, 1e4, 2 * math.sqrt(math.log(2)) },
        daylight = { function(x) return math.max(0, nd.sin(PI * (x - 6) / 12)) end, 0, 7200, 7200 / PI },
        weekly = { one_if(function(x) return math.floor(x) % 7 == 3 end), 0, 140, 20 },
        one_day = { one_if(function(x) return x // 1 == 33 end), 0, 100, 1 },
        by_index = { function(x) return 2 * ({ 1, 10, 100 })[x // 1 + 1] end, 0, 2.5, 122 },
        saw = { function(x) return x % 1 * exp(-x) end, 0, INF, 1 - 1 / nd.expm1(1) },
        stairs = { function(x) return math.floor(x) * exp(-x) end, 0, INF, 1 / nd.expm1(1) },
        tangent = { function(x) return math.max(x, nd.sin(x)) end, -1, 1, math.cos(1) - 0.5 },
        pole_at_a_kink = { function(x) return nd.abs(x - 1) ^ -0.5 end, 0, 5, 6 },
        far_from_zero = { function(x) return nd.abs(x - 1e7 - 1) end, 1e7, 1e7 + 3, 2.5 },
    } do
        t.close(nd.integrate(case[1], case[2], case[3]), case[4], 1e-9, name)
    end
end

function TestIntegrals.test_the_range_is_cut_at_knots()
    local knots, heights = nd.linspace(400, 700, 301), nd.rng(1):normal(301, 1, 1)
    local area = nd.sum(heights) - (heights[1] + heights[301]) / 2
    local function scaled(k)
        return nd.integrate(function(x) return k * nd.interpolate(knots, heights, x) end, 400, 700)
    end
    t.close(scaled(1), area, 1e-12)
    t.close(nd.gradient(scaled, 2), area, 1e-12)
end

function TestIntegrals.test_zeros()
    lu.assertEquals(nd.integrate(exp, 2, 2), 0)
    lu.assertEquals(nd.integrate(function() return 0 end, 0, INF), 0)
    lu.assertAlmostEquals(nd.integrate(nd.sin, 0, 2 * PI), 0, 1e-13)
end

function TestIntegrals.test_random_gamma_densities_in_any_units()
    local rng = nd.rng(1)
    for _ = 1, 60 do
        local shape, rate = 10 ^ rng:uniform(1, -1, 3)[1], 10 ^ rng:uniform(1, -12, 12)[1]
        local function density(x) return exp(shape * math.log(rate * x) - rate * x - nd.lgamma(shape)) / x end
        t.close(nd.integrate(density, 0, INF), 1, 1e-10)
    end
end

function TestIntegrals.test_what_has_no_integral_is_an_error()
    local function power(p)
        return function(x) return x ^ p end
    end
    t.refuses("diverges, or does not settle, towards x = 0", nd.integrate, power(-1), 0, 1)
    t.refuses("from 0 to 1", nd.integrate, power(-1.5), 0, 1)
    t.refuses("towards x = inf", nd.integrate, power(-0.5), 1, INF)
    t.refuses("towards x = 0", nd.integrate, power(-1), -1, 1)
    t.refuses("from 2 to inf", nd.integrate, function(x) return 1 / (x * nd.log(x)) end, 2, INF)
    t.refuses("x = 0.3", nd.integrate, function(x) return 1 / (x - 0.3) end, 0, 1)
    t.refuses("oscillates", nd.integrate, nd.sin, 0, 1e6)
    t.refuses("not finite at x = ", nd.integrate, nd.log, -1, 1)
    t.refuses("in row 2: a limit is missing", nd.integrate, exp, 0, { 1, 0 / 0 })
end

function TestIntegrals.test_misuse()
    t.refuses("must be a function", nd.integrate, 1, 0, 1)
    t.refuses("a limit must be a number", nd.integrate, exp, 0)
    t.refuses("2 lower limits, but 3 upper", nd.integrate, exp, { 0, 1 }, { 1, 2, 3 })
    t.refuses("is `return` missing?", nd.integrate, function() end, 0, 1)
    t.refuses("may depend only on x[i]", nd.integrate, nd.cumsum, 0, { 1, 2, 3 })
    t.refuses("may depend only on x[i]", nd.integrate, nd.max, 0, { 1, 2, 3 })
    t.refuses("did you mean `tolerance`", nd.integrate, exp, 0, 1, { tol = 1e-3 })
end

function TestIntegrals.test_one_integral_for_each_row()
    local rates = nd.array { 1e-3, 1, 50 }
    local function decay(x) return exp(-rates * x) end
    t.close(nd.integrate(decay, 0, INF), 1 / rates, 1e-10)
    t.close(nd.integrate(decay, { 0, 0, 0 }, { 1, INF, 0 }), { -nd.expm1(-1e-3) / 1e-3, 1, 0 }, 1e-10)
    lu.assertEquals(#nd.integrate(exp, 0, {}), 0)
end

function TestIntegrals.test_derivatives()
    local upper, knots = nd.array { 0.5, 1, 3, INF }, { 0, 1, 2, 4 }
    for name, case in pairs {
        rows = {
            function(p)
                return nd.sum(nd.integrate(function(x) return exp(-p.a * x) end, p.b, upper) ^ 2)
            end,
            function(p) return nd.sum(((exp(-p.a * p.b) - exp(-p.a * nd.min(upper, 999))) / p.a) ^ 2) end,
        },
        varying_column = {
            function(p)
                local rates = p.a + p.b * nd.array { 1, 2, 3 }
                return nd.sum(nd.log(nd.integrate(function(x) return exp(-rates * x) end, 0, INF)))
            end,
            function(p) return -nd.sum(nd.log(p.a + p.b * nd.array { 1, 2, 3 })) end,
        },
        double = {
            function(p)
                local function inner(x)
                    return nd.integrate(function(y) return exp(p.a * y) end, 0, x)
                end
                return nd.integrate(inner, 0, p.b)
            end,
            function(p) return (nd.expm1(p.a * p.b) / p.a - p.b) / p.a end,
        },
        far_peak = {
            function(p)
                local density = normal(1000 + p.a, p.b)
                return nd.integrate(function(x) return (x - 1000) ^ 2 * density(x) end, -INF, INF)
            end,
            function(p) return p.a ^ 2 + p.b ^ 2 end,
        },
        fixed_branch = {
            function(p)
                return nd.integrate(function(x) return x < 1 and p.a ^ 2 or p.b ^ 3 * x end, 0, 3)
            end,
            function(p) return p.a ^ 2 + 4 * p.b ^ 3 end,
        },
        table = {
            function(p)
                local heights = { p.a, p.a * p.b, 1, p.b }
                return nd.sum(
                    nd.integrate(function(x) return nd.interpolate(knots, heights, x) end, 0, { 1, 2, 4, 4 })
                )
            end,
            function(p) return 2 * (p.a + p.a * p.b) + 1.5 * (p.a * p.b + 1) + 2 * (1 + p.b) end,
        },
        beta = {
            function(p)
                return nd.integrate(function(x) return x ^ (p.a - 1) * (1 - x) ^ p.b end, 0, 1)
            end,
            function(p) return gamma(p.a) * gamma(p.b + 1) / gamma(p.a + p.b + 1) end,
        },
    } do
        t.same_derivatives(case[1], case[2], { a = 0.7, b = 0.4 }, 1e-6, name)
    end
end

-- The slopes on the two sides of such a break miss what its motion adds.
function TestIntegrals.test_a_break_that_a_parameter_moves()
    local function of(f, a, b)
        return function(c)
            return nd.integrate(function(x) return f(x, c) end, a, b)
        end
    end
    local function cut(x, c) return nd.where(nd.less(x, c), exp(x), 0) end
    t.close(nd.gradient(of(cut, 0, 1), 0.4), exp(0.4), 1e-5)
    t.close(nd.gradient(of(cut, -INF, INF), 0), 1, 1e-5)
    t.close(nd.gradient(of(function(x, c) return x < c and exp(x) or 1 end, 0, 1), 0.4), exp(0.4) - 1, 1e-5)
    t.close(nd.gradient(of(function(x, c) return x > c and x < c + 0.01 and x or 0 end, 0, 100), 33), 0.01, 1e-5)
    t.close(nd.hessian(of(function(x, c) return math.max(x - c, 0) end, 0, 1), 0.4), 1, 1e-3)
    t.close(nd.hessian(of(function(x, c) return nd.abs(x - c) end, 0, 1), 0.4), 2, 1e-3)
end

-- The marginal is normal, with the variance 1 + sd².
function TestIntegrals.test_a_marginal_likelihood()
    local y = nd.rng(1):normal(40, 3, 2)
    local fit = nd.mle(function(p)
        local function joint(u) return exp(nd.logpdf.normal(y, u, 1) + nd.logpdf.normal(u, p.mean, p.sd)) end
        return nd.log(nd.integrate(joint, -INF, INF))
    end, { mean = 0, sd = nd.positive(1) })
    local variance = nd.mean((y - nd.mean(y)) ^ 2)
    t.converged(fit, { mean = nd.mean(y), sd = sqrt(variance - 1) })
    t.close(fit.se, { mean = sqrt(variance / 40), sd = variance / sqrt(80 * (variance - 1)) }, 1e-6)
    lu.assertEquals(fit.differentiation, "automatic")
end

function TestIntegrals.test_a_start_without_an_integral()
    local function f(power)
        return (nd.integrate(function(x) return x ^ -power end, 0, 1) - 4) ^ 2
    end
    t.converged(nd.minimize(f, 0), 0.75)
    local result = nd.minimize(f, 1, t.quiet())
    lu.assertEquals(result.status, "not_finite")
    lu.assertStrContains(result.message, "test_integrals.lua:%d+: nd.integrate: .* diverges", true)
end
