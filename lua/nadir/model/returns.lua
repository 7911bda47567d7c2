---What a user's function returns, read so that no term is dropped.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local kind = core.kind

local M = {}

local NUMBER = { number = true }
local TERMS = { number = true, vector = true, matrix = true, table = true }

---Names a function by the line where it begins.
---@param user function
---@return string
function M.describe(user)
    local info = debug.getinfo(user, "S")
    return ("the function defined at %s:%d"):format(info.short_src, info.linedefined)
end

---Whether a value looks like a solver's result.
---@return boolean
function M.is_result(value)
    return type(value) == "table" and rawget(value, "status") ~= nil and rawget(value, "x") ~= nil
end

---What may have been forgotten, where a value was returned in place of numbers.
---@return string
function M.hint(value)
    if value == nil then return " (is `return` missing?)" end
    if kind(value) ~= "table" or rawlen(value) > 0 then return "" end
    if M.is_result(value) then return " (a solver's result; is `.x` missing?)" end
    local first = errors.sorted_keys(value)[1]
    return type(first) == "string" and (" (is the name of a field missing, such as `.%s`?)"):format(first) or ""
end

local function refuse_further(who, user, kinds, advice, ...)
    for k = 2, select("#", ...) do
        if kinds[kind((select(k, ...)))] then
            errors.fail(
                "%s: %s returned %d values, of which only the first would count; %s",
                who,
                M.describe(user),
                select("#", ...),
                advice
            )
        end
    end
    return (...)
end

---The first result. A further number may be a forgotten part of it, and is an error.
---@param who string
---@param user function
function M.total(who, user, ...)
    if select("#", ...) == 1 then return ... end
    return refuse_further(who, user, NUMBER, "return their sum, or the first alone", ...)
end

---The first result. Further numbers, lists or arrays may be terms too, and are an error.
---@param who string
---@param user function
function M.terms(who, user, ...)
    if select("#", ...) == 1 then return ... end
    return refuse_further(who, user, TERMS, "join them with nd.concat, or return the first alone", ...)
end

---A model's first result. A list of predictions is whole, but one number may be the first of several.
---@param who string
---@param user function
function M.predictions(who, user, ...)
    if select("#", ...) > 1 and kind((...)) == "number" then return M.terms(who, user, ...) end
    return (...)
end

---Several numbers as one list; anything else as `terms` reads it.
---@param who string
---@param user function
function M.list(who, user, ...)
    if select("#", ...) <= 1 then return (...) end
    local values = table.pack(...)
    for k = 1, values.n do
        if kind(values[k]) ~= "number" then return M.terms(who, user, ...) end
    end
    return values
end

---A list that starts at 0 or below, moved up to start at 1.
---@param list table
---@return table
function M.from_one(list)
    local shift = 0
    while rawget(list, -shift) ~= nil do
        shift = shift + 1
    end
    if shift == 0 then return list end
    local moved = {}
    for key, value in next, list do
        moved[math.type(key) == "integer" and key + shift or key] = value
    end
    return moved
end

return M
