---The user's function as a task's `f`. Those with observations also give the task its `terms`.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local returns = require "nadir.model.returns"

local kind, vector_length, where = core.kind, core.vector_length, core.elementwise.where

local M = {}

---A row of weight zero is left out, even where its term is not finite.
---@param task nadir.Task
local function weighted(task, values, weights)
    return (task.has_zero_weights and where(weights, values, 0) or values) * weights
end

---@param task nadir.Task
function M.total(task)
    local user, sign = task.user, task.sign
    return function(theta)
        local value = returns.total(task.who, user, task:call(user, theta))
        if type(value) ~= "number" and kind(value) ~= "number" then
            local is_many = kind(value) == "vector" or type(value) == "table"
            task:fail_result(
                user,
                is_many and "one number (add them with nd.sum, or use nd.mle or nd.least_squares)" or "a number",
                value
            )
        end
        return sign > 0 and value or -value
    end
end

---@param task nadir.Task
function M.likelihood(task)
    function task.terms(theta)
        local value = returns.terms(task.who, task.user, task:call(task.user, theta))
        if kind(value) == "number" then return value end
        value = task:as_vector(value)
        task:check_count(#value)
        return value
    end
    return function(theta)
        local terms, weights = task.terms(theta), task.weights
        if not weights then return -core.sum(terms) end
        if kind(terms) == "number" then
            errors.fail("%s: `weights` need one term per observation, not their total", task.who)
        end
        return -core.sum(weighted(task, terms, weights))
    end
end

---@param task nadir.Task
---@param unscaled fun(theta: nadir.Array): nadir.Array
local function from_residuals(task, unscaled)
    local jacobian = task.options.jacobian or task.options.derivative
    local factors = task.weights and core.elementwise.sqrt(task.weights)
    task.factors = factors
    task.terms = task.sigma and function(theta) return unscaled(theta) / task.sigma end or unscaled
    task.jacobian = jacobian
        and function(theta)
            local matrix = task:as_matrix(task:call(jacobian, theta), task.count, jacobian, "Jacobian")
            matrix = task.sigma and matrix / core.slice(task.sigma, 0, task.count, 1) or matrix
            return factors and weighted(task, matrix, core.slice(factors, 0, task.count, 1)) or matrix
        end
    return factors and function(theta) return weighted(task, task.terms(theta), task.factors) end or task.terms
end

---@param task nadir.Task
---@param read function one of nadir.model.returns
local function residuals_by(task, read)
    return from_residuals(task, function(theta)
        local residuals = task:as_vector(read(task.who, task.user, task:call(task.user, theta)))
        task:check_count(#residuals)
        return residuals
    end)
end

---@param task nadir.Task
function M.residuals(task) return residuals_by(task, returns.list) end

---@param task nadir.Task
function M.curve(task)
    local count = #task.y
    return from_residuals(task, function(theta)
        local predicted = returns.predictions(task.who, task.user, task:call(task.user, theta))
        if vector_length(predicted) ~= count and kind(predicted) ~= "number" then
            predicted = task:as_vector(predicted)
            if #predicted ~= count then
                task:fail_result(task.user, ("%d predictions, one for each y"):format(count), predicted)
            end
        end
        if not task.count then task:check_count(count) end
        local misfit = predicted - task.y
        task.misfit = misfit
        return misfit
    end)
end

---For one unknown, a second number is more likely the slope than another equation.
---@param task nadir.Task
function M.equations(task) return residuals_by(task, task.layout.size == 1 and returns.terms or returns.list) end

return M
