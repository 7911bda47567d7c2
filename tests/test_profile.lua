-- Profile limits against closed forms, and against bisection in plain Lua.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local Z, T8 = 1.959963984540054, 2.306004135204166
local PROFILE = { method = "profile", workers = 1 }
-- The parameter is shift + scale × its natural value.
local UNITS = { { 0, 1 }, { 0, 1e9 }, { 0, 1e-9 }, { 1e3, 1 }, { 1e6, 1 }, { -1e9, 1 }, { 1e9, -1 } }

local function bisect(f, inside, outside)
    for _ = 1, 200 do
        local middle = (inside + outside) / 2
        if f(middle) < 0 then
            inside = middle
        else
            outside = middle
        end
    end
    return inside
end

TestProfile = {}

-- Beyond the poles at K = -1 to -10, the profile falls below the threshold again and stays there.
function TestProfile.test_the_limit_before_a_pole()
    local s = nd.linspace(1, 10, 10)
    local ripple = nd.array { 0.9, -1.1, 0.3, 0.8, -0.7, -1.0, 1.2, 0.1, -0.9, 0.6 }
    for _, true_K in ipairs { 50, 100, 300, 3000 } do
        local y = 2 * true_K * s / (true_K + s) + ripple
        local function rss(K)
            local shape = s / (K + s)
            return nd.sum((y - shape * nd.dot(y, shape) / nd.dot(shape, shape)) ^ 2)
        end
        local K = bisect(function(at) return rss(at * 1.0001) - rss(at / 1.0001) end, 5, 1e5)
        local lower = bisect(function(at) return rss(at) - rss(K) * (1 + T8 ^ 2 / 8) end, K, 0)
        for _, unit in ipairs(UNITS) do
            local shift, scale = table.unpack(unit)
            local function model(x, p) return p.V * x / ((p.K - shift) / scale + x) end
            local fit = nd.curve_fit(model, s, y, { V = 2 * K, K = shift + scale * K }, t.quiet())
            if K < 9e4 then
                local profile = fit:profile("K", { points = 1 })
                local near, far =
                    profile[scale > 0 and "lower" or "upper"], profile[scale > 0 and "upper" or "lower"]
                close({ (near - shift) / scale, far / scale }, { lower, math.huge }, 1e-5)
            end
        end
    end
end

function TestProfile.test_the_first_of_several_crossings()
    for _, shape in ipairs {
        function(u) return u ^ 2 + 6 * nd.exp(-((u - 1.2) / 0.25) ^ 2) end,
        function(u) return nd.tanh(u) ^ 2 + 5 * nd.exp(-((u - 6) / 1.5) ^ 2) end,
        function(u) return u ^ 2 * (1 + 0.3 / (u - 1) ^ 2) / 4 end,
    } do
        local inside = 0
        while shape(inside + 1e-3) < Z ^ 2 do
            inside = inside + 1e-3
        end
        local upper = bisect(function(u) return shape(u) - Z ^ 2 end, inside, inside + 1e-3)
        for _, unit in ipairs(UNITS) do
            local shift, scale = table.unpack(unit)
            local fit = nd.mle(function(v) return -shape((v - shift) / scale) / 2 end, shift + 0.01 * scale)
            close((fit:confint(PROFILE)[scale > 0 and "upper" or "lower"] - shift) / scale, upper, 1e-5)
        end
    end
end

function TestProfile.test_a_narrow_pole_at_zero_and_a_removable_gap()
    local function spiked(v) return (v - 1) ^ 2 * (1 + 1e-6 / v ^ 2) end
    local lower = bisect(function(v) return spiked(v) - Z ^ 2 end, 1, 0)
    close(nd.mle(function(v) return -spiked(v) / 2 end, 2):confint(PROFILE).lower, lower)
    close(nd.mle(function(v) return -(v * (v - 1) / v) ^ 2 / 2 end, 2):confint(PROFILE).lower, 1 - Z)
end

function TestProfile.test_a_slow_rise_is_followed_to_its_limit()
    local fit = nd.mle(function(v) return -0.03 * nd.log1p(v ^ 2) end, 0.1)
    close(fit:confint(PROFILE).upper, math.sqrt(nd.expm1(Z ^ 2 / 0.06)), 1e-5)
end

function TestProfile.test_a_wall_is_a_limit_but_an_overflow_is_not()
    close(nd.mle(function(v) return -(v - 2) ^ 2 / 2 + 0 * nd.sqrt(v - 1) end, 3):confint(PROFILE).lower, 1)
    local interval = nd.mle(function(v) return -(nd.sinh(v) / nd.cosh(v)) ^ 2 end, 0.1):confint(PROFILE)
    lu.assertNaN(interval.upper)
    lu.assertEquals(t.codes(interval), { "profile_failed", "profile_failed" })
end

function TestProfile.test_a_parabola_takes_few_fits()
    local calls = 0
    local fit = nd.mle(function(mean)
        calls = calls + 1
        return nd.logpdf.poisson(100, mean)
    end, nd.positive(90))
    calls = 0
    local upper = fit:confint(PROFILE).upper
    close(2 * (upper - 100 - 100 * math.log(upper / 100)), Z ^ 2, 1e-8)
    lu.assertTrue(calls <= 16, calls)
end
