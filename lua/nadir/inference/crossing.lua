---Where a profile first reaches its threshold. The search marches outwards, and trusts a stretch only once its slope
---agrees with those of both its neighbours; otherwise it halves it. So a barrier or a pole inside a step shows.

local NAN = 0 / 0
-- A step aims to rise by this share of the threshold, which takes a parabola just past it in three.
local RISE = 0.35
-- A step is at most this many times the one before.
local GROWTH = 2
-- A stretch below this share of a step has too blurred a slope to vouch for the next.
local SHORTEST_STEP = 1e-3
-- Two slopes agree within this factor; or if carrying one on in place of the other misses by this share of the height.
local SLOPE_FACTOR, HARMLESS_MISS = 1.5, 0.02
-- A profile is level where its height has changed by less than this share since half the length.
local LEVEL = 1e-3
-- A fit started this many times further off than its present neighbour may have lost its way, and is made again.
local STALE_START = 8
-- A bracket this narrow, relative to its length, is a point; heights that still differ by JUMP across it are a jump.
local NARROWEST, JUMP = 1e-11, 1e-4
-- A point is no limit if the noise there, with its margin, is beyond this share of the deviance.
local NOISY_LIMIT = 1e-2
-- Enough fits to march to 1e9 steps and close in on a wall, several times over.
local MOST_FITS = 400
-- Fits that end in noise are slow, and more of them tell no more.
local MOST_NOISY_FITS = 6

---@class nadir.ProfilePoint
---@field height number the root of the deviance; infinite where the model is impossible
---@field noise number in its deviance, where that may exceed the noise at the estimates
---@field usable boolean the fit ended well; otherwise the height is only an upper bound
---@field start any for the fits beyond it
---@field length number along the axis
---@field leap number the length from the point that its own fit started from

---@class nadir.March
---@field axis nadir.Axis
---@field measure fun(value: number, start: any): nadir.ProfilePoint|nil
---@field critical number
---@field noise number in the deviance
---@field points nadir.ProfilePoint[] by length, from the estimate
---@field stride number the last step outwards
---@field gap number from the threshold, before the last interpolation
---@field noisy integer the fits that ended in noise
---@field abandoned? boolean
local March = {}
March.__index = March

function March:is_noisy(point) return point.noise > NOISY_LIMIT * self.critical ^ 2 end

---Fits at a length, starting from point k, and gives the new point.
function March:fit_after(k, length)
    local from = self.points[k]
    local point = self.measure(self.axis.at(length), from.start)
    if not point then
        self.abandoned = true
        return from
    end
    if self:is_noisy(point) and not point.usable then self.noisy = self.noisy + 1 end
    point.length, point.leap = length, length - from.length
    return point
end

function March:insert_after(k, length) table.insert(self.points, k + 1, self:fit_after(k, length)) end

---Stretch k runs from point k to the next.
function March:width(k) return self.points[k + 1].length - self.points[k].length end

function March:slope(k) return (self.points[k + 1].height - self.points[k].height) / self:width(k) end

function March:blur(point)
    local noise = math.max(self.noise, point.noise)
    return noise / (point.height + math.sqrt(noise))
end

function March:is_narrowest(k)
    local length = self.points[k + 1].length
    return self:width(k)
        <= math.max(NARROWEST * length, 2 * self.axis.grain(length), NARROWEST ^ 2 * self.axis.step)
end

---How far noise and rounding can move a stretch's slope.
function March:slope_blur(k)
    local rounding = self.axis.grain(self.points[k + 1].length) * math.abs(self:slope(k))
    return (self:blur(self.points[k]) + self:blur(self.points[k + 1]) + rounding) / self:width(k)
end

---Whether the stretches on both sides of point k agree. Before the estimate, the standard error gives the slope.
function March:is_smooth_at(k)
    local has_error = self.axis.se > 0
    if k == 1 and not has_error then return true end
    local before, after = k > 1 and self:slope(k - 1) or 1 / self.axis.se, self:slope(k)
    if after / before >= 1 / SLOPE_FACTOR and after / before <= SLOPE_FACTOR then return true end
    local bend = math.abs(after - before) - self:slope_blur(k) - (k > 1 and self:slope_blur(k - 1) or 0)
    -- From a bound the height rises as a square root, which no halving would straighten against its own size.
    local height = has_error and self.points[k].height or self.critical
    return bend * math.max(self:width(k), k > 1 and self:width(k - 1) or 0) <= HARMLESS_MISS * height
end

---The first stretch before point `last` that is not yet trusted.
---@return integer|nil
function March:doubtful_stretch(last)
    for k = 1, last - 1 do
        if not self:is_smooth_at(k) then
            local wider = k > 1 and self:width(k - 1) > self:width(k) and k - 1 or k
            if not self:is_narrowest(wider) then return wider end
        end
    end
end

function March:is_stale(k) return self.points[k + 1].leap > STALE_START * self:width(k) end

---Fits the far end of a stretch again, from its near end. Each fit is an upper bound, so the lower one stands.
function March:refit(k)
    local old = self.points[k + 1]
    local new = self:fit_after(k, old.length)
    old.leap = self:width(k)
    if new.height <= old.height + (new.usable and self:blur(new) or 0) then self.points[k + 1] = new end
end

function March:halve(k) self:insert_after(k, self.points[k].length + self:width(k) / 2) end

function March:is_root(point) return math.abs(point.height - self.critical) <= math.min(self:blur(point), JUMP) end

function March:may_be_limit(point) return point.usable and not self:is_noisy(point) end

---@return integer|nil
function March:first_outside()
    for k, point in ipairs(self.points) do
        if point.height >= self.critical or self:is_root(point) then return k end
    end
end

---The length at the threshold, by inverse interpolation through the three points about stretch k that are nearest it.
---@return number length
---@return number gap of the nearest
function March:interpolate(k)
    local function gap(point) return point.height - self.critical end
    local near = table.move(self.points, math.max(k - 2, 1), math.min(k + 3, #self.points), 1, {})
    table.sort(near, function(a, b) return math.abs(gap(a)) < math.abs(gap(b)) end)
    local count, offset = math.min(#near, 3), 0
    for i = 2, count do
        local term = near[i].length - near[1].length
        for j = 1, count do
            term = j == i and term or term * gap(near[j]) / (gap(near[j]) - gap(near[i]))
        end
        offset = offset + term
    end
    return near[1].length + offset, math.abs(gap(near[1]))
end

---Narrows stretch k, which holds the threshold: by interpolation while that halves the gap, and otherwise by halving.
function March:close_in(k)
    local length, gap = self:interpolate(k)
    local is_inside = length > self.points[k].length and length < self.points[k + 1].length
    if is_inside and gap <= self.gap / 2 then
        self.gap = gap
        self:insert_after(k, length)
    elseif self:is_stale(k) then
        self:refit(k)
    else
        self:halve(k)
    end
end

---Whether the profile has levelled off by point k.
function March:is_level(k)
    local point = self.points[k]
    for j = k - 1, 1, -1 do
        local other = self.points[j]
        if math.abs(point.height - other.height) > LEVEL * point.height + self:blur(point) then return false end
        if other.length <= point.length / 2 then return true end
    end
    return false
end

---The limit in stretch k, which cannot be narrowed.
function March:limit_at_narrowest(k)
    local inner, outer, axis = self.points[k], self.points[k + 1], self.axis
    if not inner.usable then return NAN end
    if outer.height == math.huge then
        if axis.is_closed and outer.length == axis.last then return axis.edge end
        -- A wall is a limit, except after a level stretch: there it is most likely an overflow.
        return (axis.has_no_walls or self:is_level(k)) and NAN or axis.at(inner.length)
    end
    local expected_rise = self.critical * self:width(k) / outer.length
    local is_continuous = outer.height - inner.height <= JUMP + SLOPE_FACTOR * expected_rise
    return is_continuous and self:may_be_limit(outer) and axis.at(inner.length + self:width(k) / 2) or NAN
end

function March:step_outwards()
    local axis, k = self.axis, #self.points
    local here, slope = self.points[k].length, k > 1 and self:slope(k - 1) or 0
    local aimed = slope > 0 and RISE * self.critical / slope or math.huge
    self.stride = k == 1 and RISE * axis.step or math.min(GROWTH * self.stride, aimed, axis.longest_step)
    local length = math.min(here + math.max(self.stride, 2 * axis.grain(here)), axis.last)
    -- A level profile ends at the reach, and a step far beyond it could land where the model is all rounding.
    for _, stop in ipairs { axis.reach, axis.landmark } do
        if here + SHORTEST_STEP * self.stride < stop and stop < length then
            length, self.stride = stop, stop - here
        end
    end
    self:insert_after(k, length)
    -- No later stretch will vouch for the last one.
    if length == axis.last and not self:is_narrowest(k) then self:halve(k) end
end

function March:is_at_end()
    local k, axis = #self.points, self.axis
    local length = self.points[k].length
    return length >= axis.last or length >= axis.reach and not axis.is_closed and self:is_level(k)
end

function March:is_all_usable()
    for _, point in ipairs(self.points) do
        if not point.usable then return false end
    end
    return true
end

---One move of the search.
---@return number|nil limit once it is known
---@return boolean|nil open
function March:advance()
    local outside = self:first_outside()
    local root = outside and self:is_root(self.points[outside]) and self.points[outside]
    local doubtful = self:doubtful_stretch(root and outside or outside and outside - 1 or #self.points)
    if doubtful then
        (self:is_stale(doubtful) and self.refit or self.halve)(self, doubtful)
    elseif root then
        return self:may_be_limit(root) and self.axis.at(root.length) or NAN
    elseif outside and not self:is_narrowest(outside - 1) then
        self:close_in(outside - 1)
    elseif outside then
        if not self:is_stale(outside - 1) then return self:limit_at_narrowest(outside - 1) end
        self:refit(outside - 1)
    elseif not self:is_at_end() then
        self:step_outwards()
    elseif self:is_all_usable() then
        return self.axis.edge, not self.axis.is_closed
    else
        return NAN
    end
end

---@param axis nadir.Axis
---@param measure fun(value: number, start: any): nadir.ProfilePoint|nil nil ends the search
---@param start any for the first fit
---@param critical number the height at the limit
---@param noise number in the deviance; positive
---@return number limit NaN where it could not be found
---@return boolean|nil open the profile never gets there, and the limit is the domain's edge
return function(axis, measure, start, critical, noise)
    local march = setmetatable({
        axis = axis,
        measure = measure,
        critical = critical,
        noise = noise,
        points = { { length = 0, leap = 0, height = 0, noise = 0, usable = true, start = start } },
        stride = 0,
        noisy = 0,
        gap = math.huge,
    }, March)
    for _ = 1, MOST_FITS do
        local limit, open = march:advance()
        if march.abandoned then break end
        if limit then return limit, open end
        if march.noisy >= MOST_NOISY_FITS then break end
    end
    return NAN
end
