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

local masks = require "nadir.array.masks"
for _, name in ipairs { "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "which" } do
    nd[name] = masks[name]
end

local parameters, solve = require "nadir.model.parameters", require "nadir.solve"
for _, name in ipairs { "positive", "probability", "simplex", "bounded", "fixed" } do
    nd[name] = parameters[name]
end
for _, name in ipairs { "minimize", "maximize", "mle", "least_squares", "curve_fit" } do
    nd[name] = solve[name]
end

-- The rest loads when it is first called, which keeps start-up short. A module without names is the function itself.
local ON_DEMAND = {
    ["array.random"] = { "rng" },
    data = {
        "names",
        "filter",
        "drop_missing",
        "factor",
        "standardize",
        "quantile",
        "median",
    },
    ["data.design"] = { "design" },
    ["data.read_csv"] = {},
    ["data.write_csv"] = {},
    ["data.read_svmlight"] = {},
    ["solve.roots"] = { "root", "root_between" },
    ["solve.linear"] = { "ols", "linear_cg" },
    ["model.derivatives"] = { "gradient", "hessian", "hessian_product", "jacobian" },
    ["model.check"] = { "check_gradient", "check_hessian", "check_jacobian" },
    inference = { "lrtest" },
    ["report.chart"] = {},
    ["result.json"] = { "to_json", "from_json" },
    parallel = { "map" },
    ["parallel.multistart"] = {},
    ["inference.bootstrap"] = {},
}

for module, names in pairs(ON_DEMAND) do
    for _, name in ipairs(names[1] and names or { module:match("[^.]*$") }) do
        local loaded ---@type any
        nd[name] = function(...)
            loaded = loaded or names[1] and require("nadir." .. module)[name] or require("nadir." .. module)
            return loaded(...)
        end
    end
end

nd.clock, nd.testing = core.clock, require "nadir.tools.testing"

if os.getenv("OMPI_COMM_WORLD_SIZE") or os.getenv("PMIX_RANK") or os.getenv("PMI_RANK") then
    require("nadir.parallel.cluster").join()
end

return nd
