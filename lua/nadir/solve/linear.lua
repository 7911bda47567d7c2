---Linear problems: least squares by QR, and conjugate gradients.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local figures = require "nadir.solve.figures"
local findings = require "nadir.result.findings"
local kinds = require "nadir.model.kinds"
local measurements = require "nadir.model.measurements"
local progress_line = require "nadir.base.progress"
local results = require "nadir.result"
local solver_options = require "nadir.solve.options"
local stacks = require "nadir.model.stack"
local tasks = require "nadir.model.task"
local text = require "nadir.base.text"
local watch = require "nadir.solve.watch"

local M = {}

-- The error in x may be the residual's times the condition number, so that goes to this share of the tolerance.
local RESIDUAL_SHARE = 1e-6

local function require_finite(who, what, values)
    local bad = 1 - array.isfinite(values)
    local rows = core.which(core.kind(bad) == "matrix" and array.max(bad, "rows") or bad)
    if #rows > 0 then
        errors.fail(
            "%s: %s is missing or infinite in %s, first in row %d; see nd.drop_missing",
            who,
            what,
            text.count(#rows, "row"),
            rows[1]
        )
    end
end

local function new_result(task, theta, fields)
    fields.solver, fields.x, fields.findings = task.who:sub(4), theta:copy(), {}
    fields.converged, fields.message, fields.differentiation = fields.status == "converged", fields.status, "none"
    fields.labels = task.options.labels and task.layout:names(task.options.labels)
    return results.new(fields, { layout = task.layout, theta = theta, task = task })
end

---R⁻¹ of X = QR, with a row of zeros for each aliased column; nil where X overflows.
local function inverse_triangle(X, aliased)
    local kept = core.which(1 - aliased)
    if #kept == 0 then return array.zeros(X.columns, 1) end
    local choice = #kept < X.columns and array.transpose(array.identity(X.columns)[kept])
    local triangle = core.triangle(choice and core.dot(X, choice) or X)
    if not triangle then return nil end
    local pivots = array.diag(triangle)
    local inverse = core.solve(triangle / array.columns(pivots), array.diag(1 / pivots))
    return choice and core.dot(choice, inverse) or inverse
end

---@param X nadir.Numbers a column for each term; nd.design and nd.columns make one
---@param y nadir.Numbers
---@param options? table
---@return nadir.Result
function M.ols(X, y, options)
    local who = "nd.ols"
    options = solver_options.check(who, options)
    options.labels = options.labels or core.kind(X) == "matrix" and X.names or nil
    local design = core.kind(X) == "matrix" and X or nil
    X, y = core.plain(core.as_array(X, who), who), core.plain(core.as_array(y, who), who)
    X = core.slice(X, 0, X.rows, X.columns)
    if core.kind(y) ~= "vector" or #y ~= X.rows or X.rows * X.columns == 0 then
        errors.fail("%s: X is %s, but y is %s", who, errors.describe(X), errors.describe(y))
    end
    require_finite(who, "X", X)
    require_finite(who, "y", y)
    measurements.prepare(who, options, stacks.of(y, who))
    local task = tasks.new(
        who,
        kinds.ols,
        function(b) return core.dot(X, array.where(array.isnan(b), 0, b)) - y end,
        array.zeros(X.columns),
        options
    )
    task:check_count(#y)
    task.linear = { X = X, y = y, design = design }
    local factors = (task.weights or task.sigma) and array.sqrt(task.weights or 1) / (task.sigma or 1)
    local scaled, response = factors and X * array.columns(factors) or X, factors and y * factors or y
    if task.whitener then
        scaled, response = core.dot(task.whitener, scaled), core.dot(task.whitener, response)
    end
    local b, residuals, inverse = core.regress(scaled, response)
    local value, gradient = array.sum(residuals ^ 2), -2 * core.cross(scaled, residuals)
    local result = new_result(task, b, {
        value = value,
        gradient = gradient,
        status = "converged",
        method = "qr",
        iterations = 0,
        evaluations = 1,
        history = {
            {
                iteration = 0,
                value = value,
                gradient_norm = math.sqrt(array.sum(gradient ^ 2)),
                step_size = 0,
                step_norm = 0,
                evaluations = 1,
                x = b:copy(),
            },
        },
        hessian = 2 * core.cross(scaled, scaled),
    })
    result.names = result.labels or result.names
    local aliased, fitted = array.isnan(b), core.dot(X, array.where(array.isnan(b), 0, b))
    result.fitted, result.residuals = fitted, y - fitted
    -- Each residual is rounded as its largest term is, which with uncentred data is far beyond y.
    local terms = core.dot(array.abs(scaled), array.where(aliased, 0, array.abs(b))) + array.abs(response)
    results.origin(result).noise = 2 ^ -52 * array.sum(array.abs(residuals) * terms + 2 ^ -48 * terms ^ 2)
    if array.sum(aliased) > 0 then
        local finding = findings.add(result, "aliased", findings.positions(aliased))
        for k, i in ipairs(findings.positions(aliased)) do
            finding.parameters[k] = result.names[i]
        end
    end
    figures.complete(result, {
        inverse = array.where(array.isnan(inverse), 0, inverse),
        root = inverse_triangle(scaled, aliased),
        withheld = aliased,
        excluded = aliased,
        rank = #b - math.tointeger(array.sum(aliased)),
    })
    return result
end

---A function v -> A v, from that or a matrix.
local function as_operator(who, what, operator, n)
    if type(operator) == "function" then return operator end
    if core.kind(operator) ~= "sparse" then operator = core.plain(core.as_array(operator, who), who) end
    if operator.rows ~= n or operator.columns ~= n then
        errors.fail("%s: %s must be %d by %d, to match b", who, what, n, n)
    end
    return function(v) return array.dot(operator, v) end
end

---A preconditioner is a function r -> M⁻¹r, the matrix M, its diagonal, or "jacobi" for the diagonal of A.
local function as_preconditioner(who, given, A, n)
    if given == nil or type(given) == "function" then return given end
    if given == "jacobi" and core.kind(A) == "sparse" then
        local rows, columns, values = core.sparse_triples(A)
        given = array.group_sum(values * array.equal(rows, columns), rows, n)
    elseif given == "jacobi" and type(A) ~= "function" then
        given = array.diag(A)
    end
    if type(given) == "string" then
        errors.fail('%s: the only named preconditioner is "jacobi", and it needs A as a matrix', who)
    end
    given = core.as_array(given, who .. ": the preconditioner")
    local inverse = core.kind(given) == "matrix"
        and as_operator(who, "the preconditioner", array.linear_solve(given, array.identity(#given)), n)
    return inverse or function(r) return r / given end
end

---Solves A x = b for symmetric positive definite A. `value` is |b - A x|².
---@param A any a matrix, dense or sparse, or a function v -> A v
---@param b nadir.Numbers
---@param options? table
---@return nadir.Result
function M.linear_cg(A, b, options)
    local who = "nd.linear_cg"
    options = solver_options.check(who, options)
    b = core.plain(core.as_array(b, who), who)
    require_finite(who, "b", b)
    local n, multiply = #b, as_operator(who, "A", A, #b)
    local task = tasks.new(
        who,
        kinds.linear_cg,
        function(x) return array.array(multiply(x)) - b end,
        options.start and array.array(options.start) or array.zeros(n),
        options
    )
    local progress <close> = progress_line.new()
    local settings = watch.settings(task, progress)
    local start = task.layout.start
    local deadline = core.clock() + (options.max_time or math.huge)
    local residual, columns, status = -task.f(start), {}, nil
    local goal = math.max(RESIDUAL_SHARE * (options.tolerance or 1e-6), 2 ^ -52) * math.sqrt(array.sum(b ^ 2))
    local function observe(step, norm, step_size, step_norm)
        local iteration = #columns
        columns[iteration + 1] = core.join(
            { { norm ^ 2, norm, step_size, step_norm, iteration + 1 }, settings.keep_path and start + step or nil },
            who
        )
        status = settings.watch and settings.watch(iteration, columns[iteration + 1]) and "stopped"
            or norm <= goal and "converged"
            or iteration >= (options.max_iterations or 10 * n + 100) and "max_iterations"
            or iteration + 1 >= (options.max_evaluations or math.huge) and "max_evaluations"
            or core.clock() > deadline and "max_time"
            or nil
        return status ~= nil
    end
    local step, positive = array.zeros(n), true
    if not observe(step, math.sqrt(array.sum(residual ^ 2)), 0, 0) then
        step, positive = core.conjugate_gradients(
            multiply,
            as_preconditioner(who, options.preconditioner, A, n),
            residual,
            observe
        )
    end
    local x = start + step
    residual = task.f(x)
    -- The recurrence can drift from the true residual, and means nothing for a matrix that is not symmetric.
    local truly = array.sum(residual ^ 2) <= (options.tolerance or 1e-6) ^ 2 * array.sum(b ^ 2)
    local result = new_result(task, x, {
        value = array.sum(residual ^ 2),
        gradient = residual,
        method = "linear-cg",
        iterations = #columns - 1,
        evaluations = #columns + 1,
        status = (not positive or status == "converged" and not truly) and "not_positive_definite" or status,
    })
    local origin = results.origin(result)
    origin.numbers, origin.noise = core.slice(core.join(columns, who), 0, #columns[1], #columns), result.value
    if result.status == "not_positive_definite" then
        findings.add(result, result.status)
    elseif result.status == "stopped" then
        findings.add(result, "stopped", nil, "the callback stopped the search")
    elseif not result.converged then
        require("nadir.solve.review").budget(result)
    end
    result.message = result.findings[1] and result.findings[1].message or result.message
    progress:__close()
    return (results.announce(result, options, who))
end

return M
