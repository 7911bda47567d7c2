-- Logistic regression on 300 dense, correlated columns.
local nd = require "nadir"

local ROWS, COLUMNS = 20000, 300

local rng = nd.rng(1)
local apart = nd.reshape(rng:normal(ROWS * (COLUMNS - 1)), ROWS, COLUMNS - 1)
local X = nd.columns(1, apart + nd.columns(rng:normal(ROWS, 0, 0.5)))
local y = rng:bernoulli(ROWS, nd.sigmoid(nd.dot(X, rng:normal(COLUMNS, 0, 0.1))))

local function loglik(beta) return nd.logpdf.bernoulli_logit(y, nd.dot(X, beta)) end

local start = nd.zeros(COLUMNS)

return {
    data = { X = X, y = y },
    peers = { "JAX", "glm.fit" },
    { name = "wide logistic", fit = function(keep) keep(nd.mle(loglik, start)) end },
}
