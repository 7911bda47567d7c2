-- Fits with a root or an integral for each row, against the same fits in closed form.
local bench, nd = require "bench", require "nadir"

local ROWS, RUNS = 10000, 10
local rng = nd.rng(1)
local x = rng:uniform(ROWS, 0.1, 10)

local MODELS = {
    {
        name = "a root: binding at equilibrium",
        truth = { 3, 0.5, 2 },
        closed = function(_, p)
            local sum = x + p[1] + p[2]
            return p[3] * (sum - nd.sqrt(sum ^ 2 - 4 * x * p[1])) / 2
        end,
        inner = function(_, p)
            local function excess(bound) return (x - bound) * (p[1] - bound) - p[2] * bound end
            return p[3] * nd.root_between(excess, 0, nd.min(x, p[1])).x
        end,
    },
    {
        name = "an integral: a cumulative hazard",
        truth = { 3, 0.5, 2 },
        closed = function(_, p) return p[1] * x - p[3] * nd.expm1(-p[2] * x) / p[2] end,
        inner = function(_, p)
            return nd.integrate(function(t) return p[1] + p[3] * nd.exp(-p[2] * t) end, 0, x)
        end,
    },
}

local rows = { { "for each of 10,000 rows", "solved", "in closed form", "times as long" } }
for _, model in ipairs(MODELS) do
    local y = rng:normal(ROWS, model.closed(x, model.truth), 0.05)
    local function fit(curve) assert(nd.curve_fit(curve, x, y, nd.positive { 2, 1, 1 }).converged) end
    local inner, closed = bench.best(RUNS, fit, model.inner), bench.best(RUNS, fit, model.closed)
    rows[#rows + 1] = { model.name, bench.time(inner), bench.time(closed), bench.ratio(inner, closed) }
end
bench.table("Inner solves", rows)
