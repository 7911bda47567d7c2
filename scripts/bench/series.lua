-- Recursions as people write them, in plain loops. Each takes a number of steps, makes its seeded data, and returns
-- the solver, the function and the start.
local nd = require "nadir"

local M = {}

M.names = { "arma", "smoothing", "holt", "seasonal", "egarch", "gjr", "missing", "runge_kutta", "matrix_kalman" }

local function noisy_walk(steps)
    local rng = nd.rng(1)
    return nd.cumsum(rng:normal(steps, 0, 0.3)) + rng:normal(steps)
end

--- Returns whose variance rises more after a fall.
local function returns(steps)
    local r, variance = nd.rng(1):normal(steps):tolist(), 1
    for i = 1, steps do
        r[i] = r[i] * math.sqrt(variance)
        variance = 0.05 + (r[i] < 0 and 0.15 or 0.05) * r[i] ^ 2 + 0.85 * variance
    end
    return r
end

function M.arma(steps)
    local shocks, y = nd.rng(1):normal(steps):tolist(), { 1 }
    for i = 2, steps do
        y[i] = 0.4 + 0.6 * y[i - 1] + shocks[i] + 0.3 * shocks[i - 1]
    end
    local function loglik(p)
        local mu, ar, ma, miss, squares = p.mu, p.ar, p.ma, 0, 0
        for i = 2, steps do
            miss = y[i] - mu - ar * (y[i - 1] - mu) - ma * miss
            squares = squares + miss * miss
        end
        return -0.5 * squares / p.sd ^ 2 - (steps - 1) * math.log(p.sd)
    end
    return nd.mle, loglik, { mu = 0, ar = 0.1, ma = 0.1, sd = nd.positive(2) }
end

function M.smoothing(steps)
    local y = noisy_walk(steps):tolist()
    local function misfit(gain)
        local level, squares = y[1], 0
        for i = 2, steps do
            local miss = y[i] - level
            squares, level = squares + miss * miss, level + gain * miss
        end
        return squares
    end
    return nd.minimize, misfit, nd.probability(0.5)
end

--- Holt's smoothing, with a damped trend.
function M.holt(steps)
    local y = noisy_walk(steps):tolist()
    local function misfit(p)
        local level, trend, squares = y[1], 0, 0
        for i = 2, steps do
            local miss = y[i] - level - trend
            squares = squares + miss * miss
            level, trend = level + trend + p.gain * miss, p.damping * trend + p.trend_gain * miss
        end
        return squares
    end
    return nd.minimize, misfit, { gain = nd.probability(0.5), trend_gain = 0.01, damping = nd.fixed(0.5) }
end

--- Smoothing with a state for each month, of which a step changes one.
function M.seasonal(steps)
    local y = noisy_walk(steps):tolist()
    for i = 1, steps do
        y[i] = y[i] + math.sin(i % 12 + i / 2000)
    end
    local function misfit(p)
        local level, season, squares = y[1], nd.zeros(12):tolist(), 0
        for i = 2, steps do
            local month = i % 12 + 1
            local miss = y[i] - level - season[month]
            squares = squares + miss * miss
            level, season[month] = level + p.gain * miss, season[month] + p.season_gain * miss
        end
        return squares
    end
    return nd.minimize, misfit, { gain = nd.probability(0.5), season_gain = nd.probability(0.1) }
end

function M.egarch(steps)
    local r = returns(steps)
    local function loglik(p)
        local log_variance, sum = 0, 0
        for i = 1, steps do
            local z = (r[i] - p.mu) * math.exp(-log_variance / 2)
            sum = sum + log_variance + z * z
            log_variance = p.omega + p.alpha * (math.abs(z) - 0.8) + p.gamma * z + p.beta * log_variance
        end
        return -sum / 2
    end
    return nd.mle, loglik, { mu = 0, omega = 0, alpha = 0.1, gamma = 0, beta = 0.9 }
end

--- GJR-GARCH, whose branch depends on a parameter.
function M.gjr(steps)
    local r = returns(steps)
    local function loglik(p)
        local variance, sum = 1, 0
        for i = 1, steps do
            local shock = r[i] - p.mu
            sum = sum + math.log(variance) + shock * shock / variance
            variance = p.omega + p.alpha * shock * shock + p.beta * variance
            if shock < 0 then variance = variance + p.gamma * shock * shock end
        end
        return -sum / 2
    end
    local start =
        { mu = 0, omega = nd.positive(0.1), alpha = nd.positive(0.1), gamma = 0.01, beta = nd.probability(0.8) }
    return nd.mle, loglik, start
end

--- A Kalman filter that skips the steps without an observation.
function M.missing(steps)
    local y, seen = noisy_walk(steps):tolist(), nd.rng(2):bernoulli(steps, 0.85):tolist()
    local function loglik(p)
        local level, variance, sum = 0, 10, 0
        for i = 1, steps do
            if seen[i] == 1 then
                local miss, spread = y[i] - level, variance + p.noise
                local gain = variance / spread
                sum = sum + math.log(spread) + miss * miss / spread
                level, variance = level + gain * miss, variance * (1 - gain)
            end
            variance = variance + p.drift
        end
        return -sum / 2
    end
    return nd.mle, loglik, { noise = nd.positive(2), drift = nd.positive(1) }
end

--- An epidemic, stepped by hand and observed at every hundredth step.
function M.runge_kutta(steps)
    local function infected(p)
        local function rates(s, i) return -p.contact * s * i, p.contact * s * i - p.recovery * i end
        local s, i, h, path = 0.99, 0.01, 100 / steps, {}
        for step = 1, steps do
            local s1, i1 = rates(s, i)
            local s2, i2 = rates(s + h / 2 * s1, i + h / 2 * i1)
            local s3, i3 = rates(s + h / 2 * s2, i + h / 2 * i2)
            local s4, i4 = rates(s + h * s3, i + h * i3)
            s, i = s + h / 6 * (s1 + 2 * s2 + 2 * s3 + s4), i + h / 6 * (i1 + 2 * i2 + 2 * i3 + i4)
            if step % 100 == 0 then path[#path + 1] = i end
        end
        return path
    end
    local observed = nd.rng(1):normal(steps // 100, infected { contact = 0.3, recovery = 0.1 }, 0.01)
    local function residuals(p) return infected(p) - observed end
    return nd.least_squares, residuals, { contact = nd.positive(0.4), recovery = nd.positive(0.15) }
end

--- A Kalman filter written with small matrices.
function M.matrix_kalman(steps)
    local y, T, Z = noisy_walk(steps):tolist(), nd.array { { 1, 1 }, { 0, 0.5 } }, nd.array { 1, 0 }
    local function loglik(p)
        local Q, state, P, sum = nd.diag { p.drift, 0.001 }, nd.zeros(2), 10 * nd.identity(2), 0
        for i = 1, steps do
            local PZ = nd.dot(P, Z)
            local miss, spread = y[i] - nd.dot(Z, state), nd.dot(Z, PZ) + p.noise
            sum = sum + math.log(spread) + miss * miss / spread
            state = nd.dot(T, state + PZ * (miss / spread))
            P = nd.dot(nd.dot(T, P - nd.dot(nd.columns(PZ), nd.transpose(PZ)) / spread), nd.transpose(T)) + Q
        end
        return -sum / 2
    end
    return nd.mle, loglik, { noise = nd.positive(2), drift = nd.positive(1) }
end

return M
