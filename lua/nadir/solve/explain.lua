---Words the verdict's evidence as findings, and the first of them as the result's message. It decides nothing.
local array = require "nadir.array"
local core = require "nadir.core"
local find_wall = require "nadir.solve.walls"
local findings = require "nadir.result.findings"
local progress = require "nadir.solve.review"
local results = require "nadir.result"
local text = require "nadir.base.text"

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

local function no_next_step(result)
    add(
        result,
        "not_finite",
        nil,
        "the next step, or a derivative here, is not finite; keep to the function's domain with nd.positive or \z
            nd.bounded"
    )
end

---@param result nadir.Result
---@param task nadir.Task
local function explain_not_finite(result, task, session)
    local value = task.has_residuals and result.history[1].value or result.value
    local theta = results.origin(result).theta
    if result.iterations > 0 or type(value) == "number" and value - value == 0 then return no_next_step(result) end
    local terms = task.terms and session:spend() and (task.misfit_at or task.terms)(theta)
    local seen = core.kind(terms) == "vector" and not task.kind.seeks_zero and describe_terms(terms, task.weights)
    if seen and task.stack and task.stack.has_sets then
        seen = ("counting through the data sets %s in turn, %s"):format(task.stack:names(), seen)
    end
    local advice = seen and seen:find(";") and ""
        or "; check the data for missing values, and start inside the function's domain"
    local origin = task:may_record() and session:spend() and session:blame()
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

-- An entry of a simplex has gone to the edge, while the others only followed, below this share of its start.
local VANISHED = 1e-6
-- A gap or a variance below this share of its start is closing, and not merely following others to infinity.
local CLOSING = 1e-2

---What is left of the room in an ordered list or a covariance, against the start's: the least share of a gap, or of a
---variance given the variables before it. Those have no other edge.
---@param layout nadir.Layout
---@param leaf nadir.Node
local function room_left(layout, leaf, theta)
    local function room(flat)
        local entries = core.slice(flat, leaf.offset, leaf.count)
        if leaf.triangle then return array.diag(core.cholesky(leaf.triangle:unpack(entries))) ^ 2 end
        return core.slice(entries, 1, leaf.count - 1) - core.slice(entries, 0, leaf.count - 1)
    end
    return array.min(room(theta) / room(layout.start))
end

---Sorts the unbounded parameters into those at the edge of an open domain, and those on their way to infinity.
---@param task nadir.Task
local function edges_and_infinities(task, theta, unbounded)
    local edges, far, rooms = {}, {}, {}
    for _, i in ipairs(unbounded) do
        local leaf, share = task.layout:locate(i), theta[i] / task.layout.start[i]
        local domain = leaf.domain
        if domain == "ordered" or domain == "covariance" then
            rooms[leaf] = rooms[leaf] or room_left(task.layout, leaf, theta)
        end
        if
            domain == "probability"
            or rooms[leaf] and rooms[leaf] < CLOSING
            or domain == "positive" and share < 1
            or domain == "simplex" and share < VANISHED
        then
            edges[#edges + 1] = i
        elseif domain ~= "simplex" then
            far[#far + 1] = i
        end
    end
    return edges, #edges + #far > 0 and far or unbounded
end

-- A parameter has an offset if it has moved by under this share of itself. That hides the optimum if some last bits of
-- it change the value by the third share.
local OFFSET, LAST_BITS, COARSE = 1e-9, 2 ^ -50, 1e-7
local MISLED_BY_OFFSETS = { flat = true, diverged = true, stalled = true }

---Words a sum of squares that has run out of digits, as at an optical frequency. False where that was not the cause.
---@param task nadir.Task
local function explain_offsets(result, task)
    if not (task.has_residuals and task.kind.is_fit and MISLED_BY_OFFSETS[result.status]) then return false end
    local theta, coarse = results.origin(result).theta, {}
    local travel = array.abs(theta - task.layout.start)
    for _, i in ipairs(positions_of(array.less(0, travel) * array.less(travel, OFFSET * array.abs(theta)))) do
        local moved = theta:copy()
        moved[i] = theta[i] * (1 + LAST_BITS)
        local change = math.abs(task:metered():minimised(moved) - result.value)
        coarse[#coarse + 1] = change > COARSE * result.value and i or nil
    end
    if not coarse[1] then return false end
    result.status = "stalled"
    add(
        result,
        "stalled",
        coarse,
        "the last digits of @ are too coarse for the fit; subtract an offset from the data"
    )
    return true
end

local MOST_NAMED = 6

---How to word each status. Each gets the result, the task, the outcome and the session.
local FAILURES = {}

function FAILURES.stopped(result) add(result, "stopped", nil, "the callback stopped the search") end
function FAILURES.interrupted(result) add(result, "stopped", nil, "Ctrl-C stopped the search") end
function FAILURES.saddle(result) add(result, "saddle") end
function FAILURES.cycle(result) add(result, "cycle") end
FAILURES.max_iterations, FAILURES.max_evaluations, FAILURES.max_time =
    progress.budget, progress.budget, progress.budget

---@param task nadir.Task
---@param positions integer[]
local function name_constraints(task, positions)
    local names = {}
    for k, i in ipairs(positions) do
        names[k] = k <= MOST_NAMED + 1 and text.printable(task.constraints:name(i)) or ""
    end
    return (#positions > 1 and "the constraints " or "the constraint ") .. text.list(names, MOST_NAMED)
end

function FAILURES.not_finite(result, task, _, session)
    local values = task.constraints and task.constraints.f(results.origin(result).theta)
    local undefined = values and positions_of(1 - array.isfinite(values)) or {}
    if #undefined == 0 then return explain_not_finite(result, task, session) end
    local seen = "%s %s not finite at the start; check the limits, or start inside the domain \z
            and keep to it with nd.positive or nd.bounded"
    add(result, "not_finite", nil, seen, name_constraints(task, undefined), #undefined > 1 and "are" or "is")
end

function FAILURES.infeasible(result, task, outcome)
    local bounded, names = outcome.marks.bound, {}
    for k, i in ipairs(bounded or {}) do
        names[k] = text.printable(task:label(i))
    end
    local how = bounded and " within the bounds of " .. text.list(names)
        or #outcome.conflict > 1 and " together"
        or ""
    add(result, "infeasible", bounded, name_constraints(task, outcome.conflict) .. how)
end

function FAILURES.flat(result, task, outcome)
    add(result, "plateau", outcome.marks.plateau or outcome.marks.no_effect or all_parameters(task))
end

function FAILURES.diverged(result, task, outcome)
    if task.kind.seeks_zero then
        return add(
            result,
            "no_root",
            nil,
            "the steps fly away; start nearer the root, or bracket it with nd.root_between"
        )
    elseif outcome.cause == "flew_away" then
        return task.options.damping == false
            and add(result, "stalled", nil, "the undamped steps fly away; leave `damping` on")
    end
    local edges = edges_and_infinities(task, results.origin(result).theta, outcome.marks.unbounded or {})
    local advice = task.marginal and "; does each random effect have its density exactly once, with the right sign?"
        or task.kind.runaway_advice
    add(result, "runaway", edges, task.sign < 0 and "rising" or "falling", advice)
end

local ALLOW_THE_EDGE = "use nd.bounded to allow the edge, or fix it there with nd.fixed"
local NO_VARIANCE =
    "the other figures hold at that edge. For effects that do not vary, leave them out, or write them \z
    as sd × z, with z standard normal and sd in nd.bounded"
local WAYS_OFF_AN_EDGE = {
    covariance = "the matrix is singular there, so fit a smaller one, or a factor of lower rank",
    ordered = "two entries meet there, as around an empty category, so merge them",
}

function FAILURES.no_finite_optimum(result, task, outcome)
    local edges, far = outcome.edges, outcome.infinities
    if not edges then
        local unbounded = outcome.marks.unbounded or all_parameters(task)
        edges, far = edges_and_infinities(task, results.origin(result).theta, unbounded)
    end
    if #edges > 0 then
        local domain = task.layout:locate(edges[1]).domain
        add(
            result,
            "edge_of_domain",
            edges,
            WAYS_OFF_AN_EDGE[domain] or task.marginal and domain == "positive" and NO_VARIANCE or ALLOW_THE_EDGE
        )
    end
    if #far == 0 then return end
    local is_limit = outcome.cause == "rest_holds" and #far == 1 and task.layout:locate(far[1]).domain == "positive"
    add(result, "optimum_at_infinity", far, task.kind.infinity_advice(is_limit))
end

function FAILURES.imprecise(result, task, outcome)
    local vague = outcome.marks.vague or all_parameters(task)
    if outcome.cause == "collinear" then return add(result, "collinear", vague) end
    add(
        result,
        "noise",
        vague,
        text.number(outcome.noise, 2),
        text.number(outcome.accuracy, 2),
        text.number(task.options.tolerance or 1e-6),
        result.differentiation == "finite-difference"
                and "loosen `tolerance`, remove large constants from the value, or supply a gradient"
            or "loosen `tolerance`, or centre and rescale the data"
    )
end

local WHY_STALLED = {
    wall = "the search ended against a jump, and better points may lie along it; express a penalty or NaN with \z
        nd.bounded or `subject_to`, or tighten any solver inside the function",
    kinks = "the search is held up by kinks; write them with nd.abs, nd.min and nd.max rather than with `if`, and \z
        let the function be recorded",
    uncertified = "no better point was found, but the function does not follow its derivatives here, as in a very \z
        narrow valley; centre and rescale the data, or reparametrise",
    constrained = "this point meets the constraints, but could not be shown to be an optimum along them, as where \z
        their slopes vanish or depend on each other, or at a jump; write them another way, or start elsewhere",
    steep = "the value is infinitely steep at an active constraint, as a square root is at 0, so rounding hides the \z
        optimum along it; make that distance a parameter, with nd.bounded",
    slope = "the search crawls along a long valley; start nearer the answer, or reparametrise",
    slope_by_name = 'the method stopped where the function still slopes; use method = "auto"',
    other = "the slope points to better values that no step reaches, as at a jump or where the function stops being \z
        finite; declare its domain with nd.bounded",
}

function FAILURES.stalled(result, task, outcome)
    local cause = outcome.cause
    if outcome.conflict then
        local seen = "no point was found that meets %s, although there may be one; start nearer to it"
        if cause == "near_miss" then
            seen =
                "the nearest point misses %s, but by too little to tell a conflict from rounding; leave more room"
        end
        return add(result, "stalled", nil, seen, name_constraints(task, outcome.conflict))
    end
    if task.constraints then
        return add(result, "stalled", nil, WHY_STALLED[cause == "steep" and cause or "constrained"])
    end
    if cause == "singular_step" then return add(result, "zero_derivative", nil, "leave `damping` on") end
    if cause == "endless_step" then return no_next_step(result) end
    local wall = find_wall(task, results.origin(result).theta)
    if wall then return add(result, "stalled", nil, wall) end
    local by_name = cause == "slope" and (task.options.method or "auto") ~= "auto"
    add(result, "stalled", nil, WHY_STALLED[by_name and "slope_by_name" or cause] or WHY_STALLED.other)
end

function FAILURES.zero_derivative(result)
    add(result, "zero_derivative", nil, "start elsewhere, or bracket the root with nd.root_between")
end

function FAILURES.pole(result, _, outcome)
    local kind = outcome.cause == "jump" and "jump, or rounding noise" or "pole"
    add(result, "pole", nil, text.number(results.origin(result).theta[1], 10), kind)
end

function FAILURES.no_root(result, _, outcome)
    if outcome.cause == "vanishing" then
        return add(
            result,
            "no_root",
            nil,
            "|f| has all but vanished, yet x is not pinned down: this is an asymptote, a near miss, or a multiple \z
                root that needs a looser `tolerance`"
        )
    end
    add(
        result,
        "no_root",
        nil,
        "|f| gets no lower than %s here, and there is no root at this point; there may be none, or it needs another \z
            start",
        text.number(array.max(array.abs(result.value)), 3)
    )
end

-- A sum of squares is worse than another by this share; and is all rounding at this share of that of the data.
local CLEARLY_WORSE, EXACT_FIT = 1e-6, 1e-20

---@param task nadir.Task
local function compare_with_constant(result, task)
    local y, weights = task.curve.y, task.sigma and (task.weights or 1) / task.sigma ^ 2 or task.weights
    local function total(values) return array.sum(weights and weights * values or values) end
    y = weights and array.where(weights, y, 0) or y
    local constant = total((y - total(y) / (weights and array.sum(weights) or #y)) ^ 2)
    local excess = result.value - constant * (1 + CLEARLY_WORSE)
    if excess > 0 and excess > EXACT_FIT * total(y ^ 2) then
        add(result, "worse_than_constant", nil, text.number(result.value), text.number(constant))
    end
end

local function explain_redundancy(result, outcome)
    local marks = outcome.marks
    if marks.ridge and outcome.cause == "stair" then
        add(
            result,
            "not_identified",
            marks.ridge,
            "the function is a staircase in @: the value is level on this step, and a better step may lie elsewhere; \z
                try a grid of values with nd.fixed, or nd.multistart"
        )
    elseif marks.ridge then
        add(
            result,
            "not_identified",
            marks.ridge,
            #marks.ridge > 1
                    and marks.redundant
                    and "@ can change together without changing the value, so they are not identified; fix one \z
                        with nd.fixed"
                or "the value is level around this point in @, so the optimum is not unique"
        )
    end
    if marks.no_effect then
        add(
            result,
            "not_identified",
            marks.no_effect,
            result.constraints
                    and "along the constraints the value does not depend on @, so the optimum is not unique"
                or "the value does not depend on @; remove or fix what is not used"
        )
    end
end

local function explain_success(result, task, outcome)
    local marks = outcome.marks
    explain_redundancy(result, outcome)
    if marks.vague then FAILURES.imprecise(result, task, outcome) end
    if outcome.lower then
        add(
            result,
            "better_elsewhere",
            nil,
            ("another route reached %s without converging"):format(text.number(task.sign * outcome.lower, 8))
        )
    end
    if task.curve and not (task.constraints or task.whitener) then compare_with_constant(result, task) end
    if task.kind.is_fit and outcome.pressing and outcome.pressing[1] then
        local seen =
            "%s %s, so the standard errors hold only along %s, and the usual tests do not apply; use a profile interval"
        local is_one = #outcome.pressing == 1
        add(
            result,
            "on_bound",
            nil,
            seen,
            name_constraints(task, outcome.pressing),
            is_one and "binds" or "bind",
            is_one and "it" or "them"
        )
    end
end

---@param result nadir.Result
---@param session nadir.Session
---@param outcome nadir.Outcome
---@param reason? string why derivatives were not all automatic
return function(result, session, outcome, reason)
    local task = results.origin(result).task --[[@as nadir.Task]]
    if result.converged then
        explain_success(result, task, outcome)
    else
        local may_lack_mode = task.marginal and (result.status == "not_finite" or result.status == "stalled")
        local is_explained = may_lack_mode and require("nadir.solve.effects").explain(result, task)
        if not (is_explained or explain_offsets(result, task)) then
            FAILURES[result.status](result, task, outcome, session)
        end
        if outcome.cause == "rest_holds" then explain_redundancy(result, outcome) end
        if result.status ~= "not_finite" or result.iterations > 0 then progress.review(result) end
    end
    local first = result.findings[1]
    for _, finding in ipairs(result.findings) do
        first = finding.code == "learning_rate_too_large" and finding or first
    end
    result.message = result.converged and "converged" or first and first.message or result.status
    if outcome.marks.bound and result.status ~= "infeasible" then
        add(
            result,
            "on_bound",
            outcome.marks.bound,
            "@ lie(s) on a bound, where the usual standard error and test do not apply; use a profile interval"
        )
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
