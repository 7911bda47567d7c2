---The range of an axis, where values lie along it, and its ticks.
local array = require "nadir.array"
local core = require "nadir.core"
local text = require "nadir.base.text"

---@class nadir.Axis
---@field from number in the scale of the axis: a decimal logarithm, where it is logarithmic
---@field to number
---@field is_log? boolean
local Axis = {}
Axis.__index = Axis

---@alias nadir.Tick { at: number, label?: string, power?: integer } label × 10^power; a minor one has neither

local M = {}

local MARGIN = 0.04
-- gnuplot's arithmetic overflows beyond this, and cannot tell closer values apart.
local LARGEST, CLOSEST = 1e300, 1e-13

local function scaled(values, is_log) return is_log and array.log10(array.max(values, 0)) or values + 0 end

local function extent(values, is_log)
    values = scaled(core.join(values, "a plot"), is_log)
    values = values[core.which(array.less(array.abs(values), is_log and array.log10(LARGEST) or LARGEST))]
    return array.min(values), array.max(values)
end

---The axis just over some values, or nil if it can show none of them.
---@param values nadir.Numbers[]
---@param is_log? boolean
---@return nadir.Axis|nil
function M.over(values, is_log)
    local from, to = extent(values, is_log)
    if from > to then return nil end
    if to - from <= CLOSEST * math.max(math.abs(to), is_log and 1 or 1 / LARGEST) then
        local half = is_log and 0.5 or math.abs(to) < 1 / LARGEST and 1 or math.abs(to) / 10
        from, to = from - half, to + half
    end
    return setmetatable({ from = from, to = to, is_log = is_log }, Axis)
end

---Takes in further values, but only a little of any that lie more than `reach` lengths away, as a pole does.
---@param values nadir.Numbers[]
---@param reach number
---@return nadir.Axis
function Axis:widened(values, reach)
    local length, from, to = self.to - self.from, extent(values, self.is_log)
    local function further(gap) return gap > reach * length and length / 4 or math.max(gap, 0) end
    return setmetatable(
        { from = self.from - further(self.from - from), to = self.to + further(to - self.to), is_log = self.is_log },
        Axis
    )
end

---0 at the low end and 1 at the high one. On a logarithmic axis, 0 and below are at minus infinity.
---@param values nadir.Numbers
---@return any
function Axis:position(values) return (scaled(values, self.is_log) - self.from) / (self.to - self.from) end

---The reverse of `position`.
---@param positions nadir.Numbers
---@return any
function Axis:value(positions)
    local values = self.from + positions * (self.to - self.from)
    return self.is_log and 10 ^ values or values
end

---The ends, with a margin that keeps points off the frame.
---@return number[]
function Axis:padded()
    local least = self.is_log and 1.1 / LARGEST or -0.9 * LARGEST
    return { math.max(self:value(-MARGIN), least), math.min(self:value(1 + MARGIN), 0.9 * LARGEST) }
end

local function decade(number) return math.floor(math.log(number, 10) + 1e-9) end

---The multiples of a step, all written to its last digit. Far from 1, they are written with a power of ten.
local function multiples(low, high, step)
    local ticks, size = {}, decade(math.max(math.abs(low), math.abs(high)))
    local power = (decade(step) >= 5 or size < -3) and size or nil
    local format = ("%%.%df"):format(math.max((power or 0) - decade(step), 0))
    for k = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) do
        local label = k == 0 and "0" or text.format(format, k * step / 10 ^ (power or 0))
        ticks[#ticks + 1] = { at = k * step, label = label, power = k ~= 0 and power or nil }
    end
    return ticks
end

---Labels at the given digits of every `stride`-th decade, and minor ticks between.
local function decades(axis, stride, is_labelled)
    local ticks, is_plain = {}, axis.from > -4 and axis.to < 5
    local digits = stride == 1 and axis.to - axis.from < 9 and 9 or 1
    for power = math.floor(axis.from), math.floor(axis.to + 1e-9) do
        local has_tick = stride <= 5 or power % stride == 0
        for digit = 1, has_tick and digits or 0 do
            local tick = { at = digit * 10.0 ^ power }
            if is_labelled[digit] and power % stride == 0 then
                tick.label = is_plain and text.number(tick.at) or digit > 1 and tostring(digit) or ""
                tick.power = not is_plain and power or nil
            end
            if math.abs(axis:position(tick.at) - 0.5) < 0.5 + 1e-9 then ticks[#ticks + 1] = tick end
        end
    end
    return ticks
end

---Sets of ticks, from the finest to the coarsest.
local function candidates(axis, is_whole)
    local all, low, high = {}, axis:value(0), axis:value(1)
    if axis.is_log and axis.to - axis.from >= 1 then
        all[1] = axis.to - axis.from < 2.5 and decades(axis, 1, { true, true, [5] = true }) or nil
        for _, stride in ipairs { 1, 2, 3, 4, 5, 10, 20, 50, 100, 200 } do
            all[#all + 1] = (axis.to - axis.from) / stride < 12 and decades(axis, stride, { true }) or nil
        end
        return all
    end
    for power = decade(high - low) - 1, decade(high - low) do
        for _, digit in ipairs { 1, 2, 5 } do
            local step = digit * 10.0 ^ power
            local is_apt = (high - low) / step < 11 and (step >= 1 or not is_whole or high - low < 1)
            all[#all + 1] = is_apt and multiples(low, high, step) or nil
        end
    end
    return all
end

---The finest ticks whose labels keep apart, or else the coarsest that have two labels.
---@param room fun(tick: nadir.Tick): number the share of the axis that a label needs
---@param is_whole? boolean the axis counts something
---@return nadir.Tick[]
function Axis:ticks(room, is_whole)
    local chosen
    for _, ticks in ipairs(candidates(self, is_whole)) do
        local count, is_crowded, previous = 0, false, nil
        for _, tick in ipairs(ticks) do
            if tick.label then
                if previous then
                    local gap = self:position(tick.at) - self:position(previous.at)
                    is_crowded = is_crowded or gap < (room(tick) + room(previous)) / 2
                end
                count, previous = count + 1, tick
            end
        end
        if chosen and count < 2 then break end
        chosen = ticks
        if not is_crowded then break end
    end
    return chosen
end

return M
