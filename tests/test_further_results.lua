local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

TestFurtherResults = {}

local x = { 101, 103, 105 }

function TestFurtherResults.test_they_are_no_arguments()
    close(nd.columns(1, nd.standardize(x)), { { 1, -1 }, { 1, 0 }, { 1, 1 } })
    close({ nd.max(nd.standardize(x)), nd.min(nd.standardize(x)), nd.sd(nd.standardize(x)) }, { 1, -1, 1 })
    close(nd.logpdf.normal(nd.standardize(x)), nd.array { -0.5, 0, -0.5 } - math.log(2 * math.pi) / 2)
    close(nd.group_sum(x, nd.factor { "b", "a", "b" }), { 103, 206 })
    lu.assertEquals(nd.max(nd.factor { 10, 30, 30 }), 2)
    lu.assertEquals(nd.median(nd.standardize(x)), 0)
    close(nd.map(nd.standardize, { x })[1], { -1, 0, 1 })
    refuses("parentheses", nd.concat, nd.standardize(x))
end

function TestFurtherResults.test_they_are_no_base_of_a_logarithm()
    close({ nd.log(nd.standardize(x))[3], math.log(nd.standardize(x))[3] }, { 0, 0 })
    close(nd.log(nd.factor { 10, 30 }), { 0, math.log(2) })
    close(nd.log({ 9, 27 }, 3), { 2, 3 })
end

function TestFurtherResults.test_a_library_function_gets_no_index_from_map()
    close(nd.map(nd.log, { 2, 3 }), { math.log(2), math.log(3) })
    close(nd.map(math.atan, { 1, 1 }), { math.pi / 4, math.pi / 4 })
    close(nd.map(nd.max, { { -3, -2 }, { 0, -1 } }), { -2, 0 })
    close(nd.map(function(item, index) return item * index end, { 5, 5 }), { 5, 10 })
end

function TestFurtherResults.test_other_arguments_still_count()
    local z, mean, sd = nd.standardize(x)
    close({ mean, sd }, { 103, 2 })
    close(nd.max(z, 0), { 0, 0, 1 })
    lu.assertEquals(nd.columns(z, mean).columns, 2)
end

function TestFurtherResults.test_summaries_take_one_list()
    refuses("one list", nd.median, 1, 2, 3)
    refuses("one list", nd.median, { 1, 2 }, { 3, 4 })
    refuses("one list", nd.quantile, x, 0.25, 0.75)
    close(nd.map(nd.median, { x }), { 103 })
end

function TestFurtherResults.test_columns_and_masks_have_no_gaps()
    refuses("index 0", nd.write_csv, "/dev/null", { a = { [0] = 9, 1, 2 } })
    refuses("index 0", nd.filter, { a = { [0] = 9, 1, 2 } }, { true, true })
    refuses("index 0", nd.filter, { a = { 1, 2 } }, { [0] = true, true, true })
end
