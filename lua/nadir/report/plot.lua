---Pictures of results, to an SVG, PNG or PDF file or to the terminal.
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

local FORMATS = { svg = true, png = true, pdf = true }
local points =
    { "a number from 2 to 200", function(value) return type(value) == "number" and value >= 2 and value <= 200 end }

local function is_range(value)
    local low, high = type(value) == "table" and value[1], type(value) == "table" and value[2]
    return type(low) == "number"
        and type(high) == "number"
        and #value == 2
        and -1e300 < low
        and low < high
        and high < 1e300
end

---The options that set the axes of a fit or a chart.
M.AXES = { logx = rules.flag, logy = rules.flag, xrange = { "two rising numbers", is_range } }
M.AXES.yrange = M.AXES.xrange

local function format_of(path) return path:lower():match("%.(%a+)$") end

---Checks the options of a picture, which may come in the path's place.
---@param who string
---@param extra? table<string, nadir.Rule>
---@return string|nil path
---@return table options
function M.arguments(who, path, options, extra)
    if type(path) == "table" and options == nil then
        path, options = nil, path
    end
    local allowed = {
        title = rules.text,
        xlabel = rules.text,
        ylabel = rules.text,
        width = pixels,
        height = pixels,
        font_size = points,
    }
    for name, rule in pairs(extra or {}) do
        allowed[name] = rule
    end
    if path ~= nil and not (type(path) == "string" and FORMATS[format_of(path)]) then
        errors.fail(
            "%s: the path must end in .svg, .png or .pdf, or be left out for the terminal; it is %s",
            who,
            errors.describe(path)
        )
    end
    options = errors.check_options(who, options, allowed)
    for _, axis in ipairs { "x", "y" } do
        if options["log" .. axis] and options[axis .. "range"] and options[axis .. "range"][1] <= 0 then
            errors.fail("%s: with `log%s`, `%srange` must lie above 0", who, axis, axis)
        end
    end
    return path, options
end

---Puts the user's words in place of the first panel's, wherever those stand.
---@param figure nadir.Figure
---@param options { title?: string, xlabel?: string, ylabel?: string }
function M.relabel(figure, options)
    figure.title = options.title or figure.title
    for _, name in ipairs { "xlabel", "ylabel" } do
        local own = figure[1][name]
        for _, panel in ipairs { figure[1].under or figure[1], table.unpack(figure) } do
            panel[name] = panel[name] == own and options[name] or panel[name]
        end
    end
end

---@param who string
---@param figure nadir.Figure
---@param path? string
function M.draw(who, figure, path, options)
    M.relabel(figure, options)
    local picture = gnuplot.render(figure, path and format_of(path) or "text", options)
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
    kind = errors.one_of("history", "path", "fit", "nyquist", "profile", "ellipse"),
    parameters = rules.table,
    level = rules.share,
    x = rules.any,
    conjugate = rules.flag,
}
for name, rule in pairs(M.AXES) do
    RESULT[name] = rule
end

-- The kinds that an option goes with, where those are not all.
local KINDS_OF = {
    x = "fit",
    logx = "fit",
    logy = "fit",
    xrange = "fit or nyquist",
    yrange = "fit or nyquist",
    conjugate = "nyquist",
}

---@param result nadir.Result
---@param path? string
---@param options? table
function M.plot(result, path, options)
    path, options = M.arguments("result:plot", path, options, RESULT)
    local kind = options.kind or M.default_kind(result)
    for _, name in ipairs(errors.sorted_keys(KINDS_OF)) do
        if options[name] and not KINDS_OF[name]:find(kind) then
            errors.fail("result:plot: `%s` is for the kind %s, not %s", name, KINDS_OF[name], kind)
        end
    end
    M.draw("result:plot", panels[kind](result, options), path, options)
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
        { kind = errors.one_of("values", "basins"), parameters = rules.table, logy = rules.flag }
    )
    if not search.best then errors.fail("search:plot: no run converged") end
    local kind = options.kind or #search.best.names <= 2 and not options.logy and "basins" or "values"
    if options.logy and kind ~= "values" then errors.fail("search:plot: `logy` is for the kind values") end
    M.draw("search:plot", panels[kind](search, options), path, options)
end

return M
