local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local INF, NAN = math.huge, 0 / 0

TestSequences = {}

function TestSequences.test_ranges()
    close({ nd.range(3), nd.range(5, 1, -2), nd.range(2, 1), nd.range(0) }, { { 1, 2, 3 }, { 5, 3, 1 }, {}, {} }, 0)
    close(nd.range(0, 0.3, 0.1), { 0, 0.1, 0.2, 0.3 }, 0)
    lu.assertEquals({ #nd.range(0, 0.35, 0.1), #nd.range(1e9, 1e9 + 0.3, 0.1) }, { 4, 4 })
    refuses("must not be 0", nd.range, 1, 2, 0)
    refuses("too many", nd.range, 1e12)
    refuses("finite", nd.range, INF)
end

function TestSequences.test_slices_and_differences()
    local v, A = nd.array { 1, 4, 9, 16, 25 }, nd.array { { 1, 2 }, { 4, 8 }, { 9, 9 } }
    close({ v:slice(2, 3), v:slice(-2), v:slice(1, -2, 2), v:slice(6) }, { { 4, 9 }, { 16, 25 }, { 1, 9 }, {} }, 0)
    close({ nd.slice(v, nil, nil, -1), A:slice(2) }, { { 25, 16, 9, 4, 1 }, { { 4, 8 }, { 9, 9 } } }, 0)
    lu.assertEquals(nd.slice({ "a", "b", "c" }, 2), { "b", "c" })
    close({ nd.diff(v), nd.diff(v, { order = 2 }) }, { { 3, 5, 7, 9 }, { 2, 2, 2 } }, 0)
    close({ nd.diff(v, { lag = 3 }), nd.diff(A), nd.diff { 1 } }, { { 15, 21 }, { { 3, 6 }, { 5, 1 } }, {} }, 0)
    refuses("no position 0", nd.slice, v, 0, 2)
    refuses("no position 6", nd.slice, v, 2, 6)
    refuses("{ lag = 2 }", nd.diff, v, 2)
end

function TestSequences.test_sorting()
    local v = { 3, NAN, -INF, 3, 1 }
    close({ nd.sort(v), nd.order(v) }, { { -INF, 1, 3, 3, NAN }, { 3, 5, 1, 4, 2 } }, 0)
    close(nd.order(v, { descending = true }), { 1, 4, 5, 3, 2 }, 0)
    lu.assertEquals(nd.sort { "b", "", "a" }, { "a", "b", "" })
    close(nd.array({ 7, 8 })[nd.order(nd.less({ 0, 2 }, 1))], { 8, 7 }, 0)
    local d = t.example_data "puromycin"
    lu.assertEquals(d[nd.order(d[nd.names(d)[2]])][nd.names(d)[2]][1], nd.min(d[nd.names(d)[2]]))
    refuses("to sort rows", nd.sort, nd.identity(2))
end

function TestSequences.test_a_replay_sorts_afresh()
    for _, size in ipairs { 4, 300 } do
        local slopes, target = nd.linspace(1, 2, size), nd.linspace(-6, -3, size)
        for _, sorted in ipairs {
            nd.sort,
            function(v) return v[nd.order(v)] end,
            function(v)
                local ranks, placed = nd.zeros(size), nd.zeros(size)
                ranks[nd.order(v)] = nd.range(size)
                placed[ranks] = v
                return placed
            end,
        } do
            -- The order reverses on the way from the start.
            local fit = nd.least_squares(function(p) return sorted(p * slopes) - target end, 1)
            t.converged(fit, -3)
            lu.assertEquals(fit.differentiation, "automatic")
        end
    end
    local function middle(p) return nd.median(p) * nd.sort(p)[1] end
    t.same_derivatives(middle, function(p) return p[3] * p[2] end, { 5, 1, 2 }, 0)
end

function TestSequences.test_inner_solves_find_where_the_order_changes()
    -- The first state overtakes the second at the time 1 / (3 + 2k).
    local function chase(p)
        local function rate(_, y) return nd.array({ p[1], -p[1] })[nd.order(y)] + { 3, 0 } end
        return nd.ode(rate, nd.array { 0, 1 }, 0, { 1 })[1][1]
    end
    t.same_derivatives(chase, function(p) return 3 - p[1] + 2 * p[1] / (3 + 2 * p[1]) end, { 1 }, 1e-7)
    local function area(p)
        return nd.integrate(function(x) return nd.sort({ x, p[1], 0.2 })[2] end, 0, 1)
    end
    t.same_derivatives(area, function(p) return 0.02 + p[1] - p[1] ^ 2 / 2 end, { 0.7 }, 1e-8)
end

function TestSequences.test_assignment_agrees_with_a_loop()
    local rng = nd.rng(2)
    for _, size in ipairs { 5, 100 } do
        for _, count in ipairs { 0, 3, 90 } do
            local indices, weights = rng:integer(count, size), rng:normal(size)
            local function model(store)
                return function(p)
                    local v, A = p[1] * weights, nd.columns(weights, p[2] * weights)
                    local values = nd.exp(p[1] * p[2] * indices / size) * nd.range(count)
                    store(v, values)
                    store(A, nd.columns(values, 1))
                    return nd.sum(v ^ 2) + nd.sum(A * nd.columns(v))
                end
            end
            local function in_a_loop(target, values)
                for k, index in ipairs(indices) do
                    target[index] = values[k]
                end
            end
            local function at_once(target, values) target[indices] = values end
            t.same_derivatives(model(at_once), model(in_a_loop), { 0.3, -0.7 }, 1e-12)
        end
    end
end

function TestSequences.test_assignment_by_masks_and_to_rows()
    local v, A = nd.array { 1, -2, 3 }, nd.array { { 1, 2 }, { 3, 4 }, { 5, 6 } }
    local kept = v:copy()
    v[nd.less(0, v)] = { 7, 8 }
    v[{ false, true, false }] = 0
    v[{ 3, 2, 1 }] = v
    A[nd.greater(A, 4)] = 0
    A[nd.less(kept, 0)] = { 8, 9 }
    A[1][{ 2, 1 }] = { 5, 6 }
    close({ v, kept, A }, { { 8, 0, 7 }, { 1, -2, 3 }, { { 6, 5 }, { 8, 9 }, { 0, 0 } } }, 0)
    refuses("a vector of 3 in 2 entries", function() v[{ 1, 2 }] = kept end)
    refuses("from 1 to 3", function() v[{ 1, 4 }] = 0 end)
    refuses("the mask is a vector of 2", function() v[nd.less({ 1, 2 }, 2)] = 0 end)
    refuses("missing", function() v[nd.less({ 1, NAN, 2 }, 2)] = 0 end)
    close(v, { 8, 0, 7 }, 0)
end

function TestSequences.test_a_mask_may_follow_the_parameters()
    local x = nd.linspace(0, 5, 60)
    local function clipped(at, p)
        local line = p * at
        line[nd.greater(line, 4)] = 4
        return line
    end
    local fit = nd.curve_fit(clipped, x, nd.min(2 * x, 4), 0.5)
    t.converged(fit, 2)
    lu.assertEquals(fit.differentiation, "automatic")
end

function TestSequences.test_logaddexp()
    local a, b = { 1000, -INF, -INF, INF, NAN, 0 }, { 1000, -INF, 2, INF, 1, -700 }
    local expected = { 1000 + math.log(2), -INF, 2, INF, NAN, math.exp(-700) }
    close(nd.logaddexp(a, b), expected, { tolerance = 1e-15, absolute = 1e-320 })
    for k = 1, #a do
        close(nd.logaddexp(a[k], b[k]), expected[k], 1e-15)
    end
    local function plain(p) return nd.log(nd.exp(p[1]) + nd.exp(p[2])) end
    t.same_derivatives(function(p) return nd.logaddexp(-INF, -INF, p[1], p[2]) end, plain, { 0.5, 0.5 }, 1e-14)
end
