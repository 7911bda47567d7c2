-- What the benchmarks share: clocks, tables, and the programs that nadir is measured against.
local core = require "nadir.core"
local nd = require "nadir"
local text = require "nadir.base.text"

local M = { program = core.program() }

--- The command's output, or nil where it fails.
function M.shell(command, ...)
    local pipe = assert(io.popen(command:format(...) .. " 2>/dev/null"))
    local output = pipe:read("a")
    return pipe:close() and output or nil
end

--- Makes the scratch folder, which lasts until the returned value is closed.
function M.open(folder)
    M.folder, M.scratch = folder, M.shell("mktemp -d"):gsub("\n", "")
    return setmetatable({}, { __close = function() M.shell("rm -rf %s", M.scratch) end })
end

--- The least time of several calls, and the last call's result.
function M.best(times, f, ...)
    local least, result = math.huge, nil
    for _ = 1, times do
        local began = nd.clock()
        result = f(...)
        least = math.min(least, nd.clock() - began)
    end
    return least, result
end

--- The numbers that a command prints; none, with a notice, where it cannot run.
function M.numbers(what, command, ...)
    local output, numbers = M.shell(command, ...), {}
    if not output then print(("skipped: %s is not available"):format(what)) end
    for word in (output or ""):gmatch("%S+") do
        numbers[#numbers + 1] = tonumber(word)
    end
    return table.unpack(numbers)
end

function M.python(what, script, arguments)
    local python = os.getenv("NADIR_PYTHON") or "python3"
    return M.numbers(what, "%s %s/peers/%s %s %s", python, M.folder, script, M.scratch, arguments or "")
end

--- Compiles a peer as its user would, for this very machine, and returns its path.
function M.compile(name, flags)
    M.shell("cc -O2 -march=native %s/peers/%s.c -o %s/%s %s -lm", M.folder, name, M.scratch, name, flags)
    return M.scratch .. "/" .. name
end

--- Stores arrays for a peer, each as raw doubles down its columns.
function M.export(arrays)
    for name, array in pairs(arrays) do
        local file <close> = assert(io.open(M.scratch .. "/" .. name, "wb"))
        file:write(core.bytes(array))
    end
end

--- Runs Lua code in a process of its own, whose memory is then its own too, and gives the numbers that it prints.
function M.alone(code, ...)
    local file = assert(io.open(M.scratch .. "/alone.lua", "w"))
    file:write(
        ("package.path = %q nd, bench = require 'nadir', require 'bench' "):format(package.path),
        code:format(...)
    )
    file:close()
    return M.numbers("the memory for this", "%s %s/alone.lua", M.program, M.scratch)
end

--- The most bytes that this process has held, since the last call with `reset`.
function M.peak_memory(reset)
    if reset then assert(io.open("/proc/self/clear_refs", "w")):write("5"):close() end
    local file <close> = assert(io.open("/proc/self/status"))
    return 1024 * tonumber(file:read("a"):match("VmHWM:%s*(%d+)"))
end

function M.time(seconds)
    if not seconds then return "-" end
    local unit = seconds < 1e-3 and { 1e6, "µs" } or seconds < 1 and { 1e3, "ms" } or { 1, "s" }
    return ("%s %s"):format(text.number(seconds * unit[1], 3), unit[2])
end

function M.ratio(theirs, ours) return theirs and ours and ("%.2fx"):format(theirs / ours) or "-" end

function M.table(title, rows)
    for _, row in ipairs(rows) do
        for j, cell in ipairs(row) do
            row[j] = tostring(cell)
        end
    end
    print(("\n%s\n%s"):format(title, text.table(rows)))
end

return M
