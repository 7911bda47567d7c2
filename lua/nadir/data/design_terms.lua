---Reads the terms of a design, in R's notation: a + b, a:b, a*b and calls such as ns(x, 4).
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local fail = errors.fail

local WHO = "nd.design"
-- Each further variable in a*b*c doubles its terms.
local MOST_CROSSED = 8

---A column, or a call on one.
---@class nadir.Mention
---@field text string as it was written
---@field column string
---@field call? string the function's name
---@field arguments? table after the column, by position and by name

local function trimmed(text) return text:match("^%s*(.-)%s*$") end

---The parts between the separators that no bracket encloses.
local function split(text, separator)
    local parts, depth, from = {}, 0, 1
    for at, mark in text:gmatch("()(%p)") do
        depth = depth + ((mark == "(" or mark == "{") and 1 or (mark == ")" or mark == "}") and -1 or 0)
        if mark == separator and depth == 0 then
            parts[#parts + 1], from = trimmed(text:sub(from, at - 1)), at + 1
        end
    end
    parts[#parts + 1] = trimmed(text:sub(from))
    return parts
end

local FLAGS = { ["true"] = true, ["false"] = false, TRUE = true, FALSE = false }

local function value_of(text, call)
    local function number(item)
        return core.parse_number(item) or fail("%s: in `%s`, `%s` is not a number", WHO, call, item)
    end
    if FLAGS[text] ~= nil then return FLAGS[text] end
    local items = text:match("^{(.*)}$") or text:match("^c%((.*)%)$")
    if not items then return number(text) end
    local list = {}
    for k, item in ipairs(items:find("%S") and split(items, ",") or {}) do
        list[k] = number(item)
    end
    return list
end

---@return nadir.Mention
local function mention_of(text, is_column)
    local call, inside = text:match("^([%w_.]+)%s*%((.*)%)$")
    if is_column(text) or not call then return { text = text, column = text } end
    local items, arguments = split(inside, ","), {}
    for k = 2, #items do
        local name, value = items[k]:match("^([%w_.]+)%s*=%s*(.*)$")
        arguments[name or #arguments + 1] = value_of(value or items[k], text)
    end
    return {
        text = ("%s(%s)"):format(call, table.concat(items, ", ")),
        column = items[1],
        call = call,
        arguments = arguments,
    }
end

local function union(a, b)
    local both, is_in = {}, {}
    for _, list in ipairs { a, b } do
        for _, item in ipairs(list) do
            both[#both + 1], is_in[item] = not is_in[item] and item or nil, true
        end
    end
    table.sort(both)
    return both
end

---Without repeats, and as in R the simplest first.
local function in_order(terms)
    local ordered, place_of = {}, {}
    for _, term in ipairs(terms) do
        local key = table.concat(term, " ")
        if not place_of[key] then
            ordered[#ordered + 1] = term
            place_of[key], place_of[term] = true, #ordered
        end
    end
    table.sort(ordered, function(a, b) return #a < #b or #a == #b and place_of[a] < place_of[b] end)
    return ordered
end

---@param texts string[]
---@param is_column fun(name: string): boolean a column's name stands for it, whatever signs it holds
---@return nadir.Mention[] mentions in the order of their first use
---@return integer[][] terms each lists the mentions that it multiplies, rising
return function(texts, is_column)
    local mentions, number_of, terms = {}, {}, {}
    local function parts(text, separator) return is_column(text) and { text } or split(text, separator) end

    local function product(text)
        local numbers = {}
        for k, part in ipairs(parts(text, ":")) do
            local mention = mention_of(part, is_column)
            if not number_of[mention.text] then
                mentions[#mentions + 1], number_of[mention.text] = mention, #mentions + 1
            end
            numbers[k] = number_of[mention.text]
        end
        return union(numbers, {})
    end

    local function add_crossed(text)
        local crossed, first = parts(text, "*"), #terms + 1
        if #crossed > MOST_CROSSED then fail("%s: `%s` crosses more than %d terms", WHO, text, MOST_CROSSED) end
        for _, part in ipairs(crossed) do
            local own, last = product(part), #terms
            terms[last + 1] = own
            for k = first, last do
                terms[#terms + 1] = union(terms[k], own)
            end
        end
    end

    for k, text in ipairs(texts) do
        errors.check(WHO, ("term %d"):format(k), text, errors.rules.text)
        for _, summand in ipairs(parts(text, "+")) do
            add_crossed(summand)
        end
    end
    return mentions, in_order(terms)
end
