-- Stochastic volatility: the log variance of each return is a mean plus a latent, stationary AR(1).
-- Gives a solver, its arguments and the returns.
local nd = require "nadir"

return function(days)
    local rng = nd.rng(1)
    local states = nd.scan(function(h, z) return 0.96 * h + 0.25 * z, h end, 0, rng:normal(days))
    local returns = rng:normal(days) * nd.exp((states - 0.5) / 2)
    local before = nd.linspace(1, days - 1, days - 1)
    local after = before + 1

    local function joint(p)
        return nd.logpdf.normal(p.h[1], 0, p.sd / nd.sqrt(1 - p.phi ^ 2))
            + nd.sum(nd.logpdf.normal(p.h[after], p.phi * p.h[before], p.sd))
            + nd.sum(nd.logpdf.normal(returns, 0, nd.exp((p.mu + p.h) / 2)))
    end

    local start = { mu = 0, phi = nd.probability(0.9), sd = nd.positive(0.5), h = nd.random(nd.zeros(days)) }
    return nd.mle, joint, start, returns
end
