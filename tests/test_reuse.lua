-- Recordings that serve several solves. Each answer is held against a closed form, or the same fit made alone.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged = t.close, t.converged

TestReuse = {}

local START = { a = 0, b = 0 }

---The function, and one that tells how often it has been recorded since it was last asked.
local function counted(f)
    local recordings = 0
    local function counting(first, second, ...)
        local p = type(first) == "table" and rawget(first, "a") and first or second
        recordings = recordings + (type(p.a) == "number" and 0 or 1)
        return f(first, second, ...)
    end
    return counting, function()
        local count = recordings
        recordings = 0
        return count
    end
end

local function sample(seed, rows)
    local rng = nd.rng(seed)
    local x = rng:normal(rows or 40)
    local y, counts = 1 + x / 2 + rng:normal(#x), rng:poisson(#x, nd.exp(1 + x / 2))
    return { x = x, y = y, counts = counts, group = rng:integer(#x, 2), name = "site " .. seed }
end

local function line_through(x, y, weights)
    local w = weights or nd.ones(#x)
    local mean_x, mean_y = nd.sum(w * x) / nd.sum(w), nd.sum(w * y) / nd.sum(w)
    local b = nd.sum(w * (x - mean_x) * y) / nd.sum(w * (x - mean_x) ^ 2)
    return { a = mean_y - b * mean_x, b = b }
end

local function line(x, p) return p.a + p.b * x end
local function residuals(p, d) return line(d.x, p) - d.y end

local function bits(fit)
    return ("%a %a %a %a %a %d"):format(fit.value, fit.x.a, fit.x.b, fit.se.a, fit.se.b, fit.evaluations)
end

function TestReuse.test_data_come_after_the_other_arguments()
    local d, options = sample(1), { data = 3 }
    local function square(x, k) return (x - k) ^ 2 end
    local function slope(x, k) return 2 * (x - k) end
    converged(nd.minimize(square, 0, { data = 3, gradient = slope, hessian = function(_, k) return k - 1 end }), 3)
    converged(nd.root(slope, 0, { data = 3, derivative = function(_, k) return k - 1 end }), 3)
    converged(nd.root_between(slope, 0, 5, options), 3)
    converged(
        nd.minimize(function(x, flag) return (x - (flag == false and 1 or 2)) ^ 2 end, 0, { data = false }),
        1
    )
    close({ nd.gradient(square, 1, options), nd.hessian(square, 1, options) }, { -4, 2 })
    close(nd.jacobian(function(x, k) return k * x end, 1, options)[1][1], 3)
    converged(nd.multistart(square, 0, { data = 3, starts = 3 }).best, 3)

    local function shifted(x, p, k) return line(x + k, p) end
    local function jacobian(x, _, k) return nd.columns(1, x + k) end
    local fit = nd.curve_fit(shifted, d.x, d.y, START, { data = 3, jacobian = jacobian })
    local want = line_through(d.x + 3, d.y)
    converged(fit, want)
    close(fit:predict(-3).value, want.a)

    local function batch(x, rows, y) return nd.mean((x - y[rows]) ^ 2) end
    close(
        nd.minimize(batch, 0, { method = "sgd", samples = 40, batch_size = 40, data = d.y }).x,
        nd.mean(d.y),
        1e-5
    )
end

function TestReuse.test_a_compiled_function_is_a_function()
    local compiled = nd.compile(function(a, b) return a + b, a - b end)
    lu.assertEquals({ compiled(3, 1) }, { 4, 2 })
    lu.assertIs(nd.compile(compiled), compiled)
    lu.assertErrorMsgContains("nd.compile: the argument must be a function", nd.compile, {})
    lu.assertErrorMsgContains("test_reuse.lua", nd.minimize, nd.compile(function() end), 0)
end

function TestReuse.test_one_recording_serves_every_shape_of_data()
    local function as_records(d)
        local records = {}
        for i = 1, #d.x do
            records[i] = { x = d.x[i], y = d.y[i], note = d.name }
        end
        return records
    end
    local function by_rows(row_of)
        return function(p, d)
            local list = {}
            for i = 1, 40 do
                list[i] = residuals(p, row_of(d, i))
            end
            return list
        end
    end
    local function by_index(d, i) return { x = d.x[i], y = d.y[i] } end
    local function as_lists(d) return { x = d.x:tolist(), y = d.y:tolist() } end
    for name, case in pairs {
        arrays = { residuals, function(d) return d end },
        entries = { by_rows(by_index), function(d) return d end },
        lists = { by_rows(by_index), as_lists },
        records = { by_rows(rawget), as_records },
        matrix = {
            function(p, A) return line(A:column(1), p) - A:column(2) end,
            function(d) return nd.columns(d.x, d.y) end,
        },
        picked = {
            function(p, d) return nd.pick(nd.columns(residuals(p, d), -residuals(p, d)), d.group) end,
            function(d) return d end,
        },
        cycle = {
            function(p, d) return residuals(p, d.inner.outer) end,
            function(d)
                d.inner = { outer = d }
                return d
            end,
        },
        order = {
            function(p, d) return line(d.x[d.rows], p) - d.y[d.rows] end,
            function(d) return { x = d.x, y = d.y, rows = nd.rng(nd.sum(d.counts)):permutation(40) } end,
        },
    } do
        local f, recordings = counted(case[1])
        local compiled = nd.compile(f)
        for seed = 1, 3 do
            local d = sample(seed)
            converged(nd.least_squares(compiled, START, { data = case[2](d) }), line_through(d.x, d.y))
        end
        lu.assertEquals(recordings(), 1, name)
    end
end

function TestReuse.test_a_curve_takes_its_weights_and_errors_as_inputs()
    local f, recordings = counted(line)
    local compiled = nd.compile(f)
    for seed = 1, 3 do
        local d = sample(seed)
        local fit = nd.curve_fit(compiled, d.x, d.y, START, { weights = d.group, sigma = d.counts + 1 })
        converged(fit, line_through(d.x, d.y, d.group / (d.counts + 1) ^ 2))
    end
    lu.assertEquals(recordings(), 1)
end

function TestReuse.test_densities_check_each_set_of_data()
    local function poisson(p, d) return nd.logpdf.poisson_log(d.counts, line(d.x, p)) end
    local function in_a_loop(p, d)
        local sum = 0
        for i = 1, #d.x do
            sum = sum + poisson(p, { counts = d.counts[i], x = d.x[i] })
        end
        return sum
    end
    for _, loglik in ipairs { poisson, in_a_loop } do
        local f, recordings = counted(loglik)
        local compiled = nd.compile(f)
        for seed = 1, 5 do
            local d = sample(seed)
            -- The first takes another formula, and the second is rounded to a count.
            d.counts[1] = seed == 4 and 2e5 or seed == 5 and 0.1 * 3 * 10 or d.counts[1]
            local fit = nd.mle(compiled, START, { data = d })
            converged(fit, nd.mle(loglik, START, { data = d }).x)
            lu.assertEquals(fit.differentiation, "automatic")
            lu.assertEquals(recordings(), (seed == 2 or seed == 3) and 0 or 1)
        end
    end
end

function TestReuse.test_data_that_cannot_be_recorded_become_constants()
    local function each_row(shift_of)
        return function(p, d)
            local list = {}
            for i = 1, #d.x do
                list[i] = line(d.x[i], p) - d.y[i] + shift_of(p, d, i)
            end
            return list
        end
    end
    for name, f in pairs {
        equality = each_row(function(_, d, i) return d.group[i] == 1 and 1 or 0 end),
        fraction = each_row(function(_, d, i) return d.half[i] == 0.5 and 1 or 0 end),
        branch = each_row(function(_, d, i) return d.x[i] < 0 and 1 or 0 end),
        key = each_row(function(p, d, i) return ({ p.a, 0 })[d.group[i]] end),
        default = each_row(function(p, d, i) return ({ p.a })[d.group[i]] or 0 end),
        index = each_row(function(p, d, i) return nd.concat(p.a, 0)[d.group[i]] end),
        text = each_row(function(_, d) return d.name == "site 2" and 1 or 0 end),
        type = each_row(function(_, d) return type(d.n) == "number" and 1 or 0 end),
        limit = each_row(function(_, d, i)
            local sum = 0
            for k = 1, d.n do
                sum = sum + k * d.x[i] ^ 2
            end
            return sum
        end),
        indices = function(p, d) return residuals(p, d) + nd.concat(p.a, 0)[d.group] end,
        mask = function(p, d) return residuals(p, d)[nd.which(nd.less(d.x, 1))] end,
        sums = function(p, d) return nd.concat(residuals(p, d), nd.group_sum(p.b * d.x, d.group)) end,
    } do
        local compiled = nd.compile(f)
        for seed = 1, 3 do
            local d = sample(seed)
            d.n, d.half = seed, d.group / 2
            local fit, alone =
                nd.least_squares(compiled, START, { data = d }), nd.least_squares(f, START, { data = d })
            converged(fit, alone.x)
            close(fit.se, alone.se)
            lu.assertEquals(fit.differentiation, "automatic", name)
        end
    end
end

function TestReuse.test_constant_groups_leave_the_other_data_as_inputs()
    for _, by_list in ipairs { false, true } do
        local f, recordings = counted(function(p, d)
            local list = {}
            for i = 1, #d.y do
                list[i] = (by_list and { p.a, p.b } or nd.concat(p.a, p.b))[d.group[i]] - d.y[i]
            end
            return list
        end)
        local compiled = nd.compile(f)
        for k = 1, 3 do
            local d = { group = { 1, 2, 1, 2 }, y = { k + 0.5, 1, 2, k } }
            converged(nd.least_squares(compiled, START, { data = d }), { a = (k + 2.5) / 2, b = (1 + k) / 2 })
            lu.assertEquals(recordings() > 0, k == 1)
        end
    end
end

function TestReuse.test_a_loop_that_counts_up_to_its_data_ends()
    local f = nd.compile(function(x, n)
        local k = 0
        while k ~= n do
            k = k + 1
        end
        return (x - k) ^ 2
    end)
    converged(nd.minimize(f, 0, { data = 4 }), 4)
end

function TestReuse.test_changes_outside_the_data_are_seen()
    local penalty, limit = 1, 10
    local ridge = nd.compile(function(x) return 1e6 + x + penalty * x ^ 2 end)
    local capped = nd.compile(function(x) return (x - 20) ^ 2 + nd.max(x - limit, 0) ^ 2 end)
    local f, recordings = counted(function(p) return (p.a - p.b) ^ 2 end)
    local held = nd.compile(f)
    for k = 1, 3 do
        penalty, limit = k, 10 + k
        close(nd.hessian(ridge, 0), 2 * k)
        converged(nd.minimize(capped, 0), 15 + k / 2)
        converged(nd.minimize(held, { a = 0, b = nd.fixed(k) }), { a = k, b = k })
    end
    lu.assertEquals(recordings(), 3)
end

function TestReuse.test_the_bits_do_not_depend_on_what_ran_before()
    local models = {
        function(p, d) return nd.logpdf.poisson_log(d.counts, line(d.x, p)) end,
        function(p, d) return -nd.sum(residuals(p, d) ^ 2) end,
        function(p, d) return -nd.sum(nd.abs(residuals(p, d))) end,
        function(p, d) return -nd.sum(nd.cosh(residuals(p, d))) - (p.a < 0.5 and (p.a - 0.5) ^ 2 or 0) end,
        function(p, d)
            local sum, limit = 0, d.name == "site 3" and 100 or 1
            for i = 1, #d.x do
                local size = math.abs(line(d.x[i], p) - d.y[i])
                sum = sum - (size < limit and size ^ 2 or limit * (2 * size - limit))
            end
            return sum
        end,
        function(p, d)
            local level, sum = 0, 0
            for i = 1, #d.x do
                local miss = d.y[i] - p.a - level
                level, sum = p.b * miss / 2, sum - (math.abs(miss) < 1 and miss ^ 2 or 2 * math.abs(miss) - 1)
            end
            return sum
        end,
    }
    for k, f in ipairs(models) do
        local used, rows = nd.compile(f), k == 1 and 3000 or 60
        local function fit(compiled, seed)
            local method = ({ "bfgs", "auto", "trust-region-cg" })[seed % 3 + 1]
            return bits(nd.mle(compiled, START, { data = sample(seed, rows), method = method, quiet = true }))
        end
        local alone = {}
        for seed = 1, 5 do
            alone[seed] = fit(nd.compile(f), seed)
            lu.assertEquals(fit(used, seed), alone[seed])
        end
        local compiled = nd.compile(f)
        lu.assertEquals(
            nd.map(function(seed) return fit(compiled, seed) end, { 1, 2, 3, 4, 5 }, { workers = 2 }),
            alone
        )
    end
end

function TestReuse.test_tasks_see_through_a_compiled_function()
    local state, checkpoint = { target = 1 }, os.tmpname()
    os.remove(checkpoint)
    local compiled = nd.compile(function(x) return (x - state.target) ^ 2 end)
    local function solve() return nd.minimize(compiled, 0).x end
    close(nd.map(solve, { 1, 2 }, { checkpoint = checkpoint }), { 1, 1 })
    state.target = 2
    local resumed, answers = pcall(nd.map, solve, { 1, 2 }, { checkpoint = checkpoint, quiet = true })
    os.remove(checkpoint)
    lu.assertTrue(not resumed or math.abs(answers[1] - 2) < 1e-6)

    local count = 0
    local counter = nd.compile(function()
        count = count + 1
        return count
    end)
    lu.assertEquals(nd.map(counter, { 1, 2, 3 }, { workers = 1 }), { 1, 1, 1 })
end

function TestReuse.test_inference_on_a_compiled_fit_uses_its_own_data()
    local f, recordings = counted(function(p, d) return nd.logpdf.poisson_log(d.counts, line(d.x, p)) end)
    local compiled = nd.compile(f)
    local first, second =
        nd.mle(compiled, START, { data = sample(1) }), nd.mle(compiled, START, { data = sample(2) })
    for seed, fit in ipairs { first, second } do
        local d = sample(seed)
        local X, mean = nd.columns(1, d.x), nd.exp(line(d.x, fit.x))
        local scores = nd.dot(X * nd.columns(d.counts - mean), fit.vcov)
        close(fit:sandwich().vcov[2][2] / nd.sum(scores:column(2) ^ 2), 1, 0.03)
        recordings()
        lu.assertEquals(fit:diagnose().sensitivity.other, 0)
        lu.assertEquals(recordings(), 0)
    end
end

function TestReuse.test_only_the_latest_recordings_are_kept()
    local f, recordings = counted(residuals)
    local compiled = nd.compile(f)
    local function records(rows)
        nd.least_squares(compiled, START, { data = sample(1, rows) })
        return recordings()
    end
    for rows = 3, 50 do
        lu.assertEquals(records(rows), 1)
    end
    lu.assertEquals({ records(45), records(3) }, { 0, 1 })
end

-- Tasks undo changes to upvalues, so a count that must outlast them goes to a file.
local function count_in_tasks(f, job)
    local log <close> = assert(io.tmpfile())
    local counting, recordings = counted(f)
    job(function(...)
        local value = counting(...)
        log:write(("r"):rep(recordings()))
        return value
    end)
    return log:seek()
end

function TestReuse.test_a_job_records_once()
    local d = sample(1)
    local function multistart(f)
        nd.multistart(f, START, { solver = nd.least_squares, data = d, starts = 9, workers = 1 })
    end
    lu.assertEquals(count_in_tasks(residuals, multistart), 1)
    local function bootstrap(f)
        local function estimate(drawn)
            return nd.curve_fit(function(x, p) return f(x, p) end, drawn.x, drawn.y, START)
        end
        nd.bootstrap({ x = d.x, y = d.y }, estimate, { replicates = 9, workers = 1 })
    end
    lu.assertEquals(count_in_tasks(line, bootstrap), 1)
end

function TestReuse.test_a_profile_records_once()
    local d = sample(1)
    local f, recordings = counted(line)
    local fit = nd.curve_fit(f, d.x, d.y, START)
    recordings()
    -- The profile of a straight line is its Wald interval.
    local profile, wald = fit:profile("b"), fit:confint { method = "wald" }
    close({ profile.lower, profile.upper }, { wald.lower.b, wald.upper.b })
    lu.assertEquals(recordings(), 1)
end

function TestReuse.test_minibatches_share_a_recording_for_each_size()
    local d = sample(1, 100)
    local xs, ys = d.x:tolist(), d.y:tolist()
    local by_arrays, recordings = counted(
        function(p, rows) return nd.mean((line(d.x[rows], p) - d.y[rows]) ^ 2) end
    )
    local function by_lists(p, rows)
        local sum = 0
        for _, i in ipairs(rows) do
            sum = sum + (line(xs[i] or 0, p) - (ys[i] or 0)) ^ 2
        end
        return sum / #rows
    end
    local function by_entries(p, rows)
        local sum = 0
        for _, i in ipairs(rows) do
            sum = sum + (line(d.x[i], p) - d.y[i]) ^ 2
        end
        return sum / #rows
    end
    local options = { method = "adam", samples = 100, batch_size = 30, epochs = 10, quiet = true }
    local fit = nd.minimize(by_arrays, START, options)
    -- For all rows, 30 and 10; and one for the advice on the learning rate.
    lu.assertEquals(recordings(), 4)
    options.differentiation = "finite-difference"
    close(fit.x, nd.minimize(by_arrays, START, options).x, 1e-5)
    options.differentiation = nil
    for _, f in ipairs { by_lists, by_entries } do
        local other = nd.minimize(f, START, options)
        close(other.x, fit.x, 1e-9)
        lu.assertEquals(other.differentiation, "automatic")
    end
end
