---`nadir test`: finds LuaUnit suites and runs them as one.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local terminal = require "nadir.terminal"

local USAGE = [=[
usage: nadir test [paths] [names] [options]

Runs the LuaUnit tests in each file given, and in every test_*.lua under each folder (by default, the current one).
A name such as TestFit or TestFit.test_slope runs only that.

  -p, --pattern PATTERN  run only the tests whose names match this Lua pattern
  -x, --exclude PATTERN  leave out those that match
  -o, --output FORMAT    text, tap or junit
  -n, --name NAME        with junit, write NAME.xml (default: junit.xml)
  -v, --verbose          list each test
  -f, --failure          stop at the first failure
  -s, --shuffle          run in a random order
  -r, --repeat N         run each test N times
  --update               write baselines instead of comparing with them
]=]

local TAKES_VALUE = {
    ["-p"] = true,
    ["--pattern"] = true,
    ["-x"] = true,
    ["--exclude"] = true,
    ["-o"] = true,
    ["--output"] = true,
    ["-n"] = true,
    ["--name"] = true,
    ["-r"] = true,
    ["--repeat"] = true,
}
local SKIPPED_FOLDERS = { ["build/"] = true, ["node_modules/"] = true, ["lua_modules/"] = true }

local function find_files(folder, found)
    local names = core.list_folder(folder) or {}
    table.sort(names)
    for _, name in ipairs(names) do
        local path = (folder == "." and "" or folder:gsub("/*$", "/", 1)) .. name
        if name:find("^[^.].*/$") and not SKIPPED_FOLDERS[name] then find_files(path, found) end
        if name:find("^test_.*%.lua$") then found[#found + 1] = path end
    end
end

local function parse(words)
    local plan, at = { files = {}, flags = {} }, 1
    while words[at] do
        local word = words[at]
        local file <close> = io.open(word)
        if word == "--update" then
            plan.update = true
        elseif word:find("^%-") then
            table.move(words, at, TAKES_VALUE[word] and at + 1 or at, #plan.flags + 1, plan.flags)
            at = at + (TAKES_VALUE[word] and 1 or 0)
        elseif core.list_folder(word) then
            find_files(word, plan.files)
        elseif file then
            plan.files[#plan.files + 1] = word
        elseif word:lower():find("^test[%w_.]*$") and not word:find("%.lua$") and word ~= "tests" then
            table.move({ "-p", "^" .. word:gsub("%.", "%%.") .. "%f[%s.\0]" }, 1, 2, #plan.flags + 1, plan.flags)
        else
            error(("there is no file or folder %s"):format(word), 0)
        end
        plan.has_paths, at = plan.has_paths or file ~= nil, at + 1
    end
    if not plan.has_paths then find_files(".", plan.files) end
    return plan
end

local function is_test(name, value)
    return type(name) == "string"
        and name:lower():find("^test")
        and (type(value) == "function" or type(value) == "table")
end

---A file's tests are the globals that it defines, or the table that it returns. It may end by running LuaUnit itself.
local function load_suites(luaunit, path, suites)
    local class, exit, tests, ran = luaunit.LuaUnit, os.exit, {}, false
    local run, run_suite = class.run, class.runSuite
    class.run = function()
        ran = true
        return 0
    end
    class.runSuite = class.run
    rawset(os, "exit", function()
        if not ran then error("os.exit was called while the file was loading", 2) end
    end)
    -- Test names stay within their file, so that two files may use the same one.
    local scope = setmetatable(tests, {
        __index = _G,
        __newindex = function(_, name, value) rawset(is_test(name, value) and tests or _G, name, value) end,
    })
    local loaded, returned = loadfile(path, "t", scope)
    if loaded then
        loaded, returned = terminal.call(loaded)
    end
    class.run, class.runSuite = run, run_suite
    rawset(os, "exit", exit)
    for name, value in pairs(_G) do
        if is_test(name, value) then
            tests[name], _G[name] = value, nil
        end
    end
    local stem = path:match("([^/]*)%.lua$") or path
    for name, value in pairs(loaded and type(returned) == "table" and returned or {}) do
        if is_test(name, value) and type(value) == "table" then tests[name] = value end
        if is_test(name, value) and type(value) == "function" and not next(tests) then tests[stem] = returned end
    end
    if not loaded then
        tests = { ["test_loading_" .. stem] = function() error(errors.users_traceback(tostring(returned)), 0) end }
    end
    for _, name in ipairs(errors.sorted_keys(tests)) do
        local unique = suites[name] and ("%s_%d"):format(name, #suites + 1) or name:gsub("%.", "_")
        suites[#suites + 1], suites[name] = { unique, tests[name] }, true
    end
end

local function run_suites(luaunit, suites, flags)
    local runner = luaunit.LuaUnit.new()
    runner:initFromArguments(table.unpack(flags))
    -- After --failure or --error, LuaUnit would leave with a status of its own and no closing line.
    local exit = luaunit.oldOsExit
    luaunit.oldOsExit = function(...) return runner.result.aborted or exit(...) end
    runner:registerSuite()
    local finished, problem =
        terminal.call(runner.internalRunSuiteByInstances, runner, table.move(suites, 1, #suites, 1, {}))
    luaunit.oldOsExit = exit
    if not runner.result.aborted then runner:unregisterSuite() end
    if not finished then error(problem, 0) end
    return runner.result
end

local function run(words)
    _G.arg = { [-1] = words[-1], [0] = "nadir test" }
    local plan, luaunit, suites, on_path = parse(words), require "luaunit", {}, {}
    local options = luaunit.LuaUnit.parseCmdLine(plan.flags)
    if options.output and options.output:lower() == "junit" and not options.fname then
        table.move({ "-n", "junit" }, 1, 2, #plan.flags + 1, plan.flags)
    end
    require("nadir.tools.testing").updating = plan.update or false
    for _, path in ipairs(plan.files) do
        local folder = path:match("^(.*/)") or "./"
        package.path, on_path[folder] =
            on_path[folder] and package.path or folder .. "?.lua;" .. folder .. "?/init.lua;" .. package.path, true
        load_suites(luaunit, path, suites)
    end
    local result = run_suites(luaunit, suites, plan.flags)
    local passed, failed, skipped = result.successCount, result.notSuccessCount, result.skippedCount
    if passed + failed == 0 then
        io.stderr:write("nadir test: no test ran; files are named test_*.lua, and tests begin with Test or test\n")
    end
    print(("%d passed, %d failed%s"):format(passed, failed, skipped > 0 and (", %d skipped"):format(skipped) or ""))
    return passed > 0 and failed == 0
end

---@param words string[] the arguments after "test", and the program at -1
---@return integer status
return function(words)
    for _, word in ipairs(words) do
        if word == "-h" or word == "--help" then return io.stdout:write(USAGE) and 0 or 1 end
    end
    local finished, outcome = pcall(run, words)
    if not finished then
        io.stderr:write("nadir test: ", (tostring(outcome):gsub("^[^ ]*luaunit.lua:%d+: ", "")), "\n")
    end
    return finished and outcome and 0 or 1
end
