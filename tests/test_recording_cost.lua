-- How often a function has to be recorded, where its rows branch or its data meet ==.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local core = require "nadir.core"

TestRecordingCost = {}

local ROWS = 200
local draws = nd.rng(3)
local x, noise = draws:uniform(ROWS, 0, 10), draws:normal(ROWS)

local function counted(f)
    local recordings = { count = 0 }
    return function(...)
        recordings.count = recordings.count + (select(2, core.in_solve()) and 1 or 0)
        return f(...)
    end,
        recordings
end

---A loop with an `if` is recorded a few times at most, and is solved about as quickly as with min and max.
local function compare(loop, by_if, by_kinks, start)
    local f, recordings = counted(function(p) return loop(p, by_if) end)
    local fit, twin = nd.mle(f, start), nd.mle(function(p) return loop(p, by_kinks) end, start)
    lu.assertEquals(fit.status, "converged")
    lu.assertTrue(recordings.count <= 4)
    t.close(fit.value, loop(fit.x, by_kinks), 1e-12)
    lu.assertTrue(fit.evaluations < 10 * twin.evaluations)
end

function TestRecordingCost.test_a_clamp_to_a_parameter_on_one_line()
    local y = nd.cumsum(noise) * 0.3 + nd.rng(1):student_t(ROWS, 3)
    local function filter(p, clamp)
        local level, sum = 0, 0
        for i = 1, ROWS do
            local e = y[i] - level
            sum = sum - e * e / 2
            level = level + p.a * clamp(e, p.c)
        end
        return sum
    end
    local start = { a = nd.probability(0.5), c = nd.positive(1) }
    compare(
        filter,
        function(e, c) return e > c and c or e < -c and -c or e end,
        function(e, c) return math.max(-c, math.min(c, e)) end,
        start
    )
end

function TestRecordingCost.test_slopes_that_are_parameters()
    for seed = 7, 9, 2 do
        local z = nd.rng(seed):normal(ROWS)
        local y = { z[1] }
        for i = 2, ROWS do
            y[i] = z[i] + (z[i - 1] > 0 and 0.6 or -0.3) * z[i - 1]
        end
        local function moving_average(p, carried)
            local e, sum = 0, 0
            for i = 1, ROWS do
                e = y[i] - carried(p, e) - p.m
                sum = sum - e * e / 2
            end
            return sum
        end
        compare(
            moving_average,
            function(p, e) return e > 0 and p.a * e or p.b * e end,
            function(p, e) return p.a * math.max(e, 0) + p.b * math.min(e, 0) end,
            { m = 0, a = 0, b = 0 }
        )
    end
end

function TestRecordingCost.test_a_plateau_that_most_rows_start_on()
    local y = 5 - 0.1 * nd.min(x - 6, 0) ^ 2 + 0.3 * noise
    local function squares(p, mean)
        local sum = 0
        for i = 1, ROWS do
            sum = sum - (y[i] - mean(p, x[i])) ^ 2
        end
        return sum
    end
    compare(
        squares,
        function(p, at) return at < p.k and p.top - p.c * (at - p.k) ^ 2 or p.top end,
        function(p, at) return p.top - p.c * math.min(at - p.k, 0) ^ 2 end,
        { top = 1, c = 1, k = 3 }
    )
end

function TestRecordingCost.test_branches_that_cannot_be_merged_are_named()
    local y, line = nd.max(1 + 0.5 * x + noise, 3), debug.getinfo(1, "l").currentline
    local function floored(m) return m < 3 and 3 or m end
    local fit = nd.mle(function(p)
        local sum = 0
        for _ = 1, 3 do
            for i = 1, ROWS do
                sum = sum - math.abs(y[i] - floored(p.a + p.b * x[i])) ^ 1.5
            end
        end
        return sum
    end, { a = -20, b = 5 }, { method = "bfgs", quiet = true })
    lu.assertStrContains(tostring(fit):gsub("%s+", " "), ("test_recording_cost.lua:%d, change"):format(line + 1))
end

function TestRecordingCost.test_a_compiled_function_remembers_inputs_that_fail()
    local f, recordings = counted(function(p, d)
        local sum = 0
        for i = 1, #d.time do
            sum = sum + (d.event[i] == 1 and math.log(p.rate) or 0) - p.rate * d.time[i]
        end
        return sum
    end)
    local compiled, fits = nd.compile(f), 30
    for seed = 1, fits do
        local rng = nd.rng(seed)
        local d = { time = rng:exponential(40, 1), event = rng:bernoulli(40, 0.7) }
        t.close(
            nd.mle(compiled, { rate = nd.positive(1) }, { data = d }).x.rate,
            nd.sum(d.event) / nd.sum(d.time),
            1e-6
        )
    end
    lu.assertTrue(recordings.count < fits + 10)
end
