---The estimates of a fit with random effects, as a start. Read as plain numbers, they would ask for the peak of the
---joint density, which is another model.
local parameters = require "nadir.model.parameters"

local M = {}

---@type table<any, nadir.Node>
local roots = setmetatable({}, { __mode = "k" })

---@param x any a fit's
---@param layout nadir.Layout of its start
function M.remember(x, layout)
    if type(x) ~= "number" then roots[x] = layout.root end
end

---The user may have changed any part of the value.
---@param node nadir.Node
local function wrap_like(node, value)
    if value == nil or parameters.is_wrapped(value) or node.domain == "free" then return value end
    if node.kind ~= "table" then return parameters[node.domain](value, node.lower, node.upper) end
    if type(value) ~= "table" then return value end
    local copy = {}
    for key, entry in next, value do
        copy[key] = entry
    end
    for k, key in ipairs(node.keys) do
        copy[key] = wrap_like(node.children[k], copy[key])
    end
    return copy
end

---Such estimates with the wrappers of their fit's start; anything else as it is.
function M.as_start(value) return roots[value] and wrap_like(roots[value], value) or value end

return M
