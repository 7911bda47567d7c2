-- Solvers inside a model, against closed forms.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local exp, sqrt = nd.exp, nd.sqrt
local X, Y = nd.array { 1, 2, 3, 5 }, nd.array { 2.1, 3.9, 6.3, 9.7 }

TestInnerSolvers = {}

function TestInnerSolvers.test_roots_by_rows_to_the_last_bits()
    local squares = 10 ^ nd.rng(1):uniform(500, -20, 20)
    local roots = nd.root_between(function(x) return x ^ 2 - squares end, 0, 1e11)
    lu.assertTrue(roots.converged)
    lu.assertTrue(nd.max(nd.abs(roots.x / sqrt(squares) - 1)) < 1e-15)
    lu.assertTrue(nd.max(nd.abs(roots.value / squares)) < 1e-14)
    t.close(nd.root_between(nd.sin, { 0, 4, 6, -1 }, { 1, 3, 7, 2 }).x, { 0, math.pi, 2 * math.pi, 0 }, 1e-15)
    lu.assertEquals(nd.root_between(function(x, d) return 1 - d / x end, { 0 }, 9, { data = 4 }).x[1], 4)
end

function TestInnerSolvers.test_rows_without_a_root()
    t.refuses("no sign change between 1 and 2 in row 2", nd.root_between, nd.sin, { 3, 1 }, { 4, 2 })
    t.refuses("in row 1 by a jump or a pole, at x = 1.57", nd.root_between, nd.tan, { 1, 3 }, { 2, 4 })
    t.refuses("by a jump", nd.root_between, function(x) return x // 1 - 0.5 end, { 0 }, 3)
    t.refuses("NaN at x = -1", nd.root_between, nd.log, { 0.5, -1 }, 2)
    t.refuses("must be finite", nd.root_between, nd.log, { 0.5 }, math.huge)
    t.refuses("`trace` is for one equation", nd.root_between, nd.sin, { 3, 6 }, { 4, 7 }, { trace = true })
    t.refuses("may depend only on x[i]", nd.root_between, function(x) return x - nd.mean(x) end, { 0, 0 }, 1)
end

function TestInnerSolvers.test_derivatives()
    local function slope(p) return nd.dot(X, Y * p.a + p.b) / nd.dot(X, X) end
    for name, pair in pairs {
        rows = {
            function(p)
                return nd.sum(nd.root_between(function(x) return x ^ 2 - p.a * X - p.b end, 0, 9).x * Y)
            end,
            function(p) return nd.sum(sqrt(p.a * X + p.b) * Y) end,
        },
        loop = {
            function(p)
                local sum = 0
                for i = 1, 40 do
                    sum = sum + nd.root_between(function(x) return exp(x * p.a) - i * p.b end, -9, 9).x
                end
                return sum
            end,
            function(p) return (40 * nd.log(p.b) + nd.lgamma(41)) / p.a end,
        },
        branches = {
            function(p)
                return nd.root_between(function(x) return x < 1 and -1 or (x - 1) ^ 2 * p.a - p.b end, -9, 9).x
            end,
            function(p) return 1 + sqrt(p.b / p.a) end,
        },
        bisection = {
            function(p)
                return nd.root_between(function(x) return x ^ 2 * p.a - p.b end, 0, 9, { method = "bisection" }).x
            end,
            function(p) return sqrt(p.b / p.a) end,
        },
        tiny_unknown = {
            function(p)
                local function equations(q) return { q.big ^ 2 - p.a, (1e12 * q.tiny) ^ 3 - p.b * q.big } end
                return 1e12 * nd.root(equations, { big = 1, tiny = nd.positive(1e-12) }).x.tiny
            end,
            function(p) return (p.b * sqrt(p.a)) ^ (1 / 3) end,
        },
        likelihood = {
            function(p)
                local fit = nd.mle(
                    function(q) return nd.logpdf.normal(Y, p.a * X + p.b, q.sd) end,
                    { sd = nd.positive(1) }
                )
                return fit.loglik + fit.x.sd
            end,
            function(p)
                local sd = sqrt(nd.mean((Y - p.a * X - p.b) ^ 2))
                return nd.sum(nd.logpdf.normal(Y, p.a * X + p.b, sd)) + sd
            end,
        },
        on_a_bound = {
            function(p)
                local function f(q) return (q.x - p.a) ^ 2 + (q.y - p.b * q.x) ^ 2 end
                local best = nd.minimize(f, { x = nd.bounded(0.1, 0, 0.5), y = 0 })
                return best.value + best.x.x * best.x.y ^ 2
            end,
            function(p) return (0.5 - p.a) ^ 2 + p.b ^ 2 / 8 end,
        },
        simplex = {
            function(p)
                local function f(w) return p.a * nd.log(w[1]) + p.b * nd.log(w[2]) + nd.log(w[3]) end
                local shares = nd.maximize(f, nd.simplex { 0.2, 0.3, 0.5 }).x
                return shares[1] * shares[3]
            end,
            function(p) return p.a / (p.a + p.b + 1) ^ 2 end,
        },
        ols = {
            function(p) return nd.ols(nd.columns(X), Y * p.a + p.b).x[1] ^ 2 end,
            function(p) return slope(p) ^ 2 end,
        },
        curve = {
            function(p)
                return nd.sum(nd.curve_fit(function(x, k) return exp(k) * x end, X, Y * p.a + p.b, 0).fitted ^ 2)
            end,
            function(p) return nd.sum((slope(p) * X) ^ 2) end,
        },
        integral_inside = {
            function(p)
                local function excess(q)
                    return nd.integrate(function(x) return exp(-p.a * x) end, 0, q) - p.b
                end
                return nd.root_between(excess, 0, 9).x
            end,
            function(p) return -nd.log(1 - p.a * p.b) / p.a end,
        },
        shooting = {
            function(p)
                local function miss(y0)
                    return nd.ode(function(_, y) return -p.a * y ^ 2 end, y0, 0, 1) - p.b
                end
                return nd.root(miss, 1).x
            end,
            function(p) return 1 / (1 / p.b - p.a) end,
        },
    } do
        t.same_derivatives(pair[1], pair[2], { a = 0.7, b = 0.45 }, 1e-6, name)
    end
end

function TestInnerSolvers.test_a_bound_that_lets_go_during_the_search()
    local fit = nd.minimize(function(a)
        local x = nd.minimize(function(x) return (x - a) ^ 2 end, nd.bounded(0.5, 0, 1)).x
        return (a - 0.2) ^ 2 + (x - 0.4) ^ 2
    end, 3)
    t.converged(fit, 0.3)
    lu.assertEquals(fit.differentiation, "automatic")
end

-- The derivative of a recording would be 0, or would miss a part.
function TestInnerSolvers.test_what_no_derivative_passes_through()
    for name, inner in pairs {
        kink = function(a)
            return nd.minimize(function(x) return math.abs(x - a) + x ^ 2 / 99 end, 0).x
        end,
        fixed = function(a)
            return nd.minimize(function(q) return (q.x - q.a) ^ 2 end, { x = 0, a = nd.fixed(a) }).x.x
        end,
        standard_error = function(a)
            return nd.mle(function(m) return nd.logpdf.normal(Y, m, 2 * a) end, 0).se
        end,
        one_step = function(a)
            local options = { method = "gradient-descent", learning_rate = 0.5, max_iterations = 1 }
            return 2 * nd.minimize(function(x) return (x - a) ^ 2 / 2 end, 0, options).x
        end,
    } do
        local result = nd.minimize(function(a) return (inner(a) - 2) ^ 2 + (a - 1) ^ 2 end, 0.5, t.quiet())
        t.close({ [name] = result.x }, { [name] = 1.5 }, 1e-4)
        lu.assertNotNil(t.finding(result, "finite_differences"), name)
    end
end

function TestInnerSolvers.test_a_failure_shortens_the_step()
    for reason, inner in pairs {
        ["nd.root did not converge"] = function(a)
            return nd.root(function(x) return x ^ 2 - a end, 1).x
        end,
        ["no sign change"] = function(a)
            return nd.root_between(function(x) return x ^ 2 - a end, 0, 9).x
        end,
    } do
        local function f(a) return (inner(a) - 0.1) ^ 2 end
        t.converged(nd.minimize(f, 4), 0.01)
        local result = nd.minimize(f, -1, t.quiet())
        lu.assertEquals(result.status, "not_finite")
        lu.assertStrContains(result.message, "test_inner_solvers.lua:%d+: .*" .. reason, true)
    end
end

function TestInnerSolvers.test_a_root_in_a_model_is_still_a_whole_result()
    local rows
    nd.gradient(function(a)
        local root = nd.root_between(function(x) return x ^ 2 - a end, 0, 9)
        rows = #root.history
        return root.x
    end, 2)
    lu.assertTrue(rows > 2)
end
