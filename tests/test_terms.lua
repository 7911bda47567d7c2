-- Every term that a function returns, and every entry of a list, is either used or refused.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

TestTerms = {}

local function terms_at(positions)
    return function(level)
        local terms = {}
        for _, i in ipairs(positions) do
            terms[i] = level - i
        end
        return terms
    end
end

function TestTerms.test_a_result_may_start_at_zero_or_below()
    for _, mode in ipairs(t.modes) do
        for _, positions in ipairs { { 0 }, { 0, 1, 2, 3 }, { 2, 1, 0, -1, -2, -3 } } do
            local fit = nd.least_squares(terms_at(positions), 5, { differentiation = mode })
            close({ fit.x + 10, fit.nobs }, { nd.mean(positions) + 10, #positions })
        end
    end
    t.converged(nd.mle(function(m) return { [0] = -(m - 4) ^ 2, -m ^ 2 } end, 0, { weights = { 3, 1 } }), 3)
end

function TestTerms.test_a_gap_is_refused_wherever_lua_puts_the_border()
    local rng = nd.rng(1)
    for _ = 1, 200 do
        local size = rng:integer(nil, 2, 40)
        local gap, positions = rng:integer(nil, 1, size - 1), {}
        for _, i in ipairs(rng:permutation(size)) do
            if i < gap or i == size or i > gap and rng:uniform() < 0.5 then positions[#positions + 1] = i end
        end
        local message, list = ("entry %d of the list is nil"):format(gap), terms_at(positions)(0)
        refuses(message, nd.mle, terms_at(positions), 0)
        refuses(message, nd.sum, list)
        refuses(message, nd.array, { { 1 }, list })
    end
end

function TestTerms.test_lists_of_data_lose_no_entry()
    refuses("index 0", nd.mean, { [0] = 10, 1, 2 })
    refuses("index 1.5", nd.mean, { 1, 2, [1.5] = 3 })
    refuses("index 0", nd.array, { [0] = { 1, 2 }, { 3, 4 } })
    refuses("index 0", nd.ols, nd.ones(2, 1), { [0] = 10, 1, 2 })
    refuses("entry 2 of the list is nil", nd.array, { { 1, 2 }, [3] = { 3, 4 } })
    refuses("field `penalty`", nd.sum, { 1, 2, penalty = 3 })
    refuses("field `prior`", nd.mle, function(m) return { nd.ones(2) * m, prior = nd.ones(2) * m } end, 0)
    refuses("index 0", nd.design, { g = { [0] = "a", "b", "c" } }, { "g" })
    refuses("entry 2 of the list is nil", nd.design, { a = { 1 }, b = { 2 } }, { "a", nil, "b" })
    refuses("entry 2 of the list is nil", nd.chart, { { x = { 1 }, y = { 1 } }, [3] = { x = { 1 }, y = { 1 } } })
    close({ nd.sum(table.pack(1, 2)), nd.sum { 1, 2, unit = "kg" } }, { 3, 3 }, 0)
end

function TestTerms.test_no_argument_is_dropped()
    refuses("entry 3 of the list is nil", nd.concat, 1, 2, nil)
    refuses("got nil", nd.max, 1, 2, nil, 9)
    refuses("got nil", nd.min, 1, nil, -9)
    refuses("expected a list or array", nd.logsumexp, 1, 2)
    refuses("expected a list or array", nd.mean, 1, 2)
    close({ nd.max(1, 2, 9, 3), nd.min(4, { 1, 5 }, 2) }, { 9, { 1, 2 } }, 0)
end

function TestTerms.test_an_absurd_number_of_rows_is_refused()
    refuses("beyond the limit", nd.minimize, math.cos, 1, { method = "sgd", samples = 1e12 })
end

function TestTerms.test_a_series_that_never_ends_in_a_recording_is_given_up_early()
    local longest = 0
    local fit = nd.minimize(function(x)
        local sum, term, k = 0, 1, 0
        while term ~= 0 do
            sum, term, k = sum + term, term * x / (k + 1), k + 1
            longest = math.max(longest, k)
        end
        return (sum - 2) ^ 2
    end, 1)
    t.converged(fit, math.log(2))
    lu.assertStrContains(tostring(fit), "==")
    lu.assertTrue(longest < 5e6, "a full tape holds 11 million terms")
end

function TestTerms.test_several_numbers_are_residuals_or_equations()
    local fit = nd.least_squares(function(a) return a - 1, a - 3 end, 0)
    t.converged(fit, 2)
    t.converged(nd.root(function(p) return p.x + p.y - 3, p.x - p.y - 1 end, { x = 0, y = 0 }), { x = 2, y = 1 })
    local both = fit:delta(function(a) return a, 3 * a end)
    close({ both.value, both.se }, { { 2, 6 }, { 1, 3 } })
end

function TestTerms.test_other_further_results_are_refused()
    local y = nd.array { 1, 2 }
    refuses("returned 2 values", nd.least_squares, function(a) return y - a, y + a end, 0)
    refuses("returned 2 values", nd.mle, function(a) return -(y - a) ^ 2, -a ^ 2 end, 0)
    refuses("returned 3 values", nd.minimize, function(a) return a ^ 2, nil, (a - 1) ^ 2 end, 0)
    refuses("returned 2 values", nd.root, function(a) return a ^ 2 - 2, 2 * a end, 1)
    refuses("returned 2 values", nd.root_between, function(a) return a ^ 2 - 2, 2 * a end, 1, 2)
    refuses("returned 2 values", nd.curve_fit, function(x, a) return a * x[1], a * x[2] end, y, y, 0)
    close(nd.jacobian(function(a) return a, a ^ 2 end, 3), { { 1 }, { 6 } })
    t.converged(nd.minimize(function(a) return nd.sum((y - a) ^ 2), y - a end, 0), 1.5)
    lu.assertTrue(nd.mle(function(a) return -(y - a) ^ 2, "a note" end, 0).converged)
end

function TestTerms.test_lists_of_items_and_labels_start_at_one()
    t.refuses("index 0", nd.map, tostring, { [0] = 1, 2 })
    t.refuses("index 0", nd.factor, { [0] = "a", "b" })
end
