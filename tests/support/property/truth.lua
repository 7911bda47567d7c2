-- Judges the result of a trial, owing nothing to nadir's solvers, verdict or derivatives.
local P, plain = require "support.property.parameters", require "support.property.plain"
local Problem, descend = require "support.property.problem", require "support.property.descent"
local errors = require "support.property.errors"
local map = plain.map

local M = {}

M.outcomes = { "solved", "other optimum", "honest failure", "false alarm", "false success" }

local LEVEL = 1e-8 -- information below this is a standard error of 10,000 units: the data do not see that direction
local LEVEL_SHARE = 1e-15 -- of the largest information, which rounding leaves in every direction
local FIRM, FIRM_SHARE = 1e-3, 1e-7 -- the same for a curvature that second differences show beyond doubt
local NUDGE, NUDGES = 0.01, 6 -- off a saddle of third order, a smaller nudge gains less than rounding
local PUSH, BACK = 0.2, 0.04 -- a push of that length moves some parameter of six by twice the second
local PROBE, PROBES = 1e-5, 8 -- far enough to round afresh, and near enough that the formula is as noisy
local NOISE_MARGIN = 2 -- a few probes see only part of the range of the noise
local PRESSED = 1e-6 -- the least slope by which a bound holds a parameter, beyond what rounding adds to a difference

--- The `k`th of a fixed series of scattered steps, which come in opposite pairs.
local function scattered(problem, c, k, size)
    local axes, sign = problem:axes(c), k % 2 == 0 and 1 or -1
    local steps = map(axes, function(_, j) return sign * size * math.sin(7 * ((k + 1) // 2) * j ^ 2 + j) end)
    return problem:moved(c, axes, steps)
end

--- How much of the cost can be put down to doubles: the noise of the user's formula, and the grain of `p`.
local function rounding(trial, problem, p)
    local parameters, d = trial.family.parameters, trial.disguise
    local function cost(at) return problem:cost(P.to_canonical(parameters, d, at)) end
    local c, low, high, grain = P.to_canonical(parameters, d, p), math.huge, -math.huge, 0
    for k = 1, PROBES do
        local near = P.to_user(parameters, d, scattered(problem, c, k, PROBE))
        local gap = problem:total(trial.terms(near):tolist()) - cost(near)
        if plain.finite(gap) then
            low, high = math.min(low, gap), math.max(high, gap)
        end
    end
    for _, parameter in ipairs(parameters) do
        local name = parameter.name
        local change = cost(setmetatable({ [name] = p[name] * (1 + 2 ^ -52) }, { __index = p })) - cost(p)
        grain = grain + (plain.finite(change) and math.abs(change) or 0)
    end
    return NOISE_MARGIN * math.max(high - low, 0) + grain
end

local function is_definite(matrix, outright, share)
    local values = plain.eigen(matrix)
    local floor = math.max(outright, share * math.max(0, table.unpack(values)))
    for _, value in ipairs(values) do
        if not (value > floor) then return false end
    end
    return true
end

--- Whether descent comes back from both sides along each direction that the information misses. Residuals can curve the
--- cost where it has none, as for a narrow peak that the tails at its neighbours hold in place.
local function draws_back(problem, c)
    local axes = problem:axes(c)
    local values, vectors = plain.eigen(select(2, problem:first_order(c, axes)))
    local floor = math.max(LEVEL, LEVEL_SHARE * math.max(0, table.unpack(values)))
    for k, vector in ipairs(vectors) do
        for _, push in ipairs(values[k] > floor and {} or { PUSH, -PUSH }) do
            local pushed = problem:moved(c, axes, map(vector, function(entry) return push * entry end))
            local ending = descend(problem, pushed)
            for _, axis in ipairs(axes) do
                if not (math.abs(ending[axis.index] - c[axis.index]) < BACK * axis.unit) then return false end
            end
        end
    end
    return true
end

--- At the end of a descent: "firm" where it curves up all round, "level" where the data miss a direction, or "weak".
local function shape(problem, c)
    if problem.family.absolute then return "firm" end
    local axes = problem:axes(c)
    local is_smooth = not problem.family.descend
    if is_smooth and is_definite(problem:hessian(c, axes), FIRM, FIRM_SHARE) then return "firm" end
    if not is_definite(select(2, problem:first_order(c, axes)), LEVEL, LEVEL_SHARE) then
        return is_smooth and draws_back(problem, c) and "weak" or "level"
    end
    return is_smooth and "weak" or "firm"
end

--- Whether a closed bound presses a term to exactly nothing, so that its other parameters form a true ridge.
local function is_switched_off(problem, c)
    for _, axis in ipairs(select(2, problem:axes(c))) do
        local value, parameter = c[axis.index], problem.family.parameters[axis.index]
        local function rise(step) return problem:cost(problem.along(c, axis, step)) - problem:cost(c) end
        local slope = (4 * rise(PROBE) - rise(2 * PROBE)) / (2 * PROBE)
        if (value == 0 or value == 1 and parameter.open == "probability") and slope > PRESSED then return true end
    end
    return false
end

local function says_not_identified(result)
    for _, finding in ipairs(result.findings) do
        if finding.code == "not_identified" then return true end
    end
    return false
end

--- Descends from the answer, and from nudged copies unless it is firm. Returns the lowest end, its cost and a shape.
local function explore(problem, c, enough)
    local ending, cost = descend(problem, c, enough)
    local form = shape(problem, ending)
    -- A nudge would wake a term that is switched off, and let it wander far along its ridge to where it helps.
    if form == "firm" or problem.family.descend or is_switched_off(problem, ending) then
        return ending, cost, form
    end
    for k = 1, NUDGES do
        if cost < enough then break end
        local other, lower = descend(problem, scattered(problem, c, k, NUDGE), enough)
        if lower < enough then
            ending, cost = other, lower
        end
    end
    return ending, cost, form
end

local function judge_success(trial, problem, result, verdict)
    local c, cost = verdict.answer, verdict.cost
    if not plain.finite(cost) then return "false success", "the value is not finite there" end
    verdict.allowed = problem.slack + rounding(trial, problem, result.x)
    local ending, lower, form = explore(problem, c, cost - verdict.allowed)
    verdict.ending = ending
    if lower < cost - verdict.allowed then
        return "false success",
            ("descent gains %.3g or more, with %.3g allowed"):format(cost - lower, verdict.allowed)
    elseif form == "level" then
        local ridge = trial.family.ridge
        local on_ridge = ridge and ridge(c, problem.x) or is_switched_off(problem, c)
        if not on_ridge then return "false success", "a plateau, or an optimum at infinity" end
        if not says_not_identified(result) then return "false success", "a ridge, without `not_identified`" end
        return "other optimum", "a ridge of minima"
    end
    local is_best = cost <= verdict.reference_cost + verdict.allowed
    return is_best and "solved" or "other optimum", ("a %s minimum"):format(form)
end

local function judge_failure(problem, result, verdict)
    local is_regular = not verdict.runs_off and shape(problem, verdict.reference) == "firm"
    if not is_regular then return "honest failure", result.status .. ", and the reference is no regular optimum" end
    local excess = verdict.cost - verdict.reference_cost
    if math.abs(excess) <= problem.slack then return "false alarm", result.status .. " at the optimum" end
    return "honest failure", ("%s, %.3g above the reference"):format(result.status, excess)
end

--- The `outcome`, its `reason` and the list `wrong_errors`, with the canonical points and costs behind them.
function M.judge(trial, result)
    local problem = Problem.new(trial)
    local verdict = { answer = P.to_canonical(trial.family.parameters, trial.disguise, result.x) }
    verdict.cost = problem:cost(verdict.answer)
    verdict.reference, verdict.reference_cost, verdict.runs_off = descend(problem, trial.truth)
    if result.converged then
        verdict.outcome, verdict.reason = judge_success(trial, problem, result, verdict)
    else
        verdict.outcome, verdict.reason = judge_failure(problem, result, verdict)
    end
    verdict.wrong_errors = result.se and errors.wrong(trial, problem, verdict.answer, result.se) or {}
    return verdict
end

return M
