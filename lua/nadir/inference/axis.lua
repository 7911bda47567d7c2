---One side of a parameter's estimate, measured by a length from 0 up: on a log or logit scale for an open domain.
local array = require "nadir.array"

-- The search follows a level profile to this many first steps, or on a log scale this factor. Much further, rounding
-- in the model makes crossings of its own.
local REACH = 1e9
-- A log scale ends at 1e±100, and a logit where 1 - p has only a few bits left.
local LAST_LOG, LAST_LOGIT = 230, 34
-- On those scales: the step where there is no error to go by, and the longest steps, first and later, from which
-- the other parameters can still follow.
local BLIND_LOG_STEP, LONGEST_FIRST_LOG_STEP, LONGEST_LOG_STEP = 0.5, 2, 8
-- The step without an error on a plain scale, as a share of the parameter's size.
local BLIND_SHARE = 0.1
-- Poles gather at zero, but so do removable gaps such as Box-Cox's, so the search stops just short of it.
local SHORT_OF_ZERO = 1 - 1e-4
-- Values this close, relative to their size, are neighbours.
local ROUNDING = 2 ^ -51

---@class nadir.Axis
---@field at fun(length: number): number the parameter's value
---@field length_of fun(value: any): any
---@field grain fun(length: number): number the least change of length that moves the parameter
---@field se number as a length, or NaN
---@field step number a first step: to the Wald limit, if there is one
---@field longest_step number
---@field last number the length at which the scale ends
---@field reach number beyond which a level profile counts as having no limit
---@field landmark? number a length that no step may pass over
---@field edge number of the domain, as the parameter's value
---@field has_no_walls? boolean a value that is not finite is a failure of the numerics, and no end of the model
---@field is_closed? boolean the edge is at `last`, and belongs to the domain

local function plain_axis(x, start, se, side, edge, critical)
    local size, last = math.max(math.abs(x), math.abs(start)), side * (edge - x)
    local step = se > 0 and critical * se or BLIND_SHARE * (size > 0 and size or 1)
    return {
        at = function(length) return length >= last and edge or x + side * length end,
        length_of = function(value) return side * (value - x) end,
        grain = function(length) return ROUNDING * math.max(math.abs(x + side * length), length) end,
        se = se,
        step = step,
        longest_step = math.huge,
        last = last,
        reach = REACH * step + 2 * size,
        landmark = side * x < 0 and SHORT_OF_ZERO * math.abs(x) or nil,
        is_closed = last < math.huge,
    }
end

local function log_axis(x, se, side)
    return {
        at = function(length) return x * math.exp(side * length) end,
        length_of = function(value) return side * array.log(value / x) end,
        grain = function(length) return ROUNDING * math.max(length, 1) end,
        se = se / x,
        last = LAST_LOG - side * math.log(x),
    }
end

local function logit_axis(x, se, side)
    local centre = array.logit(x)
    local function at(length) return array.sigmoid(centre + side * length) end
    return {
        at = at,
        length_of = function(value) return side * (array.logit(value) - centre) end,
        grain = function(length) return ROUNDING * (math.abs(centre) + length + 1 / (1 - at(length))) end,
        se = se / (x * (1 - x)),
        last = (side < 0 and LAST_LOG or LAST_LOGIT) - side * centre,
    }
end

---@param layout nadir.Layout
---@param i integer
---@param x number the estimate
---@param se number
---@param side 1|-1
---@param critical number
---@return nadir.Axis
return function(layout, i, x, se, side, critical)
    local domain, start, lower, upper = layout:domain_of(i), layout.start[i], layout:edges()
    local edge = (side < 0 and lower or upper)[i]
    local axis ---@type any
    if domain == "free" or domain == "bounded" then
        axis = plain_axis(x, start, se, side, edge, critical)
    else
        axis = (domain == "positive" and log_axis or logit_axis)(x, se, side)
        axis.step = se > 0 and math.min(critical * axis.se, LONGEST_FIRST_LOG_STEP) or BLIND_LOG_STEP
        axis.longest_step, axis.last = LONGEST_LOG_STEP, math.max(axis.last, 0)
        -- An estimate may have run to the edge, from where the start is the only sign of its natural size.
        axis.reach = math.log(REACH) + math.max(axis.length_of(start), 0)
    end
    axis.edge = edge
    return axis
end
