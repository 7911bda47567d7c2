---An inner function whose `if`s depend on its arguments, as a choice among the branches that it has been seen to take.
---On any other it is NaN, and the recording around it must be made again.
local core = require "nadir.core"

---@class nadir.Branches
---@field result any recorded
---@field is_known any recorded: 0 on a branch that was not traced
---@field count integer 0 for a function with no such `if`
---@field f function
---@field seen table<integer, boolean>
local Branches = {}
Branches.__index = Branches

---Traces the function once more.
---@param ... any a stand-in and its value, for each argument
---@return boolean is_new
function Branches:trace(...)
    local result, condition, key = core.trace(self.f, ...)
    if not condition then
        self.result, self.is_known = result, 1
        return false
    end
    if self.seen[key] then return false end
    self.seen[key], self.count = true, self.count + 1
    self.result = core.elementwise.where(condition, result, self.result or (0 / 0))
    self.is_known = self.is_known + condition
    return true
end

---@param f function
---@return nadir.Branches
return function(f) return setmetatable({ f = f, is_known = 0, count = 0, seen = {} }, Branches) end
