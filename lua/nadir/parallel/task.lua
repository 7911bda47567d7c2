---Runs a job's tasks so that where they run, and after which others, makes no difference.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local json = require "nadir.result.json"
local new_snapshot = require "nadir.parallel.snapshot"
local random = require "nadir.array.random"

local M = {}

---@class nadir.Job
---@field who string
---@field count integer
---@field run fun(index: integer): any
---@field seed integer
---@field shared? any all that the tasks depend on, beside their items; absent where they change nothing
---@field item? fun(index: integer): any what one task alone is given
---@field owner? fun(rng: nadir.Rng): integer? the task to which a generator was given
---@field workers? integer
---@field seconds? number an estimate for each task
---@field enough? fun(index: integer, answer: string): boolean sees the answers in order, and may end the job
---@field keep? fun(index: integer, value: any): any what to hold of each value, which it sees in order
---@field checkpoint? string
---@field quiet? boolean
---@field still_holds? fun(value: any): boolean checks a stored value, where running its task again would not
---@field format_1? fun(first: any): any what format 1 hashed to identify the tasks, given the first one's value

---An answer is "*" and the value as a message, or "-" and the error. Where a checkpoint keeps it, it is "+", the
---value's JSON, a tab, and the JSON of the task's inputs.
---@class nadir.Runner
---@field job nadir.Job
---@field snapshot? nadir.Snapshot
---@field inputs? nadir.Inputs
---@field performed integer
---@field is_careful boolean a full undo follows every task
local Runner = {}
Runner.__index = Runner

-- Full undos take at most about a tenth of the time, at 40 ns for each place of a snapshot.
local SECONDS_PER_PLACE = 10 * 40e-9

---Whether this process is inside a task, whose own jobs must stay where they are.
M.in_task = random.in_task

---@param answer string that is no error
function M.value_of(answer)
    if answer:sub(1, 1) == "*" then return json.from_message(answer:sub(2)) end
    return json.from_json(answer:sub(2, (answer:find("\t", 1, true) or 0) - 1))
end

local function traceback(problem)
    local message = tostring(problem)
    return message:find("\nstack traceback:") and message or debug.traceback(message, 2)
end

---@param runner nadir.Runner
local function call_and_pack(runner, index)
    if not runner.inputs then return "*" .. json.to_message((runner.job.run(index))) end
    runner.inputs:begin()
    local value = runner.job.run(index)
    return "+" .. json.pack(value) .. "\t" .. json.pack(runner.inputs:finish())
end

function Runner:run_here(index)
    random.enter_task(self.job.seed, index, self.job.owner)
    local succeeded, answer = core.interruptible(traceback, call_and_pack, self, index)
    random.leave_task()
    local problem = core.flush_files()
    if problem and succeeded then return "-its output could not be written: " .. problem end
    return succeeded and answer
        or "-"
            .. errors.users_traceback(
                (tostring(answer):gsub("\n\t%[C%]: in function 'nadir%.core%.interruptible'.*", ""))
            )
end

---Only a copy of the process leaves a coroutine, or an iterator of gmatch, where it stood.
function Runner:run_in_a_copy(index)
    local channel, is_copy = core.fork()
    if not channel then return "-no process could be started: " .. is_copy end
    if is_copy then
        pcall(function() channel:send(self:run_here(index)) end)
        core.end_worker()
    end
    while not (core.wait_for({ channel }, 0.2)[1] or core.interrupted()) do
    end
    local answer = not core.interrupted() and channel:receive()
    local ending = channel:close(answer)
    return answer or ("-its process died (%s)"):format(ending)
end

---How long a batch must last for its full undo to cost little.
---@return number
function Runner:patience() return self.snapshot and self.snapshot.size * SECONDS_PER_PLACE or 0 end

---Runs the tasks in order, until Ctrl-C. Where they reach much, and so far have changed only what is near, several
---share one full undo, and their answers wait for it. If it finds a change, all but the first are run again.
---@param indices integer[]
---@param deliver fun(index: integer, answer: string)
function Runner:perform(indices, deliver)
    local snapshot, at = self.snapshot, 1
    local run = snapshot and snapshot.needs_copy and self.run_in_a_copy or self.run_here
    while indices[at] and not core.interrupted() do
        local answers, due = {}, core.clock() + self:patience()
        repeat
            local index = indices[at + #answers]
            answers[#answers + 1] = run(self, index)
            if snapshot and not snapshot:is_small() then snapshot:undo_near(index) end
        until self.is_careful
            or not indices[at + #answers]
            or #answers > self.performed
            or core.clock() > due
            or core.interrupted()
        if core.interrupted() then answers[#answers] = nil end
        if snapshot and snapshot:undo() then
            self.is_careful, answers = true, { answers[1] }
        end
        for _, answer in ipairs(answers) do
            deliver(indices[at], answer)
            at, self.performed = at + 1, self.performed + 1
        end
    end
end

---@param job nadir.Job
---@param inputs? nadir.Inputs
---@return nadir.Runner
function M.runner(job, inputs)
    local snapshot = job.shared and new_snapshot(job.shared, job.item, job.count)
    return setmetatable({
        job = job,
        snapshot = snapshot,
        inputs = inputs,
        performed = 0,
        is_careful = not snapshot or snapshot:is_small(),
    }, Runner)
end

return M
