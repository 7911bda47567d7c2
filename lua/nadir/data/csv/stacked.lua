---Finds a table among the lines that were taken for notes, so that its rows are not lost.
local cells = require "nadir.data.csv.cells"

local M = {}

-- Without a header, fewer lines of one form are as likely to be settings.
local FEWEST_BARE_ROWS = 3

local KEYS = cells.set_of "operator user analyst author instrument device software title project experiment comment"
local HEADS_OF_SETTINGS = cells.set_of "setting settings parameter key property option field"

local function is_key(record) return record[1]:find("[:=]$") ~= nil or record[2] == "=" end

---Whether a line of words is a setting itself, as "Model,UV-7" is, or heads a list of them.
local function begins_settings(head)
    local key, value = head[1]:lower(), head[2]:lower()
    if HEADS_OF_SETTINGS[key] and value == "value" then return true end
    return cells.reach(head) == 2 and (KEYS[key] or value:find("[-/:.]%d") ~= nil)
end

---The records from `first` on that follow each other without a gap, and are as wide as it.
local function block_at(records, first, last)
    local block, width = { records[first] }, cells.reach(records[first])
    for at = first + 1, last do
        local record = records[at]
        local as_wide = #record >= width and cells.reach(record) <= width
        if not as_wide or is_key(record) or record.line > records[at - 1].last_line + 1 then break end
        block[#block + 1] = record
    end
    return block
end

local function is_table(block, spaced)
    local head, width = block[1], cells.reach(block[1])
    if width < 2 or #block < 2 or is_key(head) or head[1]:find("^[/!*;]") then return false end
    local function most_rows(test) return 3 * cells.count({ table.unpack(block, 2) }, test) > 2 * (#block - 1) end
    local series = cells.series_of(block[2][1])
    local in_series = series and most_rows(function(row) return cells.series_of(row[1]) == series end)
    if not spaced and in_series and #block >= FEWEST_BARE_ROWS then return true end
    if cells.numbers(head) == 0 then
        if begins_settings(head) then return false end
        for j = 1, width do
            local is_numeric = most_rows(function(row) return cells.is_numeric(row[j]) end)
            if is_numeric and (#block > 2 or not spaced and (width > 2 or in_series)) then return true end
        end
    end
    return not spaced
        and width > 2
        and #block > FEWEST_BARE_ROWS
        and most_rows(function(row) return cells.filled(row) == width end)
end

---Whether lines may be settings or a small table, with nothing to say which.
local function may_be_table(block)
    local head = block[1]
    return #block > 1 and cells.reach(head) > 1 and not is_key(head) and not begins_settings(head)
end

local function find_block(records, line, test)
    local first, last = 1, 0
    while records[last + 1] and records[last + 1].line < line do
        last = last + 1
    end
    while first < last do
        local block = block_at(records, first, last)
        if test(block) then return records[first].line end
        -- A title that is padded with delimiters may stand directly above a header.
        first = first + (cells.numbers(block[1]) == 0 and block[2] and cells.numbers(block[2]) == 0 and 1 or #block)
    end
end

---@param samples nadir.Sample[] of the text from its start, also by delimiter
---@param delimiter string of the table that was found
---@param line integer on which that table begins
---@return integer|nil sure the line on which another table begins, above it
---@return integer|nil possible the same, for one that is more likely settings
function M.table_above(samples, delimiter, line)
    for _, sample in ipairs(samples) do
        local spaced = sample.delimiter == " "
        local found = (not spaced or delimiter == " ")
            and find_block(sample.all, line, function(block) return is_table(block, spaced) end)
        if found then return found, nil end
    end
    return nil, delimiter ~= " " and find_block(samples[delimiter].all, line, may_be_table) or nil
end

return M
