---The data sets of a fit as a picture tells them apart, and what they are drawn against.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local groups_of = require "nadir.report.groups"
local text = require "nadir.base.text"

local M = {}

local WHO = "result:plot"
-- More points than this are dots, and more sets joined by hand share a colour.
local MOST_POINTS, MOST_JOINED = 500, 8
local PARTS = { re = "real", im = "imaginary" }

---@class nadir.Shown
---@field series nadir.FittedSeries
---@field x nadir.Array for each row of the series
---@field rows nadir.Array those that are shown
---@field label? string absent where it is the only one
---@field colour integer
---@field shape integer
---@field dash integer
---@field is_open? boolean
---@field stretches? nadir.Array[] the rows that a line through `fitted` joins
---@field is_scattered? boolean no line joins its fitted values
---@field trace? nadir.Trace

---@param label? string
---@param number integer
---@param series nadir.FittedSeries
---@param x nadir.Array
---@return nadir.Shown
function M.look(label, number, series, x)
    return {
        series = series,
        x = x,
        rows = core.fill(1, 1, #x),
        label = label,
        colour = number,
        shape = number,
        dash = number,
    }
end

local function as_column(values, count)
    local is_list = core.kind(values) == "vector" or type(values) == "table" and type(values[1]) == "number"
    return is_list and #values == count and core.as_array(values, WHO .. ": `x`") or nil
end

---What the option `x` picks for a series: a column of its predictors, or the user's own numbers.
---@param series nadir.FittedSeries
local function chosen_x(series, x)
    local from, count = series.predictors, #series.residuals
    if type(x) == "table" and series.name and type(x[1]) ~= "number" then
        x = x[series.name] or x[tonumber(series.name) or 0]
    end
    if type(x) ~= "string" and type(x) ~= "number" then
        return as_column(x, count) or errors.fail("%s: `x` must have %d numbers, one for each y", WHO, count)
    end
    local column = core.kind(from) == "matrix" and from:column(x) or type(from) == "table" and from[x]
    return as_column(column, count)
        or errors.fail("%s: the fit's x has no column %s of %d numbers", WHO, errors.describe(x), count)
end

local function varies(x)
    x = x[core.which(array.isfinite(x))]
    return array.min(x) < array.max(x)
end

---@return nadir.Array[]|nil
---@return string|nil label
local function abscissas(all, chosen)
    local xs, label, any_varies = {}, type(chosen) == "string" and chosen or "x", chosen ~= nil
    for k, series in ipairs(all) do
        local x = chosen and chosen_x(series, chosen) or series.x
        if not x then return nil end
        xs[k], any_varies = x, any_varies or varies(x) or not varies(series.fitted)
    end
    return any_varies and xs or nil, label
end

---@param all nadir.FittedSeries[]
---@param chosen? any the option `x`
---@return nadir.Shown[]
---@return string xlabel
---@return boolean is_against_fit
function M.shown(all, chosen)
    local groups, column = groups_of(all, chosen)
    all = groups or all
    local xs, xlabel = abscissas(all, not groups and chosen or nil)
    local list, number, has_sets = {}, 0, all[1].name ~= all[#all].name
    for k, series in ipairs(all) do
        local name = has_sets and (tonumber(series.name) and "set " or "") .. series.name or nil
        local part = PARTS[series.part]
        local is_twin = has_sets and series.part == "im"
        number = number + (is_twin and 0 or 1)
        local x = xs and xs[k] or series.fitted or core.fill(1, 1, #series.residuals)
        list[k] = M.look(name and part and name .. ", " .. part or name or part, number, series, x)
        if has_sets and part then
            list[k].is_open, list[k].dash = is_twin, is_twin and 2 or 1
        end
    end
    return list, xs and (column or xlabel) or all[1].fitted and "fitted value" or "observation", not xs
end

---A series whose rows sweep over x a few times, as one for each sweep.
---@param shown nadir.Shown
---@return nadir.Shown[]
function M.parted(shown)
    local stretches, pieces = shown.stretches or {}, {}
    if #stretches < 2 or #stretches > MOST_JOINED then return { shown } end
    for k, rows in ipairs(stretches) do
        pieces[k] = M.look(("rows %d–%d"):format(rows[1], rows[#rows]), k, shown.series, shown.x)
        pieces[k].rows = rows
    end
    return pieces
end

local function weights_of(shown)
    return shown.series.weights and shown.series.weights[shown.rows] or array.ones(#shown.rows)
end

---The rows that count in the fit.
---@param shown nadir.Shown
---@param xrange? number[] keeps only those within it
---@return nadir.Array
function M.counted(shown, xrange)
    local x, counts = shown.x[shown.rows], array.less(0, weights_of(shown))
    if xrange then counts = counts * array.less_equal(xrange[1], x) * array.less_equal(x, xrange[2]) end
    return shown.rows[core.which(counts)]
end

---@param shown nadir.Shown
---@return nadir.Array rows
function M.left_out(shown)
    local is_drawn = array.isfinite(shown.x + shown.series.y)[shown.rows]
    return shown.rows[core.which(array.equal(weights_of(shown), 0) * is_drawn)]
end

---@param list (nadir.Shown|nadir.Series)[]
---@return nadir.Array
function M.all_x(list)
    local all = {}
    for k, shown in ipairs(list) do
        all[k] = shown.x
    end
    return core.join(all, WHO)
end

---@param shown nadir.Shown
---@param values nadir.Array for each row of the series
---@param xrange? number[]
---@return nadir.Series
function M.points(shown, values, xrange)
    local rows = M.counted(shown, xrange)
    return {
        style = #rows > MOST_POINTS and "dots" or "points",
        x = shown.x[rows],
        y = values[rows],
        colour = shown.colour,
        shape = shown.shape,
        is_open = shown.is_open,
    }
end

---Half the lengths of the bars in x and in y.
---@param shown nadir.Shown
---@return nadir.Array|nil
---@return nadir.Array|nil
function M.errors(shown, xrange)
    local series, rows = shown.series, M.counted(shown, xrange)
    local sigma_x = shown.x == series.x and series.sigma_x or nil
    return sigma_x and series.sigma_factor * sigma_x[rows],
        series.sigma and series.sigma_factor * series.sigma[rows]
end

---@param series nadir.FittedSeries
---@return string
function M.data_label(series)
    local is_scaled = series.sigma and series.sigma_factor ~= 1
    return is_scaled and "data, errors × " .. text.number(series.sigma_factor, 3) or "data"
end

return M
