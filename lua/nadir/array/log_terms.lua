---The terms that densities and tails share, in forms that keep their digits at extreme arguments.
local core = require "nadir.core"

local each, kind, is_always_zero = core.elementwise, core.kind, core.is_always_zero
local abs, log, log1p, lgamma = each.abs, each.log, each.log1p, each.lgamma
local where, less, times = each.where, each.less, each.times

local M = { HALF_LOG_2PI = 0.5 * math.log(2 * math.pi), LOG_HALF = math.log(0.5) }

---A shape or count past which log Γ is so large that a difference of two keeps under ten decimals.
M.LARGE = 1e5
-- Just inside the range of doubles.
M.TINY, M.LOG_TINY = 1e-300, -690

---`value` where the mask is 0, and otherwise `instead`. A mask of data that is all zeros costs nothing.
function M.unless(mask, instead, value)
    if mask == 0 or is_always_zero(mask) then return value end
    if kind(mask) == "number" and mask <= 0 then return value end
    return where(mask, instead, value)
end

---`special(...)` where the mask is 1 and `ordinary(...)` elsewhere. One that no entry needs is not called.
function M.either(mask, special, ordinary, ...)
    local count = (mask == 0 or is_always_zero(mask)) and 0 or core.sum(mask)
    if count <= 0 then return ordinary(...) end
    if count >= (kind(mask) == "number" and 1 or mask.rows * mask.columns) then return special(...) end
    return where(mask, special(...), ordinary(...))
end

---Mends `value` with `formula(...)` where a step of it has left the range of doubles. A recording is spared the cost:
---it is not finite there, so a search steps back.
function M.mended(mask, value, formula, ...)
    if mask == 0 or core.varies(mask) or is_always_zero(mask) then return value end
    return where(mask, formula(...), value)
end

---log(1 - exp(x)) for x <= 0 (Mächler 2012).
function M.log1mexp(x) return where(less(M.LOG_HALF, x), log(-each.expm1(x)), log1p(-each.exp(x))) end

local function rising_by_lgamma(a, x) return lgamma(a + x) - lgamma(a) - x * log(a) end

local function rising_by_series(a, x)
    return (a + x - 0.5) * log1p(x / a) - x + (1 / (a + x) - 1 / a) / 12 - ((a + x) ^ -3 - a ^ -3) / 360
end

---log Γ(a + x) - log Γ(a) - x log a. For large a the difference would be all rounding, so Stirling's series gives it.
function M.log_rising(a, x) return M.either(less(1e3, a), rising_by_series, rising_by_lgamma, a, x) end

---The log density of Gamma(shape, rate) at x.
function M.gamma_density(x, log_x, shape, rate)
    return shape * log(rate) - lgamma(shape) + times(shape - 1, log_x) - rate * x
end

---The same for a large shape, from Stirling's series and the excess, rate x - shape (Loader 2000).
function M.large_gamma_density(_, log_x, shape, rate, excess)
    -- Below this, four terms of log(1 + v) - v are more accurate than the difference.
    local SMALL = 1e-3
    local v = excess / shape
    local log_ratio = where(less(abs(v), 0.5), log1p(v), log_x + log(rate / shape))
    local by_series = -excess * v * (1 / 2 - v * (1 / 3 - v * (1 / 4 - v / 5))) - log_ratio
    local exponent = where(less(abs(v), SMALL), by_series, (shape - 1) * log_ratio - excess)
    return exponent + (log(rate) - 0.5 * log(shape) - M.HALF_LOG_2PI - 1 / (12 * shape))
end

local function any_gamma_density(x, shape, rate, excess)
    return M.either(less(M.LARGE, shape), M.large_gamma_density, M.gamma_density, x, log(x), shape, rate, excess)
end

---The log density of Beta(a, b) at x, with y = 1 - x, also for large a + b: two gamma variables, given their sum.
function M.large_beta_density(x, y, a, b)
    local n, excess = a + b, b * x - a * y
    local of_sum = any_gamma_density(1, n, n, 0)
    return any_gamma_density(x, a, n, excess) + any_gamma_density(y, b, n, -excess) - of_sum
end

---log P(X <= x) for X ~ Beta(a, b), with y = 1 - x. A small y, whose digits x has lost, goes in as a negative x.
function M.beta_cdf(x, y, a, b) return each.log_beta_cdf(where(less(0, y) * less(y, x), -y, x), a, b) end

function M.beta_tail(side, x, y, a, b)
    if side > 0 then return M.beta_cdf(x, y, a, b) end
    return M.beta_cdf(y, x, b, a)
end

---A tail of Gamma(shape, 1) at an x so small that only its log is known.
function M.gamma_tail_near_zero(side, log_x, shape)
    local lower = each.log_gamma_tail(M.TINY, shape, 1) + shape * (log_x - math.log(M.TINY))
    return side > 0 and lower or M.log1mexp(lower)
end

return M
