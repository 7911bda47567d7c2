-- A robot mows a square field. Each row sees one pose from another: one or two steps on, or in the next lane.
-- Pose 1 is the origin, and the search starts from a rough fix of the others.
local nd = require "nadir"

local POSITION_SD, ANGLE_SD = 0.05, 0.02

--- How far ahead, to the left and turned each pose `to` lies, seen from `from`.
local function sightings(p, from, to)
    local x, y, angle = nd.concat(0, p.x), nd.concat(0, p.y), nd.concat(0, p.angle)
    local dx, dy, heading = x[to] - x[from], y[to] - y[from], angle[from]
    local c, s = nd.cos(heading), nd.sin(heading)
    return c * dx + s * dy, c * dy - s * dx, angle[to] - heading
end

local function route(poses)
    local width, path, from, to = math.ceil(math.sqrt(poses)), { x = {}, y = {}, angle = {} }, {}, {}
    for i = 1, poses do
        local lane, along = (i - 1) // width, (i - 1) % width
        if i > 1 then
            path.x[i - 1] = lane % 2 == 0 and along or width - 1 - along
            path.y[i - 1], path.angle[i - 1] = lane, math.pi * (lane % 2)
        end
        for _, seen in ipairs { i + 1, i + 2, i + 2 * (width - along) - 1 } do
            if seen <= poses then
                from[#from + 1], to[#to + 1] = i, seen
            end
        end
    end
    return path, nd.array(from), nd.array(to)
end

return function(name, poses, with_errors)
    local rng = nd.rng(1)
    local function blur(values, sd) return rng:normal(#values, values, sd) end

    local path, from, to = route(poses)
    local truth = { x = blur(path.x, 0.1), y = blur(path.y, 0.1), angle = blur(path.angle, 0.1) }
    local d =
        { from = from, to = to, x = blur(truth.x, 0.5), y = blur(truth.y, 0.5), angle = blur(truth.angle, 0.2) }
    d.ahead, d.left, d.turn = sightings(truth, from, to)
    d.ahead, d.left, d.turn = blur(d.ahead, POSITION_SD), blur(d.left, POSITION_SD), blur(d.turn, ANGLE_SD)

    local function residuals(p)
        local ahead, left, turn = sightings(p, from, to)
        return nd.concat((ahead - d.ahead) / POSITION_SD, (left - d.left) / POSITION_SD, (turn - d.turn) / ANGLE_SD)
    end

    local start = { x = d.x, y = d.y, angle = d.angle }
    return {
        data = d,
        peers = { "Ceres" },
        { name = name, fit = function(keep) keep(nd.least_squares(residuals, start), with_errors) end },
    }
end
