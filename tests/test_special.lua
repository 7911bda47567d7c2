-- The Voigt profile, Bessel functions and convolutions.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local INF, NAN, AUTOMATIC = math.huge, 0 / 0, { differentiation = "automatic" }

TestSpecial = {}

function TestSpecial.test_against_mpmath()
    for _, case in ipairs(require "support.special") do
        local name, at, value, slopes, bends = table.unpack(case)
        local function f(p) return nd[name](table.unpack(p)) end
        local label = name .. " " .. table.concat(at, " ")
        close({ [label] = f(at) }, { [label] = value }, { tolerance = 1e-13, absolute = 1e-300 })
        local found = { nd.gradient(f, at, AUTOMATIC), nd.diag(nd.hessian(f, at, AUTOMATIC)) }
        -- Derivatives in the order are differences, whose rounding is a share of the value.
        local floor = name == "voigt" and 1e-60 or 1e-10 * math.abs(value)
        close({ [label] = found }, { [label] = { slopes, bends } }, { tolerance = 1e-9, absolute = floor })
    end
end

function TestSpecial.test_edges()
    close(nd.voigt({ 0, 1, INF, 1, 1 }, { 0, 0, 1, -1, 1 }, { 0, 0, 1, 1, NAN }), { INF, 0, 0, NAN, NAN })
    close(nd.besselj({ 0, 1, -1, 0.5, -0.5 }, 0), { 1, 0, 0, 0, INF })
    close(nd.besselj({ 2, 3, -3, 0.5 }, -1.5), nd.besselj({ 2, 3, 3, 0 }, 1.5) * { 1, -1, 1, NAN })
    close({ nd.bessely(1, { 0, -1 }), nd.besselk(1, { 0, -1, INF }) }, { { -INF, NAN }, { INF, NAN, 0 } })
    close(nd.besseli_scaled(1, -2), -nd.besseli(1, 2) * math.exp(-2))
    local x = nd.range(9) * math.pi / 2
    close(nd.besselj(0.5, x), nd.sqrt(2 / (math.pi * x)) * nd.sin(x), { absolute = 1e-14 })
    -- The Wronskian, where the scaled functions are out of range.
    close(nd.dot(nd.besseli({ 2000, 2001 }, 1300), nd.besselk({ 2001, 2000 }, 1300)) * 1300, 1, 1e-11)
    refuses("expected 2 arguments", nd.besselj, 1)
    refuses("limit", nd.besselk, 1e9, 1)
end

function TestSpecial.test_inside_integrals_and_odes()
    local function area(p)
        return nd.integrate(function(x) return p[1] * nd.voigt(x, p[1], p[2]) end, -INF, INF) * p[2]
    end
    t.same_derivatives(area, function(p) return p[1] * p[2] end, { 0.7, 0.3 }, { absolute = 1e-7 })
    -- J1 is the slope of -J0, which rises as far as the first zero of J1, and then falls until past 7.
    local function rise(k)
        return nd.ode(function(time) return k * nd.max(nd.besselj(1, k * time), 0) end, 0, 0, { 6 })[1]
    end
    close({ rise(1), nd.gradient(rise, 1, AUTOMATIC) }, { 1.402759395702553, 0 }, { absolute = 1e-6 })
end

TestConvolution = {}

local function by_loops(values, kernel, rows)
    local sums = {}
    for k, i in ipairs(rows or nd.range(#values)) do
        local shift = i + (#kernel - 1) // 2 + 1
        local range = nd.range(math.max(1, shift - #kernel), math.min(#values, shift - 1))
        sums[k] = nd.dot(values[range], kernel[shift - range])
    end
    return nd.array(sums)
end

function TestConvolution.test_is_centred_as_in_scipy()
    close(nd.convolve({ 1, 2, 3, 4 }, { 1, 10 }), { 1, 12, 23, 34 }, 0)
    close(nd.convolve({ 1, 2 }, { 1, 10, 100, 1000, 10000 }), { 120, 1200 }, 0)
    close(nd.convolve({ 1, 2, 3, NAN }, { 1, 1, 0 }), { 3, 5, NAN, NAN }, 0)
    refuses("empty", nd.convolve, { 1 }, {})
    refuses("always centred", nd.convolve, { 1 }, { 1 }, "full")
end

function TestConvolution.test_derivatives_in_both()
    local rng = nd.rng(1)
    for _, sizes in ipairs { { 1, 4 }, { 6, 1 }, { 7, 4 }, { 3, 9 }, { 6000, 5001 }, { 4000, 20000 } } do
        local a, b, rows = rng:normal(sizes[1]), rng:normal(sizes[2]), rng:integer(4, sizes[1])
        local function model(convolve)
            return function(p) return nd.sum(convolve(nd.sin(p[1] * a), nd.sin(p[2] * b) * 1e-9, rows) ^ 2) * 1e18 end
        end
        t.same_derivatives(
            model(function(v, k) return nd.convolve(v, k)[rows] end),
            model(by_loops),
            { 0.5, 2 },
            1e-10
        )
    end
end

function TestConvolution.test_a_missing_value_reaches_only_as_far_as_a_long_kernel()
    local values = nd.ones(20000)
    values[10000] = NAN
    local sums = nd.convolve(values, nd.ones(4001))
    lu.assertEquals(nd.sum(nd.isnan(sums)), 4001)
    close({ sums[1], sums[7999], sums[8000] }, { 2001, 4001, NAN }, 1e-13)
end
