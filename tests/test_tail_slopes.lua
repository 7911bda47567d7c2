-- Derivatives of tails at extreme arguments, against forms that are simple there.
local nd, t = require "nadir", require "support"

local function agree(f, simple, x, tolerance)
    local function by_logs(g)
        return function(p) return g(table.unpack(nd.exp(p) * nd.array(x))) end
    end
    local at = nd.zeros(#x)
    local accuracy = { tolerance = tolerance, absolute = tolerance }
    t.close(nd.gradient(by_logs(f), at), nd.gradient(by_logs(simple), at), accuracy)
    t.close(nd.hessian(by_logs(f), at), nd.hessian(by_logs(simple), at), accuracy)
end

TestTailSlopes = {}

function TestTailSlopes.test_powers_and_exponentials()
    for _, x in ipairs { { 1e-20, 3e20 }, { 1e-9, 1e14 }, { 0.3, 1e-6 }, { 0.9, 40 } } do
        agree(
            function(at, b) return nd.logsf.beta(at, 1, b) end,
            function(at, b) return b * nd.log1p(-at) end,
            x,
            1e-5
        )
    end
    for _, x in ipairs { { 1e-20, 0.01 }, { 1 - 1e-3, 1e5 }, { 0.3, 1e-6 }, { 0.1, 900 } } do
        agree(
            function(at, a) return nd.logcdf.beta(at, a, 1) end,
            function(at, a) return a * nd.log(at) end,
            x,
            1e-5
        )
    end
    agree(function(x) return nd.logsf.gamma(x, 2) end, function(x) return nd.log1p(x) - x end, { 1e8 }, 1e-6)
end

function TestTailSlopes.test_limits_of_large_shapes()
    for _, kind in ipairs { "logpdf", "logcdf", "logsf" } do
        local f = nd[kind]
        agree(
            function(x, df) return f.student_t(x, df) end,
            function(x, df) return f.normal(x) + 0 * df end,
            { 2, 1e15 },
            1e-7
        )
        local function poisson(mean, size) return f.poisson(3, mean) + 0 * size end
        agree(function(mean, size) return f.negative_binomial(3, size, mean) end, poisson, { 5, 1e14 }, 1e-7)
        agree(function(mean, size) return f.binomial(3, 1e15, mean / 1e15) + 0 * size end, poisson, { 5, 1 }, 1e-7)
    end
end

function TestTailSlopes.test_large_counts_and_shapes()
    agree(
        function(mean) return nd.logpdf.poisson(1e6, mean) end,
        function(mean) return 1e6 * nd.log(mean) - mean end,
        { 1.0002e6 },
        1e-9
    )
    agree(
        function(shape, rate) return nd.logpdf.gamma(1.01, shape, rate) end,
        function(shape, rate) return shape * nd.log(1.01 * rate) - nd.lgamma(shape) - 1.01 * rate end,
        { 2e5, 2e5 },
        1e-8
    )
end

function TestTailSlopes.test_the_far_normal_tail()
    for _, z in ipairs { 200, 1e5, 1e9 } do
        agree(
            function(x) return nd.logsf.normal(x) end,
            function(x) return -x ^ 2 / 2 - nd.log(x) - x ^ -2 end,
            { z },
            1e-11
        )
    end
end
