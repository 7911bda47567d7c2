---What a cell of delimited text looks like, before the file's conventions are known.
local core = require "nadir.core"

local M = {}

---@class nadir.Record
---@field line integer
---@field last_line integer
---@field quoted table<integer, boolean> by cell
---@field broken? boolean a quote is out of place, so its cells are unknown
---@field [integer] string

---@param words string parted by spaces
---@return table<string, boolean>
function M.set_of(words)
    local set = {}
    for word in words:gmatch("[^ ]+") do
        set[word] = true
    end
    return set
end

---The usual spellings of a missing value.
M.MISSING = {}
local is_missing = { [""] = true }
local SPELLINGS =
    "NA N/A n/a na Na N.A. n.a. NaN nan NAN -nan -NaN NULL null Null None none <NA> #N/A #NA . - -- ? \z
    missing \u{2013} \u{2014}"
for spelling in SPELLINGS:gmatch("[^ ]+") do
    M.MISSING[#M.MISSING + 1], is_missing[spelling] = spelling, true
end

---@param cell string
---@return boolean
function M.is_numeric(cell) return (core.parse_number(cell, ".", ",") or core.parse_number(cell, ",", ".")) ~= nil end

---Neither a number nor missing.
---@param cell? string
---@return boolean
function M.is_word(cell) return cell ~= nil and not is_missing[cell] and not M.is_numeric(cell) end

---What S1 and S22 have in common, or two dates; nil for a cell without digits.
---@param cell string
---@return string|nil
function M.series_of(cell) return cell:find("%d") and (cell:gsub("%d+", "0")) or nil end

---@param record any[]
---@param test fun(cell: any): any
---@return integer
function M.count(record, test)
    local count = 0
    for _, cell in ipairs(record) do
        count = count + (test(cell) and 1 or 0)
    end
    return count
end

local function is_filled(cell) return cell ~= "" end

function M.filled(record) return M.count(record, is_filled) end
function M.numbers(record) return M.count(record, M.is_numeric) end

---The number of fields, less the empty ones at the end.
---@param record string[]
---@return integer
function M.reach(record)
    local last = #record
    while last > 0 and record[last] == "" do
        last = last - 1
    end
    return last
end

return M
