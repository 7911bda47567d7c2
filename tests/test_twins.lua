-- Small fits whose graphs differ only in their arrays share programs. Each is held against the closed form of a line.
local lu, nd, t = require "luaunit", require "nadir", require "support"

TestTwins = {}

local START = { a = 0, b = 0 }

local function line_through(x, y)
    local b = nd.sum((x - nd.mean(x)) * y) / nd.sum((x - nd.mean(x)) ^ 2)
    return { a = nd.mean(y) - b * nd.mean(x), b = b }
end

local function holds(fit, x, y)
    t.converged(fit, line_through(x, y))
    lu.assertEquals(fit.differentiation, "automatic")
end

function TestTwins.test_each_fit_has_its_own_arrays_numbers_and_indices()
    local rng = nd.rng(1)
    local x, y, rows, factor
    local function residuals(p) return (p.a + factor * p.b * x)[rows] - y end
    for k = 1, 12 do
        x, y, factor = rng:normal(20), rng:normal(20), 2 + k // 5
        rows = k % 3 == 1 and rng:integer(20, 20) or rows
        holds(nd.least_squares(residuals, START), factor * x[rows], y)
    end
end

function TestTwins.test_arrays_that_were_equal_need_not_be_so_again()
    local x, y = nd.linspace(1, 2, 10), nd.linspace(1, 2, 10) ^ 2
    for _, other in ipairs { x:copy(), y, x:copy() } do
        holds(nd.least_squares(function(p) return p.a + p.b * x - other - 1 end, START), x, other + 1)
    end
end

function TestTwins.test_an_answer_does_not_depend_on_the_fits_before_it()
    local x = nd.linspace(0, 3, 23)
    local function bits(seed)
        local y = 2 * nd.exp(-x) + nd.rng(seed):normal(#x) / 20
        local fit = nd.curve_fit(function(at, p) return p.a * nd.exp(-p.b * at) end, x, y, { a = 1, b = 2 })
        return ("%a %a %a %a %a %d"):format(fit.value, fit.x.a, fit.x.b, fit.se.a, fit.se.b, fit.evaluations)
    end
    local alone = bits(1)
    lu.assertNotEquals(bits(2), alone)
    lu.assertEquals(bits(1), alone)
end
