-- Descents for the families with kinks, where Newton's steps would stall. `c` is canonical.
local plain = require "support.property.plain"
local map = plain.map

local M = {}

local FIRST_SLIDE = 1e-8 -- far inside any basin; slides double only while they go down
local LONGEST_SLIDE = 2e-3 -- a tenth of the closest usual spacing, so that no basin is hopped
local TOUCHING = 1e-5 -- nearer than this, the judge's differences would straddle the kink

--- Least absolute deviations are convex, and some best line passes through two of the points.
function M.best_line(problem, c)
    local x, y, least = problem.x, problem.y, problem:cost(c)
    for i = 1, #x do
        for j = i + 1, #x do
            local slope = (y[j] - y[i]) / (x[j] - x[i])
            local line = { y[i] - slope * x[i], slope }
            local cost = problem:cost(line)
            if cost < least then
                c, least = line, cost
            end
        end
    end
    return c, least
end

--- With its knot held, a broken stick is linear, so the way down to its best fit is straight.
local function best_stick(problem, knot)
    local columns = {
        map(problem.x, function() return 1 end),
        map(problem.x, function(x) return math.min(x - knot, 0) end),
        map(problem.x, function(x) return math.max(x - knot, 0) end),
    }
    local values, vectors = plain.eigen(plain.gram(columns))
    local pulls = map(columns, function(column) return plain.dot(column, problem.y) end)
    local c = plain.solve(values, vectors, pulls, 1e-300)
    c[4] = knot
    return c, problem:cost(c)
end

function M.slide_knot(problem, start)
    local c, least = best_stick(problem, start[4])
    if not (least <= problem:cost(start)) then
        c, least = start, problem:cost(start)
    end
    local slide = FIRST_SLIDE
    while slide >= FIRST_SLIDE do
        local moved, cost = best_stick(problem, c[4] + slide)
        if not (cost < least - problem.rounding) then
            moved, cost = best_stick(problem, c[4] - slide)
        end
        if cost < least - problem.rounding then
            c, least, slide = moved, cost, math.min(2 * slide, LONGEST_SLIDE)
        else
            slide = slide / 4
        end
    end
    return c, least
end

function M.knot_on_a_point(c, x)
    for _, at in ipairs(x) do
        if math.abs(at - c[4]) < TOUCHING then return true end
    end
    return false
end

--- With one point beyond the knot, that arm can turn about it as the knot slides.
function M.knot_isolates_a_point(c, x)
    local knot = c[4]
    return x[1] < knot and knot < x[2] + TOUCHING or x[#x - 1] - TOUCHING < knot and knot < x[#x]
end

return M
