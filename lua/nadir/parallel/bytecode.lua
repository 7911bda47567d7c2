---What a Lua function does, read from string.dump: the layout is that of Lua 5.4's ldump.c and lopcodes.h.
local HEADER_BYTES = 32
local GETUPVAL, GETTABUP = 9, 11
local CONSTANT_BYTES, STRING_TYPE = { [3] = 8, [19] = 8 }, 4

---@class nadir.Code
---@field text string the instructions and constants, without line numbers or names
---@field strings string[] the constants that are text
---@field fields table<integer, table<string, true>|false> for each upvalue, the fields that are read from it; false
---where it is used as a whole

local function read_size(dump, at)
    local size = 0
    repeat
        local byte = dump:byte(at)
        size, at = size << 7 | byte & 0x7f, at + 1
    until byte >= 0x80
    return size, at
end

local function read_constants(dump, start, strings)
    local constants = {}
    local count, at = read_size(dump, start)
    for k = 0, count - 1 do
        local tag = dump:byte(at)
        if tag & 0xf == STRING_TYPE then
            local size, first = read_size(dump, at + 1)
            constants[k], at = dump:sub(first, first + size - 2), first + size - 1
            strings[#strings + 1] = constants[k]
        else
            at = at + 1 + (CONSTANT_BYTES[tag] or 0)
        end
    end
    return constants, at
end

local function skip_sizes(dump, at, count)
    for _ = 1, count do
        at = select(2, read_size(dump, at))
    end
    return at
end

---Reads one function and those nested in it.
---@param outer? integer[] for each upvalue of the enclosing function, from 0, which of the outermost's it is
---@param code table
local function read_function(dump, start, outer, code)
    local first = skip_sizes(dump, start, 3) -- the source's name, and the first and last line
    local length, instructions = read_size(dump, first + 3)
    local constants, after = read_constants(dump, instructions + 4 * length, code.strings)
    local upvalues = {}
    local count, at = read_size(dump, after)
    for k = 0, count - 1 do
        local is_local, index = dump:byte(at, at + 1)
        upvalues[k], at = not outer and k + 1 or is_local == 0 and outer and outer[index] or nil, at + 3
    end
    for k = 0, length - 1 do
        local word = string.unpack("I4", dump, instructions + 4 * k)
        local operation, upvalue = word & 0x7f, upvalues[word >> 16 & 0xff]
        if upvalue and operation == GETUPVAL then
            code.fields[upvalue] = false
        elseif upvalue and operation == GETTABUP and code.fields[upvalue] then
            code.fields[upvalue][constants[word >> 24]] = true
        end
    end
    count, at = read_size(dump, at)
    code.text = code.text .. dump:sub(first, at - 1)
    for _ = 1, count do
        at = read_function(dump, at, upvalues, code)
    end
    return skip_sizes(dump, at, 4) -- four empty lists of debugging information
end

---@param f function written in Lua
---@return nadir.Code
return function(f)
    local code = { text = "", strings = {}, fields = {} }
    for k = 1, debug.getinfo(f, "u").nups do
        code.fields[k] = {}
    end
    read_function(string.dump(f, true), HEADER_BYTES + 1, nil, code)
    return code
end
