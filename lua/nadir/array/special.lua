---Bessel functions and the Voigt profile.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local each, fail = core.elementwise, errors.fail

local M = {}

-- As in src/linalg/special.h.
local MOST_ORDER = 1e5

local function check_count(signature, count, ...)
    if select("#", ...) == count then return end
    fail("nd.%s: expected %d arguments, but got %d", signature, count, select("#", ...))
end

local function is_beyond_limit(order) return core.sum(each.less(MOST_ORDER, each.abs(order))) > 0 end

for name in ("besselj bessely besseli besselk besseli_scaled besselk_scaled"):gmatch("%S+") do
    local bessel, signature = each[name], name .. "(order, x)"
    M[name] = function(...)
        check_count(signature, 2, ...)
        local order, x = ...
        local values = bessel(order, x)
        -- To a solver, NaN only means a shorter step.
        if not core.in_solve() and is_beyond_limit(order) then
            fail("nd.%s: the order is beyond the limit of %d", signature, MOST_ORDER)
        end
        return values
    end
end

---The density of the sum of a normal variable and a Cauchy one, whose half width is gamma.
function M.voigt(...)
    check_count("voigt(x, sigma, gamma)", 3, ...)
    return each.voigt(...)
end

return M
