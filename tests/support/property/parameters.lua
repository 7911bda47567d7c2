-- Kinds of parameter, and the map between their canonical values `c`, a list, and the user's `p`, by name.
--
-- A disguise `d` shows the user x0 + sx x and y0 + sy y. A parameter then becomes origin + factor c + offset, where
-- `convert(d, c)` gives the factor and the offset from later parameters only, so the map inverts from last to first.
-- `unit(value, c)` is a change that alters the model appreciably; the judge measures every step in it.
local map = require("support.property.plain").map
local abs = math.abs

local M = {}

local BOUND_FACTOR = 30 -- a user's bounds are generous, yet a search that runs off meets them

local function absolute(value) return math.max(abs(value), 1) end
function M.relative(value) return value == 0 and 1 or abs(value) end

local function not_negative() return 0, math.huge end
local function around(truth) return truth / BOUND_FACTOR, truth * BOUND_FACTOR end

local function same() return 1 end
local function like_x(d) return d.sx end
local function like_y(d) return d.sy end

--- A constructor of parameters whose true value is drawn from `low` to `high`; `own` overrides the kind's fields.
local function kind(fields)
    return function(name, low, high, own)
        local parameter = { name = name, low = low, high = high, unit = absolute, convert = same }
        for _, source in ipairs { fields, own } do
            for key, value in pairs(source) do
                parameter[key] = value
            end
        end
        return parameter
    end
end

M.number = kind {}
M.shape = kind { unit = M.relative, open = "positive", bounds = around }
M.width = kind { convert = like_x, unit = M.relative, open = "positive", bounds = around }
M.spread = kind { convert = like_y, unit = M.relative, open = "positive", bounds = around }
M.height = kind { convert = like_y, unit = M.relative, open = "positive", bounds = not_negative }
M.level = kind { convert = like_y, origin = "y0" }
M.position = kind { convert = like_x, origin = "x0" }
M.rate = kind { convert = function(d) return 1 / d.sx end, open = "positive", bounds = not_negative }
M.share = kind {
    unit = function(value) return M.relative(value * (1 - value)) end,
    open = "probability",
    bounds = function() return 0, 1 end,
}

--- Fields for a centre, which moves on the scale of the width that is parameter `index`.
function M.beside(index)
    return { unit = function(_, c) return M.relative(c[index]) end }
end

--- The coefficient of x^power in a polynomial, whose coefficients are the parameters from 1 to `degree` + 1.
--- A "link" has no units of y, and a "log" is the logarithm of something that has.
function M.coefficient(power, degree, low, high, link)
    local function convert(d, c)
        local factor, offset, binomial = (link and 1 or d.sy) / d.sx ^ power, 0, 1
        for higher = power + 1, degree do
            binomial = binomial * higher / (higher - power)
            offset = offset + binomial * c[higher + 1] * (-d.x0 / d.sx) ^ (higher - power)
        end
        return factor, factor * offset + (link == "log" and power == 0 and math.log(d.sy) or 0)
    end
    return M.number("b" .. power, low, high, { convert = convert, origin = power == 0 and not link and "y0" })
end

--- The user's values as a list, less their origins, which would swamp a difference.
function M.from_origin(parameters, d, c)
    return map(parameters, function(parameter, j)
        local factor, offset = parameter.convert(d, c)
        return factor * c[j] + (offset or 0)
    end)
end

function M.to_user(parameters, d, c)
    local p = {}
    for j, value in ipairs(M.from_origin(parameters, d, c)) do
        p[parameters[j].name] = (d[parameters[j].origin] or 0) + value
    end
    return p
end

function M.to_canonical(parameters, d, p)
    local c = map(parameters, function() return 0 end)
    for j = #parameters, 1, -1 do
        local parameter = parameters[j]
        local factor, offset = parameter.convert(d, c)
        c[j] = (p[parameter.name] - (d[parameter.origin] or 0) - (offset or 0)) / factor
    end
    return c
end

return M
