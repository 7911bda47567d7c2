---A leaf of the start with one of its entries held: a start for the rest, in domains that keep the whole in its own.
local array = require "nadir.array"
local core = require "nadir.core"
local outer = require "nadir.array.outer"
local parameters = require "nadir.model.parameters"

local M = {}

local WHO = "a profile"

---@class nadir.Part
---@field start any for the entries that are left
---@field entries fun(rest: any, held: number): nadir.Array all the leaf's, from a value in that start's shape

local function wrapped(leaf, values, kept)
    if leaf.domain == "free" then return values end
    return parameters[leaf.domain](values, leaf.lower and leaf.lower[kept], leaf.upper and leaf.upper[kept])
end

local function same(value) return value end

---A leaf with nothing held.
---@param leaf nadir.Node
---@param from nadir.Array its entries to start from
---@return nadir.Part
function M.whole(leaf, from)
    local triangle = leaf.triangle
    if not triangle then
        from = leaf.domain == "simplex" and from / array.sum(from) or from
        return { start = wrapped(leaf, from, core.fill(1, 1, #from)), entries = same }
    end
    return {
        start = parameters.covariance(triangle:unpack(from)),
        entries = function(S) return triangle:pack(S) end,
    }
end

local function all_but(count, k) return core.which(array.not_equal(core.fill(1, 1, count), k)) end

---The rest of a simplex shares 1 - value.
local function hold_entry(leaf, from, k)
    local kept, is_held, is_simplex = all_but(#from, k), array.zeros(#from), leaf.domain == "simplex"
    is_held[k] = 1
    if #kept == 0 then return { start = kept, entries = function(_, held) return held end } end
    local rest = from[kept]
    rest = is_simplex and rest / array.sum(rest) or rest
    return {
        start = is_simplex and #kept == 1 and parameters.fixed(rest) or wrapped(leaf, rest, kept),
        entries = function(others, held)
            return array.where(
                is_held,
                held,
                core.group_sum(is_simplex and others * (1 - held) or others, kept, #from)
            )
        end,
    }
end

---The rest are the gaps.
local function hold_in_order(_, from, k)
    local count = #from - 1
    return {
        start = parameters.positive(core.slice(from, 1, count) - core.slice(from, 0, count)),
        entries = function(gaps, held)
            local rises = array.cumsum(core.join({ 0, gaps }, WHO))
            return held + (rises - rises[k])
        end,
    }
end

---With c the held entry's column and v its variance, S = c c' / v + C, where C is a covariance of the other variables.
local function hold_in_covariance(leaf, from, k)
    local triangle = leaf.triangle
    local side, row, column = triangle.side, triangle.row[k], triangle.column[k]
    local S, others = triangle:unpack(from), all_but(side, column)
    local free = row == column and others or others[all_but(side - 1, row - 1)]
    -- A subtraction could leave C indefinite; the rest of a Cholesky factor cannot.
    local order, rest = core.join({ column, others }, WHO), core.fill(2, 1, side - 1)
    local below = core.transpose(core.cholesky(core.transpose(S[order])[order])[rest])[rest]
    local first, spread = S:column(column), array.identity(side)[others]
    return {
        start = {
            variance = row ~= column and parameters.positive(first[column]) or nil,
            covariances = first[free],
            rest = parameters.covariance(core.cross(below, below)),
        },
        entries = function(p, held)
            local c = core.group_sum(p.covariances, free, side)
            local variance = p.variance or held
            c[column] = variance
            c[row] = held
            local entries = triangle:pack(outer(c, c / variance) + core.cross(spread, core.dot(p.rest, spread)))
            entries[k] = held
            return entries
        end,
    }
end

---@param leaf nadir.Node
---@param from nadir.Array its entries to start from
---@param k integer the entry to hold
---@return nadir.Part
function M.without(leaf, from, k)
    local hold = leaf.domain == "ordered" and hold_in_order or leaf.triangle and hold_in_covariance
    return (#from > 1 and hold or hold_entry)(leaf, from, k)
end

return M
