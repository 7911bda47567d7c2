---The wrappers that give a parameter its domain.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local matrices = require "nadir.array.matrices"

local M = {}

---@class nadir.Parameter
---@field domain "positive"|"probability"|"simplex"|"ordered"|"covariance"|"bounded"|"fixed"|"random"
---@field value any
---@field lower? any
---@field upper? any
local Parameter = {}

function Parameter:__tostring() return ("nd.%s(%s)"):format(self.domain, errors.describe(self.value)) end

---@return boolean
function M.is_wrapped(value) return getmetatable(value) == Parameter end

---Whether the entries of a domain constrain each other.
---@param domain string
---@return boolean
function M.is_joint(domain) return domain == "simplex" or domain == "ordered" or domain == "covariance" end

---The entries of a number, list or array, as a plain vector.
---@param who string
---@return nadir.Array
function M.entries(who, value) return core.plain(core.join({ value }, who), who) end

---@param test fun(entries: nadir.Array): nadir.Array gives 1 for each entry in the domain
local function wrap(domain, value, requirement, test)
    local who = "nd." .. domain
    if M.is_wrapped(value) then errors.fail("%s: the value is already wrapped in nd.%s", who, value.domain) end
    local entries = M.entries(who, value)
    local outside = core.which(1 - test(entries))
    if #outside > 0 then
        errors.fail("%s: the start must be %s, not %s", who, requirement, errors.describe(entries[outside[1]]))
    end
    return setmetatable({ domain = domain, value = value }, Parameter)
end

local less = core.elementwise.less

---@return nadir.Parameter
function M.positive(value)
    if type(value) == "number" and value > 0 then
        return setmetatable({ domain = "positive", value = value }, Parameter)
    end
    return wrap("positive", value, "above 0", function(v) return less(0, v) end)
end

---@return nadir.Parameter
function M.probability(value)
    return wrap("probability", value, "strictly between 0 and 1", function(v) return less(0, v) * less(v, 1) end)
end

---@return nadir.Parameter
function M.simplex(list)
    local wrapped = wrap("simplex", list, "above 0 in every entry", function(v) return less(0, v) end)
    local entries = M.entries("nd.simplex", list)
    if #entries < 2 or core.kind(core.as_array(list, "nd.simplex")) ~= "vector" then
        errors.fail("nd.simplex: expected a list of two or more weights, but got %s", errors.describe(list))
    end
    if math.abs(core.sum(entries) - 1) > 1e-6 then
        errors.fail("nd.simplex: the weights must sum to 1, not %.8g", core.sum(entries))
    end
    return wrapped
end

local function is_finite(v) return less(core.elementwise.abs(v), math.huge) end

---@return nadir.Parameter
function M.ordered(list)
    local wrapped, entries = wrap("ordered", list, "finite", is_finite), M.entries("nd.ordered", list)
    if core.kind(list) == "number" or core.kind(core.as_array(list, "nd.ordered")) ~= "vector" then
        errors.fail("nd.ordered: expected a rising list, but got %s", errors.describe(list))
    end
    for i = 2, #entries do
        if entries[i] <= entries[i - 1] then
            errors.fail(
                "nd.ordered: the start must rise, but entry %d is %s after %s",
                i,
                errors.describe(entries[i]),
                errors.describe(entries[i - 1])
            )
        end
    end
    return wrapped
end

---@return nadir.Parameter
function M.covariance(matrix)
    local who = "nd.covariance"
    local wrapped = wrap("covariance", matrix, "finite", is_finite)
    local S = core.plain(matrix, who)
    if core.kind(S) ~= "matrix" or S.rows ~= S.columns then
        errors.fail("%s: expected a square matrix, but got %s", who, errors.describe(S))
    end
    local fault = matrices.why_no_covariance(S)
    if fault then errors.fail("%s: the start %s", who, fault) end
    wrapped.value = S
    return wrapped
end

---@param lower? nadir.Numbers one limit, or one for each entry; nil is none
---@param upper? nadir.Numbers
---@return nadir.Parameter
function M.bounded(value, lower, upper)
    local low, high
    local function limits(limit, entries)
        limit = core.kind(limit) == "number" and core.plain(limit, "nd.bounded") or M.entries("nd.bounded", limit)
        return core.elementwise.add(limit, core.fill(0, 0, #entries))
    end
    local wrapped = wrap("bounded", value, "within its bounds", function(v)
        low, high = limits(lower or -math.huge, v), limits(upper or math.huge, v)
        if core.sum(core.elementwise.less_equal(low, high)) < #v then
            errors.fail("nd.bounded: a lower bound is above its upper bound, or NaN")
        end
        return 1 - less(v, low) - less(high, v)
    end)
    wrapped.lower, wrapped.upper = low, high
    return wrapped
end

---@return nadir.Parameter
function M.fixed(value)
    return wrap(
        "fixed",
        M.is_wrapped(value) and value.value or value,
        "a number",
        function(v) return core.elementwise.equal(v, v) end
    )
end

---@return nadir.Parameter
function M.random(value)
    if M.is_wrapped(value) then
        errors.fail(
            "nd.random: random effects range over all numbers, so they take no nd.%s; transform them in the \z
                function, as in nd.exp(p.u)",
            value.domain
        )
    end
    return wrap("random", value, "finite", is_finite)
end

return M
