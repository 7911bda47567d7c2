---A solver inside a model. It runs as it does anywhere, on plain values; a recording then follows its answer.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local objectives = require "nadir.model.objectives"
local results = require "nadir.result"

local each = core.elementwise

-- Following an answer takes a dense Jacobian.
local MOST_UNKNOWNS = 300
-- Newton's method may move a solver's answer by this share of its size. More shows a trace of another function.
local SAME_ANSWER = 1e-4
-- A solve that ended so was cut short on purpose, and its last point is what the model means.
local ON_PURPOSE = { max_iterations = "max_iterations", max_evaluations = "max_evaluations", stopped = "callback" }

---A task keeps plain copies of these solvers' data, which may depend on the outer parameters.
---@type table<string, fun(task: nadir.Task, ...): fun(theta: nadir.Array): any>
local WITH_LIVE_DATA = {
    curve_fit = function(task, _, _, y)
        return function(theta)
            return objectives.weigh(task, task.misfit_at(theta) + (task.y - task.stack:flatten(y, task.who)))
        end
    end,
    ols = function(task, X, y)
        X = core.as_array(X, task.who)
        X = core.slice(X, 0, X.rows, X.columns)
        return function(theta) return objectives.weigh(task, core.dot(X, theta) - core.as_array(y, task.who)) end
    end,
}

---The last entry of a simplex follows from the others.
---@param layout nadir.Layout
---@param theta nadir.Array
local function completed(layout, theta)
    for _, leaf in ipairs(layout.leaves) do
        if leaf.domain == "simplex" then
            theta = theta:copy()
            theta[leaf.offset + leaf.count] = 1 - core.sum(core.slice(theta, leaf.offset, leaf.count - 1))
        end
    end
    return theta
end

---As src/calculus/continuation.h has it.
---@param task nadir.Task
---@param theta nadir.Array
local function find_held(task, theta, lower, upper)
    local at_lower, at_upper = each.less_equal(theta, lower), each.less_equal(upper, theta)
    local held = each.where(at_lower * at_upper, 0 / 0, at_lower - at_upper) * (task.kind.seeks_zero and 0 or 1)
    for _, leaf in ipairs(task.layout.leaves) do
        if leaf.domain == "simplex" then held[leaf.offset + leaf.count] = 0 / 0 end
    end
    return held
end

---The answer as a value of the active recording.
---@param task nadir.Task
---@param f fun(theta: nadir.Array): any
---@param theta nadir.Array
local function record(task, f, theta)
    local layout = task.layout
    local x, lower, upper = core.argument(#theta), layout:box_around(theta)
    local traced = core.trace(function(at)
        local value = f(completed(layout, at))
        return task.has_residuals and not task.kind.seeks_zero and task.kind.value_of(value) or value
    end, false, x, theta)
    local sizes = each.max(each.abs(theta), each.where(layout.start, each.abs(layout.start), 1))
    local held = find_held(task, theta, lower, upper)
    return completed(layout, core.record_solution(theta, x, traced, lower, upper, held, sizes)), sizes
end

---The answer to its last bits, as a replay will have it; or nil, and why a recording cannot follow it.
---@param task nadir.Task
---@param theta nadir.Array
---@return nadir.Array|nil
---@return string|nil
local function refine(task, f, theta)
    if task.constraints then return nil, "it has constraints" end
    if task.orthogonal then return nil, "it has `sigma_x`" end
    if #theta > MOST_UNKNOWNS then return nil, ("it has over %d unknowns"):format(MOST_UNKNOWNS) end
    local succeeded, refined, sizes = core.apart(function()
        local recorded, its_sizes = record(task, f, theta)
        return core.evaluate(recorded), its_sizes
    end)
    if not succeeded then return nil, tostring(refined):match("[^\n]*") end
    if core.largest(each.abs(refined - theta) / sizes) <= SAME_ANSWER then return refined end
    return nil, "its answer is no regular root or smooth minimum"
end

local function in_silence(solver, ...)
    local was_silent = results.silent
    local _ <close> = setmetatable({}, { __close = function() results.silent = was_silent end })
    results.silent = true
    return solver(...)
end

---@param result nadir.Result
---@param task nadir.Task
local function show_value(result, task, f, theta)
    result.x = task.layout:shape(theta)
    if task.kind.seeks_zero then return end
    result.value = task.kind.value_of(f(theta))
    if task.kind.is_likelihood then result.loglik = result.value end
    if task.curve then result.fitted = task.stack:shape(task.misfit_at(theta) + task.y) end
end

---@param name string
---@param solver fun(...): nadir.Result
---@return nadir.Result
return function(name, solver, ...)
    local touched, result = core.aside(in_silence, solver, ...)
    local origin = results.origin(result)
    local task, theta = assert(origin.task), origin.theta
    local on_purpose = task.options[ON_PURPOSE[result.status]] or task.options.samples
    if not result.converged and not on_purpose then
        errors.fail_outside_fits("%s did not converge (%s): %s", task.who, result.status, result.message)
        result.x, result.value = task.layout:shape(theta * (0 / 0)), 0 / 0
        -- Nothing is known of other points, so the recording serves none.
        if touched then core.insist(0 / 0) end
        return result
    end
    local f = WITH_LIVE_DATA[name] and WITH_LIVE_DATA[name](task, ...) or task.f
    local refined, obstacle = nil, "it stops before its answer" ---@type any, any
    if not on_purpose and #theta > 0 then
        refined, obstacle = select(2, core.aside(refine, task, f, theta))
    end
    if touched and not refined then
        core.abandon(("no derivative passes through %s, since %s"):format(task.who, obstacle))
    elseif touched then
        refined = record(task, f, refined)
        core.insist(refined)
    end
    if refined then show_value(result, task, f, refined) end
    return result
end
