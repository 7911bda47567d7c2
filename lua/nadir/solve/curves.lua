---The data of nd.curve_fit, as a task takes them.
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local measurements = require "nadir.model.measurements"
local stacks = require "nadir.model.stack"

local M = {}

local WHO = "nd.curve_fit"

---A list of numbers becomes an array; anything else, such as a table of columns, is the model's own affair.
local function as_predictor(x)
    local first = type(x) == "table" and rawget(x, 1)
    return (type(first) == "number" or type(first) == "table" and type(first[1]) == "number")
            and core.as_array(x, WHO .. ": x")
        or x
end

---Whether each data set has an x of its own. Otherwise they share one.
---@param stack nadir.Stack
---@return boolean
function M.is_by_set(stack, x)
    return stack:is_covered_by(x) and (stack.is_named or #x == #stack.sets and type(x[1]) ~= "number")
end

---The x of data set k.
---@param stack nadir.Stack
---@param k integer
function M.x_of(stack, x, k) return M.is_by_set(stack, x) and x[stack.sets[k].key] or x end

---A copy of x in which each data set's is changed.
---@param stack nadir.Stack
---@param change fun(x: any, k: integer): any
function M.map_x(stack, x, change)
    local by_set, shared = M.is_by_set(stack, x) and {}, nil
    for key, entry in pairs(by_set and x or {}) do
        by_set[key] = entry
    end
    for k, set in ipairs(stack.sets) do
        if by_set then
            by_set[set.key] = change(x[set.key], k)
        else
            shared = change(x, k)
        end
    end
    return by_set or shared
end

---@param stack nadir.Stack
local function predictors(x, stack)
    if stack.is_plain and core.vector_length(x) == stack.size then return x end
    return M.map_x(stack, x, function(given, k)
        local own, set = as_predictor(given), stack.sets[k]
        if core.kind(own) == "vector" and #own ~= set.count then
            errors.fail("%s has %d values, but y has %d", stacks.mention(WHO .. ": x", set), #own, set.count)
        end
        return own
    end)
end

local function is_rows(value)
    return core.kind(value) == "matrix"
        or type(value) == "table"
            and not complex.is(rawget(value, 1))
            and errors.rules.list[2](rawget(value, 1))
end

---@return nadir.Stack
local function stack_of(y)
    local what = WHO .. ": y"
    if core.vector_length(y) > 0 then return stacks.of(y, what) end
    if core.kind(y) ~= "vector" and core.kind(y) ~= "table" then errors.check(WHO, "y", y, errors.rules.list) end
    local stack = stacks.of(y, what)
    for k, piece in ipairs(stack:split(y, what)) do
        if stack.sets[k].count == 0 or core.kind(piece) == "number" or is_rows(piece) then
            errors.fail(
                "%s must be a list of numbers, not %s",
                stacks.mention(what, stack.sets[k]),
                errors.describe(piece)
            )
        end
    end
    return stack
end

---@param model function
---@param options table a checked copy, which is brought to the order of the stacked y
---@return nadir.Curve
function M.new(model, x, y, options)
    local stack, data = stack_of(y), options.data
    measurements.prepare(WHO, options, stack)
    return {
        model = data == nil and model or function(at, p) return model(at, p, data) end,
        x = predictors(x, stack),
        y = core.plain(stack:flatten(y, WHO .. ": y"), WHO .. ": y"),
        stack = stack,
    }
end

return M
