---Which values and parameters a distribution allows, as masks, and what it gives for the others.
local core = require "nadir.core"
local terms = require "nadir.array.log_terms"

local each, unless, INF = core.elementwise, terms.unless, math.huge
local abs, floor, where = each.abs, each.floor, each.where
local equal, less, less_equal = each.equal, each.less, each.less_equal

local M = {}

function M.outside(mask, value) return unless(mask, -INF, value) end
function M.not_on_half_line(x) return less(x, 0) + equal(x, INF) end

-- Each is 0 for a missing parameter too.
function M.positive(parameter) return less(0, parameter) end
function M.both_positive(a, b) return less(0, a) * less(0, b) end
function M.probability(p) return less_equal(0, p) * less_equal(p, 1) end
function M.present(parameter) return equal(parameter, parameter) end
function M.location_and_scale(location, scale) return M.present(location) * less(0, scale) end

---A tail is trivial below the support, and from its top on.
function M.trivial_beyond(side, below, above, value)
    return unless(above, side > 0 and 0 or -INF, unless(below, side > 0 and -INF or 0, value))
end

---An infinite df or size gives the limiting distribution, which one so large does to the last bit.
function M.finite(parameter, large) return unless(equal(parameter, INF), large or 1e200, parameter) end

-- Relative. A count has R's tolerance. A binomial size may be a parameter, whose finite differences must not vanish.
M.ROUNDING_OF_COUNT, M.ROUNDING_OF_SIZE = 1e-7, 1e-12
local WIDEST_ROUNDING = 1e-3

---A count with its rounding taken off, as from 0.1 * 3 * 10; and a mask of what is still not whole.
function M.whole(x, rounding)
    local fractional = less(floor(x), x)
    if fractional == 0 or core.varies(x) then return x, fractional end
    if core.is_always_zero(fractional) then return x, 0 end
    local nearest = floor(x + 0.5)
    local is_near = fractional * less(abs(x - nearest), each.min(rounding * each.max(x, 1), WIDEST_ROUNDING))
    return where(is_near, nearest, x), fractional - is_near
end

return M
