---Constraints by an augmented Lagrangian (Rockafellar 1973), around any minimizer and from plain calls alone. It shares
---nothing with the interior-point method, which it is there to check.
local array = require "nadir.array"
local random = require "nadir.array.random"

-- A function's unit is how much it changes over a few moves of this share of each parameter.
local MOVE, MOVES = 0.05, 4
-- The penalty grows unless a round cuts the violation to this share.
local FIRST_PENALTY, GROWTH, GREATEST_PENALTY, ENOUGH = 10, 10, 1e9, 0.25
-- In units: a violation at which the rounds end, one that counts as none, and one that shows a flight from them all.
local SETTLED, FEASIBLE, FLOWN, MOST_ROUNDS = 1e-9, 1e-6, 1e3, 30

---@param task nadir.Task
---@return number unit of the objective
---@return nadir.Array units of the constraints
local function measure_units(task, around)
    local session <close> = task:open { at = around }
    local z, rng = session:variables(), random.rng(0)
    local function both(theta) return array.concat(task:minimised(theta), task.constraints.f(theta)) end
    local here, units = both(around), 0
    for _ = 1, MOVES do
        local change = both(session:parameters(z + MOVE * array.where(z, z, 1) * rng:uniform(#z, -1, 1))) - here
        units = array.max(units, array.where(array.isfinite(change), array.abs(change) / MOVE, 0))
    end
    units = array.where(units, units, 1)
    return units[1], units[array.linspace(2, #units, #units - 1)]
end

---@param task nadir.Task
---@param start nadir.Array
---@param around nadir.Array where to measure the units
---@param minimise fun(f: function, start: nadir.Array): nadir.Array
---@return nadir.Array theta
---@return number|nil slack how much its violations may be worth in the value; nil where it is not feasible
return function(task, start, around, minimise)
    local constraints, unit, units = task.constraints, measure_units(task, around)
    ---@cast constraints nadir.Constraints
    local multipliers, penalty, theta, last = 0 * units, FIRST_PENALTY, start, math.huge
    local function misses(at) return constraints:violations(constraints.f(at) / units - multipliers / penalty) end
    local function lagrangian(at) return task:minimised(at) / unit + penalty / 2 * array.sum(misses(at) ^ 2) end
    local farthest = FLOWN * math.max(array.max(array.abs(misses(start))), 1)
    for _ = 1, MOST_ROUNDS do
        local reached = minimise(lagrangian, theta)
        local updated = -penalty * misses(reached)
        local violation = array.max(array.abs(updated - multipliers)) / penalty
        if violation < farthest then
            theta, multipliers = reached, updated
        end
        if violation <= SETTLED then break end
        if not (violation < ENOUGH * last and violation < farthest) then
            penalty = math.min(GROWTH * penalty, GREATEST_PENALTY)
        end
        last = violation < farthest and violation or last
    end
    local violations = array.abs(constraints:violations(constraints.f(theta) / units))
    return theta,
        array.max(violations) <= FEASIBLE and unit * array.sum((1 + 2 * array.abs(multipliers)) * violations) or nil
end
