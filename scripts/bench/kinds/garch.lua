-- GARCH(1,1) on 20,000 returns, as a plain loop and by nd.scan.
local nd = require "nadir"

local function simulate(variance, z)
    local shock = math.sqrt(variance) * z
    return 0.05 + 0.1 * shock ^ 2 + 0.85 * variance, 0.03 + shock
end

local r = nd.scan(simulate, 1, nd.rng(1):normal(20000))
local returns, first = r:tolist(), nd.sd(r) ^ 2

local function by_loop(p)
    local mu, omega, alpha, beta = p.mu, p.omega, p.alpha, p.beta
    local v, sum = first, 0
    for i = 1, #returns do
        local square = (returns[i] - mu) ^ 2
        sum = sum + math.log(v) + square / v
        v = omega + alpha * square + beta * v
    end
    return -0.5 * (sum + #returns * math.log(2 * math.pi))
end

local function by_scan(p)
    local shocks = r - p.mu
    local variances = nd.scan(function(v, e) return p.omega + p.alpha * e ^ 2 + p.beta * v, v end, first, shocks)
    return nd.logpdf.normal(shocks, 0, nd.sqrt(variances))
end

local start = { mu = 0, omega = nd.positive(0.1), alpha = nd.probability(0.05), beta = nd.probability(0.8) }

return {
    data = { r = r },
    peers = { "JAX", "TMB" },
    { name = "GARCH, a plain loop", fit = function(keep) keep(nd.mle(by_loop, start)) end },
    { name = "GARCH, by scan", fit = function(keep) keep(nd.mle(by_scan, start)) end },
}
