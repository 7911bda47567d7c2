---Under mpirun or srun every rank runs the whole script. Tasks are shared out by rank 0 and their answers go to all
---ranks, so the copies stay in step; outside tasks, only rank 0 prints and writes.
local core = require "nadir.core"
local errors = require "nadir.errors"
local files = require "nadir.files"
local schedules = require "nadir.parallel.schedule"

local M = {}

-- With more ranks than this, rank 0 only hands out tasks, so that nobody waits for it.
local MOST_RANKS_SHARING = 8

local mpi

local function load_module()
    local folder = core.program():match("^(.*)/") or "."
    local places = ("%s/lib/?.so;%s/../lib/lua/5.4/?.so;%s"):format(folder, folder, package.cpath)
    local path = package.searchpath("nadir.mpi", places)
        or errors.fail(
            "nadir was started by an MPI launcher, but was built without MPI; install Open MPI and build it again"
        )
    assert(package.loadlib(path, "*"))
    return assert(package.loadlib(path, "luaopen_nadir_mpi"))()
end

local function await(source)
    local message
    repeat
        message = mpi.receive(60, source)
    until message
    return message
end

---Rank 0's text, on every rank.
---@param message string
---@return string
local function share(message)
    for rank = 1, mpi.rank == 0 and mpi.size - 1 or 0 do
        mpi.send(rank, message)
    end
    return mpi.rank == 0 and message or await(0)
end

local function write_once()
    local replace, open, output, remove, rename = files.replace, io.open, io.output, os.remove, os.rename
    function files.replace(path, bytes)
        if schedules.in_task() then return replace(path, bytes) end
        local problem = share(mpi.rank == 0 and select(2, replace(path, bytes)) or "")
        return problem == "" or nil, problem
    end
    if mpi.rank == 0 then return end
    local function path_for(path) return schedules.in_task() and path or "/dev/null" end
    local function skipped(change)
        return function(...)
            if schedules.in_task() then return change(...) end
            return true
        end
    end
    rawset(
        io,
        "open",
        function(path, mode) return open(mode and mode:find("[wa+]") and path_for(path) or path, mode) end
    )
    rawset(io, "output", function(file) return output(type(file) == "string" and path_for(file) or file) end)
    rawset(os, "remove", skipped(remove))
    rawset(os, "rename", skipped(rename))
    mpi.mute(true)
end

function M.join()
    if os.getenv("NADIR_RANK_TAKEN") or os.getenv("OMPI_COMM_WORLD_SIZE") == "1" then return end
    mpi = load_module()
    if mpi.size == 1 then return end
    M.rank = mpi.rank
    math.randomseed(math.tointeger(tonumber(share(tostring(math.random(0))))) or 0)
    write_once()
end

local function perform_aloud(job, index)
    mpi.mute(false)
    local answer = schedules.perform(job, index)
    mpi.mute(true)
    return answer
end

---A rank other than 0: does what it is sent, until the answers come.
---@param job nadir.Job
---@return table<integer, string> answers
---@return integer count
function M.serve(job)
    while true do
        local message = await(0)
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
        for index in message:gmatch("%d+") do
            mpi.send(0, perform_aloud(job, math.tointeger(tonumber(index))))
        end
    end
end

---Rank 0: an error before any task was sent is every rank's error.
---@param problem string
function M.abandon(problem) share("!" .. problem) end

---Rank 0: hands out tasks as ranks come free.
---@param schedule nadir.Schedule
function M.lead(schedule)
    local held, out, works = {}, 0, mpi.size <= MOST_RANKS_SHARING
    for rank = 1, mpi.size - 1 do
        held[rank] = {}
    end
    local function feed(rank)
        -- While rank 0 is busy with a task of its own, the others need one in hand.
        while
            not schedule:is_over()
            and #held[rank] < (works and schedule.count - schedule.next >= mpi.size and 2 or 1)
        do
            local batch = schedule:take(mpi.size)
            if not batch[1] then return end
            mpi.send(rank, table.concat(batch, " "))
            table.move(batch, 1, #batch, #held[rank] + 1, held[rank])
            out = out + #batch
        end
    end
    for rank in ipairs(held) do
        feed(rank)
    end
    while out > 0 or not schedule:is_over() do
        local can_work = (works or out == 0) and not schedule:is_over() and schedule.next <= schedule.count
        local answer, rank = mpi.receive(can_work and 0 or 0.2)
        if answer then
            out = out - 1
            schedule:record(table.remove(held[rank], 1), answer)
            feed(rank)
        elseif can_work then
            schedule:work()
        end
    end
    local parts = { "=", string.pack("j", schedule.count) }
    for index, answer in pairs(schedule.answers) do
        parts[#parts + 1] = string.pack("js", index, answer)
    end
    share(table.concat(parts))
end

return M
