---Orthogonal polynomials and splines, with the columns of R's poly, bs and ns.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local fail, rules = errors.fail, errors.rules

local MOST_DEGREE, MOST_DF = 50, 1000

local function up_to(most)
    return { ("a whole number from 1 to %d"):format(most), function(n) return rules.size[2](n) and n <= most end }
end

local KNOTS = { "a list of numbers", function(value) return type(value) == "table" or type(value) == "number" end }
local BOUNDARY = {
    "two rising numbers",
    function(ends)
        return type(ends) == "table" and #ends == 2 and ends[1] < ends[2] and ends[2] - ends[1] < math.huge
    end,
}

---@class nadir.Basis
---@field positional string the option that may go without its name
---@field options table<string, nadir.Rule>
---@field learn? fun(who: string, x: nadir.Array, options: table): table what new data will need
---@field columns? fun(who: string, x: nadir.Array, learnt: table): nadir.Array[]

---@type table<string, nadir.Basis>
local bases = {}

bases.poly = { positional = "degree", options = { degree = up_to(MOST_DEGREE), raw = rules.flag } }

local function length_of(vector)
    local greatest = array.max(array.abs(vector))
    return greatest * array.sqrt(array.sum((vector / greatest) ^ 2))
end

---Forsythe's recurrence: p(k + 1) norms[k + 1] = (x - centres[k]) p(k) - norms[k] p(k - 1), about the mean.
function bases.poly.learn(who, x, options)
    local degree = options.degree or 1
    if options.raw then return { degree = degree } end
    local distinct = array.sum(array.less(0, array.diff(array.sort(x)))) + 1
    if distinct <= degree then
        fail("%s: that degree needs %d distinct values, but there are %d", who, degree + 1, distinct)
    end
    local learnt = { degree = degree, mean = array.mean(x), centres = {}, norms = { math.sqrt(#x) } }
    local before, p = array.zeros(#x), array.ones(#x) / learnt.norms[1]
    x = x - learnt.mean
    for k = 1, degree do
        learnt.centres[k] = array.sum(x * p ^ 2)
        local higher = (x - learnt.centres[k]) * p - learnt.norms[k] * before
        learnt.norms[k + 1] = length_of(higher)
        before, p = p, higher / learnt.norms[k + 1]
    end
    return learnt
end

function bases.poly.columns(_, x, learnt)
    local columns, norms = {}, learnt.norms
    local before, p = 0, norms and 1 / norms[1]
    for k = 1, learnt.degree do
        columns[k] = norms and ((x - learnt.mean - learnt.centres[k]) * p - norms[k] * before) / norms[k + 1]
            or x ^ k
        before, p = p, columns[k]
    end
    return columns
end

---@param without_knots integer the columns that there are with no inner knot
---@return number[] knots with each end repeated degree + 1 times
local function place_knots(who, x, options, degree, without_knots)
    local low, high = table.unpack(options.boundary or { array.min(x), array.max(x) })
    if not (low < high) then fail("%s: a spline needs at least two distinct values", who) end
    if options.df and options.knots then fail("%s: give `df` or `knots`, not both", who) end
    local count = (options.df or without_knots) - without_knots
    if count < 0 then fail("%s: `df` must be at least %d", who, without_knots) end
    local inner = array.sort(array.concat(options.knots or {}))
    if count > 0 then
        local inside = x[core.which(array.less_equal(low, x) * array.less_equal(x, high))]
        inner = data.quantile(inside, array.range(count) / (count + 1))
    end
    if #inner > 0 and not (low < inner[1] and inner[#inner] < high) then
        local advice = options.knots and "" or "; many values are tied there, so lower `df` or give `knots`"
        fail("%s: the knots must lie between %s and %s%s", who, text.number(low), text.number(high), advice)
    end
    return array.concat(low * array.ones(degree + 1), inner, high * array.ones(degree + 1)):tolist()
end

---The B-splines at x, or a derivative of theirs, by the recurrence of Cox and de Boor. The outer pieces go on for ever.
local function b_splines(x, knots, degree, derivative)
    local splines, last = {}, #knots - degree - 1
    for j = 1, #knots - 1 do
        local from, to = j == degree + 1 and -math.huge or knots[j], j == last and math.huge or knots[j + 1]
        splines[j] = knots[j] < knots[j + 1] and array.less_equal(from, x) * array.less(x, to) or 0
    end
    for k = 1, degree do
        local is_derived = k > degree - derivative
        for j = 1, #knots - k - 1 do
            local rise, fall = knots[j + k] - knots[j], knots[j + k + 1] - knots[j + 1]
            splines[j] = (rise > 0 and (is_derived and k or x - knots[j]) / rise * splines[j] or 0)
                + (fall > 0 and (is_derived and -k or knots[j + k + 1] - x) / fall * splines[j + 1] or 0)
        end
    end
    return table.move(splines, 1, last, 1, {})
end

local function from_first(learnt, splines) return table.move(splines, learnt.intercept and 1 or 2, #splines, 1, {}) end

bases.bs = {
    positional = "df",
    options = {
        df = up_to(MOST_DF),
        knots = KNOTS,
        degree = up_to(MOST_DEGREE),
        boundary = BOUNDARY,
        intercept = rules.flag,
    },
}

function bases.bs.learn(who, x, options)
    local degree = math.tointeger(options.degree or 3)
    local knots = place_knots(who, x, options, degree, degree + (options.intercept and 1 or 0))
    return { knots = knots, degree = degree, intercept = options.intercept or false }
end

function bases.bs.columns(who, x, learnt)
    local low, high = learnt.knots[1], learnt.knots[#learnt.knots]
    if not core.in_solve() and array.sum(array.less(x, low) + array.less(high, x)) > 0 then
        local message =
            "%s: some values lie outside %s to %s, where the outer polynomials go on; ns goes on straight"
        errors.warn(message:format(who, text.number(low), text.number(high)))
    end
    return from_first(learnt, b_splines(x, learnt.knots, learnt.degree, 0))
end

bases.ns = {
    positional = "df",
    options = { df = up_to(MOST_DF), knots = KNOTS, boundary = BOUNDARY, intercept = rules.flag },
}

local function reflected(rows, normal, k)
    return rows - array.columns(array.dot(rows, normal)) * array.transpose(normal / normal[k])
end

---Two Householder reflections turn the cubic splines so that all but the first two have no curvature at the ends.
function bases.ns.learn(who, x, options)
    local knots = place_knots(who, x, options, 3, options.intercept and 2 or 1)
    local learnt = { knots = knots, intercept = options.intercept or false, normals = {} }
    local ends = array.array { knots[1], knots[#knots] }
    local curvatures = array.columns(table.unpack(from_first(learnt, b_splines(ends, knots, 3, 2))))
    for k = 1, 2 do
        local normal = curvatures[k]:copy()
        normal[array.range(k - 1)] = 0
        normal = normal / (normal[k] < 0 and -length_of(normal) or length_of(normal))
        normal[k] = normal[k] + 1
        learnt.normals[k], curvatures = normal:tolist(), reflected(curvatures, normal, k)
    end
    return learnt
end

function bases.ns.columns(_, x, learnt)
    local knots = learnt.knots
    local inside = array.min(array.max(x, knots[1]), knots[#knots])
    local splines = b_splines(inside, knots, 3, 0)
    for j, slope in ipairs(b_splines(inside, knots, 3, 1)) do
        splines[j] = splines[j] + slope * (x - inside)
    end
    local matrix, columns = array.columns(table.unpack(from_first(learnt, splines))), {}
    for k, normal in ipairs(learnt.normals) do
        matrix = reflected(matrix, array.array(normal), k)
    end
    for j = 3, matrix.columns do
        columns[j - 2] = matrix:column(j)
    end
    return columns
end

return bases
