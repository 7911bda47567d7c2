-- Four-parameter dose-response curves of 24 points, fitted one after another.
local nd = require "nadir"

local CURVES = 2000

local function response(x, p) return p.bottom + (p.top - p.bottom) / (1 + nd.exp(p.hill * (p.middle - x))) end

local rng, curves = nd.rng(1), {}
local log_dose = nd.concat(nd.linspace(-5, 5, 12), nd.linspace(-5, 5, 12))
for k = 1, CURVES do
    local truth = {
        bottom = rng:uniform(nil, 0, 20),
        top = rng:uniform(nil, 80, 120),
        middle = rng:uniform(nil, -1.5, 1.5),
        hill = rng:uniform(nil, 0.7, 1.6),
    }
    curves[k] = rng:normal(#log_dose, response(log_dose, truth), 3)
end

local function fit_each(model, keep)
    for _, y in ipairs(curves) do
        keep(nd.curve_fit(model, log_dose, y, { bottom = nd.min(y), top = nd.max(y), middle = 0, hill = 1 }))
    end
end

return {
    data = { log_dose = log_dose, y = nd.concat(table.unpack(curves)) },
    peers = { "Ceres", "minpack.lm" },
    { name = "2,000 small fits", fit = function(keep) fit_each(response, keep) end },
    { name = "2,000 small fits, compiled", fit = function(keep) fit_each(nd.compile(response), keep) end },
}
