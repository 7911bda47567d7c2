---Sorts converged runs, as they come, into optima. Two runs share one if they end close together, with no hill between.
local array = require "nadir.array"
local new_index = require "nadir.parallel.neighbours"
local numbers = require "nadir.base.numbers"
local parallel = require "nadir.parallel"

-- Runs are close within this many tolerances. A parameter's size is at least this share of the spread of its starts.
local TOLERANCES, SHARE_OF_SPREAD = 100, 1e-2
-- Points within this share of their size have too few numbers between them to hold a hill.
local INDISTINCT = 2 ^ -46
-- Shares of the way from the worse point to the better: powers of the golden ratio, which no period divides.
local PROBES = { 0.381966, 0.618034, 0.090170, 0.013156, 0.001186 }
-- A hill rises by this share of the value and this many times the noise; and, unlike rounding, it is still there after
-- each of a few steps of this share of the way.
local HILL_SHARE, HILL_IN_NOISE, HILL_STEPS, HILL_STEP = 1e-13, 100, 8, 1e-4

---@class nadir.Basin
---@field run table the first to reach it
---@field index integer
---@field hits integer
---@field reach nadir.Array how far each parameter has been seen to stray within it

---@class nadir.Basins
---@field height fun(theta: nadir.Array): number what the solver lowers
---@field floor nadir.Array the least size of each parameter
---@field scale nadir.Array the spread of each, by which distances are compared
---@field closeness number
---@field converged integer
---@field points nadir.Neighbours all basins
---@field ridges nadir.Neighbours those on a ridge, by the parameters that no ridge moves
---@field on_ridges nadir.Array 1 for each other parameter
---@field [integer] nadir.Basin
local Basins = {}
Basins.__index = Basins

local function noise_of(a, b) return math.max(a.noise or 0, b.noise or 0) end

function Basins:size_of(theta) return array.max(array.abs(theta), self.floor) end

---The step from one run to another, less its part along a ridge that they share; nil unless they are close.
function Basins:step_between(a, b)
    local step, level = b.theta - a.theta, numbers.same_within(a.value, noise_of(a, b))
    if a.ridge and b.ridge and math.abs(a.value - b.value) <= level then
        step = step * (1 - array.max(a.ridge, b.ridge))
    end
    local size = array.max(self:size_of(a.theta), array.abs(b.theta))
    return array.max(array.abs(step) / size) <= self.closeness and step or nil
end

function Basins:height_at(theta)
    local succeeded, height = pcall(self.height, theta)
    return succeeded and height == height and height or math.huge
end

function Basins:has_hill(from, step, noise)
    local length = array.max(array.abs(step) / self:size_of(from))
    if length <= INDISTINCT then return false end
    local top, other = self:height_at(from), self:height_at(from + step)
    if other > top then
        from, step, top = from + step, -step, other
    end
    local level = top + HILL_SHARE * math.abs(top) + HILL_IN_NOISE * noise
    local pace = math.max(HILL_STEP, INDISTINCT / length / (4 * HILL_STEPS))
    for _, share in ipairs(PROBES) do
        local steps = 0
        while steps < HILL_STEPS and self:height_at(from + (share + steps * pace) * step) > level do
            steps = steps + 1
        end
        if steps == HILL_STEPS then return true end
    end
    return false
end

---Whether a run has ended in this basin.
---@param basin nadir.Basin
---@return boolean
function Basins:holds(basin, run)
    local step = self:step_between(basin.run, run)
    if not step then return false end
    if array.max(array.abs(step) - basin.reach) <= 0 then return true end
    if self:has_hill(basin.run.theta, step, noise_of(basin.run, run)) then return false end
    basin.reach = array.max(basin.reach, array.abs(step))
    return true
end

---Whether a run from the end of another has stayed there, at the same value.
---@return boolean
function Basins:is_repeat(run, again)
    local aside = run.theta + self.closeness / TOLERANCES * self:size_of(run.theta)
    local rise = math.abs(self:height_at(aside) - self:height_at(again.theta))
    local level = rise + numbers.same_within(run.value, noise_of(run, again))
    return math.abs(run.value - again.value) <= level and self:step_between(run, again) ~= nil
end

---The basin of `index` that holds the run. Only the nearest can.
---@param index nadir.Neighbours
function Basins:find(index, run)
    local nearest = index:nearest(run.theta, 2 * self.closeness * self:size_of(run.theta), function(basin)
        local step = self:step_between(basin.run, run)
        return step and array.max(array.abs(step) / self.scale)
    end)
    return nearest and self:holds(nearest, run) and nearest or nil
end

function Basins:note_ridge(ridge)
    if array.max(ridge - self.on_ridges) <= 0 then return end
    self.on_ridges = array.max(self.on_ridges, ridge)
    self.ridges = new_index((1 - self.on_ridges) / self.scale)
    for _, basin in ipairs(self) do
        if basin.run.ridge then self.ridges:add(basin.run.theta, basin) end
    end
end

---@return nadir.Basin|nil basin unless the run has not converged
function Basins:add(index, run)
    if parallel.is_failure(run) or run.status ~= "converged" then return nil end
    self.converged = self.converged + 1
    if run.ridge then self:note_ridge(run.ridge) end
    local basin = run.ridge and self:find(self.ridges, run) or self:find(self.points, run)
    if not basin then
        basin = { run = run, index = index, hits = 0, reach = array.zeros(#run.theta) }
        self[#self + 1] = basin
        self.points:add(run.theta, basin)
        if run.ridge then self.ridges:add(run.theta, basin) end
    end
    basin.hits = basin.hits + 1
    return basin
end

---The expected share of starts that lead to optima not yet seen (Boender and Rinnooy Kan 1987).
function Basins:unseen()
    return self.converged > #self + 1 and #self * (#self + 1) / (self.converged * (self.converged - 1)) or 1
end

---The runs that have reached the best value, at any optimum. All roots are as good.
---@return integer
function Basins:hits_of_best()
    local best, hits = self[1] and self[1].run, 0
    for _, basin in ipairs(self) do
        best = basin.run.sign * (basin.run.value - best.value) < 0 and basin.run or best
    end
    for _, basin in ipairs(self) do
        local gap = basin.run.sign * (basin.run.value - best.value)
        hits = hits + (gap <= numbers.same_within(best.value, noise_of(best, basin.run)) and basin.hits or 0)
    end
    return hits
end

---@param starts nadir.Array a column for each
---@param task nadir.Task
---@param tolerance? number
---@return nadir.Basins
return function(starts, task, tolerance)
    local centre = starts:column(1)
    local spread = array.mean(array.abs(starts - array.columns(centre)), "rows")
    local floor = array.min(spread, array.where(centre, array.abs(centre), math.huge))
    local scale = array.where(spread, spread, array.where(centre, array.abs(centre), 1))
    return setmetatable({
        height = function(theta) return task:minimised(theta) end,
        floor = SHARE_OF_SPREAD * array.where(floor, floor, 1),
        scale = scale,
        closeness = TOLERANCES * (tolerance or 1e-6),
        converged = 0,
        points = new_index(1 / scale),
        ridges = new_index(1 / scale),
        on_ridges = array.zeros(#centre),
    }, Basins)
end
