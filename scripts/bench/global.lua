-- Global searches on standard problems, beside SciPy's. Each seed also gives nadir another random start.
local bench, nd, problems = require "bench", require "nadir", require "global_problems"

local SEEDS = 5
-- A seed is solved if its value is within this of the least, or of that share of it.
local CLOSE = 1e-4

local function by_nadir(search)
    return function(problem)
        local outcomes, low, high = {}, table.unpack(problem.range)
        for seed = 1, SEEDS do
            local start = nd.bounded(nd.rng(seed):uniform(problem.size, low, high), low, high)
            local options = { search = search, seed = seed, workers = 1, quiet = true }
            local seconds, found = bench.best(1, nd.multistart, problem.f, start, options)
            outcomes[2 * seed - 1], outcomes[2 * seed] = seconds, found.best and found.best.value or math.huge
        end
        return outcomes
    end
end

local function by_scipy(method)
    return function(problem)
        local arguments = ("%s %s %d %.17g %.17g %d"):format(
            method,
            problem.name,
            problem.size,
            problem.range[1],
            problem.range[2],
            SEEDS
        )
        return { bench.python("SciPy", "scipy_global.py", arguments) }
    end
end

-- Each gives the seconds and the value of every seed, in turn.
local SEARCHES = {
    { name = "hopping", run = by_nadir("hopping") },
    { name = "evolution", run = by_nadir("evolution") },
    { name = "dual_annealing", run = by_scipy("dual_annealing") },
    { name = "differential_evolution", run = by_scipy("differential_evolution") },
}

local function summarise(problem, outcomes)
    local solved, times = 0, {}
    for seed = 1, SEEDS do
        local gap = outcomes[2 * seed] - problem.least
        times[seed] = outcomes[2 * seed - 1]
        solved = solved + (gap <= CLOSE * math.max(1, math.abs(problem.least)) and 1 or 0)
    end
    return solved, nd.median(times)
end

local rows, totals = { { "problem", "parameters" } }, { ("solved, of %d"):format(SEEDS * #problems), "" }
for _, problem in ipairs(problems) do
    local row = { problem.name, problem.size }
    for k, search in ipairs(SEARCHES) do
        local outcomes = search.run(problem)
        rows[1][2 + k], row[2 + k] = search.name, "-"
        if outcomes[1] then
            local solved, seconds = summarise(problem, outcomes)
            row[2 + k], totals[2 + k] =
                ("%d, %s"):format(solved, bench.time(seconds)), (totals[2 + k] or 0) + solved
        end
    end
    rows[#rows + 1] = row
end
rows[#rows + 1] = totals
bench.table(("Global search: the seeds solved, of %d, and the median time"):format(SEEDS), rows)
