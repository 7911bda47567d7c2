---The tolerances of the integrals and ODEs inside a model, which a fit tightens where their errors hide its answer.
local array = require "nadir.array"

local M = {}

-- Below this, rounding is the larger error.
local TIGHTEST = 1e-13
-- Of the largest prediction: far above the last bits in which calls on other lengths may differ.
local SAME = 1e-9
-- An ODE's steps depend on the times that are asked for, and its errors add up to this many tolerances.
local TOLERANCES = 100

-- What each tolerance is multiplied by, for the model that is being called.
local factor = 1

---Counts the inner solves that could have been tighter.
M.slack_solves = 0
---The greatest tolerance since this was set to 0.
M.loosest = 0

---@type nadir.Rule
M.rule = {
    "a number from 1e-13 to 0.01",
    function(value) return type(value) == "number" and value >= TIGHTEST and value <= 0.01 end,
}

---The tolerance to use for one that was asked for.
---@param asked number
---@return number
function M.tolerance(asked)
    local tolerance = math.max(asked * factor, TIGHTEST)
    M.slack_solves = M.slack_solves + (tolerance > TIGHTEST and 1 or 0)
    M.loosest = math.max(M.loosest, tolerance)
    return tolerance
end

---Whether some predictions of a model are as they were, where they were finite. Set `loosest` to 0 before the calls.
---@param all nadir.Array the predictions that give the scale
---@return boolean
function M.agree(now, before, all)
    local size = array.max(array.where(array.isfinite(all), array.abs(all), 0))
    local agrees = array.less_equal(array.abs(now - before), math.max(SAME, TOLERANCES * M.loosest) * size)
    return array.sum(array.isfinite(before) * (1 - agrees)) == 0
end

---Calls f, with tolerances that are smaller by a factor.
---@param further number
---@param f function
---@return any ...
function M.within(further, f, ...)
    local before = factor
    local _ <close> = setmetatable({}, { __close = function() factor = before end })
    factor = before * further
    return f(...)
end

return M
