---Whether two fits are of one sample, and nested, as far as they show it. One read back from JSON shows as much.
local array = require "nadir.array"
local core = require "nadir.core"
local results = require "nadir.result"

local M = {}

-- What a few operations can change a number by, as when y is recovered as fitted + residuals.
local ROUNDING = 2 ^ -48
-- The cosine of an angle that passes for a right one, as when a column was saved with fewer digits than its parts.
local RIGHT_ANGLE = 1e-5

---Entries that are NaN, such as those of a row of weight zero, show no difference.
local function differ(a, b, scale) return array.sum(array.less(ROUNDING * scale, array.abs(a - b))) > 0 end

---@return nadir.Array|nil y
---@return nadir.Array|nil scale of its rounding
local function response_of(fit)
    local task = results.origin(fit).task
    local source = task and (task.curve or task.linear)
    if source then return source.y, array.abs(source.y) end
    if core.kind(fit.fitted) ~= "vector" or core.kind(fit.residuals) ~= "vector" then return nil end
    return fit.fitted + fit.residuals, array.abs(fit.fitted) + array.abs(fit.residuals)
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
        local origin = results.origin(fit)
        local rows = origin.task or origin.rows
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

---@param small nadir.Result
---@param big nadir.Result of the model that should contain the other
---@return string|nil
function M.difference(small, big)
    if small.nobs ~= big.nobs then
        local unknown = "an unknown number of"
        return ("%s and %s observations"):format(small.nobs or unknown, big.nobs or unknown)
    end
    if responses_differ(small, big) then return "their y differ" end
    if weights_differ(small, big) then return "their `weights` differ" end
    if errors_differ(small, big) then return "their `sigma` differ" end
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
    local spread, distance = math.sqrt(array.sum(residuals ^ 2)), math.sqrt(array.sum(change ^ 2))
    local rounding = math.sqrt(#weights) * ROUNDING * (length_of_terms(small) + length_of_terms(big))
    return math.abs(core.dot(residuals, change)) > RIGHT_ANGLE * spread * distance + rounding * (spread + distance)
end

return M
