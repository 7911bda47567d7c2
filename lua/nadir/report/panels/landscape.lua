---The function itself as a background: its contours, or its curve.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local axes = require "nadir.report.axis"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local parameters = require "nadir.model.parameters"
local regions = require "nadir.report.regions"
local resolve = require "nadir.report.resolve"
local results = require "nadir.result"

local M = {}

local GRID, CURVE_BUDGET, CONTOURS, RUGGED_CONTOURS = 60, 20000, 14, 3

---The span of the values with a margin, kept inside parameter i's domain.
local function window(task, i, values)
    values = values[core.which(array.less(array.abs(values), 1e100))]
    local low, high = array.min(values), array.max(values)
    local margin = high > low and 0.15 * (high - low) or math.max(0.5 * math.abs(low), 1e-3)
    local lower, upper = task.layout:edges()
    local inside = task.layout:locate(i).domain == "bounded" and 0 or 0.3
    return {
        math.max(low - margin, lower[i] > -math.huge and lower[i] + inside * (low - lower[i]) or -math.huge),
        math.min(high + margin, upper[i] < math.huge and upper[i] - inside * (upper[i] - high) or math.huge),
    }
end

---The result's point with parameter i, and j if given, moved.
local function placer(result, i, j)
    return function(x, y)
        local theta = results.origin(result).theta:copy()
        theta[i] = x
        if j then theta[j] = y end
        return theta
    end
end

---The user's value with parameter i, and j if given, moved from the result's point.
function M.slicer(result, task, i, j)
    for _, k in ipairs { i, j } do
        local domain = task.layout:locate(k).domain
        if parameters.is_joint(domain) then
            errors.fail(
                "result:plot: the entries of nd.%s cannot move one by one; choose others with `parameters`",
                domain
            )
        end
    end
    local place = placer(result, i, j)
    return function(x, y)
        local value = task.f(place(x, y))
        return not task.has_residuals and task.sign * value
            or task.kind.seeks_zero and #value == 1 and value[1]
            or array.sum(value ^ 2)
    end
end

---Levels at quantiles that crowd towards the optimum, which suits any scale of values.
---@return nadir.Grid
---@return boolean is_flat
local function sampled(f, panel, size, count)
    local heights, grid =
        {}, {
            x = array.linspace(panel.xrange[1], panel.xrange[2], size),
            y = array.linspace(panel.yrange[1], panel.yrange[2], size),
            z = array.zeros(size, size),
            levels = {},
        }
    for a = 1, size do
        for b = 1, size do
            local z = f(grid.x[a], grid.y[b])
            grid.z[a][b], heights[#heights + 1] = z, math.abs(z) < 1e100 and z or nil
        end
    end
    table.sort(heights)
    for k = 1, #heights > 0 and count or 0 do
        grid.levels[k] = heights[math.ceil(#heights * (k / (count + 1)) ^ 2)]
    end
    grid.z = array.where(array.less(array.abs(grid.z), 1e100), grid.z, heights[#heights] or 0)
    return grid, heights[1] == heights[#heights]
end

---Whether neighbours on the grid are, on average, more than a contour apart.
---@param grid nadir.Grid
local function is_rugged(grid)
    local crossings = 0
    for _, level in ipairs(grid.levels) do
        local is_below = array.where(array.less(grid.z, level), 1, 0)
        crossings = crossings
            + array.sum(array.abs(array.diff(is_below)))
            + array.sum(array.abs(array.diff(array.transpose(is_below))))
    end
    return crossings > 2 * #grid.x * #grid.y
end

function M.contour_panel(result, task, i, j, xs, ys)
    local panel = {
        xlabel = results.label(result, i),
        ylabel = results.label(result, j),
        xrange = window(task, i, xs),
        yrange = window(task, j, ys),
    }
    local value = M.slicer(result, task, i, j)
    local function f(x, y) return task.sign * value(x, y) end
    local grid, is_flat = sampled(f, panel, GRID, CONTOURS)
    grid = is_rugged(grid) and sampled(f, panel, 2 * GRID, RUGGED_CONTOURS) or grid
    panel.contours = not is_flat and grid or nil
    if task.constraints then
        panel[1] = regions.infeasible(task.constraints, placer(result, i, j), panel.xrange, panel.yrange)
        panel.equalities = regions.equalities(task.constraints, placer(result, i, j), grid.x, grid.y)
    end
    return panel
end

function M.curve_panel(result, task, xs)
    local range, f = window(task, 1, xs), M.slicer(result, task, 1)
    local function at(points)
        local values = {}
        for k, x in ipairs(points) do
            values[k] = f(x)
        end
        return { array.array(values) }
    end
    local grid =
        array.sort(array.concat(array.linspace(range[1], range[2], GRID), xs[core.which(array.isfinite(xs))]))
    local samples = at(grid)
    samples.x = grid
    local along, view = axes.over { range }, axes.over { samples[1] }
    samples = along and view and resolve(at, samples, along, view, CURVE_BUDGET) or samples
    view = view and view:widened({ samples[1] }, 1)
    return {
        xlabel = results.label(result, 1),
        ylabel = common.value_name(result),
        xrange = range,
        yrange = view and view:padded(),
        { style = "line", x = samples.x, y = samples[1], colour = "grey" },
        task.constraints and view and regions.infeasible(task.constraints, placer(result, 1), range, view:padded())
            or nil,
    }
end

return M
