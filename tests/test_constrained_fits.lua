-- Fits under constraints, against the same models written without them.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local FIRST, SECOND = { 4.1, 5.3, 3.8, 6.0, 4.9, 5.5 }, { 7.2, 8.1, 6.4, 7.7, 8.8, 6.9 }
local START = { a = 4, b = 6, sd = nd.positive(1) }

local function loglik(p) return nd.concat(nd.logpdf.normal(FIRST, p.a, p.sd), nd.logpdf.normal(SECOND, p.b, p.sd)) end

local function fit_under(subject_to, way)
    return nd.mle(loglik, START, { subject_to = subject_to, differentiation = way })
end

local function limits(fit)
    local interval = fit:confint { method = "profile", workers = 1 }
    return { lower = interval.lower, upper = interval.upper }
end

TestConstrainedFits = {}

function TestConstrainedFits.test_a_curved_equality()
    local want = nd.mle(
        function(p) return loglik { a = p.a, b = 30 / p.a, sd = p.sd } end,
        { a = 4, sd = nd.positive(1) }
    )
    local b, interval = want:delta(function(p) return 30 / p.a end), limits(want)
    local function product(p) return nd.exactly(p.a * p.b, 30), nd.exactly(2 * p.a * p.b, 60) end
    for _, way in ipairs { "automatic", "finite-difference" } do
        local tied = fit_under(product, way)
        t.close(tied.se, { a = want.se.a, b = b.se, sd = want.se.sd }, 1e-4)
        t.close({ tied.rank, tied.aic, tied:cor("a", "b") }, { 2, want.aic, -1 })
    end
    local tied = fit_under(product)
    t.close(limits(tied).upper, { a = interval.upper.a, b = 30 / interval.lower.a, sd = interval.upper.sd }, 1e-5)
    lu.assertEquals(tied:delta(function(p) return p.a * p.b end).se, 0)
    t.close(tied:sandwich().se.a, want:sandwich().se.a)
    lu.assertEquals(nd.lrtest(tied, nd.mle(loglik, START)).df, 1)
end

function TestConstrainedFits.test_an_equality_that_fixes_a_parameter()
    local tied = fit_under(function(p) return nd.exactly(p.a, 5) end)
    local want = nd.mle(loglik, { a = nd.fixed(5), b = 6, sd = nd.positive(1) })
    t.close(
        { tied.se, tied.aic, limits(tied) },
        { want.se, want.aic, limits(want) },
        { tolerance = 1e-5, absolute = 1e-9 }
    )
    lu.assertEquals(tied.findings, {})
end

function TestConstrainedFits.test_an_inequality_is_as_a_bound()
    for _, most in ipairs { 4.5, 5.2 } do
        local tied = fit_under(function(p) return nd.at_most(p.a, most) end)
        local want = nd.mle(loglik, { a = nd.bounded(4, -math.huge, most), b = 6, sd = nd.positive(1) })
        t.close(
            { tied.se.b, tied.se.sd, tied.aic, limits(tied) },
            { want.se.b, want.se.sd, want.aic, limits(want) },
            1e-5
        )
        lu.assertEquals({ tied.se.a == tied.se.a, t.codes(tied) }, { most > 5, t.codes(want) })
    end
end

function TestConstrainedFits.test_a_curve_through_a_point()
    local x, y = nd.array { 0, 1, 2, 3, 4 }, nd.array { 9.7, 6.2, 3.6, 2.3, 1.2 }
    local want = nd.curve_fit(function(at, k) return 6 * nd.exp(-k * (at - 1)) end, x, y, 1)
    for _, way in ipairs { "automatic", "finite-difference" } do
        local function decay(at, p) return p.a * nd.exp(-p.k * at) end
        local tied = nd.curve_fit(decay, x, y, { a = 1, k = 1 }, {
            subject_to = function(p) return nd.exactly(decay(1, p), 6) end,
            differentiation = way,
        })
        t.close({ tied.se.k, tied.df, tied:predict(2.5).se }, { want.se, 4, want:predict(2.5).se }, 1e-4)
    end
end

function TestConstrainedFits.test_the_profile_of_a_quantity()
    local ratio = nd.mle(loglik, START):profile(function(p) return p.b / p.a end, { points = 3 })
    local want = nd.mle(
        function(p) return loglik { a = p.a, b = p.a * p.ratio, sd = p.sd } end,
        { a = 4, ratio = 1, sd = nd.positive(1) }
    ):profile("ratio", { points = 3 })
    t.close({ ratio.lower, ratio.upper, ratio.deviance[1] }, { want.lower, want.upper, want.deviance[1] }, 1e-5)
    t.refuses("one finite number", function()
        nd.mle(loglik, START):profile(function(p) return { p.a, p.b } end)
    end)
end

function TestConstrainedFits.test_a_quantity_that_spans_many_decades()
    local fit = nd.mle(loglik, START)
    local plain = fit:profile("a", { points = 1 })
    local steep = fit:profile(function(p) return nd.exp(-40 * p.a) end, { points = 1 })
    t.close({ math.log(steep.upper) / -40, math.log(steep.lower) / -40 }, { plain.lower, plain.upper }, 1e-5)
end
