---The methods by name, and what each can use.

---@class nadir.Method
---@field iterations integer its default limit
---@field options? table<string, boolean> those that only some methods take
---@field bounds? boolean
---@field constraints? boolean
---@field residuals? boolean needs a list of residuals
---@field most? integer parameters, for methods that keep a full matrix
---@field most_if_dense? integer the same, for one that can keep a sparse matrix instead
---@field first_order? boolean slowed by poor scaling

local stochastic = { learning_rate = true, samples = true, batch_size = true, epochs = true }

---@type table<string, nadir.Method>
return {
    ["auto"] = { iterations = 20000, bounds = true, constraints = true },
    ["interior-point"] = { iterations = 20000, bounds = true, constraints = true },
    ["gradient-descent"] = {
        iterations = 100000,
        options = { learning_rate = true },
        bounds = true,
        first_order = true,
    },
    ["sgd"] = { iterations = 10000, options = stochastic, bounds = true, first_order = true },
    ["adam"] = { iterations = 10000, options = stochastic, bounds = true },
    ["cg-fr"] = { iterations = 50000, first_order = true },
    ["cg-pr"] = { iterations = 50000, first_order = true },
    ["bfgs"] = { iterations = 20000, most = 20000 },
    ["lbfgs"] = { iterations = 20000, options = { memory = true }, bounds = true, first_order = true },
    ["lbfgsb"] = { iterations = 20000, options = { memory = true }, bounds = true, first_order = true },
    ["newton"] = { iterations = 2000, options = { damping = true }, most = 10000 },
    ["trust-region"] = { iterations = 10000, bounds = true },
    ["trust-region-cg"] = { iterations = 10000, bounds = true },
    ["levenberg-marquardt"] = { iterations = 10000, bounds = true, residuals = true, most_if_dense = 5000 },
    ["nelder-mead"] = { iterations = 200000, bounds = true, most = 5000 },
    ["gsl.bfgs2"] = { iterations = 20000, first_order = true },
    ["gsl.conjugate_fr"] = { iterations = 50000, first_order = true },
    ["gsl.conjugate_pr"] = { iterations = 50000, first_order = true },
    ["gsl.steepest_descent"] = { iterations = 100000, first_order = true },
    ["gsl.nmsimplex2"] = { iterations = 200000, most = 5000 },
    ["gsl.lm"] = { iterations = 10000, residuals = true, most = 5000 },
}
