---The history of a search as rows, from the numbers that its session keeps.
local core = require "nadir.core"

-- The numbers of an iteration that come before its point.
local FIELDS = 5

local M = { FIELDS = FIELDS }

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
function M.row_at(task, iteration, numbers, offset)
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
function M.rows(task, numbers)
    local rows = {}
    for i = 1, numbers.columns do
        rows[i] = M.row_at(task, i - 1, numbers, (i - 1) * numbers.rows)
    end
    return rows
end

return M
