---gnuplot's commands, added to a list of lines. No file name enters them, and labels enter only with their punctuation
---as octal escapes, so that gnuplot runs nothing.
local core = require "nadir.core"
local styles = require "nadir.report.styles"
local text = require "nadir.base.text"

local M = {}

---gnuplot reads four digits after a backslash if the first is 0, and otherwise three.
local function octal(character) return (character:byte() < 64 and "\\%04o" or "\\%o"):format(character:byte()) end

function M.quote(label)
    label = text.printable(label):gsub("&#", "& #")
    if not utf8.len(label) then label = label:gsub("[\128-\255]", "?") end
    return '"'
        .. label:sub(1, (utf8.offset(label, 121) or #label + 1) - 1):gsub("[!-/:-@[-`{-~]", octal)
        .. '" noenhanced'
end

local function cell(number) return math.abs(number) < 1e300 and text.format("%.17g", number) or "NaN" end

---Adds a command, with each %s filled by a word, or by a number to six digits.
---@param lines string[]
---@param template string
function M.add(lines, template, ...)
    local words = { ... }
    for k, word in ipairs(words) do
        words[k] = type(word) == "number" and text.number(word, 6) or word
    end
    lines[#lines + 1] = template:format(table.unpack(words))
end

---A blank line breaks a line or a band.
local function add_data(lines, name, series)
    lines[#lines + 1] = name .. " << END"
    for k = 1, #series.x do
        local row = cell(series.x[k])
            .. " "
            .. cell(series.y[k])
            .. (series.upper and " " .. cell(series.upper[k]) or "")
        row = row:find("NaN", 1, true) and "" or row
        lines[#lines + 1] = (row ~= "" or lines[#lines] ~= "") and row or nil
    end
    lines[#lines + 1] = "END"
end

function M.add_contours(lines, name, grid)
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
    -- The table has the format of the tick labels, which by default keeps six digits.
    lines[#lines + 1] = 'END\nset format "%.17g"'
    lines[#lines + 1] = ("set contour\nunset surface\nset cntrparam levels discrete %s\nset table %s\nsplot \z
        $grid with lines\nunset table\nset format"):format(table.concat(levels, ","), name)
end

function M.tick_label(tick, as_text)
    if as_text then
        return (tick.power and (tick.label == "" and "1" or tick.label) .. "e" .. tick.power) or tick.label
    end
    local power = tick.power and ("%s10^{%d}"):format(tick.label == "" and "" or "×", tick.power) or ""
    return ((tick.label .. power):gsub("%-", "−"))
end

---@param axis nadir.Axis
---@param ticks nadir.Tick[]
function M.add_axis(lines, name, axis, ticks, is_bare, as_text)
    local list = {}
    for _, tick in ipairs(ticks) do
        local label = tick.label and not is_bare and M.tick_label(tick, as_text) or ""
        list[#list + 1] = (tick.label or not as_text)
                and ('"%s" %s %d'):format(label, cell(tick.at), tick.label and 0 or 1)
            or nil
    end
    lines[#lines + 1] = ("unset logscale %s; set %srange [%s:%s]"):format(
        name,
        name,
        text.format("%.17g", axis:value(0)),
        text.format("%.17g", axis:value(1))
    )
    lines[#lines + 1] = axis.is_log and "set logscale " .. name or nil
    lines[#lines + 1] = ("set %stics (%s)"):format(name, list[1] and table.concat(list, ", ") or '"" NaN')
end

---Draws the series from the lowest layer up.
---@param all nadir.Series[] one with `block` is already in gnuplot
---@param dress fun(series: nadir.Series): string|nil its style and title
function M.add_plot(lines, all, dress)
    local plots, layers = {}, {}
    for k, series in ipairs(all) do
        layers[k] = styles.layer(series)
    end
    for _, k in ipairs(core.order(core.as_array(layers, "a plot"))) do
        local series = all[k] ---@type table
        local style, name = dress(series), series.block or ("$data" .. #lines)
        if style and #series.x > 0 then
            local half = series.width and cell(series.width / 2)
            local further = half and (":($1-%s):($1+%s):2:3"):format(half, half) or series.upper and ":3" or ""
            if not series.block then add_data(lines, name, series) end
            plots[#plots + 1] = ("%s using 1:2%s with %s"):format(name, further, style)
        end
    end
    lines[#lines + 1] = "plot " .. (plots[1] and table.concat(plots, ", ") or "NaN notitle")
end

return M
