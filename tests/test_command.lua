-- The program as its users meet it: scripts, the REPL on a real pseudo-terminal, and `nadir test`.
local lu, nd, t = require "luaunit", require "nadir", require "support"

TestCommand = {}

function TestCommand.test_runs_scripts_as_lua_does()
    local folder <close> = t.folder()
    folder:write("show.lua", "#!/usr/bin/env nadir\nlocal kept = 7 print(arg[0], arg[-1], ...)")
    folder:write("twice.lua", "return 2")
    lu.assertEquals(
        { folder:run("-e 'x = 1' -l n=twice -e 'print(x + n)' -- show.lua -a b") },
        { "3\nshow.lua\t--\t-a\tb\n", 0 }
    )
    lu.assertEquals(folder:run("- a", "echo 'print(...)' |"), "a\n")
    lu.assertEquals(folder:run("", "echo 'print(1)' |"), "1\n")
    lu.assertEquals(folder:run("-i show.lua", "echo 'kept + 1' |"), "show.lua\t-i\n8\n")
    lu.assertEquals({ folder:run("-e 'os.exit(3)'") }, { "", 3 })
    lu.assertEquals(folder:run("--version"), ("nadir %s (Lua 5.4)\n"):format(nd.version))
    lu.assertStrContains(folder:run("--help"), "usage: nadir")
    for arguments, message in pairs {
        ["-e 'error(\"no\")'"] = "(command line):1: no\nstack traceback",
        ["-e 'error({})'"] = "table value",
        ["absent.lua"] = "cannot open absent.lua",
        ["-z"] = "unrecognized option",
        ["-e 'x ='"] = "unexpected symbol",
    } do
        local output, status = folder:run(arguments)
        lu.assertStrContains(output, message)
        lu.assertEquals(status, 1)
    end
end

function TestCommand.test_warnings_show_while_they_are_on()
    local folder <close> = t.folder()
    folder:write("w.lua", 'warn("a", "b") warn("@off") warn("c") warn("@on") warn("@other") warn("@off", "d")')
    lu.assertEquals(folder:run("w.lua"), "Lua warning: @offd\n")
    lu.assertEquals(folder:run("-W w.lua"), "Lua warning: ab\nLua warning: @offd\n")
end

function TestCommand.test_lost_output_fails_the_run()
    local folder <close> = t.folder()
    for arguments, expected in pairs {
        ["-e 'print(1)' >/dev/full"] = 1,
        ["-e 'io.write(1) os.exit(0)' >/dev/full"] = 1,
        ["-e 'io.write(1) os.exit(true, true)' >/dev/full"] = 1,
        ["-e 'print(1) os.exit(3)' >/dev/full"] = 3,
        ["--help >/dev/full"] = 1,
        ['-e \'file = io.open("/dev/full", "w"):write(1)\''] = 1,
        ['-e \'file = io.open("kept", "w"):write(1) print(2)\' >&-'] = 1,
    } do
        local output, status = folder:run(arguments)
        lu.assertStrContains(output, "could not be written")
        lu.assertEquals(status, expected, arguments)
    end
    lu.assertEquals(t.read(folder.path .. "/kept"), "1")
    lu.assertEquals({ folder:run("-e 'x = 1' >&-") }, { "", 0 })
end

function TestCommand.test_a_limit_on_memory_gives_the_answer_or_says_so()
    lu.skipIf(t.program:find("sanitize"), "the sanitizers need unlimited address space")
    local product =
        [[local A = nd.ones(4000, 100) print(nd.sum(nd.dot(A, nd.linear_solve(nd.identity(100), nd.ones(100, 100)))))]]
    local function within(limit) return t.script(product, ("ulimit %s; timeout -s KILL 20"):format(limit)) end
    for _, limit in ipairs { "-v 300000", "-v 400000", "-v 4000000", "-d 200000" } do
        lu.assertEquals({ within(limit) }, { "40000000.0\n", 0 }, limit)
    end
    local output, status = within("-d 100000")
    lu.assertStrContains(output, "not enough memory")
    lu.assertEquals(status, 1)
    local cores = 'print((require("nadir.core").hardware()))'
    lu.assertEquals(t.script(cores, "ulimit -v 1000000000;"), t.script(cores))
end

TestRepl = {}

--- Types each step's text once the screen shows that step's cue, and returns all that the terminal showed.
local function converse(folder, steps, variables, command)
    t.needs("script")
    local screen = folder.path .. "/screen"
    os.remove(screen)
    local keyboard = assert(
        io.popen(
            ("cd %s && env -u NO_COLOR HOME=. TERM=xterm SHELL=/bin/sh %s timeout 90 script -qfec %s screen \z
                >/dev/null"):format(
                folder.path,
                variables or "",
                t.quote("stty cols 60; exec " .. (command or t.quote(t.program)))
            ),
            "w"
        )
    )
    local seen = 1
    for _, step in ipairs(steps) do
        local deadline, found = nd.clock() + 30, nil
        while not found and nd.clock() < deadline do
            t.shell("sleep 0.02")
            found = select(2, (select(2, pcall(t.read, screen))):find(step[1], seen))
        end
        seen = (found or lu.fail(("never saw %q in:\n%s"):format(step[1], t.read(screen)))) + 1
        keyboard:write(step[2]):flush()
    end
    keyboard:close()
    return t.read(screen)
end

local PROMPT = "nadir> "

local function after(text) return text .. ".*" .. PROMPT end

function TestRepl.test_a_working_day()
    local folder <close> = t.folder()
    folder:write("d.csv", "height,weight\n1,2\n2,5\n")
    local screen = converse(folder, {
        { PROMPT, "local n = 20 function more() n = n + 1 end\r" },
        { PROMPT, "more() d = nd.read_csv('d.csv')\r" },
        { PROMPT, "n * 2\r" },
        { after("42"), "_ + d.wei\t[2]\r" },
        { after("47"), "r = nd.minim\t(function(x)\r" },
        { "%.%.%. ", "return nd.cosh(x - n) end, 0)\r" },
        { PROMPT, "r:crossch\t()\r" },
        { after("GSL: agrees"), "help(nd.mle)\r" },
        { after("max_iterations"), "nd.ones(2, 12) * 1e6\r" },
        { after("1e%+06  %.%.%."), "print('go' .. 1) while true do pcall(error) end\r" },
        { "go1", "\3" },
        { after("interrupted"), "half typed" },
        { "half typed", "\3" },
        { PROMPT, "r\r" },
        { after("converged"), "n + 100\r" },
        { after("121"), "\4" },
    })
    lu.assertStrContains(screen, "\27[32mconverged")
    screen = converse(
        folder,
        { { PROMPT, "\27[A" }, { "n %+ 100", "\21nd.minimize(nd.cosh, 1)\r" }, { after("converged"), "\4" } },
        "NO_COLOR=1"
    )
    lu.assertNil(screen:find("\27%[[%d;]*m"))
end

function TestRepl.test_up_recalls_a_whole_entry_in_this_run_and_the_next()
    local folder <close> = t.folder()
    folder:write(".nadir_history", "'from' .. 'before'\n")
    converse(folder, {
        { PROMPT, "for i = 6, 6 do\r" },
        { "%.%.%. ", "  print(i * 7 .. [[\r" },
        { "%.%.%. ", "\r" },
        { "%.%.%. ", "!]]) end\r" },
        { after("42\r\n!"), "\27[A\r" },
        { after("42\r\n!"), "\4" },
    })
    converse(folder, {
        { PROMPT, "\27[A\r" },
        { after("42\r\n!"), ("\27[A"):rep(4) .. "\r" },
        { after("frombefore"), "\4" },
    })
end

function TestRepl.test_tab_completes_files_in_strings()
    local folder <close> = t.folder()
    t.shell("mkdir " .. t.quote(folder.path .. "/run-1"))
    folder:write("run-1/Ann's data.csv", "height\n41\n")
    converse(folder, {
        { PROMPT, "nd.read_csv('ru\tA\t').height[1] + #\"'\" * math.floo\t(1)\r" },
        { after("42"), 'nd.read_csv("run-1/Ann\'s d\t").height[1] + 2\r' },
        { after("43"), "\4" },
    })
end

function TestRepl.test_a_misspelt_field_gets_its_near_names()
    local folder <close> = t.folder()
    local FIT = "fits = { nd.minimize(function(p) return p.mu ^ 2 + (p.sigma - 1) ^ 2 end, { mu = 1, sigma = 2 }) }"
    local HINT = "`fits[1].x` has no `sgima`; did you mean `sigma`?"
    for _, use in ipairs { "2 * %s", "nd.ones(2) * %s", "math.sqrt(%s)", "fits.other or %s < 1" } do
        local code = ("local nd = require 'nadir' local %s\nprint(%s)"):format(FIT, use:format("fits[1].x.sgima"))
        lu.assertStrContains(t.script(code), HINT)
    end
    lu.assertNotStrContains(t.script("local t = { sigma = 1 } t.sgima = t.sigm or math.sqrt(nil)"), "did you mean")
    local screen = converse(
        folder,
        { { PROMPT, FIT .. "\r" }, { PROMPT, "nd.exp(fits[1].x.sgima)\r" }, { after("nil"), "\4" } }
    )
    lu.assertStrContains(screen, HINT)
end

function TestRepl.test_a_long_solve_shows_progress_and_yields_to_ctrl_c()
    local folder <close> = t.folder()
    local slow = [[r = nd.minimize(function(x) return x ^ 2 end, 1, { method = "gradient-descent", ]]
        .. "learning_rate = 1e-9, max_iterations = 1e9, keep_path = false, "
        .. "callback = function() local from = nd.clock() repeat until nd.clock() > from + 1e-3 end"
    converse(folder, {
        { PROMPT, slow .. " })\r" },
        { "nd.minimize: iteration %d+, value", "\3" },
        { after("Ctrl%-C"), "r.status:upper()\r" },
        { after("INTERRUPTED"), "\4" },
    })
    lu.assertEquals(t.script(slow .. ", max_time = 1.3, quiet = true })"), "")
end

function TestRepl.test_ctrl_z_hands_the_terminal_over_and_takes_it_back()
    local folder <close> = t.folder()
    converse(folder, {
        { "shell> ", t.quote(t.program) .. "\r" },
        { PROMPT, "40 + nd.su" },
        { "nd%.su", "\26" },
        { "shell> ", "stty -a; stty sane; fg\r" },
        { " icanon .* echo .*" .. PROMPT .. ".*40 %+ nd%.su", "\t" },
        { "m", "{ 2 }\r" },
        { after("42"), "\4" },
        { "shell> ", "exit\r" },
    }, "PS1='shell> '", "sh -i")
end

function TestRepl.test_tables_print_as_values()
    local show = require "nadir.tools.repl.show"
    lu.assertEquals(
        show { 1, "a", b = { true }, ["c d"] = nd.ones(2) },
        '{ 1, "a", b = { true }, ["c d"] = [1, 1] }'
    )
    lu.assertEquals(show { { a = 1, b = 0.5 }, { a = 20, b = 2.0 } }, "    a    b\n1   1  0.5\n2  20    2")
end

TestRunner = {}

local function run_tests(files, arguments)
    local folder <close> = t.folder()
    for name, content in pairs(files) do
        folder:write(name, 'local lu, nd = require "luaunit", require "nadir" ' .. content)
    end
    local output, status = folder:run("test " .. (arguments or ""))
    return output:match("([^\n]*)\n$"), status, output, select(2, pcall(t.read, folder.path .. "/junit.xml"))
end

function TestRunner.test_counts_and_exit_status()
    local files = {
        ["test_a.lua"] = "TestSame = {} function TestSame.test_one() lu.assertNil(TestSame.other) end function \z
            TestSame.test_skip() lu.skip('no') end",
        ["test_b.lua"] = "TestSame = { other = 1 } function TestSame.test_two() lu.fail('wrong') end function \z
            testAlone() end os.exit(lu.LuaUnit.run())",
        ["test_c.lua"] = "return { test_returned = function() end }",
        ["helper.lua"] = "error('no test')",
    }
    for arguments, expected in pairs {
        [""] = { "3 passed, 1 failed, 1 skipped", 1 },
        ["-x two -x skip"] = { "3 passed, 0 failed", 0 },
        ["test_c.lua"] = { "1 passed, 0 failed", 0 },
        ["TestSame.test_one"] = { "1 passed, 0 failed", 0 },
        ["-p nothing"] = { "0 passed, 0 failed", 1 },
        ["test_b.lua -f"] = { "0 passed, 1 failed", 1 },
    } do
        lu.assertEquals({ table.unpack({ run_tests(files, arguments) }, 1, 2) }, expected, arguments)
    end
    lu.assertStrContains(select(3, run_tests(files, "-o tap")), "\nnot ok ")
    lu.assertStrContains(select(4, run_tests(files, "-o junit")), 'failures="1"')
    lu.assertEquals(
        select(
            2,
            run_tests {
                ["test_many.lua"] = "TestMany = {} for k = 1, 256 do TestMany['test_' .. k] = function() \z
                    lu.fail('no') end end",
            }
        ),
        1
    )
    lu.assertEquals(run_tests { ["test_broken.lua"] = "this is no Lua" }, "0 passed, 1 failed")
end

function TestRunner.test_only_update_writes_baselines()
    local folder <close> = t.folder()
    folder:write(
        "test_model.lua",
        [[local nd = require "nadir"
        function test_fit() nd.testing.assert_baseline("fit",
            nd.mle(function(p) return -(p.m - os.getenv("M")) ^ 2 end, { m = 0 })) end]]
    )
    lu.assertStrContains(folder:run("test", "M=1"), "there is no baseline")
    lu.assertEquals(t.shell("ls " .. folder.path), "test_model.lua\n")
    lu.assertEquals(select(2, folder:run("test --update", "M=1")), 0)
    lu.assertEquals(select(2, folder:run("test", "M=1.0000001")), 0)
    lu.assertStrContains(
        folder:run("test", "M=1.1"),
        "test_model.lua:2: baseline fit: x.m is 1.1, but 1 was expected"
    )
end

function TestRunner.test_tables_that_hold_themselves_are_compared_once()
    local function ring(value)
        local node = { value = value }
        node[1], node.next = node, { back = node }
        return node
    end
    t.close(ring(1), ring(1))
    t.refuses("value is 1, but 2 was expected", t.close, ring(1), ring(2))
    local doubled = { 1 }
    for _ = 1, 100 do
        doubled = { doubled, doubled }
    end
    t.close(doubled, doubled)
end

function TestRunner.test_assertions()
    local testing = nd.testing
    testing.assert_close(
        { a = nd.array { 1e-20, 1e20 }, b = 0 / 0 },
        { a = { 1.0000001e-20, 1.0000001e20 }, b = 0 / 0 }
    )
    t.refuses(
        "a[2] is 3e-20, but 2e-20 was expected",
        testing.assert_close,
        { a = nd.array { 1.1, 3e-20 } },
        { a = { 1, 2e-20 } }
    )
    t.refuses("has 1 entries", testing.assert_close, { 1 }, { 1, 2 })
    t.refuses("b is nil", testing.assert_close, { a = 1 }, { a = 1, b = 2 })
    t.refuses("is NaN", testing.assert_close, 0 / 0, 1)
    t.refuses(
        "not converged (diverged)",
        testing.assert_converged,
        nd.minimize(function(x) return x end, 0, t.quiet())
    )
    t.refuses("flipped", testing.assert_gradient, math.cos, math.sin, 1)
    t.refuses(
        "GSL found better",
        testing.assert_agrees_with_gsl,
        nd.minimize(t.rosenbrock, { -1.2, 1 }, t.quiet { max_iterations = 2 })
    )
end
