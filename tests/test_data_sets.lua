-- Several data sets and complex data fit as the same numbers do when they are stacked by hand.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local series_of = require "nadir.inference.data_sets"

local function noise(count, rate) return nd.sin(rate * nd.linspace(1, count, count) ^ 2) end
local function saved(fit) return nd.from_json(nd.to_json(fit)) end
local function same_fit(fit, other)
    t.close({ fit.x, fit.se, fit.value, fit.loglik }, { other.x, other.se, other.value, other.loglik }, 1e-6)
end

local function decays(at, p) return { cold = p.a * nd.exp(-p.k * at.cold), warm = p.b * nd.exp(-p.k * at.warm) } end
local x, start = { cold = nd.linspace(0, 5, 12), warm = nd.linspace(0, 3, 8) }, { a = 1, b = 1, k = 1 }
local y = decays(x, { a = 3, b = 2, k = 0.7 })
y.cold, y.warm = y.cold + 0.05 * noise(12, 1.7), y.warm + 0.1 * noise(8, 2.7)
local sigma, flat_sigma = { cold = 0.05, warm = 0.1 * nd.ones(8) }, nd.concat(0.05 * nd.ones(12), 0.1 * nd.ones(8))

local function by_hand(options)
    local is_cold = nd.concat(nd.ones(12), nd.zeros(8))
    local function model(at, p) return nd.where(is_cold, p.a, p.b) * nd.exp(-p.k * at) end
    return nd.curve_fit(model, nd.concat(x.cold, x.warm), nd.concat(y.cold, y.warm), start, options)
end

TestDataSets = {}

function TestDataSets.test_names_lists_and_residuals()
    local stacked, fit = by_hand { sigma = flat_sigma }, nd.curve_fit(decays, x, y, start, { sigma = sigma })
    same_fit(fit, stacked)
    t.close(nd.concat(saved(fit).residuals.cold, fit.residuals.warm), stacked.residuals, 1e-6)
    t.close(fit.data_sets[2], { name = "warm", nobs = 8, value = nd.sum((fit.residuals.warm / 0.1) ^ 2) })
    lu.assertStrContains(tostring(saved(fit)), "warm%s+8", true)
    local function listed(at, p)
        local both = decays({ cold = at[1], warm = at[2] }, p)
        return { both.cold, both.warm }
    end
    local xs, ys = { x.cold:tolist(), x.warm:tolist() }, { y.cold:tolist(), y.warm }
    same_fit(nd.curve_fit(listed, xs, ys, start, { sigma = { 0.05, 0.1 } }), stacked)
    local function residuals(p) return { cold = decays(x, p).cold - y.cold, warm = decays(x, p).warm - y.warm } end
    same_fit(nd.least_squares(residuals, start, { sigma = sigma }), stacked)
    same_fit(nd.least_squares(residuals, start), by_hand())
    t.refuses("`cold`, must have 12 values", nd.least_squares, residuals, start, { weights = nd.ones(20) })
end

function TestDataSets.test_options_take_the_same_shape()
    local function fit(options) return nd.curve_fit(decays, x, y, start, options) end
    same_fit(fit { weights = { cold = 1, warm = 4 } }, by_hand { weights = nd.floor(400 * flat_sigma ^ 2 + 0.5) })
    same_fit(
        fit { sigma = sigma, sigma_x = { cold = 0, warm = 0.05 } },
        by_hand {
            sigma = flat_sigma,
            sigma_x = flat_sigma - 0.05,
        }
    )
    same_fit(
        fit { covariance = { cold = 0.05 ^ 2 * nd.identity(12), warm = 0.01 * nd.identity(8) } },
        by_hand { sigma = flat_sigma }
    )
    local function jacobian(at, p)
        local cold, warm = nd.exp(-p.k * at.cold), nd.exp(-p.k * at.warm)
        return {
            cold = nd.columns(cold, 0, -p.a * at.cold * cold),
            warm = nd.columns(0, warm, -p.b * at.warm * warm),
        }
    end
    same_fit(fit { jacobian = jacobian }, by_hand())
    local cluster = { cold = nd.linspace(1, 12, 12), warm = nd.linspace(1, 8, 8) }
    local flat = by_hand():sandwich { cluster = nd.concat(cluster.cold, cluster.warm) }
    t.close(fit():sandwich({ cluster = cluster }).se, flat.se, 1e-6)
end

function TestDataSets.test_predictions_keep_the_shape()
    local fit = nd.curve_fit(decays, x, y, start)
    t.close(fit:predict(x).value, fit.fitted)
    local some = fit:predict { warm = { 0, 1 } }
    t.close({ some.value.warm[1], some.se.warm[1] }, { fit.x.b, fit.se.b })
    lu.assertNil(some.value.cold)
    lu.assertStrContains(tostring(some), "warm[2]")
    t.close(fit:predict(0, { observation = true }).se.cold ^ 2, fit.se.a ^ 2 + fit.residual_sd ^ 2)
    t.refuses("no data set `hot`", fit.predict, fit, { hot = { 1 } })
    local function sums(at, p) return { cold = p.a * nd.cumsum(at.cold), warm = p.b + p.k * at.warm } end
    fit = nd.curve_fit(sums, x, y, start)
    t.close(fit:predict({ warm = nd.concat(x.warm, 9) }).value.warm[9], fit.x.b + 9 * fit.x.k)
    t.refuses("depends on the others", fit.predict, fit, { cold = { 1, 2 } })
end

function TestDataSets.test_series_for_pictures()
    local fit = nd.curve_fit(decays, x, y, start, { sigma = sigma })
    local warm = series_of(fit, "a test")[2]
    t.close({ warm.name, warm.x, warm.y, warm.standardised }, { "warm", x.warm, y.warm, fit.residuals.warm / 0.1 })
    t.close(warm.at(warm.x).value, warm.fitted)
end

function TestDataSets.test_other_shapes_are_refused()
    t.refuses("data set `warm`, has 12 values", nd.curve_fit, decays, { cold = x.cold, warm = x.cold }, y, start)
    t.refuses("just the data sets cold and warm", nd.curve_fit, decays, x, y, start, { sigma = { cold = 1 } })
    t.refuses("`cold`, must have 12 values", nd.curve_fit, decays, x, y, start, { sigma = flat_sigma })
    t.refuses("just the data sets", nd.curve_fit, function(at, p) return p.a * at.cold end, x, y, start)
    t.refuses("list of numbers", nd.curve_fit, decays, x, { cold = 1, warm = y.warm }, start)
end

TestComplexData = {}

local function randles(w, p) return p.series + p.parallel / nd.complex(1, w * p.parallel * p.farads) end
local w, guess = 10 ^ nd.linspace(0, 5, 30), { series = 10, parallel = 100, farads = nd.positive(1e-5) }
local z = randles(w, { series = 30, parallel = 250, farads = 2e-5 }) + nd.complex(noise(30, 1.7), noise(30, 2.7))

local function by_parts(options)
    return nd.least_squares(
        function(p) return nd.concat((randles(w, p) - z).re, (randles(w, p) - z).im) end,
        guess,
        options
    )
end

function TestComplexData.test_each_entry_is_two_observations()
    local fit = nd.curve_fit(randles, w, z, guess)
    t.close({ fit.x.series, fit.se.series, fit.nobs }, { 30.2292221404, 0.1858272146, 60 }, 1e-6)
    same_fit(nd.least_squares(function(p) return randles(w, p) - z end, guess), fit)
    same_fit(nd.curve_fit(function(at, p) return randles(at, p):tolist() end, w, z:tolist(), guess), fit)
    t.close((saved(fit).fitted + fit.residuals).im, z.im)
    t.close(fit:predict(w).value.im, fit.fitted.im)
    t.close(fit:predict(0).value.re, fit.x.series + fit.x.parallel)
    local imaginary = series_of(fit, "a test")[2]
    t.close({ imaginary.part, imaginary.y, imaginary.at(w).value }, { "im", z.im, fit.fitted.im })
end

function TestComplexData.test_errors_hold_for_both_parts_or_for_each()
    local size = nd.abs(z) / 100
    same_fit(nd.curve_fit(randles, w, z, guess, { sigma = size }), by_parts { sigma = nd.concat(size, size) })
    same_fit(
        nd.least_squares(function(p) return randles(w, p) - z end, guess, { sigma = nd.complex(size, 2) }),
        by_parts { sigma = nd.concat(size, 2 * nd.ones(30)) }
    )
    t.refuses("complex y", nd.curve_fit, randles, w, z, guess, { sigma = 1, sigma_x = 1 })
    t.refuses("y is real", nd.curve_fit, randles, w, z.re, guess)
end
