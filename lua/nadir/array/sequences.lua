---Ranges, slices, differences and sorting.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local masks = require "nadir.array.masks"

local each, kind, is_complex = core.elementwise, core.kind, core.is_complex
local fail, rules = errors.fail, errors.rules

local M = {}

local FINITE = { "a finite number", function(value) return type(value) == "number" and value - value == 0 end }
local WHOLE = { "a whole number", function(value) return type(value) == "number" and value % 1 == 0 end }
-- In steps. It lets 0.1, 0.2 reach 0.3, which is a last bit short of three steps.
local ROUNDING_OF_A_RANGE = 1e-10
-- Inside an ODE or an integral, so many entries are sorted by comparing all their pairs.
local MOST_PAIRED = 200

---A number that sets a size, through which no derivative can pass.
local function setting(who, what, value, rule)
    return errors.check(who, what, kind(value) == "number" and core.plain(value, who) or value, rule)
end

local function step_of(who, step, rule)
    step = setting(who, "the step", step == nil and 1 or step, rule)
    return step ~= 0 and step or fail("%s: the step must not be 0", who)
end

---The numbers that `for x = first, last, step` counts; with one argument, from 1.
---@param first number
---@param last? number
---@param step? number
---@return nadir.Array
function M.range(first, last, step)
    local who = "nd.range"
    if last == nil and step == nil then
        first, last = 1, first
    end
    first, last = setting(who, "the first number", first, FINITE), setting(who, "the last number", last, FINITE)
    step = step_of(who, step, FINITE)
    local rounding = ROUNDING_OF_A_RANGE
        + math.min(0.25, 2 ^ -52 * (math.abs(first) + math.abs(last)) / math.abs(step))
    local steps = (last - first) / step
    local count = math.max((steps + rounding) // 1 + 1, 0)
    if count >= 2 ^ 31 then fail("%s: %g numbers are too many", who, count) end
    local range = core.fill(first, step, count)
    if count > 1 and steps < count - 1 + rounding then range[count] = last end
    return range
end

local function as_rows(who, values)
    if masks.is_text(values) then return core.check_list(values, who) end
    return is_complex(values) and #values and values or core.as_array(values, who)
end

local function take(values, positions)
    if not masks.is_text(values) then return values[positions] end
    local taken = {}
    for k, position in ipairs(positions) do
        taken[k] = values[position]
    end
    return taken
end

local function rows_from(values, first, count, step)
    if step == 1 and count > 0 and kind(values) == "vector" then return core.slice(values, first - 1, count) end
    return take(values, core.fill(first, step, count))
end

---The entries, or rows, from `first` to `last`. A negative position counts from the end, as in string.sub.
---@param first? integer
---@param last? integer
---@param step? integer
---@return any
function M.slice(values, first, last, step)
    local who = "nd.slice"
    values, step = as_rows(who, values), step_of(who, step, WHOLE)
    local length = #values
    local function position(what, given, default)
        if given == nil then return default end
        given = setting(who, what, given, WHOLE)
        return given < 0 and length + 1 + given or given
    end
    local from = position("the first position", first, step > 0 and 1 or length)
    local to = position("the last position", last, step > 0 and length or 1)
    local count = math.max((to - from) // step + 1, 0)
    if count > 0 and (math.min(from, to) < 1 or math.max(from, to) > length) then
        local stray = (from < 1 or from > length) and first or last
        fail("%s: there is no position %s; they go from 1 to %d, or from -1 backwards", who, stray, length)
    end
    return rows_from(values, from, count, step)
end

---Each entry, or row, less the one `lag` before it; and that `order` times over.
---@param options? { lag?: integer, order?: integer }
---@return any
function M.diff(values, options)
    if type(options) == "number" then fail("nd.diff: write { lag = %s } or { order = %s }", options, options) end
    options = errors.check_options("nd.diff", options, { lag = rules.size, order = rules.size })
    values = is_complex(values) and values or core.as_array(values, "nd.diff")
    local lag = options.lag or 1
    for _ = 1, math.min(options.order or 1, #values + 1) do
        local count = math.max(#values - lag, 0)
        values = rows_from(values, lag + 1, count, 1) - rows_from(values, 1, count, 1)
    end
    return values
end

---Numbers in the order of the text, and NaN where it is missing.
local function ranks_of_text(who, column)
    local rank_of, ranks = {}, {}
    for row, cell in ipairs(column) do
        if type(cell) ~= "string" then fail("%s: entry %d is %s, among text", who, row, errors.describe(cell)) end
        rank_of[cell] = 0
    end
    for rank, cell in ipairs(errors.sorted_keys(rank_of)) do
        rank_of[cell] = rank
    end
    for row, cell in ipairs(column) do
        ranks[row] = rank_of[cell]
    end
    return each.where(masks.missing_text(column), 0 / 0, ranks)
end

---The same as core.order, from a comparison of each pair. An ODE or an integral is cut where one of those flips.
local function order_by_pairs(keys)
    local count, firsts, seconds = #keys, {}, {}
    for i = 1, count do
        for j = i + 1, count do
            firsts[#firsts + 1], seconds[#seconds + 1] = i, j
        end
    end
    local a, b = keys[firsts], keys[seconds]
    local is_swapped = each.less(b, a) + each.not_equal(a, a) * each.equal(b, b)
    local ranks = 1 + core.group_sum(is_swapped, firsts, count) + core.group_sum(1 - is_swapped, seconds, count)
    return core.last_mention(ranks, count)
end

local function keys_of(who, values, options)
    if type(options) == "function" or type(options) == "boolean" then
        fail("%s: for the other direction, write { descending = true }", who)
    end
    options = errors.check_options(who, options, { descending = rules.flag })
    local keys = masks.is_text(values) and ranks_of_text(who, core.check_list(values, who))
        or core.as_array(values, who)
    if kind(keys) ~= "vector" then
        fail(
            "%s: expected a vector, not %s; to sort rows, write A[nd.order(A:column(j))]",
            who,
            errors.describe(keys)
        )
    end
    return options.descending and -keys or keys
end

local function has_few_pairs(keys) return #keys > 1 and #keys <= MOST_PAIRED end

---The positions of the entries from the least to the greatest. Ties keep their order, and missing values go last.
---@param options? { descending?: boolean }
---@return nadir.Array
function M.order(values, options)
    local keys = keys_of("nd.order", values, options)
    if core.follows_argument(keys) then
        return has_few_pairs(keys) and order_by_pairs(keys) or core.order(core.plain(keys, "a long nd.order"))
    end
    -- The floor changes no value. It shows a recording that what is built on the order may jump.
    return each.floor(core.order(keys))
end

---@param options? { descending?: boolean }
---@return any
function M.sort(values, options)
    local keys = keys_of("nd.sort", values, options)
    local order = has_few_pairs(keys) and core.follows_argument(keys) and order_by_pairs(keys) or core.order(keys)
    return take(as_rows("nd.sort", values), order)
end

for _, name in ipairs { "slice", "diff", "order", "sort" } do
    local plain = M[name]
    M[name] = function(...) return plain(further.dropped(...)) end
end

return M
