-- The mean and log σ of a normal sample by maximum likelihood, beside their closed forms.
local nd = require "nadir"

local sample = nd.rng(1):normal(200, 10, 3)

local function loglik(p) return nd.logpdf.normal(sample, p.mean, nd.exp(p.log_sigma)) end
local fit = nd.mle(loglik, { mean = 0, log_sigma = 0 })
print(fit)

local mean = nd.mean(sample)
local log_sigma = math.log(nd.mean((sample - mean) ^ 2)) / 2
print(("\nclosed forms: mean %.6g, log_sigma %.6g"):format(mean, log_sigma))

return { fit = fit, mean = mean, log_sigma = log_sigma }
