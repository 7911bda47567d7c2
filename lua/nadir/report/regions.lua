---Where a picture's plane breaks the constraints.
local array = require "nadir.array"
local core = require "nadir.core"

local M = {}

-- The region is drawn in so many upright strips, each sampled at so many heights, whose ends are then halved in.
local STRIPS, SAMPLES, HALVINGS = 240, 40, 5
local MOST_CURVES = 8

---The height between two at which `is_outside` changes.
local function edge_between(is_outside, x, below, above)
    local starts_outside = is_outside(x, below)
    for _ = 1, HALVINGS do
        local middle = (below + above) / 2
        if is_outside(x, middle) == starts_outside then
            below = middle
        else
            above = middle
        end
    end
    return (below + above) / 2
end

---Boxes that cover the points which break an inequality.
---@param constraints nadir.Constraints
---@param place fun(x: number, y: number): nadir.Array the parameters at a point
---@param xrange number[]
---@param yrange number[]
---@return nadir.Series
function M.infeasible(constraints, place, xrange, yrange)
    local function is_outside(x, y)
        local values = array.where(constraints.equalities, 0, constraints.f(place(x, y)))
        return array.min(array.less_equal(0, values)) == 0
    end
    local width, heights = (xrange[2] - xrange[1]) / STRIPS, array.linspace(yrange[1], yrange[2], SAMPLES)
    local boxes =
        { style = "boxes", x = {}, y = {}, upper = {}, width = width, label = "infeasible", colour = "pale" }
    for strip = 1, array.min(constraints.equalities) == 0 and STRIPS or 0 do
        local x, from = xrange[1] + (strip - 0.5) * width, nil
        for k = 1, SAMPLES + 1 do
            if (k <= SAMPLES and is_outside(x, heights[k])) ~= (from ~= nil) then
                local edge = k == 1 and yrange[1]
                    or k > SAMPLES and yrange[2]
                    or edge_between(is_outside, x, heights[k - 1], heights[k])
                if from then
                    local count = #boxes.x + 1
                    boxes.x[count], boxes.y[count], boxes.upper[count] = x, from, edge
                end
                from = not from and edge or nil
            end
        end
    end
    return boxes
end

---A grid with the level 0 for each equality that holds somewhere on it.
---@param constraints nadir.Constraints
---@param place fun(x: number, y: number): nadir.Array
---@param xs nadir.Array
---@param ys nadir.Array
---@return nadir.Grid[]
function M.equalities(constraints, place, xs, ys)
    local positions, rows, curves = core.which(constraints.equalities), {}, {}
    if #positions == 0 then return curves end
    local first = constraints.f(place(xs[1], ys[1]))[positions]
    positions =
        positions[core.which(1 - array.equal(first, constraints.f(place(xs[#xs], ys[#ys // 3]))[positions]))]
    positions = #positions > MOST_CURVES and positions[array.linspace(1, MOST_CURVES, MOST_CURVES)] or positions
    for k = 1, #positions > 0 and #xs * #ys or 0 do
        rows[k] = constraints.f(place(xs[(k - 1) % #xs + 1], ys[(k - 1) // #xs + 1]))[positions]
    end
    local values = rows[1] and array.array(rows)
    for k = 1, #positions do
        local z = core.slice(values:column(k), 0, #xs, #ys)
        if array.min(z) < 0 and array.max(z) > 0 then
            curves[#curves + 1] = { x = xs, y = ys, z = z, levels = { 0 } }
        end
    end
    return curves
end

return M
