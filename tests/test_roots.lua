local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged, quiet = t.close, t.converged, t.quiet

local BRACKETING = { "brent", "bisection", "gsl.brent" }

local function two(x) return x ^ 2 - 2 end

TestRoots = {}

function TestRoots.test_bisection_halves_and_newton_doubles_the_digits()
    local halving = nd.root_between(two, 1, 2, { method = "bisection" }).history
    close({ halving[2].x, halving[3].x, halving[4].x }, { 1.5, 1.25, 1.375 }, 0)
    local newton = nd.root(two, 1.5, { damping = false, derivative = function(x) return 2 * x end })
    close(
        { newton.history[2].x, newton.history[3].x, newton.x, newton.differentiation },
        { 17 / 12, 577 / 408, math.sqrt(2), "supplied" },
        1e-15
    )
    lu.assertTrue(nd.root_between(two, 1, 2).iterations <= 10)
end

function TestRoots.test_roots_of_every_order_and_scale()
    for _, case in ipairs {
        { function(x) return (x - 1) ^ 3 end, 0, 3, 1 },
        { function(x) return nd.sign(x - 1) * math.abs(x - 1) ^ (1 / 3) end, 0, 3, 1 },
        { function(x) return math.atan(x) end, -9, 4, 0 },
        { function(x) return 1e-30 * (x - 5) end, 0, 9, 5 },
        { function(x) return x ^ 2 - 1e-30 end, 0, 1, 1e-15 },
        { function(x) return x ^ 4 - 16e20 end, 1, 1000000, 200000 },
        { function(x) return nd.tanh(1e6 * (x - 0.3)) end, 0, 1, 0.3 },
        { math.log, 1e-9, 50, 1 },
        { function(x) return math.exp(x) - 1 - 1e-9 end, -1, 1, nd.log1p(1e-9) },
    } do
        local f, a, b, root = table.unpack(case)
        for _, method in ipairs(BRACKETING) do
            converged(nd.root_between(f, b, a, { method = method }), root)
        end
        for _, mode in ipairs(t.modes) do
            converged(nd.root(f, b, { differentiation = mode }), root)
        end
    end
    converged(nd.root(function(x) return (x - 1) ^ 2 end, 3), 1)
    converged(nd.root(function(x) return x ^ 2 end, 3), 0)
    converged(nd.root_between(two, math.sqrt(2) - 1e-9, 2), math.sqrt(2))
    converged(nd.root_between(math.sin, 0, 1), 0)
end

function TestRoots.test_poles_and_jumps_are_no_roots()
    for _, f in ipairs {
        function(x) return 1 / two(x) end,
        math.tan,
        function(x) return x < 1.5 and -1 or 1 end,
        function(x) return x - 1.5 + (x < 1.5 and -0.01 or 0.01) end,
    } do
        for _, method in ipairs(BRACKETING) do
            lu.assertEquals(t.codes(nd.root_between(f, 1, 2, quiet { method = method })), { "pole" })
        end
    end
    t.refuses("no sign change", nd.root_between, two, 2, 3)
end

function TestRoots.test_functions_without_a_root()
    for k, f in ipairs {
        function(x) return x ^ 4 - 2 * x ^ 2 + 3 end,
        function(x) return x ^ 2 + 1e-12 end,
        function(x) return x ^ 2 + 1e-20 end,
        math.exp,
        function(x) return 1 / x end,
        function(x) return math.exp(-x ^ 2) end,
        function() return 1 end,
    } do
        for _, mode in ipairs(t.modes) do
            lu.assertFalse(nd.root(f, 0.7, quiet { differentiation = mode }).converged, k)
        end
    end
end

function TestRoots.test_plain_newton_reports_why_it_fails()
    local function cubic(x) return x ^ 3 - 2 * x + 2 end
    lu.assertEquals(nd.root(cubic, 0, quiet { damping = false }).status, "cycle")
    lu.assertEquals(nd.root(two, 0, quiet { damping = false }).status, "zero_derivative")
    lu.assertFalse(nd.root(math.atan, 2, quiet { damping = false }).converged)
    converged(nd.root(cubic, 0), -1.7692923542386314)
end

function TestRoots.test_systems()
    local function circle(p) return { p.x ^ 2 + p.y ^ 2 - 4, 1e-9 * (p.x - p.y) } end
    for _, options in ipairs {
        {},
        { differentiation = "finite-difference" },
        { method = "gsl.newton" },
        { method = "gsl.hybridsj" },
        { jacobian = function(p) return { { x = 2 * p.x, y = 2 * p.y }, { x = 1e-9, y = -1e-9 } } end },
    } do
        local result = nd.root(circle, { x = 1, y = 3 }, options)
        converged(result, { x = math.sqrt(2), y = math.sqrt(2) }, 1e-12)
        close(result.value, { 0, 0 }, 1e-12)
    end
    converged(nd.root(function(p) return { p[1] * p[2] - 1, p[1] - 1 } end, { 0, 0 }), { 1, 1 })
    converged(nd.root(two, nd.positive(1e-3)), math.sqrt(2))
    lu.assertFalse(
        nd.root(function(p) return { p[1] + p[2] - 1, p[1] + p[2] - 2 } end, { 0, 0 }, quiet()).converged
    )
    t.refuses("1 equation for 2 unknowns", nd.root, function(p) return { p[1] } end, { 0, 0 })
end

TestCrosscheck = {}

function TestCrosscheck.test_agreement()
    local x, y = nd.array { 1, 2, 3, 4 }, nd.array { 2.7, 7.4, 20, 55 }
    for _, result in ipairs {
        nd.minimize(t.rosenbrock, { -1.2, 1 }),
        nd.root(two, 1),
        nd.root_between(two, 1, 2),
        nd.ols(nd.columns(1, x), y),
        nd.root(function(p) return { two(p[1]), p[2] - p[1] } end, { 1, 1 }),
        nd.linear_cg({ { 2, 1 }, { 1, 3 } }, { 1, 1 }),
        nd.curve_fit(function(at, p) return p[1] * nd.exp(p[2] * at) end, x, y, { 1, 0.5 }),
        nd.mle(function(p) return nd.logpdf.normal(y, p[1], p[2]) end, { 0, nd.positive(1) }),
        nd.minimize(t.rosenbrock, { nd.bounded(0, -1, 0.5), nd.bounded(1, 0) }),
    } do
        local check = result:crosscheck()
        lu.assertTrue(check.agrees, tostring(check))
    end
end

function TestCrosscheck.test_disagreement()
    local early = nd.minimize(t.rosenbrock, { -1.2, 1 }, quiet { max_iterations = 3 }):crosscheck()
    lu.assertEquals({ early.agrees, early.runs[1].verdict }, { false, "GSL found better" })
    local short = nd.minimize(t.rosenbrock, { -1.2, 1 }):crosscheck { max_iterations = 1 }
    lu.assertEquals({ short.agrees, short.verdict }, { false, "GSL stopped short" })
    lu.assertStrContains(tostring(short), "value  distance  iterations  evaluations")
end

function TestCrosscheck.test_only_plain_calls_are_made()
    local recorded = 0
    local result = nd.minimize(function(x)
        recorded = recorded + (type(x) == "number" and 0 or 1)
        return nd.cosh(x - 1)
    end, 0)
    result:crosscheck()
    lu.assertEquals(recorded, 1)
end

TestOls = {}

function TestOls.test_a_line_by_hand()
    local fit = nd.ols(nd.columns(1, { 1, 2, 3, 4, 5 }), { 2.1, 3.9, 6.2, 7.8, 10.1 })
    close(
        { fit.x, fit.value, fit.se, fit.df },
        { { 0.05, 1.99 }, 0.107, nd.sqrt { 0.107 / 3 * 1.1, 0.107 / 30 }, 3 },
        1e-12
    )
    close(fit:predict({ { 1, 3 } }).se, { math.sqrt(0.107 / 15) }, 1e-12)
end

function TestOls.test_aliased_columns_are_named()
    local d = { a = nd.array { 1, 2, 3, 4, 6 }, b = nd.array { 1, 0, 0, 1, 1 }, c = nd.array { 3, 1, 4, 1, 5 } }
    d.sum = (d.a + d.b) * 1e9
    local y = nd.array { 2, 3, 5, 7, 12 }
    local fit, clean = nd.ols(nd.design(d, { "a", "b", "sum", "c" }), y), nd.ols(nd.design(d, { "a", "b", "c" }), y)
    lu.assertEquals(t.finding(fit, "aliased").parameters, { "sum" })
    close(
        { fit.x[4], fit.se[4], fit.x[{ 1, 2, 3, 5 }], fit.se[{ 1, 2, 3, 5 }], fit.aic },
        { 0 / 0, 0 / 0, clean.x, clean.se, clean.aic },
        1e-10
    )
    lu.assertEquals(t.codes(clean), {})
    t.refuses("first in row 2", nd.ols, nd.columns(1, { 1, 0 / 0 }), { 1, 2 })
end

-- The correct digits of R 4.2's lm, in estimates and standard errors. For Filip, Wampler2 and NoInt2, where lm's
-- rounding is lucky, they are instead those of the exact rational solution for the data as rounded to doubles.
local R_DIGITS = {
    Norris = { 12.2, 13.7 },
    Pontius = { 11.9, 12.3 },
    NoInt1 = { 14.7, 14.3 },
    NoInt2 = { 15.0, 14.9 },
    Filip = { 7.6, 7.6 },
    Longley = { 12.9, 14.1 },
    Wampler1 = { 9.2, 9.9 },
    Wampler2 = { 13.19, 14.8 },
    Wampler3 = { 9.5, 13.5 },
    Wampler4 = { 8.1, 13.7 },
    Wampler5 = { 6.0, 13.7 },
}

function TestOls.test_nist_linear_sets()
    for name, digits in pairs(R_DIGITS) do
        local source = t.read(t.reference("nist/linear/" .. name .. ".dat"))
        local certified = {}
        local errors = {}
        local rows = {}
        local y = {}
        for estimate, se in source:gmatch("\n *B%d+ +(%S+) +(%S+)") do
            certified[#certified + 1], errors[#errors + 1] = tonumber(estimate), tonumber(se)
        end
        for line in source:match(".*\nData:[^\n]*\n(.*)"):gmatch("[^\n]*%d[^\n]*") do
            local numbers, row = {}, {}
            for word in line:gmatch("%S+") do
                numbers[#numbers + 1] = tonumber(word)
            end
            for j = 1, #certified do
                row[j] = name == "Longley" and (j > 1 and numbers[j] or 1)
                    or numbers[2] ^ (#certified == 1 and 1 or j - 1)
            end
            rows[#rows + 1], y[#y + 1] = row, numbers[1]
        end
        local fit = nd.ols(rows, y)
        close({ [name] = fit.x }, { [name] = certified }, 10 ^ -digits[1])
        close({ [name] = fit.se }, { [name] = errors }, 10 ^ -digits[2])
    end
end

TestNearRoots = {}

function TestNearRoots.test_coming_close_to_zero_is_no_root()
    for _, centre in ipairs { 1, 1e3, 1e6 } do
        for _, mode in ipairs(t.modes) do
            local options, gap = t.quiet { differentiation = mode }, 1e-13 * centre ^ 2
            lu.assertFalse(nd.root(function(v) return (v - centre) ^ 2 + gap end, 0.3, options).converged)
            t.converged(nd.root(function(v) return (v - centre) ^ 2 end, 0.3, options), centre)
            local function parallel(p) return { p[1] + p[2] - centre, p[1] + p[2] - centre * (1 + 5e-7) } end
            lu.assertFalse(nd.root(parallel, { 0, 0 }, options).converged)
        end
    end
end

function TestNearRoots.test_an_asymptote_is_no_root()
    lu.assertFalse(
        nd.root(function(p) return { math.exp(p[1]) + p[2] - 1, p[2] - 1 } end, { 0, 0 }, t.quiet()).converged
    )
    t.converged(
        nd.root(function(p) return { math.exp(p[1]) + p[2] - 1 - 1e-6, p[2] - 1 } end, { 0, 0 }),
        { math.log(1e-6), 1 }
    )
end

-- A hyperbola never meets its asymptote, in any units.
function TestNearRoots.test_a_system_that_only_nears_zero()
    for _, unit in ipairs { { 1, 1 }, { 1e-6, 1 }, { 1e6, 1e-6 } } do
        for _, equations in ipairs {
            function(x, y) return y - math.sqrt(1 + x ^ 2), y - x end,
            function(x, y) return x * y - 1, y end,
            function(x, y) return y - math.exp(-x), y + math.exp(-2 * x) end,
        } do
            local result = nd.root(
                function(p) return nd.array { equations(p[1], p[2]) } * unit end,
                { 2, 0.5 },
                t.quiet()
            )
            lu.assertFalse(result.converged, tostring(result))
        end
    end
end

function TestNearRoots.test_roots_beyond_level_tails_and_beside_poles()
    local function normal(z) return nd.erfc(-z / math.sqrt(2)) / 2 end
    for _, strike in ipairs { 60, 100, 150, 200 } do
        local function call(sigma)
            local d = math.log(100 / strike) / sigma + sigma / 2
            return 100 * normal(d) - strike * normal(d - sigma)
        end
        for _, sigma in ipairs { 0.25, 0.4, 0.8 } do
            local price = call(sigma)
            t.close(nd.root(function(s) return call(s) - price end, 0.02).x, sigma)
        end
    end
    t.close(nd.root(function(rate) return 0.5 / (1 + rate) ^ 3 - 4000 end, 0.1).x, -0.95)
end

-- A weak acid. Water adds too few ions to matter, so h² = K (total - h).
function TestNearRoots.test_concentrations_of_unlike_sizes()
    local start, K, total = nd.positive(0.1), 1.8e-5, 1e-2
    local result = nd.root(
        function(c)
            return { c.h * c.base - K * c.acid, c.h * c.oh - 1e-14, c.base + c.acid - total, c.h - c.base - c.oh }
        end,
        { h = start, oh = start, base = start, acid = start }
    )
    t.close(result.x.h, (math.sqrt(K ^ 2 + 4 * K * total) - K) / 2)
end
