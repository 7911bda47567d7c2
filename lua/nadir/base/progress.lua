---A line on the terminal that is rewritten in place, and erased when its holder closes.
local core = require "nadir.core"

local M = {}

---@class nadir.Progress
---@field shown? boolean
local Progress = {}
Progress.__index = Progress

local owner
M.allowed = core.terminal(2) ~= nil

---@param line string
function Progress:show(line)
    if not M.allowed or owner and owner ~= self then return end
    owner, self.shown = self, true
    io.stderr:write("\r", line:sub(1, (core.terminal(2) or 80) - 1), "\27[K")
end

function Progress:__close()
    if not self.shown then return end
    io.stderr:write("\r\27[K")
    owner, self.shown = nil, false
end

---@return nadir.Progress
function M.new() return setmetatable({}, Progress) end

return M
