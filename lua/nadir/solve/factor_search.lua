---A search in which each covariance is L L', with L triangular and free. A singular matrix is then an ordinary point,
---and a correlation can change its sign where a variance is small. The usual variables reach both only at infinity.
local array = require "nadir.array"
local core = require "nadir.core"

-- Each variance is raised by this share, which keeps the gradient clear of rounding.
local MARGIN = 1e-7

---@param leaf nadir.Node
local function entries_of(flat, leaf) return core.slice(flat, leaf.offset, leaf.count) end

---The factor of one covariance, with each row in units of the length that it has at first.
---@param leaf nadir.Node
local function new_factor(leaf, theta)
    local triangle = leaf.triangle --[[@as nadir.Triangle]]
    local S = triangle:unpack(entries_of(theta, leaf))
    local units, margins = array.columns(array.sqrt(array.diag(S))), 1 + MARGIN * array.identity(triangle.side)
    local sides = array.columns(core.fill(1, 1, triangle.side))
    local is_lower = array.less_equal(array.transpose(sides), sides)
    local function factor(entries) return triangle:unpack(entries) * is_lower * units end
    local function pack(L) return core.slice(L, 0, triangle.side ^ 2)[triangle.stored_at] end
    return {
        first = pack(core.cholesky(S * margins) / units),
        covariance = function(entries)
            local L = factor(entries)
            return pack(core.dot(L, array.transpose(L)) * margins)
        end,
        slopes = function(entries, slopes)
            return pack(2 * core.dot(triangle:unpack(slopes / triangle.copies) * margins, factor(entries)) * units)
        end,
    }
end

---@param task nadir.Task with a gradient, and no closed bounds
---@param theta nadir.Array
---@param settings table for BFGS
---@return nadir.Array theta where it ended
---@return integer iterations
return function(task, theta, settings)
    local layout, factors, f = task.layout, {}, task:metered().f
    local blocks = table.move(layout.blocks, 1, #layout.blocks, 1, {})
    for k, leaf in ipairs(layout.leaves) do
        factors[k] = leaf.triangle and new_factor(leaf, theta)
        blocks[2 * k - 1] = factors[k] and "free" or blocks[2 * k - 1]
    end
    ---A copy of a flat vector in which `change(factor, leaf)` gives the entries of each covariance.
    local function with_factors(flat, change)
        local pieces = {}
        for k, leaf in ipairs(layout.leaves) do
            pieces[k] = factors[k] and change(factors[k], leaf) or entries_of(flat, leaf)
        end
        return core.join(pieces, "a covariance")
    end
    local function parameters(w)
        return with_factors(w, function(factor, leaf) return factor.covariance(entries_of(w, leaf)) end)
    end
    local session <close> = core.session {
        f = function(w) return f(parameters(w)) end,
        gradient = function(w)
            local slopes = task.gradient(parameters(w))
            return with_factors(
                slopes,
                function(factor, leaf) return factor.slopes(entries_of(w, leaf), entries_of(slopes, leaf)) end
            )
        end,
        rounding = function(w) return task.rounding(parameters(w)) end,
        start = with_factors(layout.start, function(_, leaf) return array.ones(leaf.count) end),
        at = with_factors(theta, function(factor) return factor.first end),
        blocks = blocks,
    }
    local _, iterations = session:run("bfgs", settings)
    return parameters((session:state())), iterations
end
