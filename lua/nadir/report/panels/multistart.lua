---The runs of a search from many starts.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local core = require "nadir.core"
local landscape = require "nadir.report.panels.landscape"
local results = require "nadir.result"

local M = {}

local SHOWN_OPTIMA = 6

---One series for each of the best optima, one for the others, and one for runs that failed.
local function by_optimum(panel, runs, x, y)
    for group = 1, SHOWN_OPTIMA + 2 do
        local series = { style = "points", x = {}, y = {}, colour = group > SHOWN_OPTIMA + 1 and "grey" or group }
        series.shape, series.is_open = group, group > SHOWN_OPTIMA
        series.label = group <= SHOWN_OPTIMA and "optimum " .. group
            or group == SHOWN_OPTIMA + 1 and "other optima"
            or "not converged"
        for k, run in ipairs(runs) do
            if (run.optimum and math.min(run.optimum, SHOWN_OPTIMA + 1) or SHOWN_OPTIMA + 2) == group then
                table.insert(series.x, x[k])
                table.insert(series.y, y[k])
            end
        end
        panel[#panel + 1] = series
    end
    return panel
end

---@return nadir.Figure
function M.values(search, options)
    local sign, runs = results.origin(search.best).task.sign, {}
    for _, run in ipairs(search.runs) do
        if math.abs(run.value) < 1e100 then runs[#runs + 1] = run end
    end
    table.sort(
        runs,
        function(a, b) return sign * a.value < sign * b.value or a.value == b.value and a.index < b.index end
    )
    return {
        by_optimum({
            counts = true,
            logy = options.logy,
            xlabel = "run, best first",
            ylabel = common.value_name(search.best),
        }, runs, core.fill(1, 1, #runs), common.field_of(runs, "value")),
    }
end

---@return nadir.Figure
function M.basins(search, options)
    local best = search.best
    local task, i, j = results.task_of(best, "search:plot"), common.choose_axes(best, options.parameters)
    local single = task.layout.size == 1
    local xs = common.coordinates(task.layout, search.runs, "start", i)
    local at_x = common.coordinates(task.layout, search.optima, "x", i)
    local ys, at_y = {}, {}
    if single then
        local value_at = landscape.slicer(best, task, 1)
        for k, x in ipairs(xs) do
            ys[k] = value_at(x)
        end
        for k, x in ipairs(at_x) do
            at_y[k] = value_at(x)
        end
    else
        ys, at_y =
            common.coordinates(task.layout, search.runs, "start", j),
            common.coordinates(task.layout, search.optima, "x", j)
    end
    local panel = single and landscape.curve_panel(best, task, array.concat(xs, at_x))
        or landscape.contour_panel(best, task, i, j, array.concat(xs, at_x), array.concat(ys, at_y))
    table.insert(
        by_optimum(panel, search.runs, xs, ys),
        { style = "mark", x = at_x, y = at_y, label = "optima", colour = "black" }
    )
    return { panel, title = "Starts, by the optimum that they reach" }
end

return M
