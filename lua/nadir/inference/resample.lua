---Samples made of whole clusters. A cluster drawn twice is two clusters, so its labels are renewed, and so are those of
---the groups nested in it.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local random = require "nadir.array.random"
local results = require "nadir.result"

local WHO = "nd.bootstrap"
local HAS_ROWS = { table = true, vector = true, matrix = true, sparse = true }
-- Renaming labels changes the order of sums and the path of a fit. An estimate is unmoved within this share of its
-- spread over a few trial samples, and this share of itself.
local SHARE_OF_SPREAD, TRIAL_SAMPLES, ROUNDING = 1e-3, 3, 1e-13

---A column whose every value belongs to one cluster.
---@class nadir.LabelColumn
---@field key string|integer
---@field codes integer[] of each row
---@field levels (string|number)[]
---@field first? number the first new label, where they are numbers
---@field is_cluster boolean

---@class nadir.Resampler
---@field sample any
---@field units integer the rows, or the clusters
---@field members? integer[][] the rows of each cluster
---@field renewed nadir.LabelColumn[]
---@field copies_rows boolean for an estimate that changes them, which would meet one drawn twice already changed
---@field tied? nadir.Array 1 for each estimate that changes with the clusters' names
local Resampler = {}
Resampler.__index = Resampler

local function is_columns(sample)
    return type(sample) == "table" and rawlen(sample) == 0 and not core.is_complex(sample)
end

---The columns of a table of columns, of a matrix, or of a list of records.
local function columns_of(sample)
    if is_columns(sample) then return sample end
    local columns = {}
    for j = 1, core.kind(sample) == "matrix" and sample.columns or 0 do
        columns[j] = sample:column(j)
    end
    for key in pairs(type(sample) == "table" and type(sample[1]) == "table" and sample[1] or {}) do
        columns[key] = {}
        for row, record in ipairs(sample) do
            columns[key][row] = type(record) == "table" and record[key] or false
        end
    end
    return columns
end

---Sets a column of a sample that data.take has made, whose records are still shared.
local function set_column(sample, key, values)
    if is_columns(sample) then
        sample[key] = type(sample[key]) == "table" and values or array.array(values)
        return
    end
    for row, value in ipairs(values) do
        if type(sample) == "table" then
            local record = setmetatable({}, getmetatable(sample[row]))
            for field, entry in pairs(sample[row]) do
                record[field] = entry
            end
            sample[row] = record
        end
        sample[row][key] = value
    end
end

---Whether a column may name groups within clusters: none of its values is in two clusters.
local function is_nested(column, cluster_of)
    local its_type, home, repeats = type(column[1]), {}, false
    if its_type ~= "string" and its_type ~= "number" then return false end
    for row, cell in ipairs(column) do
        if type(cell) ~= its_type or cell ~= cell or (home[cell] or cluster_of[row]) ~= cluster_of[row] then
            return false
        end
        repeats, home[cell] = repeats or home[cell] ~= nil, cluster_of[row]
    end
    -- Numbers that never repeat are measurements.
    return (repeats or its_type == "string") and array.sum(data.missing(column)) == 0
end

local function is_same_list(a, b)
    for row, cell in ipairs(a) do
        if b[row] ~= cell then return false end
    end
    return true
end

---Consecutive whole numbers stay codes from the same start, fit to be indices. Other numbers become codes from 1.
local function first_label(levels)
    if type(levels[1]) ~= "number" then return nil end
    for k, level in ipairs(levels) do
        if level % 1 ~= 0 or level ~= levels[1] + k - 1 then return 1 end
    end
    return levels[1]
end

---@return nadir.LabelColumn[] the cluster's own first
local function label_columns(sample, cluster, labels, cluster_of)
    local found = {}
    for key, column in pairs(columns_of(sample)) do
        local is_list = errors.rules.list[2](column) and #column == #labels
        local is_cluster = key == cluster or type(cluster) ~= "string" and is_list and is_same_list(labels, column)
        if is_cluster or is_list and is_nested(column, cluster_of) then
            local codes, levels = data.factor(column)
            found[#found + 1] = {
                key = key,
                codes = codes:tolist(),
                levels = levels,
                first = first_label(levels),
                is_cluster = is_cluster,
            }
        end
    end
    table.sort(found, function(a, b)
        if a.is_cluster ~= b.is_cluster then return a.is_cluster end
        return tostring(a.key) < tostring(b.key)
    end)
    return found
end

---@param column nadir.LabelColumn
local function new_label(column, number, code)
    return column.first and column.first + number - 1 or ("%d:%s"):format(number, column.levels[code])
end

---A label for each row of the drawn clusters, which no two draws share.
---@param column nadir.LabelColumn
---@param draws integer[][] the rows of each
local function renewed_labels(column, draws)
    local labels, count = {}, 0
    for _, rows in ipairs(draws) do
        local label_of = {}
        for _, row in ipairs(rows) do
            local code = column.codes[row]
            if not label_of[code] then
                count = count + 1
                label_of[code] = new_label(column, count, code)
            end
            labels[#labels + 1] = label_of[code]
        end
    end
    return labels
end

local function deep_copy(value, copies)
    local kind = core.kind(value)
    if kind == "vector" or kind == "matrix" then
        local copy = array.array(value)
        copy.names = value.names
        return copy
    end
    if kind ~= "table" or random.is_rng(value) or results.is_result(value) then return value end
    if not copies[value] then
        local copy = {}
        copies[value] = copy
        for key, entry in next, value do
            copy[key] = deep_copy(entry, copies)
        end
        if data.is_data(value) then return data.new(copy, data.names(value)) end
        debug.setmetatable(copy, debug.getmetatable(value))
    end
    return copies[value]
end

---@param rows nadir.Array
function Resampler:take_rows(rows)
    local taken = data.take(self.sample, rows)
    for _, list in pairs(not self.copies_rows and {} or is_columns(taken) and taken or { taken }) do
        for row = 1, type(list) == "table" and #list or 0 do
            list[row] = deep_copy(list[row], {})
        end
    end
    return taken
end

---The sample that these rows or clusters make.
---@param units nadir.Array
function Resampler:take(units)
    if not self.members then return self:take_rows(units) end
    local draws = {}
    for k, unit in ipairs(units) do
        draws[k] = self.members[unit]
    end
    local taken = self:take_rows(core.join(draws, WHO))
    for _, column in ipairs(self.renewed) do
        set_column(taken, column.key, renewed_labels(column, draws))
    end
    return taken
end

---The whole sample, with a new label for each code of one column.
---@param column nadir.LabelColumn
---@param label_of fun(code: integer): any
function Resampler:relabelled(column, label_of)
    local labels = {}
    for row, code in ipairs(column.codes) do
        labels[row] = label_of(code)
    end
    local whole = data.take(self.sample, core.fill(1, 1, #labels))
    set_column(whole, column.key, labels)
    return whole
end

---1 for each estimate that differs on a relabelled sample; nil where they cannot be had there.
---@param estimate fun(sample: any): nadir.Array
---@param theta nadir.Array
---@return nadir.Array|nil
function Resampler:moved_by(sample, estimate, theta)
    local exists, renamed = pcall(estimate, sample)
    if not exists then return nil end
    local change, spread = array.abs(renamed - theta) - ROUNDING * array.abs(theta), 0
    for trial = 1, array.max(change) > 0 and TRIAL_SAMPLES or 0 do
        local ended, other = pcall(estimate, self:take(random.rng(0, trial):integer(self.units, self.units)))
        spread = ended and array.max(spread, array.abs(other - theta)) or spread
    end
    return array.less(SHARE_OF_SPREAD * spread, change)
end

---1 for each estimate that takes a column's values for more than names, since it changes when each group takes the next
---one's number. That keeps the mean of doses from 1 to n, so other columns also try fractions, which are no indices.
---@param column nadir.LabelColumn
---@return nadir.Array
function Resampler:moved_by_renaming(column, estimate, theta)
    local function next_number(code) return new_label(column, math.tointeger(code % #column.levels + 1), code) end
    local function fraction(code) return code ^ 1.5 + 0.25 end
    local moved = self:moved_by(self:relabelled(column, next_number), estimate, theta) or array.ones(#theta)
    if column.is_cluster or not column.first or array.sum(moved) > 0 then return moved end
    return self:moved_by(self:relabelled(column, fraction), estimate, theta) or moved
end

---Renews the cluster's labels, and those of each nested column that the estimates use as names or not at all.
---@param columns nadir.LabelColumn[]
function Resampler:choose_renewed(columns, estimate, theta)
    local tied = array.zeros(#theta)
    for _, column in ipairs(columns) do
        table.insert(self.renewed, column)
        local moved = self:moved_by_renaming(column, estimate, theta)
        if column.is_cluster then
            tied = array.max(tied, moved)
        elseif array.sum(moved) > 0 then
            table.remove(self.renewed)
        end
    end
    -- An estimate that draws random numbers changes by itself.
    if array.sum(tied) > 0 then tied = tied * array.equal(estimate(self.sample), theta) end
    self.tied = array.sum(tied) > 0 and tied or nil
end

---What a checkpoint must agree on: the columns whose labels are renewed, if there are any.
---@return (string|integer)[]|nil
function Resampler:renewed_keys()
    local keys = {}
    for k, column in ipairs(self.renewed) do
        keys[k] = column.key
    end
    return keys[1] and keys or nil
end

---@param sample any a table of columns, a list or an array
---@param cluster? any a column's name, or a label for each row
---@param estimate fun(sample: any): nadir.Array
---@param theta nadir.Array its value for the whole sample
---@param changes_sample boolean
---@return nadir.Resampler
return function(sample, cluster, estimate, theta, changes_sample)
    local rows = is_columns(sample) and data.count_rows(WHO, sample) or HAS_ROWS[core.kind(sample)] and #sample or 0
    if rows < 2 then
        errors.fail("%s: the data must be a table of columns, a list or an array, with at least two rows", WHO)
    end
    local self =
        setmetatable({ sample = sample, units = rows, renewed = {}, copies_rows = changes_sample }, Resampler)
    if not cluster then return self end
    local labels = type(cluster) ~= "string" and cluster
        or is_columns(sample) and sample[cluster]
        or errors.fail("%s: there is no column `%s`", WHO, cluster)
    if #labels ~= rows then errors.fail("%s: there are %d cluster labels for %d rows", WHO, #labels, rows) end
    local codes, levels = data.factor(labels)
    if #levels < 2 then errors.fail("%s: there must be at least two clusters", WHO) end
    self.units, self.members = #levels, {}
    for code in ipairs(levels) do
        self.members[code] = {}
    end
    for row, code in ipairs(codes) do
        table.insert(self.members[code], row)
    end
    self:choose_renewed(label_columns(sample, cluster, labels, codes), estimate, theta)
    return self
end
