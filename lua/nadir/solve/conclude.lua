---Turns a finished search into its result, with findings and standard errors.
local results = require "nadir.result"

-- The equations at a root are all rounding, so their noise is this share of the largest.
local SAME_EQUATIONS = 1e-3

---The value of a root is its equations, and not the sum of their squares.
---@param result nadir.Result
---@param task nadir.Task
local function show_equations(result, task, theta)
    local equations = task.f(theta)
    result.value = task.layout.root.kind == "number" and #equations == 1 and equations[1] or equations:tolist()
    result.differentiation = task.bracket and "none" or result.differentiation
    results.origin(result).noise = SAME_EQUATIONS * task.kind.value_of(equations)
end

---@param task nadir.Task
---@param session nadir.Session
---@param outcome nadir.Outcome
---@return nadir.Result
return function(task, session, outcome)
    local theta, value, gradient, iterations, evaluations, differenced, reason = session:state()
    local layout, labels = task.layout, task.options.labels
    local replayed, numbers = session:cost("value") and not differenced, session:history()
    local is_exact = replayed or task:is_supplied() and not differenced
    if task.marginal and task.marginal.has_exact_gradient == false then
        is_exact, reason = false, "a third derivative of the joint density is not finite"
    end
    local result = results.new({
        solver = task.who:sub(4),
        x = layout:shape(theta),
        value = task.sign * value,
        gradient = layout:shape_gradient(task.sign > 0 and gradient or -gradient),
        labels = labels and layout:names(labels),
        status = outcome.status,
        converged = outcome.status == "converged",
        findings = {},
        iterations = iterations,
        evaluations = evaluations,
        method = outcome.method,
        differentiation = task:has_users_derivatives() and "supplied"
            or is_exact and "automatic"
            or "finite-difference",
        -- Naming what comes later makes room for it.
        message = nil,
        se = nil,
        vcov = nil,
        hessian = nil,
    }, {
        layout = layout,
        theta = theta,
        task = task,
        numbers = numbers,
        noise = outcome.noise,
        shortfall = outcome.shortfall,
        inside = outcome.inside,
    })
    if task.kind.seeks_zero then show_equations(result, task, theta) end
    if task.options.subject_to then
        local their_reason = require("nadir.solve.constrained").report(result, session, outcome)
        reason = reason or their_reason
    end
    if numbers.columns == 0 then
        result.history = {
            {
                iteration = 0,
                value = task.sign * value,
                gradient_norm = 0 / 0,
                step_size = 0,
                step_norm = 0,
                evaluations = evaluations,
                x = layout:shape(theta),
            },
        }
    end
    if
        outcome.status == "converged"
        and not next(outcome.marks)
        and not reason
        and not outcome.lower
        and not task.curve
        and not task.constraints
    then
        result.message = "converged"
    else
        require("nadir.solve.explain")(result, session, outcome, reason)
    end
    if task.curve and outcome.status ~= "interrupted" then
        local misfit, stack = outcome.misfit or task.misfit_at(theta), task.curve.stack
        result.residuals, result.fitted = stack:shape(-misfit), stack:shape(task.curve.y + misfit)
    end
    local has_sets = task.stack and task.stack.has_sets and (task.curve or task.stack.is_named)
    if has_sets and result.converged then
        result.data_sets = require("nadir.solve.goodness").by_data_set(task, task:metered().f(theta))
    end
    if task.kind.is_fit then require("nadir.solve.covariance").attach(result, session, outcome) end
    if task.marginal then require("nadir.solve.effects").attach(result, outcome) end
    result.evaluations, task.session, task.guest, task.misfit = select(2, session:progress()), nil, nil, nil
    return result
end
