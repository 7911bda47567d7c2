---The covariance of a sparse fit, kept as the matrix that it is the inverse of. Whole matrices are made on demand.
---
---With S the stretch, L L' the information and C the further axes, the covariance is A A' for A = scale [S L'⁻¹, C].
local array = require "nadir.array"
local core = require "nadir.core"
local derivatives = require "nadir.model.derivatives"
local errors = require "nadir.base.errors"

local M = {}

-- A matrix of this side takes 800 MB.
local LONGEST_SIDE = 10000

---A fit without standard errors has none of these.
---@class nadir.SparseSpread
---@field information? any the lower triangle, in the search variables; a variable that is not in it has zeros
---@field hessian? any the same, of the minimised value
---@field stretch? any ∂parameters/∂variables
---@field axes? nadir.Array C
---@field scale? number

---@param size integer
---@param what string
function M.check_side(size, what)
    if size <= LONGEST_SIDE then return end
    errors.fail(
        "%s needs a whole %d by %d matrix, and is limited to %d parameters; use `se`, fit:cov(a, b) or fit:delta",
        what,
        size,
        size,
        LONGEST_SIDE
    )
end

local function solve(sparse, columns, forwards, backwards)
    return core.sparse_factor_solve(sparse.information, columns, forwards, backwards)
        or errors.fail("this fit's information matrix is not positive definite; fit again")
end

---B'A: how far the quantities whose slopes are the columns of B move along each axis.
---@param sparse nadir.SparseSpread
---@param columns nadir.Array
---@return nadir.Array
function M.along(sparse, columns)
    if not sparse.information then return array.zeros(columns.columns, 1) end
    local along = array.transpose(solve(sparse, core.sparse_dot(sparse.stretch, columns, true), true, false))
    return sparse.scale * (sparse.axes and array.columns(along, core.cross(columns, sparse.axes)) or along)
end

---A W, for the W that `weights(rows)` gives.
---@param sparse nadir.SparseSpread
---@param weights fun(rows: integer): nadir.Array
---@return nadir.Array
function M.combine(sparse, weights)
    local sum = core.sparse_dot(sparse.stretch, solve(sparse, weights(sparse.information.rows), false, true))
    return sparse.scale * (sparse.axes and sum + core.dot(sparse.axes, weights(sparse.axes.columns)) or sum)
end

---A A' B
---@param sparse nadir.SparseSpread
---@param columns nadir.Array B
---@return nadir.Array
function M.times(sparse, columns)
    if not sparse.information then return array.zeros(columns.rows, columns.columns) end
    local sum =
        core.sparse_dot(sparse.stretch, solve(sparse, core.sparse_dot(sparse.stretch, columns, true), true, true))
    return sparse.scale ^ 2 * (sparse.axes and sum + core.dot(sparse.axes, core.cross(sparse.axes, columns)) or sum)
end

---A B', for slopes B along the axes.
---@param sparse nadir.SparseSpread
---@param along nadir.Array
---@return nadir.Array
function M.moves(sparse, along)
    local used = 0
    return M.combine(sparse, function(count)
        used = used + count
        return array.transpose(core.slice(along, (used - count) * along.rows, along.rows, count))
    end)
end

---Some rows of A.
---@param sparse nadir.SparseSpread
---@param size integer
---@param positions integer[]
---@return nadir.Array
function M.rows(sparse, size, positions)
    local picks = array.zeros(size * #positions)
    for k, i in ipairs(positions) do
        picks[i + (k - 1) * size] = 1
    end
    return M.along(sparse, core.slice(picks, 0, size, #positions))
end

---@param sparse nadir.SparseSpread
---@param size integer
---@return nadir.Array A
function M.root(sparse, size)
    M.check_side(size, "this use of the covariance")
    return M.along(sparse, array.identity(size))
end

---@param sparse nadir.SparseSpread
---@param layout nadir.Layout
---@return nadir.Array inverse A A'
function M.inverse(sparse, layout)
    local size = layout.size
    M.check_side(size, "`vcov`")
    if not sparse.information then return array.zeros(size, size) end
    local solved = solve(sparse, core.sparse_to_dense(core.sparse_transpose(sparse.stretch)), true, true)
    local inverse = core.sparse_dot(sparse.stretch, solved)
    if sparse.axes then inverse = inverse + core.dot(sparse.axes, array.transpose(sparse.axes)) end
    return sparse.scale ^ 2 / 2 * (inverse + array.transpose(inverse))
end

---@param sparse nadir.SparseSpread
---@param layout nadir.Layout
---@return nadir.Array hessian of the minimised value, in the parameters
function M.hessian(sparse, layout)
    local size = layout.size
    M.check_side(size, "`hessian`")
    if not sparse.hessian then return core.fill(0 / 0, 0, size, size) end
    local lower, stretch = core.sparse_to_dense(sparse.hessian), core.sparse_to_dense(sparse.stretch)
    local hessian = lower + array.transpose(lower) - array.diag(array.diag(lower))
    if stretch.columns == size and sparse.stretch.entries <= size then
        local slopes = array.diag(stretch)
        return hessian / array.columns(slopes) / array.transpose(slopes)
    end
    local back = derivatives.left_inverse(stretch, layout)
    return core.cross(back, core.dot(hessian, back))
end

return M
