---The random effects at the end of a search: their modes, their errors, and what is wrong with them.
local array = require "nadir.array"
local check_adequacy = require "nadir.solve.adequacy"
local core = require "nadir.core"
local effects = require "nadir.result.effects"
local estimates = require "nadir.model.estimates"
local findings = require "nadir.result.findings"
local numbers = require "nadir.base.numbers"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local NAN = 0 / 0
-- As src/marginal/priors.h has them.
local FLAT_BY_GROUP, OWN_DENSITY = 1, 2
-- An effect follows a ridge of the parameters if a step along that moves it by this share of its error.
local FOLLOWS = 1e-5
-- A failure within this share of each parameter is what held the search up.
local CLOSE_BY = 0.01

---Whether the likelihood at the answer proves to be another than the one that was searched: its recording was wrong
---there, or the effects have a higher mode. The search must then go on.
---@param task nadir.Task
---@param theta nadir.Array
---@return boolean
function M.has_changed(task, theta)
    local marginal = task.marginal --[[@as nadir.Marginal]]
    local searched = marginal:value(theta)
    local laplace = marginal:at(theta, true)
    if not laplace then return searched == searched end
    if math.abs(marginal:value(theta) - searched) > numbers.same_within(searched) then return true end
    local _, value = laplace:effects()
    local rivals, gain = laplace:rival()
    marginal.rivals = rivals
    if not (gain and gain > numbers.same_within(value)) then return false end
    task.layout:start_effects_at((laplace:effects()))
    marginal:close()
    return true
end

---Adds a finding about some effects. It names their leaves, and in its message single ones where they are not all.
---@param mask nadir.Array by effect
local function add_finding(result, code, mask, ...)
    local origin = results.origin(result)
    local joint, leaves, labels, offset = origin.task.marginal.joint, {}, {}, 0
    for _, leaf in ipairs(origin.layout.effects) do
        local marked = findings.positions(core.slice(mask, offset, leaf.count))
        leaves[#leaves + 1] = marked[1] and leaf.path
        if #marked == leaf.count then
            labels[#labels + 1] = text.printable(leaf.path)
        else
            for _, k in ipairs(marked) do
                labels[#labels + 1] = text.printable(joint:label(leaf.offset + offset + k))
            end
        end
        offset = offset + leaf.count
    end
    result.findings[#result.findings + 1] = findings.about(code, leaves, labels, ...)
end

local WHY_NO_MODE = {
    level = "%s the joint density has no proper maximum in @: it is level there, or rises for ever. Each random \z
        effect needs its own term of nd.logpdf, and the columns of REML's coefficients must not be collinear",
    elusive = "%s the joint density has no smooth maximum in @: it rises for ever, or peaks at a kink. Each random \z
        effect needs its own term of nd.logpdf, and a smooth one",
}

---Words why the effects had no mode at or near the end of a failed search. False where that was not the cause.
---@param result nadir.Result
---@param task nadir.Task
---@return boolean
function M.explain(result, task)
    local theta, marginal = results.origin(result).theta, task.marginal --[[@as nadir.Marginal]]
    local fault = marginal.fault
    if not fault or array.sum(array.less(CLOSE_BY * array.abs(theta), array.abs(fault.theta - theta))) > 0 then
        return false
    end
    local where = result.iterations == 0 and "at the start," or "close to this point,"
    if fault.reason ~= "not_finite" then
        local culprits = fault.culprits and array.max(fault.culprits) > 0 and fault.culprits
        add_finding(
            result,
            "no_mode",
            culprits or array.ones(#marginal:first_effects()),
            WHY_NO_MODE[fault.reason],
            where
        )
        return true
    elseif result.iterations > 0 then
        return false
    end
    local joint = marginal.joint
    local session <close> = joint:open { at = marginal:merge(theta, marginal:first_effects()) }
    local value = session:value()
    local place = value - value ~= 0 and session:blame()
    findings.add(
        result,
        "not_finite",
        nil,
        value - value == 0
                and "a derivative in the random effects is not finite at their start; start them elsewhere"
            or "the function is %s at the start; check the data for missing values, and start inside the function's \z
                domain%s",
        text.number(-value),
        place and (". It first arises at %s"):format(place) or ""
    )
    return true
end

local function has_finding(result, code)
    for _, finding in ipairs(result.findings) do
        if finding.code == code then return true end
    end
    return false
end

---A flat prior is meant for the coefficients of REML. On groups, or where something else is amiss, it is likelier a
---density that was left out.
---@param priors nadir.Array
---@return boolean[] is_flat by leaf
local function review_priors(result, priors)
    local is_amiss = has_finding(result, "not_identified") or has_finding(result, "plateau")
    local is_flat, doubted, offset = {}, {}, 0
    for k, leaf in ipairs(results.origin(result).layout.effects) do
        local own = core.slice(priors, offset, leaf.count)
        is_flat[k], offset = array.max(own) < OWN_DENSITY, offset + leaf.count
        local is_wholly_doubted = is_flat[k] and (is_amiss or array.max(own) == FLAT_BY_GROUP)
        doubted[k] = is_wholly_doubted and array.ones(leaf.count) or array.equal(own, FLAT_BY_GROUP)
    end
    local mask = core.join(doubted, "the effects")
    if array.max(mask) > 0 then add_finding(result, "flat_prior", mask) end
    return is_flat
end

---The rows of the parameters and of the effects, in the joint's order.
---@param marginal nadir.Marginal
local function merge_rows(marginal, of_parameters, of_effects)
    local columns = {}
    for k = 1, of_parameters.columns do
        columns[k] = marginal:merge(of_parameters:column(k), of_effects:column(k))
    end
    return core.slice(core.join(columns, "the effects"), 0, #marginal.is_effect, #columns)
end

---Given the parameters, the effects have the covariance H⁻¹. Their modes move with the parameters, which adds the rest
---(Kass and Steffey 1989).
---@param marginal nadir.Marginal
---@param laplace nadir.Laplace
---@return nadir.Spread
local function joint_spread(result, marginal, laplace)
    local own = results.origin(result).spread --[[@as nadir.Spread]]
    local information, given = laplace:precision()
    local count, size = #given, #marginal.is_effect
    local axes = merge_rows(marginal, own.root, laplace:follow(own.root))
    local conditional = marginal:merge(array.zeros(size - count), given)
    local is_unknown = has_finding(result, "no_standard_errors")
        or not result.converged and array.min(own.withheld) == 1
        or has_finding(result, "not_smooth")
    local unknown = core.fill(is_unknown and 1 or 0, 0, count)
    local ridges = own.null and laplace:follow(own.null)
    local on_ridge = ridges and array.less(FOLLOWS * array.sqrt(given), array.max(array.abs(ridges), "rows")) or 0
    local stretch =
        core.sparse(core.which(marginal.is_effect), core.fill(1, 1, count), array.ones(count), size, count)
    return {
        sparse = { information = information, stretch = stretch, axes = axes, scale = 1 },
        conditional = conditional,
        variances = conditional + array.sum(axes ^ 2, "rows"),
        withheld = marginal:merge(own.withheld, array.max(unknown, on_ridge)),
        excluded = marginal:merge(own.excluded, unknown),
        null = ridges and merge_rows(marginal, own.null, ridges),
        rank = own.rank + count,
    }
end

---@param size integer
---@return nadir.Spread
local function no_spread(size)
    local all = array.ones(size)
    return { sparse = {}, variances = array.zeros(size), withheld = all, excluded = all, rank = 0 }
end

---Adds the effects to a fit that has its other standard errors.
---@param result nadir.Result
---@param outcome nadir.Outcome
function M.attach(result, outcome)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    local marginal = task.marginal --[[@as nadir.Marginal]]
    local laplace = result.value == result.value and result.status ~= "interrupted" and marginal:at(origin.theta)
    local modes = laplace and laplace:effects() or marginal:first_effects() * NAN
    local theta = marginal:merge(origin.theta, modes)
    origin.effects = {
        theta = theta,
        spread = laplace and origin.spread.root and joint_spread(result, marginal, laplace) or no_spread(#theta),
        points = marginal.points,
        is_flat = laplace and review_priors(result, laplace:priors()) or {},
        is_at_edge = outcome.cause == "rest_holds" and not has_finding(result, "optimum_at_infinity"),
        labels = task.options.labels,
    }
    if laplace then
        task.layout:start_effects_at(modes)
        if marginal.rivals then
            local seen = "the joint density has more than one peak in @, and the approximation counts only one"
            add_finding(result, "laplace_inaccurate", marginal.rivals, seen)
        end
        check_adequacy(result, marginal, laplace)
    end
    marginal:close()
    if origin.effects.is_at_edge then result.aic = 2 * result.rank - 2 * result.loglik end
    result.x, result.se = marginal.joint.layout:shape(theta), effects.joint_fit(result).se
    estimates.remember(result.x, task.layout)
end

return M
