-- 50,000 Poisson counts, with crossed random intercepts for 1,000 subjects and 200 items.
local nd = require "nadir"

local ROWS, SUBJECTS, ITEMS = 50000, 1000, 200

local rng = nd.rng(1)
local X = nd.columns(1, rng:normal(ROWS), rng:normal(ROWS))
local subject, item = rng:integer(ROWS, SUBJECTS), rng:integer(ROWS, ITEMS)
local effects = 0.5 * rng:normal(SUBJECTS)[subject] + 0.3 * rng:normal(ITEMS)[item]
local y = rng:poisson(ROWS, nd.exp(nd.dot(X, { 0.5, 0.3, -0.2 }) + effects))

local function joint(p)
    return nd.sum(nd.logpdf.poisson_log(y, nd.dot(X, p.beta) + p.u[subject] + p.v[item]))
        + nd.sum(nd.logpdf.normal(p.u, 0, p.sd[1]))
        + nd.sum(nd.logpdf.normal(p.v, 0, p.sd[2]))
end

local start = {
    beta = nd.zeros(3),
    sd = nd.positive { 1, 1 },
    u = nd.random(nd.zeros(SUBJECTS)),
    v = nd.random(nd.zeros(ITEMS)),
}

return {
    data = { X = X, y = y, subject = subject, item = item },
    peers = { "TMB" },
    { name = "Poisson, crossed effects", fit = function(keep) keep(nd.mle(joint, start)) end },
}
