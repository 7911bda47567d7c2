---Monotonic basin hopping (Wales and Doye 1997; Leary 2000): a walk from each minimum to one that is no higher.
---It never climbs, since the other runs are a cheaper way into other funnels.
local core = require "nadir.core"

local where = core.elementwise.where

-- Steps are shares of the parameters' widths. They adapt by the second factor, until the third share of hops escapes
-- from the basin.
local FIRST_STEP, ADAPTATION, ESCAPES = 0.1, 1.1, 0.7
-- The standard deviation of a step's logarithm, for basins of other sizes.
local JITTER = 0.7
local REMEMBERED_HOPS = 20

---@class nadir.Walk
---@field landscape nadir.Landscape
---@field here nadir.Minimum
---@field hops nadir.Array[] recent differences between neighbouring minima
---@field steps table<function, number> of the moves that have one

---@alias nadir.Move fun(walk: nadir.Walk, step: number): nadir.Array

---@type nadir.Move
local function shift_all(walk, step)
    local landscape = walk.landscape
    return walk.here.place + landscape.widths * landscape.rng:normal(landscape.size, 0, step)
end

---@type nadir.Move
local function shift_one(walk, step)
    local landscape = walk.landscape
    return walk.here.place + landscape.widths * landscape:choose(0) * (landscape:pick(2) == 1 and step or -step)
end

---A frequency, or the centre of a peak, may have to go anywhere.
---@type nadir.Move
local function redraw_one(walk) return where(walk.landscape:choose(0), walk.landscape:draw(), walk.here.place) end

---@type nadir.Move
local function redraw_some(walk)
    local landscape = walk.landscape
    return where(landscape:choose(landscape:uniform() ^ 2), landscape:draw(), walk.here.place)
end

---Where minima form a lattice, earlier hops lie along it, however it is turned.
---@type nadir.Move
local function repeat_hop(walk, step)
    local landscape, hops = walk.landscape, walk.hops
    if not hops[1] then return redraw_some(walk, step) end
    return walk.here.place + hops[landscape:pick(#hops)] * (landscape:pick(2) == 1 and 1 or -1)
end

local MOVES = { shift_all, redraw_one, shift_one, shift_all, redraw_some, repeat_hop }

---@param walk nadir.Walk
---@param move nadir.Move
---@return nadir.Minimum
local function hop(walk, move)
    local landscape, step = walk.landscape, walk.steps[move]
    local found = landscape:descend(move(walk, step and step * math.exp(JITTER * landscape.rng:normal())))
    if not step then return found end
    local has_escaped = not landscape:is_same(found, walk.here)
    walk.steps[move] = math.min(1, step * ADAPTATION ^ (has_escaped and ESCAPES - 1 or ESCAPES))
    if has_escaped and found.value < math.huge then
        table.insert(walk.hops, 1, found.place - walk.here.place)
        walk.hops[REMEMBERED_HOPS + 1] = nil
    end
    return found
end

---@param landscape nadir.Landscape
---@param start nadir.Array
return function(landscape, start)
    local steps = { [shift_all] = FIRST_STEP, [shift_one] = FIRST_STEP }
    local walk = { landscape = landscape, here = landscape:descend(start), hops = {}, steps = steps }
    while not landscape:is_exhausted() do
        local found = walk.here.value < math.huge and hop(walk, MOVES[landscape.descents % #MOVES + 1])
            or landscape:descend(landscape:draw())
        if found.value <= walk.here.value then walk.here = found end
    end
end
