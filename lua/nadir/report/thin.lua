---Which rows of a long series make a visible difference. Positions are in cells, of about a pixel each.
local array = require "nadir.array"
local core = require "nadir.core"

local M = {}

-- More cells than any column has.
local COLUMN = 2 ^ 20

---The first point in each cell, so that no outlier is lost.
---@param x nadir.Array
---@param y nadir.Array
---@return nadir.Array rows by column, and rising in each
---@return nadir.Array is_on_previous 1 where the cell just below has a point too
function M.scatter(x, y)
    local cells = array.floor(x) * COLUMN + array.floor(y)
    local order = core.order(cells)
    local steps = array.concat(COLUMN, array.diff(cells[order]))
    local firsts = core.which(steps)
    return order[firsts], array.equal(steps[firsts], 1)
end

---Of each stretch within one column: its ends, and the rows with the least `lower` and the greatest `upper`. They ink
---what the whole line would (Jugel and others 2014, M4). The ends of a gap stay too.
---@param x nadir.Array
---@param lower nadir.Array
---@param upper nadir.Array
---@return nadir.Array rows
function M.line(x, lower, upper)
    local columns, lows, highs =
        array.where(array.isnan(lower), -math.huge, array.floor(x)):tolist(), lower:tolist(), upper:tolist()
    local is_kept, least, greatest = array.zeros(#x), 1, 1
    for row = 1, #columns do
        if lows[row] < lows[least] then least = row end
        if highs[row] > highs[greatest] then greatest = row end
        if columns[row + 1] ~= columns[row] then
            is_kept[least], is_kept[greatest], is_kept[row], is_kept[math.min(row + 1, #columns)] = 1, 1, 1, 1
            least, greatest = row + 1, row + 1
        end
    end
    if #x > 0 then is_kept[1] = 1 end
    return core.which(is_kept)
end

return M
