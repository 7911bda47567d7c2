---Settles a doubt about stored answers by running some of their tasks again.
local core = require "nadir.core"
local results = require "nadir.result"
local tasks = require "nadir.parallel.task"

local SPOT_CHECKS = 3
-- Answers from another version are all checked, as far as this many seconds allow.
local VERSION_SECONDS = 1
-- Two versions agree to the solvers' default tolerance; and, near 0, to this share of the largest entry of an array.
local TOLERANCE, SHARE_OF_LARGEST = 1e-6, 1e-9

local function is_close(a, b, floor)
    return a == b
        or a ~= a and b ~= b
        or math.abs(a - b) <= math.max(TOLERANCE * math.min(math.abs(a), math.abs(b)), floor)
end

---Whether two values differ only as two versions of nadir may: in their last digits, and in the path of a fit.
local function agree(a, b)
    local kind = core.kind(a)
    if kind ~= core.kind(b) or results.is_result(a) ~= results.is_result(b) then return false end
    if kind == "number" then return is_close(a, b, 0) end
    if kind == "sparse" then return agree({ core.sparse_triples(a) }, { core.sparse_triples(b) }) end
    if results.is_result(a) then
        return a.status == b.status
            and (not a.converged or agree(results.origin(a).theta, results.origin(b).theta) and agree(a.se, b.se))
    end
    if kind == "vector" or kind == "matrix" then
        if a.rows ~= b.rows or a.columns ~= b.columns then return false end
        local count = a.rows * a.columns
        local first, second, largest = core.unpack(a, 0, count), core.unpack(b, 0, count), 0
        for _, entry in ipairs(first) do
            largest = math.abs(entry) < math.huge and math.max(largest, math.abs(entry)) or largest
        end
        for k, entry in ipairs(first) do
            if not is_close(entry, second[k], SHARE_OF_LARGEST * largest) then return false end
        end
        return true
    end
    if kind ~= "table" then return a == b end
    for key, entry in next, a do
        if not agree(entry, rawget(b, key)) then return false end
    end
    for key in next, b do
        if rawget(a, key) == nil then return false end
    end
    return true
end

---@param runner nadir.Runner
---@return string
local function rerun(runner, index)
    local fresh
    runner:perform({ index }, function(_, answer) fresh = answer end)
    return fresh or error("interrupted", 0)
end

local function without_inputs(answer) return answer:match("[^\t]*") end

---@param runner nadir.Runner
local function survives_the_version(runner, answers, index)
    local stored = tasks.value_of(answers[index])
    if runner.job.still_holds then return runner.job.still_holds(stored) end
    answers[index] = rerun(runner, index)
    return answers[index]:sub(1, 1) == "+" and agree(stored, tasks.value_of(answers[index]))
end

local function repeats(runner, answers, index, doubt)
    local fresh = without_inputs(rerun(runner, index))
    if fresh == without_inputs(answers[index]) then return true end
    -- Of a task that never gives the same answer twice, the stored one is as good as any.
    return doubt == "unseen" and fresh:sub(1, 1) == "+" and fresh ~= without_inputs(rerun(runner, index))
end

---@param runner nadir.Runner
---@param answers table<integer, string>
---@param indices integer[] of those in doubt
---@param doubt string "version", "unseen", or the variables that have changed
---@return boolean stand
return function(runner, answers, indices, doubt)
    local check, checked = doubt == "version" and survives_the_version or repeats, {}
    local deadline = core.clock() + (doubt == "version" and VERSION_SECONDS or 0)
    for k = 1, SPOT_CHECKS + #indices do
        if k > SPOT_CHECKS and core.clock() >= deadline then break end
        local index =
            indices[k > SPOT_CHECKS and k - SPOT_CHECKS or #indices - (k - 1) * (#indices - 1) // (SPOT_CHECKS - 1)]
        if not checked[index] and not check(runner, answers, index, doubt) then return false end
        checked[index] = true
    end
    return true
end
