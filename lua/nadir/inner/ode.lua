---nd.ode. Even a plain call records the rates, and runs them in C; plain calls along the way check that recording.
local accuracy = require "nadir.model.accuracy"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local new_branches = require "nadir.inner.branches"
local states = require "nadir.inner.states"
local text = require "nadir.base.text"

local WHO = "nd.ode"
local kind, rules, fail = core.kind, errors.rules, errors.fail

local DEFAULT_TOLERANCE, DEFAULT_STEPS = 1e-8, 100000
-- A branch that the states lead to starts the solve again; those that time leads to are found all at once.
local MOST_ATTEMPTS, MOST_BRANCHES = 100, 5000
-- Several times what plain calls take on smooth rates, and too few to follow a switch that matters.
local STEPS_THROUGH_FLIPS = 2000
-- Two calls agree to this share, which allows for an inner solve that starts from its last answer.
local SAME_RATE = 1e-6
local DIFFERS = "a recording of them differs from a plain call, as when t or a state meets == or is a table key"

local OPTIONS =
    { tolerance = accuracy.rule, events = rules.list, max_step = rules.positive, max_steps = rules.size }
local NUMBER = { "a number", function(value) return kind(value) == "number" end }
local EVENT = { time = NUMBER, change = rules.call }

---In the form that src/bind/ode.c reads.
---@class nadir.Ode
---@field y0 nadir.Array
---@field t0 number
---@field times nadir.Array
---@field event_times nadir.Array
---@field rates fun(t: number, y: nadir.Array): nadir.Array
---@field change fun(event: number, y: nadir.Array): nadir.Array
---@field tolerance number
---@field max_steps integer
---@field max_step? number
---@field layout nadir.Layout
---@field changes (fun(y: nadir.Array): nadir.Array)[]
---@field before table<integer, nadir.Array> the states that each event met
---@field branch_points { t: number, y: nadir.Array, rates: nadir.Array? }[] one on each branch of the rates
---@field has_branches? boolean
---@field has_plain_floors? boolean
---@field obstacle? string why the rates cannot be recorded

---@param options any
local function refuse_lone_event(options)
    ---@type any
    local events = kind(options) == "table" and options.events
    if kind(events) == "table" and (events.time or events.change) then
        fail("%s: `events` is a list, so one event needs two pairs of braces: { { time = t, change = f } }", WHO)
    end
end

---@param ode nadir.Ode
local function add_events(ode, events)
    local times = {}
    for k, event in ipairs(events) do
        local what = ("event %d"):format(k)
        errors.check_options(("%s: %s"):format(WHO, what), errors.check(WHO, what, event, rules.table), EVENT)
        times[k] = errors.check(WHO, "the `time` of " .. what, event.time, NUMBER)
        local change = errors.check(WHO, "the `change` of " .. what, event.change, rules.call)
        local read = states.reader(ode.layout, change, "the state after " .. what)
        ode.changes[k] = function(y) return read(change(ode.layout:shape(y))) end
    end
    ode.event_times = core.as_array(times, WHO)
    function ode.change(event, y)
        ode.before[event] = y
        return ode.changes[event](y)
    end
end

---@return nadir.Ode
local function new_ode(rate, y0, t0, times, options)
    errors.check(WHO, "the first argument", rate, rules.call)
    if times == nil or kind(times) == "table" and kind(t0) ~= "number" then
        fail("%s: the arguments are (rate, y0, t0, times), where t0 is the time of y0; is one missing?", WHO)
    end
    local layout = states.layout(y0)
    local read = states.reader(layout, rate, "the rates")
    times = kind(times) == "number" and { times } or errors.check(WHO, "the times", times, rules.list)
    local ode = {
        layout = layout,
        y0 = layout:flatten(y0, WHO .. ": y0"),
        t0 = errors.check(WHO, "t0", t0, NUMBER),
        times = core.as_array(times, WHO .. ": the times"),
        rates = function(t, y) return read(rate(t, layout:shape(y))) end,
        tolerance = accuracy.tolerance(options.tolerance or DEFAULT_TOLERANCE),
        max_steps = options.max_steps or DEFAULT_STEPS,
        max_step = options.max_step,
        changes = {},
        before = {},
    }
    if kind(ode.times) ~= "vector" then
        fail("%s: the times must be a list, not %s", WHO, errors.describe(ode.times))
    end
    add_events(ode, options.events or {})
    return ode
end

---@param ode nadir.Ode
local function solve_recorded(ode)
    local t, y, branches = core.argument(1), core.argument(#ode.y0), new_branches(ode.rates, ode.has_plain_floors)
    local points = ode.branch_points
    ode.has_branches, points[1].rates = branches:trace(t, points[1].t, y, points[1].y)
    for _ = 1, MOST_ATTEMPTS do
        local solution, fault, at, state = core.solve_ode(ode, t, y, branches:merge())
        if fault == "differs" then error(DIFFERS, 0) end
        if fault ~= "unknown_branch" then return solution, fault, at, state end
        local function found(time, rates) points[#points + 1] = { t = time, y = state, rates = rates } end
        local is_new, rates = branches:trace(t, at, y, state)
        if not is_new then error(DIFFERS, 0) end
        found(at, rates)
        local ahead = { from = at, to = core.largest(core.plain(ode.times, WHO)), most_branches = MOST_BRANCHES }
        if not branches:survey(ahead, found, t, y, state) then break end
    end
    error(("they take over %d branches; nd.where and nd.interpolate need none"):format(branches.count), 0)
end

local function differ(before, after)
    local each = core.elementwise
    return core.sum(each.less(SAME_RATE * each.abs(before), each.abs(after - before))) > 0
end

---@param ode nadir.Ode
local function trace_again(ode, point)
    local t, y = core.argument(1), core.argument(#ode.y0)
    return (core.trace(ode.rates, ode.has_plain_floors, t, point.t, y, point.y))
end

---A traced call may differ from a plain one for other reasons, so both are repeated.
---@param ode nadir.Ode
local function has_changed(ode, point)
    if not point.rates or not differ(point.rates, ode.rates(point.t, point.y)) then return false end
    local succeeded, rates = core.apart(trace_again, ode, point)
    return not succeeded or differ(point.rates, rates)
end

---Steps are tried and taken back, so rates that remember an earlier call mean nothing.
---@param ode nadir.Ode
local function check_memory(ode)
    for _, point in ipairs(ode.branch_points) do
        if has_changed(ode, point) then
            fail(
                "%s: two calls of the rates with the same y at t = %s differ. They may depend only on t and y, since \z
                    steps are tried out of order: keep what they remember in a state, or use `events`",
                WHO,
                text.number(point.t)
            )
        end
    end
end

---The test that ends an iteration may flip without end, and yet change nothing. Plain calls then get through.
---@param ode nadir.Ode
---@param ... any the failure, which stands if they do not
local function solve_through_flips(ode, ...)
    local most = ode.max_steps
    ode.max_steps = math.min(most, STEPS_THROUGH_FLIPS)
    local solution, fault, t, y = core.solve_ode(ode)
    ode.max_steps = most
    if fault and fault ~= "interrupted" then return ... end
    ode.obstacle = "their branches change without end"
    return solution, fault, t, y
end

---@param ode nadir.Ode
---@return nadir.Array solution, string? fault, number t, nadir.Array y
local function solve(ode)
    ode.branch_points = { { t = core.plain(ode.t0, WHO), y = core.plain(ode.y0, WHO) } }
    local succeeded, solution, fault, t, y = core.apart(solve_recorded, ode)
    if succeeded and ode.has_branches and (fault == "chatter" or fault == "too_much_work") then
        return solve_through_flips(ode, solution, fault, t, y)
    end
    if succeeded then return solution, fault, t, y end
    if tostring(solution):find("interrupted") then error(solution, 0) end
    if not ode.has_plain_floors and not tostring(solution):find("^they take over") then
        check_memory(ode)
        ode.has_plain_floors = true
        return solve(ode)
    end
    ode.obstacle = tostring(solution):match("[^\n]*")
    local first = ode.branch_points[1]
    first.rates = first.rates or ode.rates(first.t, first.y)
    solution, fault, t, y = core.solve_ode(ode)
    if fault ~= "interrupted" then check_memory(ode) end
    return solution, fault, t, y
end

---@param ode nadir.Ode
---@param solution nadir.Array
local function record(ode, solution)
    local t, y, branches = core.argument(1), core.argument(#ode.y0), new_branches(ode.rates, ode.has_plain_floors)
    for _, point in ipairs(ode.branch_points) do
        branches:trace(t, point.t, y, point.y)
    end
    local changes, has_branches = {}, branches.count > 0
    for k, change in ipairs(ode.changes) do
        local its_branches = new_branches(change)
        has_branches = its_branches:trace(y, ode.before[k] or ode.branch_points[1].y) or has_branches
        changes[k] = its_branches:merge()
    end
    local rates, is_known = branches:merge()
    solution = core.record_ode(ode, t, y, rates, is_known, changes, solution)
    if has_branches and #solution > 0 then core.insist(solution) end
    return solution
end

local function first_of(mask)
    local position = core.which(mask)[1]
    return position and math.tointeger(position)
end

local function first_not_finite(values) return first_of(core.elementwise.not_equal(values * 0, 0)) end

---@param ode nadir.Ode
---@return string|nil
local function describe_bad_time(ode)
    local t0 = core.plain(ode.t0, WHO)
    if t0 - t0 ~= 0 then return "t0 is " .. text.number(t0) end
    for _, list in ipairs { { "time", ode.times, math.huge }, { "the time of event", ode.event_times } } do
        for i, time in ipairs(core.plain(list[2], WHO)) do
            if time < t0 then
                return ("%s %d is %s, before t0, which is %s"):format(
                    list[1],
                    i,
                    text.number(time),
                    text.number(t0)
                )
            end
            if time ~= time or time == list[3] then return ("%s %d is %s"):format(list[1], i, text.number(time)) end
        end
    end
end

---Plain rates at the end may also raise an error of their own, which says more.
---@param ode nadir.Ode
---@return string
local function describe(ode, fault, t, y)
    local function name(i) return ode.layout.root.kind == "number" and "y" or ode.layout:name(i):gsub("^x%[", "y[") end
    local at = "t = " .. text.number(t)
    if fault == "too_much_work" then
        return ("%d steps reach only %s; is a rate far too large? If not, raise `max_steps`"):format(
            ode.max_steps,
            at
        )
    elseif fault == "chatter" then
        return ("a switch in the rates flips back and forth without end at %s; smooth it, as with nd.sigmoid"):format(
            at
        )
    end
    local bad_time, bad_state = describe_bad_time(ode), first_not_finite(y)
    if bad_time then return bad_time end
    if bad_state then return ("%s is %s at %s"):format(name(bad_state), text.number(y[bad_state]), at) end
    local rates = ode.rates(t, y)
    local step = 1e-9 * math.abs(t)
    local bad_rate = first_not_finite(rates)
        or fault == "undefined" and first_not_finite(ode.rates(t + step, y + step * rates))
    if bad_rate then
        return ("the rate of %s is not finite at %s, where that is %s"):format(
            name(bad_rate),
            at,
            text.number(y[bad_rate])
        )
    end
    local speeds = core.elementwise.where(y, core.elementwise.abs(rates / y), 0)
    local fastest = first_of(core.elementwise.equal(speeds, core.largest(speeds))) or 1
    return ("the solution blows up or ends at %s, where %s is %s"):format(
        at,
        name(fastest),
        text.number(y[fastest])
    )
end

---@param rate fun(t: number, y: any): any
---@param y0 any
---@param t0 number
---@param times number|nadir.Numbers
---@param options? { tolerance?: number, events?: table[], max_step?: number, max_steps?: integer }
---@return any
return function(rate, y0, t0, times, options)
    refuse_lone_event(options)
    local ode = new_ode(rate, y0, t0, times, errors.check_options(WHO, options, OPTIONS))
    local touched, solution, fault, t, y = core.aside(solve, ode)
    if fault == "interrupted" then error(fault, 0) end
    if fault then errors.fail_outside_fits("%s: %s", WHO, select(2, core.aside(describe, ode, fault, t, y))) end
    if touched and ode.obstacle then
        core.abandon(("the rates of %s cannot be recorded: %s"):format(WHO, ode.obstacle))
    elseif touched then
        solution = record(ode, solution)
    end
    if kind(times) == "number" then return ode.layout:shape(solution) end
    return states.series(ode.layout.root, solution, #ode.times)
end
