---Log densities and log tails, with R's parameters in R's order.
---Outside the support a density's log is -inf; with an impossible parameter or a missing value it is NaN.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local mvnormal = require "nadir.array.mvnormal"
local terms = require "nadir.array.log_terms"

local each, kind = core.elementwise, core.kind
local abs, exp, floor, log, log1p = each.abs, each.exp, each.floor, each.log, each.log1p
local lgamma, softplus = each.lgamma, each.softplus
local where, equal, less, less_equal, times = each.where, each.equal, each.less, each.less_equal, each.times
local unless, either, mended, log1mexp = terms.unless, terms.either, terms.mended, terms.log1mexp

local HALF_LOG_2PI, LOG_HALF, LARGE, INF = terms.HALF_LOG_2PI, terms.LOG_HALF, terms.LARGE, math.huge
-- Just inside the range of doubles.
local TINY, LOG_TINY = 1e-300, -690

local function outside(mask, value) return unless(mask, -INF, value) end
local function not_on_half_line(x) return less(x, 0) + equal(x, INF) end

-- Each is 0 for a missing parameter too.
local function positive(parameter) return less(0, parameter) end
local function both_positive(a, b) return less(0, a) * less(0, b) end
local function probability(p) return less_equal(0, p) * less_equal(p, 1) end
local function present(parameter) return equal(parameter, parameter) end
local function location_and_scale(location, scale) return present(location) * less(0, scale) end

---A tail is trivial below the support, and from its top on.
local function trivial_beyond(side, below, above, value)
    return unless(above, side > 0 and 0 or -INF, unless(below, side > 0 and -INF or 0, value))
end

---An infinite df or size gives the limiting distribution, which one so large does to the last bit.
local function finite(parameter) return unless(equal(parameter, INF), 1e200, parameter) end

-- Relative. A count has R's tolerance. A binomial size may be a parameter, whose finite differences must not vanish.
local ROUNDING_OF_COUNT, ROUNDING_OF_SIZE, WIDEST_ROUNDING = 1e-7, 1e-12, 1e-3

---A count with its rounding taken off, as from 0.1 * 3 * 10; and a mask of what is still not whole.
local function whole(x, rounding)
    local fractional = less(floor(x), x)
    if fractional == 0 or core.varies(x) then return x, fractional end
    if core.is_always_zero(fractional) then return x, 0 end
    local nearest = floor(x + 0.5)
    local is_near = fractional * less(abs(x - nearest), each.min(rounding * each.max(x, 1), WIDEST_ROUNDING))
    return where(is_near, nearest, x), fractional - is_near
end

---@class nadir.Family
---@field parameters string its names, with defaults after =
---@field valid function of the parameters: 1 where they are possible
---@field checks_itself? boolean the density is NaN for other parameters, at no further cost
---@field counts? boolean its functions get a whole x, and the density only one from 0 on
---@field pdf function
---@field tail fun(side: 1|-1, ...): any the log of the lower tail, or for side -1 of the upper

---@type table<string, nadir.Family>
local families = {}

families.normal = {
    parameters = "mean=0 sd=1",
    valid = function(_, sd) return positive(sd) end,
    checks_itself = true,
    pdf = function(x, mean, sd) return -0.5 * ((x - mean) / sd) ^ 2 - (log(sd) + HALF_LOG_2PI) end,
    tail = function(side, x, mean, sd) return each.log_normal_cdf((x - mean) / (side * sd)) end,
}

families.lognormal = {
    parameters = "meanlog=0 sdlog=1",
    valid = location_and_scale,
    pdf = function(x, meanlog, sdlog)
        local log_x = log(x)
        return outside(less_equal(x, 0), families.normal.pdf(log_x, meanlog, sdlog) - log_x)
    end,
    tail = function(side, x, meanlog, sdlog)
        return trivial_beyond(side, less_equal(x, 0), 0, families.normal.tail(side, log(x), meanlog, sdlog))
    end,
}

local function log_t_peak(df) return terms.log_rising(df / 2, 0.5) - HALF_LOG_2PI end
local function log_t_odds(t, df) return 2 * log(abs(t)) - log(df) end
local function far_t_tail(t, df) return log_t_peak(df) - 0.5 * log(df) - df / 2 * log_t_odds(t, df) end

families.student_t = {
    parameters = "df location=0 scale=1",
    valid = function(df, _, scale) return both_positive(df, scale) end,
    pdf = function(x, df, location, scale)
        df = finite(df)
        local t = (x - location) / scale
        local odds = t ^ 2 / df
        return log_t_peak(df) - log(scale) - (df + 1) / 2 * mended(equal(odds, INF), log1p(odds), log_t_odds, t, df)
    end,
    tail = function(side, x, df, location, scale)
        df = finite(df)
        local t = (x - location) / (side * scale)
        local odds = t ^ 2 / df
        local beyond = LOG_HALF + terms.beta_cdf(1 / (1 + odds), odds / (1 + odds), df / 2, 0.5)
        beyond = mended(less(1 / TINY, odds), beyond, far_t_tail, t, df)
        -- The incomplete beta function has an infinite slope at the centre, so its series takes over there.
        local CENTRAL, bend = 1e-5, (df + 1) * odds
        local central = log(0.5 + exp(log_t_peak(df)) * t * (1 - bend / 6 * (1 - 0.15 * (df + 3) * odds)))
        return where(less(bend, CENTRAL), central, where(less(t, 0), beyond, log1mexp(beyond)))
    end,
}

families.logistic = {
    parameters = "location=0 scale=1",
    valid = function(_, scale) return positive(scale) end,
    checks_itself = true,
    pdf = function(x, location, scale)
        local z = (x - location) / scale
        return -softplus(z) - softplus(-z) - log(scale)
    end,
    tail = function(side, x, location, scale) return -softplus((location - x) / (side * scale)) end,
}

families.exponential = {
    parameters = "rate=1",
    valid = positive,
    pdf = function(x, rate) return outside(less(x, 0), log(rate) - rate * x) end,
    tail = function(side, x, rate)
        local hazard = rate * x
        local value = side < 0 and -hazard
            or mended(less(hazard, TINY), log1mexp(-hazard), function() return log(rate) + log(x) end)
        return trivial_beyond(side, less_equal(x, 0), 0, value)
    end,
}

---A tail of Gamma(shape, 1) at an x so small that only its log is known.
local function gamma_tail_near_zero(side, log_x, shape)
    local lower = each.log_gamma_tail(TINY, shape, 1) + shape * (log_x - math.log(TINY))
    return side > 0 and lower or log1mexp(lower)
end

families.gamma = {
    parameters = "shape rate=1",
    valid = both_positive,
    pdf = function(x, shape, rate)
        local function large() return terms.large_gamma_density(x, log(x), shape, rate, rate * x - shape) end
        local function small() return terms.gamma_density(x, log(x), shape, rate) end
        return outside(not_on_half_line(x), either(less(LARGE, shape), large, small))
    end,
    tail = function(side, x, shape, rate)
        local function near_zero() return gamma_tail_near_zero(side, log(rate) + log(x), shape) end
        return mended(less(0, x) * less(rate * x, TINY), each.log_gamma_tail(rate * x, shape, side), near_zero)
    end,
}

families.weibull = {
    parameters = "shape scale=1",
    valid = both_positive,
    pdf = function(x, shape, scale)
        local log_scale = log(scale)
        local z = log(x) - log_scale
        return outside(not_on_half_line(x), log(shape) - log_scale + times(shape - 1, z) - exp(shape * z))
    end,
    tail = function(side, x, shape, scale)
        local log_hazard = shape * (log(x) - log(scale))
        local upper = -exp(log_hazard)
        local value = side < 0 and upper or unless(less(log_hazard, LOG_TINY), log_hazard, log1mexp(upper))
        return trivial_beyond(side, less_equal(x, 0), 0, value)
    end,
}

local function beta_tail(side, x, y, a, b)
    if side > 0 then return terms.beta_cdf(x, y, a, b) end
    return terms.beta_cdf(y, x, b, a)
end

families.beta = {
    parameters = "shape1 shape2",
    valid = both_positive,
    pdf = function(x, a, b)
        local function large() return terms.large_beta_density(x, 1 - x, a, b) end
        local function small()
            return times(a - 1, log(x)) + times(b - 1, log1p(-x)) + (lgamma(a + b) - lgamma(a) - lgamma(b))
        end
        local value = outside(less(x, 0) + less(1, x), either(less(LARGE, a + b), large, small))
        -- Zero-safe products hide a missing x, which must show.
        return unless(each.not_equal(x, x), 0 / 0, value)
    end,
    tail = function(side, x, a, b)
        return trivial_beyond(side, less(x, 0), less(1, x), beta_tail(side, x, 1 - x, a, b))
    end,
}

families.binomial = {
    parameters = "size prob",
    valid = function(size, p) return less_equal(0, size) * probability(p) end,
    counts = true,
    pdf = function(x, size, p)
        size = whole(size, ROUNDING_OF_SIZE)
        local function large() return terms.large_beta_density(p, 1 - p, x + 1, size - x + 1) - log(size + 1) end
        local function small()
            local choices = lgamma(size + 1) - lgamma(x + 1) - lgamma(size - x + 1)
            return times(x, log(p)) + times(size - x, log1p(-p)) + choices
        end
        return outside(less(size, x), either(less(LARGE, size) * less(0, x) * less(x, size), large, small))
    end,
    tail = function(side, x, size, p)
        size = whole(size, ROUNDING_OF_SIZE)
        return trivial_beyond(side, 0, less_equal(size, x), beta_tail(-side, p, 1 - p, x + 1, size - x))
    end,
}

families.bernoulli = {
    parameters = "prob",
    valid = probability,
    counts = true,
    pdf = function(x, p) return outside(less(1, x), where(x, log(p), log1p(-p))) end,
    tail = function(side, x, p)
        return trivial_beyond(side, 0, less(0, x), (side > 0 and log1p(-p) or log(p)) + 0 * x)
    end,
}

families.bernoulli_logit = {
    parameters = "logit",
    valid = present,
    checks_itself = true,
    counts = true,
    pdf = function(x, logit) return outside(less(1, x), -softplus((1 - 2 * x) * logit)) end,
    tail = function(side, x, logit) return trivial_beyond(side, 0, less(0, x), 0 * x - softplus(side * logit)) end,
}

local function large_poisson(x, mean, log_mean)
    return terms.large_gamma_density(mean, log_mean, x + 1, 1, mean - x - 1)
end
local function small_poisson(x, mean, log_mean) return times(x, log_mean) - mean - lgamma(x + 1) end

local function poisson_pdf(x, mean, log_mean)
    local value = either(less(LARGE, x), large_poisson, small_poisson, x, mean, log_mean)
    return mended(equal(log_mean, INF), value, function() return 0 * x - INF end)
end

families.poisson = {
    parameters = "lambda",
    valid = function(mean) return less_equal(0, mean) end,
    counts = true,
    pdf = function(x, mean) return poisson_pdf(x, mean, log(mean)) end,
    tail = function(side, x, mean) return each.log_gamma_tail(mean, x + 1, -side) end,
}

families.poisson_log = {
    parameters = "log_mean",
    valid = present,
    checks_itself = true,
    counts = true,
    pdf = function(x, log_mean) return poisson_pdf(x, exp(log_mean), log_mean) end,
    tail = function(side, x, log_mean)
        local value = families.poisson.tail(side, x, exp(log_mean))
        return mended(less(log_mean, LOG_TINY - 1), value, gamma_tail_near_zero, -side, log_mean, x + 1)
    end,
}

families.negative_binomial = {
    parameters = "size mean",
    valid = function(size, mean) return less(0, size) * less_equal(0, mean) * less(mean, INF) end,
    counts = true,
    pdf = function(x, size, mean)
        size = finite(size)
        local function large()
            local q = size / (size + mean)
            return terms.large_beta_density(mean / (size + mean), q, x + 1, size) + log(q) - log(x + size)
        end
        local function small()
            return terms.log_rising(size, x) - lgamma(x + 1) + times(x, log(mean)) - (size + x) * log1p(mean / size)
        end
        return either(less(LARGE, x), large, small)
    end,
    tail = function(side, x, size, mean)
        size = finite(size)
        return beta_tail(-side, mean / (size + mean), size / (size + mean), x + 1, size)
    end,
}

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
    local function checked(...)
        local count, x, a, b, c = math.min(select("#", ...), #names), ...
        return formula(operand(1, x, count), operand(2, a, count), operand(3, b, count), operand(4, c, count))
    end
    return function(...) return checked(further.dropped(...)) end
end

---@param functions table<string, function> those that are of no family
local function catalogue(title, formula_of, functions)
    for name, family in pairs(families) do
        functions[name] = public(("nd.%s.%s"):format(title, name), family.parameters, formula_of(family))
    end
    return setmetatable(functions, {
        __index = function(_, name)
            errors.fail(
                "nd.%s has no distribution `%s`%s",
                title,
                tostring(name),
                errors.suggest(name, errors.sorted_keys(functions))
            )
        end,
    })
end

return {
    logpdf = catalogue("logpdf", density_of, { mvnormal = mvnormal.logpdf }),
    logcdf = catalogue("logcdf", tails(1), {}),
    logsf = catalogue("logsf", tails(-1), {}),
}
