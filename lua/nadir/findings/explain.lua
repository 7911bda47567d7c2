---Turns the verdict's status and marks into findings, and the first of them into the result's message.
local array = require "nadir.array"
local core = require "nadir.core"
local findings = require "nadir.findings"
local progress = require "nadir.findings.progress"
local results = require "nadir.result"
local text = require "nadir.text"

local add, positions_of = findings.add, findings.positions

local function all_parameters(task) return positions_of(array.ones(task.layout.size)) end

local function describe_terms(terms, weights)
    local bad = (1 - array.isfinite(terms)) * (weights and array.sign(weights) or 1)
    local rows, parts = positions_of(bad), {}
    if #rows == 0 then return nil end
    local missing = positions_of(bad * array.isnan(terms))
    parts[1] = ("%d of %d terms %s not finite at the start, in %s %s"):format(
        #rows,
        #terms,
        #rows == 1 and "is" or "are",
        #rows == 1 and "row" or "rows",
        text.list(rows, 10)
    )
    if #missing > 0 and #missing < #rows then
        local infinite = positions_of(bad * (1 - array.isnan(terms)))
        parts[2] = (" (%d are NaN; %d infinite, in %s %s)"):format(
            #missing,
            #infinite,
            #infinite == 1 and "row" or "rows",
            text.list(infinite, 10)
        )
    end
    return table.concat(parts)
        .. (#rows < #terms and "; look for missing values (nd.drop_missing) or impossible ones in those rows" or "")
end

---@param result nadir.Result
---@param task nadir.Task
local function explain_not_finite(result, task, session)
    local value = task.has_residuals and result.history[1].value or result.value
    local theta = results.origin(result).theta
    if result.iterations > 0 or type(value) == "number" and value - value == 0 then
        return add(
            result,
            "not_finite",
            nil,
            "the next step, or a derivative here, is not finite; keep to the function's domain with nd.positive or \z
                nd.bounded"
        )
    end
    local terms = task.terms and task.terms(theta)
    local seen = core.kind(terms) == "vector" and task.kind ~= "root" and describe_terms(terms, task.weights)
    local advice = seen and seen:find(";") and ""
        or "; check the data for missing values, and start inside the function's domain"
    local origin = task:may_record() and session:blame()
    return add(
        result,
        "not_finite",
        nil,
        "%s%s%s",
        seen or ("the function is %s at the start"):format(text.number(value)),
        advice,
        origin and (". It first arises at %s"):format(origin) or ""
    )
end

---Parameters of an open domain that have gone to its edge.
local function at_edges(task, theta)
    local positions = {}
    for _, leaf in ipairs(task.layout.leaves) do
        for i = leaf.offset + 1, leaf.domain ~= "free" and leaf.domain ~= "bounded" and leaf.offset + leaf.count or 0 do
            local low = theta[i] < 1e-7 * task.layout.start[i]
            if low or leaf.domain == "probability" and 1 - theta[i] < 1e-7 * (1 - task.layout.start[i]) then
                positions[#positions + 1] = i
            end
        end
    end
    return positions
end

---Whether the value is still falling steadily where a log-scale parameter can go no further.
local function falls_at_the_extreme(task, session, theta)
    local back, extreme = theta:copy(), false
    for _, leaf in ipairs(task.layout.leaves) do
        for i = leaf.offset + 1, leaf.domain == "positive" and leaf.offset + leaf.count or 0 do
            if math.abs(math.log(theta[i] / task.layout.start[i])) > 25 then
                back[i], extreme = theta[i] * (task.layout.start[i] / theta[i]) ^ 0.1, true
            end
        end
    end
    if not extreme or task.has_residuals then return false end
    local value = select(2, session:state())
    return task.f(back) - value > 1e-3 * (task.f(task.layout.start) - value)
end

---Whether the estimates have grown far, still gaining, until the function overflowed.
local function stopped_by_overflow(task, theta)
    local start = task.layout.start
    local lower, upper = task.layout:edges()
    local free = 1 - array.max(array.isfinite(lower), array.isfinite(upper))
    if task.kind ~= "mle" or array.max(free * array.abs(theta) / array.max(array.abs(start), 1)) < 10 then
        return false
    end
    local value, back, beyond = task.f(theta), task.f(theta * (1 - 0.1 * free)), task.f(theta * (1 + 0.1 * free))
    return back > value and beyond - beyond ~= 0
end

local function runaway(result, task, edges)
    local rising = task.sign < 0
    local advice = task.kind == "mle" and "; is the sign wrong? nd.mle wants the log-likelihood, not its negative"
        or ("; is the sign wrong (nd.%s goes the other way), or is a bound missing?"):format(
            rising and "minimize" or "maximize"
        )
    if #edges > 0 and task.kind == "mle" then
        advice = advice
            .. ". If not, a scale has collapsed onto a data point: start elsewhere, or bound it away from 0"
    end
    add(result, "runaway", edges, rising and "rising" or "falling", advice)
end

local function at_infinity(result, task, marks, edges)
    local is_edge, far = {}, {}
    for _, i in ipairs(edges) do
        is_edge[i] = true
    end
    for _, i in ipairs(marks.unbounded or #edges > 0 and edges or all_parameters(task)) do
        if not is_edge[i] and not (#edges > 0 and task.layout:locate(i).domain == "simplex") then
            far[#far + 1] = i
        end
    end
    if #edges > 0 then add(result, "edge_of_domain", edges) end
    if #far > 0 then
        add(
            result,
            "optimum_at_infinity",
            far,
            task.kind == "mle"
                    and ", as when a predictor separates the outcomes; drop it, add a penalty, or bound it"
                or "; start elsewhere, or bound the search with nd.bounded"
        )
    end
end

local function noise(result, task, details)
    local advice = result.differentiation == "finite-difference"
            and "loosen `tolerance`, remove large constants from the value, or supply a gradient"
        or "loosen `tolerance`, or centre and rescale the data"
    add(
        result,
        "noise",
        details.marks.vague or all_parameters(task),
        text.number(details.noise, 2),
        text.number(details.accuracy, 2),
        text.number(task.options.tolerance or 1e-6),
        advice
    )
end

local function stalled(result, task, outcome)
    if outcome.stop == "singular" then return add(result, "zero_derivative", nil, "leave `damping` on") end
    if outcome.stop == "not_finite" then return explain_not_finite(result, task) end
    local marks = outcome.details.marks or {}
    if marks.wall then
        return add(
            result,
            "stalled",
            nil,
            "the search ended against a wall, such as a penalty or NaN, and better points may lie \z
            along it; express the constraint with nd.bounded or nd.simplex, or by other parameters"
        )
    elseif marks.rough then
        return add(
            result,
            "stalled",
            nil,
            "the search is held up by kinks; for a term |b|, write b = u - v with both in nd.bounded \z
            from 0, and use u + v"
        )
    end
    if outcome.verdict == "sloping" and (task.options.method or "auto") ~= "auto" then
        return add(
            result,
            "stalled",
            nil,
            'the method stopped where the function still slopes; use method = "auto"'
        )
    end
    return add(
        result,
        "stalled",
        nil,
        outcome.verdict == "sloping"
                and "the search crawls along a long valley; start nearer the answer, or reparametrise"
            or "the slope points to better values that no step reaches, as at a jump or where the function stops \z
                being finite; declare its domain with nd.bounded"
    )
end

---Settles the final status of a search that failed, with the finding that says why.
---@param outcome nadir.Outcome
local function explain_failure(result, task, session, outcome)
    local theta, status, marks = results.origin(result).theta, outcome.status, outcome.details.marks or {}
    local edges, ended = at_edges(task, theta), status ~= "not_finite" and not status:find("^max_")
    if status == "stopped" or status == "interrupted" then
        add(
            result,
            "stopped",
            nil,
            status == "stopped" and "the callback stopped the search" or "Ctrl-C stopped the search"
        )
    elseif progress.overshoots(result) and status ~= "not_finite" then
        if not ended then progress.budget(result) end
        return ended and "diverged" or status
    elseif status == "diverged" and task.options.damping == false then
        add(result, "stalled", nil, "the undamped steps fly away; leave `damping` on")
    elseif
        ended and (select(2, session:status()) or falls_at_the_extreme(task, session, theta))
        or status == "diverged" and math.abs(result.value) > 10 * math.abs(result.history[1].value)
        or (ended or status == "not_finite" and result.iterations > 0)
            and task.sign * result.value < -1e50 * (1 + math.abs(result.history[1].value))
    then
        runaway(result, task, edges)
        return "diverged"
    elseif
        status == "no_finite_optimum"
        or status == "diverged"
        or ended and #edges > 0
        or (status == "stalled" or status == "sloping") and stopped_by_overflow(task, theta)
    then
        at_infinity(result, task, marks, edges)
        return "no_finite_optimum"
    elseif status == "not_finite" then
        explain_not_finite(result, task, session)
    elseif not ended then
        progress.budget(result)
    elseif status == "flat" then
        add(result, "plateau", marks.plateau or marks.no_effect or all_parameters(task))
    elseif status == "saddle" then
        add(result, "saddle")
    elseif status == "imprecise" then
        noise(result, task, outcome.details)
    else
        stalled(result, task, outcome)
        return "stalled"
    end
    return status
end

local function explain_success(result, task, outcome)
    local marks = outcome.details.marks or {}
    if marks.ridge then
        add(
            result,
            "not_identified",
            marks.ridge,
            #marks.ridge > 1
                    and "@ can change together without changing the value, so they are not identified; fix one \z
                        with nd.fixed"
                or "the value is level around this value of @, so it is not unique"
        )
    end
    if marks.no_effect then
        add(
            result,
            "not_identified",
            marks.no_effect,
            "the value does not depend on @; remove or fix what is not used"
        )
    end
    if marks.vague then noise(result, task, outcome.details) end
    if outcome.lower then
        add(
            result,
            "better_elsewhere",
            nil,
            ("another route reached %s without converging"):format(text.number(task.sign * outcome.lower, 8))
        )
    end
    if task.curve then
        local y, weights = task.curve.y, (task.weights or array.ones(#task.curve.y)) / (task.sigma or 1) ^ 2
        y = array.where(weights, y, 0)
        local constant = array.sum(weights * (y - array.sum(weights * y) / array.sum(weights)) ^ 2)
        if result.value > constant * (1 + 1e-6) + 1e-20 * array.sum(weights * y ^ 2) then
            add(result, "worse_than_constant", nil, text.number(result.value), text.number(constant))
        end
    end
end

---@param result nadir.Result
---@param session nadir.Session
---@param outcome nadir.Outcome
---@param reason? string why derivatives were not all automatic
return function(result, session, outcome, reason)
    local task = results.origin(result).task --[[@as nadir.Task]]
    if task.kind == "root" then
        require("nadir.solve.roots").explain(
            result,
            task,
            outcome,
            function() explain_not_finite(result, task, session) end
        )
    elseif result.converged then
        explain_success(result, task, outcome)
    else
        result.status = explain_failure(result, task, session, outcome)
        if result.status ~= "not_finite" or result.iterations > 0 then progress.review(result) end
    end
    local first = result.findings[1]
    for _, finding in ipairs(result.findings) do
        first = finding.code == "learning_rate_too_large" and finding or first
    end
    result.message = result.converged and "converged" or first and first.message or result.status
    if outcome.details.marks and outcome.details.marks.bound then
        add(result, "on_bound", outcome.details.marks.bound)
    end
    if
        reason
        and reason ~= ""
        and (result.differentiation ~= "automatic" or reason:find("^its branches"))
        and result.status ~= "interrupted"
    then
        add(
            result,
            "finite_differences",
            nil,
            result.differentiation == "automatic" and "in part " or "",
            (reason:find("^[^ ]+:%d+:") or reason:find("^%[") or reason:find("^%("))
                    and "recording failed at " .. reason
                or reason
        )
    end
end
