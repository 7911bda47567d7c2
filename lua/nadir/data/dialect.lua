---Works out, from a file's first records, its delimiter, where its table begins, and whether it has a header.
local cells = require "nadir.data.cells"
local core = require "nadir.core"
local notes = require "nadir.data.notes"
local units = require "nadir.data.units"

local filled, numbers, reach = cells.filled, cells.numbers, cells.reach

local M = {}

local SAMPLE = 200
-- Notes may have stray quotes, but each may cost a pass over the whole text.
local MOST_BROKEN = 4
local DELIMITERS = { "\t", ";", "|", ",", " " }
-- The share of records with the same width, above which they are a table.
local REGULAR = 0.6

---@class nadir.Sample
---@field delimiter string
---@field all nadir.Record[] those that are not blank
---@field records nadir.Record[] the same, up to the first broken one
---@field width integer the commonest
---@field regularity number the share of records with that width
---@field numeric number the share of cells that are numbers

---@class nadir.Dialect
---@field delimiter string
---@field width integer fields in a row
---@field skip integer lines before the first row of data
---@field header? nadir.Record
---@field rows nadir.Record[] the first rows of data
---@field maybe_units? boolean the first row could be data or units

local function first_records(text, delimiter, comment, skip)
    local records = {}
    for _ = 1, MOST_BROKEN do
        local reader <close> = core.records(text, { delimiter = delimiter, comment = comment, skip = skip })
        local record, line, fault
        repeat
            record, line, fault = reader:next()
            if record and reach(record) > 0 then records[#records + 1] = record end
        until not record or #records >= SAMPLE
        if not fault then break end
        records[#records + 1], skip = { '"', line = line, last_line = line, broken = true }, line
    end
    return records
end

---@return nadir.Sample
local function sample(text, delimiter, comment, skip)
    local all, records, tally, width = first_records(text, delimiter, comment, skip), {}, { [0] = 0 }, 0
    for at, record in ipairs(all) do
        if record.broken then break end
        records[at], tally[#record] = record, (tally[#record] or 0) + 1
        if tally[#record] >= tally[width] then width = #record end
    end
    local numeric, count = 0, 0
    for _, record in ipairs(records) do
        numeric, count = numeric + numbers(record), count + math.max(#record, width)
    end
    return {
        delimiter = delimiter,
        all = all,
        records = records,
        width = width,
        regularity = tally[width] / math.max(#records, 1),
        numeric = numeric / math.max(count, 1),
    }
end

---@return nadir.Sample[] samples also by delimiter
local function samples_of(text, options, skip)
    local samples = {}
    for k, delimiter in ipairs(options.delimiter and { options.delimiter } or DELIMITERS) do
        samples[k] = sample(text, delimiter, options.comment, skip)
        samples[delimiter] = samples[k]
    end
    return samples
end

---Whether lines such as 1,5 are single numbers. Unless `decimal` says so, that takes a name above them, and a line
---with no comma or with a zero after it.
---@param whole nadir.Sample split at semicolons, which leaves these lines whole
local function has_decimal_commas(whole, options)
    local head, commas, proof = whole.records[1], 0, false
    if whole.width ~= 1 or options.decimal == "." then return false end
    for at, record in ipairs(whole.records) do
        local cell = record[1]
        if cell:find(",") and not record.quoted and (at > 1 or cells.is_numeric(cell)) then
            if not core.parse_number(cell, ",", options.thousands) then return false end
            commas = commas + 1
        end
        if cell:find("^[-+]?%d+$") or cell:find(",0%d") then proof = true end
    end
    return commas > 0 and (options.decimal == "," or proof and not head[1]:find(",") and cells.is_word(head[1]))
end

---Tabs and semicolons are rarely anything but delimiters. A comma may be a decimal point, and a space part of a name.
local function choose_delimiter(samples, options)
    local RARE_BONUS, SPACE_HANDICAP = 0.3, 0.2
    if options.delimiter then return samples[1] end
    if has_decimal_commas(samples[";"], options) then return samples[";"] end
    local best, best_score, spaced = samples[1], -1, samples[" "]
    for _, found in ipairs(samples) do
        local bonus = found.delimiter ~= "," and found.regularity > REGULAR and RARE_BONUS or 0
        local score = found.width > 1 and found.regularity + bonus or 0
        if found ~= spaced and score > best_score then
            best, best_score = found, score
        end
    end
    local has_its_header = best.width > 1 and best.regularity == 1 and numbers(best.records[1]) == 0
    local is_aligned = spaced.width > 1 and spaced.regularity > REGULAR and not has_its_header
    if is_aligned and spaced.numeric > best.numeric + (best.width > 1 and SPACE_HANDICAP or 0) then
        return spaced
    end
    return best.width > 1 and best or samples[options.decimal == "," and ";" or ","]
end

local function has_words(record) return cells.count(record, cells.is_word) > 0 end

---A first row with numbers in it is data if its words stand where the next rows' words do.
local function starts_with_data(records, first)
    local record, below = records[first], records[first + 1]
    if not has_words(record) then return true end
    if numbers(record) == 0 or not below then return false end
    for j, cell in ipairs(record) do
        if cells.is_word(cell) and not cells.is_word(below[j]) then return false end
    end
    return true
end

---A title stands above the header, and is narrower than the table or has a single cell.
local function is_title(records, at, width)
    local record, following = records[at], records[at + 1]
    if not following or not has_words(record) then return false end
    if width == 1 then
        local over_name = has_words(following) and not units.judge(records, at + 1)
        return #record > 1 or over_name and not has_words(records[#records])
    end
    local narrow = #record ~= width or filled(record) == 1 and record[1] ~= ""
    if not narrow then return false end
    for later = at + 1, #records - 1 do
        if #records[later] == width and filled(records[later]) >= math.min(width - 1, 2) then
            return not starts_with_data(records, later)
        end
    end
    return false
end

---NumPy writes its header as a comment.
local function header_in_comment(text, found, first_line, comment)
    local reader <close> = core.records(text, { delimiter = found.delimiter, skip = math.max(first_line - 3, 0) })
    local last
    for record in reader.next, reader do
        if record.line >= first_line then break end
        last = record
    end
    if not (comment and last and last[1]:sub(1, 1) == comment) then return nil end
    last[1] = last[1]:sub(2):gsub("^%s+", "")
    if last[1] == "" and found.delimiter == " " then table.remove(last, 1) end
    return #last == found.width and numbers(last) == 0 and last or nil
end

---The sample by the likeliest delimiter, and the record of it with which the table begins.
local function find_table(text, options)
    local samples = samples_of(text, options, options.skip)
    local below_notes = not options.skip and notes.lines_above(samples)
    local found, first =
        choose_delimiter(below_notes and samples_of(text, options, below_notes) or samples, options), 1
    while not (options.skip or below_notes) and is_title(found.records, first, found.width) do
        first = first + 1
    end
    return found, first
end

---MATLAB and COMSOL begin remarks with %. A header or row may too, as "% fat,12" does, and then none is a remark.
---@param text string
---@return string
function M.comment_mark(text)
    if text:find("^#") then return "#" end
    local body, leading = 1, 0
    while text:find("^%%", body) do
        body, leading = text:match("^[^\r\n]*[\r\n]*()", body), leading + 1
    end
    local has_remarks = leading > 1 or leading == 1 and not text:sub(1, body - 1):find("[,;|\t]")
    local at = text:find("%", body, true)
    while at do
        local line, after = text:match("^([^\r\n]*)()", at)
        if text:find("^[\r\n]", at - 1) then
            if line:find("[,;|\t]") or leading == 0 and not line:find("^%%+ ?%a") then return "#" end
            has_remarks = true
        end
        at = text:find("%", after, true)
    end
    return has_remarks and "%" or "#"
end

---@param text string
---@param options table those of nd.read_csv, with `comment` settled
---@return nadir.Dialect|nil
function M.detect(text, options)
    local found, first = find_table(text, options)
    local records = found.records
    if #records == 0 then return nil end
    local has_header = options.header == true or options.header == nil and not starts_with_data(records, first)
    local header = has_header and records[first] or nil
    -- As in NIST's "Data:  y  x".
    if header and found.delimiter == " " and #header == found.width + 1 and header[1]:find(":$") then
        table.remove(header, 1)
    end
    local guess = header and options.units == nil and units.judge(records, first + 1)
    local has_units = header and records[first + 1] and (options.units or guess == "yes")
    local first_row = first + (header and 1 or 0) + (has_units and 1 or 0)
    local rows = table.move(records, first_row, #records, 1, {})
    local width = header and reach(header) or 0
    for _, row in ipairs(rows) do
        -- R leaves its column of row names without a name, and without a delimiter for one.
        if #row == found.width and (not header or #row <= #header + 1) then width = math.max(width, reach(row)) end
    end
    return {
        delimiter = found.delimiter,
        width = math.max(width, 1),
        skip = header and records[first_row - 1].last_line or records[first].line - 1,
        header = header
            or options.header == nil and header_in_comment(text, found, records[first].line, options.comment)
            or nil,
        rows = rows,
        maybe_units = guess == "maybe",
    }
end

return M
