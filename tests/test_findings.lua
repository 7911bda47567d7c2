-- Each finding is raised where it should be, is not raised by a near miss, and is in the docs.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local quiet = t.quiet

local x, y = nd.array { 1, 2, 3, 4, 5, 6 }, nd.array { 2.1, 3.9, 6.2, 7.8, 10.1, 12.3 }

local function minimize(f, start, options) return nd.minimize(f, start, quiet(options)) end
local function mle(f, start, options) return nd.mle(f, start, quiet(options)) end

local function descend(rate)
    return minimize(
        function(v) return v ^ 2 - 4 * v + 5 end,
        0,
        { method = "gradient-descent", learning_rate = rate, max_iterations = 25 }
    )
end

local function logistic(outcome)
    return mle(function(p) return nd.logpdf.bernoulli_logit(outcome, p.a + p.b * x) end, { a = 0, b = 0 })
end

local function wells(tilt)
    return function(v) return (v ^ 2 - 1) ^ 2 + tilt * v end
end

--- For each code: a function of `raises` that gives something with findings, and the parameters that it names.
local CASES = {
    no_mode = {
        function(raises)
            local counts = { 3, raises and 0 or 1 }
            return mle(
                function(p) return nd.sum(nd.logpdf.poisson_log(counts, p.u)) end,
                { u = nd.random { 0, 0 } }
            )
        end,
        { "u" },
    },
    flat_prior = {
        function(raises)
            return mle(function(p)
                local density = raises and 0 or nd.sum(nd.logpdf.normal(p.u, 0, 10))
                return nd.sum(nd.logpdf.normal(y, p.u[{ 1, 1, 1, 2, 2, 2 }], p.sd)) + density
            end, { sd = nd.positive(1), u = nd.random { 0, 0 } })
        end,
        { "u" },
    },
    laplace_inaccurate = {
        function(raises)
            local answers = nd.less(nd.range(1000), 801)
            return mle(
                function(p)
                    return nd.sum(nd.logpdf.bernoulli_logit(answers, p.a + p.u) + nd.logpdf.normal(p.u, 0, 3))
                end,
                { a = 0, u = nd.random(nd.zeros(1000)) },
                { quadrature = raises and 1 or 25 }
            )
        end,
        { "a" },
    },
    not_finite = {
        function(raises)
            return mle(function(m) return nd.logpdf.lognormal(x - (raises and 2 or 0), m) end, 0)
        end,
    },
    infeasible = {
        function(raises)
            return minimize(
                wells(0),
                1,
                { subject_to = function(v) return nd.at_most(v ^ 2, raises and -1 or 1) end }
            )
        end,
    },
    runaway = {
        function(raises)
            return mle(
                function(p) return (raises and -1 or 1) * nd.logpdf.normal(y, p.m, p.s) end,
                { m = 0, s = nd.positive(1) }
            )
        end,
    },
    optimum_at_infinity = {
        function(raises) return logistic { 0, 0, raises and 0 or 1, raises and 1 or 0, 1, 1 } end,
        { "a", "b" },
    },
    edge_of_domain = {
        function(raises)
            return mle(
                function(p) return nd.logpdf.bernoulli({ 1, 1, raises and 1 or 0 }, p.chance) end,
                { chance = nd.probability(0.5) }
            )
        end,
        { "chance" },
    },
    collinear = {
        function(raises)
            local since = nd.linspace(-3, 3, 40)
            local at, counts = since + (raises and 1977 or 0), nd.rng(1):poisson(40, 50 * nd.exp(nd.sin(since)))
            local X = nd.columns(1, at, at ^ 2, at ^ 3, at ^ 4, at ^ 5)
            return mle(function(b) return nd.logpdf.poisson_log(counts, nd.dot(X, b)) end, nd.zeros(6))
        end,
    },
    plateau = {
        function(raises)
            return minimize(
                function(p) return p.a ^ 2 - math.exp(-(p.b - 100) ^ 2 - (p.c - 100) ^ 2) end,
                { a = 1, b = raises and 0 or 99, c = 99 - (raises and 99 or 0) }
            )
        end,
    },
    saddle = {
        function(raises)
            return minimize(
                function(p) return wells(0)(p[1]) + p[2] ^ 2 end,
                { raises and 0 or 0.01, 1 },
                { method = "bfgs" }
            )
        end,
    },
    stalled = {
        function(raises)
            return minimize(function(v) return v + 0 * math.sqrt(v - 1) end, raises and 2 or nd.bounded(2, 1))
        end,
    },
    budget_spent = {
        function(raises) return minimize(t.rosenbrock, { -1.2, 1 }, { max_iterations = raises and 5 or 50 }) end,
    },
    stopped = {
        function(raises)
            return minimize(t.rosenbrock, { -1.2, 1 }, { callback = function() return raises end })
        end,
    },
    learning_rate_too_large = { function(raises) return descend(raises and 1.1 or 0.8) end },
    learning_rate_too_small = { function(raises) return descend(raises and 0.01 or 0.1) end },
    poor_scaling = {
        function(raises)
            return minimize(
                function(p) return (p.a - 1) ^ 2 * (raises and 1e6 or 50) + (p.b - 1) ^ 2 + p.a * p.b end,
                { a = 0, b = 0 },
                { method = "gradient-descent", learning_rate = raises and 4e-7 or 8e-3, max_iterations = 30 }
            )
        end,
        { "a", "b" },
    },
    noise = {
        function(raises)
            return minimize(
                function(v) return (raises and 1e14 or 1e4) + nd.cosh(v - 0.7) end,
                0,
                { differentiation = "finite-difference" }
            )
        end,
        { "x" },
    },
    not_identified = {
        function(raises)
            return nd.least_squares(
                function(p) return p.a * x + p.b * (x + (raises and 0 or 1e-3) * x ^ 2) + p.c - y end,
                { a = 1, b = 1, c = 0 }
            )
        end,
        { "a", "b" },
    },
    on_bound = {
        function(raises)
            return mle(
                function(p) return nd.logpdf.normal(x, p.m) end,
                { m = nd.bounded(9, raises and 3.51 or 3.49) }
            )
        end,
        { "m" },
    },
    not_smooth = {
        function(raises)
            return mle(function(p) return -nd.abs(y[{ 1, 2, 3, 4, 5 }] - p.m) ^ (raises and 1 or 2) end, { m = 0 })
        end,
        { "m" },
    },
    worse_than_constant = {
        function(raises)
            return nd.curve_fit(function(at, a) return raises and a / at or a * at ^ 0.1 end, x, y, 1)
        end,
    },
    poor_fit = {
        function(raises) return nd.ols(nd.ones(4, 1), { 1, 2, 3, 4 }, { sigma = raises and 0.1 or 1 }) end,
    },
    unequal_scatter = {
        function(raises)
            local rng = nd.rng(1)
            local sets = { rng:normal(60), rng:normal(60) * (raises and 4 or 1) }
            return nd.curve_fit(function(_, p) return { p, p } end, nd.range(60), sets, 0)
        end,
    },
    better_elsewhere = {
        function(raises)
            return minimize(function(v) return wells(raises and 0.1 or -0.1)(v - 3) end, 3.1):diagnose()
        end,
    },
    sensitive_to_start = {
        function(raises)
            return minimize(function(v) return wells(0.1)(v - 3) end, raises and 3.1 or 4):diagnose()
        end,
    },
    finite_differences = {
        function(raises)
            return minimize(function(v) return ((raises and tonumber(tostring(v)) or v) - 1) ^ 2 end, 0)
        end,
    },
    no_standard_errors = {
        function(raises)
            return nd.least_squares(
                function(p) return { p[1] - 1, p[2] - 2, not raises and p[2] or nil } end,
                { 0, 0 }
            )
        end,
    },
    fractional_weights = {
        function(raises) return nd.ols(nd.columns(1, x), y, { weights = raises and 1 / x or x }) end,
    },
    aliased = {
        function(raises) return nd.ols(nd.columns(1, x, x + 1 + (raises and 0 or 1e-6) * x ^ 2), y) end,
        { "x[3]" },
    },
    unbounded_interval = {
        function(raises)
            return mle(function(p) return -(raises and 1 or 9) * nd.tanh(p.a) ^ 2 end, { a = 0.1 }):confint {
                method = "profile",
            }
        end,
        { "a" },
    },
    profile_failed = {
        function(raises)
            return mle(function(p) return -p.a ^ 2 / 2 - (raises and p.a > 1 and 9 or 0) end, { a = 0.1 }):confint {
                method = "profile",
            }
        end,
        { "a" },
    },
    zero_derivative = {
        function(raises)
            return nd.root(function(v) return v ^ 2 - 2 end, raises and 0 or 0.1, quiet { damping = false })
        end,
    },
    cycle = {
        function(raises)
            return nd.root(function(v) return v ^ 3 - 2 * v + 2 end, raises and 0 or -1, quiet { damping = false })
        end,
    },
    no_root = {
        function(raises)
            return nd.root(function(v) return v ^ 2 + (raises and 1e-6 or -1e-6) end, 0.7, quiet())
        end,
    },
    pole = { function(raises) return nd.root_between(math.tan, raises and 1 or 3, raises and 2 or 4, quiet()) end },
    not_positive_definite = {
        function(raises) return nd.linear_cg({ { 1, 0 }, { 0, raises and -0.5 or 1e-6 } }, { 1, 1 }, quiet()) end,
    },
}

TestFindings = {}

for code in pairs(require("nadir.result.findings").catalogue) do
    TestFindings["test_" .. code] = function()
        local make, parameters = table.unpack(CASES[code])
        local raised = make(true)
        lu.assertNotNil(t.finding(raised, code), tostring(raised))
        if parameters then lu.assertItemsEquals(t.finding(raised, code).parameters, parameters) end
        lu.assertNil(t.finding(make(false), code))
        lu.assertStrContains(t.read(t.root .. "docs/verdict.md"), "| `" .. code .. "` |")
    end
end

function TestFindings.test_a_negative_log_likelihood_is_asked_about()
    local outcome = nd.array { 0, 1, 0, 1, 1, 0 }
    for _, model in ipairs {
        { function(p) return -nd.logpdf.normal(y, p[1], p[2]) end, { 0, nd.positive(1) } },
        { function(p) return -nd.logpdf.bernoulli_logit(outcome, p[1] + p[2] * x) end, { 0, 0 } },
        { function(p) return nd.log(1 + nd.exp(p[1] + p[2] * x)) - outcome * (p[1] + p[2] * x) end, { 0, 0 } },
        { function(rate) return -nd.logpdf.poisson(x, rate) end, nd.positive(1) },
    } do
        lu.assertStrContains(mle(model[1], model[2]).message, "is the sign wrong")
    end
end

function TestFindings.test_one_empty_group_among_many()
    local group = nd.floor(nd.linspace(1, 650.999, 3900))
    local counts = (nd.rng(1):poisson(#group, 2) + 1) * nd.not_equal(group, 300)
    local fit = mle(
        function(steps) return nd.logpdf.poisson_log(counts, nd.cumsum(steps)[group]) end,
        nd.zeros(650)
    )
    lu.assertEquals(fit.status, "no_finite_optimum")
end

function TestFindings.test_separation_written_by_hand()
    local outcome = nd.less(3.5, x)
    for _, loglik in ipairs {
        function(eta) return outcome * nd.log(nd.sigmoid(eta)) + (1 - outcome) * nd.log(1 - nd.sigmoid(eta)) end,
        function(eta) return outcome * eta - nd.log(1 + nd.exp(eta)) end,
    } do
        local fit = mle(function(p) return loglik(p.a + p.b * x) end, { a = 0, b = 0 })
        t.close({ fit.status, fit.se }, { "no_finite_optimum", { a = 0 / 0, b = 0 / 0 } })
    end
end

function TestFindings.test_a_start_that_is_not_finite_names_its_rows()
    local gaps = nd.array { 1, 0 / 0, 3, 0, 0 / 0 }
    lu.assertStrContains(
        mle(function(m) return nd.log(gaps) * m end, 1).message,
        "3 of 5 terms are not finite at the start, in rows 2, 4 and 5"
    )
    lu.assertStrContains(
        minimize(function(m) return nd.sum(gaps - m) end, 1).message,
        "test_findings.lua:%d+: sub, in 2 of 5 entries %(rows 2, 5%)",
        true
    )
end

TestChecks = {}

local function f(p) return math.exp(p.a) + p.a * p.b ^ 2 + math.sin(p.c) end
local function gradient(p) return { a = math.exp(p.a) + p.b ^ 2, b = 2 * p.a * p.b, c = math.cos(p.c) } end
local POINT = { a = 0.5, b = 2, c = 1 }

function TestChecks.test_faults_are_named_and_recognised()
    for _, case in ipairs {
        { "sign", { "b" }, function(g) g.b = -g.b end },
        {
            "factor",
            { "a", "b", "c" },
            function(g)
                g.a, g.b, g.c = g.a * 1.7, g.b * 1.7, g.c * 1.7
            end,
        },
        {
            "swap",
            { "a", "c" },
            function(g)
                g.a, g.c = g.c, g.a
            end,
        },
        { nil, { "c" }, function(g) g.c = g.c * 1.001 end },
        { nil, { "a" }, function(g) g.a = 0 / 0 end },
    } do
        local function wrong(p)
            local g = gradient(p)
            case[3](g)
            return g
        end
        local check = nd.check_gradient(f, wrong, POINT)
        lu.assertEquals({ check.ok, check.pattern, check.wrong }, { false, case[1], case[2] })
        t.refuses("the supplied gradient is wrong: " .. check.message, nd.minimize, f, POINT, { gradient = wrong })
    end
end

function TestChecks.test_a_right_gradient_is_never_accused()
    local rng = nd.rng(1)
    for trial = 1, 300 do
        local height, offset = 10 ^ rng:uniform(nil, -30, 30), trial % 3 == 0 and 10 ^ rng:uniform(nil, 0, 13) or 0
        local unit, centre = 10 ^ rng:uniform(3, -10, 10), trial % 5 == 0 and 10 ^ rng:uniform(nil, 0, 8) or 0
        local function inner(p)
            local u = p / unit - centre
            return { a = u[1], b = u[2], c = u[3] }
        end
        local check = nd.check_gradient(function(p) return height * (offset + f(inner(p))) end, function(p)
            local g = gradient(inner(p))
            return height * nd.array { g.a, g.b, g.c } / unit
        end, (centre + rng:normal(3) * rng:bernoulli(3, 0.8)) * unit)
        lu.assertTrue(check.ok, trial .. " " .. tostring(check))
    end
    lu.assertTrue(nd.check_gradient(math.abs, function() return 1 end, 0).ok)
    lu.assertTrue(nd.check_gradient(math.sqrt, function(v) return 0.5 / math.sqrt(v) end, nd.bounded(0, 0)).ok)
    lu.assertTrue(
        nd.check_gradient(
            function(w) return nd.sum(nd.log(w)) end,
            function(w) return 1 / nd.array(w) end,
            nd.simplex { 0.2, 0.3, 0.5 }
        ).ok
    )
end

function TestChecks.test_large_problems_take_few_calls()
    local calls, start = 0, nd.rng(2):normal(20000)
    local function total(p)
        calls = calls + 1
        return nd.sum(nd.cosh(p))
    end
    lu.assertTrue(nd.check_gradient(total, nd.sinh, start).ok)
    lu.assertTrue(calls < 250)
    lu.assertEquals(
        nd.check_gradient(total, function(p)
            local g = nd.sinh(p)
            g[12345] = 2 * g[12345]
            return g
        end, start).wrong,
        { "x[12345]" }
    )
end

function TestChecks.test_a_fault_that_the_start_hides_is_found()
    t.refuses(
        "x[2]",
        nd.minimize,
        t.rosenbrock,
        { 0, 0 },
        { gradient = function(p) return { t.rosenbrock_gradient(p)[1], 100 * (p[2] - p[1] ^ 2) } end }
    )
    local wrong = { gradient = function(v) return 2 * (nd.array(v) - 2) end, check_gradient = false }
    lu.assertFalse(
        minimize(function(v) return (v[1] - 1) ^ 2 + (v[2] - v[1]) ^ 2 + 1 end, { 0, 0 }, wrong).converged
    )
    local options = { gradient = function(v) return 2 * v end, check_gradient = false }
    lu.assertFalse(minimize(function(v) return nd.sum((v - 1) ^ 2) end, nd.zeros(500), options).converged)
end

function TestChecks.test_an_unchecked_wrong_gradient_gives_no_false_success()
    for seed = 1, 24 do
        local rng, n = nd.rng(seed), seed % 3 + 1
        local A, least = nd.reshape(rng:normal((n + 2) * n), n + 2, n), rng:normal(n)
        local claimed = least + rng:normal(n) * 10 ^ rng:uniform(nil, -3, 0)
        local result = minimize(function(v) return 1 + nd.sum(nd.dot(A, v - least) ^ 2) end, nd.zeros(n), {
            gradient = function(v) return 2 * nd.dot(nd.dot(A, v - claimed), A) end,
            check_gradient = false,
            max_evaluations = 3000,
        })
        if result.converged then t.close(result.x, least, { absolute = 1e-4 }) end
    end
end

function TestChecks.test_hessians_and_jacobians()
    local function hessian(p)
        return { { math.exp(p.a), 2 * p.b, 0 }, { 2 * p.b, 2 * p.a, 0 }, { 0, 0, math.sin(p.c) } }
    end
    lu.assertEquals(nd.check_hessian(f, hessian, POINT).message, "the sign of [c][c] is flipped")
    t.refuses("Hessian is wrong", nd.minimize, f, POINT, { gradient = gradient, hessian = hessian })
    local function residuals(p) return p[1] * x ^ p[2] - y end
    local function jacobian(p) return nd.columns(x ^ p[2], p[1] * x ^ p[2] * nd.log(x)) end
    lu.assertTrue(nd.check_jacobian(residuals, jacobian, { 1, 2 }).ok)
    lu.assertEquals(
        nd.check_jacobian(residuals, function(p) return jacobian(p) * nd.array { 1, 2 } end, { 1, 2 }).wrong,
        { "x[2]" }
    )
end

-- A central difference of exp at 0 is off by h²/6, until rounding takes over.
function TestChecks.test_the_sweep_shows_truncation_and_cancellation()
    local sweep = nd.check_gradient(math.exp, math.exp, 0).sweep
    t.close({ sweep[3].step, sweep[3].central, sweep[3].forward }, { 0.01, 1e-4 / 6, 0.005 }, 0.01)
    lu.assertTrue(sweep[#sweep].central > 1e-3)
end
