---JSON text for a tree of strings, finite numbers, booleans and tables. json/init.lua reduces other values to those.
local text = require "nadir.base.text"

local M = {}

---Stands for JSON's null.
M.null = setmetatable({}, { __tostring = function() return "null" end })

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r" }

local function quote(value)
    return '"'
        .. value:gsub('[\0-\31"\\]', function(c) return ESCAPES[c] or ("\\u%04x"):format(c:byte()) end)
        .. '"'
end

local function write(value, indent)
    local kind = math.type(value) or type(value)
    if kind == "float" then
        local digits = text.exact(value)
        return digits:find("[.e]") and digits or digits .. ".0"
    end
    if kind == "string" then return quote(value) end
    if kind ~= "table" or value == M.null then return tostring(value) end
    local parts, inner, flat = {}, indent and indent .. "  ", true
    local is_list = value[1] ~= nil or next(value) == nil
    for key, entry in pairs(value) do
        flat = flat and type(entry) ~= "table"
        parts[is_list and key or #parts + 1] = (is_list and "" or quote(key) .. (indent and ": " or ":"))
            .. write(entry, inner)
    end
    if not is_list then table.sort(parts) end
    local open, close = is_list and "[" or "{", is_list and "]" or "}"
    if not indent or flat and (is_list or #parts <= 1) then
        return open .. table.concat(parts, indent and ", " or ",") .. close
    end
    return ("%s\n%s%s\n%s%s"):format(open, inner, table.concat(parts, ",\n" .. inner), indent, close)
end

---Floats always have a point or an exponent, and the digits that give back their bits.
---@param tree any
---@param pretty? boolean
---@return string
function M.write(tree, pretty) return write(tree, pretty and "" or nil) end

return M
