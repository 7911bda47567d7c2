---The data of a fit, its curves and its residuals.
local array = require "nadir.array"
local axes = require "nadir.report.axis"
local core = require "nadir.core"
local curves = require "nadir.report.curves"
local data_sets = require "nadir.inference.data_sets"
local errors = require "nadir.base.errors"
local marks = require "nadir.report.marks"
local residuals = require "nadir.report.panels.residuals"
local results = require "nadir.result"
local sets = require "nadir.report.panels.sets"
local text = require "nadir.base.text"

local M = {}

local WHO = "result:plot"
-- How many heights of the data a curve, and then a band, may add to the view.
local REACH_OF_CURVES, REACH_OF_BANDS = 3, 0.5
local MOST_LANDMARKS, MOST_BANDS = 1000, 8

---@param fit nadir.Result
---@return nadir.FittedSeries[]
local function series_of(fit, kind)
    local task = results.task_of(fit, WHO)
    if not (task.kind.is_fit and task.has_residuals) then
        errors.fail('%s: kind "%s" is for nd.curve_fit, nd.least_squares and nd.ols', WHO, kind)
    end
    return data_sets(fit, WHO)
end

---The parameters' values, fixed ones too. The place of a peak or a pole is usually among them.
local function landmarks_of(fit)
    local found = {}
    local function gather(value)
        if type(value) ~= "table" then
            found[#found + 1] = (type(value) == "number" or core.kind(value) == "vector") and value or nil
            return
        end
        for _, entry in pairs(value) do
            gather(entry)
        end
    end
    gather(fit.x)
    found = array.sort(core.join(found, WHO))
    return core.slice(found, 0, math.min(#found, MOST_LANDMARKS))
end

---A line with many turns is thinner, so that they stay apart.
local function weight_of(y)
    local steps = array.diff(y)
    local turns = #steps > 1 and array.sum(array.less(array.slice(steps, 2) * array.slice(steps, 1, -2), 0)) or 0
    return turns > 40 and 0.5 or nil
end

---@param shown nadir.Shown
---@param trace nadir.Trace
local function add_trace(panel, shown, trace)
    local is_alone = not shown.label
    local colour, band = is_alone and 2 or shown.colour, trace.band
    panel[#panel + 1] = {
        style = shown.is_scattered and "points" or "line",
        x = trace.x,
        y = trace.y,
        label = shown.is_scattered and "fit" or shown.label or "fit",
        colour = colour,
        dash = shown.dash,
        weight = not shown.is_scattered and weight_of(trace.y) or nil,
        shape = shown.is_scattered and 2 or nil,
        is_open = shown.is_scattered,
    }
    if band and array.sum(array.less(band.lower, band.upper)) > 0 then
        panel[#panel + 1] = { style = "band", x = band.x, y = band.lower, upper = band.upper, colour = colour }
    end
end

---The bands share one entry in the legend, which is grey if they have several colours.
local function label_bands(panel, level)
    local bands = {}
    for _, series in ipairs(panel) do
        bands[#bands + 1] = series.style == "band" and series or nil
    end
    if bands[2] then
        panel[#panel + 1] = { style = "band", x = { 0 / 0 }, y = { 0 / 0 }, upper = { 0 / 0 }, colour = "grey" }
    end
    if bands[1] then (bands[2] and panel[#panel] or bands[1]).label = text.number(100 * level) .. "% band" end
end

---The fitted values, joined within each stretch of rows.
---@param shown nadir.Shown
---@return nadir.Trace
local function through_fitted(shown, level)
    local series = shown.series
    local function joined(values)
        local pieces = {}
        for k, rows in ipairs(shown.stretches or { shown.rows }) do
            pieces[k] = k > 1 and array.concat(0 / 0, values[rows]) or values[rows]
        end
        return core.join(pieces, WHO)
    end
    local x, band = joined(shown.x), level and series.at and not shown.is_scattered and series.at(nil, level)
    return {
        x = x,
        y = joined(series.fitted),
        band = band and { x = x, lower = joined(band.lower), upper = joined(band.upper) } or nil,
    }
end

---The range that holds the data, and as much of the curves and bands as leaves the data in sight.
---@param view nadir.Axis
local function range_around(view, panel, name)
    local lines, bands = {}, {}
    for _, series in ipairs(panel) do
        if series.upper then
            bands[#bands + 1] = array.concat(series.y, series.upper)
        else
            lines[#lines + 1] = series[name]
        end
    end
    return view:widened(lines, view.is_log and REACH_OF_BANDS or REACH_OF_CURVES)
        :widened(bands, REACH_OF_BANDS)
        :padded()
end

---@return nadir.Axis
local function given_or(range, panel, name, is_log)
    return range and axes.over({ range }, is_log) or marks.extent(panel, name, is_log)
end

local function points_of(list, xrange)
    local points = {}
    for k, shown in ipairs(list) do
        points[k] = sets.points(shown, shown.series.y, xrange)
        points[k].error_x, points[k].error_y = sets.errors(shown, xrange)
    end
    return points
end

---Gives each series its curve. One that holds several sets joined by hand is parted into them.
---@param list nadir.Shown[]
---@return nadir.Shown[]
local function with_traces(fit, list, view, options)
    local all, landmarks, level = {}, landmarks_of(fit), #list <= MOST_BANDS and (options.level or 0.95) or nil
    for _, shown in ipairs(list) do
        local along = axes.over({ options.xrange or shown.x }, options.logx)
        shown.trace = along
                and shown.x == shown.series.x
                and curves.smooth(shown.series, along, view, landmarks, level)
            or nil
        if not shown.trace then
            shown.stretches = curves.joined_rows(shown.series, shown.x, view)
            shown.is_scattered = not shown.stretches
        end
        for _, piece in ipairs(#list == 1 and sets.parted(shown) or { shown }) do
            local has_few_lines = #(piece.stretches or {}) <= MOST_BANDS
            piece.trace = piece.trace or through_fitted(piece, has_few_lines and level or nil)
            all[#all + 1] = piece
        end
    end
    return all
end

local function add_points(panel, list, xrange)
    for k, points in ipairs(points_of(list, xrange)) do
        points.label = list[k].label or sets.data_label(list[k].series)
        panel[#panel + 1] = points
    end
end

local function add_left_out(panel, list)
    for _, shown in ipairs(list) do
        local rows = sets.left_out(shown)
        panel[#panel + 1] = {
            style = "points",
            x = shown.x[rows],
            y = shown.series.y[rows],
            colour = "grey",
            is_open = true,
            label = "weight 0",
        }
    end
end

---The data with the fitted curves and their bands, over the residuals. Without one x, the fitted values serve as it.
---@param fit nadir.Result
---@return nadir.Figure
function M.fit(fit, options)
    local list, xlabel, is_against_fit = sets.shown(series_of(fit, "fit"), options.x)
    local top = { xlabel = xlabel, ylabel = "y", logx = options.logx, logy = options.logy }
    if not list[1].series.y then
        if options.logy then errors.fail("%s: `logy` is for data, and nd.least_squares has only residuals", WHO) end
        local alone = residuals(list, top, options.xrange or marks.extent(list, "x", options.logx):padded())
        alone.counts, alone.yrange = not options.x, options.yrange or alone.yrange
        return { alone }
    end
    local in_range = points_of(list, options.xrange)
    if options.xrange and not options.yrange and #sets.all_x(in_range) == 0 then
        errors.fail("%s: `xrange` holds none of the data, so give `yrange` too", WHO)
    end
    local view = given_or(options.yrange, in_range, "y", options.logy)
    local across = marks.extent(points_of(list), "x", options.logx):widened({ sets.all_x(list) }, math.huge)
    top.xrange = options.xrange or across:padded()
    if is_against_fit then
        local x = across:value(array.linspace(0, 1, options.logx == options.logy and 2 or 200))
        add_points(top, list, options.xrange)
        top[#top + 1] =
            { style = "line", x = x, y = x, label = "y = fitted value", colour = list[2] and "grey" or 2 }
    else
        list = with_traces(fit, list, view, options)
        add_points(top, list, options.xrange)
        for _, shown in ipairs(list) do
            add_trace(top, shown, shown.trace)
        end
        label_bands(top, options.level or 0.95)
    end
    add_left_out(top, list)
    top.yrange = options.yrange or range_around(view, top, "y")
    top.under = residuals(list, top, top.xrange)
    top.under.is_under = true
    return { top }
end

---Complex data and their curves in the plane.
---@param fit nadir.Result
---@return nadir.Figure
function M.nyquist(fit, options)
    local all, sign, planes = series_of(fit, "nyquist"), options.conjugate and -1 or 1, {}
    local panel =
        { xlabel = "real part", ylabel = sign < 0 and "−imaginary part" or "imaginary part", is_isometric = true }
    for k, re in ipairs(all) do
        planes[#planes + 1] = re.part == "re" and re.y and { re, all[k + 1] } or nil
    end
    if #planes == 0 then errors.fail('%s: kind "nyquist" is for nd.curve_fit with complex y', WHO) end
    local list = {}
    for k, parts in ipairs(planes) do
        local re, im = parts[1], parts[2]
        list[k] = sets.look(#planes > 1 and re.name or nil, k, re, re.y)
        local rows, points = sets.counted(list[k]), sets.points(list[k], sign * im.y)
        points.label = list[k].label or sets.data_label(re)
        points.error_x, points.error_y =
            re.sigma and re.sigma_factor * re.sigma[rows], im.sigma and im.sigma_factor * im.sigma[rows]
        panel[k] = points
    end
    local across, up, landmarks = marks.extent(panel, "x"), marks.extent(panel, "y"), landmarks_of(fit)
    for k, parts in ipairs(planes) do
        local re, im = parts[1], parts[2]
        local view = axes.over { re.fitted, im.fitted } or across
        local along = re.x and axes.over({ re.x }, array.min(re.x) > 0)
        local line = along and curves.resolved(parts, along, view, landmarks)
        local stretches = not line and re.x and curves.joined_rows(re, re.x, view)
        local rows = stretches and #stretches == 1 and stretches[1]
        list[k].is_scattered = not (line or rows)
        line = line or rows and { re.fitted[rows], im.fitted[rows] } or { re.fitted, im.fitted }
        add_trace(panel, list[k], { x = line[1], y = sign * line[2] })
    end
    panel.xrange, panel.yrange =
        options.xrange or range_around(across, panel, "x"), options.yrange or range_around(up, panel, "y")
    return { panel }
end

return M
