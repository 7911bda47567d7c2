-- Known errors, their covariance, errors in x and robust losses, against closed forms and SciPy's least_squares.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local function noise(count, rate) return nd.sin((rate or 1.7) * nd.linspace(1, count, count) ^ 2) end
local function decay(at, p) return p.a * nd.exp(-p.k * at) end
local function decay_jacobian(at, p) return nd.columns(nd.exp(-p.k * at), -at * decay(at, p)) end
local function line(at, p) return p[1] + p[2] * at end
local function saved(fit) return nd.from_json(nd.to_json(fit)) end

local x, start = nd.linspace(0, 5, 30), { a = 2, k = 1 }
local y, X = decay(x, { a = 3, k = 0.7 }) + 0.05 * noise(30), nd.columns(1, x)
local straight, spoilt = 1 + 2 * x + 0.05 * noise(30), y:copy()
spoilt[5], spoilt[18] = y[5] + 2, y[18] - 1.5

local function with(options, more)
    for name, value in pairs(options) do
        if more[name] == nil then more[name] = value end
    end
    return more
end

local function same_fit(fit, other, tolerance)
    t.close({ fit.x, fit.se, fit.value }, { other.x, other.se, other.value }, tolerance or 1e-5)
end

TestChiSquared = {}

function TestChiSquared.test_every_least_squares_has_it()
    local fit = nd.curve_fit(decay, x, y, start, { sigma = 0.04 })
    t.close(fit.chi2, { statistic = 26.10606031, df = 28, p = 0.5672146458 }, 1e-7)
    t.close(saved(fit).chi2, fit.chi2)
    lu.assertStrContains(tostring(saved(fit)), "on 28 df (0.9324 per df), p 0.5672")
    same_fit(nd.least_squares(function(p) return decay(x, p) - y end, start, { sigma = 0.04 }), fit)
    t.close(nd.ols(X, straight, { sigma = 0.5 }).chi2.statistic, 4 * nd.ols(X, straight).value)
    lu.assertNil(nd.curve_fit(decay, x, y, start, { sigma = 0.04, absolute_sigma = false }).chi2)
end

function TestChiSquared.test_weights_count_rows()
    local fit = nd.ols(X, straight, { sigma = 0.04, weights = 2 * nd.ones(30) })
    lu.assertEquals(fit.chi2.df, 58)
    lu.assertStrContains(tostring(saved(fit)), "60 observations (the weights of 30 rows)")
end

TestCovariance = {}

local C = nd.outer(x, x, function(a, b) return 0.0016 * (1 + a) * (1 + b) * 0.3 ^ nd.abs(a - b) end)

function TestCovariance.test_generalised_least_squares()
    local precision = nd.inverse(C)
    local vcov = nd.inverse(nd.dot(nd.transpose(X), nd.dot(precision, X)))
    local b = nd.dot(vcov, nd.dot(nd.transpose(X), nd.dot(precision, straight)))
    local options = { covariance = C }
    for _, fit in ipairs {
        nd.ols(X, straight, options),
        nd.curve_fit(line, x, straight, nd.zeros(2), options),
        nd.curve_fit(line, x, straight, nd.zeros(2), with(options, { jacobian = function() return X end })),
        nd.least_squares(function(p) return line(x, p) - straight end, nd.zeros(2), options),
    } do
        t.close({ fit.x, fit.se }, { b, nd.sqrt(nd.diag(vcov)) }, 1e-6)
        t.close(fit.loglik, nd.logpdf.mvnormal(straight, nd.dot(X, b), C), 1e-8)
        t.close(fit:confint({ method = "profile" }).upper, fit:confint().upper, 1e-5)
        t.refuses("independent observations", fit.sandwich, fit)
    end
end

function TestCovariance.test_tests_need_one_covariance()
    local small, big = nd.ols(nd.ones(30, 1), straight, { covariance = C }), nd.ols(X, straight, { covariance = C })
    t.close(nd.lrtest(saved(small), big).statistic, small.value - big.value)
    local diagonal = nd.ols(X, straight, { sigma = nd.sqrt(nd.diag(C)) })
    t.refuses("`covariance` differ", nd.lrtest, saved(small), diagonal)
end

function TestCovariance.test_misuse_is_refused()
    for message, options in pairs {
        ["must be 30 by 30"] = { covariance = nd.identity(3) },
        ["not positive definite"] = { covariance = -C },
        ["not symmetric"] = { covariance = C * nd.columns(1 + x) },
        ["not go with `sigma`"] = { covariance = C, sigma = 1 },
        ["not go with `loss`"] = { covariance = C, loss = "huber" },
        ["not go with `weights`"] = { covariance = C, weights = x },
        ["needs a robust `loss`"] = { loss_scale = 1 },
        ["`sigma_x` needs `sigma`"] = { sigma_x = 1 },
        ["not negative"] = { sigma = 1, sigma_x = -1 },
        ["2 `sigma_x` for 30"] = { sigma = 1, sigma_x = { 1, 2 } },
    } do
        t.refuses(message, nd.curve_fit, decay, x, y, start, options)
    end
end

TestErrorsInX = {}

local both = { sigma = 0.04, sigma_x = 0.05 }

function TestErrorsInX.test_a_line_is_demings()
    local dx, dy, ratio = x - nd.mean(x), y - nd.mean(y), (0.04 / 0.05) ^ 2
    local gap, product = nd.sum(dy ^ 2) - ratio * nd.sum(dx ^ 2), nd.sum(dx * dy)
    local fit = nd.curve_fit(line, x, y, { 0, 0 }, both)
    t.close(fit.x[2], (gap + math.sqrt(gap ^ 2 + 4 * ratio * product ^ 2)) / (2 * product), 1e-6)
    t.close(fit.fitted, line(x, fit.x))
end

function TestErrorsInX.test_a_peak_as_with_the_shifts_as_parameters()
    local u = nd.linspace(-3, 3, 41)
    local fit = nd.curve_fit(
        function(at, p) return p[1] * nd.exp(-((at - p[2]) / p[3]) ^ 2 / 2) end,
        u + 0.15 * noise(41, 2.7),
        4 * nd.exp(-u ^ 2 / 2) + 0.05 * noise(41),
        { 3, 0.5, nd.positive(2) },
        { sigma = 0.04, sigma_x = 0.1 }
    )
    t.close({ fit.x, fit.value, fit.se }, {
        { 4.029550607, -0.01472041678, 1.000256738 },
        42.00309036,
        { 0.02980828403, 0.01802426447, 0.01211510224 },
    }, 1e-5)
    lu.assertEquals({ fit.differentiation, t.codes(fit) }, { "automatic", {} })
end

-- The distances by brute force. Points beside a sharp peak or an onset have a nearer flank than the one below them.
function TestErrorsInX.test_each_point_finds_the_nearest_part_of_the_curve()
    local shifts = nd.linspace(-6, 6, 24001)
    for seed, model in ipairs {
        function(at, p) return p.a / (1 + ((at - p.c) / p.w) ^ 2) end,
        function(at, p) return p.a * nd.exp(-((at - p.c) / p.w) ^ 2 / 2) end,
        function(at, p) return p.a * nd.max(1 - at / p.c, 0) ^ p.w end,
        function(at, p) return p.w + p.a * nd.max(at - p.c, 0) end,
        function(at, p) return p.a * nd.sin(at / p.w + p.c) end,
    } do
        local truth, rng, true_x = { a = 10, c = 5, w = 0.35 }, nd.rng(seed), nd.linspace(0, 10, 60)
        local at, seen = true_x + 0.2 * rng:normal(60), model(true_x, truth) + 0.05 * rng:normal(60)
        local fit, sum = nd.curve_fit(model, at, seen, truth, { sigma = 0.05, sigma_x = 0.2 }), 0
        for i = 1, 60 do
            sum = sum + nd.min(shifts ^ 2 + ((model(at[i] + 0.2 * shifts, fit.x) - seen[i]) / 0.05) ^ 2)
        end
        t.converged(fit)
        t.close(fit.value, sum, 5e-3)
    end
end

function TestErrorsInX.test_tiny_units_and_huge_offsets()
    local function peak(at, p) return p.a / (1 + ((at - p.c) / p.w) ^ 2) end
    local at = nd.linspace(-10, 10, 41)
    local seen = peak(at, { a = 1, c = 0.3, w = 2 }) + 0.01 * noise(41)
    local function error_in(unit)
        local options = { sigma = 0.01, sigma_x = 0.1 * unit }
        return nd.curve_fit(peak, at * unit, seen, { a = 1, c = 0, w = unit }, options).se.c / unit
    end
    t.close(error_in(1e-19), error_in(1), 1e-6)
    for _, offset in ipairs { 1e13, 4.29e14 } do
        local fit = nd.curve_fit(peak, at + offset, seen, { a = 1, c = offset + 1, w = 1 }, t.quiet())
        lu.assertStrContains(fit.message, "the last digits of c")
    end
end

function TestErrorsInX.test_every_route_agrees()
    local fit = nd.curve_fit(decay, x, y, start, both)
    t.close(fit.se, { a = 0.0546338947, k = 0.0126847629 }, 1e-5)
    local differenced = nd.curve_fit(decay, x, y, start, with(both, { differentiation = "finite-difference" }))
    same_fit(differenced, fit, 1e-4)
    t.close(differenced:sandwich().se, fit:sandwich().se, 1e-3)
    same_fit(nd.curve_fit(decay, x, y, start, with(both, { jacobian = decay_jacobian })), fit)
    same_fit(nd.curve_fit(nd.compile(decay), x, y, start, both), fit)
    lu.assertTrue(fit:crosscheck().agrees)
    local limit = fit:confint({ method = "profile", parameters = "k" }).upper.k
    local function at_limit(p) return nd.exactly(p.k, limit) end
    local tied = nd.curve_fit(decay, x, y, start, with(both, { subject_to = at_limit }))
    t.close(nd.lrtest(tied, saved(fit)).p, 0.05, 1e-4)
    t.refuses("`sigma_x` differ", nd.lrtest, tied, nd.curve_fit(decay, x, y, start, { sigma = 0.04 }))
end

function TestErrorsInX.test_zeros_mean_exact_x()
    local exact = nd.curve_fit(decay, x, y, start, { sigma = 0.04 })
    same_fit(nd.curve_fit(decay, x, y, start, { sigma = 0.04, sigma_x = 0 }), exact)
    local some = nd.less(x, 2) * 0.05
    same_fit(
        nd.curve_fit(decay, x, y, start, { sigma = 0.04, sigma_x = some }),
        nd.curve_fit(decay, x, y, start, { sigma = 0.04, sigma_x = some + 1e-9 })
    )
end

function TestErrorsInX.test_a_running_sum_is_refused()
    t.refuses(
        "does not depend on the others",
        nd.curve_fit,
        function(at, a) return a * nd.cumsum(at) end,
        x,
        y,
        1,
        both
    )
end

TestLosses = {}

function TestLosses.test_estimates_are_scipys()
    for loss, expected in pairs {
        huber = { 3.054272991, 0.7082247193, 0.7105447361 },
        soft_l1 = { 3.056136147, 0.7083839624, 0.6898165173 },
        cauchy = { 3.038991429, 0.7047263483, 0.1468052214 },
    } do
        local options = { loss = loss, loss_scale = 0.1 }
        local fit = nd.curve_fit(decay, x, spoilt, start, options)
        t.close({ fit.x.a, fit.x.k, fit.value }, expected, 1e-6)
        t.close(fit.residuals, spoilt - fit:predict(x).value)
        lu.assertEquals({ fit.differentiation, t.codes(fit) }, { "automatic", {} })
        same_fit(nd.curve_fit(decay, x, spoilt, start, with(options, { jacobian = decay_jacobian })), fit)
        same_fit(
            nd.curve_fit(decay, x, spoilt, start, with(options, { differentiation = "finite-difference" })),
            fit,
            1e-4
        )
        same_fit(nd.curve_fit(decay, x, spoilt, start, with(options, { sigma = 1, sigma_x = 1e-8 })), fit)
        t.close(fit:confint({ method = "profile" }).upper.k - fit.x.k, fit:confint().upper.k - fit.x.k, 0.05)
        t.refuses("no likelihood", nd.lrtest, saved(fit), fit)
        lu.assertNaN(fit.aic)
    end
end

function TestLosses.test_hubers_errors_and_sandwich()
    local response = straight + (spoilt - y)
    local fit = nd.curve_fit(line, x, response, nd.zeros(2), { loss = "huber", loss_scale = 0.05 })
    local psi, inside = nd.max(nd.min(fit.residuals, 0.05), -0.05), nd.less(nd.abs(fit.residuals), 0.05)
    local function inverse(weights) return nd.inverse(nd.dot(nd.transpose(X), X * nd.columns(weights))) end
    local share = nd.mean(inside)
    local correction = 1 + 2 / 30 * (1 - share) / share
    t.close(fit.se ^ 2, (correction / share) ^ 2 * nd.sum(psi ^ 2) / 28 * nd.diag(inverse(nd.ones(30))), 1e-9)
    t.close(fit:sandwich().se, nd.sqrt(nd.sum(nd.dot(X * nd.columns(psi), inverse(inside)) ^ 2, "columns")), 1e-7)
end

function TestLosses.test_weights_repeat_rows_and_recordings_keep_their_loss()
    local model, weights = nd.compile(decay), nd.ones(30)
    weights[3], weights[5] = 2, 0
    local rows, missing = nd.concat(3, nd.which(weights)), spoilt:copy()
    missing[5] = 0 / 0
    for _, scale in ipairs { 0.1, 0.01 } do
        local options = { loss = "soft_l1", loss_scale = scale }
        local fit = nd.curve_fit(model, x, missing, start, with(options, { weights = weights }))
        local repeated = nd.curve_fit(decay, x[rows], spoilt[rows], start, options)
        same_fit(fit, repeated)
        t.close(fit:sandwich().se, repeated:sandwich().se, 1e-5)
    end
end

function TestLosses.test_intervals_cover()
    local model, covered, trials = nd.compile(decay), 0, 300
    for seed = 1, trials do
        local rng = nd.rng(seed)
        local data = decay(x, { a = 3, k = 0.7 }) + 0.05 * rng:normal(30) * (1 + 19 * nd.less(rng:uniform(30), 0.1))
        local loss = ({ "huber", "soft_l1", "cauchy" })[seed % 3 + 1]
        local limits = nd.curve_fit(model, x, data, start, { loss = loss, loss_scale = 0.08 }):confint()
        covered = covered + (limits.lower.k < 0.7 and 0.7 < limits.upper.k and 1 or 0)
    end
    lu.assertAlmostEquals(covered / trials, 0.95, 0.04)
end

TestFTest = {}

function TestFTest.test_as_rs_anova()
    local test = nd.ftest(saved(nd.ols(X, y)), nd.ols(nd.columns(X, x ^ 2, x ^ 3), y))
    t.close(
        { test.statistic, test.df, test.residual_df, test.p * 1e24 },
        { 863.79148306, 2, 26, 1.67344478362 },
        1e-8
    )
    test = nd.ftest(nd.curve_fit(decay, x, y, { a = nd.fixed(3), k = 1 }), nd.curve_fit(decay, x, y, start))
    lu.assertEquals(tostring(test), "F test: statistic 1.55247 on 1 and 28 df, p = 0.2231")
end

function TestFTest.test_other_fits_are_refused()
    local small, relative = nd.ols(nd.ones(30, 1), y), { sigma = 2, absolute_sigma = false }
    t.refuses("more free parameters", nd.ftest, nd.ols(X, y), small)
    t.refuses("their y differ", nd.ftest, small, nd.ols(X, straight))
    t.refuses("`sigma` differ", nd.ftest, small, nd.ols(X, y, relative))
    t.refuses("fits exactly", nd.ftest, nd.ols(nd.ones(30, 1), x), nd.ols(X, x))
    local likelihood = nd.mle(function(p) return nd.logpdf.normal(y, line(x, p), 1) end, { 0, 0 })
    t.refuses("for least squares", nd.ftest, small, likelihood)
end

TestSummaries = {}

function TestSummaries.test_only_what_can_be_zero_is_tested()
    local fit = nd.curve_fit(decay, x, y, { a = nd.bounded(2, -5, 5), k = nd.positive(1) })
    t.close(nd.isnan(fit:table().p), { 0, 1 })
    lu.assertNotStrContains(tostring(fit), "nan")
    fit = nd.curve_fit(decay, x, y, { a = nd.bounded(2, 1, 5), k = nd.probability(0.5) })
    t.close(nd.isnan(fit:table().t), { 1, 1 })
    lu.assertNotStrContains(tostring(fit), " p ")
end

function TestSummaries.test_intervals_for_chosen_parameters()
    local fit = nd.curve_fit(
        function(at, p) return line(at, p.b) + p.bend * at ^ 2 end,
        x,
        y,
        { b = { 0, 0 }, bend = 0 }
    )
    local some = fit:confint { method = "profile", parameters = { "b" } }
    t.close(some.lower.b, fit:confint().lower.b, 1e-5)
    lu.assertNaN(some.lower.bend)
    lu.assertEquals(fit:confint({ parameters = "bend" }):table().parameter, { "bend" })
    t.refuses("did you mean `bend`", fit.confint, fit, { parameters = "bent" })
end

function TestSummaries.test_a_trace_is_written_as_it_happens()
    local output = t.script [[
        local function callback() os.execute("echo called") end
        nd.minimize(function(v) return v ^ 4 end, 1, { trace = true, callback = callback })]]
    lu.assertStrContains(output, "|gradient|.*called", true)
end

function TestSummaries.test_predictions_are_of_the_fitted_model()
    local at, origin = nd.linspace(10, 15, 8), 10
    local seen, first = decay(at - 10, { a = 3, k = 0.5 }) + 0.01 * noise(8), { a = 1, k = 1 }
    local centred = nd.curve_fit(function(times, p) return decay(times - nd.mean(times), p) end, at, seen, first)
    t.refuses("further x change the model's values", centred.predict, centred, nd.concat(at, { 16 }))
    local fit = nd.curve_fit(function(times, p) return decay(times - origin, p) end, at, seen, first)
    origin = 11
    t.refuses("have changed since the fit", fit.predict, fit, 12)
    t.refuses("needs the function", fit.predict, saved(fit), 12)
end

function TestSummaries.test_habits_of_other_tools_are_named()
    local at = nd.range(4)
    t.refuses(
        "a model takes (x, p)",
        nd.curve_fit,
        function(times, a, b) return a * times / b end,
        at,
        at,
        { 1, 1 }
    )
    t.refuses("a model takes (x, p)", nd.curve_fit, function(p, times) return p.a * times end, at, at, { a = 1 })
    t.refuses("is `covariance`", nd.curve_fit, line, at, at, { 0, 0 }, { sigma = nd.identity(4) })
end

function TestSummaries.test_a_table_may_have_a_complex_column()
    local d = { x = nd.range(6), z = nd.complex(nd.range(6), { 2, 4, 6, 8, 10, 0 / 0 }) }
    t.close(nd.filter(d, nd.less(d.x, 3)).z.im, { 2, 4 })
    local function gap(rows) return { nd.sum(rows.z.im - 2 * rows.x), nd.sum(rows.z.re) } end
    t.close(nd.bootstrap(nd.drop_missing(d), gap, { replicates = 5 }).se[1], 0)
    t.refuses("column `z` is complex", nd.write_csv, "never.csv", d)
end
