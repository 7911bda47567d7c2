---Errors in x. Each point's residual is its signed distance from the curve, with x and y in units of their errors.
---The nearest points are found afresh for any parameters, all at once, so the work is linear in their number.
local accuracy = require "nadir.model.accuracy"
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local numbers = require "nadir.base.numbers"

local abs, less, where = array.abs, array.less, array.where

local M = {}

-- The curve's slope comes from differences over this share of the error in x, and at least this share of x. A distance
-- is least at the nearest point, so it has only the square of the slope's error.
local DIFFERENCE, LEAST_DIFFERENCE = 1e-4, 2 ^ -40
-- A point has arrived when Newton's step is below this, in errors. Below the second, rounding hides the step's gain.
local ARRIVED, SHORT = 1e-9, 1e-6
local MOST_STEPS = 100
-- Newton's curvature is kept above this share of Gauss's.
local LEAST_CURVATURE = 0.01
-- A point whose distance still falls at this rate along the curve has met the end of the model's domain.
local BLOCKED = 1e-3
-- Predictions at an unmoved x are the same within this share of the largest, or this many tolerances of an ODE.
local SAME, TOLERANCES = 1e-9, 100

---@class nadir.Orthogonal
---@field task nadir.Task
---@field x nadir.Array stacked as y is
---@field sigma_x nadir.Array
---@field predict fun(theta: nadir.Array, x: any): nadir.Array the stacked predictions
---@field shaped fun(x: nadir.Array): any stacked x as the model takes it
---@field latest? { theta: nadir.Array, foot: nadir.Foot } for the Jacobian, which mostly follows the distances
local Orthogonal = {}
Orthogonal.__index = Orthogonal

---@class nadir.Foot
---@field shift nadir.Array of x, in its errors
---@field misfit nadir.Array of the curve there, in the errors of y
---@field slope nadir.Array of the misfit along the shift

function Orthogonal:misfit_at(theta, x) return (self.predict(theta, self.shaped(x)) - self.task.y) / self.task.sigma end

---The first and second derivatives of the misfit along the shift; one-sided at the end of the model's domain.
function Orthogonal:bend(theta, shift, misfit)
    local x = self.x + self.sigma_x * shift
    local reach = where(self.sigma_x, array.max(DIFFERENCE * self.sigma_x, LEAST_DIFFERENCE * abs(x)), 0)
    local step = ((x + reach) - x) / self.sigma_x
    local ahead = (self:misfit_at(theta, x + reach) - misfit) / step
    local behind = (misfit - self:misfit_at(theta, x - reach)) / step
    local function finite_or(value, otherwise) return where(array.isfinite(value), value, otherwise) end
    return finite_or((ahead + behind) / 2, finite_or(ahead, finite_or(behind, 0))),
        finite_or((ahead - behind) / step, 0)
end

---Minimises misfit² + shift² for each point, by Newton's method from its measured x with a trust radius of its own.
---@return nadir.Foot
function Orthogonal:nearest(theta)
    local shift, misfit = array.zeros(#self.x), self:misfit_at(theta, self.x)
    local radius, slope, bend = abs(misfit), self:bend(theta, shift, misfit)
    for _ = 1, MOST_STEPS do
        local gauss, gradient = 1 + slope ^ 2, misfit * slope + shift
        local newton = gauss + misfit * bend
        local step = -gradient / array.max(newton, LEAST_CURVATURE * gauss)
        -- Right under a peak the gradient vanishes, though both flanks are nearer.
        step = where(less(newton, 0) * array.equal(step, 0), radius, step)
        step = array.max(array.min(step, radius), -radius)
        local length = abs(step) * array.sqrt(gauss)
        local moves = less(ARRIVED, length)
        if core.sum(moves) == 0 then break end
        local trial = shift + where(moves, step, 0)
        local there = self:misfit_at(theta, self.x + self.sigma_x * trial)
        local gains = less(there ^ 2 + trial ^ 2, misfit ^ 2 + shift ^ 2)
        local is_short = less(length, SHORT) * less(abs(there - misfit), 2 * SHORT)
        local is_taken = moves * array.max(gains, is_short)
        shift, misfit = where(is_taken, trial, shift), where(is_taken, there, misfit)
        radius = where(gains * (1 - is_short), radius, abs(step) / 4)
        if core.sum(is_taken) > 0 then
            slope, bend = self:bend(theta, shift, misfit)
        end
    end
    return { shift = shift, misfit = misfit, slope = slope }
end

---@param theta nadir.Array
---@return nadir.Array
function Orthogonal:distances(theta)
    local is_recorded = core.varies(theta)
    if is_recorded then core.abandon("the nearest points under `sigma_x` are found by iteration") end
    local foot = self:nearest(theta)
    self.latest = not is_recorded and { theta = theta:copy(), foot = foot } or nil
    return array.sign(foot.misfit - foot.slope * foot.shift) * array.sqrt(foot.misfit ^ 2 + foot.shift ^ 2)
end

---The distances' slopes are those of the misfits at the nearest points, held still, times a cosine for each.
---@param theta nadir.Array
---@return any x of those points, as the model takes it
---@return nadir.Array cosines
---@return nadir.Array distances
function Orthogonal:projection(theta)
    local latest = self.latest
    local foot = latest and core.sum(array.not_equal(latest.theta, theta)) == 0 and latest.foot
        or self:nearest(theta)
    local distance, secant = array.sqrt(foot.misfit ^ 2 + foot.shift ^ 2), array.sqrt(1 + foot.slope ^ 2)
    local is_blocked = less(BLOCKED * (distance + BLOCKED) * secant, abs(foot.misfit * foot.slope + foot.shift))
    local side = array.sign(foot.misfit - foot.slope * foot.shift)
    return self.shaped(self.x + self.sigma_x * foot.shift),
        where(is_blocked, side * foot.misfit / distance, 1 / secant),
        side * distance
end

---The Jacobian of the predictions at some x, and whether it is exact.
---@param theta nadir.Array
---@return nadir.Array
---@return boolean
function Orthogonal:model_jacobian(theta, x)
    local lower, upper = self.task.layout:box_around(theta)
    local session <close> = core.session {
        f = function(at) return self.predict(at, x) end,
        residuals = true,
        start = theta,
        blocks = { "free", #theta },
        lower = lower,
        upper = upper,
    }
    session:value()
    session:record(1)
    local jacobian, differenced = session:jacobian()
    return jacobian, not differenced
end

---Refuses a model in which moving one x moves the prediction at another.
---@param theta nadir.Array
function Orthogonal:check_pointwise(theta)
    accuracy.loosest = 0
    local here, half =
        self.predict(theta, self.shaped(self.x)), less(numbers.scatter(core.fill(1, 1, #self.x)), 0.5)
    local size = array.max(where(array.isfinite(here), abs(here), 0))
    for _, is_moved in ipairs { half, 1 - half } do
        local gap = abs(self.predict(theta, self.shaped(self.x + is_moved * self.sigma_x / 2)) - here)
        if core.sum((1 - is_moved) * less(math.max(SAME, TOLERANCES * accuracy.loosest) * size, gap)) > 0 then
            errors.fail(
                "%s: `sigma_x` needs a model whose value at one x does not depend on the others",
                self.task.who
            )
        end
    end
end

---@param task nadir.Task of a curve with `sigma_x`
---@param predict fun(theta: nadir.Array, x: any): nadir.Array
---@return nadir.Orthogonal
function M.new(task, predict)
    local stack, given = task.stack, task.x ---@cast stack nadir.Stack
    if stack.has_sets and not stack:is_covered_by(given) then
        errors.fail("%s: `sigma_x` needs an x of its own for each data set, in the shape of y", task.who)
    end
    local pieces = stack:split(given, task.who .. ": with `sigma_x`, x")
    for k, set in ipairs(stack.sets) do
        if set.is_complex then errors.fail("%s: `sigma_x` does not go with complex y", task.who) end
        if core.kind(pieces[k]) ~= "vector" then
            errors.fail(
                "%s: `sigma_x` needs x to be a list of numbers, not %s",
                task.who,
                errors.describe(pieces[k])
            )
        end
    end
    return setmetatable({
        task = task,
        x = core.plain(core.join(pieces, task.who), task.who),
        sigma_x = task.sigma_x,
        predict = predict,
        shaped = function(x) return stack:shape(x) end,
    }, Orthogonal)
end

return M
