---Differential evolution (Storn and Price 1997) among minima: each trial descends before it meets its parent, as in
---Locatelli, Maischberger and Schoen (2014).
local core = require "nadir.core"
local numbers = require "nadir.base.numbers"

local where = core.elementwise.where

-- The population has this many members, half as many more as there are parameters, and at most the second number.
local LEAST_MEMBERS, MOST_MEMBERS = 10, 40
-- The least weight of a difference; the greatest is 1.
local LEAST_WEIGHT = 0.4

---Three members, all different from each other and from the parent.
local function partners(landscape, members, parent)
    local chosen, is_taken = {}, { [parent] = true }
    while #chosen < 3 do
        local member = members[landscape:pick(#members)]
        if not is_taken[member] then
            chosen[#chosen + 1], is_taken[member] = member, true
        end
    end
    return chosen[1].place, chosen[2].place, chosen[3].place
end

---@alias nadir.Breeding fun(landscape: nadir.Landscape, members: nadir.Minimum[], parent: nadir.Minimum): nadir.Array

local function weight(landscape) return LEAST_WEIGHT + (1 - LEAST_WEIGHT) * landscape:uniform() end

---The classic rule, rand/1/bin, with any rate of crossover.
---@type nadir.Breeding
local function from_others(landscape, members, parent)
    local a, b, c = partners(landscape, members, parent)
    return where(landscape:choose(landscape:uniform()), a + weight(landscape) * (b - c), parent.place)
end

---Current-to-best/1, whole, so that turning the axes changes nothing.
---@type nadir.Breeding
local function towards_best(landscape, members, parent)
    local a, b = partners(landscape, members, parent)
    local pull = weight(landscape) * (landscape.best.place - parent.place)
    return parent.place + pull + landscape:uniform() / 2 * (a - b)
end

---Best/1/bin, with a few parameters changed.
---@type nadir.Breeding
local function near_best(landscape, members, parent)
    local a, b, c = partners(landscape, members, parent)
    return where(landscape:choose(1 / landscape.size), a + landscape:uniform() * (b - c), landscape.best.place)
end

---Brings back values that the whole population has lost.
---@type nadir.Breeding
local function mutate_best(landscape)
    return where(landscape:choose(landscape:uniform() / landscape.size), landscape:draw(), landscape.best.place)
end

local BREEDINGS = { from_others, towards_best, near_best, mutate_best, towards_best }

---Copies and mirror images of one minimum would soon be all that is left.
local function is_known(members, found)
    for _, member in ipairs(members) do
        if math.abs(member.value - found.value) <= numbers.same_within(found.value) then return true end
    end
    return false
end

---@param landscape nadir.Landscape
---@param start nadir.Array
return function(landscape, start)
    local count = landscape.plan.population or math.min(LEAST_MEMBERS + landscape.size // 2, MOST_MEMBERS)
    local members = { landscape:descend(start) }
    while #members < count and not landscape:is_exhausted() do
        members[#members + 1] = landscape:descend(landscape:draw())
    end
    while not landscape:is_exhausted() do
        local k = landscape.descents % count + 1
        local parent, breed = members[k], BREEDINGS[landscape:pick(#BREEDINGS)]
        local is_alive = parent.value < math.huge
        local found = landscape:descend(is_alive and breed(landscape, members, parent) or landscape:draw())
        if found.value < parent.value and not is_known(members, found) then members[k] = found end
    end
end
