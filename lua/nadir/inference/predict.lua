---The fitted curve at new x, in the shape of the fit's y.
local accuracy = require "nadir.model.accuracy"
local array = require "nadir.array"
local core = require "nadir.core"
local curves = require "nadir.solve.curves"
local design = require "nadir.data.design"
local errors = require "nadir.base.errors"
local inference = require "nadir.inference"
local is_pointwise = require "nadir.inference.pointwise"
local results = require "nadir.result"
local sequences = require "nadir.array.sequences"
local stacks = require "nadir.model.stack"

local M = {}

local WHO = "fit:predict"
local OPTIONS = { level = errors.rules.share, observation = errors.rules.flag }

local function as_predictor(x)
    return type(x) == "number" and array.array { x } or type(x) == "table" and rawlen(x) > 0 and array.array(x) or x
end

local function begins_with(x, first)
    if core.kind(x) ~= "vector" or core.kind(first) ~= "vector" then return x == first end
    return #x >= #first and core.sum(array.not_equal(core.slice(x, 0, #first), first)) == 0
end

---New x as the model takes it. A data set that is left out keeps the fit's own, and one list of numbers serves all.
---@param curve nadir.Curve
---@return any x
---@return boolean[] is_asked for each data set
local function predictors(curve, given)
    local stack, is_asked = curve.stack, {}
    local is_for_all = not curves.is_by_set(stack, curve.x) or type(given) ~= "table" or type(given[1]) == "number"
    for key in pairs(not is_for_all and given or {}) do
        if curve.x[key] == nil then
            errors.fail("%s: there is no data set `%s`; the fit has %s", WHO, tostring(key), stack:names())
        end
    end
    local x = curves.map_x(stack, curve.x, function(own, k)
        local new = is_for_all and given or not is_for_all and given[stack.sets[k].key] or nil
        is_asked[k] = new ~= nil
        return new == nil and own or design.aligned(WHO, as_predictor(new), own)
    end)
    return x, is_asked
end

---Whether the model gives its fitted values at the fit's own x, when more follow.
---@param fit nadir.Result
---@param curve nadir.Curve
local function keeps_fitted(fit, curve, x)
    local stack, what = curve.stack, WHO .. ": the model's result"
    accuracy.loosest = 0
    local before, pieces =
        stack:flatten(curve.model(curve.x, fit.x), what), stack:split(curve.model(x, fit.x), what)
    for k, set in ipairs(stack.sets) do
        pieces[k] = core.kind(pieces[k]) == "number" and pieces[k] or sequences.slice(pieces[k], 1, set.count)
    end
    return accuracy.agree(stack:flatten(stack:gather(pieces), what), before, before)
end

---@param fit nadir.Result
---@param curve nadir.Curve
local function check_independent(fit, curve, x)
    local continues = true
    for k in ipairs(curve.stack.sets) do
        continues = continues and begins_with(curves.x_of(curve.stack, x, k), curves.x_of(curve.stack, curve.x, k))
    end
    if is_pointwise(fit, curve) or continues and keeps_fitted(fit, curve, x) then return end
    if continues then
        errors.fail(
            "%s: further x change the model's values at the fit's own, as when it uses their mean or the last. Work \z
                that out before the fit, outside the model",
            WHO
        )
    end
    errors.fail(
        "%s: the model's value at one x depends on the others, as a recursion's does. Give the fit's own x, \z
            followed by any new ones; or, for another series, call the model in fit:delta",
        WHO
    )
end

---The predictions of a curve with several data sets or complex y as one vector, and the stack of those asked for.
---@param fit nadir.Result
---@param curve nadir.Curve
---@param is_asked boolean[]
---@return fun(p: any): nadir.Array
---@return nadir.Stack
local function stacked(fit, curve, x, is_asked)
    local stack, what = curve.stack, WHO .. ": the model's result"
    local pieces, counts = stack:split(curve.model(x, fit.x), what), {}
    for k in ipairs(stack.sets) do
        local own = curves.x_of(stack, x, k)
        counts[k] = is_asked[k]
            and (core.kind(own) == "vector" and #own or stacks.of(pieces[k], what).sets[1].count)
    end
    local asked = stack:resized(counts)
    return function(p)
        local all, kept = stack:split(curve.model(x, p), what), {}
        for k in ipairs(stack.sets) do
            kept[#kept + 1] = is_asked[k] and all[k] or nil
        end
        return asked:flatten(asked:gather(kept), what)
    end,
        asked
end

---With the band for the curve's mean; or with `observation`, for one new observation.
---@param fit nadir.Result
---@param options? { level?: number, observation?: boolean }
---@return { value: any, se: any, lower: any, upper: any, findings: nadir.Finding[] }
function M.predict(fit, given, options)
    inference.origin_of(fit, WHO)
    local task = results.task_of(fit, WHO)
    options = errors.check_options(WHO, options, OPTIONS)
    if not (task.curve or task.linear) then
        return errors.fail("%s needs a fit by nd.curve_fit or nd.ols; use fit:delta", WHO)
    end
    if given == nil or type(given) == "table" and next(given) == nil then errors.fail("%s needs the new x", WHO) end
    if options.observation and (task.sigma or task.loss) then
        local option = task.loss and "a robust `loss`" or task.whitener and "`covariance`" or "`sigma`"
        errors.fail("%s: with %s, a new observation's own error is not known", WHO, option)
    end
    local curve, is_number = task.curve, type(given) == "number"
    local quantity, stack
    if curve then
        local x, is_asked = predictors(curve, given)
        check_independent(fit, curve, x)
        quantity = function(p) return is_number and core.sum((curve.model(x, p))) or (curve.model(x, p)) end
        if not curve.stack.is_plain then
            quantity, stack = stacked(fit, curve, x, is_asked)
        end
    else
        local X = design.aligned(WHO, as_predictor(given), task.linear.design)
        quantity = function(p) return is_number and core.sum(core.dot(X, p)) or core.dot(X, p) end
    end
    local mean = inference.delta(fit, quantity, { level = options.level })
    if not (options.observation or stack) then return mean end
    local value, se = array.concat(mean.value), array.concat(mean.se)
    return inference.with_limits(
        fit,
        options.observation and "A new observation" or "Delta method",
        options.level,
        value,
        options.observation and array.sqrt(se ^ 2 + fit.residual_sd ^ 2) or se,
        is_number or type(mean.value) == "number",
        mean.findings,
        stack
    )
end

return M
