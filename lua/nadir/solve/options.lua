---Which options each solver takes. One that is misspelt, or that the method would ignore, is an error.
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local measurements = require "nadir.model.measurements"
local methods = require "nadir.solve.methods"

local rules, fail = errors.rules, errors.fail

local M = {}

local function merge(...)
    local merged = {}
    for _, part in ipairs { ... } do
        for name, rule in pairs(part) do
            merged[name] = rule
        end
    end
    return merged
end

local function is_rate(value)
    return type(value) == "function" or type(value) == "number" and value > 0 and value < math.huge
end

local ITERATIVE = {
    tolerance = {
        "a number from 1e-15 to 0.1",
        function(value) return type(value) == "number" and value >= 1e-15 and value <= 0.1 end,
    },
    max_iterations = rules.count,
    max_evaluations = rules.size,
    max_time = rules.positive,
    callback = rules.call,
    trace = rules.flag,
    keep_path = rules.flag,
    quiet = rules.flag,
    strict = rules.flag,
}
local NONLINEAR =
    merge(ITERATIVE, { method = rules.text, seed = rules.count, labels = rules.table, data = rules.any })
local DIFFERENTIATED = merge(NONLINEAR, {
    differentiation = errors.one_of("automatic", "finite-difference"),
    check_gradient = rules.flag,
    damping = rules.flag,
})
local MINIMA = merge(DIFFERENTIATED, {
    learning_rate = { "a positive number, or a function of the iteration", is_rate },
    memory = { "a whole number from 1 to 200", function(value) return rules.size[2](value) and value <= 200 end },
    epochs = rules.size,
    subject_to = { "a function of the parameters that returns the constraints", rules.call[2] },
})
local SCALAR =
    merge(MINIMA, { gradient = rules.call, hessian = rules.call, samples = rules.size, batch_size = rules.size })

local function is_by_row(value) return type(value) == "table" or core.kind(value) == "vector" or complex.is(value) end

local BY_ROW = { "a number, list or array", function(value) return type(value) == "number" or is_by_row(value) end }
local ERRORS = {
    sigma = { "a number, list or array (a whole matrix is `covariance`)", BY_ROW[2] },
    absolute_sigma = rules.flag,
    covariance = {
        "a matrix, or one for each data set",
        function(value)
            return type(value) == "table" or core.kind(value) == "matrix" or core.kind(value) == "sparse"
        end,
    },
}
local SQUARES = merge(MINIMA, ERRORS, {
    jacobian = rules.call,
    weights = { rules.list[1], is_by_row },
    loss = errors.one_of("linear", "huber", "soft_l1", "cauchy"),
    loss_scale = { "a positive number", function(value) return rules.positive[2](value) and value < math.huge end },
})

-- Of a quadrature. The rule that checks it has half as many again, which is all that src/marginal has room for.
M.MOST_POINTS = 100
local POINTS = {
    "a whole number from 1 to " .. M.MOST_POINTS,
    function(value) return rules.size[2](value) and value <= M.MOST_POINTS end,
}

M.rules = {
    ["nd.minimize"] = SCALAR,
    ["nd.maximize"] = SCALAR,
    ["nd.mle"] = merge(SCALAR, { weights = rules.list, quadrature = POINTS }),
    ["nd.least_squares"] = SQUARES,
    ["nd.curve_fit"] = merge(SQUARES, { sigma_x = BY_ROW }),
    ["nd.root"] = merge(DIFFERENTIATED, { derivative = rules.call, jacobian = rules.call }),
    ["nd.root_between"] = merge(ITERATIVE, { method = rules.text, data = rules.any }),
    ["nd.ols"] = merge(
        ERRORS,
        { weights = rules.list, labels = rules.table, quiet = rules.flag, strict = rules.flag }
    ),
    ["nd.linear_cg"] = merge(ITERATIVE, { preconditioner = rules.any, start = rules.list }),
}

local SPECIAL = { "learning_rate", "samples", "batch_size", "epochs", "memory", "damping" }

local function methods_that(test)
    local names = {}
    for _, name in ipairs(errors.sorted_keys(methods)) do
        if test(methods[name]) then names[#names + 1] = '"' .. name .. '"' end
    end
    return table.concat(names, ", ")
end

---A checked copy, since the caller may change its own table later.
---@param who string
---@return table
function M.check(who, options)
    if options == nil then return {} end
    options = merge(errors.check_options(who, options, M.rules[who]))
    if
        options.differentiation and (options.gradient or options.hessian or options.jacobian or options.derivative)
    then
        fail("%s: `differentiation` would be ignored, since derivatives are supplied", who)
    end
    if options.loss == "linear" then
        options.loss, options.loss_scale = nil, nil
    end
    measurements.check_combination(who, options)
    return options
end

---@param who string
---@param layout nadir.Layout
---@param has_residuals boolean
function M.check_method(who, options, layout, has_residuals)
    if next(options) == nil then return end
    local name = options.method or "auto"
    local method = methods[name]
    if not method then
        fail('%s: unknown method "%s"%s', who, name, errors.suggest(name, errors.sorted_keys(methods)))
    end
    if options.subject_to and not method.constraints then
        fail(
            '%s: method "%s" cannot keep to `subject_to`; these can: %s',
            who,
            name,
            methods_that(function(other) return other.constraints end)
        )
    end
    if method.constraints and name ~= "auto" and not options.subject_to then
        fail('%s: method "%s" is for problems with `subject_to`', who, name)
    end
    for _, option in ipairs(SPECIAL) do
        if options[option] ~= nil and not (method.options and method.options[option]) then
            fail(
                '%s: method "%s" would ignore `%s`, which is for %s',
                who,
                name,
                option,
                methods_that(function(other) return other.options and other.options[option] end)
            )
        end
    end
    if layout.lower and not method.bounds then
        fail(
            '%s: method "%s" cannot keep to the bounds of nd.bounded; these can: %s',
            who,
            name,
            methods_that(function(other) return other.bounds end)
        )
    end
    if method.residuals and not has_residuals then
        fail('%s: method "%s" needs residuals; use nd.least_squares or nd.curve_fit', who, name)
    end
    if layout.size > (method.most or math.huge) then
        fail('%s: method "%s" takes at most %d parameters; use "lbfgs"', who, name, method.most)
    end
    if options.batch_size and not options.samples then
        fail("%s: `batch_size` needs `samples`, the number of rows", who)
    end
    if options.epochs and options.max_iterations then
        fail("%s: give `epochs` or `max_iterations`, which mean the same", who)
    end
    if options.samples and options.weights then
        fail("%s: with `samples`, apply the weights inside the function", who)
    end
end

return M
