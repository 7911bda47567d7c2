---Whether a curve's model treats each x alone. A recursion, a running sum or a scale by the greatest x does not.
local accuracy = require "nadir.model.accuracy"
local array = require "nadir.array"
local core = require "nadir.core"

-- Of the largest prediction: far above the last bits in which calls on other lengths may differ.
local SAME = 1e-9
-- An ODE's steps depend on the times that are asked for, and its errors add up to this many tolerances.
local TOLERANCES = 100

---Calls the model on every second x, backwards, which must give what it gave for them among the others.
---@param fit nadir.Result
---@param curve { model: function, x: any }
---@return boolean
return function(fit, curve)
    local x = curve.x
    if core.kind(x) ~= "vector" or #x < 2 then return true end
    local rows = core.fill(#x, -2, (#x + 1) // 2)
    local works, gap = pcall(function()
        accuracy.loosest = 0
        local among_all = array.concat((curve.model(x, fit.x))) + array.zeros(#x)
        local alone = array.concat((curve.model(x[rows], fit.x))) + array.zeros(#rows)
        local same = math.max(SAME, TOLERANCES * accuracy.loosest)
        return array.max(array.abs(alone - among_all[rows])) - same * array.max(array.abs(among_all))
    end)
    return works and not (gap > 0)
end
