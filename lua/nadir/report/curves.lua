---The lines that stand for a fitted model. Each passes through `fitted` at the data.
local array = require "nadir.array"
local core = require "nadir.core"
local resolve = require "nadir.report.resolve"
local thin = require "nadir.report.thin"

local M = {}

-- The first points of a curve, the columns that it is thinned to for its band, and the data that check each call.
local GRID, COLUMNS, WITNESSES = 120, 2000, 16
-- Values of the model, and of its band, which costs a derivative for each parameter.
local CURVE_BUDGET, BAND_BUDGET = 250000, 30000
-- In heights of the picture: less than can be seen, and more than the error of an ODE.
local AGREEMENT = 1e-4
-- Rows in random order rise or fall for two or three in a row.
local LEAST_SWEEP = 4

---@class nadir.Trace
---@field x nadir.Array
---@field y nadir.Array
---@field band? { x: nadir.Array, lower: nadir.Array, upper: nadir.Array }

local function agree(view, values, fitted)
    local is_close = array.less(array.abs(view:position(values) - view:position(fitted)), AGREEMENT)
    return array.sum(array.isfinite(view:position(fitted)) * (1 - is_close)) == 0
end

local function spread(rows, most) return #rows > most and rows[array.floor(array.linspace(1, #rows, most))] or rows end

local function rows_in_order(x, along)
    local order = core.order(x)
    return order[core.which(array.isfinite(along:position(x[order])))]
end

---Some rows of the data, which join each call of the model to show that the other x leave their values alone.
local function witnesses(series, along) return spread(rows_in_order(series.x, along), WITNESSES) end

---Whether the model falls away on both sides of most data, as a law of whole numbers does.
local function is_discrete(series, along)
    local rows, count = witnesses(series, along), 1
    local positions, step = along:position(series.x[rows]), 1e-3 / #series.x
    if #rows < 3 then return false end
    rows, positions = core.slice(rows, 1, #rows - 2), core.slice(positions, 1, #rows - 2)
    for _, side in ipairs { -step, step } do
        local near, far =
            series.values(along:value(positions + side)), series.values(along:value(positions + 2 * side))
        local jumps =
            array.less(10 * array.abs(far - near) + 1e-6 * array.abs(near), array.abs(near - series.fitted[rows]))
        count = count * array.max(jumps, 1 - array.isfinite(near))
    end
    return 2 * array.sum(count) > #rows
end

---The model of the series, one or both parts of a data set, at any x.
---@param parts nadir.FittedSeries[]
local function witnessed(parts, along, view)
    local rows = witnesses(parts[1], along)
    return function(x)
        local all, values = array.concat(x, parts[1].x[rows]), {}
        for k, part in ipairs(parts) do
            local both = part.values(all)
            assert(agree(view, core.slice(both, #x, #rows), part.fitted[rows]))
            values[k] = core.slice(both, 0, #x)
        end
        return values
    end
end

---The data's own x, a grid, and the landmarks, all within the axis.
---@return nadir.Samples
local function first_samples(parts, f, along, landmarks)
    local function inside(x) return core.which(array.less(array.abs(along:position(x) - 0.5), 0.5 + 1e-12)) end
    local own, ends = parts[1].x, along:value(array.array { 0, 1 })
    local rows = inside(own)
    local grid = array.concat(along:value(core.fill(1, 1, GRID - 1) / GRID), landmarks[inside(landmarks)])
    -- Where the data are at the ends, rounding must not carry the grid past them, where the model may not exist.
    for k, at in ipairs { array.min(own[rows]), array.max(own[rows]) } do
        if math.abs(along:position(at) - (k - 1)) > 1e-12 or #rows == 0 then grid = array.concat(grid, ends[k]) end
    end
    local x, samples = array.concat(own[rows], grid), f(grid)
    local order = core.order(x)
    order = order[core.which(array.concat(1, array.diff(x[order])))]
    for k, part in ipairs(parts) do
        samples[k] = array.concat(part.fitted[rows], samples[k])[order]
    end
    samples.x = x[order]
    return samples
end

---The model between the data as well as at them, or nil if it has no values of its own there.
---@param parts nadir.FittedSeries[] of one data set
---@param along nadir.Axis
---@param view nadir.Axis
---@param landmarks nadir.Array x at which something narrow may happen
---@return nadir.Samples|nil
function M.resolved(parts, along, view, landmarks)
    if not (parts[1].is_pointwise and parts[1].x) then return nil end
    local works, samples = pcall(function()
        if is_discrete(parts[1], along) then return nil end
        local f = witnessed(parts, along, view)
        return resolve(f, first_samples(parts, f, along, landmarks), along, view, CURVE_BUDGET + #parts[1].x)
    end)
    if not works and tostring(samples):find("interrupted$") then error(samples, 0) end
    return works and samples or nil
end

---@param series nadir.FittedSeries
---@param line nadir.Samples
local function band_around(series, line, along, view, level)
    local function f(x)
        local band = series.at(x, level)
        return { band.lower, band.upper }
    end
    local rows = thin.line(COLUMNS * along:position(line.x), line[1], line[1])
    local samples = f(line.x[rows])
    samples.x = line.x[rows]
    samples = resolve(f, samples, along, view, BAND_BUDGET)
    return { x = samples.x, lower = samples[1], upper = samples[2] }
end

---The stretches of rows in which x only rises or only falls, as each of several sets joined by hand does.
---@param x nadir.Array
---@param fitted nadir.Array
---@return nadir.Array[]|nil rows nil if they are too short to mean anything
function M.sweeps(x, fitted)
    local rows = core.which(array.isfinite(x))
    local xs, values, firsts, direction = x[rows]:tolist(), fitted[rows]:tolist(), { 1 }, 0
    for k = 2, #xs do
        local step = xs[k] - xs[k - 1]
        if step * direction < 0 or step == 0 and math.abs(values[k] - values[k - 1]) > 0 then
            firsts[#firsts + 1], direction = k, 0
        elseif step ~= 0 then
            direction = step
        end
    end
    if #firsts > 1 and #xs < LEAST_SWEEP * #firsts then return nil end
    local sweeps = {}
    for k, first in ipairs(firsts) do
        sweeps[k] = core.slice(rows, first - 1, (firsts[k + 1] or #xs + 1) - first)
    end
    return sweeps
end

---Whether the rows may come in any order, as they may where the model is only scaled by its sum or its greatest value.
local function is_free_of_order(series, view)
    if not series.x then return false end
    local order = core.order(series.x)
    local works, values = pcall(series.values, series.x[order])
    local is_tie = array.equal(array.diff(series.x[order]), 0)
    return works
        and agree(view, values, series.fitted[order])
        and array.sum(is_tie * array.not_equal(array.diff(series.fitted[order]), 0)) == 0
end

---The rows that a line through `fitted` may join, in stretches; nil if no line would mean anything.
---@param series nadir.FittedSeries
---@param x nadir.Array what it is drawn against
---@param view nadir.Axis
---@return nadir.Array[]|nil
function M.joined_rows(series, x, view)
    if x == series.x and is_free_of_order(series, view) then return { core.order(x) } end
    return M.sweeps(x, series.fitted)
end

---The curve of a model that has values between the data, or nil.
---@param series nadir.FittedSeries
---@param level? number of the band, if one is wanted
---@return nadir.Trace|nil
function M.smooth(series, along, view, landmarks, level)
    local line = M.resolved({ series }, along, view, landmarks)
    return line
        and { x = line.x, y = line[1], band = level and series.at and band_around(series, line, along, view, level) }
end

return M
