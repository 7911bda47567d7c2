---How each distribution is drawn, and the parameters that it allows.
local array = require "nadir.array"
local continuous = require "nadir.array.continuous"
local core = require "nadir.core"

local HUGE, LARGEST_WHOLE = math.huge, 2 ^ 53
-- Below the first shape a gamma draw may underflow, and above the second the sum of two may overflow.
local SMALL_SHAPE, HUGE_SHAPE = 0.06, 1e300
-- The log of a gamma draw is about -1 / shape.
local LEAST_SHAPE = 1e-300
-- Beyond this, a gamma draw divided by its shape is 1 to the last bit.
local ENDLESS = 1e40

---@class nadir.DrawDomain
---@field [1] string what the parameter must be
---@field [2] fun(least: number, most: number): boolean
---@field is_whole? boolean

---@type table<string, nadir.DrawDomain>
local DOMAINS = {
    finite = { "finite", function(least, most) return least > -HUGE and most < HUGE end },
    spread = { "finite, and 0 or more", function(least, most) return least >= 0 and most < HUGE end },
    positive = { "positive and finite", function(least, most) return least > 0 and most < HUGE end },
    shape = { "finite, and at least 1e-300", function(least, most) return least >= LEAST_SHAPE and most < HUGE end },
    freedom = { "at least 1e-300", function(least) return least >= LEAST_SHAPE end },
    share = { "from 0 to 1", function(least, most) return least >= 0 and most <= 1 end },
    count = {
        "a whole number from 0 to 2^53",
        function(least, most) return least >= 0 and most <= LARGEST_WHOLE end,
        is_whole = true,
    },
    whole = {
        "a whole number within 2^53 of 0",
        function(least, most) return least >= -LARGEST_WHOLE and most <= LARGEST_WHOLE end,
        is_whole = true,
    },
}

---@class nadir.Draw
---@field make fun(draw: (fun(kind: string, a?: any, b?: any): nadir.Array), ...): nadir.Array
---@field is_interval? boolean the first parameter may not exceed the second
---@field [integer] { name: string, domain: nadir.DrawDomain, default?: number }

---@type table<string, nadir.Draw>
local recipes = {}

---@param parameters string each as name:domain, or name:domain=default
local function define(name, parameters, make)
    recipes[name] = { make = make, is_interval = parameters:find("^low") ~= nil }
    for parameter, domain, default in parameters:gmatch("(%w+):(%a+)=?(%S*)") do
        table.insert(recipes[name], { name = parameter, domain = DOMAINS[domain], default = tonumber(default) })
    end
end

local function exponential(draw) return -array.log(draw("uniform")) end

define("uniform", "low:finite=0 high:finite=1", function(draw, low, high)
    local width, u = core.elementwise.sub(high, low), draw("uniform")
    return array.max(width) < HUGE and low + width * u or low * (1 - u) + high * u
end)
define("integer", "low:whole high:whole", function(draw, low, high) return draw("integer", low, high) end)
define("normal", "mean:finite=0 sd:spread=1", function(draw, mean, sd) return mean + sd * draw("normal") end)
define(
    "lognormal",
    "meanlog:finite=0 sdlog:spread=1",
    function(draw, meanlog, sdlog) return array.exp(meanlog + sdlog * draw("normal")) end
)
define(
    "logistic",
    "location:finite=0 scale:spread=1",
    function(draw, location, scale) return location + scale * array.logit(draw("uniform")) end
)
define("exponential", "rate:positive=1", function(draw, rate) return exponential(draw) / rate end)
define("binomial", "size:count prob:share", function(draw, size, prob) return draw("binomial", size, prob) end)
define("bernoulli", "prob:share=0.5", function(draw, prob) return draw("binomial", 1, prob) end)
define("poisson", "mean:spread", function(draw, mean) return draw("poisson", mean) end)

define("gamma", "shape:shape rate:positive=1", function(draw, shape, rate)
    if array.min(shape) >= SMALL_SHAPE then return draw("gamma", shape) / rate end
    return array.exp(draw("log_gamma", shape) - array.log(rate))
end)

define("weibull", "shape:shape scale:positive=1", function(draw, shape, scale)
    if array.min(shape) >= SMALL_SHAPE then return scale * exponential(draw) ^ array.pow(shape, -1) end
    return array.exp(array.log(scale) + array.log(exponential(draw)) / shape)
end)

define("beta", "a:shape b:shape", function(draw, a, b)
    if array.min(array.min(a, b)) < SMALL_SHAPE or array.max(array.max(a, b)) > HUGE_SHAPE then
        return array.sigmoid(draw("log_gamma", a) - draw("log_gamma", b))
    end
    local first = draw("gamma", a)
    return first / (first + draw("gamma", b))
end)

define("negative_binomial", "size:freedom mean:spread", function(draw, size, mean)
    size = array.min(size, ENDLESS)
    return draw("poisson", draw("gamma", size) / size * mean)
end)

define("student_t", "df:freedom location:finite=0 scale:positive=1", function(draw, df, location, scale)
    local half, spread = array.min(df, ENDLESS) / 2, scale * draw("normal")
    if array.min(half) >= SMALL_SHAPE then return location + spread / array.sqrt(draw("gamma", half) / half) end
    return location + spread * array.exp((array.log(half) - draw("log_gamma", half)) / 2)
end)

define("chi_squared", "df:shape", function(draw, df) return recipes.gamma.make(draw, df / 2, 0.5) end)

define("f", "df1:freedom df2:freedom", function(draw, df1, df2)
    local a, b = array.min(df1, ENDLESS) / 2, array.min(df2, ENDLESS) / 2
    if array.min(array.min(a, b)) >= SMALL_SHAPE then return draw("gamma", a) / a / (draw("gamma", b) / b) end
    return array.exp(draw("log_gamma", a) - draw("log_gamma", b) + array.log(b / a))
end)

define(
    "beta_binomial",
    "size:count shape1:shape shape2:shape",
    function(draw, size, a, b) return draw("binomial", size, recipes.beta.make(draw, a, b)) end
)

-- These go by inversion.
for name, shape in pairs { gumbel = "", gev = " shape:finite=0", gpd = " shape:finite=0" } do
    define(
        name,
        "location:finite=0 scale:positive=1" .. shape,
        function(draw, ...) return continuous[name].quantile(-1, draw("uniform"), ...) end
    )
end

return recipes
