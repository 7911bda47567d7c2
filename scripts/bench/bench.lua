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

--- -B keeps Python's caches out of the source folder.
function M.python_command(script)
    return ("%s -B %s/peers/%s"):format(os.getenv("NADIR_PYTHON") or "python3", M.folder, script)
end

function M.python(what, script, arguments)
    return M.numbers(what, "%s %s %s", M.python_command(script), M.scratch, arguments or "")
end

--- Compiles a peer as its user would, for this very machine, and returns its path.
function M.compile(name, flags)
    M.shell("cc -O2 -march=native %s/peers/%s.c -o %s/%s %s -lm", M.folder, name, M.scratch, name, flags)
    return M.scratch .. "/" .. name
end

--- Brings a target of peers/Makefile up to date in a folder beside the program, and returns its path.
function M.make(target)
    local kept = M.program:gsub("[^/]*$", "bench", 1)
    M.shell('mkdir -p %s && make -C %s -f "$(realpath %s)/peers/Makefile" %s', kept, kept, M.folder, target)
    return kept .. "/" .. target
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
    local rounded = tonumber(("%.3g"):format(seconds))
    local unit = rounded < 1e-3 and { 1e6, "µs" } or rounded < 1 and { 1e3, "ms" } or { 1, "s" }
    return ("%s %s"):format(text.number(seconds * unit[1], 3), unit[2])
end

function M.ratio(theirs, ours) return theirs and ours and ("%.2fx"):format(theirs / ours) or "-" end

--- Prints Markdown, with the first row as the heading.
function M.table(title, rows)
    local widths, rule = {}, {}
    for j = 1, #rows[1] do
        widths[j] = #"---:"
        for _, row in ipairs(rows) do
            row[j] = tostring(row[j] or "")
            widths[j] = math.max(widths[j], text.width(row[j]))
        end
        rule[j] = ("-"):rep(widths[j] - 1) .. (j == 1 and "-" or ":")
    end
    table.insert(rows, 2, rule)
    print(("\n%s\n"):format(title))
    for _, row in ipairs(rows) do
        for j, cell in ipairs(row) do
            local padding = (" "):rep(widths[j] - text.width(cell))
            row[j] = j == 1 and cell .. padding or padding .. cell
        end
        print(("| %s |"):format(table.concat(row, " | ")))
    end
end

return M
