---The function itself as a background: its contours, or its curve.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local parameters = require "nadir.model.parameters"
local regions = require "nadir.report.regions"
local results = require "nadir.result"

local M = {}

local GRID, CURVE_POINTS, CONTOURS = 60, 200, 14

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
function M.contour_panel(result, task, i, j, xs, ys)
    local panel = {
        xlabel = results.label(result, i),
        ylabel = results.label(result, j),
        xrange = window(task, i, xs),
        yrange = window(task, j, ys),
    }
    local f, heights = M.slicer(result, task, i, j), {}
    local grid = {
        x = array.linspace(panel.xrange[1], panel.xrange[2], GRID),
        y = array.linspace(panel.yrange[1], panel.yrange[2], GRID),
        z = array.zeros(GRID, GRID),
        levels = {},
    }
    for a = 1, GRID do
        for b = 1, GRID do
            local z = task.sign * f(grid.x[a], grid.y[b])
            grid.z[a][b], heights[#heights + 1] = z, math.abs(z) < 1e100 and z or nil
        end
    end
    table.sort(heights)
    for k = 1, #heights > 0 and CONTOURS or 0 do
        grid.levels[k] = heights[math.ceil(#heights * (k / (CONTOURS + 1)) ^ 2)]
    end
    grid.z = array.where(array.less(array.abs(grid.z), 1e100), grid.z, heights[#heights] or 0)
    panel.contours = heights[1] ~= heights[#heights] and grid or nil
    if task.constraints then
        panel[1] = regions.infeasible(task.constraints, placer(result, i, j), panel.xrange, panel.yrange)
        panel.equalities = regions.equalities(task.constraints, placer(result, i, j), grid.x, grid.y)
    end
    return panel
end

function M.curve_panel(result, task, xs)
    local range, f, heights = window(task, 1, xs), M.slicer(result, task, 1), {}
    local grid = array.linspace(range[1], range[2], CURVE_POINTS)
    for k, x in ipairs(grid) do
        heights[k] = f(x)
    end
    local finite = array.array(heights)[core.which(array.isfinite(array.array(heights)))]
    return {
        xlabel = results.label(result, 1),
        ylabel = common.value_name(result),
        xrange = range,
        { style = "line", x = grid, y = heights, colour = "grey" },
        task.constraints and #finite > 0 and regions.infeasible(
            task.constraints,
            placer(result, 1),
            range,
            { array.min(finite), array.max(finite) }
        ) or nil,
    }
end

return M
