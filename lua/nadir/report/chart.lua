---A picture of the user's own lines and points.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local plot = require "nadir.report.plot"

local WHO, rules = "nd.chart", errors.rules
local SERIES = {
    x = rules.list,
    y = rules.list,
    label = rules.text,
    style = errors.one_of("line", "dashed", "points", "dots", "path"),
}

---@param list { x: any, y: any, label?: string, style?: string }[]
---@param path? string
---@param options? table
return function(list, path, options)
    path, options = plot.arguments(WHO, path, options, { logx = rules.flag, logy = rules.flag })
    local panel = { xlabel = "x", ylabel = "y", logx = options.logx, logy = options.logy }
    if errors.check(WHO, "the series", list, rules.table).x or next(list) == nil then
        errors.fail("%s: expected a list of series, each { x = ..., y = ... }", WHO)
    end
    for k, series in ipairs(core.check_list(list, WHO .. ": the series")) do
        errors.check_options(WHO, series, SERIES)
        local x, y = core.plain(series.x, WHO .. ": x"), core.plain(series.y, WHO .. ": y")
        if core.kind(x) ~= "vector" or core.kind(y) ~= "vector" or #x ~= #y then
            errors.fail("%s: series %d needs x and y of one length", WHO, k)
        end
        panel[k] = { x = x, y = y, label = series.label, style = series.style or "line", colour = k }
    end
    plot.draw(WHO, { panel }, path, options)
end
