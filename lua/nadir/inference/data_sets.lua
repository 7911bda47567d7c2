---A fit by least squares as the series that a picture draws.
local array = require "nadir.array"
local core = require "nadir.core"
local curves = require "nadir.solve.curves"
local is_pointwise = require "nadir.inference.pointwise"
local predict = require("nadir.inference.predict").predict
local results = require "nadir.result"

---@alias nadir.Band { value: nadir.Array, se: nadir.Array, lower: nadir.Array, upper: nadir.Array }

---One data set, or one part of a complex one. All its arrays are real and equally long, in the order of the data.
---@class nadir.FittedSeries
---@field name? string of the data set, where there are several
---@field part? "re"|"im"
---@field x? nadir.Array absent unless it is a curve's vector
---@field y? nadir.Array absent, as `fitted` is, for nd.least_squares
---@field fitted? nadir.Array at the measured x
---@field sigma? nadir.Array as given; for `covariance`, the roots of its diagonal
---@field sigma_x? nadir.Array
---@field weights? nadir.Array a row of weight 0 was left out, and may be NaN
---@field residuals nadir.Array y - fitted, or what the function of nd.least_squares returns
---@field standardised nadir.Array those over their errors, known or estimated; with `sigma_x`, the signed distances
---@field is_pointwise boolean whether `at` takes any x, or only the series' own
---@field at? fun(x: nadir.Array, level?: number): nadir.Band the model and its band, wherever there is an `x`

---@param fit nadir.Result
---@param curve nadir.Curve
---@param set nadir.DataSet
local function band_of(fit, curve, set, part)
    return function(x, level)
        local whole =
            predict(fit, curves.is_by_set(curve.stack, curve.x) and { [set.key] = x } or x, { level = level })
        local band = {}
        for _, field in ipairs { "value", "se", "lower", "upper" } do
            local values = set.key and whole[field][set.key] or whole[field]
            band[field] = array.zeros(#x) + (part and values[part] or values)
        end
        return band
    end
end

---@param fit nadir.Result of nd.curve_fit, nd.least_squares or nd.ols
---@param who string
---@return nadir.FittedSeries[]
return function(fit, who)
    local task, theta = results.task_of(fit, who), results.origin(fit).theta
    local curve, source, misfit = task.curve, task.curve or task.linear, task.misfit_at(theta)
    local sign, scale = source and -1 or 1, fit.residual_sd and fit.residual_sd > 0 and fit.residual_sd or 1
    local whole = {
        y = source and source.y,
        fitted = source and source.y + misfit,
        sigma = task.sigma,
        sigma_x = task.sigma_x,
        weights = task.weights,
        residuals = sign * misfit,
        standardised = sign * (task.sigma_x and task.standardised(theta) or misfit / (task.sigma or 1)) / scale,
    }
    local has_sets = task.stack and (curve or task.stack.is_named or task.stack.sets[1].is_complex)
    local all, pointwise = {}, curve ~= nil and is_pointwise(fit, curve)
    for k, set in ipairs(has_sets and task.stack.sets or { { offset = 0, count = #misfit } }) do
        local x = curve and curves.x_of(curve.stack, curve.x, k)
        for j, part in ipairs(set.is_complex and { "re", "im" } or { false }) do
            local series = { name = set.key and tostring(set.key), part = part or nil, is_pointwise = pointwise }
            for field, values in pairs(whole) do
                series[field] = core.slice(values, set.offset + (j - 1) * set.count, set.count)
            end
            if curve and core.kind(x) == "vector" then
                series.x, series.at = x, band_of(fit, curve, set, part)
            end
            all[#all + 1] = series
        end
    end
    return all
end
