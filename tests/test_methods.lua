-- Each method's own mathematics, and what the driver does for all of them.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged, rosenbrock = t.close, t.converged, t.rosenbrock
local methods, sorted_keys = require "nadir.solve.methods", require("nadir.base.errors").sorted_keys

local A, b = nd.array { { 4, 1, 0, 1 }, { 1, 3, 1, 0 }, { 0, 1, 2, 0 }, { 1, 0, 0, 5 } }, nd.array { 10, 10, 8, 21 }
local SOLUTION = { 1, 2, 3, 4 }

local function quadratic(x) return nd.dot(x, nd.dot(A, x)) / 2 - nd.dot(b, x) end

--- The steps and gradients along a run on Rosenbrock's function, before rounding takes over.
local function moves(method)
    local history = nd.minimize(rosenbrock, { -1.2, 1 }, t.quiet { method = method, max_iterations = 18 }).history
    local list = {}
    for k = 2, #history do
        local from, to = history[k - 1], history[k]
        list[k - 1] = {
            s = nd.array(to.x) - from.x,
            fall = from.value - to.value,
            before = nd.array(t.rosenbrock_gradient(from.x)),
            after = nd.array(t.rosenbrock_gradient(to.x)),
        }
    end
    lu.assertTrue(#list >= 10)
    return list
end

local UNCONSTRAINED = {}
for _, name in ipairs(sorted_keys(methods)) do
    UNCONSTRAINED[#UNCONSTRAINED + 1] = name ~= "interior-point" and name or nil
end

TestMethods = {}

function TestMethods.test_every_method_with_every_kind_of_derivative()
    local x, y = nd.array { -1, -0.5, 0, 0.5, 1 }, 1.5 * nd.exp(0.4 * nd.array { -1, -0.5, 0, 0.5, 1 })
    local function residuals(p) return p[1] * nd.exp(p[2] * x) - y end
    local function jacobian(p) return nd.columns(nd.exp(p[2] * x), p[1] * x * nd.exp(p[2] * x)) end
    for _, method in ipairs(UNCONSTRAINED) do
        for kind, options in pairs {
            automatic = {},
            supplied = { jacobian = jacobian },
            ["finite-difference"] = { differentiation = "finite-difference" },
        } do
            options.method = method
            local result = nd.least_squares(residuals, { 1, 0 }, options)
            close(
                { [method] = { [kind] = { result.status, result.x, result.differentiation } } },
                { [method] = { [kind] = { "converged", { 1.5, 0.4 }, kind } } }
            )
        end
    end
end

function TestMethods.test_line_searches_meet_the_strong_wolfe_conditions()
    for method, curvature in pairs {
        ["gradient-descent"] = 0.4,
        ["cg-fr"] = 0.1,
        ["cg-pr"] = 0.1,
        bfgs = 0.9,
        lbfgs = 0.9,
        newton = 0.9,
    } do
        for _, move in ipairs(moves(method)) do
            local slope = nd.dot(move.before, move.s)
            lu.assertTrue(slope < 0 and move.fall >= -1e-4 * slope, method)
            lu.assertTrue(math.abs(nd.dot(move.after, move.s)) <= -curvature * slope * (1 + 1e-6), method)
        end
    end
end

-- H y = s and p = -H g together give p'y = -g's.
function TestMethods.test_quasi_newton_methods_meet_the_secant_equation()
    for _, method in ipairs { "bfgs", "lbfgs", "lbfgsb" } do
        local list, history = moves(method), nd.minimize(rosenbrock, { -1.2, 1 }, { method = method }).history
        for k = 2, #list do
            local last, direction = list[k - 1], list[k].s / history[k + 1].step_size
            close(
                nd.dot(direction, last.after - last.before),
                -nd.dot(last.after, last.s),
                { tolerance = 1e-6, absolute = 1e-9 }
            )
        end
    end
end

function TestMethods.test_linear_cg_takes_conjugate_steps_and_ends_in_n()
    for _, preconditioner in ipairs { false, "jacobi", nd.diag(A), function(r) return r / 2 end } do
        local result = nd.linear_cg(A, b, { preconditioner = preconditioner or nil })
        converged(result, SOLUTION, 1e-12)
        lu.assertEquals(result.iterations, 4)
        local h = result.history
        close(nd.dot(h[2].x - h[1].x, nd.dot(A, h[4].x - h[3].x)), 0, 1e-12)
    end
    converged(nd.linear_cg(function(v) return nd.dot(A, v):tolist() end, b), SOLUTION)
    converged(nd.linear_cg(nd.sparse(A), b, { preconditioner = "jacobi" }), SOLUTION)
    lu.assertEquals(nd.linear_cg(A, b, { preconditioner = A }).iterations, 1)
end

function TestMethods.test_gradient_descent_is_the_textbook_iteration()
    local function parabola(x) return x ^ 2 - 4 * x + 5 end
    local function descend(rate)
        return nd.minimize(
            parabola,
            0,
            t.quiet { method = "gradient-descent", learning_rate = rate, max_iterations = 25 }
        )
    end
    close(
        { descend(0.1).x, descend(0.1).status, descend(0.1).iterations },
        { 2 - 2 * 0.8 ^ 25, "max_iterations", 25 },
        1e-13
    )
    close(descend(0.8).history[4].x, 2 + 2 * 0.6 ^ 3, 1e-13)
    close(descend(function(k) return 0.1 / k end).history[3].x, 2 - 2 * 0.8 * 0.9, 1e-13)
    lu.assertEquals(descend(1.1).status, "diverged")
    close(
        nd.maximize(function(x) return -parabola(x) end, 0, { method = "gradient-descent", learning_rate = 0.1 }).value,
        -1
    )
end

function TestMethods.test_adam_starts_with_a_step_of_its_rate()
    close(
        nd.minimize(quadratic, nd.zeros(4), t.quiet { method = "adam", learning_rate = 0.25, max_iterations = 1 }).x,
        nd.ones(4) / 4,
        1e-8
    )
end

function TestMethods.test_minibatches_cover_every_row_once_an_epoch()
    local y = nd.rng(1):normal(100, 3)
    for _, method in ipairs { "sgd", "adam" } do
        local seen = nd.zeros(100)
        local function loss(m, rows)
            for _, row in ipairs(#rows < 100 and type(rows[1]) == "number" and rows or {}) do
                seen[row] = seen[row] + 1
            end
            return nd.mean((y[rows] - m) ^ 2)
        end
        nd.minimize(
            loss,
            0,
            t.quiet { method = method, samples = 100, batch_size = 30, epochs = 3, learning_rate = 0.01 }
        )
        close(seen, nd.ones(100) * 3, 0)
        local options = t.quiet { method = method, samples = 100, batch_size = 10, seed = 4 }
        local result = nd.minimize(loss, 0, options)
        close(result.x, nd.mean(y), 0.01)
        lu.assertEquals(nd.minimize(loss, 0, options).x, result.x)
    end
end

function TestMethods.test_newton()
    local result = nd.minimize(quadratic, nd.zeros(4), { method = "newton", max_iterations = 1 })
    converged(result, SOLUTION, 1e-13)
    local function well(p) return (p[1] ^ 2 - 1) ^ 2 + p[2] ^ 2 end
    converged(nd.minimize(well, { 0.1, 1 }, { method = "newton" }), { 1, 0 })
    lu.assertEquals(nd.minimize(well, { 0.1, 1 }, t.quiet { method = "newton", damping = false }).status, "saddle")
    local function hessian(p) return { { 1200 * p[1] ^ 2 - 400 * p[2] + 2, -400 * p[1] }, { -400 * p[1], 200 } } end
    converged(
        nd.minimize(
            rosenbrock,
            { -1.2, 1 },
            { method = "newton", gradient = t.rosenbrock_gradient, hessian = hessian }
        ),
        { 1, 1 }
    )
    converged(nd.minimize(rosenbrock, { -1.2, 1 }, { method = "newton", hessian = hessian }), { 1, 1 })
end

function TestMethods.test_orders_of_convergence()
    local function f(x) return math.exp(x) - 2 * x end
    close(nd.minimize(f, 3, { method = "newton" }):diagnose().order, 2, 0.1)
    local slow = nd.minimize(f, 3, { method = "gradient-descent", learning_rate = 0.1 }):diagnose()
    close({ slow.order, slow.rate }, { 1, 0.8 }, 1e-3)
end

-- With x3 held at 2.5 and x4 at 5, the rest solves a 2 by 2 system.
function TestMethods.test_bounds()
    local lower, upper = nd.array { -9, -9, -9, 5 }, nd.array { 9, 9, 2.5, 9 }
    local function inside(x)
        assert(nd.min(x - lower) >= 0 and nd.max(x - upper) <= 0, "called outside the bounds")
        return x
    end
    for _, method in ipairs(UNCONSTRAINED) do
        for _, mode in ipairs(methods[method].bounds and not methods[method].residuals and t.modes or {}) do
            local result = nd.minimize(
                function(x) return quadratic(inside(x)) end,
                nd.bounded(nd.array { 0, 0, 0, 7 }, lower, upper),
                { method = method, differentiation = mode }
            )
            close(
                { [method] = { result.status, result.x } },
                { [method] = { "converged", { 7.5 / 11, 25 / 11, 2.5, 5 } } }
            )
        end
    end
    converged(
        nd.least_squares(
            function(x) return inside(x) - SOLUTION end,
            nd.bounded(nd.array { 0, 0, 0, 7 }, lower, upper)
        ),
        { 1, 2, 2.5, 5 }
    )
end

function TestMethods.test_random_boxes_meet_the_optimality_conditions()
    local rng = nd.rng(8)
    for trial = 1, 30 do
        local n = trial % 10 == 0 and 400 or 8
        local M, y = nd.reshape(rng:normal(2 * n * n), 2 * n, n), rng:normal(2 * n, 0, 5)
        local function residuals(x) return nd.dot(M, x) - y end
        for _, method in
            ipairs(n > 8 and { "lbfgs", "trust-region-cg" } or { "lbfgs", "trust-region", "levenberg-marquardt" })
        do
            local options = { method = method }
            local result = n > 8
                    and nd.minimize(
                        function(x) return nd.sum(residuals(x) ^ 2) end,
                        nd.bounded(nd.zeros(n), 0, 0.5),
                        options
                    )
                or nd.least_squares(residuals, nd.bounded(nd.zeros(n), 0, 0.5), options)
            converged(result)
            close(
                nd.min(nd.max(result.x - nd.dot(residuals(result.x), M) / n, 0), 0.5),
                result.x,
                { absolute = 2e-6 }
            )
        end
    end
end

function TestMethods.test_many_parameters()
    local odd = nd.linspace(1, 9999, 5000)
    local function extended(x) return nd.sum(100 * (x[odd + 1] - x[odd] ^ 2) ^ 2 + (1 - x[odd]) ^ 2) end
    for _, options in ipairs {
        {},
        { method = "lbfgs", memory = 3 },
        { method = "trust-region" },
        { method = "cg-pr" },
    } do
        local result = nd.minimize(extended, nd.rng(1):uniform(10000, -1.3, -1.1), options)
        converged(result, nd.ones(10000))
        lu.assertNil(result.history[1].x)
    end
end

function TestMethods.test_sparse_softmax()
    local rng, rows, words = nd.rng(2), 600, 300
    local S = nd.sparse(rng:integer(6000, rows), rng:integer(6000, words), nd.ones(6000), rows, words)
    local label = rng:integer(rows, 3)
    local function penalised(X)
        return function(W)
            local scores = nd.dot(X, W)
            return nd.sum(nd.logsumexp(scores, "rows") - nd.pick(scores, label)) + nd.sum(W ^ 2)
        end
    end
    local result = nd.minimize(penalised(S), nd.zeros(words, 3))
    converged(result)
    close(nd.gradient(penalised(nd.array(S)), result.x), nd.zeros(words, 3), 1e-5)
end

TestDriver = {}

function TestDriver.test_the_value_matches_the_point_on_any_budget()
    for _, method in ipairs {
        "auto",
        "bfgs",
        "cg-pr",
        "nelder-mead",
        "gsl.bfgs2",
        "gsl.nmsimplex2",
        "adam",
        "newton",
        "lbfgsb",
    } do
        for _, mode in ipairs(t.modes) do
            for budget = 1, 45 do
                local calls = 0
                local result = nd.minimize(
                    function(p)
                        calls = calls + 1
                        return rosenbrock(p)
                    end,
                    { -1, 2 },
                    t.quiet {
                        method = method,
                        max_evaluations = budget,
                        differentiation = mode,
                    }
                )
                close(result.value, rosenbrock(result.x), { tolerance = 1e-12, absolute = 1e-25 })
                lu.assertTrue(result.evaluations <= budget and calls <= budget, method)
            end
        end
    end
end

function TestDriver.test_history_and_callback()
    local seen = {}
    local result = nd.maximize(
        function(p) return -rosenbrock(p) end,
        { -1.2, 1 },
        t.quiet {
            callback = function(row)
                seen[#seen + 1], row.x[1] = row.value, 99
                return row.iteration == 3
            end,
        }
    )
    close(
        { result.status, result.iterations, #result.history, seen[1], seen[4] },
        { "stopped", 3, 4, -24.2, result.value }
    )
    close(result.history[1], {
        iteration = 0,
        value = -24.2,
        gradient_norm = math.sqrt(215.6 ^ 2 + 88 ^ 2),
        step_size = 0,
        step_norm = 0,
        evaluations = result.history[1].evaluations,
        x = { -1.2, 1 },
    })
    t.refuses(
        "did not converge (max_iterations)",
        nd.minimize,
        rosenbrock,
        { -1.2, 1 },
        { max_iterations = 2, strict = true }
    )
    lu.assertEquals(nd.minimize(rosenbrock, { -1.2, 1 }, t.quiet { max_time = 1e-9 }).status, "max_time")
end

function TestDriver.test_one_warning_line_unless_quiet()
    local output = t.script(
        "nd.minimize(function(x) return x end, 0) nd.minimize(function(x) return x end, 0, { quiet = true })"
    )
    lu.assertStrMatches(output, "script.lua:1: warning: nd.minimize did not converge %(diverged%)[^\n]*\n")
end

function TestDriver.test_ctrl_c_keeps_the_best_point()
    local output, status = t.script [[
        local calls, pid = 0, io.popen("echo $PPID"):read("n")
        local result = nd.minimize(function(p)
            calls = calls + 1
            if calls == 60 then
                io.popen("kill -INT " .. pid):close()
                while true do pcall(math.sin, 1) end
            end
            return 100 * (p[2] - p[1] ^ 2) ^ 2 + (1 - p[1]) ^ 2
        end, { -1.2, 1 }, { differentiation = "finite-difference", quiet = true })
        print(result.status, result.value < 24.2, result.value == result.history[#result.history].value)
    ]]
    lu.assertEquals({ output, status }, { "interrupted\ttrue\ttrue\n", 0 })
end

TestTall = {}

-- With over 2000 rows a replay gives J'J directly; a supplied Jacobian takes the other route.
function TestTall.test_gauss_newton_steps_do_not_depend_on_the_route()
    local rng = nd.rng(1)
    local at, X, group = rng:uniform(3000), nd.reshape(rng:normal(6000), 3000, 2), rng:integer(3000, 3)
    local y = 2 * nd.exp(-at + nd.dot(X, { 0.2, 0.1 })) * group + rng:normal(3000, 0, 0.1)
    local function residuals(p) return nd.exp(-p.k * at + nd.dot(X, p.b)) * p.height[group] - y end
    local start = { k = nd.positive(2), b = nd.zeros(2), height = nd.ones(3) }
    local function jacobian(p) return nd.jacobian(residuals, p) end
    local fused = nd.least_squares(residuals, start)
    local stored = nd.least_squares(residuals, start, { jacobian = jacobian })
    for k = 2, 4 do
        close(fused.history[k].x, stored.history[k].x)
    end
    close({ fused.x, fused.se }, { stored.x, stored.se })
end
