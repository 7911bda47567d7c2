---A task as a global search sees it: random points, quick descents to the nearest minimum, and the best so far.
---Descents have no verdict, and keep to the ranges. Places are the parameters, with the logarithms of positive ones.
local array = require "nadir.array"
local core = require "nadir.core"
local feasibility = require "nadir.solve.feasibility"
local numbers = require "nadir.base.numbers"
local parameters = require "nadir.model.parameters"
local solve = require "nadir.solve"
local starts = require "nadir.parallel.starts"
local strategy = require "nadir.solve.strategy"
local tasks = require "nadir.model.task"

local each = core.elementwise

-- Random points are drawn in Latin hypercubes of this many.
local DRAWS = 64
-- A descent that needs more iterations than the first, and the second for each variable, is compared where it stands.
local ITERATIONS, ITERATIONS_PER_VARIABLE = 50, 5
-- With more variables than this, Newton's method takes longer than L-BFGS to come near a minimum.
local MOST_FOR_NEWTON = 12
-- A step of L-BFGS-B costs the cube of its memory.
local MEMORY_AT_BOUNDS = 4
-- Two minima are one within this share of each parameter's width, or of their value.
local SAME_PLACE, SAME_VALUE = 1e-4, 1e-9
-- Within this share of its start, a parameter has reached the edge of an open domain, and no longer has any effect.
local AT_EDGE = 1e-10
-- A search that keeps gaining ends after this many times its patience.
local MOST_PATIENCES = 20

---@class nadir.Minimum
---@field value number the minimised one; infinite where there is none, or the constraints do not hold
---@field place nadir.Array
---@field theta nadir.Array
---@field from nadir.Array where its descent began

---@class nadir.Exploration
---@field search "hopping"|"evolution"
---@field task nadir.Task
---@field layout nadir.Layout
---@field ranges? table
---@field patience integer descents without a gain, after which the search ends
---@field population? integer
---@field session? nadir.Session the latest that a run has opened

---@class nadir.Landscape
---@field plan nadir.Exploration
---@field task nadir.Task the plan's, bounded by the ranges
---@field rng nadir.Rng
---@field size integer
---@field lower nadir.Array
---@field upper nadir.Array
---@field is_positive? nadir.Array
---@field is_joint? nadir.Array
---@field widths nadir.Array over which random places spread
---@field draws nadir.Array
---@field drawn integer
---@field uniforms number[] yet to be used
---@field session? nadir.Session
---@field search? nadir.Search once the function has been finite
---@field method string
---@field verifies boolean a minimum must pass the verdict to become the best
---@field best? nadir.Minimum
---@field descents integer
---@field last_gain integer
---@field evaluations integer of the sessions that have closed
---@field max_evaluations number
---@field deadline number
---@field errors integer
---@field first_error? string
local Landscape = {}
Landscape.__index = Landscape

local function lies_between(lower, theta, upper)
    return each.less_equal(lower, theta) * each.less_equal(theta, upper)
end

---The edges of the domains, with the open ones drawn in a little.
---@param layout nadir.Layout
local function off_the_edges(layout)
    local lower, upper = layout:edges()
    for i = 1, layout.size do
        local domain, start = layout:domain_of(i), layout.start[i]
        if domain == "positive" then
            lower[i], upper[i] = AT_EDGE * start, start / AT_EDGE
        elseif domain == "probability" or domain == "simplex" then
            lower[i], upper[i] = AT_EDGE * start, 1 - AT_EDGE * (1 - start)
        end
    end
    return lower, upper
end

---From 0 to 1. The user's function may draw from math.random, or seed it.
---@return number
function Landscape:uniform()
    if not self.uniforms[1] then self.uniforms = self.rng:uniform(DRAWS):tolist() end
    return table.remove(self.uniforms)
end

---From 1 to `count`.
---@param count integer
---@return integer
function Landscape:pick(count) return math.floor(self:uniform() * count) + 1 end

---A mask with 1 for one parameter, and for each other with this chance.
---@param chance number
---@return nadir.Array
function Landscape:choose(chance)
    local mask = chance > 0 and each.less(self.rng:uniform(self.size), chance) or array.zeros(self.size)
    mask[self:pick(self.size)] = 1
    return mask
end

---@param theta nadir.Array
---@return nadir.Array
function Landscape:place_of(theta)
    return self.is_positive and each.where(self.is_positive, each.log(theta), theta) or theta
end

function Landscape:draw_parameters()
    if self.drawn % DRAWS == 0 then
        self.draws = starts.sample(self.plan.layout, DRAWS, self.plan.ranges, self.rng:integer(nil, 1 << 52))
    end
    self.drawn = self.drawn + 1
    return self.draws:column((self.drawn - 1) % DRAWS + 1)
end

---A random place, spread as the starts of a multi-start are.
---@return nadir.Array
function Landscape:draw() return self:place_of(self:draw_parameters()) end

---Twice the interquartile range, which for an even spread is all of it.
function Landscape:measure_widths()
    local places, widths = {}, array.zeros(self.size)
    for k = 1, DRAWS do
        places[k] = self:draw()
    end
    for i = 1, self.size do
        local entries = {}
        for k, place in ipairs(places) do
            entries[k] = place[i]
        end
        table.sort(entries)
        widths[i] = 2 * (entries[3 * DRAWS // 4] - entries[DRAWS // 4])
    end
    return widths
end

function Landscape:spent() return self.evaluations + (self.session and select(2, self.session:progress()) or 0) end

function Landscape:open()
    return self.task:open {
        max_evaluations = self.max_evaluations - self.evaluations,
        max_time = self.deadline - core.clock(),
    }
end

function Landscape:__close()
    local _ <close> = self.session
    self.evaluations = self:spent()
    self.session, self.search = nil, nil
end

---Moves to a place. What lies outside the ranges, or has reached the edge of an open domain, is drawn afresh.
function Landscape:move(place)
    local session = assert(self.session)
    local theta = self.is_positive and each.where(self.is_positive, each.exp(place), place) or place
    local is_inside = lies_between(self.lower, theta, self.upper)
    if core.sum(is_inside) < self.size then theta = each.where(is_inside, theta, self:draw_parameters()) end
    if self.is_joint then
        theta = theta:copy()
        starts.rejoin(self.plan.layout, theta)
    end
    session:move(theta)
    if self.is_joint and not numbers.are_finite(session:variables()) then
        theta = each.where(self.is_joint, self:draw_parameters(), theta)
        session:move(theta)
    end
    return theta
end

---Records the function at the session's point, unless it is not finite there, and chooses the method.
function Landscape:begin()
    local task, session = self.task, assert(self.session)
    local finite, replaying = solve.begin(task, session)
    -- A session takes its constraints only once.
    if not finite then return task.constraints and self:__close() end
    self.search = strategy.new(task, session, replaying or task:is_supplied())
    local sparse_routes = not task.constraints and self.search:sparse_routes()
    local method = task.constraints and "interior-point" or (sparse_routes or self.search:routes())[1][1]
    local is_dear = method == "trust-region" and not sparse_routes and self.size > MOST_FOR_NEWTON
    self.method = (is_dear or method == "bfgs") and "lbfgs" or method
end

---@param layout nadir.Layout
local function count_on_bounds(layout, theta)
    return layout.lower and core.sum(each.less_equal(each.min(theta - layout.lower, layout.upper - theta), 0)) or 0
end

---L-BFGS goes first even within bounds, since its steps are far cheaper, and its line search stops at them.
---@return string stop
function Landscape:run_method()
    local session, layout, method = assert(self.session), self.task.layout, self.method
    local settings = { max_iterations = ITERATIONS + ITERATIONS_PER_VARIABLE * self.size }
    local stop = session:run(method, settings)
    if method ~= "lbfgs" then return stop end
    if count_on_bounds(layout, (session:state())) > 0 then
        settings.memory = MEMORY_AT_BOUNDS
        return (session:run("lbfgsb", settings))
    end
    settings.scaled = self.search.exact
    return stop == "max_iterations" and session:run(method, settings) or stop
end

---@return nadir.Minimum|nil
function Landscape:try_descent(place)
    self.session = self.session or self:open()
    self.plan.session = self.session
    local task, session, from = self.task, assert(self.session), self:move(place)
    if not self.search then self:begin() end
    if not self.search then return nil end
    local stop = self:run_method()
    if strategy.LIMITS[stop] or stop == "not_finite" then return nil end
    -- A recording is checked only near where it was made, so the value is that of a plain call.
    local value, theta = session:value(), session:state()
    if not numbers.are_finite(value) or task.constraints and feasibility.broken(task, session)[1] then
        return nil
    end
    local found = { value = value, theta = theta, place = self:place_of(theta), from = from }
    if not (self.verifies and self:is_gain(found)) then return found end
    local rests_on_a_range = count_on_bounds(task.layout, theta) > count_on_bounds(self.plan.layout, theta)
    return not rests_on_a_range and self.search:judge(self.method, stop).status == "converged" and found or nil
end

---@param found nadir.Minimum
function Landscape:is_gain(found)
    return not self.best or found.value < self.best.value and not self:is_same(found, self.best)
end

---Whether two descents have ended at one minimum, or at its mirror images.
---@param a nadir.Minimum
---@param b nadir.Minimum
---@return boolean
function Landscape:is_same(a, b)
    if a.value == math.huge or b.value == math.huge then return false end
    return math.abs(a.value - b.value) <= SAME_VALUE * math.abs(a.value)
        or core.largest(each.abs(a.place - b.place) - SAME_PLACE * self.widths) <= 0
end

---The minimum below a place. One where the function raises an error is passed over, as NaN is, and counted.
---@param place nadir.Array
---@return nadir.Minimum
function Landscape:descend(place)
    local succeeded, found = pcall(self.try_descent, self, place)
    self.descents = self.descents + 1
    if not succeeded then
        if core.interrupted() then error(found, 0) end
        self.errors, self.first_error = self.errors + 1, self.first_error or tostring(found):match("[^\n]*")
        self:__close()
    end
    if not (succeeded and found) then return { value = math.huge, place = place, theta = place, from = place } end
    if self:is_gain(found) then self.last_gain = self.descents end
    if not self.best or found.value < self.best.value then self.best = found end
    return found
end

---@return boolean
function Landscape:is_exhausted()
    local patience = self.plan.patience
    return self.descents - self.last_gain >= patience
        or self.descents >= MOST_PATIENCES * patience
        or self:spent() >= self.max_evaluations
        or core.clock() >= self.deadline
        or core.interrupted()
end

---Where the solver may start to finish the best minimum: there, but off the edges; and where its descent began.
---@return nadir.Array[]
function Landscape:final_starts()
    local best, layout = assert(self.best), self.plan.layout
    local lower, upper = off_the_edges(layout)
    local theta = each.where(lies_between(lower, best.theta, upper), best.theta, best.from)
    starts.rejoin(layout, theta)
    return pcall(layout.restart, layout, theta) and { theta, best.from } or { best.from }
end

---1 for each parameter that passes the test; nil if none does.
local function mask_of(layout, test)
    local mask = array.zeros(layout.size)
    for i = 1, layout.size do
        mask[i] = test(layout:locate(i).domain) and 1 or 0
    end
    return core.sum(mask) > 0 and mask or nil
end

local function overlay(base, fields) return setmetatable(fields, { __index = base }) end

---A task of the run's own, within more bounds. A recording, or any other state, that runs shared would make each depend
---on those before it.
---@param original nadir.Task
---@return nadir.Task
local function copy_within(original, lower, upper)
    local start, options =
        original.layout:restart(original.layout.start), overlay(original.options, { method = "auto" })
    local task = tasks.new(original.who, original.kind, original.user, start, options, original.curve)
    task.store = false
    if core.sum(array.isfinite(lower) + array.isfinite(upper)) == 0 then return task end
    local inside = each.min(each.max(task.layout.start, lower), upper)
    task.layout = overlay(task.layout, { lower = lower, upper = upper, start = inside })
    return task
end

---@param plan nadir.Exploration
---@param rng nadir.Rng
---@param verifying? integer makes a landscape that verifies, with at most this many evaluations
---@return nadir.Landscape
return function(plan, rng, verifying)
    local layout = plan.layout
    local lower, upper = starts.region(layout, plan.ranges)
    local is_open = mask_of(layout, function(domain) return domain ~= "free" and domain ~= "bounded" end) or 0
    local least, most = off_the_edges(layout)
    local self = setmetatable({
        plan = plan,
        task = copy_within(
            plan.task,
            each.where(is_open, -math.huge, lower),
            each.where(is_open, math.huge, upper)
        ),
        rng = rng,
        size = layout.size,
        lower = each.max(lower, least),
        upper = each.min(upper, most),
        is_positive = mask_of(layout, function(domain) return domain == "positive" end),
        is_joint = mask_of(layout, parameters.is_joint),
        verifies = verifying ~= nil,
        max_evaluations = math.min(plan.task.options.max_evaluations or math.huge, verifying or math.huge),
        drawn = 0,
        uniforms = {},
        descents = 0,
        last_gain = 0,
        evaluations = 0,
        deadline = core.clock() + (plan.task.options.max_time or math.huge),
        errors = 0,
    }, Landscape)
    self.widths = self:measure_widths()
    return self
end
