---Works out, from a file's first records, its delimiter, where its table begins, and whether it has a header.
local core = require "nadir.core"

local M = {}

local SAMPLE, MOST_NOTES = 200, 30

---@class nadir.Record
---@field line integer
---@field last_line integer
---@field [integer] string

---@class nadir.Dialect
---@field delimiter string
---@field width integer fields in a row
---@field skip integer lines before the first row of data
---@field header? nadir.Record
---@field rows nadir.Record[] the first rows of data

---@param cell string
---@return boolean
function M.looks_numeric(cell)
    return (core.parse_number(cell, ".", ",") or core.parse_number(cell, ",", ".")) ~= nil
end

---The number of fields, less the empty ones at the end.
local function reach(record)
    local last = #record
    while last > 0 and record[last] == "" do
        last = last - 1
    end
    return last
end

local function filled(record)
    local count = 0
    for _, cell in ipairs(record) do
        count = count + (cell ~= "" and 1 or 0)
    end
    return count
end

local function count_numeric(record)
    local count = 0
    for _, cell in ipairs(record) do
        count = count + (M.looks_numeric(cell) and 1 or 0)
    end
    return count
end

---The records that are not blank, their commonest width, and how much the delimiter looks like the right one.
local function sample(text, delimiter, options)
    local reader <close> =
        core.records(text, { delimiter = delimiter, comment = options.comment, skip = options.skip })
    local records, tally, width = {}, { [0] = 0 }, 0
    for record in reader.next, reader do
        if reach(record) > 0 then
            records[#records + 1], tally[#record] = record, (tally[#record] or 0) + 1
            if tally[#record] >= tally[width] then width = #record end
        end
        if #records == SAMPLE then break end
    end
    local numeric, cells = 0, 0
    for _, record in ipairs(records) do
        numeric, cells = numeric + count_numeric(record), cells + math.max(#record, width)
    end
    local regularity = tally[width] / math.max(#records, 1)
    return {
        delimiter = delimiter,
        records = records,
        width = width,
        regularity = regularity,
        numeric = numeric / math.max(cells, 1),
    }
end

---Tabs and semicolons are rarely anything but delimiters. A comma may be a decimal point, and a space part of a name.
local function choose_delimiter(text, options)
    if options.delimiter then return sample(text, options.delimiter, options) end
    local best, best_score = nil, -1
    for _, delimiter in ipairs { "\t", ";", "|", "," } do
        local found = sample(text, delimiter, options)
        local score = found.width > 1
                and found.regularity + (delimiter == "," and 0 or 0.3) * (found.regularity > 0.6 and 1 or 0)
            or 0
        if score > best_score then
            best, best_score = found, score
        end
    end
    ---@cast best table
    local spaced = sample(text:sub(1, 1 << 20):gsub("\t", " "), " ", options)
    if
        spaced.width > 1
        and spaced.regularity > 0.6
        and spaced.numeric > best.numeric + (best.width > 1 and 0.2 or 0)
    then
        return spaced
    end
    return best.width > 1 and best or sample(text, options.decimal == "," and ";" or ",", options)
end

local function is_header(record, missing)
    for _, cell in ipairs(record) do
        if cell ~= "" and not missing[cell] and not M.looks_numeric(cell) then return true end
    end
    return false
end

---A first row with numbers in it is data if its words stand where the next rows' words do.
local function starts_with_data(records, first, missing)
    local record = records[first]
    if not is_header(record, missing) then return true end
    if count_numeric(record) == 0 or not records[first + 1] then return false end
    for j, cell in ipairs(record) do
        local below = records[first + 1][j] or ""
        if is_header({ cell }, missing) and not is_header({ below }, missing) then return false end
    end
    return true
end

---A title stands above the header, and is narrower than the table or has a single cell.
local function is_title(records, at, width, missing)
    local record, following = records[at], records[at + 1]
    if not following or not is_header(record, missing) then return false end
    if width == 1 then
        return #record > 1 or is_header(following, missing) and not is_header(records[#records], missing)
    end
    local narrow = #record ~= width or filled(record) == 1 and record[1] ~= ""
    if not narrow then return false end
    for later = at + 1, #records - 1 do
        if #records[later] == width and filled(records[later]) >= math.min(width - 1, 2) then
            return not starts_with_data(records, later, missing)
        end
    end
    return false
end

---Where a block of notes, such as "Operator;Ann", ends: at a blank line, before a full header over numbers.
local function after_notes(records, width)
    for at = 2, math.min(#records - 1, MOST_NOTES) do
        local before, record = records[at - 1], records[at]
        if count_numeric(before) > 0 and filled(before) >= width then break end
        local heads_numbers = filled(record) == width
            and count_numeric(record) == 0
            and count_numeric(records[at + 1]) > 0
        if record.line > before.last_line + 1 and heads_numbers and width > 1 then return at end
    end
    return 1
end

---NumPy writes its header as a comment.
local function header_in_comment(text, found, first_line, comment)
    local reader <close> = core.records(text, { delimiter = found.delimiter })
    local last
    for record in reader.next, reader do
        if record.line >= first_line then break end
        last = record
    end
    if not (comment and last and last[1]:sub(1, 1) == comment) then return nil end
    last[1] = last[1]:sub(2):gsub("^%s+", "")
    if last[1] == "" and found.delimiter == " " then table.remove(last, 1) end
    return #last == found.width and count_numeric(last) == 0 and last or nil
end

---@param text string
---@param options table those of nd.read_csv, with `comment` settled
---@param missing table<string, boolean>
---@return nadir.Dialect|nil
function M.detect(text, options, missing)
    local found = choose_delimiter(text, options)
    local records, first = found.records, 1
    if #records == 0 then return nil end
    if not options.skip and options.header ~= false then first = after_notes(records, found.width) end
    while not options.skip and is_title(records, first, found.width, missing) do
        first = first + 1
    end
    local has_header = options.header == true
        or options.header == nil and not starts_with_data(records, first, missing)
    local header = has_header and records[first] or nil
    local rows = table.move(records, first + (header and 1 or 0), #records, 1, {})
    local width = header and reach(header) or 0
    for _, row in ipairs(rows) do
        -- R leaves its column of row names without a name, and without a delimiter for one.
        if #row == found.width and (not header or #row <= #header + 1) then width = math.max(width, reach(row)) end
    end
    return {
        delimiter = found.delimiter,
        width = math.max(width, 1),
        skip = header and header.last_line or records[first].line - 1,
        header = header
            or options.header == nil and header_in_comment(text, found, records[first].line, options.comment)
            or nil,
        rows = rows,
    }
end

return M
