local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local NAN, Z = 0 / 0, 1.959963984540054
local x, y = nd.array { 1, 2, 3, 4, 5 }, nd.array { 2.1, 3.9, 6.2, 7.8, 10.1 }
local sample = nd.array { 4.1, 5.3, 3.8, 6.0, 4.9, 5.5, 4.4, 6.0 }
local SIGMA = math.sqrt(0.62)

local function normal_fit(options, values)
    return nd.mle(
        function(p) return nd.logpdf.normal(values or sample, p.mu, p.sigma) end,
        { mu = 0, sigma = nd.positive(1) },
        options
    )
end

local function line(at, p) return p.a + p.b * at end

TestInference = {}

function TestInference.test_closed_forms_with_any_derivatives_and_method()
    for _, options in ipairs {
        {},
        { differentiation = "finite-difference" },
        { method = "bfgs" },
        { method = "nelder-mead" },
        {
            gradient = function(p)
                return {
                    mu = nd.sum(sample - p.mu) / p.sigma ^ 2,
                    sigma = nd.sum((sample - p.mu) ^ 2) / p.sigma ^ 3 - 8 / p.sigma,
                }
            end,
        },
    } do
        local fit = normal_fit(options)
        close(
            { fit.x, fit.se, fit.hessian[1][1], fit.nobs },
            { { mu = 5, sigma = SIGMA }, { mu = SIGMA / math.sqrt(8), sigma = SIGMA / 4 }, -8 / 0.62, 8 }
        )
        -- The profile deviance of the mean is n log(1 + d² / σ²).
        close(fit:confint { method = "profile" }.upper.mu, 5 + SIGMA * math.sqrt(nd.expm1(Z ^ 2 / 8)))
    end
end

function TestInference.test_wald_intervals_stay_in_the_domain()
    close(normal_fit():confint().lower, { mu = 5 - Z * SIGMA / math.sqrt(8), sigma = SIGMA * math.exp(-Z / 4) })
    local rare = nd.mle(function(p) return nd.logpdf.binomial(1, 10, p) end, nd.probability(0.5))
    close(rare:confint().lower, nd.sigmoid(-math.log(9) - Z / math.sqrt(0.9)))
    close(nd.ols(nd.columns(1, x), y):confint { level = 0.9 }.upper[2], 1.99 + 2.353363435 * math.sqrt(0.107 / 30))
end

function TestInference.test_units_cannot_fool_the_rank_test()
    for _, mode in ipairs(t.modes) do
        local fit = nd.curve_fit(line, x * 1e16, y, { a = 1, b = 1e-16 }, { differentiation = mode })
        close(fit.se, { a = 0.1980740602, b = 5.97215762e-18 }, 1e-5)
    end
end

function TestInference.test_what_is_identified_keeps_its_error()
    for _, mode in ipairs(t.modes) do
        local start, options = { a = 0, b = 1, c = 1 }, { differentiation = mode }
        for _, fit in ipairs {
            nd.curve_fit(function(at, p) return p.a + p.b * p.c * at end, x, y, start, options),
            nd.mle(
                function(p) return nd.logpdf.normal(y, p.a + p.b * p.c * x, math.sqrt(0.107 / 3)) end,
                start,
                options
            ),
        } do
            close({ fit.se, fit.rank }, { { a = 0.1980740602, b = NAN, c = NAN }, 2 }, 1e-4)
            close(
                fit:delta(function(p) return { p.b * p.c, p.b + p.c } end).se,
                { math.sqrt(0.107 / 30), NAN },
                1e-4
            )
            refuses("`b` has no standard error", fit.draws, fit, 1)
        end
    end
end

function TestInference.test_a_small_share_in_a_ridge_counts()
    local u, v = nd.rng(1):normal(5), nd.rng(2):normal(5)
    local X = nd.columns(u, v, u + 1e-4 * v, 1)
    local fit = nd.mle(function(b) return nd.logpdf.normal(y, nd.dot(X, b)) end, nd.zeros(4))
    close(nd.isnan(fit.se), { 1, 1, 1, 0 })
end

function TestInference.test_an_estimate_on_a_bound()
    local fit = nd.mle(
        function(p) return -((nd.array { -1.2, 0.4, -0.9, -0.3 } - p.mean) ^ 2 + (p.other - 1) ^ 2) / 2 end,
        { mean = nd.bounded(1, 0), other = 0 }
    )
    close({ fit.x, fit.se }, { { mean = 0, other = 1 }, { mean = NAN, other = 0.5 } })
    local interval = fit:confint { method = "profile" }
    close({ interval.lower.mean, interval.upper.mean }, { 0, math.sqrt(0.25 + Z ^ 2 / 4) - 0.5 })
end

function TestInference.test_a_level_function_of_an_estimate_on_a_bound_has_no_error()
    for _, unit in ipairs { 1e-9, 1, 1e9 } do
        local fit = nd.mle(
            function(p) return -((p.low / unit + 1) ^ 2 + (p.high / unit - 1) ^ 2 + 4 * (p.free - 1) ^ 2) / 2 end,
            { low = nd.bounded(unit, 0), high = nd.bounded(-unit, nil, 0), free = 0 }
        )
        local function quantities(p)
            local low, high = p.low / unit, p.high / unit
            return {
                p.free + low ^ 2,
                p.free + low * high,
                p.free + (low + high) ^ 3,
                p.free + (low > 0.1 and 1 or 0),
                2 * p.free + 0 * low,
            }
        end
        close(fit:delta(quantities).se, { NAN, NAN, NAN, NAN, 1 })
        close(fit:delta(quantities, { vcov = fit.vcov }).se, { NAN, NAN, NAN, NAN, 1 })
    end
    local function bent(at, p) return p.a + (p.b + p.b ^ 2) * nd.less(at, 3) + p.b ^ 2 * nd.less(9, at) end
    local fit = nd.curve_fit(bent, x, y, { a = 0, b = nd.bounded(1, 0) }, { sigma = 1 })
    close(fit:predict { 1, 5, 10 }.se, { NAN, 1 / math.sqrt(5), NAN })
end

function TestInference.test_noisy_differences_withhold_errors()
    for power = 6, 14 do
        local fit = nd.mle(
            function(m) return 10 ^ power - nd.cosh(m - 1) end,
            0,
            t.quiet { differentiation = "finite-difference", tolerance = 1e-2 }
        )
        lu.assertTrue(math.abs(fit.se - 1) < 1e-3 or fit.se ~= fit.se and #fit.findings > 0, tostring(fit))
    end
end

-- Centring a predictor leaves the error of its highest power as it is.
function TestInference.test_years_and_timestamps_need_no_centring()
    local rng = nd.rng(1)
    local u = rng:uniform(200, -1, 1)
    local outcome = rng:bernoulli(200, nd.sigmoid(1 + u - 4 * u ^ 2))
    local function last_error(X)
        local function loglik(b) return nd.logpdf.bernoulli_logit(outcome, nd.dot(X, b)) end
        return nd.mle(loglik, nd.zeros(X.columns)).se[X.columns]
    end
    local year = 2010 + 10 * u
    close(last_error(nd.columns(1, year, year ^ 2)), last_error(nd.columns(1, u, u ^ 2)) / 100, 1e-3)
    close(last_error(nd.columns(1, 1.7e9 + 4e4 * u)), last_error(nd.columns(1, u)) / 4e4, 1e-4)
end

function TestInference.test_a_narrow_peak_far_from_zero()
    local rng = nd.rng(1)
    local u = rng:uniform(100, 0, 2.8)
    local heights = 5 * nd.exp(-(u - 2.5) ^ 2) + rng:normal(100, 0, 0.1)
    local function peak(at, p) return p.a * nd.exp(-((at - p.m) / p.w) ^ 2) end
    local expected = nd.curve_fit(peak, u, heights, { a = 4, m = 2, w = 1 }).se
    for _, shift in ipairs { 1e7, 1e8, 3e8, 1e10 } do
        local fit = nd.curve_fit(
            peak,
            u + shift,
            heights,
            { a = 4, m = shift + 2, w = 1 },
            t.quiet { differentiation = "finite-difference" }
        )
        for name, se in pairs(fit.se) do
            lu.assertTrue(se ~= se and shift > 1e7 or math.abs(se / expected[name] - 1) < 1e-3, tostring(fit))
        end
    end
end

function TestInference.test_precise_data_have_profiles_too()
    local rng = nd.rng(1)
    local at = rng:normal(100)
    local fit = nd.curve_fit(
        function(v, p) return p.a * nd.exp(p.b * v) end,
        at,
        2 * nd.exp(at) + rng:normal(100, 0, 1e-8),
        { a = 1, b = 0 }
    )
    close(fit:confint { method = "profile" }.upper.a - fit.x.a, fit:confint().upper.a - fit.x.a, 1e-2)
end

function TestInference.test_an_unchecked_wrong_gradient_gives_no_errors()
    local options = { gradient = function(m) return 2 * nd.sum(sample - m) end, check_gradient = false }
    lu.assertNaN(nd.mle(function(m) return nd.logpdf.normal(sample, m) end, 0, options).se)
end

-- The figures are those of lm(y ~ x, weights = 1 / x) in R.
function TestInference.test_relative_sigma()
    local options = { sigma = nd.sqrt(x), absolute_sigma = false }
    local linear, curve = nd.ols(nd.columns(1, x), y, options), nd.curve_fit(line, x, y, { a = 0, b = 0 }, options)
    for fit, slope in pairs { [linear] = 2, [curve] = "b" } do
        close({ fit.x[slope], fit.se[slope], fit.loglik, fit.df }, { 1.977837838, 0.05370593609, 2.912316262, 3 })
    end
    close({ curve:sandwich().se.b, curve.residuals }, { linear:sandwich().se[2], linear.residuals })
end

function TestInference.test_known_sigma()
    local fit = nd.curve_fit(line, x, y, { a = 0, b = 0 }, { sigma = 0.5 })
    close(
        { fit.se.b, fit.value, fit.loglik },
        { 0.5 / math.sqrt(10), 0.428, nd.sum(nd.logpdf.normal(y, 0.05 + 1.99 * x, 0.5)) }
    )
    close(fit:confint { method = "profile" }.upper.b, 1.99 + Z * fit.se.b)
end

function TestInference.test_profiles_without_a_limit_or_with_a_better_optimum()
    local open = nd.mle(
        function(p) return -nd.tanh(p.a) ^ 2 - nd.tanh(nd.log(p.b)) ^ 2 end,
        { a = 0.1, b = nd.positive(1) }
    ):confint { method = "profile" }
    close({ open.lower, open.upper }, { { a = -math.huge, b = 0 }, { a = math.huge, b = math.huge } })
    local interval = nd.mle(function(v) return -(v ^ 2 - 1) ^ 2 / 2 - 0.3 * v end, 1):confint { method = "profile" }
    lu.assertTrue(
        interval.better.x < -1
            and interval.lower ~= interval.lower
            and interval.findings[1].code == "better_elsewhere"
    )
end

function TestInference.test_the_profile_of_a_simplex_is_binomial()
    local fit = nd.mle(function(w) return nd.dot({ 10, 30, 60 }, nd.log(w)) end, nd.simplex { 0.3, 0.3, 0.4 })
    for i, count in ipairs { 10, 30, 60 } do
        local limit = fit:confint { method = "profile" }.upper[i]
        close(2 * (nd.logpdf.binomial(count, 100, count / 100) - nd.logpdf.binomial(count, 100, limit)), Z ^ 2)
    end
end

function TestInference.test_ellipse_and_draws()
    local fit = nd.curve_fit(line, x, y, { a = 0, b = 0 }, { sigma = 1 })
    for _, point in ipairs(fit:ellipse("a", "b", 0.9)) do
        close(nd.sum((point[1] + point[2] * x - y) ^ 2) - fit.value, -2 * math.log(0.1))
    end
    local rows = {}
    for k, draw in ipairs(fit:draws(20000, { seed = 1 })) do
        rows[k] = { draw.a, draw.b }
    end
    local centred = nd.array(rows) - nd.transpose { 0.05, 1.99 }
    close(nd.dot(nd.transpose(centred), centred) / 20000, { { 1.1, -0.3 }, { -0.3, 0.1 } }, 0.04)
    close({ fit:draws(2, 5), fit:cor("a", "b") }, { fit:draws(2, 5), -0.3 / math.sqrt(0.11) })
end

function TestInference.test_weights_equal_repeated_rows()
    local weights, rows = { 2, 0, 1, 3, 1 }, { 1, 1, 3, 4, 4, 4, 5 }
    local cluster = nd.array { 1, 1, 2, 3, 2 }
    for _, fit_to in ipairs {
        function(u, v, options)
            return nd.mle(
                function(p) return nd.logpdf.normal(v, line(u, p), p.s) end,
                { a = 0, b = 0, s = nd.positive(1) },
                options
            )
        end,
        function(u, v, options) return nd.curve_fit(line, u, v, { a = 0, b = 0 }, options) end,
        function(u, v, options) return nd.ols(nd.columns(1, u), v, options) end,
    } do
        local function figures(fit, labels)
            return { fit.x, fit.se, fit.bic, fit.nobs, fit:sandwich().se, fit:sandwich { cluster = labels }.se }
        end
        close(
            figures(fit_to(x, y, { weights = weights }), cluster),
            figures(fit_to(x[rows], y[rows]), cluster[rows]),
            1e-7
        )
    end
    refuses("row 2 is -1", normal_fit, { weights = { 1, -1 } })
    refuses("2 `weights` for 8 observations", normal_fit, { weights = { 1, 1 } })
end

-- The variance of a weighted mean is Σ w² r² / (Σ w)² for sampling weights, and Σ w r² / (Σ w)² for counts.
function TestInference.test_sandwich_with_sampling_weights()
    local whole = nd.array { 2, 0, 1, 3, 5 }
    local r = y - nd.dot(whole, y) / 11
    local sampling = math.sqrt(nd.sum(whole ^ 2 * r ^ 2)) / 11
    for _, fit_with in ipairs {
        function(w)
            return nd.mle(function(m) return nd.logpdf.normal(y, m[1]) end, { 0 }, { weights = w })
        end,
        function(w) return nd.ols(nd.ones(5, 1), y, { weights = w }) end,
    } do
        for _, scale in ipairs { 1.5, 1 / 11, 1e-3 } do
            local robust = fit_with(whole * scale):sandwich()
            close(robust.se, { sampling })
            lu.assertStrContains(tostring(robust), "with sampling weights")
        end
        close(fit_with(whole):sandwich { weights = "sampling" }.se, { sampling })
        close(
            fit_with(whole * 1.5):sandwich { weights = "counts" }.se,
            { math.sqrt(nd.dot(whole, r ^ 2) / 1.5) / 11 }
        )
        lu.assertStrContains(tostring(fit_with(whole):sandwich()), "weights as counts")
    end
end

function TestInference.test_totals_and_unlike_fits_are_refused()
    local total = nd.mle(function(m) return nd.sum(nd.logpdf.normal(sample, m)) end, 0)
    lu.assertNaN(total.bic)
    lu.assertStrContains(tostring(total), "BIC needs one term per observation")
    refuses("one term per observation", total.sandwich, total)
    local small = nd.mle(function(m) return nd.logpdf.normal(sample, m) end, 0)
    refuses("different data (8 and 5", nd.lrtest, small, normal_fit(nil, y))
    refuses("different data", nd.lrtest, nd.ols(nd.ones(5, 1), x), nd.ols(nd.columns(1, x), y))
    refuses("more free parameters", nd.lrtest, normal_fit(), small)
end

function TestInference.test_coverage()
    local rng, trials, covered = nd.rng(1), 500, nd.zeros(4)
    local u = rng:normal(300)
    local function covers(estimate, se) return math.abs(estimate - 2) <= Z * se and 1 or 0 end
    local function fit_to(v)
        return nd.mle(
            function(p) return nd.logpdf.normal(v, line(u, p), p.s) end,
            { a = 0, b = 0, s = nd.positive(1) }
        )
    end
    for _ = 1, trials do
        local right, wrong = fit_to(1 + 2 * u + rng:normal(300)), fit_to(1 + 2 * u + rng:normal(300) * nd.abs(u))
        local outline, crossings = right:ellipse("a", "b"), 0
        for k = 2, #outline do
            crossings = crossings + ((outline.x[k] > 1) ~= (outline.x[k - 1] > 1) and outline.y[k] > 2 and 1 or 0)
        end
        covered = covered
            + {
                covers(right.x.b, right.se.b),
                crossings % 2,
                covers(wrong.x.b, wrong:sandwich().se.b),
                covers(wrong.x.b, wrong.se.b),
            }
    end
    close(covered[{ 1, 2, 3 }] / trials, { 0.95, 0.95, 0.95 }, { absolute = 0.03 })
    lu.assertTrue(covered[4] / trials < 0.85)
end

-- The figures are those of lm in R.
function TestInference.test_the_summary()
    local fit = nd.ols(nd.design({ dose = x }, { "dose" }), y)
    lu.assertEquals(
        tostring(fit),
        [[
Linear least squares: converged
qr

           estimate  std. error      t       p  95% lower  95% upper
intercept      0.05    0.19807    0.25  0.8170   -0.58036    0.68036
dose           1.99    0.059722  33.32   6e-05    1.7999     2.1801

sum of squares 0.107, residual sd 0.188856 on 3 df
log-likelihood 2.51621823, AIC 0.96756355, BIC -0.20412272, 5 observations]]
    )
    local folder <close> = t.folder()
    nd.write_csv(folder.path .. "/fit.csv", fit)
    local saved = nd.read_csv(folder.path .. "/fit.csv")
    close(
        { nd.names(saved), saved.parameter, saved.se },
        { { "parameter", "estimate", "se", "t", "p", "lower", "upper" }, fit.names, fit.se },
        0
    )
end

TestJson = {}

local function bits(number) return string.pack("d", number) end

function TestJson.test_numbers_keep_their_bits()
    local numbers = { 0.1 + 0.2, -0.0, 5e-324, 1.7976931348623157e308, math.huge, -math.huge, NAN, -NAN, 1e21, 3.0 }
    local generator = nd.rng(1)
    for _ = 1, 3000 do
        numbers[#numbers + 1] = generator:normal() * 2 ^ generator:integer(nil, -1060, 1020)
    end
    for k, number in ipairs(nd.from_json(nd.to_json(numbers))) do
        lu.assertEquals({ bits(number), math.type(number) }, { bits(numbers[k]), "float" })
    end
    lu.assertEquals(nd.from_json(nd.to_json(math.mininteger)), math.mininteger)
end

function TestJson.test_values_keep_their_kind()
    local value = {
        text = 'a"\\\n\0é',
        bytes = "\255",
        no = false,
        empty = {},
        mixed = { 1, a = 2, [5] = true },
        ["$array"] = 1,
    }
    lu.assertEquals(nd.from_json(nd.to_json(value)), value)
    local X = nd.design({ v = x }, { "v" })
    local back = nd.from_json(nd.to_json { X, nd.sparse(X), nd.filter({ b = x, a = y }, x), nd.zeros(0) })
    close({ back[1].names, back[1], nd.array(back[2]), #back[3], #back[4] }, { X.names, X, X, 5, 0 }, 0)
    lu.assertEquals(
        nd.from_json '\239\187\191 {"a": [1, 2.5e0, "\\ud83d\\ude00"], "b": null}',
        { a = { 1, 2.5, "😀" } }
    )
    refuses("cannot store a function", nd.to_json, { print })
    refuses("line 2: expected a value", nd.from_json, "[1,\n]")
    refuses("200 levels", nd.from_json, ("["):rep(100000))
end

function TestJson.test_a_stored_result_is_whole()
    local fit = normal_fit()
    local source = nd.to_json(fit)
    local back = nd.from_json(source)
    lu.assertEquals({ nd.to_json(back), tostring(back) }, { source, tostring(fit) })
    close(
        { back:confint().lower, back:delta(function(p) return p.mu / p.sigma end).se },
        { fit:confint().lower, fit:delta(function(p) return p.mu / p.sigma end).se },
        0
    )
    refuses("needs the function", back.crosscheck, back)
    refuses("format version 2", nd.from_json, (source:gsub('"%$result": 1', '"$result": 2')))
    for _, result in ipairs {
        nd.root(math.cos, 1),
        nd.ols(nd.columns(x, x), y),
        nd.linear_cg({ { 2 } }, { 1 }),
        nd.mle(math.log, -1, t.quiet()),
    } do
        lu.assertEquals(tostring(nd.from_json(nd.to_json(result))), tostring(result))
    end
end

function TestJson.test_format_1_opens()
    local fit = nd.from_json(t.read(t.root .. "tests/formats/result-1.json"))
    close(
        { fit.x, fit:confint().lower.sigma, fit.history[1].x },
        { { mu = 5, sigma = SIGMA }, SIGMA * math.exp(-Z / 4), { mu = 0, sigma = 1 } }
    )
end
