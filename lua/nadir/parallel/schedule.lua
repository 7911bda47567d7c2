---The state of one batch of tasks: what waits, what is out with a worker, and what has come back.
local core = require "nadir.core"
local text = require "nadir.base.text"

---@class nadir.Schedule
---@field job nadir.Job
---@field runner nadir.Runner
---@field answers table<integer, string>
---@field count integer of the tasks that are still wanted
---@field settled integer tasks up to here have all been answered
---@field done integer
---@field fresh integer answered in this run
---@field next integer
---@field returned integer[] tasks that a dead worker held
---@field began number
---@field marks { time: number, fresh: integer }[] two earlier moments
---@field shown number
---@field progress nadir.Progress
---@field store? nadir.Checkpoint
local Schedule = {}
Schedule.__index = Schedule

local BATCH_SECONDS, LARGEST_BATCH = 5e-3, 64

local M = {}

---The tasks in a message that lists their numbers.
---@param message string
---@return integer[]
function M.read_batch(message)
    local indices = {}
    for index in message:gmatch("%d+") do
        indices[#indices + 1] = math.tointeger(tonumber(index))
    end
    return indices
end

---@param runner nadir.Runner
---@param progress nadir.Progress
---@param store? nadir.Checkpoint
---@return nadir.Schedule
function M.new(runner, progress, store)
    local job, start = runner.job, { time = core.clock(), fresh = 0 }
    local self = setmetatable({
        job = job,
        runner = runner,
        answers = store and store.answers or {},
        count = job.count,
        settled = 0,
        done = 0,
        fresh = 0,
        next = 1,
        returned = {},
        began = start.time,
        marks = { start, start },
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

---The wall time for each answer, since about half as many had come: the first batches are small, and so cost more.
function Schedule:pace()
    local now, marks = core.clock(), self.marks
    if self.fresh > 2 * marks[2].fresh then
        marks[1], marks[2] = marks[2], { time = now, fresh = self.fresh }
    end
    return (now - marks[1].time) / math.max(self.fresh - marks[1].fresh, 1e-9)
end

---The next tasks for one of `workers`: several where they are short, so that messages and undoing cost little.
---A task that a dead worker held goes alone, so that it is not blamed for another.
---@param workers integer
---@param most? integer
---@return integer[]
function Schedule:take(workers, most)
    if self.returned[1] then return { table.remove(self.returned) } end
    local each, batch = self:pace() * workers, {}
    -- Batches shrink towards the end, so that workers finish together; unless their undo would then outweigh them.
    local share, patience = (self.count - self.next) / (4 * workers), self.runner:patience()
    local size = math.min(
        math.max(math.min(BATCH_SECONDS / each, share), patience / each),
        self.runner.is_careful and LARGEST_BATCH or math.huge,
        most or math.huge
    )
    while #batch < math.max(size, 1) and self.next <= self.count do
        batch[#batch + 1], self.next = not self.answers[self.next] and self.next or nil, self.next + 1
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

---Does the next tasks in this process.
function Schedule:work()
    local batch = self:take(1, self.runner.is_careful and 1 or nil)
    self.runner:perform(batch, function(index, answer) self:record(index, answer) end)
end

return M
