-- One logistic regression by every method, each confirmed by GSL.
local nd = require "nadir"

local d = nd.read_csv((arg[0]:match("^.*/") or "") .. "data/birthwt.csv")
local X = nd.standardize(nd.design(d, { "age", "lwt", "smoke" }))

local function loglik(beta) return nd.logpdf.bernoulli_logit(d.low, nd.dot(X, beta)) end

local METHODS = [[auto gradient-descent sgd adam cg-fr cg-pr bfgs lbfgs lbfgsb newton trust-region trust-region-cg
    nelder-mead gsl.bfgs2 gsl.conjugate_fr gsl.conjugate_pr gsl.steepest_descent gsl.nmsimplex2]]
local ROW = "%-21s %14s %10s %11s %8s  %-9s  %s"

local verdicts = {}
print(ROW:format("method", "log-likelihood", "iterations", "evaluations", "ms", "status", "GSL"))
for method in METHODS:gmatch("%S+") do
    local began = nd.clock()
    local fit = nd.mle(loglik, nd.zeros(X.columns), { method = method })
    local time = ("%.2f"):format(1000 * (nd.clock() - began))
    verdicts[method] = { fit.status, fit:crosscheck().verdict }
    print(
        ROW:format(
            method,
            ("%.8f"):format(fit.loglik),
            fit.iterations,
            fit.evaluations,
            time,
            table.unpack(verdicts[method])
        )
    )
end

return verdicts
