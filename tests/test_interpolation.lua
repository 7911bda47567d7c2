local lu, nd, t = require "luaunit", require "nadir", require "support"

local KNOTS, HEIGHTS = nd.array { 0, 1, 2.5, 3, 5, 8 }, nd.array { 1, 1.2, 4, 7.5, 8, 8.1 }
local METHODS = { "linear", "cubic", "monotone" }

TestInterpolation = {}

-- SciPy's CubicSpline(bc_type = "natural") and PchipInterpolator, and numpy.interp.
function TestInterpolation.test_against_scipy()
    for method, expected in pairs {
        linear = { 8.05, 1.08, 6.1, 2.5066666667 },
        cubic = { 7.0264458955, 1.1226268657, 6.1271164179, 1.3556793809 },
        monotone = { 8.0732438017, 1.0374857143, 6.3818706599, 1.9601375045 },
    } do
        t.close(nd.interpolate(KNOTS, HEIGHTS, { 6.5, 0.4, 2.8, 1.7 }, { method = method }), expected, 1e-9)
    end
end

function TestInterpolation.test_random_tables()
    local rng = nd.rng(1)
    for size = 2, 30 do
        local x, y = nd.cumsum(10 ^ rng:uniform(size, -3, 1)), nd.cumsum(rng:uniform(size) * rng:bernoulli(size))
        local at = nd.linspace(x[1] - 1, x[size] + 1, 99)
        for _, method in ipairs(METHODS) do
            lu.assertEquals(nd.interpolate(x, y, x, { method = method }):tolist(), y:tolist())
            t.close(nd.interpolate(x, 2 * x + 3, at, { method = method, outside = "extend" }), 2 * at + 3, 1e-9)
        end
        local curve = nd.interpolate(x, y, at, { method = "monotone", outside = "nearest" })
        lu.assertEquals({ curve[1], curve[99] }, { y[1], y[size] })
        lu.assertTrue(nd.min(curve[nd.linspace(2, 99, 98)] - curve[nd.linspace(1, 98, 98)]) > -1e-13)
    end
end

function TestInterpolation.test_shapes_and_missing_points()
    lu.assertEquals(nd.interpolate({ 0, 2 }, { 0, 4 }, 0.5), 1)
    lu.assertEquals(nd.interpolate({ 0, 2 }, { 0, 4 }, { { 0, 1 }, { 2, 0 } }):tolist(), { { 0, 2 }, { 4, 0 } })
    lu.assertEquals(nd.isnan(nd.interpolate({ 0, 2 }, { 0, 4 }, { 1, 0 / 0 })):tolist(), { 0, 1 })
end

function TestInterpolation.test_derivatives_in_the_table_and_the_points()
    for _, method in ipairs(METHODS) do
        local function f(p)
            return nd.sum(nd.interpolate(p.x, p.y, p.at, { method = method, outside = "extend" }) ^ 2)
        end
        local p = { x = KNOTS, y = HEIGHTS, at = nd.array { -1, 0.3, 2.7, 2.9, 6, 9 } }
        local by_differences = { differentiation = "finite-difference" }
        t.close(nd.gradient(f, p, { differentiation = "automatic" }), nd.gradient(f, p, by_differences), 1e-6)
        t.close(
            nd.hessian(f, p, { differentiation = "automatic" }),
            nd.hessian(f, p, by_differences),
            { absolute = 1e-3 }
        )
    end
end

function TestInterpolation.test_a_minimum_on_a_knot()
    local result = nd.minimize(function(x) return nd.interpolate(KNOTS, { 5, 4, 3, 1, 2, 6 }, x) end, 0.5)
    t.converged(result, 3)
end

function TestInterpolation.test_bad_tables()
    t.refuses("8.5 is outside the table, which runs from 0 to 8", nd.interpolate, KNOTS, HEIGHTS, { 1, 8.5 })
    t.refuses("x must rise, but row 2 is 1 and row 3 is 1", nd.interpolate, { 0, 1, 1 }, { 1, 2, 3 }, 0)
    t.refuses("row 2 of the table is not finite", nd.interpolate, { 0, 1 }, { 1, 0 / 0 }, 0)
    t.refuses("x has 6 values, but y has 2", nd.interpolate, KNOTS, { 1, 2 }, 0)
    t.refuses("2 or more", nd.interpolate, { 1 }, { 1 }, 1)
    local result = nd.minimize(function(x) return nd.interpolate(KNOTS, HEIGHTS, x) end, 9, t.quiet())
    lu.assertEquals(result.status, "not_finite")
    lu.assertStrContains(result.message, "9 is outside the table")
end
