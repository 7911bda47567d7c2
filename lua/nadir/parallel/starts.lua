---Space-filling starts: a Latin hypercube, in any dimension, over given ranges or each parameter's own scale.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local random = require "nadir.array.random"

local M = {}

local WHO = "nd.multistart"
-- With this slope, the correlation of two variables reaches 0.9.
local STEEPEST = 2

local function is_pair(range)
    return type(range) == "table" and #range == 2 and type(range[1]) == "number" and type(range[2]) == "number"
end

---Sets ranges[i] for each free scalar that has one. One pair may serve a whole list; of a covariance, the variances.
---@param node nadir.Node
local function collect(node, given, ranges)
    if given == nil or node.fixed then return end
    local what = node.path ~= "" and node.path or "the start"
    if type(given) ~= "table" then
        errors.fail("%s: the range of %s must be { low, high }, not %s", WHO, what, errors.describe(given))
    end
    if node.kind == "table" then
        local known = {}
        for k, key in ipairs(node.keys) do
            known[key] = true
            collect(node.children[k], is_pair(given) and given or given[key], ranges)
        end
        for key in pairs(is_pair(given) and {} or given) do
            if not known[key] then errors.fail("%s: `ranges` names no parameter `%s`", WHO, tostring(key)) end
        end
        return
    end
    if not is_pair(given) and #given ~= (node.rows or 1) then
        errors.fail("%s: %s needs %d ranges, not %d", WHO, what, node.rows or 1, #given)
    end
    local places = node.triangle and node.triangle.diagonal
    for k = 1, places and #places or node.count do
        local range = is_pair(given) and given or given[(k - 1) % (node.rows or 1) + 1]
        range = node.kind == "matrix"
                and not places
                and not is_pair(range)
                and type(range) == "table"
                and range[(k - 1) // node.rows + 1]
            or range
        if not (is_pair(range) and range[1] <= range[2] and range[2] - range[1] < math.huge) then
            errors.fail("%s: a range of %s is not a finite { low, high }", WHO, what)
        end
        ranges[node.offset + (places and places[k] or k)] = range
    end
end

---Maps u in (0, 1) to starts. Without a range they crowd near the user's start, and thin out to thirty times its size.
local function spread(u, start, domain, lower, upper, range, name)
    if range then
        local low, high = math.max(range[1], lower), math.min(range[2], upper)
        if low > high or low == high and domain ~= "bounded" and (low == lower or low == upper) then
            errors.fail("%s: the range of %s lies outside its domain", WHO, name)
        end
        return domain == "positive" and low > 0 and high > 100 * low and low * (high / low) ^ u
            or low + (high - low) * u
    end
    if domain == "simplex" then return -array.log(u) end
    if domain == "positive" then return start * 100 ^ (2 * u - 1) end
    if upper - lower < math.huge then return lower + (upper - lower) * u end
    local x = start + (start ~= 0 and math.abs(start) or 1) * array.sinh(4.1 * (2 * u - 1))
    return array.where(array.less(x, lower), 2 * lower - x, array.where(array.less(upper, x), 2 * upper - x, x))
end

---Brings the entries of one start, each spread alone, into their joint domain.
---@type table<string, fun(entries: nadir.Array, leaf: nadir.Node): nadir.Numbers>
local JOINED = {}

function JOINED.simplex(entries) return entries / array.sum(entries) end

function JOINED.ordered(entries)
    local list = entries:tolist()
    table.sort(list)
    return list
end

---The entries below the diagonal, from 0 to 1, set the directions of the rows of a Cholesky factor.
function JOINED.covariance(entries, leaf)
    local triangle, root = assert(leaf.triangle), array.identity(leaf.rows)
    for k, u in ipairs(entries) do
        local i, j = triangle.row[k], triangle.column[k]
        if i > j then root[i][j] = STEEPEST * (2 * u - 1) / math.sqrt(i - 1) end
    end
    root = root * array.columns(array.sqrt(entries[triangle.diagonal] / array.sum(root ^ 2, "rows")))
    return triangle:pack(core.dot(root, array.transpose(root)))
end

---The edges of the domains, drawn in to the ranges.
---@param layout nadir.Layout
---@param given_ranges? table
---@return nadir.Array lower
---@return nadir.Array upper
function M.region(layout, given_ranges)
    local ranges, lower, upper = {}, layout:edges()
    collect(layout.root, given_ranges, ranges)
    for i, range in pairs(ranges) do
        if layout:domain_of(i) ~= "simplex" then
            lower[i], upper[i] = math.max(lower[i], range[1]), math.min(upper[i], range[2])
        end
    end
    return lower, upper
end

---Sorts the ordered lists of a point, and scales its simplexes, in place.
---@param layout nadir.Layout
---@param theta nadir.Array
function M.rejoin(layout, theta)
    for _, leaf in ipairs(layout.leaves) do
        local join = not leaf.triangle and JOINED[leaf.domain]
        for i, entry in ipairs(join and join(core.slice(theta, leaf.offset, leaf.count), leaf) or {}) do
            theta[leaf.offset + i] = entry
        end
    end
end

---@param layout nadir.Layout
---@param count integer
---@param given_ranges? table
---@param seed integer
---@return nadir.Array starts a column for each
function M.sample(layout, count, given_ranges, seed)
    local ranges, columns, rng = {}, {}, random.rng(seed, -1)
    collect(layout.root, given_ranges, ranges)
    local lower, upper = layout:edges()
    for i = 1, layout.size do
        local u, domain = (rng:permutation(count) - rng:uniform(count)) / count, layout:domain_of(i)
        columns[i] = domain == "free" and layout:locate(i).triangle and u
            or spread(u, layout.start[i], domain, lower[i], upper[i], ranges[i], layout:name(i))
    end
    local starts = array.transpose(core.slice(core.join(columns, WHO), 0, count, layout.size))
    for _, leaf in ipairs(layout.leaves) do
        for k = 1, JOINED[leaf.domain] and count or 0 do
            local entries = core.slice(starts, (k - 1) * layout.size + leaf.offset, leaf.count)
            for i, entry in ipairs(JOINED[leaf.domain](entries, leaf)) do
                starts[leaf.offset + i][k] = entry
            end
        end
    end
    return starts
end

return M
