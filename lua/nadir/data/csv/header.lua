---Tells a header from a first row of data, by how each of its cells compares with the column below.
local cells = require "nadir.data.csv.cells"
local core = require "nadir.core"

local M = {}

-- Rows that show what a column is like.
M.ROWS = 20
-- A number is foreign to a column at this many times its range away from it.
local FAR = 10
local ROUNDING = 1e-6
local FIRST_YEAR, LAST_YEAR = 1800, 2100

local USUAL_NAMES =
    cells.set_of "id name label sample subject patient specimen gene country region state city site \z
    station species group treatment condition category item product variable well date time year month"
local NOT_MEASURED = cells.set_of "ND nd N.D. n.d. n.d N/D n/d BDL bdl BQL BLQ BLOQ NQ ERR OVRFLW Undetermined"

-- A limit of detection, a spreadsheet's error, and full-width digits.
local READINGS = { "^[<>]=? ?[%dL]", "^#[%u/0]+[!?]$", "^\xEF\xBC[\x90-\x99]" }

---Whether a word stands where a measurement would, as ND, <0.5 and #DIV/0! do.
---@param word string
---@return boolean
function M.is_reading(word)
    return NOT_MEASURED[word] or cells.count(READINGS, function(form) return word:find(form) end) > 0
end

---Whether a word may be a number with a remark, as "about 0.1" and "12.5*" are.
---@param word string
---@return boolean
function M.holds_number(word) return word:find("%f[%w]%d+[.,]%d") ~= nil or word:find("^[~(]?%d+%p*$") ~= nil end

local function is_year(value) return value % 1 == 0 and value >= FIRST_YEAR and value <= LAST_YEAR end
local function value_of(cell) return core.parse_number(cell, ".") or core.parse_number(cell, ",") end
local function style_of(word) return (word:find("%d") and "0" or "") .. (word:find("^%u") and "A" or "a") end

---@class nadir.FirstCell
---@field cell string
---@field value? number
---@field quoted boolean though no number below it is
---@field values number[] those below it
---@field words string[] those below it
local Cell = {}
Cell.__index = Cell

local function cell_at(records, first, j)
    local head = records[first]
    local found = { cell = head[j], value = value_of(head[j]), quoted = head.quoted[j], values = {}, words = {} }
    for at = first + 1, math.min(first + M.ROWS, #records) do
        local row = records[at]
        local below, repeats_head = row[j], row[1] == head[1] and row[2] == head[2] and not value_of(row[#row])
        if below and cells.is_numeric(below) then
            found.values[#found.values + 1], found.quoted = value_of(below), found.quoted and not row.quoted[j]
        elseif cells.is_word(below) and not repeats_head then
            found.words[#found.words + 1] = below
        end
    end
    return setmetatable(found, Cell)
end

---Na is a spelling of a missing value, but more often sodium.
function Cell:is_word() return cells.is_word(self.cell) or self.cell == "Na" end

---Quotes with no comma or leading zero to protect say that a number is a name.
function Cell:is_quoted_name()
    if not self.quoted or self:is_word() or self.cell == "" then return false end
    return not (self.cell:find("[, ]") or self.cell:find("^0%d")) and (self.value ~= nil or #self.values > 0)
end

---Whether the word is one of a series with most of those below it, as S1 is with S2; or recurs there.
function Cell:is_like_labels()
    local series, alike = cells.series_of(self.cell), 0
    for _, word in ipairs(self.words) do
        if word == self.cell then return true end
        if series and cells.series_of(word) == series then alike = alike + 1 end
    end
    return 2 * alike > #self.words
end

function Cell:is_usual_name() return USUAL_NAMES[self.cell:lower():match("%f[%a]%a+$")] end

function Cell:is_unlike_labels()
    if self:is_usual_name() then return true end
    local style = #self.words > 1 and style_of(self.words[1])
    local same = cells.count(self.words, function(word) return style_of(word) == style end)
    return style and same == #self.words and style_of(self.cell) ~= style
end

function Cell:is_lone_year() return is_year(self.value) and cells.count(self.values, is_year) == 0 end

---Whether the number is whole above fractions, or far from all those below.
function Cell:is_foreign()
    local value, values = self.value, self.values
    if #values == 0 then return #self.words > 0 end
    local whole = cells.count(values, function(below) return below % 1 == 0 end)
    if self.cell:find("^%d+$") and 2 * whole < #values then return true end
    local least, most = math.min(table.unpack(values)), math.max(table.unpack(values))
    return most > least and math.max(least - value, value - most) > FAR * (most - least)
end

---Whether numbers run one way, and whether three or more do so in equal steps.
---@param values number[]
local function order_of(values)
    local ordered, even = values[1] ~= values[2], #values > 2
    for k = 3, #values do
        local step, before = values[k] - values[k - 1], values[k - 1] - values[k - 2]
        ordered, even =
            ordered and step * before > 0, even and math.abs(step - before) < ROUNDING * math.abs(before)
    end
    return ordered, even
end

---Whether numbers look like years, wavelengths or times that name columns. A row without a label must show more,
---since "0,100" begins many a table: even steps, or that the first column does not run on from it.
---@param numbers nadir.FirstCell[]
local function look_like_names(numbers, labelled)
    local values, next_values = {}, {}
    for k, number in ipairs(numbers) do
        values[k], next_values[#next_values + 1] = number.value, number.values[1]
    end
    local ordered, even = order_of(values)
    if not ordered then return false end
    local function all(test) return cells.count(numbers, test) == #numbers end
    if all(Cell.is_lone_year) then return labelled or #numbers > 1 end
    local counts_columns = even and values[1] == 0 and values[2] == 1
    if (labelled and even or counts_columns) and not select(2, order_of(next_values)) then return true end
    local has_enough = #numbers > 2 or values[1] == 0 and values[2] == 1
    local breaks_off = has_enough and not order_of { values[1], table.unpack(numbers[1].values) }
    return (even or labelled and #numbers > 1 or breaks_off) and all(Cell.is_foreign)
end

---pandas numbers the columns that have no names, and puts nothing above its row labels.
local function is_from_pandas(head, below)
    for j = 2, #head do
        if head[j] ~= tostring(j - 2) then return false end
    end
    return head[1] == "" and #head > 1 and below ~= nil and below[1] ~= "" and (#head > 2 or below[1] == "0")
end

---Whether every cell is quoted, though one has no need of it, above a row that is not.
local function is_set_off_by_quotes(head, below)
    local function is_plain(cell) return cell:find("^%a[%w_]*$") end
    local function is_quoted(record)
        for j = 1, #record do
            if not record.quoted[j] then return false end
        end
        return true
    end
    if not below or not is_quoted(head) or cells.count(head, is_plain) == 0 then return false end
    for j, cell in ipairs(below) do
        if cells.is_word(cell) and not below.quoted[j] then return true end
    end
    return next(below.quoted) == nil
end

---@param records nadir.Record[]
---@param first integer
---@return "header"|"data"|"either"
---@return boolean|nil presumed it is a header only because it is all words, as the rows below are
function M.judge(records, first)
    local head = records[first]
    if is_from_pandas(head, records[first + 1]) or is_set_off_by_quotes(head, records[first + 1]) then
        return "header"
    end
    local numbers, labels, names, gaps = {}, {}, {}, 0
    for j = 1, #head do
        local found = cell_at(records, first, j)
        if found:is_quoted_name() then return "header" end
        local list = found:is_word() and (#found.words > #found.values and labels or names)
            or found.value and numbers
        if list then list[#list + 1] = found end
        if not list and #found.values > 0 and (j > 1 or found.cell ~= "") then gaps = gaps + 1 end
    end
    local like_labels = cells.count(labels, Cell.is_like_labels) > 0
    if #names > 0 then
        local function is_reading(name) return M.is_reading(name.cell) or #numbers > 0 and M.holds_number(name.cell) end
        local in_doubt = cells.count(names, is_reading) == #names and cells.count(labels, Cell.is_usual_name) == 0
            or like_labels and #names < #head
            or numbers[1] and numbers[1].cell == head[1] and not numbers[1]:is_foreign()
        return in_doubt and records[first + 1] and "either" or "header"
    end
    local unlike_labels = cells.count(labels, Cell.is_unlike_labels) > 0
    if #labels > 0 and cells.numbers(head) + gaps == 0 then
        return like_labels and "either" or "header", not unlike_labels
    end
    if like_labels or not records[first + 1] then return "data" end
    local is_bare_name = #labels > 0 and cells.filled(head) == #labels
    if is_bare_name then return unlike_labels and "header" or "either" end
    local has_corner = head[1] == "" and records[first + 1][1] ~= ""
    return (unlike_labels or look_like_names(numbers, #labels > 0 or has_corner)) and "either" or "data"
end

local function is_whole_name(name) return cells.is_word(name) and not name:gsub("%b()", ""):find("[()]") end

---The names in a line above aligned columns, where they have blanks of their own, as "Time (s)   Volt (V)" has.
---@param line string
---@param width integer
---@return string[]|nil
function M.aligned_names(line, width)
    line = line:match("^%s*(.*%S)") or ""
    local at_wide_gaps = line:gsub("%s%s+", "\t")
    local before_words = line:gsub("%s+([^%s(%[])", "\t%1")
    for _, parted in ipairs { at_wide_gaps, before_words } do
        local names = {}
        for name in parted:gmatch("[^\t]+") do
            names[#names + 1] = name
        end
        local are_names = #names == width and cells.count(names, is_whole_name) == width
        if are_names and not names[1]:find("[:=]$") and (parted == at_wide_gaps or line:find("%s[(%[]")) then
            return names
        end
    end
end

return M
