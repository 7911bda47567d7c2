---Finds the nearest of many points. They are kept in the order of a weighted mean of their coordinates, and two points
---are at least as far apart as their means.
local array = require "nadir.array"
local random = require "nadir.array.random"

---A treap, threaded in order.
---@class nadir.Neighbours
---@field weights nadir.Array
---@field root? table
---@field count integer
local Neighbours = {}
Neighbours.__index = Neighbours

local BELOW, ABOVE = 1, 2
-- Multiples of 2^64 over the golden ratio are spread evenly enough to balance the tree.
local PRIORITY_STEP = 0x9E3779B97F4A7C15

local function insert(tree, node)
    if not tree then return node end
    local side = node.key < tree.key and BELOW or ABOVE
    local child = insert(tree[side], node)
    if child.priority < tree.priority then
        tree[side] = child
        return tree
    end
    tree[side], child[BELOW + ABOVE - side] = child[BELOW + ABOVE - side], tree
    return child
end

---The nodes on either side of a key.
function Neighbours:around(key)
    local node, before, after = self.root, nil, nil
    while node do
        if key < node.key then
            after, node = node, node[BELOW]
        else
            before, node = node, node[ABOVE]
        end
    end
    return before, after
end

---@param point nadir.Array
function Neighbours:add(point, value)
    self.count = self.count + 1
    local node = { key = array.dot(self.weights, point), value = value, priority = self.count * PRIORITY_STEP }
    node.before, node.after = self:around(node.key)
    if node.before then node.before.after = node end
    if node.after then node.after.before = node end
    self.root = insert(self.root, node)
end

---@param point nadir.Array
---@param radius nadir.Array for each coordinate, beyond which nothing is wanted
---@param distance fun(value: any): number? the largest difference of a coordinate, in its unit; nil if not wanted
---@return any value
function Neighbours:nearest(point, radius, distance)
    local key, window = array.dot(self.weights, point), array.dot(self.weights, radius)
    local before, after = self:around(key)
    local best, least = nil, math.huge
    while before or after do
        local node = before and not (after and after.key - key < key - before.key) and before or after
        if math.abs(node.key - key) > math.min(window, least) then break end
        local apart = distance(node.value)
        if apart and apart < least then
            best, least = node.value, apart
        end
        if node == before then
            before = node.before
        else
            after = node.after
        end
    end
    return best
end

---@param per_unit nadir.Array for each coordinate, one over its unit; 0 to leave it out of the order
---@return nadir.Neighbours
return function(per_unit)
    -- Unequal weights keep the points of a lattice apart.
    local shares = random.rng(0, 0):uniform(#per_unit, 0.5, 1) / #per_unit
    return setmetatable({ weights = shares * per_unit, count = 0 }, Neighbours)
end
