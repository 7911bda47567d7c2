---A picture of the user's own lines and points.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local plot = require "nadir.report.plot"

local WHO, rules = "nd.chart", errors.rules
local SERIES = {
    x = rules.list,
    y = rules.list,
    sigma = rules.any,
    sigma_x = rules.any,
    label = rules.text,
    style = errors.one_of("line", "dashed", "points", "dots", "path"),
}

local function bars(series, name, k)
    if series[name] == nil then return nil end
    local half = core.plain(series[name], ("%s: %s"):format(WHO, name))
    if
        not (type(half) == "number" or core.kind(half) == "vector" and #half == #series.x)
        or array.sum(array.less(half, 0)) > 0
    then
        errors.fail("%s: `%s` of series %d must be a number or one for each point, and not negative", WHO, name, k)
    end
    return array.zeros(#series.x) + half
end

---@param list { x: any, y: any, sigma?: any, sigma_x?: any, label?: string, style?: string }[]
---@param path? string
---@param options? table
return function(list, path, options)
    path, options = plot.arguments(WHO, path, options, plot.AXES)
    local panel = { xlabel = "x", ylabel = "y" }
    for name in pairs(plot.AXES) do
        panel[name] = options[name]
    end
    if errors.check(WHO, "the series", list, rules.table).x or next(list) == nil then
        errors.fail("%s: expected a list of series, each { x = ..., y = ... }", WHO)
    end
    for k, series in ipairs(core.check_list(list, WHO .. ": the series")) do
        errors.check_options(WHO, series, SERIES)
        local x, y = core.plain(series.x, WHO .. ": x"), core.plain(series.y, WHO .. ": y")
        if core.kind(x) ~= "vector" or core.kind(y) ~= "vector" or #x ~= #y then
            errors.fail("%s: series %d needs x and y of one length", WHO, k)
        end
        panel[k] = { x = x, y = y, label = series.label, colour = k, shape = k }
        panel[k].error_x, panel[k].error_y = bars(series, "sigma_x", k), bars(series, "sigma", k)
        panel[k].style = series.style or (series.sigma or series.sigma_x) and "points" or "line"
    end
    plot.draw(WHO, { panel }, path, options)
end
