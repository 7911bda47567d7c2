---Chooses a file's decimal mark and its mark of thousands.
local core = require "nadir.core"

local M = {}

local OTHER = { ["."] = ",", [","] = "." }

---Whether the cell is a number in both readings, as 1,234 is.
---@param cell string
---@param mark string
---@return boolean
function M.could_be_thousands(cell, mark) return cell:find("^[+-]?[1-9]%d?%d?%" .. mark .. "%d%d%d$") ~= nil end

---For each mark: the cells in which it must be decimal, whether it must be thousands in any, and one in doubt.
local function survey(rows)
    local found = {}
    for mark in pairs(OTHER) do
        found[mark] = { votes = 0, decimal_in = {}, doubt_in = {} }
    end
    for _, row in ipairs(rows) do
        for j, cell in ipairs(row) do
            local mark = cell:match("[.,]")
            local about = found[mark]
            if mark and M.could_be_thousands(cell, mark) then
                about.doubt, about.doubt_in[j] = about.doubt or { line = row.line, column = j, cell = cell }, true
            elseif mark and core.parse_number(cell, mark) then
                about.votes, about.decimal_in[j] = about.votes + 1, true
            elseif mark and core.parse_number(cell, OTHER[mark], mark) then
                -- Points alone may make an address or a version: 192.168.100.200.
                about.groups = about.groups or mark == "," or cell:find(",") ~= nil
            end
        end
    end
    for mark, about in pairs(found) do
        for j in pairs(about.doubt_in) do
            about.groups = about.groups or found[OTHER[mark]].decimal_in[j]
        end
    end
    return found
end

---A mark is decimal only where some cell cannot have thousands instead, and the reverse.
---@param dialect nadir.Dialect
---@param options table those of nd.read_csv
---@return string decimal
---@return string|nil thousands
---@return { line: integer, column: integer, cell: string }|nil doubt a cell that these marks may misread
function M.choose(dialect, options)
    local found, thousands = survey(dialect.rows), options.thousands
    local point, comma = found["."], found[","]
    -- One program wrote the file, and it would have quoted every decimal comma.
    comma.groups = comma.groups or dialect.delimiter == "," and point.votes > 0 and comma.doubt ~= nil
    local has_commas = comma.votes > point.votes or point.groups and point.votes == 0 and not comma.groups
    local decimal = options.decimal or OTHER[thousands] or has_commas and "," or "."
    local other = found[OTHER[decimal]]
    thousands = thousands or other.groups and other.votes == 0 and OTHER[decimal] or nil
    local unsure = decimal == "."
        and dialect.delimiter == ";"
        and point.votes == 0
        and not (options.decimal or thousands)
    return decimal, thousands, unsure and point.doubt or nil
end

return M
