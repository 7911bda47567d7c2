---Roots of one equation or of a system.
local array = require "nadir.array"
local conclude = require "nadir.solve.conclude"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local kinds = require "nadir.model.kinds"
local numbers = require "nadir.base.numbers"
local parameters = require "nadir.model.parameters"
local progress_line = require "nadir.base.progress"
local results = require "nadir.result"
local solve = require "nadir.solve"
local solver_options = require "nadir.solve.options"
local strategy = require "nadir.solve.strategy"
local tasks = require "nadir.model.task"
local text = require "nadir.base.text"
local watch = require "nadir.solve.watch"

local M = {}

local DEFAULT_ITERATIONS = 3000
-- Iterations of one attempt. Newton's first must cross the range of doubles by halving, to a multiple root at 0.
local FIRST_ATTEMPT, LATER_ATTEMPT = 1200, 200

local NEWTON = {
    auto = "newton-raphson",
    newton = "newton-raphson",
    ["newton-raphson"] = "newton-raphson",
    ["gsl.newton"] = "gsl.newton",
    ["gsl.hybridsj"] = "gsl.hybridsj",
}

---What "auto" tries from the start where Newton's method has failed. That method finishes each.
local FALLBACKS = {
    { method = "newton-raphson", name = "newton", natural = true },
    { method = "levenberg-marquardt" },
    { method = "levenberg-marquardt", relative = true },
    { method = "gsl.hybridsj", needs_no_bounds = true },
}

---@param task nadir.Task
---@param session nadir.Session
---@return nadir.Outcome
local function judge(task, session, method, stop, bracketed)
    local exact = task:is_supplied() or session:cost("value") ~= nil
    local ending = { root = true, stop = stop, bracketed = bracketed, exact = exact }
    local outcome = session:judge(ending) --[[@as nadir.Outcome]]
    outcome.method = method
    return outcome
end

local function finish(task, session, outcome)
    return (results.announce(conclude(task, session, outcome), task.options, task.who))
end

---@class nadir.RootSearch
---@field task nadir.Task
---@field session nadir.Session
---@field iterations integer that may still be spent
local Search = {}
Search.__index = Search

---@return string stop
function Search:run(method, settings, most)
    settings.max_iterations = math.min(self.iterations, most or self.iterations)
    local stop, used = self.session:run(method, settings)
    self.iterations = self.iterations - used
    return stop == "max_iterations" and self.iterations > 0 and "finished" or stop
end

---@param outcome nadir.Outcome
function Search:is_over(outcome)
    return outcome.status == "converged" or strategy.LIMITS[outcome.status] or self.iterations <= 0
end

---Brent's method on each change of sign around the start. A zero that a probe lands on may be a mere tail, so none
---of these counts as the user's bracket.
---@return nadir.Outcome|nil
function Search:in_brackets(start)
    local session, layout = self.session, self.task.layout
    local function f(z) return session:residuals(core.fill(z, 0, 1))[1] end
    local lower, upper =
        layout.lower and layout.lower[1] or -math.huge, layout.upper and layout.upper[1] or math.huge
    for bracket in require("nadir.solve.brackets").around(f, start, lower, upper) do
        local stop = self:run("brent", { left = bracket[1], right = bracket[2] }, LATER_ATTEMPT)
        local outcome = judge(self.task, session, "brent", stop)
        if self:is_over(outcome) then return outcome end
    end
end

---@return nadir.Outcome|nil
function Search:by_fallbacks(first)
    for _, fallback in ipairs(FALLBACKS) do
        if not (fallback.needs_no_bounds and self.task.layout.lower) then
            self.session:restore(first)
            self:run(fallback.method, { natural = fallback.natural, relative = fallback.relative }, LATER_ATTEMPT)
            local stop = self:run("newton-raphson", {}, LATER_ATTEMPT)
            local outcome = judge(self.task, self.session, fallback.name or fallback.method, stop)
            if self:is_over(outcome) then return outcome end
        end
    end
end

---Newton's method; and for "auto", where that fails, a search for a bracket and then other methods.
---@return nadir.Outcome
function Search:solve()
    local task, session = self.task, self.session
    local name, undamped = task.options.method or "auto", task.options.damping == false
    local first, start, falls_back = session:save(), session:variables(), name == "auto" and not undamped
    local stop = self:run(NEWTON[name], { undamped = undamped }, falls_back and FIRST_ATTEMPT or nil)
    local outcome = judge(task, session, name == "auto" and "newton" or name, stop)
    if self:is_over(outcome) or not falls_back then return outcome end
    local saved = session:save()
    local other = #start == 1 and self:in_brackets(start[1]) or self:by_fallbacks(first)
    if other and other.status == "converged" then return other end
    session:restore(saved)
    return other and strategy.LIMITS[other.status] and other or outcome
end

---@param f function
---@param options? table
---@return nadir.Result
function M.root(f, start, options)
    local who = "nd.root"
    local task = tasks.new(who, kinds.root, f, start, solver_options.check(who, options))
    if task.layout.size == 0 then errors.fail("%s: every unknown is fixed", who) end
    local method = task.options.method or "auto"
    if not NEWTON[method] then
        errors.fail('%s: unknown method "%s"%s', who, method, errors.suggest(method, errors.sorted_keys(NEWTON)))
    end
    if method:find("^gsl") and (task.options.damping ~= nil or task.layout.lower) then
        errors.fail('%s: method "%s" would ignore `damping` and bounds', who, method)
    end
    local progress <close> = progress_line.new()
    local session <close> = task:open(watch.settings(task, progress))
    task.session = session
    local finite, replaying = task:begin(session)
    -- The equations at the answer take one more call, which is paid for while the budget can.
    session:spend()
    if
        session:status() ~= "running"
        or not finite and not numbers.are_finite(session:residuals(session:variables()))
    then
        local outcome = session:judge { stop = "not_finite" }
        ---@cast outcome nadir.Outcome
        outcome.method = method
        return finish(task, session, outcome)
    end
    if task.count ~= task.layout:dimension() then
        errors.fail(
            "%s: there are %s for %s; use nd.least_squares",
            who,
            text.count(task.count, "equation"),
            text.count(task.layout:dimension(), "unknown")
        )
    end
    solve.check_supplied(task, task.layout.start, true)
    local iterations = task.options.max_iterations or DEFAULT_ITERATIONS
    local search = setmetatable({ task = task, session = session, iterations = iterations }, Search)
    local first = session:save()
    local outcome = search:solve()
    -- The answer must hold for plain calls too, and a failure may come of a recording's wrong slopes.
    if replaying and not strategy.LIMITS[outcome.status] then
        session:value()
        local is_replaying, misled = session:record(outcome.status == "converged" and 0 or 1)
        if misled then session:restore(first) end
        if misled or not is_replaying then
            search.iterations = iterations
            outcome = search:solve()
        elseif session:status() ~= "running" then
            outcome = judge(task, session, outcome.method, "finished")
        end
    end
    progress:__close()
    return finish(task, session, outcome)
end

local BRACKETING = { brent = true, bisection = true, ["gsl.brent"] = true }

---@param f fun(x: number): number
---@param a number
---@param b number
---@param options? table
---@param by_rows? fun(rows: integer): any takes over if f gives several numbers
---@return nadir.Result
function M.root_between(f, a, b, options, by_rows)
    local who = "nd.root_between"
    a, b = core.plain(a, who), core.plain(b, who)
    if type(a) ~= "number" or type(b) ~= "number" or a - a ~= 0 or b - b ~= 0 then
        errors.fail("%s: the ends of the bracket must be finite numbers", who)
    end
    a, b = math.min(a, b), math.max(a, b)
    local task =
        tasks.new(who, kinds.root_between, f, parameters.bounded(a, a, b), solver_options.check(who, options))
    local method = task.options.method == "auto" and "brent" or task.options.method or "brent"
    if not BRACKETING[method] then
        errors.fail(
            '%s: unknown method "%s"%s',
            who,
            method,
            errors.suggest(method, errors.sorted_keys(BRACKETING))
        )
    end
    task.bracket, task.options.differentiation = { a, b }, "finite-difference"
    local at_a = core.plain(task.f(array.array { a }), "a solve inside the function")
    if #at_a > 1 and by_rows then return by_rows(#at_a) end
    local at_b = core.plain(task.f(array.array { b }), "a solve inside the function")
    if #at_a ~= 1 then task:fail_result(f, "one number", at_a) end
    if not (at_a[1] <= 0 and at_b[1] >= 0 or at_a[1] >= 0 and at_b[1] <= 0) then
        errors.fail(
            "%s: there is no sign change in the bracket: f(%s) = %s and f(%s) = %s",
            who,
            text.number(a, 15),
            text.number(at_a[1]),
            text.number(b, 15),
            text.number(at_b[1])
        )
    end
    local session <close> = task:open(watch.settings(task, progress_line.new()))
    task.session = session
    session:value()
    -- The two ends have been called, and the equation at the answer will be.
    for _ = 1, 3 do
        session:spend()
    end
    local settings = { left = a, right = b, max_iterations = task.options.max_iterations or DEFAULT_ITERATIONS }
    return finish(task, session, judge(task, session, method, session:run(method, settings), true))
end

return M
