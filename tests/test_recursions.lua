-- Plain recursive loops and nd.scan.
local hyperdual = require "support.hyperdual"
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged, refuses = t.close, t.converged, t.refuses

TestRecursions = {}

-- Finer than differences could give a Hessian.
local EXACT = 1e-11

local function has_exact_derivatives(f, point, source)
    local gradient, hessian = hyperdual.gradient_and_hessian(f, point)
    local function of_point(p) return f(p, math) end
    for _, pair in ipairs { { nd.gradient, gradient }, { nd.hessian, hessian } } do
        local expected = nd.array(pair[2])
        local error = nd.max(nd.abs(pair[1](of_point, point) - expected))
        lu.assertTrue(error <= EXACT * (1 + nd.max(nd.abs(expected))), source)
    end
end

--- Loops over three states, with lags, branches on the data, restarts, kinks and totals that later loops read.
local function random_program(rng)
    local function any(list) return list[math.ceil(rng:uniform() * #list)] end
    local function leaf()
        return any { "a", "b", "c", "a", "b", "p[1]", "p[2]", "p[3]", "x[i]", "p[1] * x[i]", "past[i - 2]", "0.5" }
    end
    local function formula(depth)
        if depth == 0 then return leaf() end
        local form = any {
            "(%s + %s)",
            "(%s - %s) / 2",
            "%s * m.sin(%s)",
            "%s / (2 + (%s) ^ 2)",
            "m.log(1 + m.exp(%s)) - %s",
            "m.abs(%s + 0.123) - %s",
            "m.max(%s, %s + 0.321)",
        }
        return ("(" .. form .. ")"):format(formula(depth - 1), formula(any { 0, depth - 1 }))
    end
    local function update()
        local state = any { "a", "b", "c" }
        local line = ("%s = 0.4 * %s + 0.1 * m.sin(%s)"):format(state, state, formula(2))
        return any({ "%s", "%s", "%s", "if x[i] > 0.5 then %s end", "if i %% 7 == 0 then %s end" }):format(line)
    end
    local lines = { "local x = ... return function(p, m)", "local a, b, c, sum, past = p[1], 0, 1, 0, { 0, p[2] }" }
    for _ = 1, any { 1, 1, 2 } do
        lines[#lines + 1] = "for i = 3, #x do a = 0.5 * a + 0.1 * p[3] * x[i]"
        for _ = 1, any { 1, 2, 4 } do
            lines[#lines + 1] = update()
        end
        lines[#lines + 1] = any { "", "", "if i % 90 == 0 then b = 0 end", "c = c + b / 100" }
        lines[#lines + 1] = ("past[i] = a sum = sum + (%s) ^ 2 end b = sum / #x"):format(formula(1))
    end
    return table.concat(lines, "\n") .. "\nreturn sum + a * b + past[100] end"
end

function TestRecursions.test_random_recursions_have_exact_derivatives()
    local rng = nd.rng(1)
    for _ = 1, tonumber(os.getenv("NADIR_FUZZ_TRIALS")) or 20 do
        local source = random_program(rng)
        local f = assert(load(source))(rng:normal(250):tolist())
        has_exact_derivatives(f, rng:uniform(3, -1, 1):tolist(), source)
    end
end

function TestRecursions.test_series_of_many_lengths()
    local x = nd.rng(2):normal(200):tolist()
    has_exact_derivatives(function(p, m)
        local sum = 0
        for length = 1, 200, 9 do
            local v = p[1] * length
            for i = 1, length do
                sum, v = sum + m.log(v) + x[i] ^ 2 / v, p[1] + p[2] * x[i] ^ 2 + p[3] * v
            end
        end
        return sum
    end, { 0.1, 0.2, 0.7 })
end

function TestRecursions.test_every_pair_of_operators_on_single_numbers()
    local shapes =
        { "(a %s b) %s c", "c %s (a %s b)", "(b %s a) %s c", "c %s (b %s a)", "(b %s c) %s a", "a %s (b %s c)" }
    for first in ("+-*/"):gmatch(".") do
        for second in ("+-*/"):gmatch(".") do
            for _, shape in ipairs(shapes) do
                local source = "local p, m = ... local b, c = p[2], p[3] local a = m.sin(p[1]) return a * (%s)"
                source = source:format(shape:format(first, second))
                has_exact_derivatives(assert(load(source)), { 0.3, 1.7, -0.6 }, source)
            end
        end
    end
end

local function switching_loglik(y, p, m)
    local first, second, sum = 0.5, 0.5, 0
    for i = 1, #y do
        local a, b = first * m.exp(-(y[i] - p[1]) ^ 2), second * m.exp(-(y[i] - p[2]) ^ 2)
        first, second, sum = (a * p[3] + b * p[4]) / (a + b), (a * p[5] + b * p[6]) / (a + b), sum + m.log(a + b)
    end
    return sum
end

function TestRecursions.test_a_long_filter_and_a_loop_that_its_start_does_not_show()
    local y = nd.rng(5):normal(1500):tolist()
    has_exact_derivatives(function(p, m)
        local s = switching_loglik(y, p, m) / #y
        for i = 1, 600 do
            s = 0.9 * s + m.sin(p[1] * s + y[i]) / 20
        end
        return s
    end, { -0.5, 0.5, 0.8, 0.3, 0.2, 0.7 })
end

-- The root of the first state has an infinite slope, but nothing moves that state. The other is Σ a^i.
function TestRecursions.test_an_infinite_slope_of_a_state_that_does_not_move()
    local n, a = 600, 0.99
    local i = nd.linspace(1, n, n)
    local function f(rate)
        local still, sum = 0 * rate, 0
        for _ = 1, n do
            still, sum = math.sqrt(still) * rate, (sum + 1 + math.sqrt(still)) * rate
        end
        return sum
    end
    close(nd.gradient(f, a), nd.sum(i * a ^ (i - 1)), EXACT)
end

-- The recursion is linear in its start and its drift, so least squares on its two responses is the answer.
function TestRecursions.test_a_list_of_states_is_fitted_with_its_errors()
    local rng, n = nd.rng(3), 2000
    local x = rng:normal(n):tolist()
    local function path(start, drift)
        local states, s = {}, start
        for i = 1, n do
            s = s * (i % 3 == 0 and 0.99 or 1) + drift * x[i]
            states[i] = s
        end
        return nd.array(states)
    end
    local y = path(5, 2) + rng:normal(n)
    local expected = nd.ols(nd.columns(path(1, 0), path(0, 1)), y)
    local fit = nd.least_squares(function(p) return path(p[1], p[2]) - y end, { 0, 0 })
    converged(fit, expected.x)
    close(fit.se, expected.se, 1e-8)
    lu.assertEquals(fit.differentiation, "automatic")
end

-- The last state is a weighted sum of |x - m|, which is least at the weighted median: exactly on a kink.
function TestRecursions.test_a_minimum_on_a_kink_inside_the_steps()
    local n, decay = 301, 0.999
    local x, order = nd.rng(4):normal(n):tolist(), {}
    for i = 1, n do
        order[i] = i
    end
    table.sort(order, function(i, j) return x[i] < x[j] end)
    local half, k = (1 - decay ^ n) / (1 - decay) / 2, 0
    repeat
        k = k + 1
        half = half - decay ^ (n - order[k])
    until half < 0
    local result = nd.minimize(function(p)
        local s = 1
        for i = 1, n do
            s = math.max(decay * s + x[i] - p[1], decay * s + p[1] - x[i])
        end
        return s + (p[2] - p[1]) ^ 2
    end, { 2, 0 })
    converged(result, { x[order[k]], x[order[k]] })
end

function TestRecursions.test_a_rounding_inside_the_steps_is_not_taken_for_a_flat_function()
    local function f(a)
        local s = a
        for _ = 1, 200 do
            s = 0.5 * s + nd.floor(1e9 * (a + 0 * s)) / 1e9
        end
        return s
    end
    close(nd.gradient(f, 0.3), 2, 1e-3)
end

TestScan = {}

function TestScan.test_outputs_and_the_last_state()
    local sums, last = nd.scan(function(s, x) return s + x, s end, 10, { 1, 2, 3 })
    close(sums, { 10, 11, 13 })
    lu.assertEquals(last, 16)
    local none, factorial = nd.scan(function(product, i) return product * i end, 1, 5)
    lu.assertNil(none)
    lu.assertEquals(factorial, 120)
    local empty, first = nd.scan(error, 7, 0)
    lu.assertEquals({ #empty, first }, { 0, 7 })
end

function TestScan.test_states_inputs_and_outputs_of_any_shape()
    local start = { total = 0, pair = nd.array { 0, 1 } }
    local out, last = nd.scan(function(s, row, record, weight)
        s.total = s.total + weight * (row[2] + record.z)
        s.pair[1], s.pair[2] = s.pair[2], s.pair[1] + s.pair[2]
        return s, s
    end, start, nd.array { { 1, 2 }, { 3, 4 }, { 5, 6 } }, { z = nd.array { 1, 0, 1 } }, { 1, 10, 100 })
    close(out.total, { 3, 43, 743 })
    close(out.pair, { { 1, 1, 2 }, { 1, 2, 3 } })
    close(last.pair, { 2, 3 })
    close(start, { total = 0, pair = { 0, 1 } })
    local squares = nd.scan(function(s, i) return s, nd.array { { i, 0 }, { i ^ 2, 1 } } end, 0, 3)
    close(squares[2][1], { 1, 4, 9 })
end

-- Σ a^i has the slope Σ i a^(i - 1).
function TestScan.test_derivatives_pass_through_the_state_and_the_inputs()
    local n, a = 500, 0.99
    local i = nd.linspace(1, n, n)
    local function by_state(rate)
        return nd.sum((nd.scan(function(s) return s * rate, s * rate end, 1, n)))
    end
    local function by_input(rate)
        return nd.sum((nd.scan(function(s, r) return s * r, s * r end, 1, rate * nd.ones(n))))
    end
    for _, f in ipairs { by_state, by_input } do
        close(nd.gradient(f, a), nd.sum(i * a ^ (i - 1)), EXACT)
        close(nd.hessian(f, a), nd.sum(i * (i - 1) * a ^ (i - 2)), EXACT)
    end
end

function TestScan.test_misuse_is_named()
    local function keep(s, x) return s, x end
    refuses("input 2 has 1 rows, but input 1 has 2", nd.scan, keep, 0, { 1, 2 }, { 1 })
    refuses("give the inputs or the number of steps", nd.scan, keep, 0)
    refuses("the number of steps", nd.scan, keep, 0, 2.5)
    refuses("input 1 must be a list or an array", nd.scan, keep, 0, "abc")
    refuses("step 1 returned no state", nd.scan, function() end, 0, 3)
    refuses("the output of step 2", nd.scan, keep, 0, { { 1, 2 }, { 1 } })
    refuses("the output of step 2", nd.scan, function(s, i) return s, i > 1 and i or nil end, 0, 2)
    refuses("an output must be", nd.scan, keep, 0, { "a" })
end

function TestScan.test_a_recursion_predicts_only_from_its_beginning()
    local function savings(years, rate)
        return (nd.scan(function(sum) return sum * (1 + rate), sum end, 100, years))
    end
    local fit = nd.curve_fit(savings, { 2001, 2002, 2003 }, { 100, 110, 121 }, 0)
    close(fit:predict({ 2001, 2002, 2003, 2004 }).value, { 100, 110, 121, 133.1 })
    refuses("depends on the others", fit.predict, fit, 2004)
end
