---Converts between the start's shape and one flat vector of its free scalars.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local numbers = require "nadir.base.numbers"
local parameters = require "nadir.model.parameters"
local triangles = require "nadir.model.triangle"

local fail, kind = errors.fail, core.kind

local DEEPEST = 20

---@class nadir.Node
---@field kind "number"|"list"|"vector"|"matrix"|"table"
---@field path string
---@field keys any[] of a table
---@field children nadir.Node[] of a table
---@field has_named_numbers? boolean it is a table of nothing but free single numbers, by name
---@field signature? string
---@field offset integer of a leaf, in the flat vector
---@field variable_offset integer of a free leaf, among the search variables
---@field count integer
---@field rows integer of a matrix
---@field domain string
---@field is_random? boolean
---@field triangle? nadir.Triangle of a covariance, whose free entries those are
---@field fixed? nadir.Array the entries of a leaf that is not free; for random effects, where they start
---@field lower? nadir.Array
---@field upper? nadir.Array

---@class nadir.Layout
---@field root nadir.Node
---@field leaves nadir.Node[] the free ones, in order
---@field effects? nadir.Node[] the leaves of random effects, if there are any
---@field size integer
---@field simplexes integer
---@field start nadir.Array
---@field blocks (string|integer)[] domains and sizes in turn, for core.session
---@field lower? nadir.Array closed bounds, if there are any
---@field upper? nadir.Array
local Layout = {}
Layout.__index = Layout

---Runs of digits compare as numbers, so that b2 comes before b10.
local function natural_key(name)
    return name:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end) .. "\0" .. name
end

---Lua's own < follows the locale.
local function bytewise_less(a, b)
    for i = 1, math.min(#a, #b) do
        if a:byte(i) ~= b:byte(i) then return a:byte(i) < b:byte(i) end
    end
    return #a < #b
end

local function ordered_keys(who, value, path)
    local keys, sort_key, length = {}, {}, rawlen(value)
    for key in next, value do
        if type(key) == "string" and length == 0 then
            keys[#keys + 1], sort_key[key] = key, natural_key(key)
        elseif math.type(key) ~= "integer" or key < 1 or key > length then
            fail(
                "%s: %s must be a list or a table of named parameters, but has the key %s",
                who,
                path ~= "" and path or "the start",
                errors.describe(key)
            )
        end
    end
    table.sort(keys, function(a, b) return bytewise_less(sort_key[a], sort_key[b]) end)
    for i = 1, length do
        keys[i] = i
    end
    return keys
end

local function is_plain_list(value)
    local count = 0
    for _, entry in next, value do
        if type(entry) ~= "number" and kind(entry) ~= "number" then return false end
        count = count + 1
    end
    return count > 0 and count == rawlen(value)
end

local function path_to(path, key)
    if type(key) == "number" then return ("%s[%d]"):format(path ~= "" and path or "x", key) end
    return path ~= "" and path .. "." .. key or key
end

function Layout:add_leaf(who, value, wrapper, path, pieces)
    local its_kind, domain = kind(value), wrapper and wrapper.domain or "free"
    local entries = core.plain(value, who)
    local node = {
        kind = its_kind == "table" and "list" or its_kind,
        path = path ~= "" and path or "x",
        domain = domain,
        offset = self.size,
        variable_offset = self:dimension(),
        count = 1,
    }
    if its_kind ~= "number" then
        node.rows, node.count = entries.rows, entries.rows * entries.columns
    end
    if node.count == 0 or domain == "fixed" or domain == "random" then
        node.fixed = parameters.entries(who, entries)
        node.is_random = domain == "random" and node.count > 0
        if node.is_random then
            self.effects = self.effects or {}
            self.effects[#self.effects + 1] = node
        end
        return node
    end
    if domain == "covariance" then
        node.triangle = triangles.new(node.rows)
        entries = node.triangle:pack(entries)
        node.count = #entries
    end
    if wrapper then
        node.lower, node.upper = wrapper.lower, wrapper.upper
    end
    self.size, self.leaves[#self.leaves + 1], pieces[#pieces + 1] = self.size + node.count, node, entries
    self.simplexes = self.simplexes + (domain == "simplex" and 1 or 0)
    local blocks = self.blocks
    blocks[#blocks + 1], blocks[#blocks + 2] = domain == "bounded" and "free" or domain, node.count
    return node
end

---A wrapper around a list of rows applies to each row.
local function wrap_row(wrapper, rows, i)
    if wrapper.domain ~= "bounded" then return parameters[wrapper.domain](rows[i]) end
    local at = core.fill(i, #rows, #rows[i])
    return parameters.bounded(rows[i], wrapper.lower[at], wrapper.upper[at])
end

function Layout:add(who, value, path, pieces, depth)
    local wrapper = parameters.is_wrapped(value) and value or nil
    value = wrapper and wrapper.value or value
    local its_kind = kind(value)
    if
        its_kind == "number"
        or its_kind == "vector"
        or its_kind == "matrix"
        or its_kind == "table" and is_plain_list(value)
    then
        return self:add_leaf(who, value, wrapper, path, pieces)
    end
    if its_kind ~= "table" or depth > DEEPEST then
        fail(
            "%s: %s must be a number, a list, an array or a table of those, not %s",
            who,
            path ~= "" and "the start of " .. path or "the start",
            depth > DEEPEST and "nested without end" or errors.describe(value)
        )
    end
    local node = { kind = "table", path = path, keys = ordered_keys(who, value, path), children = {} }
    for k, key in ipairs(node.keys) do
        local child = wrapper and wrap_row(wrapper, value, key) or value[key]
        node.children[k] = self:add(who, child, path_to(path, key), pieces, depth + 1)
    end
    node.has_named_numbers = type(node.keys[1]) == "string"
    for _, child in ipairs(node.children) do
        node.has_named_numbers = node.has_named_numbers and child.kind == "number" and not child.fixed
    end
    return node
end

---@param field "lower"|"upper"
---@param open? table<string, number> the edges of open domains
function Layout:limits(field, open)
    local pieces = {}
    for k, leaf in ipairs(self.leaves) do
        pieces[k] = leaf[field]
            or core.fill(open and open[leaf.domain] or field == "lower" and -math.huge or math.huge, 0, leaf.count)
    end
    return core.join(pieces, "the bounds")
end

---The edges of every domain, open or closed.
---@return nadir.Array lower
---@return nadir.Array upper
function Layout:edges()
    local lower = self:limits("lower", { positive = 0, probability = 0, simplex = 0 })
    for _, leaf in ipairs(self.leaves) do
        for _, k in ipairs(leaf.triangle and leaf.triangle.diagonal or {}) do
            lower[leaf.offset + k] = 0
        end
    end
    return lower, self:limits("upper", { probability = 1, simplex = 1 })
end

---Those edges, drawn in around a point until every ordered list and covariance between them is inside its domain.
---@param theta nadir.Array
---@return nadir.Array lower
---@return nadir.Array upper
function Layout:box_around(theta)
    local lower, upper = self:edges()
    for _, leaf in ipairs(self.leaves) do
        local room = leaf.triangle and leaf.triangle:room(core.slice(theta, leaf.offset, leaf.count))
        for k = 1, (room or leaf.domain == "ordered") and leaf.count or 0 do
            local i = leaf.offset + k
            lower[i] = room and theta[i] - room[k] or k > 1 and (theta[i - 1] + theta[i]) / 2 or -math.huge
            upper[i] = room and theta[i] + room[k] or k < leaf.count and (theta[i] + theta[i + 1]) / 2 or math.huge
        end
    end
    return lower, upper
end

---The domain that scalar i has by itself: within a joint domain, that is all that is sure of it.
---@param i integer
---@return string
function Layout:domain_of(i)
    local leaf, k = self:locate(i)
    if leaf.triangle then return leaf.triangle.row[k] == leaf.triangle.column[k] and "positive" or "free" end
    return leaf.domain == "ordered" and "free" or leaf.domain
end

---Like an array, a list of parameters can be indexed by a list or an array of positions.
local List = {}

function List:__index(key)
    local its_kind = kind(key)
    if its_kind == "vector" or its_kind == "matrix" or its_kind == "table" then
        return core.as_array(self, "indexing")[key]
    end
end

local function build_leaf(node, flat, offset)
    local its_kind = node.kind
    if its_kind == "number" then return flat[offset + 1] end
    if its_kind == "list" then return setmetatable(core.unpack(flat, offset, node.count), List) end
    if node.triangle then return node.triangle:unpack(core.slice(flat, offset, node.count)) end
    return core.slice(flat, offset, node.rows, its_kind == "matrix" and node.count // math.max(node.rows, 1) or nil)
end

local function build(node, flat, fill)
    if node.has_named_numbers then return core.unpack_named(flat, node.children[1].offset, node.keys) end
    if node.kind == "table" then
        local value, children = {}, node.children
        for k, key in ipairs(node.keys) do
            value[key] = build(children[k], flat, fill)
        end
        return node.keys[1] == 1 and setmetatable(value, List) or value
    end
    if not node.fixed then return build_leaf(node, flat, node.offset) end
    if node.is_random then return nil end
    return build_leaf(node, fill and core.fill(fill, 0, node.count) or node.fixed, 0)
end

---A new value in the start's shape, without any random effects.
---@param flat nadir.Array
---@param fill? number stands for fixed parameters, instead of their values
function Layout:shape(flat, fill) return build(self.root, flat, fill) end

---A gradient in the start's shape. The slope of an entry of a covariance is shared with its mirror image.
---@param flat nadir.Array
function Layout:shape_gradient(flat)
    for _, leaf in ipairs(self.leaves) do
        if leaf.triangle then
            flat = flat:copy()
            for k = 1, leaf.count do
                flat[leaf.offset + k] = flat[leaf.offset + k] / leaf.triangle.copies[k]
            end
        end
    end
    return self:shape(flat, 0)
end

---@param packing "pack"|"pack_gradient" the method of a triangle
local function collect(node, value, what, pieces, packing)
    local its_kind = kind(value)
    if node.kind == "table" and (its_kind == "table" or its_kind == "vector" or its_kind == "matrix") then
        for k, key in ipairs(node.keys) do
            if not node.children[k].fixed then collect(node.children[k], value[key], what, pieces, packing) end
        end
        return
    end
    if its_kind == "table" and node.kind ~= "number" and rawlen(value) > 0 then
        value, its_kind = core.as_array(value, what), "vector"
    end
    local is_array = its_kind == "vector" or its_kind == "matrix"
    if node.fixed then return end
    local count = node.triangle and node.rows * node.rows or node.count
    if
        node.kind == "number" and its_kind ~= "number"
        or node.kind ~= "number"
            and not (is_array and value.rows == node.rows and value.rows * value.columns == count)
    then
        fail(
            "%s must have the start's shape, but for %s it has %s",
            what,
            node.path ~= "" and node.path or "the whole",
            errors.describe(value)
        )
    end
    pieces[#pieces + 1] = node.triangle and node.triangle[packing](node.triangle, value) or value
end

---The free entries of a value in the start's shape.
---@param what string names the value in messages
---@return nadir.Array
function Layout:flatten(value, what)
    local pieces = {}
    collect(self.root, value, what, pieces, "pack")
    return core.join(pieces, what)
end

---The same for a gradient, in which the slopes of a covariance's mirror images add up.
---@param what string
---@return nadir.Array
function Layout:flatten_gradient(value, what)
    local pieces = {}
    collect(self.root, value, what, pieces, "pack_gradient")
    return core.join(pieces, what)
end

---@param i integer
---@return nadir.Node leaf that holds scalar i
---@return integer position within it
function Layout:locate(i)
    local leaves, low, high = self.leaves, 1, #self.leaves
    while low < high do
        local middle = (low + high + 1) // 2
        if leaves[middle].offset < i then
            low = middle
        else
            high = middle - 1
        end
    end
    return leaves[low], i - leaves[low].offset
end

---@param i integer
---@param labels? table<string, string[]>
---@return string
function Layout:name(i, labels)
    local leaf, k = self:locate(i)
    if leaf.kind == "number" then return leaf.path end
    local row = (k - 1) % leaf.rows + 1
    local label = labels and (labels[leaf.path] or leaf == self.root and labels)
    if leaf.triangle then
        local i_row, i_column = leaf.triangle.row[k], leaf.triangle.column[k]
        return ("%s[%s][%s]"):format(
            leaf.path,
            label and label[i_row] or i_row,
            label and label[i_column] or i_column
        )
    end
    if label and label == labels and leaf.kind ~= "matrix" then return tostring(label[row]) end
    local name = leaf.path .. "[" .. tostring(label and label[row] or row) .. "]"
    return leaf.kind == "matrix" and ("%s[%d]"):format(name, (k - 1) // leaf.rows + 1) or name
end

---@param labels? table<string, string[]>
---@return string[]
function Layout:names(labels)
    local names = core.table(self.size, 0)
    if self.root.has_named_numbers then return table.move(self.root.keys, 1, self.size, 1, names) end
    for i = 1, self.size do
        names[i] = self:name(i, labels)
    end
    return names
end

---@param who string
function Layout:check_labels(who, labels)
    local leaf_at = {}
    for _, leaf in ipairs(self.leaves) do
        leaf_at[leaf.path] = leaf
    end
    for path, list in pairs(labels[1] and { x = labels } or labels) do
        local leaf = leaf_at[path]
            or fail(
                "%s: `labels` names no free parameter `%s`%s",
                who,
                tostring(path),
                errors.suggest(path, errors.sorted_keys(leaf_at))
            )
        if type(list) ~= "table" or #list ~= leaf.rows then
            fail(
                "%s: the labels of `%s` must be a list of %d, not %s",
                who,
                path,
                leaf.rows or 0,
                errors.describe(list)
            )
        end
    end
end

local function rewrap(node, value, wrap_effects)
    if node.kind == "table" then
        for k, key in ipairs(node.keys) do
            value[key] = rewrap(node.children[k], rawget(value, key), wrap_effects)
        end
        return value
    end
    if node.is_random then return wrap_effects(build_leaf(node, node.fixed, 0), node) end
    return node.domain == "free" and value or parameters[node.domain](value, node.lower, node.upper)
end

---A start with the same shape and domains, at other values.
---@param flat nadir.Array
function Layout:restart(flat) return rewrap(self.root, self:shape(flat), parameters.random) end

---The same, with any random effects fixed.
---@param flat nadir.Array
function Layout:restart_parameters(flat) return rewrap(self.root, self:shape(flat), parameters.fixed) end

---The start, with its random effects as free parameters.
---@param stays_random? table<nadir.Node, boolean> all but these
function Layout:joint_start(stays_random)
    return rewrap(
        self.root,
        self:shape(self.start),
        function(effects, leaf) return stays_random and stays_random[leaf] and parameters.random(effects) or effects end
    )
end

---1 for each entry of the joint start that is a random effect.
---@param is_marked? table<nadir.Node, boolean> only in these leaves
---@return nadir.Array
function Layout:effect_mask(is_marked)
    local pieces, parameters_before = {}, 0
    for k, leaf in ipairs(self.effects) do
        pieces[2 * k - 1] = core.fill(0, 0, leaf.offset - parameters_before)
        pieces[2 * k] = core.fill((not is_marked or is_marked[leaf]) and 1 or 0, 0, leaf.count)
        parameters_before = leaf.offset
    end
    pieces[#pieces + 1] = core.fill(0, 0, self.size - parameters_before)
    return core.join(pieces, "the effects")
end

---Later starts take these values for the random effects.
---@param effects nadir.Array
function Layout:start_effects_at(effects)
    local offset = 0
    for _, leaf in ipairs(self.effects) do
        leaf.fixed, offset = core.slice(effects, offset, leaf.count), offset + leaf.count
    end
end

local function add_signature(node, parts)
    if node.kind == "table" then
        for _, child in ipairs(node.children) do
            add_signature(child, parts)
        end
        return parts
    end
    local values = node.fixed and core.bytes(node.fixed) or ""
    parts[#parts + 1] = ("s4s1jjs"):pack(node.path, node.kind, node.rows or 0, node.count, values)
    return parts
end

---A string that two layouts share only if they give the same values from the same flat vector.
---@return string
function Layout:signature()
    local root = self.root
    root.signature = root.signature or table.concat(add_signature(root, {}))
    return root.signature
end

local function has_numbers(node)
    for _, child in ipairs(node.children or {}) do
        if has_numbers(child) then return true end
    end
    return node.kind ~= "table" and node.count > 0
end

---The number of search variables: a simplex has one fewer than its entries.
---@return integer
function Layout:dimension() return self.size - self.simplexes end

-- Many small fits have starts of one form, which takes longer to work out than they do to solve. This is the last such
-- start's, if it had only named numbers without bounds. Nodes never change, so layouts can share them.
local last_form ---@type { root: nadir.Node, leaves: nadir.Node[], blocks: table }?

---@return nadir.Layout|nil
local function in_last_form(who, start)
    if not last_form or type(start) ~= "table" or getmetatable(start) then return nil end
    local leaves, values, count = last_form.leaves, core.table(#last_form.leaves, 0), 0
    for _ in next, start do
        count = count + 1
    end
    if count ~= #leaves then return nil end
    for k = 1, count do
        local value, domain = start[leaves[k].path], leaves[k].domain
        if domain ~= "free" then value = parameters.is_wrapped(value) and value.domain == domain and value.value end
        if type(value) ~= "number" or value - value ~= 0 then return nil end
        values[k] = value
    end
    return setmetatable({
        root = last_form.root,
        leaves = leaves,
        blocks = last_form.blocks,
        size = count,
        simplexes = 0,
        start = core.as_array(values, who),
    }, Layout)
end

local function new_layout(who, start)
    local self, pieces = setmetatable({ leaves = {}, blocks = {}, size = 0, simplexes = 0 }, Layout), {}
    self.root = self:add(who, start, "", pieces, 0)
    if not has_numbers(self.root) then fail("%s: the start has no parameters", who) end
    local flat = pieces[1]
    self.start = #pieces == 1 and kind(flat) == "vector" and flat or core.join(pieces, who)
    if not numbers.are_finite(self.start) then
        local i = math.tointeger(core.which(self.start * 0)[1]) or 1
        fail("%s: the start of %s is %s", who, self:name(i), errors.describe(self.start[i]))
    end
    for _, leaf in ipairs(self.leaves) do
        if leaf.lower and not self.lower then
            self.lower, self.upper = self:limits("lower"), self:limits("upper")
        end
    end
    if self.root.has_named_numbers and not self.lower then
        last_form = { root = self.root, leaves = self.leaves, blocks = self.blocks }
    end
    return self
end

---@param who string the public function
---@return nadir.Layout
return function(who, start) return in_last_form(who, start) or new_layout(who, start) end
