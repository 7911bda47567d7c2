---Who runs when: a named method until the verdict is in, or "auto", which carries on until it passes.
local core = require "nadir.core"
local methods = require "nadir.solve.methods"

local M = {}

-- The most variables for which the verdict forms the Hessian, and for which "auto" keeps a full matrix.
local DENSE_EXACT, DENSE_FITS, DENSE_DIFFERENCED, DENSE_SEARCH = 200, 2000, 40, 300
-- Iterations of "auto" before the verdict is heard; rounds of that; and how many may use all their iterations.
local STINT, STINT_OF_DIFFERENCED_HESSIANS, ROUNDS, CRAWLS = 500, 40, 25, 6
-- A gradient dearer than this many nanoseconds is not spent on starting afresh.
local CHEAP = 2e6
-- How far, in resolutions, the verdict may polish the answer of a named method.
local POLISH = 100
local NUDGES, MOST_NUDGED = 3, 30
-- Up to this many variables, a full Hessian is still worth its cost once L-BFGS has laboured.
local DENSE_RESCUE = 1000

---@class nadir.Outcome
---@field status string
---@field method string
---@field details table the verdict's, or empty
---@field verdict? string where a limit decided the status
---@field lower? number a value below the answer's, met on another route

---@class nadir.Search
---@field task nadir.Task
---@field session nadir.Session
---@field exact boolean derivatives are automatic or supplied
---@field iterations integer that may still be spent
---@field n integer
local Search = {}
Search.__index = Search

local LIMITS = { max_evaluations = true, max_time = true, stopped = true, interrupted = true }

---@param task nadir.Task
---@param session nadir.Session
---@param exact boolean
---@return nadir.Search
function M.new(task, session, exact)
    local options = task.options
    local default = options.samples and 200 or methods[options.method or "auto"].iterations
    return setmetatable({
        task = task,
        session = session,
        exact = exact,
        n = task.layout:dimension(),
        iterations = options.max_iterations or options.epochs or default,
    }, Search)
end

function Search:run(method, settings, most)
    settings.max_iterations = math.min(most or math.huge, self.iterations)
    local stop, used = self.session:run(method, settings)
    self.iterations = self.iterations - used
    return stop, used
end

function Search:is_dense()
    local is_fit = self.task.kind == "mle" or self.task.kind == "least_squares"
    return self.n <= (not self.exact and DENSE_DIFFERENCED or is_fit and DENSE_FITS or DENSE_EXACT)
end

---Where several directions lack curvature, the way down may be a narrow curve that no walk follows, as in a⁵ + b⁴
---turned about. Short searches from close by find it.
---@return nadir.Array|nil better
function Search:nudge(noise)
    local task, session = self.task, self.session
    if task.options.max_evaluations or self.n > MOST_NUDGED or (session:cost("gradient") or 0) > CHEAP then
        return nil
    end
    local z, value, rng = session:variables(), self:value(), require("nadir.array.random").rng(0)
    local size = 1e-2 * core.elementwise.max(core.elementwise.abs(z), 1e-2)
    local scout <close> = task:open { at = session:parameters(z) }
    if session:cost("value") and scout:value() then scout:record() end
    for _ = 1, NUDGES do
        local step = size * rng:uniform(#z, -1, 1)
        for sign = -1, 1, 2 do
            scout:move(session:parameters(z + sign * step))
            local rise = scout:value() - value
            scout:run(
                task.layout.lower and "lbfgsb" or "bfgs",
                { max_iterations = 100, relative = true, closeness = 1e-3 }
            )
            local fall = value - select(2, scout:state())
            if fall > 1e3 * noise + 1e-4 * math.abs(rise) then return scout:save() end
        end
    end
end

---@param method string
---@param stop string why the method stopped
---@param reach number
---@return nadir.Outcome
function Search:judge(method, stop, reach)
    if LIMITS[stop] or stop == "diverged" then return { status = stop, method = method, details = {} } end
    local spent = self.iterations <= 0 and stop == "max_iterations"
    local verdict, details = self.session:judge(self:is_dense(), spent and 1 or reach, not spent)
    if verdict == "converged" and self:value() < -1e290 then verdict = "diverged" end
    if verdict == "converged" and details.uncertified > 1 then
        details.better = self:nudge(details.noise)
        verdict = details.better and "saddle" or verdict
    end
    local status = spent and verdict ~= "converged" and not LIMITS[verdict] and "max_iterations" or verdict
    return { status = status, verdict = verdict, method = method, details = details, stop = stop }
end

function Search:concrete(name)
    if name == "lbfgs" and self.task.layout.lower then return "lbfgsb" end
    local too_large = self.task.options.method == "trust-region" and self.n > 2 * DENSE_SEARCH
    return too_large and "trust-region-cg" or name
end

---@return nadir.Outcome
function Search:named()
    local options = self.task.options
    local name, rate = options.method, options.learning_rate
    local settings = {
        learning_rate = type(rate) == "number" and rate or nil,
        undamped = options.damping == false,
        memory = options.memory,
        samples = options.samples,
        batch_size = options.samples and (options.batch_size or 32),
        closeness = 0.1,
    }
    local keeps_state = name == "sgd" or name == "adam" or type(rate) == "function"
    local outcome
    -- A method that stopped early, mistaking slow progress for arrival, goes on with a stricter test.
    for round = 1, 4 do
        local stop, used = self:run(self:concrete(name), settings)
        outcome = self:judge(name, stop, POLISH)
        local unfinished = outcome.status == "sloping" or outcome.status == "stalled"
        if not unfinished or stop ~= "finished" or keeps_state or round > 1 and used == 0 then break end
        settings.closeness, settings.precise = settings.closeness / 1000, round > 1
    end
    return self:look_beyond(outcome)
end

---A named method stays where it stopped, but the lower points that the verdict found may show why it had to.
---@param outcome nadir.Outcome
---@return nadir.Outcome
function Search:look_beyond(outcome)
    if not outcome.details.better or outcome.status == "max_iterations" then return outcome end
    local saved, verdict, details = self.session:save(), nil, outcome.details
    for _ = 1, 3 do
        if not details.better then break end
        self.session:restore(details.better)
        verdict, details = self.session:judge(self:is_dense(), 0, false)
    end
    self.session:restore(saved)
    if verdict == "no_finite_optimum" then
        outcome.status, outcome.details = verdict, details
    end
    return outcome
end

function Search:value() return (select(2, self.session:state())) end

---@return integer
function Search:stint(method)
    if method == "lbfgs" and self.n > 100 then return self.n > DENSE_RESCUE and 5 * STINT or STINT end
    if method == "trust-region" and self.n > DENSE_SEARCH then return STINT // 5 end
    return method:find("^trust") and not self.exact and STINT_OF_DIFFERENCED_HESSIANS or STINT + 10 * self.n
end

---Whether a Hessian takes long, and costs as much as several gradients.
function Search:has_dear_hessians()
    local hessian = self.session:cost("hessian")
    return hessian ~= nil and hessian > 1e6 and hessian > 3 * self.session:cost("gradient")
end

---Runs the plan's methods in turn, going on from any lower point that the verdict finds.
---@param plan string[]
---@return nadir.Outcome
function Search:pursue(plan, relative)
    local outcome, idle, crawls, last = nil, 0, 0, math.huge
    for round = 1, ROUNDS do
        local method = plan[(round - 1) % #plan + 1]
        local settings =
            { relative = relative or method == "bfgs", precise = idle > 0, closeness = round > 1 and 1e-3 or 0.1 }
        settings.secant_updates, settings.scaled =
            round == 1 and method == "trust-region" and self:has_dear_hessians(), self.exact
        local stop = self:run(self:concrete(method), settings, self:stint(method))
        outcome, crawls = self:judge(method, stop, math.huge), crawls + (stop == "max_iterations" and 1 or 0)
        local value = self:value()
        if outcome.details.better and outcome.status ~= "max_iterations" and round < ROUNDS and crawls < CRAWLS then
            self.session:restore(outcome.details.better)
        elseif outcome.status == "stalled" or outcome.status == "imprecise" then
            idle = value < last and 1 or idle + 1
            if idle > #plan or outcome.details.marks.wall and round > #plan then break end
        else
            break
        end
        last = value
    end
    return outcome
end

---Newton's method wherever a Hessian costs no more than the gradients that it saves.
function Search:likes_hessians()
    if self.n > DENSE_SEARCH then return false end
    local hessian = self.n > 12 and self.session:cost("hessian")
    if hessian then return hessian + 2 * self.n ^ 3 < math.max(40 * self.session:cost("gradient"), 1e6) end
    return self.task.hessian ~= nil or self.session:cost("value") ~= nil
end

---The methods to take turns, and other orders to try from the start if those fail.
function Search:plans()
    local small, bounded = self.n <= DENSE_SEARCH, self.task.layout.lower
    local quasi_newton = self.n <= 100 and not bounded and "bfgs" or "lbfgs"
    local affordable = self.exact and self.n <= DENSE_RESCUE or self:is_dense()
    local newton = affordable and "trust-region" or "trust-region-cg"
    local squares = small and self.session:squares() or 0
    if squares > 0 and squares * self.n <= 2e8 and (self.task.has_residuals or squares * self.n ^ 2 <= 1e8) then
        return { "levenberg-marquardt", newton, quasi_newton }, { newton, "levenberg-marquardt" }, {
            quasi_newton,
            "levenberg-marquardt",
        }
    end
    if self:likes_hessians() then return { newton, quasi_newton }, { quasi_newton, newton } end
    return { quasi_newton, newton }, self:is_dense() and { newton, quasi_newton } or nil
end

function Search:may_start_afresh(outcome)
    if outcome.status == "converged" or LIMITS[outcome.status] or self.iterations <= 0 or not self:is_dense() then
        return false
    end
    return outcome.status ~= "diverged" and self.n <= DENSE_SEARCH and (self.session:cost("gradient") or 0) < CHEAP
end

---@return nadir.Outcome
function Search:auto()
    local session = self.session
    local start, plans = session:save(), { self:plans() }
    local best = self:pursue(plans[1], false)
    -- Another route from the start may miss the plateau or the valley that held this one.
    for attempt = 2, 2 * #plans do
        if not self:may_start_afresh(best) then break end
        local saved, value = session:save(), self:value()
        session:restore(start)
        local outcome = self:pursue(plans[(attempt + 1) // 2], attempt % 2 == 0)
        local gain, noise = value - self:value(), 1e3 * (best.details.noise or 0) + 1e-9 * math.abs(value)
        -- A verified minimum wins, unless it is the same level stretch seen from a luckier point.
        if
            outcome.status == "converged" and math.abs(gain) > noise
            or gain > noise
            or outcome.status == "converged" and best.status ~= "no_finite_optimum" and best.status ~= "flat"
        then
            outcome.lower, best = gain < -noise and value or nil, outcome
        else
            session:restore(saved)
        end
        if LIMITS[outcome.status] then best.status = outcome.status end
    end
    return best
end

---@return nadir.Outcome
function Search:solve()
    if self.n == 0 then return { status = "converged", method = "none", details = {} } end
    local method = self.task.options.method
    return method and method ~= "auto" and self:named() or self:auto()
end

return M
