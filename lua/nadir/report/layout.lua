---Where the frames, labels and legend of a figure go, in pixels from its lower left corner.
local text = require "nadir.base.text"

local M = {}

-- The size of text in a figure of the default size. Margins are measured in it.
local EM = 15
-- Text shrinks with the figure only to 8 points, which journals ask for, until it would crowd out the data.
local SMALL_EM, LEAST_EMS_ACROSS, LEAST_EMS_DOWN = 32 / 3, 17, 11
-- In ems: the breadth of a character, the height of a line, and the length of a sample in the legend.
local CHARACTER, LINE, SAMPLE = 0.6, 1.35, 2.2
-- The height of a panel under another, of the two together; and the most that the legend takes of the whole.
local UNDER_SHARE, LEGEND_SHARE = 0.24, 0.25

---@class nadir.Frame
---@field panel nadir.Panel
---@field x nadir.Axis
---@field y nadir.Axis
---@field row integer
---@field column integer
---@field under? nadir.Frame
---@field is_text? boolean its units are characters
---@field left number
---@field right number
---@field bottom number
---@field top number
---@field xticks nadir.Tick[]
---@field yticks nadir.Tick[]

---@alias nadir.Label { text: string, x: number, y: number, size: number, is_upright?: boolean, align?: string }
---@alias nadir.LegendEntry { label: string, x: number, y: number, length: number, [integer]: nadir.Series }

---@class nadir.Sheet
---@field width number
---@field height number
---@field em number
---@field zoom number of lines and points, which shrink further than text does
---@field labels nadir.Label[]
---@field legend nadir.LegendEntry[]

---In ems, on the generous side, since the font is not known.
local function breadth(label) return CHARACTER * text.width(label) end

local function tick_breadth(tick)
    return 1.07 * breadth(tick.label or "")
        + (tick.power and (tick.label == "" and 1.3 or 2.1) + 0.85 * breadth(tostring(tick.power)) or 0)
end

---@return nadir.Sheet
local function blank_sheet(figure, across, down, options)
    local usual_width = across > 1 and 960 or 720
    local usual_height = down > 1 and 300 * down or across > 1 and 380 or figure[1].under and 560 or 480
    local width = options.width or math.floor((options.height or usual_height) * usual_width / usual_height)
    local height = options.height or math.floor(width * usual_height / usual_width)
    local scale = math.sqrt(width * height / (usual_width * usual_height))
    local em = options.font_size and options.font_size * 4 / 3 or math.max(EM * scale, SMALL_EM)
    em = math.min(em, width / (LEAST_EMS_ACROSS * across), height / (LEAST_EMS_DOWN * down))
    return { width = width, height = height, em = em, zoom = math.sqrt(scale * em / EM), labels = {}, legend = {} }
end

---A label shrinks to the room that it has.
local function add_label(sheet, label, x, y, room, is_upright)
    local size = math.min(sheet.em, room / math.max(breadth(label), 1))
    table.insert(sheet.labels, { text = label, x = x, y = y, size = size, is_upright = is_upright })
end

---@return number top what is left below it
local function add_title(sheet, title, top)
    local lines, room = {}, sheet.width - sheet.em
    for word in text.printable(title):gmatch("%s*%S+") do
        local fits = #lines == 3 or lines[1] and breadth(lines[#lines] .. word) * sheet.em <= room
        lines[#lines + (fits and 0 or 1)] = fits and lines[#lines] .. word or word:match("%S+")
    end
    for k, line in ipairs(lines) do
        add_label(sheet, line, sheet.width / 2, top - (k - 0.5) * LINE * sheet.em, room)
    end
    return top - (#lines * LINE + math.min(#lines, 0.2)) * sheet.em
end

---Series with the same label share an entry, in which their samples lie over each other.
---@param frames nadir.Frame[]
---@return nadir.LegendEntry[]
local function entries_of(frames)
    local entries, by_label = {}, {}
    for _, frame in ipairs(frames) do
        for _, panel in ipairs { frame.panel, frame.under and frame.under.panel } do
            for _, series in ipairs(panel) do
                local label = #series.x > 0 and series.label
                if label and not by_label[label] then
                    by_label[label] = { label = label, frame = frame }
                    entries[#entries + 1] = by_label[label]
                end
                if label and by_label[label].frame == frame then table.insert(by_label[label], series) end
            end
        end
    end
    return entries
end

---The widths of the columns, in ems, and their total.
local function column_widths(entries, columns)
    local widths, total = {}, 0
    for k, entry in ipairs(entries) do
        local column = (k - 1) % columns + 1
        widths[column] = math.max(widths[column] or 0, SAMPLE + 1.3 + breadth(entry.label))
    end
    for _, width in ipairs(widths) do
        total = total + width
    end
    return widths, total
end

---The legend stands above the frames, where it hides nothing. A long one has smaller text, and at last is cut short.
---@return number top what is left below it
local function add_legend(sheet, entries, top)
    if #entries == 0 then return top end
    local size, columns, widths, total, most_rows
    for _, shrinkage in ipairs { 0.93, 0.8, 0.7 } do
        size, columns = shrinkage * sheet.em, math.min(#entries, 12) + 1
        repeat
            columns = columns - 1
            widths, total = column_widths(entries, columns)
        until total * size <= sheet.width or columns == 1
        most_rows = math.max(LEGEND_SHARE * sheet.height // (LINE * size), 1)
        if #entries <= most_rows * columns then break end
    end
    local count = math.min(#entries, math.floor(most_rows) * columns)
    local rows = (count + columns - 1) // columns
    if count < #entries then entries[count] = { label = ("%d more"):format(#entries - count + 1) } end
    local even = (count + rows - 1) // rows
    if count == #entries and select(2, column_widths(entries, even)) * size <= sheet.width then
        columns, widths, total = even, column_widths(entries, even)
    end
    size = math.min(size, sheet.width / total)
    local x
    for k = 1, count do
        local entry, column = entries[k], (k - 1) % columns + 1
        x = column == 1
                and math.min(sheet.width - total * size, (sheet.width - total * size) / 2 + 2 * size) + size / 2
            or x + widths[column - 1] * size
        entry.x, entry.y, entry.length = x, top - ((k - 1) // columns + 0.5) * LINE * size, SAMPLE * size
        sheet.legend[k] = entry
        table.insert(
            sheet.labels,
            { text = entry.label, x = x + (SAMPLE + 0.4) * size, y = entry.y, size = size, align = "left" }
        )
    end
    return top - rows * LINE * size
end

---@return number the breadth of the widest label, in ems
local function set_heights(frame, bottom, top, em)
    frame.bottom, frame.top = bottom, math.max(top, bottom + 1)
    local length, widest = frame.top - bottom, 0
    frame.yticks = frame.y:ticks(function() return math.min(2.4 * em, math.max(length / 5, 1.15 * em)) / length end)
    for _, tick in ipairs(frame.yticks) do
        widest = math.max(widest, tick_breadth(tick))
    end
    return widest
end

---Lengthens one axis about its middle, so that a unit is as long on both.
local function equalise(frame)
    local x, y, width, height = frame.x, frame.y, frame.right - frame.left, frame.top - frame.bottom
    local unit = math.max((x.to - x.from) / width, (y.to - y.from) / height)
    for axis, length in pairs { [x] = width, [y] = height } do
        local middle = (axis.from + axis.to) / 2
        axis.from, axis.to = middle - unit * length / 2, middle + unit * length / 2
    end
end

local function set_widths(sheet, frame, edge, margin, width)
    local em, lowest = sheet.em, frame.under or frame
    local left = edge + math.min(margin, width / 2)
    local function room(tick) return (tick_breadth(tick) + 1.6) * em / (frame.right - left) end
    frame.left, frame.right = left, edge + width - em
    -- The second time, the frame has made room for its last label.
    for pass = 1, 2 do
        if frame.panel.is_isometric then
            equalise(frame)
            set_heights(frame, frame.bottom, frame.top, em)
        end
        frame.xticks = frame.x:ticks(room, frame.panel.counts)
        for _, tick in ipairs(pass == 1 and frame.xticks or {}) do
            local reach = left + frame.x:position(tick.at) * (frame.right - left) + tick_breadth(tick) * em / 2
            frame.right = frame.right - math.min(math.max(reach - edge - width, 0), width / 8)
        end
    end
    lowest.left, lowest.right, lowest.xticks = left, frame.right, frame.xticks
    add_label(
        sheet,
        frame.panel.xlabel,
        (left + frame.right) / 2,
        lowest.bottom - 2.4 * em,
        frame.right - left + 2 * em
    )
    for _, own in ipairs { frame, frame.under } do
        local height = own.top - own.bottom + (own == frame.under and 3 or frame.under and 0 or 2) * em
        local middle = math.min(
            (own.bottom + own.top) / 2,
            own.top + 0.4 * em - math.min(height, breadth(own.panel.ylabel) * em) / 2
        )
        add_label(sheet, own.panel.ylabel, edge + em, middle, height, true)
    end
end

---Gives the frames their places and ticks.
---@param figure nadir.Figure
---@param frames nadir.Frame[]
---@param options { width?: integer, height?: integer, font_size?: number }
---@return nadir.Sheet
function M.arrange(figure, frames, options)
    local across, down = figure.across or 1, frames[#frames].row
    local sheet = blank_sheet(figure, across, down, options)
    local em, margins = sheet.em, {}
    local top = add_legend(sheet, entries_of(frames), add_title(sheet, figure.title or "", sheet.height - 0.4 * em))
    for _, frame in ipairs(frames) do
        local high = top * (down - frame.row + 1) / down - 0.5 * em
        local low, widest = top * (down - frame.row) / down + 3.4 * em, 0
        if frame.under then
            local parting = low + UNDER_SHARE * (high - low)
            low, widest = parting + 0.8 * em, set_heights(frame.under, low, parting, em)
        end
        widest = math.max(widest, set_heights(frame, low, high, em))
        margins[frame.column] =
            math.max(margins[frame.column] or 0, (widest + (frame.panel.is_isometric and 3.2 or 2.5)) * em)
    end
    for _, frame in ipairs(frames) do
        set_widths(
            sheet,
            frame,
            (frame.column - 1) * sheet.width / across,
            margins[frame.column],
            sheet.width / across
        )
    end
    return sheet
end

return M
