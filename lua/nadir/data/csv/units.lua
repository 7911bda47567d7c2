---Tells a row of units from a first row of data. It goes by the symbols, since a row of "<LOD" is data.
local cells = require "nadir.data.csv.cells"

local M = {}

local set_of = cells.set_of

local PREFIXES = set_of "T G M k h d c m u \u{B5} \u{3BC} n p f"
local SYMBOLS =
    set_of "m g s A K mol cd Hz N Pa J W C V F S Wb T H lm lx Bq Gy Sv L l M eV Da bar Wh Ah B b rad sr \z
    t cal Torr ohm Ohm \u{3A9} \u{2126} U Nm Pas mHg Osm Eq"
local NAMES =
    set_of "% \u{2030} \u{B0} \u{B0}c \u{B0}f \u{BA}c \u{E5} $ \u{20AC} \u{A3} usd eur gbp h hr min sec msec d day \z
    hour minute second week wk month yr year deg degc degf degree celsius kelvin radian meter metre gram \z
    litre liter volt amp watt newton percent pct ppm ppb ppt rpm bpm cpm cps count db dbm au a.u. arb arb. od abs \z
    ph psi atm in inch ft mi mph kph lb oz ha px iu cfu cell rfu ntu psu unitless dimensionless ratio fraction"
local LABELS = set_of "unit units unit: units: (unit) (units) [unit] [units]"
local KINDS_OF_TEXT = set_of "text string id name label code date time"

local function is_symbol(word)
    local lower = word:lower()
    if SYMBOLS[word] or NAMES[lower] or #word > 3 and NAMES[lower:match("^(.*)s$")] then return true end
    local prefix, rest = word:match("^(" .. utf8.charpattern .. ")(.+)")
    return PREFIXES[prefix] and SYMBOLS[rest]
end

-- Products, quotients and powers, as in kg·m²/s^-2.
local SIGNS = { "\u{B7}", "\u{22C5}", "\u{B9}", "\u{B2}", "\u{B3}", "\u{207B}", "[-/*^()%d]" }

local function is_unit(cell)
    if cell:find("^%[.*%]$") or cell:find("^%([^%d<>].*%)$") or cell:find("^%-%-%-+$") then return true end
    if cell:find("^[-%d]") and not cell:find("^1/") then return false end
    for _, sign in ipairs(SIGNS) do
        cell = cell:gsub(sign, " ")
    end
    for word in cell:gmatch("[^ ]+") do
        if not is_symbol(word) then return false end
    end
    return cell:find("[^ ]") ~= nil
end

local function count_below(records, at, j, test)
    local count = 0
    for i = at + 1, #records do
        if records[i][j] and test(records[i][j]) then count = count + 1 end
    end
    return count
end

---What a cell says about its row: "unit", "word" over numbers, "dash", "data", or nothing.
local function evidence(records, at, j)
    local cell = records[at][j]
    local function recurs()
        return count_below(records, at, j, function(below) return below == cell end) > 0
    end
    if cell == "-" then return not recurs() and "dash" or nil end
    -- 1 is the unit of a ratio, but in the first column it starts a count of the rows.
    if not cells.is_word(cell) then return cells.is_numeric(cell) and (cell ~= "1" or j == 1) and "data" or nil end
    local words = count_below(records, at, j, cells.is_word)
    if count_below(records, at, j, cells.is_numeric) > words then
        return recurs() and "data" or is_unit(cell) and "unit" or "word"
    end
    local lower = cell:lower()
    local describes_text = cell:find("^[%[(]") or lower:find("^[ymdh][ymdh][-:/.ymdhs ]+$") or KINDS_OF_TEXT[lower]
    return words > 0 and not describes_text and "data" or nil
end

---Whether a record gives the units of those below it.
---@param records nadir.Record[]
---@param at integer
---@return "yes"|"maybe"|nil
function M.judge(records, at)
    if not records[at + 1] then return nil end
    local labelled, found = LABELS[records[at][1]:lower()], { unit = 0, word = 0, dash = 0 }
    for j = labelled and 2 or 1, #records[at] do
        local kind = evidence(records, at, j)
        if kind == "data" then return nil end
        if kind then found[kind] = found[kind] + 1 end
    end
    if found.unit > found.word or labelled and found.word > 0 then return "yes" end
    if #records[at] > 1 and found.dash == cells.filled(records[at]) then return "yes" end
    local has_no_name = records[at][1]:find("^[%[(]?%-?[%])]?$") and cells.is_word(records[at + 1][1])
    local may_be = labelled or has_no_name and cells.numbers(records[at]) > 1
    return may_be and cells.numbers(records[at + 1]) > 0 and "maybe" or nil
end

return M
