---Standard errors that hold when the model's variance is wrong: HC0, or its clustered form.
local array = require "nadir.array"
local core = require "nadir.core"
local covariance = require "nadir.inference.covariance"
local data = require "nadir.data"
local derivatives = require "nadir.derivatives"
local errors = require "nadir.errors"
local inference = require "nadir.inference"
local results = require "nadir.result"

local M = {}

local WHO = "fit:sandwich"
local OPTIONS =
    { cluster = errors.rules.list, weights = errors.one_of("counts", "sampling"), independent = errors.rules.flag }
local WEIGHTS_IN_TITLE = { counts = ", with weights as counts of rows", sampling = ", with sampling weights" }

-- Two pools may hold the same few values by chance. Terms share observations where a pool has, on average, this many
-- that are also in others; and where those are this share of the number of pools, or in all, the second share.
local LEAST_SHARED, SHARED_IN_EACH, SHARED_IN_ALL = 3, 0.1, 0.5
-- Its multiples, modulo 1, split the clusters in two without regard to any order in them.
local GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

---Whether terms of different clusters are normalised by sums over the same observations.
---@param task nadir.Task
---@param codes nadir.Array
local function share_observations(task, theta, codes)
    if task.kind ~= "mle" then return false end
    local session <close> = task:open { f = task.terms, residuals = true, at = theta, plain = true }
    session:value()
    session:record(0)
    local values, first, second, pools = session:pools(array.less(codes * GOLDEN_RATIO % 1, 0.5))
    if not values or array.sum(array.max(first + second, 0)) <= LEAST_SHARED * pools then return false end
    -- A loop may compute an addend afresh for each pool, so equal values count as one.
    local same = data.factor(array.where(array.isfinite(values), values, 0))
    first, second = array.group_sum(first, same), array.group_sum(second, same)
    local shared = array.less(0, first) * array.less(0, second)
    local addends, memberships = array.sum(shared), array.sum(array.where(shared, first + second, 0))
    return memberships > LEAST_SHARED * pools
        and (memberships >= SHARED_IN_EACH * pools ^ 2 or addends >= SHARED_IN_ALL * pools)
end

---Row i is the slope of observation i's own term.
---@param task nadir.Task
local function scores(task, theta)
    if task.linear then return task.linear.X * array.columns(task.terms(theta) / (task.sigma or 1)) end
    local jacobian, terms = derivatives.jacobian_of(task, task.terms, theta)
    return task.has_residuals and jacobian * array.columns(terms) or jacobian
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
---@return { se: any, vcov: nadir.Array }
function M.sandwich(fit, options)
    local origin = inference.origin_of(fit, WHO)
    options = errors.check_options(WHO, options, OPTIONS)
    local task = results.task_of(fit, WHO)
    if not task.count then
        errors.fail("%s needs one term per observation, but the function returns their total", WHO)
    end
    local weights = array.columns(task.weights or array.ones(task.count))
    local rows = array.where(weights * array.transpose(1 - origin.spread.excluded), scores(task, origin.theta), 0)
    local title, weighting = "Sandwich (HC0) standard errors", kind_of_weights(task, options.weights)
    local codes, levels = core.fill(1, 1, task.count), nil
    if options.cluster then
        if #options.cluster ~= task.count then
            errors.fail("%s: there are %d cluster labels for %d observations", WHO, #options.cluster, task.count)
        end
        codes, levels = data.factor(options.cluster)
        if #levels < 2 then errors.fail("%s: there must be at least two clusters", WHO) end
        rows, title =
            array.group_sum(rows * weights, codes), ("Sandwich standard errors, from %d clusters"):format(#levels)
    else
        -- w rows add w s s' to the middle of the sandwich, and one row that stands for w adds w² s s'.
        rows = rows * (weighting == "sampling" and weights or array.sqrt(weights))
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
    local influence = core.dot(rows, origin.spread.inverse)
    local factor = has_spare_observations(fit, task, weighting) and 1 or 0 / 0
    local vcov, se = covariance.present(origin, core.cross(influence, influence) * factor)
    local model_se, sandwich_se = array.sqrt(array.diag(fit.vcov)), array.sqrt(array.diag(vcov))
    return inference.printable({ se = se, vcov = vcov }, fit.labels or fit.names, title, {
        { "estimate", origin.theta },
        { "model se", model_se },
        { "sandwich se", sandwich_se },
    }, inference.finest(model_se, sandwich_se))
end

return M
