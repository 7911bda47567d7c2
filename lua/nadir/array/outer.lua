---nd.outer: the table of a function over all pairs, from one call on whole arrays wherever that gives the same.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local kind, peek = core.kind, core.peek

local WHO = "nd.outer"
-- A table with no more entries than this is made pair by pair, since checking it would take as long.
local FEW_PAIRS = 100
-- Functions of arrays and of numbers differ in their last bits. Cancellation can enlarge that to the second share of
-- an entry, but not beyond the first share of the greatest.
local LAST_BITS, AFTER_CANCELLING = 1e-14, 1e-6

local function as_vector(value, which)
    local vector = core.as_array(value, WHO)
    if vector.columns ~= 1 then
        errors.fail("%s: the %s argument must be a list, not %s", WHO, which, errors.describe(vector))
    end
    return vector
end

local function entry_of(f, a, b)
    local value = f(a, b)
    if kind(value) ~= "number" then
        errors.fail("%s: the function must give a number for each pair, but gave %s", WHO, errors.describe(value))
    end
    return value
end

---@return nadir.Array
local function pair_by_pair(f, a, b)
    local entries, rows = core.fill(0, 0, #a * #b), #a
    for j, second in ipairs(b) do
        for i, first in ipairs(a) do
            entries[i + (j - 1) * rows] = entry_of(f, first, second)
        end
    end
    return core.slice(entries, 0, rows, #b)
end

---An array is never == to anything, and Lua cannot report that. So the table's borders are tried as single pairs, which
---hold each entry and the usual differences; and so is a pair of equals in each column.
---@param entries nadir.Array the table, in storage order
local function agrees_with_pairs(entries, f, a, b)
    local rows, columns, row_of, worst, greatest = #a, #b, {}, 0, 0
    local function agrees(i, j)
        local whole, single = peek(entries[i + (j - 1) * rows]), peek(entry_of(f, a[i], b[j]))
        local gap, size = math.abs(whole - single), math.abs(single)
        if not (size < math.huge) then return whole == single or whole ~= whole and single ~= single end
        worst, greatest = math.max(worst, gap), math.max(greatest, size)
        return gap <= AFTER_CANCELLING * size
    end
    for i = 1, rows do
        if not (agrees(i, 1) and agrees(i, columns)) then return false end
        local value = peek(a[i])
        if value == value then row_of[value] = i end
    end
    for j = 1, columns do
        if not (agrees(1, j) and agrees(row_of[peek(b[j])] or rows, j)) then return false end
    end
    return worst <= LAST_BITS * greatest
end

---@param f? fun(a: any, b: any): any by default the product
---@return nadir.Array
return function(a, b, f)
    a, b = as_vector(a, "first"), as_vector(b, "second")
    local rows, columns = a.rows, b.rows
    local down, across = core.slice(a, 0, rows, 1), core.slice(b, 0, 1, columns)
    if f == nil then return down * across end
    errors.check(WHO, "the third argument", f, errors.rules.call)
    a, b = core.slice(a, 0, rows), core.slice(b, 0, columns)
    if rows * columns > FEW_PAIRS then
        local works, whole = pcall(f, down, across)
        if works and kind(whole) == "matrix" and whole.rows == rows and whole.columns == columns then
            if agrees_with_pairs(core.slice(whole, 0, rows * columns), f, a, b) then return whole end
        end
    end
    return pair_by_pair(f, core.unpack(a, 0, rows), core.unpack(b, 0, columns))
end
