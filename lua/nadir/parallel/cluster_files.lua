---Makes the ranks of an MPI job see files as one process would. Outside jobs only rank 0 writes, and not before the
---others have read what was there; they read only what it has finished.
local files = require "nadir.base.files"
local ranks = require "nadir.parallel.ranks"

local M = {}

local open = io.open

---Each file that the script has opened for writing. On rank 0: its mode. Elsewhere the script holds a sink, and this is
---the true file, for the tasks.
---@type table<file*, any>
local writers = setmetatable({}, { __mode = "k" })

local function step_of(name, path) return name .. " " .. tostring(path) end

---The function on every rank, once all are ready.
---@param step? string by default, reading the path that it is given
local function together(f, step)
    return function(...)
        if not ranks.in_job then ranks.meet(step or step_of("read", (...))) end
        return f(...)
    end
end

---The function on rank 0, with its results on every rank.
---@param otherwise function for a rank that comes here alone
local function once(name, f, otherwise)
    return function(...)
        if ranks.in_job then return f(...) end
        local arguments = table.pack(...)
        local outcome = ranks.meet(
            step_of(name, (...)),
            function() return table.pack(pcall(f, table.unpack(arguments, 1, arguments.n))) end
        )
        if not outcome then return otherwise() end
        if not outcome[1] then error(outcome[2], 2) end
        return table.unpack(outcome, 2, outcome.n)
    end
end

local function pretend() return true end

---A file for a rank that must not write: a sink, or a private copy where the script may read it too.
local function stand_in(path, mode)
    if not mode:find("+", 1, true) then
        local sink = assert(open("/dev/null", "w"))
        writers[sink] = open(path, "a")
        return sink
    end
    local copy, original <close> = assert(io.tmpfile()), open(path, "rb")
    copy:write(original and original:read("a") or ""):seek("set")
    ranks.mpi.append(copy, mode:find("^a") ~= nil)
    return copy
end

local function open_to_write(path, mode)
    local file
    local opened = ranks.meet(step_of("write", path), function()
        local outcome = table.pack(open(path, mode))
        file, outcome[1] = outcome[1], outcome[1] ~= nil
        return outcome
    end)
    if not opened then return open("/dev/null", mode) end
    if not opened[1] then return nil, opened[2], opened[3] end
    if file and not mode:find("+", 1, true) then writers[file] = mode end
    file = file or stand_in(path, mode)
    ranks.meet(step_of("opened", path))
    return file
end

function M.install()
    local open_to_read, output = together(open), io.output
    local input_by_path, input = together(io.input), io.input
    rawset(io, "open", function(path, mode)
        local writes = type(path) == "string" and type(mode) == "string" and mode ~= "r" and mode ~= "rb"
        return (writes and not ranks.in_job and mode:find("^[rwa]%+?b*$") and open_to_write or open_to_read)(
            path,
            mode
        )
    end)
    rawset(io, "output", function(file)
        if ranks.in_job or type(file) ~= "string" then return output(file) end
        return output(assert(open_to_write(file, "w")))
    end)
    rawset(io, "lines", together(io.lines))
    rawset(io, "input", function(file) return (type(file) == "string" and input_by_path or input)(file) end)
    rawset(_G, "dofile", together(dofile))
    rawset(_G, "loadfile", together(loadfile))
    rawset(io, "popen", together(io.popen, ranks.COMMAND))
    rawset(os, "execute", together(os.execute, ranks.COMMAND))
    rawset(os, "remove", once("remove", os.remove, pretend))
    rawset(os, "rename", once("rename", os.rename, pretend))
    rawset(os, "tmpname", once("tmpname", os.tmpname, os.tmpname))
    files.replace = once("replace", files.replace, pretend)
end

---Until the result closes, what the tasks of any rank write to the script's open files is added at their ends.
---@return table to be closed
function M.share_writers()
    local mpi, shared = ranks.mpi, {}
    for file, detail in pairs(writers) do
        if io.type(file) == "file" and mpi.rank > 0 then
            shared[file] = detail
            mpi.redirect(file, detail)
        elseif io.type(file) == "file" and detail:find("^w") then
            local position = file:seek()
            shared[file] = position and position < file:seek("end") and position or false
            mpi.append(file, true)
        end
    end
    local function restore()
        local sink <close> = assert(open("/dev/null", "w"))
        for file, position in pairs(shared) do
            if io.type(file) == "file" and mpi.rank > 0 then
                mpi.redirect(file, sink)
            elseif io.type(file) == "file" then
                mpi.append(file, false)
                file:seek(position and "set" or "end", position or 0)
            end
        end
    end
    return setmetatable({}, { __close = restore })
end

return M
