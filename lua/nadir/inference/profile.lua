---Profile likelihoods: one parameter or quantity is held, and the fit is repeated over the rest.
local array = require "nadir.array"
local classes = require "nadir.base.classes"
local constraints = require "nadir.model.constraints"
local core = require "nadir.core"
local derivatives = require "nadir.model.derivatives"
local errors = require "nadir.base.errors"
local findings = require "nadir.result.findings"
local first_crossing = require "nadir.inference.crossing"
local held = require "nadir.inference.held"
local inference = require "nadir.inference"
local kinds = require "nadir.model.kinds"
local new_axis = require "nadir.inference.axis"
local new_layout = require "nadir.model.layout"
local results = require "nadir.result"
local rounding = require "nadir.inference.noise"
local solve = require "nadir.solve"
local tasks = require "nadir.model.task"
local text = require "nadir.base.text"

local M = {}

local NAN, ROUNDED_ZERO = 0 / 0, 1e-9
-- The deviance is known to this much, from the fits' tolerance; and to this many times the value's rounding noise.
local LEAST_NOISE, NOISE_MARGIN = 1e-8, 10
-- Within this many standard errors of the estimates, the noise is taken to be the fit's.
local NEARBY = 10
-- A point whose deviance is less sure than this says nothing of the profile.
local GREATEST_NOISE = 1
-- The curve runs this far beyond a limit; or where there is none, this many first steps.
local BEYOND_LIMIT, STEPS_WITHOUT_LIMIT = 1.25, 4
-- A profile's value stands when the rest has no better place to go, even if that place is at infinity.
local USABLE = { converged = true, no_finite_optimum = true, flat = true, imprecise = true }

---@class nadir.Profiler
---@field fit nadir.Result
---@field task nadir.Task
---@field i? integer the parameter; or else
---@field quantity? fun(p: any): number
---@field estimate number
---@field se number
---@field store nadir.Store the held value is an input of its recordings
---@field leaf nadir.Node
---@field best nadir.Array
---@field start nadir.Array the same, but clear of any edge
---@field scale nadir.Array the standard errors, with 0 for none
---@field variance number the rise in a sum of squares, or in a robust loss, for a deviance of 1; or 1
---@field better? nadir.Array
local Profiler = {}
Profiler.__index = Profiler

---@param what any the position of a parameter, or a function of them all
local function new_profiler(fit, task, what, store)
    local theta = results.origin(fit).theta
    theta = array.where(array.isnan(theta), 0, theta)
    if task.constraints then
        -- As a start, an estimate that is 0 but for rounding would pass for the parameter's size.
        local start = task.layout.start
        local is_zero = array.less(array.abs(theta), ROUNDED_ZERO * array.where(start, array.abs(start), 1))
        theta = array.where(is_zero * array.less(task.layout:edges(), 0), 0, theta)
    end
    local se = results.errors(fit)
    local self = setmetatable({
        fit = fit,
        task = task,
        store = store,
        best = theta,
        start = results.origin(fit).inside or theta,
        scale = array.where(array.isnan(se), 0, se),
        variance = (fit.residual_sd or 1) ^ 2 * (results.origin(fit).curvature or 1),
    }, Profiler)
    if type(what) == "number" then
        self.i, self.leaf, self.estimate, self.se = what, task.layout:locate(what), theta[what], se[what]
        return self
    end
    local wald = inference.delta(fit, what)
    if task.marginal and select(2, pcall(what, task.layout:shape(theta))) ~= wald.value then
        errors.fail("fit:profile: random effects are integrated out, so they have no profile; use fit:delta")
    end
    if type(wald.value) ~= "number" or wald.value - wald.value ~= 0 then
        errors.fail("fit:profile: the function must return one finite number, not %s", errors.describe(wald.value))
    end
    self.quantity, self.estimate, self.se = what, wald.value, wald.se
    return self
end

---Each leaf as it is left when the parameter is held.
---@return nadir.Part[]
function Profiler:parts(from)
    local parts = {}
    for k, leaf in ipairs(self.task.layout.leaves) do
        local entries = core.slice(from, leaf.offset, leaf.count)
        parts[k] = leaf == self.leaf and held.without(leaf, entries, self.i - leaf.offset)
            or held.whole(leaf, entries)
    end
    return parts
end

---Minimises the task's function over a start of its own, from which `whole` gives the task's parameters.
---@return number least infinite where the constraints cannot be met
---@return nadir.Array theta
---@return string status
---@return { shortfall: number, inside: nadir.Array }|nil edge where a variance has gone to one
function Profiler:minimise(start, whole, options)
    local task = self.task
    options.tolerance = task.options.tolerance
    options.differentiation = (task.jacobian or task.orthogonal) and "finite-difference"
        or task.options.differentiation
    function options.gradient(pieces)
        local slope = task.gradient(whole(pieces))
        return derivatives.gradient(function(moved) return core.sum(whole(moved) * slope) end, pieces)
    end
    options.gradient = task.gradient and options.gradient
    local inner = tasks.new(
        task.who,
        task.has_residuals and kinds.least_squares or kinds.minimize,
        function(pieces, at) return task.f(whole(pieces, at)) end,
        start,
        options
    )
    local settings = {}
    inner.store = false
    inner.rounding = task.rounding and function(rest) return task.rounding(whole(inner.layout:shape(rest))) end
    if self.fit.differentiation == "automatic" and task:may_record() and options.data then
        inner:share(settings, self.store, { data = options.data })
    end
    local session <close> = inner:open(settings)
    local finite, replaying = solve.begin(inner, session)
    local outcome = finite and solve.search(inner, session, replaying) or { status = "not_finite" }
    if session:status() == "interrupted" then errors.fail("interrupted") end
    local rest, least = session:state()
    local theta = whole(inner.layout:shape(rest))
    if outcome.status == "infeasible" or outcome.cause == "near_miss" then return math.huge, theta, "infeasible" end
    local inside = outcome.inside and whole(inner.layout:shape(outcome.inside))
    return least, theta, outcome.status, inside and { shortfall = outcome.shortfall, inside = inside }
end

---A quantity is held by one more constraint.
function Profiler:hold_quantity(value, from)
    local task, layout = self.task, self.task.layout
    local function whole(p) return layout:flatten(p, "a profile") end
    local function subject_to(p)
        return {
            constraints.exactly(self.quantity(p), value),
            task.constraints and task.constraints.stated(whole(p)),
        }
    end
    return self:minimise(layout:restart_parameters(from), whole, { subject_to = subject_to })
end

function Profiler:hold_parameter(value, from)
    local task, parts, start = self.task, self:parts(from), {}
    for k, part in ipairs(parts) do
        start[k] = part.start
    end
    local function whole(pieces, at)
        local entries = {}
        for k, part in ipairs(parts) do
            entries[k] = part.entries(pieces[k], at or value)
        end
        return core.join(entries, "a profile")
    end
    if task.layout.size == 1 and not task.constraints then
        return task:minimised(whole(start)), whole(start), "converged"
    end
    local options = { data = value }
    if task.constraints then
        function options.subject_to(pieces) return task.constraints.stated(whole(pieces)) end
    end
    return self:minimise(start, whole, options)
end

function Profiler:deviance_per_value() return self.task.has_residuals and 1 / self.variance or 2 end

---@param least number a minimised value
function Profiler:deviance_of(least) return (least - self.task.sign * self.fit.value) * self:deviance_per_value() end

---A value below the optimum counts only if no stretch of noise lies before it, and a free fit from there stays below.
---@param floor number the least deviance that is no fall
function Profiler:confirms_fall(theta, floor)
    local task = self.task
    local noise = NOISE_MARGIN * rounding.on_the_way(task, self.best, theta) * self:deviance_per_value()
    return noise <= GREATEST_NOISE - floor and self:deviance_of(task.sign * solve.again(task, theta).value) < floor
end

---One fit with the parameter held.
---@class nadir.HeldFit
---@field deviance number
---@field noise number in that
---@field is_lower boolean than the optimum
---@field theta nadir.Array
---@field status string
---@field next? nadir.Array a start for the next, if it ended well

---@return nadir.HeldFit
function Profiler:attempt(value, start)
    local least, theta, status, edge = (self.quantity and self.hold_quantity or self.hold_parameter)(
        self,
        value,
        start
    )
    local deviance, noise = self:deviance_of(least), 0
    local origin = results.origin(self.fit)
    local floor = -1e-6 - 1e3 * (origin.noise or 0) / self.variance - 2 * (origin.shortfall or 0)
    local is_far = array.sum(array.less(NEARBY * self.scale, array.abs(theta - self.best))) > 0
    if edge then
        noise = 2 * edge.shortfall
    elseif math.abs(least) < math.huge and (is_far or deviance < floor) then
        noise = NOISE_MARGIN * rounding.at(self.task, theta) * self:deviance_per_value()
    end
    local is_lower = least > -math.huge and deviance < floor - noise
    if is_lower and not self.better and not self:confirms_fall(theta, floor) then
        is_lower, noise, status = false, -NOISE_MARGIN * deviance, "noisy"
    end
    status = noise > GREATEST_NOISE and "noisy" or status
    local next_start = status == "converged" and theta or edge and edge.inside or nil
    return {
        deviance = deviance,
        noise = noise,
        is_lower = is_lower,
        theta = theta,
        status = status,
        next = next_start,
    }
end

---The profile at a value, fitted from `start`, or failing that from the estimates.
---@param value number
---@param start nadir.Array
---@return nadir.ProfilePoint|{ is_infeasible: boolean }
function Profiler:measure(value, start)
    local best = self:attempt(value, start)
    if not best.next and best.status ~= "infeasible" and start ~= self.start then
        local again = self:attempt(value, self.start)
        local is_surer = again.deviance + again.noise < best.deviance + best.noise
        if not best.is_lower and (is_surer or again.is_lower or best.deviance ~= best.deviance) then
            best = again
        end
    end
    if best.is_lower then self.better = self.better or best.theta end
    local is_finite = math.abs(best.deviance) < math.huge
    return {
        height = is_finite and math.sqrt(math.max(best.deviance, 0)) or math.huge,
        noise = best.noise,
        usable = is_finite and USABLE[best.status] or false,
        is_infeasible = best.status == "infeasible",
        start = best.next or start,
        length = NAN,
        leap = NAN,
    }
end

---@param side 1|-1
---@return nadir.Axis
function Profiler:axis(side, critical)
    local layout = self.i and self.task.layout or new_layout("fit:profile", self.estimate)
    return new_axis(layout, self.i or 1, self.estimate, self.se, side, critical)
end

---The limit as the farthest value within the threshold of the deviance (Wu and Neale 2012). Unlike a search along the
---axis, that holds on any scale, and where the constraints end first.
---@param axis nadir.Axis
---@return number|nil
function Profiler:extreme(axis, critical)
    local task, layout = self.task, self.task.layout
    local side = axis.edge > self.estimate and 1 or -1
    local function subject_to(p)
        local theta = layout:flatten(p, "a profile")
        return constraints.at_most(self:deviance_of(task:minimised(theta)), critical ^ 2),
            task.constraints and task.constraints.stated(theta)
    end
    local found = (side > 0 and solve.maximize or solve.minimize)(
        self.quantity or function(p) return layout:flatten(p, "a profile")[self.i] end,
        layout:restart_parameters(self.start),
        {
            subject_to = subject_to,
            differentiation = not task:may_record() and "finite-difference" or task.options.differentiation,
            quiet = true,
        }
    )
    if found.status == "interrupted" then errors.fail("interrupted") end
    return found.converged and found.value or nil
end

---The first value along an axis where the root of the deviance is `critical`.
---@param axis nadir.Axis
---@return number limit
---@return boolean|nil open where the profile never gets there
function Profiler:limit(axis, critical)
    local noise = LEAST_NOISE + NOISE_MARGIN * (results.origin(self.fit).noise or 0) * self:deviance_per_value()
    if self.i and self.se == 0 and self.task.constraints then return self.estimate end
    local extreme, has_met_constraints = self.quantity and self:extreme(axis, critical), false
    if extreme then return extreme end
    local function measure(value, start)
        local point = self:measure(value, start)
        has_met_constraints = point.is_infeasible
        return not (self.better or has_met_constraints) and point or nil
    end
    axis.has_no_walls = self.task.marginal ~= nil
    local limit, open = first_crossing(axis, measure, self.start, critical, noise)
    return has_met_constraints and self.i and self:extreme(axis, critical) or limit, open
end

local function prepare(fit, who)
    inference.origin_of(fit, who)
    if not results.has_estimates(fit) then errors.fail("%s: the fit has not converged (%s)", who, fit.status) end
    if fit.df and not (fit.residual_sd > 0) then
        errors.fail("%s: there is no residual variance to measure a profile by", who)
    end
    return results.task_of(fit, who)
end

---@param into table gets `better`, and its finding
local function report_better(fit, task, theta, into)
    into.better = solve.again(task, theta)
    table.insert(
        into.findings,
        findings.make(
            fit,
            "better_elsewhere",
            nil,
            ("a profile reached %s, and that fit is in `better`; the limits are withheld"):format(
                text.number(into.better.value, 10)
            )
        )
    )
end

---For fit:confint.
---@param fit nadir.Result
---@param interval table with `level` and `findings`
---@param chosen integer[] the positions of the parameters
---@param workers? integer
---@return nadir.Array lower
---@return nadir.Array upper
function M.limits(fit, interval, chosen, workers)
    local task, critical = prepare(fit, "fit:confint"), inference.critical_value(fit, interval.level)
    local size = task.layout.size
    local function find(k)
        local store <close> = core.store(true)
        local profiler = new_profiler(fit, task, chosen[(k + 1) // 2], store)
        local limit, open = profiler:limit(profiler:axis(k % 2 == 0 and 1 or -1, critical), critical)
        return { limit = limit, open = open, better = profiler.better }
    end
    local began = core.clock()
    task.f(results.origin(fit).theta)
    local found =
        require("nadir.parallel").all("fit:confint", find, 2 * #chosen, workers, 100 * (core.clock() - began))
    local limits = { [0] = array.zeros(size), [1] = array.zeros(size) }
    for k, side in ipairs(found) do
        local i, name = chosen[(k + 1) // 2], k % 2 == 0 and "upper" or "lower"
        if side.better then
            interval.findings = {}
            report_better(fit, task, side.better, interval)
            return limits[0] * NAN, limits[0] * NAN
        end
        limits[k % 2][i] = side.limit
        if side.open or side.limit ~= side.limit then
            table.insert(
                interval.findings,
                findings.make(fit, side.open and "unbounded_interval" or "profile_failed", { i }, name, "")
            )
        end
    end
    return limits[1], limits[0]
end

local Profile = classes.Profile
Profile.__index = Profile

function Profile:__tostring()
    local rows = { { text.printable(self.name), "value", "deviance" } }
    local se = inference.resolution(self.estimate, self.se, self.lower, self.upper)
    local rise = array.max(array.abs(self.value - self.value[(#self.x + 1) // 2]))
    for k = 1, #self.x do
        rows[k + 1] = {
            text.estimate(self.x[k], se),
            text.estimate(self.value[k], rise / #self.x, 9),
            text.number(self.deviance[k], 4),
        }
    end
    return ("Profile of %s: %s%% interval %s to %s\n%s%s"):format(
        text.printable(self.name),
        text.number(100 * self.level),
        text.estimate(self.lower, se),
        text.estimate(self.upper, se),
        text.table(rows, "r"),
        self.findings[1] and "\n" .. findings.show(self.findings) or ""
    )
end

---The curve, a little beyond its limits.
---@param fit nadir.Result
---@param options? { level?: number, points?: integer }
---@return table
function M.profile(fit, name, options)
    options =
        errors.check_options("fit:profile", options, { level = errors.rules.share, points = errors.rules.size })
    local task, level = prepare(fit, "fit:profile"), options.level or 0.95
    local what = type(name) == "function" and name or results.position(fit, "fit:profile", name)
    local critical = inference.critical_value(fit, level)
    local store <close> = core.store(true)
    local profiler, half = new_profiler(fit, task, what, store), (options.points or 21) // 2
    local profile = {
        name = profiler.i and results.label(fit, profiler.i) or "the quantity",
        level = level,
        findings = {},
        threshold = critical ^ 2,
        estimate = profiler.estimate,
        se = profiler.se,
    }
    local x, deviance = { [half + 1] = profile.estimate }, { [half + 1] = 0 }
    for side = -1, 1, 2 do
        local axis, start = profiler:axis(side, critical), profiler.start
        local limit = profiler:limit(axis, critical)
        local span = axis.length_of(limit)
        span = math.min(span < math.huge and BEYOND_LIMIT * span or STEPS_WITHOUT_LIMIT * axis.step, axis.last)
        profile[side < 0 and "lower" or "upper"] = limit
        if limit ~= limit and not profiler.better then
            local which = side < 0 and "lower" or "upper"
            table.insert(
                profile.findings,
                findings.make(fit, "profile_failed", { profiler.i }, which, profiler.i and "" or "the quantity")
            )
        end
        for k = 1, half do
            local at = half + 1 + side * k
            x[at] = axis.at(span * k / half)
            local point = profiler:measure(x[at], start)
            deviance[at], start = point.height ^ 2, point.start
        end
    end
    profile.x, profile.deviance =
        array.array(table.move(x, 1, 2 * half + 1, 1, {})),
        array.array(table.move(deviance, 1, 2 * half + 1, 1, {}))
    local upwards = profiler:axis(1, critical)
    profile.wald = (upwards.length_of(profile.x) / upwards.se) ^ 2
    profile.value = fit.value + profile.deviance * (task.has_residuals and profiler.variance or -0.5)
    if profiler.better then
        profile.lower, profile.upper = NAN, NAN
        report_better(fit, task, profiler.better, profile)
    end
    return setmetatable(profile, Profile)
end

return M
