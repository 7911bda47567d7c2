---What to run under constraints. The interior-point method finds which of them bind. On the chart along those, the
---problem has only bounds, so the usual verdict judges it, and the usual methods go on where that finds fault.
local array = require "nadir.array"
local charts = require "nadir.solve.charts"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local feasibility = require "nadir.solve.feasibility"
local findings = require "nadir.result.findings"
local numbers = require "nadir.base.numbers"
local results = require "nadir.result"
local strategy = require "nadir.solve.strategy"

local M = {}

local METHOD, NAN = "interior-point", 0 / 0
-- The variables of a chart: at first; and where standard errors need one, or the sparse verdict is in doubt.
local SMALL_CHART, LARGE_CHART = 200, 2000
-- Iterations of the interior-point method before the verdict is heard: where charts can go on, and elsewhere.
local SHORT_TURN, LONG_TURN = 200, 3000
-- The times that it starts in one attempt; and the attempts, between which feasibility is restored.
local MOST_STARTS, MOST_ATTEMPTS = 3, 3
-- A parameter has flown at this many times its start; and the value with it, at this many times its first.
local FLOWN, FALLEN = 1e15, 1e3
-- In natural units: how far inside the inequalities to look for the objective's domain.
local MARGINS = { 1e-2, 1e-6 }
-- A recording of the constraints is checked this share of the variables away too, and may be off by the second.
local NEARBY, SAME = 1e-3, 1e-9

local FINAL, outcome_of = charts.FINAL, charts.outcome_of

---Gives the session its constraints, and moves it inside them if the objective is undefined outside.
---@param task nadir.Task
---@param session nadir.Session
---@return boolean finite whether the constraints are
function M.attach(task, session)
    local value, constraints = session:value(), task.constraints
    ---@cast constraints nadir.Constraints
    if task.layout.size == 0 then return numbers.are_finite(constraints.f(task.layout.start)) end
    local guest = task:open { f = constraints.f, residuals = true, plain = true }
    local is_defined = numbers.are_finite(guest:value())
    session:constrain(guest, constraints.equalities)
    task.guest = guest
    if is_defined and task.options.differentiation ~= "finite-difference" then guest:record() end
    for _, margin in ipairs(is_defined and MARGINS or {}) do
        if numbers.are_finite(value) then break end
        feasibility.restore(task, session, { task.layout.start }, margin)
        value = session:value()
        if not numbers.are_finite(value) then session:move(task.layout.start) end
    end
    return is_defined
end

---@class nadir.ConstrainedSearch
---@field task nadir.Task
---@field session nadir.Session
---@field whole nadir.Search which counts the iterations
local Search = {}
Search.__index = Search

---@param task nadir.Task
---@param session nadir.Session
---@param exact boolean
---@return nadir.ConstrainedSearch
function M.new(task, session, exact)
    local whole = strategy.new(task, session, exact)
    whole.method = "auto"
    return setmetatable({ task = task, session = session, whole = whole }, Search)
end

---@return nadir.Outcome
function Search:judge(method, stop) return self.whole:judge(method, stop) end

---The verdict on a point near the answer.
---@return nadir.Outcome|false outcome false where no feasible point is at hand
function Search:finish()
    local task, session = self.task, self.session
    local whole, is_fit = self.whole, task.kind.is_fit
    -- A chart tells more, such as ridges and standard errors; but the equations cope with a degenerate vertex.
    local outcome = (is_fit and charts.follow or charts.confirm)(whole, is_fit and LARGE_CHART or SMALL_CHART)
    if outcome and FINAL[outcome.status] then return outcome end
    local saved, sparse = session:save(), self:judge(METHOD, "finished")
    sparse.rank, sparse.has_no_chart = sparse.rank - math.floor(array.sum(task.constraints.equalities)), true
    if sparse.status == "converged" or session:status() ~= "running" then return sparse end
    session:restore(saved)
    if not is_fit then outcome = charts.follow(whole, LARGE_CHART) end
    return outcome or outcome == nil and #feasibility.broken(task, session) == 0 and sparse
end

---@return nadir.Outcome|false
function Search:descend(is_cautious)
    local whole = self.whole
    local is_small = whole.n <= SMALL_CHART
    local stop, used
    -- A new start frees a search that has jammed against its walls, or outlived its units.
    for _ = 1, is_small and MOST_STARTS or 1 do
        stop, used = whole:run(METHOD, { cautious = is_cautious }, is_small and SHORT_TURN or LONG_TURN)
        if stop ~= "stalled" or used == 0 then break end
    end
    if stop == "singular" then
        errors.fail(
            "%s: with `subject_to` and over 3000 parameters, both functions must be recordable, with sparse Hessians",
            self.task.who
        )
    end
    if strategy.LIMITS[stop] or stop == "max_iterations" and whole.iterations == 0 then return outcome_of(stop) end
    if stop == "stalled" and not is_small and #feasibility.broken(self.task, self.session) > 0 then return false end
    return self:finish()
end

---No chart keeps its digits all the way to infinity, so a feasible point that has flown speaks for itself.
---Only exact derivatives can show a minimum out there.
---@param outcome nadir.Outcome
---@param first number the value at the start
---@return nadir.Outcome|false outcome false where the point is not feasible after all
function Search:allow_for_flight(outcome, first)
    if outcome.status == "max_iterations" then return outcome end
    local theta, value = self.session:state()
    local start = self.task.layout.start
    local flown = findings.positions(array.less(FLOWN * array.max(array.abs(start), 1), array.abs(theta)))
    local is_exact, has_fallen =
        self.whole.exact and self.task.guest:cost("value"), value < -FALLEN * math.abs(first) - 1
    if #flown > 0 and has_fallen then
        if not feasibility.holds_within_rounding(self.task, theta) then return false end
    elseif outcome.status ~= "converged" and #feasibility.broken(self.task, self.session) > 0 then
        return false
    end
    if outcome.status == "diverged" and #flown == 0 and not has_fallen then return outcome_of("stalled") end
    if #flown == 0 or outcome.status == "converged" and is_exact then return outcome end
    outcome = outcome_of(has_fallen and "diverged" or "no_finite_optimum")
    outcome.marks.unbounded = flown
    return outcome
end

---Moves to the least violation that these starts lead to. Nothing, and no move, where the budget ends first.
---@param starts nadir.Array[]
function Search:restore_feasibility(starts)
    local session = self.session
    local saved, found = session:save(), feasibility.restore(self.task, session, starts)
    session:value()
    if session:status() == "running" then return found end
    session:restore(saved)
    return nil
end

---@return nadir.Outcome
local function infeasible_outcome(found)
    local outcome = outcome_of(found.is_conflict and "infeasible" or "stalled", found.broken, found.bounds)
    outcome.cause = found.is_nearest and "near_miss" or nil
    return outcome
end

---@return nadir.Outcome
function Search:attempt_in_turn()
    local task, session = self.task, self.session
    local start, first = session:state()
    local best, lowest, theta, was_feasible = nil, math.huge, nil, false
    for attempt = 1, MOST_ATTEMPTS do
        local before, outcome = session:state(), self:descend(attempt > 1)
        outcome = outcome and session:status() == "running" and self:allow_for_flight(outcome, first)
        if not outcome and session:status() == "running" then
            local found = self:restore_feasibility(
                attempt == 1 and { start, (session:state()) } or { (session:state()), before }
            )
            if not found then return outcome_of(session:status()) end
            was_feasible = was_feasible or #found.broken == 0
            if not (was_feasible or best) then return infeasible_outcome(found) end
            -- From a feasible point, charts alone are sure to stay feasible.
            session:hold()
            outcome = attempt > 1 and self:finish()
            outcome = outcome and self:allow_for_flight(outcome, first)
        end
        if session:status() ~= "running" then return outcome_of(session:status()) end
        local reached, value = session:state()
        if outcome and FINAL[outcome.status] then
            outcome.lower = value - lowest > numbers.same_within(value, outcome.noise) and lowest or nil
            return outcome
        elseif outcome and not (value >= lowest) then
            best, lowest, theta = outcome, value, reached
        end
    end
    if theta then session:move(theta) end
    session:value()
    local broken = not best and feasibility.broken(task, session) or {}
    return best or outcome_of("stalled", broken[1] and broken)
end

---Whether the recording of the constraints gives what plain calls do, at the point and beside it.
function Search:recording_holds()
    local session, guest, constraints = self.session, self.task.guest, self.task.constraints
    ---@cast guest nadir.Session
    ---@cast constraints nadir.Constraints
    local z = session:variables()
    local moved = z + NEARBY * array.where(z, array.abs(z), 1) * (numbers.scatter(core.fill(1, 1, #z)) - 0.5)
    local theta, nearby = session:state(), session:parameters(moved)
    local here, there = constraints.f(theta), constraints.f(nearby)
    local room = SAME * (constraints:sizes(theta) + array.abs(there - here) / NEARBY)
    for at, plain in pairs { [theta] = here, [nearby] = there } do
        guest:move(at)
        if array.sum(array.less(room, array.abs(guest:residuals(guest:variables()) - plain))) > 0 then
            return false
        end
    end
    return true
end

---With every parameter fixed, nothing gives the constraints a unit but their own sides.
---@return nadir.Outcome
function Search:judge_fixed()
    local broken = findings.positions(self.task.constraints:broken(self.task.layout.start))
    return broken[1] and outcome_of("infeasible", broken) or self:judge("none", "finished")
end

---@return nadir.Outcome
function Search:solve()
    local session, guest = self.session, self.task.guest
    if not guest then return self:judge_fixed() end
    local start = session:save()
    local outcome = self:attempt_in_turn()
    if session:status() == "running" and guest:cost("value") and not self:recording_holds() then
        guest:forget(
            "a recording of `subject_to` differs from a plain call, as when a parameter meets ==, type or tonumber"
        )
        session:restore(start)
        outcome = self:attempt_in_turn()
    end
    return outcome
end

---Sets `constraints`. Multipliers mean nothing short of an optimum.
---@param result nadir.Result
---@param session nadir.Session
---@param outcome nadir.Outcome
---@return string|nil reason why their derivatives were not automatic
function M.report(result, session, outcome)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    local constraints = task.constraints
    result.constraints = {}
    if outcome.status == "interrupted" then return end
    -- There were none at the start, and it is an error if there are now.
    if not constraints then return task.no_constraints:gaps(origin.theta) and nil end
    local gaps = constraints:gaps(origin.theta)
    local multipliers, active =
        NAN * constraints.signs, array.max(constraints.equalities, array.less_equal(constraints.signs * gaps, 0))
    if result.converged and task.guest then
        multipliers, active = session:multipliers()
        -- Differences pass over a kink.
        local is_blurred = outcome.marks.rough and not (session:cost("value") and task.guest:cost("value"))
        if is_blurred then multipliers = array.where(active, NAN, 0) end
    end
    outcome.pressing = findings.positions(active * (1 - constraints.equalities))
    origin.is_infeasible = not result.converged and array.sum(constraints:broken(origin.theta)) > 0
    result.constraints = constraints:present(gaps, active, task.sign * constraints.signs * multipliers + 0)
    if not task.guest or task.guest:cost("value") then return nil end
    result.differentiation = result.differentiation == "automatic" and "finite-difference" or result.differentiation
    return (select(7, task.guest:state()))
end

return M
