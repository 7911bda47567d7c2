---Whether a curve's model treats each x alone. A recursion, a running sum or a scale by the greatest x does not.
local accuracy = require "nadir.model.accuracy"
local array = require "nadir.array"
local core = require "nadir.core"
local curves = require "nadir.solve.curves"

-- Of the largest prediction: far above the last bits in which calls on other lengths may differ.
local SAME = 1e-9
-- An ODE's steps depend on the times that are asked for, and its errors add up to this many tolerances.
local TOLERANCES = 100

local function every_second(values) return values[core.fill(#values, -2, (#values + 1) // 2)] end

---Calls the model on every second x, backwards, which must give what it gave for them among the others.
---@param fit nadir.Result
---@param curve nadir.Curve
---@return boolean
return function(fit, curve)
    local stack, is_thinned = curve.stack, {}
    local fewer = curves.map_x(stack, curve.x, function(x, k)
        is_thinned[k] = core.kind(x) == "vector" and #x > 1
        return is_thinned[k] and every_second(x) or x
    end)
    local rows, counts, has_fewer = {}, {}, false
    for k, set in ipairs(stack.sets) do
        local own = core.fill(set.offset + 1, 1, set.count)
        own = is_thinned[k] and every_second(own) or own
        rows[k] = set.is_complex and core.join({ own, own + set.count }, "a prediction") or own
        counts[k], has_fewer = #own, has_fewer or is_thinned[k]
    end
    if not has_fewer then return true end
    local works, gap = pcall(function()
        accuracy.loosest = 0
        local among_all = stack:flatten(curve.model(curve.x, fit.x), "a prediction")
        local alone = stack:resized(counts):flatten(curve.model(fewer, fit.x), "a prediction")
        local same = math.max(SAME, TOLERANCES * accuracy.loosest)
        local gaps = array.abs(alone - among_all[core.join(rows, "a prediction")])
        return array.max(gaps) - same * array.max(array.abs(among_all))
    end)
    return works and not (gap > 0)
end
