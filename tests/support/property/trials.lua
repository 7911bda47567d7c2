-- Trial number k: a family, its noisy data in a disguise, a poor start and a way to fit, all drawn from the seed k.
local P, families = require "support.property.parameters", require "support.property.families"
local nd, plain = require "nadir", require "support.property.plain"
local map = plain.map

local M = {}

-- Each list is drawn from evenly, so a repeated entry is more common.
local LARGEST_POWERS = { 0, 2, 2, 5, 9, 9 } -- of the disguise: half the trials have a mild one, or none
local DOMAINS = { "free", "free", "open", "open", "closed" }
local STARTS = { "near", "near", "far", "far", "far", "far", "ones", "zeros" }
local START_FACTORS = { near = 2, far = 10 } -- by which a start may be off
local NOISES = { 0.01, 0.03, 0.1 } -- of a curve, whose height is 1 to 3
local CURVE_SIZES, SAMPLE_SIZES = { 20, 30, 50 }, { 40, 60, 100 }
local AS_TOTAL, BY_DIFFERENCES = 1 / 6, 1 / 8 -- the shares that use nd.minimize, and finite differences
local JITTER = 0.3 -- of the spacing: keeps x in order, yet breaks the ties of an even grid

local function pick(rng, list) return list[math.tointeger(rng:integer(nil, 1, #list))] end

local function draw_disguise(rng, family)
    local largest = pick(rng, LARGEST_POWERS)
    local function scale(allowed) return allowed and 10.0 ^ rng:integer(nil, -largest, largest) or 1 end
    local function shift(limit)
        local power = math.min(limit or 0, largest)
        return power > 0 and rng:uniform() < 0.5 and 10.0 ^ rng:integer(nil, 1, power) or 0
    end
    local sx, sy = scale(family.x), scale(not family.counts)
    return { sx = sx, sy = sy, x0 = sx * shift(family.shift_x), y0 = sy * shift(family.shift_y) }
end

local function draw_data(rng, family, truth, d)
    local count, noise = pick(rng, family.draw and SAMPLE_SIZES or CURVE_SIZES), pick(rng, NOISES)
    local first, last = table.unpack(family.x or { 0, 0 })
    local xs, ys = {}, {}
    for i = 1, count do
        local x = first + (last - first) * (i - 1 + rng:uniform(nil, 0, JITTER)) / (count - 1)
        local y, mark
        if family.draw then
            y, mark = family.draw(rng, x, table.unpack(truth))
        else
            y = family.canonical(x, table.unpack(truth)) + noise * rng:normal()
        end
        xs[i], ys[i] = mark or d.x0 + d.sx * x, d.y0 + d.sy * y
    end
    return xs, ys
end

--- A canonical guess: a share is anything, a place is off by up to the span of the data, and the rest by a factor.
local function guess(rng, parameter, truth, factor)
    if parameter.open == "probability" then return rng:uniform(nil, 0.1, 0.9) end
    if parameter.origin then return truth + rng:uniform(nil, -1, 1) * math.log(factor, 10) end
    return truth * factor ^ rng:uniform(nil, -1, 1)
end

local function draw_start(rng, trial)
    local parameters, factor = trial.family.parameters, START_FACTORS[trial.start_kind]
    if factor then
        local c = map(parameters, function(parameter, j) return guess(rng, parameter, trial.truth[j], factor) end)
        local start = P.to_user(parameters, trial.disguise, c)
        -- Steep growth far from the origin has a height that underflows to 0, which is outside its domain.
        for _, parameter in ipairs(parameters) do
            if parameter.open and start[parameter.name] == 0 then return draw_start(rng, trial) end
        end
        return start
    end
    -- Even a naive user starts a share at a half, and what must be positive at 1.
    local start = {}
    for _, parameter in ipairs(parameters) do
        local is_one = trial.start_kind == "ones" or parameter.open
        start[parameter.name] = parameter.open == "probability" and 0.5 or is_one and 1 or 0
    end
    return start
end

--- The start as nadir gets it, with its domains.
local function declared_start(trial)
    local start = {}
    for j, parameter in ipairs(trial.family.parameters) do
        local value = trial.start[parameter.name]
        if trial.domains == "open" and parameter.open then
            value = nd[parameter.open](value)
        elseif trial.domains == "closed" and parameter.bounds then
            local factor = parameter.convert(trial.disguise, trial.truth)
            local lower, upper = factor * trial.lower[j], factor * trial.upper[j]
            value = nd.bounded(math.max(lower, math.min(upper, value)), lower, upper < math.huge and upper or nil)
        end
        start[parameter.name] = value
    end
    return start
end

--- `truth`, `lower` and `upper` are canonical. `x`, `y`, `start` and `terms(p)` are the user's.
function M.draw(number)
    local rng, family = nd.rng(number), families[(number - 1) % #families + 1]
    local trial = { number = number, family = family, lower = {}, upper = {} }
    trial.truth = map(
        family.parameters,
        function(parameter) return rng:uniform(nil, parameter.low, parameter.high) end
    )
    trial.disguise = draw_disguise(rng, family)
    trial.x, trial.y = draw_data(rng, family, trial.truth, trial.disguise)
    trial.domains, trial.start_kind = pick(rng, DOMAINS), pick(rng, STARTS)
    trial.start = draw_start(rng, trial)
    local as_total = rng:uniform() < AS_TOTAL or family.absolute
    trial.solver = as_total and "minimize" or family.draw and "mle" or "curve_fit"
    trial.differentiation = rng:uniform() < BY_DIFFERENCES and "finite-difference" or nil
    for j, parameter in ipairs(family.parameters) do
        trial.lower[j], trial.upper[j] = -math.huge, math.huge
        if trial.domains == "closed" and parameter.bounds then
            trial.lower[j], trial.upper[j] = parameter.bounds(trial.truth[j])
        end
    end
    local x, y = nd.array(trial.x), nd.array(trial.y)
    function trial.terms(p) return family.draw and family.user(x, y, p) or family.user(x, p) - y end
    return trial
end

--- nadir's result.
function M.fit(trial)
    local family, start = trial.family, declared_start(trial)
    local options = { quiet = true, differentiation = trial.differentiation }
    if trial.solver == "curve_fit" then return nd.curve_fit(family.user, trial.x, trial.y, start, options) end
    if trial.solver == "mle" then return nd.mle(trial.terms, start, options) end
    return nd.minimize(function(p)
        local terms = trial.terms(p)
        return nd.sum(family.draw and -terms or family.absolute and nd.abs(terms) or terms ^ 2)
    end, start, options)
end

function M.describe(trial)
    local d = trial.disguise
    return ("%d %s [x: %g + %g u, y: %g + %g v; start %s, %s, %s%s]"):format(
        trial.number,
        trial.family.name,
        d.x0,
        d.sx,
        d.y0,
        d.sy,
        trial.start_kind,
        trial.domains,
        trial.solver,
        trial.differentiation and " by differences" or ""
    )
end

return M
