-- Robertson's stiff reactions, over nine decades of time.
local nd = require "nadir"

local function solve(k, times)
    local function rate(_, y)
        local slow, fast, back = k[1] * y[1], k[2] * y[2] ^ 2, k[3] * y[2] * y[3]
        return { back - slow, slow - fast - back, fast }
    end
    return nd.ode(rate, { 1, 0, 0 }, 0, times)
end

local times, sd = 10 ^ nd.linspace(-4, 5, 40), { 0.01, 5e-7, 0.01 }
return require "ode_series"("10 fits of a stiff ODE", solve, times, sd, { 0.04, 3e7, 1e4 }, { 0.1, 1e7, 3e3 })
