local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

TestNothingDropped = {}

function TestNothingDropped.test_lists_in_options_have_no_gaps()
    local function well(x) return x ^ 4 - 4 * x ^ 2 end
    refuses("index 0", nd.multistart, well, 1, { starts = { [0] = -2, 2, 3 } })
    refuses("entry 2 of the list is nil", nd.multistart, well, 1, { starts = { 2, [3] = -2 } })
    refuses("index 0", nd.bootstrap, { 1, 2, 3 }, nd.mean, { cluster = { [0] = "a", "a", "b", "c" } })
end

function TestNothingDropped.test_a_task_returns_one_value()
    for _, second in ipairs { 2, { 2 }, false } do
        local values = nd.map(function() return 1, second end, { 1 }, { quiet = true })
        lu.assertStrContains(values[1].message, "returned 2 values")
    end
    refuses("returned 2 values", nd.bootstrap, { 1, 2, 3 }, function(x) return nd.mean(x), nd.sd(x) end)
end

function TestNothingDropped.test_a_task_may_end_in_one_of_luas_functions()
    lu.assertEquals(nd.map(function(s) return s:gsub("a", "o") end, { "cat" }), { "cot" })
    lu.assertEquals(nd.map(function(s) return assert(tonumber(s), "no number") end, { "4" }), { 4 })
    lu.assertEquals(nd.map(function(command) return os.execute(command) end, { "true" }), { true })
end

function TestNothingDropped.test_a_file_left_open_is_written()
    for workers = 1, 2 do
        local path = os.tmpname()
        nd.map(function() io.open(path, "a"):write("x") end, { 1, 2, 3 }, { workers = workers })
        local file <close> = assert(io.open(path))
        os.remove(path)
        lu.assertEquals(file:read("a"), "xxx")
    end
end

function TestNothingDropped.test_a_task_whose_file_is_lost_fails()
    for workers = 1, 2 do
        local function task() io.open("/dev/full", "w"):write("x") end
        local _, failures = nd.map(task, { 1, 2 }, { workers = workers, quiet = true })
        lu.assertEquals(#failures, 2)
        lu.assertStrContains(failures[2].message, "could not be written")
    end
end

function TestNothingDropped.test_lost_printing_of_a_worker_fails_the_script()
    local folder <close> = t.folder()
    folder:write("main.lua", "require('nadir').map(print, { 1, 2 }, { workers = 2 })")
    lu.assertStrContains(folder:run("main.lua 2>&1 >/dev/full; echo status $?"), "status 1")
end

function TestNothingDropped.test_designs_keep_their_names_through_arithmetic()
    local d = { x = { 1, 2, 3, 4 }, z = { 2, 1, 5, 3 } }
    local X, new = nd.design(d, { "x", "z" }), nd.design({ x = { 2 }, z = { 8 } }, { "z", "x" })
    local y = 1 + 2 * nd.array(d.x) + 3 * nd.array(d.z)
    close(nd.ols(X * 1, y):predict(new).value, { 29 })
    close(nd.ols(X / 10, y):predict(0.1 * new).value, { 29 })
    lu.assertNil((X + nd.design(d, { "z", "x" })).names)
    lu.assertNil((nd.design(d, {}) + nd.ones(4, 2)).names)
end

function TestNothingDropped.test_designs_keep_their_levels_through_columns_and_copies()
    local x = { 1, 2, 3, 4, 5, 7 }
    local G = nd.design({ g = { "a", "b", "c", "a", "b", "c" } }, { "g" })
    local fit = nd.ols(nd.columns(G:copy(), x), { 1, 12, 23, 4, 15, 27 })
    lu.assertEquals(fit.names, { "intercept", "gb", "gc", "x[4]" })
    local function predict(groups, terms)
        return fit:predict(nd.columns(nd.design({ g = groups }, terms), { 1, 1, 1 })).value
    end
    close(predict({ "b", "c", "c" }, G), { 11, 21, 21 })
    refuses("has the columns", predict, { "b", "c", "d" }, { "g" })
    refuses("first level", predict, { "A", "b", "c" }, { "g" })
    local whole = { g = { "a", "b", "c" }, x = { 1, 1, 1 } }
    close(fit:predict(nd.design(whole, { "g", "x" })).value, { 1, 11, 21 })
    refuses("has the columns", fit.predict, fit, nd.design(whole, { "x", "g" }))
end
