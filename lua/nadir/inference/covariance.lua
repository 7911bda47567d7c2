---Standard errors and the other figures of a fit. Whatever cannot be trusted is NaN, with a finding.
local array = require "nadir.array"
local core = require "nadir.core"
local findings = require "nadir.findings"
local results = require "nadir.result"

local M = {}

local NAN, MOST_PARAMETERS = 0 / 0, 2000

local UNRESOLVED = "finite differences cannot tell the parameters apart; centre the data, or supply derivatives"

---@class nadir.Spread
---@field inverse nadir.Array a generalised inverse of the information, or of J'J, on the user's scale
---@field withheld nadir.Array 1 for each parameter that has no standard error
---@field excluded nadir.Array 1 for those on which nothing else may depend either
---@field null? nadir.Array columns that span the directions which the data do not determine
---@field rank integer

local function as_column(vector) return core.slice(vector, 0, #vector, 1) end

local function mask_of(size, ...)
    local mask = array.zeros(size)
    for k = 1, select("#", ...) do
        for _, i in ipairs(select(k, ...) or {}) do
            mask[i] = 1
        end
    end
    return mask
end

---∂variables/∂parameters: the left inverse of the session's stretch.
---@param stretch nadir.Array
---@return nadir.Array
function M.left_inverse(stretch)
    if stretch.rows == stretch.columns then return array.diag(1 / array.diag(stretch)) end
    local units = array.transpose(array.max(array.abs(stretch), "columns"))
    local unit = stretch / units
    return core.solve(core.cross(unit, unit), array.transpose(unit)) / array.transpose(units)
end

---The eigenvalues and vectors of the information with each variable's units removed, so that units cannot fool the
---rank test. From a Jacobian they come by its QR and SVD, which resolve eigenvalues down to 1e-32.
local function spectrum(matrix, is_jacobian, kept)
    if is_jacobian then
        local triangle = core.triangle(matrix)
        if not triangle then return nil end
        local norms = array.sqrt(array.sum(triangle ^ 2, "columns"))
        local units = array.where(norms * kept, 1 / norms, 0)
        local right, singular = core.svd(triangle * array.transpose(units))
        return right and singular ^ 2, right and array.transpose(right), units
    end
    local diagonal = array.diag(matrix)
    local units = array.where(array.less(0, diagonal) * kept, 1 / array.sqrt(diagonal), 0)
    local vectors, values = core.eigen(core.elementwise.times(matrix * as_column(units), array.transpose(units)))
    return values, vectors, units
end

---@param least number the smallest eigenvalue that counts
---@return nadir.Spread|nil
local function invert(matrix, is_jacobian, stretch, excluded, least)
    local kept = stretch and array.equal(core.cross(array.abs(array.sign(stretch)), excluded), 0) or 1 - excluded
    local values, vectors, units = spectrum(matrix, is_jacobian, kept)
    if not values then return nil end
    local counts = array.less(least, values)
    local root = vectors * as_column(units) * array.transpose(array.where(counts, 1 / array.sqrt(values), 0))
    local spread = { withheld = excluded, excluded = excluded, rank = math.tointeger(array.sum(counts + 1 - kept)) }
    if array.sum(counts) < array.sum(kept) then
        local null = array.transpose(array.transpose(vectors)[core.which(1 - counts)]) * as_column(kept)
        -- A null vector is wrong by about its eigenvalue over the smallest that counts.
        local blur = 100 * array.max(array.abs(values) * (1 - counts)) / array.min(array.where(counts, values, 1))
        local loose =
            array.less(math.max(1e-16, math.min(blur ^ 2, math.max(1e-12, least))), array.sum(null ^ 2, "rows"))
        null = null * as_column(loose * array.where(units, units, 1))
        spread.null = stretch and core.dot(stretch, null) or null
        spread.withheld = array.max(excluded, stretch and array.sign(core.dot(array.abs(stretch), loose)) or loose)
    end
    root = array.transpose(stretch and core.dot(stretch, root) or root)
    spread.inverse = core.cross(root, root)
    return spread
end

local function blank(size, rank)
    return {
        inverse = array.zeros(size, size),
        withheld = array.ones(size),
        excluded = array.ones(size),
        rank = rank,
    }
end

---@param task nadir.Task
local function estimates_variance(task)
    return task.kind == "least_squares" and (not task.sigma or task.options.absolute_sigma == false)
end

local function add_likelihood(result, task, rank)
    local n, scaling = result.nobs, task.sigma and array.sum((task.weights or 1) * array.log(task.sigma)) or 0
    if task.kind == "mle" then
        result.loglik = result.value
    elseif estimates_variance(task) then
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
---@return nadir.Array vcov
---@return any se
function M.present(origin, matrix)
    local withheld = origin.spread.withheld
    local vcov = array.sum(withheld) > 0
            and array.where(as_column(withheld) + array.transpose(withheld), NAN, matrix)
        or matrix
    vcov.names = origin.layout:names(origin.task and origin.task.options.labels)
    return vcov, origin.layout:shape(array.sqrt(array.diag(vcov)), 0)
end

---Sets the fields of a fit.
---@param result nadir.Result
---@param spread nadir.Spread|{ rank: integer } only the rank, where there are too many parameters
function M.complete(result, spread)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    origin.spread, result.nobs, result.rank = spread, task:observations(), spread.rank
    add_likelihood(result, task, spread.rank)
    local variance = 1
    if estimates_variance(task) then
        if task.weights and array.sum(task.weights % 1) > 0 then findings.add(result, "fractional_weights") end
        result.df = (result.nobs or 0) - spread.rank
        variance = result.df > 0 and result.value / result.df or NAN
        result.residual_sd = math.sqrt(variance)
        if result.df <= 0 and result.converged then
            findings.add(
                result,
                "no_standard_errors",
                nil,
                "there are no more observations than parameters, so the error variance is unknown; give `sigma`, \z
                    or more data"
            )
        end
    end
    if spread.inverse then
        result.vcov, result.se = M.present(origin, spread.inverse * variance)
    else
        result.se = origin.layout:shape(core.fill(NAN, 0, origin.layout.size), 0)
    end
end

---Differences are repeated with other steps, and a standard error that moves in its fourth digit is withheld.
local function confirm(result, spread, other)
    local first, second = array.diag(spread.inverse), other and array.diag(other.inverse)
    local unsure = other and (1 - array.less_equal(array.abs(second - first), 4e-4 * first) * (1 - other.withheld))
        or 1
    unsure = unsure * (1 - spread.withheld)
    if array.sum(unsure) > 0 then
        findings.add(
            result,
            "no_standard_errors",
            findings.positions(unsure),
            "finite differences do not give the standard error of @ to three digits; supply derivatives, or let \z
                the function be recorded"
        )
        spread.withheld, spread.excluded = spread.withheld + unsure, array.max(spread.excluded, unsure)
    end
end

---@return nadir.Spread
local function measure(result, task, session, marks, stretch, hessian, differenced)
    local size, is_jacobian = task.layout.size, task.has_residuals
    local level = mask_of(size, marks.ridge, marks.no_effect)
    local rough = mask_of(size, marks.rough) * (1 - level) * (1 - mask_of(size, marks.bound))
    if array.sum(rough) > 0 and not (is_jacobian and result.value <= 1e3 * results.origin(result).noise) then
        findings.add(result, "not_smooth", findings.positions(rough))
        return blank(size, task.layout:dimension())
    end
    local matrix, excluded = hessian, mask_of(size, marks.bound, marks.no_effect)
    if is_jacobian then
        matrix, differenced = session:jacobian()
    end
    local least = is_jacobian and (differenced and 1e-16 or 1e-22)
        or (marks.ridge and 1e-7 or differenced and 1e-10 or 1e-12)
    local spread = invert(matrix, is_jacobian, stretch, excluded, least)
    if not spread then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            "the derivatives at the optimum are not finite, so there are no standard errors; use nd.bootstrap"
        )
        return blank(size, task.layout:dimension())
    end
    spread.rank = spread.rank - #(marks.no_effect or {})
    local unreported = spread.withheld * (1 - excluded) * (1 - level)
    if array.sum(unreported) > 0 and differenced then
        findings.add(result, "no_standard_errors", nil, UNRESOLVED)
        return blank(size, task.layout:dimension())
    elseif array.sum(unreported) > 0 then
        findings.add(
            result,
            "not_identified",
            findings.positions(unreported),
            "the data do not determine @ separately, to working precision; fix one with nd.fixed, or centre the data"
        )
    end
    if not is_jacobian or not spread.null then
        spread.excluded = array.max(excluded, level * (1 - spread.withheld))
    end
    spread.withheld = array.max(spread.withheld, level)
    if differenced then
        local again, _, doubt = session[is_jacobian and "jacobian" or "hessian"](session, true)
        -- Second differences cannot resolve a peak that is a hundred million times narrower than its position.
        local sharp = array.less(array.diag(spread.inverse), (1e-8 * results.origin(result).theta) ^ 2)
            * (1 - spread.withheld)
        local too_noisy = not (is_jacobian or task:is_supplied()) and (doubt > 1e-2 or array.sum(sharp) > 0)
        confirm(result, spread, not too_noisy and invert(again, is_jacobian, stretch, excluded, least) or nil)
    end
    return spread
end

---@param result nadir.Result
---@param session nadir.Session
---@param outcome nadir.Outcome
function M.attach(result, session, outcome)
    local task = results.origin(result).task --[[@as nadir.Task]]
    local size, dimension = task.layout.size, task.layout:dimension()
    if size > MOST_PARAMETERS then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            "standard errors are computed for at most %d parameters",
            MOST_PARAMETERS
        )
        return M.complete(result, { rank = dimension })
    end
    if not result.converged or size == 0 then
        result.hessian = core.fill(NAN, 0, size, size)
        return M.complete(result, blank(size, dimension))
    end
    session:lift_limits()
    local fault = task:is_supplied()
        and task.options.check_gradient == false
        and require("nadir.check").find_fault(task, results.origin(result).theta, false)
    if fault then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            "standard errors would rest on a wrong derivative: %s",
            fault
        )
        result.hessian = core.fill(NAN, 0, size, size)
        return M.complete(result, blank(size, dimension))
    end
    -- The verdict's Hessian, from within a tenth of a resolution, is good enough where another would take long.
    local stretch, hessian, differenced =
        session:stretch(), session:hessian(false, (session:cost("hessian") or math.huge) > 1e5)
    local back = stretch and M.left_inverse(stretch)
    result.hessian = task.sign * (back and core.cross(back, core.dot(hessian, back)) or hessian)
    M.complete(result, measure(result, task, session, outcome.details.marks, stretch, hessian, differenced))
end

return M
