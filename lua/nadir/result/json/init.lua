---Values to and from JSON, exact to the bit. What JSON lacks becomes an object with a key that begins with $.
local array = require "nadir.array"
local complex = require "nadir.array.complex"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local estimates = require "nadir.model.estimates"
local kinds = require "nadir.model.kinds"
local new_layout = require "nadir.model.layout"
local parameters = require "nadir.model.parameters"
local read = require "nadir.result.json.read"
local results = require "nadir.result"
local writer = require "nadir.result.json.write"

local M = {}

local RESULT_VERSION, DEEPEST = 1, 60
local NAN_BITS = string.pack(">d", 0 / 0)

local function to_hex(bytes)
    return (bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end
local function from_hex(hex)
    return (hex:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end))
end

local reduce

local function reduce_number(number)
    if number - number == 0 then return number end
    if number == number then return { ["$number"] = number > 0 and "Infinity" or "-Infinity" } end
    local bits = string.pack(">d", number)
    return { ["$number"] = "NaN", bits = bits ~= NAN_BITS and to_hex(bits) or nil }
end

local function reduce_result(result, depth)
    local origin, tree = results.origin(result), { ["$result"] = RESULT_VERSION }
    for key, value in pairs(result) do
        tree[key] = reduce(value, depth)
    end
    local start = origin.layout:restart(origin.layout.start)
    local rows = results.rows_of(result)
    tree["$origin"] = reduce(
        { start = start, theta = origin.theta, spread = origin.spread, effects = origin.effects, rows = rows },
        depth
    )
    return tree
end

local function reduce_table(value, depth)
    local tree, count, named = {}, 0, true
    for key in next, value do
        count, named = count + 1, named and type(key) == "string" and key:sub(1, 1) ~= "$" and utf8.len(key) ~= nil
    end
    local listed = count == rawlen(value)
    for i = 1, listed and count or 0 do
        listed = listed and rawget(value, i) ~= nil
    end
    for key, entry in next, value do
        if named or listed then
            tree[key] = reduce(entry, depth)
        else
            tree[#tree + 1] = { reduce(key, depth), reduce(entry, depth) }
        end
    end
    if named or listed then return tree end
    table.sort(tree, function(a, b) return writer.write(a[1]) < writer.write(b[1]) end)
    return { ["$pairs"] = tree }
end

---Only a mask without a 0 could pass for a list of indices, so only that is marked.
local function masking_of(values)
    local masking = core.masking(values)
    return masking ~= "none" and #values > 0 and array.min(values) >= 1 and masking or nil
end

function reduce(value, depth)
    local kind = core.kind(value)
    if kind == "number" then return reduce_number(core.peek(value)) end
    if kind == "boolean" then return value end
    if kind == "nil" then return writer.null end
    if kind == "string" then return utf8.len(value) and value or { ["$bytes"] = to_hex(value) } end
    depth = depth + 1
    if depth > DEEPEST then
        errors.fail("cannot store a table that contains itself, or is nested over %d deep", DEEPEST)
    end
    if kind == "vector" or kind == "matrix" then
        return {
            ["$array"] = reduce(value:tolist(), depth),
            columns = kind == "matrix" and value.columns or nil,
            names = value.names and reduce(value.names, depth),
            masking = masking_of(value),
        }
    end
    if kind == "sparse" then
        return {
            ["$sparse"] = reduce({ core.sparse_triples(value) }, depth),
            rows = value.rows,
            columns = value.columns,
        }
    end
    if complex.is(value) then return { ["$complex"] = reduce({ value.re, value.im }, depth) } end
    if kind ~= "table" then
        errors.fail(
            "cannot store %s; only numbers, text, booleans, arrays, tables and results",
            errors.describe(value)
        )
    end
    if results.is_result(value) then return reduce_result(value, depth) end
    if parameters.is_wrapped(value) then return { ["$parameter"] = reduce_table(value, depth) } end
    if data.is_data(value) then
        return { ["$data"] = reduce_table(value, depth), names = reduce(data.names(value), depth) }
    end
    return reduce_table(value, depth)
end

local function restore_result(version, fields)
    if version ~= RESULT_VERSION then
        error(
            ("it has format version %s, and this nadir reads version %d"):format(tostring(version), RESULT_VERSION),
            0
        )
    end
    local stored = fields["$origin"]
    local layout = new_layout("a stored result", stored.start)
    assert(
        #stored.theta == layout.size
            and #fields.names == layout.size
            and fields.status
            and kinds[fields.solver]
            and fields.findings,
        "a part of it is missing"
    )
    fields["$result"], fields["$origin"] = nil, nil
    if stored.effects then estimates.remember(fields.x, layout) end
    return results.new(fields, {
        layout = layout,
        theta = core.as_array(stored.theta, "theta"),
        spread = stored.spread,
        effects = stored.effects,
        rows = stored.rows,
    })
end

local DOMAINS =
    errors.one_of("positive", "probability", "simplex", "ordered", "covariance", "bounded", "fixed", "random")

local RESTORERS = {
    ["$number"] = function(name, tree)
        local number =
            assert(({ Infinity = math.huge, ["-Infinity"] = -math.huge, NaN = 0 / 0 })[name], "it names no number")
        return tree.bits and string.unpack(">d", from_hex(tree.bits)) or number
    end,
    ["$bytes"] = from_hex,
    ["$array"] = function(entries, tree)
        local restored = #entries == 0 and array.zeros(0, tree.columns) or array.array(entries)
        restored.names = tree.names
        core.masking(restored, tree.masking)
        return restored
    end,
    ["$sparse"] = function(triples, tree)
        return core.sparse(triples[1], triples[2], triples[3], tree.rows, tree.columns)
    end,
    ["$complex"] = function(parts) return complex.new(parts[1], parts[2]) end,
    ["$pairs"] = function(list)
        local restored = {}
        for _, pair in ipairs(list) do
            restored[pair[1]] = pair[2]
        end
        return restored
    end,
    ["$parameter"] = function(fields)
        assert(
            DOMAINS[2](fields.domain),
            ("its domain is %s, not %s"):format(errors.describe(fields.domain), DOMAINS[1])
        )
        return parameters[fields.domain](fields.value, fields.lower, fields.upper)
    end,
    ["$data"] = function(columns, tree) return data.new(columns, tree.names) end,
    ["$result"] = restore_result,
}

local function restore(tree)
    if type(tree) ~= "table" then return tree end
    local tag
    for key, entry in pairs(tree) do
        tag = RESTORERS[key] and key or tag
        if entry == writer.null then
            tree[key] = type(key) == "number" and 0 / 0 or nil
        elseif type(entry) == "table" then
            tree[key] = restore(entry)
        end
    end
    if not tag then return tree ~= writer.null and tree or nil end
    local done, value = pcall(RESTORERS[tag], tree[tag], tree)
    if not done then
        errors.fail("nd.from_json: cannot read a %s object: %s", tag, (tostring(value):gsub("^[^ ]*:%d+: ", "")))
    end
    return value
end

---@param options? { pretty?: boolean } indented by default
---@return string
function M.to_json(value, options)
    options = errors.check_options("nd.to_json", options, { pretty = errors.rules.flag })
    return writer.write(reduce(value, 0), options.pretty ~= false)
end

---One line, for checkpoints.
---@return string
function M.pack(value) return writer.write(reduce(value, 0)) end

local function literal(tree)
    if type(tree) ~= "table" then return ("%q"):format(tree) end
    local parts, is_list = {}, tree[1] ~= nil
    for key, entry in next, tree do
        parts[is_list and key or #parts + 1] = is_list and literal(entry) or ("[%q]=%s"):format(key, literal(entry))
    end
    return tree == writer.null and "nil" or "{" .. table.concat(parts, ",") .. "}"
end

---The same tree as Lua source, which loads several times as fast. Only for messages between our own processes.
---@return string
function M.to_message(value) return "return " .. literal(reduce(value, 0)) end

---@param message string
function M.from_message(message) return restore(assert(load(message, "=message", "t", {}))()) end

---@param source string
---@return any
function M.from_json(source)
    return restore(read(errors.check("nd.from_json", "the argument", source, errors.rules.text)))
end

return M
