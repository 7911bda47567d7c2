---nd.interpolate, from operations on arrays, so that the table and the points all have derivatives.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local WHO = "nd.interpolate"
local each, lookup = core.elementwise, core.lookup

local function join(...) return core.join({ ... }, WHO) end
local function but_first(v) return core.slice(v, 1, #v - 1) end
local function but_last(v) return core.slice(v, 0, #v - 1) end

---The slopes at the knots of the spline whose second derivative is continuous, and 0 at the ends.
---@param widths nadir.Array
---@param chords nadir.Array the slope across each interval
local function natural_slopes(widths, chords)
    local n, links = #widths + 1, core.unpack(1 / widths, 0, #widths)
    local diagonal = core.unpack(2 * (join(0, 1 / widths) + join(1 / widths, 0)), 0, n)
    local slopes = core.unpack(3 * (join(0, chords / widths) + join(chords / widths, 0)), 0, n)
    for i = 2, n do
        local share = links[i - 1] / diagonal[i - 1]
        diagonal[i], slopes[i] = diagonal[i] - share * links[i - 1], slopes[i] - share * slopes[i - 1]
    end
    slopes[n] = slopes[n] / diagonal[n]
    for i = n - 1, 1, -1 do
        slopes[i] = (slopes[i] - links[i] * slopes[i + 1]) / diagonal[i]
    end
    return core.as_array(slopes, WHO)
end

---That of the parabola through three knots, kept between 0 and three times the chord.
local function monotone_end(widths, chords, outer, inner)
    local chord = chords[outer]
    local slope = chord + (chord - chords[inner]) * widths[outer] / (widths[outer] + widths[inner])
    return each.min(each.max(slope, each.min(3 * chord, 0)), each.max(3 * chord, 0))
end

---A weighted harmonic mean of the chords, or 0 where they differ in sign (Fritsch and Butland 1984).
local function monotone_slopes(widths, chords)
    local last = #widths
    if last == 1 then return join(chords, chords) end
    local before, after = but_last(chords), but_first(chords)
    local weight = (2 * but_first(widths) + but_last(widths)) / (3 * (but_first(widths) + but_last(widths)))
    local agree = each.less(0, each.sign(before) * each.sign(after))
    local mean = before * (after / each.where(agree, weight * after + (1 - weight) * before, 1))
    return join(
        monotone_end(widths, chords, 1, 2),
        each.where(agree, mean, 0),
        monotone_end(widths, chords, last, last - 1)
    )
end

---Hermite's cubic on each interval, and a straight piece beyond each end.
local function by_slopes(find_slopes)
    return function(x, y, widths, chords, at)
        local slopes, piece = find_slopes(widths, chords), core.interval(x, at) + 1
        local first, second = but_last(slopes), but_first(slopes)
        local squares = lookup(join(0, (3 * chords - 2 * first - second) / widths, 0), piece)
        local cubes = lookup(join(0, (first + second - 2 * chords) / widths ^ 2, 0), piece)
        local way = at - lookup(join(x[1], x), piece)
        return lookup(join(y[1], y), piece)
            + way * (lookup(join(slopes[1], slopes), piece) + way * (squares + way * cubes))
    end
end

---From the nearest knot, so that its kink is a `max`, which the verdict knows.
local function linear(x, y, widths, chords, at)
    local knot = core.interval(but_last(x) + widths / 2, at) + 1
    local way = at - lookup(x, knot)
    local ahead = each.max(way, 0)
    return lookup(y, knot)
        + ahead * lookup(join(chords, chords[#chords]), knot)
        + (way - ahead) * lookup(join(chords[1], chords), knot)
end

local METHODS = { linear = linear, cubic = by_slopes(natural_slopes), monotone = by_slopes(monotone_slopes) }

local OPTIONS = {
    method = errors.one_of("linear", "cubic", "monotone"),
    outside = errors.one_of("error", "nearest", "extend"),
}

local function first_of(mask) return core.which(mask)[1] end

---On plain values.
---@return string|nil
local function find_fault(x, y, points)
    local function show(number) return text.number(number, 15) end
    local missing = first_of(each.not_equal(x * 0 + y * 0, 0))
    if missing then
        return ("row %d of the table is not finite: x is %s and y is %s"):format(
            missing,
            show(x[missing]),
            show(y[missing])
        )
    end
    local fall = first_of(each.less_equal(but_first(x), but_last(x)))
    if fall then
        return ("x must rise, but row %d is %s and row %d is %s"):format(
            fall,
            show(x[fall]),
            fall + 1,
            show(x[fall + 1])
        )
    end
    points = points and join(points)
    local beyond = points and first_of(each.less(points, x[1]) + each.less(x[#x], points))
    return beyond
        and ('%s is outside the table, which runs from %s to %s; set `outside` to "nearest" or "extend"'):format(
            show(points[beyond]),
            show(x[1]),
            show(x[#x])
        )
end

local function column(what, values)
    values = core.as_array(errors.check(WHO, what, values, errors.rules.list), WHO .. ": " .. what)
    if core.kind(values) ~= "vector" or #values < 2 then
        errors.fail("%s: %s must be a list of 2 or more numbers, not %s", WHO, what, errors.describe(values))
    end
    return values
end

---@param x nadir.Numbers rising
---@param y nadir.Numbers
---@param at number|nadir.Numbers
---@param options? { method?: string, outside?: string }
---@return number|nadir.Array
return function(x, y, at, options)
    options = errors.check_options(WHO, options, OPTIONS)
    x, y = column("x", x), column("y", y)
    if #x ~= #y then errors.fail("%s: x has %d values, but y has %d", WHO, #x, #y) end
    at = core.kind(at) == "number" and at or core.as_array(at, WHO .. ": the points")
    local points, outside = core.kind(at) == "matrix" and join(at) or at, options.outside or "error"
    local _, fault = core.aside(find_fault, x, y, outside == "error" and points)
    if fault then errors.fail_outside_fits("%s: %s", WHO, fault) end

    local widths = but_first(x) - but_last(x)
    widths = widths + core.sum(each.where(each.less(0, widths), 0, 0 / 0))
    if outside == "nearest" then points = each.min(each.max(points, x[1]), x[#x]) end
    local values = METHODS[options.method or "linear"](x, y, widths, (but_first(y) - but_last(y)) / widths, points)
    if outside == "error" then
        values = each.where(each.less(points, x[1]) + each.less(x[#x], points), 0 / 0, values)
    end
    return core.kind(at) == "matrix" and core.slice(values, 0, at.rows, at.columns) or values
end
