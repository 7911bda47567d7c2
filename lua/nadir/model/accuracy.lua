---The tolerances of the integrals and ODEs inside a model, which a fit tightens where their errors hide its answer.
local M = {}

-- Below this, rounding is the larger error.
local TIGHTEST = 1e-13

---What each tolerance is multiplied by, for the model that is being called.
M.factor = 1

---Counts the inner solves that could have been tighter.
M.slack_solves = 0

---@type nadir.Rule
M.rule = {
    "a number from 1e-13 to 0.01",
    function(value) return type(value) == "number" and value >= TIGHTEST and value <= 0.01 end,
}

---The tolerance to use for one that was asked for.
---@param asked number
---@return number
function M.tolerance(asked)
    local tolerance = math.max(asked * M.factor, TIGHTEST)
    M.slack_solves = M.slack_solves + (tolerance > TIGHTEST and 1 or 0)
    return tolerance
end

return M
