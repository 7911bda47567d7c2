-- A chain of unit links, with a weight at each joint, hangs between two hooks. Gives a solver and its arguments.
local nd = require "nadir"

return function(links)
    local weights, span = nd.rng(1):uniform(links - 1, 0.5, 1.5), 0.6 * links
    local function rigid(p)
        local dx, dy = nd.concat(p.x, span) - nd.concat(0, p.x), nd.concat(p.y, 0) - nd.concat(0, p.y)
        return nd.exactly(dx ^ 2 + dy ^ 2, 1)
    end
    local function solve(f, start) return nd.minimize(f, start, { subject_to = rigid }) end
    local along = nd.linspace(1, links - 1, links - 1) / links
    local start = { x = span * along, y = -links * along * (1 - along) }
    return solve, function(p) return nd.dot(weights, p.y) / links end, start, weights
end
