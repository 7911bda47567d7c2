---The full diagnosis of a result: its findings, how it converged, its conditioning, and its sensitivity to the start.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local findings = require "nadir.result.findings"
local numbers = require "nadir.base.numbers"
local progress = require "nadir.solve.review"
local random = require "nadir.array.random"
local results = require "nadir.result"
local reuse = require "nadir.model.reuse"
local solve = require "nadir.solve"
local text = require "nadir.base.text"

local M = {}

-- A step below this share of x is rounding. Convergence is linear where the last step, and those before it on
-- average, are above these shares of their predecessors.
local LEAST_STEP, LAST_RATIO, MEAN_RATIO = 1e-13, 0.1, 0.2
-- Starts move by this share of their size. Answers are the same within the second, or near zero, the third of that.
local NEARBY, SAME_PLACE, NEAR_ZERO = 0.2, 1e-3, 0.01

local NAN = 0 / 0

---The order q and the rate in |step k+1| = rate × |step k|^q, from the last steps that stand clear of rounding.
local function observed_order(history, size)
    local steps = {}
    for i = 2, #history do
        if history[i].step_norm > LEAST_STEP * size then steps[#steps + 1] = history[i].step_norm end
    end
    local count = #steps
    if count < 3 then return NAN, NAN end
    local span = math.min((count - 1) // 2, 10)
    local rate = (steps[count] / steps[count - span]) ^ (1 / span)
    if steps[count] > LAST_RATIO * steps[count - 1] and rate > MEAN_RATIO then
        return math.log(steps[count] / steps[count - span]) / math.log(
            steps[count - span] / steps[count - 2 * span]
        ) > 0 and 1 or NAN,
            rate
    end
    local order = math.log(steps[count] / steps[count - 1]) / math.log(steps[count - 1] / steps[count - 2])
    return order > 0 and order < 5 and order or NAN, steps[count] / steps[count - 1]
end

local function condition_of(matrix)
    local values = select(2, core.eigen(matrix))
    return values and array.max(array.abs(values)) / array.min(array.abs(values)) or math.huge
end

---Solves again from starts within a fifth of the size of the first.
---@param task nadir.Task
local function sensitivity(result, task, count)
    local _ <close> = reuse.share()
    local session <close> = task:open()
    local z, rng, theta = session:variables(), random.rng(task.options.seed), results.origin(result).theta
    local same, other, better = 0, 0, nil ---@type integer, integer, nadir.Result?
    local level = numbers.same_within(result.value, results.origin(result).noise)
    for _ = 1, count do
        local again = solve.again(
            task,
            session:parameters(z + NEARBY * array.where(z, array.abs(z), 1) * rng:uniform(#z, -1, 1))
        )
        local distance = array.max(
            array.abs(results.origin(again).theta - theta)
                / array.max(array.abs(theta), NEAR_ZERO * array.abs(task.layout.start), 1e-300)
        )
        local gain = task.sign * (result.value - again.value)
        if again.converged and (math.abs(gain) <= level or distance < SAME_PLACE) then
            same = same + 1
        elseif again.converged then
            other, better =
                other + 1,
                gain > 0 and (not better or task.sign * (better.value - again.value) > 0) and again or better
        end
    end
    return { starts = count, same = same, other = other, better = better }
end

local function describe_order(order, rate)
    if order ~= order then return "too few steady steps to tell" end
    if order < 1.1 then return ("linear, with each step %s of the last"):format(text.number(rate, 2)) end
    return ("%s (order %s)"):format(
        order < 1.7 and "superlinear" or order < 2.5 and "quadratic" or "faster than quadratic",
        text.number(order, 2)
    )
end

local function show(diagnosis)
    local rows = { { "iteration", "value", "|gradient|", "|step|" } }
    for k, i in ipairs(text.ends(#diagnosis.history, 16)) do
        local row = diagnosis.history[i]
        rows[k + 1] = i
                and {
                    tostring(row.iteration),
                    text.number(row.value, 12),
                    row.gradient_norm == row.gradient_norm and text.number(row.gradient_norm, 3) or "",
                    i > 1 and text.number(row.step_norm, 3) or "",
                }
            or { "..." }
    end
    local facts = { { "convergence", describe_order(diagnosis.order, diagnosis.rate) } }
    if diagnosis.condition == diagnosis.condition then
        facts[#facts + 1] = {
            "condition number",
            ("%s; %s with units removed"):format(
                text.number(diagnosis.condition, 3),
                text.number(diagnosis.scaled_condition, 3)
            ),
        }
    end
    if diagnosis.sensitivity then
        facts[#facts + 1] = {
            "nearby starts",
            ("%d of %d reach the same optimum"):format(diagnosis.sensitivity.same, diagnosis.sensitivity.starts),
        }
    end
    return table.concat({
        "Diagnosis: " .. diagnosis.status,
        text.table(rows, "r"),
        text.table(facts, "ll"),
        diagnosis.findings[1] and findings.show(diagnosis.findings) or "No findings.",
    }, "\n\n")
end

---@param result nadir.Result
---@param options? { starts?: integer }
---@return table
function M.diagnose(result, options)
    options = errors.check_options("result:diagnose", options, { starts = errors.rules.count })
    local origin = results.origin(result)
    local diagnosis = {
        status = result.status,
        history = result.history,
        condition = NAN,
        scaled_condition = NAN,
        findings = table.move(result.findings, 1, #result.findings, 1, {}),
    }
    diagnosis.order, diagnosis.rate = observed_order(result.history, math.sqrt(array.sum(origin.theta ^ 2)))
    local task = origin.task
        and result.status ~= "not_finite"
        and origin.layout.size > 0
        and results.task_of(result, "result:diagnose")
    local is_search = task and not task.kind.seeks_zero and result.differentiation ~= "none"
    local hessian = task
        and not task.constraints
        and (is_search and progress.hessian_at(task, origin.theta) or task.linear and result.hessian)
    if hessian then
        local units = array.columns(array.sqrt(array.abs(array.diag(hessian))))
        diagnosis.condition, diagnosis.scaled_condition =
            condition_of(hessian), condition_of(hessian / units / array.transpose(units))
    end
    if task and is_search and result.converged and options.starts ~= 0 then
        local found = sensitivity(result, task, options.starts or 8)
        diagnosis.sensitivity = found
        if found.other > 0 then
            table.insert(
                diagnosis.findings,
                findings.make(result, "sensitive_to_start", nil, found.other, found.starts)
            )
        end
        if found.better then
            table.insert(
                diagnosis.findings,
                findings.make(
                    result,
                    "better_elsewhere",
                    nil,
                    "a nearby start reached " .. text.number(found.better.value, 10)
                )
            )
        end
    end
    return setmetatable(diagnosis, { __tostring = show })
end

return M
