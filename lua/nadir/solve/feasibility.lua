---The search for a point that meets the constraints: least squares on their violations, each in its natural unit.
local array = require "nadir.array"
local findings = require "nadir.result.findings"
local kinds = require "nadir.model.kinds"
local random = require "nadir.array.random"
local strategy = require "nadir.solve.strategy"
local tasks = require "nadir.model.task"

local M = {}

-- In allowances: a violation that no move within the tolerance explains.
local BEYOND_DOUBT = 1e5
-- A constraint is part of a conflict if it has this share of the greatest violation.
local INVOLVED = 1e-4
-- Before a conflict is believed, so many scattered starts must meet one too, if there are few variables.
local SCATTERED_STARTS, FEW_VARIABLES = 8, 100
-- A first turn, without a verdict, nearly always finds a feasible point.
local FIRST_TURN = 200
local LAST_BITS = 1e-11

---@class nadir.Approach
---@field theta nadir.Array
---@field distance number the sum of squares
---@field broken integer[] the constraints that are violated
---@field is_nearest boolean no point nearby does better
---@field is_conflict boolean and those are broken beyond doubt
---@field bounds? integer[] the parameters that rest on theirs

---@param task nadir.Task
---@param session nadir.Session it moves to the point
---@return nadir.Array violations in allowances
---@return nadir.Array violations in natural units
local function violations_at(task, session, theta)
    if theta then session:move(theta) end
    local values, units, allowances = session:survey()
    local violations = array.abs(task.constraints:violations(values))
    violations = array.where(array.isfinite(values), violations, math.huge)
    return violations / allowances, violations / units
end

---The constraints that the session's point breaks.
---@param task nadir.Task
---@param session nadir.Session
---@return integer[]
function M.broken(task, session) return findings.positions(1 - array.less_equal(violations_at(task, session), 1)) end

---Far out, x - y = 1 is lost in the last bits of x and y. This asks whether those could explain each violation.
---@param task nadir.Task
---@param theta nadir.Array
---@return boolean
function M.holds_within_rounding(task, theta)
    local constraints = task.constraints --[[@as nadir.Constraints]]
    local values = constraints.f(theta)
    local change = constraints.f(theta * (1 + LAST_BITS * random.rng(0):normal(#theta))) - values
    return array.sum(array.less(array.abs(change), array.abs(constraints:violations(values)))) == 0
end

---@param task nadir.Task
---@param session nadir.Session it is left at the point that was reached
---@param from nadir.Array
---@param units nadir.Array
---@param margin number by which inequalities should hold, in those
---@return nadir.Approach
local function approach(task, session, from, units, margin)
    local constraints, layout = task.constraints, task.layout
    ---@cast constraints nadir.Constraints
    local margins = margin * (1 - constraints.equalities)
    local inner = tasks.new(
        task.who,
        kinds.least_squares,
        function(p) return constraints:violations(constraints.f(layout:flatten(p, task.who)) / units - margins) end,
        layout:restart(layout.start),
        { differentiation = task.options.differentiation }
    )
    inner.store = false
    local own <close> = inner:open { at = from, max_time = session:time_left() }
    local finite, replaying = inner:begin(own)
    local search, outcome = strategy.new(inner, own, replaying), nil
    if finite then search:run((search:sparse_routes() or search:routes())[1][1], {}, FIRST_TURN) end
    local excess, sizes = violations_at(task, session, (own:state()))
    if finite and array.max(excess) > 1 then
        outcome = search:solve()
        excess, sizes = violations_at(task, session, (own:state()))
    end
    local is_final = outcome
        and (
            outcome.status == "converged"
            or outcome.status == "no_finite_optimum"
            or outcome.status == "flat" and not outcome.marks.plateau and not outcome.better
        )
    local is_broken = (1 - array.less_equal(excess, 1)) * (1 - array.less(sizes, INVOLVED * array.max(sizes)))
    local theta, distance = own:state()
    return {
        theta = theta,
        distance = finite and distance or math.huge,
        broken = findings.positions(is_broken),
        is_nearest = is_final or false,
        is_conflict = is_final and array.max(excess) > BEYOND_DOUBT or false,
        bounds = outcome and outcome.marks.bound,
    }
end

---Moves the session to a point that meets the constraints, or else to the nearest to that which was found.
---@param task nadir.Task
---@param session nadir.Session
---@param starts nadir.Array[] to try in turn, before scattered ones
---@param margin? number
---@return nadir.Approach
function M.restore(task, session, starts, margin)
    -- Where a search has flown, the units would make any violation look small.
    session:move(task.layout.start)
    local units, z, rng, best =
        select(2, session:survey()), session:variables(), random.rng(task.options.seed or 0), nil
    for k = 1, #starts + (#z <= FEW_VARIABLES and SCATTERED_STARTS or 0) do
        local from = starts[k]
            or session:parameters(z + array.max(array.abs(z), 1) * rng:normal(#z) * (k - #starts) / 2)
        local found = approach(task, session, from, units, margin or 0)
        if #found.broken == 0 then return found end
        best = best and not (found.distance < best.distance * (1 - INVOLVED)) and best or found
        if not session:spend() then break end
    end
    ---@cast best nadir.Approach
    session:move(best.theta)
    return best
end

return M
