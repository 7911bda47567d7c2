---nd.integrate
local accuracy = require "nadir.model.accuracy"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local new_rows = require "nadir.inner.rows"
local text = require "nadir.base.text"

local WHO = "nd.integrate"
local DEFAULT_TOLERANCE = 1e-10
-- Those of an infinite range may never cease.
local MOST_BRANCHES, MOST_ENDLESS_BRANCHES = 5000, 200

local REASONS = {
    undefined = "the function is not finite at x = %s",
    divergent = "it diverges, or does not settle, towards x = %s",
    singular = "the function is too singular at x = %s for the tolerance; shift that point to 0, or loosen `tolerance`",
    too_much_work = "the function is too rough or oscillates too often, as near x = %s; split the range, or loosen \z
        `tolerance`",
}

---@param rows nadir.Rows
local function report(rows, fault, row, x)
    local a, b = rows:limits(row)
    errors.fail_outside_fits(
        "%s: there is no integral from %s to %s%s: %s",
        WHO,
        text.number(a),
        text.number(b),
        rows:place(row),
        (a ~= a or b ~= b) and "a limit is missing" or REASONS[fault]:format(text.number(x))
    )
end

---Traces the function, so that the range can be cut at its kinks and jumps.
---@param rows nadir.Rows
---@param inside any where to trace first
local function integrate_pieces(rows, inside, f, a, b, tolerance)
    local x, branches = core.argument(rows.count or 1), rows:branches()
    if branches:trace(x, inside) and not rows.count then
        local most = math.abs(b - a) < math.huge and MOST_BRANCHES or MOST_ENDLESS_BRANCHES
        local function found(at) table.insert(rows.branch_points, at) end
        local is_complete = branches:survey({ from = a, to = b, most_branches = most }, found, x)
        if not is_complete and most == MOST_BRANCHES then
            rows.branch_points = {}
            return
        end
    end
    return core.integrate_pieces(f, a, b, tolerance, x, (branches:merge()))
end

---@param rows nadir.Rows
local function solve(rows, inside, tolerance)
    local function solver(f, a, b)
        local succeeded, integrals, calls, fault, row, x =
            core.apart(integrate_pieces, rows, core.plain(inside, WHO), f, a, b, tolerance)
        if succeeded and integrals then return integrals, calls, fault, row, x end
        if not succeeded and tostring(integrals):find("interrupted") then error(integrals, 0) end
        if succeeded or rows.has_plain_floors then return core.integrate(f, a, b, tolerance) end
        rows.has_plain_floors = true
        return solver(f, a, b)
    end
    return rows:solve(solver)
end

---@param f fun(x: any): any
---@param a number|nadir.Numbers
---@param b number|nadir.Numbers
---@param options? { tolerance?: number }
---@return number|nadir.Array
return function(f, a, b, options)
    options = errors.check_options(WHO, options, { tolerance = accuracy.rule })
    local rows, tolerance = new_rows(WHO, f, a, b), accuracy.tolerance(options.tolerance or DEFAULT_TOLERANCE)
    local _, inside = core.aside(rows.inside, rows)
    if not rows.count then
        local _, sample = core.aside(rows.call, rows, inside)
        if core.kind(sample) == "vector" then
            rows:widen(#sample)
            inside = core.fill(inside, 0, #sample)
        end
    end
    if rows.count == 0 then return core.fill(0, 0, 0) end
    local touched, integrals, _, fault, row, x = core.aside(solve, rows, inside, tolerance)
    if fault then report(rows, fault, row, x) end
    return touched and rows:record(core.record_integral, integrals, inside, tolerance) or integrals
end
