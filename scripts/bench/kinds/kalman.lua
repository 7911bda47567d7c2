-- A local linear trend, by the Kalman filter in a plain loop.
local nd = require "nadir"

local STEPS = 5000

local rng = nd.rng(1)
local slopes = nd.cumsum(rng:normal(STEPS, 0, 0.02))
local y = (nd.cumsum(slopes + rng:normal(STEPS, 0, 0.4)) + rng:normal(STEPS)):tolist()

local function loglik(p)
    local noise, level_variance, slope_variance = p.noise ^ 2, p.level ^ 2, p.slope ^ 2
    local level, slope, p11, p12, p22, sum = y[1], 0, 10, 0, 1, 0
    for i = 1, #y do
        local e, f = y[i] - level, p11 + noise
        local k1, k2 = p11 / f, p12 / f
        sum = sum + math.log(f) + e * e / f
        slope = slope + k2 * e
        level = level + k1 * e + slope
        local q11, q12, q22 = p11 - k1 * p11, p12 - k1 * p12, p22 - k2 * p12
        p11, p12, p22 = q11 + 2 * q12 + q22 + level_variance, q12 + q22, q22 + slope_variance
    end
    return -0.5 * (sum + #y * math.log(2 * math.pi))
end

local start = { noise = nd.positive(0.5), level = nd.positive(0.5), slope = nd.positive(0.1) }

return {
    data = { y = nd.array(y) },
    peers = { "JAX", "TMB" },
    { name = "Kalman filter", fit = function(keep) keep(nd.mle(loglik, start)) end },
}
