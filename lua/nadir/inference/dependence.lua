---Which values of a function depend on some parameters. A slope of 0 does not show that one does not: τ² has it at 0.
local array = require "nadir.array"
local core = require "nadir.core"
local numbers = require "nadir.base.numbers"
local slopes = require "nadir.model.slopes"

-- Moves, as multiples of a parameter's size. An estimate of 0 says nothing of its units, so they range widely.
local MOVES = { 1e-3, 1, 1e3, 1e9 }

---Points inside the domain where only the marked parameters have moved. They move together, since a product of two
---zeros changes with neither alone.
---@param layout nadir.Layout
---@return nadir.Array[]
local function moved_points(layout, theta, marked)
    local lower, upper = layout:edges()
    -- Each parameter has its own share of a move, so that no difference of two stays level.
    local shares = marked * (0.25 + numbers.scatter(core.fill(1, 1, #theta)) / 2)
    local size = array.max(array.abs(theta), array.abs(layout.start))
    local upwards = array.less_equal(theta - lower, upper - theta)
    local points = {}
    for _, move in ipairs(MOVES) do
        local length = move * array.where(size, size, 1)
        local up, down = array.min(length, upper - theta), -array.min(length, theta - lower)
        points[#points + 1] = theta + shares * array.where(upwards, up, down)
        points[#points + 1] = theta + shares * array.where(upwards, down, up)
    end
    return points
end

---Not 0 for each entry of g that depends on a marked parameter, or that exists nowhere else along them.
---@param g function of the parameters
---@param layout nadir.Layout
---@param theta nadir.Array
---@param jacobian nadir.Array of g at theta
---@param marked nadir.Array
---@return nadir.Array
return function(g, layout, theta, jacobian, marked)
    local depends = array.dot(slopes.mapped(jacobian, function(v) return array.abs(array.sign(v)) end), marked)
    if array.sum(marked) == 0 then return depends end
    local function values_at(point)
        local values = g(layout:shape(point))
        return core.join(type(values) == "table" and values or { values }, "fit:delta")
    end
    local here, compared = values_at(theta), 0
    for _, point in ipairs(moved_points(layout, theta, marked)) do
        local has_moved = array.sum(array.not_equal(point, theta)) > 0
        local exists, there = pcall(values_at, point)
        if has_moved and exists and #there == #here then
            local finite = array.isfinite(there)
            depends, compared = depends + finite * array.not_equal(there, here), compared + finite
        end
    end
    return depends + array.equal(compared, 0)
end
