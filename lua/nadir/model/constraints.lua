---What `subject_to` returns, as one vector of which each entry must be 0, or at least 0.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local returns = require "nadir.model.returns"

local each, kind = core.elementwise, core.kind

local M = {}

local DEEPEST, ROUNDING = 20, 1e-12
local MAKERS = "nd.exactly(a, b), nd.at_most(a, b) or nd.at_least(a, b)"

---@class nadir.Constraint
---@field a nadir.Numbers
---@field b nadir.Numbers
---@field gap nadir.Numbers a - b
---@field relation "="|"<="|">="
local Constraint = {}

function Constraint:__tostring() return ("a constraint, %s %s %s"):format(self.a, self.relation, self.b) end

local function side(who, value, which)
    local its_kind = kind(value)
    if its_kind == "number" or its_kind == "vector" or its_kind == "matrix" then return value end
    if its_kind == "table" and rawlen(value) > 0 then return core.as_array(value, who) end
    return errors.fail(
        "%s: the %s side must be a number, a list or an array, not %s",
        who,
        which,
        errors.describe(value)
    )
end

local function maker(name, relation)
    local who = "nd." .. name
    return function(a, b, further)
        if further ~= nil then errors.fail("%s takes two sides; for a range, give two constraints", who) end
        a, b = side(who, a, "left"), side(who, b, "right")
        return setmetatable({ a = a, b = b, gap = a - b, relation = relation }, Constraint)
    end
end

---@type fun(a: nadir.Numbers, b: nadir.Numbers): nadir.Constraint
M.exactly = maker("exactly", "=")
---@type fun(a: nadir.Numbers, b: nadir.Numbers): nadir.Constraint
M.at_most = maker("at_most", "<=")
---@type fun(a: nadir.Numbers, b: nadir.Numbers): nadir.Constraint
M.at_least = maker("at_least", ">=")

---One constraint's place in the vector.
---@class nadir.ConstraintPlace
---@field path any[] its keys
---@field relation string
---@field kind string
---@field rows integer
---@field count integer
---@field offset integer

---@class nadir.Constraints
---@field f fun(theta: nadir.Array): nadir.Array
---@field call fun(theta: nadir.Array, visit: fun(constraint: nadir.Constraint, path: any[]))
---@field stated fun(theta: nadir.Array): table as the user gave them
---@field who string
---@field places nadir.ConstraintPlace[]
---@field count integer
---@field equalities nadir.Array 1 for each
---@field signs nadir.Array of an entry over its a - b
local Constraints = {}
Constraints.__index = Constraints

local function before(a, b)
    if type(a) ~= type(b) then return type(a) == "number" end
    return a < b
end

---The keys of a table of constraints, with those of its list first.
---@param constraints table
---@return any[]
local function keys_of(constraints)
    local keys, is_list = {}, true
    for key in next, constraints do
        keys[#keys + 1], is_list = key, is_list and key == #keys + 1
    end
    if not is_list then table.sort(keys, before) end
    return keys
end

---@param path any[]
---@return string
local function name_of(path)
    local parts = {}
    for k, key in ipairs(path) do
        parts[k] = type(key) == "number" and ("[%d]"):format(key) or (k > 1 and "." or "") .. key
    end
    return table.concat(parts)
end

local SUBSCRIPTS = { number = "", vector = "[%d]", matrix = "[%d][%d]" }

local function entry_name(path, its_kind, rows, k)
    return name_of(path) .. SUBSCRIPTS[its_kind]:format((k - 1) % rows + 1, (k - 1) // rows + 1)
end

local function refuse(who, user, path, value)
    errors.fail(
        "%s: `subject_to`, %s, must return %s, or a table of those, but returned %s%s%s",
        who,
        returns.describe(user),
        MAKERS,
        errors.describe(value),
        path[1] and " as " .. name_of(path) or "",
        type(value) == "boolean" and "; a comparison such as a <= b does not say how far it is from holding"
            or value == nil and " (is `return` missing?)"
            or ""
    )
end

---Calls `visit` with each constraint in a table, and its keys.
local function walk(value, path, visit, fail)
    if getmetatable(value) == Constraint then return visit(value, path) end
    if type(value) ~= "table" or #path > DEEPEST then return fail(path, value) end
    for key in next, value do
        if type(key) ~= "string" and math.type(key) ~= "integer" then return fail(path, value) end
    end
    local depth = #path + 1
    for _, key in ipairs(keys_of(value)) do
        path[depth] = key
        walk(value[key], path, visit, fail)
    end
    path[depth] = nil
end

local function as_table(...)
    if select("#", ...) > 1 or getmetatable((...)) == Constraint then return { ... } end
    return (...)
end

local function count_of(gap) return kind(gap) == "number" and 1 or gap.rows * gap.columns end

---A run of single numbers becomes one array first, which a recording holds far more cheaply.
local function join(pieces, who)
    local parts, run = {}, {}
    for k, piece in ipairs(pieces) do
        local is_number = kind(piece) == "number"
        table.insert(is_number and run or parts, piece)
        if is_number and kind(pieces[k + 1]) ~= "number" then
            parts[#parts + 1], run = core.as_array(run, who), {}
        end
    end
    return core.join(parts, who)
end

---One number for each entry of the vector.
---@param measure fun(constraint: nadir.Constraint): nadir.Numbers
function Constraints:gather(theta, measure)
    local pieces, places = {}, self.places
    local function fail_for_change()
        errors.fail(
            "%s: `subject_to` must return the same kinds and number of constraints at every point",
            self.who
        )
    end
    self.call(theta, function(constraint)
        local place = places[#pieces + 1]
        if not place or place.relation ~= constraint.relation or place.count ~= count_of(constraint.gap) then
            fail_for_change()
        end
        pieces[#pieces + 1] = measure(constraint)
    end)
    if #pieces < #places then fail_for_change() end
    return join(pieces, self.who)
end

local function gap_of(constraint) return constraint.gap end
local function size_of(constraint) return each.abs(constraint.a) + each.abs(constraint.b) end

---a - b
---@param theta nadir.Array
---@return nadir.Array
function Constraints:gaps(theta) return self:gather(theta, gap_of) end

---|a| + |b|
---@param theta nadir.Array
---@return nadir.Array
function Constraints:sizes(theta) return self:gather(theta, size_of) end

---By how much each value of `f` is from holding, with its sign.
---@param values nadir.Array
---@return nadir.Array
function Constraints:violations(values) return each.where(self.equalities, values, each.min(values, 0)) end

---Those that do not hold to within rounding of their own sides.
---@param theta nadir.Array
---@return nadir.Array mask
function Constraints:broken(theta)
    return 1 - each.less_equal(each.abs(self:violations(self.f(theta))), ROUNDING * self:sizes(theta))
end

---@param i integer
---@return string
function Constraints:name(i)
    for _, place in ipairs(self.places) do
        if i - place.offset <= place.count then
            return entry_name(place.path, place.kind, place.rows, i - place.offset)
        end
    end
    return "?"
end

local function shaped(place, flat)
    if place.kind == "number" then return flat[place.offset + 1] end
    return core.slice(flat, place.offset, place.rows, place.kind == "matrix" and place.count // place.rows or nil)
end

local function as_booleans(mask)
    if type(mask) == "number" then return mask ~= 0 end
    local list = type(mask) == "table" and mask or mask:tolist()
    for k, entry in ipairs(list) do
        list[k] = as_booleans(entry)
    end
    return list
end

---Vectors over the entries, as a table with the user's keys.
---@param gaps nadir.Array
---@param active nadir.Array
---@param multipliers nadir.Array
---@return table
function Constraints:present(gaps, active, multipliers)
    local root = {}
    for _, place in ipairs(self.places) do
        local holder, path = root, place.path
        for k = 1, #path - 1 do
            holder[path[k]] = holder[path[k]] or {}
            holder = holder[path[k]]
        end
        holder[path[#path]] = {
            value = shaped(place, gaps),
            active = as_booleans(shaped(place, active)),
            multiplier = shaped(place, multipliers),
        }
    end
    return root
end

---The entries of a result's `constraints`, in order.
---@param presented table
---@return { name: string, value: number, active: boolean, multiplier: number }[]
function M.entries(presented)
    local entries, path = {}, {}
    local function add(node)
        local value = node.value
        if value == nil or kind(value) == "table" then
            for _, key in ipairs(keys_of(node)) do
                table.insert(path, key)
                add(node[key])
                table.remove(path)
            end
            return
        end
        local its_kind, values, multipliers =
            kind(value), core.join({ value }, "value"), core.join({ node.multiplier }, "value")
        local rows = its_kind == "number" and 1 or value.rows
        for k = 1, #values do
            local active = its_kind == "number" and { node.active } or node.active
            active = active[(k - 1) % rows + 1]
            if its_kind == "matrix" then active = active[(k - 1) // rows + 1] end
            entries[#entries + 1] = {
                name = entry_name(path, its_kind, rows, k),
                value = values[k],
                active = active,
                multiplier = multipliers[k],
            }
        end
    end
    add(presented)
    return entries
end

---@param who string
---@param user function which `call` runs
---@param call fun(theta: nadir.Array): ...
---@param start nadir.Array
---@return nadir.Constraints
function M.new(who, user, call, start)
    local self = setmetatable({ who = who, places = {}, count = 0 }, Constraints)
    local function fail(path, value) refuse(who, user, path, value) end
    function self.stated(theta) return as_table(call(theta)) end
    function self.call(theta, visit) walk(self.stated(theta), {}, visit, fail) end
    local equalities, signs, gaps = {}, {}, {}
    self.call(start, function(constraint, path)
        local gap, relation = constraint.gap, constraint.relation
        local count = count_of(gap)
        self.places[#self.places + 1] = {
            path = { table.unpack(path) },
            relation = relation,
            kind = kind(gap),
            rows = kind(gap) == "number" and 1 or gap.rows,
            count = count,
            offset = self.count,
        }
        self.count, gaps[#gaps + 1] = self.count + count, gap
        equalities[#equalities + 1] = core.fill(relation == "=" and 1 or 0, 0, count)
        signs[#signs + 1] = core.fill(relation == "<=" and -1 or 1, 0, count)
    end)
    self.equalities, self.signs = core.join(equalities, who), core.join(signs, who)
    -- An infinite limit among finite ones is no constraint.
    local is_void =
        core.plain(each.less_equal(math.huge, self.signs * join(gaps, who)) * (1 - self.equalities), who)
    local has_void, has_signs = core.sum(is_void) > 0, core.sum(self.signs) < self.count
    function self.f(theta)
        local values = has_signs and self.signs * self:gaps(theta) or self:gaps(theta)
        return has_void and each.where(is_void * each.less_equal(math.huge, values), 1, values) or values
    end
    return self
end

return M
