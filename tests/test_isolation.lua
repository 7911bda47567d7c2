-- No task sees another's changes or random numbers, whatever the number of workers.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local function numbers(count) return nd.linspace(1, count, count):tolist() end

local function assert_distinct(values)
    local seen = {}
    for _, value in ipairs(values) do
        lu.assertIsNumber(value)
        lu.assertNil(seen[value])
        seen[value] = true
    end
end

TestIsolation = {}

function TestIsolation.test_an_iterator_of_gmatch_stays_where_it_was()
    for workers = 1, 2 do
        local words = ("a b c d e"):gmatch("%a")
        words()
        lu.assertEquals(nd.map(function() return words() end, numbers(3), { workers = workers }), { "b", "b", "b" })
        lu.assertEquals(words(), "b")
    end
end

function TestIsolation.test_a_mask_comes_back_as_a_mask()
    local x = nd.array { 5, 6, 7 }
    local masks = nd.map(function(limit) return nd.less(x, limit) end, { 9 })
    for _, mask in ipairs {
        masks[1],
        nd.from_json(nd.to_json(masks[1])),
        nd.from_json(nd.to_json(masks[1] + masks[1])),
    } do
        t.refuses("a mask is no list of indices", function() return x[mask] end)
        close(x[nd.which(mask)], x)
    end
    close(x[nd.from_json(nd.to_json(nd.ones(2)))], { 5, 5 })
end

function TestIsolation.test_replaced_rows_and_added_columns()
    local matrix, d = nd.ones(2, 2), nd.filter({ x = { 1 } }, { true })
    local row = matrix[1]
    local function task(item)
        matrix[1] = { 5, 5 }
        if item > 1 then d.a = d.x end
        d.b = d.x
        return { row[1], table.concat(nd.names(d)) }
    end
    close(nd.map(task, numbers(3), { workers = 1 }), { { 1, "xb" }, { 1, "xab" }, { 1, "xab" } })
    row[1] = 7
    lu.assertEquals(matrix[1][1], 7)
end

function TestIsolation.test_every_kind_of_change_is_undone()
    local count, list, vector, matrix = 0, { 3, 1, 2, nan = 0 / 0 }, nd.ones(3), nd.ones(2, 2)
    local row, object, class = matrix[1], {}, { __index = { size = 1 } }
    setmetatable(object, class)
    local function task(item)
        local saw = { count, list[1], #list, vector[1], matrix[1][2], object.size, #item.shared, LEAKED or 0 } -- luacheck: ignore
        count, vector[1], row[2], class.__index.size, matrix.names = count + 1, 5, 6, 7, { "a", "b" }
        table.sort(list)
        table.insert(list, 9)
        table.insert(item.shared, 1)
        setmetatable(object, nil)
        rawset(_G, "LEAKED", 1)
        return saw
    end
    for workers = 1, 2 do
        local shared, items = {}, {}
        for k = 1, 9 do
            items[k] = { shared = shared }
        end
        for _, saw in ipairs(nd.map(task, items, { workers = workers })) do
            lu.assertEquals(saw, { 0, 3, 3, 1, 1, 1, 0, 0 })
        end
        lu.assertEquals({ count, list[1], vector[1], #shared, matrix.names }, { 0, 3, 1, 0 })
    end
end

function TestIsolation.test_rare_changes_deep_in_large_data()
    local records = {}
    for k = 1, 3000 do
        records[k] = { value = k }
    end
    for workers = 1, 2 do
        local seen = nd.map(function(item)
            local value = records[2999].value
            if item % 97 == 0 then records[2999].value = 0 end
            return value
        end, numbers(250), { workers = workers })
        close(seen, nd.ones(250) * 2999, 0)
    end
end

function TestIsolation.test_coroutines_modules_and_the_default_output()
    local folder <close> = t.folder()
    folder:write("counter.lua", "STEP = 1 local n = 0 return function() n = n + STEP return n end")
    folder:write(
        "script.lua",
        [[local nd = require "nadir"
        local ticket = coroutine.wrap(function() for k = 1, 9 do coroutine.yield(k) end end)
        io.write(table.concat(nd.map(function() return ticket() end, { 1, 2, 3 }, { workers = 1 })), ticket())
        io.write(table.concat(nd.map(function()
            io.output("elsewhere")
            return require "counter"()
        end, { 1, 2, 3 }, { workers = 1 })))]]
    )
    lu.assertEquals(folder:run("script.lua"), "1111111")
end

function TestIsolation.test_each_task_reads_an_open_file_from_where_the_script_left_it()
    local folder <close> = t.folder()
    local file <close> = assert(io.open(folder:write("numbers", table.concat(numbers(5000), "\n"))))
    local next_number = file:lines("n")
    next_number()
    local function total()
        local sum = 0
        for number in next_number do
            sum = sum + number
        end
        return sum
    end
    for workers = 2, 1, -1 do
        close(nd.map(total, numbers(6), { workers = workers }), nd.ones(6) * (5000 * 5001 / 2 - 1), 0)
    end
    lu.assertEquals(next_number(), 2)
end

function TestIsolation.test_a_shared_generator_branches_for_each_task_and_job()
    local function draws(workers)
        local rng, all = nd.rng(1), {}
        for _ = 1, 2 do
            local values = nd.map(
                function(item) return item.rng:normal() end,
                { { rng = rng }, { rng = rng } },
                { workers = workers }
            )
            table.move(values, 1, 2, #all + 1, all)
            table.move(
                nd.map(function() return rng:normal() end, numbers(9), { workers = workers }),
                1,
                9,
                #all + 1,
                all
            )
        end
        all[#all + 1] = rng:normal()
        return all
    end
    assert_distinct(draws(1))
    lu.assertEquals(draws(2), draws(1))
    lu.assertEquals(draws(1)[23], nd.rng(1):normal())
    lu.assertEquals(
        nd.map(function(rng) return rng:normal() end, { nd.rng(5), nd.rng(6) }),
        { nd.rng(5):normal(), nd.rng(6):normal() }
    )
end

function TestIsolation.test_new_generators_and_nested_jobs_have_their_own_streams()
    local function draws(workers)
        local shared = nd.rng(1)
        local function draw() return { nd.rng():normal(), nd.rng():normal(), math.random(), shared:normal() } end
        local function simulate(rng) return rng:normal(3) end
        return nd.concat(table.unpack(nd.map(function()
            local first, second = nd.map(draw, { 1, 2 }), nd.map(draw, { 1 })
            local boot = nd.bootstrap({ 1, 2, 3 }, nd.mean, { replicates = 2, simulate = simulate })
            return nd.concat(draw(), first[1], first[2], second[1], boot.replicates, nd.rng(nil, 1):normal())
        end, numbers(3), { workers = workers }))):tolist()
    end
    assert_distinct(draws(1))
    lu.assertEquals(draws(2), draws(1))
    lu.assertEquals(
        nd.map(function() return nd.rng():normal() end, { 1, 2 }, { seed = 7 })[2],
        nd.rng(7, 2):normal()
    )
end

-- The logs are log 10 + k log 2 for k from 0 to 5, whose variance is (log 2)² 35 / 12.
function TestIsolation.test_an_estimate_may_change_its_sample()
    local y, records, rows = { 10, 20, 40, 80, 160, 320 }, {}, {}
    for k, value in ipairs(y) do
        records[k], rows[k] = { cell = { y = value } }, nd.array { value }
    end
    local function logs_in_place(get, key)
        return function(s)
            local total = 0
            for k = 1, 6 do
                local holder = get(s, k)
                holder[key or k] = math.log(holder[key or k])
                total = total + holder[key or k]
            end
            return total / 6
        end
    end
    for sample, estimate in pairs {
        [{ y = nd.array(y) }] = logs_in_place(function(s) return s.y end),
        [y] = logs_in_place(function(s) return s end),
        [records] = logs_in_place(function(s, k) return s[k].cell end, "y"),
        [rows] = logs_in_place(function(s, k) return s[k] end, 1),
    } do
        local before = nd.to_json(sample)
        close(nd.bootstrap(sample, estimate).se, math.log(2) * math.sqrt(35 / 12 / 6), 0.06)
        lu.assertEquals(nd.to_json(sample), before)
    end
    local function simulate(rng, data)
        data.y = rng:normal(5, nd.mean(data.y))
        return data
    end
    close(
        nd.bootstrap({ y = nd.ones(5) }, function(s) return nd.mean(s.y) end, { simulate = simulate }).se,
        5 ^ -0.5,
        0.06
    )
end
