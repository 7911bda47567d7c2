---The multivariate normal distribution.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local terms = require "nadir.array.log_terms"

local kind, fail = core.kind, errors.fail

local M = {}

-- Below this many rows, a pass over them costs less than the algebra of the covariance.
local MANY_ROWS = 500
-- A squared distance from the mean to the data's centre. Within it, expanding about that centre loses under 4 digits.
local NEAR = 1e4

---A mean as a number, as one row, or as a row for each of `rows` points.
---@param who string
---@param size integer of a point
---@param rows integer
function M.as_mean(who, mean, size, rows)
    if kind(mean) == "number" then return mean end
    mean = core.as_array(mean, who .. ": `mean`")
    if kind(mean) == "vector" and #mean == size then return core.slice(mean, 0, 1, size) end
    if kind(mean) == "matrix" and mean.columns == size and (mean.rows == rows or mean.rows == 1) then
        return mean
    end
    fail(
        "%s: `mean` is %s, but there %s of %d entries",
        who,
        errors.describe(mean),
        rows == 1 and "is one point" or ("are %d points"):format(rows),
        size
    )
end

---@param who string
---@return nadir.Array
function M.as_covariance(who, covariance)
    covariance = core.as_array(covariance, who .. ": `covariance`")
    if kind(covariance) ~= "matrix" or covariance.rows ~= covariance.columns then
        fail("%s: `covariance` must be a square matrix, not %s", who, errors.describe(covariance))
    end
    return covariance
end

---r'S⁻¹r for each row r of x - mean. For many rows, one inverse lets them go by in a single pass.
local function squared_distances(x, mean, S, who)
    if x.rows < S.rows then
        local columns = core.transpose(x - mean)
        return core.sum(core.solve(S, columns) * columns, "columns")
    end
    local inverse = core.inverse_transposed(S, who)
    if
        x.rows >= MANY_ROWS
        and core.varies(mean)
        and not core.varies(x)
        and (kind(mean) == "number" or mean.rows == 1)
    then
        -- About the data's own centre, the rows are constant, and derivatives of their sum need no pass over them.
        local centre = core.transpose(core.sum(x, "columns")) / x.rows
        local rows, pull = x - centre, core.dot(centre - mean, inverse)
        local offset = core.sum(pull * (centre - mean))
        if offset < NEAR then return core.sum((core.dot(rows, inverse) + 2 * pull) * rows, "rows") + offset end
    end
    local residuals = x - mean
    return core.sum(core.dot(residuals, inverse) * residuals, "rows")
end

---Of a vector, or of each row of a matrix. NaN unless the covariance is symmetric and positive definite.
function M.logpdf(x, mean, covariance, extra)
    local who = "nd.logpdf.mvnormal"
    if extra ~= nil then fail("%s(x, mean, covariance): too many arguments", who) end
    x, covariance = core.as_array(x, who .. ": `x`"), M.as_covariance(who, covariance)
    local size, is_one = covariance.rows, kind(x) == "vector"
    if (is_one and #x or x.columns) ~= size then
        fail(
            "%s: `x` is %s, but the covariance is %d by %d%s",
            who,
            errors.describe(x),
            size,
            size,
            is_one and "" or "; each row is a point"
        )
    end
    local points = is_one and core.slice(x, 0, 1, size) or x
    mean = M.as_mean(who, mean, size, points.rows)
    local constant = core.log_definite(covariance, who) / 2 + size * terms.HALF_LOG_2PI
    local densities = -0.5 * squared_distances(points, mean, covariance, who) - constant
    return is_one and densities[1] or densities
end

return M
