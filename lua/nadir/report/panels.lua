---What each picture shows, as panels for gnuplot.lua.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local is_pointwise = require "nadir.inference.pointwise"
local parameters = require "nadir.model.parameters"
local regions = require "nadir.report.regions"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local GRID, CURVE_POINTS, MOST_POINTS, CONTOURS = 60, 200, 5000, 14

local function thinned(values)
    values = core.as_array(values, "a plot")
    return #values > MOST_POINTS and values[array.floor(array.linspace(1, #values, MOST_POINTS))] or values
end

local function field_of(rows, name)
    local values = {}
    for k, row in ipairs(rows) do
        values[k] = row[name]
    end
    return array.array(values)
end

local function positive_only(values) return array.where(array.less(0, values), values, 0 / 0) end

local function has_any(values) return array.sum(array.isfinite(values)) > 0 end

local function value_name(result) return results.kind_of(result).value_name end

---The distance of the value from the final one, the gradient and the step, by iteration.
---@param result nadir.Result
---@return nadir.Panel[]
function M.history(result)
    local history = result.history
    local iterations, values = thinned(field_of(history, "iteration")), thinned(field_of(history, "value"))
    local is_root = results.kind_of(result).seeks_zero
    local gaps = positive_only(array.abs(values - (is_root and 0 or result.converged and result.value or 0 / 0)))
    local left = {
        title = "Convergence",
        xlabel = "iteration",
        ylabel = value_name(result),
        { style = "path", x = iterations, y = values },
    }
    if has_any(gaps) then
        left.logy, left[1].y, left.ylabel = true, gaps, is_root and "|f|" or ("|%s - final|"):format(left.ylabel)
    end
    local right = { title = "Gradient and step", xlabel = "iteration", ylabel = "norm", logy = true }
    for colour, name in ipairs { "gradient", "step" } do
        local norms = positive_only(thinned(field_of(history, name .. "_norm")))
        if has_any(norms) then
            right[#right + 1] = { style = "path", x = iterations, y = norms, label = name, colour = colour + 1 }
        end
    end
    return { left, right[1] and right or nil, across = right[1] and 2 or 1 }
end

---The two parameters of a picture: those named, or the first.
local function choose_axes(result, names)
    if names and #names ~= 2 then errors.fail("result:plot: `parameters` must name two") end
    return names and results.position(result, "result:plot", names[1]) or 1,
        names and results.position(result, "result:plot", names[2]) or 2
end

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
local function slicer(result, task, i, j)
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
local function contour_panel(result, task, i, j, xs, ys)
    local panel = {
        xlabel = results.label(result, i),
        ylabel = results.label(result, j),
        xrange = window(task, i, xs),
        yrange = window(task, j, ys),
    }
    local f, heights = slicer(result, task, i, j), {}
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

local function coordinates(layout, rows, field, i)
    local values = {}
    for k, row in ipairs(rows) do
        values[k] = layout:flatten(row[field], field)[i]
    end
    return array.array(values)
end

local function curve_panel(result, task, xs)
    local range, f, heights = window(task, 1, xs), slicer(result, task, 1), {}
    local grid = array.linspace(range[1], range[2], CURVE_POINTS)
    for k, x in ipairs(grid) do
        heights[k] = f(x)
    end
    local finite = array.array(heights)[core.which(array.isfinite(array.array(heights)))]
    return {
        xlabel = results.label(result, 1),
        ylabel = value_name(result),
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

---The iterates over the function's curve, or over its contours with the other parameters at the result.
---@param result nadir.Result
---@return nadir.Panel[]
function M.path(result, options)
    local task = results.task_of(result, "result:plot")
    local theta = results.origin(result).theta
    local history = result.history
    if history[1].x == nil then errors.fail("result:plot: the path was not kept; solve with keep_path = true") end
    local i, j = choose_axes(result, options.parameters)
    local xs = thinned(coordinates(task.layout, history, "x", i))
    local ys = thinned(#theta == 1 and field_of(history, "value") or coordinates(task.layout, history, "x", j))
    local panel = #theta == 1 and curve_panel(result, task, array.concat(xs, task.bracket or {}))
        or contour_panel(result, task, i, j, xs, ys)
    panel.title = ("Path of %s%s"):format(
        result.method,
        #theta > 2 and ", over contours with the other parameters at the end" or ""
    )
    panel[#panel + 1] = { style = "path", x = xs, y = ys, label = "iterates" }
    panel[#panel + 1] = { style = "points", x = { xs[1] }, y = { ys[1] }, label = "start", colour = 3 }
    panel[#panel + 1] = {
        style = "mark",
        x = { theta[i] },
        y = { #theta == 1 and ys[#ys] or theta[j] },
        label = result.converged and "answer" or "end",
        colour = 2,
    }
    return { panel }
end

local function residual_panel(xlabel, x, residuals)
    return {
        xlabel = xlabel,
        ylabel = "residual",
        { style = "dashed", x = { array.min(x), array.max(x) }, y = { 0, 0 }, colour = "grey" },
        { style = #x > 500 and "dots" or "points", x = thinned(x), y = thinned(residuals) },
    }
end

---The curve and its band, in rising x. It passes through the data's own x, so that it agrees with `fitted` however fast
---it turns, and through the grid too unless the model needs all of x at once.
local function curve_through(fit, curve, grid, level)
    local x = is_pointwise(fit, curve) and array.concat(thinned(curve.x), grid) or curve.x
    local band, order = fit:predict(x, { level = level }), core.fill(1, 1, #x):tolist()
    local list = x:tolist()
    table.sort(order, function(i, j) return list[i] < list[j] or list[i] == list[j] and i < j end)
    local rows = x == curve.x and thinned(order) or order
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
    if has_any(band.se) then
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
        x = thinned(x),
        y = thinned(source.y),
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

---@return nadir.Panel
function M.profile_panel(profile)
    local ends, top = { array.min(profile.x), array.max(profile.x) }, 1.7 * profile.threshold
    local panel = { xlabel = profile.name, ylabel = "deviance", yrange = { 0, top } }
    panel[1] = {
        style = "dashed",
        x = ends,
        y = { profile.threshold, profile.threshold },
        colour = "grey",
        label = text.number(100 * profile.level) .. "%",
    }
    if profile.se > 0 then
        panel[2] = {
            style = "dashed",
            x = profile.x,
            y = profile.wald,
            label = "Wald",
            colour = 2,
        }
    end
    panel[#panel + 1] = { style = "line", x = profile.x, y = profile.deviance, label = "profile" }
    return panel
end

---@param fit nadir.Result
---@return nadir.Panel[]
function M.profile(fit, options)
    local names = options.parameters or table.move(fit.names, 1, math.min(#fit.names, 12), 1, {})
    local panels = { across = math.min(#names, 2) }
    for k, name in ipairs(names) do
        panels[k] = M.profile_panel(fit:profile(name, { level = options.level, points = 31 }))
    end
    return panels
end

---The joint region of two parameters, with draws scattered over it.
---@param fit nadir.Result
---@return nadir.Panel[]
function M.ellipse(fit, options)
    if #fit.names < 2 then errors.fail("result:plot: an ellipse needs two parameters") end
    local origin, i, j = results.origin(fit), choose_axes(fit, options.parameters)
    local outline = fit:ellipse(i, j, options.level)
    local rng = require("nadir.array.random").rng(0)
    local correlation = fit:cor(i, j)
    local u = rng:normal(500)
    local v = correlation * u + math.sqrt(math.max(1 - correlation ^ 2, 0)) * rng:normal(500)
    return {
        {
            title = "Joint confidence region",
            xlabel = results.label(fit, i),
            ylabel = results.label(fit, j),
            {
                style = "dots",
                x = origin.theta[i] + results.errors(fit)[i] * u,
                y = origin.theta[j] + results.errors(fit)[j] * v,
                label = "draws",
                colour = 6,
            },
            {
                style = "line",
                x = outline.x,
                y = outline.y,
                label = text.number(100 * outline.level) .. "% ellipse",
            },
            { style = "mark", x = { origin.theta[i] }, y = { origin.theta[j] }, label = "estimate", colour = 2 },
        },
    }
end

---@param check nadir.Check
---@return nadir.Panel[]
function M.sweep(check)
    if not check.sweep then errors.fail("only nd.check_gradient makes a step-size sweep") end
    local panel = {
        title = ("Differences in %s: cancellation on the left, truncation on the right"):format(check.sweep.name),
        xlabel = "step",
        ylabel = "relative error",
        logx = true,
        logy = true,
    }
    for colour, kind in ipairs { "forward", "central" } do
        panel[colour] = {
            style = "path",
            x = field_of(check.sweep, "step"),
            y = array.max(field_of(check.sweep, kind), 1e-17),
            label = kind,
            colour = colour,
        }
    end
    return { panel }
end

local SHOWN_OPTIMA = 6

---One series for each of the best optima, one for the others, and one for runs that failed.
local function by_optimum(panel, runs, x, y)
    for group = 1, SHOWN_OPTIMA + 2 do
        local series = { style = "points", x = {}, y = {}, colour = group > SHOWN_OPTIMA + 1 and "grey" or group }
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

---@return nadir.Panel[]
function M.values(search)
    local sign, runs = results.origin(search.best).task.sign, {}
    for _, run in ipairs(search.runs) do
        if math.abs(run.value) < 1e100 then runs[#runs + 1] = run end
    end
    table.sort(
        runs,
        function(a, b) return sign * a.value < sign * b.value or a.value == b.value and a.index < b.index end
    )
    return {
        by_optimum(
            { title = "Final values, best first", xlabel = "run", ylabel = value_name(search.best) },
            runs,
            core.fill(1, 1, #runs),
            field_of(runs, "value")
        ),
    }
end

---@return nadir.Panel[]
function M.basins(search, options)
    local best = search.best
    local task, i, j = results.task_of(best, "search:plot"), choose_axes(best, options.parameters)
    local single = task.layout.size == 1
    local xs = coordinates(task.layout, search.runs, "start", i)
    local at_x = coordinates(task.layout, search.optima, "x", i)
    local ys, at_y = {}, {}
    if single then
        for k, x in ipairs(xs) do
            ys[k] = slicer(best, task, 1)(x)
        end
        for k, x in ipairs(at_x) do
            at_y[k] = slicer(best, task, 1)(x)
        end
    else
        ys, at_y =
            coordinates(task.layout, search.runs, "start", j), coordinates(task.layout, search.optima, "x", j)
    end
    local panel = single and curve_panel(best, task, array.concat(xs, at_x))
        or contour_panel(best, task, i, j, array.concat(xs, at_x), array.concat(ys, at_y))
    panel.title = "Starts, by the optimum that they reach"
    table.insert(
        by_optimum(panel, search.runs, xs, ys),
        { style = "mark", x = at_x, y = at_y, label = "optima", colour = "black" }
    )
    return { panel }
end

return M
