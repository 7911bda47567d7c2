-- A hanging chain: 1,998 variables and 1,000 equalities.
local solve, height, start, weights = require "chain"(1000)

return {
    data = { weights = weights },
    peers = { "Ipopt" },
    { name = "hanging chain, 1,000 equalities", fit = function(keep) keep(solve(height, start), false) end },
}
