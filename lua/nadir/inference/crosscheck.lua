---The same problem through GSL's solvers, from plain calls only, judged by f and x rather than GSL's status.
local array = require "nadir.array"
local augmented = require "nadir.inference.augmented"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local known_methods = require "nadir.solve.methods"
local numbers = require "nadir.base.numbers"
local random = require "nadir.array.random"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

-- A start is moved this far inside a bound, where the fold has no slope.
local INSIDE = 1e-4
-- GSL gets more iterations, and a stricter test, than it would by default; and agrees within the last.
local ITERATIONS, CLOSENESS, TOLERANCE = 5000, 0.01, 1e-4
-- As shares of a parameter's size: the scale near zero, and the move to a nearby start.
local NEAR_ZERO, NEARBY = 0.01, 0.01
-- Beyond their noise, values are the same within this share of the whole fall; and equations, of their start.
local SAME_OF_FALL, SAME_EQUATIONS = 1e-20, 1e-10

local WHO = "result:crosscheck"
local OPTIONS = { tolerance = errors.rules.share, methods = errors.rules.table, max_iterations = errors.rules.size }
local AGREES = "agrees"
local BETTER = "GSL found better"
local SHORT = "GSL stopped short"
local OTHER_ROOT = "GSL found another root"

local function default_methods(task)
    if task.kind.rivals then return task.kind.rivals end
    local n = task.layout:dimension()
    if task.has_residuals and task.count >= n and not task.constraints then return { "gsl.lm", "gsl.bfgs2" } end
    return { "gsl.bfgs2", "gsl.conjugate_pr", n <= 12 and "gsl.nmsimplex2" or nil }
end

---GSL knows no bounds, so it searches in variables that fold back at them, as MINUIT's do.
---@return fun(u: nadir.Array): nadir.Array fold
---@return fun(theta: nadir.Array): nadir.Array unfold
local function folding(layout)
    local lower, upper, where = layout.lower, layout.upper, array.where
    local has_lower, has_upper = array.isfinite(lower), array.isfinite(upper)
    local function choose(both, above, below, free)
        return where(has_lower, where(has_upper, both, above), where(has_upper, below, free))
    end
    return function(u)
        return array.min(
            array.max(choose(lower + (upper - lower) * array.sin(u) ^ 2, lower + u ^ 2, upper - u ^ 2, u), lower),
            upper
        )
    end, function(theta)
        local share = where(array.less(lower, upper), (theta - lower) / (upper - lower), 0)
        return choose(
            array.asin(array.sqrt(INSIDE + (1 - 2 * INSIDE) * share)),
            array.sqrt(theta - lower + INSIDE),
            array.sqrt(upper - theta + INSIDE),
            theta
        )
    end
end

---@param task nadir.Task
---@param functions { f: function, gradient?: function, jacobian?: function, residuals?: boolean }
---@param run table which counts the iterations and evaluations
---@return nadir.Array theta
local function run_gsl(task, functions, start, run, options)
    local layout, settings =
        task.layout, { max_iterations = options.max_iterations or ITERATIONS, closeness = CLOSENESS }
    local fold, session_settings =
        function(u) return u end,
        { f = functions.f, gradient = functions.gradient, jacobian = functions.jacobian, start = start }
    if task.bracket then
        settings.left, settings.right = task.bracket[1], task.bracket[2]
    elseif layout.lower then
        local unfold
        fold, unfold = folding(layout)
        session_settings = { f = function(u) return functions.f(fold(u)) end, start = unfold(start) }
    end
    session_settings.blocks, session_settings.residuals = layout.blocks, functions.residuals
    local session <close> = core.session(session_settings)
    session:value()
    if session:run(run.method, settings) == "interrupted" then errors.fail("interrupted") end
    local u, _, _, iterations, evaluations = session:state()
    run.iterations, run.evaluations = run.iterations + iterations, run.evaluations + evaluations
    return fold(u)
end

---@param task nadir.Task
---@param answer nadir.Array ours
local function solve_with(task, method, start, answer, options)
    local run = { method = method, iterations = 0, evaluations = 0 }
    if task.constraints then
        run.theta, run.slack = augmented(
            task,
            start,
            answer,
            function(f, from) return run_gsl(task, { f = f }, from, run, options) end
        )
    else
        local functions =
            { f = task.f, gradient = task.gradient, jacobian = task.jacobian, residuals = task.has_residuals }
        run.theta, run.slack = run_gsl(task, functions, start, run, options), 0
    end
    run.x, run.value = task.layout:shape(run.theta), task.kind.value_of(task.f(run.theta))
    return run
end

local function judge(run, result, ours, tolerance, level)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    local theta = array.where(array.isnan(origin.theta), 0, origin.theta)
    local start = task.layout.start
    run.distance = array.max(
        array.abs(run.theta - theta)
            / array.max(array.abs(theta), NEAR_ZERO * array.min(array.where(start, array.abs(start), 1), 1))
    )
    local slack = run.slack
    run.theta, run.slack = nil, nil
    local is_near = run.distance <= tolerance
    if task.kind.seeks_zero then
        if is_near and result.converged then return AGREES end
        return run.value > level and SHORT or result.converged and OTHER_ROOT or BETTER
    end
    if is_near then return AGREES end
    if not slack or origin.is_infeasible then return slack and BETTER or SHORT end
    level = level + slack
    local gain = task.kind.gain(ours, run.value)
    return math.abs(gain) <= level and AGREES or gain > level and BETTER or SHORT
end

local function show(check)
    local rows = { { "", "", "value", "distance", "iterations", "evaluations" } }
    for k, run in ipairs { check.ours, table.unpack(check.runs) } do
        rows[k + 1] = {
            run.method .. (run.from == "nearby" and ", from nearby" or ""),
            run.verdict or "",
            text.number(run.value, 12),
            run.distance and text.number(run.distance, 2) or "",
            tostring(run.iterations),
            tostring(run.evaluations),
        }
    end
    return ("Cross-check against GSL: %s\n%s"):format(check.verdict, text.table(rows, "ll"))
end

---@param result nadir.Result
---@param options? { tolerance?: number, methods?: string[], max_iterations?: integer }
---@return { agrees: boolean, verdict: string, runs: table[] }
function M.crosscheck(result, options)
    options = errors.check_options(WHO, options, OPTIONS)
    local task, origin = results.task_of(result, WHO), results.origin(result)
    if result.status == "not_finite" or task.layout.size == 0 then
        errors.fail("%s: there is no answer to check (%s)", WHO, result.status)
    end
    local methods = options.methods or default_methods(task)
    local theta = array.where(array.isnan(origin.theta), 0, origin.theta)
    for _, method in ipairs(options.methods or {}) do
        local known = known_methods[method]
        if
            task.kind.rivals
            or not known
            or not method:find("^gsl")
            or known.residuals and not (task.has_residuals and task.count >= #theta and not task.constraints)
        then
            errors.fail("%s: %s is no GSL method for this problem", WHO, errors.describe(method))
        end
    end
    local session <close> = task:open { at = theta }
    local z, first = session:variables(), result.history[1].value
    local ours = task.kind.seeks_zero and task.kind.value_of(task.f(theta)) or result.value
    local level = task.kind.seeks_zero and SAME_EQUATIONS * math.abs(first)
        or numbers.same_within(0, session:noise()) + SAME_OF_FALL * math.abs(first - ours)
    local check = {
        runs = {},
        ours = {
            method = "nadir " .. result.method,
            value = ours,
            iterations = result.iterations,
            evaluations = result.evaluations,
        },
    }
    local seen = {}
    -- Where no solver gets there from the start, they may still confirm the answer from beside it.
    local starts = {
        start = task.layout.start,
        nearby = session:parameters(
            z + NEARBY * array.where(z, array.abs(z), NEAR_ZERO) * random.rng(0):uniform(#z, -1, 1)
        ),
    }
    for _, from in ipairs { "start", not task.bracket and "nearby" or nil } do
        for _, method in ipairs(not (seen[AGREES] or seen[BETTER]) and methods or {}) do
            local run = solve_with(task, method, starts[from], theta, options)
            run.from, run.verdict = from, judge(run, result, ours, options.tolerance or TOLERANCE, level)
            check.runs[#check.runs + 1], seen[run.verdict] = run, true
        end
    end
    check.verdict = seen[BETTER] and BETTER or seen[AGREES] and AGREES or SHORT
    check.agrees = check.verdict == AGREES
    return setmetatable(check, { __tostring = show })
end

return M
