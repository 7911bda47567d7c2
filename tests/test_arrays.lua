local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

TestArrays = {}

function TestArrays.test_indexing()
    local v, A = nd.array { 5, 6, 7 }, nd.array { { 1, 2, 3 }, { 4, 5, 6 } }
    v[2], A[2][3], A[1] = 60, 66, { 0, 0, 9 }
    lu.assertEquals({ #v, #A, #A[1], A.rows, A.columns }, { 3, 2, 3, 2, 3 })
    lu.assertEquals(v[{ 3, 2, 2 }]:tolist(), { 7, 60, 60 })
    lu.assertEquals(A[{ 2 }]:tolist(), { { 4, 5, 66 } })
    lu.assertEquals(A:column(3):tolist(), { 9, 66 })
    lu.assertEquals({ table.unpack(v) }, { 5, 60, 7 })
    lu.assertEquals(math.type(v[1]), "float")
    refuses("index 0", function() return v[0] end)
    refuses("index 4", function() v[4] = 1 end)
    refuses("indices start at 1", function() return v[{ 0, 1 }] end)
end

function TestArrays.test_rows_move_as_in_a_list_of_lists()
    local rng = nd.rng(4)
    local A = nd.reshape(rng:normal(18), 6, 3)
    local lists = A:tolist()
    for step = 1, 200 do
        local i, j, k = table.unpack(rng:permutation(6))
        for _, rows in ipairs { A, lists } do
            local held = rows[i]
            held[1] = step
            rows[i] = held
            held[2] = -step
            rows[i], rows[j] = rows[j], rows[i]
            if step % 50 == 0 then collectgarbage() end
            held = rows[k]
            rows[k] = rows[i]
            rows[i] = held
        end
        close(A, lists, 0)
    end
    for _, rows in ipairs { A, lists } do
        table.sort(rows, function(a, b) return a[3] < b[3] end)
    end
    close(A, lists, 0)
end

function TestArrays.test_derivatives_follow_swapped_rows()
    local function f(p)
        local A = nd.array { { p[1], 2 }, { 3, p[2] ^ 2 } }
        A[1], A[2] = A[2], A[1]
        return A[1][2] + 10 * A[2][1]
    end
    close(nd.gradient(f, { 1, 4 }, { differentiation = "automatic" }), { 10, 8 }, 0)
end

function TestArrays.test_indexing_a_long_vector_in_a_loop_takes_little_memory()
    lu.skipIf(t.program:find("sanitize"), "the sanitizers hold on to freed memory")
    -- h[i] = (i - 1) a, and each pair adds log(1 + e^a) to a straight line.
    local output = t.script([[local function f(a)
            local h, total = nd.zeros(4000), 0
            for i = 2, #h do h[i] = nd.sum(h[{ i - 1 }]) + a end
            h = h + 1
            for i = 2, #h do total = total + nd.logsumexp(h[{ i - 1, i }]) end
            return total
        end
        print(nd.hessian(f, 0, { differentiation = "automatic" }),
            io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)"))]])
    local curvature, kilobytes = output:match("^(%S+)%s+(%d+)")
    close(tonumber(curvature), 3999 / 4, 1e-8)
    lu.assertTrue(tonumber(kilobytes) < 150000, output)
end

function TestArrays.test_small_arrays_are_collected_in_step()
    collectgarbage()
    local before, most, v = collectgarbage("count"), 0, nd.ones(3)
    for _ = 1, 5e5 do
        v, most = v + 1, math.max(most, collectgarbage("count"))
    end
    lu.assertTrue(most < 4 * before + 4000, ("%.0f KB, from %.0f"):format(most, before))
end

function TestArrays.test_a_copy_is_independent()
    local v = nd.array { 1, 2 }
    local copy = nd.array(v)
    copy[1], v[2] = 10, 20
    close({ v, copy }, { { 1, 20 }, { 10, 2 } }, 0)
end

function TestArrays.test_arithmetic_spreads_vectors_over_matrices()
    local A, square = nd.array { { 1, 2, 3 }, { 4, 5, 6 } }, nd.array { { 1, 3 }, { 5, 11 } }
    close((2 - nd.array { 1, 4 } ^ 2 / 2) * { 2, 1 }, { 3, -6 }, 0)
    close(A + nd.array { 10, 20 }, { { 11, 12, 13 }, { 24, 25, 26 } }, 0)
    close(A * nd.array { 1, 0, -1 }, { { 1, 0, -3 }, { 4, 0, -6 } }, 0)
    close(square - nd.mean(square, "rows"), { { -1, 1 }, { -3, 3 } }, 0)
    close(square - nd.mean(square, "columns"), { { -2, -4 }, { 2, 4 } }, 0)
    refuses("nd.transpose(v)", function() return square + nd.array { 1, 2 } end)
    refuses("a vector of 2 with a vector of 1", function() return nd.array { 1, 2 } + nd.array { 1 } end)
end

--- Each expression has one reading on an oblong matrix, and must keep it on a square one.
function TestArrays.test_sums_and_rows_find_their_own_side_of_a_square_matrix()
    local A, T = nd.array { { 1, 1, 2 }, { 2, 6, 2 }, { 5, 8, 7 } }, nd.transpose
    local shares = { { 0.25, 0.25, 0.5 }, { 0.2, 0.6, 0.2 }, { 0.25, 0.4, 0.35 } }
    for _, sums in ipairs { nd.sum(A, "rows"), nd.sum(T(A), "columns"), (3 * nd.mean(A + 0, "rows")):copy() } do
        close(
            { A / sums, T(T(A) / sums), T(T(A)) / sums, T(nd.abs(T(A)):copy() / sums) },
            { shares, shares, shares, shares }
        )
        close(T(nd.dot(nd.identity(3), T(A)) / sums), shares)
    end
    close((T(A) - A[1]):column(2), { 1, 5, 0 }, 0)
    close((A[{ 3, 2, 1 }] - A[1])[1], { 4, 7, 5 }, 0)
    local both_ways = A + T(A)
    close(nd.sum(both_ways / nd.sum(both_ways, "rows"), "rows"), { 1, 1, 1 })
    for _, other in ipairs { both_ways, nd.dot(A, T(A)), nd.array(T(A):tolist()), nd.reshape(nd.concat(A), 3, 3) } do
        refuses("nd.columns(v)", function() return other / nd.sum(A, "rows") end)
    end
    refuses("nd.columns(v)", function() return A / (nd.sum(A, "rows") + nd.sum(A, "columns")) end)
end

function TestArrays.test_column_names_tie_new_data_to_old_means()
    local X = nd.design({ a = { 1, 2, 3 } }, { "a" })
    local _, means, deviations = nd.standardize(X)
    close((nd.design({ a = { 5, 7 } }, X) - means) / deviations, { { 1, 3 }, { 1, 5 } }, 0)
end

function TestArrays.test_a_vector_does_not_lie_along_its_transpose()
    local A = nd.array { { 1, 2, 4 }, { 1, 2, 4 } }
    for _, x in ipairs { nd.array { 1, 2, 4 }, A[1], nd.mean(A, "columns") } do
        for _, row in ipairs { nd.transpose(x), nd.exp(2 * nd.transpose(x)):copy(), nd.transpose(nd.columns(x)) } do
            refuses("table of all pairs", function() return x - row end)
            refuses("table of all pairs", function() return row / x end)
            refuses("table of all pairs", nd.less, x, row)
            refuses("table of all pairs", nd.max, row, x)
            refuses("nd.columns(v)", nd.where, nd.identity(3), x, row)
        end
        close(nd.columns(x) - nd.transpose(x), { { 0, -1, -3 }, { 1, 0, -2 }, { 3, 2, 0 } }, 0)
        close(A[{ 1 }] * x, { { 1, 4, 16 } }, 0)
    end
end

function TestArrays.test_long_arrays_match_scalar_functions()
    local x = nd.concat(nd.rng(1):normal(1500, 0, 3), 0, -0.0, 1e-300, 800, -800, math.huge, -math.huge, 0 / 0, -1)
    for name in ("abs atan cos exp expm1 lgamma log log1p sigmoid sin softplus sqrt tanh digamma"):gmatch("%S+") do
        local expected = {}
        for i, entry in ipairs(x) do
            expected[i] = nd[name](entry)
        end
        close(nd[name](x), expected, { tolerance = 4e-15, absolute = 1e-300 })
    end
end

function TestArrays.test_special_functions()
    close(
        { nd.lgamma(0.5), nd.digamma(1), nd.softplus(800), nd.sigmoid(-math.log(3)) },
        { math.log(math.pi) / 2, -0.5772156649015329, 800, 0.25 },
        1e-14
    )
    close(nd.gradient(nd.digamma, 1), math.pi ^ 2 / 6, 1e-14)
end

function TestArrays.test_reductions()
    local A = nd.array { { 1, 2, 3 }, { 4, 5, 9 } }
    close({ nd.sum(A), nd.mean(A), nd.max(A), nd.min { 3, 1, 2 }, nd.sd { 1, 2, 3 } }, { 24, 4, 9, 1, 1 }, 0)
    close(
        { nd.sum(A, "rows"), nd.max(A, "columns"), nd.cumsum { 1, 2, 3 } },
        { { 6, 18 }, { 4, 5, 9 }, { 1, 3, 6 } },
        0
    )
    close(nd.sum(nd.linspace(1, 100000, 100000)), 5000050000, 1e-15)
    close(nd.logsumexp({ { 1000, 1000 }, { -math.huge, -math.huge } }, "rows"), { 1000 + math.log(2), -math.huge })
    close({ nd.pick(A, { 3, 1 }), nd.group_sum({ 1, 2, 3 }, { 3, 1, 3 }) }, { { 3, 4 }, { 2, 0, 4 } }, 0)
    refuses("row 2 asks for column 4", nd.pick, A, { 1, 4 })
end

function TestArrays.test_products_match_loops()
    local rng = nd.rng(2)
    for _, shape in ipairs { { 3, 2, 1 }, { 1100, 7, 3 }, { 600, 40, 5 }, { 2, 700, 1 } } do
        local rows, inner, columns = table.unpack(shape)
        local A = nd.reshape(rng:normal(rows * inner) * rng:bernoulli(rows * inner), rows, inner)
        local B, expected = nd.reshape(rng:normal(inner * columns), inner, columns), nd.zeros(rows, columns)
        for i = 1, rows do
            for j = 1, columns do
                expected[i][j] = nd.sum(nd.array(A[i]) * B:column(j))
            end
        end
        local tolerance = { absolute = 1e-11 }
        close(nd.dot(A, B), expected, tolerance)
        close(nd.dot(nd.sparse(A), B), expected, tolerance)
        close(nd.dot(nd.transpose(B), nd.transpose(nd.sparse(A))), nd.transpose(expected), tolerance)
        close(nd.dot(B:column(1), nd.transpose(A)), expected:column(1), tolerance)
    end
end

function TestArrays.test_sparse_matrices()
    local S = nd.sparse({ 1, 3, 3, 3 }, { 2, 1, 2, 2 }, { 5, 6, 7, 1 })
    close(nd.array(S), { { 0, 5 }, { 0, 0 }, { 6, 8 } }, 0)
    close({ nd.array(S[{ 3, 1 }]), S[3], #S }, { { { 6, 8 }, { 0, 5 } }, { 6, 8 }, 3 }, 0)
end

function TestArrays.test_a_wide_sparse_matrix_becomes_dense()
    local A = nd.array(nd.sparse({ 1, 2 }, { 1, 70000 }, { math.huge, 7 }, 2, 100000))
    close({ A.columns, A[1][1], A[1][2], A[2][70000], nd.sum(A[2]) }, { 100000, math.huge, 0, 7, 7 }, 0)
    refuses("too large", nd.array, nd.sparse({ 1 }, { 1 }, { 1 }, 100000, 100000))
end

function TestArrays.test_finding_a_column_reads_few_names()
    local A, names, reads = nd.transpose(nd.linspace(1, 500, 500)), {}, 0
    for j = 1, 500 do
        names[j] = "c" .. j
    end
    A.names = setmetatable({}, {
        __len = function() return #names end,
        __index = function(_, j)
            reads = reads + 1
            return names[j]
        end,
    })
    for j = 1, 500 do
        close({ A:column(names[j]), A:column(j) }, { { j }, { j } })
    end
    lu.assertTrue(reads <= 3 * 500)
    names[1], names[2] = "c2", "first"
    close({ A:column("c2"), A:column("first") }, { { 1 }, { 2 } })
    refuses('no column "c1"', A.column, A, "c1")
end

function TestArrays.test_linear_solve()
    close(nd.linear_solve({ { 2e-20, 1e-20 }, { 1, 3 } }, { 3e-20, 4 }), { 1, 1 }, 1e-14)
    close(nd.logdet { { 2, 1 }, { 1, 3 } }, math.log(5), 1e-14)
    refuses("singular", nd.linear_solve, { { 1, 2 }, { 2, 4 } }, { 1, 1 })
end

function TestArrays.test_log_determinants()
    local NAN = 0 / 0
    for _, case in ipairs {
        { { { 1, 2 }, { 2, 1 } }, NAN, 3 },
        { { { 1, 2 }, { 3, 4 } }, NAN, 2 },
        { { { -2, 0 }, { 0, -3 } }, NAN, 6 },
        { { { -2, 1 + 1e-13 }, { 1, -3 } }, NAN, 5 },
        { { { -2e18, 1e9 + 1e-5 }, { 1e9, -3 } }, NAN, 5e18 },
        { { { 1, 1 }, { 1, 1 } }, NAN, 0 },
        { { { -2, 1 }, { 0, -3 } }, 6, 6 },
        { { { 0, -2 }, { 3, 0 } }, 6, 6 },
        { { { 0, 2, 0 }, { 0, 0, 3 }, { 5, 0, 0 } }, 30, 30 },
        { { { 1, 2 }, { 3, 6 } }, 0, 0 },
    } do
        close({ nd.logdet(case[1]), nd.logabsdet(case[1]) }, nd.log { case[2], case[3] }, 1e-12)
    end
    local function both(v) return nd.logdet(nd.diag(v ^ 2)) + 3 * nd.logabsdet(nd.diag(v)) end
    close(
        { nd.gradient(both, nd.array { -2, 4 }), nd.diag(nd.hessian(both, nd.array { -2, 4 })) },
        { { -5 / 2, 5 / 4 }, { -5 / 4, -5 / 16 } },
        1e-12
    )
end

function TestArrays.test_masks()
    local v = nd.array { -1, 0, 2 }
    close(nd.where(nd.less(v, 0), -v, v * 10), { 1, 0, 20 }, 0)
    refuses("nd.less", function() return v < 0 end)
    refuses("Lua boolean", nd.where, v == 0, v, 1)
    refuses('entry 2 of the list is the text "a"', nd.exp, { 1, "a" })
    refuses("row 2 has 1 entries", nd.array, { { 1, 2 }, { 3 } })
    refuses("too large", nd.zeros, 1e6, 1e6)
end

function TestArrays.test_a_comparison_with_a_missing_value_is_missing()
    local NAN = 0 / 0
    local v = nd.array { 1, 2, NAN, math.huge }
    for name, expected in pairs {
        less = { 1, 0, NAN, 0 },
        less_equal = { 1, 1, NAN, 0 },
        greater = { 0, 0, NAN, 1 },
        greater_equal = { 0, 1, NAN, 1 },
        equal = { 0, 1, NAN, 0 },
        not_equal = { 1, 0, NAN, 1 },
    } do
        close({ nd[name](v, 2), nd[name](2, NAN), nd.where(nd[name](v, 2), 1, 0) }, { expected, NAN, expected }, 0)
        refuses("missing (NaN) in row 3", nd.which, nd[name](v, 2))
        refuses("a mask is no list of indices", function() return v[nd[name](v, 2)] end)
    end
    close({ nd.isnan(v), nd.isfinite(v) }, { { 0, 0, 1, 0 }, { 1, 1, 0, 0 } }, 0)
    refuses("missing (NaN) in row 3", nd.filter, { v = v }, function(i) return nd.less(v[i], 2) end)
    local sex = { "F", "", "M", "NA" }
    close(
        { nd.equal(sex, "F"), nd.not_equal("F", sex), nd.equal(sex, "") },
        { { 1, NAN, 0, NAN }, { 0, NAN, 1, NAN }, { 0, 1, 0, 0 } },
        0
    )
end

function TestArrays.test_a_missing_row_takes_neither_branch_in_a_fit()
    local age, y = nd.array { 20, 30, 0 / 0, 60, 70 }, nd.array { 1, 3, 2, 10, 12 }
    local function residuals(p) return y - nd.where(nd.less(age, 45), p[1], p[2]) end
    lu.assertEquals(nd.least_squares(residuals, { 0, 0 }, t.quiet()).status, "not_finite")
    t.converged(nd.least_squares(residuals, { 0, 0 }, { weights = { 1, 1, 0, 1, 1 } }), { 2, 11 })
    -- The recording is made where the logarithm exists, and the other branch would lead down to -5.
    local function f(x) return nd.where(nd.less(nd.log(x), 9), (x + 1) ^ 2, (x + 5) ^ 2 - 30) end
    lu.assertTrue(nd.minimize(f, 3, t.quiet()).x >= 0)
end

function TestArrays.test_math_is_unchanged_on_numbers()
    lu.assertEquals(
        { math.type(math.floor(2.5)), math.type(math.abs(-2)), math.max(1, 0 / 0) },
        { "integer", "integer", 1 }
    )
    lu.assertErrorMsgContains("bad argument #1 to 'exp'", function() return math.exp({}) + 1 end)
    close(math.exp(nd.array { 0 }), { 1 })
end

function TestArrays.test_printing()
    lu.assertEquals(tostring(nd.array { 1, 2.5, 0 / 0 }), "[1, 2.5, NaN]")
    lu.assertEquals(
        tostring(nd.array { { 1, 20 }, { 3, 4 } }),
        "2 by 2 matrix\n     [1]  [2]\n[1]    1   20\n[2]    3    4"
    )
end

TestDistributions = {}

function TestDistributions.test_against_R()
    for _, case in ipairs(require "support.distributions") do
        local name, arguments, expected = table.unpack(case)
        local as_arrays = {}
        for k, argument in ipairs(arguments) do
            as_arrays[k] = nd.ones(5) * argument
        end
        for k, kind in ipairs { "logpdf", "logcdf", "logsf" } do
            local label, f = ("%s.%s(%s)"):format(kind, name, table.concat(arguments, ", ")), nd[kind][name]
            close(
                { [label] = { f(table.unpack(arguments)), f(table.unpack(as_arrays))[5] } },
                { [label] = { expected[k], expected[k] } },
                { tolerance = 2e-9, absolute = 1e-15 }
            )
        end
    end
end

function TestDistributions.test_missing_values_and_impossible_parameters_give_nan()
    for _, case in ipairs(require "support.distributions") do
        for _, kind in ipairs { "logpdf", "logcdf", "logsf" } do
            lu.assertNaN(nd[kind][case[1]](0 / 0, table.unpack(case[2], 2)), kind .. "." .. case[1])
        end
    end
    close({
        nd.logpdf.normal(0, 0, -1),
        nd.logpdf.poisson(0, -1),
        nd.logpdf.bernoulli(1, 1.5),
        nd.logpdf.gamma(1, -0.5),
        nd.logpdf.binomial(2, 2, 1.5),
        nd.logcdf.normal(0, 0, -1),
    }, nd.zeros(6) / 0)
    refuses("did you mean `normal`", function() return nd.logpdf.norml end)
    refuses("`shape` is missing", nd.logpdf.gamma, 1)
end

function TestDistributions.test_a_huge_size_gives_the_poisson_limit()
    close(nd.logpdf.negative_binomial(4, 1e14, 3.5), nd.logpdf.poisson(4, 3.5), 1e-12)
end

TestRandom = {}

function TestRandom.test_moments()
    local rng, n = nd.rng(3), 40000
    for _, case in ipairs {
        { "uniform", 3, 4 / 3, 1, 5 },
        { "normal", 1, 4, 1, 2 },
        { "exponential", 0.5, 0.25, 2 },
        { "gamma", 1.5, 0.75, 3, 2 },
        { "beta", 0.4, 0.04, 2, 3 },
        { "poisson", 7, 7, 7 },
        { "binomial", 3, 2.1, 10, 0.3 },
        { "bernoulli", 0.3, 0.21, 0.3 },
        { "negative_binomial", 3, 7.5, 2, 3 },
        { "student_t", 1, 5, 10, 1, 2 },
        { "integer", 3.5, 35 / 12, 6 },
        { "weibull", 2, 4, 1, 2 },
        { "logistic", 1, math.pi ^ 2 / 3, 1, 1 },
        { "lognormal", math.exp(0.125), 0.3646958, 0, 0.5 },
    } do
        local draws = rng[case[1]](rng, n, table.unpack(case, 4))
        close({ [case[1]] = nd.mean(draws) }, { [case[1]] = case[2] }, { absolute = 4 * math.sqrt(case[3] / n) })
        close({ [case[1]] = nd.sd(draws) ^ 2 }, { [case[1]] = case[3] }, 0.06)
    end
end

function TestRandom.test_seeds()
    lu.assertEquals(nd.rng(7):normal(), nd.rng(7):normal())
    lu.assertNotEquals(nd.rng(7):normal(), nd.rng(7 + (1 << 32)):normal())
    local order = nd.rng(1):permutation(50):tolist()
    table.sort(order)
    close(order, nd.linspace(1, 50, 50), 1e-15)
    refuses("impossible", function() return nd.rng(1):poisson(3, -1) end)
end

TestSlips = {}

function TestSlips.test_a_nil_argument_is_not_a_default() t.refuses("`sd` is nil", nd.logpdf.normal, 1, 0, nil) end

function TestSlips.test_a_mask_is_no_index()
    local a = nd.array { 5, 6, 7 }
    t.refuses("nd.which", function() return a[nd.less(0, a) * nd.less(a, 9)] end)
    t.close(a[nd.less(5, a) + 1], { 5, 6, 6 })
end

function TestSlips.test_a_mask_that_is_one_throughout_is_no_index_either()
    local a = nd.array { 5, 6, 7 }
    local all, none, edited = nd.less(0, a), nd.isnan(a), nd.less(5, a)
    edited[1] = 1
    for _, mask in ipairs {
        1 - none,
        all - none,
        all + none,
        all + all,
        nd.abs(none - 1),
        nd.max(none, 1),
        nd.sign(all + all),
        edited,
        nd.where(none, 0, 1),
        nd.where(nd.isnan(all), 0, all),
        all:copy(),
        all[{ 3, 2, 1 }],
        nd.concat(all),
        nd.min(nd.columns(all, all), "rows"),
        nd.sum(nd.columns(all, none), "rows"),
        nd.columns(none, all):column(2),
        nd.transpose(all)[1],
        nd.equal({ "x", "x", "x" }, "x"),
    } do
        t.refuses("nd.which", function() return a[mask] end)
    end
    t.refuses("nd.which", function() return nd.sparse(nd.identity(3))[1 - none] end)
    local bins = nd.greater({ 1, 15 }, 0) + nd.greater({ 1, 15 }, 10)
    t.close(
        { a[2 - all], a[nd.where(all, 1, 2)], a[nd.cumsum(all)], a[bins] },
        { { 5, 5, 5 }, { 5, 5, 5 }, a, { 5, 6 } }
    )
end

function TestSlips.test_a_singular_trial_is_only_a_step_too_far()
    local function f(v) return v + nd.linear_solve({ { nd.max(v, 0) } }, { 1 })[1] end
    t.converged(nd.minimize(f, 30, { method = "bfgs" }), 1)
end

function TestSlips.test_quantiles()
    t.close(
        { nd.median { 4, 1, 3, 2 }, nd.quantile({ 10, 20, 40 }, { 0, 0.75, 1 }), nd.median { 0 / 0 } },
        { 2.5, { 10, 30, 40 }, 0 / 0 }
    )
end
