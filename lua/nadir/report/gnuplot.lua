---Draws a figure with gnuplot, as a child process without a shell.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local script_for = require "nadir.report.script"

local M = {}

-- The user's own settings, in ~/.gnuplot and GNUTERM, could change the picture or stop it.
local COMMAND, NOT_FOUND = { "env", "-u", "GNUTERM", "gnuplot", "--default-settings" }, 127

local function contents(file)
    file:seek("set")
    return file:read("a")
end

---gnuplot copies labels into titles without escaping them, writes many empty groups, and gives bands jagged edges.
local function tidied(svg)
    svg = svg:gsub("<title>[^\n]*</title>", ""):gsub("<g [^<>]*>\n</g>\n", "")
    return (svg:gsub(" shape%-rendering='crispEdges'(>%s*<polygon [^<>]*fill%-opacity)", "%1"))
end

---@param figure nadir.Figure
---@param format "svg"|"png"|"pdf"|"text"
---@param options { width?: integer, height?: integer, font_size?: number }
---@return string|nil picture nil where gnuplot is not installed
function M.render(figure, format, options)
    local input <close>, output, complaints = assert(io.tmpfile()), assert(io.tmpfile()), assert(io.tmpfile())
    input:write(script_for(figure, format, options))
    input:seek("set")
    local status = core.spawn(COMMAND, input, output, complaints)
    local picture, complaint = contents(output), contents(complaints)
    output:close()
    complaints:close()
    if not status or status == NOT_FOUND then return nil end
    if status ~= 0 then errors.fail("gnuplot could not draw the picture: %s", complaint:match("([^\n]*)%s*$")) end
    return format == "svg" and tidied(picture)
        or format == "text" and picture:gsub(" +\n", "\n"):gsub("^\n+", ""):gsub("%s*$", "\n", 1)
        or picture
end

return M
