-- Time and memory as problems grow tenfold. NADIR_BENCH_LARGE=1 adds 30 million rows to the logistic regression.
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
bench.table("Growth of a logistic regression", rows)

--- `problem` is code that takes a size, and gives a solver and its arguments. Memory is what the first fit adds.
local function tenfold(title, unit, problem, sizes)
    local lines, last_seconds, last_bytes = { { unit, "time", "ratio", "peak memory", "ratio" } }, nil, nil
    for k, size in ipairs(sizes) do
        local seconds, bytes = bench.alone(
            [[local solve, f, start = %s(%d)
            collectgarbage()
            local before = bench.peak_memory(true)
            assert(solve(f, start).converged)
            local peak = bench.peak_memory()
            print(bench.best(3, solve, f, start), peak - before)]],
            problem,
            size
        )
        lines[k + 1] = {
            size,
            bench.time(seconds),
            bench.ratio(seconds, last_seconds),
            bytes and ("%.1f MB"):format(bytes / 1e6) or "-",
            bench.ratio(bytes, last_bytes),
        }
        last_seconds, last_bytes = seconds, bytes
    end
    bench.table(title, lines)
end

tenfold("Growth of a recursion, EGARCH", "steps", 'require("series").egarch', { 15000, 150000, 1500000 })
tenfold("Growth of a banded problem", "unknowns", 'require("banded")', { 3000, 30000, 300000 })
tenfold("Growth of a hanging chain", "links", 'require("chain")', { 500, 5000, 50000 })
tenfold("Growth of stochastic volatility", "states", 'require("volatility")', { 1000, 10000, 100000 })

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
    { "", "time" },
    { "value and gradient, replayed on all threads", nanoseconds(bench.best(10, pass) / #d.yes) },
    { "summing its data, on all threads", nanoseconds(bench.best(10, nd.sum, nd.columns(d.X, d.yes)) / #d.yes) },
    { "one exp and one log, on one thread", nanoseconds(each_row(nd.exp) + each_row(nd.log)) },
})
