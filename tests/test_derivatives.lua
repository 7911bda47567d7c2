-- Properties: automatic derivatives of every operation agree with central differences made here, from plain calls.
local core, lu, nd, t = require "nadir.core", require "luaunit", require "nadir", require "support"
local close = t.close

local function differences(f, x)
    local columns, h = {}, 2e-4
    for j = 1, #x do
        local function at(step)
            local moved = nd.array(x)
            moved[j] = moved[j] + step
            return nd.concat(f(moved))
        end
        columns[j] = (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)
    end
    return nd.columns(table.unpack(columns))
end

local function check(label, f, x)
    x = nd.array(x)
    local function agree(what, got, want)
        close(
            { [label] = { [what] = got } },
            { [label] = { [what] = want } },
            { absolute = assert(nd.sum(want * 0) == 0, label) and 2e-7 * nd.max(nd.abs(want)) + 1e-8 }
        )
    end
    lu.assertEquals(
        nd.minimize(f, x, t.quiet { max_iterations = 0, max_evaluations = 6 }).differentiation,
        "automatic",
        label
    )
    local hessian, direction = nd.hessian(f, x), nd.rng(1):normal(#x)
    agree("gradient", nd.gradient(f, x), nd.array(differences(f, x)[1]))
    agree("hessian", hessian, differences(function(at) return nd.gradient(f, at) end, x))
    agree("product", nd.hessian_product(f, x, direction), nd.dot(hessian, direction))
    agree("jacobian", nd.jacobian(f, x), differences(f, x))
end

TestDerivatives = {}

function TestDerivatives.test_every_elementwise_operation()
    local rng = nd.rng(11)
    for _, name in ipairs(require("nadir.base.errors").sorted_keys(core.elementwise)) do
        local operation = core.elementwise[name]
        local function apply(a, b, c)
            if name == "shift" then return operation(a) * 0 + a end
            return operation(a, name == "polygamma" and 1 or b, name == "log_gamma_tail" and -1 or c)
        end
        for _, rows in ipairs { 0, 3, 700 } do
            local x = { rng:uniform(nil, 0.2, 0.3), rng:uniform(nil, 0.65, 0.85), rng:uniform(nil, 1.2, 2) }
            local data = rows > 0 and rng:uniform(rows, 0.95, 1.05) or 1
            check(
                name .. " on " .. rows,
                function(p) return nd.mean(apply(p[1] * data, p[2] * data, p[3]) ^ 2) + p[1] * p[3] end,
                x
            )
        end
    end
end

function TestDerivatives.test_every_structural_operation()
    for _, rows in ipairs { 5, 1300 } do
        local rng = nd.rng(rows)
        local X, y, group = nd.reshape(rng:normal(3 * rows), rows, 3), rng:normal(rows), rng:integer(rows, 2)
        local S, other = nd.sparse(X * nd.reshape(rng:bernoulli(3 * rows), rows, 3)), rng:integer(rows, 6)
        local function W(p) return nd.reshape(p, 3, 2) end
        local function beta(p) return p[{ 1, 2, 3 }] end
        local function square(p) return nd.dot(W(p), nd.transpose(W(p) ^ 2)) + 3 * nd.identity(3) end
        local cases = {
            dot = function(p) return nd.dot(X, beta(p)) * p[4] + nd.dot(X ^ 2, p[{ 6, 5, 1 }]) / 9 end,
            softmax = function(p) return nd.pick(nd.dot(X, W(p)), group) - nd.logsumexp(nd.dot(X, W(p)), "rows") end,
            varying_matrix = function(p) return nd.dot(nd.sin(X * p[6]), W(p)) end,
            cross = function(p) return nd.dot(nd.sin(y * p[1]), nd.cos(X * p[2])) / rows end,
            inner = function(p) return nd.dot(nd.sin(y * p[1]), nd.dot(X, beta(p))) / rows end,
            sparse = function(p) return nd.concat(nd.dot(S, W(p)), nd.dot(nd.sin(y * p[2]), S) / rows) end,
            gather = function(p) return p[group] * y + p[other] * nd.dot(X, beta(p)) + p[group] ^ 2 + p[5] end,
            group_sum = function(p) return nd.group_sum(nd.exp(p[group] * y + p[other]), group) / rows end,
            two_passes = function(p)
                return (nd.exp(y * p[1]) - nd.mean(nd.exp(y * p[1]))) / nd.sd(y + p[2] * y ^ 2)
            end,
            columns = function(p) return nd.logsumexp(nd.columns(y * p[1], p[2], X * p[3]), "columns") end,
            maxima = function(p)
                return nd.concat(nd.max(X * p[1] + p[2], "rows"), nd.min(X * p[3], "columns"), nd.max(W(p)))
            end,
            cumsum = function(p) return nd.log(nd.cumsum(nd.exp(nd.dot(X, beta(p))))) end,
            solve = function(p)
                return nd.concat(nd.linear_solve(square(p), W(p)), nd.logdet(square(p)), nd.diag(square(p)))
            end,
            row_of_matrix = function(p) return X * nd.transpose(beta(p)) + nd.dot(W(p)[2], W(p)[3]) end,
            written = function(p)
                local out = y * p[1]
                out[2], out[3], out[4] = p[2] * out[1], 7, nd.sum(out) / rows
                return out
            end,
        }
        for name, f in pairs(cases) do
            local x = rng:uniform(6, 0.2, 0.7)
            check(name .. " on " .. rows, function(p) return nd.mean(nd.sin(f(p))) end, x)
            close(nd.jacobian(f, x), differences(f, x), { absolute = 1e-7, tolerance = 1e-7 })
        end
    end
end

function TestDerivatives.test_every_distribution()
    for _, case in ipairs(require "support.distributions") do
        local name, arguments, values = table.unpack(case)
        local x = arguments[1]
        local inside = math.abs(values[1]) < 50 and math.abs(values[2]) < 50 and math.abs(values[3]) < 50
        local is_count = name:find("nomial") or name:find("^poisson") or name:find("^bernoulli")
        for _, kind in
            ipairs(
                inside
                        and (name ~= "binomial" or arguments[3] < 1)
                        and (is_count or x > 0.01)
                        and x ~= 0.999
                        and arguments[2] > 0
                        and arguments[2] < 1e4
                        and { "logpdf", "logcdf", "logsf" }
                    or {}
            )
        do
            local point = { table.unpack(arguments, name == "binomial" and 3 or is_count and 2 or 1) }
            check(("%s.%s at %g"):format(kind, name, x), function(p)
                local given = nd.concat({ table.unpack(arguments, 1, #arguments - #p) }, p)
                return nd[kind][name](table.unpack(given))
            end, point)
        end
    end
end

function TestDerivatives.test_scalar_loops()
    local rng, n = nd.rng(4), 90
    local x, y, X = rng:normal(n), rng:normal(n):tolist(), nd.reshape(rng:normal(3 * n), n, 3)
    local function total(term)
        return function(p)
            local sum, state = 0, { h = p[3] ^ 2 }
            for i = 1, n do
                sum = sum - term(p, i, state) / n
            end
            return sum
        end
    end
    for name, term in pairs {
        rows = function(p, i) return (y[i] - p[1] - p[2] * x[i]) ^ 2 / p[3] + math.log(p[3]) end,
        branches = function(p, i) return y[i] > p[1] and math.exp(p[2] * x[i]) or math.max(p[3], x[i], 0.1) ^ 2 end,
        groups = function(p, i) return math.atan(p[i % 3 + 1], y[i]) * math.log(2 + p[1], 3) end,
        recursion = function(p, i, state)
            state.h = p[1] + p[2] * y[i] ^ 2 + p[3] * state.h
            return math.log(state.h) + y[i] ^ 2 / state.h
        end,
        running_sum = function(p, i, state)
            state.h = state.h + math.exp(p[1] * x[i])
            return math.log(state.h) * p[2]
        end,
        inner_sums = function(p, i)
            local inner = 0
            for k = 1, i % 2 == 0 and 20 or 130 do
                inner = inner + math.sin(p[k % 3 + 1] * x[i] + k)
            end
            return inner ^ 2
        end,
        row_products = function(p, i) return math.cos(nd.dot(X[i], p)) + nd.sum(X[i] * p) ^ 2 end,
        whole_numbers = function(p, i)
            return y[math.floor(p[1] * 10) + 1] * p[2] ^ 2 + p[3] % 0.3 * (p[1] // 0.1) + x[i]
        end,
    } do
        check(name, total(term), { 0.33, 0.41, 0.52 })
    end
end

function TestDerivatives.test_random_expressions()
    local rng, data = nd.rng(5), nd.rng(6):uniform(600, 0.5, 1.5)
    local makers = {
        function(a, b) return a + b end,
        function(a, b) return a - b end,
        function(a, b) return a * b end,
        function(a, b) return a / (2 + nd.sin(b)) end,
        function(a, b) return nd.tanh(a) * nd.mean(b) end,
        function(a) return -a end,
        function(a) return nd.log1p(a ^ 2) end,
        function(a, b) return nd.where(nd.less(data, 1), a, b) end,
    }
    for trial = 1, 40 do
        local plan = {}
        for k = 1, 12 do
            plan[k] = { makers[rng:integer(nil, #makers)], rng:integer(nil, k + 4), rng:integer(nil, k + 1, k + 4) }
        end
        check("expression " .. trial, function(p)
            local values = { p[1], p[2], p[3], data, data * p[1] }
            for _, step in ipairs(plan) do
                values[#values + 1] = step[1](values[step[2]], values[step[3]])
            end
            return nd.mean(nd.sin(values[#values] + values[#values - 1]))
        end, rng:uniform(3, 0.3, 1))
    end
end

function TestDerivatives.test_zero_times_anything_is_zero()
    local dose, gaps = nd.array { 0, 1, 2 }, nd.array { { 1 }, { 0 / 0 }, { 2 } }
    close(
        nd.gradient(function(p) return nd.sum((dose / p[1]) ^ p[2]) end, { 1, 0.5 }),
        { -(1 + 2 ^ 0.5) / 2, 2 ^ 0.5 * math.log(2) },
        1e-14
    )
    close(nd.gradient(function(x) return nd.sum(nd.where(dose, nd.log(dose * x), 0)) end, 4), 0.5, 1e-15)
    close(
        nd.hessian(function(b) return nd.sum(nd.where({ 1, 0, 1 }, nd.dot(gaps, b) ^ 2, 0)) end, { 1 }),
        { { 10 } },
        1e-15
    )
end

function TestDerivatives.test_results_are_on_the_users_scale()
    local start =
        { a = nd.positive(2), b = nd.probability(0.25), c = nd.fixed(3), w = nd.simplex { 0.5, 0.25, 0.25 } }
    local function f(p) return p.c * p.a ^ 2 * p.b + p.w[1] ^ 2 end
    for _, mode in ipairs(t.modes) do
        close(
            nd.gradient(f, start, { differentiation = mode }),
            { a = 3, b = 12, c = 0, w = { 2 / 3, -1 / 3, -1 / 3 } },
            1e-8
        )
        local hessian = nd.hessian(f, start, { differentiation = mode })
        close(
            { hessian[1][1], hessian[1][2], hessian[2][2], hessian[3][3] },
            { 1.5, 12, 0, 8 / 9 },
            { absolute = 1e-6 }
        )
    end
end

function TestDerivatives.test_differences_follow_the_scale_and_the_noise()
    local options = { differentiation = "finite-difference" }
    for _, unit in ipairs { 1e-12, 1e-4, 1, 1e5, 1e12 } do
        for _, at in ipairs { 0, 0.7 } do
            local function f(x) return 100 + math.exp(x / unit) end
            close(nd.gradient(f, at * unit, options), math.exp(at) / unit, unit > 1e6 and at == 0 and 1e-3 or 1e-7)
        end
    end
    close(
        nd.gradient(function(x) return string.unpack("f", string.pack("f", math.sin(x))) + 0 end, 1, options),
        math.cos(1),
        1e-4
    )
    close(nd.gradient(function(x) return assert(x >= 0) and x ^ 2 + x end, nd.bounded(0, 0), options), 1, 1e-9)
end

function TestDerivatives.test_threads_and_instruction_sets()
    local code = [[
        local rng, n = nd.rng(1), 60000
        local X, group = nd.columns(1, rng:normal(n), rng:normal(n)), rng:integer(n, 5)
        local y = rng:poisson(n, nd.exp(nd.dot(X, { 0.3, 0.2, -0.1 })))
        local fit = nd.mle(function(p) return nd.logpdf.poisson_log(y, nd.dot(X, p.b) + nd.concat(0, p.g)[group]) end,
            { b = nd.zeros(3), g = nd.zeros(4) })
        local wide = nd.minimize(function(x) return nd.sum((x - y) ^ 2 + nd.softplus(x)) end, nd.zeros(n))
        print(nd.to_json { fit.value, fit.x.b[2], fit.se.g[1], wide.value, wide.x[9] })
    ]]
    local one = t.script(code, "NADIR_THREADS=1")
    lu.assertEquals(t.script(code, "NADIR_THREADS=2"), one)
    for _, kernels in ipairs { "baseline", "avx2" } do
        close(nd.from_json((t.script(code, "NADIR_SIMD=" .. kernels))), nd.from_json(one), 1e-7)
    end
end

-- A recording follows one path through the function, whose slope need not be the function's.
TestPaths = {}

local function bisect(f, low, high)
    for _ = 1, 50 do
        local middle = (low + high) / 2
        if f(middle) > 0 then
            high = middle
        else
            low = middle
        end
    end
    return low
end

local function bisect_by_masks(f, low, high)
    for _ = 1, 50 do
        local middle = (low + high) / 2
        local above = nd.less(0, f(middle))
        low, high = nd.where(above, low, middle), nd.where(above, middle, high)
    end
    return low
end

function TestPaths.test_slopes_pass_through_a_bisection()
    for _, search in ipairs { bisect, bisect_by_masks } do
        local function cube_root(a)
            return search(function(v) return v ^ 3 - a end, 0, 10)
        end
        t.close(nd.gradient(cube_root, 8), 1 / 12)
        t.close(nd.hessian(cube_root, 8), -1 / 144, 1e-4)
        t.close(nd.gradient(function(p) return 1e6 * p[1] + cube_root(p[2]) end, { 1, 8 })[2], 1 / 12, 1e-4)
        t.close(nd.jacobian(function(a) return { 1e9 * a, cube_root(a) } end, 8):tolist(), { { 1e9 }, { 1 / 12 } })
    end
end

function TestPaths.test_a_special_case_keeps_its_slope()
    local function box_cox(power)
        return math.abs(power) < 1e-9 and math.log(3) or nd.expm1(power * math.log(3)) / power
    end
    t.close(nd.gradient(box_cox, 0), math.log(3) ^ 2 / 2)
end

-- Each square root starts from the last, so at the answer it takes no step. The model is a line in √a.
function TestPaths.test_errors_of_an_iteration_that_starts_at_its_answer()
    local x, y, root = nd.array { 1, 2, 3, 4 }, nd.array { 2.1, 3.9, 6.2, 7.8 }, 1
    local function model(at, a)
        while math.abs(root ^ 2 - a) > 1e-13 do
            root = (root + a / root) / 2
        end
        return (root + a) * at
    end
    local slope = nd.dot(x, y) / 30
    local a = (math.sqrt(slope + 0.25) - 0.5) ^ 2
    local se = 0.1 / math.sqrt(30) / (1 + 0.5 / math.sqrt(a))
    for _, fit in ipairs {
        nd.curve_fit(model, x, y, nd.positive(3), { sigma = 0.1 }),
        nd.mle(function(p) return nd.logpdf.normal(y, model(x, p), 0.1) end, nd.positive(3)),
    } do
        t.close({ fit.x, fit.se }, { a, se }, 1e-4)
    end
end

-- With the level at its best, a path has the right slope but too much curvature. The error is that of a line's slope.
function TestPaths.test_errors_of_a_likelihood_with_an_inner_optimum()
    local x, y = nd.array { 1, 2, 3, 4 }, nd.array { 2.1, 3.9, 6.2, 7.8 }
    local fit = nd.mle(function(b)
        local level = bisect(function(a) return nd.sum(a + b * x - y) end, -50, 50)
        return nd.logpdf.normal(y, level + b * x, 1)
    end, 1)
    t.close({ fit.x, fit.se }, { 1.94, 1 / math.sqrt(5) }, 1e-4)
end

function TestPaths.test_kinks_that_cancel()
    for _, positive_part in ipairs {
        function(z) return nd.max(z, 0) end,
        function(z) return nd.max(0, z) end,
        function(z) return -nd.min(-z, 0) end,
    } do
        local function softplus(z) return nd.sum(positive_part(z) + nd.log1p(nd.exp(-nd.abs(z)))) end
        t.close({ nd.gradient(softplus, 0), nd.hessian(softplus, 0) }, { 0.5, 0.25 })
        t.close(nd.gradient(function(z) return softplus(1 - (1 + z)) end, nd.zeros(40)), -0.5 * nd.ones(40))
    end
    t.close(nd.hessian(function(v) return math.abs(v - 2) ^ 2 end, 2), 2)
    t.close(nd.hessian(function(p) return nd.sqrt(nd.sum(p ^ 2)) ^ 2 end, nd.zeros(2))[1][1], 2)
    local y = nd.linspace(-5, 5, 11)
    t.close(nd.mle(function(mean) return -nd.abs(y - mean) ^ 2 / 2 end, 0).se, 1 / math.sqrt(11))
end

function TestPaths.test_a_true_kink_keeps_the_recording()
    t.close(nd.gradient(math.abs, 0), 0)
    local result = nd.minimize(function(v) return v > 1 and 3 * (v - 1) or 1 - v end, 0)
    t.close({ result.x, result.differentiation }, { 1, "automatic" })
end
