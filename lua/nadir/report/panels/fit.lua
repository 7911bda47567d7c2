---The data of a fit, its curve and its residuals.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local is_pointwise = require "nadir.inference.pointwise"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local CURVE_POINTS = 200

local function residual_panel(xlabel, x, residuals)
    return {
        xlabel = xlabel,
        ylabel = "residual",
        { style = "dashed", x = { array.min(x), array.max(x) }, y = { 0, 0 }, colour = "grey" },
        { style = #x > 500 and "dots" or "points", x = common.thinned(x), y = common.thinned(residuals) },
    }
end

---The curve and its band, in rising x. It passes through the data's own x, so that it agrees with `fitted` however fast
---it turns, and through the grid too unless the model needs all of x at once.
local function curve_through(fit, curve, grid, level)
    local x = is_pointwise(fit, curve) and array.concat(common.thinned(curve.x), grid) or curve.x
    local band, order = fit:predict(x, { level = level }), core.fill(1, 1, #x):tolist()
    local list = x:tolist()
    table.sort(order, function(i, j) return list[i] < list[j] or list[i] == list[j] and i < j end)
    local rows = x == curve.x and common.thinned(order) or order
    local function sorted(values) return (array.zeros(#x) + values)[rows] end
    return x[rows],
        { value = sorted(band.value), se = band.se, lower = sorted(band.lower), upper = sorted(band.upper) }
end

---The data with the fitted curve and its band, and the residuals.
---@param fit nadir.Result
---@return nadir.Panel[]
function M.fit(fit, options)
    local task, theta = results.task_of(fit, "result:plot"), results.origin(fit).theta
    if not (task.kind.is_fit and task.has_residuals) then
        errors.fail('result:plot: kind "fit" is for nd.curve_fit, nd.least_squares and nd.ols')
    end
    local residuals, source = -task.terms(theta) * (task.sigma or 1), task.curve or task.linear
    if not source then return { residual_panel("observation", core.fill(1, 1, #residuals), -residuals) } end
    local x = task.curve and core.kind(task.curve.x) == "vector" and task.curve.x
    if not x then return { residual_panel("fitted value", source.y - residuals, residuals) } end
    local xlabel, level = options.xlabel or "x", options.level or 0.95
    local scaled = options.logx and array.log(x[core.which(array.less(0, x))]) or x
    local low, high = array.min(scaled), array.max(scaled)
    local grid = array.linspace(low, high, CURVE_POINTS)
    local range = array.array { low - 0.03 * (high - low), high + 0.03 * (high - low) }
    if options.logx then
        grid, range = array.exp(grid), array.exp(range)
    end
    local along, band = curve_through(fit, task.curve, grid, level)
    local top = { title = "Data and fitted curve", xlabel = xlabel, ylabel = "y" }
    if common.has_any(band.se) then
        top[1] = {
            style = "band",
            x = along,
            y = band.lower,
            upper = band.upper,
            label = text.number(100 * level) .. "% band",
        }
    end
    top[#top + 1] = { style = "line", x = along, y = band.value, label = "fit" }
    local points = {
        style = #x > 500 and "dots" or "points",
        x = common.thinned(x),
        y = common.thinned(source.y),
        label = "data",
        colour = 2,
    }
    table.insert(top, #x > 500 and #top or #top + 1, points)
    local bottom = residual_panel(xlabel, x, residuals)
    for _, panel in ipairs { top, bottom } do
        panel.xrange, panel.logx = low < high and range:tolist() or nil, options.logx
    end
    bottom[1].x = range
    return { top, bottom }
end

return M
