---Complex numbers and arrays: pairs of real ones with one shape, so that all which records or derives those serves.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local text = require "nadir.base.text"

local each, kind, fail = core.elementwise, core.kind, errors.fail
local times = each.times

-- Repeated squaring is exact on small whole numbers and smooth at 0. Past this it is no more accurate than exp and log.
local MOST_SQUARED_POWER = 100

---@class nadir.Complex
---@field re any a number or an array
---@field im any of the same shape
local Complex = {}
local methods = {}

local M = {}

---@return boolean
function M.is(value) return getmetatable(value) == Complex end

local is = M.is

---From parts of one shape that nobody else holds.
local function pair(re, im) return setmetatable({ re = re, im = im }, Complex) end

---The copy shares its memory until one of the two is written.
local function own(part)
    local its_kind = kind(part)
    if its_kind == "number" then return part end
    return core.slice(part, 0, part.rows, its_kind == "matrix" and part.columns or nil)
end

local function has_shape_of(a, b)
    return kind(a) == kind(b) and (kind(a) == "number" or a.rows == b.rows and a.columns == b.columns)
end

local function ones_like(array) return core.fill(1, 0, array.rows, kind(array) == "matrix" and array.columns or nil) end

---`part`, repeated to the shape of `like`.
local function spread(part, like) return has_shape_of(part, like) and own(part) or part * ones_like(like) end

local function real_operand(value, who) return kind(value) == "number" and value or core.as_array(value, who) end

---The real and imaginary parts. A real value has no second.
local function parts(value, who)
    if is(value) then return value.re, value.im end
    return real_operand(value, who), nil
end

local function zeros_like(value) return kind(value) == "number" and 0.0 or 0 * ones_like(value) end

local function promoted(value, who)
    local re, im = parts(value, who)
    return re, im or zeros_like(re)
end

function M.real(z) return own((parts(z, "nd.real"))) end
function M.imag(z) return own((select(2, promoted(z, "nd.imag")))) end
function M.conj(z) return is(z) and pair(own(z.re), -z.im) or own(real_operand(z, "nd.conj")) end

---The phase, from -π to π.
function M.arg(z)
    local re, im = parts(z, "nd.arg")
    return each.atan(im or 0, re)
end

---The operations, by their names in `core`. At least one operand is complex.
local apply = { abs = function(z) return each.hypot(z.re, z.im) end }

function apply.add(z, w)
    local a, b = parts(z, "addition")
    local c, d = parts(w, "addition")
    local re = a + c
    return pair(re, b and d and b + d or spread(b or d, re))
end

-- 0 - d is +0 at d = 0, so a real number that is negated stays on the upper side of the cuts.
function apply.sub(z, w)
    local a, b = parts(z, "subtraction")
    local c, d = parts(w, "subtraction")
    local re = a - c
    return pair(re, b and d and b - d or spread(b or (0 - d), re))
end

function apply.neg(z) return pair(-z.re, 0 - z.im) end

function apply.mul(z, w)
    local a, b = parts(z, "multiplication")
    local c, d = parts(w, "multiplication")
    if b and d then return pair(a * c - b * d, a * d + b * c) end
    return pair(a * c, b and b * c or a * d)
end

function apply.div(z, w)
    local a, b = parts(z, "division")
    local c, d = parts(w, "division")
    if not d then return pair(a / c, b / c) end
    local above, below = each.scale(a, b or 0), each.scale(c, d)
    a, b, c, d = a * above, b and b * above, c * below, d * below
    local norm = c * c + d * d
    local re, im = b and a * c + b * d or a * c, (b and b * c or 0) - a * d
    -- The ratio of the scales may be out of range where the quotient is not, but its root never is.
    local root = each.sqrt(below) / each.sqrt(above)
    return pair(re / norm * root * root, im / norm * root * root)
end

local function polar(modulus, phase) return pair(times(modulus, each.cos(phase)), times(modulus, each.sin(phase))) end

function apply.exp(z) return polar(each.exp(z.re), z.im) end
function apply.log(z) return pair(each.log_re(z.re, z.im), each.atan(z.im, z.re)) end
function apply.log2(z) return apply.log(z) / math.log(2) end
function apply.log10(z) return apply.log(z) / math.log(10) end
function apply.sqrt(z) return pair(each.sqrt_re(z.re, z.im), each.sqrt_im(z.re, z.im)) end

function apply.expm1(z)
    local re = each.expm1(z.re) * each.cos(z.im) - 2 * each.sin(z.im / 2) ^ 2
    return pair(re, times(each.exp(z.re), each.sin(z.im)))
end

local function whole_power(z, n)
    if n == 1 then return z end
    local half = whole_power(z, n // 2)
    return n % 2 == 0 and half * half or half * half * z
end

function apply.pow(z, w)
    if w == 0.5 then return apply.sqrt(z) end
    if type(w) == "number" and w % 1 == 0 and math.abs(w) <= MOST_SQUARED_POWER then
        if w == 0 then return pair(zeros_like(z.re) + 1, zeros_like(z.re)) end
        return whole_power(w < 0 and 1 / z or z:copy(), math.abs(w))
    end
    local a, b = promoted(z, "a power")
    local c, d = parts(w, "a power")
    local modulus, phase = each.hypot(a, b), each.atan(b, a)
    if not d then return polar(modulus ^ c, c * phase) end
    local log_modulus = each.log_re(a, b)
    return polar(each.exp(times(c, log_modulus) - d * phase), c * phase + times(d, log_modulus))
end

function apply.sinh(z) return pair(times(each.sinh(z.re), each.cos(z.im)), times(each.cosh(z.re), each.sin(z.im))) end
function apply.cosh(z) return pair(times(each.cosh(z.re), each.cos(z.im)), times(each.sinh(z.re), each.sin(z.im))) end
function apply.tanh(z) return pair(each.tanh_re(z.re, z.im), each.tanh_im(z.re, z.im)) end
function apply.sin(z) return pair(times(each.sin(z.re), each.cosh(z.im)), times(each.cos(z.re), each.sinh(z.im))) end
function apply.cos(z) return pair(times(each.cos(z.re), each.cosh(z.im)), times(-each.sin(z.re), each.sinh(z.im))) end
function apply.tan(z) return pair(each.tanh_im(z.im, z.re), each.tanh_re(z.im, z.re)) end

function apply.where(mask, z, w)
    mask = real_operand(mask, "nd.where")
    local a, b = promoted(z, "nd.where")
    local c, d = promoted(w, "nd.where")
    return pair(each.where(mask, a, c), each.where(mask, b, d))
end

function apply.not_equal(z, w)
    local a, b = promoted(z, "nd.not_equal")
    local c, d = promoted(w, "nd.not_equal")
    return each.max(each.not_equal(a, c), each.not_equal(b, d))
end

function apply.equal(z, w) return 1 - apply.not_equal(z, w) end

for _, name in ipairs { "sum", "running_sum", "transpose" } do
    apply[name] = function(z, along) return pair(core[name](z.re, along), core[name](z.im, along)) end
end

-- These are linear in each side, and conjugate neither.
for _, name in ipairs { "dot", "convolve" } do
    local product, who = core[name], "nd." .. name
    apply[name] = function(z, w)
        local a, b = parts(z, who)
        local c, d = parts(w, who)
        if b and d then return pair(product(a, c) - product(b, d), product(a, d) + product(b, c)) end
        return pair(product(a, c), b and product(b, c) or product(a, d))
    end
end

---`core` hands over every operation that meets a complex operand.
function Complex.__apply(name, ...)
    if not apply[name] then fail("%s is not defined for complex numbers; take their re, im or nd.abs", name) end
    return apply[name](...)
end

for _, name in ipairs { "add", "sub", "mul", "div", "pow" } do
    Complex["__" .. name] = apply[name]
end
Complex.__unm = apply.neg

function Complex.__mod() Complex.__apply "%" end
function Complex.__idiv() Complex.__apply "//" end
function Complex.__lt() fail("complex numbers have no order; compare their re, im or nd.abs") end
Complex.__le = Complex.__lt

---As with real ones, numbers are equal by value and arrays by identity.
function Complex.__eq(z, w) return is(z) and is(w) and z.re == w.re and z.im == w.im end

---Whether a value is complex, or a list with such a value at any depth.
---@return boolean
function M.is_within(value)
    if is(value) or type(value) ~= "table" then return is(value) end
    for _, item in ipairs(value) do
        if M.is_within(item) then return true end
    end
    return false
end

---Lists with the real parts and with the imaginary parts of a list's items.
local function split(list, who)
    local re, im = {}, {}
    for k, item in ipairs(core.check_list(list, who)) do
        if type(item) == "table" and not is(item) then
            re[k], im[k] = split(item, who)
        else
            re[k], im[k] = promoted(item, who)
        end
    end
    return re, im
end

---Complex and real pieces, end to end.
---@return any
function M.join(pieces, who)
    local re, im = split(pieces, who)
    return pair(core.join(re, who), core.join(im, who))
end

local function as_complex(value)
    if is(value) then return value:copy() end
    local re, im = split(value, "nd.complex")
    return pair(core.as_array(re, "nd.complex"), core.as_array(im, "nd.complex"))
end

---re + i im. A number is repeated beside an array.
---@param re any a number, list or array, which may itself be complex
---@param im? any 0 by default
---@return nadir.Complex
function M.new(re, im)
    if M.is_within(im) then return M.new(re) + as_complex(im) * pair(0.0, 1.0) end
    if M.is_within(re) then return im == nil and as_complex(re) or as_complex(re) + M.new(0, im) end
    re, im = real_operand(re, "nd.complex"), real_operand(im == nil and 0 or im, "nd.complex")
    re, im = math.type(re) and re * 1.0 or re, math.type(im) and im * 1.0 or im
    if kind(re) ~= "number" and kind(im) ~= "number" and not has_shape_of(re, im) then
        fail("nd.complex: the real part is %s, but the imaginary part %s", errors.describe(re), errors.describe(im))
    end
    local shape = kind(re) == "number" and im or re
    return pair(spread(re, shape), spread(im, shape))
end

---x with A x = b, from the real system of twice the size.
---@param solve function for real systems
---@return any
function M.solve(solve, A, b)
    local who = "nd.linear_solve"
    local re, im = promoted(b, who)
    if not is(A) then return pair(solve(A, re), solve(A, im)) end
    local n = A.rows
    if kind(A.re) ~= "matrix" or A.columns ~= n or kind(re) == "number" or re.rows ~= n then
        fail("%s: cannot solve %s for %s", who, errors.describe(A.re), errors.describe(re))
    end
    local function stacked(top, bottom)
        local turned = core.join({ core.transpose(top), core.transpose(bottom) }, who)
        return core.transpose(core.slice(turned, 0, top.columns, 2 * n))
    end
    local whole = core.slice(core.join({ stacked(A.re, A.im), stacked(-A.im, A.re) }, who), 0, 2 * n, 2 * n)
    local x = solve(whole, kind(re) == "vector" and core.join({ re, im }, who) or stacked(re, im))
    return pair(x[core.fill(1, 1, n)], x[core.fill(n + 1, 1, n)])
end

local function check_array(z)
    if kind(z.re) == "number" then fail("a single complex number has no entries; its parts are re and im") end
end

function Complex.__len(z)
    check_array(z)
    return #z.re
end

local OTHER_SPELLINGS = { real = "re", imag = "im" }

function Complex.__index(z, key)
    if type(key) == "string" then
        if OTHER_SPELLINGS[key] then fail("a complex value has no `%s`; write `%s`", key, OTHER_SPELLINGS[key]) end
        return (key == "rows" or key == "columns") and kind(z.re) ~= "number" and z.re[key] or methods[key]
    end
    check_array(z)
    local re = z.re[key]
    return re and pair(re, z.im[key])
end

function Complex.__newindex(z, key, value)
    if type(key) == "string" then fail("a complex value has no field `%s` to set", key) end
    check_array(z)
    z.re[key], z.im[key] = promoted(M.is_within(value) and as_complex(value) or value, "assignment")
end

function methods.copy(z) return pair(own(z.re), own(z.im)) end
function methods.column(z, j) return pair(z.re:column(j), z.im:column(j)) end

function methods.slice(z, ...) return pair(z.re:slice(...), z.im:slice(...)) end

function methods.tolist(z)
    local list = {}
    for i = 1, #z do
        list[i] = kind(z.re) == "matrix" and z[i]:tolist() or z[i]
    end
    return list
end

local function show_number(z)
    local im = text.number(core.peek(z.im))
    return ("%s%s%si"):format(text.number(core.peek(z.re)), im:find("^%-") and "" or "+", im)
end

function Complex.__tostring(z)
    return kind(z.re) == "number" and show_number(z) or require("nadir.array.show")(z, show_number)
end

function Complex.__concat(a, b) return (is(a) and tostring(a) or a) .. (is(b) and tostring(b) or b) end

return M
