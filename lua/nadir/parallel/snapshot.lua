---All that some tasks can reach, as it stands, so that what one of them changes can be undone before the next.
local core = require "nadir.core"
local library = require "nadir.parallel.library"

---@class nadir.Snapshot
---@field store any[] see src/bind/snapshot.c
---@field ends integer[] the store's length after each item, from 0
---@field size integer its whole length, which is what a full undo costs
---@field modules table<any, any>
---@field input file*
---@field output file*
---@field needs_copy boolean it reaches a coroutine, or an iterator of gmatch, whose progress cannot be undone
local Snapshot = {}
Snapshot.__index = Snapshot

-- In places of the store: those near a task take about as long to check as an empty task takes to run, and a small
-- snapshot a fraction of the least of fits.
local NEAR, SMALL = 400, 2000

local OFTEN_EXTENDED = { math = true, string = true, table = true }

local function library_tables()
    local seen = { [package.loaded] = true }
    for name, module in pairs(package.loaded) do
        seen[module] = library.is_nadir_module(name) or seen[module]
    end
    for _, name in ipairs(library.STANDARD) do
        seen[package.loaded[name] or seen] = not OFTEN_EXTENDED[name] or nil
    end
    return seen
end

---The tables that a function holds. An item is often a key to one of them, whose entry is then as near as the item.
local function tables_of(f, seen)
    local tables = {}
    for k = 1, type(f) == "function" and debug.getinfo(f, "u").nups or 0 do
        local name, value = debug.getupvalue(f, k)
        tables[#tables + 1] = type(value) == "table" and not seen[value] and name ~= "_ENV" and value or nil
    end
    return tables
end

---Whether a full undo is cheap enough to follow every task.
---@return boolean
function Snapshot:is_small() return self.size <= SMALL end

---Undoes changes to the item and the shared values, and to what lies nearest to them.
---@param index integer
function Snapshot:undo_near(index)
    if self.ends[index] then core.restore(self.store, self.ends[index - 1], self.ends[index], NEAR) end
    core.restore(self.store, self.ends[#self.ends], self.size, NEAR)
    self:undo_surroundings()
end

---@param index integer
---@return boolean changed
function Snapshot:undo_item(index) return core.restore(self.store, self.ends[index - 1], self.ends[index]) end

---A module that a task has loaded is forgotten, with its state and the globals that it set.
function Snapshot:undo_surroundings()
    local loaded, before = package.loaded, self.modules
    for name, module in next, loaded do
        if before[name] ~= module then
            if library.is_nadir_module(name) then before[name] = module end
            loaded[name] = before[name]
        end
    end
    if io.type(self.input) == "file" and io.input() ~= self.input then io.input(self.input) end
    if io.type(self.output) == "file" and io.output() ~= self.output then io.output(self.output) end
end

---@return boolean changed
function Snapshot:undo()
    self:undo_surroundings()
    return core.restore(self.store, 0, self.size)
end

Snapshot.__close = Snapshot.undo

---@param shared any what every task reaches; the globals and the user's modules are added
---@param item? fun(index: integer): any what one task reaches
---@param count? integer
---@return nadir.Snapshot
return function(shared, item, count)
    local self = { store = {}, ends = { [0] = 0 }, modules = {}, input = io.input(), output = io.output() }
    local seen, roots = library_tables(), {}
    local function remember(value)
        local length, needs_copy = core.remember(self.store, seen, value)
        self.needs_copy = self.needs_copy or needs_copy
        return length
    end
    local indexed = tables_of(shared, seen)
    for index = 1, item and count or 0 do
        local value = item and item(index)
        self.ends[index] = remember(value)
        for _, holder in ipairs(indexed) do
            remember(rawget(holder, value))
            self.ends[index] = remember(rawget(holder, index))
        end
    end
    for name, module in pairs(package.loaded) do
        self.modules[name], roots[#roots + 1] = module, not seen[module] and module or nil
    end
    remember(shared)
    self.size = remember(roots)
    return setmetatable(self, Snapshot)
end
