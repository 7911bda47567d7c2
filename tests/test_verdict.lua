-- Families of problems on which optimisers report success wrongly, each in several units and with both kinds of
-- derivative.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local mgh, nist, score = require "support.mgh", require "support.nist", require "support.score"
local close = t.close
local abs, exp, log = math.abs, math.exp, math.log

local rng = nd.rng(1)
local x, z = rng:normal(60), rng:normal(60)
local y, X = 1 + 2 * x - z + rng:student_t(60, 3), nd.columns(1, x, z)
local separated, group = nd.less(0.3, x), nd.less(1.2, z)
local certain_in_group = nd.max(rng:bernoulli(60), group)

local function logistic(outcome, eta) return -nd.sum(outcome * eta - nd.softplus(eta)) end

--- Calls `expect(result, label)` for each problem { f, start }, in each disguise and with each set of options.
local function for_each(problems, option_sets, expect)
    for name, problem in pairs(problems) do
        for _, disguise in ipairs { { 1, 1 }, { 1e-9, 1e3 }, { 1e7, 1e-3 } } do
            local height, unit = table.unpack(disguise)
            local start = nd.array(problem[2]) / unit
            for _, options in ipairs(option_sets) do
                local result = nd.minimize(
                    function(p) return height * problem[1](p * unit) end,
                    start,
                    t.quiet(options)
                )
                result.x = result.x * unit
                expect(
                    result,
                    ("%s, times %g in units of %g, %s, %s: %s"):format(
                        name,
                        height,
                        unit,
                        options.method,
                        options.differentiation,
                        result
                    ),
                    problem
                )
            end
        end
    end
end

local AUTO = { {}, { differentiation = "finite-difference" } }
local NAMED =
    { { method = "lbfgs" }, { method = "nelder-mead" }, { method = "trust-region" }, { method = "gsl.bfgs2" } }

local NO_MINIMUM = {
    cubic = { function(p) return p[1] ^ 3 + p[2] ^ 2 end, { 1, 1 } },
    cubic_from_zero = { function(p) return 5 + p[1] ^ 3 + (p[2] - 1) ^ 2 end, { 0, 0 } },
    quintic = { function(p) return (p[1] - 2) ^ 5 end, { 3 } },
    slope = { function(p) return 1 + 1e-9 * p[1] + p[2] ^ 2 end, { 1, 1 } },
    saddle = { function(p) return p[1] ^ 2 - p[2] ^ 4 end, { 1, 0 } },
    product = { function(p) return p[1] * p[2] * p[3] end, { 0, 0, 0 } },
    monkey_saddle = { function(p) return p[1] ^ 3 - 3 * p[1] * p[2] ^ 2 end, { 0, 0 } },
    peano = { function(p) return (p[2] - p[1] ^ 2) * (p[2] - 2 * p[1] ^ 2) end, { 0, 0 } },
    peak = { function(p) return -abs(p[1]) end, { 0 } },
    slanted_wall = { function(p) return p[1] + 2 * p[2] + 0 * math.sqrt(p[1] + p[2] + 3) end, { 1, 1 } },
    penalty_wall = {
        function(p) return p[1] ^ 2 + p[2] ^ 2 > 25 and 1e10 or (p[1] - 6) ^ 2 + (p[2] - 8) ^ 2 end,
        { -1, 0.5 },
    },
    low_wall = {
        function(p) return p[1] + p[2] >= 1 and 30 or (p[1] - 2) ^ 2 + 3 * (p[2] - 1) ^ 2 end,
        { 0.1, 0.1 },
    },
    constant = { function(p) return 3 + 0 * p[1] end, { 1, 1 } },
}

local AT_INFINITY = {
    tail = { function(p) return exp(-p[1]) end, { 0 } },
    raised_tail = { function(p) return 1 + exp(-p[1]) + (p[2] - 1) ^ 2 end, { 0, 0 } },
    slow_tail = { function(p) return 1 + 1 / (1 + p[1] ^ 2) end, { 1 } },
    separation = { function(p) return logistic(separated, p[1] + p[2] * x) end, { 0, 0 } },
    probit_separation = {
        function(p) return -nd.sum(nd.logcdf.normal((2 * separated - 1) * (p[1] + p[2] * x))) end,
        { 0, 0 },
    },
    quasi_separation = {
        function(p) return logistic(certain_in_group, p[1] + p[2] * x + p[3] * group) end,
        { 0, 0, 0 },
    },
    in_the_baseline = {
        function(p) return logistic(certain_in_group, p[1] + p[2] * x + p[3] * (1 - group)) end,
        { 0, 0, 0 },
    },
}

local MINIMA = {
    quartic = { function(p) return (p[1] - 2) ^ 4 + (p[2] - 1) ^ 2 end, { 3, 0 }, { 2, 1 } },
    beyond_a_saddle = { function(p) return (p[1] ^ 2 - 1) ^ 2 + p[2] ^ 2 end, { 0, 1 }, { 1, 0 } },
    distant_well = { function(p) return -exp(-(p[1] - 50) ^ 2) end, { 1 }, { 50 } },
    unlike_scales = { function(p) return (p[1] / 1e9 - 1) ^ 2 + (p[2] * 1e9 - 1) ^ 2 end, { 0, 0 }, { 1e9, 1e-9 } },
    first_step_overflows = { function(p) return exp(p[1] * 1e6) - 3e6 * p[1] end, { 0 }, { log(3) / 1e6 } },
    offset = { function(p) return 1e4 + t.rosenbrock(p) end, { -1.2, 1 }, { 1, 1 } },
    kinks = { function(p) return abs(p[1] - 3) + abs(p[2] + 1) end, { 0, 0 }, { 3, 1 } },
    slanted_kink = { function(p) return 10 * abs(p[1] - p[2]) + (p[1] + p[2] - 2) ^ 2 end, { 3, 0 }, { 1, 1 } },
    cone = { function(p) return math.sqrt((p[1] - 1) ^ 2 + (p[2] - 2) ^ 2) end, { 0, 0 }, { 1, 2 } },
    unused_nan = {
        function(p) return (p[1] > 0 and math.sqrt(p[1]) or 0 * p[1]) + (p[1] + 1) ^ 2 end,
        { -2 },
        { 1 },
    },
}

local RIDGES = {
    product = { function(p) return nd.sum((y - p[1] * p[2] * x - p[3]) ^ 2) end, { 1, 1, 0 } },
    ratio = { function(p) return nd.sum((y - p[1] / p[2] * x - p[3]) ^ 2) end, { 1, 1, 0 } },
    sum = { function(p) return nd.sum((y - p[1] - p[2] - p[3] * x) ^ 2) end, { 0, 0, 0 } },
    exponent = { function(p) return nd.sum((y + 5 - p[1] * nd.exp(p[2] + p[3] * x)) ^ 2) end, { 1, 0, 0 } },
    circle = { function(p) return (p[1] ^ 2 + p[2] ^ 2 - 1) ^ 2 + (p[3] - 1) ^ 2 end, { 1.1, 0.9, 0 } },
}

local function is_near(result, problem)
    return nd.max(nd.abs(nd.abs(result.x) - problem[3]) / nd.where(problem[3], problem[3], 1)) < 1e-5
end

TestVerdict = {}

function TestVerdict.test_no_success_without_a_minimum()
    for _, options in ipairs { AUTO, NAMED } do
        for_each(NO_MINIMUM, options, function(result, label) lu.assertFalse(result.converged, label) end)
    end
    for_each(AT_INFINITY, NAMED, function(result, label) lu.assertFalse(result.converged, label) end)
end

function TestVerdict.test_optima_at_infinity()
    for_each(
        AT_INFINITY,
        AUTO,
        function(result, label) lu.assertEquals(result.status, "no_finite_optimum", label) end
    )
end

function TestVerdict.test_awkward_minima_are_found()
    for_each(
        MINIMA,
        AUTO,
        function(result, label, problem) lu.assertTrue(result.converged and is_near(result, problem), label) end
    )
    for_each(
        MINIMA,
        NAMED,
        function(result, label, problem) lu.assertTrue(not result.converged or is_near(result, problem), label) end
    )
end

function TestVerdict.test_ridges_are_minima_and_are_named()
    for_each(
        RIDGES,
        AUTO,
        function(result, label)
            lu.assertEquals(
                { result.status, (t.finding(result, "not_identified") or {}).parameters },
                { "converged", { "x[1]", "x[2]" } },
                label
            )
        end
    )
end

function TestVerdict.test_noise_is_never_taken_for_accuracy()
    local noisy = {}
    for _, offset in ipairs { 1e8, 1e11, 1e13, 1e15 } do
        noisy["offset " .. offset] =
            { function(p) return offset + (p[1] - 1) ^ 2 + nd.cosh(p[2] - 2) end, { 0, 0 }, { 1, 2 } }
    end
    for_each(
        noisy,
        AUTO,
        function(result, label, problem) lu.assertTrue(not result.converged or is_near(result, problem), label) end
    )
end

-- At a least-absolute-deviations fit, as many residuals vanish as there are coefficients, and their duals are within 1.
function TestVerdict.test_least_absolute_deviations_and_the_lasso()
    local lad = nd.minimize(function(p) return nd.sum(nd.abs(y - nd.dot(X, p))) end, nd.zeros(3))
    local residuals = y - nd.dot(X, lad.x)
    local zero = nd.less(nd.abs(residuals), 1e-5)
    t.converged(lad)
    lu.assertTrue(
        nd.max(nd.abs(nd.linear_solve(nd.transpose(X[nd.which(zero)]), nd.dot(nd.sign(residuals) * (1 - zero), X))))
            <= 1
    )
    local targets = nd.array { 3, -0.2, 0.7, -2, 0.1 }
    t.converged(
        nd.minimize(function(p) return nd.sum((p - targets) ^ 2 / 2 + nd.abs(p) / 2) end, nd.ones(5)),
        { 2.5, 0, 0.2, -1.5, 0 }
    )
end

-- The best point on a plane a'x = b is known, and no other may pass.
function TestVerdict.test_random_walls()
    local source, walls = nd.rng(5), { 1e3, 1e10, 1e30, math.huge, 0 / 0 }
    for trial = 1, 42 do
        local n, wall = 2 + trial % 4, walls[trial % 5 + 1]
        local centre, a, units = source:normal(n), source:normal(n), 10 ^ source:uniform(n, -3, 3)
        a = a * nd.sign(nd.dot(a, centre))
        local b = nd.dot(a, centre) / 2
        local function f(p) return nd.dot(a, p * units) > b and wall or nd.sum((p * units - centre) ^ 2) end
        local result = nd.minimize(f, nd.zeros(n), t.quiet { differentiation = t.modes[trial % 7 % 2 + 1] })
        lu.assertTrue(not result.converged or result.value < 1.000001 * b ^ 2 / nd.sum(a ^ 2), tostring(result))
    end
end

function TestVerdict.test_kinks_in_a_narrow_valley_by_differences()
    local years = nd.linspace(2001, 2020, 20)
    for seed = 1, 4 do
        local heights, least = 0.1 * years + nd.rng(seed):normal(20), math.huge
        local function f(p) return nd.sum(nd.abs(heights - p[1] - p[2] * years)) end
        -- The best line passes through two of the points.
        for i = 1, 20 do
            for j = 1, i - 1 do
                local slope = (heights[i] - heights[j]) / (i - j)
                least = math.min(least, f { heights[i] - slope * years[i], slope })
            end
        end
        local result = nd.minimize(f, { 0, 0 }, t.quiet { differentiation = "finite-difference" })
        lu.assertTrue(not result.converged or result.value < least * (1 + 1e-4), tostring(result))
    end
end

function TestVerdict.test_the_way_out_of_a_corner()
    local function f(p) return nd.sum(p ^ 2) - 2.5 * p[1] * p[2] + 4 * p[3] * p[4] + p[1] * p[3] + p[2] * p[4] end
    t.converged(nd.minimize(f, nd.bounded(nd.zeros(4), 0, 1)), { 1, 1, 0, 0 })
end

function TestVerdict.test_a_turned_saddle_of_high_order()
    local turn = nd.array { { 2, 2, 1 }, { -2, 1, 2 }, { 1, -2, 2 } } / 3
    local function f(p)
        local u = nd.dot(turn, p - 1)
        return u[1] ^ 5 + u[2] ^ 4 + u[3] ^ 2
    end
    lu.assertFalse(nd.minimize(f, nd.ones(3), t.quiet { method = "bfgs" }).converged)
end

function TestVerdict.test_hundreds_of_bounded_parameters_in_mixed_units()
    local source = nd.rng(1)
    local units, centre = 10 ^ source:uniform(300, -3, 3), source:normal(300)
    local result = nd.minimize(
        function(p) return nd.sum(nd.cosh(p / units - centre)) end,
        nd.bounded(units / 2, 0, units)
    )
    t.converged(result)
    close(result.x / units, nd.min(nd.max(centre, 0), 1), { absolute = 1e-6 })
end

function TestVerdict.test_many_parameters()
    local n = 3000
    local centre, first = nd.rng(2):normal(n), nd.equal(nd.linspace(1, n, n), 1)
    local function with_first(term)
        return function(p) return nd.sum(nd.cosh((1 - first) * (p - centre))) + term(p[1]) end
    end
    local function status(term, start) return nd.minimize(with_first(term), first * start, t.quiet()).status end
    lu.assertEquals(status(function(v) return exp(-v) end, 0), "no_finite_optimum")
    lu.assertEquals(status(function(v) return v ^ 3 end, 1), "diverged")
    lu.assertEquals(status(function(v) return v ^ 3 end, 0), "diverged")
    lu.assertTableContains({ "diverged", "no_finite_optimum" }, status(function(v) return 1e-3 * v end, 0))
    lu.assertEquals(status(function(v) return v + 0 * math.sqrt(v + 5) end, 0), "stalled")
    local function distant(v) return -exp(-(v - 8) ^ 2) end
    local result = nd.minimize(with_first(distant), nd.zeros(n), t.quiet())
    lu.assertTrue(not result.converged or abs(result.x[1] - 8) < 1e-5)
    lu.assertEquals(status(function(v) return v > 1 and 1e10 or (v - 2) ^ 2 end, 0), "stalled")
    local function well(v) return (v ^ 2 - 1) ^ 2 end
    lu.assertEquals(nd.minimize(with_first(well), nd.zeros(n), t.quiet { method = "lbfgs" }).status, "saddle")
    close(abs(nd.minimize(with_first(well), nd.zeros(n)).x[1]), 1)
    close(nd.minimize(with_first(function(v) return (v / 1e5 - 1) ^ 2 end), nd.zeros(n)).x[1], 1e5)
    lu.assertEquals(nd.minimize(function(p) return 0 * nd.sum(p) end, nd.ones(n), t.quiet()).status, "flat")
end

--- The problem with its start moved by up to 2%, and each variable in units of up to 1e4 either way.
local function disguise(source, residuals, start)
    local units = source and 10 ^ source:uniform(#start, -4, 4) or nd.ones(#start)
    local moved = nd.array(start) * (source and source:uniform(#start, 0.98, 1.02) or 1)
    return function(solver, scale)
        local function f(u) return residuals((u * units):tolist()) end
        local result = solver == nd.minimize and solver(score.sum_of_squares(f, scale), moved / units, t.quiet())
            or solver(f, moved / units, t.quiet())
        result.x, result.se = (result.x * units):tolist(), result.se and result.se * units
        return result
    end
end

local function require_level(tally, least)
    lu.assertTrue(tally.solved >= least and tally.false_successes == 0 and tally.false_alarms <= 2, tally.summary())
end

TestSuites = {}

function TestSuites.test_nist_certified_fits()
    local problems = nist.load(t.reference("nist/nonlinear"))
    for _, source in ipairs { false, nd.rng(1), nd.rng(2) } do
        local as_residuals, as_scalar, good_errors = score.tally("residuals"), score.tally("scalar"), 0
        for _, p in ipairs(problems) do
            local function residuals(b)
                local r = {}
                for i = 1, p.n do
                    r[i] = p.model(b, i) - p.response(i)
                end
                return r
            end
            for _, start in ipairs(p.starts) do
                local solve, floor = disguise(source, residuals, start), p.name == "Lanczos1" and 1e-20 or 0
                local fit, scalar = solve(nd.least_squares), solve(nd.minimize)
                as_residuals.add(p.name, score.digits(fit.x, p.certified) >= 6, fit, residuals, floor)
                as_scalar.add(p.name, score.digits(scalar.x, p.certified) >= 6, scalar, residuals, floor)
                good_errors = good_errors + (score.digits(fit.se, p.certified_sd) >= 4 and 1 or 0)
            end
        end
        require_level(as_residuals, 54)
        require_level(as_scalar, 50)
        lu.assertTrue(good_errors >= 52)
    end
end

function TestSuites.test_more_garbow_hillstrom_problems()
    for _, source in ipairs { false, nd.rng(1), nd.rng(2) } do
        local far, units = score.tally("far starts"), score.tally("units")
        for _, p in ipairs(mgh) do
            for _, factor in ipairs { 1, 10, 100 } do
                score.add_mgh(
                    far,
                    p.name,
                    p,
                    p.residuals,
                    disguise(source, p.residuals, mgh.start(p, factor))(nd.minimize)
                )
            end
            for _, scale in ipairs { 1e-8, 1e8 } do
                score.add_mgh(
                    units,
                    p.name,
                    p,
                    p.residuals,
                    disguise(source, p.residuals, p.x0)(nd.minimize, scale)
                )
            end
        end
        require_level(far, 95)
        require_level(units, 70)
    end
end
