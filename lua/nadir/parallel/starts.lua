---Space-filling starts: a Latin hypercube, in any dimension, over given ranges or each parameter's own scale.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local random = require "nadir.array.random"

local WHO = "nd.multistart"

local function is_pair(range)
    return type(range) == "table" and #range == 2 and type(range[1]) == "number" and type(range[2]) == "number"
end

---Sets ranges[i] for each free scalar that has one. One pair may serve a whole list.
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
    for k = 1, node.count do
        local range = is_pair(given) and given or given[(k - 1) % (node.rows or 1) + 1]
        range = node.kind == "matrix"
                and not is_pair(range)
                and type(range) == "table"
                and range[(k - 1) // node.rows + 1]
            or range
        if not (is_pair(range) and range[1] <= range[2] and range[2] - range[1] < math.huge) then
            errors.fail("%s: a range of %s is not a finite { low, high }", WHO, what)
        end
        ranges[node.offset + k] = range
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

---@param layout nadir.Layout
---@param count integer
---@param given_ranges? table
---@param seed integer
---@return nadir.Array starts a column for each
return function(layout, count, given_ranges, seed)
    local ranges, columns, rng = {}, {}, random.rng(seed, -1)
    collect(layout.root, given_ranges, ranges)
    local lower, upper = layout:edges()
    for _, leaf in ipairs(layout.leaves) do
        local total = 0
        for i = leaf.offset + 1, leaf.offset + leaf.count do
            local u = (rng:permutation(count) - rng:uniform(count)) / count
            columns[i] = spread(u, layout.start[i], leaf.domain, lower[i], upper[i], ranges[i], layout:name(i))
            total = total + columns[i]
        end
        for i = leaf.offset + 1, leaf.domain == "simplex" and leaf.offset + leaf.count or 0 do
            columns[i] = columns[i] / total
        end
    end
    return array.transpose(core.slice(core.join(columns, WHO), 0, count, layout.size))
end
