-- Time and memory of a logistic regression on eight predictors, as the rows grow. NADIR_BENCH_LARGE=1 adds 30 million.
local bench = require "bench"

local rows, before = { { "rows", "time", "ratio", "memory over data" } }, nil
for k, count in ipairs { 30000, 300000, 3000000, os.getenv("NADIR_BENCH_LARGE") and 30000000 or nil } do
    local seconds, peak = bench.alone(
        [[local models, rng, d = require "models", nd.rng(1), {}
        local X, beta = models.predictors(rng, %d)
        d.X, d.yes = X, rng:bernoulli(#X, nd.sigmoid(nd.dot(X, beta)))
        collectgarbage()
        local before = bench.peak_memory(true)
        print(bench.best(3, models.logistic, d), bench.peak_memory() - before)]],
        count
    )
    rows[k + 1] = {
        count,
        bench.time(seconds),
        bench.ratio(seconds, before),
        bench.ratio(peak and peak + 72 * count, 72 * count),
    }
    before = seconds
end
bench.table("Growth", rows)

-- The least that one pass could take: reading the data once, and one exp and one log for each row.
local models, nd = require "models", require "nadir"
local d = models.simulate(3000000)
local cached = nd.ones(4096)
local function each_row(f)
    return bench.best(5, function()
        for _ = 1, 100 do
            f(cached)
        end
    end) / 100 / #cached
end
local session <close> = require("nadir.result").origin(models.logistic(d)).task:open()
session:value()
session:record()
local function pass()
    session:move(nd.rng(math.random(1 << 30)):normal(8) / 4)
    session:gradient()
end
local function nanoseconds(seconds) return ("%.2f ns"):format(1e9 * seconds) end
bench.table("For each row of the logistic model", {
    { "value and gradient, replayed on all threads", nanoseconds(bench.best(10, pass) / #d.yes) },
    { "summing its data, on all threads", nanoseconds(bench.best(10, nd.sum, nd.columns(d.X, d.yes)) / #d.yes) },
    { "one exp and one log, on one thread", nanoseconds(each_row(nd.exp) + each_row(nd.log)) },
})
