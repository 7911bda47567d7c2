---The multinomial distribution. As in R, the chances are divided by their sum.
local core = require "nadir.core"
local counts = require "nadir.array.counts"
local errors = require "nadir.base.errors"
local support = require "nadir.array.support"
local terms = require "nadir.array.log_terms"

local each, kind, fail, describe = core.elementwise, core.kind, errors.fail, errors.describe
local less, log, lgamma = each.less, each.log, each.lgamma

local M = {}

---The chances as one row, or as a row for each of `rows` observations.
---@param who string
---@param rows integer
---@return nadir.Array
function M.as_chances(who, prob, rows)
    prob = core.as_array(prob, who .. ": `prob`")
    if #prob == 0 and kind(prob) == "vector" then fail("%s: `prob` is empty", who) end
    if kind(prob) == "vector" then return core.slice(prob, 0, 1, #prob) end
    if prob.rows == rows or prob.rows == 1 then return prob end
    return fail("%s: `prob` is %s, but the counts have %d rows", who, describe(prob), rows)
end

local function row_sums(matrix) return core.slice(core.sum(matrix, "rows"), 0, matrix.rows, 1) end

---A column with 1 for each row that holds no chances.
local function impossible(prob)
    local total = row_sums(prob)
    return each.where(row_sums(less(prob, 0)), 1, 1 - less(0, total) * less(total, math.huge))
end

---@return string|false
function M.why_no_chances(prob)
    return core.sum(impossible(prob)) > 0 and "`prob` must be finite, 0 or more, and not all 0"
end

local function by_factorials(x, size, shares)
    return lgamma(size + 1) + row_sums(each.times(x, log(shares)) - lgamma(x + 1))
end

---Independent Poisson counts, given their sum.
local function by_poisson_counts(x, size, shares)
    return row_sums(counts.poisson.pdf(x, size * shares)) - counts.poisson.pdf(size, size)
end

---Of a vector of counts, or of each row of a matrix. The size may be left out, since it is their sum.
function M.logpdf(x, ...)
    local who, given, size, prob = "nd.logpdf.multinomial", select("#", ...), ...
    if given == 1 then
        size, prob = nil, size
    elseif given ~= 2 then
        fail("%s(x, size, prob): expected these three arguments, or x and prob", who)
    end
    x = core.as_array(x, who .. ": `x`")
    local is_one = kind(x) == "vector"
    x = is_one and core.slice(x, 0, 1, #x) or x
    prob = M.as_chances(who, prob, x.rows)
    if prob.columns ~= x.columns then
        fail("%s: there are %d counts in each observation, but %d chances", who, x.columns, prob.columns)
    end
    local whole, fractional = support.whole(x, support.ROUNDING_OF_COUNT)
    local total, stray = row_sums(whole), row_sums(fractional + support.not_on_half_line(whole))
    local invalid = impossible(prob)
    if given == 2 then
        size = kind(size) == "number" and size or core.as_array(size, who .. ": `size`")
        if kind(size) ~= "number" and (kind(size) ~= "vector" or #size ~= x.rows) then
            fail("%s: `size` is %s, but the counts have %d rows", who, describe(size), x.rows)
        end
        size = support.whole(
            kind(size) == "number" and size or core.slice(size, 0, x.rows, 1),
            support.ROUNDING_OF_SIZE
        )
        stray, invalid = stray + less(size, total) + less(total, size), invalid + (1 - each.less_equal(0, size))
    end
    local shares = prob / row_sums(prob)
    local value = terms.either(less(terms.LARGE, total), by_poisson_counts, by_factorials, whole, total, shares)
    local densities = core.slice(terms.unless(invalid, 0 / 0, support.outside(stray, value)), 0, x.rows)
    return is_one and densities[1] or densities
end

---Each count is binomial, among what the earlier ones have left.
---@param binomial fun(size: any, prob: any): nadir.Array a draw for each row
---@return nadir.Array
function M.draw(binomial, size, prob)
    local chances, remaining, columns = {}, { [prob.columns + 1] = 0 }, {}
    for j = prob.columns, 1, -1 do
        chances[j] = prob.rows == 1 and prob[1][j] or prob:column(j)
        remaining[j] = remaining[j + 1] + chances[j]
    end
    for j, chance in ipairs(chances) do
        columns[j] = binomial(size, each.where(chance, chance / remaining[j], 0))
        size = size - columns[j]
    end
    return core.slice(core.join(columns, "rng:multinomial"), 0, #columns[1], #columns)
end

return M
