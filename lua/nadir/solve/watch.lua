---The history, and what follows it live: `trace`, `callback` and the progress line.
local core = require "nadir.core"
local text = require "nadir.base.text"

local M = {}

local FIELDS, PATH_LIMIT = 5, 100

---@class nadir.HistoryRow
---@field iteration integer
---@field value number
---@field gradient_norm number
---@field step_size number
---@field step_norm number
---@field evaluations integer
---@field x any

---@param task nadir.Task
---@param numbers nadir.Array the session's history, from `offset` on
---@return nadir.HistoryRow
local function row_at(task, iteration, numbers, offset)
    local fields = core.unpack(numbers, offset, FIELDS)
    return {
        iteration = iteration,
        value = task.sign * fields[1],
        gradient_norm = fields[2],
        step_size = fields[3],
        step_norm = fields[4],
        evaluations = math.tointeger(fields[5]),
        x = numbers.rows > FIELDS and task.layout:shape(core.slice(numbers, offset + FIELDS, task.layout.size))
            or nil,
    }
end

---@param task nadir.Task
---@param numbers nadir.Array a column for each iteration
---@return nadir.HistoryRow[]
function M.history(task, numbers)
    local rows = {}
    for i = 1, numbers.columns do
        rows[i] = row_at(task, i - 1, numbers, (i - 1) * numbers.rows)
    end
    return rows
end

local TRACED_PARAMETERS = 3

local function print_row(task, row, numbers)
    local shown = numbers.rows > FIELDS and task.layout.size <= TRACED_PARAMETERS and task.layout.size or 0
    local width = shown == 1 and "%21s" or "%15s"
    local format = "%9s %17s %11s %11s %11s" .. (" " .. width):rep(shown) .. "\n"
    local titles = { "iteration", "value", "|gradient|", "step size", "|step|" }
    local function small(number)
        return (number ~= number or row.iteration == 0 and number == 0) and "" or text.number(number, 4)
    end
    local cells = {
        row.iteration,
        text.number(row.value, 10),
        small(row.gradient_norm),
        small(row.step_size),
        small(row.step_norm),
    }
    for i = 1, shown do
        titles[FIELDS + i], cells[FIELDS + i] =
            text.printable(task:label(i)), text.number(numbers[FIELDS + i], shown == 1 and 16 or 9)
    end
    if row.iteration == 0 then io.stdout:write(format:format(table.unpack(titles))) end
    io.stdout:write(format:format(table.unpack(cells)))
end

---A line on the terminal that is rewritten in place, and erased when its holder closes.
---@class nadir.Progress
---@field shown? boolean
local Progress = {}
Progress.__index = Progress

local owner
M.progress_allowed = core.terminal(2) ~= nil

---@param line string
function Progress:show(line)
    if not M.progress_allowed or owner and owner ~= self then return end
    owner, self.shown = self, true
    io.stderr:write("\r", line:sub(1, (core.terminal(2) or 80) - 1), "\27[K")
end

function Progress:__close()
    if not self.shown then return end
    io.stderr:write("\r\27[K")
    owner, self.shown = nil, false
end

---@return nadir.Progress
function M.progress() return setmetatable({}, Progress) end

---Adds the limits and the watcher of a solve to a session's settings.
---@param task nadir.Task
---@param progress nadir.Progress
---@return table settings
function M.settings(task, progress)
    local options = task.options
    local settings = {
        max_evaluations = options.max_evaluations,
        max_time = options.max_time,
        keep_path = options.keep_path or options.keep_path == nil and task.layout.size <= PATH_LIMIT,
    }
    local live = options.trace or options.callback
    if not live and not M.progress_allowed then return settings end
    local began = core.clock()
    local due = began + 1
    settings.watch_interval = not live and 0.2 or nil
    function settings.watch(iteration, numbers)
        local row = row_at(task, iteration, numbers, 0)
        if options.trace then
            print_row(task, row, numbers)
        elseif core.clock() >= due then
            due = core.clock() + 0.15
            progress:show(
                ("%s: iteration %d, value %s, %.0f s"):format(
                    task.who,
                    iteration,
                    text.number(row.value, 10),
                    core.clock() - began
                )
            )
        end
        return options.callback and options.callback(row) == true
    end
    return settings
end

return M
