-- Eight models on seeded synthetic data, as a user would write them. peers/ has the same models.
local nd = require "nadir"

local M = {}

local BETA, GROUPS, CLASSES = { 0.5, 0.4, -0.3, 0.2, 0.1, -0.2, 0.3, -0.1 }, 100, 4

function M.predictors(rng, rows)
    local X = nd.reshape(rng:normal(8 * rows, 0, 0.7), rows, 8) + nd.columns(rng:normal(rows, 0, 0.7))
    return nd.where(nd.transpose { 1, 0, 0, 0, 0, 0, 0, 0 }, 1, X), BETA
end

function M.simulate(rows)
    local rng, d = nd.rng(1), {}
    d.X = M.predictors(rng, rows)
    local eta = nd.dot(d.X, BETA)
    local life, censor = rng:weibull(rows, 1.5, nd.exp(eta)), rng:exponential(rows, 0.25)
    d.yes = rng:bernoulli(rows, nd.sigmoid(eta))
    d.mix = nd.where(rng:bernoulli(rows, 0.35), rng:normal(rows, -1, 0.7), rng:normal(rows, 1.5, 1.1))
    d.log_life, d.event = nd.log(nd.min(life, censor) + 1e-4), nd.less(life, censor)
    d.count = rng:negative_binomial(rows, 2, nd.exp(eta))
    d.heavy = eta + rng:student_t(rows, 4)
    d.class = nd.min(nd.floor(CLASSES * nd.sigmoid(eta + rng:logistic(rows))) + 1, CLASSES)
    d.group = rng:integer(rows, GROUPS)
    d.x = d.X:column(2)
    d.visits = rng:poisson(rows, nd.exp(rng:normal(GROUPS, 0, 0.5)[d.group] + 0.3 * d.x))
    d.t = nd.linspace(0, 10, rows)
    d.signal = 3 * nd.exp(-0.6 * d.t) + 2 * nd.exp(-((d.t - 5) / 0.8) ^ 2) + 0.5 + rng:normal(rows, 0, 0.1)
    return d
end

M.names = { "logistic", "mixture", "weibull", "negbin", "softmax", "student", "groups", "curve" }

function M.logistic(d)
    return nd.mle(function(p)
        local eta = nd.dot(d.X, p.beta)
        return d.yes * eta - nd.softplus(eta)
    end, { beta = nd.zeros(8) })
end

function M.mixture(d)
    return nd.mle(function(p)
        local u, v = (d.mix - p.m1) / p.s1, (d.mix - p.m2) / p.s2
        return nd.log(p.w / p.s1 * nd.exp(-0.5 * u ^ 2) + (1 - p.w) / p.s2 * nd.exp(-0.5 * v ^ 2))
    end, { m1 = -2, m2 = 2, s1 = nd.positive(1), s2 = nd.positive(1), w = nd.probability(0.5) })
end

function M.weibull(d)
    return nd.mle(function(p)
        local z = p.shape * (d.log_life - nd.dot(d.X, p.beta))
        return d.event * (nd.log(p.shape) + z) - nd.exp(z)
    end, { beta = nd.zeros(8), shape = nd.positive(1) })
end

function M.negbin(d)
    return nd.mle(function(p)
        local eta, y, s = nd.dot(d.X, p.beta), d.count, p.size
        return s * nd.log(s) - nd.lgamma(s) + nd.lgamma(y + s) + y * eta - (s + y) * nd.log(s + nd.exp(eta))
    end, { beta = nd.zeros(8), size = nd.positive(1) })
end

function M.softmax(d)
    return nd.mle(function(W)
        local scores = nd.dot(d.X, nd.columns(0, W))
        return nd.pick(scores, d.class) - nd.logsumexp(scores, "rows")
    end, nd.zeros(8, CLASSES - 1))
end

function M.student(d)
    return nd.mle(
        function(p) return nd.logpdf.student_t(d.heavy, p.df, nd.dot(d.X, p.beta), p.scale) end,
        { beta = nd.zeros(8), df = nd.positive(1), scale = nd.positive(1) }
    )
end

function M.groups(d)
    return nd.mle(function(p)
        local eta = p.effect[d.group] + p.slope * d.x
        return d.visits * eta - nd.exp(eta)
    end, { effect = nd.zeros(GROUPS), slope = 0 })
end

function M.curve(d)
    return nd.curve_fit(
        function(t, p) return p[1] * nd.exp(-p[2] * t) + p[3] * nd.exp(-((t - p[4]) / p[5]) ^ 2) + p[6] end,
        d.t,
        d.signal,
        { 1, 1, 1, 4.5, 1, 0 }
    )
end

return M
