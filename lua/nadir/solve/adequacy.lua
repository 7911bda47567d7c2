---Whether the approximation of a marginal likelihood moves the estimates. A better one differs from it by a correction,
---whose slope along each axis of the covariance is the move along that axis, in standard errors.
local array = require "nadir.array"
local core = require "nadir.core"
local effects = require "nadir.result.effects"
local findings = require "nadir.result.findings"
local results = require "nadir.result"
local solver_options = require "nadir.solve.options"
local text = require "nadir.base.text"

local NAN = 0 / 0
-- In standard errors: a bias that takes a 95% interval to 94%; and the step of a difference.
local SIZEABLE, STEP = 0.3, 0.1
-- A smaller correction of the log-likelihood is noise, as in a linear model.
local EXACT = 1e-6
-- The points that check Laplace's approximation, by the size of a block; and how many times more check a quadrature.
local CHECKING_POINTS, FINER = { 11, 7, 5 }, 1.5
local ADVISED_POINTS, MOST_POINTS = { 25, 15, 9 }, solver_options.MOST_POINTS
-- A quadrature is far from settled if a finer one changes the log-likelihood by this much.
local UNSETTLED = 0.1

---@param marginal nadir.Marginal
---@param points? integer of the better rule; without one, the next term of Laplace's series serves
local function correction(marginal, theta, points)
    local laplace = marginal:at(theta)
    if not laplace then return NAN end
    return points and laplace:value(points) - laplace:value(marginal.points) or laplace:next_term()
end

---A multiple of an axis that stays well inside the domains.
local function step_along(axis, below, above)
    local room = array.where(array.less(0, axis), above, below) / array.abs(axis)
    return math.min(STEP, array.min(array.where(axis, room, math.huge)) / 2)
end

---@param origin nadir.Origin
---@param marginal nadir.Marginal
---@return nadir.Array|nil moves of the estimates towards those of the better approximation; nil if there are none
local function find_moves(origin, marginal, points)
    local theta, axes = origin.theta, origin.spread.root --[[@as nadir.Array]]
    local here = correction(marginal, theta, points)
    if math.abs(here) < EXACT then return nil end
    local lower, upper = origin.layout:box_around(theta)
    local slopes = array.zeros(axes.columns)
    for k = 1, axes.columns do
        local step = step_along(axes:column(k), theta - lower, upper - theta)
        local slope = (correction(marginal, theta + step * axes:column(k), points) - here) / step
        if slope ~= slope then
            step = -step_along(-axes:column(k), theta - lower, upper - theta)
            slope = (correction(marginal, theta + step * axes:column(k), points) - here) / step
        end
        slopes[k] = slope
    end
    return core.dot(axes, -slopes)
end

---@param result nadir.Result
---@param marginal nadir.Marginal
---@param laplace nadir.Laplace
return function(result, marginal, laplace)
    local origin, se = results.origin(result), results.errors(result)
    if array.sum(array.isfinite(se)) == 0 then return end
    local size, is_separable = laplace:blocks()
    local points = is_separable and math.max(CHECKING_POINTS[size], math.ceil(FINER * marginal.points)) or nil
    local moves = find_moves(origin, marginal, points)
    if not moves then return end
    local method = effects.method(marginal.points)
    local advice = is_separable
            and marginal.points < MOST_POINTS
            and ("set quadrature = %d"):format(
                math.min(math.max(ADVISED_POINTS[size], 2 * marginal.points), MOST_POINTS)
            )
        or "measure the bias with nd.bootstrap and `simulate`"
    if array.sum(array.isnan(moves)) > 0 then
        local seen = "the random effects are so far from normal that %s could not be checked; %s"
        findings.add(result, "laplace_inaccurate", nil, seen, method, advice)
        return
    end
    local change = marginal.points > 1 and math.abs(correction(marginal, origin.theta, points)) or 0
    if change > UNSETTLED then
        local seen =
            "%s has not settled: a finer one changes the log-likelihood by %s, so this optimum may be one of \z
            its errors, as when a variance is really infinite; %s"
        return findings.add(result, "laplace_inaccurate", nil, seen, method, text.number(change, 2), advice)
    end
    local shares = array.where(array.less(0, se) * array.isfinite(se), array.abs(moves) / se, 0)
    local moved = findings.positions(array.less(SIZEABLE, shares))
    if #moved == 0 then return end
    local seen = "%s moves @ by %s %s standard errors; %s"
    local greatest = text.number(array.max(shares), 2)
    findings.add(
        result,
        "laplace_inaccurate",
        moved,
        seen,
        method,
        #moved > 1 and "up to" or "about",
        greatest,
        advice
    )
end
