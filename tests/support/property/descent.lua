-- The judge's descent: damped Newton steps, too short to leave a basin, each downhill at its middle and its end.
local plain = require "support.property.plain"
local map = plain.map

local LONGEST_STEP = 0.1 -- of a unit
local SHORTEST_STEP = 1e-9 -- changes no cost by anything near the slack
local MOST_STEPS = 80 -- enough to carry a scale off by a factor of a thousand
local LEAST_DAMPING = 1e-14 -- below any curvature that is resolved
local RELEASE = 1e-6 -- the step that tries whether a bound still holds its parameter

local function length(step)
    local longest = 0
    for _, entry in ipairs(step) do
        longest = math.max(math.abs(entry), longest)
    end
    return longest
end

local function release(problem, c, cost)
    for _, axis in ipairs(select(2, problem:axes(c))) do
        local inside = problem.along(c, axis, RELEASE)
        local lower = problem:cost(inside)
        if lower < cost - problem.rounding then
            c, cost = inside, lower
        end
    end
    return c, cost
end

--- The first of ever more damped steps that is better than its half, which is downhill too; or nothing.
local function step_down(problem, c, cost)
    local axes = problem:axes(c)
    local gradient, curvature = problem:first_order(c, axes)
    local values, vectors = plain.eigen(problem.family.draw and problem:hessian(c, axes) or curvature)
    local downhill, reach, damping = map(gradient, function(slope) return -slope end), LONGEST_STEP, LEAST_DAMPING
    while reach > SHORTEST_STEP and damping < math.huge do
        local step = plain.solve(values, vectors, downhill, damping)
        if length(step) <= reach then
            local moved = problem:moved(c, axes, step)
            local lower = problem:cost(moved)
            local middle = problem:cost(problem:moved(c, axes, map(step, function(entry) return entry / 2 end)))
            if lower < cost - problem.rounding and lower <= middle and middle < cost then return moved, lower end
            reach = length(step) / 2
        end
        damping = 3 * damping
    end
end

--- Where descent from `c` ends, the cost there, and whether it was cut short: by its length, or below `enough`.
return function(problem, c, enough)
    if problem.family.descend then return problem.family.descend(problem, c) end
    local cost = problem:cost(c)
    for _ = 1, MOST_STEPS do
        c, cost = release(problem, c, cost)
        local moved, lower = step_down(problem, c, cost)
        if not moved then return c, cost, false end
        c, cost = moved, lower
        if enough and cost < enough then break end
    end
    return c, cost, true
end
