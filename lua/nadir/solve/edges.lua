---Variances that go to zero, and covariances that become singular, in a marginal likelihood.
---
---On the way to such an edge the value levels off while its rounding grows, so no verdict can be had at the end of it.
---The variable is therefore taken back to where it still shows above the rounding, and pinned there. The verdict on
---the others is then that on the model at the edge.
local array = require "nadir.array"
local core = require "nadir.core"
local numbers = require "nadir.base.numbers"

-- A variable shows where a step of 1 changes the value by this many times the bound on its rounding; or in any case by
-- the second, in log-likelihood, beyond so many times that bound.
local SHOWS, ALWAYS_SHOWS, BEYOND_ROUNDING = 1e4, 0.01, 3
-- A pinned variable is at its edge if a step back from that costs something, but no more than this.
local AT_THE_EDGE = 0.1
-- Another search can start from where such a step costs this much.
local CLEAR_OF_THE_EDGE = 0.03
-- One that has not shown after so many steps may have no effect at all, which is for the verdict to say.
local MOST_STEPS, MOST_BLIND_STEPS = 60, 5
-- A variable has run up to its edge, and not down, if it is this far above its start.
local RISEN = 2
-- Slopes between pinned variances are known to about this share of their own.
local KNOWN_TO = 0.01

---A search variable on a log or logit scale. In a covariance U D U' it is an entry of D, before its column of U.
---@class nadir.EdgeVariable
---@field i integer
---@field leaf nadir.Node
---@field position integer of its parameter
---@field column? integer in a covariance
---@field back 1|-1 the way from its edge
---@field steps integer that it has taken that way
---@field is_idle? boolean it never showed

---@class nadir.Edges
---@field task nadir.Task
---@field session nadir.Session
---@field f fun(theta: nadir.Array): number
---@field first nadir.Array the start, in search variables
---@field pinned nadir.EdgeVariable[]
---@field shows number
---@field shortfall? number for the outcome, as of the last review that changed nothing
---@field inside? nadir.Array
local Edges = {}
Edges.__index = Edges

---@return nadir.EdgeVariable[]
function Edges:list_variables(z)
    local variables = {}
    for _, leaf in ipairs(self.task.layout.leaves) do
        local diagonal = leaf.triangle and leaf.triangle.diagonal
        local is_scalar = leaf.domain == "positive" or leaf.domain == "probability"
        for k = 1, diagonal and #diagonal or is_scalar and leaf.count or 0 do
            local entry = diagonal and diagonal[k] or k
            local position, i = leaf.offset + entry, leaf.variable_offset + entry
            local back = is_scalar and z[i] > self.first[i] + RISEN and -1 or 1
            variables[#variables + 1] =
                { i = i, leaf = leaf, position = position, column = diagonal and k, back = back, steps = 0 }
        end
    end
    return variables
end

function Edges:value(z) return self.f(self.session:parameters(z)) end

function Edges:rounding(z) return (self.task.rounding(self.session:parameters(z))) end

local function with(z, i, value)
    z = z:copy()
    z[i] = value
    return z
end

---@param variable nadir.EdgeVariable
local function stepped_back(z, variable) return with(z, variable.i, z[variable.i] + variable.back) end

---@param variable nadir.EdgeVariable
local function stepped_on(z, variable) return with(z, variable.i, z[variable.i] - variable.back) end

---@param variable nadir.EdgeVariable
function Edges:rise(z, variable) return self:value(stepped_back(z, variable)) - self:value(z) end

---Takes a variable back for as long as each step changes the value by less than a limit.
---@param variable nadir.EdgeVariable
function Edges:climb(z, variable, limit)
    local value = self:value(z)
    for _ = 1, MOST_STEPS do
        local there = self:value(stepped_back(z, variable))
        if not (there - value < limit) then break end
        z, value = stepped_back(z, variable), there
    end
    return z
end

function Edges:is_hidden(change, rounding)
    return math.abs(change) < math.min(self.shows * rounding, ALWAYS_SHOWS + BEYOND_ROUNDING * rounding)
end

---Undoes the steps that a variable took only for the rounding of others.
---@param variable nadir.EdgeVariable
function Edges:advance(z, variable)
    while variable.steps > 0 do
        local onwards = stepped_on(z, variable)
        local change = self:value(z) - self:value(onwards)
        if change ~= change or self:is_hidden(change, self:rounding(onwards)) then break end
        z, variable.steps = onwards, variable.steps - 1
    end
    return z
end

---Takes each variable back for as long as it does not show. They take turns, since the rounding of one hides another.
---@param variables nadir.EdgeVariable[]
---@return nadir.Array
function Edges:retreat(z, variables)
    local origin, value, rounding, has_moved = z, nil, nil, true
    -- So near an edge, rounding decides whether the effects have a mode at all. It is not known yet whose edge that is.
    for _ = 1, variables[1] and MOST_BLIND_STEPS or 0 do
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
                value, rounding = value or self:value(z), rounding or self:rounding(z)
                local there = self:value(stepped_back(z, variable))
                if self:is_hidden(there - value, rounding) then
                    z, value, rounding, has_moved = stepped_back(z, variable), there, nil, true
                    variable.steps = variable.steps + 1
                end
            end
        end
    end
    for _, variable in ipairs(variables) do
        if variable.steps == MOST_STEPS then
            z, variable.steps, variable.is_idle = with(z, variable.i, origin[variable.i]), 0, true
        end
    end
    for _, variable in ipairs(variables) do
        z = self:advance(z, variable)
    end
    return z
end

---The variable of U that joins two variances of one covariance, the earlier first; or nothing.
---@param a nadir.EdgeVariable
---@param b nadir.EdgeVariable
local function link_of(a, b)
    return a.leaf == b.leaf and a.column and b.column > a.column and a.i + b.column - a.column
end

---Calls `visit(link, j, k)` for each two of the variables that have a link.
local function each_link(variables, visit)
    for j, a in ipairs(variables) do
        for k, b in ipairs(variables) do
            if link_of(a, b) then visit(link_of(a, b), j, k) end
        end
    end
end

---Several variances can each be best at 0, while a mixture of them is not. The slopes in that corner of the covariance
---then have a negative eigenvalue. Returns the best point along the least one's vector, if that gains; or nothing.
---@param pinned nadir.EdgeVariable[]
---@return nadir.Array|nil
function Edges:leave_corner(z, pinned)
    local has_links = false
    each_link(pinned, function() has_links = true end)
    if not has_links then return nil end
    local slopes, own, value = array.identity(#pinned), {}, self:value(z)
    for k, variable in ipairs(pinned) do
        own[k] = self:value(with(z, variable.i, z[variable.i] + math.log(2))) - value
    end
    local function sd_over(k, j) return math.exp((z[pinned[k].i] - z[pinned[j].i]) / 2) end
    each_link(pinned, function(link, j, k)
        local slope = (self:value(with(z, link, sd_over(k, j))) - self:value(with(z, link, -sd_over(k, j)))) / 4
        slopes[j][k] = slope / math.sqrt(own[j] * own[k])
        slopes[k][j] = slopes[j][k]
    end)
    if not numbers.are_finite(slopes) then return nil end
    local way = select(2, require("nadir.array.matrices").eigen(slopes)):column(1)
    local lead = math.tointeger(core.which(array.less(KNOWN_TO, array.abs(way)))[1])
    local mixed = z
    each_link(pinned, function(link, j, k)
        if j == lead then
            mixed = with(mixed, link, way[k] / way[j] * math.sqrt(own[j] / own[k]) * sd_over(k, j))
        end
    end)
    -- The corner itself is lower than this point, by what the pinned variances cost.
    local best, least = nil, value - 2 * core.sum(array.abs(own))
    for _ = 1, MOST_STEPS do
        local there = self:value(mixed)
        if not (there < value + AT_THE_EDGE) then break end
        if there < least and there + BEYOND_ROUNDING * self:rounding(mixed) < least then
            best, least = mixed, there
        end
        mixed = stepped_back(mixed, pinned[lead])
    end
    return best
end

---Whether a variable that barely shows would go on to its edge, but for the rounding that has stopped the search.
---@param variable nadir.EdgeVariable
function Edges:is_held_up(z, variable)
    if variable.is_idle or not (self:rise(z, variable) < ALWAYS_SHOWS) then return false end
    local onwards = stepped_on(z, variable)
    return not (self:value(onwards) - self:value(z) > BEYOND_ROUNDING * self:rounding(onwards))
end

---The variables that do not show, or are pinned, once they have been taken back.
---@param has_finished boolean the search gets no further
---@return nadir.Array z
---@return nadir.EdgeVariable[] faded
---@return boolean is_newly_singular some covariance is
function Edges:find_faded(z, has_finished)
    local variables, was_pinned, faded, is_newly_singular = self:list_variables(z), {}, {}, false
    for _, variable in ipairs(self.pinned) do
        was_pinned[variable.i] = true
    end
    local origin = z
    z = self:retreat(z, variables)
    for _, variable in ipairs(variables) do
        local is_new = not was_pinned[variable.i]
            and (variable.steps > 0 or has_finished and self:is_held_up(z, variable))
        faded[#faded + 1] = (is_new or was_pinned[variable.i]) and variable or nil
        is_newly_singular = is_newly_singular or is_new and variable.column ~= nil
    end
    local has_unlinked = false
    each_link(faded, function(link)
        has_unlinked, z = has_unlinked or z[link] ~= 0, with(z, link, 0)
    end)
    if not has_unlinked then return z, faded, is_newly_singular end
    -- Without the links there is less rounding, so they need not go back as far.
    for _, variable in ipairs(faded) do
        z, variable.steps = with(z, variable.i, origin[variable.i]), 0
    end
    return self:retreat(z, faded), faded, is_newly_singular
end

---@return nadir.Array parameters
function Edges:clear_of_edges(z)
    for _, variable in ipairs(self.pinned) do
        z = self:climb(z, variable, CLEAR_OF_THE_EDGE)
    end
    return self.session:parameters(z)
end

---Pins the variables that lean to their edges, and takes those that lean the other way as far as that pays.
---@param has_finished boolean the search gets no further
---@return boolean has_changed
---@return boolean is_newly_singular some covariance is
function Edges:review(has_finished)
    local session = self.session
    local saved, before = session:save(), session:variables()
    session:pin()
    local z, faded, is_newly_singular = self:find_faded(before, has_finished)
    local pinned, shortfall = {}, 0
    for _, variable in ipairs(faded) do
        local rise = self:rise(z, variable)
        if rise > 0 and rise < AT_THE_EDGE then
            pinned[#pinned + 1], shortfall = variable, shortfall + rise
        end
        if rise < 0 then z = self:climb(z, variable, 0) end
    end
    local mixed = #pinned > 1 and self:leave_corner(z, pinned)
    z, self.pinned = mixed or z, mixed and {} or pinned
    local flags = array.zeros(#z)
    for _, variable in ipairs(self.pinned) do
        flags[variable.i] = 1
    end
    each_link(self.pinned, function(link) flags[link] = 1 end)
    local has_changed = #self.pinned < #faded or core.sum(array.not_equal(z, before)) > 0
    if has_finished and not has_changed then
        self.shortfall, self.inside = shortfall, self:clear_of_edges(z)
    end
    if faded[1] then session:pin(z, flags) end
    if not self.pinned[1] then session:pin() end
    if not has_changed then session:restore(saved) end
    return has_changed, is_newly_singular
end

---Frees the pinned variances of covariances, and raises them until they matter.
function Edges:inflate()
    local session = self.session
    local z = session:variables()
    session:pin()
    for _, variable in ipairs(self.pinned) do
        z = variable.column and self:climb(z, variable, AT_THE_EDGE) or z
    end
    session:pin(z, array.zeros(#z))
    session:pin()
    self.pinned = {}
end

---Turns the verdict with pinned variables into that on the whole.
---@param outcome nadir.Outcome
---@return nadir.Outcome
function Edges:conclude(outcome)
    local marks, is_infinite = outcome.marks, {}
    for _, variable in ipairs(self.pinned) do
        local leaf = variable.leaf
        for k = 1, variable.column and leaf.count or 1 do
            local position = variable.column and leaf.offset + k or variable.position
            is_infinite[position] = variable.back < 0 and leaf.domain == "positive"
        end
    end
    local bound, unbounded, edges, infinities = {}, {}, {}, {}
    for _, i in ipairs(marks.bound or {}) do
        bound[#bound + 1] = is_infinite[i] == nil and i or nil
    end
    for i = 1, self.task.layout.size do
        if is_infinite[i] ~= nil then
            table.insert(unbounded, i)
            table.insert(is_infinite[i] and infinities or edges, i)
        end
    end
    marks.bound, marks.unbounded, outcome.edges, outcome.infinities =
        bound[1] and bound, unbounded, edges, infinities
    outcome.status, outcome.cause = "no_finite_optimum", "rest_holds"
    outcome.shortfall, outcome.inside = self.shortfall, self.inside
    return outcome
end

---@param task nadir.Task
---@param session nadir.Session
---@return nadir.Edges
return function(task, session)
    local saved = session:save()
    session:pin()
    session:move(task.layout.start)
    local first = session:variables()
    session:restore(saved)
    return setmetatable(
        { task = task, session = session, f = task:metered().f, first = first, pinned = {}, shows = SHOWS },
        Edges
    )
end
