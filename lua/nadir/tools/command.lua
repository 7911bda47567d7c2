---The command line of the nadir program.
local misspelling = require "nadir.tools.misspelling"
local terminal = require "nadir.terminal"

local USAGE = [=[
usage: nadir [options] [script [arguments]]
       nadir test [paths] [options]

Runs Lua 5.4 with the nadir library built in. Without a script, starts the REPL.

  -e CODE        run CODE
  -i             start the REPL after the script
  -l NAME        require NAME into the global of that name (or -l GLOBAL=NAME)
  -W             turn Lua's warnings on
  -              read the script from standard input
  --             stop reading options
  -v, --version  print the version
  -h, --help     print this text; `nadir test --help` has the options for tests

NADIR_THREADS caps the threads and the worker processes.
]=]

local function complain(message)
    io.stdout:flush()
    io.stderr:write("nadir: ", message, "\n")
    return false
end

local function report(succeeded, message)
    return succeeded or complain(require("nadir.base.errors").users_traceback(message))
end

local function run(chunk, problem, ...)
    if not chunk then return complain(problem) end
    return report(terminal.call(chunk, ...))
end

---@return table|nil plan
---@return string|nil problem
local function parse(words)
    local plan, at = { steps = {} }, 1 ---@type table<string, any>, integer
    while words[at] and words[at]:find("^%-.") and words[at] ~= "--" do
        local word = words[at]
        local flag, operand = word:match("^%-([el])(.*)")
        if flag and operand == "" then
            at, operand = at + 1, words[at + 1]
        end
        if flag and not operand then return nil, ("'%s' needs an argument"):format(word) end
        local switch = ({
            ["-i"] = "interactive",
            ["-W"] = "warnings",
            ["-v"] = "version",
            ["--version"] = "version",
            ["-h"] = "help",
            ["--help"] = "help",
        })[word]
        if not flag and not switch then return nil, ("unrecognized option '%s'"):format(word) end
        plan.steps[#plan.steps + 1] = flag and { flag, operand }
        plan[switch or flag], at = true, at + 1
    end
    plan.literal = words[at] == "--"
    plan.script = words[at + (plan.literal and 1 or 0)] and at + (plan.literal and 1 or 0)
    return plan
end

local function run_step(flag, operand)
    if flag == "e" then
        misspelling.note_typed(operand, "=(command line)", _G)
        return run(load(operand, "=(command line)"))
    end
    local global, module = operand:match("^(.-)=(.*)")
    return run(function() _G[global or operand] = require(module or operand) end)
end

local function run_plan(plan, words)
    if plan.warnings then warn("@on") end
    for _, step in ipairs(plan.steps) do
        if not run_step(step[1], step[2]) then return false end
    end
    local interactive = plan.interactive
        or not (plan.script or plan.e or plan.version) and require("nadir.core").terminal(0)
    if plan.script or not (interactive or plan.e or plan.version) then
        local path = plan.script and (plan.literal or words[plan.script] ~= "-") and words[plan.script] or nil
        if interactive then
            if not require("nadir.tools.repl").run_file(path, table.unpack(arg)) then return false end
        else
            local chunk, problem = loadfile(path)
            return run(chunk, problem, table.unpack(arg, 1, plan.script and #arg or 0))
        end
    end
    if interactive then require("nadir.tools.repl").run() end
    return true
end

---@param words string[] the program's name at 0, and its arguments
---@return integer status
return function(words)
    local nd = require "nadir"
    if words[1] == "test" then
        return require("nadir.tools.runner")(table.move(words, 2, #words, 1, { [-1] = words[0] }))
    end
    local plan, problem = parse(words)
    if not plan then
        io.stderr:write("nadir: ", problem, "\n", USAGE)
        return 1
    end
    if plan.help then
        io.stdout:write(USAGE)
        return 0
    end
    if plan.version then print(("nadir %s (%s)"):format(nd.version, _VERSION)) end
    _G.arg = table.move(words, 0, #words, -(plan.script or 0), {})
    return run_plan(plan, words) and 0 or 1
end
