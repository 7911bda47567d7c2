---The rounding noise of a task's value at a point far from its optimum, where a likelihood whose terms cancel can be
---all noise. Such a value moves in rare, coarse steps, which the few samples of session:noise() often miss.
local array = require "nadir.array"
local core = require "nadir.core"
local numbers = require "nadir.base.numbers"

local M = {}

-- Each step changes a parameter's last seven bits or so: enough to round afresh, and too little to meet a feature.
local SAMPLES, STEP = 24, 2 ^ -46
-- The way to a point is cut into this many parts. Noise beyond this share of the value comes from cancellation.
local PARTS, CANCELLED = 32, 1e-10

---From fourth differences, which have 70 times the noise's variance (Moré and Wild 2011). Every parameter moves: the
---rounding of a term in one alone is constant while that is held.
---@param task nadir.Task
---@param theta nadir.Array
---@return number noise
---@return number value
function M.at(task, theta)
    local lower, upper = task.layout:edges()
    local step, values = STEP * theta * (1 + numbers.scatter(core.fill(1, 1, #theta))), array.zeros(SAMPLES)
    for k = 1, SAMPLES do
        local value = task.f(array.min(array.max(theta - (k - 1) * step, lower), upper))
        values[k] = task.has_residuals and array.sum(value ^ 2) or value
    end
    local value = values[1]
    for _ = 1, 4 do
        values = core.slice(values, 1, #values - 1) - core.slice(values, 0, #values - 1)
    end
    return math.sqrt(array.mean(array.where(array.isfinite(values), values, 0) ^ 2) / 70), value
end

---The greatest noise from cancellation between two points. Beyond it, large terms can swallow small ones whole, which
---leaves a value that is steady and wrong.
---@param task nadir.Task
---@param from nadir.Array
---@param to nadir.Array
---@return number
function M.on_the_way(task, from, to)
    local greatest = 0
    for k = 1, PARTS - 1 do
        local share = k / PARTS
        local point = array.where(array.less(0, from * to), from * (to / from) ^ share, from + share * (to - from))
        local exists, noise, value = pcall(M.at, task, point)
        if exists and noise > CANCELLED * math.abs(value) then greatest = math.max(greatest, noise) end
    end
    return greatest
end

return M
