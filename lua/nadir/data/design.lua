---Design matrices from tables of columns.
local array = require "nadir.array"
local bases = require "nadir.data.design_bases"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local name_lists = require "nadir.array.names"
local read_terms = require "nadir.data.design_terms"
local text = require "nadir.base.text"

local are_finite, fail = require("nadir.base.numbers").are_finite, errors.fail

local M = {}

local WHO = "nd.design"
local OPTIONS = { intercept = errors.rules.flag, factors = errors.rules.table, reference = errors.rules.table }
-- Each level is a dense column; beyond this many, indexing by codes is the tool.
local MOST_LEVELS = 5000

---@class nadir.Variable
---@field column string its name in the data
---@field label string
---@field levels? (string|number)[] of a factor, with the reference first
---@field has_baseline? boolean in some term, the first level has no dummy
---@field basis? string of a polynomial or spline
---@field learnt? table what that took from the data

---The variables that a term multiplies.
---@alias nadir.Term { variable: nadir.Variable, has_baseline: boolean }[]

---All that a design takes from its first data, and so keeps for new data.
---@class nadir.Recipe
---@field intercept boolean
---@field variables nadir.Variable[]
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

local function levels_of(name, column, reference)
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
    if reference == nil then return levels end
    for code, level in ipairs(levels) do
        if level == reference then
            table.insert(levels, 1, table.remove(levels, code))
            return levels
        end
    end
    return fail("%s: `%s` has no level %s; it has %s", WHO, name, errors.describe(reference), text.list(levels))
end

local function numbers_in(name, column, otherwise)
    errors.check(WHO, ("`%s`"):format(name), column, errors.rules.list)
    if data.is_text(column) then fail("%s: `%s` is text here, but %s", WHO, name, otherwise) end
    return core.as_array(column, ("%s: `%s`"):format(WHO, name))
end

-- What R users may write, and what does that here.
local INSTEAD = {
    ["~"] = "give only the terms after the ~",
    ["^[01]$"] = "an intercept is there by default, and `intercept = false` leaves it out",
    ["%-%s*1$"] = "`intercept = false` leaves out the intercept",
    ["^%("] = "write out the terms without brackets, as in a*c + b*c",
    ["^$"] = "a term is empty",
    ["%^"] = "for powers, write poly(x, 2), or poly(x, 2, raw = true)",
}

---@param mention nadir.Mention
local function column_for(columns, mention)
    if mention.call and not bases[mention.call] then
        local advice = mention.call:find("factor") and "list the column in the option `factors`"
            or "for anything else, add a column to the data"
        fail("%s: cannot read `%s`: the functions are poly, bs and ns; %s", WHO, mention.text, advice)
    end
    for _, pattern in ipairs(rawget(columns, mention.column) == nil and errors.sorted_keys(INSTEAD) or {}) do
        if mention.column:find(pattern) and not pcall(data.column, columns, mention.column) then
            fail("%s: there is no column `%s`; %s", WHO, mention.column, INSTEAD[pattern])
        end
    end
    return data.column(columns, mention.column)
end

---@param mention nadir.Mention
local function learn_basis(mention, column)
    local basis, who, options = bases[mention.call], ("%s: %s"):format(WHO, mention.text), assert(mention.arguments)
    if options[2] ~= nil or options[1] ~= nil and options[basis.positional] then
        fail("%s: only `%s` may go without its name", who, basis.positional)
    end
    options[basis.positional], options[1] = options[1] or options[basis.positional], nil
    options.boundary, options["Boundary.knots"] = options.boundary or options["Boundary.knots"], nil
    local x = core.plain(numbers_in(mention.column, column, mention.call .. " needs numbers"), who)
    require_complete(mention.column, x)
    if #x == 0 or not are_finite(x) then fail("%s: it needs finite values", who) end
    return basis.learn(who, x, errors.check_options(who, options, basis.options))
end

---@param mentions nadir.Mention[]
---@return nadir.Variable[]
local function variables_of(columns, mentions, options)
    local references, is_factor, is_taken, variables = options.reference or {}, {}, {}, {}
    for _, name in ipairs(core.check_list(options.factors or {}, WHO .. ": `factors`")) do
        is_factor[name] = data.column(columns, name)
    end
    for name in pairs(references) do
        if type(name) ~= "string" then fail('%s: `reference` names each column, as in { site = "west" }', WHO) end
        is_factor[name] = data.column(columns, name)
    end
    for k, mention in ipairs(mentions) do
        local name, column = mention.column, column_for(columns, mention)
        local variable = { column = name, label = name, basis = mention.call }
        if mention.call then
            local short = ("%s(%s)"):format(mention.call, name)
            variable.label, variable.learnt =
                is_taken[short] and mention.text or short, learn_basis(mention, column)
            is_taken[short] = true
        elseif data.is_text(column) or is_factor[name] then
            variable.levels = levels_of(name, column, references[name])
        end
        variables[k] = variable
    end
    return variables
end

---Whether one of the terms before number k holds all the variables of that one but `left_out`.
local function has_margin(terms, k, left_out)
    for earlier = 1, #terms[k] > 1 and k - 1 or 0 do
        local listed, holds_all = (" %s "):format(table.concat(terms[earlier], " ")), true
        for _, number in ipairs(terms[k]) do
            holds_all = holds_all and (number == left_out or listed:find((" %d "):format(number), 1, true) ~= nil)
        end
        if holds_all then return true end
    end
    return #terms[k] == 1
end

---R's rule: a factor loses its first level where the rest of its term is in the model already. Without an intercept,
---the first such factor keeps it.
---@return nadir.Recipe
local function new_recipe(columns, texts, options)
    options = errors.check_options(WHO, options, OPTIONS)
    texts = errors.check(WHO, "the terms", type(texts) == "string" and { texts } or texts, errors.rules.table)
    local function is_column(name) return rawget(columns, name) ~= nil end
    local mentions, terms = read_terms(core.check_list(texts, WHO .. ": the terms"), is_column)
    local variables = variables_of(columns, mentions, options)
    local recipe = { intercept = options.intercept ~= false, variables = variables, terms = {} }
    local spans_constant = recipe.intercept
    for k, numbers in ipairs(terms) do
        recipe.terms[k] = {}
        for j, number in ipairs(numbers) do
            local variable, has_baseline = variables[number], false
            if variable.levels and has_margin(terms, k, number) then
                has_baseline, spans_constant = spans_constant, true
            end
            variable.has_baseline = variable.has_baseline or has_baseline
            recipe.terms[k][j] = { variable = variable, has_baseline = has_baseline }
        end
    end
    return recipe
end

---@param variable nadir.Variable
---@return nadir.Array
local function codes_in(variable, column)
    errors.check(WHO, ("`%s`"):format(variable.column), column, errors.rules.list)
    require_complete(variable.column, column)
    local code_of, codes = {}, {}
    for code, level in ipairs(variable.levels) do
        code_of[level] = code
    end
    for row, cell in ipairs(column) do
        codes[row] = code_of[cell]
            or fail(
                "%s: `%s` is %s in row %d, a level that the design has not seen; it has %s",
                WHO,
                variable.column,
                errors.describe(cell),
                row,
                text.list(variable.levels)
            )
    end
    return array.array(codes)
end

---All the columns of a variable, with their labels.
---@param variable nadir.Variable
---@return { values: nadir.Array, label: string }[]
local function columns_of(variable, column)
    local columns, label = {}, variable.label
    if variable.levels then
        local codes = codes_in(variable, column)
        for code, level in ipairs(variable.levels) do
            columns[code] = { values = array.equal(codes, code), label = label .. level }
        end
        return columns
    end
    local x = numbers_in(variable.column, column, "numbers in the design")
    if not variable.basis then return { { values = x, label = label } } end
    for j, values in ipairs(bases[variable.basis].columns(("%s: %s"):format(WHO, label), x, variable.learnt)) do
        columns[j] = { values = values, label = label .. j }
    end
    return columns
end

---Every product of one column from each variable, with the first variable changing fastest.
---@param term nadir.Term
local function products_of(term, columns_by_variable)
    local products
    for _, part in ipairs(term) do
        local all = columns_by_variable[part.variable]
        local own, earlier = table.move(all, part.has_baseline and 2 or 1, #all, 1, {}), products
        if earlier and #earlier * #own > MOST_LEVELS then
            fail("%s: an interaction with `%s` has more than %d columns", WHO, part.variable.label, MOST_LEVELS)
        end
        products = earlier and {} or own
        for _, b in ipairs(earlier and own or {}) do
            for _, a in ipairs(earlier) do
                products[#products + 1] = { values = a.values * b.values, label = a.label .. ":" .. b.label }
            end
        end
    end
    return products
end

---@return nadir.Recipe
local function recipe_for_new_data(design, options)
    if options ~= nil then fail("%s: a design brings its own options; give none with it", WHO) end
    return recipe_of[design]
        or fail("%s: only the very matrix that nd.design returned has terms and levels to lend", WHO)
end

---A design matrix: an intercept, each numeric column, dummies for all but the first level of text, and the
---polynomials, splines and interactions that the terms ask for.
---@param columns nadir.Data
---@param terms string|string[]|nadir.Array or an earlier design, whose terms, levels and knots are kept
---@param options? { intercept?: boolean, factors?: string[], reference?: table<string, string|number> }
---@return nadir.Array
function M.design(columns, terms, options)
    local rows = data.count_rows(WHO, columns)
    local recipe = core.kind(terms) == "matrix" and recipe_for_new_data(terms, options)
        or new_recipe(columns, terms, options)
    local pieces, names = {}, {}
    if recipe.intercept then
        pieces[1], names[1] = array.ones(rows), "intercept"
    end
    local columns_by_variable = {}
    for _, variable in ipairs(recipe.variables) do
        columns_by_variable[variable] = columns_of(variable, data.column(columns, variable.column))
    end
    for _, term in ipairs(recipe.terms) do
        for _, product in ipairs(products_of(term, columns_by_variable)) do
            pieces[#pieces + 1], names[#names + 1] = product.values, product.label
        end
    end
    local matrix = core.slice(core.join(pieces, WHO), 0, rows, #names)
    matrix.names, recipe_of[matrix], recipe_behind[names] = names, recipe, recipe
    return matrix
end

local ADVICE = "make it with nd.design(new_data, X)"

---By their labels.
---@return table<string, nadir.Variable>
local function variables_behind(names, variables)
    local recipe = recipe_behind[names]
    for _, source in ipairs(name_lists.sources(names)) do
        variables_behind(source, variables)
    end
    for _, variable in ipairs(recipe and recipe.variables or {}) do
        variables[variable.label] = variable
    end
    return variables
end

---Whether `b` holds all that `a` does.
local function is_within(a, b)
    if type(a) ~= "table" or type(b) ~= "table" then return a == b end
    for key, value in pairs(a) do
        if not is_within(value, b[key]) then return false end
    end
    return true
end

---Names cannot show that a baseline differs, since it has no column; nor that knots or polynomials do.
local function require_same_meaning(who, new, fitted)
    local expected = variables_behind(fitted.names, {})
    for label, variable in pairs(variables_behind(new.names, {})) do
        local other = expected[label] or variable
        if variable.has_baseline and other.has_baseline and variable.levels[1] ~= other.levels[1] then
            fail(
                "%s: the first level of `%s` is %s in this design, but %s in the fit's; %s",
                who,
                label,
                errors.describe(variable.levels[1]),
                errors.describe(other.levels[1]),
                ADVICE
            )
        elseif not (is_within(variable.learnt, other.learnt) and is_within(other.learnt, variable.learnt)) then
            fail("%s: `%s` was built on other data in this design than in the fit's; %s", who, label, ADVICE)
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
    require_same_meaning(who, new, fitted)
    if in_order then return new end
    local reordered = array.transpose(array.transpose(new)[positions])
    reordered.names = wanted
    return reordered
end

return M
