-- nd.ode against closed forms, and matrix exponentials.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local exp, sin, cos = nd.exp, nd.sin, nd.cos
local TIMES = nd.array { 0.3, 1, 2.5, 4, 7 }

local function relatively(values, expected, tolerance, name)
    local worst = nd.max(nd.abs(values / expected - 1))
    lu.assertTrue(worst < tolerance, ("%s is off by %g"):format(name or "it", worst))
end

TestOde = {}

function TestOde.test_shapes()
    local function decay(_, y) return -y end
    local expected = exp(-TIMES)
    t.close(nd.ode(decay, 1, 0, 2), exp(-2))
    t.close(nd.ode(decay, nd.array { 1, 2 }, 0, TIMES)[2], 2 * expected)
    t.close(nd.ode(decay, nd.array { { 1, 2 }, { 3, 4 } }, 0, TIMES)[2][1], 3 * expected)
    t.close(nd.ode(function(_, y) return y[2], -y[1] end, { 0, 1 }, 0, TIMES), { sin(TIMES), cos(TIMES) })
    local function nested(_, y) return { a = -y.a, b = { c = { -y.b.c[1] } } } end
    t.close(nd.ode(nested, { a = 1, b = { c = { 5 } } }, 0, TIMES), { a = expected, b = { c = { 5 * expected } } })
    t.close(nd.ode(decay, 3, 1, { 1, 1 }), { 3, 3 })
    lu.assertEquals(#nd.ode(decay, 1, 0, {}), 0)
end

function TestOde.test_each_state_is_accurate_for_its_own_size()
    relatively(nd.ode(function(_, y) return -5 * y end, 1e-30, 0, TIMES), 1e-30 * exp(-5 * TIMES), 1e-6)
    local function chain(_, y)
        local rates = { -y[1] }
        for i = 2, 20 do
            rates[i] = y[i - 1] - y[i]
        end
        return rates
    end
    local y0 = nd.zeros(20):tolist()
    y0[1] = 1
    relatively(nd.ode(chain, y0, 0, TIMES)[20], exp(nd.logpdf.poisson(19, TIMES)), 1e-6)
end

function TestOde.test_a_state_made_of_rounding_holds_nothing_up()
    local function rate(_, y) return { a = -y.a, b = -y.b, gap = 3 * y.a - y.b } end
    local y = nd.ode(rate, { a = 0.1, b = 0.3, gap = 0 }, 0, TIMES, { max_steps = 200 })
    lu.assertTrue(nd.max(nd.abs(y.gap)) < 1e-14)
end

function TestOde.test_random_stiff_kinetics()
    local rng = nd.rng(1)
    for trial = 1, 30 do
        local n = 2 + trial % 5
        local flows = nd.reshape(10 ^ rng:uniform(n * n, -2, 5), n, n) * (1 - nd.identity(n))
        local A, y0 = flows - nd.diag(nd.sum(flows, "columns") + 0.1), rng:uniform(n)
        local time = 10 ^ rng:uniform(1, -3, 1)[1]
        local y = nd.ode(function(_, y) return nd.dot(A, y) end, y0, 0, time, { max_steps = 1000 })
        relatively(y, nd.dot(nd.expm(A * time), y0), 1e-6, "trial " .. trial)
    end
end

-- Prothero and Robinson's problem, whose stiffness comes and goes; by a recording, and by plain calls.
function TestOde.test_stiffness_that_changes()
    for _, read in ipairs { function(y) return y end, tonumber } do
        local function rate(time, y) return -1e7 * sin(time) ^ 8 * (read(y) - 2 - cos(time)) - sin(time) end
        relatively(nd.ode(rate, 3, 0, TIMES, { max_steps = 2000 }), 2 + cos(TIMES), 1e-6)
    end
end

function TestOde.test_diffusion_on_many_points()
    local n = 60
    local mode, up, down =
        sin(math.pi * nd.linspace(1, n, n) / (n + 1)), nd.linspace(3, n + 2, n), nd.linspace(1, n, n)
    local function solve(p)
        return nd.ode(function(_, u)
            local padded = nd.concat(0, u, 0)
            return p.d * (n + 1) ^ 2 * (padded[up] - 2 * u + padded[down])
        end, p.height * mode, 0, 0.5)[30]
    end
    local rate = (2 * (n + 1) * sin(math.pi / 2 / (n + 1))) ^ 2
    t.same_derivatives(
        solve,
        function(p) return p.height * mode[30] * exp(-p.d * rate / 2) end,
        { d = 0.3, height = 2 },
        1e-5
    )
end

function TestOde.test_short_pulses_are_not_stepped_over()
    local function total(rate, time) return nd.ode(rate, 0, 0, time) end
    t.close(total(function(time) return time > 50 and time < 50.01 and 100 or 0 end, 100), 1, 1e-8)
    t.close(total(function(time) return time % 24 < 0.5 and 2 or 0 end, 2400), 100, 1e-8)
    t.close(total(function(time) return sin(time) > 0.999 and 1 or 0 end, 200), 64 * math.acos(0.999), 1e-8)
    t.close(
        total(function(time) return nd.interpolate({ 0, 70, 70.1, 70.2, 99 }, { 0, 0, 10, 0, 0 }, time) end, 99),
        1,
        1e-8
    )
    t.close(total(function(time) return ({ 1, 10, 100 })[math.floor(time) + 1] end, 2.5), 61, 1e-8)
end

function TestOde.test_a_switch_that_flips_back_within_a_step()
    local function light(time) return math.max(0, sin(2 * math.pi * (time - 6) / 24)) end
    for _, days in ipairs { 10, 11, 20, 30, 60, 110 } do
        t.close(nd.ode(light, 0, 0, 24 * days), 24 * days / math.pi, 1e-7)
    end
    t.close(nd.ode(light, 0, 0, nd.linspace(0, 720, 31))[31], 720 / math.pi, 1e-7)
    local function by_a_clock(_, y) return { 1, light(y[1]) } end
    t.close(nd.ode(by_a_clock, { 0, 0 }, 0, 720)[2], 720 / math.pi, 1e-7)
    local function bell(time) return exp(-(time - 333) ^ 2) > 0.5 and 1 or 0 end
    t.close(nd.ode(bell, 0, 0, 1000), 2 * math.sqrt(math.log(2)), 1e-9)
    local function lagging(time, y) return { 1e4 * (sin(time) - y[1]), 1e4 * math.abs(sin(time) - y[1]) } end
    t.close(nd.ode(lagging, { -1e-4, 0 }, 0, 10 * math.pi)[2], 20, 1e-5)
    local function tie(time) return math.max(sin(time) * cos(time), sin(time) * (cos(time) + 0 * time)) end
    t.close(nd.ode(tie, 0, 0, 10), sin(10) ^ 2 / 2, 1e-7)
end

function TestOde.test_rates_that_hide_their_switches_get_short_steps()
    local function window(time) return math.abs(("%.17g"):format(time) - 33.5) < 0.5 and 1 or 0 end
    t.close(nd.ode(window, 0, 0, 1000), 1, 1e-5)
end

function TestOde.test_rates_that_end_at_a_switch()
    for _, power in ipairs { 0.2, 0.5, 0.8 } do
        local y = nd.ode(function(_, y) return -math.max(y, 0) ^ power end, 1, 0, TIMES)
        t.close(y, nd.max(1 - (1 - power) * TIMES, 0) ^ (1 / (1 - power)), 1e-7)
    end
    t.close(nd.ode(function(_, y) return y > 0 and -nd.sqrt(y) or 0 end, 1, 0, { 1, 2, 3 }), { 0.25, 0, 0 }, 1e-7)
    t.close(
        nd.ode(function(time) return nd.sqrt(math.max(4 - time, 0)) end, 0, 0, { 4, 7 }),
        { 16 / 3, 16 / 3 },
        1e-7
    )
end

function TestOde.test_many_windows()
    local function infusions(time, lag)
        for i = 0, 99 do
            if time >= 12 * i + lag and time < 12 * i + lag + 0.5 then return 2 end
        end
        return 0
    end
    t.close(nd.ode(function(time) return infusions(time, 0) end, 0, 0, 1200), 100, 1e-10)
    local function level(p)
        return nd.ode(function(time, y) return infusions(time, p.lag) - p.k * y end, 0, 0, 1200)
    end
    local function exact(p)
        return 2 / p.k * nd.expm1(p.k / 2) * nd.sum(exp(p.k * (p.lag - nd.linspace(12, 1200, 100))))
    end
    t.close(nd.gradient(level, { k = 0.002, lag = 1 }), nd.gradient(exact, { k = 0.002, lag = 1 }), 1e-6)
end

function TestOde.test_a_dose_of_its_own_in_each_window()
    local function levels(k)
        return nd.ode(function(time, y)
            local dose = 0
            for i = 1, 40 do
                if time >= i and time < i + 0.5 then dose = k * i end
            end
            return { given = dose, left = dose - k * y.left }
        end, { given = 0, left = 0 }, 0, 41)
    end
    local function exact(k)
        local i = nd.linspace(1, 40, 40)
        return { given = 410 * k, left = nd.expm1(k / 2) * nd.sum(i * exp(k * (i - 41))) }
    end
    t.close(levels(0.1), exact(0.1), 1e-8)
    local function left(f)
        return function(p) return f(p.k).left end
    end
    t.same_derivatives(left(levels), left(exact), { k = 0.1 }, 1e-5)
end

function TestOde.test_an_iteration_in_the_rates()
    local function by_newton(x)
        local z = 1 + x
        while math.abs(z * z - x) > 1e-13 do
            z = (z + x / z) / 2
        end
        return z
    end
    local function by_bisection(x)
        local low, high = 0, 9
        for _ = 1, 45 do
            local middle = (low + high) / 2
            if middle * middle < x then
                low = middle
            else
                high = middle
            end
        end
        return low
    end
    for _, root in ipairs { by_newton, by_bisection } do
        t.close(nd.ode(function(_, y) return -root(y) / 100 end, 4, 1, 5), 1.98 ^ 2, 1e-8)
        t.close(nd.integrate(root, 1, 4), 14 / 3, 1e-10)
    end
end

function TestOde.test_rounded_times_are_switches()
    local function total(holds, time)
        return nd.ode(function(at) return holds(at) and 1 or 0 end, 0, 0, time)
    end
    t.close(total(function(time) return math.floor(time) % 7 == 3 end, 140), 20, 1e-10)
    t.close(total(function(time) return math.ceil(time) % 7 == 3 end, 140), 20, 1e-10)
    t.close(total(function(time) return time // 1 == 33 end, 100), 1, 1e-10)
    t.close(total(function(time) return ({ false, true, false })[time // 33 + 1] end, 98), 33, 1e-10)
    t.close(nd.ode(function(time) return 2 * ({ 1, 10, 100 })[time // 1 + 1] end, 0, 0, 2.5), 122, 1e-12)
    t.close(total(function(time) return time % 7 // 1 == 3 end, 700), 100, 1e-10)
    t.close(total(function(time) return time // 1 == 33 or time // 1 > 97 end, 100), 3, 1e-10)
end

function TestOde.test_events_keep_their_order()
    local function event(time, a, b)
        return { time = time, change = function(y) return a * y + b end }
    end
    local events = { event(2, 1, 1), event(0, 1, 5), event(2, 10, 0), event(9, 0, 0) }
    t.close(nd.ode(function() return 0 end, 0, 0, { 2, 0, 1, 3 }, { events = events }), { 60, 5, 5, 60 })
end

local function decay_at(k)
    return function(_, y) return -k * y end
end

---Each has a model and its closed form, at TIMES.
local MODELS = {
    start_and_times = {
        function(p)
            return nd.ode(function(time, y) return -p.k * time * y end, 2, -p.a, TIMES + p.b)
        end,
        function(p) return 2 * exp(p.k * (p.a ^ 2 - (TIMES + p.b) ^ 2) / 2) end,
    },
    event = {
        function(p)
            local events = { { time = p.a + p.b, change = function(y) return y ^ 2 + p.b end } }
            return nd.ode(function(time, y) return -p.k * time * y end, p.a, 0, TIMES, { events = events })
        end,
        function(p)
            local at = p.a + p.b
            local after = ((p.a * exp(-p.k * at ^ 2 / 2)) ^ 2 + p.b) * exp(p.k * (at ^ 2 - TIMES ^ 2) / 2)
            return nd.where(nd.less(TIMES, at), p.a * exp(-p.k * TIMES ^ 2 / 2), after)
        end,
    },
    infusion = {
        function(p)
            return nd.ode(function(time, y) return (time < 2 * p.a and p.b / p.a or 0) - p.k * y end, 0, 0, TIMES)
        end,
        function(p)
            local on = nd.min(TIMES, 2 * p.a)
            return p.b / p.a / p.k * (1 - exp(-p.k * on)) * exp(-p.k * (TIMES - on))
        end,
    },
    threshold = {
        function(p)
            return nd.ode(function(_, y) return -nd.where(nd.less(p.b, y), p.k, 3 * p.k) * y end, p.a, 0, TIMES)
        end,
        function(p)
            local early = nd.min(TIMES, nd.log(p.a / p.b) / p.k)
            return p.a * exp(-p.k * early - 3 * p.k * (TIMES - early))
        end,
    },
    saturation = {
        function(p)
            return nd.ode(function(_, y) return -p.k * math.min(y, p.b) end, p.a, 0, TIMES)
        end,
        function(p)
            local early = nd.min(TIMES, (p.a - p.b) / p.k / p.b)
            return (p.a - p.k * p.b * early) * exp(-p.k * (TIMES - early))
        end,
    },
    tank = {
        function(p)
            local function rate(_, y)
                local flow = p.k * nd.sqrt(math.max(y.upper, 0))
                return { upper = -flow, lower = p.b * flow }
            end
            local y = nd.ode(rate, { upper = p.a ^ 2, lower = 0 }, 0, TIMES)
            return y.upper + y.lower
        end,
        function(p) return p.b * p.a ^ 2 + (1 - p.b) * nd.max(p.a - p.k * TIMES / 2, 0) ^ 2 end,
    },
    period = {
        function(p)
            return nd.ode(function(time) return p.k * (time % p.a) end, p.b, 0, TIMES)
        end,
        function(p) return p.b + p.k * (TIMES // p.a * p.a ^ 2 + (TIMES % p.a) ^ 2) / 2 end,
    },
    at_rest = {
        function(p)
            return nd.ode(function(time, y) return (p.a - 0.93) * sin(9 * time) - p.k * y end, 0, 0, TIMES) + p.b
        end,
        function(p)
            local response = p.k * sin(9 * TIMES) - 9 * cos(9 * TIMES) + 9 * exp(-p.k * TIMES)
            return (p.a - 0.93) * response / (81 + p.k ^ 2) + p.b
        end,
    },
    stiff = {
        function(p)
            local function rate(_, y) return { a = -1e4 * p.a * y.a, b = 1e4 * p.a * y.a - p.k * y.b } end
            local events = { { time = 4 * p.b, change = function(y) return { a = y.a + 1, b = y.b } end } }
            return nd.ode(rate, { a = 1, b = 0 }, 0, TIMES, { events = events }).b
        end,
        function(p)
            local later = nd.where(nd.less(4 * p.b, TIMES), exp(4 * p.k * p.b), 0)
            return (1 + later) * exp(-p.k * TIMES) / (1 - p.k / (1e4 * p.a))
        end,
    },
    root_inside = {
        function(p)
            local function rate(_, y)
                return -nd.root_between(function(x) return x ^ 3 - (p.k * y) ^ 3 end, 0, 9).x
            end
            return nd.ode(rate, p.a * p.b, 0, TIMES)
        end,
        function(p) return p.a * p.b * exp(-p.k * TIMES) end,
    },
    for_each_subject = {
        function(p) return nd.ode(decay_at(p.k), p.a, 0, TIMES) + nd.ode(decay_at(p.b), p.a, 0, TIMES) end,
        function(p) return p.a * (exp(-p.k * TIMES) + exp(-p.b * TIMES)) end,
    },
}

function TestOde.test_derivatives()
    for name, pair in pairs(MODELS) do
        local function total(model)
            return function(p) return nd.sum(TIMES * (model(p) + 1) ^ 2) end
        end
        -- A second derivative in the time of a dose is a difference of terms as large as the fast rate.
        local tolerance = name == "stiff" and 1e-4 or 1e-5
        t.same_derivatives(total(pair[1]), total(pair[2]), { a = 0.93, b = 0.41, k = 0.35 }, tolerance, name)
    end
end

local NOISE = nd.array { 0.01, -0.02, 0.015, 0.005, -0.01 }

function TestOde.test_fits_agree_with_closed_forms()
    for _, name in ipairs { "infusion", "threshold", "event" } do
        local pair, start = MODELS[name], { a = 0.9, b = 0.45, k = 0.3 }
        local y = pair[2] { a = 0.93, b = 0.41, k = 0.35 } * (1 + NOISE)
        local function fit(model)
            local function full(p) return model { a = p.a, b = name == "infusion" and 0.41 or p.b, k = p.k } end
            start.b = name ~= "infusion" and start.b or nil
            return nd.least_squares(function(p) return full(p) - y end, start)
        end
        local ours, exact = fit(pair[1]), fit(pair[2])
        t.converged(ours, exact.x)
        t.close(ours.se, exact.se, 1e-5)
        lu.assertEquals(t.codes(ours), t.codes(exact))
    end
end

function TestOde.test_a_branch_first_met_during_the_search()
    local data = MODELS.threshold[2] { a = 1, b = 0.5, k = 0.3 }
    local fit = nd.curve_fit(function(times, p)
        return nd.ode(function(_, y) return y > 0.5 and -p.k * y or -3 * p.k * y end, 1, 0, times)
    end, TIMES, data, { k = 0.01 })
    t.converged(fit, { k = 0.3 })
    lu.assertEquals(fit.differentiation, "automatic")
end

function TestOde.test_rates_that_cannot_be_recorded()
    for reason, read in pairs { ["bad argument"] = math.tointeger, ["differs from a plain call"] = tonumber } do
        local function model(times, k)
            return nd.ode(
                function(_, y)
                    return -k * (read == tonumber and (tonumber(y) or 0) or y * #("%d"):format(read(y * 0)))
                end,
                1,
                0,
                times
            )
        end
        local y = exp(-0.4 * TIMES) + NOISE
        local ours, exact =
            nd.curve_fit(model, TIMES, y, 1), nd.curve_fit(function(x, k) return exp(-k * x) end, TIMES, y, 1)
        t.converged(ours, exact.x)
        t.close(ours.se, exact.se, 1e-4)
        lu.assertStrContains(
            t.finding(ours, "finite_differences").message,
            "rates of nd.ode cannot be recorded: .*" .. reason,
            true
        )
    end
end

function TestOde.test_failures_name_their_cause()
    local function refuses(text, rate, y0, times, options) t.refuses(text, nd.ode, rate, y0, 0, times, options) end
    local decay = decay_at(1)
    refuses(
        "blows up or ends at t = 1, where big is",
        function(_, y) return { big = y.big ^ 2, c = 0 } end,
        { big = 1, c = 1 },
        2
    )
    refuses("the rate of y[2] is not finite at t = 0", function(_, y) return { 1, 1 / y[1] } end, { 0, 0 }, 2)
    refuses("the rate of y is not finite at t = 1", function(time) return nd.sqrt(1 - time) end, 0, 2)
    refuses("50 steps reach only", function(time) return sin(time ^ 3) end, 0, 99, { max_steps = 50 })
    refuses("flips back and forth without end at t = 1", function(_, y) return y > 0 and -1 or 1 end, 1, 2)
    refuses("outside the table", function(time) return nd.interpolate({ 0, 1 }, { 1, 2 }, time) end, 0, 2)
    refuses("time 2 is -1, before t0", decay, 1, { 1, -1 })
    refuses("time 1 is NaN", decay, 1, { 0 / 0 })
    refuses("y is NaN at t = 0", decay, 0 / 0, 1)
    refuses("the time of event 1 is -1", decay, 1, 1, { events = { { time = -1, change = exp } } })
    refuses("the `change` of event 1 must be a function", decay, 1, 1, { events = { { time = 1 } } })
    refuses("returned nil for b", function() return { a = 1, B = 1 } end, { a = 0, b = 0 }, 1)
    refuses("`c`, which is no state", function() return { a = 1, c = 1 } end, { a = 0 }, 1)
    refuses("returned a list of 3", function() return { 1, 2, 3 } end, { 0, 0 }, 1)
    refuses("is `return` missing?", function() end, 0, 1)
    refuses("two pairs of braces", decay, 1, 1, { events = { time = 1, change = exp } })
    t.refuses("(rate, y0, t0, times)", nd.ode, decay, 1, TIMES)
    local function named(times, k)
        return nd.ode(function(_, y) return { a = -k * y.a } end, { a = 1 }, 0, times)
    end
    t.refuses("such as `.a`", nd.curve_fit, named, TIMES, TIMES, 1)
    local function root(times, k)
        return nd.root_between(function(x) return x - k * times end, 0, 99)
    end
    t.refuses("is `.x` missing?", nd.curve_fit, root, TIMES, TIMES, 1)
    refuses("y0 has no states", decay, {}, 1)
    refuses("no domain such as nd.positive", decay, nd.positive(1), 1)
    refuses("of its own", function() error("of its own") end, 1, 1)
end

function TestOde.test_rates_that_remember_are_refused()
    local is_full, is_given = false, false
    local function latch(_, y)
        is_full = is_full or y > 5
        return is_full and -1 or 1
    end
    local function dose(time, y)
        if time > 2 and not is_given then
            is_given, y = true, y + 100
        end
        return -y
    end
    for _, rate in ipairs { latch, dose, function() return math.random() end } do
        t.refuses("may depend only on t and y", nd.ode, rate, 1, 0, 8)
    end
end

function TestOde.test_a_fit_held_up_by_a_failing_solve()
    local fit = nd.curve_fit(function(times, p)
        local events = { { time = p.lag, change = function(y) return y + 2 end } }
        return nd.ode(decay_at(0.3), 0, 0, times, { events = events })
    end, TIMES, exp(-0.3 * TIMES), { lag = 0.1 }, t.quiet())
    lu.assertEquals(fit.status, "stalled")
    lu.assertStrContains(fit.message, "lag is a little lower: nd.ode: the time of event 1", true)
end

function TestOde.test_a_start_that_blows_up()
    local fit = nd.curve_fit(function(times, k)
        return nd.ode(function(_, y) return k * y ^ 2 end, 1, 0, times)
    end, TIMES, 1 / (1 - 0.1 * TIMES), 1, t.quiet())
    lu.assertEquals(fit.status, "not_finite")
    lu.assertStrContains(fit.message, "test_ode.lua:%d+: nd.ode: the solution blows up", true)
end

local HOURS = nd.array { 0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24 }

local function oral(times, ka, ke, dose)
    return nd.ode(function(_, y) return { -ka * y[1], ka * y[1] - ke * y[2] } end, { dose, 0 }, 0, times)[2]
end

local function bateman(times, ka, ke, dose) return dose * ka / (ka - ke) * (exp(-ke * times) - exp(-ka * times)) end

local function measured(noise, seed) return bateman(HOURS, 1.3, 0.15, 5) * (1 + noise * nd.rng(seed):normal(#HOURS)) end

function TestOde.test_data_more_precise_than_the_tolerance()
    local function fit(curve)
        return nd.curve_fit(
            function(times, p) return curve(times, p.ka, p.ke, p.dose) end,
            HOURS,
            measured(1e-8, 1),
            { ka = 1, ke = 0.2, dose = 4 }
        )
    end
    local ours, exact = fit(oral), fit(bateman)
    t.close(ours.se, exact.se, 1e-2)
    t.close((ours.x.ke - exact.x.ke) / exact.se.ke + 1, 1, 0.02)
end

--- Only the ratios of clearance and dose to volume are determined.
function TestOde.test_a_ridge_is_seen_whole_through_the_solvers_noise()
    local positive = nd.positive
    for seed = 1, 4 do
        local fit = nd.curve_fit(
            function(times, p) return oral(times, p.ka, p.clearance / p.volume, p.dose) / p.volume end,
            HOURS,
            measured(1e-4, seed),
            { ka = positive(1), clearance = positive(0.4), volume = positive(2.5), dose = positive(9) },
            t.quiet()
        )
        lu.assertEquals(t.finding(fit, "not_identified").parameters, { "clearance", "dose", "volume" })
        lu.assertTrue(fit.se.ka < 1e-3)
    end
end

function TestOde.test_a_prediction_has_its_band()
    local function band(curve)
        local function model(times, p) return curve(times, p.ka, p.ke, p.dose) end
        local fit = nd.curve_fit(model, HOURS, measured(0.05, 1), { ka = 1, ke = 0.2, dose = 4 })
        return { fit:predict { 0.1, 5, 30 } }
    end
    t.close(band(oral), band(bateman), 1e-4)
end

-- With k = 1e9, one solve would take hours.
local ENDLESS = [[
    local function swing(k)
        local function rate(_, y) return y[2], -(k ^ 2) * y[1] end
        return nd.ode(rate, { 1, 0 }, 0, 1, { max_steps = 1e12 })[1]
    end
]]

function TestOde.test_max_time_reaches_inside()
    local output = t.script(ENDLESS .. [[
        local function f(x) return (x - 1) ^ 2 + 1e-9 * swing(1 + 1e9 * x ^ 8) end
        local function nested(x) return nd.minimize(function(z) return (z - f(x)) ^ 2 end, 0).x end
        for _, way in ipairs { "automatic", "finite-difference" } do
            for _, g in ipairs { f, nested } do
                local result = nd.minimize(g, 0, { max_time = 0.05, differentiation = way, quiet = true })
                io.write(result.status, " ", tostring(result.value <= 1.01), " ")
            end
        end
    ]])
    lu.assertEquals(output, ("max_time true "):rep(4))
end

function TestOde.test_ctrl_c_reaches_inside()
    local output = t.script(ENDLESS .. [[
        os.execute(("(sleep 0.2; kill -INT %d) &"):format(io.popen("echo $PPID"):read("n")))
        local function f(x) return (x - 1) ^ 2 + 1e-9 * swing(1 + 1e9 * x ^ 8) end
        print(nd.minimize(f, 0, { quiet = true }).status)
    ]])
    lu.assertEquals(output, "interrupted\n")
end
