---Findings about how a search went: its learning rate, its scaling and its budget.
local core = require "nadir.core"
local findings = require "nadir.result.findings"
local methods = require "nadir.solve.methods"
local numbers = require "nadir.base.numbers"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

-- Advice is not worth a larger Hessian; and this ratio of curvatures costs a first-order method thousands of steps.
local MOST_PARAMETERS, POOR_SCALING = 200, 1e3
-- Steps oscillate if this share of the last few raised the value; and crawl below this share of the stable rate.
local LAST_STEPS, OSCILLATING, CRAWLING = 20, 0.3, 0.1

---The Hessian in the search variables, where it is small and finite.
---@param task nadir.Task
---@param theta nadir.Array
---@return nadir.Array|nil
function M.hessian_at(task, theta)
    if task.layout.size > MOST_PARAMETERS or task.layout:dimension() ~= task.layout.size then return nil end
    local session <close> = task:metered():open { at = theta }
    task:prime(session)
    local hessian = session:hessian()
    return numbers.are_finite(hessian) and hessian or nil
end

local function greatest_curvature(hessian)
    local values = hessian and select(2, core.eigen(hessian))
    return values and values[#values] > 0 and values[#values] or nil
end

---The share of the last steps that raised the minimised value.
local function share_of_rises(history, sign)
    local rises, steps = 0, math.min(#history - 1, LAST_STEPS)
    for i = #history - steps + 1, #history do
        rises = rises + (sign * history[i].value >= sign * history[i - 1].value and 1 or 0)
    end
    return rises / math.max(steps, 1)
end

---Whether a method that takes its step whatever happens has been going uphill.
---@param result nadir.Result
---@return boolean
local function overshoots(result)
    local task = results.origin(result).task --[[@as nadir.Task]]
    local history = result.history
    local takes_any_step = task.options.learning_rate or result.method == "sgd" or result.method == "adam"
    if not takes_any_step or result.converged then return false end
    local worse = task.sign * history[#history].value >= task.sign * history[1].value
    local status = result.status
    if worse and status ~= "saddle" and status ~= "flat" then return #history > 1 or status ~= "max_iterations" end
    local may_oscillate = status == "diverged" or status == "max_iterations" and result.method == "gradient-descent"
    return may_oscillate and share_of_rises(history, task.sign) > OSCILLATING
end

local function judge_rate(result, task, hessian)
    local is_plain = result.method ~= "adam" and not task.options.samples
    if overshoots(result) then
        local curvature = is_plain and greatest_curvature(M.hessian_at(task, task.layout.start))
        findings.add(
            result,
            "learning_rate_too_large",
            nil,
            curvature and ("at the start it must be below %s"):format(text.number(2 / curvature, 3))
                or "try a tenth of it"
        )
        return
    end
    local rate = result.history[#result.history].step_size
    local curvature = is_plain and task.options.learning_rate and greatest_curvature(hessian)
    if curvature and rate * curvature < CRAWLING and result.status == "max_iterations" then
        findings.add(result, "learning_rate_too_small", nil, text.number(1 / curvature, 2))
    end
end

---@param result nadir.Result
---@param hessian nadir.Array
---@return nadir.Finding|nil
function M.scaling(result, hessian)
    local least, greatest
    for i = 1, #hessian do
        if hessian[i][i] > 0 then
            least = least and hessian[least][least] <= hessian[i][i] and least or i
            greatest = greatest and hessian[greatest][greatest] >= hessian[i][i] and greatest or i
        end
    end
    local ratio = least and hessian[greatest][greatest] / hessian[least][least] or 1 ---@type any
    if ratio < POOR_SCALING then return nil end
    return findings.make(result, "poor_scaling", { greatest, least }, text.number(ratio, 2))
end

---For a named method that failed or laboured.
---@param result nadir.Result
function M.review(result)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    local method = methods[task.options.method]
    local cut_short = result.status == "interrupted" or result.status == "stopped" or result.status == "max_time"
    if not method or not (method.first_order or method.options and method.options.learning_rate) or cut_short then
        return
    end
    local hessian = result.status ~= "max_evaluations" and M.hessian_at(task, origin.theta) or nil
    judge_rate(result, task, hessian)
    result.findings[#result.findings + 1] = hessian and method.first_order and M.scaling(result, hessian) or nil
end

local LIMIT_NAMES = { max_iterations = "iterations", max_evaluations = "evaluations", max_time = "time" }

---@param result nadir.Result
function M.budget(result)
    local task = results.origin(result).task --[[@as nadir.Task]]
    local history = result.history
    local last, before = history[#history], history[math.max(#history - 1, 1)]
    local gain = task.kind.gain(before.value, last.value)
    local seen = ("the limit on %s was reached "):format(LIMIT_NAMES[result.status])
        .. (
            gain > 0
                and ("while the value was still improving, by %s in the last step"):format(text.number(gain, 2))
            or "before the answer could be verified"
        )
    findings.add(
        result,
        "budget_spent",
        nil,
        seen,
        task.options.epochs and result.status == "max_iterations" and "epochs" or result.status
    )
end

return M
