---Whether a search has ended against points at which an inner solve fails. A replay gives only NaN, so plain calls ask.
local array = require "nadir.array"
local errors = require "nadir.base.errors"

-- Each parameter moves both ways by this share of its size, and only so many are tried.
local SHARE, MOST_PARAMETERS = 1e-4, 50
local WALL = "the search ended against points where the function has no value, as when %s is a little %s: %s"

---@param task nadir.Task
---@param theta nadir.Array
---@return string|nil advice with the solve's own reason
return function(task, theta)
    local f, size = task:metered().f, array.max(array.abs(theta), SHARE * array.abs(task.layout.start))
    local lower, upper = task.layout:edges()
    for i = 1, math.min(#theta, MOST_PARAMETERS) do
        for sign = -1, 1, 2 do
            local moved = theta + 0
            moved[i] = moved[i] + sign * SHARE * (size[i] > 0 and size[i] or SHARE)
            local reason = moved[i] > lower[i] and moved[i] < upper[i] and errors.first_failure(f, moved)
            if reason then return WALL:format(task.layout:name(i), sign < 0 and "lower" or "higher", reason) end
        end
    end
end
