---nd.root_between. One equation on its own is a whole solve, with a history and a verdict. Inside a model, or for many
---rows, a leaner one finds each root to its last bits.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local new_rows = require "nadir.inner.rows"
local roots = require "nadir.solve.roots"
local solver_options = require "nadir.solve.options"
local text = require "nadir.base.text"

local WHO = "nd.root_between"

-- The options that the lean solve meets by itself.
local NEEDS_NOTHING = { tolerance = true, quiet = true, strict = true, data = true }

local STATUSES = { undefined = "not_finite", no_sign_change = "not_finite", singular = "stalled" }

---@param rows nadir.Rows
---@return string
local function describe(rows, fault, row, x)
    local a, b = rows:limits(row)
    local bracket = ("between %s and %s%s"):format(text.number(a, 15), text.number(b, 15), rows:place(row))
    if fault == "no_sign_change" then return "there is no sign change " .. bracket end
    if fault == "singular" then
        return ("the sign changes %s by a jump or a pole, at x = %s"):format(bracket, text.number(x))
    end
    return (a - a ~= 0 or b - b ~= 0) and "the ends of the bracket must be finite, and are not " .. bracket
        or ("the function is NaN at x = %s, %s"):format(text.number(x), bracket)
end

local function show(result)
    return ("Roots: %s after %d evaluations\n%s"):format(result.message, result.evaluations, tostring(result.x))
end

---@param rows nadir.Rows
---@param whole fun(): nadir.Result for the fields that only a whole solve has
local function solve_lean(rows, whole)
    local touched, x, calls, fault, row, at = core.aside(rows.solve, rows, core.find_roots)
    local message = fault and describe(rows, fault, row, at) or "converged"
    if fault then errors.fail_outside_fits("%s: %s", WHO, message) end
    if touched then
        x = rows:record(core.record_roots, x, fault and select(2, core.aside(rows.inside, rows)) or x)
    end
    local result = {
        solver = "root_between",
        x = x,
        converged = not fault,
        status = STATUSES[fault] or "converged",
        message = message,
        evaluations = calls,
        iterations = calls - 2,
    }
    local function further(_, key)
        if key == "value" then return rows:call(x) end
        local field = not rows.count and not fault and whole()[key] or nil
        return type(field) == "function" and function(_, ...) return field(whole(), ...) end or field
    end
    return setmetatable(result, { __index = further, __tostring = show })
end

---@param options table
---@return string|nil
local function first_need(options)
    for _, name in ipairs(errors.sorted_keys(options)) do
        if not NEEDS_NOTHING[name] then return name end
    end
end

---@param f function
---@param a number|nadir.Numbers
---@param b number|nadir.Numbers
---@param given? table
---@return nadir.Result
return function(f, a, b, given)
    local options = solver_options.check(WHO, given)
    local rows, need = new_rows(WHO, f, a, b, options.data), first_need(options)
    local function whole() return roots.root_between(f, a, b, given) end
    local function by_rows(count)
        if need then errors.fail("%s: the option `%s` is for one equation, and there are %d", WHO, need, count) end
        if count == 0 then errors.fail("%s: there are no equations", WHO) end
        if not rows.count then rows:widen(count) end
        return solve_lean(rows, whole)
    end
    if rows.count then return by_rows(rows.count) end
    if not core.in_solve() then return roots.root_between(f, a, b, given, by_rows) end
    local _, sample = core.aside(rows.call, rows, core.peek(a))
    if core.kind(sample) == "vector" and #sample ~= 1 then return by_rows(#sample) end
    if need then return require "nadir.inner.solution"("root_between", roots.root_between, f, a, b, given) end
    return solve_lean(rows, whole)
end
