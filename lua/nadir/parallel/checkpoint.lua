---Finished tasks in a file that only grows: a header line, then for each task a line with a checksum, its fingerprint
---and its answer. Each line is appended in one write, so runs may share the file, and a kill tears at most one line.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"
local hex = require("nadir.parallel.fingerprint").hex
local json = require "nadir.result.json"
local recheck = require "nadir.parallel.recheck"
local text = require "nadir.base.text"

local FORMAT, VERSION = "nadir checkpoint", 2
local HEADER = ("%s %d\n"):format(FORMAT, VERSION)

---@class nadir.Checkpoint
---@field answers table<integer, string>
---@field keys string[]
---@field file file*
---@field job nadir.Job
local Checkpoint = {}
Checkpoint.__index = Checkpoint

local function refuse(job, reason)
    return errors.fail("%s: the checkpoint %s %s; delete it, or give another path", job.who, job.checkpoint, reason)
end

local function check_written(job, written, problem)
    return written or errors.fail("%s: cannot write the checkpoint %s: %s", job.who, job.checkpoint, problem)
end

local function line_for(key, answer)
    local line = key .. " " .. answer
    return ("%s %s\n"):format(hex(line), line)
end

---@return table<string, string[]> the answers under each key, oldest first
local function read_lines(content)
    local stored = {}
    for checksum, line in content:gmatch("\n(%x+) ([^\n]*[^\n ])") do
        local key, answer = line:match("^(%x+) (%+.*)")
        if key and hex(line) == checksum then
            stored[key] = stored[key] or {}
            table.insert(stored[key], answer)
        end
    end
    return stored
end

---Of a task's stored answers, the newest that is current; or else the newest in doubt, with the doubt.
---@param inputs nadir.Inputs
local function choose(candidates, inputs)
    local chosen, its_doubt
    for k = #candidates, 1, -1 do
        local is_stale, doubt = inputs:judge(json.from_json(candidates[k]:match("\t(.*)") or "{}"))
        if not is_stale and not doubt then return candidates[k] end
        if not is_stale and not chosen then
            chosen, its_doubt = candidates[k], doubt
        end
    end
    return chosen, its_doubt
end

---The stored answers that a fresh run would give too.
---@param runner nadir.Runner
local function resume(runner, keys, stored)
    local job, answers, doubted, found = runner.job, {}, {}, 0
    for index, key in ipairs(keys) do
        local answer, doubt = choose(stored[key] or {}, assert(runner.inputs))
        answers[index], found = answer, found + (stored[key] and 1 or 0)
        if doubt then
            doubted[doubt] = doubted[doubt] or {}
            table.insert(doubted[doubt], index)
        end
    end
    for _, doubt in ipairs(errors.sorted_keys(doubted)) do
        for _, index in ipairs(recheck(runner, answers, doubted[doubt], doubt) and {} or doubted[doubt]) do
            answers[index] = nil
        end
    end
    local dropped = found - #errors.sorted_keys(answers)
    local reason = dropped > 0 and ("the inputs of %s have changed"):format(text.count(dropped, "finished task"))
        or found == 0 and next(stored) and "its answers are for other code, data or settings"
    if reason and not job.quiet then
        errors.warn(
            ("%s: the checkpoint %s: %s, so the work is done afresh"):format(job.who, job.checkpoint, reason)
        )
    end
    return answers
end

---Rewrites a file of format 1, once its answers are known to be this job's.
---@param runner nadir.Runner
local function migrate(runner, keys, content)
    local job, lines = runner.job, { HEADER }
    local answers = require("nadir.parallel.checkpoint_1")(runner, content, read_lines(content))
    if not answers then return refuse(job, "belongs to another problem, other data or another seed") end
    for index, key in ipairs(keys) do
        lines[#lines + 1] = answers[index] and line_for(key, answers[index])
    end
    check_written(job, core.replace_file(job.checkpoint, table.concat(lines)))
    return answers
end

local function open_to_append(job)
    if select(3, core.file_stamp(job.checkpoint)) then
        errors.fail("%s: the checkpoint %s must be a plain file", job.who, job.checkpoint)
    end
    local file, problem = io.open(job.checkpoint, "ab")
    if not file then return errors.fail("%s: cannot write the checkpoint %s", job.who, problem) end
    file:setvbuf("no")
    return file
end

---@param index integer
---@param answer string
function Checkpoint:add(index, answer) check_written(self.job, self.file:write(line_for(self.keys[index], answer))) end

function Checkpoint:__close() self.file:close() end

---@param runner nadir.Runner
---@param keys string[] the tasks' fingerprints
---@return nadir.Checkpoint
return function(runner, keys)
    local job = runner.job
    open_to_append(job):close()
    -- Git and editors may have changed the ends of the lines.
    local content = files.read(job.who, job.checkpoint --[[@as string]]):gsub("\r\n?", "\n")
    local version = tonumber((content == "" and HEADER or content):match("^" .. FORMAT .. " (%d+)%s"))
    if not version then refuse(job, "is some other kind of file") end
    if version ~= 1 and version ~= VERSION then
        refuse(job, ("has format version %s, and this nadir reads up to version %d"):format(version, VERSION))
    end
    local answers = version == 1 and migrate(runner, keys, content) or resume(runner, keys, read_lines(content))
    local file = open_to_append(job)
    if version == VERSION and content:sub(-1) ~= "\n" then
        check_written(job, file:write(content == "" and HEADER or "\n"))
    end
    return setmetatable({ answers = answers, keys = keys, file = file, job = job }, Checkpoint)
end
