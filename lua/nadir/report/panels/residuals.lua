---The panel of a fit's residuals: in units of their errors where those are given, and otherwise in those of y.
local array = require "nadir.array"
local axes = require "nadir.report.axis"
local core = require "nadir.core"
local sets = require "nadir.report.panels.sets"

-- A trend is lost in a cloud of more points than this, so their means are drawn too.
local CLOUD, BINS, LEAST_IN_A_BIN = 2000, 50, 10

---@param points nadir.Series
---@param along nadir.Axis
---@return nadir.Series
local function means_of(points, along)
    local rows = core.which(array.isfinite(along:position(points.x) + points.y))
    local positions = along:position(points.x[rows])
    local bins = array.min(array.max(array.ceil(BINS * positions), 1), BINS)
    local counts = array.group_sum(array.ones(#rows), bins, BINS)
    counts = array.where(array.less(counts, LEAST_IN_A_BIN), 0 / 0, counts)
    return {
        style = "line",
        x = along:value(array.group_sum(positions, bins, BINS) / counts),
        y = array.group_sum(points.y[rows], bins, BINS) / counts,
        weight = 0.7,
    }
end

---@param list nadir.Shown[]
---@param top nadir.Panel has the x axis
---@param xrange number[]
---@return nadir.Panel
return function(list, top, xrange)
    local first, largest = list[1].series, 0
    local name = first.sigma_x and "distance" or "residual"
    local panel =
        { xlabel = top.xlabel, ylabel = first.sigma and name .. " / σ" or name, logx = top.logx, xrange = xrange }
    for _, shown in ipairs(list) do
        local series = shown.series
        local points = sets.points(shown, series.sigma and series.standardised or series.residuals, top.xrange)
        points.label = not series.y and shown.label or nil
        largest = math.max(largest, array.max(array.where(array.isfinite(points.y), array.abs(points.y), 0)))
        panel[#panel + 1] = points
        if #points.x > CLOUD then
            local means = means_of(points, axes.over({ xrange }, top.logx) --[[@as nadir.Axis]])
            means.colour, means.dash = shown.label and shown.colour or "black", shown.dash
            means.label = not shown.label and "local mean" or nil
            panel[#panel + 1] = means
        end
    end
    if first.sigma then
        largest = math.max(largest, 2)
        panel[#panel + 1] = {
            style = "boxes",
            x = { (xrange[1] + xrange[2]) / 2 },
            width = xrange[2] - xrange[1],
            y = { -1 },
            upper = { 1 },
            colour = "mist",
        }
    end
    panel[#panel + 1] = { style = "guide", x = xrange, y = { 0, 0 }, colour = "grey" }
    largest = largest > 0 and largest or 1
    panel.yrange = { -1.2 * largest, 1.2 * largest }
    return panel
end
