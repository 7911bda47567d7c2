---Log densities and log tails, with R's parameters in R's order.
---Outside the support a density's log is -inf; with an impossible parameter or a missing value it is NaN.
local core = require "nadir.core"
local errors = require "nadir.errors"

local each, kind = core.elementwise, core.kind
local log = each.log
local log1p = each.log1p
local exp = each.exp
local lgamma = each.lgamma
local softplus = each.softplus
local floor = each.floor
local where, less, times = each.where, each.less, each.times

local HALF_LOG_2PI, LOG_HALF = 0.5 * math.log(2 * math.pi), math.log(0.5)

---`value` where the mask is 0, and otherwise `instead`. A mask of data that is all zeros costs nothing.
local function unless(mask, instead, value)
    if kind(mask) == "number" and mask <= 0 then return value end
    if not core.is_recorded(mask) and core.sum(mask) == 0 then return value end
    return where(mask, instead, value)
end

local function outside(mask, value) return unless(mask, -math.huge, value) end
local function impossible(mask, value) return unless(mask, 0 / 0, value) end
local function not_positive(parameter) return each.less_equal(parameter, 0) end
local function not_probability(p) return less(p, 0) + less(1, p) end
local function not_count(x) return less(x, 0) + less(floor(x), x) end

-- Zero-safe products hide a missing x, which must show.
local function missing(x, value) return impossible(each.not_equal(x, x), value) end

---log(1 - exp(x)) for x <= 0 (Mächler 2012).
local function log1mexp(x) return where(less(LOG_HALF, x), log(-each.expm1(x)), log1p(-exp(x))) end

---log Γ(a + x) - log Γ(a) - x log a. For large a the difference would be all rounding, so Stirling's series gives it.
local function log_rising(a, x)
    local large = less(1e3, a)
    local share = core.sum(large) / (kind(a) == "number" and 1 or a.rows * a.columns)
    local direct = share < 1 and lgamma(a + x) - lgamma(a) - x * log(a)
    if share <= 0 then return direct end
    local series = (a + x - 0.5) * log1p(x / a) - x + (1 / (a + x) - 1 / a) / 12 - ((a + x) ^ -3 - a ^ -3) / 360
    return direct and where(large, series, direct) or series
end

---@class nadir.Family
---@field parameters string its names, with defaults after =
---@field pdf function
---@field tail fun(side: 1|-1, ...): any the log of the lower tail, or for side -1 of the upper

---@type table<string, nadir.Family>
local families = {}

families.normal = {
    parameters = "mean=0 sd=1",
    pdf = function(x, mean, sd) return -0.5 * ((x - mean) / sd) ^ 2 - (log(sd) + HALF_LOG_2PI) end,
    tail = function(side, x, mean, sd)
        return impossible(not_positive(sd), each.log_normal_cdf((x - mean) / (side * sd)))
    end,
}

families.lognormal = {
    parameters = "meanlog=0 sdlog=1",
    pdf = function(x, meanlog, sdlog)
        local log_x = log(x)
        return outside(not_positive(x), families.normal.pdf(log_x, meanlog, sdlog) - log_x)
    end,
    tail = function(side, x, meanlog, sdlog)
        return unless(
            not_positive(x),
            side > 0 and -math.huge or 0,
            families.normal.tail(side, log(x), meanlog, sdlog)
        )
    end,
}

local function log_t_peak(df) return log_rising(df / 2, 0.5) - HALF_LOG_2PI end

families.student_t = {
    parameters = "df location=0 scale=1",
    pdf = function(x, df, location, scale)
        local value = log_t_peak(df) - log(scale) - (df + 1) / 2 * log1p(((x - location) / scale) ^ 2 / df)
        return impossible(not_positive(df), value)
    end,
    tail = function(side, x, df, location, scale)
        local t = (x - location) / (side * scale)
        local beyond = LOG_HALF + each.log_beta_cdf(df / (df + t ^ 2), df / 2, 0.5)
        -- The incomplete beta function has an infinite slope at the centre, so its series takes over there.
        local series = t * (1 - (df + 1) / (6 * df) * t ^ 2 * (1 - 3 * (df + 3) / (20 * df) * t ^ 2))
        local central = log(0.5 + exp(log_t_peak(df)) * series)
        local value = where(less(each.abs(t), 3e-3), central, where(less(t, 0), beyond, log1mexp(beyond)))
        return impossible(not_positive(scale), value)
    end,
}

families.logistic = {
    parameters = "location=0 scale=1",
    pdf = function(x, location, scale)
        local z = (x - location) / scale
        return -softplus(z) - softplus(-z) - log(scale)
    end,
    tail = function(side, x, location, scale)
        return impossible(not_positive(scale), -softplus((location - x) / (side * scale)))
    end,
}

local function tail_from_hazard(side, x, hazard)
    return unless(not_positive(x), side > 0 and -math.huge or 0, side > 0 and log1mexp(-hazard) or -hazard)
end

families.exponential = {
    parameters = "rate=1",
    pdf = function(x, rate) return outside(less(x, 0), log(rate) - rate * x) end,
    tail = function(side, x, rate) return impossible(not_positive(rate), tail_from_hazard(side, x, rate * x)) end,
}

families.gamma = {
    parameters = "shape rate=1",
    pdf = function(x, shape, rate)
        local value = shape * log(rate) - lgamma(shape) + times(shape - 1, log(x)) - rate * x
        return impossible(not_positive(shape), outside(less(x, 0), value))
    end,
    tail = function(side, x, shape, rate)
        return impossible(not_positive(rate), each.log_gamma_tail(rate * x, shape, side))
    end,
}

families.weibull = {
    parameters = "shape scale=1",
    pdf = function(x, shape, scale)
        local log_scale = log(scale)
        local z = log(x) - log_scale
        return outside(less(x, 0), log(shape) - log_scale + times(shape - 1, z) - exp(shape * z))
    end,
    tail = function(side, x, shape, scale)
        return impossible(not_positive(shape), tail_from_hazard(side, x, exp(shape * (log(x) - log(scale)))))
    end,
}

local function beta_tail(side, x, a, b)
    if side > 0 then return each.log_beta_cdf(x, a, b) end
    return each.log_beta_cdf(1 - x, b, a)
end

families.beta = {
    parameters = "shape1 shape2",
    pdf = function(x, a, b)
        local value = times(a - 1, log(x)) + times(b - 1, log1p(-x)) + (lgamma(a + b) - lgamma(a) - lgamma(b))
        return missing(x, impossible(not_positive(a) + not_positive(b), outside(not_probability(x), value)))
    end,
    tail = beta_tail,
}

---A count's tail at floor(x), which is trivial below 0 and from `most` on.
local function count_tail(side, x, value, most)
    value = unless(less(x, 0), side > 0 and -math.huge or 0, value)
    return most and unless(each.less_equal(most, x), side > 0 and 0 or -math.huge, value) or value
end

families.binomial = {
    parameters = "size prob",
    pdf = function(x, size, p)
        local value = times(x, log(p))
            + times(size - x, log1p(-p))
            + (lgamma(size + 1) - lgamma(x + 1) - lgamma(size - x + 1))
        return impossible(not_probability(p), outside(not_count(x) + less(size, x), value))
    end,
    tail = function(side, x, size, p)
        return impossible(
            not_probability(p),
            count_tail(side, x, beta_tail(-side, p, floor(x) + 1, size - floor(x)), size)
        )
    end,
}

families.bernoulli = {
    parameters = "prob",
    pdf = function(x, p)
        return impossible(not_probability(p), outside(not_count(x) + less(1, x), where(x, log(p), log1p(-p))))
    end,
    tail = function(side, x, p)
        local value = (side > 0 and log1p(-p) or log(p)) + 0 * x
        return impossible(not_probability(p), count_tail(side, x, value, 1))
    end,
}

families.bernoulli_logit = {
    parameters = "logit",
    pdf = function(x, logit) return outside(not_count(x) + less(1, x), -softplus((1 - 2 * x) * logit)) end,
    tail = function(side, x, logit) return count_tail(side, x, 0 * x - softplus(side * logit), 1) end,
}

families.poisson = {
    parameters = "lambda",
    pdf = function(x, mean)
        return impossible(less(mean, 0), outside(not_count(x), times(x, log(mean)) - mean - lgamma(x + 1)))
    end,
    tail = function(side, x, mean)
        return impossible(less(mean, 0), count_tail(side, x, each.log_gamma_tail(mean, floor(x) + 1, -side)))
    end,
}

families.poisson_log = {
    parameters = "log_mean",
    pdf = function(x, log_mean) return outside(not_count(x), times(x, log_mean) - exp(log_mean) - lgamma(x + 1)) end,
    tail = function(side, x, log_mean) return families.poisson.tail(side, x, exp(log_mean)) end,
}

families.negative_binomial = {
    parameters = "size mean",
    pdf = function(x, size, mean)
        local value = log_rising(size, x) - lgamma(x + 1) + times(x, log(mean)) - (size + x) * log1p(mean / size)
        return impossible(not_positive(size) + less(mean, 0), outside(not_count(x), value))
    end,
    tail = function(side, x, size, mean)
        local value = beta_tail(-side, mean / (size + mean), floor(x) + 1, size)
        return impossible(less(mean, 0), count_tail(side, x, value))
    end,
}

---Fills in defaults and turns lists into arrays.
local function public(who, parameters, formula)
    local names, defaults = { "x" }, {}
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
        return formula(operand(1, x, count), operand(2, a, count), operand(3, b, count), operand(4, c, count))
    end
end

local function catalogue(title, formula_of)
    local functions = {}
    for name, family in pairs(families) do
        functions[name] = public(("nd.%s.%s"):format(title, name), family.parameters, formula_of(family))
    end
    return setmetatable(functions, {
        __index = function(_, name)
            errors.fail(
                "nd.%s has no distribution `%s`%s",
                title,
                tostring(name),
                errors.suggest(name, errors.sorted_keys(families))
            )
        end,
    })
end

local function tails(side)
    return function(family)
        return function(...) return family.tail(side, ...) end
    end
end

return {
    logpdf = catalogue("logpdf", function(family) return family.pdf end),
    logcdf = catalogue("logcdf", tails(1)),
    logsf = catalogue("logsf", tails(-1)),
}
