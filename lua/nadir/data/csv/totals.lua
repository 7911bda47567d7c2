---Finds rows that only sum up the others, by their labels and their arithmetic.
local array = require "nadir.array"

local M = {}

local LABELS = {}
for statistic, words in pairs {
    sum = "total,totals,sum,subtotal,sub-total,sub total,grand total,summe,gesamt,totale,totaal,somme,suma",
    whole = "all,overall",
    mean = "mean,average,avg,mittelwert,moyenne",
    spread = "sd,stdev,std,std dev,standard deviation,se,sem,median,min,minimum,max,maximum,count,n,\z
        stddev,stdevp,stderr,std err,std error,standard error,var,variance,cv,rsd,ci,range,iqr",
} do
    for word in words:gmatch("[^,]+") do
        local title = word:gsub("%f[%a]%a", string.upper)
        for _, spelling in ipairs { word, word:upper(), title, (word:gsub("^%a", string.upper)) } do
            LABELS[spelling], LABELS[spelling .. ":"] = statistic, statistic
        end
    end
end

-- The same without blanks and signs, as in "Std. Dev.", "CV%" and "95% CI".
local BY_LETTERS = {}
for label, statistic in pairs(LABELS) do
    BY_LETTERS[label:lower():gsub("%A", "")] = statistic
end

-- A footer has a few rows: a total, a mean, a deviation and the like.
local LONGEST_FOOTER = 12
-- Fewer numbers add up by chance: 1, 2, 3.
local FEWEST_UNLABELLED = 3
local MOST_DECIMALS, ROUNDING = 15, 1e-12
-- Tables round each entry apart from the total, which then misses their sum by a last digit or two.
local SLACK_OF_A_SUM = 2

---@class nadir.Sheet
---@field rows integer
---@field numbers nadir.Array[] the numeric columns
---@field texts string[][] the columns with words
local Sheet = {}
Sheet.__index = Sheet

---The statistic that a row's label names. At the foot the label may go on, as in "Total (n = 3)".
function Sheet:label(row)
    for _, column in ipairs(self.texts) do
        local cell = column[row]
        local leading = row > self.rows - LONGEST_FOOTER and cell:lower():match("^(%a+)[ (:]")
        local statistic = LABELS[cell]
            or BY_LETTERS[cell:lower():gsub("^%d+ ?%%", ""):gsub("[%s%p]", "")]
            or (leading == "total" or leading == "sum" or leading == "mean") and LABELS[leading]
        if statistic then return statistic end
    end
end

function Sheet:is_blank(row)
    for _, column in ipairs(self.numbers) do
        if column[row] == column[row] then return false end
    end
    for _, column in ipairs(self.texts) do
        if column[row] ~= "" then return false end
    end
    return true
end

local function last_digit(value)
    for decimals = 0, MOST_DECIMALS do
        local scaled = value * 10 ^ decimals
        if math.abs(scaled - math.floor(scaled + 0.5)) <= ROUNDING * math.abs(scaled) then return 10 ^ -decimals end
    end
    return 0
end

---Whether `value` is the sum or mean of rows `from` to `to`, and how many of those are not 0.
---@param digit number the place to which the value may have been rounded
local function agrees(value, column, from, to, statistic, digit)
    local part = column[array.cumsum(array.ones(to - from + 1)) + (from - 1)]
    local gaps = array.isnan(part)
    part = array.where(gaps, 0, part)
    local expected = array.sum(part) / (statistic == "mean" and #part - array.sum(gaps) or 1)
    local slack = statistic == "mean" and digit / 2 or digit < 1 and SLACK_OF_A_SUM * digit or 0
    local is_near = math.abs(value - expected) <= slack + ROUNDING * math.abs(value)
    return is_near and math.abs(value) < math.huge, array.sum(array.not_equal(part, 0))
end

---Whether a row is what its label says. A row of totals may hold rates too, so one column of sums is enough. But "all"
---may well name a case, and must have more to show.
function Sheet:sums_up(row, from, to)
    local statistic, matched, present = self:label(row), 0, 0
    if statistic == "spread" or to <= from then return false end
    for _, column in ipairs(self.numbers) do
        local value = column[row]
        local is_near, terms = agrees(value, column, from, to, statistic, last_digit(value))
        if is_near and terms >= (statistic == "whole" and FEWEST_UNLABELLED or 1) then matched = matched + 1 end
        if value == value then present = present + 1 end
    end
    return matched > (statistic == "sum" and 0 or present / 2)
end

---The first of the rows at the foot, if one of them sums up the rows above; and whether all their labels are known.
function Sheet:footer()
    local all_known = true
    for start = self.rows, math.max(self.rows - LONGEST_FOOTER + 1, 2), -1 do
        all_known = all_known and (self:label(start) ~= nil or self:is_blank(start))
        for row = start, self.rows do
            local statistic = self:label(row)
            -- In a table of statistics, the mean may well lie midway between the min and the max.
            local is_apart = statistic == "sum" or statistic and not self:label(start - 1)
            if is_apart and self:sums_up(row, 1, start - 1) then return start, all_known end
        end
    end
end

---A row down to `last` that is labelled as the sum or mean of its group, above or below it.
function Sheet:subtotal(last)
    for _, column in ipairs(self.texts) do
        local first, second = {}, {}
        for row = 1, last do
            local statistic = LABELS[column[row]]
            if statistic == "sum" or statistic == "mean" and row > 1 and not self:label(row - 1) then
                second[statistic] = second[statistic] or first[statistic] and row
                first[statistic] = first[statistic] or row
            end
        end
        for _, statistic in ipairs { "sum", "mean" } do
            local row, following = first[statistic], second[statistic] or last + 1
            if row and (self:sums_up(row, 1, row - 1) or self:sums_up(row, row + 1, following - 1)) then
                return row
            end
        end
    end
end

---Whether the last row is called a total, and has the greatest entry of some column.
function Sheet:ends_in_name_of_total()
    local named = false
    for _, column in ipairs(self.texts) do
        named = named or column[self.rows]:lower():gsub("^grand ", ""):find("^totals?:?$") ~= nil
    end
    for _, column in ipairs(named and self.numbers or {}) do
        local as_great = array.less_equal(column[self.rows], column)
        if array.sum(array.where(array.isnan(as_great), 0, as_great)) == 1 then return true end
    end
    return false
end

---Whether all the last row's numbers are sums. One alone counts only where the row has no label and the others have.
function Sheet:ends_in_sums()
    local last, evidence = self.rows, 0
    for _, column in ipairs(self.numbers) do
        if column[last] == column[last] then
            local is_sum, terms = agrees(column[last], column, 1, last - 1, "sum", 0)
            if not is_sum then return false end
            evidence = evidence + (terms >= FEWEST_UNLABELLED and 1 or 0)
        end
    end
    local words, numbers, above = self.texts[1], self.numbers[1], last - 1
    while above > 1 and self:is_blank(above) do
        above = above - 1
    end
    local is_unlabelled = words and words[last] == "" and words[1] ~= ""
        or not words and array.sum(array.isnan(numbers)) == last - above and numbers[last] ~= numbers[last]
    return evidence >= (is_unlabelled and 1 or 2)
end

---@param numbers nadir.Array[]
---@param texts string[][]
---@return integer|nil footer the first of the last rows, which surely sum up the rest
---@return integer|nil doubtful a row that may be a total
---@return integer|nil last_doubtful where it begins a footer with labels that may be those of data
function M.find(numbers, texts)
    if #numbers == 0 or #numbers[1] < 3 then return nil, nil end
    local sheet = setmetatable({ rows = #numbers[1], numbers = numbers, texts = texts }, Sheet)
    local footer, all_known = sheet:footer()
    local doubtful = sheet:subtotal(footer and footer - 1 or sheet.rows)
    if footer and not all_known and not doubtful then return nil, footer, sheet.rows end
    local ends_in_doubt = not footer and (sheet:ends_in_name_of_total() or sheet:ends_in_sums())
    return footer, doubtful or ends_in_doubt and sheet.rows or nil
end

return M
