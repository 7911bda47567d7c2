---What every solver returns. Higher layers supply its methods.
local classes = require "nadir.base.classes"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local history = require "nadir.result.history"
local kinds = require "nadir.model.kinds"
local numbers = require "nadir.base.numbers"

---@class nadir.Finding
---@field code string
---@field severity "error"|"warning"|"note"
---@field message string
---@field parameters string[]

---@class nadir.Result
---@field solver string such as "mle"
---@field x any
---@field value any
---@field gradient any
---@field names string[]
---@field labels? string[] the names as they print, where they differ
---@field converged boolean
---@field status string
---@field message string
---@field findings nadir.Finding[]
---@field iterations integer
---@field evaluations integer
---@field method string
---@field differentiation "automatic"|"supplied"|"finite-difference"|"none"
---@field history nadir.HistoryRow[]
---@field se any
---@field vcov nadir.Array
---@field hessian nadir.Array
---@field nobs? number
---@field rank integer the parameters that the data determine
---@field df? number residual degrees of freedom, where intervals use t
---@field residual_sd? number
---@field chi2? { statistic: number, df: number, p: number } where the errors are known
---@field loss? string
---@field loss_scale? number
---@field data_sets? { name: string|integer, nobs: number, value?: number }[]
---@field loglik number
---@field aic number
---@field bic number
---@field constraints? table
---@field hits? integer
---@field [string] any

---What a result remembers beyond its fields.
---@class nadir.Origin
---@field layout nadir.Layout
---@field theta nadir.Array
---@field task? nadir.Task absent from a result that was read back from JSON
---@field rows? nadir.SampleRows what JSON keeps of the task
---@field standardised? nadir.Array the residuals before any robust loss, where those are needed
---@field curvature? number of that loss, on average, where that of squares is 1
---@field numbers? nadir.Array the history
---@field spread? nadir.Spread
---@field effects? nadir.Effects
---@field noise? number
---@field shortfall? number as an outcome at an edge has them
---@field inside? nadir.Array
---@field is_infeasible? boolean
---@field may_jump? boolean the function is not known to be smooth

---What tells one sample from another.
---@class nadir.SampleRows
---@field count? integer
---@field weights? nadir.Array
---@field sigma? nadir.Array
---@field sigma_x? nadir.Array
---@field correlation? nadir.Array a fixed vector, whitened, which stands for the whole matrix

local M = {}

---Set while many fits run whose failures are counted rather than announced.
M.silent = false

---@type table<nadir.Result, nadir.Origin>
local origins = setmetatable({}, { __mode = "k" })

local Result = classes.Result

---@return boolean
function M.is_result(value) return getmetatable(value) == Result end

local methods, name_of_method = {}, {}

---@type string[]
M.method_names = {}

---@param name string
---@param method fun(result: nadir.Result, ...): any
function M.add_method(name, method)
    methods[name] = function(result, ...)
        if not M.is_result(result) then errors.fail("call it with a colon, as in fit:%s()", name) end
        return method(result, ...)
    end
    name_of_method[methods[name]], M.method_names[#M.method_names + 1] = name, name
end

---@return string|nil
function M.method_name(value) return name_of_method[value] end

---A covariance with NaN in the rows and columns of withheld parameters.
---@param origin nadir.Origin
---@param matrix nadir.Array
---@return nadir.Array
function M.blank_withheld(origin, matrix)
    local withheld = origin.spread.withheld
    if core.sum(withheld) == 0 then return matrix end
    local as_column, as_row = core.slice(withheld, 0, #withheld, 1), core.slice(withheld, 0, 1, #withheld)
    return core.elementwise.where(as_column + as_row, 0 / 0, matrix)
end

---@param origin nadir.Origin
---@param name "inverse"|"hessian"
---@return nadir.Array|nil
local function whole_matrix(origin, name)
    local sparse = origin.spread and origin.spread.sparse
    return sparse and require("nadir.result.sparse_spread")[name](sparse, origin.layout)
end

-- These can be large, and most callers read none of them.
local LAZY = {
    names = function(origin) return origin.layout:names() end,
    history = function(origin) return origin.numbers and history.rows(origin.task, origin.numbers) end,
    vcov = function(origin, result)
        local inverse = whole_matrix(origin, "inverse")
        if not inverse then return nil end
        local vcov = M.blank_withheld(origin, inverse * (result.residual_sd or 1) ^ 2)
        vcov.names = table.move(result.labels or result.names, 1, origin.layout.size, 1, {})
        return vcov
    end,
    hessian = function(origin, result)
        local hessian = whole_matrix(origin, "hessian")
        return hessian and kinds[result.solver].sign * hessian
    end,
}

function Result:__index(key)
    if LAZY[key] then
        self[key] = LAZY[key](origins[self], self)
        return rawget(self, key)
    end
    return methods[key]
end

function Result:__pairs()
    self.names, self.history = self.names, self.history
    return next, self, nil
end

---@param fields table
---@param origin nadir.Origin
---@return nadir.Result
function M.new(fields, origin)
    origins[fields] = origin
    return setmetatable(fields, Result)
end

---@param result nadir.Result
---@return nadir.Origin
function M.origin(result) return origins[result] end

---@param result nadir.Result
---@return nadir.SampleRows|nil
function M.rows_of(result)
    local task = origins[result].task
    if not task then return origins[result].rows end
    return {
        count = task.count,
        weights = task.weights,
        sigma = task.sigma,
        sigma_x = task.sigma_x,
        correlation = task.whitener and core.dot(task.whitener, numbers.scatter(core.fill(1, 1, #task.sigma))),
    }
end

---Whether a fit has a `vcov`, without making it.
---@param result nadir.Result
---@return boolean
function M.has_covariance(result)
    local spread = origins[result].spread
    return rawget(result, "vcov") ~= nil or spread ~= nil and spread.sparse ~= nil
end

---Whether a fit's estimates stand: it has converged, or only a variance of its random effects has gone to its edge.
---@param fit nadir.Result
---@return boolean
function M.has_estimates(fit)
    return fit.converged or origins[fit].effects and origins[fit].effects.is_at_edge or false
end

---A fit's standard errors, as one vector.
---@param fit nadir.Result
---@return nadir.Array
function M.errors(fit) return origins[fit].layout:flatten(fit.se, "se") end

---A result that was read back from JSON has a kind too, though no task.
---@param result nadir.Result
---@return nadir.Kind
function M.kind_of(result) return kinds[result.solver] end

---The task behind a result, once it is known that the function still gives the result's value.
---@param result nadir.Result
---@param who string
---@return nadir.Task
function M.task_of(result, who)
    local origin = origins[result]
    local task = origin.task
        or errors.fail("%s needs the function, which this result does not hold; fit again from its `x`", who)
    if task.marginal then task.marginal:close() end
    local gap, scale = task.kind.change(task.f(origin.theta), result.value)
    if gap > numbers.same_within(scale, origin.noise) then
        errors.fail(
            "%s: the function or its data have changed since the fit, whose value was %s; fit again",
            who,
            tostring(result.value)
        )
    end
    return task
end

---@param result nadir.Result
---@param i integer
---@return string
function M.label(result, i) return (result.labels or result.names)[i] end

---The position of a parameter given by name, label or position.
---@param result nadir.Result
---@param who string
---@return integer
function M.position(result, who, name)
    for i, known in ipairs(result.names) do
        if name == known or name == i or name == M.label(result, i) then return i end
    end
    for _, leaf in ipairs(type(name) == "string" and origins[result].layout.effects or {}) do
        if name == leaf.path or name:sub(1, #leaf.path + 1) == leaf.path .. "[" then
            errors.fail("%s: `%s` is integrated out; use fit:delta, or fit it without nd.random", who, name)
        end
    end
    return errors.fail(
        "%s: there is no free parameter `%s`%s",
        who,
        tostring(name),
        errors.suggest(name, result.labels or result.names)
    )
end

---Warns of, or raises for, a result that has not converged.
---@param result nadir.Result
---@param who string
---@return nadir.Result
function M.announce(result, options, who)
    if result.converged then return result end
    local line = ("%s did not converge (%s): %s"):format(who, result.status, result.message)
    if options.strict then errors.fail(line) end
    -- A solve inside a recording says nothing: plain calls repeat it, and they are what counts.
    if not (options.quiet or M.silent or select(2, core.in_solve())) then errors.warn(line) end
    return result
end

return M
