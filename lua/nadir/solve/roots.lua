---Roots of one equation or of a system, and the verdict on them.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.errors"
local results = require "nadir.result"
local solve = require "nadir.solve"
local solver_options = require "nadir.solve.options"
local tasks = require "nadir.solve.task"
local text = require "nadir.text"
local watch = require "nadir.solve.watch"

local M = {}

local DEFAULT_ITERATIONS, FIRST_PROBE, ROUNDING = 3000, 30, 1e-13
local LIMITS = { max_evaluations = true, max_time = true, stopped = true, interrupted = true }

---What a search variable is resolved against: the verdict's scale for minima.
local function scales(z, start)
    local size, floor = array.abs(z), 0.01 * array.min(array.where(start, array.abs(start), 1), 1)
    return array.max(array.min(size, array.abs(z - start)), floor, 1e9 * 2 ^ -52 * size)
end

---Each equation must be small beside how much it changes within a few resolutions, on every side that it has.
---That holds at a root of any order, and fails at a pole, a jump, a minimum above zero and a vanishing tail.
local function judge_at_scale(task, session, z, scale)
    local here = array.abs(task.f(session:parameters(z)))
    local reach = FIRST_PROBE * (task.options.tolerance or 1e-6) * scale
    local rng, change, grows = require("nadir.array.random").rng(0), here * 0, true
    for probe = 1, #z == 1 and 2 or 6 do
        local step = #z == 1 and reach or reach * (rng:uniform(#z, 0.5, 1) * array.sign(rng:uniform(#z, -1, 1)))
        local theta = session:parameters(z + (probe % 2 == 0 and step or -step))
        local there = array.abs(task.f(theta))
        if array.sum(array.isnan(there)) == 0 and array.sum(array.not_equal(theta, session:parameters(z))) > 0 then
            change, grows = array.max(change, there), grows and array.sum(array.less(here, there)) > 0
        end
    end
    return grows and array.sum(array.less(change, FIRST_PROBE * here)) == 0 and array.max(change) > 0
end

---A zero that is level around the point is a root only if the function leaves zero on both sides.
local function is_enclosed_zero(task, session, z, scale)
    for _, sign in ipairs { 1, -1 } do
        local left = false
        for power = -16, 6 do
            left = left
                or array.max(
                        array.abs(
                            task.f(session:parameters(z + sign * 2.0 ^ power * array.max(scale, array.abs(z))))
                        )
                    )
                    ~= 0
        end
        if not left then
            return array.max(array.abs(z)) <= 4 * math.max(array.max(array.abs(task.layout.start)), 1)
        end
    end
    return true
end

---A function can come within a resolution of zero and turn back. So without a change of sign, it must be possible to
---bring the equations down to their rounding.
local function reaches_zero(task, session, z, scale)
    local tolerance = task.options.tolerance or 1e-6
    local function f(at) return task.f(session:parameters(at)) end
    local reach, fine = FIRST_PROBE * tolerance * scale, scale * math.min(ROUNDING / tolerance, 1)
    if #z == 1 and array.sign(f(z + reach)[1]) * array.sign(f(z - reach)[1]) < 0 then return true end
    if judge_at_scale(task, session, z, fine) then return true end
    local closer <close> = task:open { at = session:parameters(z), tolerance = 1e-15 }
    task:prime(closer)
    closer:run("levenberg-marquardt", { max_iterations = 300, precise = true })
    return closer:value() <= 16 * closer:noise() or judge_at_scale(task, session, closer:variables(), fine)
end

---The step from z to where least squares goes from `from`, if that is long and has roots all along it.
local function roots_continue(task, session, z, from, level)
    local scout <close> = task:open { at = session:parameters(from) }
    task:prime(scout)
    scout:run("levenberg-marquardt", { max_iterations = 100 })
    local step = scout:variables() - z
    local halfway = array.abs(task.f(session:parameters(z + step / 2)))
    local stays = array.sum(array.less_equal(halfway, level)) == #halfway
    return stays and array.max(array.abs(step) / array.max(array.abs(from - z), 1e-3 * array.abs(z))) > 0.3 and step
        or nil
end

---An equation such as exp(a) = 0 is lost in rounding far out. Its roots then go on for ever, but on one side only.
local function is_asymptote(task, session, z, start)
    if #z == 1 or select(4, session:state()) < 10 then return false end
    local first = array.abs(task.f(session:parameters(start)))
    local level = 1e-13 * first + 16 * array.abs(task.f(session:parameters(z))) + 1e-15 * array.max(first)
    local onward = roots_continue(task, session, z, 2 * z - start, level)
    local back = onward and array.abs(task.f(session:parameters(z - onward)))
    return back and array.sum(array.less(1e3 * level, back)) > 0
end

---@return boolean
local function is_root(task, session, start, step_left)
    local z = session:variables()
    local scale = scales(z, start)
    local size = array.max(array.abs(task.f(session:parameters(z))))
    if is_asymptote(task, session, z, start) then return false end
    if size == 0 then return is_enclosed_zero(task, session, z, scale) end
    if step_left and array.max(array.abs(step_left) / scale) > (task.options.tolerance or 1e-6) then
        return false
    end
    if not reaches_zero(task, session, z, scale) then return false end
    -- A root that is tiny beside its start is judged on its own scale too, or x² + 1e-30 would pass.
    local own_scale = 30 * array.min(scale, array.max(array.abs(z), 1e-14 * scale))
    if judge_at_scale(task, session, z, scale) and (#z > 1 or judge_at_scale(task, session, z, own_scale)) then
        return true
    end
    return task.bracket ~= nil and judge_at_scale(task, session, z, array.abs(z) * 1e-3)
end

---Newton's step from the point, where the Jacobian allows one.
local function newton_step(session)
    local jacobian, _, residuals = session:jacobian()
    local step = core.solve(jacobian, residuals)
    return array.sum(array.isnan(step)) == 0 and step or nil
end

local function finish(task, session, outcome)
    local result = results.from_session(task, session, outcome)
    local origin = results.origin(result)
    local value = task.f(origin.theta)
    result.value = task.layout.root.kind == "number" and #value == 1 and value[1] or value:tolist()
    if task.bracket then result.differentiation = "none" end
    origin.noise = 1e-3 * array.max(array.abs(value))
    return (results.announce(result, task.options, task.who))
end

local function status_of(stop, verified)
    if LIMITS[stop] then return stop end
    if verified then return "converged" end
    return stop == "singular" and "zero_derivative" or stop == "finished" and "no_root" or stop
end

local NEWTON = {
    auto = "newton-raphson",
    newton = "newton-raphson",
    ["newton-raphson"] = "newton-raphson",
    ["gsl.newton"] = "gsl.newton",
    ["gsl.hybridsj"] = "gsl.hybridsj",
}

---Looks outwards from the start for a change of sign, for Brent's method.
local function find_brackets(task, session, start)
    local brackets, size = {}, math.abs(start) > 0 and math.abs(start) or 1
    local function f(z) return task.f(session:parameters { z })[1] end
    local last = { [1] = start, [-1] = start }
    for power = -4, 40 do
        for _, side in ipairs { 1, -1 } do
            local z = start + side * size * 2.0 ^ power
            if #brackets < 3 and f(z) * f(last[side]) < 0 then
                brackets[#brackets + 1] = { math.min(z, last[side]), math.max(z, last[side]) }
            end
            last[side] = z
        end
    end
    return brackets
end

---Newton's method; and for "auto", where that fails, least squares and then a search for a bracket.
local function search(task, session, start)
    local options = task.options
    local left, name = options.max_iterations or DEFAULT_ITERATIONS, options.method or "auto"
    local function attempt(method, settings, most)
        settings.max_iterations = math.min(left, most or left)
        local stop, used = session:run(method, settings)
        left = left - used
        local verified = not LIMITS[stop]
            and is_root(task, session, start, #start > 1 and newton_step(session) or nil)
        return status_of(stop, verified)
    end
    local first, falls_back = session:save(), name == "auto" and options.damping ~= false
    local outcome = {
        status = attempt(NEWTON[name], { undamped = options.damping == false }, falls_back and 1200 or nil),
        method = name == "auto" and "newton" or name,
        details = {},
    }
    if outcome.status == "converged" or LIMITS[outcome.status] or not falls_back or left <= 0 then
        return outcome
    end
    local saved = session:save()
    for _, bracket in ipairs(#start == 1 and not task.layout.lower and find_brackets(task, session, start[1]) or {}) do
        if attempt("brent", { left = bracket[1], right = bracket[2] }) == "converged" then
            return { status = "converged", method = "brent", details = {} }
        end
    end
    for _, relative in ipairs { false, true } do
        session:restore(first)
        attempt("levenberg-marquardt", { relative = relative }, 500)
        if attempt("newton-raphson", {}, 100) == "converged" then
            return { status = "converged", method = "levenberg-marquardt", details = {} }
        end
    end
    session:restore(saved)
    local stop = session:status()
    outcome.status = stop ~= "running" and stop
        or outcome.status == "max_iterations" and left > 0 and "no_root"
        or outcome.status
    return outcome
end

---@param f function
---@param options? table
---@return nadir.Result
function M.root(f, start, options)
    local who = "nd.root"
    local task = tasks.new(who, "root", f, start, solver_options.check(who, options))
    if task.layout.size == 0 then errors.fail("%s: every unknown is fixed", who) end
    local method = task.options.method or "auto"
    if not NEWTON[method] then
        errors.fail('%s: unknown method "%s"%s', who, method, errors.suggest(method, errors.sorted_keys(NEWTON)))
    end
    if method:find("^gsl") and (task.options.damping ~= nil or task.layout.lower) then
        errors.fail('%s: method "%s" would ignore `damping` and bounds', who, method)
    end
    local progress <close> = watch.progress()
    local session <close> = task:open(watch.settings(task, progress))
    local finite, replaying = solve.begin(task, session)
    local stop = session:status()
    if stop ~= "running" or not finite and array.sum(array.isfinite(task.f(task.layout.start))) < task.count then
        return finish(
            task,
            session,
            { status = stop == "running" and "not_finite" or stop, method = method, details = {} }
        )
    end
    if task.count ~= task.layout:dimension() then
        errors.fail(
            "%s: there are %s for %s; use nd.least_squares",
            who,
            text.count(task.count, "equation"),
            text.count(task.layout:dimension(), "unknown")
        )
    end
    solve.check_supplied(task, task.layout.start, true)
    local z = session:variables()
    local outcome = search(task, session, z)
    -- The verdict uses plain calls, so a recording that has gone wrong can only make the search fail.
    if
        replaying
        and outcome.status ~= "converged"
        and not LIMITS[outcome.status]
        and session:value()
        and not session:record()
    then
        outcome = search(task, session, z)
    end
    progress:__close()
    return finish(task, session, outcome)
end

local BRACKETING = { brent = true, bisection = true, ["gsl.brent"] = true }

---@param f fun(x: number): number
---@param a number
---@param b number
---@param options? table
---@return nadir.Result
function M.root_between(f, a, b, options)
    local who = "nd.root_between"
    a, b = core.plain(a, who), core.plain(b, who)
    if type(a) ~= "number" or type(b) ~= "number" or a - a ~= 0 or b - b ~= 0 then
        errors.fail("%s: the ends of the bracket must be finite numbers", who)
    end
    a, b = math.min(a, b), math.max(a, b)
    local task =
        tasks.new(who, "root", f, require("nadir.parameters").bounded(a, a, b), solver_options.check(who, options))
    local method = task.options.method == "auto" and "brent" or task.options.method or "brent"
    if not BRACKETING[method] then
        errors.fail(
            '%s: unknown method "%s"%s',
            who,
            method,
            errors.suggest(method, errors.sorted_keys(BRACKETING))
        )
    end
    task.bracket, task.options.differentiation = { a, b }, "finite-difference"
    local at_a = core.plain(task.f(array.array { a }), "a solve inside the function")
    local at_b = core.plain(task.f(array.array { b }), "a solve inside the function")
    if #at_a ~= 1 then task:fail_result(f, "one number", at_a) end
    if not (at_a[1] <= 0 and at_b[1] >= 0 or at_a[1] >= 0 and at_b[1] <= 0) then
        errors.fail(
            "%s: there is no sign change in the bracket: f(%s) = %s and f(%s) = %s",
            who,
            text.number(a),
            text.number(at_a[1]),
            text.number(b),
            text.number(at_b[1])
        )
    end
    local session <close> = task:open(watch.settings(task, watch.progress()))
    session:value()
    local stop = session:run(
        method,
        { left = a, right = b, max_iterations = task.options.max_iterations or DEFAULT_ITERATIONS }
    )
    local exact = not LIMITS[stop] and task.f((session:state()))[1] == 0
    local status = status_of(
        stop,
        exact or not LIMITS[stop] and is_root(task, session, array.array { math.min(b - a, 1) * 1e-3 })
    )
    return finish(
        task,
        session,
        { status = status == "no_root" and "pole" or status, method = method, details = {} }
    )
end

---@param result nadir.Result
---@param task nadir.Task
---@param outcome nadir.Outcome
---@param explain_not_finite function
function M.explain(result, task, outcome, explain_not_finite)
    local findings, status, theta = require "nadir.findings", outcome.status, results.origin(result).theta
    local size = array.max(array.abs(task.f(theta)))
    if status == "not_finite" then
        explain_not_finite()
    elseif status == "stopped" or status == "interrupted" then
        findings.add(
            result,
            "stopped",
            nil,
            status == "stopped" and "the callback stopped the search" or "Ctrl-C stopped the search"
        )
    elseif status:find("^max_") then
        require("nadir.findings.progress").budget(result)
    elseif status == "zero_derivative" then
        findings.add(result, status, nil, "start elsewhere, or bracket the root with nd.root_between")
    elseif status == "cycle" then
        findings.add(result, status)
    elseif status == "pole" then
        local is_pole = size
            > 1e3
                * math.min(
                    array.max(array.abs(task.f(task.layout.lower))),
                    array.max(array.abs(task.f(task.layout.upper)))
                )
        findings.add(
            result,
            status,
            nil,
            text.number(theta[1], 10),
            is_pole and "pole" or "jump, or rounding noise"
        )
    elseif status ~= "converged" and size <= 1e-13 * array.max(array.abs(task.f(task.layout.start))) then
        findings.add(
            result,
            "no_root",
            nil,
            "|f| has all but vanished, yet x is not pinned down: this is an asymptote, a near miss, or a \z
            multiple root that needs a looser `tolerance`"
        )
    elseif status ~= "converged" then
        findings.add(
            result,
            "no_root",
            nil,
            status == "diverged" and "the steps fly away; start nearer the root, or bracket it with nd.root_between"
                or ("|f| gets no lower than %s here, and there is no root at this point; there may be none, or it \z
                    needs another start"):format(text.number(size, 3))
        )
    end
end

return M
