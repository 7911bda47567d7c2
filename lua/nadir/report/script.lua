---A figure as a script for gnuplot.
local commands = require "nadir.report.commands"
local layout = require "nadir.report.layout"
local marks = require "nadir.report.marks"
local styles = require "nadir.report.styles"
local text = require "nadir.base.text"

local add = commands.add

---@class nadir.Series
---@field style "line"|"dashed"|"guide"|"points"|"dots"|"path"|"band"|"mark"|"boxes"|string
---@field x nadir.Numbers
---@field y nadir.Numbers
---@field upper? nadir.Numbers of a band or of boxes
---@field width? number of boxes
---@field error_x? nadir.Array half the length of each point's bar
---@field error_y? nadir.Array
---@field label? string
---@field colour? integer|"grey"|"black"|"pale"|"silver"|"mist"
---@field shape? integer of its points
---@field is_open? boolean its points are not filled
---@field dash? integer the pattern of its line
---@field weight? number of its line, against the style's

---@alias nadir.Grid { x: nadir.Array, y: nadir.Array, z: nadir.Array, levels: number[] } z[i][j] is at x[i], y[j]

---@class nadir.Panel
---@field xlabel string
---@field ylabel string
---@field logx? boolean
---@field logy? boolean
---@field xrange? number[]
---@field yrange? number[]
---@field counts? boolean x is a whole number
---@field is_isometric? boolean a unit is as long on both axes
---@field under? nadir.Panel a low panel on the same x axis
---@field is_under? boolean
---@field contours? nadir.Grid
---@field equalities? nadir.Grid[]
---@field [integer] nadir.Series

---@class nadir.Figure
---@field title? string
---@field across? integer panels in a row
---@field [integer] nadir.Panel

-- What each of gnuplot's terminals calls a pixel (1/96 inch): of text, of a line's width and of a point's radius. The
-- others make ticks, their labels and dashes alike in all.
local UNITS = {
    svg = { font = 1, line = 1, point = 3, tick = 0.55, lift = 0.35, settings = "dashlength 1" },
    png = { font = 0.75, line = 1, point = 1 / 3, tick = 0.8, lift = 0.2, settings = "fontscale 1 dashlength 2" },
    pdf = {
        font = 0.5625,
        line = 1.5,
        point = 0.26,
        tick = 1.1,
        lift = 0.2,
        settings = "fontscale 1 dashlength 1.8",
    },
}
-- The size of a dot in pixels, and of the numbers along an axis against its label.
local DOT, TICK_FONT = 2, 0.93
local IN_THE_LEGEND = { dots = "large dots", path = "line" }
local TEXT_ROWS, TEXT_ROWS_UNDER = 22, 11

---A panel with its axes. Its contours are traced at once, since gnuplot cannot do that among panels.
---@param panel nadir.Panel
---@param x? nadir.Axis that of the panel above
---@return nadir.Frame
local function frame_of(lines, panel, x)
    local frame = { x = x or marks.axis(panel, "x"), y = marks.axis(panel, "y") }
    frame.panel = marks.with_strays(panel, frame.x, frame.y)
    local function trace(grid, series)
        series.block, series.x, series.y = "$contours" .. #lines, { grid.x[1] }, { grid.y[1] }
        commands.add_contours(lines, series.block, grid)
        table.insert(frame.panel, series)
    end
    if panel.contours then trace(panel.contours, { style = "contours", colour = "silver" }) end
    for _, grid in ipairs(panel.equalities or {}) do
        trace(grid, { style = "dashed", colour = "black", label = "equality" })
    end
    frame.under = panel.under and frame_of(lines, panel.under, frame.x)
    return frame
end

---@param frame nadir.Frame
local function add_frame(lines, frame, dot, dress)
    local as_text = frame.is_text
    commands.add_axis(lines, "x", frame.x, frame.xticks, frame.under and not as_text, as_text)
    commands.add_axis(lines, "y", frame.y, frame.yticks, false, as_text)
    commands.add_plot(lines, marks.of(frame, dot), dress)
end

---The samples of the legend, as series in pixels.
---@param sheet nadir.Sheet
local function legend_samples(sheet)
    local samples = {}
    for _, entry in ipairs(sheet.legend) do
        local middle, half = entry.x + entry.length / 2, entry.length / 5
        for _, series in ipairs(entry) do
            local sample = setmetatable(
                { x = { entry.x, entry.x + entry.length }, y = { entry.y, entry.y } },
                { __index = series }
            )
            if series.upper then
                sample.y, sample.upper = { entry.y - half, entry.y - half }, { entry.y + half, entry.y + half }
                if series.width then
                    sample.x, sample.width = { middle }, entry.length
                end
            elseif not styles.is_line(series) then
                sample.x = { middle }
            end
            sample.block, sample.style = false, IN_THE_LEGEND[series.style] or series.style
            if series.style == "path" then
                samples[#samples + 1] = setmetatable({ style = "points", x = { middle } }, { __index = sample })
            end
            samples[#samples + 1] = sample
        end
    end
    return samples
end

local function add_terminal(lines, format, sheet)
    local unit = UNITS[format]
    if format == "pdf" then
        -- gnuplot rounds a page down to whole points, so its size is given a little over.
        add(lines, "set terminal pdfcairo size %sin,%sin \\", (sheet.width + 0.1) / 96, (sheet.height + 0.1) / 96)
    else
        add(
            lines,
            "set terminal %s size %s,%s \\",
            format == "png" and "pngcairo" or "svg",
            sheet.width,
            sheet.height
        )
    end
    local family, size = format == "svg" and "sans-serif" or "sans", TICK_FONT * sheet.em * unit.font
    add(lines, "enhanced font '%s,%s' %s background '#FFFFFF'", family, size, unit.settings)
    add(lines, "unset key; set border 15 front lw %s", sheet.zoom * unit.line)
    add(lines, "set tics in mirror front scale %s,%s; unset x2tics; unset y2tics", unit.tick, unit.tick / 2)
    add(lines, "set xtics offset 0,%s; set ytics offset 0.4,0; set multiplot", unit.lift)
end

local function add_margins(lines, sheet, frame)
    local template =
        "set lmargin at screen %s; set rmargin at screen %s; set bmargin at screen %s; set tmargin at \z
        screen %s"
    local width, height = sheet.width, sheet.height
    add(lines, template, frame.left / width, frame.right / width, frame.bottom / height, frame.top / height)
end

local function add_drawing(lines, figure, frames, format, options)
    local sheet, unit = layout.arrange(figure, frames, options), UNITS[format]
    local zoom = sheet.zoom
    -- In SVG, points already grow with the font.
    local pen = { line = zoom * unit.line, point = unit.point * (format == "svg" and zoom / sheet.em or zoom) }
    local function dress(series) return styles.drawn(series, pen) end
    add_terminal(lines, format, sheet)
    for _, upper in ipairs(frames) do
        for _, frame in ipairs { upper, upper.under } do
            add_margins(lines, sheet, frame)
            add_frame(lines, frame, DOT * zoom, dress)
        end
    end
    -- The labels and the legend are one more plot, over the whole sheet and in its pixels.
    add_margins(lines, sheet, { left = 0, right = sheet.width, bottom = 0, top = sheet.height })
    add(lines, "unset border; unset tics; unset logscale")
    add(lines, "set xrange [0:%s]; set yrange [0:%s]", sheet.width, sheet.height)
    for _, label in ipairs(sheet.labels) do
        local stance = (label.align or "center") .. (label.is_upright and " rotate by 90" or "")
        local words, size = commands.quote(label.text), label.size * unit.font
        add(lines, "set label %s at %s,%s %s font ',%s'", words, label.x, label.y, stance, size)
    end
    commands.add_plot(lines, legend_samples(sheet), dress)
end

---In characters the panels stand below each other, and gnuplot arranges each.
local function add_text(lines, figure, frames, options)
    local all, total, margin = {}, 0, 0
    for _, frame in ipairs(frames) do
        table.move({ frame, frame.under }, 1, 2, #all + 1, all)
        total = total + TEXT_ROWS + (frame.under and TEXT_ROWS_UNDER or 0)
    end
    local width, height = options.width or math.min(text.screen_width(), 100) - 1, options.height or total
    for _, frame in ipairs(all) do
        local rows = (frame.panel.is_under and TEXT_ROWS_UNDER or TEXT_ROWS) * height / total
        frame.left, frame.right, frame.bottom, frame.top, frame.is_text = 0, width, 0, rows, true
        frame.xticks = frame.x:ticks(
            function(tick) return (#commands.tick_label(tick, true) + 6) / width end,
            frame.panel.counts
        )
        frame.yticks = frame.y:ticks(function() return 3 / rows end)
        for _, tick in ipairs(frame.yticks) do
            margin = math.max(margin, tick.label and #commands.tick_label(tick, true) + 2 or 0)
        end
    end
    add(lines, "set terminal dumb nofeed size %s,%s noenhanced", width, height)
    add(lines, "set border back; set tics nomirror scale 0; unset x2tics; unset y2tics; set key below width 2")
    add(lines, "set lmargin %s; set rmargin 4; set multiplot", margin)
    local top = 1
    for k, frame in ipairs(all) do
        local panel, is_listed = frame.panel, {}
        local function dress(series)
            local style, label = styles.in_text(series), series.label
            -- A data set's line and points share a label, which the points take.
            for _, other in ipairs(styles.is_line(series) and panel or {}) do
                if other.label == label and not (styles.is_line(other) or other.upper) then label = nil end
            end
            if not (style and label) or is_listed[label] then return style and style .. " notitle" end
            is_listed[label] = true
            return ("%s title %s"):format(style, commands.quote(label))
        end
        local title = k == 1 and figure.title and figure.title ~= "" and figure.title .. ": " or ""
        top = top - frame.top / height
        add(lines, "set size 1,%s; set origin 0,%s", frame.top / height, math.max(top, 0))
        add(lines, "set title %s", commands.quote(("%s%s against %s"):format(title, panel.ylabel, panel.xlabel)))
        add_frame(lines, frame, 1, dress)
    end
end

---@param figure nadir.Figure
---@param format "svg"|"png"|"pdf"|"text"
---@param options { width?: integer, height?: integer, font_size?: number }
---@return string
return function(figure, format, options)
    local lines, frames, across = { "set encoding utf8; set clip two" }, {}, figure.across or 1
    for k, panel in ipairs(figure) do
        frames[k] = frame_of(lines, panel)
        frames[k].row, frames[k].column = (k - 1) // across + 1, (k - 1) % across + 1
    end
    if format == "text" then
        add_text(lines, figure, frames, options)
    else
        add_drawing(lines, figure, frames, format, options)
    end
    return table.concat(lines, "\n") .. "\nunset multiplot\n"
end
