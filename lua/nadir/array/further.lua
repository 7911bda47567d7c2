---Lua passes on every result of a call that ends a list of arguments, so nd.columns(1, nd.standardize(x)) gets four.
---This tells such further results from arguments: they stand last, whole, and just after their own first result.
local M = {}

---@type table<any, any[]>
local further_of = setmetatable({}, { __mode = "k" })

---Returns its arguments, and remembers that those after the first, which are one or two, only describe it.
---@param first table|nadir.Array
---@return any ...
function M.results(first, ...)
    further_of[first] = { ... }
    return first, ...
end

local function is_same(a, b) return rawequal(a, b) or a ~= a and b ~= b end

local function is_whole_answer(count, first, second, third)
    local further = further_of[first]
    return further and #further == count and is_same(second, further[1]) and is_same(third, further[2])
end

---How many of the last arguments are further results.
---@return integer
function M.count(...)
    local total = select("#", ...)
    if total > 2 and is_whole_answer(2, select(-3, ...)) then return 2 end
    return total > 1 and is_whole_answer(1, select(-2, ...)) and 1 or 0
end

---The arguments without further results.
---@return any ...
function M.dropped(...)
    -- Models call this for every row, so the usual case is settled at once.
    local first, second, _, fourth = ...
    if fourth == nil and not (further_of[first] or further_of[second]) then return ... end
    local count = M.count(...)
    if count == 0 then return ... end
    return table.unpack({ ... }, 1, select("#", ...) - count)
end

return M
