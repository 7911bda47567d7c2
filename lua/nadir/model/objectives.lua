---The user's function as a task's `f`. Those with observations also give the task its `terms`.
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local returns = require "nadir.model.returns"
local stacks = require "nadir.model.stack"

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

---An array here is nearly always a total that was added to each of some terms, and so counts many times.
---@param task nadir.Task
function M.joint_density(task)
    local user = task.user
    return function(theta)
        local value = returns.terms(task.who, user, task:call(user, theta))
        if kind(value) == "number" then return -value end
        local terms = task:as_vector(value)
        if #terms > 1 and kind(value) ~= "table" then
            task:fail_result(user, "one number when there are random effects (put nd.sum around each part)", value)
        end
        return -core.sum(terms)
    end
end

local function as_column(vector) return core.slice(vector, 0, #vector, 1) end

---A supplied Jacobian: one matrix, or one for each data set, with complex ones as the data are.
---@param task nadir.Task
local function read_jacobian(task, user, value)
    local stack, first = task.stack, kind(value) == "table" and rawget(value, 1)
    local is_shaped = stack
        and not stack.is_plain
        and (stack.is_named or complex.is(value) or kind(first) == "matrix" or complex.is(first))
    if not (stack and is_shaped) then return task:as_matrix(value, task.count, user, "Jacobian") end
    local blocks = {}
    for k, piece in ipairs(stack:split(value, task.who .. ": the Jacobian")) do
        local set = stack.sets[k]
        for _, part in ipairs(set.is_complex and complex.is(piece) and { piece.re, piece.im } or { piece }) do
            local rows = complex.is(piece) and set.count or set.size
            blocks[#blocks + 1] = core.transpose(task:as_matrix(part, rows, user, "Jacobian"))
        end
    end
    return core.transpose(core.slice(core.join(blocks, task.who), 0, task.layout.size, stack.size))
end

---Misfits, or the rows of their Jacobian, in units in which the errors are independent and of size 1.
---@param task nadir.Task
local function standardise(task, values)
    if not task.sigma then return values end
    values = values / (kind(values) == "matrix" and as_column(task.sigma) or task.sigma)
    return task.whitener and core.dot(task.whitener, values) or values
end

---The Jacobian of the terms, where it does not come from a recording of them.
---@param task nadir.Task
local function jacobian_of_terms(task)
    local user, orthogonal, loss = task.options.jacobian or task.options.derivative, task.orthogonal, task.loss
    local function supplied(theta, x) return read_jacobian(task, user, task:call(user, theta, x)) end
    local function with_loss(matrix, residuals) return loss and matrix * as_column(loss:slope(residuals)) or matrix end
    if not orthogonal then
        return user
            and function(theta)
                return with_loss(standardise(task, supplied(theta)), loss and task.standardised(theta))
            end
    end
    if not user then
        if task.options.differentiation == "finite-difference" or task.layout.size == 0 then return nil end
        if not select(2, orthogonal:model_jacobian(task.layout.start, task.x)) then return nil end
    end
    return function(theta)
        local terms, distances = orthogonal:projection(theta)
        local sum
        for _, term in ipairs(terms) do
            local x = orthogonal.shaped(term.x)
            local matrix = user and supplied(theta, x) or orthogonal:model_jacobian(theta, x)
            matrix = standardise(task, matrix) * as_column(term.weights)
            sum = sum and sum + matrix or matrix
        end
        return with_loss(sum, distances)
    end
end

---Misfits are standardised by their errors, shrunk by a robust loss to become the terms, and then weighted.
---@param task nadir.Task
---@param misfit_at fun(theta: nadir.Array): nadir.Array
local function from_residuals(task, misfit_at)
    local loss, orthogonal = task.loss, task.orthogonal
    local factors = task.weights and core.elementwise.sqrt(task.weights)
    local standardised = orthogonal and function(theta) return orthogonal:distances(theta) end
        or task.sigma and function(theta) return standardise(task, misfit_at(theta)) end
        or misfit_at
    task.factors, task.misfit_at, task.standardised = factors, misfit_at, standardised
    task.terms = loss and function(theta) return loss:shrink(standardised(theta)) end or standardised
    local jacobian = jacobian_of_terms(task)
    task.terms_jacobian = jacobian
    task.jacobian = factors
            and jacobian
            and function(theta) return weighted(task, jacobian(theta), as_column(factors)) end
        or jacobian
    return factors and function(theta) return weighted(task, task.terms(theta), task.factors) end or task.terms
end

---What a task's `f` makes of these misfits, where x is exact.
---@param task nadir.Task
---@param misfit nadir.Array
---@return nadir.Array
function M.weigh(task, misfit)
    local terms = standardise(task, misfit)
    terms = task.loss and task.loss:shrink(terms) or terms
    return task.factors and weighted(task, terms, task.factors) or terms
end

---The task with plain squares in place of its robust loss.
---@param task nadir.Task
---@return nadir.Task
function M.without_loss(task)
    local function f(theta)
        return task.factors and weighted(task, task.standardised(theta), task.factors) or task.standardised(theta)
    end
    return task.loss and setmetatable({ f = f }, { __index = task }) or task
end

---@param task nadir.Task
local function stacked_residuals(task, value)
    local stack = task.stack
    if not task.options.takes_sets or returns.is_result(value) then return value end
    if not (stacks.is_needed_for(value) or stack and stack.is_named) then return value end
    local what = ("%s: the result of %s"):format(task.who, returns.describe(task.user))
    stack = stack or stacks.of(value, what)
    -- A minibatch has sizes of its own.
    task.stack = not task.rows and stack or nil
    return stack:flatten(value, what)
end

---@param task nadir.Task
---@param read function one of nadir.model.returns
local function residuals_by(task, read)
    return from_residuals(task, function(theta)
        local residuals =
            task:as_vector(stacked_residuals(task, read(task.who, task.user, task:call(task.user, theta))))
        task:check_count(#residuals)
        return residuals
    end)
end

---@param task nadir.Task
function M.residuals(task) return residuals_by(task, returns.list) end

---@param task nadir.Task
function M.curve(task)
    local count, stack = #task.y, task.curve.stack
    local what = not stack.is_plain and ("%s: the result of %s"):format(task.who, returns.describe(task.user))
    local function predict(theta, x)
        local predicted = returns.predictions(task.who, task.user, task:call(task.user, theta, x))
        if what then
            predicted = stack:flatten(predicted, what)
        elseif vector_length(predicted) ~= count and kind(predicted) ~= "number" then
            if complex.is(predicted) then errors.fail("%s: the model is complex, but y is real", task.who) end
            predicted = task:as_vector(predicted)
            if #predicted ~= count then
                task:fail_result(task.user, ("%d predictions, one for each y"):format(count), predicted)
            end
        end
        if not task.count then task:check_count(count) end
        return predicted
    end
    task.orthogonal = task.sigma_x
        and require("nadir.model.orthogonal").new(
            task,
            function(theta, x) return predict(theta, x) + core.fill(0, 0, count) end
        )
    return from_residuals(task, function(theta)
        local misfit = predict(theta) - task.y
        task.misfit = misfit
        return misfit
    end)
end

---For one unknown, a second number is more likely the slope than another equation.
---@param task nadir.Task
function M.equations(task) return residuals_by(task, task.layout.size == 1 and returns.terms or returns.list) end

return M
