-- Functions that jump: standard errors across the rows of a truncated loss, staircases, and zeros at a bracket's end.
local lu, nd, t = require "luaunit", require "nadir", require "support"

TestJumps = {}

local ROWS = 300
local draws = nd.rng(5)
local x, noise = draws:uniform(ROWS, 0, 10), draws:normal(ROWS)

local function message_of(result, code)
    for _, finding in ipairs(result.findings) do
        if finding.code == code then return finding.message end
    end
    return ""
end

local function truncated(p) return -nd.min((noise - p.m) ^ 2, 2.25) / 2 end

function TestJumps.test_a_truncated_loss_has_no_errors_however_it_is_written()
    local function by_if(p)
        local terms = {}
        for i = 1, ROWS do
            local r = noise[i] - p.m
            terms[i] = math.abs(r) < 1.5 and -r * r / 2 or -1.125
        end
        return terms
    end
    local function by_where(p)
        local r = noise - p.m
        return nd.where(nd.less(nd.abs(r), 1.5), -r * r / 2, -1.125)
    end
    for _, fit in ipairs {
        nd.mle(by_if, { m = 0.3 }),
        nd.mle(by_where, { m = 0.3 }),
        nd.mle(truncated, { m = 0.3 }),
        nd.mle(truncated, { m = 0.3 }, { differentiation = "finite-difference" }),
        nd.least_squares(function(p) return nd.min(nd.abs(noise - p.m), 1.5) end, { m = 0.3 }),
    } do
        lu.assertEquals(fit.status, "converged")
        lu.assertStrContains(message_of(fit, "not_smooth"), "from row to row")
        lu.assertNaN(fit.se.m)
        lu.assertNaN(fit:sandwich().se.m)
    end
end

function TestJumps.test_the_sandwich_looks_for_jumps_over_its_own_errors()
    local sandwich = nd.mle(function(p) return 1e6 * truncated(p) end, { m = 0.3 }):sandwich()
    lu.assertNaN(sandwich.se.m)
    lu.assertStrContains(message_of(sandwich, "not_smooth"), "from row to row")
end

function TestJumps.test_a_value_that_jumps_has_no_errors()
    -- The slope is continuous, since the steps are added to a whole parabola.
    local fit = nd.mle(
        function(p) return -(noise - p.m) ^ 2 / 2 - 0.3 * nd.less(1, nd.abs(noise - p.m)) end,
        { m = 0.3 }
    )
    lu.assertStrContains(message_of(fit, "not_smooth"), "from row to row")
end

function TestJumps.test_a_continuous_slope_and_a_knot_keep_their_errors()
    local few = noise[nd.linspace(1, 30, 30)]
    local huber = nd.mle(function(p)
        local size = nd.abs(few - p.m)
        return -nd.where(nd.less(size, 1), size ^ 2 / 2, size - 0.5)
    end, { m = 0.3 })
    local r = few - huber.x.m
    local inside = nd.sum(nd.less(nd.abs(r), 1))
    t.close(huber:sandwich().se.m, math.sqrt(nd.sum(nd.min(r ^ 2, 1))) / inside, 1e-6)
    for seed = 1, 20 do
        local y = 2 * nd.max(x - 5, 0) + nd.rng(seed):normal(ROWS)
        local fit = nd.least_squares(
            function(p) return y - p.a - p.c * nd.max(x - p.k, 0) end,
            { a = 0, c = 1, k = 4 }
        )
        lu.assertNotStrContains(message_of(fit, "not_smooth"), "from row to row")
    end
end

function TestJumps.test_a_threshold_goes_down_its_staircase_and_says_so()
    local y = 1 + 4 * nd.greater(x, 6) + noise
    local function by_where(p) return y - nd.where(nd.less(x, p.k), p.a, p.b) end
    local function by_if(p)
        local residuals = {}
        for i = 1, ROWS do
            residuals[i] = y[i] - (x[i] < p.k and p.a or p.b)
        end
        return residuals
    end
    for _, k in ipairs { 1, 3, 5, 9 } do
        local start = { a = 0, b = 1, k = k }
        for _, fit in ipairs {
            nd.least_squares(by_if, start),
            nd.least_squares(by_where, start),
            nd.least_squares(by_where, start, { differentiation = "finite-difference" }),
        } do
            lu.assertEquals(fit.status, "converged")
            lu.assertEquals(nd.sum(nd.less(x, fit.x.k)), nd.sum(nd.less(x, 6)))
            lu.assertStrContains(message_of(fit, "not_identified"), "staircase in k")
        end
    end
end

function TestJumps.test_a_zero_that_fades_at_the_end_of_a_bracket_is_no_root()
    local function above_intrinsic(volatility)
        local d = math.log(100 / 60) / volatility + volatility / 2
        local function normal(z) return math.exp(nd.logcdf.normal(z, 0, 1)) end
        return 100 * normal(d) - 60 * normal(d - volatility) - 40
    end
    lu.assertEquals(nd.root_between(above_intrinsic, 1e-4, 5, { quiet = true }).status, "no_root")
    for _, f in ipairs {
        function(z) return z ^ 3 end,
        function(z) return 1 - math.cos(z) end,
        function(z) return math.max(z - 1, 0) end,
        math.floor,
    } do
        lu.assertEquals(nd.root_between(f, 0, 3).status, "converged")
    end
end
