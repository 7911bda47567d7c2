---The read-eval-print loop.
local complete = require "nadir.tools.repl.complete"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local history = require "nadir.tools.repl.history"
local misspelling = require "nadir.tools.misspelling"
local scope = require "nadir.tools.repl.scope"
local show = require "nadir.tools.repl.show"
local terminal = require "nadir.terminal"

local M = {}

local on_terminal = core.terminal(0) and core.terminal(1)

local function painter(descriptor)
    local allowed = core.terminal(descriptor)
        and (os.getenv("NO_COLOR") or "") == ""
        and os.getenv("TERM") ~= "dumb"
    return function(code, words, marks)
        return allowed and (marks or "%s%s%s"):format("\27[" .. code .. "m", words, "\27[0m") or words
    end
end

local paint, paint_error = painter(1), painter(2)

---Prints an error, with its traceback only where that leads beyond the line just typed.
local function complain(problem)
    local message, frames = errors.users_traceback(problem):match("^(.-)(\nstack traceback:.*)")
    io.stdout:flush()
    io.stderr:write(paint_error("31", message or problem), frames and frames:match(":(\n.*\n.*)") or "", "\n")
end

local function print_values(...)
    local values, shown = table.pack(...), {}
    if values.n == 0 then return end
    if values[1] ~= nil then scope.environment._ = values[1] end
    for k = 1, values.n do
        shown[k] = show(values[k])
    end
    local all = table.concat(shown, "\t")
    all = all:find("\n") and table.concat(shown, "\n") or all
    io.stdout:write(
        (
            all
                :gsub(
                    "^([%a ]+: )(NOT CONVERGED)",
                    function(title, verdict) return title .. paint("1;31", verdict) end
                )
                :gsub("^([%a ]+: )(converged)", function(title, verdict) return title .. paint("32", verdict) end)
        ),
        "\n"
    )
end

local function execute(chunk, ...)
    local succeeded, problem = terminal.call(chunk, ...)
    if not succeeded then complain(problem) end
end

local function is_unfinished(problem) return problem and problem:find("<eof>$") ~= nil end

---@return function|nil chunk
---@return string|nil problem
local function compile(code)
    local expression, as_expression = load("return " .. code:gsub("^=", ""), "=stdin", "t", scope.environment)
    if expression then return expression end
    local chunk, problem = scope.load(code, "=stdin")
    return chunk, not chunk and (is_unfinished(as_expression) and as_expression or problem) or nil
end

---A function that gives the next line; false after Ctrl-C, and nil at the end. A paste is taken line by line.
local function line_reader()
    if not on_terminal then
        return function() return io.stdin:read("l") end
    end
    local waiting = {}
    return function(prompt)
        if not waiting[1] then
            local typed = terminal.read_line(paint("1;34", prompt, "\1%s\2%s\1%s\2"), complete)
            if not typed then
                io.stdout:write("\n")
                return typed
            end
            for line in (typed .. "\n"):gmatch("([^\r\n]*)[\r\n]") do
                waiting[#waiting + 1] = line
            end
        end
        return table.remove(waiting, 1)
    end
end

---Runs a script so that its top-level locals are there for the REPL.
---@param path? string
---@return boolean loaded
function M.run_file(path, ...)
    local chunk, problem = loadfile(path)
    local file <close> = chunk and path and io.open(path, "rb") or nil
    chunk = file and scope.load(file:read("a"):gsub("^\239\187\191", ""):gsub("^#[^\n]*", ""), "@" .. path) or chunk
    if chunk then
        execute(chunk, ...)
    else
        complain(problem)
    end
    return chunk ~= nil
end

function M.run()
    local nd = require "nadir"
    rawset(_G, "nd", nd)
    local function help(_, topic) return require("nadir.tools.repl.help")(topic) end
    rawset(_G, "help", setmetatable({}, { __tostring = help, __call = function(...) print(help(...)) end }))
    if on_terminal then
        print(("nadir %s (%s). Try help(); Tab completes, and Ctrl-D leaves."):format(nd.version, _VERSION))
    end
    local read_line, code = line_reader(), nil
    local remember = on_terminal and history.open() or function(_) end
    while true do
        local line = read_line(code and "   ... " or "nadir> ")
        if code and not line then remember(code) end
        if line == nil then return code and complain(select(2, compile(code))) end
        code = line and (code and code .. "\n" .. line or line) or nil
        local chunk, problem = compile(code or "")
        if not is_unfinished(problem) then
            remember(code or "")
            misspelling.note_typed(code or "", "=stdin", scope.environment)
            code = nil
            if chunk then
                execute(function() print_values(chunk()) end)
            else
                complain(problem)
            end
        end
    end
end

return M
