---An array as text that fits the terminal.
local core = require "nadir.core"
local text = require "nadir.base.text"

local MOST_ROWS, MOST_COLUMNS = 20, 12

local function show_real(number) return text.number(core.peek(number)) end

local function show_vector(vector, show)
    for most = MOST_ROWS, 4, -4 do
        local cells = {}
        for k, i in ipairs(text.ends(#vector, most)) do
            cells[k] = i and show(vector[i]) or "..."
        end
        local line = "["
            .. table.concat(cells, ", ")
            .. "]"
            .. (#vector > most and (" (%d values)"):format(#vector) or "")
        if #line < text.screen_width() or most == 4 then return line end
    end
end

local function show_matrix(matrix, show)
    local columns = text.ends(matrix.columns, MOST_COLUMNS)
    local function line(label, cell)
        local cells = { label }
        for k, j in ipairs(columns) do
            cells[k + 1] = j and cell(j) or "..."
        end
        return cells
    end
    local names = matrix.names or {}
    local rows = { line("", function(j) return text.printable(names[j] or ("[%d]"):format(j)) end) }
    for k, i in ipairs(text.ends(matrix.rows, MOST_ROWS)) do
        rows[k + 1] = i and line(("[%d]"):format(i), function(j) return show(matrix[i][j]) end) or { "..." }
    end
    return ("%d by %d matrix\n%s"):format(matrix.rows, matrix.columns, text.table(rows))
end

---@param array nadir.Array|nadir.Complex
---@param show? fun(entry: any): string for entries that are not real
---@return string
return function(array, show)
    local is_matrix = core.kind(array.re or array) == "matrix"
    return (is_matrix and show_matrix or show_vector)(array, show or show_real)
end
