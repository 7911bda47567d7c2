---The user's comparisons, which are NaN where an operand is missing. Those of nadir.array are always 0 or 1.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local compare = core.comparisons

local M = { less = compare.less, less_equal = compare.less_equal }

function M.greater(a, b) return compare.less(b, a) end
function M.greater_equal(a, b) return compare.less_equal(b, a) end

---@return boolean
function M.is_text(column) return type(column) == "table" and type(column[1]) == "string" end

local function mask_of(column, test)
    local mask = {}
    for i, cell in ipairs(column) do
        mask[i] = test(cell) and 1 or 0
    end
    return core.as_array(mask, "a column")
end

local function is_missing_text(cell) return cell == "" or cell == "NA" end

---@param column string[]
---@return nadir.Array
function M.missing_text(column) return mask_of(column, is_missing_text) end

---1 where a column of text holds `wanted`, and NaN where it is missing, unless a missing cell is what is wanted.
local function matches(column, wanted)
    local mask = mask_of(column, function(cell) return cell == wanted end)
    return is_missing_text(wanted) and mask or core.elementwise.where(M.missing_text(column), 0 / 0, mask)
end

---Extends a comparison of numbers to that of a column of text with a string.
local function with_text(comparison)
    return function(a, b)
        if type(a) == "string" then
            a, b = b, a
        end
        if type(b) == "string" and M.is_text(a) then return comparison(matches(a, b), 1) end
        return comparison(a, b)
    end
end

M.equal, M.not_equal = with_text(compare.equal), with_text(compare.not_equal)

---The positions where a mask is not 0. A missing entry is an error, since it is neither in nor out.
---@param who string
---@return nadir.Array
function M.positions(who, mask)
    mask = core.as_array(mask, who)
    local unknown = core.which(core.elementwise.not_equal(mask, mask))
    if #unknown > 0 then
        errors.fail(
            "%s: the mask is missing (NaN) in row %d; use nd.drop_missing, or nd.where(nd.isnan(mask), 0, mask)",
            who,
            (unknown[1] - 1) % mask.rows + 1
        )
    end
    return core.which(mask)
end

function M.which(mask) return M.positions("nd.which", mask) end

return M
