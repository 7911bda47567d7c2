---Log densities, log tails and quantiles, with R's parameters in R's order.
---Outside the support a density's log is -inf; with an impossible parameter or a missing value it is NaN.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local mvnormal = require "nadir.array.mvnormal"
local support = require "nadir.array.support"
local terms = require "nadir.array.log_terms"

local each, kind, unless = core.elementwise, core.kind, terms.unless
local floor, equal, less = each.floor, each.equal, each.less
local outside, not_on_half_line, trivial_beyond = support.outside, support.not_on_half_line, support.trivial_beyond
local whole, ROUNDING_OF_COUNT, INF = support.whole, support.ROUNDING_OF_COUNT, math.huge

---@class nadir.Family
---@field parameters string its names, with defaults after =
---@field valid function of the parameters: 1 where they are possible
---@field checks_itself? boolean the density is NaN for other parameters, at no further cost
---@field counts? boolean its functions get a whole x, and the density only one from 0 on
---@field pdf function
---@field tail fun(side: 1|-1, ...): any the log of the lower tail, or for side -1 of the upper
---@field quantile? fun(side: 1|-1, p: any, ...): any where that tail is p; for counts it is searched for
---@field top? function of the parameters: the greatest count, if there is one

---@type table<string, nadir.Family>
local families = {}
for _, group in ipairs { require "nadir.array.continuous", (require "nadir.array.counts") } do
    for name, family in pairs(group) do
        families[name] = family
    end
end

local function if_valid(family, value, ...) return unless(equal(family.valid(...), 0), 0 / 0, value) end

---@param family nadir.Family
local function density_of(family)
    local function of_count(x, ...)
        local count, fractional = whole(x, ROUNDING_OF_COUNT)
        return outside(fractional + not_on_half_line(count), family.pdf(count, ...))
    end
    local pdf = family.counts and of_count or family.pdf
    return family.checks_itself and pdf or function(x, ...) return if_valid(family, pdf(x, ...), ...) end
end

local function tails(side)
    ---@param family nadir.Family
    return function(family)
        local function of_count(_, x, ...)
            x = floor((whole(x, ROUNDING_OF_COUNT)))
            return trivial_beyond(side, less(x, 0), equal(x, INF), family.tail(side, x, ...))
        end
        local tail = family.counts and of_count or family.tail
        return function(x, ...) return if_valid(family, tail(side, x, ...), ...) end
    end
end

local function quantiles(side)
    ---@param family nadir.Family
    return function(family)
        local function searched(_, p, ...)
            local top = family.top and family.top(...) or INF
            return require("nadir.array.count_tails").quantile(tails(side)(family), side, top, p, ...)
        end
        local quantile = family.quantile or searched
        return function(p, ...)
            return if_valid(family, unless(equal(support.probability(p), 0), 0 / 0, quantile(side, p, ...)), ...)
        end
    end
end

---Fills in defaults and turns lists into arrays.
local function with_checks(who, parameters, formula)
    local names, defaults = {}, {}
    for name, default in parameters:gmatch("([%w_]+)=?(%d?)") do
        names[#names + 1] = name
        defaults[#names] = tonumber(default)
    end
    local signature = ("%s(%s)"):format(who, table.concat(names, ", "))
    local function operand(k, value, count)
        if value == nil and k <= count then
            errors.fail("%s: `%s` is nil; is a name misspelt?", signature, names[k])
        elseif value == nil then
            return defaults[k] or names[k] and errors.fail("%s: `%s` is missing", signature, names[k])
        end
        if not names[k] then errors.fail("%s: too many arguments", signature) end
        local its_kind = kind(value)
        if its_kind == "number" then return type(value) == "number" and value + 0.0 or value end
        return (its_kind == "vector" or its_kind == "matrix") and value or core.as_array(value, who)
    end
    return function(...)
        local count, x, a, b, c = math.min(select("#", ...), #names), ...
        if select("#", ...) > 4 then operand(5, (select(5, ...)), count) end
        return formula(operand(1, x, count), operand(2, a, count), operand(3, b, count), operand(4, c, count))
    end
end

---@param functions table<string, function> those that are of no family
local function catalogue(title, first, formula_of, functions)
    for name, family in pairs(families) do
        -- It is made when first called, which keeps start-up short.
        local made
        functions[name] = function(...)
            made = made
                or with_checks(
                    ("nd.%s.%s"):format(title, name),
                    first .. " " .. family.parameters,
                    formula_of(family)
                )
            return made(further.dropped(...))
        end
    end
    return setmetatable(functions, {
        __index = function(_, name)
            errors.fail(
                "nd.%s has no distribution `%s`%s",
                title,
                tostring(name),
                errors.suggest(name == "t" and "student_t" or name, errors.sorted_keys(functions))
            )
        end,
    })
end

local function multinomial(...) return require("nadir.array.multinomial").logpdf(further.dropped(...)) end

return {
    logpdf = catalogue("logpdf", "x", density_of, { mvnormal = mvnormal.logpdf, multinomial = multinomial }),
    logcdf = catalogue("logcdf", "x", tails(1), {}),
    logsf = catalogue("logsf", "x", tails(-1), {}),
    icdf = catalogue("icdf", "p", quantiles(1), {}),
    isf = catalogue("isf", "p", quantiles(-1), {}),
}
