---Many tasks at once, on the cores of one machine or the ranks of a cluster, with the same answer on any of them.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local library = require "nadir.parallel.library"
local progress_line = require "nadir.base.progress"
local random = require "nadir.array.random"
local schedules = require "nadir.parallel.schedule"
local tasks = require "nadir.parallel.task"
local text = require "nadir.base.text"

local M = {}

-- Forking takes a millisecond or two, so less work than this stays in the process.
local WORTH_FORKING = 0.02

M.OPTIONS = {
    workers = {
        "a whole number from 1 to 1024",
        function(value) return errors.rules.size[2](value) and value <= 1024 end,
    },
    seed = errors.rules.count,
    checkpoint = errors.rules.text,
    quiet = errors.rules.flag,
}

---What stands in a list of results for a task that raised an error, or that Ctrl-C left undone.
---@class nadir.Failure
---@field failed true
---@field index integer
---@field message string the first line
---@field traceback string
---@field interrupted boolean
local Failure = {}

function Failure:__tostring() return ("task %d failed: %s"):format(self.index, self.traceback) end

---@return boolean
function M.is_failure(value) return getmetatable(value) == Failure end

---@param answer? string
---@param index integer
function M.open_answer(index, answer)
    if answer and answer:sub(1, 1) ~= "-" then return tasks.value_of(answer) end
    local problem = answer and answer:sub(2) or "interrupted"
    return setmetatable({
        failed = true,
        index = index,
        message = problem:match("[^\n]*"),
        traceback = problem,
        interrupted = not answer,
    }, Failure)
end

---@param job nadir.Job
local function count_workers(job, waiting)
    if tasks.in_task() then return 1 end
    local worth_it = not job.seconds or job.seconds * waiting > WORTH_FORKING
    return math.min(job.workers or worth_it and core.hardware() or 1, waiting)
end

---@param runner nadir.Runner
---@param team? nadir.Team
local function open_checkpoint(runner, keys, team)
    local opened, store = pcall(require "nadir.parallel.checkpoint", runner, keys)
    if opened then return store end
    if team then team:abandon(tostring(store)) end
    error(store, 0)
end

---@param job nadir.Job
local function gather(job)
    local problem = core.flush_files()
    if problem then errors.fail("%s: earlier output could not be written: %s", job.who, problem) end
    local cluster = package.loaded["nadir.parallel.cluster"]
    cluster = cluster and cluster.rank and not tasks.in_task() and cluster
    local fingerprint = (cluster or job.checkpoint) and require("nadir.parallel.fingerprint").of_job(job) or {}
    local team <close> = cluster and cluster.assemble(job, fingerprint.keys) or nil
    local inputs <close> = job.checkpoint and require("nadir.parallel.inputs").watch(fingerprint) or nil
    local runner = tasks.runner(job, inputs)
    if cluster and cluster.rank > 0 then return cluster.serve(runner) end
    local _ <close> = core.shield()
    local store <close> = job.checkpoint and open_checkpoint(runner, fingerprint.keys, team) or nil
    local progress <close> = progress_line.new()
    local schedule = schedules.new(runner, progress, store)
    local workers = count_workers(job, job.count - schedule.done)
    if team then
        team:lead(schedule)
    elseif workers > 1 then
        require("nadir.parallel.fork")(schedule, workers)
    end
    while not schedule:is_over() do
        schedule:work()
    end
    return schedule.answers, schedule.count
end

---@param job nadir.Job
---@return any[] values with a failure in the place of each task that has none
---@return integer count fewer than were asked for, where `enough` ended the job
function M.run(job)
    -- Tasks seed math.random, so its next state must not depend on which of them ran here.
    local resumed = math.random(0)
    local answers, count = gather(job)
    math.randomseed(resumed)
    if job.shared then random.count_job() end
    local values = {}
    for index = 1, count do
        values[index], answers[index] = M.open_answer(index, answers[index]), nil
        if job.keep then values[index] = job.keep(index, values[index]) end
    end
    return values, count
end

---For work inside nadir: f(1) to f(count), raising the first error.
---@param who string
---@param f fun(index: integer): any
---@param count integer
---@param workers? integer
---@param seconds number an estimate for each
---@return any[]
function M.all(who, f, count, workers, seconds)
    local values = M.run { who = who, run = f, count = count, workers = workers, seconds = seconds, seed = 0 }
    for _, value in ipairs(values) do
        if M.is_failure(value) then error(value.traceback, 0) end
    end
    return values
end

---Finds the task that alone was given a generator, as its item or a field of that.
local function find_owners(list)
    local owners
    local function note(value, index)
        if random.is_rng(value) then owners[value] = (owners[value] or index) == index and index or 0 end
    end
    return function(rng)
        if owners then return owners[rng] end
        owners = {}
        for index = 1, #list do
            note(list[index], index)
            for _, field in next, type(list[index]) == "table" and list[index] or {} do
                note(field, index)
            end
        end
        return owners[rng]
    end
end

---Whether further results are those that Lua's own functions add: gsub's count, assert's message, or a status.
local function are_remarks(first, second, third)
    if type(first) == "string" then return math.type(second) == "integer" and third == nil end
    return type(second) == "string" and (third == nil or first == true or not first)
end

local function sole_result(first, ...)
    if select("#", ...) > 0 and next { ... } and not are_remarks(first, ...) then
        errors.fail(
            "nd.map: the function returned %d values, of which only the first would be kept; \z
            return them in one table, or the first alone",
            select("#", ...) + 1
        )
    end
    return first
end

---f(item, index) for each item, in parallel. A task that fails leaves a failure in its place.
---@param f fun(item: any, index?: integer): any
---@param list any
---@param options? { workers?: integer, seed?: integer, checkpoint?: string, quiet?: boolean }
---@return any[] results
---@return nadir.Failure[]|nil failures only if there are any
function M.map(f, list, options)
    errors.check("nd.map", "the first argument", f, errors.rules.call)
    if type(list) == "table" and rawlen(list) == 0 and next(list) then
        errors.fail("nd.map: expected a list, but the table has only named fields")
    end
    errors.check("nd.map", "the second argument", list, errors.rules.list)
    options = errors.check_options("nd.map", options, M.OPTIONS)
    -- A function of Lua's or nadir's would take the index for an option, as nd.log would for its base.
    local call = library.is_users(f) and f or function(item) return f(item) end
    local values, count = M.run {
        who = "nd.map",
        count = #list,
        run = function(index) return sole_result(further.dropped(call(list[index], index))) end,
        seed = random.job_seed(options.seed),
        workers = options.workers,
        checkpoint = options.checkpoint,
        quiet = options.quiet,
        shared = f,
        item = function(index) return list[index] end,
        owner = find_owners(list),
        format_1 = function() return list end,
    }
    local failures = {}
    for index = 1, count do
        if M.is_failure(values[index]) then failures[#failures + 1] = values[index] end
    end
    if #failures == 0 then return values end
    if not options.quiet then
        errors.warn(
            ("nd.map: %d of %s did not finish; task %d: %s"):format(
                #failures,
                text.count(count, "task"),
                failures[1].index,
                failures[1].message
            )
        )
    end
    return further.results(values, failures)
end

return M
