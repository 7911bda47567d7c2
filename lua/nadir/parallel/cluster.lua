---Under mpirun or srun every rank runs the whole script. Tasks are shared out by rank 0 and their answers go to all
---ranks, so the copies stay alike; outside tasks, only rank 0 prints and writes.
local cluster_files = require "nadir.parallel.cluster_files"
local errors = require "nadir.base.errors"
local fingerprint = require "nadir.parallel.fingerprint"
local ranks = require "nadir.parallel.ranks"
local schedules = require "nadir.parallel.schedule"
local text = require "nadir.base.text"

local M = {}

-- With more helpers than this, rank 0 only hands out tasks, so that nobody waits for it.
local MOST_HELPERS_SHARING = 7
-- A longer list of tasks might not be sent until it is received, while its rank waits to send an answer.
local LARGEST_BATCH = 256

local KEY_ORDER = { number = 1, string = 2, boolean = 3 }

local function is_before(a, b)
    local first, second = KEY_ORDER[type(a)] or math.huge, KEY_ORDER[type(b)] or math.huge
    if first ~= second or first == math.huge then return first < second end
    if type(a) == "boolean" then return b and not a end
    return a < b
end

---Lua's own order of keys differs between processes, and so would every list and sum made from it.
local function order_pairs()
    local unordered = pairs
    rawset(_G, "pairs", function(subject)
        local step, state, first = unordered(subject)
        if ranks.in_job or step ~= next or type(state) ~= "table" then return step, state, first end
        local keys, at, is_list = {}, 0, true
        for key in next, state do
            keys[#keys + 1], is_list = key, is_list and key == #keys + 1
        end
        if not is_list then table.sort(keys, is_before) end
        return function()
            repeat
                at = at + 1
            until keys[at] == nil or rawget(state, keys[at]) ~= nil
            return keys[at], rawget(state, keys[at])
        end
    end)
end

---Joins the launcher's job, if this is the nadir program or NADIR_MPI asks for it.
function M.join()
    local is_wanted = package.loaded["nadir.terminal"] or os.getenv("NADIR_MPI") == "1"
    local launched = tonumber(os.getenv("OMPI_COMM_WORLD_SIZE") or os.getenv("PMI_SIZE") or "")
    if not is_wanted or os.getenv("NADIR_RANK_TAKEN") or launched == 1 then return end
    ranks.load()
    local mpi = ranks.mpi
    if mpi.size == 1 and (launched or (os.getenv("PMI_RANK") or os.getenv("PMIX_RANK") or "0") ~= "0") then
        errors.fail(
            "nadir was started by the launcher of another MPI, such as MPICH, so every rank would run every task; \z
            use the mpirun of the MPI that it was built with, or srun --mpi=pmix"
        )
    end
    if mpi.size == 1 then return end
    M.rank = mpi.rank
    math.randomseed(ranks.meet("seed", function() return math.random(0) end))
    order_pairs()
    cluster_files.install()
    if mpi.rank > 0 then mpi.mute(true) end
end

---The ranks at one job.
---@class nadir.Team
---@field members integer[] those beside rank 0, which all get the answers
---@field helpers integer[] those of them that hold the same tasks as rank 0
---@field problem? string
---@field writers table
local Team = {}
Team.__index = Team

local function form_team(job, own, reports)
    local team = { members = errors.sorted_keys(reports), helpers = {} }
    for _, rank in ipairs(team.members) do
        if reports[rank].call ~= own.call then
            team.problem = ("%s: the ranks have gone different ways: rank 0 is at %s, and rank %d at %s"):format(
                job.who,
                own.call,
                rank,
                reports[rank].call
            )
        end
        team.helpers[#team.helpers + 1] = reports[rank].tasks == own.tasks and rank or nil
    end
    return team
end

---Waits for all ranks to come to the job.
---@param job nadir.Job
---@param keys string[] the tasks' fingerprints
---@return nadir.Team to be closed
function M.assemble(job, keys)
    local own = {
        call = ("%s with %s"):format(job.who, text.count(job.count, "task")),
        tasks = fingerprint.hex(table.concat(keys)),
    }
    local team = ranks.meet(ranks.JOB, function(reports) return form_team(job, own, reports) end, own)
        or errors.fail("%s: the ranks have gone different ways: rank 0 has ended", job.who)
    if team.problem then errors.fail(team.problem) end
    if #team.helpers < #team.members then
        errors.warn(
            ("%s: %d of %d ranks stay idle, since the function or its data differ there from rank 0's, as when they \z
            hold a time or a list made with `next`"):format(
                job.who,
                #team.members - #team.helpers,
                ranks.mpi.size
            )
        )
    end
    ranks.in_job, team.writers = true, cluster_files.share_writers()
    return setmetatable(team, Team)
end

function Team:__close()
    local _ <close> = self.writers
    ranks.in_job = false
end

---Rank 0: sends one message to every member.
function Team:announce(message)
    for _, rank in ipairs(self.members) do
        ranks.mpi.send(rank, message)
    end
end

---Rank 0: an error before any task was sent is every rank's error.
---@param problem string
function Team:abandon(problem) self:announce("!" .. problem) end

local function perform_aloud(runner, indices)
    local mpi = ranks.mpi
    mpi.mute(false)
    runner:perform(indices, function(_, answer)
        mpi.flush()
        mpi.send(0, answer)
    end)
    mpi.mute(true)
end

---A rank other than 0: does what it is sent, until the answers come.
---@param runner nadir.Runner
---@return table<integer, string> answers
---@return integer count
function M.serve(runner)
    while true do
        local message = ranks.await(0) or "!rank 0 has ended in the middle of a job"
        local kind, at = message:sub(1, 1), 10
        if kind == "!" then errors.fail(message:sub(2)) end
        if kind == "=" then
            local answers = {}
            while at <= #message do
                local index, answer
                index, answer, at = string.unpack("js", message, at)
                answers[index] = answer
            end
            return answers, (string.unpack("j", message, 2))
        end
        perform_aloud(runner, schedules.read_batch(message))
    end
end

---Rank 0: hands out tasks as ranks come free.
---@param schedule nadir.Schedule
function Team:lead(schedule)
    local mpi, size = ranks.mpi, #self.helpers + 1
    local held, out, works = {}, 0, #self.helpers <= MOST_HELPERS_SHARING
    local function feed(rank)
        -- While rank 0 is busy with a task of its own, the others need one in hand.
        while
            not schedule:is_over()
            and #held[rank] < (works and schedule.count - schedule.next >= size and 2 or 1)
        do
            local batch = schedule:take(size, LARGEST_BATCH)
            if not batch[1] then return end
            mpi.send(rank, table.concat(batch, " "))
            table.move(batch, 1, #batch, #held[rank] + 1, held[rank])
            out = out + #batch
        end
    end
    for _, rank in ipairs(self.helpers) do
        held[rank] = {}
        feed(rank)
    end
    while out > 0 or not schedule:is_over() do
        local can_work = (works or out == 0) and not schedule:is_over() and schedule.next <= schedule.count
        local answer, rank = mpi.receive(can_work and 0 or 0.2)
        if answer then
            out = out - 1
            schedule:record(table.remove(held[rank], 1), answer)
            feed(rank)
        elseif answer == false and held[rank] then
            errors.fail("%s: a task has ended rank %d", schedule.job.who, rank)
        elseif can_work then
            schedule:work()
            mpi.flush()
        end
    end
    local parts = { "=", string.pack("j", schedule.count) }
    for index, answer in pairs(schedule.answers) do
        parts[#parts + 1] = string.pack("js", index, answer)
    end
    self:announce(table.concat(parts))
end

return M
