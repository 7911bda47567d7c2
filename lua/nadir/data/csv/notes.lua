---Finds where notes or settings above a table end. The last rows of a sample show what a row is like, and lines are
---only passed over where none of them could be a row, even a mistyped one.
local cells = require "nadir.data.csv.cells"
local units = require "nadir.data.csv.units"

local M = {}

-- Rows that show the table's shape. More would reach into the notes above a short table.
local LAST_ROWS = 3

---@class nadir.Page
---@field records nadir.Record[]
---@field delimiter string
---@field spaced boolean blanks are the delimiter, so that prose has any number of fields
---@field width integer
---@field numeric table<integer, boolean> by column
---@field share number of the last row's cells that are numbers
local Page = {}
Page.__index = Page

---@param sample nadir.Sample
---@return nadir.Page|nil
local function page_of(sample)
    local records, last = sample.all, #sample.all
    while last > 1 and cells.numbers(records[last]) == 0 do
        last = last - 1
    end
    if last < 2 then return nil end
    local page = {
        records = records,
        delimiter = sample.delimiter,
        spaced = sample.delimiter == " ",
        width = 0,
        numeric = {},
    }
    for at = last, math.max(last - LAST_ROWS + 1, 1), -1 do
        if #records[at] ~= #records[last] or cells.numbers(records[at]) == 0 then break end
        page.width = math.max(page.width, cells.reach(records[at]))
        for j, cell in ipairs(records[at]) do
            page.numeric[j] = page.numeric[j] or cells.is_numeric(cell) or nil
            if page.spaced and cell:find("[,;|]") and cells.is_word(cell) then return nil end
        end
    end
    page.share = cells.numbers(records[last]) / cells.filled(records[last])
    return (page.width > 1 or page.spaced) and setmetatable(page, Page) or nil
end

---Whether a line is marked as no part of a table, as "! remark" and "gain = 3" are.
local function is_marked(record) return record[1]:find("^[/!*;]+$") ~= nil or record[2] == "=" end

function Page:follows_blank(at) return at == 1 or self.records[at].line > self.records[at - 1].last_line + 1 end

---Whether a record has the shape of a row, though its numbers may all be missing.
function Page:fits(at)
    local record = self.records[at]
    if #record < self.width or cells.reach(record) > self.width or record[1]:find("[:=]$") then return false end
    for j in pairs(self.numeric) do
        if cells.is_word(record[j]) then return false end
    end
    return true
end

function Page:is_row(at) return self:fits(at) and cells.numbers(self.records[at]) > 0 end

function Page:is_header(at)
    local record = self.records[at]
    if not record or record.broken or cells.numbers(record) > 0 or is_marked(record) then return false end
    local label = self.spaced and record[1]:find(":$") and 1 or 0
    return cells.reach(record) - label == self.width
        and cells.filled(record) >= math.max(self.width - 1, math.min(self.width, 2))
end

---Whether the records down to `last` are distinct names, each with a value at most; and how many values are words.
function Page:are_settings(last)
    local seen, words = {}, 0
    for at = 1, last do
        local record = self.records[at]
        if cells.reach(record) > 2 or not record[1]:find("^%a") or seen[record[1]] then return false, 0 end
        seen[record[1]], words = true, words + (cells.is_word(record[2]) and 1 or 0)
    end
    return true, words
end

---Whether a table stands above `first`: a line of numbers alone, or as many rows of one form as there are below.
function Page:has_table_above(first)
    local run, form = 0, nil
    for at = 1, first - 1 do
        local record, marks = self.records[at], {}
        if cells.numbers(record) > 1 and cells.count(record, cells.is_word) == 0 then return true end
        for j, cell in ipairs(record) do
            marks[j] = cells.is_word(cell) and "w" or "n"
        end
        local its_form = cells.filled(record) > 2
            and not is_marked(record)
            and cells.numbers(record) > 0
            and table.concat(marks)
        run, form = its_form and (its_form == form and run + 1 or 1) or 0, its_form
        if run > #self.records - first then return true end
    end
    return false
end

---With no blank line to set it off, a line of words may be a faulty row below the real header.
function Page:stands_out(header)
    local is_partial = cells.filled(self.records[header]) < self.width
    if is_partial and self:is_header(1) then return false end
    if self:follows_blank(header) then return true end
    if self.spaced and self.share < 1 then return false end
    for at = 1, header - 1 do
        local record = self.records[at]
        if self:is_row(at) or not self.spaced and cells.is_numeric(record[1]) then return false end
        if self.share < 1 and self:is_header(at) then return false end
    end
    return not self:is_header(header - 1)
end

---Whether most records from `first` on are rows, as they are not where a column of text has a stray number.
function Page:goes_on(first)
    local rows = 0
    for at = first, #self.records do
        rows = rows + (self:fits(at) and 1 or 0)
    end
    return 2 * rows > #self.records - first + 1
end

---Whether each comma could be a decimal mark.
function Page:splits_numbers()
    for _, record in ipairs(self.records) do
        local line = table.concat(record, self.delimiter)
        if cells.numbers(record) == 2 and (line:find("%.") or not cells.is_numeric(line)) then return false end
    end
    return true
end

---Whether the paragraph that ends at `last` may be a header or faulty rows, where blanks are the delimiter.
function Page:may_be_rows(last)
    local first, as_wide, wider = last + 1, false, false
    repeat
        first = first - 1
        local record = self.records[first]
        as_wide = as_wide or #record == self.width and not record[1]:find(":$") and not is_marked(record)
        wider = wider or #record > self.width + 1
    until self:follows_blank(first)
    return as_wide and not wider or first < last and self:is_header(first)
end

---Whether what stands above bare numbers is surely no header or row of theirs.
function Page:is_prose_above(first)
    local above, apart = self.records[first - 1], self:follows_blank(first)
    if self.share < 1 then return false end
    if not apart and not is_marked(above) then
        -- R's header lacks a field, and one name over pairs of whole numbers may head decimal commas.
        local may_be_header = above.quoted[1]
            or #above == self.width - 1 and (self.width > 2 or self:splits_numbers())
        if may_be_header or above.broken or not cells.is_word(above[1]) or above[1]:find("[,;|\t]") then
            return false
        end
    end
    if self.spaced then
        return not self:may_be_rows(first - 1) and (apart or is_marked(above) or #above ~= self.width)
    end
    if apart and first > 2 and self:are_settings(first - 1) then
        -- They may also be a header and rows with labels, of which the last few are numbers.
        return not self:is_header(1) or #self.records - first + 1 >= math.min(first - 1, LAST_ROWS)
    end
    for at = 1, first - 1 do
        if cells.reach(self.records[at]) == self.width or self:is_row(at) then return false end
    end
    return apart or cells.reach(above) == 1
end

---The record with which the table begins, if `first` is its first row of data and what is above are notes.
function Page:start_for(first)
    local header = first - 1
    if self:is_header(header - 1) and units.judge(self.records, header) then header = header - 1 end
    if self:is_header(header) then return header > 1 and self:stands_out(header) and header or nil end
    return self:is_prose_above(first) and first or nil
end

function Page:find_start()
    local passed_rows = false
    for at = 1, #self.records do
        if self:is_row(at) then
            local start = at > 1 and self:start_for(at)
            if start and passed_rows then
                -- Settings look like the rows of a table of labels and values. One word alone would be its
                -- header, unless it is a date or a model, such as UV-7.
                local are_settings, words = self:are_settings(start - 1)
                start = are_settings
                    and (words ~= 1 or not self:is_header(1) or self.records[1][2]:find("[-/:.]%d"))
                    and start
            end
            if start then return self:goes_on(at) and not self:has_table_above(start) and start or nil end
            passed_rows = passed_rows or cells.filled(self.records[at]) >= self.width
            if passed_rows and not self:are_settings(at) then return nil end
        end
    end
end

---The number of lines above the table, if there are notes.
---@param samples nadir.Sample[] by each delimiter, the likeliest first
---@return integer|nil
function M.lines_above(samples)
    local best, is_delimited = nil, false
    for _, sample in ipairs(samples) do
        local page = page_of(sample)
        -- Blanks also split the text in the cells of a delimited table.
        if page and page.spaced and is_delimited and (page.share < 1 or best and page.width == 1) then break end
        if page and (not best or page.share > best.share) then best = page end
        is_delimited = is_delimited or #sample.all > 0 and #sample.all[#sample.all] > 1
    end
    if not best then return nil end
    local start = best:find_start()
    return start and best.records[start].line - 1
end

return M
