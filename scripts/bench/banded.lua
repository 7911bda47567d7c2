-- A smooth, positive curve with an unknown for each noisy point. A penalty on its bends makes the Hessian banded.
local nd = require "nadir"

local STIFFNESS = 10

return function(unknowns)
    local y = nd.rng(1):normal(unknowns, nd.exp(nd.sin(nd.linspace(1, unknowns, unknowns) / 50)), 0.1)
    local inner = nd.linspace(2, unknowns - 1, unknowns - 2)
    local function residuals(x)
        return nd.concat(nd.exp(x) - y, STIFFNESS * (x[inner - 1] - 2 * x[inner] + x[inner + 1]))
    end
    return nd.least_squares, residuals, nd.zeros(unknowns)
end
