---A covariance as a factor, V = A A'. With uncentred data g'Vg cancels to nothing, while |A'g| keeps half the digits.
local array = require "nadir.array"
local core = require "nadir.core"
local results = require "nadir.result"
local slopes = require "nadir.model.slopes"
local sparse_spread = require "nadir.result.sparse_spread"

local lengths, ROUNDING = slopes.lengths, slopes.ROUNDING

local M = {}

-- An error of this share of a standard error reaches its third digit.
local THIRD_DIGIT = 1e-3
-- A sandwich's error must exceed the distance left to the optimum this many times, or it measures only that.
local BEYOND_THE_SEARCH = 10

---@class nadir.Middle V = A B B' A'
---@field root nadir.Array B
---@field blur number the length of its error
---@field total nadir.Array the sum of the scores along A, which at the exact optimum is 0

---@class nadir.Plain what a factor that was made from a matrix cannot know
---@field se nadir.Array
---@field eigenvalues nadir.Array of the correlations; the axes are scaled by the roots of their sizes
---@field missing nadir.Array 1 for each entry that was not finite

---@class nadir.Factor
---@field axes? nadir.Array A
---@field middle? nadir.Middle
---@field plain? nadir.Plain
---@field sandwich? nadir.SparseSandwich with the next, in place of all those
---@field spread? nadir.Spread

---@type table<nadir.Array, { matrix: nadir.Array, factor: nadir.Factor }>
local kept = setmetatable({}, { __mode = "k" })

---Keeps a factor with its matrix, for as long as that is unchanged.
---@param vcov nadir.Array
---@param factor nadir.Factor
function M.keep(vcov, factor) kept[vcov] = { matrix = vcov:copy(), factor = factor } end

---@return nadir.Factor
local function of_matrix(matrix)
    local missing = 1 - array.isfinite(matrix)
    matrix = array.where(missing, 0, matrix)
    local se = array.sqrt(array.abs(array.diag(matrix)))
    local unit = array.columns(array.where(se, se, 1))
    local scaled = matrix / unit / array.transpose(unit)
    local vectors, values = core.eigen((scaled + array.transpose(scaled)) / 2)
    return {
        axes = array.columns(se) * vectors * array.transpose(array.sqrt(array.abs(values))),
        plain = { se = se, eigenvalues = values, missing = missing },
    }
end

---The factor of the inverse information, or of the inverse of J'J, times `scale` squared.
---@param spread nadir.Spread
---@param scale number
---@return nadir.Factor
function M.of_spread(spread, scale)
    if spread.sparse then return { axes = sparse_spread.root(spread.sparse, #spread.withheld) * scale } end
    return spread.root and { axes = spread.root * scale } or of_matrix(spread.inverse * scale ^ 2)
end

local function is_same(matrix, original, withheld)
    local agrees = array.less_equal(array.abs(matrix - original), ROUNDING * array.abs(original))
    return array.min(agrees + array.isnan(matrix) * withheld) > 0
end

---@param fit nadir.Result
---@param vcov? nadir.Array by default, the fit's own
---@return nadir.Factor
function M.of(fit, vcov)
    local spread, scale, known = results.origin(fit).spread, fit.residual_sd or 1, kept[vcov]
    ---@cast spread nadir.Spread
    if not vcov then return M.of_spread(spread, scale) end
    if known and is_same(vcov, known.matrix, array.isnan(known.matrix)) then return known.factor end
    local withheld = array.columns(spread.withheld) + array.transpose(spread.withheld)
    local inverse = spread.inverse or sparse_spread.inverse(spread.sparse, results.origin(fit).layout)
    return is_same(vcov, inverse * scale ^ 2, withheld) and M.of_spread(spread, scale) or of_matrix(vcov)
end

---The whole factor, with a row for each parameter.
---@param factor nadir.Factor
---@return nadir.Array
function M.root(factor)
    if factor.middle then return core.dot(factor.axes, factor.middle.root) end
    if not factor.plain then return factor.axes end
    return factor.axes * array.transpose(array.less(ROUNDING / THIRD_DIGIT, factor.plain.eigenvalues))
end

---Whether the joint distribution of some parameters is known to three digits in each of `rank` directions.
---@param factor nadir.Factor
---@param positions integer[]
---@param rank integer
---@return boolean
function M.resolves(factor, positions, rank)
    if not factor.plain or array.min(factor.plain.se[positions]) == 0 then return true end
    local rows = array.transpose((factor.axes / array.columns(factor.plain.se))[positions])
    local _, values = core.eigen(core.cross(rows, rows))
    return array.sum(array.less(ROUNDING / THIRD_DIGIT * array.max(values), values)) >= rank
end

---@param plain nadir.Plain
---@return nadir.Array se
---@return nadir.Array error from the rounding of the matrix and of its eigenvalues
local function from_plain(plain, along, jacobian)
    local se = array.sqrt(core.dot(along ^ 2, array.sign(plain.eigenvalues)))
    local terms = array.abs(jacobian) * array.transpose(plain.se)
    local gross = array.sum(terms, "rows") ^ 2 + array.max(array.abs(plain.eigenvalues)) * lengths(terms) ^ 2
    local used = array.abs(array.sign(jacobian))
    local is_missing = array.sum(core.dot(used, plain.missing) * used, "rows")
    return array.where(is_missing, 0 / 0, se), array.where(gross, ROUNDING * gross / (2 * se), 0)
end

---The errors, or NaN where their own could reach the third digit, or they measure only where the search stopped.
---@param se nadir.Array
---@param slack nadir.Numbers
---@param least nadir.Numbers how far the quantities are from their values at the exact optimum
---@return nadir.Array
function M.where_sure(se, slack, least)
    local is_sure = array.less_equal(slack, THIRD_DIGIT * se) * array.less_equal(BEYOND_THE_SEARCH * least, se)
    return array.where(is_sure, se, 0 / 0)
end

---Standard errors of some quantities; NaN where their own error could reach the third digit.
---@param factor nadir.Factor
---@param jacobian nadir.Array their slopes along the parameters
---@param along nadir.Array and along the factor's axes
---@param slack nadir.Numbers the length of the error in each row of that
---@return nadir.Array
function M.standard_errors(factor, jacobian, along, slack)
    local se, middle, least = lengths(along), factor.middle, 0
    if middle then
        slack = slack * math.sqrt(array.sum(middle.root ^ 2)) + middle.blur * se
        se, least = lengths(core.dot(along, middle.root)), array.abs(core.dot(along, middle.total))
    elseif factor.plain then
        local rounding
        se, rounding = from_plain(factor.plain, along, jacobian)
        slack = slack + rounding
    end
    return M.where_sure(se, slack, least)
end

return M
