---Variances that go to zero, and covariances that become singular, in a marginal likelihood.
---
---On the way to such an edge the value levels off while its rounding grows, so no verdict can be had at the end of it.
---The variable is therefore taken back to where it still shows above the rounding, and pinned there. The verdict on
---the others is then that on the model at the edge.
local array = require "nadir.array"
local core = require "nadir.core"

-- A variable shows where a step of 1 changes the value by this many times the bound on its rounding; or in any case by
-- the second, in log-likelihood, beyond so many times that bound.
local SHOWS, ALWAYS_SHOWS, BEYOND_ROUNDING = 1e4, 0.01, 3
-- A pinned variable is at its edge if a step back from that costs something, but no more than this.
local AT_THE_EDGE = 0.1
-- One that has not shown after so many steps may have no effect at all, which is for the verdict to say.
local MOST_STEPS, MOST_BLIND_STEPS = 60, 5
-- A variable has run up to its edge, and not down, if it is this far above its start.
local RISEN = 2
-- As the others settle, a pinned variable may want to come back, and another may reach its edge.
local MOST_ROUNDS = 8

---A search variable on a log or logit scale.
---@class nadir.EdgeVariable
---@field i integer
---@field leaf nadir.Node
---@field positions integer[] of the parameters that it decides
---@field back 1|-1 the way from its edge
---@field steps integer that it has taken that way

---@param layout nadir.Layout
---@return nadir.EdgeVariable[]
local function list_variables(layout, z, first)
    local variables, simplexes = {}, 0
    for _, leaf in ipairs(layout.leaves) do
        local is_scalar = leaf.domain == "positive" or leaf.domain == "probability"
        local entries = core.fill(1, 1, is_scalar and leaf.count or 0):tolist()
        for _, k in ipairs(leaf.triangle and leaf.triangle.diagonal or entries) do
            local i, positions = math.tointeger(leaf.offset + k - simplexes), {}
            for entry = is_scalar and k or 1, is_scalar and k or leaf.count do
                positions[#positions + 1] = math.tointeger(leaf.offset + entry)
            end
            local back = z[i] > first[i] + RISEN and is_scalar and -1 or 1
            variables[#variables + 1] = { i = i, leaf = leaf, positions = positions, back = back, steps = 0 }
        end
        simplexes = simplexes + (leaf.domain == "simplex" and 1 or 0)
    end
    return variables
end

---@class nadir.EdgeSearch
---@field search nadir.Search
---@field f fun(theta: nadir.Array): number
---@field first nadir.Array the start, in search variables
---@field pinned table<integer, nadir.EdgeVariable>
local Edges = {}
Edges.__index = Edges

function Edges:value(z) return self.f(self.search.session:parameters(z)) end

---@param variable nadir.EdgeVariable
local function stepped_back(z, variable)
    z = z:copy()
    z[variable.i] = z[variable.i] + variable.back
    return z
end

---Takes each variable back for as long as it does not show. They take turns, since the rounding of one hides another.
---@return nadir.Array z
---@return nadir.EdgeVariable[] faded those that moved, or were pinned
function Edges:retreat(z)
    local session, task = self.search.session, self.search.task
    local variables, value, rounding = list_variables(task.layout, z, self.first), nil, nil
    local origin, has_moved = z, true
    -- So near an edge, rounding decides whether the effects have a mode at all. It is not known yet whose edge that is.
    for _ = 1, MOST_BLIND_STEPS do
        value = self:value(z)
        if value == value then break end
        for _, variable in ipairs(variables) do
            z, value, variable.steps = stepped_back(z, variable), nil, variable.steps + 1
        end
    end
    while has_moved do
        has_moved = false
        for _, variable in ipairs(variables) do
            if variable.steps < MOST_STEPS then
                value, rounding = value or self:value(z), rounding or task.rounding(session:parameters(z))
                local trial = stepped_back(z, variable)
                local there = self:value(trial)
                if
                    math.abs(there - value) < math.min(SHOWS * rounding, ALWAYS_SHOWS + BEYOND_ROUNDING * rounding)
                then
                    z, value, rounding, has_moved, variable.steps = trial, there, nil, true, variable.steps + 1
                end
            end
        end
    end
    local faded = {}
    for _, variable in ipairs(variables) do
        if variable.steps == MOST_STEPS then z[variable.i] = origin[variable.i] end
        faded[#faded + 1] = (variable.steps % MOST_STEPS > 0 or self.pinned[variable.i]) and variable or nil
    end
    return z, faded
end

---Pins the variables that lean to their edges, and takes those that lean the other way as far as that pays.
---@return boolean has_changed
function Edges:review()
    local session = self.search.session
    local saved, before = session:save(), session:variables()
    session:pin()
    local z, faded = self:retreat(before)
    local pinned, flags, has_changed = {}, array.zeros(#z), false
    for _, variable in ipairs(faded) do
        local function rise() return self:value(stepped_back(z, variable)) - self:value(z) end
        local first_rise = rise()
        if first_rise > 0 and first_rise < AT_THE_EDGE then
            pinned[variable.i], flags[variable.i] = variable, 1
        end
        for _ = 1, first_rise < 0 and MOST_STEPS or 0 do
            z = stepped_back(z, variable)
            if not (rise() < 0) then break end
        end
        has_changed = has_changed or z[variable.i] ~= before[variable.i] or flags[variable.i] == 0
    end
    self.pinned = pinned
    if faded[1] then session:pin(z, flags) end
    if not next(pinned) then session:pin() end
    if not has_changed then session:restore(saved) end
    return has_changed
end

---Turns the verdict with pinned variables into that on the whole.
---@param outcome nadir.Outcome
function Edges:conclude(outcome)
    local marks, is_pinned, is_infinite = outcome.marks, {}, {}
    for _, variable in pairs(self.pinned) do
        for _, i in ipairs(variable.positions) do
            is_pinned[i], is_infinite[i] = true, variable.back < 0 and variable.leaf.domain == "positive"
        end
    end
    local bound = {}
    for _, i in ipairs(marks.bound or {}) do
        bound[#bound + 1] = not is_pinned[i] and i or nil
    end
    local edges, infinities = {}, {}
    marks.bound, marks.unbounded, outcome.edges, outcome.infinities = bound[1] and bound, {}, edges, infinities
    for i = 1, self.search.task.layout.size do
        if is_pinned[i] then
            table.insert(marks.unbounded, i)
            table.insert(is_infinite[i] and infinities or edges, i)
        end
    end
    outcome.status, outcome.cause = "no_finite_optimum", "rest_holds"
    return outcome
end

---The outcome, if a method has stopped on its way to an edge. Otherwise nothing, though the point may have moved on.
---@param search nadir.Search
---@param method string
---@param closeness number
---@return nadir.Outcome|nil
return function(search, method, closeness)
    local session = search.session
    local saved = session:save()
    session:move(search.task.layout.start)
    local first = session:variables()
    session:restore(saved)
    local self = setmetatable({ search = search, f = search.task:metered().f, first = first, pinned = {} }, Edges)
    for _ = 1, MOST_ROUNDS do
        local next_method = "trust-region"
        if self:review() then
            next_method = (next(self.pinned) or search.has_bounds) and "lbfgsb" or "bfgs"
        elseif not next(self.pinned) then
            return nil
        else
            local outcome = search:judge(method, "finished")
            if outcome.status == "converged" then return self:conclude(outcome) end
            if not outcome.better then break end
            session:restore(outcome.better)
        end
        if search:run(next_method, { closeness = closeness, scaled = true, relative = true }) ~= "finished" then
            break
        end
    end
    session:pin()
    return nil
end
