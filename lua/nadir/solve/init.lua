---The solvers for minima: from the user's call, through the checks and the search, to a result.
local accuracy = require "nadir.model.accuracy"
local conclude = require "nadir.solve.conclude"
local core = require "nadir.core"
local curves = require "nadir.solve.curves"
local errors = require "nadir.base.errors"
local kinds = require "nadir.model.kinds"
local measurements = require "nadir.model.measurements"
local progress_line = require "nadir.base.progress"
local results = require "nadir.result"
local returns = require "nadir.model.returns"
local solver_options = require "nadir.solve.options"
local stacks = require "nadir.model.stack"
local strategy = require "nadir.solve.strategy"
local tasks = require "nadir.model.task"
local watch = require "nadir.solve.watch"

local M = {}

local twins = core.twins()

-- The default tolerance of a solve, for which those of inner solves were chosen; and a second search's, beside those.
local USUAL_TOLERANCE, TIGHTER = 1e-6, 1e-4
-- How often a search goes on with a higher mode of its random effects.
local MOST_REVISIONS = 5
-- Noise beyond this share of the value, or this much of a log-likelihood, would show in the estimates or their errors.
local FAINT_NOISE, FAINT_IN_LIKELIHOODS = 1e-5, 1e-3

---@param task nadir.Task
---@param theta nadir.Array
---@param thorough boolean
function M.check_supplied(task, theta, thorough)
    if not task:has_users_derivatives() or task.options.check_gradient == false then return end
    local fault = require("nadir.model.check").find_fault(task:metered(), theta, thorough)
    if fault then errors.fail("%s: %s. Set check_gradient = false to go on regardless", task.who, fault) end
end

local function add_hooks(task, settings)
    local schedule, all_rows = task.options.learning_rate, task.rows
    settings.twins, settings.begins_with_newton = twins, strategy.begins_with_newton(task)
    if type(schedule) == "function" then
        function settings.rate(step)
            local rate = schedule(step)
            if type(rate) == "number" and rate >= 0 and rate < math.huge then return rate end
            errors.fail(
                "%s: `learning_rate` gave %s at step %d, not a number from 0 up",
                task.who,
                errors.describe(rate),
                step
            )
        end
    end
    if all_rows then
        local batch = {}
        task:share(settings, core.store(true), batch)
        function settings.select_rows(rows)
            batch.rows = #rows > 0 and rows or nil
            task.rows = batch.rows or all_rows
        end
    end
    return settings
end

---Whether a search ended somewhere worth checking.
---@param outcome nadir.Outcome
local function came_to_rest(outcome) return not strategy.LIMITS[outcome.status] and outcome.status ~= "diverged" end

---Evaluates the start, and sets up its derivatives and any constraints.
---@param task nadir.Task
---@param session nadir.Session
---@return boolean finite
---@return boolean replaying
function M.begin(task, session)
    if task.constraints and not require("nadir.solve.constrained").attach(task, session) then
        return false, false
    end
    return task:begin(session)
end

---The answer must hold for plain calls too. Where the start could not be recorded, the answer may be.
---@param task nadir.Task
---@param session nadir.Session
---@param replaying boolean
---@return nadir.Outcome
function M.search(task, session, replaying)
    local new_search = task.constraints and require("nadir.solve.constrained").new or strategy.new
    local search = new_search(task, session, replaying or task:is_supplied())
    local start = session:save()
    local outcome = search:solve()
    local is_doubtful = outcome.status == "diverged" and session:has_guessed()
    if not (came_to_rest(outcome) or is_doubtful) or not task:may_record() or outcome.method == "none" then
        return outcome
    end
    task.misfit = nil
    session:value()
    local misfit = task.misfit
    local was_replaying = session:cost("value") ~= nil
    local is_replaying, misled = session:record(is_doubtful and 0 or 2)
    outcome.misfit = is_replaying and misfit or nil
    if misled and session:status() == "running" then
        session:restore(start)
        return M.search(task, session, is_replaying)
    elseif is_replaying ~= was_replaying and session:status() == "running" then
        search.exact = not was_replaying
        outcome = search:solve()
        if session:has_guessed() then return M.search(task, session, true) end
        if search.exact and came_to_rest(outcome) and not (session:value() and session:record(2)) then
            search.exact = false
            outcome = search:solve()
        end
    end
    return session:status() == "running" and outcome or search:judge(outcome.method, "finished")
end

---Whether the errors of inner solves could have decided an outcome.
---@param task nadir.Task
---@param outcome nadir.Outcome
---@param value number
local function is_blurred(task, outcome, value)
    if not came_to_rest(outcome) or outcome.status == "max_iterations" then return false end
    if (task.options.tolerance or USUAL_TOLERANCE) < USUAL_TOLERANCE then return true end
    local is_plain = outcome.status == "converged" and not next(outcome.marks)
        or outcome.status == "no_finite_optimum"
    local is_noisy = outcome.noise > FAINT_NOISE * math.abs(value) and not task.kind.seeks_zero
    return not is_plain or is_noisy or task.kind.is_likelihood and outcome.noise > FAINT_IN_LIKELIHOODS
end

---@param task nadir.Task
---@param session nadir.Session
---@return nadir.Outcome
local function search_afresh(task, session)
    session:forget()
    if task.guest then
        task.guest:forget()
        task.guest:move((session:state()))
        task:prime(task.guest)
    end
    local finite, replaying = task:begin(session)
    if finite then return M.search(task, session, replaying) end
    return strategy.new(task, session, false):judge(task.options.method or "auto", "not_finite")
end

---@param task nadir.Task
---@return nadir.Result
function M.run(task)
    local slack_solves = accuracy.slack_solves
    solver_options.check_method(task.who, task.options, task.layout, task.has_residuals)
    local progress <close> = progress_line.new()
    local session <close> = task:open(add_hooks(task, watch.settings(task, progress)))
    task.session = session
    local all_rows, finite, replaying = task.rows, M.begin(task, session)
    local method, outcome = task.options.method or "auto", nil
    -- The fitted values, or the shape of the residuals, may take one more call, which is paid for while the budget can.
    if task.options.stack then session:spend() end
    if finite and session:status() == "running" then
        if task.orthogonal then task.orthogonal:check_pointwise(task.layout.start) end
        M.check_supplied(task, task.layout.start, true)
        if method == "gsl.lm" and session:squares() < task.layout:dimension() then
            errors.fail('%s: method "gsl.lm" needs at least as many residuals as parameters', task.who)
        end
        outcome = M.search(task, session, replaying)
        if accuracy.slack_solves > slack_solves and is_blurred(task, outcome, (session:progress())) then
            task:tighten(TIGHTER)
            outcome = search_afresh(task, session)
        end
        for _ = 1, task.marginal and MOST_REVISIONS or 0 do
            if not came_to_rest(outcome) then break end
            if not require("nadir.solve.effects").has_changed(task, (session:state())) then break end
            outcome = search_afresh(task, session)
        end
        task.rows = all_rows
        if task.orthogonal and came_to_rest(outcome) then task.orthogonal:check_pointwise((session:state())) end
        if task:is_supplied() and came_to_rest(outcome) then M.check_supplied(task, (session:state()), false) end
    end
    if not outcome or session:status() ~= "running" then
        outcome = strategy.new(task, session, false):judge(outcome and outcome.method or method, "not_finite")
    end
    local result = conclude(task, session, outcome)
    progress:__close()
    return results.announce(result, task.options, task.who)
end

---Solves a task again, in silence, from other values.
---@param task nadir.Task
---@param theta nadir.Array
---@return nadir.Result
function M.again(task, theta)
    local options = {}
    for name, value in pairs(task.options) do
        options[name] = value
    end
    options.quiet, options.check_gradient, options.strict, options.trace, options.callback =
        true, false, nil, nil, nil
    local copy = tasks.new(task.who, task.kind, task.user, task.layout:restart(theta), options, task.curve)
    copy.store = task.store
    return (M.run(copy))
end

local function solver(name)
    local who = "nd." .. name
    return function(f, start, options)
        return (M.run(tasks.new(who, kinds[name], f, start, solver_options.check(who, options))))
    end
end

---@alias nadir.Solver fun(f: function, start: any, options?: table): nadir.Result

---@type nadir.Solver
M.minimize = solver("minimize")
---@type nadir.Solver
M.maximize = solver("maximize")
---@type nadir.Solver
M.mle = solver("mle")

---The shape of the residuals at the start.
---@return nadir.Stack
local function shape_of_residuals(who, f, start, options)
    local task = tasks.new(who, kinds.least_squares, f, start, { data = options.data })
    local value = returns.list(who, task.user, task:call(task.user, task.layout.start))
    if type(value) == "table" and rawlen(value) > 0 and rawget(value, 0) == nil or stacks.is_needed_for(value) then
        return stacks.of(value, ("%s: the result of %s"):format(who, returns.describe(task.user)))
    end
    return stacks.of(task:as_vector(value), who)
end

---@type nadir.Solver
function M.least_squares(f, start, options)
    local who = "nd.least_squares"
    options = solver_options.check(who, options)
    if measurements.need_shape(options) then
        measurements.prepare(who, options, shape_of_residuals(who, f, start, options))
    end
    options.takes_sets = true
    return (M.run(tasks.new(who, kinds.least_squares, f, start, options)))
end

---@param model fun(x: any, p: any, data?: any): any
---@param options? table
---@return nadir.Result
function M.curve_fit(model, x, y, start, options)
    local who = "nd.curve_fit"
    errors.check(who, "the model", model, errors.rules.call)
    options = solver_options.check(who, options)
    local curve = curves.new(model, x, y, options)
    return (M.run(tasks.new(who, kinds.curve_fit, model, start, options, curve)))
end

return M
