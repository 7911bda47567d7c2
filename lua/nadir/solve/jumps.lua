---Whether jumps of the value or the slope, from row to row, void standard errors that rest on the curvature.
local array = require "nadir.array"
local core = require "nadir.core"
local numbers = require "nadir.base.numbers"

local M = {}

-- Jumps from row to row show along most axes, so a few are enough.
local MOST_AXES = 6

M.WHY =
    "the value or its slope jumps from row to row within a few standard errors, as in a truncated loss, and the \z
    curvature misses that, so standard errors do not apply; use nd.bootstrap, or a loss with a continuous slope"

---@param session nadir.Session at the optimum
---@param steps nadir.Array in the search variables, a column for each axis, one standard error long
---@param curvatures nadir.Array of the minimised value along each; an axis with 0 is passed over
---@return boolean
function M.along(session, steps, curvatures)
    local tested = math.min(steps.columns, MOST_AXES)
    for k = 1, tested do
        local axis = k * steps.columns // tested
        local step = core.slice(steps, (axis - 1) * steps.rows, steps.rows)
        if curvatures[axis] > 0 and session:jumps(step, curvatures[axis]) then return true end
    end
    return false
end

---The same for a sparse fit, whose axes are not formed: along one scattered direction.
---@param session nadir.Session
---@param curvature number along a standard error
---@return boolean
function M.anywhere(session, curvature)
    local step = numbers.scatter(core.fill(1, 1, #session:variables())) - 0.5
    local own = array.sum(step * session:product(step))
    return own > 0 and session:jumps(step * math.sqrt(curvature / own), curvature)
end

return M
