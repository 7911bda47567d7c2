-- Expected values are those of Python's cmath, or identities.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses, C = t.close, t.refuses, nd.complex

local function parts(z) return { z.re, z.im } end

local function relative(z, re, im) close({ z.re / re, z.im / im }, { 1, 1 }, 1e-15) end

TestComplex = {}

function TestComplex.test_arithmetic_with_every_kind_on_either_side()
    local z, v = C(3, 4), nd.array { 1, 2 }
    close(parts(z * C(1, -2) + 1 - z / C(0, 1)), { 8, 1 }, 0)
    close(parts(v + z), { { 4, 5 }, { 4, 4 } }, 0)
    close(parts(v - z), { { -2, -1 }, { -4, -4 } }, 0)
    close(parts({ 1, 2 } * z), { { 3, 6 }, { 4, 8 } }, 0)
    close(parts(25 * v / z), { { 3, 6 }, { -4, -8 } }, 0)
    close(parts(C(1, v) ^ 2), { { 0, -3 }, { 2, 4 } }, 0)
    close(parts(v ^ C(2)), { { 1, 4 }, { 0, 0 } }, 1e-15)
    close(parts(C(v, v) ^ 0), { { 1, 1 }, { 0, 0 } }, 0)
    close(
        { nd.abs(z), math.abs(z), nd.arg(C(0, 2)), nd.angle(-1), nd.conj(z).im },
        { 5, 5, math.pi / 2, math.pi, -4 }
    )
    close(parts(nd.sum(C(v, 1)) + nd.mean(C(v, 1)) + nd.dot(v, C(v, 1))), { 9.5, 6 }, 0)
    close(parts(nd.where({ 1, 0 }, z, 7)), { { 3, 7 }, { 4, 0 } }, 0)
    lu.assertTrue(z == C(3, 4) and z ~= C(3, 5))
end

function TestComplex.test_functions()
    local z = C(-1.5, 0.7)
    for name, value in pairs {
        exp = { 0.17065935973706328, 0.14374439572379707 },
        log = { 0.5039789601999894, 2.704965493776252 },
        sqrt = { 0.27865259349653004, 1.2560442937501617 },
        sin = { -1.2520247904576618, 0.053660088298855685 },
        cos = { 0.08878714307836615, 0.7566834395044794 },
        tan = { -0.12156023989318226, 1.6403580932846322 },
        sinh = { -1.6285627557746438, 1.5154638817677113 },
        cosh = { 1.7992221155117072, -1.3717194860439141 },
        tanh = { -0.9785346579475253, 0.09625761166375989 },
        log10 = { 0.21887528141019397, 1.174751587685731 },
    } do
        close({ [name] = parts(nd[name](z)) }, { [name] = value }, 1e-14)
    end
    for _, w in ipairs { C(0.3, -2), 2.5, -3, 0.5 } do
        close(parts(z ^ w), parts(nd.exp(w * nd.log(z))), 1e-14)
    end
    close({ parts(C(0) ^ 1.5), parts(C(0) ^ C(2, 1)), parts(C(0) ^ C(0)) }, { { 0, 0 }, { 0, 0 }, { 1, 0 } }, 0)
end

function TestComplex.test_cuts_and_extremes()
    close({ nd.sqrt(C(-4, 0)).im, nd.sqrt(C(-4, -0.0)).im, nd.sqrt(1 - C(5)).im }, { 2, -2, 2 }, 0)
    close({ nd.log(C(-1, 0)).im, nd.log(nd.conj(C(-1))).im }, { math.pi, -math.pi }, 0)
    for exponent = -307, 307, 13 do
        local size = 10 ^ exponent
        relative(C(size, 2 * size) / C(3 * size, 4 * size), 0.44, 0.08)
        relative(1 / C(3 * size, 4 * size), 0.12 / size, -0.16 / size)
        close(nd.abs(C(3 * size, 4 * size)) / size, 5, 1e-15)
    end
    relative(nd.log(C(1, 1e-10)), 5e-21, 1e-10)
    relative(nd.expm1(C(1e-20, 1e-20)), 1e-20, 1e-20)
    close(parts(nd.tanh(C(1000, 2))), { 1, 0 }, 0)
end

function TestComplex.test_entries_and_text()
    local re = nd.array { 1, 2, 3 }
    local z = C(re, { 0, -1, 0.5 })
    local shifted = z + 1
    z[1], z[3] = C(7, 8), 9
    lu.assertEquals({ #z, re[1], shifted.im[1], tostring(z[2]) }, { 3, 1, 0, "2-1i" })
    lu.assertEquals(tostring(z), "[7+8i, 2-1i, 9+0i]")
    close(parts(C(z:tolist())[{ 2, 1 }]), { { 2, 7 }, { -1, 8 } }, 0)
    close(parts(nd.concat(0, z[{ 1 }])), { { 0, 7 }, { 0, 8 } }, 0)
    close(
        parts(nd.scan(function(product, w) return product * w, product end, C(0, 1), z)),
        { { 0, -8, -9 }, { 1, 7, 22 } },
        0
    )
    refuses("the real part is a vector of 3, but the imaginary part a vector of 2", C, re, { 1, 2 })
    refuses("no order", function() return z[1] < 2 end)
    refuses("not defined for complex", nd.floor, z)
    refuses("expected real numbers", nd.max, z)
    refuses("nd.complex(list)", nd.sum, z:tolist())
end

function TestComplex.test_linear_systems()
    local A, x = C { { C(1, 2), 3 }, { C(0, -1), C(2, 1) } }, C({ 1, -2 }, { 0.5, 3 })
    close(parts(nd.linear_solve(A, nd.dot(A, x))), { { 1, -2 }, { 0.5, 3 } }, 1e-14)
    close(parts(nd.linear_solve(A, A)), { { { 1, 0 }, { 0, 1 } }, { { 0, 0 }, { 0, 0 } } }, 1e-14)
end

function TestComplex.test_derivatives_of_identities()
    for name, same in pairs {
        root = function(z) return nd.sqrt(z) ^ 2 end,
        log = function(z) return nd.exp(nd.log(z)) end,
        polar = function(z) return nd.abs(z) * nd.exp(C(0, nd.arg(z))) end,
        quotient = function(z) return z.re / (z.re / z) end,
        tanh = function(z) return z * nd.tanh(z) * nd.cosh(z) / nd.sinh(z) end,
        tan = function(z) return z * nd.tan(z) * nd.cos(z) / nd.sin(z) end,
        power = function(z) return (z ^ (z / 9)) ^ (9 / z) end,
    } do
        for _, ones in ipairs { 1, nd.ones(3) } do
            local function f(p)
                local z = same(C(p[1] * ones, p[2]))
                return nd.mean(z.re ^ 2 * z.im)
            end
            t.same_derivatives(f, function(p) return p[1] ^ 2 * p[2] end, { -0.8, 0.6 }, 1e-12, name)
        end
    end
end

function TestComplex.test_a_squared_modulus_is_smooth_at_zero()
    close(nd.hessian(function(p) return nd.abs(C(p[1], p[2])) ^ 2 end, { 0, 0 }), { { 2, 0 }, { 0, 2 } }, 0)
end
