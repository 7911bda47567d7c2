---Arrays and their functions. Each takes numbers, lists and arrays alike, and is differentiable.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local name_lists = require "nadir.array.names"

local each, kind, is_complex, fail = core.elementwise, core.kind, core.is_complex, errors.fail

---@class nadir.Array
---@field rows integer
---@field columns integer
---@field names? string[] of a design matrix's columns
---@operator add(any): nadir.Array
---@operator sub(any): nadir.Array
---@operator mul(any): nadir.Array
---@operator div(any): nadir.Array
---@operator pow(any): nadir.Array
---@operator unm: nadir.Array
---@operator len: integer
---@field [integer] any
---@field [table] nadir.Array
local Array = core.array_methods

---A number, a list or an array.
---@alias nadir.Numbers any

local M = {
    abs = each.abs,
    acos = each.acos,
    asin = each.asin,
    ceil = each.ceil,
    cos = each.cos,
    cosh = each.cosh,
    equal = each.equal,
    erf = each.erf,
    erfc = each.erfc,
    exp = each.exp,
    expm1 = each.expm1,
    floor = each.floor,
    fmod = each.fmod,
    hypot = each.hypot,
    less = each.less,
    less_equal = each.less_equal,
    lgamma = each.lgamma,
    log10 = each.log10,
    log1p = each.log1p,
    log2 = each.log2,
    not_equal = each.not_equal,
    pow = each.pow,
    sigmoid = each.sigmoid,
    sign = each.sign,
    sin = each.sin,
    sinh = each.sinh,
    softplus = each.softplus,
    sqrt = each.sqrt,
    tan = each.tan,
    tanh = each.tanh,
    sum = core.sum,
    convolve = core.convolve,
    cumsum = core.running_sum,
    logabsdet = core.log_abs_determinant,
    logdet = core.log_determinant,
    which = core.which,
}

local function size_of(array) return array.rows * array.columns end

local function is_number(value) return kind(value) == "number" end

-- These load when first called, which keeps start-up short.
for name, own in pairs { complex = "new", real = "real", imag = "imag", conj = "conj", arg = "arg", angle = "arg" } do
    M[name] = function(...) return require("nadir.array.complex")[own](...) end
end
for _, name in ipairs { "range", "slice", "diff", "order", "sort" } do
    M[name] = function(...) return require("nadir.array.sequences")[name](...) end
end
for name in ("voigt besselj bessely besseli besselk besseli_scaled besselk_scaled"):gmatch("%S+") do
    M[name] = function(...) return require("nadir.array.special")[name](...) end
end
Array.slice = M.slice

---@param values nadir.Numbers a list of numbers, a list of rows, or an array to copy
---@return nadir.Array
function M.array(values)
    if is_complex(values) then return values:copy() end
    if kind(values) == "sparse" then return core.sparse_to_dense(values) end
    local array = core.as_array(values, "nd.array")
    local copy = core.slice(array, 0, array.rows, kind(array) == "matrix" and array.columns or nil)
    if type(array.names) == "table" then copy.names = name_lists.copy(array.names) end
    return copy
end

Array.copy = M.array

---@return number[]|number[][]
function Array:tolist()
    if kind(self) ~= "matrix" then return core.unpack(self, 0, #self) end
    local by_rows, rows = core.transpose(self), {}
    for i = 1, self.rows do
        rows[i] = core.unpack(by_rows, (i - 1) * self.columns, self.columns)
    end
    return rows
end

---@type table<string[], table<string, integer>>
local positions_in = setmetatable({}, { __mode = "k" })

---The index is built again whenever it fails, since the list may have been edited.
local function position_of(name, names)
    local known = positions_in[names] and positions_in[names][name]
    if known and names[known] == name then return known end
    local positions = {}
    for j = #names, 1, -1 do
        positions[names[j]] = j
    end
    positions_in[names] = positions
    return positions[name]
end

---@param j integer|string a position, or one of `names`
---@return nadir.Array
function Array:column(j)
    if type(j) == "string" and self.names then j = position_of(j, self.names) or j end
    if not (errors.rules.size[2](j) and j <= self.columns) then
        fail("%s has no column %s", errors.describe(self), errors.describe(j))
    end
    return core.slice(self, (j - 1) * self.rows, self.rows)
end

core.set_metamethod("__assign", function(...) return require("nadir.array.assign")(...) end)
core.set_metamethod("__pairs", ipairs)
core.set_metamethod("__tostring", function(self) return require("nadir.array.show")(self) end)

---@param rows integer
---@param columns? integer
---@return nadir.Array
function M.zeros(rows, columns) return core.fill(0, 0, rows, columns) end

---@param rows integer
---@param columns? integer
---@return nadir.Array
function M.ones(rows, columns) return core.fill(1, 0, rows, columns) end

---@param size integer
---@return nadir.Array
function M.identity(size) return each.equal(core.fill(1, 1, size, 1), core.fill(1, 1, 1, size)) end

---@param first number
---@param last number
---@param count integer
---@return nadir.Array
function M.linspace(first, last, count)
    errors.check("nd.linspace", "the count", count, errors.rules.size)
    local points = first + each.sub(last, first) * core.fill(0, 1, count) / math.max(count - 1, 1)
    if count > 1 then points[count] = last end
    return points
end

function M.log(x, base, ...)
    if base == nil then return each.log(x) end
    return each.log(further.dropped(x, base, ...))
end

function M.atan(y, x) return each.atan(y, x or 1) end
function M.digamma(x) return each.polygamma(x, 0) end
function M.logit(p) return each.log(p) - each.log1p(each.neg(p)) end
function M.deg(x) return each.mul(x, 180 / math.pi) end
function M.rad(x) return each.mul(x, math.pi / 180) end
function M.greater(a, b) return each.less(b, a) end
function M.greater_equal(a, b) return each.less_equal(b, a) end
function M.isnan(x) return each.not_equal(x, x) end
function M.isfinite(x) return each.less(each.abs(x), math.huge) end

function M.modf(x)
    local fraction = each.fmod(x, 1)
    return each.sub(x, fraction), fraction
end

---`a` where the mask is not 0, and otherwise `b`.
function M.where(mask, a, b)
    if type(mask) ~= "boolean" then return each.where(mask, a, b) end
    if not (is_number(a) and is_number(b)) then
        fail("nd.where: the mask is a Lua boolean, as `array == 0` gives; make one with nd.equal or nd.less")
    end
    return mask and a or b
end

local function fold(operation, first, ...)
    if select("#", ...) == 0 then return first end
    local others = table.pack(...)
    for k = 1, others.n do
        first = operation(first, others[k])
    end
    return first
end

---log(exp(a) + exp(b) + ...) by entry, without overflow.
function M.logaddexp(a, b, ...) return fold(each.logaddexp, each.logaddexp(a, b), ...) end

local function is_reduction(along, ...) return (along == nil or type(along) == "string") and select("#", ...) == 0 end

---With one array, its greatest entry, whole or along "rows" or "columns"; with several values, the greatest by entry.
---@return any
function M.max(first, second, ...)
    if is_reduction(second, ...) then return core.largest(first, second) end
    return fold(each.max, each.max(first, second), ...)
end

---@return any
function M.min(first, second, ...)
    if is_reduction(second, ...) then return -core.largest(each.neg(first), second) end
    return fold(each.min, each.min(first, second), ...)
end

---@param along? "rows"|"columns"
function M.mean(values, along)
    if is_number(values) and along == nil then return values end
    if is_complex(values) then return M.complex(M.mean(values.re, along), M.mean(values.im, along)) end
    values = core.as_array(values, "nd.mean")
    return core.sum(values, along)
        / (along == "rows" and values.columns or along and values.rows or size_of(values))
end

---The sample standard deviation, with n - 1.
---@param along? "rows"|"columns"
function M.sd(values, along)
    values = core.as_array(values, "nd.sd")
    local count = along == "rows" and values.columns or along and values.rows or size_of(values)
    return each.sqrt(core.sum((values - M.mean(values, along)) ^ 2, along) / (count - 1))
end

---log Σ exp, without overflow.
---@param along? "rows"|"columns"
function M.logsumexp(values, along)
    if is_number(values) and along == nil then return values end
    values = core.as_array(values, "nd.logsumexp")
    local shift = each.shift(core.largest(values, along))
    return each.log(core.sum(each.exp(values - shift), along)) + shift
end

---Vector and matrix products, dense or sparse.
function M.dot(a, b)
    if kind(a) == "sparse" then return (kind(b) == "sparse" and core.sparse_product or core.sparse_dot)(a, b) end
    if kind(b) ~= "sparse" then return core.dot(a, b) end
    a = core.as_array(a, "nd.dot")
    if kind(a) == "vector" then return core.sparse_dot(b, a, true) end
    return core.transpose(core.sparse_dot(b, core.transpose(a), true))
end

---A vector becomes a matrix of one row.
function M.transpose(a) return kind(a) == "sparse" and core.sparse_transpose(a) or core.transpose(a) end

---@return nadir.Array x with A x = b
function M.linear_solve(A, b)
    if is_complex(A) or is_complex(b) then return require("nadir.array.complex").solve(M.linear_solve, A, b) end
    local is_sparse = kind(A) == "sparse"
    local x = (is_sparse and core.sparse_solve or core.solve)(A, b)
    -- To a solver, NaN only means a shorter step.
    if core.in_solve() then return x end
    local entries = is_sparse and select(3, core.sparse_triples(A)) or A
    if M.sum(M.isnan(x)) > 0 and M.sum(M.isnan(b)) <= 0 and M.sum(M.isnan(entries)) <= 0 then
        fail("nd.linear_solve: the matrix is singular to working precision")
    end
    return x
end

---Entry i is A[i][columns[i]].
---@return nadir.Array
function M.pick(A, columns)
    A, columns = core.as_array(A, "nd.pick"), is_number(columns) and columns or core.as_array(columns, "nd.pick")
    if core.varies(columns) then columns = core.plain(columns, "nd.pick") end
    if kind(A) ~= "matrix" or kind(columns) ~= "vector" or #columns ~= A.rows then
        fail(
            "nd.pick: expected a matrix and one column number for each row, but got %s and %s",
            errors.describe(A),
            errors.describe(columns)
        )
    end
    local chosen = each.equal(core.slice(columns, 0, A.rows, 1), core.fill(1, 1, 1, A.columns))
    if core.sum(chosen) < A.rows then
        local row = core.which(1 - core.sum(chosen, "rows"))[1]
        fail(
            "nd.pick: row %d asks for column %s, but they go from 1 to %d",
            row,
            errors.describe(columns[row]),
            A.columns
        )
    end
    return core.sum(each.where(chosen, A, 0), "rows")
end

---Entry g is the sum of the values, or of the rows, whose group is g.
---@param groups nadir.Numbers whole numbers from 1
---@param count? integer of groups; by default the greatest number
---@return nadir.Array
function M.group_sum(values, groups, count)
    local greatest = count or core.largest(core.plain(groups, "nd.group_sum"))
    return core.group_sum(values, groups, count or greatest >= 1 and greatest < 2 ^ 31 and greatest // 1 or 1)
end

---A matrix from columns and matrices side by side. A number is repeated down its column.
---@return nadir.Array
function M.columns(...)
    local pieces, rows, width = table.pack(...), nil, 0
    for k = 1, pieces.n do
        if not is_number(pieces[k]) then
            pieces[k] = core.as_array(pieces[k], ("nd.columns: argument %d"):format(k))
            rows = rows or pieces[k].rows
            if pieces[k].rows ~= rows then
                fail("nd.columns: argument %d has %d rows, not %d", k, pieces[k].rows, rows)
            end
        end
    end
    if not rows then fail("nd.columns: at least one argument must be a list or array") end
    for k, piece in ipairs(pieces) do
        pieces[k] = is_number(piece) and core.fill(1, 0, rows) * piece or piece
        width = width + pieces[k].columns
    end
    local matrix, names = core.slice(core.join(pieces, "nd.columns"), 0, rows, width), name_lists.joined(pieces)
    if names then matrix.names = names end
    return matrix
end

---Numbers, lists and arrays end to end, as one vector.
---@return nadir.Array
function M.concat(...)
    if further.count(...) > 0 then
        fail("nd.concat: the last arguments are all the results of one call, such as nd.standardize(x); \z
            put that call in parentheses to keep only the first, or join them in two steps to keep all")
    end
    local pieces = table.pack(...)
    for k = 1, pieces.n do
        if is_complex(pieces[k]) then return require("nadir.array.complex").join(pieces, "nd.concat") end
    end
    return core.join(pieces, "nd.concat")
end

---The same entries, read and written down the columns, as a matrix; or without `columns` as a vector.
---@return nadir.Array
function M.reshape(values, rows, columns)
    values = core.as_array(values, "nd.reshape")
    errors.check("nd.reshape", "the number of columns", columns or 1, errors.rules.count)
    if
        errors.check("nd.reshape", "the number of rows", rows, errors.rules.count) * (columns or 1)
        ~= size_of(values)
    then
        fail("nd.reshape: %s does not fill %d by %s", errors.describe(values), rows, tostring(columns or 1))
    end
    return core.slice(values, 0, rows, columns)
end

---A matrix's diagonal, or the matrix with a given one.
---@return nadir.Array
function M.diag(values)
    values = core.as_array(values, "nd.diag")
    local rows = values.rows
    if kind(values) == "vector" then return each.where(M.identity(rows), core.slice(values, 0, rows, 1), 0) end
    return core.slice(values, 0, size_of(values))[core.fill(1, rows + 1, math.min(rows, values.columns))]
end

---A sparse matrix: from a dense one, or from the rows, columns and values of its entries, where repeats add up.
---@param row_count? integer
---@param column_count? integer
function M.sparse(rows, columns, values, row_count, column_count)
    if columns ~= nil then
        return core.sparse(
            rows,
            columns,
            values,
            row_count or core.largest(rows),
            column_count or core.largest(columns)
        )
    end
    local dense = core.plain(rows, "nd.sparse")
    if kind(dense) ~= "matrix" then fail("nd.sparse: expected a matrix, or lists of rows, columns and values") end
    local flat = core.slice(dense, 0, size_of(dense))
    local at = core.which(flat) - 1
    return core.sparse(at % dense.rows + 1, at // dense.rows + 1, flat[at + 1], dense.rows, dense.columns)
end

-- These have optional arguments, for which further results would pass.
for _, name in ipairs { "atan", "columns", "group_sum", "logaddexp", "logsumexp", "max", "mean", "min", "sd" } do
    local plain = M[name]
    M[name] = function(...) return plain(further.dropped(...)) end
end

return M
