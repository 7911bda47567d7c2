-- Two workers against one, the cost of a task, and the memory of a multi-start.
local bench, nd = require "bench", require "nadir"

local TASKS = 20000

-- Few enough rows that one worker keeps to one thread.
local d = require("models").simulate(500)
local function refits(workers)
    return nd.bootstrap(
        { X = d.X, count = d.count },
        require("models").negbin,
        { replicates = 2000, workers = workers }
    )
end
local function starts(workers)
    return nd.multistart(
        function(p)
            return nd.log(
                p.w * nd.exp(nd.logpdf.normal(d.mix, p.m[1], p.s))
                    + (1 - p.w) * nd.exp(nd.logpdf.normal(d.mix, p.m[2], p.s))
            )
        end,
        { w = nd.probability(0.5), m = { -1, 1 }, s = nd.positive(1) },
        { solver = nd.mle, starts = 500, workers = workers, quiet = true }
    )
end

-- What the machine's two cores can do at best.
local function arithmetic(workers)
    return nd.map(function(sum)
        for i = 1, 1000000 do
            sum = sum + i * i
        end
        return sum
    end, nd.zeros(200), { workers = workers })
end

local rows = { { "", "1 worker", "2 workers", "ratio" } }
for k, case in ipairs {
    { "bootstrap, 2000 refits", refits },
    { "multi-start, 500 starts", starts },
    { "arithmetic alone, 200 tasks", arithmetic },
} do
    local one, two = math.huge, math.huge
    for _ = 1, 4 do
        one, two = math.min(one, (bench.best(1, case[2], 1))), math.min(two, (bench.best(1, case[2], 2)))
    end
    rows[k + 1] = { case[1], bench.time(one), bench.time(two), bench.ratio(one, two) }
end
local function empty(workers) return bench.best(3, nd.map, math.abs, nd.zeros(TASKS), { workers = workers }) / TASKS end
rows[#rows + 1] = { "an empty task", bench.time(empty(1)), bench.time(empty(2)) }
bench.table("Many fits", rows)

rows = { { "starts", "peak memory", "held by the result" } }
for k, count in ipairs { 2000, 20000 } do
    local peak, held = bench.alone(
        [[local before = bench.peak_memory(true)
        local search = nd.multistart(function(p) return (p[1] ^ 2 - 1) ^ 2 + p[2] ^ 2 end, { 2, 2 }, { starts = %d })
        collectgarbage()
        print(bench.peak_memory() - before, 1024 * collectgarbage("count"), #search.runs)]],
        count
    )
    rows[k + 1] = { count, ("%.1f MB"):format(peak / 1e6), ("%.1f MB"):format(held / 1e6) }
end
bench.table("Memory of a multi-start", rows)
