---Errors in x. Each point's residual is its signed distance from the curve, with x and y in units of their errors.
---The nearest points are found afresh for any parameters, all at once, so the work is linear in their number.
local accuracy = require "nadir.model.accuracy"
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local nearest = require "nadir.model.nearest"
local numbers = require "nadir.base.numbers"

local less, where = array.less, array.where

local M = {}

---@class nadir.Orthogonal
---@field task nadir.Task
---@field x nadir.Array stacked as y is
---@field sigma_x nadir.Array
---@field predict fun(theta: nadir.Array, x: any): nadir.Array the stacked predictions
---@field shaped fun(x: nadir.Array): any stacked x as the model takes it
---@field latest? { theta: nadir.Array, foot: nadir.Foot } for the Jacobian, which mostly follows the distances
local Orthogonal = {}
Orthogonal.__index = Orthogonal

---@param theta nadir.Array
function Orthogonal:section(theta)
    local function misfit_at(x) return (self.predict(theta, self.shaped(x)) - self.task.y) / self.task.sigma end
    return nearest.section(self.x, self.sigma_x, misfit_at)
end

---@param theta nadir.Array
---@return nadir.Array
function Orthogonal:distances(theta)
    local is_recorded = core.varies(theta)
    if is_recorded then core.abandon("the nearest points under `sigma_x` are found by iteration") end
    local foot = self:section(theta):nearest()
    self.latest = not is_recorded and { theta = theta:copy(), foot = foot } or nil
    return nearest.signed_distances(foot)
end

---@param theta nadir.Array
---@return nadir.Projection[] terms of the distances' slopes
---@return nadir.Array distances
function Orthogonal:projection(theta)
    local latest, section = self.latest, self:section(theta)
    local foot = latest and core.sum(array.not_equal(latest.theta, theta)) == 0 and latest.foot or section:nearest()
    return section:project(foot), nearest.signed_distances(foot)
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
