---Profiles and joint regions.
local array = require "nadir.array"
local common = require "nadir.report.panels.common"
local effects = require "nadir.result.effects"
local errors = require "nadir.base.errors"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

---@return nadir.Panel
function M.profile_panel(profile)
    local ends, top = { array.min(profile.x), array.max(profile.x) }, 1.7 * profile.threshold
    local panel = { xlabel = profile.name, ylabel = "deviance", yrange = { 0, top } }
    panel[1] = {
        style = "guide",
        x = ends,
        y = { profile.threshold, profile.threshold },
        colour = "grey",
        label = text.number(100 * profile.level) .. "%",
    }
    if profile.se > 0 then
        panel[2] = {
            style = "dashed",
            x = profile.x,
            y = profile.wald,
            label = "Wald",
            colour = 2,
        }
    end
    panel[#panel + 1] = { style = "line", x = profile.x, y = profile.deviance, label = "profile" }
    return panel
end

---@param fit nadir.Result
---@return nadir.Figure
function M.profile(fit, options)
    local names = options.parameters or table.move(fit.names, 1, math.min(#fit.names, 12), 1, {})
    local panels = { across = math.min(#names, 2) }
    for k, name in ipairs(names) do
        panels[k] = M.profile_panel(fit:profile(name, { level = options.level, points = 31 }))
    end
    return panels
end

---The joint region of two parameters, with draws scattered over it.
---@param fit nadir.Result
---@return nadir.Figure
function M.ellipse(fit, options)
    fit = effects.with_coefficients(fit)
    if #fit.names < 2 then errors.fail("result:plot: an ellipse needs two parameters") end
    local origin, i, j = results.origin(fit), common.choose_axes(fit, options.parameters)
    local outline = fit:ellipse(i, j, options.level)
    local rng = require("nadir.array.random").rng(0)
    local correlation = fit:cor(i, j)
    local u = rng:normal(500)
    local v = correlation * u + math.sqrt(math.max(1 - correlation ^ 2, 0)) * rng:normal(500)
    return {
        {
            xlabel = results.label(fit, i),
            ylabel = results.label(fit, j),
            {
                style = "dots",
                x = origin.theta[i] + results.errors(fit)[i] * u,
                y = origin.theta[j] + results.errors(fit)[j] * v,
                label = "draws",
                colour = 6,
            },
            {
                style = "line",
                x = outline.x,
                y = outline.y,
                label = text.number(100 * outline.level) .. "% ellipse",
            },
            { style = "mark", x = { origin.theta[i] }, y = { origin.theta[j] }, label = "estimate", colour = 2 },
        },
    }
end

return M
