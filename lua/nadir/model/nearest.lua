---The points of a curve that are nearest to the data, with x and y in units of their errors. All are found at once.
local array = require "nadir.array"
local core = require "nadir.core"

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

---A curve at fixed parameters, as the data see it.
---@class nadir.Section
---@field x nadir.Array
---@field sigma_x nadir.Array
---@field misfit_at fun(x: nadir.Array): nadir.Array the curve less y, in the errors of y
local Section = {}
Section.__index = Section

---@class nadir.Foot
---@field shift nadir.Array of x, in its errors
---@field misfit nadir.Array of the curve there, in the errors of y
---@field slope nadir.Array of the misfit along the shift
---@field side? nadir.Array 1 for a point under the curve, and -1 for one over it

---@class nadir.Projection
---@field x nadir.Array
---@field weights nadir.Array of the misfits' slopes there

local function finite_or(value, otherwise) return where(array.isfinite(value), value, otherwise) end

local function distance_to(foot) return array.sqrt(foot.misfit ^ 2 + foot.shift ^ 2) end

function Section:moved(shift) return self.x + self.sigma_x * shift end

function Section:misfit_after(shift) return self.misfit_at(self:moved(shift)) end

---The misfit's slopes to either side of some shifts, and the length of their steps: about `reach`, in errors of x.
function Section:slopes(shift, misfit, reach)
    local x = self:moved(shift)
    local move = where(self.sigma_x, array.max(reach * self.sigma_x, LEAST_DIFFERENCE * abs(x)), 0)
    local step = ((x + move) - x) / self.sigma_x
    return (self.misfit_at(x + move) - misfit) / step, (misfit - self.misfit_at(x - move)) / step, step
end

---The first and second derivatives of the misfit along the shift; one-sided at the end of the model's domain.
function Section:bend(shift, misfit)
    local reach, ahead, behind, step = DIFFERENCE, nil, nil, nil
    for _ = 1, MOST_NARROWINGS do
        ahead, behind, step = self:slopes(shift, misfit, reach)
        local spans_corner = less(CORNER * (1 + array.min(abs(ahead), abs(behind))), abs(ahead - behind))
        if core.sum(spans_corner) == 0 then break end
        reach = where(spans_corner, reach / NARROWER, reach)
    end
    return finite_or((ahead + behind) / 2, finite_or(ahead, finite_or(behind, 0))),
        finite_or((ahead - behind) / step, 0)
end

---A local minimum of misfit² + shift² for each point, by Newton's method with a trust radius of its own.
---@return nadir.Foot
function Section:descend(shift, misfit, radius)
    local slope, bend = self:bend(shift, misfit)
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
        local there = self:misfit_after(trial)
        local gains = less(there ^ 2 + trial ^ 2, misfit ^ 2 + shift ^ 2)
        local is_short = less(abs(step), radius) * less(length, SHORT) * less(abs(there - misfit), 2 * SHORT)
        local is_taken = moves * array.max(gains, is_short)
        shift, misfit = where(is_taken, trial, shift), where(is_taken, there, misfit)
        radius = where(gains * (1 - is_short), radius, abs(step) / 4)
        if core.sum(is_taken) > 0 then
            slope, bend = self:bend(shift, misfit)
        end
    end
    return { shift = shift, misfit = misfit, slope = slope }
end

---Walks from each foot to a shift, and gives the best place on the way at which the curve comes closer again, or has
---passed the point's y. Nothing where no point has one.
---@param foot nadir.Foot
---@param ends nadir.Array
---@return nadir.Array|nil shifts
---@return nadir.Array|nil radii 0 for the points without one
function Section:scan(foot, ends)
    local step, best, least = (ends - foot.shift) / SCAN_POINTS, foot.shift, nil
    local shift, misfit, squared = foot.shift, foot.misfit, distance_to(foot) ^ 2
    for _ = 1, SCAN_POINTS do
        local misfit_before, squared_before = misfit, squared
        shift = shift + step
        misfit = self:misfit_after(shift)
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
function Section:improve(foot, reach)
    local has_moved = false
    for way = -1, 1, 2 do
        local shifts, radii = self:scan(foot, way * array.min(distance_to(foot), reach))
        local other = shifts and self:descend(shifts, self:misfit_after(shifts), radii)
        local gain = other and distance_to(foot) - distance_to(other)
        for name, values in pairs(other or {}) do
            foot[name] = where(less(0, gain), values, foot[name])
        end
        has_moved = has_moved or other ~= nil and core.sum(less(SHORT, gain)) > 0
    end
    return has_moved
end

---@return nadir.Foot
function Section:nearest()
    local own = self.misfit_at(self.x)
    local foot = self:descend(array.zeros(#self.x), own, abs(own))
    foot.side = array.sign(own)
    for _, reach in ipairs { CLOSE_BY, math.huge } do
        for _ = 1, MOST_SCANS do
            if not self:improve(foot, reach) then break end
        end
        if core.sum(less(CLOSE_BY, distance_to(foot))) == 0 then break end
    end
    return foot
end

---A corner of the curve slides along one side as the other moves. Its distance changes as a weighted sum of the
---misfits just before it and just after. At the end of the model's domain, the foot stands still.
---@param foot nadir.Foot
---@param is_blocked nadir.Array
---@return nadir.Projection[]
function Section:project_corners(foot, is_blocked, cosines)
    local aside, sides, slopes = is_blocked * BESIDE_A_CORNER, {}, {}
    for k, shift in ipairs { foot.shift - aside, foot.shift + aside } do
        local misfit = self:misfit_after(shift)
        local ahead, behind = self:slopes(shift, misfit, BESIDE_A_CORNER / NARROWER)
        slopes[k] = (ahead + behind) / 2
    end
    local scale = foot.side / distance_to(foot)
    local after = scale * (foot.shift + foot.misfit * slopes[1]) / (slopes[1] - slopes[2])
    aside, after = aside * array.isfinite(after), where(is_blocked, finite_or(after, 0), 0)
    for k, weights in ipairs { where(is_blocked, scale * foot.misfit - after, cosines), after } do
        sides[k] = { x = self:moved(foot.shift + (2 * k - 3) * aside), weights = weights }
    end
    return sides
end

---The distances' slopes are those of the misfits at the nearest points, held still, times a cosine for each.
---@param foot nadir.Foot
---@return nadir.Projection[] terms of those slopes
function Section:project(foot)
    local distance, secant = distance_to(foot), array.sqrt(1 + foot.slope ^ 2)
    local is_blocked = less(BLOCKED * (distance + BLOCKED) * secant, abs(foot.misfit * foot.slope + foot.shift))
    if core.sum(is_blocked) > 0 then return self:project_corners(foot, is_blocked, 1 / secant) end
    return { { x = self:moved(foot.shift), weights = 1 / secant } }
end

---@param foot nadir.Foot
---@return nadir.Array
function M.signed_distances(foot) return foot.side * distance_to(foot) end

---@return nadir.Section
function M.section(x, sigma_x, misfit_at)
    return setmetatable({ x = x, sigma_x = sigma_x, misfit_at = misfit_at }, Section)
end

return M
