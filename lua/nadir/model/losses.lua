---Robust losses. A residual r costs C² ρ(z), where z = (r / C)² and C is the loss's scale.
local core = require "nadir.core"

local each = core.elementwise

-- Below this, five terms of its series give log(1 + z) / z to rounding, and keep its derivatives from cancelling.
local SERIES = 1e-3

---@class nadir.LossFormulas
---@field ratio fun(z: nadir.Array): nadir.Array ρ / z
---@field weight fun(z: nadir.Array): nadir.Array ρ′, so that the influence ψ is r ρ′
---@field curvature fun(z: nadir.Array): nadir.Array ψ′ = ρ′ + 2 z ρ″

---@type table<string, nadir.LossFormulas>
local FORMULAS = {
    huber = {
        ratio = function(z)
            local beyond = each.max(z, 1)
            return (2 * each.sqrt(beyond) - 1) / beyond
        end,
        weight = function(z) return 1 / each.sqrt(each.max(z, 1)) end,
        curvature = function(z) return each.less_equal(z, 1) end,
    },
    soft_l1 = {
        ratio = function(z) return 2 / (1 + each.sqrt(1 + z)) end,
        weight = function(z) return 1 / each.sqrt(1 + z) end,
        curvature = function(z) return (1 + z) ^ -1.5 end,
    },
    cauchy = {
        ratio = function(z)
            local small, large = each.min(z, SERIES), each.max(z, SERIES)
            local series = 1 - small * (1 / 2 - small * (1 / 3 - small * (1 / 4 - small / 5)))
            return each.log1p(large) / large + (series - each.log1p(SERIES) / SERIES)
        end,
        weight = function(z) return 1 / (1 + z) end,
        curvature = function(z) return (1 - z) / (1 + z) ^ 2 end,
    },
}

---@class nadir.Loss
---@field name string
---@field scale number
---@field formulas nadir.LossFormulas
local Loss = {}
Loss.__index = Loss

---Residuals whose squares are the loss, so that every method for least squares minimises it.
---@param r nadir.Array
---@return nadir.Array
function Loss:shrink(r) return r * each.sqrt(self.formulas.ratio((r / self.scale) ^ 2)) end

---The derivative of `shrink`, which is positive.
---@param r nadir.Array
---@return nadir.Array
function Loss:slope(r)
    local z = (r / self.scale) ^ 2
    return self.formulas.weight(z) / each.sqrt(self.formulas.ratio(z))
end

---@param r nadir.Array
---@return nadir.Array
function Loss:influence(r) return r * self.formulas.weight((r / self.scale) ^ 2) end

---@param r nadir.Array
---@return nadir.Array
function Loss:curvature(r) return self.formulas.curvature((r / self.scale) ^ 2) end

---@param name? string
---@param scale? number
---@return nadir.Loss|nil loss nil for plain squares
return function(name, scale)
    return FORMULAS[name] and setmetatable({ name = name, scale = scale or 1, formulas = FORMULAS[name] }, Loss)
end
