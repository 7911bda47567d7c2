---The options that describe a fit's observations, checked and brought from the data's shape to the stack's.
local array = require "nadir.array"
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local matrices = require "nadir.array.matrices"
local numbers = require "nadir.base.numbers"
local stacks = require "nadir.model.stack"

local kind, fail = core.kind, errors.fail

local M = {}

-- A pivot is the share of an error's sd that the errors before it leave open. Below this, its square is rounding.
local LEAST_PIVOT = 1e-7

---@class nadir.Correlation
---@field whitener nadir.Array L⁻¹, where L L' is the errors' correlation matrix
---@field log_determinant number of L

local IN_TURN = "whitening mixes the observations, so that none has a residual of its own"
local CONFLICTS = {
    { "covariance", "sigma", "its diagonal holds the variances" },
    { "covariance", "weights", "rows that are repeated have no one covariance" },
    { "covariance", "loss", IN_TURN },
    { "covariance", "sigma_x", IN_TURN },
    { "covariance", "samples", IN_TURN },
    { "sigma", "samples", "divide the residuals by it inside the function" },
}

---Refuses options that mean nothing together.
---@param who string
function M.check_combination(who, options)
    if options.loss_scale and not options.loss then fail("%s: `loss_scale` needs a robust `loss`", who) end
    for _, conflict in ipairs(CONFLICTS) do
        local first, second, why = table.unpack(conflict)
        if options[first] and options[second] then
            fail("%s: `%s` does not go with `%s`; %s", who, first, second, why)
        end
    end
    if options.absolute_sigma ~= nil and not (options.sigma or options.covariance) then
        fail("%s: `absolute_sigma` needs `sigma`", who)
    end
    if options.absolute_sigma and options.loss then
        fail("%s: with a robust `loss` the errors' scale is always estimated; leave out `absolute_sigma`", who)
    end
    if options.sigma_x and not options.sigma then
        fail("%s: `sigma_x` needs `sigma`, since the fit depends on the ratio of the two", who)
    end
end

local function is_flat(value)
    return kind(value) == "vector" or kind(value) == "table" and kind(rawget(value, 1)) == "number"
end

---Whether any option has an entry for each observation.
---@return boolean
function M.need_shape(options) return (options.sigma or options.covariance or options.weights) ~= nil end

---A number for all, an entry for each data set, one list for every set, or for a list of sets one over them all.
---@param stack nadir.Stack
local function per_observation(what, value, stack)
    if kind(value) == "number" then return core.fill(value, 0, stack.size) end
    if is_flat(value) and kind(value) == "table" then core.check_list(value, what) end
    if stack.is_plain and not stacks.is_needed_for(value) then return value end
    if stack.has_sets and is_flat(value) and not stack.is_named then
        if #value == stack.size then return value end
        if #value == #stack.sets and #value == stack.sets[1].count then
            fail("%s could be for each data set or for each row; give a list of lists", what)
        end
        if #value == #stack.sets then return stack:flatten(array.array(value):tolist(), what, true) end
    end
    if stack.has_sets and (is_flat(value) or complex.is(value)) then
        local copies = {}
        for k in ipairs(stack.sets) do
            copies[k] = value
        end
        value = stack:gather(copies)
    end
    return stack:flatten(value, what, true)
end

local function as_square(what, value, size)
    local matrix = core.plain(kind(value) == "sparse" and array.array(value) or value, what)
    if kind(matrix) ~= "matrix" or matrix.rows ~= size or matrix.columns ~= size then
        fail(
            "%s must be %d by %d, with a row for each observation, but is %s",
            what,
            size,
            size,
            errors.describe(matrix)
        )
    end
    return matrix
end

---One matrix, or one for each data set where those are independent.
---@param stack nadir.Stack
local function whole_covariance(what, value, stack)
    local first = kind(value) == "table" and rawget(value, 1)
    local is_by_set = stack.is_named or stack.has_sets and first and not is_flat(first)
    if not is_by_set then return as_square(what, value, stack.size) end
    local columns = {}
    for k, piece in ipairs(stack:split(value, what)) do
        local set = stack.sets[k]
        local block = as_square(stacks.mention(what, set), piece, set.size)
        local above, below = array.zeros(set.offset), array.zeros(stack.size - set.offset - set.size)
        for j = 1, set.size do
            table.move({ above, block:column(j), below }, 1, 3, #columns + 1, columns)
        end
    end
    return core.slice(core.join(columns, what), 0, stack.size, stack.size)
end

---@return nadir.Array sigma
---@return nadir.Correlation
local function factorise(what, covariance)
    if not numbers.are_finite(covariance) then fail("%s has an entry that is not finite", what) end
    local fault = matrices.why_no_covariance(covariance)
    if fault then fail("%s %s", what, fault) end
    local sigma = array.sqrt(array.diag(covariance))
    local factor = core.cholesky(covariance) / array.columns(sigma)
    local pivots = array.diag(factor)
    if array.min(pivots) < LEAST_PIVOT then fail("%s is singular to working precision", what) end
    return sigma,
        { whitener = core.solve(factor, array.identity(#sigma)), log_determinant = core.sum(array.log(pivots)) }
end

---Makes `weights`, `sigma` and `sigma_x` flat, turns `covariance` into `sigma` and `correlation`, and adds `stack`.
---@param who string
---@param options table a checked copy
---@param stack nadir.Stack
function M.prepare(who, options, stack)
    options.stack = stack
    if not M.need_shape(options) then return end
    for _, name in ipairs { "weights", "sigma", "sigma_x" } do
        options[name] = options[name] and per_observation(("%s: `%s`"):format(who, name), options[name], stack)
    end
    if options.covariance then
        local what = who .. ": `covariance`"
        options.sigma, options.correlation = factorise(what, whole_covariance(what, options.covariance, stack))
    end
end

return M
