---Numbers, lists and tables as text.
local core = require "nadir.core"

local M = {}

---Formats with a decimal point, whatever the locale.
---@param format string
---@param number number
---@return string
function M.format(format, number)
    if number ~= number then return "NaN" end
    if math.abs(number) == math.huge then return number > 0 and "inf" or "-inf" end
    return (format:format(number):gsub(",", "."))
end

---@param number number
---@param digits? integer significant digits; 6 by default
---@return string
function M.number(number, digits) return M.format("%." .. (digits or 6) .. "g", number == 0 and 0 or number) end

---What follows "p" in the line of a test.
---@param p number
---@return string
function M.p_value(p) return p < 1e-300 and "< 1e-300" or "= " .. M.number(p, 4) end

---The shortest text that reads back as the same finite number.
---@param number number
---@return string
function M.exact(number)
    local short = M.format("%.15g", number)
    if core.parse_number(short) == number then return short end
    short = M.format("%.16g", number)
    return core.parse_number(short) == number and short or M.format("%.17g", number)
end

-- An error is quoted to two digits, and its estimate to the same decimal place.
local DIGITS_OF_AN_ERROR = 2
-- A relative error of a few last bits is the rounding of an exact fit, which gets the digits all doubles have.
local ROUNDING, SURE_DIGITS = 1e-15, 15

local function decade(number) return math.floor(math.log(math.abs(number), 10)) end

---An estimate or a limit, with more than the usual digits where its error resolves them.
---@param number number
---@param se? number
---@param digits? integer the least; 6 by default
---@return string
function M.estimate(number, se, digits)
    digits = digits or 6
    if se and se > 0 and se < math.abs(number) and math.abs(number) < math.huge then
        local resolved = decade(number) - decade(se) + DIGITS_OF_AN_ERROR
        digits = math.max(digits, se < ROUNDING * math.abs(number) and SURE_DIGITS or resolved)
    end
    return M.number(number, digits)
end

---"1 row", "3 rows"
---@param count number
---@param noun string
---@return string
function M.count(count, noun) return ("%s %s%s"):format(M.number(count, 15), noun, count == 1 and "" or "s") end

---"a", "a and b", "a, b, c and 7 more"
---@param items any[]
---@param most? integer
---@return string
function M.list(items, most)
    most = most or 8
    if #items > most + 1 then
        return ("%s and %d more"):format(table.concat(items, ", ", 1, most), #items - most)
    end
    if #items < 2 then return tostring(items[1] or "") end
    return table.concat(items, ", ", 1, #items - 1) .. " and " .. items[#items]
end

---Text without control characters, which a terminal would obey.
---@return string
function M.printable(value) return (tostring(value):gsub("[\0-\31\127]", " "):gsub("\194[\128-\159]", " ")) end

---@param text string
---@return integer
function M.width(text) return utf8.len(text) or #text end

---The width of the terminal, or a generous one for a file.
---@return integer
function M.screen_width() return core.terminal(1) or 120 end

---Breaks text into lines, indenting those after the first.
---@param text string
---@param indent? string
---@return string
function M.wrap(text, indent)
    local width, lines, line = math.min(M.screen_width(), 100) - 1, {}, nil
    for word in text:gmatch("%S+") do
        if line and M.width(line) + 1 + M.width(word) > width then
            lines[#lines + 1], line = line, (indent or "") .. word
        else
            line = line and line .. " " .. word or word
        end
    end
    lines[#lines + 1] = line
    return table.concat(lines, "\n")
end

local function column_widths(rows)
    local widths = {}
    for _, row in ipairs(rows) do
        for j, cell in ipairs(row) do
            widths[j] = math.max(widths[j] or 0, M.width(cell))
        end
    end
    return widths
end

---Aligns rows of cells. Columns that would not fit the terminal are left out, and "..." says so.
---@param rows string[][]
---@param align? string "l" or "r" for each column; by default the first is left and the rest right
---@return string
function M.table(rows, align)
    local widths, room, shown = column_widths(rows), core.terminal(1) or math.huge, 0
    while shown < #widths and (shown < 2 or room - widths[shown + 1] >= (shown + 1 < #widths and 5 or 0)) do
        shown = shown + 1
        room = room - widths[shown] - 2
    end
    local lines = {}
    for i, row in ipairs(rows) do
        local cells = {}
        for j = 1, math.min(shown, #row) do
            local padding = (" "):rep(widths[j] - M.width(row[j]))
            cells[j] = (align or "l"):sub(j, j) == "l" and row[j] .. padding or padding .. row[j]
        end
        lines[i] = (table.concat(cells, "  ") .. (#row > shown and "  ..." or "")):gsub(" +$", "")
    end
    return table.concat(lines, "\n")
end

---Which of `count` rows to show: all, or both ends with `false` between them.
---@param count integer
---@param most integer
---@return (integer|false)[]
function M.ends(count, most)
    local shown = {}
    for i = 1, count <= most and count or most // 2 do
        shown[i] = i
    end
    if count > most then
        shown[#shown + 1] = false
        for i = count - most // 4 + 1, count do
            shown[#shown + 1] = i
        end
    end
    return shown
end

return M
