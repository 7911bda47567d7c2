---Tables of columns: numbers as arrays, text as lists.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local masks = require "nadir.array.masks"
local text = require "nadir.base.text"

local fail, kind = errors.fail, core.kind

local M = {}

---@alias nadir.Data table<string, any>

local order_of = setmetatable({}, { __mode = "k" })
local errors_of = setmetatable({}, { __mode = "k" })
local unlisted_of = setmetatable({}, { __mode = "k" })
local Data = {}

---The names of the columns: in the file's order, and then any others alphabetically.
---@param data nadir.Data
---@return string[]
function M.names(data)
    errors.check("nd.names", "the data", data, errors.rules.table)
    local names, listed, others = {}, {}, {}
    for _, name in ipairs(order_of[data] or {}) do
        if rawget(data, name) ~= nil and not listed[name] then
            names[#names + 1], listed[name] = name, true
        end
    end
    for name in next, data do
        if type(name) ~= "string" then
            fail("expected a table of named columns, but it has the key %s", errors.describe(name))
        end
        if not listed[name] then others[#others + 1] = name end
    end
    table.sort(others)
    return table.move(others, 1, #others, #names + 1, names)
end

local function unlisted_column(data, name)
    local unlisted = unlisted_of[data]
    if unlisted and unlisted.name == name then return unlisted.column:copy() end
    return fail("there is no column `%s`%s", tostring(name), errors.suggest(name, M.names(data)))
end

---A name gives a column, and a list of positions gives those rows.
function Data:__index(name)
    if type(name) == "string" then return unlisted_column(self, name) end
    if kind(name) == "vector" or kind(name) == "table" then return M.take(self, core.fill(1, 1, #self)[name]) end
end

---A column that is added anew goes last, also where a task had added it and that was undone.
function Data:__newindex(name, column)
    local order = order_of[self]
    for k = order.added[name] and #order or 0, order.original + 1, -1 do
        if order[k] == name then table.remove(order, k) end
    end
    order[#order + 1], order.added[name] = name, true
    rawset(self, name, column)
end

function Data:__len()
    local first = M.names(self)[1]
    return first and #self[first] or 0
end

function Data:__tostring()
    local names = M.names(self)
    local rows = { { "" } }
    for j, name in ipairs(names) do
        rows[1][j + 1] = text.printable(name)
    end
    for k, i in ipairs(text.ends(#self, 20)) do
        rows[k + 1] = { i and tostring(i) or "..." }
        for j, name in ipairs(i and names or {}) do
            local cell, se = self[name][i], (errors_of[self] or {})[name]
            cell = type(cell) == "number" and text.estimate(cell, se and i <= #se and se[i] or nil, 8)
                or text.printable(cell)
            rows[k + 1][j + 1] = text.width(cell) > 30 and cell:sub(1, (utf8.offset(cell, 28) or 28) - 1) .. "..."
                or cell
        end
    end
    return ("%s\n%s, %s"):format(text.table(rows), text.count(#self, "row"), text.count(#names, "column"))
end

---Makes `columns` a data table, which prints in this order and refuses misspelt names.
---@param columns table<string, any>
---@param names string[]
---@param se? table<string, nadir.Array> for columns of estimates, the errors that set their printed digits
---@return nadir.Data
function M.new(columns, names, se)
    errors_of[columns] = se
    order_of[columns] = table.move(names, 1, #names, 1, { original = #names, added = {} })
    return setmetatable(columns, Data)
end

---Adds a column that only its name reaches, for row numbers that may after all be data.
---@param data nadir.Data
---@param name string
---@param column nadir.Array
function M.set_unlisted(data, name, column) unlisted_of[data] = { name = name, column = column } end

---What a data table holds beside its entries.
---@param data nadir.Data
---@return table
function M.extras(data) return { M.names(data), unlisted_of[data] } end

---@return boolean
function M.is_data(value) return getmetatable(value) == Data end

M.is_text = masks.is_text

---The column of this name, or an error that suggests another.
---@param data nadir.Data
---@param name string
function M.column(data, name) return rawget(data, name) or unlisted_column(data, name) end

local function is_list(column) return type(column) == "table" and not core.is_complex(column) end

---The number of rows, which every column must have.
---@param who string
---@param data nadir.Data
---@return integer
function M.count_rows(who, data)
    errors.check(who, "the data", data, errors.rules.table)
    local names = M.names(data)
    for _, name in ipairs(names) do
        local column = data[name]
        if type(column) ~= "table" and type(column) ~= "userdata" then
            fail("%s: column `%s` is %s, not a list or array", who, name, errors.describe(column))
        end
        if is_list(column) then core.check_list(column, ("%s: column `%s`"):format(who, name)) end
        if #column ~= #data[names[1]] then
            fail("%s: column `%s` has %d rows, but `%s` has %d", who, name, #column, names[1], #data[names[1]])
        end
    end
    return names[1] and #data[names[1]] or 0
end

---@param rows nadir.Array
local function take_from(column, rows)
    if not is_list(column) then
        local taken = column[rows]
        if kind(column) == "matrix" then taken.names = column.names end
        return taken
    end
    local taken = {}
    for k, row in ipairs(rows:tolist()) do
        taken[k] = column[row]
    end
    return taken
end

---These rows, in this order, of a table of columns, an array or a list.
---@param rows nadir.Array
function M.take(data, rows)
    if not is_list(data) or rawlen(data) > 0 then return take_from(data, rows) end
    local columns, names = {}, M.names(data)
    for _, name in ipairs(names) do
        columns[name] = take_from(data[name], rows)
    end
    local unlisted = unlisted_of[data]
    if unlisted and #unlisted.column == #data then M.set_unlisted(columns, unlisted.name, unlisted.column[rows]) end
    return M.new(columns, names)
end

---The rows where the mask is true or not 0.
---@param data nadir.Data
---@param mask any an array, a list of booleans, or a function of the row's number
---@return nadir.Data
function M.filter(data, mask)
    local rows = M.count_rows("nd.filter", data)
    if type(mask) == "boolean" then
        fail("nd.filter: the mask is a Lua boolean, as `array == 0` gives; make one with nd.equal or nd.less")
    end
    if type(mask) == "table" then core.check_list(mask, "nd.filter: the mask") end
    if type(mask) == "function" or type(mask) == "table" and type(mask[1]) == "boolean" then
        local numbers = {}
        for i = 1, type(mask) == "table" and #mask or rows do
            local keep = type(mask) == "table" and mask[i] or type(mask) == "function" and mask(i)
            numbers[i] = type(keep) == "number" and keep or keep and 1 or 0
        end
        mask = numbers
    end
    mask = core.as_array(mask, "nd.filter")
    if kind(mask) ~= "vector" or #mask ~= rows then
        fail("nd.filter: the data have %d rows, but the mask is %s", rows, errors.describe(mask))
    end
    return M.take(data, masks.positions("nd.filter", mask))
end

---1 where a column is missing: NaN among numbers, and "" or "NA" in text.
---@return nadir.Array
function M.missing(column)
    if M.is_text(column) then return masks.missing_text(column) end
    local mask = array.isnan(core.is_complex(column) and array.abs(column * 0) or column)
    return kind(mask) == "matrix" and array.max(mask, "rows") or mask
end

---The rows with no missing value in the named columns, or in any.
---@param data nadir.Data
---@param ... string
---@return nadir.Data
function M.drop_missing(data, ...)
    local gaps = array.zeros(M.count_rows("nd.drop_missing", data))
    local first = ...
    if type(first) == "table" then core.check_list(first, "nd.drop_missing: the names") end
    for _, name in ipairs(type(first) == "table" and first or first and { ... } or M.names(data)) do
        gaps = gaps + M.missing(M.column(data, name))
    end
    return M.take(data, core.which(array.equal(gaps, 0)))
end

---A column's values as numbers from 1, and the sorted levels that those stand for.
---@param column any text or numbers
---@return nadir.Array codes
---@return (string|number)[] levels
function M.factor(column)
    errors.check("nd.factor", "the column", column, errors.rules.list)
    local gaps = core.which(M.missing(column))
    if #gaps > 0 then fail("nd.factor: row %d is missing; drop such rows with nd.drop_missing", gaps[1]) end
    local code_of, codes = {}, {}
    for _, cell in ipairs(column) do
        code_of[cell] = true
    end
    local levels = errors.sorted_keys(code_of)
    for code, level in ipairs(levels) do
        code_of[level] = code
    end
    for i, cell in ipairs(column) do
        codes[i] = code_of[cell]
    end
    return further.results(array.array(codes), levels)
end

---Quantiles of data, interpolated as R and NumPy do by default. Any missing value gives NaN.
---@param shares number|nadir.Numbers from 0 to 1
function M.quantile(values, shares, ...)
    if ... ~= nil then
        fail("nd.quantile: too many arguments; give the values in one list, and the shares in another")
    end
    values = core.join({ values }, "nd.quantile")
    if array.min(shares) < 0 or not (array.max(shares) <= 1) then fail("nd.quantile: shares go from 0 to 1") end
    if #values == 0 or array.sum(array.isnan(values)) > 0 then return core.elementwise.mul(shares, 0 / 0) end
    local position, ordered = core.elementwise.mul(shares, #values - 1) + 1, array.sort(values)
    local below, above = ordered[array.floor(position)], ordered[array.ceil(position)]
    local share = position % 1
    -- The gap is infinite next to an infinity, and between huge numbers of opposite sign.
    local is_wide = array.equal(above - below, math.huge)
    local between = array.where(is_wide, (1 - share) * below + share * above, below + share * (above - below))
    return array.where(array.equal(below, above), below, between)
end

function M.median(...)
    local values, second = further.dropped(...)
    if second ~= nil then fail("nd.median: too many arguments; give the values in one list or array") end
    return M.quantile(values, 0.5)
end

---Centres and scales each column, except that a constant one, such as an intercept, stays as it is.
---@return nadir.Array standardized
---@return any means
---@return any deviations
function M.standardize(X)
    X = core.as_array(X, "nd.standardize")
    local along = kind(X) == "matrix" and "columns" or nil
    local varies = array.not_equal(array.min(X, along), array.max(X, along))
    local means = array.where(varies, array.mean(X, along), 0)
    local deviations = array.where(varies, array.sd(X, along), 1)
    local standardized = (X - means) / deviations
    standardized.names = X.names
    return further.results(standardized, means, deviations)
end

return M
