---Runs a schedule on forked workers, which inherit every closure and array as they stand.
local core = require "nadir.core"
local progress_line = require "nadir.base.progress"
local schedules = require "nadir.parallel.schedule"

---@param runner nadir.Runner
local function serve(channel, runner)
    progress_line.allowed = false
    for message in channel.receive, channel do
        runner:perform(schedules.read_batch(message), function(_, answer) channel:send(answer) end)
    end
end

---@param schedule nadir.Schedule
local function hire(schedule)
    local channel, is_worker = core.fork()
    if channel and is_worker then
        pcall(serve, channel, schedule.runner)
        core.end_worker()
    end
    return channel
end

local Crew = {}

function Crew:__close()
    for _, channel in ipairs(self) do
        channel:close(self.held[channel][1] == nil)
    end
end

---The task that a dead worker was on gets one more try, and the rest of its batch simply goes back.
local function bury(schedule, channel, held, deaths)
    local ending, culprit = channel:close(), held[1]
    for k = #held, 1, -1 do
        if k == 1 and deaths[culprit] then
            schedule:record(culprit, ("-its worker died twice (%s)"):format(ending))
        else
            table.insert(schedule.returned, held[k])
        end
    end
    if culprit then deaths[culprit] = true end
end

---Leaves the schedule unfinished if no process can be started.
---@param schedule nadir.Schedule
---@param workers integer
return function(schedule, workers)
    local held, deaths = {}, {}
    local crew <close> = setmetatable({ held = held }, Crew)
    while not schedule:is_over() do
        while #crew < workers do
            local channel = hire(schedule)
            if channel then
                crew[#crew + 1], held[channel] = channel, {}
            else
                workers = #crew
            end
        end
        if workers == 0 then return end
        for _, channel in ipairs(crew) do
            if not held[channel][1] then
                held[channel] = schedule:take(workers)
                if held[channel][1] then channel:send(table.concat(held[channel], " ")) end
            end
        end
        local ready = core.wait_for(crew, 0.2)
        for k = #ready, 1, -1 do
            local channel = crew[ready[k]]
            local answer = channel:receive()
            -- Ctrl-C may have cut short a command of the task.
            if core.interrupted() then return end
            if answer then
                schedule:record(table.remove(held[channel], 1), answer)
            else
                bury(schedule, table.remove(crew, ready[k]), held[channel], deaths)
            end
        end
        schedule:show_progress()
    end
end
