---Design matrices from tables of columns.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.errors"
local text = require "nadir.text"

local fail = errors.fail

local M = {}

local MOST_LEVELS = 5000

local function add_dummies(name, column, pieces, names, first_level)
    local codes, levels = data.factor(column)
    if #levels > MOST_LEVELS then
        fail(
            "nd.design: `%s` has %d levels, beyond the limit of %d; index by nd.factor instead",
            name,
            #levels,
            MOST_LEVELS
        )
    end
    for code = first_level, #levels do
        pieces[#pieces + 1], names[#names + 1] = array.equal(codes, code), name .. levels[code]
    end
end

---A design matrix: an intercept, each numeric column, and dummies for all but the first level of text.
---@param columns nadir.Data
---@param terms string[]
---@param options? { intercept?: boolean, factors?: string[] }
---@return nadir.Array
function M.design(columns, terms, options)
    options =
        errors.check_options("nd.design", options, { intercept = errors.rules.flag, factors = errors.rules.table })
    local rows, is_factor = data.count_rows("nd.design", columns), {}
    for _, name in ipairs(options.factors or {}) do
        is_factor[name] = data.column(columns, name)
    end
    local spans_constant = options.intercept ~= false
    local pieces, names = { spans_constant and array.ones(rows) or nil }, { spans_constant and "intercept" or nil }
    for _, name in ipairs(errors.check("nd.design", "the terms", terms, errors.rules.table)) do
        local column = data.column(columns, name)
        if data.is_text(column) or is_factor[name] then
            local gaps = core.which(data.missing(column))
            if #gaps > 0 then
                fail(
                    "nd.design: `%s` is missing in %s, first in row %d; see nd.drop_missing",
                    name,
                    text.count(#gaps, "row"),
                    gaps[1]
                )
            end
            add_dummies(name, column, pieces, names, spans_constant and 2 or 1)
            spans_constant = true
        else
            pieces[#pieces + 1], names[#names + 1] =
                errors.check("nd.design", name, column, errors.rules.list), name
        end
    end
    local matrix = core.slice(core.join(pieces, "nd.design"), 0, rows, #pieces)
    matrix.names = names
    return matrix
end

return M
