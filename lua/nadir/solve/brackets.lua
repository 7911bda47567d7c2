---Looks for changes of sign in a function of one variable, from a start that Newton's method could not use.
local numbers = require "nadir.base.numbers"

local M = {}

-- Outwards from a sixteenth of the start's size to a trillion times it, and inwards to a trillionth.
local NEAREST_OCTAVE, FURTHEST_OCTAVE = -4, 40
-- Halvings around each pole, dip or end of the domain: enough to reach the last bits from an interval of one octave.
local MOST_HALVINGS, MOST_SAMPLES = 60, 2000
local MOST_BRACKETS = 6

local function changes_sign(a, b)
    return a.f <= 0 and b.f > 0 or a.f >= 0 and b.f < 0 or a.f ~= 0 and a.f == a.f and b.f == 0
end

---Whether |f| has a peak or a dip at a sample, where a pole or a pair of roots could hide beside it.
local function is_extreme(before, sample, after)
    if not (before and after) then return false end
    local size, left, right = math.abs(sample.f), math.abs(before.f), math.abs(after.f)
    return size > left and size > right or size < left and size < right
end

local function may_hide_a_root(samples, k)
    local a, b = samples[k], samples[k + 1]
    return numbers.are_finite(a.f) ~= numbers.are_finite(b.f)
        or is_extreme(samples[k - 1], a, b)
        or is_extreme(a, b, samples[k + 2])
end

local function refine(samples, f)
    local finer = {}
    for k, sample in ipairs(samples) do
        finer[#finer + 1] = sample
        local middle = samples[k + 1] and sample.x / 2 + samples[k + 1].x / 2
        if middle and sample.x < middle and middle < samples[k + 1].x and may_hide_a_root(samples, k) then
            finer[#finer + 1] = { x = middle, f = f(middle) }
        end
    end
    return finer
end

local function first_samples(f, start, lower, upper)
    local size, seen, samples = start ~= 0 and math.abs(start) or 1, {}, {}
    local function add(x)
        x = math.max(lower, math.min(x, upper))
        if not seen[x] then
            seen[x], samples[#samples + 1] = true, { x = x, f = f(x) }
        end
    end
    add(start)
    for octave = NEAREST_OCTAVE, FURTHEST_OCTAVE do
        add(start + size * 2.0 ^ octave)
        add(start - size * 2.0 ^ octave)
        add(octave > 0 and start / 2.0 ^ octave or start)
    end
    table.sort(samples, function(a, b) return a.x < b.x end)
    return samples
end

---Gives brackets { left, right } one by one, nearest first. It samples more finely only while more are wanted.
---@param f fun(x: number): number
---@param start number
---@param lower number
---@param upper number
---@return fun(): number[]|nil
function M.around(f, start, lower, upper)
    local samples, given, halvings = first_samples(f, start, lower, upper), {}, 0
    local function distance(bracket) return math.min(math.abs(bracket[1] - start), math.abs(bracket[2] - start)) end
    local function is_new(bracket)
        for _, old in ipairs(given) do
            -- Within a bracket that gave no root, only a change of sign in the other direction can be another one.
            if old[1] <= bracket[1] and bracket[2] <= old[2] and old.rises == bracket.rises then return false end
        end
        return true
    end
    return function()
        while #given < MOST_BRACKETS do
            local nearest
            for k = 1, #samples - 1 do
                local a, b = samples[k], samples[k + 1]
                local bracket = changes_sign(a, b) and { a.x, b.x, rises = a.f < b.f }
                if bracket and is_new(bracket) and not (nearest and distance(nearest) <= distance(bracket)) then
                    nearest = bracket
                end
            end
            if nearest then
                given[#given + 1] = nearest
                return nearest
            end
            local count = #samples
            samples, halvings = refine(samples, f), halvings + 1
            if #samples == count or #samples > MOST_SAMPLES or halvings > MOST_HALVINGS then return nil end
        end
    end
end

return M
