-- A Gaussian process in the plane, with a squared-exponential kernel.
local nd = require "nadir"

local POINTS = 500

local function squared_gaps(x)
    return nd.outer(x, x, function(a, b) return (a - b) ^ 2 end)
end

local rng, identity = nd.rng(1), nd.identity(POINTS)
local distance2 = squared_gaps(rng:uniform(POINTS, 0, 10)) + squared_gaps(rng:uniform(POINTS, 0, 10))

local function kernel(p) return p.amplitude ^ 2 * nd.exp(distance2 * (-0.5 / p.length ^ 2)) + p.noise ^ 2 * identity end

local y = rng:mvnormal(nil, 0, kernel { amplitude = 1.5, length = 1.3, noise = 0.3 })

local function loglik(p)
    local K = kernel(p)
    return -0.5 * (nd.logdet(K) + nd.dot(y, nd.linear_solve(K, y)) + POINTS * math.log(2 * math.pi))
end

local start = { amplitude = nd.positive(1), length = nd.positive(1), noise = nd.positive(0.5) }

return {
    data = { distance2 = distance2, y = y },
    peers = { "JAX" },
    { name = "Gaussian process", fit = function(keep) keep(nd.mle(loglik, start)) end },
}
