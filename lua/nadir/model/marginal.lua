---The marginal likelihood of a task with random effects. src/marginal finds it from a recording of the joint density;
---this makes that recording, and another wherever the function takes other branches.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local numbers = require "nadir.base.numbers"
local objectives = require "nadir.model.objectives"

local NAN = 0 / 0
-- At one point. Effects that cross a branch more often are going round in a cycle.
local MOST_RECORDINGS = 20
-- As src/marginal has them.
local MOST_DENSE_EFFECTS, LARGEST_BLOCK = 3000, 3
-- Each node of a rule takes a pass over the data.
local MOST_NODES = 100000
-- These speak of the function that is maximised, which is not the user's.
local REFUSED_OPTIONS = { "gradient", "hessian", "weights", "samples" }

---Why the effects have no mode.
---@class nadir.ModeFault
---@field reason "not_finite"|"level"|"elusive"
---@field culprits? nadir.Array 1 for each effect at fault
---@field theta nadir.Array

---@class nadir.Marginal
---@field layout nadir.Layout that of the task
---@field joint nadir.Task the joint density, in which the effects are free
---@field is_effect nadir.Array by entry of that
---@field points integer of the quadrature; 1 is Laplace's approximation
---@field fault? nadir.ModeFault the latest
---@field rivals? nadir.Array 1 for each effect in which another mode differs, once that has been looked for
---@field has_exact_gradient? boolean whether the first one was finite
---@field private order nadir.Array for each of the joint's entries, its place among the parameters and then the effects
---@field private has_guessed? boolean the recording has merged branches
---@field private confirmed? number the latest value of the joint that a plain call has confirmed
local Marginal = {}
Marginal.__index = Marginal

-- These are kept apart, so that what a task reaches is all plain data, and is the same however it has been used.
---@type table<nadir.Marginal, nadir.Laplace>
local approximations = setmetatable({}, { __mode = "k" })

---The rows of the parameters and of the effects, in the joint's order.
---@param theta nadir.Array
---@param effects nadir.Array
---@return nadir.Array
function Marginal:merge(theta, effects) return core.join({ theta, effects }, "the effects")[self.order] end

---@return nadir.Array
function Marginal:first_effects()
    local pieces = {}
    for k, leaf in ipairs(self.layout.effects) do
        pieces[k] = leaf.fixed
    end
    return core.join(pieces, "the effects")
end

---Frees its memory. The next use begins afresh.
function Marginal:close()
    if approximations[self] then approximations[self]:close() end
    approximations[self], self.confirmed = nil, nil
end

---@param laplace nadir.Laplace
function Marginal:check_blocks(laplace)
    local largest, is_separable = laplace:blocks()
    local who = self.joint.who
    if largest > LARGEST_BLOCK then
        errors.fail(
            "%s: `quadrature` needs independent blocks of up to %d random effects, but %d of these hang together",
            who,
            LARGEST_BLOCK,
            largest
        )
    elseif not is_separable then
        errors.fail("%s: `quadrature` needs a log density that is a sum over the blocks of random effects", who)
    elseif self.points ^ largest > MOST_NODES then
        local most = math.floor(MOST_NODES ^ (1 / largest))
        errors.fail("%s: for blocks of %d random effects, `quadrature` is at most %d", who, largest, most)
    end
end

---Nothing where the joint density is not finite.
---@return nadir.Laplace|nil
function Marginal:record(theta, effects)
    local joint = self.joint
    local session <close> = joint:open { at = self:merge(theta, effects) }
    local is_finite, is_recorded = joint:begin(session, 2)
    if not is_finite or session:status() ~= "running" then return nil end
    if not is_recorded then
        errors.fail(
            "%s: random effects need a function that can be recorded, and this one cannot: %s",
            joint.who,
            select(7, session:state())
        )
    end
    self:close()
    local laplace = core.marginal(session, self.is_effect)
        or errors.fail(
            "%s: too many of the %d random effects meet in the same terms; beyond %d, each must meet few others. \z
                Make states the effects, and not their increments",
            joint.who,
            #effects,
            MOST_DENSE_EFFECTS
        )
    approximations[self], self.has_guessed = laplace, session:has_guessed()
    if self.points > 1 then self:check_blocks(laplace) end
    return laplace
end

---Whether a plain call agrees with the recording at its mode.
---@param laplace nadir.Laplace
---@return boolean
function Marginal:confirms(laplace, theta)
    local effects, value = laplace:effects()
    local point = self:merge(theta, effects)
    local gap = math.abs(self.joint.f(point) - value)
    if gap <= numbers.same_within(math.abs(value), 0) then return true end
    local session <close> = self.joint:open { at = point }
    return gap <= numbers.same_within(math.abs(value), session:noise())
end

---The approximation, with the effects at their mode for these parameters; nothing where they have none.
---@param theta nadir.Array
---@param is_wary? boolean check the recording there, even if it rests on no guess
---@return nadir.Laplace|nil
function Marginal:at(theta, is_wary)
    theta = core.plain(theta, "nd.random")
    local laplace = approximations[self] or self:record(theta, self:first_effects()) ---@type nadir.Laplace?
    local reason, culprits = "not_finite", nil ---@type any, nadir.Array?
    for _ = 1, MOST_RECORDINGS do
        if not laplace then break end
        reason, culprits = laplace:move(theta)
        if reason and reason ~= "off_record" then break end
        local effects, value = laplace:effects()
        local needs_check = is_wary or self.has_guessed and value ~= self.confirmed
        if not reason and (not needs_check or self:confirms(laplace, theta)) then
            self.confirmed = value
            return laplace
        end
        laplace = self:record(theta, effects)
        reason, culprits = laplace and "elusive" or "not_finite", nil
    end
    self.fault = { reason = reason, culprits = culprits, theta = theta }
    return nil
end

---The negative log-likelihood.
---@param theta nadir.Array
---@return number
function Marginal:value(theta)
    local laplace = self:at(theta)
    return laplace and laplace:value(self.points) or NAN
end

---@param theta nadir.Array
---@return nadir.Array
function Marginal:gradient(theta)
    local laplace = self:at(theta)
    return laplace and laplace:value(self.points) and laplace:gradient() or core.fill(NAN, 0, #theta)
end

---@param theta nadir.Array
---@return number bound on the rounding error of the value
---@return boolean is_complete
function Marginal:rounding(theta)
    local laplace = self:at(theta)
    if laplace then return laplace:rounding() end
    return NAN, false
end

---@param task nadir.Task
---@param marginal nadir.Marginal
local function gradient_of(task, marginal)
    return function(theta)
        if marginal.has_exact_gradient == nil and numbers.are_finite(marginal:value(theta)) then
            marginal.has_exact_gradient = numbers.are_finite(marginal:gradient(theta))
        end
        return marginal.has_exact_gradient == false and task:differenced_gradient(theta) or marginal:gradient(theta)
    end
end

---Makes a task's function the marginal of the user's.
---@param task nadir.Task
---@param new_task fun(start: any): nadir.Task of the user's function itself
return function(task, new_task)
    local who, options, layout = task.who, task.options, task.layout
    if not task.kind.is_likelihood then errors.fail("%s: nd.random is only for the start of nd.mle", who) end
    for _, name in ipairs(REFUSED_OPTIONS) do
        if options[name] then errors.fail("%s: `%s` does not go with random effects", who, name) end
    end
    local is_effect = layout:effect_mask()
    local places = core.join({ core.which(1 - is_effect), core.which(is_effect) }, "the effects")
    local self = setmetatable({
        layout = layout,
        joint = new_task(layout:joint_start()),
        is_effect = is_effect,
        order = core.group_sum(core.fill(1, 1, #places), places, #places),
        points = math.tointeger(options.quadrature) or 1,
    }, Marginal)
    self.joint.f = objectives.joint_density(self.joint)
    task.marginal, task.store, self.joint.store = self, false, false
    function task.f(theta) return self:value(theta) end
    function task.rounding(theta) return self:rounding(theta) end
    task.gradient = options.differentiation ~= "finite-difference" and gradient_of(task, self) or nil
end
