---The kinds of task, by the name of their solver. Each holds what sets it apart, so no other module asks which it is.
local core = require "nadir.core"
local objectives = require "nadir.model.objectives"

---@class nadir.Kind
---@field title string of the summary
---@field value_name string on an axis
---@field objective fun(task: nadir.Task): function makes the task's `f`
---@field sign 1|-1 the user's value over the minimised one
---@field has_residuals boolean `f` gives a vector
---@field takes_matrix boolean the entries of a matrix count as terms
---@field expected_terms string what the user's function may return
---@field is_fit boolean it has a likelihood and standard errors
---@field is_likelihood boolean its value is the log-likelihood; a fit that is not has normal residuals
---@field is_direct boolean it is solved in one step
---@field seeks_zero boolean its answers are roots, none better than another
---@field value_of fun(f: any): number what `f` gave, as one number in the user's terms
---@field gain fun(before: number, after: number): number above 0 where the user's value improved
---@field change fun(f: any, value: any): number, number the gap from what `f` gave to a result's value, and its scale
---@field runaway_advice string where the value improves without limit
---@field infinity_advice fun(has_limit: boolean): string where a parameter grows without limit
---@field rivals? string[] GSL's only methods for it

---@param base table
---@param differences table
---@return nadir.Kind
local function like(base, differences)
    for name, value in pairs(base) do
        if differences[name] == nil then differences[name] = value end
    end
    return differences
end

local function negative(f) return -f end
local function sum_of_squares(f) return core.sum(f ^ 2) end
local function largest_size(f) return core.largest(core.elementwise.abs(f)) end

local function change_by(value_of)
    return function(f, value) return math.abs(value_of(f) - value), math.abs(value) end
end

local WRONG_WAY = "; is the sign wrong (nd.%s goes the other way), or is a bound missing?"

---@type table<string, nadir.Kind>
local M = {}

M.minimize = {
    title = "Minimum",
    value_name = "value",
    objective = objectives.total,
    sign = 1,
    has_residuals = false,
    takes_matrix = true,
    expected_terms = "a list or array of numbers",
    is_fit = false,
    is_likelihood = false,
    is_direct = false,
    seeks_zero = false,
    value_of = function(f) return f end,
    gain = function(before, after) return before - after end,
    change = change_by(function(f) return f end),
    runaway_advice = WRONG_WAY:format("maximize"),
    infinity_advice = function() return "; start elsewhere, or bound the search with nd.bounded" end,
}

M.maximize = like(M.minimize, {
    title = "Maximum",
    sign = -1,
    value_of = negative,
    gain = function(before, after) return after - before end,
    change = change_by(negative),
    runaway_advice = WRONG_WAY:format("minimize"),
})

M.mle = like(M.maximize, {
    title = "Maximum likelihood",
    value_name = "log-likelihood",
    objective = objectives.likelihood,
    takes_matrix = false,
    expected_terms = "a number, or a list or vector of terms",
    is_fit = true,
    is_likelihood = true,
    runaway_advice = "; is the sign wrong? nd.mle wants the log-likelihood, not its negative. If not, a scale or a \z
        threshold has collapsed onto a data point: start elsewhere, or bound it away",
    infinity_advice = function(has_limit)
        return has_limit and ", so the simpler model at that limit fits as well"
            or ", as when a predictor separates the outcomes; drop it, add a penalty, or bound it"
    end,
})

M.least_squares = like(M.minimize, {
    title = "Least squares",
    value_name = "sum of squares",
    objective = objectives.residuals,
    has_residuals = true,
    is_fit = true,
    value_of = sum_of_squares,
    change = change_by(sum_of_squares),
})

M.curve_fit = like(M.least_squares, { title = "Curve fit", objective = objectives.curve })
M.ols = like(M.least_squares, { title = "Linear least squares", is_direct = true })
M.linear_cg = like(M.least_squares, { title = "Linear system", value_name = "value" })

M.root = like(M.minimize, {
    title = "Root",
    objective = objectives.equations,
    has_residuals = true,
    seeks_zero = true,
    value_of = largest_size,
    gain = function(before, after) return math.abs(before) - math.abs(after) end,
    change = function(f, value) return largest_size(f - core.join({ value }, "a root's value")), 0 end,
    rivals = { "gsl.newton", "gsl.hybridsj" },
})

M.root_between = like(M.root, { rivals = { "gsl.brent" } })

return M
