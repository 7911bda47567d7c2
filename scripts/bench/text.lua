-- Conditional exponential models of two classes on synthetic sparse data of text-like sizes. For the count of
-- iterations, a run stops once the value changes by under 1e-7 of itself. NADIR_BENCH_LARGE=1 adds the largest size.
local bench, nd = require "bench", require "nadir"

local SIZES = {
    { rows = 29602, features = 246, per_row = 25 },
    { rows = 42509, features = 135182, per_row = 90 },
    { rows = 24044, features = 198467, per_row = 16 },
    os.getenv("NADIR_BENCH_LARGE") and { rows = 8625782, features = 264142, per_row = 6 } or nil,
}
local MOST_ASCENT_SECONDS = 20

--- Features follow Zipf's law, as words do.
local function simulate(size)
    local rng, count = nd.rng(1), size.rows * size.per_row
    local rows = nd.floor(nd.linspace(0.5, count - 0.5, count) / size.per_row) + 1
    local columns = nd.floor((size.features + 1) ^ rng:uniform(count))
    local X = nd.sparse(rows, columns, nd.ones(count), size.rows, size.features)
    local y = rng:bernoulli(size.rows, nd.sigmoid(nd.dot(X, rng:normal(size.features, 0, 2 / size.per_row ^ 0.5))))
    bench.export { columns = columns, y = y }
    return X, y
end

local function until_steady()
    local last = math.huge
    return function(row)
        local change = math.abs(row.value - last)
        last = row.value
        return change < 1e-7 * math.abs(row.value)
    end
end

local study = { { "", "L-BFGS iterations", "gradient ascent", "whole verified solve", "peak memory" } }
local race = { { "", "nadir", "scikit-learn", "ratio" } }
for k, size in ipairs(SIZES) do
    local X, y = simulate(size)
    local function fit(options)
        options.quiet = true
        return nd.maximize(function(w)
            local score = nd.dot(X, w)
            return nd.sum(y * score - nd.softplus(score)) - 0.5 * nd.sum(w ^ 2)
        end, nd.zeros(size.features), options)
    end
    local name, times = ("%d x %d"):format(size.rows, size.features), size.rows > 1e6 and 1 or 3
    local lbfgs = fit { method = "lbfgs", callback = until_steady() }
    local ascent = fit { method = "gradient-descent", callback = until_steady(), max_time = MOST_ASCENT_SECONDS }
    local whole, verified = bench.best(1, fit, {})
    assert(verified.converged, verified.message)
    local ascent_steps = (ascent.status == "max_time" and "over " or "") .. ascent.iterations
    study[k + 1] =
        { name, lbfgs.iterations, ascent_steps, bench.time(whole), ("%.2f GB"):format(bench.peak_memory() / 1e9) }

    local theirs, goal = bench.python("scikit-learn", "sklearn_fit.py", ("%d %d"):format(size.features, times))
    local function reached(row) return row.value >= (goal or lbfgs.value) end
    local ours = bench.best(times, fit, { callback = reached })
    race[k + 1] = { name, bench.time(ours), bench.time(theirs), bench.ratio(theirs, ours) }
end
bench.table("Text scale, synthetic data", study)
bench.table("The same, to the value at which scikit-learn stops", race)
