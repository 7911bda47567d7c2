---nadir: write a model as a Lua function, find its optimum, and learn whether to believe it.
local core = require "nadir.core"
core.set_library((debug.getinfo(1, "S").source:gsub("init%.lua$", "")))
require "nadir.array.math"

---@type table<string, any>
local nd = { version = core.version }

for _, module in ipairs { "nadir.array", "nadir.array.distributions" } do
    for name, value in pairs(require(module)) do
        nd[name] = value
    end
end

local matrices = require "nadir.array.matrices"
for _, name in ipairs { "cholesky", "inverse", "eigen", "expm" } do
    nd[name] = matrices[name]
end

nd.outer = require "nadir.array.outer"

local masks = require "nadir.array.masks"
for _, name in ipairs { "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "which" } do
    nd[name] = masks[name]
end

local parameters = require "nadir.model.parameters"
for _, name in ipairs { "positive", "probability", "simplex", "ordered", "covariance", "bounded", "fixed", "random" } do
    nd[name] = parameters[name]
end
local constraints = require "nadir.model.constraints"
nd.exactly, nd.at_most, nd.at_least = constraints.exactly, constraints.at_most, constraints.at_least
for name, solver in pairs(require("nadir.inner").solvers) do
    nd[name] = solver
end
nd.compile = require("nadir.model.reuse").compile

---A module's function, or without a name the module itself. It loads when first called, which keeps start-up short.
---@param module string
---@param name? string
---@return function
local function on_demand(module, name)
    local loaded ---@type any
    return function(...)
        loaded = loaded or name and require("nadir." .. module)[name] or require("nadir." .. module)
        return loaded(...)
    end
end

-- A module without names is the function itself.
local FUNCTIONS = {
    ["array.random"] = { "rng" },
    ["array.scan"] = {},
    ["array.interpolate"] = {},
    data = { "names", "filter", "drop_missing", "factor", "standardize", "quantile", "median" },
    ["data.design"] = { "design" },
    ["data.read_csv"] = {},
    ["data.write_csv"] = {},
    ["data.read_svmlight"] = {},
    ["model.derivatives"] = { "gradient", "hessian", "hessian_product", "jacobian" },
    ["model.check"] = { "check_gradient", "check_hessian", "check_jacobian" },
    ["result.json"] = { "to_json", "from_json" },
    ["solve.linear"] = { "linear_cg" },
    ["inner.ode"] = {},
    ["inner.integrate"] = {},
    ["inner.root_between"] = {},
    parallel = { "map" },
    ["parallel.multistart"] = {},
    inference = { "lrtest" },
    ["inference.ftest"] = {},
    ["inference.bootstrap"] = {},
    ["report.chart"] = {},
}
for module, names in pairs(FUNCTIONS) do
    for _, name in ipairs(names[1] and names or { module:match("[^.]*$") }) do
        nd[name] = on_demand(module, names[1] and name)
    end
end

local RESULT_METHODS = {
    inference = { "cov", "cor", "table", "ellipse", "draws", "delta" },
    ["inference.predict"] = { "predict" },
    ["inference.intervals"] = { "confint" },
    ["inference.profile"] = { "profile" },
    ["inference.sandwich"] = { "sandwich" },
    ["inference.crosscheck"] = { "crosscheck" },
    ["inference.diagnose"] = { "diagnose" },
    ["report.plot"] = { "plot" },
    ["report.page"] = { "report" },
}
local results = require "nadir.result"
for module, names in pairs(RESULT_METHODS) do
    for _, name in ipairs(names) do
        results.add_method(name, on_demand(module, name))
    end
end

local classes = require "nadir.base.classes"
classes.Result.__tostring = on_demand("report.summary", "show")
classes.Check.plot = on_demand("report.plot", "sweep")
classes.Profile.plot = on_demand("report.plot", "profile")
classes.Multistart.plot = on_demand("report.plot", "multistart")

nd.clock, nd.testing = core.clock, require "nadir.tools.testing"

if os.getenv("OMPI_COMM_WORLD_SIZE") or os.getenv("PMIX_RANK") or os.getenv("PMI_RANK") then
    require("nadir.parallel.cluster").join()
end

return nd
