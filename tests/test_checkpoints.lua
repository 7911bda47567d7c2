-- A checkpoint gives only what a fresh run would, and skips all that it can.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local NINE = { 1, 2, 3, 4, 5, 6, 7, 8, 9 }

local function options_in(folder, more)
    local options = t.quiet(more)
    options.checkpoint, options.workers = folder.path .. "/saved", 1
    return options
end

local function count_lines(path) return select(2, t.read(path):gsub("\n", "")) end

TestCheckpoints = {}

function TestCheckpoints.test_any_change_that_a_task_can_reach()
    local folder <close> = t.folder()
    local options, y, nested, X = options_in(folder), nd.array(NINE), { { { scale = 1 } } }, nd.ones(1, 1)
    local first, second = {}, {}
    local mode, statistic, rng = first, nd.mean, nd.rng(1)
    local function task(i)
        if i ~= 3 then return i end
        return {
            y[i] * nested[1][1].scale,
            X.names,
            mode == first,
            statistic { 1, 5 },
            math.type(nested[1][1].scale),
        }
    end
    nd.map(task, NINE, options)
    for _, change in ipairs {
        function() y[3] = 100 end,
        function() nested[1][1].scale = 1.0 end,
        function() X.names = { "a" } end,
        function() mode = second end,
        function() statistic = nd.sd end,
    } do
        change()
        lu.assertEquals(nd.map(task, NINE, options), nd.map(task, NINE))
    end
    for _, f in ipairs { math.sin, math.cos, nd.exp, nd.log } do
        close(nd.map(function(x) return f(x) end, NINE, options)[2], f(2), 0)
    end
    local function draw() return rng:normal() end
    lu.assertNotEquals(nd.map(draw, NINE, options), nd.map(draw, NINE, options))
end

function TestCheckpoints.test_a_version_with_other_distributions()
    local folder <close> = t.folder()
    folder:write(
        "script.lua",
        [[local nd = require "nadir"
        load(arg[1])(nd)
        local function task(x) return io.write(".") and nd.logpdf.normal(x) end
        nd.map(task, { 1, 2 }, { checkpoint = "saved", workers = 1, quiet = true })]]
    )
    lu.assertEquals(folder:run("script.lua '(...).logpdf.weibull = nil'"), "..")
    lu.assertEquals(folder:run("script.lua ''"), "")
    lu.assertEquals(folder:run("script.lua '(...).logpdf.normal = function() return 0 end'"), "..")
end

function TestCheckpoints.test_other_line_ends()
    local folder <close> = t.folder()
    local options = options_in(folder)
    nd.map(math.sqrt, NINE, options)
    local saved = t.read(options.checkpoint)
    for _, ending in ipairs { "\r\n", " \n" } do
        folder:write("saved", (saved:gsub("\n", ending)))
        close(nd.map(math.sqrt, NINE, options)[9], 3)
        lu.assertEquals(count_lines(options.checkpoint), 1 + #NINE)
    end
end

function TestCheckpoints.test_calls_share_a_file_and_only_new_items_are_run()
    local folder <close> = t.folder()
    local options = options_in(folder)
    nd.map(math.sin, { 1, 2, 3 }, options)
    nd.map(math.cos, { 1, 2, 3 }, options)
    close(nd.map(math.sin, { 1, 7, 3, 4 }, options), nd.sin { 1, 7, 3, 4 }, 1e-15)
    lu.assertEquals(count_lines(options.checkpoint), 1 + 3 + 3 + 2)
    local ring = { { value = 1 }, {} }
    ring[1].next, ring[2].next = ring[2], ring[1]
    local function ahead(link) return link.next.value or 0 end
    nd.map(ahead, ring, options)
    ring[1].value = 5
    lu.assertEquals(nd.map(ahead, ring, options), { 0, 5 })
end

function TestCheckpoints.test_the_end_of_a_long_chain_and_an_open_file()
    local folder <close> = t.folder()
    local last = { value = 1 }
    local chain = last
    for _ = 1, 2500 do
        chain = { chain }
    end
    local function follow()
        local link = chain
        while link[1] do
            link = link[1]
        end
        return link.value
    end
    local file <close> = assert(io.open(folder:write("numbers", "1 2")))
    local function read(i) return i == 3 and file:read("n") end
    for value = 1, 2 do
        last.value = value
        lu.assertEquals(nd.map(follow, { 1 }, options_in(folder)), { value })
        lu.assertEquals(nd.map(read, NINE, options_in(folder))[3], file:read("n"))
    end
end

function TestCheckpoints.test_files_that_a_task_reads()
    local open = io.open
    for _, read in ipairs {
        function(path) return tonumber(nd.read_csv(path).x[1]) end,
        function(path) return tonumber(open(path):read("a"):match("%d+")) end,
        function(path) return tonumber(io.lines(path, "a")():match("%d+")) end,
        function(path) return tonumber(io.popen("cat " .. path):read("a"):match("%d+")) end,
    } do
        local folder <close> = t.folder()
        local options, path = options_in(folder), folder:write("data.csv", "x\n1\n")
        local function task(i) return i == 3 and read(path) or 0 end
        nd.map(task, NINE, options)
        nd.map(task, NINE, options)
        lu.assertEquals(count_lines(options.checkpoint), 10)
        folder:write("data.csv", "x\n20\n")
        lu.assertEquals({ nd.map(task, NINE, options)[3], count_lines(options.checkpoint) }, { 20, 11 })
    end
    lu.assertIs(open, io.open)
end

function TestCheckpoints.test_bounds_solvers_and_samples()
    local folder <close> = t.folder()
    local function hills(x) return math.cos(x) + x / 10 end
    for _, case in ipairs { { 10, nd.minimize }, { 8.5, nd.minimize }, { 8.5, nd.maximize } } do
        local function values(options)
            options.starts, options.solver = { 2, 5, 8 }, case[2]
            return nd.to_json(nd.multistart(hills, nd.bounded(3, 0, case[1]), options).runs)
        end
        lu.assertEquals(values(options_in(folder)), values {})
    end
    for _, estimate in ipairs { nd.mean, nd.median } do
        for _, count in ipairs { 5, 8 } do
            local function limits(options)
                options.replicates, options.method = count, "bca"
                local boot = nd.bootstrap({ 1, 2, 4, 7, 9, 10, 11 }, estimate, options)
                return nd.to_json { boot.replicates, boot.lower, boot.upper }
            end
            lu.assertEquals(limits(options_in(folder)), limits(t.quiet()))
        end
    end
end

local SCRIPT = [[
    local nd = require "nadir"
    SETTINGS = { a = 1, b = 2, c = 3, d = { 4 }, [0.5] = true }
    local values = nd.map(function(x)
        io.write(".")
        return x * SETTINGS.b * arg[1] * (x == 3 and os.getenv("SCALE") or 1) * require("model").factor
    end, { 1, 2, 3, 4, 5 }, { checkpoint = "saved", workers = 1, quiet = true })
    io.write(("%g"):format(nd.sum(values)))
]]

function TestCheckpoints.test_scripts_arguments_variables_and_modules()
    local folder <close> = t.folder()
    folder:write("script.lua", SCRIPT)
    folder:write("model.lua", "return { factor = 1 }")
    lu.assertEquals(folder:run("script.lua 1"), ".....30")
    folder:write("script.lua", "-- A comment moves every line.\n" .. SCRIPT .. "io.write('!')")
    lu.assertEquals(folder:run("script.lua 1"), "30!")
    lu.assertEquals(folder:run("script.lua 10"), ".....300!")
    lu.assertEquals(folder:run("script.lua 1", "SCALE=2"), "..36!")
    lu.assertEquals(folder:run("script.lua 1"), "30!")
    folder:write("model.lua", "return { factor = 2 }")
    lu.assertEquals(folder:run("script.lua 1"), ".....60!")
end

function TestCheckpoints.test_globals_and_fields_that_no_task_names_do_not_count()
    local folder <close> = t.folder()
    folder:write(
        "script.lua",
        [[nd, STARTED, SCALE = require "nadir", arg[1], arg[2]
        local settings = { label = arg[1], shift = 1 }
        local function task(x) return io.write(".") and nd.sum { x * SCALE, settings.shift } end
        io.write(nd.map(task, { 1, 2 }, { checkpoint = "saved", workers = 1, quiet = true })[2] // 1 | 0)]]
    )
    lu.assertEquals(
        { folder:run("script.lua a 1"), folder:run("script.lua b 1"), (folder:run("script.lua b 2")) },
        { "..3", "3", "..5" }
    )
end

function TestCheckpoints.test_a_kill_or_a_second_run_loses_nothing()
    local folder <close> = t.folder()
    folder:write(
        "script.lua",
        [[local values = require("nadir").map(function(x)
            local role = os.getenv("ROLE")
            if role == "second" then os.exit(1) end
            if role == "first" and x == 1 then os.execute("ROLE=second " .. arg[-1] .. " script.lua") end
            if role == "first" and x == 15 then os.execute("kill -KILL $PPID") end
            io.write(".")
            return x
        end, require("nadir").linspace(1, 20, 20), { checkpoint = "saved", workers = 1 })
        io.write(values[14])]]
    )
    lu.assertEquals(select(2, folder:run("script.lua", "ROLE=first")), 137)
    lu.assertEquals(folder:run("script.lua"), ("."):rep(3 + 6) .. "14", "three are checked, since ROLE has changed")
end

function TestCheckpoints.test_tasks_that_run_commands()
    local folder <close> = t.folder()
    local options = options_in(folder)
    local function unrepeatable()
        os.execute(("echo $$ >%s/scratch"):format(folder.path))
        return t.read(folder.path .. "/scratch")
    end
    lu.assertEquals(nd.map(unrepeatable, { 1, 2 }, options), nd.map(unrepeatable, { 1, 2 }, options))
    local function hidden() return io.popen(("cd %s; cat data"):format(folder.path)):read("n") end
    for value = 1, 2 do
        folder:write("data", tostring(value))
        lu.assertEquals(nd.map(hidden, { 1, 2 }, options), { value, value })
    end
end

function TestCheckpoints.test_other_files_are_refused_and_left_whole()
    local folder <close> = t.folder()
    for content, reason in pairs { ["my notes"] = "some other kind of file", ["nadir checkpoint 3\n"] = "version 3" } do
        refuses(reason, nd.map, math.sin, { 1 }, { checkpoint = folder:write("other", content) })
        lu.assertEquals(t.read(folder.path .. "/other"), content)
    end
    refuses("plain file", nd.map, math.sin, { 1 }, { checkpoint = "/dev/zero" })
end

local function square(v) return v * v end

function TestCheckpoints.test_both_formats_open_even_with_a_torn_line()
    for format = 1, 2 do
        local folder <close> = t.folder()
        local path = folder:write("saved", t.read(t.root .. "tests/formats/checkpoint-" .. format):sub(1, -3))
        for _ = 1, 2 do
            lu.assertEquals(nd.map(square, { 1, 2, 3 }, { checkpoint = path }), { 1, 4, 9 })
            lu.assertEquals(count_lines(path), 3 + format)
        end
    end
end

function TestCheckpoints.test_format_1_allows_other_last_bits_but_no_other_problem()
    local folder <close> = t.folder()
    local content = t.read(t.root .. "tests/formats/checkpoint-1")
    local options = { checkpoint = folder:write("saved", content) }
    refuses("another problem", nd.map, square, { 1, 2, -3 }, options)
    refuses("another problem", nd.map, function(v) return v == 2 and 5 or v * v end, { 1, 2, 3 }, options)
    lu.assertEquals(t.read(options.checkpoint), content)
    close(nd.map(function(v) return v * v + 1e-12 end, { 1, 2, 3 }, options), { 1, 4, 9 }, 1e-11)
    options = { ranges = { -3, 3 }, starts = 6 }
    options.checkpoint = folder:write("starts", t.read(t.root .. "tests/formats/checkpoint-1-multistart"))
    refuses("another problem", nd.multistart, function(x) return (x ^ 2 - 1) ^ 2 + 1 end, 0.5, options)
    refuses("another problem", nd.multistart, function(x) return (x ^ 2 - 1) ^ 2 end, 0.6, options)
    local search = nd.multistart(function(x) return (x ^ 2 - 1) ^ 2 end, 0.5, options)
    lu.assertEquals({ #search.optima, search.runs[3].evaluations, count_lines(options.checkpoint) }, { 2, 24, 7 })
end
