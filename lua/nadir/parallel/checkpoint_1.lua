---Checkpoints of format 1: the header `nadir checkpoint 1 PROBLEM CODE`, and answers under their task's number.
---CODE changed with nadir itself, and so did PROBLEM for a bootstrap, so running tasks again stands in for those.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local hex = require("nadir.parallel.fingerprint").hex
local json = require "nadir.result.json"
local recheck = require "nadir.parallel.recheck"
local tasks = require "nadir.parallel.task"

local DEEPEST, INPUTS = 40, '\t{"version":"0.1.0, format 1"}'

---The hash that format 1 took of data.
---@param seen table<any, string> gains the key `code` at a function or class, whose hash cannot be had again
local function hash_of(value, seen, depth)
    local kind = core.kind(value)
    if kind == "vector" or kind == "matrix" then return hex(core.bytes(value)) .. value.rows end
    if kind == "sparse" then return hash_of({ core.sparse_triples(value) }, seen, depth) end
    if kind == "number" or kind == "string" or kind == "boolean" then return ("%q"):format(core.peek(value)) end
    if kind == "function" then seen.code = kind end
    if kind ~= "table" or depth > DEEPEST then return kind end
    if seen[value] then return seen[value] end
    seen[value] = kind
    local parts = {}
    for key, entry in next, value do
        parts[#parts + 1] = hash_of(key, seen, depth + 1) .. "=" .. hash_of(entry, seen, depth + 1)
    end
    table.sort(parts)
    seen[value] = hex(table.concat(parts, "\0"))
    return seen[value]
end

---@param job nadir.Job
local function is_other_problem(job, content, first)
    local identity, seen = job.format_1 and job.format_1(first and tasks.value_of(first)), {}
    local problem = identity and hex(json.pack { job.who, job.seed, job.count, hash_of(identity, seen, 0) })
    return problem and not seen.code and problem ~= content:match("^nadir checkpoint 1 (%x+)")
end

---@param runner nadir.Runner
---@param content string
---@param stored table<string, string[]>
---@return table<integer, string>|nil answers unless they are another job's
return function(runner, content, stored)
    local answers = {}
    for key, list in pairs(stored) do
        local index = math.tointeger(tonumber(key))
        if not index or index < 1 or index > runner.job.count then return nil end
        answers[index] = list[#list] .. INPUTS
    end
    if not next(answers) then return answers end
    if is_other_problem(runner.job, content, answers[1]) then return nil end
    return recheck(runner, answers, errors.sorted_keys(answers), "version") and answers or nil
end
