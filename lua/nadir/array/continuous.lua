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

-- It stands for an infinite df where the third derivatives, which hold its cube, must stay in range.
local LIMITING_DF = 1e60

---The log of P(X > x), where p is the tail on this side.
local function log_upper(side, p) return side > 0 and log1p(-p) or log(p) end

---@type table<string, nadir.Family>
local families = {}

families.normal = {
    parameters = "mean=0 sd=1",
    valid = function(_, sd) return positive(sd) end,
    checks_itself = true,
    pdf = function(x, mean, sd) return -0.5 * ((x - mean) / sd) ^ 2 - (log(sd) + HALF_LOG_2PI) end,
    tail = function(side, x, mean, sd) return each.log_normal_cdf((x - mean) / (side * sd)) end,
    quantile = function(side, p, mean, sd) return mean + side * sd * each.normal_quantile(p) end,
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
    quantile = function(...) return exp(families.normal.quantile(...)) end,
}

-- The incomplete beta function has an infinite slope at the centre of t, so series take over within this.
local CENTRAL = 1e-5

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
        local bend = (df + 1) * odds
        local central = log(0.5 + exp(log_t_peak(df)) * t * (1 - bend / 6 * (1 - 0.15 * (df + 3) * odds)))
        return where(less(bend, CENTRAL), central, where(less(t, 0), beyond, log1mexp(beyond)))
    end,
    quantile = function(side, p, df, location, scale)
        df = finite(df, LIMITING_DF)
        local is_below = less(p, 0.5)
        local logit = each.beta_quantile_logit(2 * where(is_below, p, 1 - p), df / 2, 0.5)
        local u = (p - 0.5) / exp(log_t_peak(df))
        local bend = (df + 1) / df * u ^ 2
        local central = u * (1 + bend / 6 * (1 + (7 * df + 1) / (20 * df) * u ^ 2))
        local t = where(less(bend, CENTRAL), central, (1 - 2 * is_below) * each.sqrt(df) * exp(-logit / 2))
        return location + side * scale * t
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
    quantile = function(side, p, location, scale) return location + side * scale * log(p / (1 - p)) end,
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
    quantile = function(side, p, rate) return (0 - log_upper(side, p)) / rate end,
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
    quantile = function(side, p, shape, rate) return each.gamma_quantile(p, shape, side) / rate end,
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
    quantile = function(side, p, shape, scale) return scale * (0 - log_upper(side, p)) ^ (1 / shape) end,
}

local function beta_logit(side, p, a, b)
    return side > 0 and each.beta_quantile_logit(p, a, b) or -each.beta_quantile_logit(p, b, a)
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
    quantile = function(side, p, a, b) return each.sigmoid(beta_logit(side, p, a, b)) end,
}

families.chi_squared = {
    parameters = "df",
    valid = positive,
    pdf = function(x, df) return families.gamma.pdf(x, df / 2, 0.5) end,
    tail = function(side, x, df) return families.gamma.tail(side, x, df / 2, 0.5) end,
    quantile = function(side, p, df) return families.gamma.quantile(side, p, df / 2, 0.5) end,
}

local function halves(df1, df2) return finite(df1, LIMITING_DF) / 2, finite(df2, LIMITING_DF) / 2 end

---The lower tail of Beta(a, b) at a point so near 0 that only its log is known.
local function beta_tail_near_zero(side, log_x, a, b)
    local lower = each.log_beta_cdf(TINY, a, b) + a * (log_x - math.log(TINY))
    return side > 0 and lower or log1mexp(lower)
end

-- With a and b half the dfs, a x / b are the odds of a variable with the distribution Beta(a, b).
families.f = {
    parameters = "df1 df2",
    valid = both_positive,
    pdf = function(x, df1, df2)
        local a, b = halves(df1, df2)
        local odds, log_x = a / b * x, log(x)
        local function large()
            return terms.large_beta_density(odds / (1 + odds), 1 / (1 + odds), a, b) + log(a / b) - 2 * log1p(odds)
        end
        local function small()
            local log_sum = mended(equal(odds, INF), log1p(odds), function() return log(a / b) + log_x end)
            return times(a - 1, log_x) - (a + b) * log_sum + (a * log(a) - lgamma(a) + terms.log_rising(b, a))
        end
        return outside(
            not_on_half_line(x),
            either(less(LARGE, a) * less(TINY, odds) * less(odds, INF), large, small)
        )
    end,
    tail = function(side, x, df1, df2)
        local a, b = halves(df1, df2)
        local odds = a / b * x
        local value = beta_tail(side, odds / (1 + odds), 1 / (1 + odds), a, b)
        local function near_zero() return beta_tail_near_zero(side, log(a / b) + log(x), a, b) end
        local function far_out() return beta_tail_near_zero(-side, log(b / a) - log(x), b, a) end
        value = mended(less(1 / TINY, odds), mended(less(odds, TINY), value, near_zero), far_out)
        return trivial_beyond(side, less_equal(x, 0), equal(x, INF), value)
    end,
    quantile = function(side, p, df1, df2)
        local a, b = halves(df1, df2)
        return exp(beta_logit(side, p, a, b) + log(b / a))
    end,
}

local function gumbel_tail(side, z)
    if side > 0 then return -exp(-z) end
    return unless(less(-LOG_TINY, z), -z, log1mexp(-exp(-z)))
end

local function gumbel_quantile(side, p) return -log(0 - log_upper(-side, p)) end

families.gumbel = {
    parameters = "location=0 scale=1",
    valid = location_and_scale,
    pdf = function(x, location, scale)
        local z = (x - location) / scale
        return outside(equal(x, -INF), -z - exp(-z) - log(scale))
    end,
    tail = function(side, x, location, scale) return gumbel_tail(side, (x - location) / scale) end,
    quantile = function(side, p, location, scale) return location + scale * gumbel_quantile(side, p) end,
}

---log(1 + shape z) / shape, which is z at shape 0 and infinite beyond the support; and a mask of what lies there.
local function straightened(x, location, scale, shape)
    local z = (x - location) / scale
    local beyond = less(shape * z, -1) + (equal(x, INF) + equal(x, -INF))
    return unless(beyond, where(less(z, 0), -INF, INF), z * each.log1p_ratio(shape * z)), beyond
end

---Its inverse.
local function bent(y, location, scale, shape)
    local ends = where(less(shape * y, 0), -1 / shape, y)
    return location + scale * unless(equal(y, INF) + equal(y, -INF), ends, y * each.expm1_ratio(shape * y))
end

local function has_shape(location, scale, shape) return location_and_scale(location, scale) * less(abs(shape), INF) end

-- The generalised extreme-value distribution is Gumbel's, and the generalised Pareto the exponential, of that variable.
families.gev = {
    parameters = "location=0 scale=1 shape=0",
    valid = has_shape,
    pdf = function(x, location, scale, shape)
        local y, beyond = straightened(x, location, scale, shape)
        return outside(beyond + equal(y, -INF), -times(1 + shape, y) - exp(-y) - log(scale))
    end,
    tail = function(side, ...) return gumbel_tail(side, (straightened(...))) end,
    quantile = function(side, p, ...) return bent(gumbel_quantile(side, p), ...) end,
}

families.gpd = {
    parameters = "location=0 scale=1 shape=0",
    valid = has_shape,
    pdf = function(x, location, scale, shape)
        local y, beyond = straightened(x, location, scale, shape)
        -- Zero-safe products hide a missing x, which must show.
        return outside(
            beyond + less(x, location),
            unless(each.not_equal(x, x), 0 / 0, -times(1 + shape, y) - log(scale))
        )
    end,
    tail = function(side, x, location, ...)
        local upper = -straightened(x, location, ...)
        return trivial_beyond(side, less_equal(x, location), 0, side < 0 and upper or log1mexp(upper))
    end,
    quantile = function(side, p, ...) return bent(0 - log_upper(side, p), ...) end,
}

return families
