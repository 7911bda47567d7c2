-- A trial as the judge sees it: canonical data, a cost in units of log-likelihood, and differences of that cost.
-- Derivatives are along `axes`, a list of { index, unit } for the parameters that no bound holds.
local P, plain = require "support.property.parameters", require "support.property.plain"
local map, unpack = plain.map, table.unpack

local SLACK = 1e-6 -- values this close are the same: relatively for sums, and absolutely for log-likelihoods
local ROUNDING = 1e-14 -- of the canonical cost, for each observation
local FIRST_STEP = 1e-6 -- near the cube root of the rounding, less for peaks and poles that are sharper than a unit
local SECOND_STEP = 2e-4 -- near its fourth root
local ON_BOUND = 1e-9 -- of a unit; well above the rounding of the map from the user's parameters

local Problem = {}
Problem.__index = Problem

--- Maps back the rounded data and bounds that nadir saw.
function Problem.new(trial)
    local family, d, count = trial.family, trial.disguise, #trial.y
    local weight = family.draw and 1 or family.absolute and count or count / 2
    return setmetatable({
        family = family,
        x = map(trial.x, function(x) return (x - d.x0) / d.sx end),
        y = map(trial.y, function(y) return (y - d.y0) / d.sy end),
        lower = trial.lower,
        upper = trial.upper,
        open = trial.domains == "open",
        weight = weight,
        slack = SLACK * weight,
        rounding = ROUNDING * count,
    }, Problem)
end

--- Each observation's log-likelihood, or its residual.
function Problem:terms(c)
    local f, x, y, terms = self.family.canonical, self.x, self.y, {}
    local c1, c2, c3, c4, c5, c6 = unpack(c)
    for i = 1, #y do
        terms[i] = self.family.draw and f(x[i], y[i], c1, c2, c3, c4, c5, c6)
            or f(x[i], c1, c2, c3, c4, c5, c6) - y[i]
    end
    return terms
end

--- Minus the log-likelihood; for a curve, with the scale of the errors profiled out.
function Problem:total(terms)
    local sum, family = 0, self.family
    if not (family.draw or family.absolute) then return self.weight * math.log(plain.dot(terms, terms)) end
    for i = 1, #terms do
        sum = sum + (family.absolute and math.abs(terms[i]) or terms[i])
    end
    return family.draw and -sum or self.weight * math.log(sum)
end

function Problem:cost(c) return self:total(self:terms(c)) end

--- The axes at `c`, and those of the parameters on a bound, whose units point inwards.
function Problem:axes(c)
    local free, held = {}, {}
    for j, parameter in ipairs(self.family.parameters) do
        local on_log_scale = self.open and parameter.open == "positive"
        local unit = (on_log_scale and P.relative or parameter.unit)(c[j], c)
        local low, high = c[j] - self.lower[j] <= ON_BOUND * unit, self.upper[j] - c[j] <= ON_BOUND * unit
        table.insert((low or high) and held or free, { index = j, unit = high and -unit or unit })
    end
    return free, held
end

--- `c` after a step along one axis, whatever the bounds.
function Problem.along(c, axis, step)
    local moved = { unpack(c) }
    moved[axis.index] = c[axis.index] + step * axis.unit
    return moved
end

--- `c` after a step along each axis, kept within the bounds.
function Problem:moved(c, axes, steps)
    local moved = { unpack(c) }
    for k, axis in ipairs(axes) do
        local j = axis.index
        moved[j] = math.max(self.lower[j], math.min(self.upper[j], c[j] + steps[k] * axis.unit))
    end
    return moved
end

--- For each axis, the slopes of the list `f(c)`. `stretch` lengthens the usual step.
function Problem.slopes(f, c, axes, stretch)
    local h = FIRST_STEP * (stretch or 1)
    return map(axes, function(axis)
        local down = f(Problem.along(c, axis, -h))
        return map(f(Problem.along(c, axis, h)), function(up, i) return (up - down[i]) / (2 * h) end)
    end)
end

--- The gradient, and the information from first derivatives: Gauss and Newton's, or the scores' outer product.
function Problem:first_order(c, axes, stretch)
    local terms = self:terms(c)
    local scale = self.family.draw and 1 or math.sqrt(#terms / plain.dot(terms, terms))
    local pulls = map(terms, function(term) return self.family.draw and -1 or scale * term end)
    local columns = map(Problem.slopes(function(at) return self:terms(at) end, c, axes, stretch), function(column)
        return map(column, function(slope) return scale * slope end)
    end)
    return map(columns, function(column) return plain.dot(column, pulls) end), plain.gram(columns)
end

function Problem:hessian(c, axes, stretch)
    local h, centre, bends, H = SECOND_STEP * (stretch or 1), self:cost(c), {}, {}
    local function bend(a, b)
        local up, down = Problem.along(c, a, h), Problem.along(c, a, -h)
        if b then
            up, down = Problem.along(up, b, h), Problem.along(down, b, -h)
        end
        return (self:cost(up) - 2 * centre + self:cost(down)) / h ^ 2
    end
    for j, axis in ipairs(axes) do
        bends[j], H[j] = bend(axis), {}
        for k = 1, j - 1 do
            H[j][k] = (bend(axis, axes[k]) - bends[j] - bends[k]) / 2
            H[k][j] = H[j][k]
        end
        H[j][j] = bends[j]
    end
    return H
end

return Problem
