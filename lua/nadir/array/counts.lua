---The distributions of counts.
local core = require "nadir.core"
local support = require "nadir.array.support"
local terms = require "nadir.array.log_terms"

local each = core.elementwise
local exp, log, log1p, lgamma, softplus = each.exp, each.log, each.log1p, each.lgamma, each.softplus
local where, equal, less, less_equal, times = each.where, each.equal, each.less, each.less_equal, each.times
local either, mended, beta_tail, gamma_tail_near_zero =
    terms.either, terms.mended, terms.beta_tail, terms.gamma_tail_near_zero
local outside, trivial_beyond, whole, finite =
    support.outside, support.trivial_beyond, support.whole, support.finite
local probability, present = support.probability, support.present

local LARGE, LOG_TINY, ROUNDING_OF_SIZE, INF = terms.LARGE, terms.LOG_TINY, support.ROUNDING_OF_SIZE, math.huge

---@type table<string, nadir.Family>
local families = {}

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
    top = function(size) return (whole(size, ROUNDING_OF_SIZE)) end,
}

families.bernoulli = {
    parameters = "prob",
    valid = probability,
    counts = true,
    pdf = function(x, p) return outside(less(1, x), where(x, log(p), log1p(-p))) end,
    tail = function(side, x, p)
        return trivial_beyond(side, 0, less(0, x), (side > 0 and log1p(-p) or log(p)) + 0 * x)
    end,
    top = function() return 1 end,
}

families.bernoulli_logit = {
    parameters = "logit",
    valid = present,
    checks_itself = true,
    counts = true,
    pdf = function(x, logit) return outside(less(1, x), -softplus((1 - 2 * x) * logit)) end,
    tail = function(side, x, logit) return trivial_beyond(side, 0, less(0, x), 0 * x - softplus(side * logit)) end,
    top = function() return 1 end,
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

local function beta_binomial_pdf(x, size, a, b)
    local rest, rising = size - x, terms.log_rising
    -- Bayes's rule, at the mean of the chance once x is known.
    local function large()
        local p, q = (a + x) / (a + b + size), (b + rest) / (a + b + size)
        local beta = terms.large_beta_density
        local binomial = beta(p, q, x + 1, rest + 1) - log(size + 1)
        return binomial + beta(p, q, a, b) - beta(p, q, a + x, b + rest)
    end
    local function small()
        local choices = lgamma(size + 1) - lgamma(x + 1) - lgamma(rest + 1)
        local spread = rising(a, x) + rising(b, rest) - rising(a + b, size)
        return choices + spread - x * log1p(b / a) - rest * log1p(a / b)
    end
    return outside(less(size, x), either(less(LARGE, size), large, small))
end

families.beta_binomial = {
    parameters = "size shape1 shape2",
    valid = function(size, a, b) return less_equal(0, size) * support.both_positive(a, b) end,
    counts = true,
    pdf = function(x, size, a, b) return beta_binomial_pdf(x, (whole(size, ROUNDING_OF_SIZE)), a, b) end,
    tail = function(side, x, size, a, b)
        size = whole(size, ROUNDING_OF_SIZE)
        local value = require("nadir.array.count_tails").summed(beta_binomial_pdf, side, x, size, a, b)
        return trivial_beyond(side, 0, less_equal(size, x), value)
    end,
    top = families.binomial.top,
}

return families
