-- The judge's standard errors: the canonical information at nadir's answer, carried to the user's parameters.
local P, plain = require "support.property.parameters", require "support.property.plain"
local map = plain.map

local M = {}

local TOLERANCE = 0.01 -- an error is wrong beyond this share
local STRETCHES = { 1, 3 } -- an error must be wrong by two lengths of difference, so the judge's own flaws show
local INVOLVED = 0.01 -- a smaller share of a parameter in an unresolved direction may be rounding
-- The least eigenvalue that first and second differences resolve: outright, and as a share of the largest.
local RESOLVED = { curve = { 1e-8, 1e-14 }, likelihood = { 1e-4, 1e-8 } }

--- The least and the most that each variance can be. Where a direction is unresolved, there is no most.
local function variances(trial, problem, c, stretch)
    local family, axes = trial.family, problem:axes(c)
    local information = family.draw and problem:hessian(c, axes, stretch)
        or select(2, problem:first_order(c, axes, stretch))
    local values, vectors = plain.eigen(information)
    local outright, share = table.unpack(RESOLVED[family.draw and "likelihood" or "curve"])
    local floor = math.max(outright, share * math.max(0, table.unpack(values)))
    local function users(at) return P.from_origin(family.parameters, trial.disguise, at) end
    local carried = problem.slopes(users, c, axes)
    -- The information of a curve has s^2 = RSS / n. Parameters on a bound may or may not count against n.
    local count = #problem.y
    local function correction(fitted) return family.draw and 1 or count / (count - fitted) end
    return map(c, function(_, j)
        local slopes = map(carried, function(column) return column[j] end)
        local variance, rank = 0, 0
        for k, vector in ipairs(vectors) do
            local part = plain.dot(slopes, vector) ^ 2
            if values[k] > floor then
                variance, rank = variance + part / values[k], rank + 1
            elseif part > INVOLVED ^ 2 * plain.dot(slopes, slopes) then
                variance = variance + part / floor
            end
        end
        return { variance * correction(rank), rank < #axes and math.huge or variance * correction(#c) }
    end)
end

--- A sentence for each of the errors `se` that is wrong at the canonical point `c`.
function M.wrong(trial, problem, c, se)
    local family, wrong = trial.family, {}
    if family.on_kink and family.on_kink(c, problem.x) then return wrong end
    local short, long
    for j, parameter in ipairs(family.parameters) do
        local given = se[parameter.name]
        if given == given then
            short = short or variances(trial, problem, c, STRETCHES[1])
            long = long or variances(trial, problem, c, STRETCHES[2])
            local least = math.sqrt(math.min(short[j][1], long[j][1]))
            local most = math.sqrt(math.max(short[j][2], long[j][2]))
            if given < (1 - TOLERANCE) * least or given > (1 + TOLERANCE) * most then
                local truth = (most < math.huge and "%.5g" or "at least %.5g"):format(least)
                wrong[#wrong + 1] = ("the error of %s is %s, not %.5g"):format(parameter.name, truth, given)
            end
        end
    end
    return wrong
end

return M
