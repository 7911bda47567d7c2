-- The time of a whole fit of a plain recursion, counted in calls of its function on plain numbers.
local bench, series = require "bench", require "series"

local STEPS = 15000

local rows = { { "model", "whole fit", "one plain call", "fit, in calls" } }
for k, name in ipairs(series.names) do
    local solve, f, start = series[name](STEPS)
    collectgarbage()
    local whole, fit = bench.best(5, solve, f, start)
    assert(fit.converged, tostring(fit))
    local call = bench.best(10, f, fit.x)
    rows[k + 1] = { name, bench.time(whole), bench.time(call), ("%.0f"):format(whole / call) }
end
bench.table(("Plain recursions, %d steps"):format(STEPS), rows)
