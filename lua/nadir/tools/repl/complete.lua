---What Tab offers: globals, fields, methods and column names; and in a string, the names of files.
local core = require "nadir.core"
local paths = require "nadir.tools.repl.paths"
local results = require "nadir.result"
local scope = require "nadir.tools.repl.scope"

local function add_keys(names, source)
    for name in next, type(source) == "table" and source or {} do
        if type(name) == "string" then names[#names + 1] = name end
    end
    return names
end

local function members_of(value)
    local kind = core.kind(value)
    if kind == "vector" or kind == "matrix" then
        return add_keys({ "rows", "columns", "names" }, core.array_methods)
    end
    if kind == "sparse" then return { "rows", "columns", "entries" } end
    if results.is_result(value) then
        return add_keys({ "names", "history", table.unpack(results.method_names) }, value)
    end
    local metatable = getmetatable(value)
    return add_keys(add_keys({}, value), type(metatable) == "table" and metatable.__index)
end

---@param word string such as "fit.x.b" or "fit:con"
---@param before? string the line up to the word
---@return string[]
return function(word, before)
    local files = paths.complete(word, before or "")
    if files then return files end
    local path, separator, begun = word:match("^(.*)([.:])([%w_]*)$")
    local value = scope.environment
    for name in (path or ""):gmatch("[^.]+") do
        value = value[name]
    end
    local matches = {}
    for _, name in ipairs(path and members_of(value) or scope.names()) do
        local fits = name:sub(1, #(begun or word)) == (begun or word)
            and name:find("^[%a_][%w_]*$")
            and not name:find("^__")
        if fits and (separator ~= ":" or type(value[name]) == "function") then
            matches[#matches + 1] = path and path .. separator .. name or name
        end
    end
    return matches
end
