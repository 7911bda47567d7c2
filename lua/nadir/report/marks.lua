---What of a panel's series can be seen in its frame: bars as lines, nothing at infinity, and no more than pixels show.
local array = require "nadir.array"
local axes = require "nadir.report.axis"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local styles = require "nadir.report.styles"
local thin = require "nadir.report.thin"

local M = {}

local NAN = 0 / 0
-- Shorter series are drawn whole.
local LONG, PIECE = 2000, 20
-- A bar may widen the view by this many of its heights, and a line is cut off this many beyond the frame.
local REACH_OF_BARS, FAR_OUTSIDE = 1, 20
local IS_SCATTER = { points = true, dots = true, mark = true }

local function with(series, changes)
    for key, value in pairs(series) do
        if changes[key] == nil then changes[key] = value end
    end
    return changes
end

local function as_array(values) return core.as_array(values, "a plot") end

---The axis that holds the series and their bars.
---@param panel nadir.Series[]|nadir.Panel
---@param name "x"|"y"
---@param is_log? boolean
---@return nadir.Axis
function M.extent(panel, name, is_log)
    local values, ends = {}, {}
    for _, series in ipairs(panel) do
        local own, half = as_array(series[name]), series["error_" .. name]
        values[#values + 1] = own
        ends[#ends + 1] = half and array.concat(own - half, own + half)
    end
    local axis = axes.over(values, is_log)
    if not axis and is_log and axes.over(values) then
        errors.fail("a plot: `log%s` needs some %s above 0", name, name)
    end
    return (axis or axes.over({ 1 }, is_log) --[[@as nadir.Axis]]):widened(ends, REACH_OF_BARS)
end

---@param panel nadir.Panel
---@param name "x"|"y"
---@return nadir.Axis
function M.axis(panel, name)
    local is_log = panel["log" .. name]
    local given = panel[name .. "range"] and axes.over({ panel[name .. "range"] }, is_log)
    if given then return given end
    local whole = M.extent(panel, name, is_log)
    return axes.over({ whole:padded() }, is_log) or whole
end

---Adds what a logarithmic axis cannot show: points at 0 or below stand on its edge, as triangles.
---@param panel nadir.Panel
---@param x nadir.Axis
---@param y nadir.Axis
---@return nadir.Panel
function M.with_strays(panel, x, y)
    local all = with(panel, {})
    for _, series in ipairs(panel) do
        local xs, ys = as_array(series.x), as_array(series.y)
        for name, axis in ipairs(IS_SCATTER[series.style] and { x, y } or {}) do
            local rows = core.which(array.less_equal(name == 1 and xs or ys, axis.is_log and 0 or NAN))
            all[#all + 1] = #rows > 0
                    and {
                        style = name == 1 and "left" or "below",
                        x = array.max(xs[rows], x.is_log and x:value(0.008) or -math.huge),
                        y = array.max(ys[rows], y.is_log and y:value(0.012) or -math.huge),
                        colour = series.colour,
                        label = not panel.is_under and (name == 1 and "x ≤ 0" or "y ≤ 0") or nil,
                    }
                or nil
        end
    end
    return all
end

---Keeps values within some lengths of the frame, where gnuplot can clip them.
local function within(axis, values, reach)
    local clamped = array.min(
        array.max(values, math.max(axis:value(-reach), axis.is_log and 1e-305 or -1e305)),
        math.min(axis:value(1 + reach), 1e305)
    )
    return array.where(array.isnan(values), NAN, clamped)
end

---Segments from a to b, as one line with gaps.
local function segments(a, b) return core.join({ core.transpose(array.columns(a, b, NAN)) }, "a plot") end

local function bars_of(series, frame)
    local x, y, xs, ys = series.x, series.y, {}, {}
    if series.error_y then
        local rows = core.which(array.isfinite(frame.x:position(x)))
        xs[1], ys[1] = segments(x[rows], x[rows]), segments((y - series.error_y)[rows], (y + series.error_y)[rows])
    end
    if series.error_x then
        local rows = core.which(array.isfinite(frame.y:position(y)) * array.less(0, series.error_x))
        xs[#xs + 1] = segments((x - series.error_x)[rows], (x + series.error_x)[rows])
        ys[#ys + 1] = segments(y[rows], y[rows])
    end
    return {
        style = series.style == "dots" and "faint bars" or "bars",
        x = within(frame.x, core.join(xs, "a plot"), FAR_OUTSIDE),
        y = within(frame.y, core.join(ys, "a plot"), FAR_OUTSIDE),
        colour = series.colour,
    }
end

---Many points are thinned to one in a cell. Where dots fill a stretch of a column, one stroke stands for them.
---@param series nadir.Series
---@param frame nadir.Frame
---@return nadir.Series
---@return nadir.Series|nil strokes
local function visible_points(series, frame, cell)
    local columns, levels = (frame.right - frame.left) / cell, (frame.top - frame.bottom) / cell
    local across, up = frame.x:position(series.x), frame.y:position(series.y)
    local rows = core.which(array.less(array.max(array.abs(across - 0.5), array.abs(up - 0.5)), 0.5 + 1e-9))
    local strokes
    if #rows > LONG then
        local kept, has_below = thin.scatter(columns * across[rows], levels * up[rows])
        rows = rows[kept]
        if series.style == "dots" and not frame.is_text then
            local is_inner = has_below * array.concat(array.slice(has_below, 2), 0)
            local changes = array.diff(is_inner)
            local lowest, highest =
                rows[core.which(array.equal(changes, 1))], rows[core.which(array.equal(changes, -1)) + 1]
            local x = frame.x:value((array.floor(columns * across[lowest]) + 0.5) / columns)
            strokes = {
                style = "strokes",
                x = segments(x, x),
                y = segments(series.y[lowest], series.y[highest]),
                colour = series.colour,
            }
            rows = rows[core.which(1 - is_inner)]
        end
    end
    return with(series, { x = series.x[rows], y = series.y[rows] }), strokes
end

---The same line in short pieces, which overlap by a segment or gnuplot would join them again. Cairo takes minutes over
---one long line that crosses itself.
local function in_pieces(values)
    local length = PIECE + 3
    local index = core.fill(0, 1, ((#values - 3) // PIECE + 1) * length)
    local rows = array.min(array.floor(index / length) * PIECE + index % length + 1, #values)
    return array.where(array.equal(index % length, length - 1), NAN, values[rows])
end

---@param series nadir.Series
---@param frame nadir.Frame
---@return nadir.Series
local function visible_line(series, frame, cell)
    local x, y, upper = series.x, series.y, series.upper
    local across = frame.x:position(x) * (frame.right - frame.left) / cell
    -- A band is cut at the frame, since gnuplot does not fill what it clips.
    local reach = upper and 0 or FAR_OUTSIDE
    x, y =
        array.where(array.isfinite(across), x, NAN), array.where(array.isfinite(y), within(frame.y, y, reach), NAN)
    upper = upper and within(frame.y, upper, reach)
    local rows = #x > LONG and thin.line(4 * across, y, upper or y) or core.fill(1, 1, #x)
    local style = series.style == "path" and #x > LONG / 10 and "line" or nil
    x, y = x[rows], y[rows]
    if #rows > 2 * LONG and not upper then
        x, y = in_pieces(x), in_pieces(y)
    end
    return with(series, { x = x, y = y, upper = upper and upper[rows], style = style })
end

---@param frame nadir.Frame
---@param cell number the size of a dot, in the frame's units
---@return nadir.Series[]
function M.of(frame, cell)
    local marks = {}
    for _, given in ipairs(frame.panel) do
        local series = with(
            given,
            { x = as_array(given.x), y = as_array(given.y), upper = given.upper and as_array(given.upper) }
        )
        if (series.error_x or series.error_y) and #series.x <= LONG then
            marks[#marks + 1] = bars_of(series, frame)
        end
        local visible = (styles.is_line(series) or series.upper) and visible_line or visible_points
        table.move({ visible(series, frame, cell) }, 1, 2, #marks + 1, marks)
    end
    return marks
end

return M
