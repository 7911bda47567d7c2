---Works out, from a file's first records, its delimiter, where its table begins, and whether it has a header.
local cells = require "nadir.data.csv.cells"
local core = require "nadir.core"
local headers = require "nadir.data.csv.header"
local notes = require "nadir.data.csv.notes"
local stacked = require "nadir.data.csv.stacked"
local units = require "nadir.data.csv.units"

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
---@field maybe_header? integer a line that could be data or the header
---@field table_above? integer the line on which another table begins, above this one
---@field maybe_table_above? integer the same, where it is more likely a list of settings
---@field first_line integer of the header, or else of the first row
---@field blank_is_cell boolean a blank line is a missing value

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
        records[#records + 1], skip = { '"', line = line, last_line = line, quoted = {}, broken = true }, line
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
        if cell:find(",") and not record.quoted[1] and (at > 1 or cells.is_numeric(cell)) then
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

---A title stands above the header, and is narrower than the table or has a single cell.
local function is_title(records, at, width)
    local record, following = records[at], records[at + 1]
    if not following or not has_words(record) then return false end
    if width == 1 then
        local is_value = headers.is_reading(following[1]) or headers.holds_number(following[1])
        local over_name = has_words(following) and not is_value and not units.judge(records, at + 1)
        return #record > 1 or over_name and not has_words(records[#records])
    end
    local narrow = #record ~= width or filled(record) == 1 and record[1] ~= ""
    if not narrow then return false end
    for later = at + 1, #records - 1 do
        if #records[later] == width and filled(records[later]) >= math.min(width - 1, 2) then
            return headers.judge(records, later) ~= "data"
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

---The last line with anything in it, down to line `last`, and its number.
local function last_filled_line(text, last)
    local found, found_at, number = "", 0, 0
    for line in text:gmatch("([^\r\n]*)\r?\n?") do
        number = number + 1
        if number > last then break end
        if line:find("%S") then
            found, found_at = line, number
        end
    end
    return found, found_at
end

---The header of aligned columns whose names have blanks: the first record, or the line that was passed over above it.
---@return nadir.Record|nil
local function aligned_header(text, found, first, options)
    local records, width = found.records, found.width
    local record = records[first]
    local is_rule = not table.concat(record):find("[^-=]")
    local is_above = is_rule
        or #record == width
            and (headers.judge(records, first) == "data" or units.judge(records, first) == "yes")
    if not is_above and #record <= width then return nil end
    local line, number = last_filled_line(text, record.line - (is_above and 1 or 0))
    if number <= (options.skip or 0) or line:find('"') then return nil end
    -- Any sentence fits a single column, so there only the file's first line is a name.
    if width == 1 and (record.line ~= 2 or line:find("^%s*[#%%!/*;]")) then return nil end
    local names = headers.aligned_names(line:gsub("^%s*[#%%!]+%s", ""), width) --[[@as nadir.Record?]]
    if not names then return nil end
    names.line, names.last_line, names.quoted = number, is_rule and record.line or number, {}
    return names
end

---Whether blank lines part all the records, and so are no missing values.
local function is_double_spaced(records, first)
    for at = first + 1, #records do
        if records[at].line == records[at - 1].last_line + 1 then return false end
    end
    return #records > first + 1
end

---The sample by the likeliest delimiter, the record of it with which the table begins, and the line of a table above.
local function find_table(text, options)
    local samples = samples_of(text, options, options.skip)
    local below_notes = not options.skip and notes.lines_above(samples)
    local found, first =
        choose_delimiter(below_notes and samples_of(text, options, below_notes) or samples, options), 1
    while not (options.skip or below_notes) and is_title(found.records, first, found.width) do
        first = first + 1
    end
    if options.skip or not found.records[first] then return found, first end
    return found, first, stacked.table_above(samples, found.delimiter, found.records[first].line)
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
    local found, first, table_above, maybe_table_above = find_table(text, options)
    local records = found.records
    if #records == 0 then return nil end
    local may_be_aligned = options.header ~= false and (found.delimiter == " " or found.width == 1)
    local commented = options.header == nil and header_in_comment(text, found, records[first].line, options.comment)
    local aligned = may_be_aligned and not commented and aligned_header(text, found, first, options)
    if aligned then
        if aligned.last_line == records[first].line then table.remove(records, first) end
        table.insert(records, first, aligned)
    end
    local verdict, is_presumed
    if options.header == nil and not aligned then
        verdict, is_presumed = headers.judge(records, first)
    end
    -- `names` would hide that a first row had been taken for the header.
    local is_in_doubt = (verdict == "either" or is_presumed and options.names and records[first + 1])
        and not commented
    local header = (options.header or aligned or verdict == "header" or is_in_doubt) and records[first] or nil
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
        header = header or commented or nil,
        maybe_header = is_in_doubt and records[first].line or nil,
        table_above = table_above,
        maybe_table_above = maybe_table_above,
        first_line = records[first].line,
        blank_is_cell = width <= 1 and not is_double_spaced(records, first),
        rows = rows,
        maybe_units = guess == "maybe",
    }
end

return M
