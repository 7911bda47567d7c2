---Errors that come of a misspelt field. Reading one gives nil, as it must for `p.name == nil`, so the name is looked
---for only once that nil has caused an error.
local errors = require "nadir.base.errors"

local M = {}

---A field that was read, and is not there.
---@class nadir.Miss
---@field holder table
---@field name string
---@field path string to the holder; empty for the parameters themselves

---@return boolean
function M.may_be_the_cause(message)
    return type(message) == "string" and message:match("[^\n]*"):find("%f[%w]nil%f[%W]") ~= nil
end

---@param miss nadir.Miss
local function advice(miss)
    local names = {}
    for name in next, miss.holder do
        names[#names + 1] = type(name) == "string" and name or nil
    end
    table.sort(names)
    return names[1] and errors.suggest(miss.name, names) or ""
end

---The miss that Lua's message names, or else the last with a near name, or else the last.
---@param misses nadir.Miss[]
---@return nadir.Miss|nil
local function find_cause(line, misses)
    local kind, named = line:match("%((%l+) '([^']*)'%)$")
    if kind == "global" or kind == "method" or line:find("; did you mean") or line:find("; the choices are") then
        return nil
    end
    for k = #misses, 1, -1 do
        if misses[k].name == named or kind ~= "field" and advice(misses[k]):find("%?$") then return misses[k] end
    end
    return kind ~= "field" and misses[#misses] or nil
end

---Ends the first line of a message with the miss that caused it, and the near names.
---@param message string
---@param misses nadir.Miss[]
---@return string
function M.explain(message, misses)
    local line, rest = message:match("([^\n]*)(.*)")
    local miss = find_cause(line, misses)
    if not miss then return message end
    local lack = miss.path == "" and "there is no parameter" or ("`%s` has no"):format(miss.path)
    return ("%s; %s `%s`%s%s"):format(line:gsub("; is a name misspelt%?$", ""), lack, miss.name, advice(miss), rest)
end

---Makes every table of named parameters note its misses.
local function watch(holder, path, misses)
    for key, value in next, holder do
        local inner = type(key) == "number" and ("%s[%d]"):format(path, key)
            or path .. (path == "" and "" or ".") .. key
        if type(value) == "table" then watch(value, inner, misses) end
    end
    if getmetatable(holder) then return end
    setmetatable(holder, {
        __index = function(_, name)
            if type(name) == "string" then misses[#misses + 1] = { holder = holder, name = name, path = path } end
        end,
    })
end

---The fields that a call reads in vain, from a table of parameters or those within it.
---@param p table
---@param call function
---@return nadir.Miss[]
function M.misses(p, call)
    local misses = {}
    watch(p, "", misses)
    pcall(call)
    return misses
end

return M
