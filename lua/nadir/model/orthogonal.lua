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
-- Where the slopes to both sides differ by this share, a corner may lie between: the step is cut, up to so many times.
local CORNER, NARROWER, MOST_NARROWINGS = 0.01, 100, 4
-- The sides of a corner are read this far from it, in errors of x.
local BESIDE_A_CORNER = 1e-6
-- Other parts of the curve are sought at so many places on each side, so many times over, and first within so many
-- errors of x.
local SCAN_POINTS, MOST_SCANS, CLOSE_BY = 6, 4, 5
-- Newton's curvature is kept above this share of Gauss's.
local LEAST_CURVATURE = 0.01
-- A point whose distance still falls at this rate along the curve has met a corner, or the end of the model's domain.
local BLOCKED = 1e-3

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
---@field side? nadir.Array 1 for a point under the curve, and -1 for one over it

---@class nadir.Projection
---@field x any as the model takes it
---@field weights nadir.Array of the misfits' slopes there

local function finite_or(value, otherwise) return where(array.isfinite(value), value, otherwise) end

function Orthogonal:misfit_at(theta, x) return (self.predict(theta, self.shaped(x)) - self.task.y) / self.task.sigma end

---The misfit's slopes to either side of some shifts, and the length of their steps: about `reach`, in errors of x.
function Orthogonal:slopes(theta, shift, misfit, reach)
    local x = self.x + self.sigma_x * shift
    local move = where(self.sigma_x, array.max(reach * self.sigma_x, LEAST_DIFFERENCE * abs(x)), 0)
    local step = ((x + move) - x) / self.sigma_x
    return (self:misfit_at(theta, x + move) - misfit) / step,
        (misfit - self:misfit_at(theta, x - move)) / step,
        step
end

---The first and second derivatives of the misfit along the shift; one-sided at the end of the model's domain.
function Orthogonal:bend(theta, shift, misfit)
    local reach, ahead, behind, step = DIFFERENCE, nil, nil, nil
    for _ = 1, MOST_NARROWINGS do
        ahead, behind, step = self:slopes(theta, shift, misfit, reach)
        local spans_corner = less(CORNER * (1 + array.min(abs(ahead), abs(behind))), abs(ahead - behind))
        if core.sum(spans_corner) == 0 then break end
        reach = where(spans_corner, reach / NARROWER, reach)
    end
    return finite_or((ahead + behind) / 2, finite_or(ahead, finite_or(behind, 0))),
        finite_or((ahead - behind) / step, 0)
end

---A local minimum of misfit² + shift² for each point, by Newton's method with a trust radius of its own.
---@return nadir.Foot
function Orthogonal:descend(theta, shift, misfit, radius)
    local slope, bend = self:bend(theta, shift, misfit)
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
        local is_short = less(abs(step), radius) * less(length, SHORT) * less(abs(there - misfit), 2 * SHORT)
        local is_taken = moves * array.max(gains, is_short)
        shift, misfit = where(is_taken, trial, shift), where(is_taken, there, misfit)
        radius = where(gains * (1 - is_short), radius, abs(step) / 4)
        if core.sum(is_taken) > 0 then
            slope, bend = self:bend(theta, shift, misfit)
        end
    end
    return { shift = shift, misfit = misfit, slope = slope }
end

local function distance_to(foot) return array.sqrt(foot.misfit ^ 2 + foot.shift ^ 2) end

---Walks from each foot to a shift, and gives the best place on the way at which the curve comes closer again, or has
---passed the point's y. Nothing where no point has one.
---@param foot nadir.Foot
---@param ends nadir.Array
---@return nadir.Array|nil shifts
---@return nadir.Array|nil radii 0 for the points without one
function Orthogonal:scan(theta, foot, ends)
    local step, best, least = (ends - foot.shift) / SCAN_POINTS, foot.shift, nil
    local shift, misfit, squared = foot.shift, foot.misfit, distance_to(foot) ^ 2
    for _ = 1, SCAN_POINTS do
        local misfit_before, squared_before = misfit, squared
        shift = shift + step
        misfit = self:misfit_at(theta, self.x + self.sigma_x * shift)
        squared = misfit ^ 2 + shift ^ 2
        local crosses = less(misfit * misfit_before, 0)
        local is_candidate = less(SHORT, abs(step)) * (crosses + less(squared + SHORT, squared_before))
        if core.sum(is_candidate) > 0 then
            local promise = where(is_candidate, where(crosses, shift ^ 2, squared), math.huge)
            best, least =
                where(less(promise, least or math.huge), shift, best), array.min(promise, least or math.huge)
        end
    end
    return least and best, least and where(less(least, math.huge), abs(step), 0)
end

---Moves each foot to any nearer part of the curve within so many errors of x, and tells whether one has moved.
---@param foot nadir.Foot
---@param reach number
function Orthogonal:improve(theta, foot, reach)
    local has_moved = false
    for way = -1, 1, 2 do
        local shifts, radii = self:scan(theta, foot, way * array.min(distance_to(foot), reach))
        local other = shifts
            and self:descend(theta, shifts, self:misfit_at(theta, self.x + self.sigma_x * shifts), radii)
        local gain = other and distance_to(foot) - distance_to(other)
        for name, values in pairs(other or {}) do
            foot[name] = where(less(0, gain), values, foot[name])
        end
        has_moved = has_moved or other and core.sum(less(SHORT, gain)) > 0
    end
    return has_moved
end

---@return nadir.Foot
function Orthogonal:nearest(theta)
    local own = self:misfit_at(theta, self.x)
    local foot = self:descend(theta, array.zeros(#self.x), own, abs(own))
    foot.side = array.sign(own)
    for _, reach in ipairs { CLOSE_BY, math.huge } do
        for _ = 1, MOST_SCANS do
            if not self:improve(theta, foot, reach) then break end
        end
        if core.sum(less(CLOSE_BY, distance_to(foot))) == 0 then break end
    end
    return foot
end

---@param theta nadir.Array
---@return nadir.Array
function Orthogonal:distances(theta)
    local is_recorded = core.varies(theta)
    if is_recorded then core.abandon("the nearest points under `sigma_x` are found by iteration") end
    local foot = self:nearest(theta)
    self.latest = not is_recorded and { theta = theta:copy(), foot = foot } or nil
    return foot.side * distance_to(foot)
end

---A corner of the curve slides along one side as the other moves. Its distance changes as a weighted sum of the
---misfits just before it and just after. At the end of the model's domain, the foot stands still.
---@param foot nadir.Foot
---@param is_blocked nadir.Array
---@return nadir.Projection[]
function Orthogonal:project_corners(theta, foot, is_blocked, cosines)
    local aside, sides, slopes = is_blocked * BESIDE_A_CORNER, {}, {}
    for k, shift in ipairs { foot.shift - aside, foot.shift + aside } do
        local misfit = self:misfit_at(theta, self.x + self.sigma_x * shift)
        local ahead, behind = self:slopes(theta, shift, misfit, BESIDE_A_CORNER / NARROWER)
        slopes[k] = (ahead + behind) / 2
    end
    local scale = foot.side / distance_to(foot)
    local after = scale * (foot.shift + foot.misfit * slopes[1]) / (slopes[1] - slopes[2])
    aside, after = aside * array.isfinite(after), where(is_blocked, finite_or(after, 0), 0)
    for k, weights in ipairs { where(is_blocked, scale * foot.misfit - after, cosines), after } do
        sides[k] =
            { x = self.shaped(self.x + self.sigma_x * (foot.shift + (2 * k - 3) * aside)), weights = weights }
    end
    return sides
end

---The distances' slopes are those of the misfits at the nearest points, held still, times a cosine for each.
---@param theta nadir.Array
---@return nadir.Projection[] terms of those slopes
---@return nadir.Array distances
function Orthogonal:projection(theta)
    local latest = self.latest
    local foot = latest and core.sum(array.not_equal(latest.theta, theta)) == 0 and latest.foot
        or self:nearest(theta)
    local distance, secant = distance_to(foot), array.sqrt(1 + foot.slope ^ 2)
    local is_blocked = less(BLOCKED * (distance + BLOCKED) * secant, abs(foot.misfit * foot.slope + foot.shift))
    return core.sum(is_blocked) > 0 and self:project_corners(theta, foot, is_blocked, 1 / secant) or {
        { x = self.shaped(self.x + self.sigma_x * foot.shift), weights = 1 / secant },
    },
        foot.side * distance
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
    for _, is_moved in ipairs { half, 1 - half } do
        local there = self.predict(theta, self.shaped(self.x + is_moved * self.sigma_x / 2))
        if not accuracy.agree(where(is_moved, here, there), here, here) then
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
