---Reads delimited text as people save it. Where a file could mean two things, it stops and names the option to give.
local cells = require "nadir.data.csv.cells"
local codes = require "nadir.data.csv.codes"
local core = require "nadir.core"
local data = require "nadir.data"
local dialects = require "nadir.data.csv.dialect"
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"
local list = require("nadir.base.text").list
local marks = require "nadir.data.csv.marks"
local totals = require "nadir.data.csv.totals"

local rules = errors.rules

local MISSING = cells.MISSING
local TRUTH = { TRUE = 1, True = 1, ["true"] = 1, FALSE = 0, False = 0, ["false"] = 0 }

local character =
    { "one character", function(value) return type(value) == "string" and value:find('^[^"\r\n\0]$') end }

local OPTIONS = {
    delimiter = character,
    decimal = errors.one_of(".", ","),
    thousands = errors.one_of(",", ".", " ", "'"),
    comment = { "one character, or false", function(value) return value == false or character[2](value) end },
    header = rules.flag,
    names = rules.table,
    skip = rules.count,
    ignore = rules.table,
    encoding = rules.text,
    missing = { "a list of up to 30 spellings", function(value) return type(value) == "table" and #value <= 30 end },
    text = rules.table,
    numbers = rules.table,
    units = rules.flag,
    totals = errors.one_of("keep"),
}

---@class nadir.CsvFile
---@field path string
---@field text string
---@field options table
---@field dialect nadir.Dialect
---@field names string[]
local File = {}
File.__index = File

function File:fail(line, message, ...)
    errors.fail("nd.read_csv: %s, line %d%s", self.path, line, message:format(...))
end

function File:reader()
    local dialect = self.dialect
    return core.records(self.text, {
        delimiter = dialect.delimiter,
        comment = self.options.comment,
        width = dialect.width,
        skip = dialect.skip,
        blank_is_cell = dialect.blank_is_cell,
    })
end

---Undoes the apostrophe with which nd.write_csv keeps text from becoming a formula.
local function unguard(cell) return cell:find("^'+[=+@%-\t\r]") and cell:sub(2) or cell end

function File:name_columns()
    local header, width, given = self.dialect.header, self.dialect.width, self.options.names
    if given and #given ~= width then
        errors.fail("nd.read_csv: %s has %d columns, but `names` has %d", self.path, width, #given)
    end
    local shift, taken, copies = header and width > #header and 1 or 0, {}, {}
    self.names = {}
    for j = 1, width do
        local name = given and tostring(given[j]) or header and unguard(header[j - shift] or "") or ""
        self.names[j] = name ~= "" and name or "V" .. j
        if given and taken[self.names[j]] then errors.fail("nd.read_csv: `names` has `%s` twice", name) end
        taken[self.names[j]] = taken[self.names[j]] or j
    end
    for j, name in ipairs(self.names) do
        while taken[self.names[j]] ~= j do
            copies[name] = (copies[name] or 1) + 1
            self.names[j] = name .. "_" .. copies[name]
            taken[self.names[j]] = taken[self.names[j]] or j
        end
    end
    self.unnamed_first = header
        and not given
        and width > 1
        and (shift == 1 or header[1] == "" or header[1] == "Unnamed: 0")
    self.short_header = shift == 1
end

function File:read_numbers()
    local options, numeric_codes = self.options, false
    local decimal, thousands, doubt = marks.choose(self.dialect, options)
    if doubt then
        local message = ', column `%s`: "%s" is ambiguous; give decimal = "." or thousands = "."'
        self:fail(doubt.line, message, self.names[doubt.column], doubt.cell)
    end
    local missing = options.missing and {} or MISSING
    for k, spelling in ipairs(options.missing or {}) do
        missing[k], numeric_codes = tostring(spelling), numeric_codes or cells.is_numeric(tostring(spelling))
    end
    if options.missing then table.move(MISSING, 1, #MISSING, #missing + 1, missing) end
    local reader <close> = self:reader()
    local columns, line, fault, record = reader:numbers {
        decimal = decimal,
        thousands = thousands,
        missing = missing,
        numeric_codes = numeric_codes,
    }
    if record then
        self:fail(
            line,
            " has %d fields, but the table has %d columns (%s); correct it, set `delimiter` or `skip`, \z
                or give ignore = { %d }",
            #record,
            #self.names,
            list(self.names),
            line
        )
    end
    if not columns then self:fail(line, ": %s", fault) end
    self.missing = {}
    for _, spelling in ipairs(missing) do
        self.missing[spelling] = true
    end
    return columns
end

---@param wanted table<integer, boolean>
---@return table<integer, string[]>
function File:read_texts(wanted, rows)
    local lists = {}
    for j in pairs(wanted) do
        lists[j] = {}
    end
    local reader <close> = self:reader()
    if next(lists) then reader:texts(lists, rows) end
    return lists
end

---A number with something more: a unit, a currency, a percent sign or thousands.
local function is_dressed_number(cell)
    local bare =
        cell:gsub("[$%%' ()]", ""):gsub("\226\130\172", ""):gsub("\194[\163\160]", ""):gsub("\226\128\175", "")
    return cells.is_numeric(bare)
end

function File:refuse_word(j, line, cell)
    local name = self.names[j]
    local advice = 'list it in missing = { "%s" }, keep the column as text = { "%s" }, or leave the line out with \z
        ignore = { %d } or `skip`'
    local rows = self.dialect.rows
    if rows[2] and line == rows[1].line and cells.numbers(rows[1]) == 0 and cells.numbers(rows[2]) > 0 then
        local hint = "If this line is the header, under a title, give skip = %d; if it holds units, units = true"
        advice = advice .. ". " .. hint:format(line - 1)
    end
    if marks.could_be_thousands(cell, ",") then
        self:fail(line, ', column `%s`: "%s" is ambiguous; give thousands = "," or decimal = ","', name, cell)
    elseif core.parse_number(cell:gsub(",", "."), ".", " ") and not cells.is_numeric(cell) then
        self:fail(line, ', column `%s`: "%s" has a space in it; give thousands = " "', name, cell)
    elseif cells.is_numeric(cell) then
        self:fail(
            line,
            ', column `%s`: "%s" is not written like the other numbers; give `decimal` and `thousands`',
            name,
            cell
        )
    end
    self:fail(
        line,
        ", column `%s`: %s is not a number; correct it, %s",
        name,
        errors.describe(cell),
        advice:format(cell:sub(1, 40), name, line)
    )
end

---A column with words in it: text, truth values, or numbers with a fault.
function File:settle_words(j, column, texts, must_be_numbers)
    local values, counts, first_word = column.numbers > 0 and column.values:tolist(), {}, nil
    for i = 1, #texts do
        local cell = texts[i]
        if counts[cell] or (not values or values[i] ~= values[i]) and cell ~= "" and not self.missing[cell] then
            counts[cell], first_word = (counts[cell] or 0) + 1, first_word or cell
        end
    end
    local dressed, all_truths, meanings = 0, column.numbers == 0, {}
    for word, count in pairs(counts) do
        dressed, all_truths = dressed + (is_dressed_number(word) and count or 0), all_truths and TRUTH[word] ~= nil
        local unguarded = unguard(word)
        if unguarded ~= word then meanings[word] = unguarded end
    end
    if must_be_numbers and not all_truths or 4 * (column.numbers + dressed) >= column.numbers + column.words then
        self:refuse_word(j, column.line, first_word)
    end
    for i = 1, (all_truths or next(meanings)) and #texts or 0 do
        texts[i] = all_truths and (TRUTH[texts[i]] or (0 / 0)) or meanings[texts[i]] or texts[i]
    end
    return all_truths and core.as_array(texts, "nd.read_csv") or texts
end

---A column as the user gets it.
---@param texts? string[] its cells, if they may be needed
---@param wanted? "text"|"numbers"
function File:settle(j, column, texts, wanted)
    if not texts or wanted == "text" then return texts or column.values end
    local item, other = codes.items_in_doubt(column, texts)
    if item and not wanted then
        errors.fail(
            'nd.read_csv: %s, column `%s`: %s and %s are one number, but may be two identifiers; give \z
                text = { "%s" } or numbers = { "%s" }',
            self.path,
            self.names[j],
            item,
            other,
            self.names[j],
            self.names[j]
        )
    end
    if not wanted and codes.are_identifiers(column, texts) then
        for i, cell in ipairs(texts) do
            texts[i] = self.missing[cell] and "" or cell
        end
        return texts
    end
    return column.words > 0 and self:settle_words(j, column, texts, wanted == "numbers") or column.values
end

---R and pandas save row labels as a first column without a name. They only number the rows if they rise from 0 or 1
---by ones, or with the uneven gaps of a filter that kept half the rows or more. Years and times do neither.
local function only_numbers_rows(column)
    local rows = #column.values
    if column.numbers < rows then return false end
    local values, even = column.values:tolist(), true
    for i = 1, rows do
        if values[i] % 1 ~= 0 or values[i] < 0 or i > 1 and values[i] <= values[i - 1] then return false end
        even = even and (i < 3 or values[i] - values[i - 1] == values[2] - values[1])
    end
    return rows == 0 or values[rows] <= (even and rows or 2 * rows)
end

---A header that lacks a field is R's where the rows begin with labels. But "1,5" under "x" may be one and a half.
function File:check_short_header(columns)
    local first, row = columns[1], self.dialect.rows[1]
    if not self.short_header or self.options.names or first.numbers == 0 or row.quoted[1] then return end
    local function has_point(record) return table.concat(record):find(".", 1, true) end
    local may_be_split = self.dialect.delimiter == ","
        and cells.numbers(row) == #row
        and cells.count(self.dialect.rows, has_point) == 0
    if not may_be_split and #columns > 2 and only_numbers_rows(first) and first.values[1] == 1 then return end
    self:fail(
        row.line,
        ' has %d fields, but the header has %d; give `names`, skip = %d for a title, \z
            or decimal = "," for decimal commas',
        #self.names,
        #self.names - 1,
        self.dialect.header.last_line
    )
end

---The lines of the rows from `first` on, at most `count` of them.
function File:lines_of(first, count)
    local reader <close> = self:reader()
    local lines, row = {}, 0
    for record in reader.next, reader do
        row = row + 1
        if row == first + #lines then lines[#lines + 1] = record.line end
        if #lines == count then break end
    end
    return lines
end

---The lines of a footer of totals, if there is one.
function File:footer_lines(columns, texts)
    if self.options.totals == "keep" then return nil end
    local numeric, wordy = {}, {}
    for j, column in ipairs(columns) do
        if column.numbers > column.words then numeric[#numeric + 1] = column.values end
        if column.words > 0 then wordy[#wordy + 1] = texts[j] end
    end
    local rows, footer, doubtful, last_doubtful = #columns[1].values, totals.find(numeric, wordy)
    if doubtful then
        local lines = self:lines_of(doubtful, (last_doubtful or doubtful) - doubtful + 1)
        local message = ' looks like a total of other rows; give ignore = { %d }, %sor totals = "keep"'
        local whole = ("ignore = { %s } if all those lines are a footer, "):format(table.concat(lines, ", "))
        self:fail(lines[1], message, lines[1], #lines > 1 and whole or "")
    end
    return footer and self:lines_of(footer, rows - footer + 1)
end

---What the options `text` and `numbers` ask of each column, by its name.
function File:wanted_kinds()
    local wanted = {}
    for _, name in ipairs(self.names) do
        wanted[name] = false
    end
    for _, kind in ipairs { "text", "numbers" } do
        for _, name in ipairs(self.options[kind] or {}) do
            if wanted[name] == nil then
                local suggestion = errors.suggest(name, self.names)
                errors.fail("nd.read_csv: `%s` names no column `%s`%s", kind, tostring(name), suggestion)
            end
            if wanted[name] and wanted[name] ~= kind then
                errors.fail("nd.read_csv: both `text` and `numbers` name `%s`", name)
            end
            wanted[name] = kind
        end
    end
    return wanted
end

---Stops where the top of the file could be read in two ways.
function File:check_layout()
    local dialect = self.dialect
    local row = dialect.rows[1]
    if dialect.table_above then
        local message = " begins a table, and line %d another; give skip = %d for the second, or save them apart"
        self:fail(dialect.table_above, message, dialect.first_line, dialect.first_line - 1)
    elseif dialect.maybe_header then
        self:fail(dialect.maybe_header, " may be the header or a row of data; give header = true or header = false")
    elseif dialect.maybe_units then
        self:fail(row.line, " may hold units or data; give units = true or units = false")
    elseif dialect.blank_is_cell and row and self.options.header == nil then
        local line = self:lines_of(1, 1)[1]
        local message =
            " is blank, which may be a missing value under a header; give header = true if so, or else \z
            ignore = { %d }"
        if line < row.line then self:fail(line, message, line) end
    end
end

---@return any columns the table; or nil, where it ends in totals
---@return integer[]|nil footer their lines
function File:read()
    self:name_columns()
    self:check_layout()
    local columns, wanted, needed = self:read_numbers(), self:wanted_kinds(), {}
    self:check_short_header(columns)
    for j, name in ipairs(self.names) do
        local column = columns[j]
        needed[j] = column.words + column.codes + column.padded + column.has_items > 0
            or wanted[name] == "text"
            or nil
    end
    local texts, by_name, names = self:read_texts(needed, #columns[1].values), {}, {}
    local footer = self:footer_lines(columns, texts)
    if footer then return nil, footer end
    local has_row_numbers = self.unnamed_first and not wanted[self.names[1]] and only_numbers_rows(columns[1])
    for j = has_row_numbers and 2 or 1, #self.names do
        local name = self.names[j]
        names[#names + 1], by_name[name] = name, self:settle(j, columns[j], texts[j], wanted[name])
    end
    if has_row_numbers then data.set_unlisted(by_name, self.names[1], columns[1].values) end
    return data.new(by_name, names)
end

---Empties the lines with these numbers, so that the others keep theirs.
local function without_lines(text, numbers)
    local ignored, line = {}, 0
    for _, number in ipairs(numbers) do
        ignored[errors.check("nd.read_csv", "each line in `ignore`", number, rules.size)] = true
    end
    return (
        text:gsub("[^\r\n]*\r?\n?", function()
            line = line + 1
            -- The reader passes over a form feed, where a blank line may be a missing value.
            return ignored[line] and "\f\n"
        end)
    )
end

---@return nadir.CsvFile
local function open(path, text, options)
    local dialect = dialects.detect(text, options)
        or errors.fail("nd.read_csv: %s has no table: it is empty, or a quote in it is never closed", path)
    return setmetatable({ path = path, text = text, options = options, dialect = dialect }, File)
end

---@param path string
---@param options? table
---@return nadir.Data
return function(path, options)
    local settled = {}
    for name, value in pairs(errors.check_options("nd.read_csv", options, OPTIONS)) do
        settled[name] = value
    end
    if settled.decimal and settled.decimal == settled.thousands then
        errors.fail("nd.read_csv: `decimal` and `thousands` are the same")
    end
    local text = files.read_text("nd.read_csv", path, settled.encoding)
    if settled.ignore then text = without_lines(text, settled.ignore) end
    settled.comment = settled.comment == nil and dialects.comment_mark(text) or settled.comment or nil
    -- Excel names the delimiter in a first line of its own.
    local named = text:match('^"?sep=([^\r\n"])"?[\r\n]')
    settled.delimiter = settled.delimiter or named
    if named then text = text:gsub("^[^\r\n]*", "\f", 1) end
    local file = open(path, text, settled)
    local columns, footer = file:read()
    if file.dialect.maybe_table_above then
        local last = file.dialect.first_line - 1
        local warning =
            "nd.read_csv: %s: left out lines 1 to %d as notes, though line %d may begin a table; give skip = %d"
        errors.warn(warning:format(path, last, file.dialect.maybe_table_above, last))
    end
    if not footer then return columns end
    settled.totals = "keep"
    columns = open(path, without_lines(text, footer), settled):read()
    local warning = 'nd.read_csv: %s: left out the totals from line %d on; give ignore = { %s }, or totals = "keep"'
    errors.warn(warning:format(path, footer[1], table.concat(footer, ", ")))
    return columns
end
