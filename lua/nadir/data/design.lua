---Design matrices from tables of columns.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local name_lists = require "nadir.array.names"
local text = require "nadir.base.text"

local fail = errors.fail

local M = {}

local WHO = "nd.design"
local OPTIONS = { intercept = errors.rules.flag, factors = errors.rules.table }
-- Each level is a dense column; beyond this many, indexing by codes is the tool.
local MOST_LEVELS = 5000

---@class nadir.Term
---@field name string of its column in the data
---@field levels? (string|number)[] of a factor
---@field has_baseline? boolean the first level has no dummy

---All that a design takes from its first data, and so keeps for new data.
---@class nadir.Recipe
---@field intercept boolean
---@field terms nadir.Term[]

---@type table<nadir.Array, nadir.Recipe>
local recipe_of = setmetatable({}, { __mode = "k" })
---A design's rows, and results of arithmetic on it, share its list of names.
---@type table<string[], nadir.Recipe>
local recipe_behind = setmetatable({}, { __mode = "k" })

local function require_complete(name, column)
    local gaps = core.which(data.missing(column))
    if #gaps == 0 then return end
    fail(
        "%s: `%s` is missing in %s, first in row %d; see nd.drop_missing",
        WHO,
        name,
        text.count(#gaps, "row"),
        gaps[1]
    )
end

local function levels_of(name, column)
    require_complete(name, column)
    local _, levels = data.factor(column)
    if #levels > MOST_LEVELS then
        fail(
            "%s: `%s` has %d levels, beyond the limit of %d; index by nd.factor instead",
            WHO,
            name,
            #levels,
            MOST_LEVELS
        )
    end
    return levels
end

---@return nadir.Recipe
local function new_recipe(columns, names, options)
    options = errors.check_options(WHO, options, OPTIONS)
    local recipe, is_factor = { intercept = options.intercept ~= false, terms = {} }, {}
    for _, name in ipairs(core.check_list(options.factors or {}, WHO .. ": `factors`")) do
        is_factor[name] = data.column(columns, name)
    end
    local spans_constant = recipe.intercept
    errors.check(WHO, "the terms", names, errors.rules.table)
    for k, name in ipairs(core.check_list(names, WHO .. ": the terms")) do
        local column, term = data.column(columns, name), { name = name }
        if data.is_text(column) or is_factor[name] then
            term.levels, term.has_baseline, spans_constant = levels_of(name, column), spans_constant, true
        end
        recipe.terms[k] = term
    end
    return recipe
end

---@param term nadir.Term
---@return nadir.Array
local function codes_in(term, column)
    require_complete(term.name, column)
    local code_of, codes = {}, {}
    for code, level in ipairs(term.levels) do
        code_of[level] = code
    end
    for row, cell in ipairs(column) do
        codes[row] = code_of[cell]
            or fail(
                "%s: `%s` is %s in row %d, a level that the design has not seen; it has %s",
                WHO,
                term.name,
                errors.describe(cell),
                row,
                text.list(term.levels)
            )
    end
    return array.array(codes)
end

---Appends a term's columns and their names.
---@param term nadir.Term
local function add_term(term, column, pieces, names)
    errors.check(WHO, ("`%s`"):format(term.name), column, errors.rules.list)
    if not term.levels then
        if data.is_text(column) then fail("%s: `%s` is text here, but numbers in the design", WHO, term.name) end
        pieces[#pieces + 1], names[#names + 1] = column, term.name
        return
    end
    local codes, first = array.columns(codes_in(term, column)), term.has_baseline and 2 or 1
    pieces[#pieces + 1] = array.equal(codes, core.fill(first, 1, 1, math.max(#term.levels - first + 1, 0)))
    for code = first, #term.levels do
        names[#names + 1] = term.name .. term.levels[code]
    end
end

---@return nadir.Recipe
local function recipe_for_new_data(design, options)
    if options ~= nil then fail("%s: a design brings its own options; give none with it", WHO) end
    return recipe_of[design]
        or fail("%s: only the very matrix that nd.design returned has terms and levels to lend", WHO)
end

---A design matrix: an intercept, each numeric column, and dummies for all but the first level of text.
---@param columns nadir.Data
---@param terms string[]|nadir.Array or an earlier design, whose terms and levels are kept
---@param options? { intercept?: boolean, factors?: string[] }
---@return nadir.Array
function M.design(columns, terms, options)
    local rows = data.count_rows(WHO, columns)
    local recipe = core.kind(terms) == "matrix" and recipe_for_new_data(terms, options)
        or new_recipe(columns, terms, options)
    local pieces, names = {}, {}
    if recipe.intercept then
        pieces[1], names[1] = array.ones(rows), "intercept"
    end
    for _, term in ipairs(recipe.terms) do
        add_term(term, data.column(columns, term.name), pieces, names)
    end
    local matrix = core.slice(core.join(pieces, WHO), 0, rows, #names)
    matrix.names, recipe_of[matrix], recipe_behind[names] = names, recipe, recipe
    return matrix
end

local ADVICE = "make it with nd.design(new_data, X)"

local function baselines_of(names, baselines)
    local recipe = recipe_behind[names]
    for _, source in ipairs(name_lists.sources(names)) do
        baselines_of(source, baselines)
    end
    for _, term in ipairs(recipe and recipe.terms or {}) do
        baselines[term.name] = term.has_baseline and term.levels[1] or nil
    end
    return baselines
end

---A baseline has no column, so names cannot show that it differs.
local function require_same_baselines(who, new, fitted)
    local expected = baselines_of(fitted.names, {})
    for name, level in pairs(baselines_of(new.names, {})) do
        if (expected[name] or level) ~= level then
            fail(
                "%s: the first level of `%s` is %s in this design, but %s in the fit's; %s",
                who,
                name,
                errors.describe(level),
                errors.describe(expected[name]),
                ADVICE
            )
        end
    end
end

---Where each of `wanted` stands among `names`; nil unless they pair off in only one way.
local function positions_among(names, wanted)
    local position_of, positions = {}, {}
    for j, name in ipairs(names) do
        position_of[name] = j
    end
    for j, name in ipairs(wanted) do
        if not position_of[name] then return nil end
        positions[j], position_of[name] = position_of[name], nil
    end
    return #names == #wanted and positions or nil
end

---A column without a name may stand for any that the other matrix does not name elsewhere.
local function are_in_order(names, wanted)
    local side_of = {}
    for j, name in ipairs(names) do
        if name ~= wanted[j] then
            local side = name_lists.is_placeholder(name) and wanted
                or name_lists.is_placeholder(wanted[j]) and names
            if not (side and side[j]) or (side_of[side[j]] or side) ~= side then return false end
            side_of[side[j]] = side
        end
    end
    return #names == #wanted
end

local function column_names(value) return core.kind(value) == "matrix" and value.names or nil end

---`new` with its columns in the order of `fitted`. Unless both have names, columns go by position.
---@param who string
---@return any
function M.aligned(who, new, fitted)
    local names, wanted = column_names(new), column_names(fitted)
    if not (names and wanted) then return new end
    if recipe_of[new] and recipe_of[new] == recipe_of[fitted] then return new end
    local in_order = are_in_order(names, wanted)
    local positions = in_order
        or positions_among(names, wanted)
        or fail(
            "%s: this design has the columns %s, but the fit's has %s; %s",
            who,
            text.list(names),
            text.list(wanted),
            ADVICE
        )
    require_same_baselines(who, new, fitted)
    if in_order then return new end
    local reordered = array.transpose(array.transpose(new)[positions])
    reordered.names = wanted
    return reordered
end

return M
