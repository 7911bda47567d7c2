---Draws panels with gnuplot, as a child process without a shell. No file name enters its script, and labels enter
---only with their punctuation as octal escapes, so that gnuplot runs nothing.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local M = {}

---@class nadir.Series
---@field style "line"|"dashed"|"points"|"dots"|"path"|"band"|"mark"|"boxes"
---@field x nadir.Numbers
---@field y nadir.Numbers
---@field upper? nadir.Numbers of a band or of boxes
---@field width? number of boxes
---@field label? string
---@field colour? integer|"grey"|"black"|"pale"

---@alias nadir.Grid { x: nadir.Array, y: nadir.Array, z: nadir.Array, levels: number[] } z[i][j] is at x[i], y[j]

---@class nadir.Panel
---@field title? string
---@field xlabel string
---@field ylabel string
---@field logx? boolean
---@field logy? boolean
---@field xrange? number[]
---@field yrange? number[]
---@field contours? nadir.Grid
---@field equalities? nadir.Grid[]
---@field [integer] nadir.Series

-- Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
local PALETTE = {
    "0072B2",
    "D55E00",
    "009E73",
    "CC79A7",
    "E69F00",
    "56B4E9",
    "000000",
    grey = "999999",
    black = "000000",
    pale = "F6E3D7",
}
local STYLES = {
    line = "lines lw 2",
    dashed = "lines lw 1.5 dt 2",
    points = "points pt %d ps 0.8",
    dots = "points pt 7 ps 0.35",
    path = "linespoints lw 1.5 pt 7 ps 0.5",
    band = "filledcurves fs transparent solid 0.22 noborder",
    boxes = "boxxyerror fs solid 1",
    mark = "points pt 2 ps 1.6 lw 2.5",
}
local POINT_TYPES = { 7, 5, 9, 13, 11, 15, 6 }
local TEXT_STYLES = {
    line = "lines lt #",
    dashed = "lines lt 0",
    points = "points pt '@'",
    dots = "points pt '.'",
    path = "linespoints lt # pt '@'",
    mark = "points pt 'X'",
}
local TEXT_POINTS = { "o", "+", "s", "v", "^", "=", "%", grey = "?", black = "X" }

---gnuplot reads four digits after a backslash if the first is 0, and otherwise three.
local function octal(character) return (character:byte() < 64 and "\\%04o" or "\\%o"):format(character:byte()) end

local function quote(label)
    label = text.printable(label):gsub("&#", "& #")
    if not utf8.len(label) then label = label:gsub("[\128-\255]", "?") end
    return '"'
        .. label:sub(1, (utf8.offset(label, 121) or #label + 1) - 1):gsub("[!-/:-@[-`{-~]", octal)
        .. '" noenhanced'
end

local function cell(number) return math.abs(number) < 1e300 and text.format("%.17g", number) or "NaN" end

local function add_data(lines, name, series)
    lines[#lines + 1] = name .. " << END"
    for k = 1, #series.x do
        lines[#lines + 1] = cell(series.x[k])
            .. " "
            .. cell(series.y[k])
            .. (series.upper and " " .. cell(series.upper[k]) or "")
    end
    lines[#lines + 1] = "END"
end

local function add_contours(lines, name, grid)
    lines[#lines + 1] = "$grid << END"
    for i = 1, #grid.x do
        for j = 1, #grid.y do
            lines[#lines + 1] = ("%s %s %s"):format(cell(grid.x[i]), cell(grid.y[j]), cell(grid.z[i][j]))
        end
        lines[#lines + 1] = ""
    end
    local levels = {}
    for k, level in ipairs(grid.levels) do
        levels[k] = cell(level)
    end
    lines[#lines + 1] = ("END\nset contour\nunset surface\nset cntrparam levels discrete %s\nset table %s\nsplot \z
        $grid with lines\nunset table"):format(table.concat(levels, ","), name)
end

---Room for about six labels; gnuplot's own choice of up to twelve collides in a narrow panel.
local function tick_step(panel)
    local low, high = math.huge, -math.huge
    for _, x in ipairs(panel.xrange and { panel.xrange } or panel) do
        for _, value in ipairs(x.x or x) do
            if math.abs(value) < 1e100 then
                low, high = math.min(low, value), math.max(high, value)
            end
        end
    end
    if panel.logx or high - low <= 1e-9 * math.abs(high) or high < low then return "autofreq" end
    local power = 10 ^ math.floor(math.log((high - low) / 7, 10))
    for _, factor in ipairs { 2, 5, 10 } do
        if 7 * factor * power >= high - low or factor == 10 then return cell(factor * power) end
    end
end

local function add_axis(lines, panel, axis, as_text)
    local range = panel[axis .. "range"]
    lines[#lines + 1] = ("set %slabel %s"):format(axis, quote(panel[axis .. "label"]))
    lines[#lines + 1] = (
        panel["log" .. axis] and "set logscale %s; set format %s '%%g'"
        or "unset logscale %s; set format %s '%%.13g'"
    ):format(axis, axis)
    lines[#lines + 1] = ("set %srange [%s:%s]"):format(
        axis,
        range and cell(range[1]) or "*",
        range and cell(range[2]) or "*"
    )
    if as_text and axis == "y" then lines[#lines + 1] = "unset ylabel" end
end

local function drawn_style(style, shade)
    return ("%s lc rgb '#%s'"):format(STYLES[style]:format(POINT_TYPES[shade] or 1), PALETTE[shade])
end

local function text_style(style, shade)
    return TEXT_STYLES[style]
        and (TEXT_STYLES[style]:gsub("[#@]", { ["#"] = tonumber(shade) or 0, ["@"] = TEXT_POINTS[shade] }))
end

---@param panel nadir.Panel
local function add_panel(lines, panel, number, as_text)
    local plots = {
        panel.contours
            and ("$contours%d with lines %s notitle"):format(number, as_text and "lt 0" or "lc rgb '#C4C4C4'"),
    }
    for k in ipairs(panel.equalities or {}) do
        local style = as_text and "lines lt 2" or drawn_style("dashed", "black")
        plots[#plots + 1] = ("$equality%d_%d with %s %s"):format(
            number,
            k,
            style,
            k == 1 and "title 'equality'" or "notitle"
        )
    end
    for k, series in ipairs(panel) do
        local name, colour = ("$data%d_%d"):format(number, k), series.colour or 1
        local shade = type(colour) == "number" and (colour - 1) % #PALETTE + 1 or colour
        local style = (as_text and text_style or drawn_style)(series.style, shade)
        if style and #series.x > 0 then
            local half = series.width and cell(series.width / 2)
            local further = half and (":($1-%s):($1+%s):2:3"):format(half, half) or series.upper and ":3" or ""
            local label = series.label and "title " .. quote(series.label) or "notitle"
            -- Boxes are a background.
            table.insert(
                plots,
                half and 1 or #plots + 1,
                ("%s using 1:2%s with %s %s"):format(name, further, style, label)
            )
        end
    end
    local title = as_text
            and (panel.title and panel.title .. ": " or "") .. panel.ylabel .. " against " .. panel.xlabel
        or panel.title
        or ""
    lines[#lines + 1] = "set title " .. quote(title)
    lines[#lines + 1] = "set xtics " .. tick_step(panel)
    add_axis(lines, panel, "x", as_text)
    add_axis(lines, panel, "y", as_text)
    lines[#lines + 1] = "plot " .. table.concat(plots, ", ")
end

local function script_for(panels, format, options)
    local across = format == "text" and 1 or panels.across or 1
    local down = (#panels + across - 1) // across
    local width = options.width or (across > 1 and 960 or 720)
    local height = options.height or (down > 1 and 320 * down or across > 1 and 380 or 480)
    local terminals = {
        svg = ("svg size %d,%d dynamic font 'sans-serif,13' background '#FFFFFF'"):format(width, height),
        png = ("pngcairo size %d,%d font 'sans,10' background '#FFFFFF'"):format(width, height),
        text = ("dumb nofeed size %d,%d"):format(
            options.width or math.min(text.screen_width(), 100) - 1,
            options.height or (22 * down)
        ),
    }
    local lines = { "set encoding utf8", ("set terminal %s noenhanced"):format(terminals[format]) }
    for number, panel in ipairs(panels) do
        if panel.contours then add_contours(lines, "$contours" .. number, panel.contours) end
        for k, grid in ipairs(panel.equalities or {}) do
            add_contours(lines, ("$equality%d_%d"):format(number, k), grid)
        end
        for k, series in ipairs(panel) do
            add_data(lines, ("$data%d_%d"):format(number, k), series)
        end
    end
    lines[#lines + 1] = format == "text" and "set tics nomirror scale 0; set key below width 2"
        or "set border 3 lc rgb '#555555'; set tics nomirror out scale 0.6; set grid lt 1 lc rgb '#EEEEEE'; set \z
            key below reverse Left samplen 2 height 1.5"
    lines[#lines + 1] = ("unset mxtics; unset mytics; set multiplot layout %d,%d"):format(down, across)
    for number, panel in ipairs(panels) do
        add_panel(lines, panel, number, format == "text")
    end
    return table.concat(lines, "\n") .. "\nunset multiplot\n"
end

-- The user's own settings, in ~/.gnuplot and GNUTERM, could change the picture or stop it.
local COMMAND, NOT_FOUND = { "env", "-u", "GNUTERM", "gnuplot", "--default-settings" }, 127

local function contents(file)
    file:seek("set")
    return file:read("a")
end

---@param panels nadir.Panel[]|{ across: integer }
---@param format "svg"|"png"|"text"
---@param options { width?: integer, height?: integer }
---@return string|nil picture nil where gnuplot is not installed
function M.render(panels, format, options)
    local input <close>, output, complaints = assert(io.tmpfile()), assert(io.tmpfile()), assert(io.tmpfile())
    input:write(script_for(panels, format, options))
    input:seek("set")
    local status = core.spawn(COMMAND, input, output, complaints)
    local picture, complaint = contents(output), contents(complaints)
    output:close()
    complaints:close()
    if not status or status == NOT_FOUND then return nil end
    if status ~= 0 then errors.fail("gnuplot could not draw the picture: %s", complaint:match("([^\n]*)%s*$")) end
    -- gnuplot copies labels into these elements without escaping them.
    return format == "svg" and picture:gsub("<title>[^\n]*</title>", "")
        or format == "text" and picture:gsub(" +\n", "\n"):gsub("^\n+", ""):gsub("%s*$", "\n", 1)
        or picture
end

return M
