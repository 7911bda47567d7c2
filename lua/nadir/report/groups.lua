---Data that were stacked in a table or matrix, as curves: one column is x, and the others tell a few groups apart.
local array = require "nadir.array"
local core = require "nadir.core"
local text = require "nadir.base.text"

-- Beyond these, a curve for each group says less than y against the fitted values.
local MOST_GROUPS, LEAST_MEAN_SIZE, MOST_COLUMNS = 24, 4, 50
local BY_ROW = { "y", "fitted", "sigma", "weights", "residuals", "standardised" }

---@alias nadir.Column { key: string|integer, name: string, values: any, levels: integer }

local function count_levels(values)
    local is_seen, count = {}, 0
    for _, value in ipairs(values) do
        value = value ~= value and "NaN" or value
        count, is_seen[value] = count + (is_seen[value] and 0 or 1), true
        if count > MOST_GROUPS then break end
    end
    return count
end

---@return nadir.Column[] columns those with an entry for each row, by name
local function columns_of(from, count)
    local columns, is_matrix = {}, core.kind(from) == "matrix"
    local function add(key, name, values)
        if (core.kind(values) == "vector" or type(values) == "table") and #values == count then
            columns[#columns + 1] =
                { key = key, name = tostring(name), values = values, levels = count_levels(values) }
        end
    end
    for j = 1, is_matrix and from.columns <= MOST_COLUMNS and from.columns or 0 do
        add(j, from.names and from.names[j] or "column " .. j, from:column(j))
    end
    for key, values in pairs(type(from) == "table" and from or {}) do
        add(key, type(key) == "number" and "column " .. key or key, values)
    end
    table.sort(columns, function(a, b) return a.name < b.name end)
    return columns
end

---The part of a table that the model reads. A file's other columns, y among them, tell no groups apart.
---@param series nadir.FittedSeries
local function used_predictors(series)
    local from, used = series.predictors, {}
    if type(from) ~= "table" then return from end
    local function note(_, key)
        used[key] = from[key]
        return used[key]
    end
    local works = pcall(series.values, setmetatable({}, { __index = note }), #series.residuals)
    return works and next(used) and used or from
end

---The rows of each combination of the other columns' values, or nil if those are too many.
---@param columns nadir.Column[]
---@param along nadir.Column
local function groups_by(columns, along)
    local groups, by_key, others = {}, {}, {}
    for _, column in ipairs(columns) do
        if column ~= along and column.levels > MOST_GROUPS then return nil end
        others[#others + 1] = column ~= along and column.levels > 1 and column or nil
    end
    for row = 1, #along.values do
        local key = ""
        for _, column in ipairs(others) do
            local value = column.values[row]
            key = key .. "\0" .. (type(value) == "number" and string.pack("d", value) or tostring(value))
        end
        if not by_key[key] then
            if #groups == MOST_GROUPS then return nil end
            local words = {}
            for k, column in ipairs(others) do
                local value = column.values[row]
                words[k] = ("%s = %s"):format(column.name, type(value) == "number" and text.number(value) or value)
            end
            by_key[key] = { rows = {}, name = words[1] and table.concat(words, ", ") }
            groups[#groups + 1] = by_key[key]
        end
        table.insert(by_key[key].rows, row)
    end
    return (#groups == 1 or #groups * LEAST_MEAN_SIZE <= #along.values) and groups or nil
end

---Predictors like `from`, with x in one column and the values of one row in the others.
local function with_x(from, columns, along, row, x)
    if core.kind(from) == "matrix" then
        local is_along = array.equal(core.fill(1, 1, 1, from.columns), along.key)
        local matrix = array.where(is_along, array.columns(x), from[{ row }])
        if from.names then matrix.names = from.names end
        return matrix
    end
    local copy = {}
    for key, value in pairs(from) do
        copy[key] = value
    end
    for _, column in ipairs(columns) do
        local value, values = column.values[row], {}
        for k = 1, type(value) ~= "number" and #x or 0 do
            values[k] = value
        end
        copy[column.key] = column == along and x or type(value) == "number" and core.fill(value, 0, #x) or values
    end
    return copy
end

---@param whole nadir.FittedSeries
---@return nadir.FittedSeries
local function part_of(whole, columns, along, group)
    local rows, name = array.array(group.rows), whole.name and group.name and whole.name .. ", " .. group.name
    local series = setmetatable(
        { name = name or group.name, x = core.as_array(along.values, "x")[rows] },
        { __index = whole }
    )
    for _, field in ipairs(BY_ROW) do
        series[field] = whole[field] and whole[field][rows]
    end
    local function predictors(x) return with_x(whole.predictors, columns, along, rows[1], x) end
    function series.values(x) return x and whole.values(predictors(x), #x) or series.fitted end
    series.at = whole.at
        and function(x, level)
            if x then return whole.at(predictors(x), level, #x) end
            local band = whole.at(nil, level)
            return { value = series.fitted, se = band.se[rows], lower = band.lower[rows], upper = band.upper[rows] }
        end
    -- Each call on new x checks this against some of the data.
    series.is_pointwise = true
    return series
end

---The column that leaves the fewest groups, with those.
local function best_split(columns, chosen)
    local along, fewest
    for _, column in ipairs(columns) do
        local is_allowed = chosen == nil and column.levels > 1 or chosen == column.key or chosen == column.name
        local groups = is_allowed and type(column.values[1]) == "number" and groups_by(columns, column)
        if groups and (not fewest or #groups < #fewest) then
            along, fewest = column, groups
        end
    end
    return along, fewest
end

---@param all nadir.FittedSeries[]
---@param chosen? any the column that the user wants as x
---@return nadir.FittedSeries[]|nil groups nil unless every series has this form
---@return string|nil xlabel
return function(all, chosen)
    local parts, xlabel = {}, nil
    for k, whole in ipairs(all) do
        if whole.part ~= "im" then
            local columns = columns_of(used_predictors(whole), #whole.residuals)
            local along, groups = best_split(columns, chosen)
            if not along then return nil end
            for _, group in ipairs(groups) do
                parts[#parts + 1] = part_of(whole, columns, along, group)
                parts[#parts + 1] = whole.part and part_of(all[k + 1], columns, along, group)
            end
            xlabel = along.name
        end
    end
    return parts, xlabel
end
