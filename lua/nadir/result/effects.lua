---The random effects of a fit. Together with its parameters they make a second fit, which lends them every tool that
---needs only estimates and a covariance.
local core = require "nadir.core"
local new_layout = require "nadir.model.layout"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

---What a fit keeps of its random effects.
---@class nadir.Effects
---@field theta nadir.Array the estimates and the modes, in the joint's order
---@field spread nadir.Spread of those
---@field points integer of the quadrature
---@field is_flat boolean[] for each leaf of effects, whether it has a flat prior
---@field is_at_edge boolean the fit has not converged, but only because some parameters are at the edge of their domain
---@field labels? table

---@type table<nadir.Result, nadir.Result>
local joints = setmetatable({}, { __mode = "k" })

---The fit in which the random effects are parameters too; or for a fit without any, itself.
---@param fit nadir.Result
---@return nadir.Result
function M.joint_fit(fit)
    local origin = results.origin(fit)
    local effects = origin.effects
    if not effects then return fit end
    if not joints[fit] then
        local layout, spread = new_layout("a fit", origin.layout:joint_start()), effects.spread
        local se = core.elementwise.where(spread.withheld, 0 / 0, core.elementwise.sqrt(spread.variances))
        joints[fit] = results.new({
            solver = fit.solver,
            converged = fit.converged,
            se = layout:shape(se, 0),
            labels = effects.labels and layout:names(effects.labels),
        }, { layout = layout, theta = effects.theta, spread = spread })
    end
    return joints[fit]
end

---@param fit nadir.Result
---@return nadir.Node[] leaves of the effects that have a flat prior
---@return integer count of those effects
local function flat_leaves(fit)
    local origin, leaves, count = results.origin(fit), {}, 0
    for k, leaf in ipairs(origin.effects and origin.layout.effects or {}) do
        if origin.effects.is_flat[k] then
            leaves[#leaves + 1], count = leaf, count + leaf.count
        end
    end
    return leaves, count
end

---What a summary lists: the parameters, and under REML the coefficients too.
---@param fit nadir.Result
---@return nadir.Result fit itself, or the joint one
---@return integer[]|nil positions in the joint one
function M.with_coefficients(fit)
    local leaves, count = flat_leaves(fit)
    if count == 0 then return fit end
    local joint, is_listed, positions = M.joint_fit(fit), {}, {}
    for _, list in ipairs { leaves, results.origin(fit).layout.leaves } do
        for _, leaf in ipairs(list) do
            is_listed[leaf.path] = true
        end
    end
    for _, leaf in ipairs(results.origin(joint).layout.leaves) do
        for k = 1, is_listed[leaf.path] and leaf.count or 0 do
            positions[#positions + 1] = leaf.offset + k
        end
    end
    return joint, positions
end

---@param fit nadir.Result
---@return string
function M.describe(fit)
    local origin, parts = results.origin(fit), {}
    for k, leaf in ipairs(origin.layout.effects) do
        local prior = origin.effects.is_flat[k] and ", flat prior" or ""
        parts[k] = ("%s (%d%s)"):format(text.printable(leaf.path), leaf.count, prior)
    end
    local points = origin.effects.points
    return ("%s integrated out by %s"):format(
        text.list(parts),
        points == 1 and "Laplace's approximation" or ("quadrature on %d points"):format(points)
    )
end

---Why the likelihoods of two fits are not of one kind, if they are not.
---@param small nadir.Result
---@param big nadir.Result
---@return string|nil
function M.mismatch(small, big)
    local first, second = results.origin(small).effects, results.origin(big).effects
    if select(2, flat_leaves(small)) ~= select(2, flat_leaves(big)) then
        return "restricted likelihoods (REML) compare only where the same coefficients are integrated out; fit both \z
            with those as ordinary parameters"
    elseif first and second and first.points ~= second.points then
        return "the fits differ in `quadrature`, and the error of one approximation would pass for evidence"
    end
    return nil
end

return M
