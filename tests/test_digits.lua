-- Printed figures and baselines resolve the standard error, however far the estimate is from zero.
local lu, nd, t = require "luaunit", require "nadir", require "support"

-- The mean is 2459000.3053, with an error of 0.01 / √2 = 0.0071; its sandwich error is 0.005.
local sample = 2459000.3053 + nd.array { -0.01, -0.01, 0.01, 0.01 }
local SIGMA = 0.01 * math.sqrt(2)
local function loglik(m) return nd.logpdf.normal(sample, m, SIGMA) end
local fit = nd.mle(loglik, 2459000)

local function shows(printed, ...)
    for _, figure in ipairs { ... } do
        lu.assertStrContains(tostring(printed), figure)
    end
end

TestDigits = {}

function TestDigits.test_estimates_and_limits()
    local line = nd.ols(nd.ones(4, 1), sample, { sigma = SIGMA })
    for _, printed in ipairs {
        fit,
        fit:table(),
        fit:confint(),
        fit:confint():table(),
        fit:confint { method = "profile" },
        fit:profile(1),
        fit:delta(function(m) return m end),
        line:predict { { 1 } },
    } do
        shows(printed, "2459000.3053", "2459000.2914", "2459000.3192")
    end
    shows(fit:sandwich(), "2459000.3053")
    shows(nd.bootstrap(sample, nd.mean), "2459000.3053", "2459000.2953", "2459000.3153")
    shows(nd.multistart(loglik, 2459000, { solver = nd.mle, starts = { 2459001 } }), "2459000.3053")
    -- t(3) = 3.182446, and a new observation's error is 0.01 √(4/3 × 5/4).
    shows(nd.ols(nd.ones(4, 1), sample):predict({ { 1 } }, { observation = true }), "2459000.305", "2459000.346")
end

function TestDigits.test_the_report()
    local folder <close> = t.folder()
    fit:report(folder.path .. "/fit.html")
    shows(t.read(folder.path .. "/fit.html"), "<td>2459000.3053</td>", "<td>2459000.3192</td>")
end

function TestDigits.test_rounding_is_not_resolved()
    local estimate = require("nadir.base.text").estimate
    lu.assertEquals(
        { estimate(2 + 2 ^ -51, 3e-16), estimate(1 / 3, 0), estimate(1 / 3, 0 / 0), estimate(-math.huge, 1) },
        { "2", "0.333333", "0.333333", "-inf" }
    )
end

function TestDigits.test_a_baseline_notices_a_hundredth_of_an_error()
    local folder <close> = t.folder()
    folder:write(
        "test_mean.lua",
        [[
        local nd = require "nadir"
        local y = 2459000 + nd.array { -1, -1, 1, 1 } / 64 + os.getenv "MOVE" / 128
        function test_mean()
            local fit = nd.mle(function(p) return nd.logpdf.normal(y, p.m[1], 1 / 64) end, { m = { 2459000.1 } })
            nd.testing.assert_baseline("mean", fit, tonumber(os.getenv "TOLERANCE" or ""))
        end]]
    )
    lu.assertEquals(select(2, folder:run("test --update", "MOVE=0")), 0)
    lu.assertEquals(select(2, folder:run("test", "MOVE=0.001")), 0)
    lu.assertEquals(select(2, folder:run("test", "MOVE=0.01 TOLERANCE=1e-6")), 0)
    shows(folder:run("test", "MOVE=0.01"), "x.m[1] is 2459000.000078", "off by 0.01 standard errors")
end
