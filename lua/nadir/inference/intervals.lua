---Confidence intervals for every parameter, by Wald's method or by profiles.
local errors = require "nadir.base.errors"
local inference = require "nadir.inference"
local text = require "nadir.base.text"

local M = {}

local CONFINT =
    { level = errors.rules.share, method = errors.one_of("wald", "profile"), workers = errors.rules.size }

---@param fit nadir.Result
---@param options? { level?: number, method?: "wald"|"profile", workers?: integer }
---@return { lower: any, upper: any, level: number, method: string, findings: nadir.Finding[], better?: nadir.Result }
function M.confint(fit, options)
    options = errors.check_options("fit:confint", options, CONFINT)
    local origin = inference.origin_of(fit, "fit:confint")
    local interval = { level = options.level or 0.95, method = options.method or "wald", findings = {} }
    local lower, upper
    if interval.method == "profile" then
        lower, upper = require("nadir.inference.profile").limits(fit, interval, options.workers)
    else
        lower, upper = inference.wald(fit, interval.level)
    end
    interval.lower, interval.upper = origin.layout:shape(lower), origin.layout:shape(upper)
    local title = ("%s%% %s intervals"):format(
        text.number(100 * interval.level),
        interval.method == "wald" and "Wald" or "profile"
    )
    return inference.printable(
        interval,
        fit.labels or fit.names,
        title,
        { { "estimate", origin.theta }, { "lower", lower }, { "upper", upper } },
        inference.resolution(origin.theta, origin.layout:flatten(fit.se, "se"), lower, upper)
    )
end

return M
