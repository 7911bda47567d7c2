---What follows a search live: `trace`, `callback` and the progress line.
local core = require "nadir.core"
local history = require "nadir.result.history"
local progress_line = require "nadir.base.progress"
local text = require "nadir.base.text"

local M = {}

local FIELDS, PATH_LIMIT = history.FIELDS, 100

local TRACED_PARAMETERS = 3
-- About as many as a session gets in the end.
local SETTINGS_OF_A_SOLVE = 16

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
    io.stdout:flush()
end

---Adds the limits and the watcher of a solve to a session's settings.
---@param task nadir.Task
---@param progress nadir.Progress
---@return table settings
function M.settings(task, progress)
    local options = task.options
    local settings = core.table(0, SETTINGS_OF_A_SOLVE)
    settings.max_evaluations, settings.max_time = options.max_evaluations, options.max_time
    settings.keep_path = options.keep_path or options.keep_path == nil and task.layout.size <= PATH_LIMIT
    local live = options.trace or options.callback
    if not live and not progress_line.allowed then return settings end
    local began = core.clock()
    local due = began + 1
    settings.watch_interval = not live and 0.2 or nil
    function settings.watch(iteration, numbers)
        local row = history.row_at(task, iteration, numbers, 0)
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
