-- Basin hopping and differential evolution. The least values follow from the formulas.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local SEARCHES = { "hopping", "evolution" }
-- Rastrigin's function of one variable is this at the minimum next to its least.
local NEXT_LEAST = 0.99495905709329

local function rastrigin(x) return nd.sum((x - 1.2) ^ 2 + 10 - 10 * nd.cos(2 * math.pi * (x - 1.2))) end

--- Few runs, in this process, unless the options say otherwise.
local function search_by(search, f, start, given)
    local options = { search = search, starts = 3, workers = 1, quiet = true }
    for name, value in pairs(given or {}) do
        options[name] = value
    end
    return nd.multistart(f, start, options)
end

local function each_search(f, start, options, check)
    for _, search in ipairs(SEARCHES) do
        check(search_by(search, f, start, options))
    end
end

local function reaches(value)
    return function(found) lu.assertAlmostEquals(found.best.value, value, 1e-8) end
end

TestGlobal = {}

function TestGlobal.test_the_least_of_very_many_minima()
    for seed, search in ipairs(SEARCHES) do
        local found =
            nd.multistart(rastrigin, nd.ones(10) * 4, { search = search, ranges = { -5, 5 }, seed = seed })
        close(found.best.x, nd.ones(10) * 1.2, 1e-8)
        lu.assertTrue(found.best.hits >= 4 and #found.runs >= 8 and found.runs[1].descents > 400)
        lu.assertStrContains(tostring(found), "of further runs")
    end
    local turn = select(2, nd.eigen { { 2, 1, 0 }, { 1, 3, 1 }, { 0, 1, 7 } })
    each_search(function(x) return rastrigin(nd.dot(turn, x)) end, nd.ones(3) * 4, {}, reaches(0))
end

function TestGlobal.test_the_same_on_any_workers_and_from_a_checkpoint()
    local folder <close> = t.folder()
    local function seeded(x)
        math.randomseed(1)
        return rastrigin(x)
    end
    local answers = {}
    for _, search in ipairs(SEARCHES) do
        for _, patience in ipairs { 5, 6 } do
            local function runs(options)
                options.patience = patience
                return nd.to_json(search_by(search, seeded, nd.ones(6) * 4, options).runs)
            end
            local plain, path = runs {}, folder.path .. "/saved"
            lu.assertEquals(runs { workers = 3, checkpoint = path }, plain)
            local saved = t.read(path)
            lu.assertEquals({ runs { checkpoint = path }, t.read(path) }, { plain, saved })
            lu.assertNotEquals(runs { seed = 1 }, plain)
            lu.assertNil(answers[plain])
            answers[plain] = true
        end
    end
end

function TestGlobal.test_no_call_leaves_a_domain()
    local start = {
        low = nd.bounded(3, 2, 5),
        size = nd.positive(4),
        share = nd.probability(0.9),
        mix = nd.simplex { 0.5, 0.5 },
        order = nd.ordered { 3, 4 },
        S = nd.covariance { { 1, 0 }, { 0, 1 } },
        held = nd.fixed(7),
    }
    local function f(p)
        assert(p.low >= 2 and p.low <= 5 and p.size > 0 and p.share > 0 and p.share < 1 and p.held == 7)
        assert(p.order[1] <= p.order[2] and math.abs(p.mix[1] + p.mix[2] - 1) < 1e-12 and p.S[1][1] > 0)
        return rastrigin(nd.array { p.low, p.size, 4 * p.share, 4 * p.mix[1], p.order[1], p.order[2] - 1 })
            + nd.sum((p.S - nd.array { { 2, 1 }, { 1, 3 } }) ^ 2)
    end
    each_search(f, start, { starts = 2, patience = 150 }, function(found)
        reaches(NEXT_LEAST)(found)
        lu.assertNil(found.runs[1].first_error)
    end)
end

function TestGlobal.test_ranges_hold_the_search_but_not_its_finish()
    local function schwefel(x) return -x * math.sin(math.sqrt(math.abs(x))) end
    each_search(
        schwefel,
        -480,
        { ranges = { -500, 500 } },
        function(found) close(found.best.x, 420.968746, 1e-6) end
    )
    each_search(rastrigin, nd.ones(2) * 4, { ranges = { 1.21, 5 } }, reaches(0))
end

function TestGlobal.test_constraints()
    local function above(x) return nd.at_least(x[1], 2) end
    local function sphere(x) return nd.exactly(nd.sum(x ^ 2), 3 * 1.2 ^ 2) end
    each_search(rastrigin, nd.ones(3) * 4, { ranges = { -5, 5 }, subject_to = above }, reaches(NEXT_LEAST))
    each_search(rastrigin, nd.ones(3) * 4, { ranges = { -5, 5 }, subject_to = sphere }, reaches(0))
    for _, search in ipairs { "sample", "hopping" } do
        local options = { subject_to = function(x) return nd.at_most(x ^ 2, -1) end, starts = 2 }
        local found = search_by(search, math.cos, 1, options)
        lu.assertEquals(tostring(found):match("\n(.*)"), "2 runs did not converge: 2 infeasible.")
    end
end

function TestGlobal.test_regions_without_a_value()
    local function undefined(x) return rastrigin(x) + 0 * nd.sum(nd.sqrt(x)) end
    each_search(undefined, -nd.ones(2), { ranges = { -5, 5 } }, reaches(0))
    local function raising(x) return x[1] < 0 and error("negative") or rastrigin(x) end
    each_search(raising, nd.ones(2) * 4, { ranges = { -5, 5 }, patience = 80 }, function(found)
        reaches(0)(found)
        lu.assertStrMatches(tostring(found), ".*met an error.*negative.*")
    end)
end

function TestGlobal.test_an_optimum_beside_a_bottomless_pit()
    local function pit(x) return rastrigin(x) + nd.where(nd.less(x, -3), -100 * x ^ 2, 0) end
    each_search(pit, 4, { ranges = { -5, 5 } }, function(found)
        reaches(0)(found)
        lu.assertTrue(found.lower.value < -900 and not found.lower.converged)
    end)
    local found = search_by("hopping", function(p) return p.s + math.cos(p.a) end, { s = nd.positive(1), a = 1 })
    lu.assertEquals(found.runs[1].status, "no_finite_optimum")
end

function TestGlobal.test_every_solver()
    local function negative(x) return -rastrigin(x) end
    local function wave(x) return math.sin(3 * x) + x / 5 - 2.5 end
    each_search(negative, nd.ones(2) * 4, { solver = nd.maximize, ranges = { -5, 5 } }, reaches(0))
    each_search(negative, nd.ones(2) * 4, { solver = nd.mle, ranges = { -5, 5 } }, reaches(0))
    each_search(wave, -9, { solver = nd.root, ranges = { -10, 10 } }, reaches(0))
    each_search(wave, -9, { solver = nd.least_squares, ranges = { -10, 10 } }, reaches(0))
    each_search(rastrigin, 4, { differentiation = "finite-difference", patience = 40 }, reaches(0))
end

function TestGlobal.test_curves()
    local folder <close> = t.folder()
    local function wave(x, p) return p.a * nd.sin(p.w * x) end
    local x, start = nd.rng(1):uniform(30, 0, 5), { a = 1, w = 1 }
    for _, search in ipairs { "sample", table.unpack(SEARCHES) } do
        for _, w in ipairs { 7, 17 } do
            local options = t.quiet { search = search, ranges = { w = { 0, 20 } }, sigma = 0.1, workers = 1 }
            options.starts, options.checkpoint = search == "sample" and 40 or 2, folder.path .. "/saved"
            local best = nd.multistart(wave, x, wave(x, { a = 2, w = w }), start, options).best
            close({ best.x.a, best.x.w, best.chi2.df, best:predict(1).value }, { 2, w, 28, 2 * math.sin(w) }, 1e-8)
        end
    end
    refuses("(model, x, y, start, options)", nd.multistart, wave, start, { solver = nd.curve_fit, x = x })
    refuses("no other solver", nd.multistart, wave, x, x, start, { solver = nd.mle })
end

function TestGlobal.test_ctrl_c_keeps_the_finished_runs()
    local output = t.script [[
        local nd, process = require "nadir", io.popen("echo $PPID"):read("n")
        os.execute(("(sleep 0.3; kill -INT %d) &"):format(process))
        local options = { search = "hopping", starts = 10000, ranges = { 0, 6 }, workers = 1 }
        local found = nd.multistart(math.cos, 1, options)
        print(found.best.value, found.runs[10000].status)
    ]]
    lu.assertEquals(output, "-1.0\tinterrupted\n")
end

function TestGlobal.test_limits_and_refusals()
    each_search(
        rastrigin,
        nd.ones(10) * 4,
        { max_evaluations = 200 },
        function(found) lu.assertTrue(found.runs[1].evaluations > 200 and found.runs[1].evaluations <= 400) end
    )
    refuses('"hopping" or "evolution"', nd.multistart, rastrigin, 1, { search = "annealing" })
    refuses("`patience` is for", nd.multistart, rastrigin, 1, { patience = 5 })
    refuses("`population` is for", nd.multistart, rastrigin, 1, { search = "hopping", population = 5 })
    refuses("from 4", nd.multistart, rastrigin, 1, { search = "evolution", population = 3 })
end
