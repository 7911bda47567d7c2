---How a solve went, and how differences go with their step.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local errors = require "nadir.base.errors"
local landscape = require "nadir.report.panels.landscape"
local results = require "nadir.result"

local M = {}

local function positive_only(values) return array.where(array.less(0, values), values, 0 / 0) end

---The distance of the value from the final one, the gradient and the step, by iteration.
---@param result nadir.Result
---@return nadir.Figure
function M.history(result)
    local history = result.history
    local iterations, values = common.field_of(history, "iteration"), common.field_of(history, "value")
    local is_root = results.kind_of(result).seeks_zero
    local gaps = positive_only(array.abs(values - (is_root and 0 or result.converged and result.value or 0 / 0)))
    local left = {
        counts = true,
        xlabel = "iteration",
        ylabel = common.value_name(result),
        { style = "path", x = iterations, y = values },
    }
    if common.has_any(gaps) then
        left.logy, left[1].y, left.ylabel = true, gaps, is_root and "|f|" or ("|%s - final|"):format(left.ylabel)
    end
    local right = { counts = true, xlabel = "iteration", ylabel = "norm", logy = true }
    for colour, name in ipairs { "gradient", "step" } do
        local norms = positive_only(common.field_of(history, name .. "_norm"))
        if common.has_any(norms) then
            right[#right + 1] =
                { style = "path", x = iterations, y = norms, label = name, colour = colour + 1, shape = colour + 1 }
        end
    end
    return { left, right[1] and right or nil, across = right[1] and 2 or 1 }
end

---The iterates over the function's curve, or over its contours with the other parameters at the result.
---@param result nadir.Result
---@return nadir.Figure
function M.path(result, options)
    local task = results.task_of(result, "result:plot")
    local theta = results.origin(result).theta
    local history = result.history
    if history[1].x == nil then errors.fail("result:plot: the path was not kept; solve with keep_path = true") end
    local i, j = common.choose_axes(result, options.parameters)
    local xs = common.coordinates(task.layout, history, "x", i)
    local ys = #theta == 1 and common.field_of(history, "value") or common.coordinates(task.layout, history, "x", j)
    local panel = #theta == 1 and landscape.curve_panel(result, task, array.concat(xs, task.bracket or {}))
        or landscape.contour_panel(result, task, i, j, xs, ys)
    local title = ("Path of %s%s"):format(
        result.method,
        #theta > 2 and ", over contours with the other parameters at the end" or ""
    )
    panel[#panel + 1] = { style = "path", x = xs, y = ys, label = "iterates" }
    panel[#panel + 1] = { style = "points", x = { xs[1] }, y = { ys[1] }, label = "start", colour = 3, shape = 2 }
    panel[#panel + 1] = {
        style = "mark",
        x = { theta[i] },
        y = { #theta == 1 and ys[#ys] or theta[j] },
        label = result.converged and "answer" or "end",
        colour = 2,
    }
    return { panel, title = title }
end

---@param check nadir.Check
---@return nadir.Figure
function M.sweep(check)
    if not check.sweep then errors.fail("only nd.check_gradient makes a step-size sweep") end
    local panel = {
        xlabel = "step",
        ylabel = "relative error",
        logx = true,
        logy = true,
    }
    for colour, kind in ipairs { "forward", "central" } do
        panel[colour] = {
            style = "path",
            x = common.field_of(check.sweep, "step"),
            y = array.max(common.field_of(check.sweep, kind), 1e-17),
            label = kind,
            colour = colour,
            shape = colour,
        }
    end
    local title = "Differences in %s: cancellation on the left, truncation on the right"
    return { panel, title = title:format(check.sweep.name) }
end

return M
