-- Optima under constraints, against answers worked by hand.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local exactly, at_most, at_least, bounded = nd.exactly, nd.at_most, nd.at_least, nd.bounded
local HUGE = math.huge

local function minimize(f, start, subject_to, options)
    options = t.quiet(options)
    options.subject_to = subject_to
    return nd.minimize(f, start, options)
end

local function squares(x) return x[1] ^ 2 + x[2] ^ 2 end
local function total(x) return x[1] + x[2] end
local function second(x) return x[2] end
local function from_ones(x) return (x[1] - 1) ^ 2 + (x[2] - 1) ^ 2 end

-- The objective, the start, the constraints and the least value.
local PROBLEMS = {
    vertex_with_spare_sides = {
        function(x) return -total(x) end,
        { 0, 0 },
        function(x) return at_most(x, 1), at_most(total(x), 2), at_most(x[1] + 2 * x[2], 3), at_least(x, 0) end,
        -2,
    },
    beales_cycle = {
        function(x) return nd.dot({ -0.75, 150, -0.02, 6 }, x) end,
        bounded({ 0, 0, 0, 0 }, 0, HUGE),
        function(x)
            return at_most(
                nd.dot({ { 0.25, -60, -0.04, 9 }, { 0.5, -90, -0.02, 3 }, { 0, 0, 1, 0 } }, x),
                { 0, 0, 1 }
            )
        end,
        -0.05,
    },
    repeated = {
        squares,
        { 5, 0 },
        function(x) return exactly(x, { 1, 2 }), exactly(total(x), 3), exactly(x[1] * x[2], 2) end,
        5,
    },
    equality_in_two_halves = {
        squares,
        { 5, 0 },
        function(x) return at_least(total(x), 2), at_most(total(x), 2) end,
        2,
    },
    start_at_the_maximum = { total, { 1, 1 }, function(x) return exactly(squares(x), 2) end, -2 },
    over_the_fold = { second, { 0, 1 }, function(x) return exactly(squares(x), 1) end, -1 },
    start_without_a_slope = { total, { 0, 0 }, function(x) return exactly(squares(x), 2) end, -2 },
    start_where_branches_cross = { from_ones, { 0, 0 }, function(x) return exactly(x[1] * x[2], 0) end, 1 },
    saddle_on_an_idle_wall = {
        function(x) return x[1] ^ 2 - x[2] ^ 2 end,
        { 0, 0 },
        function(x) return at_least(x[2], 0), at_most(x[2], 1) end,
        -1,
    },
    -- Wächter and Biegler's trap for interior-point methods.
    jam = {
        function(x) return x[1] end,
        { -2, bounded(3, 0, HUGE), bounded(1, 0, HUGE) },
        function(x) return exactly(x[1] ^ 2 - x[2], 1), exactly(x[1] - x[3], 2) end,
        2,
    },
    undefined_at_the_start = {
        function(x) return nd.sum(x * nd.log(x)) end,
        nd.array { -1, 2, 3, 1 },
        function(x) return exactly(nd.sum(x), 1), at_least(x, 0) end,
        -math.log(4),
    },
    undefined_beyond_the_answer = {
        function(x) return (x[1] - x[2]) ^ 1.5 + ((x[1] + 1) ^ 2 + (x[2] - 1) ^ 2) / 2 end,
        { 3, 1 },
        function(x) return at_least(x[1], x[2]) end,
        1,
    },
    diamond = {
        function(x) return nd.sum((x - nd.array { 2, 2, 1 }) ^ 2) end,
        nd.zeros(3),
        function(x) return at_most(nd.sum(nd.abs(x)), 1) end,
        5.5,
    },
    branch = {
        squares,
        { -3, 5 },
        function(x) return at_least(x[1] > 0 and total(x) or 3 * x[1] + x[2], 1) end,
        0.5,
    },
    sizes_far_apart = {
        function(x) return (x[1] * 1e9) ^ 2 + (x[2] / 1e9) ^ 2 end,
        { 3e-9, 5e9 },
        function(x) return at_least(x[1] * x[2], 1) end,
        2,
    },
    simplex = {
        function(w) return nd.dot(w, w) end,
        nd.simplex { 0.2, 0.3, 0.5 },
        function(w) return at_least(w[1], 0.5) end,
        0.375,
    },
    infinite_limit = { from_ones, { 0, 0 }, function(x) return at_most(x, { 0, HUGE }) end, 1 },
    all_fixed = { squares, nd.fixed { 1, 2 }, function(x) return at_most(total(x), 3) end, 5 },
    none = { function(x) return from_ones(x) + 1 end, { 0, 0 }, function() return {} end, 1 },
}

TestConstraints = {}

function TestConstraints.test_known_optima()
    for name, problem in pairs(PROBLEMS) do
        for _, way in ipairs { "automatic", "finite-difference" } do
            local result = minimize(problem[1], problem[2], problem[3], { differentiation = way })
            lu.assertEquals(result.status, "converged", name .. ", " .. way)
            t.close({ [name] = result.value }, { [name] = problem[4] })
        end
    end
end

--- A convex problem is built around a chosen answer and multipliers, and then put in random units.
function TestConstraints.test_planted_answers_in_any_units()
    for seed = 1, 40 do
        local rng = nd.rng(seed)
        local n = 2 + seed % 7
        local answer, sizes, unit = rng:normal(n), 10 ^ rng:uniform(n, -4, 4), 10 ^ rng:uniform(1, -6, 6)[1]
        local count = 2 * n
        local slopes, units = nd.reshape(rng:normal(count * n), count, n), 10 ^ rng:uniform(count, -6, 6)
        local binds = nd.less(nd.linspace(1, count, count), 1 + seed % n)
        local multipliers, room = binds * rng:uniform(count, 0.1, 2), (1 - binds) * rng:uniform(count, 0.1, 2)
        local tilt = nd.dot(nd.transpose(slopes), multipliers)
        local result = minimize(
            function(x) return unit * nd.sum(nd.cosh(x / sizes - answer) - tilt * x / sizes) end,
            sizes * rng:normal(n, 0, 3),
            function(x)
                local move = x / sizes - answer
                return at_most(units * (nd.dot(slopes, move) + nd.sum(move ^ 2) / 4), units * room)
            end
        )
        lu.assertEquals(result.status, "converged", seed)
        local found = result.constraints[1]
        t.close(result.x / sizes + 10, answer + 10, 1e-7)
        t.close(1 - found.multiplier * units / unit, 1 + multipliers, 1e-5)
        for i = 1, count do
            lu.assertEquals(found.active[i], binds[i] == 1)
        end
    end
end

function TestConstraints.test_multipliers_are_the_slopes_of_the_optimum_in_b()
    for solver, sign in pairs { [nd.minimize] = 1, [nd.maximize] = -1 } do
        local result = solver(function(x) return sign * (squares(x) + x[3] ^ 2) end, { 9, 9, 9 }, {
            subject_to = function(x)
                return {
                    floor = at_least(x[1], 2),
                    more = { at_most(x[2], -3), exactly(x[3], 4), far = at_most(x[1], 7) },
                }
            end,
        })
        local c = result.constraints
        t.close(
            { c.floor.multiplier, c.more[1].multiplier, c.more[2].multiplier },
            { 4 * sign, -6 * sign, 8 * sign }
        )
        lu.assertEquals({ c.more.far.multiplier, c.more.far.active, c.floor.active }, { 0, false, true })
        t.close(c.more.far.value, -5)
        lu.assertEquals(nd.from_json(nd.to_json(result)).constraints, c)
        lu.assertStrContains(tostring(result), "3 of 4 constraints active.*floor.*more%[1%].*more%[2%]", true)
    end
end

--- At the tip of a diamond, the optimum's value is (2 - b)² + (1 / 2)².
function TestConstraints.test_no_multiplier_comes_from_one_side_of_a_kink()
    for _, start in ipairs { { 0, 0 }, { 0.1, 3 }, { 5, -1 } } do
        local result = minimize(
            function(x) return (x[1] - 2) ^ 2 + (x[2] - 0.5) ^ 2 end,
            start,
            function(x) return at_most(math.abs(x[1]) + math.abs(x[2]), 1) end
        )
        t.converged(result, { 1, 0 }, { absolute = 1e-7 })
        local multiplier = result.constraints[1].multiplier
        lu.assertTrue(multiplier ~= multiplier or math.abs(multiplier + 2) < 1e-4)
    end
end

function TestConstraints.test_conflicts_are_named()
    local discs = minimize(
        total,
        { 0.5, 0.5 },
        function(x)
            return {
                left = at_most(squares(x), 1),
                right = at_most((x[1] - 3) ^ 2 + x[2] ^ 2, 1),
                idle = at_most(x[2], 7),
            }
        end
    )
    lu.assertEquals(discs.status, "infeasible")
    lu.assertStrContains(discs.message, "no point near here meets the constraints left and right together")
    local box = minimize(
        total,
        bounded({ 0.5, 0.5 }, 0, 1),
        function(x) return { area = exactly(x[1] * x[2], 2) } end
    )
    lu.assertStrContains(box.message, "the constraint area within the bounds of x[1] and x[2]")
    lu.assertEquals(
        minimize(squares, { nd.fixed(3), 1 }, function(x) return at_most(x[1], 2) end).status,
        "infeasible"
    )
    lu.assertEquals(
        minimize(squares, nd.fixed { 3, 1 }, function(x) return at_most(x[1], 2) end).status,
        "infeasible"
    )
end

function TestConstraints.test_a_minimum_without_curvature()
    local result = minimize(second, { 1, 2 }, function(x) return at_least(x[2], x[1] ^ 4) end)
    t.converged(result, { 0, 0 }, { absolute = 1e-7 })
end

function TestConstraints.test_no_optimum_is_no_success()
    local function status(start, subject_to, way)
        return minimize(second, start, subject_to, { differentiation = way }).status
    end
    local function hyperbola(x) return at_least(x[1] * x[2], 1), at_least(x[1], 0) end
    lu.assertEquals(status({ 0, 0 }, function(x) return exactly(x[2], x[1] ^ 3) end), "diverged")
    lu.assertEquals(status({ 1, 2 }, function(x) return exactly(x[2], nd.exp(-x[1])) end), "no_finite_optimum")
    lu.assertEquals(
        status({ -1, -2 }, function(x) return exactly(x[1] - x[2], 1), at_least(x[1] * x[2], 1) end),
        "diverged"
    )
    lu.assertEquals(status({ 1, 2 }, hyperbola), "no_finite_optimum")
    lu.assertEquals(status({ 1, 2 }, hyperbola, "finite-difference"), "no_finite_optimum")
    -- Along the rim this is y⁴ / 4, which the root of the rim's rounding hides.
    local rim = minimize(
        function(x) return nd.sqrt(1 - squares(x)) + (x[1] - 1) ^ 2 end,
        { 0.1, 0.1 },
        function(x) return at_most(squares(x), 1) end
    )
    lu.assertTrue(not rim.converged or math.abs(rim.x[2]) < 1e-5)
end

--- Costs of 1 to 4 leave many assignments of ten jobs tied, and each is a degenerate vertex.
function TestConstraints.test_a_degenerate_linear_programme()
    local costs = nd.max(1 + nd.floor(4 * nd.reshape(nd.rng(1):uniform(100), 10, 10)) * (1 - nd.identity(10)), 1)
    local result = minimize(
        function(X) return nd.sum(costs * X) end,
        bounded(nd.zeros(10, 10), 0, HUGE),
        function(X) return exactly(nd.sum(X, "rows"), 1), exactly(nd.sum(X, "columns"), 1) end
    )
    t.converged(result)
    t.close(result.value, 10)
end

--- From these starts, the angles of Hock and Schittkowski's problem 56 run off, or end where their sines are level.
function TestConstraints.test_degenerate_ends_are_no_success()
    local function boxed(x)
        local shares = nd.sin(x[{ 4, 5, 6, 7 }]) ^ 2
        return exactly(x[{ 1, 2, 3 }], 4.2 * shares[{ 1, 2, 3 }]),
            exactly(x[1] + 2 * x[2] + 2 * x[3], 7.2 * shares[4])
    end
    for _, start in ipairs { { 2, 3, 5, 0, 0, 0, 4 }, { 1, 2, 1, 4, 4, 0, 0 }, { 4, 0, 2, 3, 5, 0, 0 } } do
        local result = minimize(function(x) return -x[1] * x[2] * x[3] end, nd.array(start), boxed)
        lu.assertTrue(not result.converged or math.abs(result.value + 3.456) < 1e-6)
    end
end

--- Bryson and Denham's problem has the least value 4, on an arc where the limit barely presses.
function TestConstraints.test_optimal_control()
    local n = 400
    local now, later = nd.linspace(1, n, n), nd.linspace(2, n + 1, n)
    local start = { push = nd.zeros(n), place = nd.zeros(n + 1), speed = nd.zeros(n + 1) }
    local result = minimize(function(p) return nd.mean(p.push ^ 2) / 2 end, start, function(p)
        local x, v = p.place, p.speed
        return {
            exactly(x[later] - x[now], (v[now] + v[later]) / (2 * n)),
            exactly(v[later] - v[now], p.push / n),
            exactly({ x[1], v[1], x[n + 1], v[n + 1] }, { 0, 1, 0, -1 }),
            at_most(x, 1 / 9),
        }
    end)
    t.converged(result)
    t.close(result.value, 4, 1e-4)
end

--- Four charges on a sphere form a tetrahedron, which can turn.
function TestConstraints.test_optima_that_are_not_unique()
    local function energy(p)
        local sum = 0
        for i = 2, 4 do
            for j = 1, i - 1 do
                sum = sum + nd.sum((p[i] - p[j]) ^ 2) ^ -0.5
            end
        end
        return sum
    end
    local charges = minimize(
        energy,
        nd.reshape(nd.rng(1):normal(12), 4, 3),
        function(p) return exactly(nd.sum(p ^ 2, "rows"), 1) end
    )
    t.converged(charges)
    t.close(charges.value, 6 / math.sqrt(8 / 3))
    lu.assertEquals(t.codes(charges), { "not_identified" })
    local any = minimize(function() return 0 end, { 1, 2 }, function(x) return exactly(squares(x), 1) end)
    t.converged(any)
    t.close(squares(any.x), 1)
end

function TestConstraints.test_large_sparse_problems()
    local n = 4000
    local y, lower, upper = nd.linspace(1, 0, n) + 2, nd.linspace(1, n - 1, n - 1), nd.linspace(2, n, n - 1)
    local function distance(x) return nd.sum((x - y) ^ 2) end
    local function rising(x) return at_most(x[lower], x[upper]) end
    t.converged(minimize(distance, nd.zeros(n), rising), nd.zeros(n) + 2.5)
    local function sphere(x) return exactly(nd.sum(x ^ 2), 1) end
    t.converged(minimize(distance, nd.zeros(n), sphere), y / math.sqrt(nd.sum(y ^ 2)))
    local farthest = minimize(distance, -y / math.sqrt(nd.sum(y ^ 2)), sphere)
    lu.assertTrue(not farthest.converged or farthest.x[1] > 0)
    local steps = minimize(
        distance,
        nd.zeros(n),
        function(x) return rising(x), at_least(x[1], 1), at_most(x[n], 0) end
    )
    lu.assertEquals(steps.status, "infeasible")
    t.refuses(
        "with sparse Hessians",
        minimize,
        distance,
        nd.zeros(n),
        function(x) return exactly(nd.sum(x) ^ 2, 1) end
    )
end

function TestConstraints.test_a_recording_that_lost_a_dependence_is_dropped()
    local result = minimize(
        squares,
        { 3, 3 },
        function(x) return at_least(x[1] + (type(x[2]) == "number" and x[2] or 3), 2), at_most(x[1], 1e9) end
    )
    t.converged(result, { 1, 1 })
    lu.assertEquals(t.codes(result), { "finite_differences" })
end

function TestConstraints.test_supplied_gradients_and_data()
    local result = minimize(squares, { 3, 0 }, function(x, data) return at_least(x[1] * x[2], data.least) end, {
        gradient = function(x) return { 2 * x[1], 2 * x[2] } end,
        data = { least = 4 },
    })
    t.converged(result, { 2, 2 })
end

function TestConstraints.test_limits_hold()
    local function circle(x) return exactly(squares(x), 2) end
    for most = 1, 120, 7 do
        local result = minimize(total, { 3, 1 }, circle, { max_evaluations = most })
        lu.assertTrue(result.evaluations <= most and (result.converged or result.status == "max_evaluations"))
        t.close(result.value, total(result.x))
    end
    lu.assertEquals(minimize(total, { 3, 1 }, circle, { max_iterations = 2 }).status, "max_iterations")
    lu.assertEquals(minimize(total, { 3, 1 }, circle, { callback = function() return true end }).status, "stopped")
end

function TestConstraints.test_mistakes()
    local function refuses(text, subject_to, options)
        t.refuses(text, minimize, squares, { 1, 2 }, subject_to, options)
    end
    local function line(x) return exactly(total(x), 1) end
    refuses("does not say how far it is from holding", function(x) return x[1] <= 1 end)
    refuses("as budget", function(x) return { budget = x[1] - 1 } end)
    refuses("is `return` missing?", function() end)
    refuses("the right side must be a number", function(x) return at_most(x[1]) end)
    refuses("give two constraints", function(x) return at_most(0, x[1], 1) end)
    refuses("a function of the parameters", { exactly(1, 1) })
    refuses("the same kinds and number", function(x) return { line(x), x[1] < 0.9 and at_most(x[1], 5) or nil } end)
    refuses("the same kinds and number", function(x) return x[1] < 0.9 and at_least(x[1], 0.9) or {} end)
    refuses("of its own", function(x) return x[1] < 0.9 and error("of its own") or line(x) end)
    refuses('method "bfgs" cannot keep to `subject_to`', line, { method = "bfgs" })
    refuses("is for problems with `subject_to`", nil, { method = "interior-point" })
    local undefined = minimize(squares, { -1, 2 }, function(x) return { product = at_least(nd.log(x[1]), 0) } end)
    lu.assertStrContains(undefined.message, "the constraint product is not finite at the start")
end

function TestConstraints.test_second_opinions_keep_to_them()
    local function ring(x) return exactly(squares(x), 1) end
    local function tilted(x) return x[1] * x[2] + 0.1 * total(x) + 2 * x[1] ^ 2 * x[2] ^ 2 end
    lu.assertTrue(minimize(total, { 1, 3 }, ring):crosscheck().agrees)
    lu.assertFalse(minimize(total, { 1, 3 }, ring, { max_iterations = 1 }):crosscheck().agrees)
    local search = nd.multistart(tilted, { 1, 1 }, { subject_to = ring, starts = 20, workers = 1 })
    lu.assertTrue(#search.optima > 1 and not search.lower)
    for _, optimum in ipairs(search.optima) do
        t.close(squares(optimum.x), 1)
    end
end

function TestConstraints.test_a_constrained_solve_inside_a_model()
    local function nearest(a)
        return minimize(function(x) return (x - a) ^ 2 end, 0, function(x) return at_most(x, a / 2) end).x
    end
    t.converged(nd.minimize(function(a) return (nearest(a) - 3) ^ 2 end, 1, t.quiet()), 6)
end
