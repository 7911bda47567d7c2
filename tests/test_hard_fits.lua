-- Ordinary fits that end in collinearity, rounding noise, a plateau or the edge of a domain.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, quiet = t.close, t.quiet

local function ripple(count) return nd.sin(1.7 * nd.linspace(1, count, count) ^ 2) end

local function polynomial(x, coefficients)
    local sum = coefficients[1]
    for power = 1, #coefficients - 1 do
        sum = sum + coefficients[power + 1] * x ^ power
    end
    return sum
end

TestHardFits = {}

-- Centring changes neither the maximum nor the leading coefficient.
function TestHardFits.test_polynomials_in_calendar_year()
    local since = nd.linspace(-3, 3, 73)
    local counts = nd.rng(1):poisson(73, nd.exp(7 + 0.1 * since - 0.02 * since ^ 2 + 0.01 * since ^ 3))
    for degree = 1, 5 do
        local function fit(x)
            local function loglik(b) return nd.logpdf.poisson_log(counts, polynomial(x, b)) end
            return nd.mle(loglik, nd.zeros(degree + 1), quiet())
        end
        local raw, centred = fit(1977 + since), fit(since)
        lu.assertTrue(raw.converged or degree > 2, tostring(raw))
        if raw.converged then
            close({ raw.rank, raw.aic }, { degree + 1, centred.aic }, 1e-7)
            local se = raw.se[degree + 1]
            close(se ~= se and degree > 2 and centred.se[degree + 1] or se, centred.se[degree + 1], 1e-3)
        end
    end
end

function TestHardFits.test_a_line_against_epoch_seconds()
    local centred = nd.linspace(-14.5, 14.5, 30)
    local y = 20 + 0.05 * centred + 0.1 * ripple(30)
    local fit = nd.curve_fit(function(x, p) return p.a + p.b * x end, 1700000014.5 + centred, y, { a = 1, b = 1 })
    local slope = nd.dot(centred, y) / nd.sum(centred ^ 2)
    close(fit.x.b, slope, 1e-5)
    close(fit.se.b, math.sqrt(nd.sum((y - nd.mean(y) - slope * centred) ^ 2) / 28 / nd.sum(centred ^ 2)), 1e-3)
end

function TestHardFits.test_growth_on_raw_years_and_huge_amplitudes()
    local year = nd.linspace(2000, 2010, 11)
    for _, rate in ipairs { -0.15, 0.03, 0.2 } do
        local y = 100 * nd.exp(rate * (year - 2000))
        close(nd.curve_fit(function(x, p) return p.a * nd.exp(p.b * x) end, year, y, { a = 1, b = 0 }).x.b, rate)
    end
    local x = nd.linspace(0.25, 5, 20)
    local function decay(at, p) return p.a * nd.exp(-p.k * at) + p.c end
    local truth = { a = 1e9, k = 0.6, c = 1e8 }
    close(nd.curve_fit(decay, x, decay(x, truth), { a = 1, k = 1, c = 1 }).x, truth)
end

-- The errors are those of the same line at 0.
function TestHardFits.test_a_narrow_line_far_from_zero()
    local u = nd.linspace(-5, 5, 101)
    local y = 1 / (1 + (u - 0.3) ^ 2) + 0.03 * ripple(101)
    local function line_at(centre, mode)
        return nd.curve_fit(
            function(x, p) return p.height / (1 + ((x - p.centre) / p.width) ^ 2) end,
            centre + u,
            y,
            { height = 0.8, centre = centre + 1.5, width = 1.5 },
            { sigma = 0.02, differentiation = mode }
        )
    end
    close(line_at(9192631770, "automatic").se, line_at(0, "automatic").se, 1e-3)
    close(line_at(2459000, "finite-difference").se, line_at(0, "automatic").se, 1e-3)
end

function TestHardFits.test_a_phase_far_from_zero_by_differences()
    local rng, since = nd.rng(3), nd.linspace(0, 600, 40)
    local y = nd.sin(since / 30 + 1) + rng:normal(40, 0, 0.2)
    local function wave(x, p) return p.a * nd.sin(p.w * x + p.phase) end
    local centred = nd.curve_fit(wave, since, y, { a = 1, w = 1 / 30, phase = 1 })
    for _, turns in ipairs { 0, 1e6, 3e8 } do
        local start =
            { a = 1, w = centred.x.w, phase = (1 - 1.7e9 * centred.x.w) % (2 * math.pi) + 2 * math.pi * turns }
        local se = nd.curve_fit(wave, 1.7e9 + since, y, start, quiet { differentiation = "finite-difference" }).se.w
        lu.assertTrue(se ~= se or math.abs(se / centred.se.w - 1) < 5e-3, tostring(se))
    end
end

-- With a variance below the mean, the likelihood rises towards the Poisson's, and then drowns in rounding.
function TestHardFits.test_negative_binomial_without_overdispersion()
    for seed = 1, 4 do
        local y = nd.rng(seed):binomial(40, 12, 0.4)
        local fit = nd.mle(function(p)
            local share = p.size / (p.size + p.mu)
            return nd.lgamma(y + p.size) - nd.lgamma(p.size) + p.size * nd.log(share) + y * nd.log(1 - share)
        end, { size = nd.positive(1), mu = nd.positive(1) }, quiet())
        lu.assertEquals(fit.status, "no_finite_optimum")
    end
end

-- At a dispersion of 1e-8 the slope is all rounding, and must not hold the bound.
function TestHardFits.test_a_bound_where_the_slope_is_noise()
    for seed = 1, 12 do
        local y, lgamma = nd.rng(seed):binomial(60, 12, 0.3), nd.lgamma
        local function loglik(p)
            local a, b = p.mean / p.dispersion, (1 - p.mean) / p.dispersion
            return lgamma(y + a) + lgamma(12 - y + b) - lgamma(12 + a + b) - lgamma(a) - lgamma(b) + lgamma(a + b)
        end
        local fit = nd.mle(loglik, { dispersion = nd.bounded(0.5, 1e-8), mean = nd.probability(0.5) }, quiet())
        local inside = nd.sum(loglik { dispersion = fit.x.dispersion + 1e-3, mean = fit.x.mean })
        lu.assertTrue(not fit.converged or inside < fit.value + 1e-3, tostring(fit))
    end
end

function TestHardFits.test_an_amplitude_whose_curvature_overflows()
    local since = nd.linspace(0, 10, 40)
    local function growth(x, p) return p.a * nd.exp(p.k * x) end
    local y, options =
        growth(since, { a = 5, k = 0.2 }) + ripple(40), quiet { differentiation = "finite-difference" }
    local fit = nd.curve_fit(growth, 2000 + since, y, { a = 1, k = 0.001 }, options)
    lu.assertTrue(not fit.converged or fit.value <= nd.sum(ripple(40) ^ 2), tostring(fit))
end

function TestHardFits.test_plateaus_are_left_or_reported()
    local x = nd.linspace(10, 300, 30)
    for _, case in ipairs {
        { function(at, p) return p[1] * nd.exp(-at / p[2]) + p[3] end, { 100, 120, 20 }, { 1, -4e7, 1 } },
        {
            function(at, p) return p[1] * nd.exp(-at / p[2]) + p[3] * nd.exp(-at / p[4]) end,
            { 800, 20, 200, 200 },
            { 1, 1, 1, 0.1 },
        },
        { function(at, p) return p[1] / (1 + nd.exp((p[2] - at) / p[3])) end, { 50, 155, 20 }, { 50, 155, 0.01 } },
    } do
        local model, truth, start = table.unpack(case)
        for _, mode in ipairs(t.modes) do
            local y = model(x, truth) + 0.1 * ripple(30)
            local fit = nd.curve_fit(model, x, y, start, quiet { differentiation = mode })
            lu.assertTrue(not fit.converged or fit.value <= nd.sum((0.1 * ripple(30)) ^ 2), tostring(fit))
        end
    end
end

-- With a shape below 1, the likelihood grows without limit as the threshold nears the least value.
function TestHardFits.test_an_infinite_likelihood_at_a_bound()
    local life = nd.array { 14, 15.5, 19, 23, 31, 44, 58, 86, 140, 215 }
    for _, density in ipairs { nd.logpdf.weibull, nd.logpdf.gamma } do
        local fit = nd.mle(
            function(p) return density(life - p.threshold, p.shape, p.scale) end,
            { threshold = nd.bounded(0, 0, 14), shape = nd.positive(2), scale = nd.positive(5) },
            quiet()
        )
        lu.assertFalse(fit.converged, tostring(fit))
    end
end

-- The studies agree better than chance, so the answer is the fixed-effect one.
function TestHardFits.test_other_errors_stand_at_an_edge()
    local effect, within = nd.array { 0.12, 0.25, 0.18, 0.22 }, nd.array { 0.1, 0.12, 0.08, 0.15 } ^ 2
    local fit = nd.mle(
        function(p) return nd.logpdf.normal(effect, p.mu, nd.sqrt(within + p.between)) end,
        { mu = 0, between = nd.positive(0.1) },
        quiet()
    )
    local se = nd.sum(1 / within) ^ -0.5
    close(fit.se, { mu = se, between = 0 / 0 }, 1e-4)
    lu.assertStrContains(tostring(fit), ("%.6f"):format(se))
end

function TestHardFits.test_a_rotation_is_a_ridge()
    local loadings =
        nd.array { { 0.8, 0.1 }, { 0.7, 0.3 }, { 0.6, -0.4 }, { 0.3, 0.7 }, { 0.2, 0.6 }, { 0.5, -0.2 } }
    local own = nd.array { 0.3, 0.4, 0.5, 0.35, 0.6, 0.45 }
    local function covariance(L, psi) return nd.dot(L, nd.transpose(L)) + nd.diag(psi) end
    local sample = covariance(loadings, own)
    local fit = nd.mle(function(p)
        local C = covariance(p.L, p.psi)
        return -50 * (nd.logdet(C) + nd.sum(nd.diag(nd.linear_solve(C, sample))))
    end, { L = nd.reshape(nd.rng(1):uniform(12), 6, 2), psi = nd.positive(nd.ones(6)) })
    close({ fit.status, fit.rank, fit.x.psi }, { "converged", 17, own }, 1e-5)
end

-- None of these has a local minimum, whichever way it is turned.
function TestHardFits.test_turned_saddles()
    for seed, form in ipairs {
        function(u, v, w) return u ^ 4 - v ^ 6 + w ^ 2 end,
        function(u, v, w) return u ^ 5 + v ^ 4 + 1000 * w ^ 2 end,
        function(u, v, w) return u ^ 4 + v ^ 4 - w ^ 8 end,
        function(u, v, w) return u ^ 4 + v ^ 7 + w ^ 6 end,
    } do
        for trial = 1, 5 do
            local a, b, c = table.unpack(nd.rng(10 * seed + trial):uniform(3, 0, 6):tolist())
            local function turn(angle, x, y)
                return x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)
            end
            local result = nd.minimize(function(p)
                local u, v = turn(a, p[1], p[2])
                local w
                v, w = turn(b, v, p[3])
                u, v = turn(c, u, v)
                return form(u, v, w)
            end, nd.zeros(3), quiet { max_evaluations = 1e9 })
            lu.assertFalse(result.converged, ("form %d, trial %d"):format(seed, trial))
        end
    end
end

TestEvaluations = {}

function TestEvaluations.test_every_call_counts_and_keeps_to_the_budget()
    local x, calls = nd.linspace(0, 4, 12), 0
    local y = 3 * nd.exp(-x) + 0.05 * ripple(12)
    local function model(at, p)
        calls = calls + 1
        return p[1] * nd.exp(-p[2] * at)
    end
    local function residuals(p) return y - model(x, p) end
    for name, solve in pairs {
        minimize = function(options)
            return nd.minimize(function(p) return nd.sum(residuals(p) ^ 4) end, { 1, 2 }, options)
        end,
        mle = function(options)
            return nd.mle(function(p) return -residuals(p) ^ 2 end, { 1, 2 }, options)
        end,
        least_squares = function(options) return nd.least_squares(residuals, { 1, 2 }, options) end,
        curve_fit = function(options) return nd.curve_fit(model, x, y, { 1, 2 }, options) end,
        root = function(options)
            return nd.root(function(p) return residuals(p)[{ 1, 5 }] end, { 1, 2 }, options)
        end,
    } do
        for _, budget in ipairs { 3, 20, 100, 300, 1e6 } do
            calls = 0
            local result = solve(quiet { differentiation = "finite-difference", max_evaluations = budget })
            lu.assertEquals(result.evaluations, calls, name)
            lu.assertTrue(calls <= budget, name)
        end
    end
end
