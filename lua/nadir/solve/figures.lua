---The fields that follow from a fit's spread: its standard errors, likelihood, degrees of freedom and goodness.
local array = require "nadir.array"
local core = require "nadir.core"
local findings = require "nadir.result.findings"
local goodness = require "nadir.solve.goodness"
local results = require "nadir.result"

local M = {}

local NAN = 0 / 0

---@param task nadir.Task
function M.estimates_variance(task)
    return not task.kind.is_likelihood
        and (not task.sigma or task.loss ~= nil or task.options.absolute_sigma == false)
end

local function add_likelihood(result, task, rank)
    local n, scaling = result.nobs, task.sigma and array.sum((task.weights or 1) * array.log(task.sigma)) or 0
    if task.whitener then scaling = scaling + task.options.correlation.log_determinant end
    if task.kind.is_likelihood then
        result.loglik = result.value
    elseif task.loss then
        result.loglik = NAN
    elseif M.estimates_variance(task) then
        result.loglik, rank =
            n and -n / 2 * (math.log(2 * math.pi * result.value / n) + 1) - scaling or NAN, rank + 1
    else
        result.loglik = -(result.value + n * math.log(2 * math.pi)) / 2 - scaling
    end
    result.aic = result.converged and 2 * rank - 2 * result.loglik or NAN
    result.bic = result.converged and n and math.log(n) * rank - 2 * result.loglik or NAN
end

---A covariance with NaN in the rows and columns of withheld parameters, and its standard errors in the start's shape.
---@param origin nadir.Origin
---@param matrix nadir.Array
---@param diagonal? nadir.Array the matrix's, if nothing is withheld
---@return nadir.Array vcov
---@return any se
function M.present(origin, matrix, diagonal)
    local vcov = diagonal and matrix or results.blank_withheld(origin, matrix)
    vcov.names = origin.layout:names(origin.task and origin.task.options.labels)
    return vcov, origin.layout:shape(array.sqrt(diagonal or array.diag(vcov)), 0)
end

---@param task nadir.Task
---@return number
local function robust_variance(result, task)
    local origin = results.origin(result)
    result.loss, result.loss_scale = task.loss.name, task.loss.scale
    if not (origin.standardised and result.df > 0) then return NAN end
    local curvatures, is_averaged = goodness.curvatures(task, origin.standardised, result.rank)
    local variance, curvature = goodness.robust_variance(task, origin.standardised, curvatures, result.rank)
    -- A sparse fit's errors come from the Hessian itself, which holds no averages.
    variance, origin.curvature = is_averaged and origin.spread.sparse and NAN or variance, curvature
    if variance ~= variance and result.converged then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            "too few residuals lie within `loss_scale` for standard errors; raise it to about the size of the good \z
                points' residuals, or use nd.bootstrap"
        )
    end
    return variance
end

---Sets the fields of a fit.
---@param result nadir.Result
---@param spread nadir.Spread|{ rank: integer } only the rank, where there are too many parameters
---@param variances? nadir.Array the diagonal of its inverse, if nothing is withheld
function M.complete(result, spread, variances)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    origin.spread, result.nobs, result.rank = spread, task:observations(), spread.rank
    add_likelihood(result, task, spread.rank)
    local variance = 1
    if M.estimates_variance(task) then
        if task.weights and array.sum(task.weights % 1) > 0 then findings.add(result, "fractional_weights") end
        result.df = (result.nobs or 0) - spread.rank
        variance = result.df > 0 and result.value / result.df or NAN
        if task.loss then variance = robust_variance(result, task) end
        result.residual_sd = math.sqrt(variance)
        if result.data_sets and origin.standardised and not task.whitener then
            goodness.compare_scatter(result, task, origin.standardised)
        end
        if result.df <= 0 and result.converged then
            findings.add(
                result,
                "no_standard_errors",
                nil,
                "there are no more observations than parameters, so the error variance is unknown; give `sigma`, \z
                    or more data"
            )
        end
    elseif task.sigma then
        goodness.add_chi_squared(result)
    end
    if spread.inverse then
        result.vcov, result.se = M.present(origin, spread.inverse * variance, variances and variances * variance)
    elseif spread.variances then
        result.se =
            origin.layout:shape(array.where(spread.withheld, NAN, array.sqrt(spread.variances * variance)), 0)
    else
        result.se = origin.layout:shape(core.fill(NAN, 0, origin.layout.size), 0)
    end
end

return M
