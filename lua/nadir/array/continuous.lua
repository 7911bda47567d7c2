---The continuous distributions.
local core = require "nadir.core"
local support = require "nadir.array.support"
local terms = require "nadir.array.log_terms"

local each = core.elementwise
local abs, exp, log, log1p, lgamma, softplus = each.abs, each.exp, each.log, each.log1p, each.lgamma, each.softplus
local where, equal, less, less_equal, times = each.where, each.equal, each.less, each.less_equal, each.times
local unless, either, mended, log1mexp = terms.unless, terms.either, terms.mended, terms.log1mexp
local beta_tail, gamma_tail_near_zero = terms.beta_tail, terms.gamma_tail_near_zero
local outside, not_on_half_line, trivial_beyond = support.outside, support.not_on_half_line, support.trivial_beyond
local positive, both_positive, finite = support.positive, support.both_positive, support.finite
local location_and_scale = support.location_and_scale

local HALF_LOG_2PI, LOG_HALF, LARGE, INF = terms.HALF_LOG_2PI, terms.LOG_HALF, terms.LARGE, math.huge
local TINY, LOG_TINY = terms.TINY, terms.LOG_TINY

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

return families
