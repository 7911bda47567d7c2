---nd.scan: a recursion that keeps an output of each step. It is a plain loop, and is rolled as those are.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local kind, fail = core.kind, errors.fail

local DEEPEST = 20

local function is_array(its_kind) return its_kind == "vector" or its_kind == "matrix" end

---A step may change its state in place, which must not reach the next call of the model.
local function copy(state, depth)
    local its_kind = kind(state)
    if is_array(its_kind) then return state:copy() end
    if its_kind ~= "table" then return state end
    if depth > DEEPEST then fail("nd.scan: the state is nested without end") end
    local same = {}
    for key, value in next, state do
        same[key] = copy(value, depth + 1)
    end
    return setmetatable(same, getmetatable(state))
end

---The entries or rows of an input, as a list. A row of named columns is a table with those names.
---@return table
local function entries_of(input, position)
    local its_kind = kind(input)
    if its_kind == "vector" then return core.unpack(input, 0, #input) end
    if its_kind == "matrix" or core.is_complex(input) then return input end
    if its_kind ~= "table" then
        fail("nd.scan: input %d must be a list or an array, not %s", position, errors.describe(input))
    end
    if rawlen(input) > 0 or next(input) == nil then return core.check_list(input, "nd.scan") end
    local rows, first = {}, nil
    for _, name in ipairs(errors.sorted_keys(input)) do
        local column = entries_of(input[name], position)
        if first and #column ~= #rows then
            fail("nd.scan: in input %d, `%s` has %d rows, but `%s` has %d", position, name, #column, first, #rows)
        end
        for i = 1, #column do
            rows[i] = rows[i] or {}
            rows[i][name] = column[i]
        end
        first = first or name
    end
    return rows
end

---Where the outputs gather: a list for a number, and `parts` for anything that holds several.
---@class nadir.ScanSeries
---@field kind string
---@field parts? table<any, nadir.ScanSeries>
---@field size? integer of the parts
---@field class? table the metatable of a complex output

---@return nadir.ScanSeries
local function new_series(output, depth)
    local series = { kind = kind(output) }
    if series.kind == "number" then return series end
    if series.kind ~= "table" and not is_array(series.kind) or depth > DEEPEST then
        fail("nd.scan: an output must be a number, an array or a table of those, not %s", errors.describe(output))
    end
    series.parts, series.size, series.class = {}, 0, core.is_complex(output) and getmetatable(output) or nil
    for key, part in pairs(output) do
        series.parts[key], series.size = new_series(part, depth + 1), series.size + 1
    end
    return series
end

---@param series nadir.ScanSeries|nil
---@return boolean fits
local function append(series, output, i)
    if not series or kind(output) ~= series.kind then return false end
    if not series.parts then
        series[i] = output
        return true
    end
    local size = 0
    for key, part in pairs(output) do
        if not append(series.parts[key], part, i) then return false end
        size = size + 1
    end
    return size == series.size
end

---@param series nadir.ScanSeries
local function arrays_of(series)
    if not series.parts then
        series.kind = nil
        return core.as_array(series, "nd.scan")
    end
    local parts = {}
    for key, part in pairs(series.parts) do
        parts[key] = arrays_of(part)
    end
    return series.kind == "vector" and core.as_array(parts, "nd.scan") or setmetatable(parts, series.class)
end

---A function of the state and i that takes step i, and the number of steps.
local function stepper(step, ...)
    local inputs = table.pack(...)
    if inputs.n == 1 and kind(...) == "number" then
        return step, errors.check("nd.scan", "the number of steps", (...), errors.rules.count)
    end
    if inputs.n == 0 then fail("nd.scan: after the state, give the inputs or the number of steps") end
    for k = 1, inputs.n do
        inputs[k] = entries_of(inputs[k], k)
        if #inputs[k] ~= #inputs[1] then
            fail("nd.scan: input %d has %d rows, but input 1 has %d", k, #inputs[k], #inputs[1])
        end
    end
    local first, entries = inputs[1], {}
    if inputs.n == 1 then
        return function(state, i) return step(state, first[i]) end, #first
    end
    return function(state, i)
        for k = 1, inputs.n do
            entries[k] = inputs[k][i]
        end
        return step(state, table.unpack(entries))
    end,
        #first
end

---@param step fun(state: any, ...: any): any, any gives the next state and an output
---@return any outputs with an array over the steps in place of each number
---@return any state the last
return function(step, state, ...)
    errors.check("nd.scan", "the step", step, errors.rules.call)
    local take, count = stepper(step, ...)
    local series, output ---@type nadir.ScanSeries|nil, any
    state = copy(state, 0)
    for i = 1, count do
        state, output = take(state, i)
        if state == nil then fail("nd.scan: step %d returned no state (is `return` missing?)", i) end
        series = i == 1 and output ~= nil and new_series(output, 0) or series
        if (series or output ~= nil) and not append(series, output, i) then
            fail("nd.scan: the output of step %d, %s, is not shaped as that of step 1", i, errors.describe(output))
        end
    end
    return series and arrays_of(series) or count == 0 and core.fill(0, 0, 0) or nil, state
end
