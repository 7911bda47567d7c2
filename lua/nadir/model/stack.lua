---Observations in the user's shape, and as one vector. Data sets follow each other, named ones by the order of their
---names, and a complex one has its real parts before its imaginary ones.
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local kind, fail = core.kind, errors.fail

---@class nadir.DataSet
---@field key? string|integer absent where it is the only one
---@field count integer of its entries
---@field size integer of its observations
---@field offset integer
---@field is_complex boolean

---@class nadir.Stack
---@field sets nadir.DataSet[]
---@field size integer
---@field has_sets boolean
---@field is_named boolean
---@field is_plain boolean it is one real vector
---@field signature string
local Stack = {}
Stack.__index = Stack

local M = {}

local function is_table(value) return kind(value) == "table" and not complex.is(value) end

local function is_complex_number(value) return complex.is(value) and kind(value.re) == "number" end

local function is_named(value) return is_table(value) and rawlen(value) == 0 and type((next(value))) == "string" end

local function is_list_of_sets(value)
    if not is_table(value) or rawlen(value) == 0 or kind(value[1]) == "number" then return false end
    for _, entry in ipairs(value) do
        if not is_complex_number(entry) then return true end
    end
    return false
end

---Whether a value has names or complex entries, without which joining its entries is all that it needs.
---@return boolean
function M.is_needed_for(value)
    if not is_table(value) then return complex.is(value) end
    return is_named(value) or kind(value[1]) ~= "number" and complex.is_within(value)
end

---The real and imaginary parts of one set, or nothing for the second where it is real.
local function parts_of(value)
    if complex.is(value) then return value.re, value.im end
    if not (is_table(value) and complex.is_within(value)) then return value end
    local re, im = {}, {}
    for i, entry in ipairs(value) do
        re[i], im[i] = parts_of(entry)
        im[i] = im[i] or 0
    end
    return re, im
end

local HAS_NUMBERS = { number = true, vector = true, matrix = true, table = true }

---@param what string
---@return nadir.Array
local function entries_of(value, what)
    if kind(value) == "vector" then return value end
    if not HAS_NUMBERS[kind(value)] or is_named(value) then
        fail("%s must be a list or array of numbers, not %s", what, errors.describe(value))
    end
    return core.join({ value }, what)
end

---@param what string
---@param set nadir.DataSet
---@return string
function M.mention(what, set)
    return set.key and ("%s, in the data set `%s`,"):format(what, text.printable(set.key)) or what
end

local function keys_of(value, what)
    local keys = {}
    if is_list_of_sets(value) then core.check_list(value, what) end
    for key in next, (is_named(value) or is_list_of_sets(value)) and value or {} do
        if type(key) ~= type(keys[1] or key) then fail("%s has both names and positions as its keys", what) end
        keys[#keys + 1] = key
    end
    table.sort(keys)
    return keys
end

---@param sets table[] each with its `key`, `count` and `is_complex`
---@return nadir.Stack
local function new(sets)
    local size, marks = 0, {}
    for k, set in ipairs(sets) do
        set.offset, set.size = size, set.is_complex and 2 * set.count or set.count
        size, marks[k] = size + set.size, ("%s %d %d"):format(set.key, set.count, set.size)
    end
    local key = sets[1].key
    return setmetatable({
        sets = sets,
        size = size,
        has_sets = key ~= nil,
        is_named = type(key) == "string",
        is_plain = key == nil and not sets[1].is_complex,
        signature = table.concat(marks, " "),
    }, Stack)
end

-- Many small fits in a row share this, since making one takes a tenth of their time.
local latest_plain = new { { count = 0, is_complex = false } }

---The stack that a value's shape asks for.
---@param value any numbers, real or complex, or a list or named table of such data sets
---@param what string names it in an error
---@return nadir.Stack
function M.of(value, what)
    if kind(value) == "vector" then
        latest_plain = latest_plain.size == #value and latest_plain
            or new { { count = #value, is_complex = false } }
        return latest_plain
    end
    local keys, sets = keys_of(value, what), {}
    for k = 1, math.max(#keys, 1) do
        local set = { key = keys[k] }
        local re, im = parts_of(set.key == nil and value or set.key and value[set.key])
        set.count, set.is_complex = #entries_of(re, M.mention(what, set)), im ~= nil
        sets[k] = set
    end
    return new(sets)
end

---The same data sets with other numbers of entries.
---@param counts (integer|false)[] false leaves a set out
---@return nadir.Stack
function Stack:resized(counts)
    local sets = {}
    for k, set in ipairs(self.sets) do
        sets[#sets + 1] = counts[k] and { key = set.key, count = counts[k], is_complex = set.is_complex } or nil
    end
    return new(sets)
end

---The names of the data sets, for a message.
---@return string
function Stack:names()
    local names = {}
    for k, set in ipairs(self.sets) do
        names[k] = text.printable(set.key)
    end
    return text.list(names)
end

---Whether a value is a table with an entry for each data set, and perhaps others.
---@return boolean
function Stack:is_covered_by(value)
    if not (self.has_sets and is_table(value)) then return false end
    for _, set in ipairs(self.sets) do
        if rawget(value, set.key) == nil then return false end
    end
    return true
end

---A value's entry for each data set, in order.
---@param what string
---@return any[]
function Stack:split(value, what)
    if not self.has_sets then return { value } end
    local count, pieces = 0, {}
    for _ in next, is_table(value) and value or {} do
        count = count + 1
    end
    if count ~= #self.sets or not self:is_covered_by(value) then
        fail(
            "%s must be a table of just the data sets %s, not %s",
            what,
            self:names(),
            is_named(value) and "one of " .. text.list(keys_of(value, what)) or errors.describe(value)
        )
    end
    for k, set in ipairs(self.sets) do
        pieces[k] = value[set.key]
    end
    return pieces
end

---The reverse of `split`.
---@param pieces any[]
function Stack:gather(pieces)
    if not self.has_sets then return pieces[1] end
    local value = {}
    for k, set in ipairs(self.sets) do
        value[set.key] = pieces[k]
    end
    return value
end

---@param set nadir.DataSet
local function filled(part, set, what)
    if kind(part) == "number" then return core.fill(0, 0, set.count) + part end
    local entries = entries_of(part, what)
    if #entries ~= set.count then fail("%s must have %d values, not %d", what, set.count, #entries) end
    return entries
end

---A value of this shape as one vector. A number stands for each entry of its set.
---@param what string
---@param is_for_both? boolean a real value holds for both parts of a complex set, as an error or a weight does
---@return nadir.Array
function Stack:flatten(value, what, is_for_both)
    if self.is_plain and core.vector_length(value) == self.size then return value end
    local pieces, vectors = self:split(value, what), {}
    for k, set in ipairs(self.sets) do
        local its_name, re, im = M.mention(what, set), parts_of(pieces[k])
        if im and not set.is_complex then fail("%s is complex, but the data are real", its_name) end
        vectors[#vectors + 1] = filled(re, set, its_name)
        vectors[#vectors + 1] = set.is_complex and filled(im or is_for_both and re or 0, set, its_name) or nil
    end
    return #vectors == 1 and vectors[1] or core.join(vectors, what)
end

---The reverse of `flatten`.
---@param flat nadir.Array
---@param as_numbers? boolean each set has one entry, which is given as a number
function Stack:shape(flat, as_numbers)
    if self.is_plain and not as_numbers then return flat end
    local function part(offset, count) return as_numbers and flat[offset + 1] or core.slice(flat, offset, count) end
    local pieces = {}
    for k, set in ipairs(self.sets) do
        local re = part(set.offset, set.count)
        pieces[k] = set.is_complex and complex.new(re, part(set.offset + set.count, set.count)) or re
    end
    return self:gather(pieces)
end

---A name for each observation, such as `warm[3].re`.
---@return string[]
function Stack:labels()
    local labels = {}
    for _, set in ipairs(self.sets) do
        local name = type(set.key) == "number" and ("[%d]"):format(set.key) or set.key or ""
        for i = 0, set.size - 1 do
            local part = not set.is_complex and "" or i < set.count and ".re" or ".im"
            labels[#labels + 1] = ("%s[%d]%s"):format(name, i % set.count + 1, part)
        end
    end
    return labels
end

return M
