---Standard errors from a sparse fit, a block of quantities at a time, so that no whole matrix is held.
---
---With V the fit's covariance and S the scores of the clusters, slopes g have the sandwich error |S V g|.
local array = require "nadir.array"
local core = require "nadir.core"
local factors = require "nadir.inference.factor"
local slopes = require "nadir.model.slopes"
local sparse_spread = require "nadir.result.sparse_spread"

local M = {}

-- Each block costs a factorisation, so it has at least this many columns; and otherwise about this many entries.
local LEAST_BLOCK, BLOCK_ENTRIES = 64, 1 << 18

---@class nadir.SparseSandwich
---@field scores any S
---@field total nadir.Array the sum of the scores, which at the exact optimum is 0
---@field size number a bound on the length of S along the covariance's axes
---@field blur number and on that of its error

---The results of `f` on the columns g of each block of a Jacobian's rows, end to end.
---@param f fun(columns: nadir.Array, rows: nadir.Array): nadir.Array
---@return nadir.Array
local function by_blocks(jacobian, f)
    local is_sparse, parts = core.kind(jacobian) == "sparse", {}
    local block = math.max(BLOCK_ENTRIES // jacobian.columns, LEAST_BLOCK)
    for first = 1, jacobian.rows, block do
        local rows = core.fill(first, 1, math.min(block, jacobian.rows - first + 1))
        local columns = array.transpose(jacobian[rows])
        parts[#parts + 1] = f(is_sparse and core.sparse_to_dense(columns) or columns, rows)
    end
    return core.join(parts, "standard errors")
end

---A Jacobian without the parameters that do not move, whose slopes may be infinite; and its rows' greatest errors.
---@param spread nadir.Spread
---@return any jacobian
---@return nadir.Array gross as if no covariance cancelled anything
local function moving_part(spread, jacobian)
    local lengths = array.sqrt(spread.variances)
    jacobian = core.kind(jacobian) == "sparse" and slopes.masked(jacobian, array.ones(jacobian.rows), lengths)
        or array.where(array.transpose(lengths), jacobian, 0)
    return jacobian, array.dot(slopes.mapped(jacobian, array.abs), lengths)
end

---Errors by the delta method, for a residual variance of 1.
---@param spread nadir.Spread
---@return nadir.Array
function M.of_model(spread, jacobian)
    local moving, gross = moving_part(spread, jacobian)
    if spread.conditional then
        -- Apart from the axes, a quantity of the parameters and one random effect is one of that effect alone.
        local sparse = spread.sparse --[[@as nadir.SparseSpread]]
        local given = { information = sparse.information, stretch = sparse.stretch, scale = sparse.scale }
        local own = M.of_model({ sparse = given, variances = spread.conditional } --[[@as any]], jacobian)
        local se = array.sqrt(own ^ 2 + slopes.lengths(array.dot(moving, sparse.axes)) ^ 2)
        return factors.where_sure(se, slopes.ROUNDING * gross, 0)
    end
    local function is_entry(values) return array.not_equal(values, 0) end
    -- A quantity of one parameter has nothing to cancel, and needs no solve.
    local is_joint = array.less(1, array.dot(slopes.mapped(moving, is_entry), array.ones(moving.columns)))
    local joint = core.which(is_joint)
    local se = gross
    if #joint > 0 then
        local solved = by_blocks(
            moving[joint],
            function(columns) return slopes.lengths(sparse_spread.along(spread.sparse, columns)) end
        )
        se = array.where(is_joint, array.group_sum(solved, joint, #se), se)
    end
    return factors.where_sure(se, slopes.ROUNDING * gross, 0)
end

---@param spread nadir.Spread
---@param at nadir.Linearised the terms, with a sparse Jacobian
---@param are_residuals boolean
---@param weights nadir.Array
---@param multiples nadir.Array of each observation's score
---@param codes nadir.Array the cluster of each
---@return nadir.SparseSandwich
function M.sandwich(spread, at, are_residuals, weights, multiples, codes)
    local count = #at.value
    local jacobian, gross = moving_part(spread, slopes.masked(at.jacobian, weights, array.ones(#at.theta)))
    local factor = are_residuals and array.where(weights, at.value, 0) or 1
    local size = gross * array.abs(factor)
    local slack = slopes.ROUNDING * size
    if are_residuals then
        local function finite_size(values) return array.where(array.isfinite(values), array.abs(values), 0) end
        slack = slack + gross * 2 ^ -53 * array.dot(slopes.mapped(at.jacobian, finite_size), finite_size(at.theta))
    end
    local sums = core.sparse(codes, core.fill(1, 1, count), multiples * factor, array.max(codes), count)
    return {
        scores = array.dot(sums, jacobian),
        total = array.dot(weights * factor, jacobian),
        size = slopes.lengths(array.transpose(array.group_sum(size * multiples, codes)))[1],
        blur = slopes.lengths(array.transpose(slack * multiples))[1],
    }
end

---@param sandwich nadir.SparseSandwich
---@param moves nadir.Array V g for each quantity
---@param model_se nadir.Array
---@param slack nadir.Numbers the length of the error in its slopes along the axes
local function sandwich_errors(sandwich, moves, model_se, slack)
    return factors.where_sure(
        core.sparse_lengths(sandwich.scores, moves),
        slack * sandwich.size + sandwich.blur * model_se,
        array.abs(core.dot(sandwich.total, moves))
    )
end

local function identity(size)
    local all = core.fill(1, 1, size)
    return core.sparse(all, all, array.ones(size), size, size)
end

---The sandwich errors of the parameters.
---@param spread nadir.Spread
---@param sandwich nadir.SparseSandwich
---@return nadir.Array
function M.of_parameters(spread, sandwich)
    local lengths = array.sqrt(spread.variances)
    return by_blocks(
        identity(#lengths),
        function(columns, rows)
            return sandwich_errors(sandwich, sparse_spread.times(spread.sparse, columns), lengths[rows], 0)
        end
    )
end

---The sandwich errors of some quantities.
---@param spread nadir.Spread
---@param sandwich nadir.SparseSandwich
---@param at nadir.Linearised
---@return nadir.Array
function M.of_quantities(spread, sandwich, at)
    local sparse = spread.sparse --[[@as nadir.SparseSpread]]
    local function from_slopes(along, slack)
        return sandwich_errors(sandwich, sparse_spread.moves(sparse, along), slopes.lengths(along), slack)
    end
    if at.differenced then return from_slopes(slopes.along(at, factors.of_spread(spread, 1).axes)) end
    local moving, gross = moving_part(spread, at.jacobian)
    return by_blocks(
        moving,
        function(columns, rows)
            return from_slopes(sparse_spread.along(sparse, columns), slopes.ROUNDING * gross[rows])
        end
    )
end

---V S'S V
---@param spread nadir.Spread
---@param sandwich nadir.SparseSandwich
---@param se nadir.Array for its diagonal, which they give with more digits
---@return nadir.Array
function M.whole(spread, sandwich, se)
    local size, sparse = #se, spread.sparse --[[@as nadir.SparseSpread]]
    sparse_spread.check_side(size, "`vcov`")
    local entries = by_blocks(identity(size), function(columns)
        local moves, pulls = sparse_spread.times(sparse, columns), {}
        for j = 1, moves.columns do
            pulls[j] = array.dot(array.dot(sandwich.scores, moves:column(j)), sandwich.scores)
        end
        local block = sparse_spread.times(sparse, core.slice(core.join(pulls, "`vcov`"), 0, size, #pulls))
        return core.slice(block, 0, size * #pulls)
    end)
    for i = 1, size do
        entries[i + (i - 1) * size] = se[i] ^ 2
    end
    local matrix = core.slice(entries, 0, size, size)
    return (matrix + array.transpose(matrix)) / 2
end

return M
