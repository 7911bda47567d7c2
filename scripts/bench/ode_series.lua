-- A kind of model: ten noisy series of one ODE, each fitted by least squares.
local nd = require "nadir"

--- `solve(p, times)` gives a list of states, whose errors are `sd`.
return function(name, solve, times, sd, truth, start)
    local function scaled(p)
        local states = solve(p, times)
        for i, state in ipairs(states) do
            states[i] = state / sd[i]
        end
        return nd.concat(table.unpack(states))
    end
    local rng, series, observed, units = nd.rng(1), {}, {}, {}
    for i, size in ipairs(sd) do
        units[i] = size * nd.ones(#times)
    end
    for k = 1, 10 do
        series[k] = scaled(truth) + rng:normal(#sd * #times)
        observed[k] = series[k] * nd.concat(table.unpack(units))
    end
    local function fit(keep)
        for _, y in ipairs(series) do
            keep(nd.least_squares(function(p) return scaled(p) - y end, nd.positive(start)))
        end
    end
    return {
        data = { times = times, sd = nd.array(sd), y = nd.concat(table.unpack(observed)) },
        peers = { "deSolve" },
        tolerance = 1e-5,
        { name = name, fit = fit },
    }
end
