---Whether a curve's model treats each x alone. A recursion, a running sum or a scale by the greatest x does not.
local accuracy = require "nadir.model.accuracy"
local core = require "nadir.core"
local curves = require "nadir.solve.curves"

local function every_second(x) return core.fill(#x, -2, (#x + 1) // 2) end
local function lowest_third(x) return core.slice(core.order(x), 0, (#x + 2) // 3) end
local function highest_third(x) return lowest_third(-x) end

---Whether the model, called on the rows that `choose` picks, gives what it gave for them among the others.
---@param curve nadir.Curve
---@param among_all nadir.Array
local function holds_alone(curve, p, among_all, choose)
    local stack, chosen = curve.stack, {}
    local fewer = curves.map_x(stack, curve.x, function(x, k)
        chosen[k] = core.kind(x) == "vector" and #x > 1 and choose(x)
        return chosen[k] and x[chosen[k]] or x
    end)
    local rows, counts, has_fewer = {}, {}, false
    for k, set in ipairs(stack.sets) do
        local own = set.offset + (chosen[k] or core.fill(1, 1, set.count))
        rows[k] = set.is_complex and core.join({ own, own + set.count }, "a prediction") or own
        counts[k], has_fewer = #own, has_fewer or chosen[k]
    end
    if not has_fewer then return true end
    local alone = stack:resized(counts):flatten(curve.model(fewer, p), "a prediction")
    return accuracy.agree(alone, among_all[core.join(rows, "a prediction")], among_all)
end

---Every second x, backwards, shows up a model that looks at neighbours. The outer thirds share no greatest x or value.
---@param fit nadir.Result
---@param curve nadir.Curve
---@return boolean
return function(fit, curve)
    local works, holds = pcall(function()
        accuracy.loosest = 0
        local among_all = curve.stack:flatten(curve.model(curve.x, fit.x), "a prediction")
        for _, choose in ipairs { every_second, lowest_third, highest_third } do
            if not holds_alone(curve, fit.x, among_all, choose) then return false end
        end
        return true
    end)
    return works and holds
end
