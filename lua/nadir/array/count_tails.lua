---Tails of counts that have no formula, by summing; and the quantiles of any counts, by searching.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local terms = require "nadir.array.log_terms"

local each, kind = core.elementwise, core.kind
local where, less, less_equal = each.where, each.less, each.less_equal

local M = {}

local INF, MOST_TERMS = math.huge, 2e7
-- A probability that was computed from a count leads back to it: these allow for its rounding, and for its log's.
local ROUNDING, ROUNDING_OF_LOG = 2 ^ -52, 1e-13

local function log_row_sums(logs)
    local shift = each.shift(core.largest(logs, "rows"))
    return each.log(core.sum(each.exp(logs - core.slice(shift, 0, #shift, 1)), "rows")) + shift
end

---Entry i is the log of the sum of the first i, by steps that double.
local function running_log_sums(logs)
    local count, reach = #logs, 1
    while reach < count do
        local earlier = core.join({ core.fill(-INF, 0, reach), core.slice(logs, 0, count - reach) }, "a tail")
        logs, reach = each.logaddexp(logs, earlier), 2 * reach
    end
    return logs
end

---Both log tails of a column of counts, from one table of the density.
local function from_shared_table(pdf, x, top, ...)
    local logs, backwards = pdf(core.fill(0, 1, top + 1), ...), core.fill(top + 1, -1, top + 1)
    local at = core.slice(each.min(each.max(x, 0), top), 0, #x)
    return core.lookup(running_log_sums(logs), at + 1), core.lookup(running_log_sums(logs[backwards]), top - at)
end

local function from_own_rows(pdf, x, top, ...)
    local counts = core.fill(0, 1, 1, top + 1)
    local logs, is_below = pdf(counts, ...), less_equal(counts, x)
    return log_row_sums(where(is_below, logs, -INF)), log_row_sums(where(is_below, -INF, logs))
end

---The log of the lower tail, or for side -1 of the upper, of counts from 0 to `size`; for x from 0 to size - 1.
---@param pdf fun(x: any, size: any, a: any, b: any): any
function M.summed(pdf, side, x, size, a, b)
    -- It has the shape of the result, and is NaN where an operand is.
    local zeros = where(each.equal(x + size + a + b, x + size + a + b), 0, 0 / 0)
    local is_number = kind(zeros) == "number"
    local count = is_number and 1 or zeros.rows * zeros.columns
    if count == 0 then return zeros end
    local function column(value) return core.slice(core.join({ value + zeros }, "a tail"), 0, count, 1) end
    local is_shared = kind(size) == "number" and kind(a) == "number" and kind(b) == "number"
    local top = core.plain(core.largest(where(less(0, size), each.floor(size), 0)), "the size of a tail")
    if (is_shared and 1 or count) * top > MOST_TERMS then
        errors.fail("a tail of the beta-binomial is a sum, and these need more than %d terms", MOST_TERMS)
    end
    local lower, upper
    if is_shared then
        lower, upper = from_shared_table(pdf, column(x), top, size, a, b)
    else
        lower, upper = from_own_rows(pdf, column(x), top, column(size), column(a), column(b))
    end
    local wanted, other = side > 0 and lower or upper, side > 0 and upper or lower
    local tail = where(less(other, wanted), terms.log1mexp(other), wanted)
    return zeros
        + (
            is_number and tail[1]
            or core.slice(tail, 0, zeros.rows, kind(zeros) == "matrix" and zeros.columns or nil)
        )
end

---The least count whose lower tail is at least p, or for side -1 whose upper tail is at most p.
---@param tail function the log tail on that side
---@param top any the greatest count
function M.quantile(tail, side, top, p, ...)
    local who, parameters = "the quantile of a count", table.pack(...)
    for k = 1, parameters.n do
        parameters[k] = parameters[k] and core.plain(parameters[k], who)
    end
    p = core.plain(p, who)
    local is_top = each.equal(p, side > 0 and 1 or 0)
    local log_p = where(is_top + less(1, p), 0 / 0, each.log(p))
    local goal = side * log_p - ROUNDING + ROUNDING_OF_LOG * log_p
    local function falls_short(count)
        return less(side * tail(count, table.unpack(parameters, 1, parameters.n)), goal)
    end

    local is_short = falls_short(0)
    local low, high = 0 * is_short - 1, 0 * is_short
    while core.sum(is_short) > 0 do
        low, high = where(is_short, high, low), where(is_short, 2 * high + 1, high)
        is_short = falls_short(high)
    end
    while true do
        local middle = each.floor(low / 2 + high / 2)
        local is_open = less(low, middle) * less(middle, high)
        if core.sum(is_open) == 0 then return where(is_top, top, high) end
        is_short = falls_short(middle)
        low, high = where(is_open * is_short, middle, low), where(is_open * (1 - is_short), middle, high)
    end
end

return M
