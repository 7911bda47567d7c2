-- Lotka and Volterra's prey and predators: four rates and both initial numbers.
local nd = require "nadir"

local function solve(p, times)
    local function rate(_, y) return { y[1] * (p[1] - p[2] * y[2]), y[2] * (p[3] * y[1] - p[4]) } end
    return nd.ode(rate, { p[5], p[6] }, 0, times)
end

local truth, start = { 0.55, 0.028, 0.024, 0.8, 33, 6 }, { 0.6, 0.025, 0.02, 0.7, 30, 5 }
return require "ode_series"("10 fits of an ODE", solve, nd.linspace(0.5, 30, 60), { 2, 1 }, truth, start)
