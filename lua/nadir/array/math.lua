---Lets math.* take recorded numbers and arrays. On plain numbers each function is still Lua's own.
local core = require "nadir.core"
local array = require "nadir.array"

local floor, ceil = math.floor, math.ceil

-- These give true integers, fit for an index or a loop. The comparisons tell the recording how far that holds.
local function whole(round, elementwise)
    return function(x)
        if core.kind(x) ~= "number" then return elementwise(x) end
        local rounded = round(core.peek(x))
        local _ = round == floor and { x < rounded, x < rounded + 1 } or { x <= rounded - 1, x <= rounded }
        return rounded
    end
end

local extensions = { floor = whole(floor, array.floor), ceil = whole(ceil, array.ceil) }
for name in
    ("abs acos asin atan cos cosh deg exp fmod log log10 max min modf pow rad sin sinh sqrt tan tanh"):gmatch("%S+")
do
    extensions[name] = array[name]
end
for name, ours in pairs(extensions) do
    rawset(math, name, core.extend(math[name], ours))
end
