---Keeps the ranks of an MPI job in step. At each step that touches the world, they meet: rank 0 waits for the others,
---acts, and tells them the outcome. A step that only some ranks take holds up nobody beyond the next job.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local json = require "nadir.result.json"

local M = {}

M.JOB, M.COMMAND = "job", "command"

---The module nadir.mpi, once it is loaded.
---@type table<string, any>
M.mpi = {}

---Set during a job, when each rank goes its own way.
M.in_job = false

local ENDED, UNMET = { step = "ended" }, ""

---Rank 0: where each other rank is waiting.
---@type { step: string, report: any }[]
local waiting = {}
local leader_has_ended = false

function M.load()
    local folder = core.program():match("^(.*)/") or "."
    local places = ("%s/lib/?.so;%s/../lib/lua/5.4/?.so;%s"):format(folder, folder, package.cpath)
    local path = package.searchpath("nadir.mpi", places)
        or errors.fail(
            "nadir was started by an MPI launcher, but was built without MPI; install Open MPI and build it again"
        )
    assert(package.loadlib(path, "*"))
    M.mpi = assert(package.loadlib(path, "luaopen_nadir_mpi"))()
end

---@param source integer
---@return string|false message false where that rank's script has ended
function M.await(source)
    local message
    repeat
        message = M.mpi.receive(60, source)
    until message ~= nil
    return message
end

---Where a rank has come to. If that is another step, it may be a later one, so the rank is left waiting; but not at a
---command, which scripts do run on one rank alone, nor while rank 0 is at a job.
local function position_of(rank, step)
    while true do
        if not waiting[rank] then
            local message = M.await(rank)
            waiting[rank] = message and json.from_message(message) or ENDED
        end
        local position = waiting[rank]
        local is_passed = step == M.JOB or position.step == M.COMMAND
        if position.step == step or position == ENDED or not is_passed then return position end
        M.mpi.send(rank, UNMET)
        waiting[rank] = nil
    end
end

---@param step string what the ranks are about to do
---@param act? fun(reports: table<integer, any>): any runs on rank 0, with the report of each rank that has come
---@param report? any
---@return any outcome that of `act`; nil on a rank whose step rank 0 does not take
function M.meet(step, act, report)
    local mpi = M.mpi
    mpi.flush()
    if mpi.rank > 0 then
        if leader_has_ended then return nil end
        mpi.send(0, json.to_message { step = step, report = report or true })
        local reply = M.await(0)
        leader_has_ended = not reply
        if not reply or reply == UNMET then return nil end
        return json.from_message(reply)
    end
    local reports = {}
    for rank = 1, mpi.size - 1 do
        local position = position_of(rank, step)
        reports[rank] = position.step == step and position.report or nil
    end
    local outcome = not act or act(reports)
    local reply = json.to_message(outcome)
    for rank in pairs(reports) do
        mpi.send(rank, reply)
        waiting[rank] = nil
    end
    return outcome
end

return M
