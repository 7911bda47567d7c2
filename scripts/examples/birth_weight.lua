-- What goes with a low birth weight? A logistic regression on 189 births.
local nd = require "nadir"

local d = nd.read_csv((arg[0]:match("^.*/") or "") .. "data/birthwt.csv")
local X = nd.design(d, { "age", "lwt", "smoke", "ht" })

local function loglik(p) return nd.logpdf.bernoulli_logit(d.low, nd.dot(X, p.beta)) end

local fit = nd.mle(loglik, { beta = nd.zeros(X.columns) }, { labels = { beta = X.names } })
print(fit)
print()
print(fit:crosscheck())

return fit
