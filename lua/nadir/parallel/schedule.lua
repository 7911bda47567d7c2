---The state of one batch of tasks: what waits, what is out with a worker, and what has come back.
local core = require "nadir.core"
local errors = require "nadir.errors"
local json = require "nadir.json"
local text = require "nadir.text"

---@class nadir.Job
---@field who string
---@field count integer
---@field run fun(index: integer): any
---@field seed integer
---@field workers? integer
---@field seconds? number an estimate for each task
---@field enough? fun(index: integer, answer: string): boolean sees the answers in order, and may end the job
---@field keep? fun(index: integer, value: any): any what to hold of each value, which it sees in order
---@field checkpoint? string
---@field identity? any what the checkpoint's tasks are
---@field code? any what computes them

---An answer is "*" and the value as a message; "+" and its JSON, where a checkpoint keeps it; or "-" and the error.
---@class nadir.Schedule
---@field job nadir.Job
---@field answers table<integer, string>
---@field count integer of the tasks that are still wanted
---@field settled integer tasks up to here have all been answered
---@field done integer
---@field fresh integer answered in this run
---@field next integer
---@field returned integer[] tasks that a dead worker held
---@field began number
---@field shown number
---@field progress nadir.Progress
---@field store? nadir.Checkpoint
local Schedule = {}
Schedule.__index = Schedule

local BATCH_SECONDS, LARGEST_BATCH = 5e-3, 64

local M = {}

local function traceback(problem)
    local message = tostring(problem)
    return message:find("\nstack traceback:") and message or debug.traceback(message, 2)
end

local function call_and_pack(job, index)
    local value = job.run(index)
    return job.checkpoint and "+" .. json.pack(value) or "*" .. json.to_message(value)
end

---Runs one task with its own random streams, so that where it runs makes no difference.
---@param job nadir.Job
---@param index integer
---@return string answer
function M.perform(job, index)
    local random = require "nadir.array.random"
    local outer = random.task_stream
    random.task_stream = { job.seed, index }
    math.randomseed(job.seed, index)
    local succeeded, answer = core.interruptible(traceback, call_and_pack, job, index)
    random.task_stream = outer
    return succeeded and answer
        or "-"
            .. errors.users_traceback(
                (tostring(answer):gsub("\n\t%[C%]: in function 'nadir%.core%.interruptible'.*", ""))
            )
end

---Whether this process is inside a task, whose own batches must stay where they are.
---@return boolean
function M.in_task() return require("nadir.array.random").task_stream ~= nil end

---@param job nadir.Job
---@param progress nadir.Progress
---@param store? nadir.Checkpoint
---@return nadir.Schedule
function M.new(job, progress, store)
    local self = setmetatable({
        job = job,
        answers = store and store.answers or {},
        count = job.count,
        settled = 0,
        done = 0,
        fresh = 0,
        next = 1,
        returned = {},
        began = core.clock(),
        shown = core.clock() + 1,
        progress = progress,
        store = store,
    }, Schedule)
    for _ in pairs(self.answers) do
        self.done = self.done + 1
    end
    self:settle()
    return self
end

function Schedule:settle()
    while self.settled < self.count and self.answers[self.settled + 1] do
        self.settled = self.settled + 1
        if self.job.enough and self.job.enough(self.settled, self.answers[self.settled]) then
            self.count = self.settled
        end
    end
end

---@return boolean
function Schedule:is_over() return self.settled >= self.count or core.interrupted() end

---The next tasks for one of `workers`: several where they are short, so that messages cost little.
---@param workers integer
---@return integer[]
function Schedule:take(workers)
    local each = (core.clock() - self.began) * workers / math.max(self.fresh, 1e-9)
    local size, batch = math.min(BATCH_SECONDS / each, LARGEST_BATCH, (self.count - self.next) / (4 * workers)), {}
    while #batch < math.max(size, 1) and (self.returned[1] or self.next <= self.count) do
        if self.returned[1] then
            batch[#batch + 1] = table.remove(self.returned)
        else
            batch[#batch + 1], self.next = not self.answers[self.next] and self.next or nil, self.next + 1
        end
    end
    return batch
end

function Schedule:show_progress()
    local now = core.clock()
    if now < self.shown then return end
    self.shown = now + 0.2
    local filled = 24 * self.done // self.job.count
    local left = self.fresh > 0
            and (", %s s left"):format(
                text.number(math.ceil((now - self.began) / self.fresh * (self.job.count - self.done)))
            )
        or ""
    self.progress:show(
        ("%s [%s%s] %d/%d%s"):format(
            self.job.who,
            ("#"):rep(filled),
            ("-"):rep(24 - filled),
            self.done,
            self.job.count,
            left
        )
    )
end

---@param index integer
---@param answer string
function Schedule:record(index, answer)
    self.answers[index], self.done, self.fresh = answer, self.done + 1, self.fresh + 1
    if self.store and answer:sub(1, 1) == "+" then self.store:add(index, answer) end
    self:settle()
    self:show_progress()
end

---Does the next task in this process.
---@param perform? function
function Schedule:work(perform)
    for _, index in ipairs(self:take(math.huge)) do
        local answer = (perform or M.perform)(self.job, index)
        if not core.interrupted() then self:record(index, answer) end
    end
end

return M
