local solve, joint, start, returns = require "volatility"(5000)

return {
    data = { r = returns },
    peers = { "TMB" },
    { name = "stochastic volatility", fit = function(keep) keep(solve(joint, start)) end },
}
