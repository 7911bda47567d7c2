---Any value as text that fits the terminal.
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local MOST_ENTRIES, DEEPEST = 40, 3

local function has_own_form(value)
    local metatable = getmetatable(value)
    return type(value) ~= "table" or type(metatable) == "table" and metatable.__tostring ~= nil
end

local function ordered_keys(value)
    local keys, names = {}, {}
    for i = 1, rawlen(value) do
        keys[i] = i
    end
    for key in next, value do
        if not (math.type(key) == "integer" and key >= 1 and key <= rawlen(value)) then names[#names + 1] = key end
    end
    table.sort(names, function(a, b) return tostring(a) < tostring(b) end)
    return table.move(names, 1, #names, #keys + 1, keys)
end

local function is_record(value, keys)
    if has_own_form(value) or rawlen(value) > 0 then return false end
    for key in next, value do
        if type(key) ~= "string" then return false end
        keys[key] = true
    end
    return true
end

local show

---A list of records, such as a history, as a table with a column for each field.
local function show_records(list)
    local keys = {}
    for _, record in ipairs(list) do
        if not is_record(record, keys) then return nil end
    end
    local rows = { { "", table.unpack(errors.sorted_keys(keys)) } }
    for k, i in ipairs(text.ends(#list, 20)) do
        rows[k + 1] = { i and tostring(i) or "..." }
        for j = 2, i and #rows[1] or 0 do
            local cell = list[i][rows[1][j]]
            rows[k + 1][j] = math.type(cell) == "float" and text.number(cell)
                or cell == nil and ""
                or show(cell, DEEPEST, ""):match("[^\n]*")
            if #rows[k + 1][j] > 40 then return nil end
        end
    end
    return text.table(rows)
end

function show(value, depth, indent)
    if type(value) == "string" and depth > 0 then return '"' .. text.printable(value) .. '"' end
    if value ~= value then return "NaN" end
    if has_own_form(value) then return (tostring(value):gsub("\n", "\n" .. indent)) end
    if depth >= DEEPEST then return next(value) == nil and "{}" or "{...}" end
    local keys, parts, inner = ordered_keys(value), {}, indent .. "  "
    local records = depth == 0 and #keys > 1 and #keys == rawlen(value) and show_records(value)
    if records then return records end
    for k, at in ipairs(text.ends(#keys, MOST_ENTRIES)) do
        local key = keys[at]
        local label = key == at and ""
            or type(key) == "string" and key:find("^[%a_][%w_]*$") and key .. " = "
            or ("[%s] = "):format(show(key, DEEPEST, ""))
        parts[k] = at and label .. show(rawget(value, key), depth + 1, inner) or "..."
    end
    local line = #parts == 0 and "{}" or "{ " .. table.concat(parts, ", ") .. " }"
    if #indent + #line < text.screen_width() - 12 and not line:find("\n") then return line end
    if #keys == rawlen(value) and type(value[1]) == "number" then return text.wrap(line, inner) end
    return ("{\n%s%s\n%s}"):format(inner, table.concat(parts, ",\n" .. inner), indent)
end

---@return string
return function(value) return show(value, 0, "") end
