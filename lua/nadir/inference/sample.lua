---Whether two fits are of one sample, and nested, as far as they show it. One read back from JSON shows as much.
local array = require "nadir.array"
local core = require "nadir.core"
local effects = require "nadir.result.effects"
local errors = require "nadir.base.errors"
local numbers = require "nadir.base.numbers"
local results = require "nadir.result"
local stacks = require "nadir.model.stack"

local M = {}

-- What a few operations can change a number by, as when y is recovered as fitted + residuals.
local ROUNDING = 2 ^ -48
-- The cosine of an angle that passes for a right one, as when a column was saved with fewer digits than its parts.
local RIGHT_ANGLE = 1e-5
-- Whitening magnifies the rounding of a covariance that was scaled, up to about this.
local SAME_CORRELATION = 1e-6

---Entries that are NaN, such as those of a row of weight zero, show no difference.
local function differ(a, b, scale) return array.sum(array.less(ROUNDING * scale, array.abs(a - b))) > 0 end

---@return nadir.Array|nil y
---@return nadir.Array|nil scale of its rounding
local function response_of(fit)
    local task = results.origin(fit).task
    local source = task and (task.curve or task.linear)
    if source then return source.y, array.abs(source.y) end
    if fit.fitted == nil or fit.residuals == nil then return nil end
    local stack = stacks.of(fit.fitted, "`fitted`")
    local fitted, residuals = stack:flatten(fit.fitted, "`fitted`"), stack:flatten(fit.residuals, "`residuals`")
    return fitted + residuals, array.abs(fitted) + array.abs(residuals)
end

local function responses_differ(first, second)
    local y, scale = response_of(first)
    local other, other_scale = response_of(second)
    return y and other and (#y ~= #other or differ(y, other, scale + other_scale))
end

---The `weights` or `sigma` of both fits, with 1 for none; nil unless their rows pair off. Counts on distinct rows, say,
---may stand for the repeated rows of the other fit.
---@param field "weights"|"sigma"
local function by_row(field, ...)
    local values, count = {}, nil
    for k, fit in ipairs { ... } do
        local rows = results.rows_of(fit)
        if not (rows and rows.count) or rows.count ~= (count or rows.count) then return nil end
        values[k], count = rows[field] or array.ones(rows.count), rows.count
    end
    return values[1], values[2]
end

local function weights_differ(first, second)
    local weights, other = by_row("weights", first, second)
    return weights and differ(weights, other, weights)
end

---A model that estimates the errors' scale contains every multiple of its `sigma`.
local function errors_differ(small, big)
    if results.kind_of(small).is_likelihood or results.kind_of(big).is_likelihood then return false end
    local sigma, other = by_row("sigma", small, big)
    if not (sigma and other) then return false end
    return differ(sigma, big.df and other * (sigma[1] / other[1]) or other, sigma)
end

---Whether the fits' `sigma` differ even by a common factor, which their sums of squares would show.
---@return boolean
function M.scales_differ(small, big)
    local sigma, other = by_row("sigma", small, big)
    return sigma ~= nil and differ(sigma, other, sigma)
end

---A model that estimates the errors' scale takes `sigma_x` only beside `sigma`.
local function x_errors_differ(small, big)
    local first, second = results.rows_of(small) or {}, results.rows_of(big) or {}
    if not (first.sigma_x and second.sigma_x) then return first.sigma_x ~= second.sigma_x end
    local ratio, other = first.sigma_x / first.sigma, second.sigma_x / second.sigma
    return #ratio ~= #other or differ(ratio, other, ratio)
end

local function correlations_differ(small, big)
    if results.kind_of(small).is_likelihood or results.kind_of(big).is_likelihood then return false end
    local first, second = results.rows_of(small) or {}, results.rows_of(big) or {}
    if not (first.correlation or second.correlation) then return false end
    if first.count ~= second.count then return true end
    local none = numbers.scatter(core.fill(1, 1, first.count))
    local one, other = first.correlation or none, second.correlation or none
    return array.max(array.abs(one - other)) > SAME_CORRELATION * array.max(array.abs(one))
end

---@param small nadir.Result
---@param big nadir.Result of the model that should contain the other
---@return string|nil
function M.difference(small, big)
    if results.origin(small).effects or results.origin(big).effects then return nil end
    if small.nobs ~= big.nobs then
        local unknown = "an unknown number of"
        return ("%s and %s observations"):format(small.nobs or unknown, big.nobs or unknown)
    end
    if responses_differ(small, big) then return "their y differ" end
    if weights_differ(small, big) then return "their `weights` differ" end
    if errors_differ(small, big) then return "their `sigma` differ" end
    if x_errors_differ(small, big) then return "their `sigma_x` differ" end
    if correlations_differ(small, big) then return "their `covariance` differ" end
    return nil
end

---The weighted length of the terms that a linear fit adds up, which sets the rounding of its fitted values.
local function length_of_terms(fit)
    return array.sum(array.where(array.isnan(fit.x), 0, array.abs(fit.x) * array.sqrt(array.diag(fit.hessian) / 2)))
end

---Whether two linear fits of one sample are seen not to be nested. If they are, both fitted vectors lie in the span of
---the bigger design, to which its residuals are orthogonal.
---@param small nadir.Result
---@param big nadir.Result
---@return boolean
function M.are_not_nested(small, big)
    local _, weights = by_row("weights", small, big)
    if not (weights and results.kind_of(small).is_direct and results.kind_of(big).is_direct) then return false end
    local factors = array.sqrt(weights) / select(2, by_row("sigma", small, big))
    local residuals, change = factors * big.residuals, factors * (big.fitted - small.fitted)
    if results.rows_of(big).correlation then
        local task = results.origin(big).task or results.origin(small).task
        if not (task and task.whitener) then return false end
        residuals, change = core.dot(task.whitener, residuals), core.dot(task.whitener, change)
    end
    local spread, distance = math.sqrt(array.sum(residuals ^ 2)), math.sqrt(array.sum(change ^ 2))
    local rounding = math.sqrt(#weights) * ROUNDING * (length_of_terms(small) + length_of_terms(big))
    return math.abs(core.dot(residuals, change)) > RIGHT_ANGLE * spread * distance + rounding * (spread + distance)
end

---Refuses to test fits that have not converged, have no likelihood, or are of different samples.
---@param who string
function M.check_comparable(who, small, big)
    for _, fit in ipairs { small or 0, big or 0 } do
        if not results.is_result(fit) or fit.loglik == nil then
            errors.fail("%s needs two fits, the smaller model first", who)
        end
        if not results.has_estimates(fit) then errors.fail("%s: a fit has not converged (%s)", who, fit.status) end
        if fit.loss then
            errors.fail("%s: a robust `loss` is no likelihood; use the bigger fit's intervals or profiles", who)
        end
    end
    local mismatch = effects.mismatch(small, big)
    if mismatch then errors.fail("%s: %s", who, mismatch) end
    local difference = M.difference(small, big)
    if difference then errors.fail("%s: the fits use different data (%s)", who, difference) end
end

---Refuses to test fits of one sample that are seen not to be nested.
---@param who string
---@param df integer how many more parameters the bigger has
---@param is_worse boolean the bigger fits clearly worse
function M.check_nested(who, small, big, df, is_worse)
    if df <= 0 then
        errors.fail(
            "%s: the second fit must have more free parameters than the first (%d against %d)",
            who,
            big.rank,
            small.rank
        )
    end
    if is_worse then
        errors.fail(
            "%s: the bigger model fits worse, so it does not contain the smaller, uses other rows, or is at a local \z
                optimum",
            who
        )
    end
    if M.are_not_nested(small, big) then
        errors.fail(
            "%s: the bigger model lacks a term of the smaller, so they are not nested; compare their `aic`",
            who
        )
    end
end

return M
