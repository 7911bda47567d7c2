-- The 35 problems of J. J. More, B. S. Garbow and K. E. Hillstrom, "Testing
-- Unconstrained Optimization Software", ACM TOMS 7(1), 1981, in the paper's order.
--
--   local mgh = require "support.mgh"
--   for _, p in ipairs(mgh) do ... end
--
-- Each problem has
--   name, x0
--   residuals(x)   a new list of residuals; the objective f is the sum of their squares
--   minima         values of f: the global minimum first, then published local ones.
--                  The paper prints six digits; the further digits are computed.
--
-- mgh.start(p, factor) gives the paper's far starts, factor = 1, 10 or 100.
-- Residuals look up math.* at every call, so a host may replace those functions.
-- Only helical_valley branches on a parameter; only gulf uses math.abs.

local mgh = {}

local function list(n, f)
    local t = {}
    for i = 1, n do t[i] = f(i) end
    return t
end

local function sum(first, last, f)
    local s = 0.0
    for j = first, last do s = s + f(j) end
    return s
end

local function constant(n, value) return list(n, function() return value end) end

local function problem(name, x0, minima, residuals)
    mgh[#mgh + 1] = {
        name = name,
        x0 = list(#x0, function(j) return x0[j] + 0.0 end),
        minima = minima,
        residuals = residuals,
    }
end

-- factor * x0, except that an all-zero x0 (watson) becomes (factor, ..., factor).
function mgh.start(p, factor)
    local zero = sum(1, #p.x0, function(j) return p.x0[j]^2 end) == 0
    if zero and factor ~= 1 then return constant(#p.x0, factor + 0.0) end
    return list(#p.x0, function(j) return factor * p.x0[j] end)
end

local function rosenbrock(x)
    local r = {}
    for i = 1, #x, 2 do
        r[i] = 10 * (x[i + 1] - x[i]^2)
        r[i + 1] = 1 - x[i]
    end
    return r
end

local function powell_singular(x)
    local r = {}
    for i = 1, #x, 4 do
        r[i] = x[i] + 10 * x[i + 1]
        r[i + 1] = math.sqrt(5) * (x[i + 2] - x[i + 3])
        r[i + 2] = (x[i + 1] - 2 * x[i + 2])^2
        r[i + 3] = math.sqrt(10) * (x[i] - x[i + 3])^2
    end
    return r
end

-- 1
problem("rosenbrock", { -1.2, 1 }, { 0 }, rosenbrock)

-- 2
problem("freudenstein_roth", { 0.5, -2 }, { 0, 48.984253679 }, function(x)
    return { -13 + x[1] + ((5 - x[2]) * x[2] - 2) * x[2],
               -29 + x[1] + ((x[2] + 1) * x[2] - 14) * x[2] }
end)

-- 3
problem("powell_badly_scaled", { 0, 1 }, { 0 }, function(x)
    return { 1e4 * x[1] * x[2] - 1, math.exp(-x[1]) + math.exp(-x[2]) - 1.0001 }
end)

-- 4
problem("brown_badly_scaled", { 1, 1 }, { 0 }, function(x)
    return { x[1] - 1e6, x[2] - 2e-6, x[1] * x[2] - 2 }
end)

-- 5
problem("beale", { 1, 1 }, { 0 }, function(x)
    return { 1.5 - x[1] * (1 - x[2]), 2.25 - x[1] * (1 - x[2]^2), 2.625 - x[1] * (1 - x[2]^3) }
end)

-- 6: m = 10. f overflows to infinity at 100 x0.
problem("jennrich_sampson", { 0.3, 0.4 }, { 124.36218236 }, function(x)
    return list(10, function(i) return 2 + 2 * i - (math.exp(i * x[1]) + math.exp(i * x[2])) end)
end)

-- 7: the paper leaves x1 = 0 undefined; this takes the limit from x1 > 0.
problem("helical_valley", { -1, 0, 0 }, { 0 }, function(x)
    local theta
    if x[1] > 0 then
        theta = math.atan(x[2] / x[1]) / (2 * math.pi)
    elseif x[1] < 0 then
        theta = math.atan(x[2] / x[1]) / (2 * math.pi) + 0.5
    else
        theta = x[2] < 0 and -0.25 or 0.25
    end
    return { 10 * (x[3] - 10 * theta), 10 * (math.sqrt(x[1]^2 + x[2]^2) - 1), x[3] }
end)

-- 8: the second value is a limit, as x2 and x3 go to minus infinity.
local bard_y = { 0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.10, 4.39 }
problem("bard", { 1, 1, 1 }, { 8.2148773066e-3, 17.428693333 }, function(x)
    return list(15, function(i)
        local v = 16 - i
        local w = i < v and i or v
        return bard_y[i] - (x[1] + i / (v * x[2] + w * x[3]))
    end)
end)

-- 9
local gaussian_y = { 0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521, 0.3989,
                         0.3521, 0.2420, 0.1295, 0.0540, 0.0175, 0.0044, 0.0009 }
problem("gaussian", { 0.4, 1, 0 }, { 1.1279327696e-8 }, function(x)
    return list(15, function(i)
        return x[1] * math.exp(-x[2] * ((8 - i) / 2 - x[3])^2 / 2) - gaussian_y[i]
    end)
end)

-- 10
local meyer_y = { 34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744,
                      8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872 }
problem("meyer", { 0.02, 4000, 250 }, { 87.945855171 }, function(x)
    return list(16, function(i) return x[1] * math.exp(x[2] / (45 + 5 * i + x[3])) - meyer_y[i] end)
end)

-- 11: m = 99. The paper's "mi" is a misprint for a minus sign.
-- 10 x0 is the solution itself; at 100 x0 f is flat to machine precision.
problem("gulf", { 5, 2.5, 0.15 }, { 0 }, function(x)
    return list(99, function(i)
        local t = i / 100
        local y = 25 + (-50 * math.log(t))^(2 / 3)
        return math.exp(-math.abs(y - x[2])^x[3] / x[1]) - t
    end)
end)

-- 12: m = 10
problem("box_3d", { 0, 10, 20 }, { 0 }, function(x)
    return list(10, function(i)
        local t = i / 10
        return math.exp(-t * x[1]) - math.exp(-t * x[2]) - x[3] * (math.exp(-t) - math.exp(-10 * t))
    end)
end)

-- 13: the Hessian is singular at the solution.
problem("powell_singular", { 3, -1, 0, 1 }, { 0 }, powell_singular)

-- 14
problem("wood", { -3, -1, -3, -1 }, { 0 }, function(x)
    return { 10 * (x[2] - x[1]^2), 1 - x[1], math.sqrt(90) * (x[4] - x[3]^2), 1 - x[3],
               math.sqrt(10) * (x[2] + x[4] - 2), (x[2] - x[4]) / math.sqrt(10) }
end)

-- 15: the second value is a limit, as x1, x3 and x4 go to infinity.
local kowalik_y = { 0.1957, 0.1947, 0.1735, 0.1600, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246 }
local kowalik_u = { 4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625 }
problem("kowalik_osborne", { 0.25, 0.39, 0.415, 0.39 }, { 3.0750560385e-4, 1.0273430487e-3 }, function(x)
    return list(11, function(i)
        local u = kowalik_u[i]
        return kowalik_y[i] - x[1] * (u^2 + u * x[2]) / (u^2 + u * x[3] + x[4])
    end)
end)

-- 16: m = 20
problem("brown_dennis", { 25, 5, -5, -1 }, { 85822.201626 }, function(x)
    return list(20, function(i)
        local t = i / 5
        return (x[1] + t * x[2] - math.exp(t))^2 + (x[3] + x[4] * math.sin(t) - math.cos(t))^2
    end)
end)

-- 17
local osborne1_y = {
    0.844, 0.908, 0.932, 0.936, 0.925, 0.908, 0.881, 0.850, 0.818, 0.784, 0.751,
    0.718, 0.685, 0.658, 0.628, 0.603, 0.580, 0.558, 0.538, 0.522, 0.506, 0.490,
    0.478, 0.467, 0.457, 0.448, 0.438, 0.431, 0.424, 0.420, 0.414, 0.411, 0.406 }
problem("osborne1", { 0.5, 1.5, -1, 0.01, 0.02 }, { 5.4648946975e-5 }, function(x)
    return list(33, function(i)
        local t = 10 * (i - 1)
        return osborne1_y[i] - (x[1] + x[2] * math.exp(-t * x[4]) + x[3] * math.exp(-t * x[5]))
    end)
end)

-- 18: m = 13. The second value is the paper's, but its point is a saddle (x1 = x5, x3 = x6,
-- least Hessian eigenvalue -0.0098). Descent from x0 reaches it by keeping that symmetry.
problem("biggs_exp6", { 1, 2, 1, 1, 1, 1 }, { 0, 5.6556499255e-3 }, function(x)
    return list(13, function(i)
        local t = i / 10
        local y = math.exp(-t) - 5 * math.exp(-10 * t) + 3 * math.exp(-4 * t)
        return x[3] * math.exp(-t * x[1]) - x[4] * math.exp(-t * x[2]) + x[6] * math.exp(-t * x[5]) - y
    end)
end)

-- 19
local osborne2_y = {
    1.366, 1.191, 1.112, 1.013, 0.991, 0.885, 0.831, 0.847, 0.786, 0.725, 0.746, 0.679, 0.608,
    0.655, 0.616, 0.606, 0.602, 0.626, 0.651, 0.724, 0.649, 0.649, 0.694, 0.644, 0.624, 0.661,
    0.612, 0.558, 0.533, 0.495, 0.500, 0.423, 0.395, 0.375, 0.372, 0.391, 0.396, 0.405, 0.428,
    0.429, 0.523, 0.562, 0.607, 0.653, 0.672, 0.708, 0.633, 0.668, 0.645, 0.632, 0.591, 0.559,
    0.597, 0.625, 0.739, 0.710, 0.729, 0.720, 0.636, 0.581, 0.428, 0.292, 0.162, 0.098, 0.054 }
problem("osborne2", { 1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5 }, { 4.0137736294e-2 }, function(x)
    return list(65, function(i)
        local t = (i - 1) / 10
        return osborne2_y[i] - (x[1] * math.exp(-t * x[5])
                              + x[2] * math.exp(-(t - x[9])^2 * x[6])
                              + x[3] * math.exp(-(t - x[10])^2 * x[7])
                              + x[4] * math.exp(-(t - x[11])^2 * x[8]))
    end)
end)

-- 20: n = 9
problem("watson", constant(9, 0), { 1.3997601381e-6 }, function(x)
    local r = list(29, function(i)
        local t = i / 29
        local slope = sum(2, #x, function(j) return (j - 1) * x[j] * t^(j - 2) end)
        local value = sum(1, #x, function(j) return x[j] * t^(j - 1) end)
        return slope - value^2 - 1
    end)
    r[30] = x[1]
    r[31] = x[2] - x[1]^2 - 1
    return r
end)

-- 21: n = 10
problem("extended_rosenbrock", list(10, function(j) return j % 2 == 1 and -1.2 or 1 end), { 0 }, rosenbrock)

-- 22: n = 12
problem("extended_powell", { 3, -1, 0, 1, 3, -1, 0, 1, 3, -1, 0, 1 }, { 0 }, powell_singular)

-- 23: n = 10, as are 24 to 34.
problem("penalty1", list(10, function(j) return j end), { 7.0876514671e-5 }, function(x)
    local r = list(#x, function(i) return math.sqrt(1e-5) * (x[i] - 1) end)
    r[#x + 1] = sum(1, #x, function(j) return x[j]^2 end) - 0.25
    return r
end)

-- 24
problem("penalty2", constant(10, 0.5), { 2.9366053746e-4 }, function(x)
    local n, a = #x, math.sqrt(1e-5)
    local r = { x[1] - 0.2 }
    for i = 2, n do
        local y = math.exp(i / 10) + math.exp((i - 1) / 10)
        r[i] = a * (math.exp(x[i] / 10) + math.exp(x[i - 1] / 10) - y)
    end
    for i = 2, n do r[n + i - 1] = a * (math.exp(x[i] / 10) - math.exp(-1 / 10)) end
    r[2 * n] = sum(1, n, function(j) return (n - j + 1) * x[j]^2 end) - 1
    return r
end)

-- 25
problem("variably_dimensioned", list(10, function(j) return 1 - j / 10 end), { 0 }, function(x)
    local r = list(#x, function(i) return x[i] - 1 end)
    local s = sum(1, #x, function(j) return j * (x[j] - 1) end)
    r[#x + 1] = s
    r[#x + 2] = s^2
    return r
end)

-- 26: many local minima. The second value is not in the paper; it is the one usually reached from x0.
problem("trigonometric", constant(10, 1 / 10), { 0, 2.7950561219e-5 }, function(x)
    local s = sum(1, #x, function(j) return math.cos(x[j]) end)
    return list(#x, function(i) return #x - s + i * (1 - math.cos(x[i])) - math.sin(x[i]) end)
end)

-- 27: f = 1 at (0, ..., 0, n + 1).
problem("brown_almost_linear", constant(10, 0.5), { 0, 1 }, function(x)
    local n = #x
    local s = sum(1, n, function(j) return x[j] end)
    local r = list(n - 1, function(i) return x[i] + s - (n + 1) end)
    local product = 1.0
    for j = 1, n do product = product * x[j] end
    r[n] = product - 1
    return r
end)

local parabola = list(10, function(j) return j / 11 * (j / 11 - 1) end)

-- 28
problem("discrete_boundary_value", parabola, { 0 }, function(x)
    local h = 1 / (#x + 1)
    return list(#x, function(i)
        local left, right = i > 1 and x[i - 1] or 0, i < #x and x[i + 1] or 0
        return 2 * x[i] - left - right + h^2 * (x[i] + i * h + 1)^3 / 2
    end)
end)

-- 29
problem("discrete_integral_equation", parabola, { 0 }, function(x)
    local h = 1 / (#x + 1)
    return list(#x, function(i)
        local below = sum(1, i, function(j) return j * h * (x[j] + j * h + 1)^3 end)
        local above = sum(i + 1, #x, function(j) return (1 - j * h) * (x[j] + j * h + 1)^3 end)
        return x[i] + h * ((1 - i * h) * below + i * h * above) / 2
    end)
end)

-- 30
problem("broyden_tridiagonal", constant(10, -1), { 0 }, function(x)
    return list(#x, function(i)
        local left, right = i > 1 and x[i - 1] or 0, i < #x and x[i + 1] or 0
        return (3 - 2 * x[i]) * x[i] - left - 2 * right + 1
    end)
end)

-- 31
problem("broyden_banded", constant(10, -1), { 0 }, function(x)
    return list(#x, function(i)
        local s = 0.0
        for j = i - 5, i + 1 do
            if j >= 1 and j <= #x and j ~= i then s = s + x[j] * (1 + x[j]) end
        end
        return x[i] * (2 + 5 * x[i]^2) + 1 - s
    end)
end)

-- 32 to 34 have m = 20 residuals.
local m = 20

-- 32
problem("linear_full_rank", constant(10, 1), { m - 10 }, function(x)
    local s = sum(1, #x, function(j) return x[j] end)
    return list(m, function(i) return (i <= #x and x[i] or 0) - 2 * s / m - 1 end)
end)

-- 33: the minimisers form a hyperplane.
problem("linear_rank1", constant(10, 1), { m * (m - 1) / (2 * (2 * m + 1)) }, function(x)
    local s = sum(1, #x, function(j) return j * x[j] end)
    return list(m, function(i) return i * s - 1 end)
end)

-- 34: as 33, and x1 and xn have no effect. The first and last residuals are constants.
problem("linear_rank1_zero", constant(10, 1), { (m^2 + 3 * m - 6) / (2 * (2 * m - 3)) }, function(x)
    local s = sum(2, #x - 1, function(j) return j * x[j] end)
    return list(m, function(i) return (i == 1 or i == m) and -1.0 or (i - 1) * s - 1 end)
end)

-- 35: n = m = 8
problem("chebyquad", list(8, function(j) return j / 9 end), { 3.5168737257e-3 }, function(x)
    local n = #x
    local r = constant(n, 0.0)
    for j = 1, n do
        local z = 2 * x[j] - 1
        local previous, current = 1.0, z
        for i = 1, n do
            r[i] = r[i] + current / n
            previous, current = current, 2 * z * current - previous
        end
    end
    for i = 2, n, 2 do r[i] = r[i] + 1 / (i^2 - 1) end
    return r
end)

return mgh
