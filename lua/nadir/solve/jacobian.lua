---Confirms a Jacobian that came from differences along the parameters. Where those are nearly collinear or far from
---zero, two lengths of step can share one error. Along the axes A of J'J nothing cancels, and J A is orthonormal.
local array = require "nadir.array"
local core = require "nadir.core"

-- Steps, in standard errors: the first suit noisy residuals, and the last an axis along which the model bends.
local STEPS = { 1e-2, 1e-1, 1e-3, 1e-5, 1e-7 }
-- How far an entry of A'J'J A may be from the identity's; a standard error is then within half of this.
local TOLERANCE = 4e-3

---The slope of the residuals along an axis, by the step that gives it most nearly a length of 1. Where a bound is in
---the way, that side stays at the point.
---@param session nadir.Session
---@param layout nadir.Layout
local function slope_along(session, layout, axis, unit)
    local z, lower, upper = session:variables(), layout:edges()
    local function reach(step)
        local theta = session:parameters(z + step * axis)
        return array.sum(array.less(theta, lower) + array.less(upper, theta)) == 0 and step or 0
    end
    local best, least = nil, math.huge
    for _, share in ipairs(STEPS) do
        local ahead, back = reach(share * unit), reach(-share * unit)
        local slope = (session:residuals(z + ahead * axis) - session:residuals(z + back * axis)) / (ahead - back)
        local miss = math.abs(array.sum(slope ^ 2) - 1)
        if miss < least then
            best, least = slope, miss
        end
        if least < TOLERANCE / 10 then break end
    end
    return best
end

---@param session nadir.Session
---@param layout nadir.Layout
---@param axes nadir.Array in the search variables
---@param unit number the size of a residual
---@return boolean
return function(session, layout, axes, unit)
    local slopes = {}
    for k = 1, axes.columns do
        slopes[k] = slope_along(session, layout, axes:column(k), unit)
        if not slopes[k] then return false end
    end
    local seen = core.slice(core.join(slopes, "a Jacobian"), 0, #slopes[1], #slopes)
    return array.max(array.abs(core.cross(seen, seen) - array.identity(#slopes))) <= TOLERANCE
end
