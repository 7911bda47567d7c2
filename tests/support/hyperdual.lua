-- Exact first and second derivatives that owe nothing to nadir: numbers a + b ε₁ + c ε₂ + d ε₁ε₂ with ε² = 0.
local Number = {}

local function new(a, b, c, d) return setmetatable({ a, b or 0, c or 0, d or 0 }, Number) end
local function lift(x) return type(x) == "number" and new(x) or x end

local function chain(x, value, slope, bend)
    return new(value, slope * x[2], slope * x[3], slope * x[4] + bend * x[2] * x[3])
end

function Number.__add(x, y)
    x, y = lift(x), lift(y)
    return new(x[1] + y[1], x[2] + y[2], x[3] + y[3], x[4] + y[4])
end

function Number.__mul(x, y)
    x, y = lift(x), lift(y)
    local mixed = x[1] * y[4] + x[2] * y[3] + x[3] * y[2] + x[4] * y[1]
    return new(x[1] * y[1], x[1] * y[2] + x[2] * y[1], x[1] * y[3] + x[3] * y[1], mixed)
end

function Number.__pow(x, k) return chain(x, x[1] ^ k, k * x[1] ^ (k - 1), k * (k - 1) * x[1] ^ (k - 2)) end
function Number.__unm(x) return -1 * x end
function Number.__sub(x, y) return x + -y end
function Number.__div(x, y) return x * y ^ -1 end
function Number.__lt(x, y) return lift(x)[1] < lift(y)[1] end

local function extend(plain, slope, bend)
    return function(x)
        if type(x) == "number" then return plain(x) end
        return chain(x, plain(x[1]), slope(x[1]), bend(x[1]))
    end
end

local M = {
    math = {
        exp = extend(math.exp, math.exp, math.exp),
        sin = extend(math.sin, math.cos, function(x) return -math.sin(x) end),
        log = extend(math.log, function(x) return 1 / x end, function(x) return -1 / x ^ 2 end),
        abs = function(x) return x < 0 and -x or x end,
        max = function(x, y) return x < y and y or x end,
    },
}

--- Of `f(list, math)`.
function M.gradient_and_hessian(f, point)
    local gradient, hessian = {}, {}
    for i = 1, #point do
        hessian[i] = {}
        for j = 1, i do
            local p = {}
            for k, x in ipairs(point) do
                p[k] = new(x, k == i and 1 or 0, k == j and 1 or 0)
            end
            local value = lift(f(p, M.math))
            gradient[i], hessian[i][j], hessian[j][i] = value[2], value[4], value[4]
        end
    end
    return gradient, hessian
end

return M
