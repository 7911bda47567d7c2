---Strict JSON (RFC 8259) as a tree. Whole numbers stay integers, and every other number keeps its bits.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local null = require("nadir.result.json.write").null

local DEEPEST = 200
local WORDS = { ["true"] = true, ["false"] = false, null = null }
local ESCAPES = { ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

---@return any never
local function fault(source, at, expected)
    local _, line_ends = source:sub(1, at - 1):gsub("\n", "")
    return errors.fail(
        "nd.from_json: line %d: expected %s, but found %s",
        line_ends + 1,
        expected,
        at > #source and "the end" or errors.describe(source:sub(at, at + 11):match("^.[^\r\n]*"))
    )
end

local function skip(source, at) return source:find("[^ \t\r\n]", at) or #source + 1 end

local function read_escape(source, at)
    local simple = ESCAPES[source:sub(at + 1, at + 1)]
    if simple then return simple, at + 2 end
    local code = tonumber(source:match("^\\u(%x%x%x%x)", at) or fault(source, at, "an escape"), 16)
    if code < 0xD800 or code > 0xDFFF then return utf8.char(code), at + 6 end
    local low = code < 0xDC00 and source:match("^\\u([dD][c-fC-F]%x%x)", at + 6)
        or fault(source, at, "a whole surrogate pair")
    return utf8.char(0x10000 + (code - 0xD800) * 0x400 + tonumber(low, 16) - 0xDC00), at + 12
end

local function read_string(source, at)
    local parts = {}
    at = at + 1
    while true do
        local stop = source:find('["\\\0-\31]', at) or #source + 1
        parts[#parts + 1] = source:sub(at, stop - 1)
        local mark = source:sub(stop, stop)
        if mark == '"' then return table.concat(parts), stop + 1 end
        if mark ~= "\\" then fault(source, stop, "a closing quote") end
        parts[#parts + 1], at = read_escape(source, stop)
    end
end

---JavaScript pads a large double's 17 digits with zeros. More digits than that are an identifier's.
local function loses_digits(whole, number)
    local DIGITS = 17
    return whole:match("%d+"):find("[1-9]", DIGITS + 1) and ("%.0f"):format(number) ~= whole
end

local function read_word(source, at)
    local word = source:match("^[%w.+-]+", at) or ""
    if WORDS[word] ~= nil then return WORDS[word], at + #word end
    local whole, rest = word:match("^(%-?%d+)(.*)")
    local is_json = whole and not whole:find("^%-?0%d") and (rest == "" or rest:find("^%.%d") or rest:find("^[eE]"))
    local number = is_json and (rest == "" and whole ~= "-0" and tonumber(word) or core.parse_number(word))
    if not number or rest:find("[dD]") then fault(source, at, "a value") end
    if rest == "" and math.type(number) == "float" and loses_digits(whole, number) then
        fault(source, at, "quotes around a whole number that is too long to keep its digits")
    end
    return number, at + #word
end

local function read(source, at, depth)
    at = skip(source, at)
    local mark = source:sub(at, at)
    if mark == '"' then return read_string(source, at) end
    local close = mark == "[" and "]" or mark == "{" and "}"
    if not close then return read_word(source, at) end
    if depth >= DEEPEST then fault(source, at, ("at most %d levels of nesting"):format(DEEPEST)) end
    local tree, count = {}, 0
    at = skip(source, at + 1)
    while source:sub(at, at) ~= close do
        if count > 0 then
            at = source:sub(at, at) == "," and skip(source, at + 1) or fault(source, at, "a comma or " .. close)
        end
        count = count + 1
        local key = count --[[@as any]]
        if close == "}" then
            local key_at = source:sub(at, at) == '"' and at or fault(source, at, "a quoted name")
            key, at = read_string(source, key_at)
            if tree[key] ~= nil then fault(source, key_at, "a name that is not already used") end
            at = skip(source, at)
            at = source:sub(at, at) == ":" and at + 1 or fault(source, at, "a colon")
        end
        tree[key], at = read(source, at, depth + 1)
        at = skip(source, at)
    end
    return tree, at + 1
end

---@param source string
---@return any
return function(source)
    local tree, at = read(source, source:sub(1, 3) == "\239\187\191" and 4 or 1, 0)
    if skip(source, at) <= #source then fault(source, skip(source, at), "the end") end
    return tree
end
