---Confidence intervals for all parameters or some, by Wald's method or by profiles.
local array = require "nadir.array"
local effects = require "nadir.result.effects"
local errors = require "nadir.base.errors"
local findings = require "nadir.result.findings"
local inference = require "nadir.inference"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local WHO = "fit:confint"
local CONFINT = {
    level = errors.rules.share,
    method = errors.one_of("wald", "profile"),
    workers = errors.rules.size,
    parameters = {
        "a parameter's name, or a list of names",
        function(value) return type(value) == "string" or errors.rules.list[2](value) and #value > 0 end,
        is_list = true,
    },
}

---1 for each parameter that is named, by itself or by the list or table that holds it; without names, for all.
---@param fit nadir.Result
---@return nadir.Array
local function chosen_by(fit, names)
    if not names then return array.ones(#fit.names) end
    local mask = array.zeros(#fit.names)
    for _, name in ipairs(type(names) == "string" and { names } or names) do
        local is_group = false
        for i, known in ipairs(type(name) == "string" and fit.names or {}) do
            if known:sub(1, #name) == name and known:find("^[.[]", #name + 1) then
                mask[i], is_group = 1, true
            end
        end
        if not is_group then mask[results.position(fit, WHO, name)] = 1 end
    end
    return mask
end

---Parameters that were not chosen have NaN as their limits, and do not print.
---@param fit nadir.Result
---@param options? { level?: number, method?: "wald"|"profile", workers?: integer, parameters?: string|string[] }
---@return { lower: any, upper: any, level: number, method: string, findings: nadir.Finding[], better?: nadir.Result }
function M.confint(fit, options)
    if type(options) == "string" or type(options) == "table" and options[1] ~= nil then
        errors.fail('%s: choose parameters with an option, as in { parameters = { "a", "b" } }', WHO)
    end
    options = errors.check_options(WHO, options, CONFINT)
    fit = options.method == "profile" and fit or effects.with_coefficients(fit)
    local origin = inference.origin_of(fit, WHO)
    local is_chosen = chosen_by(fit, options.parameters)
    local chosen, labels = findings.positions(is_chosen), {}
    local interval = { level = options.level or 0.95, method = options.method or "wald", findings = {} }
    local lower, upper
    if interval.method == "profile" then
        lower, upper = require("nadir.inference.profile").limits(fit, interval, chosen, options.workers)
    else
        lower, upper = inference.wald(fit, interval.level)
    end
    lower, upper = array.where(is_chosen, lower, 0 / 0), array.where(is_chosen, upper, 0 / 0)
    interval.lower, interval.upper = origin.layout:shape(lower), origin.layout:shape(upper)
    local title = ("%s%% %s intervals"):format(
        text.number(100 * interval.level),
        interval.method == "wald" and "Wald" or "profile"
    )
    for k, i in ipairs(chosen) do
        labels[k] = results.label(fit, i)
    end
    local rows = array.which(is_chosen)
    return inference.printable(
        interval,
        labels,
        title,
        { { "estimate", origin.theta[rows] }, { "lower", lower[rows] }, { "upper", upper[rows] } },
        inference.resolution(origin.theta, results.errors(fit), lower, upper)[rows]
    )
end

return M
