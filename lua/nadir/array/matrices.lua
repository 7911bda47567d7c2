---Functions of matrices. A decomposition that fails raises, but to a solver it is NaN, which only means a shorter step.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local numbers = require "nadir.base.numbers"

local each, fail = core.elementwise, errors.fail

local M = {}

local function has_nan(value) return core.sum(each.not_equal(value, value)) > 0 end

---Whether to raise. A missing entry in the matrix spreads, as in any other function.
local function has_failed(result, A) return not core.in_solve() and has_nan(result) and not has_nan(A) end

---@param A nadir.Numbers a square matrix
---@param otherwise string the fault of one that is finite and symmetric
---@return string
local function fault_of(A, otherwise)
    return not numbers.are_finite(A) and "has an infinite entry"
        or not core.is_symmetric(A) and "is not symmetric"
        or otherwise
end

---What keeps a square matrix from being a covariance, if anything.
---@param S nadir.Array
---@return string|nil
function M.why_no_covariance(S)
    if not has_nan(core.cholesky(S)) then return nil end
    return fault_of(S, "is not positive definite")
end

---The lower triangular L with A = L L'.
---@return nadir.Array
function M.cholesky(A)
    local L = core.cholesky(A)
    if has_failed(L, A) then fail("nd.cholesky: the matrix %s", M.why_no_covariance(A)) end
    return L
end

---@return nadir.Array
function M.inverse(A)
    local inverse = core.transpose(core.inverse_transposed(A, "nd.inverse"))
    if has_failed(inverse, A) then
        fail(
            "nd.inverse: the matrix %s",
            numbers.are_finite(A) and "is singular to working precision" or "has an infinite entry"
        )
    end
    return inverse
end

---Of a symmetric matrix.
---@return nadir.Array values rising
---@return nadir.Array vectors in columns
function M.eigen(A)
    local values, vectors = core.spectrum(A)
    if has_failed(values, A) then fail("nd.eigen: the matrix %s", fault_of(A, "is too large for the memory")) end
    return further.results(values, vectors)
end

---The exponential of a square matrix.
---@return nadir.Array
function M.expm(A)
    local power = core.exponential(A)
    if has_failed(power, A) then
        fail(
            "nd.expm: %s",
            numbers.are_finite(A) and "the result is beyond the range of numbers"
                or "the matrix has an infinite entry"
        )
    end
    return power
end

return M
