---An inner function whose `if`s depend on its arguments, as a choice among the branches that it has been seen to take.
---On any other it is NaN, and the recording around it must be made again.
local core = require "nadir.core"

-- No round share, so that a point within a stretch is on no further switch.
local ODD_SHARE = 0.382
-- These find both ends of every window. A stretch that is still unknown holds many branches, and is divided at once.
local ROUNDS_FOR_WINDOWS = 2
-- So many stretches this narrow against the range, yet wider than rounding, are the branches of a bisection.
local MOST_SLIVERS, SLIVER, ROUNDING = 8, 1e-9, 1e-14
-- A loop of `if`s has a long path for each branch, so the work grows as their square. This is about 3 million turns.
local MOST_BYTES = 24e6

---@class nadir.Branches
---@field count integer 0 for a function with no such `if`
---@field f function
---@field has_plain_floors boolean `//` then gives a number that == can read, and a branch for each
---@field sole any the result, while there are no branches
---@field paths string[]
---@field results any[]
---@field seen table<string, boolean>
---@field bytes integer of the paths
local Branches = {}
Branches.__index = Branches

---Traces the function once more.
---@param ... any a stand-in and its value, for each argument
---@return boolean is_new, any result
function Branches:trace(...)
    local result, path, has_lost_floor = core.trace(self.f, self.has_plain_floors, ...)
    if has_lost_floor then
        result, path = core.trace(self.f, true, ...)
    end
    if path == "" then self.sole = result end
    if path == "" or self.seen[path] then return false, result end
    self.seen[path], self.count, self.bytes = true, self.count + 1, self.bytes + #path
    self.paths[self.count], self.results[self.count] = path, result
    return true, result
end

---@return any result, any is_known recorded: 0 on a branch that was not traced
function Branches:merge()
    if self.count == 0 then return self.sole, 1 end
    return core.choose(self.paths, self.results)
end

local function within(from, to)
    if from == -math.huge then return to - math.max(1, math.abs(to)) / ODD_SHARE end
    if to == math.huge then return from + math.max(1, math.abs(from)) / ODD_SHARE end
    return from + ODD_SHARE * (to - from)
end

---Traces the branches that the first argument meets within a range, while any second one is held at a value.
---The solve may never come to these points, so an error at one is passed over.
---@param range { from: number, to: number, most_branches: integer }
---@param found fun(at: number, result: any) is told of each new one
---@param x integer a stand-in
---@param ... any the second, and its value
---@return boolean is_complete
function Branches:survey(range, found, x, ...)
    local round, slivers, width = 0, 0, math.abs(range.to - range.from)
    while self.count > 0 do
        local before, k = self.count, 1
        local stretches = core.unknown_stretches(select(2, self:merge()), range.from, range.to, x, ...)
        local ends = core.unpack(stretches, 0, #stretches)
        round = round + 1
        while ends[k] do
            if self.count >= range.most_branches or self.bytes > MOST_BYTES then return false end
            local from, to = ends[k], ends[k + 1]
            local at = within(from, to)
            if to - from < SLIVER * math.min(width, math.abs(at)) and to - from > ROUNDING * math.abs(at) then
                slivers = slivers + 1
                if slivers > MOST_SLIVERS then return false end
            end
            local succeeded, is_new, result = pcall(self.trace, self, x, at, ...)
            if not succeeded and tostring(is_new):find("interrupted") then error(is_new, 0) end
            if succeeded and is_new then
                found(at, result)
                if round > ROUNDS_FOR_WINDOWS then table.move({ from, at, at, to }, 1, 4, #ends + 1, ends) end
            end
            k = k + 2
        end
        if self.count == before then break end
    end
    return true
end

---@param f function
---@param has_plain_floors? boolean
---@return nadir.Branches
return function(f, has_plain_floors)
    local self =
        { f = f, has_plain_floors = has_plain_floors, count = 0, bytes = 0, paths = {}, results = {}, seen = {} }
    return setmetatable(self, Branches)
end
