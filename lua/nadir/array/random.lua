---Seeded random numbers. A draw takes the count first, as in R; without one it gives a single number.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.errors"

local M = {}

---@class nadir.Rng
---@field private generator any
---@field [string] function a draw for each recipe below
local Rng = {}
Rng.__index = Rng

---The seed and the stream of the parallel task that is running, if any.
---@type integer[]|nil
M.task_stream = nil

---@param seed? integer by default 0, or inside a task of nd.map that task's own stream
---@param stream? integer each stream of a seed is independent of the others
---@return nadir.Rng
function M.rng(seed, stream)
    if not seed and M.task_stream then
        seed, stream = M.task_stream[1], M.task_stream[2]
    end
    local whole = { "a whole number", function(value) return type(value) == "number" and math.tointeger(value) end }
    errors.check("nd.rng", "the seed", seed or 0, whole)
    errors.check("nd.rng", "the stream", stream or 0, whole)
    return setmetatable({ generator = core.generator(seed or 0, stream) }, Rng)
end

---Each takes a function that makes vectors of the basic draws, and then its parameters.
local recipes = {}

function recipes.uniform(draw, low, high)
    return (low or 0) + core.elementwise.sub(high or 1, low or 0) * draw("uniform")
end
function recipes.normal(draw, mean, sd) return (mean or 0) + (sd or 1) * draw("normal") end
function recipes.lognormal(draw, meanlog, sdlog) return array.exp(recipes.normal(draw, meanlog, sdlog)) end
function recipes.logistic(draw, location, scale)
    return (location or 0) + (scale or 1) * array.logit(draw("uniform"))
end
function recipes.exponential(draw, rate) return -array.log(draw("uniform")) / (rate or 1) end
function recipes.gamma(draw, shape, rate) return draw("gamma", shape or 0) / (rate or 1) end
function recipes.weibull(draw, shape, scale) return (scale or 1) * recipes.exponential(draw) ^ array.pow(shape, -1) end
function recipes.binomial(draw, size, prob) return draw("binomial", size or -1, prob or -1) end
function recipes.bernoulli(draw, prob) return draw("binomial", 1, prob or 0.5) end
function recipes.poisson(draw, mean) return draw("poisson", mean or -1) end
function recipes.negative_binomial(draw, size, mean) return draw("poisson", recipes.gamma(draw, size, size) * mean) end

function recipes.beta(draw, a, b)
    local first = recipes.gamma(draw, a)
    return first / (first + recipes.gamma(draw, b))
end

function recipes.student_t(draw, df, location, scale)
    return (location or 0)
        + (scale or 1) * draw("normal") / array.sqrt(2 * recipes.gamma(draw, core.elementwise.div(df, 2)) / df)
end

---Whole numbers from `low` to `high`, or from 1 to `low`.
function recipes.integer(draw, low, high)
    if not high then
        low, high = 1, low
    end
    return low + array.floor(draw("uniform") * (core.elementwise.sub(high, low) + 1))
end

for name, recipe in pairs(recipes) do
    Rng[name] = function(self, count, ...)
        if getmetatable(self) ~= Rng then errors.fail("call it with a colon, as in rng:%s(10)", name) end
        local draws = recipe(function(kind, a, b) return self.generator:draw(kind, count or 1, a, b) end, ...)
        if array.sum(array.isnan(draws)) > 0 then
            errors.fail("rng:%s: a parameter is missing or impossible", name)
        end
        return count and draws or draws[1]
    end
end

---The numbers 1 to `count` in a random order.
---@param count integer
---@return nadir.Array
function Rng:permutation(count)
    local order, draws = core.fill(1, 1, count), self.generator:draw("uniform", count)
    for i = count, 2, -1 do
        local j = draws[i] * i // 1 + 1
        order[i], order[j] = order[j], order[i]
    end
    return order
end

return M
