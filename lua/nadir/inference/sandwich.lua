---Standard errors that hold when the model's variance is wrong: HC0, or its clustered form.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local derivatives = require "nadir.model.derivatives"
local errors = require "nadir.base.errors"
local factors = require "nadir.inference.factor"
local figures = require "nadir.solve.figures"
local findings = require "nadir.result.findings"
local goodness = require "nadir.solve.goodness"
local inference = require "nadir.inference"
local jumps = require "nadir.solve.jumps"
local numbers = require "nadir.base.numbers"
local results = require "nadir.result"
local slopes = require "nadir.model.slopes"
local sparse_errors = require "nadir.inference.sparse_errors"
local stacks = require "nadir.model.stack"

local M = {}

local WHO = "fit:sandwich"
local OPTIONS = {
    cluster = { errors.rules.list[1], errors.rules.list[2] },
    weights = errors.one_of("counts", "sampling"),
    independent = errors.rules.flag,
}
local WEIGHTS_IN_TITLE = { counts = ", with weights as counts of rows", sampling = ", with sampling weights" }

-- Two pools may hold the same few values by chance. Terms share observations where a pool has, on average, this many
-- that are also in others; and where those are this share of the number of pools, or in all, the second share.
local LEAST_SHARED, SHARED_IN_EACH, SHARED_IN_ALL = 3, 0.1, 0.5
-- Scores are made in blocks of about this many entries, so that only the Jacobian is held whole.
local BLOCK_ENTRIES = 1 << 20
-- The fit's own search for jumps serves an axis whose variance is within this factor of the model's.
local SAME_SCALE = 2
-- Beyond this many parameters, `vcov` is made when it is first read.
local MOST_FOR_READY_VCOV = 2000

---Whether terms of different clusters are normalised by sums over the same observations.
---@param task nadir.Task
---@param codes nadir.Array
local function share_observations(task, theta, codes)
    if not task.kind.is_likelihood then return false end
    local session <close> = task:open { f = task.terms, residuals = true, at = theta, plain = true }
    session:value()
    session:record(0)
    local values, first, second, pools = session:pools(array.less(numbers.scatter(codes), 0.5))
    if not values or array.sum(array.max(first + second, 0)) <= LEAST_SHARED * pools then return false end
    -- A loop may compute an addend afresh for each pool, so equal values count as one.
    local same = data.factor(array.where(array.isfinite(values), values, 0))
    first, second = array.group_sum(first, same), array.group_sum(second, same)
    local shared = array.less(0, first) * array.less(0, second)
    local addends, memberships = array.sum(shared), array.sum(array.where(shared, first + second, 0))
    return memberships > LEAST_SHARED * pools
        and (memberships >= SHARED_IN_EACH * pools ^ 2 or addends >= SHARED_IN_ALL * pools)
end

---@param task nadir.Task
---@return nadir.Linearised
local function linearised_terms(task, theta, may_be_sparse)
    local jacobian = task.linear and (task.sigma and task.linear.X / array.columns(task.sigma) or task.linear.X)
        or task.orthogonal and task.terms_jacobian and task.terms_jacobian(theta)
    if not jacobian then return derivatives.linearise(task, task.terms, theta, may_be_sparse) end
    return {
        f = task.terms,
        layout = task.layout,
        theta = theta,
        value = task.terms(theta),
        jacobian = jacobian,
        differenced = false,
    }
end

---Row i is the slope of observation i's own term along the axes.
---@param task nadir.Task
---@param at nadir.Linearised
---@return nadir.Array scores
---@return nadir.Array errors the length of each row's error
local function scores(task, at, axes)
    -- Steps are in standard errors, which for least squares grow with the residuals.
    local spread = task.has_residuals
        and math.sqrt(array.mean(array.where(array.isfinite(at.value), at.value, 0) ^ 2))
    local scale = spread and spread > 0 and spread or 1
    local rows, slack = slopes.along(at, axes * scale)
    if not task.has_residuals then return rows, slack end
    local parts = array.abs(at.jacobian * array.transpose(at.theta))
    local rounding = 2 ^ -53 * array.sum(array.where(array.isfinite(parts), parts, 0), "rows")
    return rows * array.columns(at.value / scale),
        (slack * array.abs(at.value) + slopes.lengths(rows) * rounding) / scale
end

---R with R'R = A'A + B'B.
local function joint_triangle(a, b)
    return a and b and core.triangle(array.transpose(array.columns(array.transpose(a), array.transpose(b))))
end

---The middle of the sandwich; its root is NaN where a score is not finite.
---@param at nadir.Linearised
---@param multiples nadir.Array of each observation's score
---@param codes? nadir.Array the cluster of each
---@return nadir.Middle
local function middle_of(task, at, axes, weights, multiples, codes)
    local count, size = #at.value, axes.columns
    -- Differences call the function for all rows at once.
    local block = at.differenced and count or math.max(BLOCK_ENTRIES // size, 2 * size)
    local total, slacks, sums, triangle = 0, {}, 0, nil ---@type any, nadir.Array[], any, any
    for first = 1, count, block do
        local chosen = core.fill(first, 1, math.min(block, count - first + 1))
        local part = setmetatable({ value = at.value[chosen], jacobian = at.jacobian[chosen] }, { __index = at })
        local rows, slack = scores(task, part, axes)
        rows = array.where(array.columns(weights[chosen]), rows, 0)
        total = total + core.cross(rows, weights[chosen])
        slacks[#slacks + 1] = array.where(weights[chosen], slack, 0) * multiples[chosen]
        rows = rows * array.columns(multiples[chosen])
        if codes then
            sums = sums + array.group_sum(rows, codes[chosen], array.max(codes))
        else
            triangle = first == 1 and core.triangle(rows) or joint_triangle(triangle, rows)
        end
    end
    triangle = codes and core.triangle(sums) or triangle or core.fill(0 / 0, 0, size, size)
    local blur = slopes.lengths(array.transpose(core.join(slacks, WHO)))[1]
    return { root = array.transpose(triangle), blur = blur, total = total }
end

---@class nadir.Scoring
---@field task nadir.Task
---@field at nadir.Linearised
---@field weights nadir.Array
---@field multiples nadir.Array of each observation's score
---@field codes nadir.Array the cluster of each
---@field is_clustered boolean
---@field rank integer

---Under a robust loss, each observation has a curvature of its own in the bread: A A' becomes the inverse of Σ ψ′ j j'.
---@param by nadir.Scoring
---@param axes nadir.Array
local function robust_axes(by, axes)
    local loss, residuals = assert(by.task.loss), by.task.standardised(by.at.theta)
    local curvatures = goodness.curvatures(by.task, residuals, by.rank)
    local is_used = array.columns(by.weights)
    local rows = array.where(is_used, core.dot(by.at.jacobian, axes) / array.columns(loss:slope(residuals)), 0)
    local bread = core.cross(rows, rows * array.where(is_used, is_used * array.columns(curvatures), 0))
    local factor = core.cholesky((bread + array.transpose(bread)) / 2)
    return array.transpose(core.solve(factor, array.transpose(axes)))
end

---@param spread nadir.Spread
---@param by nadir.Scoring
---@return nadir.Factor factor
---@return nadir.Array se
---@return fun(): nadir.Array whole makes the covariance
local function dense_sandwich(spread, by)
    local axes = factors.of_spread(spread, 1).axes --[[@as nadir.Array]]
    if by.task.loss then axes = robust_axes(by, axes) end
    local middle = middle_of(by.task, by.at, axes, by.weights, by.multiples, by.is_clustered and by.codes or nil)
    local factor = { axes = axes, middle = middle }
    local function whole()
        local rows = array.transpose(factors.root(factor))
        return core.cross(rows, rows)
    end
    return factor, factors.standard_errors(factor, array.identity(axes.rows), axes, 0), whole
end

---The same, where the fit and the Jacobian are sparse.
---@param by nadir.Scoring
local function sparse_sandwich(spread, by)
    local sandwich =
        sparse_errors.sandwich(spread, by.at, by.task.has_residuals, by.weights, by.multiples, by.codes)
    local se = sparse_errors.of_parameters(spread, sandwich)
    return { spread = spread, sandwich = sandwich },
        se,
        function() return sparse_errors.whole(spread, sandwich, se) end
end

---Gives a printable table the field `vcov`.
---@param make fun(): nadir.Array
local function with_vcov(answer, size, make)
    if size <= MOST_FOR_READY_VCOV then
        answer.vcov = make()
        return answer
    end
    local metatable = getmetatable(answer)
    local methods = metatable.__index
    function metatable.__index(_, key)
        if key ~= "vcov" then return methods[key] end
        answer.vcov = make()
        return answer.vcov
    end
    return answer
end

local function why_lost(differenced)
    return "the sandwich error of @ is not known to three digits: the scores cancel, as when a parameter rests on one \z
        cluster or observation" .. (differenced and ", or their finite differences are too rough" or "")
end

---A loss in other units than a likelihood's has model errors of any size, over which the fit may have seen no jumps.
---@param task nadir.Task
---@param factor nadir.Factor
local function has_jumps(fit, task, theta, factor)
    local variances, model = array.sum(factor.middle.root ^ 2, "columns"), (fit.residual_sd or 1) ^ 2
    local is_new = array.less(math.log(SAME_SCALE), array.abs(array.log(variances / model)))
    if array.sum(is_new) == 0 then return false end
    local session <close> = task:open { at = theta }
    task:prime(session)
    local stretch, steps = session:stretch(), factors.root(factor)
    steps = stretch and core.dot(derivatives.left_inverse(stretch, task.layout), steps) or steps
    return jumps.along(session, steps, is_new * variances * (task.has_residuals and 2 or 1))
end

---Cluster labels in the shape of the data, as one list. The two parts of a complex entry share its label.
---@param task nadir.Task
local function labels_by_observation(task, given)
    local stack = task.stack
    if not stack or stack.is_plain or not stack.is_named and #given == stack.size then
        return errors.check(WHO, "option `cluster`", given, errors.rules.list)
    end
    local labels = {}
    for k, own in ipairs(stack:split(given, WHO .. ": `cluster`")) do
        local set = stack.sets[k]
        if not errors.rules.list[2](own) or #own ~= set.count then
            errors.fail("%s must have %d labels", stacks.mention(WHO .. ": `cluster`", set), set.count)
        end
        for i = 0, set.size - 1 do
            labels[#labels + 1] = own[i % set.count + 1]
        end
    end
    return labels
end

---What the weights mean, if there are any. One that is not whole cannot count rows.
---@param task nadir.Task
---@return "counts"|"sampling"|nil
local function kind_of_weights(task, stated)
    if not task.weights then return nil end
    return stated or array.sum(task.weights % 1) > 0 and "sampling" or "counts"
end

---Residuals of an exact fit say nothing of the variance. Sampling weights have any scale, so their rows are counted.
local function has_spare_observations(fit, task, weighting)
    if not fit.df then return true end
    return (weighting == "sampling" and #core.which(task.weights) - fit.rank or fit.df) > 0
end

---@param fit nadir.Result
---@param options? { cluster?: any, weights?: "counts"|"sampling", independent?: boolean }
---@return { se: any, vcov: nadir.Array, findings: nadir.Finding[] }
function M.sandwich(fit, options)
    local origin = inference.origin_of(fit, WHO)
    options = errors.check_options(WHO, options, OPTIONS)
    local task = results.task_of(fit, WHO)
    if not task.count then
        errors.fail("%s needs one term per observation, but the function returns their total", WHO)
    end
    if task.whitener then
        errors.fail("%s needs independent observations, which those of a fit with `covariance` are not", WHO)
    end
    local weights = task.weights or array.ones(task.count)
    local spread = origin.spread --[[@as nadir.Spread]]
    -- The search for jumps needs whole axes.
    local at = linearised_terms(task, origin.theta, spread.sparse ~= nil and not origin.may_jump)
    local title, weighting = "Sandwich (HC0) standard errors", kind_of_weights(task, options.weights)
    local codes = core.fill(1, 1, task.count)
    if options.cluster then
        local labels = labels_by_observation(task, options.cluster)
        if #labels ~= task.count then
            errors.fail("%s: there are %d cluster labels for %d observations", WHO, #labels, task.count)
        end
        local levels
        codes, levels = data.factor(labels)
        if #levels < 2 then errors.fail("%s: there must be at least two clusters", WHO) end
        title = ("Sandwich standard errors, from %d clusters"):format(#levels)
    end
    if not options.independent and share_observations(task, origin.theta, codes) then
        errors.fail(
            "%s: the terms share observations, as those of Cox's likelihood do through their risk sets, so their \z
                scores are not independent; use nd.bootstrap. If the shared values are no observations, set \z
                independent = true",
            WHO
        )
    end
    title = title .. (WEIGHTS_IN_TITLE[weighting] or "")
    if task.loss and fit.converged and fit.df > 0 and fit.residual_sd ~= fit.residual_sd then
        errors.fail("%s: too few residuals lie within `loss_scale`; raise it, or use nd.bootstrap", WHO)
    end
    local has_spare = has_spare_observations(fit, task, weighting)
    -- w rows add w s s' to the middle of the sandwich, and one row that stands for w adds w² s s'.
    local multiples = (options.cluster or weighting == "sampling") and weights or array.sqrt(weights)
    -- A sparse spread is the inverse of the robust loss's Hessian, times its mean curvature.
    if core.kind(at.jacobian) == "sparse" then multiples = multiples / (origin.curvature or 1) end
    local factor, se, whole = (core.kind(at.jacobian) == "sparse" and sparse_sandwich or dense_sandwich)(spread, {
        task = task,
        at = at,
        weights = weights,
        multiples = has_spare and multiples or multiples * (0 / 0),
        codes = codes,
        rank = fit.rank,
        is_clustered = options.cluster ~= nil,
    })
    local is_rough = origin.may_jump and has_jumps(fit, task, origin.theta, factor)
    if is_rough then
        factor.middle.root, se = factor.middle.root * (0 / 0), se * (0 / 0)
    end
    local lost = array.isnan(se)
    local function make_vcov()
        local matrix = whole()
        local vcov =
            figures.present(origin, array.where(array.columns(lost) + array.transpose(lost), 0 / 0, matrix))
        factors.keep(vcov, factor)
        return vcov
    end
    se = array.where(spread.withheld, 0 / 0, se)
    local unexplained = findings.positions(lost * (1 - spread.withheld))
    local found = {}
    if is_rough then
        found[1] = findings.make(fit, "not_smooth", unexplained, jumps.WHY)
    elseif has_spare and #unexplained > 0 then
        found[1] = findings.make(fit, "no_standard_errors", unexplained, why_lost(at.differenced))
    end
    local model_se, answer = results.errors(fit), { se = origin.layout:shape(se:copy(), 0), findings = found }
    inference.printable(answer, fit.labels or fit.names, title, {
        { "estimate", origin.theta },
        { "model se", model_se },
        { "sandwich se", se },
    }, inference.finest(model_se, se))
    return with_vcov(answer, #se, make_vcov)
end

return M
