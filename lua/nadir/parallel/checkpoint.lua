---Finished tasks in a file that only grows: a header line, then one line for each task with a checksum.
---A line is handed to the system whole before the next task is counted, so a kill loses at most a torn last line.
local core = require "nadir.core"
local errors = require "nadir.errors"
local files = require "nadir.files"
local json = require "nadir.json"
local schedules = require "nadir.parallel.schedule"

local FORMAT, VERSION, SPOT_CHECKS = "nadir checkpoint", 1, 3

---@class nadir.Checkpoint
---@field answers table<integer, string>
---@field file file*
---@field job nadir.Job
local Checkpoint = {}
Checkpoint.__index = Checkpoint

local function hex_hash(bytes) return ("%016x"):format(core.hash(bytes)) end

---A hash of a value and all that it reaches: a function's code, its upvalues, and the script's own globals.
local function fingerprint(value, seen, depth)
    local kind = core.kind(value)
    if kind == "vector" or kind == "matrix" then return hex_hash(core.bytes(value)) .. value.rows end
    if kind == "sparse" then return fingerprint({ core.sparse_triples(value) }, seen, depth) end
    if kind == "number" or kind == "string" or kind == "boolean" then return ("%q"):format(core.peek(value)) end
    if kind ~= "table" and kind ~= "function" or depth > 40 then return kind end
    if seen[value] then return seen[value] end
    seen[value] = kind
    local parts = {}
    if kind == "table" then
        for key, entry in next, value do
            parts[#parts + 1] = fingerprint(key, seen, depth + 1) .. "=" .. fingerprint(entry, seen, depth + 1)
        end
        table.sort(parts)
    elseif debug.getinfo(value, "S").what ~= "C" then
        parts[1] = string.dump(value, true)
        for k = 1, debug.getinfo(value, "u").nups do
            parts[k + 1] = fingerprint(select(2, debug.getupvalue(value, k)), seen, depth + 1)
        end
    end
    seen[value] = hex_hash(table.concat(parts, "\0"))
    return seen[value]
end

local function hash_of(value)
    local seen = { [package.loaded] = "modules", [arg or package] = "arg" }
    for name, module in pairs(package.loaded) do
        if module ~= _G and (name:find("^nadir") or rawget(_G, name) == module) then seen[module] = name end
    end
    return fingerprint(value, seen, 0)
end

local function refuse(job, reason)
    errors.fail("%s: the checkpoint %s %s; delete it, or give another path", job.who, job.checkpoint, reason)
end

local function read_answers(job, content)
    local answers = {}
    for checksum, line in content:gmatch("\n(%x+) ([^\n]*)") do
        local index, answer = line:match("^(%d+) (%+.*)")
        index = index and hex_hash(line) == checksum and math.tointeger(tonumber(index))
        if index and index >= 1 and index <= job.count then answers[index] = answer end
    end
    return answers
end

---An edited script may still be the same problem, which a few finished tasks can show.
local function repeats_answers(job, answers)
    local indices = errors.sorted_keys(answers)
    local count = math.min(SPOT_CHECKS, #indices)
    for k = 0, count - 1 do
        local index = indices[#indices - k * (#indices - 1) // math.max(count - 1, 1)]
        if schedules.perform(job, index) ~= answers[index] then return false end
    end
    return #indices > 0
end

local function resume(job, content, identity, code)
    local version, its_identity, its_code = content:match("^" .. FORMAT .. " (%d+) (%x+) (%x+)\n")
    if not version then refuse(job, "is some other kind of file") end
    if tonumber(version) ~= VERSION then
        refuse(job, ("has format version %s, and this nadir reads version %d"):format(version, VERSION))
    end
    local answers = read_answers(job, content)
    if its_identity ~= identity or its_code ~= code and next(answers) and not repeats_answers(job, answers) then
        refuse(job, "belongs to another problem, other data or another seed")
    end
    return answers
end

---@param index integer
---@param answer string
function Checkpoint:add(index, answer)
    local line = ("%d %s"):format(index, answer)
    local written, problem = self.file:write(hex_hash(line), " ", line, "\n")
    if written then
        written, problem = self.file:flush()
    end
    if not written then
        errors.fail("%s: cannot write the checkpoint %s: %s", self.job.who, self.job.checkpoint, problem)
    end
end

function Checkpoint:__close() self.file:close() end

---@param job nadir.Job
---@return nadir.Checkpoint
return function(job)
    local path = job.checkpoint --[[@as string]]
    local identity = hex_hash(json.pack { job.who, job.seed, job.count, hash_of(job.identity) })
    local code = hex_hash(hash_of(job.code))
    local existing <close> = io.open(path, "rb")
    local content = existing and files.read(job.who, path) or ""
    local answers = content ~= "" and resume(job, content, identity, code) or {}
    local written, problem = true, nil
    if not next(answers) then
        written, problem = core.replace_file(path, ("%s %d %s %s\n"):format(FORMAT, VERSION, identity, code))
    end
    local file
    if written then
        file, problem = io.open(path, "ab")
    end
    if not file then return errors.fail("%s: cannot write the checkpoint %s", job.who, problem) end
    if next(answers) and content:sub(-1) ~= "\n" then file:write("\n") end
    return setmetatable({ answers = answers, file = file, job = job }, Checkpoint)
end
