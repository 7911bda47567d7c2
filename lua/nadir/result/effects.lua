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

---@type table<nadir.Result, nadir.Result>, table<nadir.Result, nadir.Result>
local joints, listings = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

---@param fit nadir.Result
---@param spread nadir.Spread
---@return nadir.Result
local function new_view(fit, layout, theta, spread)
    local labels = results.origin(fit).effects.labels
    local se = core.elementwise.where(spread.withheld, 0 / 0, core.elementwise.sqrt(spread.variances))
    return results.new({
        solver = fit.solver,
        converged = fit.converged,
        constraints = fit.constraints,
        se = layout:shape(se, 0),
        labels = labels and layout:names(labels),
    }, { layout = layout, theta = theta, spread = spread })
end

---The fit in which the random effects are parameters too; or for a fit without any, itself.
---@param fit nadir.Result
---@return nadir.Result
function M.joint_fit(fit)
    local origin = results.origin(fit)
    local effects = origin.effects
    if not effects then return fit end
    joints[fit] = joints[fit]
        or new_view(fit, new_layout("a fit", origin.layout:joint_start()), effects.theta, effects.spread)
    return joints[fit]
end

---@param fit nadir.Result
---@return integer count of the effects that have a flat prior
local function count_flat(fit)
    local origin, count = results.origin(fit), 0
    for k, leaf in ipairs(origin.effects and origin.layout.effects or {}) do
        count = count + (origin.effects.is_flat[k] and leaf.count or 0)
    end
    return count
end

---That of the parameters and of some of the effects.
---@param spread nadir.Spread of all
---@param is_effect nadir.Array
---@param is_kept nadir.Array
---@return nadir.Spread
local function part_of(spread, is_effect, is_kept)
    local rows, sparse = core.which(is_kept), spread.sparse or {}
    local part = { sparse = sparse, variances = spread.variances[rows], withheld = spread.withheld[rows] }
    if sparse.information then
        local from, to = core.which(is_kept[core.which(is_effect)]), core.which(is_effect[rows])
        part.sparse = {
            information = sparse.information,
            stretch = core.sparse(to, from, core.fill(1, 0, #to), #rows, sparse.stretch.columns),
            axes = sparse.axes[rows],
            scale = sparse.scale,
        }
    end
    return part
end

---What tables list: the parameters, and under REML the coefficients too. Anything but such a fit is returned as it is.
---@param fit nadir.Result
---@return nadir.Result
function M.with_coefficients(fit)
    if not results.is_result(fit) or count_flat(fit) == 0 then return fit end
    if not listings[fit] then
        local origin, is_left_out = results.origin(fit), {}
        local layout, effects = origin.layout, origin.effects --[[@as nadir.Effects]]
        for k, leaf in ipairs(layout.effects) do
            is_left_out[leaf] = not effects.is_flat[k]
        end
        local is_kept = 1 - layout:effect_mask(is_left_out)
        listings[fit] = new_view(
            fit,
            new_layout("a fit", layout:joint_start(is_left_out)),
            effects.theta[core.which(is_kept)],
            part_of(effects.spread, layout:effect_mask(), is_kept)
        )
    end
    return listings[fit]
end

---@param points integer of the quadrature
---@return string
function M.method(points)
    return points == 1 and "Laplace's approximation" or ("quadrature on %d points"):format(points)
end

---@param fit nadir.Result
---@return string
function M.describe(fit)
    local origin, parts = results.origin(fit), {}
    for k, leaf in ipairs(origin.layout.effects) do
        local prior = origin.effects.is_flat[k] and ", flat prior" or ""
        parts[k] = ("%s (%d%s)"):format(text.printable(leaf.path), leaf.count, prior)
    end
    return ("%s integrated out by %s"):format(text.list(parts), M.method(origin.effects.points))
end

---Why the likelihoods of two fits are not of one kind, if they are not.
---@param small nadir.Result
---@param big nadir.Result
---@return string|nil
function M.mismatch(small, big)
    local first, second = results.origin(small).effects, results.origin(big).effects
    if count_flat(small) ~= count_flat(big) then
        return "restricted likelihoods (REML) compare only where the same coefficients are integrated out; fit both \z
            with those as ordinary parameters"
    elseif first and second and first.points ~= second.points then
        return "the fits differ in `quadrature`, and the error of one approximation would pass for evidence"
    end
    return nil
end

return M
