---The public solvers. Inside a model, their answers carry derivatives.
local core = require "nadir.core"
local solve = require "nadir.solve"

local M = {}

---@type table<string, function>
M.solvers = {}

---For each of those, the solver that gives plain answers wherever it is called.
---@type table<function, function>
M.outermost = {}

local PLAIN = {
    minimize = solve.minimize,
    maximize = solve.maximize,
    mle = solve.mle,
    least_squares = solve.least_squares,
    curve_fit = solve.curve_fit,
    root = function(...) return require("nadir.solve.roots").root(...) end,
    ols = function(...) return require("nadir.solve.linear").ols(...) end,
}

for name, solver in pairs(PLAIN) do
    M.solvers[name] = function(...)
        if not core.in_solve() then return solver(...) end
        return require "nadir.inner.solution"(name, solver, ...)
    end
    M.outermost[M.solvers[name]] = solver
end

return M
