---Writes columns so that nd.read_csv gives them back exactly.
local cells = require "nadir.data.csv.cells"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"
local headers = require "nadir.data.csv.header"
local text = require "nadir.base.text"

---A spreadsheet would run text that begins like a formula, so that gets an apostrophe first.
local function text_cell(cell)
    if cell:find("^'*[=+@%-\t\r]") then cell = "'" .. cell end
    if cell == "" or cell:find('[,;|"%s#%%]') or cell:find("\u{A0}") or cells.is_numeric(cell) then
        return '"' .. cell:gsub('"', '""') .. '"'
    end
    return cell
end

---Whether the first of these lines would be read as their header.
local function is_plainly_header(lines)
    local reader <close> =
        core.records(table.concat(lines, "\n", 1, math.min(#lines, headers.ROWS + 1)), { delimiter = "," })
    local records = {}
    for record in reader.next, reader do
        records[#records + 1] = record
    end
    return headers.judge(records, 1) == "header"
end

local function cell_of(name, row, value)
    if type(value) == "string" then return text_cell(value) end
    if type(value) == "boolean" then return value and "TRUE" or "FALSE" end
    if core.is_complex(value) then
        errors.fail("nd.write_csv: column `%s` is complex; write its `re` and `im` as two columns", name)
    end
    if core.kind(value) ~= "number" then
        errors.fail(
            "nd.write_csv: column `%s`, row %d is %s, not a number or text",
            name,
            row,
            errors.describe(value)
        )
    end
    if math.type(value) == "integer" then return ("%d"):format(value) end
    value = core.peek(value)
    if value ~= value then return "NA" end
    return math.abs(value) == math.huge and (value > 0 and "Inf" or "-Inf") or text.exact(value)
end

---@param path string
---@param columns nadir.Data|nadir.Result a table of columns, or a fit for its summary table
return function(path, columns)
    if type(columns) == "table" and not data.is_data(columns) and type(columns.table) == "function" then
        columns = columns:table()
    end
    local rows, names = data.count_rows("nd.write_csv", columns), data.names(columns)
    if #names == 0 then errors.fail("nd.write_csv: there are no columns") end
    local lines, row = {}, {}
    for i = 0, rows do
        for j, name in ipairs(names) do
            row[j] = i == 0 and text_cell(name) or cell_of(name, i, columns[name][i])
        end
        lines[i + 1] = table.concat(row, ",")
    end
    if not is_plainly_header(lines) then
        for j, name in ipairs(names) do
            row[j] = text_cell(name):gsub('^[^"].*', '"%0"')
        end
        lines[1] = table.concat(row, ",")
    end
    files.write("nd.write_csv", path, table.concat(lines, "\n") .. "\n")
end
