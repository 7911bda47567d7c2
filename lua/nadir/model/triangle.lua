---The free entries of a symmetric matrix: its lower triangle, column by column.
local core = require "nadir.core"

local M = {}

local WHO = "a covariance"

---@class nadir.Triangle
---@field side integer
---@field row integer[] of each entry
---@field column integer[]
---@field diagonal integer[] the entries that are on it
---@field copies nadir.Array how often each entry stands in the matrix
---@field stored_at nadir.Array each entry's place in the matrix's storage
---@field entry_at nadir.Array and the entry at each place
local Triangle = {}
Triangle.__index = Triangle

---@param side integer
---@return nadir.Triangle
function M.new(side)
    local row, column, diagonal, copies, stored_at, entry_at = {}, {}, {}, {}, {}, core.fill(0, 0, side * side)
    for j = 1, side do
        diagonal[j] = #row + 1
        for i = j, side do
            local k = #row + 1
            row[k], column[k], copies[k], stored_at[k] = i, j, i == j and 1 or 2, i + (j - 1) * side
            entry_at[i + (j - 1) * side], entry_at[j + (i - 1) * side] = k, k
        end
    end
    return setmetatable({
        side = side,
        row = row,
        column = column,
        diagonal = diagonal,
        copies = core.as_array(copies, WHO),
        stored_at = core.as_array(stored_at, WHO),
        entry_at = entry_at,
    }, Triangle)
end

---@param matrix nadir.Array
---@return nadir.Array
function Triangle:pack(matrix) return core.slice(matrix, 0, #self.entry_at)[self.stored_at] end

---The slopes in the free entries, from those in every entry of the matrix.
---@param slopes nadir.Array
---@return nadir.Array
function Triangle:pack_gradient(slopes)
    return core.group_sum(core.slice(slopes, 0, #self.entry_at), self.entry_at, #self.row)
end

---@param entries nadir.Array
---@return nadir.Array
function Triangle:unpack(entries) return core.slice(entries[self.entry_at], 0, self.side, self.side) end

---How far the entries of a covariance can all move at once. With d the deviations of each variable given the others,
---x'Sx is at least each (d x)², and a change under d d' / side² moves it by less.
---@param entries nadir.Array
---@return nadir.Array
function Triangle:room(entries)
    local precisions = self:pack(core.inverse_transposed(self:unpack(entries), WHO))[self.diagonal]
    local deviations = precisions ^ -0.5 / self.side
    return deviations[self.row] * deviations[self.column]
end

return M
