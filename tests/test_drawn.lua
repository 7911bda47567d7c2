-- The numbers that gnuplot is given, against the fit's own and against mathematics.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local panels, script_for = require "nadir.report.panels", require "nadir.report.script"

local function noise(count) return nd.rng(5):normal(count) end

---Each plot of a script, with its ranges, its margins and its series by style. A gap is NaN.
local function read(script)
    local plots, blocks, plot, block = {}, {}, {}, nil
    for line in script:gmatch("([^\n]*)\n") do
        if line == "END" then
            block = nil
        elseif block then
            local x, y, upper = line:match("(%S+) (%S+) ?(%S*)")
            table.insert(block.x, tonumber(x or "") or 0 / 0)
            table.insert(block.y, tonumber(y or "") or 0 / 0)
            table.insert(block.upper, tonumber(upper or "") or 0 / 0)
        elseif line:find("<< END") then
            block = { x = {}, y = {}, upper = {} }
            blocks[line:match("%S+")] = block
        elseif line:find("^plot") then
            for name, style in line:gmatch("($%w+) using %S+ with (%a+)") do
                local rows = blocks[name]
                plot[style] = plot[style] or {}
                table.insert(
                    plot[style],
                    { x = nd.array(rows.x), y = nd.array(rows.y), upper = nd.array(rows.upper) }
                )
            end
            plots[#plots + 1], plot = plot, {}
        else
            local axis, low, high = line:match("set (%l)range %[(.-):(.-)%]")
            plot[axis or ""] = axis and { tonumber(low), tonumber(high) }
            plot.sides = line:match("lmargin.*rmargin at screen [%d.]+") or plot.sides
        end
    end
    return plots
end

local function drawn(fit, options)
    options = options or {}
    return table.unpack(read(script_for(panels[options.kind or "fit"](fit, options), "svg", options)))
end

local function between(series, x, field) return nd.interpolate(series.x, series[field or "y"], x) end

local function worst(a, b) return nd.max(nd.abs(a - b)) end

local function decay(x, p) return p.a * nd.exp(-p.k * x) end
local start, times = { a = 3, k = 0.7 }, nd.linspace(0, 5, 12)
local volts = decay(times, start) + 0.05 * noise(12)

local function straight(x, p) return p[1] + p[2] * x end

TestCurves = {}

function TestCurves.test_a_ring_down_is_not_aliased()
    local function ringing(x, a) return a * nd.exp(-x) * nd.cos(40 * math.pi * x) end
    local x, dense = nd.linspace(0, 1, 21), nd.rng(1):uniform(2000)
    local fit = nd.curve_fit(ringing, x, ringing(x, 2) + 0.1 * noise(21), 1, { sigma = 0.1 })
    local top = drawn(fit)
    t.close(between(top.lines[1], x), fit.fitted, 1e-12)
    lu.assertTrue(worst(between(top.lines[1], dense), ringing(dense, fit.x)) < 0.005)
    -- With one linear parameter, the band is the curve's own shape.
    local half = 1.959964 * 0.1 / nd.sqrt(nd.sum(ringing(x, 1) ^ 2)) * nd.abs(ringing(dense, 1))
    lu.assertTrue(worst(between(top.filledcurves[1], dense, "upper"), ringing(dense, fit.x) + half) < 0.01)
end

function TestCurves.test_more_turns_than_pixels_fill_their_envelope()
    local function hum(x, a) return a * nd.sin(1e5 * x) end
    local line = drawn(nd.curve_fit(hum, times, hum(times, 2), 1)).lines[1]
    local rows = nd.which(nd.isfinite(line.x))
    local x, y = line.x[rows], line.y[rows]
    for from = 0, 4.9, 0.05 do
        local heights = y[nd.which(nd.less(nd.abs(x - from - 0.025), 0.01))]
        lu.assertTrue(nd.min(heights) < -1.98 and nd.max(heights) > 1.98)
    end
end

function TestCurves.test_a_narrow_peak_between_the_data_reaches_its_height()
    local function peak(x, p) return p.base + nd.exp(-((x - p.centre) / 1e-6) ^ 2) end
    local fit = nd.curve_fit(peak, times, volts, { base = 1, centre = nd.fixed(1.2345) })
    t.close(nd.max(drawn(fit).lines[1].y), nd.mean(volts) + 1, 1e-6)
end

function TestCurves.test_no_line_crosses_a_pole_or_a_gap()
    local function model(x, a) return a / (x - math.pi) + nd.sqrt(nd.abs(x - 1.1) - 0.1) end
    local top = drawn(nd.curve_fit(model, times, model(times, 1) + 0.01 * noise(12), 1))
    local line = top.lines[1]
    local gaps = nd.which(nd.isnan(line.x))
    t.close({ line.x[gaps - 1], line.x[gaps + 1] }, { { 1, math.pi }, { 1.2, math.pi } }, 1e-5)
    lu.assertTrue(top.y[2] - top.y[1] < 3 * (nd.max(top.points[1].y) - nd.min(top.points[1].y)))
end

function TestCurves.test_unsorted_repeated_and_gappy_x_on_a_log_axis()
    local function resonance(x, a) return a / nd.sqrt((1 - x ^ 2) ^ 2 + (x / 5) ^ 2) end
    local x, dense = nd.array { 100, 0.01, 30, 0.02, 0.01, 100, 0.1 }, 10 ^ nd.rng(2):uniform(500, -2, 2)
    local fit = nd.curve_fit(resonance, x, resonance(x, 2), 1)
    local line = drawn(fit, { logx = true, logy = true }).lines[1]
    local logs = { x = nd.log10(line.x), y = nd.log10(line.y) }
    lu.assertTrue(worst(between(logs, nd.log10(dense)), nd.log10(resonance(dense, 2))) < 0.005)
end

function TestCurves.test_models_that_need_all_of_x_are_drawn_through_fitted()
    for _, shape in ipairs {
        function(x) return nd.cumsum(nd.exp(-x)) end,
        function(x) return nd.convolve(nd.sin(x), { 1, 2, 1 }) end,
        function(x) return nd.exp(-x) / nd.sum(nd.exp(-x)) end,
        function(x) return x / nd.max(x) end,
        function(x) return x - x[#x] end,
        function() return nd.cos(times) end,
    } do
        local fit = nd.curve_fit(function(x, a) return a * shape(x) end, times, volts, 1, { sigma = 0.1 })
        local top, unit = drawn(fit, { yrange = { -20, 20 } }), shape(times)
        t.close({ top.lines[1].x, top.lines[1].y }, { times, fit.fitted }, 1e-12)
        t.close(top.filledcurves[1].upper, fit.fitted + 0.1959964 * nd.abs(unit) / nd.sqrt(nd.sum(unit ^ 2)), 1e-6)
        t.refuses("depends on the others", fit.predict, fit, { 7, 8 })
    end
end

function TestCurves.test_a_law_of_whole_numbers_is_joined_at_them()
    local k = nd.range(0, 9)
    local function counts(x, p) return p[1] * nd.exp(nd.logpdf.poisson(x, p[2])) end
    local fit = nd.curve_fit(counts, k, counts(k, { 100, 3 }) + noise(10), { 90, 2 })
    t.close(drawn(fit).lines[1].y, fit.fitted, 1e-12)
end

function TestCurves.test_an_objective_is_not_aliased_either()
    local function rugged(x) return x ^ 2 + nd.cos(200 * x) end
    local result = nd.minimize(rugged, 0.01, { method = "nelder-mead" })
    local panel = require("nadir.report.panels.landscape").curve_panel
    local line = panel(result, require("nadir.result").origin(result).task, nd.array { -1, 1 })[1]
    lu.assertTrue(worst(between(line, times / 5), rugged(times / 5)) < 0.01)
end

TestStacked = {}

local both, group = nd.concat(times, times), nd.concat(nd.ones(12), 2 * nd.ones(12))
local stacked = nd.concat(volts, 2 * volts)

function TestStacked.test_sets_joined_by_hand_get_a_line_each()
    local function model(_, p) return nd.concat(decay(times, p), 2 * decay(times, p)) end
    local fit = nd.curve_fit(model, both, stacked, start)
    local top = drawn(fit)
    t.close({ top.lines[1].y, top.lines[2].y }, { fit.fitted:slice(1, 12), fit.fitted:slice(13) }, 1e-12)
    t.close(top.points[2].y, 2 * volts, 1e-12)
end

function TestStacked.test_shuffled_sets_get_no_line()
    local order = nd.order(noise(24))
    local fit = nd.curve_fit(
        function(x, p) return group[order] * decay(x, p) end,
        both[order],
        stacked[order],
        start
    )
    local top = drawn(fit)
    lu.assertNil(top.lines)
    t.close(top.points[2].y, fit.fitted, 1e-12)
end

function TestStacked.test_a_table_or_matrix_gets_a_curve_for_each_group()
    for x, model in pairs {
        [{ time = both, gain = group, unread = stacked }] = function(d, p) return d.gain * decay(d.time, p) end,
        [nd.columns(group, both)] = function(d, p) return d:column(1) * decay(d:column(2), p) end,
    } do
        local fit = nd.curve_fit(model, x, stacked, start)
        for gain, line in ipairs(drawn(fit).lines) do
            lu.assertTrue(#line.x > 100 and gain <= 2)
            t.close(line.y, gain * decay(line.x, fit.x), 1e-12)
        end
    end
end

function TestStacked.test_several_predictors_are_drawn_against_the_fitted_values()
    local fit = nd.curve_fit(nd.dot, nd.columns(times, noise(12)), volts, { 1, 1 })
    local top, under = drawn(fit)
    t.close({ top.points[1].x, top.points[1].y, under.points[1].y }, { fit.fitted, volts, fit.residuals }, 1e-12)
    t.close(drawn(fit, { x = 1 }).lines[1].y, fit.fitted, 1e-12)
    t.refuses("12 numbers", fit.plot, fit, { x = { 1, 2 } })
end

function TestStacked.test_each_data_set_has_its_own_curve_and_errors()
    local function model(x, p) return { cold = decay(x.cold, p), warm = 2 * decay(x.warm, p) } end
    local x, y = { cold = times, warm = times:slice(3, 8) }, { cold = volts, warm = 2 * volts:slice(3, 8) }
    local fit = nd.curve_fit(model, x, y, start, { sigma = { cold = 0.05, warm = 0.2 } })
    local top, under = drawn(fit)
    t.close(top.lines[2].y, 2 * decay(top.lines[2].x, fit.x), 1e-12)
    t.close({ nd.min(top.lines[2].x), nd.max(top.lines[2].x) }, { times[3], times[8] }, 1e-12)
    t.close(under.points[2].y, fit.residuals.warm / 0.2, 1e-12)
end

function TestStacked.test_a_relaxation_is_a_half_circle_in_the_plane()
    local function impedance(w, p) return p.r / nd.complex(1, w * p.tau) end
    local w = 10 ^ nd.linspace(-2, 2, 6)
    local z = impedance(w, { r = 100, tau = 2 }) + nd.complex(noise(6), 1)
    local fit = nd.curve_fit(impedance, w, z, { r = 50, tau = 1 })
    local top, under = drawn(fit, { logx = true })
    t.close({ top.points[2].y, under.points[2].y }, { z.im, fit.residuals.im }, 1e-12)
    local plane, radius = drawn(fit, { kind = "nyquist", conjugate = true }), fit.x.r / 2
    local arc = plane.lines[1]
    t.close(plane.points[1].y, -z.im, 1e-12)
    t.close(nd.hypot(arc.x - radius, arc.y), radius + 0 * arc.x, 1e-9)
    t.close(nd.max(arc.y), radius, 1e-3)
end

TestErrorsDrawn = {}

function TestErrorsDrawn.test_bars_and_residuals_follow_the_errors()
    local sigma = nd.linspace(0.1, 0.2, 12)
    local covariance = nd.outer(sigma, sigma) * (0.5 + 0.5 * nd.identity(12))
    for _, options in ipairs { { sigma = sigma }, { sigma = sigma, loss = "cauchy" }, { covariance = covariance } } do
        local fit = nd.curve_fit(straight, times, volts, { 1, 1 }, t.quiet(options))
        local top, under = drawn(fit)
        local bars = top.lines[2].y
        t.close({ bars:slice(1, -1, 3), bars:slice(2, -1, 3) }, { volts - sigma, volts + sigma }, 1e-12)
        t.close(under.points[1].y, (volts - straight(times, fit.x)) / sigma, 1e-12)
        lu.assertEquals({ top.x, top.sides }, { under.x, under.sides })
    end
end

function TestErrorsDrawn.test_relative_errors_are_scaled_to_the_scatter()
    local top, under = drawn(nd.curve_fit(decay, times, volts, start, { sigma = 100, absolute_sigma = false }))
    t.close(nd.sum(under.points[1].y ^ 2), 10, 1e-9)
    t.close(top.lines[2].y[2] - volts[1], nd.curve_fit(decay, times, volts, start).residual_sd, 1e-6)
end

function TestErrorsDrawn.test_errors_in_x_give_distances()
    local fit = nd.curve_fit(straight, times, volts, { 1, 1 }, t.quiet { sigma = 0.3, sigma_x = 0.4 })
    local top, under = drawn(fit)
    t.close(top.lines[2].x:slice(37, -1, 3), times - 0.4, 1e-12)
    t.close(under.points[1].y, fit.residuals / nd.hypot(0.3, 0.4 * fit.x[2]), 1e-6)
end

function TestErrorsDrawn.test_a_log_axis_loses_no_point()
    local y = nd.array { 3, 1, 0.4, 0.05, 0, -0.1 }
    local top = drawn(nd.curve_fit(decay, nd.range(6), y, start, { sigma = 0.2 }), { logy = true })
    t.close({ top.points[1].x, top.points[2].x }, { { 1, 2, 3, 4 }, { 5, 6 } })
    local bars, band = top.lines[2].y, top.filledcurves[1]
    lu.assertTrue(bars[16] > 0 and bars[16] < top.y[1] and nd.max(top.points[2].y) < 1.1 * top.y[1])
    t.close({ bars[17], nd.min(band.y) }, { 0.1, top.y[1] }, 1e-12)
    local negative = nd.curve_fit(decay, times, -1 - volts, start)
    t.refuses("needs some y above 0", negative.plot, negative, { logy = true })
end

function TestErrorsDrawn.test_a_cloud_is_thinned_but_keeps_its_outliers_and_its_trend()
    local x = nd.linspace(0, 1, 30000)
    local y = noise(#x) + 0.5 * nd.cos(2 * math.pi * x)
    y[12345] = 40
    local top, under = drawn(nd.curve_fit(straight, x, y, { 0, 0 }))
    lu.assertTrue(#top.points[1].x < 5000 and nd.max(top.points[1].y) == 40)
    local means = under.lines[#under.lines]
    local rows = nd.which(nd.isfinite(means.x))
    lu.assertTrue(worst(means.y[rows], 0.5 * nd.cos(2 * math.pi * means.x[rows])) < 0.2)
end

TestAxes = {}

function TestAxes.test_ticks_lie_within_any_range_and_read_as_their_values()
    local rng, axes = nd.rng(7), require "nadir.report.axis"
    for trial = 1, 300 do
        local is_log, low = trial % 3 == 0, 10 ^ rng:uniform(1, -30, 30)[1]
        local high = low * (1 + 10 ^ rng:uniform(1, -11, is_log and 40 or 3)[1])
        local axis, labels = axes.over({ trial % 3 == 1 and { -high, -low } or { low, high } }, is_log), 0
        for _, tick in ipairs(axis:ticks(function() return 0.15 end)) do
            lu.assertAlmostEquals(axis:position(tick.at), 0.5, 0.501)
            if tick.label then
                labels = labels + 1
                lu.assertAlmostEquals(
                    (tonumber(tick.label) or 1) * 10 ^ (tick.power or 0),
                    tick.at,
                    1e-14 * math.abs(tick.at)
                )
            end
        end
        lu.assertTrue(labels >= 2)
    end
end
