---Converts between the shape of an ODE's states and one vector.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local new_layout = require "nadir.model.layout"
local parameters = require "nadir.model.parameters"
local returns = require "nadir.model.returns"

local WHO = "nd.ode"
local kind, fail = core.kind, errors.fail

local M = {}

local DEEPEST = 20

---The same shape with plain zeros, since y0's values are no concern of its layout.
local function skeleton(value, depth)
    local its_kind = kind(value)
    if its_kind == "number" then return 0 end
    if parameters.is_wrapped(value) then
        fail("%s: y0 takes numbers, and no domain such as nd.%s", WHO, value.domain)
    end
    local is_array = its_kind == "vector" or its_kind == "matrix"
    if not is_array and its_kind ~= "table" or depth > DEEPEST then
        fail("%s: y0 must be made of numbers, lists, arrays and tables, but has %s", WHO, errors.describe(value))
    end
    if is_array and value.rows * value.columns == 0 or not is_array and next(value) == nil then
        fail("%s: %s has no states", WHO, depth == 0 and "y0" or "a part of y0")
    end
    if is_array then
        return core.slice(
            core.fill(0, 0, value.rows * value.columns),
            0,
            value.rows,
            its_kind == "matrix" and value.columns or nil
        )
    end
    local zeros = {}
    for key, part in next, value do
        zeros[key] = skeleton(part, depth + 1)
    end
    return zeros
end

---@return nadir.Layout
function M.layout(y0) return new_layout(WHO, skeleton(y0, 0)) end

---What keeps a value from having a node's shape, if anything.
---@param node nadir.Node
---@return string|nil
local function misfit(node, value)
    local its_kind, where = kind(value), node.path ~= "" and node.path ~= "x" and " for " .. node.path or ""
    if node.kind == "table" and its_kind == "table" then
        local known = {}
        for k, key in ipairs(node.keys) do
            local fault = misfit(node.children[k], value[key])
            if fault then return fault end
            known[key] = true
        end
        for key in pairs(value) do
            if not known[key] then return ("`%s`, which is no state"):format(tostring(key)) end
        end
        return nil
    end
    local count = its_kind == "table" and #value or (its_kind == "vector" or its_kind == "matrix") and value.rows
    local fits = node.kind == "number" and its_kind == "number"
        or node.kind ~= "number" and count == (node.rows or #node.keys)
    return not fits and errors.describe(value) .. where or nil
end

---A function of the states as one of their vector. It checks the shape of its first result more closely.
---@param layout nadir.Layout
---@param user function
---@param what string
---@return fun(...): nadir.Array
function M.reader(layout, user, what)
    local is_checked, label = false, ("%s: %s"):format(WHO, what)
    return function(...)
        local value = returns.list(WHO, user, ...)
        local fault = not is_checked and misfit(layout.root, value)
        if fault then
            fail(
                "%s must have y0's shape, but %s returned %s%s",
                label,
                returns.describe(user),
                fault,
                value == nil and " (is `return` missing?)" or ""
            )
        end
        is_checked = true
        return layout:flatten(value, label)
    end
end

---y0's shape, with an array over the times in place of each number.
---@param node nadir.Node
---@param solution nadir.Array each state at all the times
---@param times integer
function M.series(node, solution, times)
    local function rows(offset, count) return core.transpose(core.slice(solution, offset * times, times, count)) end
    if node.kind == "number" then return core.slice(solution, node.offset * times, times) end
    if node.kind == "vector" then return rows(node.offset, node.count) end
    local parts = {}
    for k, key in ipairs(node.keys or {}) do
        parts[key] = M.series(node.children[k], solution, times)
    end
    for i = 1, node.rows or 0 do
        local row = {}
        for j = 1, node.count // node.rows do
            row[j] = core.slice(solution, (node.offset + i - 1 + (j - 1) * node.rows) * times, times)
        end
        parts[i] = node.kind == "matrix" and row or row[1]
    end
    return parts
end

return M
