---Adds the near names to an error about a nil, where the failing line reads a field that its table lacks.
---Lua's own message names a field only at times, and never its table, so this reads the line.
local spelling = require "nadir.base.spelling"

local M = {}

local NAME = "[%a_][%w_]*"
-- Frames of nadir that may lie between an error and the user's line.
local DEEPEST = 30
-- A field before one of these is being set, or tested.
local ALLOWS_NIL = { ["="] = true, ["~"] = true, ["and"] = true, ["or"] = true, ["then"] = true }

---@type { code: string, source: string, environment: table }?
local typed

---Notes code that has no file, before it runs.
---@param code string
---@param source string its chunk's name
---@param environment table
function M.note_typed(code, source, environment) typed = { code = code, source = source, environment = environment } end

---The variables that a frame of the caller's stack sees.
local function variables_at(level, f)
    local variables = {}
    for k = 1, debug.getinfo(f, "u").nups do
        local name, value = debug.getupvalue(f, k)
        variables[name] = value
    end
    for k = 1, math.maxinteger do
        local name, value = debug.getlocal(level + 1, k)
        if not name then break end
        variables[name] = value
    end
    return setmetatable(variables, { __index = variables._ENV })
end

local function line_of(path, number)
    local file <close> = io.open(path, "rb")
    local line
    for _ = 1, file and number or 0 do
        line = assert(file):read("l")
    end
    return line
end

---The code at the place that a message begins with, and its variables. Typed code may have left by a tail call.
---@return string|nil code
---@return table|nil variables
local function find_culprit(message)
    for level = 2, DEEPEST do
        local frame = debug.getinfo(level, "Slf")
        if not frame then break end
        local place = ("%s:%d:"):format(frame.short_src, frame.currentline)
        if message:sub(1, #place) == place then
            local path = frame.source:match("^@(.*)")
            local code = path and line_of(path, frame.currentline)
                or typed and frame.source == typed.source and typed.code
            return code or nil, variables_at(level, frame.func)
        end
    end
    return typed and typed.code, typed and typed.environment
end

---Follows a path such as fits[2].x.sigma, as far as it leads through plain fields.
---@return nadir.Miss|nil
local function follow(head, steps, variables)
    local holder, path = variables[head], head
    for step in steps:gmatch("[.%[][%w_]+%]?") do
        local word = step:match("[%w_]+")
        local key = step:find("^%.") and word or math.tointeger(tonumber(word)) or variables[word]
        if type(holder) ~= "table" or key == nil then return nil end
        if holder[key] == nil then
            return type(key) == "string" and { holder = holder, name = key, path = path } or nil
        end
        holder, path = holder[key], path .. step
    end
end

---Runs as part of a message handler, while the stack still stands.
---@param message string
---@return string
function M.explain(message)
    if not spelling.may_be_the_cause(message) then return message end
    local code, variables = find_culprit(message)
    local misses = {}
    for head, steps, after in (code or ""):gmatch("%f[%w_.](" .. NAME .. ")([.%[][%w_.%[%]]*)()") do
        local following = assert(code):match("^%s*(%a*[=~]?)", after)
        misses[#misses + 1] = not ALLOWS_NIL[following] and follow(head, steps, variables) or nil
    end
    return spelling.explain(message, misses)
end

return M
