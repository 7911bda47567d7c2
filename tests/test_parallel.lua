local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local function himmelblau(p) return (p[1] ^ 2 + p[2] - 11) ^ 2 + (p[1] + p[2] ^ 2 - 7) ^ 2 end

local function values_of(search)
    local values = {}
    for k, optimum in ipairs(search.optima) do
        values[k] = optimum.value
    end
    return values
end

TestMap = {}

function TestMap.test_order_streams_and_failures()
    local function task(item)
        assert(item ~= 3, "three")
        return { item, math.random(), nd.rng():normal(), nd.ones(2) * item }
    end
    local list = nd.linspace(1, 300, 300)
    local results, failures = nd.map(task, list, t.quiet { workers = 2, seed = 1 })
    lu.assertEquals(
        nd.to_json(nd.map(task, list, t.quiet { workers = 1, seed = 1 })[300]),
        nd.to_json(results[300])
    )
    close({ #results, results[7][4], #failures, failures[1].index }, { 300, { 7, 7 }, 1, 3 })
    lu.assertNotEquals(results[1][3], results[2][3])
    lu.assertStrContains(results[3].traceback, "test_parallel.lua:%d+: three\nstack traceback", true)
    lu.assertEquals(
        nd.map(function(a)
            return nd.map(function(b) return a * b end, { 1, 2 })
        end, { 3, 4 }),
        { { 3, 6 }, { 4, 8 } }
    )
end

local PRELUDE = [[
    local function pid() return io.popen("echo $PPID"):read("n") end
    local function signal(name, target) io.popen(("kill -%s %d"):format(name, target)):close() end
    local parent = pid()
]]

function TestMap.test_a_killed_workers_task_is_run_again_once()
    lu.assertEquals(
        t.script(PRELUDE .. [[
        local results = nd.map(function(item)
            if item == 2 and not io.open("marker") and io.open("marker", "w") or item == 4 then
                signal("KILL", pid())
            end
            return item
        end, { 1, 2, 3, 4, 5 }, { workers = 2, quiet = true })
        print(results[2], results[4].message, results[5])
    ]]),
        "2\tits worker died twice (signal 9)\t5\n"
    )
end

function TestMap.test_ctrl_c_returns_what_has_finished_and_leaves_no_child()
    for workers = 1, 2 do
        lu.assertEquals(
            t.script(PRELUDE .. ([[
            local results = nd.map(function(item)
                if item == 3 then os.execute("sleep 0.2") signal("INT", parent) end
                while item >= 3 do end
                return item
            end, { 1, 2, 3, 4, 5 }, { workers = %d, quiet = true })
            local children = io.popen("cat /proc/[0-9]*/stat 2>/dev/null"):read("a")
            local _, left = children:gsub("%%(nadir%%) . " .. parent .. " ", "")
            print(results[1], results[2], results[5].interrupted, left)
        ]]):format(workers)),
            "1\t2\ttrue\t0\n"
        )
    end
end

function TestMap.test_no_command_outlives_ctrl_c_or_a_kill()
    for _, name in ipairs { "INT", "KILL" } do
        local folder <close> = t.folder()
        folder:write("script.lua", PRELUDE .. ([[
            require("nadir").map(function(item)
                if item == 2 then os.execute("until [ -s sleeper ]; do sleep 0.01; done") signal("%s", parent) end
                os.execute("exec >/dev/null 2>&1; (sleep 30 & echo $! >>sleeper; wait); echo >survived")
            end, { 1, 2 }, { workers = 2, quiet = true })
        ]]):format(name))
        folder:run("script.lua")
        for sleeper in t.read(folder.path .. "/sleeper"):gmatch("%d+") do
            lu.assertNil((io.open("/proc/" .. sleeper .. "/stat")))
        end
        lu.assertNil((io.open(folder.path .. "/survived")))
    end
end

TestMultistart = {}

function TestMultistart.test_every_minimum_once_whatever_the_units()
    for _, unit in ipairs { 1, 1e-7, 1e7 } do
        local search = nd.multistart(
            function(p) return himmelblau { p[1] / unit, p[2] } end,
            { unit, 0 },
            { ranges = { { -5 * unit, 5 * unit }, { -5, 5 } } }
        )
        close(values_of(search), nd.zeros(4), 1e-20)
    end
    close(values_of(nd.multistart(himmelblau, { 0, 0 })), nd.zeros(4), 1e-20)
    local camel = nd.multistart(
        function(p) return (4 - 2.1 * p.x ^ 2 + p.x ^ 4 / 3) * p.x ^ 2 + p.x * p.y + (4 * p.y ^ 2 - 4) * p.y ^ 2 end,
        { x = 0, y = 0 },
        { ranges = { x = { -3, 3 }, y = { -2, 2 } } }
    )
    close(values_of(camel), { -1.0316285, -1.0316285, -0.2154638, -0.2154638, 2.1042503, 2.1042503 })
    close({ #camel.runs, camel.failed, camel.unseen, camel.runs[1].start }, { 100, 0, 42 / 9900, { x = 0, y = 0 } })
end

function TestMultistart.test_shekel_and_hartmann()
    local centres = nd.array {
        { 4, 4, 4, 4 },
        { 1, 1, 1, 1 },
        { 8, 8, 8, 8 },
        { 6, 6, 6, 6 },
        { 3, 7, 3, 7 },
        { 2, 9, 2, 9 },
        { 5, 5, 3, 3 },
        { 8, 1, 8, 1 },
        { 6, 2, 6, 2 },
        { 7, 3.6, 7, 3.6 },
    }
    local widths = nd.array { 1, 2, 2, 4, 4, 6, 3, 7, 5, 5 } / 10
    close(
        nd.multistart(
            function(x) return -nd.sum(1 / (nd.sum((centres - x) ^ 2, "rows") + widths)) end,
            nd.bounded(nd.ones(4), 0, 10)
        ).best.value,
        -10.53641
    )
    local A = nd.array {
        { 10, 3, 17, 3.5, 1.7, 8 },
        { 0.05, 10, 17, 0.1, 8, 14 },
        { 3, 3.5, 1.7, 10, 17, 8 },
        { 17, 8, 0.05, 10, 0.1, 14 },
    }
    local P = 1e-4
        * nd.array {
            { 1312, 1696, 5569, 124, 8283, 5886 },
            { 2329, 4135, 8307, 3736, 1004, 9991 },
            { 2348, 1451, 3522, 2883, 3047, 6650 },
            { 4047, 8828, 8732, 5743, 1091, 381 },
        }
    close(
        nd.multistart(
            function(x) return -nd.dot({ 1, 1.2, 3, 3.2 }, nd.exp(-nd.sum(A * (x - P) ^ 2, "rows"))) end,
            nd.zeros(6),
            { ranges = { 0, 1 } }
        ).best.value,
        -3.322368
    )
end

function TestMultistart.test_real_fits_from_poor_starts()
    local waiting, d = t.example_data("faithful").waiting, t.example_data("puromycin")
    local mixture = nd.multistart(
        function(p)
            return nd.log(
                p.w * nd.exp(nd.logpdf.normal(waiting, p.mu[1], p.sd[1]))
                    + (1 - p.w) * nd.exp(nd.logpdf.normal(waiting, p.mu[2], p.sd[2]))
            )
        end,
        { w = nd.probability(0.5), mu = { 60, 60 }, sd = nd.positive { 9, 9 } },
        t.quiet { solver = nd.mle, ranges = { mu = { 20, 120 }, sd = { 0.01, 30 } } }
    )
    close({ mixture.best.loglik, mixture.optima[2].loglik }, { -1034.00174983, -1034.00174983 }, 1e-10)
    local kinetics = nd.multistart(
        function(p) return p.Vm * d.conc / (p.K + d.conc) - d.rate end,
        { Vm = 1, K = 1 },
        { solver = nd.least_squares }
    )
    close(
        { kinetics.best.x, kinetics.best:profile("K").lower },
        { { Vm = 212.6837431, K = 0.06412128168 }, 0.0469203420436 }
    )
end

function TestMultistart.test_ridges_roots_and_runs_that_go_lower()
    lu.assertEquals(
        #nd.multistart(
            function(p) return (p[1] * p[2] - 2) ^ 2 + (p[3] ^ 2 - 1) ^ 2 end,
            { 1, 1, 1 },
            { starts = 30 }
        ).optima,
        2
    )
    lu.assertEquals(
        #nd.multistart(function(x) return x ^ 3 - x end, 0.1, { solver = nd.root, ranges = { -2, 2 } }).optima,
        3
    )
    local cubic = nd.multistart(
        function(x) return x ^ 3 - 3 * x end,
        0,
        t.quiet { starts = { 2, -5 }, method = "bfgs" }
    )
    close({ cubic.best.x, cubic.best.hits, cubic.failed, cubic.lower.index }, { 1, 2, 1, 3 })
    lu.assertStrContains(tostring(cubic), "run 3 reached the better value")
    lu.assertNil(nd.multistart(function(x) return x end, 0, t.quiet { starts = 3 }).best)
    refuses("would ignore", nd.multistart, himmelblau, { 0, 0 }, { memory = 3 })
    refuses("did you mean `ranges`", nd.multistart, himmelblau, { 0, 0 }, { range = {} })
end

function TestMultistart.test_starts_fill_any_dimension_and_can_stop_early()
    local search = nd.multistart(
        function(x) return nd.sum(x ^ 2) end,
        nd.zeros(60),
        { starts = 11, ranges = { 0, 10 } }
    )
    for i = 1, 60 do
        local cells = nd.zeros(10)
        for k = 2, 11 do
            cells[math.ceil(search.runs[k].start[i])] = 1
        end
        lu.assertEquals(nd.sum(cells), 10)
    end
    -- With four optima, 20 / (n (n - 1)) first falls to 0.01 at n = 46.
    lu.assertEquals(#nd.multistart(himmelblau, { 0, 0 }, { starts = 5000, unseen = 0.01, workers = 2 }).runs, 46)
end

-- The minima of -cos(2π (x - origin) / period) are the origin plus whole periods.
function TestMultistart.test_optima_far_from_zero_stay_apart()
    for _, case in ipairs { { 2459000, 1 }, { 2459000, 50 }, { 1.7e9, 3600 } } do
        local origin, period = case[1], case[2]
        local function phase(x) return 2 * math.pi * (x - origin) / period end
        local starts = { origin / 2 // period * period + origin % period + 0.1 * period }
        for k = 0, 11 do
            starts[#starts + 1] = origin + period * (k // 3 + 0.04 * (k % 3) - 0.05)
        end
        for solver, f in pairs {
            [nd.minimize] = function(x) return -math.cos(phase(x)) end,
            [nd.maximize] = function(x) return 1e3 + math.cos(phase(x)) end,
            [nd.root] = function(x) return math.sin(phase(x)) end,
        } do
            local search = nd.multistart(f, starts[1], t.quiet { starts = starts, solver = solver })
            local reached, count = {}, 0
            for _, run in ipairs(search.runs) do
                local half_periods = run.converged and math.floor(phase(run.x) / math.pi + 0.5)
                if half_periods and not reached[half_periods] then
                    reached[half_periods], count = run.optimum, count + 1
                end
                lu.assertEquals(run.optimum, reached[half_periods])
            end
            lu.assertEquals(#search.optima, count)
            lu.assertTrue(count >= 3)
        end
    end
end

function TestMultistart.test_one_optimum_stays_one_however_flat_or_rounded()
    for _, case in ipairs {
        { function(x) return (x - 2459000) ^ 2 + 1 end, 2459001 },
        { function(x) return x ^ 2 - 2 * x + 1 end, 3 },
        { function(x) return (x - 1) ^ 4 end, 3 },
        { function(x) return math.abs(x - 1) end, 3 },
        { function(x) return x ^ 2 - 2 * x + 1 end, 3, nd.root },
        { t.rosenbrock, { -1.2, 1 } },
    } do
        lu.assertEquals(#nd.multistart(case[1], case[2], t.quiet { starts = 30, solver = case[3] }).optima, 1)
    end
end

function TestMultistart.test_the_nearest_point_is_found_among_few()
    local rng, points, asked = nd.rng(1), {}, 0
    local index = require "nadir.parallel.neighbours"(nd.ones(2))
    for k = 1, 2000 do
        points[k] = nd.array { k, rng:uniform() }
        index:add(points[k], k)
    end
    for _ = 1, 100 do
        local k = rng:integer(nil, 2000)
        local point = points[k] + rng:uniform(2, -0.4, 0.4)
        local found = index:nearest(point, nd.ones(2) * 1e4, function(other)
            asked = asked + 1
            return nd.max(nd.abs(points[other] - point))
        end)
        lu.assertEquals(found, k)
    end
    lu.assertTrue(asked < 1000)
    refuses("too many", nd.multistart, nd.sum, nd.ones(100000), { starts = 1e6 })
end

TestBootstrap = {}

function TestBootstrap.test_the_error_of_a_mean()
    local values = nd.rng(1):exponential(200)
    local se = nd.sd(values) / math.sqrt(200)
    local twice =
        { v = nd.concat(values, values), id = nd.concat(nd.linspace(1, 200, 200), nd.linspace(1, 200, 200)) // 0.5 }
    local function mean(d) return { m = nd.mean(d.v) } end
    local plain = nd.bootstrap(values, nd.mean, { replicates = 4000 })
    close({ plain.se, plain.upper - plain.lower, #plain.replicates }, { se, 2 * 1.96 * se, 4000 }, 0.05)
    close(nd.bootstrap(twice, mean, { replicates = 2000, cluster = "id" }).se.m, se, 0.05)
    close(
        nd.bootstrap(
            values,
            nd.mean,
            { replicates = 2000, simulate = function(rng) return rng:normal(200, 0, 3) end }
        ).se,
        3 / math.sqrt(200),
        0.05
    )
end

-- To second order, BCa moves both limits of a mean by se × skewness × (2z² + 1) / (6 √n),
-- where the percentile limits have z² - 1.
function TestBootstrap.test_bca_corrects_for_skewness()
    local values = nd.rng(2):lognormal(60)
    local spread = math.sqrt(nd.mean((values - nd.mean(values)) ^ 2))
    local shift = spread / 60 * nd.mean((values - nd.mean(values)) ^ 3) / spread ^ 3 * (1.96 ^ 2 + 2) / 6
    local plain = nd.bootstrap(values, nd.mean, { replicates = 20000 })
    local bca = nd.bootstrap(values, nd.mean, { replicates = 20000, method = "bca" })
    close((bca.lower + bca.upper - plain.lower - plain.upper) / 2, shift, 0.3)
end

function TestBootstrap.test_failed_replicates_are_counted()
    local d = { x = nd.array { 1, 2, 3, 4, 5, 6, 7, 8 }, y = nd.array { 0, 0, 1, 0, 1, 0, 1, 1 } }
    local answer = nd.bootstrap(d, function(s)
        return nd.mle(function(p) return nd.logpdf.bernoulli_logit(s.y, p.a + p.b * s.x) end, { a = 0, b = 0 })
    end, t.quiet { replicates = 40 })
    lu.assertTrue(answer.failed > 0 and answer.failed + #answer.replicates == 40)
    lu.assertStrContains(tostring(answer), answer.failed .. " failed")
end

function TestBootstrap.test_ignoring_the_resample_is_pointed_out()
    lu.assertStrContains(
        tostring(nd.bootstrap({ 1, 2 }, function() return 1 end, t.quiet())),
        "every replicate is the same"
    )
end
