---Tells identifiers from numbers, where reading them as numbers would lose digits or make two of them one.
local M = {}

local LONGEST_EXACT = 15

---The cells that were read as numbers, and those numbers; or nil, unless all have this form.
local function all_like(pattern, column, texts)
    local cells, values = {}, {}
    for i, value in ipairs(column.values:tolist()) do
        if value == value then
            if not texts[i]:find(pattern) then return nil end
            cells[#cells + 1], values[#values + 1] = texts[i], value
        end
    end
    return cells, values
end

---Leading zeros within quotes, or digits past a double's reach.
local function loses_digits(column, texts)
    local cells, values = all_like("^ *%-?%d+ *$", column, texts)
    for k, cell in ipairs(cells or {}) do
        local digits = cell:match("%d+")
        local is_long = #digits > LONGEST_EXACT and digits:find("[1-9]", LONGEST_EXACT + 1)
        if digits:find("^0%d") or is_long and ("%.0f"):format(math.abs(assert(values)[k])) ~= digits then
            return true
        end
    end
    return false
end

---The first two spellings of one number, among the cells of the form `among`.
local function two_spellings(among, cells, values)
    local spellings = {}
    for k, cell in ipairs(cells or {}) do
        if cell:find(among) then
            spellings[values[k]] = spellings[values[k]] or cell
            if spellings[values[k]] ~= cell then return spellings[values[k]], cell end
        end
    end
end

---Whether a column of digits is surely one of identifiers, as with "007", or with both 02134 and 2134.
---@param column table from reader:numbers
---@param texts string[]
---@return boolean
function M.are_identifiers(column, texts)
    return column.codes > 0 and loses_digits(column, texts)
        or column.padded > 0 and two_spellings("", all_like("^%d+$", column, texts)) ~= nil
end

---Two cells such as 1.1 and 1.10, in a column that could all be numbered items, as one with 1.05 or 2 could not.
---@param column table
---@param texts string[]
---@return string|nil
---@return string|nil
function M.items_in_doubt(column, texts)
    if column.has_items == 0 then return nil end
    return two_spellings("%.10?$", all_like("^%d+%.[1-9]%d*$", column, texts))
end

return M
