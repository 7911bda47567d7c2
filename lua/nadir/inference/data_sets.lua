---A fit by least squares as the series that a picture draws.
local core = require "nadir.core"
local curves = require "nadir.solve.curves"
local inference = require "nadir.inference"
local is_pointwise = require "nadir.inference.pointwise"
local results = require "nadir.result"

---@alias nadir.Band { value: nadir.Array, se: nadir.Array, lower: nadir.Array, upper: nadir.Array }

---One data set, or one part of a complex one. All its arrays are real and equally long, in the order of the data.
---@class nadir.FittedSeries
---@field name? string of the data set, where there are several
---@field part? "re"|"im"
---@field x? nadir.Array absent unless it is a curve's vector
---@field predictors? any the x as given, or the design of nd.ols
---@field y? nadir.Array absent, as `fitted` is, for nd.least_squares
---@field fitted? nadir.Array at the measured x
---@field sigma? nadir.Array as given; for `covariance`, the roots of its diagonal
---@field sigma_factor number by which the errors were scaled, where only their ratios are known
---@field sigma_x? nadir.Array
---@field weights? nadir.Array a row of weight 0 was left out, and may be NaN
---@field residuals nadir.Array y - fitted, or what the function of nd.least_squares returns
---@field standardised nadir.Array those over their errors, known or estimated; with `sigma_x`, the signed distances
---@field is_pointwise boolean whether `at` takes any x, or only the series' own
---@field values? fun(x?: any, count?: integer): nadir.Array the model at its own x, or at `count` rows of others
---@field at? fun(x?: any, level?: number, count?: integer): nadir.Band with its band, where there is a covariance

---One series' part of the model. The other data sets keep their own x, unless all share one.
---@param curve nadir.Curve
---@param k integer the data set
---@param j integer 1, or 2 for an imaginary part
---@return fun(x: any, p: any, count?: integer): nadir.Array
local function model_of(curve, k, j)
    local stack, what = curve.stack, "the model's result"
    return function(x, p, count)
        local counts, all = {}, curve.x
        for other, set in ipairs(stack.sets) do
            counts[other] = other == k and (x and (count or #x) or set.count)
        end
        if x then
            local is_shared = not curves.is_by_set(stack, all)
            all = curves.map_x(stack, all, function(own, other) return (is_shared or other == k) and x or own end)
        end
        local alone, piece = stack:resized(counts), stack:split(curve.model(all, p), what)[k]
        return core.slice(alone:flatten(alone:gather { piece }, what), (j - 1) * counts[k], counts[k])
    end
end

---@param series nadir.FittedSeries
---@param fit nadir.Result
local function add_model(series, fit, model)
    function series.values(x, count) return model(x, fit.x, count) end
    if not results.has_covariance(fit) then return end
    function series.at(x, level, count)
        return inference.delta(fit, function(p) return model(x, p, count) end, { level = level })
    end
end

---@param fit nadir.Result of nd.curve_fit, nd.least_squares or nd.ols
---@param who string
---@return nadir.FittedSeries[]
return function(fit, who)
    local task, theta = results.task_of(fit, who), results.origin(fit).theta
    local curve, source, misfit = task.curve, task.curve or task.linear, task.misfit_at(theta)
    local sign, scale = source and -1 or 1, fit.residual_sd and fit.residual_sd > 0 and fit.residual_sd or 1
    if task.sigma and task.options.absolute_sigma ~= false then scale = 1 end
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
            series.sigma_factor, series.predictors = scale, x or source and source.design
            if curve then
                series.x = core.kind(x) == "vector" and x or nil
                add_model(series, fit, model_of(curve, k, j))
            elseif source then
                add_model(series, fit, function(design, p) return core.dot(design or source.design, p) end)
            end
            all[#all + 1] = series
        end
    end
    return all
end
