---Reads delimited text as people save it. Where a file could mean two things, it stops and names the option to give.
local core = require "nadir.core"
local data = require "nadir.data"
local dialects = require "nadir.data.dialect"
local errors = require "nadir.errors"
local files = require "nadir.files"

local rules = errors.rules

local MISSING = {
    "NA",
    "N/A",
    "n/a",
    "na",
    "Na",
    "N.A.",
    "n.a.",
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "-NaN",
    "NULL",
    "null",
    "Null",
    "None",
    "none",
    "<NA>",
    "#N/A",
    "#NA",
    ".",
    "-",
    "--",
    "?",
    "missing",
    "\226\128\147",
    "\226\128\148",
}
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
    })
end

---Undoes the apostrophe with which nd.write_csv keeps text from becoming a formula.
local function unguard(cell) return cell:find("^'+[=+@%-\t\r]") and cell:sub(2) or cell end

function File:name_columns()
    local header, width, given = self.dialect.header, self.dialect.width, self.options.names
    if given and #given ~= width then
        errors.fail("nd.read_csv: %s has %d columns, but `names` has %d", self.path, width, #given)
    end
    local shift, seen = header and width > #header and 1 or 0, {}
    self.names = {}
    for j = 1, width do
        local name = given and tostring(given[j]) or header and unguard(header[j - shift] or "") or ""
        self.names[j] = name ~= "" and name or "V" .. j
        if seen[self.names[j]] then
            self:fail(
                header and header.line or 1,
                ": two columns are named `%s`; give others with `names`",
                self.names[j]
            )
        end
        seen[self.names[j]] = true
    end
    self.unnamed_first = header
        and not given
        and width > 1
        and (shift == 1 or header[1] == "" or header[1] == "Unnamed: 0")
    self.short_header = shift == 1
end

---@param decimal string
function File:read_numbers(decimal)
    local options, codes = self.options, false
    local missing = options.missing and {} or MISSING
    for k, spelling in ipairs(options.missing or {}) do
        missing[k], codes = tostring(spelling), codes or dialects.looks_numeric(tostring(spelling))
    end
    if options.missing then table.move(MISSING, 1, #MISSING, #missing + 1, missing) end
    local reader <close> = self:reader()
    local columns, line, fault, record = reader:numbers {
        decimal = decimal,
        thousands = options.thousands,
        missing = missing,
        numeric_codes = codes,
    }
    if record then
        self:fail(
            line,
            " has %d fields, but the table has %d columns (%s); correct it, set `delimiter`, or give ignore = { %d }",
            #record,
            #self.names,
            require("nadir.text").list(self.names),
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
function File:read_texts(wanted)
    local lists = {}
    for j in pairs(wanted) do
        lists[j] = {}
    end
    local reader <close> = self:reader()
    if next(lists) then reader:texts(lists) end
    return lists
end

---Spreadsheets set thousands apart with no-break spaces, wide or narrow.
local function plain_spaces(text) return (text:gsub("(%d)\u{A0}%f[%d]", "%1 "):gsub("(%d)\u{202F}%f[%d]", "%1 ")) end

local function could_be_thousands(cell, mark) return cell:find("^[+-]?[1-9]%d?%d?%" .. mark .. "%d%d%d$") ~= nil end

---The decimal mark. A comma is one only where some cell cannot be a number with thousands instead.
function File:choose_decimal()
    local options, delimiter = self.options, self.dialect.delimiter
    if options.decimal or options.thousands == "." then return options.decimal or "," end
    local votes, doubtful = { ["."] = 0, [","] = 0 }, {}
    for _, row in ipairs(self.dialect.rows) do
        for j, cell in ipairs(row) do
            local mark = cell:match("[.,]")
            if mark and core.parse_number(cell, mark) then
                if could_be_thousands(cell, mark) then
                    doubtful[mark] = doubtful[mark] or { row.line, self.names[j], cell }
                else
                    votes[mark] = votes[mark] + 1
                end
            end
        end
    end
    if votes[","] > votes["."] and options.thousands ~= "," then return "," end
    local doubt = delimiter == ";" and votes["."] == 0 and not options.thousands and doubtful["."]
    if doubt then
        self:fail(
            doubt[1],
            ', column `%s`: "%s" is ambiguous; give decimal = "." or thousands = "."',
            doubt[2],
            doubt[3]
        )
    end
    return "."
end

---A number with something more: a unit, a currency, a percent sign or thousands.
local function is_dressed_number(cell)
    local bare =
        cell:gsub("[$%%' ()]", ""):gsub("\226\130\172", ""):gsub("\194[\163\160]", ""):gsub("\226\128\175", "")
    return dialects.looks_numeric(bare)
end

function File:refuse_word(j, line, cell)
    local name = self.names[j]
    local advice = 'list it in missing = { "%s" }, keep the column as text = { "%s" }, or leave the line out with \z
        ignore = { %d } or `skip`'
    if could_be_thousands(cell, ",") then
        self:fail(line, ', column `%s`: "%s" is ambiguous; give thousands = "," or decimal = ","', name, cell)
    elseif core.parse_number(plain_spaces(cell):gsub(",", "."), ".", " ") and not dialects.looks_numeric(cell) then
        self:fail(line, ', column `%s`: "%s" has a space in it; give thousands = " "', name, cell)
    elseif dialects.looks_numeric(cell) then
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
function File:settle_words(j, column, cells)
    local values, counts, first_word = column.numbers > 0 and column.values:tolist(), {}, nil
    for i = 1, #cells do
        local cell = cells[i]
        if counts[cell] or (not values or values[i] ~= values[i]) and cell ~= "" and not self.missing[cell] then
            counts[cell], first_word = (counts[cell] or 0) + 1, first_word or cell
        end
    end
    local dressed, all_truths, meanings = 0, column.numbers == 0, {}
    for word, count in pairs(counts) do
        dressed, all_truths = dressed + (is_dressed_number(word) and count or 0), all_truths and TRUTH[word]
        local unguarded = unguard(word)
        if unguarded ~= word then meanings[word] = unguarded end
    end
    if 4 * (column.numbers + dressed) >= column.numbers + column.words then
        self:refuse_word(j, column.line, first_word)
    end
    for i = 1, (all_truths or next(meanings)) and #cells or 0 do
        cells[i] = all_truths and (TRUTH[cells[i]] or (0 / 0)) or meanings[cells[i]] or cells[i]
    end
    return all_truths and core.as_array(cells, "nd.read_csv") or cells
end

---R and pandas save row labels as a first column without a name. Labels that only number the rows are left out.
local function only_numbers_rows(column)
    local values = column.values
    if column.numbers < #values then return false end
    for i = 1, #values do
        if values[i] % 1 ~= 0 or values[i] < 0 or i > 1 and values[i] <= values[i - 1] then return false end
    end
    return true
end

---Without its delimiter in the header, "1,5" under "x" may be a label and a value, or one and a half.
function File:check_short_header(columns)
    local first = columns[1]
    if self.short_header and first.numbers > 0 and not (only_numbers_rows(first) and first.values[1] <= 1) then
        self:fail(
            self.dialect.rows[1].line,
            ' has %d fields, but the header has %d; give `names`, or decimal = "," for decimal commas',
            #self.names,
            #self.names - 1
        )
    end
end

function File:read()
    self:name_columns()
    local columns, as_text, wordy = self:read_numbers(self:choose_decimal()), {}, {}
    self:check_short_header(columns)
    for j, name in ipairs(self.names) do
        as_text[name] = as_text[name] or false
        wordy[j] = columns[j].words > 0 or nil
    end
    for _, name in ipairs(self.options.text or {}) do
        if as_text[name] == nil then
            errors.fail(
                "nd.read_csv: `text` names no column `%s`%s",
                tostring(name),
                errors.suggest(name, self.names)
            )
        end
        as_text[name] = true
    end
    for j, name in ipairs(self.names) do
        wordy[j] = wordy[j] or as_text[name] or nil
    end
    local texts, by_name, names = self:read_texts(wordy), {}, {}
    for j, name in ipairs(self.names) do
        local labels = j == 1 and self.unnamed_first
        if not (labels and only_numbers_rows(columns[1])) then
            names[#names + 1] = name
            by_name[name] = as_text[name] and texts[j]
                or texts[j] and self:settle_words(j, columns[j], texts[j])
                or columns[j].values
        end
    end
    return data.new(by_name, names)
end

---Empties the lines with these numbers, so that the others keep theirs.
local function without_lines(text, numbers)
    local ignored, line = {}, 0
    for _, number in ipairs(numbers) do
        ignored[errors.check("nd.read_csv", "each line in `ignore`", number, rules.size)] = true
    end
    return (
        text:gsub("\r\n?", "\n"):gsub("[^\n]*", function()
            line = line + 1
            return ignored[line] and ""
        end)
    )
end

---@param path string
---@param options? table
---@return nadir.Data
return function(path, options)
    local given, settled = errors.check_options("nd.read_csv", options, OPTIONS), { comment = "#" }
    for name, value in pairs(given) do
        settled[name] = value
    end
    settled.comment = settled.comment or nil
    if settled.decimal and settled.decimal == settled.thousands then
        errors.fail("nd.read_csv: `decimal` and `thousands` are the same")
    end
    local text, missing = files.read_text("nd.read_csv", path, settled.encoding), {}
    for _, spelling in ipairs(MISSING) do
        missing[spelling] = true
    end
    if settled.ignore then text = without_lines(text, settled.ignore) end
    if settled.thousands == " " then text = plain_spaces(text) end
    -- Excel names the delimiter in a first line of its own.
    local named = text:match('^"?sep=([^\r\n"])"?[\r\n]')
    settled.delimiter = settled.delimiter or named
    if named then text = text:gsub("^[^\r\n]*", "", 1) end
    local dialect = dialects.detect(text, settled, missing)
    if not dialect then
        return errors.fail("nd.read_csv: %s has no table: it is empty, or a quote in it is never closed", path)
    end
    if dialect.delimiter == " " then text = text:gsub("\t", " ") end
    return setmetatable({ path = path, text = text, options = settled, dialect = dialect }, File):read()
end
