---Checks supplied derivatives against differences. An entry is accused only when it is off by far more than the
---differences' own error, and is not a slope on either side of a kink.
local array = require "nadir.array"
local classes = require "nadir.base.classes"
local core = require "nadir.core"
local derivatives = require "nadir.model.derivatives"
local errors = require "nadir.base.errors"
local kinds = require "nadir.model.kinds"
local numbers = require "nadir.base.numbers"
local random = require "nadir.array.random"
local tasks = require "nadir.model.task"
local text = require "nadir.base.text"

local M = {}

-- An entry counts as at least this share of the largest, which sets the rounding of all.
local LEAST_SHARE = 1e-3
-- Two numbers fit a pattern, such as a swap, within this share.
local SAME_IN_PATTERN = 1e-4
-- A solver also checks this share of the parameters' sizes away, since zeros hide faults; 0 has the second size.
local NEARBY, SIZE_OF_ZERO = 0.01, 0.1
-- An entry is wrong beyond this share of its size, plus this many times the error of the difference.
local TOLERANCE, SAFETY = 1e-5, 30
-- Parameters that are checked one by one, by nd.check_gradient and by a solver; beyond that, in random directions.
local ONE_BY_ONE, ONE_BY_ONE_IN_SOLVER, PROBES = 200, 20, 3
local MOST_NAMED, MOST_ROWS = 20, 100

---@class nadir.Comparison
---@field name string
---@field position integer
---@field supplied number
---@field numeric number
---@field error number of the numeric slope
---@field ok boolean

---@class nadir.Checker
---@field layout nadir.Layout
---@field f fun(theta: nadir.Array): number
---@field slope nadir.Array the supplied gradient
---@field theta nadir.Array
---@field size nadir.Array
---@field lower nadir.Array
---@field upper nadir.Array
local Checker = {}
Checker.__index = Checker

local function new_checker(layout, f, slope, theta)
    local lower, upper = layout:box_around(theta)
    -- Halfway to the edge of an open domain is as far as any step goes.
    lower = array.where(array.equal(lower, layout.lower or -math.huge), lower, (lower + theta) / 2)
    upper = array.where(array.equal(upper, layout.upper or math.huge), upper, (upper + theta) / 2)
    local size = array.where(theta, array.abs(theta), array.where(layout.start, array.abs(layout.start), 1))
    return setmetatable(
        { layout = layout, f = f, slope = slope, theta = theta, size = size, lower = lower, upper = upper },
        Checker
    )
end

---Keeps each simplex summing to 1.
function Checker:tangent(direction)
    for _, leaf in ipairs(self.layout.leaves) do
        local total = leaf.domain == "simplex" and array.sum(core.slice(direction, leaf.offset, leaf.count)) or 0
        for i = leaf.offset + 1, total ~= 0 and leaf.offset + leaf.count or 0 do
            direction[i] = direction[i] - total * self.theta[i]
        end
    end
    return direction
end

---The function on a line through the point, of a variable that is `origin` there; and that variable's range.
function Checker:line(direction, origin)
    local to_lower, to_upper = (self.lower - self.theta) / direction, (self.upper - self.theta) / direction
    local low = array.max(array.where(direction, array.min(to_lower, to_upper), -math.huge))
    local high = array.min(array.where(direction, array.max(to_lower, to_upper), math.huge))
    local function f(u)
        local at = self.theta + (u[1] - origin) * direction
        return self.f(array.min(array.max(at, self.lower), self.upper))
    end
    return f, origin + low, origin + high
end

local function difference(f, origin, low, high)
    local session <close> =
        core.session { f = f, start = { origin }, blocks = { "free", 1 }, lower = { low }, upper = { high } }
    local uncertainty = session:gradient()
    return select(3, session:state())[1], uncertainty and uncertainty[1] or math.huge
end

---Differences can step right over a narrow feature. On steps just long enough to show the supplied slope above the
---noise, the function may side with that instead.
local function holds_on_short_steps(f, origin, low, high, supplied, numeric)
    local session <close> =
        core.session { f = f, start = { origin }, blocks = { "free", 1 }, lower = { low }, upper = { high } }
    session:value()
    local noise, gap = session:noise(), math.abs(supplied - numeric)
    for power = 1.5, 6, 1.5 do
        local step = 10 ^ power * noise / math.abs(supplied)
        local ahead, behind = math.min(origin + step, high), math.max(origin - step, low)
        local slope = step < math.huge and (f { ahead } - f { behind }) / (ahead - behind) or numeric
        if gap * step > 16 * noise and math.abs(slope - supplied) < gap / 4 then return true end
    end
    return false
end

---@return nadir.Comparison
function Checker:compare(direction, origin)
    local f, low, high = self:line(direction, origin)
    local terms = core.elementwise.times(self.slope, direction)
    local supplied, numeric, uncertainty = array.sum(terms), difference(f, origin, low, high)
    local margin = TOLERANCE
        * math.min(math.sqrt(array.sum(terms ^ 2)), math.abs(numeric) + LEAST_SHARE * array.max(array.abs(terms)))
    local function within(slope, its_error, side)
        return not (side * (supplied - slope) > margin + SAFETY * its_error)
    end
    local ok = low == high
        or numeric ~= numeric
        or supplied == supplied and within(numeric, uncertainty, 1) and within(numeric, uncertainty, -1)
    if not ok and supplied == supplied then
        local left, left_error = difference(f, origin, low, origin)
        local right, right_error = difference(f, origin, origin, high)
        if low == origin then
            left, left_error = right, right_error
        end
        if high == origin then
            right, right_error = left, left_error
        end
        ok = (within(left, left_error, 1) or within(right, right_error, 1))
                and (within(left, left_error, -1) or within(right, right_error, -1))
            or math.abs(supplied) == math.huge and (low == origin or high == origin)
            or holds_on_short_steps(f, origin, low, high, supplied, numeric)
    end
    return { supplied = supplied, numeric = numeric, error = uncertainty, ok = ok }
end

function Checker:axis(i)
    local direction = array.zeros(#self.theta)
    direction[i] = 1
    return self:tangent(direction)
end

---@return nadir.Comparison
function Checker:component(i)
    local comparison = self:compare(self:axis(i), self.theta[i])
    comparison.name, comparison.position = self.layout:name(i), i
    return comparison
end

---Whether the gradient is right along a random direction among the parameters `first` to `last`.
function Checker:probe(first, last, seed)
    local n, rng = #self.theta, random.rng(seed)
    local positions, signs = core.fill(1, 1, n), array.sign(rng:uniform(n, -1, 1))
    signs = array.where(
        array.equal(self.theta, self.lower),
        1,
        array.where(array.equal(self.theta, self.upper), -1, signs)
    )
    local chosen = array.less_equal(first, positions)
        * array.less_equal(positions, last)
        * array.less(self.lower, self.upper)
    return array.sum(chosen) == 0
        or self:compare(self:tangent(chosen * signs * self.size * rng:uniform(n, 0.5, 1)), 1).ok
end

function Checker:bisect(first, last, found)
    if first == last then
        local comparison = self:component(first)
        if not comparison.ok then found[#found + 1] = comparison end
    elseif #found < MOST_NAMED and not self:probe(first, last, first + last) then
        self:bisect(first, (first + last) // 2, found)
        if #found < MOST_NAMED then self:bisect((first + last) // 2 + 1, last, found) end
    end
end

---Every component; or with many, the wrong ones that random directions lead to.
---@return nadir.Comparison[]
function Checker:components(one_by_one, probes)
    local n, found = #self.theta, {}
    for i = 1, n <= one_by_one and n or 0 do
        found[i] = self:component(i)
    end
    for seed = 1, n > one_by_one and probes or 0 do
        if #found == 0 and not self:probe(1, n, -seed) then
            self:bisect(1, (n + 1) // 2, found)
            if n > 1 then self:bisect((n + 1) // 2 + 1, n, found) end
        end
    end
    return found
end

---The errors of forward and central differences in one component, as the step shrinks.
function Checker:sweep(comparison)
    local origin = self.theta[comparison.position]
    local f, low, high = self:line(self:axis(comparison.position), origin)
    local exact, rows = comparison.ok and comparison.supplied or comparison.numeric, { name = comparison.name }
    for power = 2, 30 do
        local step = self.size[comparison.position] * 10 ^ (-power / 2)
        local side = origin + step <= high and 1 or -1
        if origin + side * step >= low then
            local ahead, scale = f { origin + side * step }, math.abs(exact) > 0 and math.abs(exact) or 1
            local central = side > 0 and origin - step >= low and (ahead - f { origin - step }) / (2 * step)
                or 0 / 0
            rows[#rows + 1] = {
                step = step,
                forward = math.abs((ahead - f { origin }) / (side * step) - exact) / scale,
                central = math.abs(central - exact) / scale,
            }
        end
    end
    return rows
end

local function close(a, b) return math.abs(a - b) <= SAME_IN_PATTERN * math.abs(b) end

---What the wrong entries have in common.
---@param wrong nadir.Comparison[]
---@return string|nil pattern
---@return string
local function recognise(wrong)
    local names, factor, scaled = {}, wrong[1].supplied / wrong[1].numeric, true
    for k, entry in ipairs(wrong) do
        names[k], scaled = entry.name, scaled and close(entry.supplied / entry.numeric, factor)
    end
    local listed = text.list(names)
    if scaled and close(factor, -1) then return "sign", ("the sign of %s is flipped"):format(listed) end
    for k, first in ipairs(wrong) do
        for _, second in ipairs { table.unpack(wrong, k + 1, math.min(#wrong, MOST_NAMED)) } do
            if close(first.supplied, second.numeric) and close(second.supplied, first.numeric) then
                return "swap",
                    ("%s and %s are swapped%s"):format(
                        first.name,
                        second.name,
                        #wrong > 2 and ("; in all, %s are wrong"):format(listed) or ""
                    )
            end
        end
    end
    local simple = factor ~= 0
        and (
            #wrong > 1
            or close(factor, math.floor(factor + 0.5))
            or close(1 / factor, math.floor(1 / factor + 0.5))
        )
    if scaled and simple and math.abs(factor) < math.huge then
        return "factor",
            ("%s %s off by a constant factor of %s"):format(
                listed,
                #wrong > 1 and "are" or "is",
                text.number(factor, 4)
            )
    end
    return nil, ("%s %s wrong"):format(listed, #wrong > 1 and "are" or "is")
end

---@class nadir.Check
---@field ok boolean
---@field wrong string[]
---@field pattern? "sign"|"factor"|"swap"
---@field message string
---@field components nadir.Comparison[]
---@field sweep? table
---@field what string
local Check = classes.Check
Check.__index = Check

function Check:__tostring()
    local rows = { { "", "supplied", "numeric", "+/-", "" } }
    for k, i in ipairs(text.ends(#self.components, 40)) do
        local entry = self.components[i]
        rows[k + 1] = i
                and {
                    text.printable(entry.name),
                    text.number(entry.supplied, 10),
                    text.number(entry.numeric, 10),
                    text.number(entry.error, 1),
                    entry.ok and "ok" or "WRONG",
                }
            or { "..." }
    end
    return ("%s check: %s%s"):format(
        self.what,
        text.printable(self.message),
        #rows > 1 and "\n" .. text.table(rows, "lrrrl") or ""
    )
end

---@return nadir.Check
local function conclude(what, components)
    local check =
        { what = what, components = components, wrong = {}, message = "it agrees with finite differences" }
    local wrong = {}
    for _, entry in ipairs(components) do
        if not entry.ok then
            wrong[#wrong + 1], check.wrong[#wrong + 1] = entry, entry.name
        end
    end
    check.ok = #wrong == 0
    if not check.ok then
        check.pattern, check.message = recognise(wrong)
    end
    return setmetatable(check, Check)
end

---A matrix is checked as the gradient of a random mix of its rows; a wrong column is then searched row by row.
local function check_matrix(what, layout, f, matrix, theta, one_by_one, row_name)
    local mixed = new_checker(layout, f, theta, theta)
    local scale = core.dot(array.where(array.isfinite(matrix), array.abs(matrix), 0), mixed.size)
        + LEAST_SHARE * array.abs(f(theta))
    local weights = random.rng(1):uniform(#scale, 0.5, 1) / array.where(scale, scale, 1)
    mixed.f, mixed.slope = function(at) return core.dot(weights, f(at)) end, core.dot(weights, matrix)
    local entries, parameters = {}, {}
    for _, column in ipairs(mixed:components(one_by_one, PROBES)) do
        local before = #entries
        for i = 1, not column.ok and #parameters < MOST_NAMED and math.min(#matrix, MOST_ROWS) or 0 do
            local row = new_checker(layout, function(at) return f(at)[i] end, array.array(matrix[i]), theta)
            local entry = row:component(column.position)
            entry.name = ("[%s][%s]"):format(row_name(i), column.name)
            if not entry.ok then entries[#entries + 1] = entry end
        end
        if #entries == before and not column.ok and #matrix > MOST_ROWS then entries[#entries + 1] = column end
        if #entries > before then parameters[#parameters + 1] = column.name end
    end
    local check = conclude(what, entries)
    check.wrong = parameters
    return check
end

---@param task nadir.Task
local function check_task(task, theta, one_by_one, probes)
    local layout, sign = task.layout, task.sign
    if task.jacobian then
        task.f(theta)
        return check_matrix("Jacobian", layout, task.f, task.jacobian(theta), theta, one_by_one, tostring)
    end
    local checker = new_checker(
        layout,
        function(at) return sign * task.f(at) end,
        sign * task.gradient(theta),
        theta
    )
    local check = conclude("Gradient", task.options.gradient and checker:components(one_by_one, probes) or {})
    if not check.ok or not task.hessian or not task.options.gradient then return check, checker end
    return check_matrix(
        "Hessian",
        layout,
        function(at) return sign * task.gradient(at) end,
        sign * task.hessian(theta),
        theta,
        one_by_one,
        function(i) return layout:name(i) end
    )
end

---What is wrong with a solver's supplied derivatives, if anything. Special points hide faults, so it looks nearby.
---@param task nadir.Task
---@param theta nadir.Array
---@param thorough boolean also at the point itself, and component by component
---@return string|nil
function M.find_fault(task, theta, thorough)
    local session <close> = task:open { at = theta }
    local z = session:variables()
    local size = array.where(z, array.abs(z), SIZE_OF_ZERO)
    local nearby = session:parameters(z + NEARBY * size * random.rng(task.options.seed):uniform(#z, -1, 1))
    for _, at in ipairs { nearby, thorough and theta or nil } do
        local finite = numbers.are_finite(task.f(at))
        local check = finite and check_task(task, at, thorough and at == nearby and ONE_BY_ONE_IN_SOLVER or 0, 1)
        if check and not check.ok then
            local first
            for _, entry in ipairs(check.components) do
                first = first or not entry.ok and entry
            end
            return ("the supplied %s is wrong: %s (%s is %s, but differences give %s, %s %s)"):format(
                check.what == "Gradient" and "gradient" or check.what,
                check.message,
                first.name,
                text.number(first.supplied),
                text.number(first.numeric),
                at == nearby and "near" or "at",
                thorough and "the start" or "the answer"
            )
        end
    end
end

local function public_task(who, task_kind, f, x, options)
    for name, derivative in pairs(options) do
        errors.check(who, "the " .. name, derivative, errors.rules.call)
    end
    local task = tasks.new(who, task_kind, f, x, options)
    if not numbers.are_finite(task.f(task.layout.start)) then
        errors.fail("%s: the function is not finite at this point", who)
    end
    return task
end

---@param f function
---@param gradient function
---@return nadir.Check
function M.check_gradient(f, gradient, x)
    local task = public_task("nd.check_gradient", kinds.minimize, f, x, { gradient = gradient or false })
    local check, checker = check_task(task, task.layout.start, ONE_BY_ONE, PROBES)
    ---@cast checker nadir.Checker
    local shown = check.components[1] or checker:component(1)
    for _, entry in ipairs(check.components) do
        shown = shown.ok and not entry.ok and entry or shown
    end
    check.sweep = checker:sweep(shown)
    return check
end

---@param f function giving a list or array
---@param jacobian function
---@return nadir.Check
function M.check_jacobian(f, jacobian, x)
    local task = public_task("nd.check_jacobian", kinds.least_squares, f, x, { jacobian = jacobian or false })
    return (check_task(task, task.layout.start, ONE_BY_ONE, PROBES))
end

---@param f function the objective
---@param hessian function
---@return nadir.Check
function M.check_hessian(f, hessian, x)
    local task = public_task("nd.check_hessian", kinds.minimize, f, x, { hessian = hessian or false })
    local layout = task.layout
    local function gradient(theta)
        return layout:flatten_gradient(derivatives.gradient(f, layout:restart(theta)), "the gradient")
    end
    return check_matrix(
        "Hessian",
        layout,
        gradient,
        task.hessian(layout.start),
        layout.start,
        ONE_BY_ONE,
        function(i) return layout:name(i) end
    )
end

return M
