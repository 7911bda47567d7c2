---Rules of arithmetic that several layers share.
local core = require "nadir.core"

local M = {}

-- Two values are the same within this many times their noise, or this share of their size.
local SAME_IN_NOISE, SAME_SHARE = 1e3, 1e-9
local GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

---Whether a number is finite, or every entry of a list or an array.
---@param values nadir.Numbers
---@return boolean
function M.are_finite(values) return core.sum(core.elementwise.mul(values, 0)) == 0 end

---The greatest gap between two values of a function that count as the same.
---@param size number of the values
---@param noise? number their rounding error
---@return number
function M.same_within(size, noise) return SAME_SHARE * math.abs(size) + SAME_IN_NOISE * (noise or 0) end

---A share from 0 to 1 for each whole number. The shares are evenly spread, and follow no period.
---@generic T: nadir.Array|integer
---@param counts T
---@return T
function M.scatter(counts) return counts * GOLDEN_RATIO % 1 end

return M
