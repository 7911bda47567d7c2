---The tolerances of the integrals and ODEs inside a model, which a fit tightens where their errors hide its answer.
local M = {}

-- Below this, rounding is the larger error.
local TIGHTEST = 1e-13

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
