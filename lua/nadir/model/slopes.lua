---The slopes of a function along the axes of a covariance, with their errors. With uncentred data, slopes along the
---parameters are large and cancel along an axis, so differences are taken along the axes themselves.
local array = require "nadir.array"
local core = require "nadir.core"

local M = {}

local EPSILON = 2 ^ -52
-- What a few operations can change a number by.
M.ROUNDING = 4 * EPSILON
-- The first step, in standard errors; but at least the second share of a parameter, which then keeps six digits of it.
local FIRST_STEP, LEAST_SHARE = 0.1, 1e-10
-- Steps shrink by a ratio far from any fraction, so that values in coarse steps do not agree by chance.
local STEP_RATIO, MOST_STEPS = 2 + math.sqrt(5), 12
-- Two steps that agree to the first share end the search. Beyond the second, their agreement means nothing.
local SETTLED, UNRELATED = 1e-7, 0.1
-- With fewer entries than this share, a sparse product is faster than a dense one.
local SPARSE_SHARE = 0.02

---The length of each row, without overflow.
---@param matrix nadir.Array
---@return nadir.Array
function M.lengths(matrix)
    local unit = array.max(array.abs(matrix), "rows")
    return unit * array.sqrt(array.sum((matrix / array.columns(array.where(unit, unit, 1))) ^ 2, "rows"))
end

---A Jacobian, dense or sparse, with a function that keeps 0 at 0 applied to its entries.
---@param f fun(entries: nadir.Array): nadir.Array
---@return any
function M.mapped(jacobian, f)
    if core.kind(jacobian) ~= "sparse" then return f(jacobian) end
    local rows, columns, values = core.sparse_triples(jacobian)
    return core.sparse(rows, columns, f(values), jacobian.rows, jacobian.columns)
end

---A sparse matrix with only the rows and columns whose masks are not 0, whatever the others hold.
---@param row_mask nadir.Array
---@param column_mask nadir.Array
---@return any
function M.masked(matrix, row_mask, column_mask)
    local rows, columns, values = core.sparse_triples(matrix)
    values = array.where(row_mask[rows], array.where(column_mask[columns], values, 0), 0)
    return core.sparse(rows, columns, values, matrix.rows, matrix.columns)
end

---@class nadir.Linearised
---@field f fun(theta: nadir.Array): nadir.Array
---@field layout nadir.Layout
---@field theta nadir.Array
---@field value nadir.Array
---@field jacobian nadir.Array sparse only for a caller that allows it
---@field differenced boolean

---A step for each axis, which goes at most half way to the edge of the domain.
---@param at nadir.Linearised
local function first_steps(at, axes)
    local lower, upper = at.layout:edges()
    local se, room = M.lengths(axes), array.min(at.theta - lower, upper - at.theta)
    local step = math.max(FIRST_STEP, LEAST_SHARE * array.max(array.where(se, array.abs(at.theta) / se, 0)))
    local reach = array.where(axes, array.columns(room) / array.abs(axes), math.huge)
    return array.min(array.min(array.transpose(reach), "rows") / 2, step)
end

---Central differences; NaN along an axis where the function fails.
---@param at nadir.Linearised
local function differences(at, axes, steps)
    local function value_at(point)
        local exists, value = pcall(at.f, point)
        return exists and #value == #at.value and value or at.value * (0 / 0)
    end
    local columns = {}
    for j = 1, axes.columns do
        local move = steps[j] * axes:column(j)
        columns[j] = (value_at(at.theta + move) - value_at(at.theta - move)) / (2 * steps[j])
    end
    return core.slice(core.join(columns, "differences"), 0, #at.value, axes.columns)
end

---Each row takes the step that the one before it confirms best.
---@param at nadir.Linearised
local function by_differences(at, jacobian, axes)
    local steps = first_steps(at, axes)
    local noise = EPSILON / 2 * (array.abs(at.value) + core.dot(array.abs(jacobian), array.abs(at.theta)))
    local longer = differences(at, axes, steps)
    local is_level = array.equal(M.lengths(longer) + M.lengths(core.dot(jacobian, axes)), 0)
    local slopes, errors, shares = longer, nil, UNRELATED * (1 - is_level)
    for _ = 2, MOST_STEPS do
        steps = steps / STEP_RATIO
        local shorter = differences(at, axes, steps)
        local gap = M.lengths(shorter - longer) + noise / array.min(steps)
        local share = gap / M.lengths(shorter)
        local is_better = array.less(share, shares)
        slopes = array.where(array.columns(is_better), shorter, slopes)
        errors, shares = array.where(is_better, gap, errors or gap), array.where(is_better, share, shares)
        if array.max(shares) <= SETTLED then break end
        longer = shorter
    end
    return slopes, array.where(is_level, 0, errors)
end

---The matrix as a sparse one, if it is finite and nearly all zeros, as with an effect for each group.
local function compacted(matrix)
    local is_sparse = matrix.columns * SPARSE_SHARE > 1
        and array.sum(array.not_equal(matrix, 0)) < SPARSE_SHARE * matrix.rows * matrix.columns
    return is_sparse and array.isfinite(array.sum(matrix)) == 1 and array.sparse(matrix) or matrix
end

---@param at nadir.Linearised
---@param axes nadir.Array
---@return nadir.Array slopes a row for each value, and a column for each axis
---@return nadir.Array errors the length of each row's error
function M.along(at, axes)
    -- A parameter that no axis moves, such as one on its bound, may have an infinite slope.
    local jacobian = array.where(array.transpose(M.lengths(axes)), at.jacobian, 0)
    if at.differenced then return by_differences(at, jacobian, axes) end
    return array.dot(compacted(jacobian), axes), M.ROUNDING * core.dot(array.abs(jacobian), M.lengths(axes))
end

return M
