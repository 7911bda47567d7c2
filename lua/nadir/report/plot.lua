---Pictures of results, to an SVG or PNG file or to the terminal.
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"
local gnuplot = require "nadir.report.gnuplot"
local panels = require "nadir.report.panels"
local results = require "nadir.result"

local rules = errors.rules

local M = {}

local pixels = {
    "a whole number from 20 to 10000",
    function(value) return rules.size[2](value) and value >= 20 and value <= 1e4 end,
}

---Checks the options of a picture, which may come in the path's place.
---@param who string
---@param extra? table<string, nadir.Rule>
---@return string|nil path
---@return table options
function M.arguments(who, path, options, extra)
    if type(path) == "table" and options == nil then
        path, options = nil, path
    end
    local allowed =
        { title = rules.text, xlabel = rules.text, ylabel = rules.text, width = pixels, height = pixels }
    for name, rule in pairs(extra or {}) do
        allowed[name] = rule
    end
    if
        path ~= nil
        and not (type(path) == "string" and (path:lower():find("%.svg$") or path:lower():find("%.png$")))
    then
        errors.fail(
            "%s: the path must end in .svg or .png, or be left out for the terminal; it is %s",
            who,
            errors.describe(path)
        )
    end
    return path, errors.check_options(who, options, allowed)
end

---@param who string
---@param figure nadir.Panel[]
---@param path? string
function M.draw(who, figure, path, options)
    for _, name in ipairs { "title", "xlabel", "ylabel" } do
        figure[1][name] = options[name] or figure[1][name]
    end
    local picture = gnuplot.render(figure, path and path:sub(-3):lower() or "text", options)
        or errors.fail(
            "%s: pictures need gnuplot, which is not installed (on Debian, the package gnuplot-nox)",
            who
        )
    if path then
        files.write(who, path, picture)
    else
        io.stdout:write(picture)
    end
end

---@param result nadir.Result
---@return string
function M.default_kind(result)
    local task = results.origin(result).task
    if task and (task.curve or task.linear) then return "fit" end
    return task
            and task.layout.size <= 2
            and result.history[1].x ~= nil
            and result.status ~= "not_finite"
            and "path"
        or "history"
end

local RESULT = {
    kind = errors.one_of("history", "path", "fit", "profile", "ellipse"),
    parameters = rules.table,
    level = rules.share,
    logx = rules.flag,
}

---@param result nadir.Result
---@param path? string
---@param options? table
function M.plot(result, path, options)
    path, options = M.arguments("result:plot", path, options, RESULT)
    local figure = panels[options.kind or M.default_kind(result)](result, options)
    if options.logx and not figure[1].logx then errors.fail("result:plot: `logx` is for a fitted curve") end
    M.draw("result:plot", figure, path, options)
end

function M.profile(profile, path, options)
    M.draw("profile:plot", { panels.profile_panel(profile) }, M.arguments("profile:plot", path, options))
end

function M.sweep(check, path, options)
    M.draw("check:plot", panels.sweep(check), M.arguments("check:plot", path, options))
end

function M.multistart(search, path, options)
    path, options = M.arguments(
        "search:plot",
        path,
        options,
        { kind = errors.one_of("values", "basins"), parameters = rules.table }
    )
    if not search.best then errors.fail("search:plot: no run converged") end
    M.draw(
        "search:plot",
        panels[options.kind or #search.best.names <= 2 and "basins" or "values"](search, options),
        path,
        options
    )
end

return M
