---Samples functions of x until straight lines between the samples cannot be told from them.
local array = require "nadir.array"
local core = require "nadir.core"
local scatter = require("nadir.base.numbers").scatter

-- In heights of the picture: about a third of a pixel.
local TOLERANCE = 1 / 1500
-- In widths of the picture. What still jumps over so short a way is a step, a pole or the edge of a gap.
local NARROWEST = 1e-9
-- Intervals wider than this are split even when the budget is spent.
local FINER_THAN_A_PIXEL = 1e-4
local MOST_ROUNDS, MOST_PROBES, PROBES_IN_A_ROUND, DENSE = 32, 7, 4000, 20000
-- No picture reaches this many heights beyond its data, so all that is further is alike.
local OUT_OF_SIGHT = 4

---@class nadir.Samples
---@field x nadir.Array rising
---@field [integer] nadir.Array the values of each function

local function heights(view, values)
    local clamped = array.max(array.min(view:position(values), 1 + OUT_OF_SIGHT), -OUT_OF_SIGHT)
    return array.where(array.isnan(values), -2 * OUT_OF_SIGHT, clamped)
end

local function take(samples, rows)
    local taken = {}
    for key, values in pairs(samples) do
        taken[key] = values[rows]
    end
    return taken
end

local function join(first, second)
    local joined = {}
    for key, values in pairs(first) do
        joined[key] = array.concat(values, second[key])
    end
    return joined
end

local function in_order(samples) return take(samples, core.order(samples.x)) end

---Probes each interval at uneven places, with which no period keeps step.
---@return nadir.Samples worst each interval's probe that is furthest from its chord
---@return nadir.Array misses by how much
---@return integer cost
local function probe(f, left, right, along, view, round)
    local count = #left.x
    -- One probe may lie on the chord by chance. That is left to intervals far narrower than a pixel.
    local each = math.max(count < DENSE and 3 or 1, math.min(PROBES_IN_A_ROUND // count, MOST_PROBES))
    local index = core.fill(0, 1, count * each)
    local owner = array.floor(index / each) + 1
    local share = (index % each + 0.25 + 0.5 * scatter(index + round)) / each
    local from, to = along:position(left.x)[owner], along:position(right.x)[owner]
    local x = array.min(array.max(along:value(from + share * (to - from)), left.x[owner]), right.x[owner])
    local probes, misses = f(x), array.zeros(#x)
    for k, values in ipairs(probes) do
        local chord = (1 - share) * heights(view, left[k])[owner] + share * heights(view, right[k])[owner]
        misses = array.max(misses, array.abs(heights(view, values) - chord))
    end
    local worst = core.fill(1, each, count)
    for j = 2, each do
        local rows = core.fill(j, each, count)
        worst = array.where(array.less(misses[worst], misses[rows]), rows, worst)
    end
    probes.x = x
    return take(probes, worst), misses[worst], #x
end

local function neighbours(samples)
    local rows = core.fill(1, 1, #samples.x - 1)
    return take(samples, rows), take(samples, rows + 1)
end

local function widths(along, left, right) return along:position(right.x) - along:position(left.x) end

---Puts NaN where a function jumps out of sight, so that no line joins the two sides of a pole.
local function parted_at_poles(samples, along, view)
    local left, right = neighbours(samples)
    local is_pole = array.zeros(#left.x)
    for k in ipairs(samples) do
        local a, b = heights(view, left[k]), heights(view, right[k])
        local is_far = array.greater_equal(array.max(array.abs(a - 0.5), array.abs(b - 0.5)), OUT_OF_SIGHT + 0.5)
        is_pole =
            array.max(is_pole, is_far * array.less(0.5, array.abs(a - b)) * array.isfinite(left[k] + right[k]))
    end
    local gaps = take(left, core.which(is_pole * array.less(widths(along, left, right), 100 * NARROWEST)))
    for k in ipairs(gaps) do
        gaps[k] = gaps[k] * (0 / 0)
    end
    return in_order(join(samples, gaps))
end

---@param f fun(x: nadir.Array): nadir.Array[] the functions' values
---@param samples nadir.Samples to begin with; all of them stay
---@param along nadir.Axis of x
---@param view nadir.Axis of the values
---@param budget integer of further values. What needs more turns many times in a pixel, and shows as its envelope
---@return nadir.Samples
return function(f, samples, along, view, budget)
    local left, right = neighbours(samples)
    for round = 1, MOST_ROUNDS do
        local open =
            core.which(array.less(budget > 0 and NARROWEST or FINER_THAN_A_PIXEL, widths(along, left, right)))
        if #open == 0 then break end
        left, right = take(left, open), take(right, open)
        local worst, misses, cost = probe(f, left, right, along, view, round)
        local split = core.which(array.less(TOLERANCE, misses))
        worst, budget = take(worst, split), budget - cost
        samples = join(samples, worst)
        left, right = in_order(join(take(left, split), worst)), in_order(join(worst, take(right, split)))
    end
    return parted_at_poles(in_order(samples), along, view)
end
