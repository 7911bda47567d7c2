---Standard errors that hold when the model's variance is wrong: HC0, or its clustered form.
local array = require "nadir.array"
local core = require "nadir.core"
local covariance = require "nadir.inference.covariance"
local data = require "nadir.data"
local derivatives = require "nadir.derivatives"
local errors = require "nadir.errors"
local inference = require "nadir.inference"
local results = require "nadir.result"

local M = {}

local WHO = "fit:sandwich"

---Row i is the slope of observation i's own term.
---@param task nadir.Task
local function scores(task, theta)
    if task.linear then return task.linear.X * array.columns(task.terms(theta) / (task.sigma or 1)) end
    local jacobian, terms = derivatives.jacobian_of(task, task.terms, theta)
    return task.has_residuals and jacobian * array.columns(terms) or jacobian
end

---@param fit nadir.Result
---@param options? { cluster?: any } a number or a label for each observation
---@return { se: any, vcov: nadir.Array }
function M.sandwich(fit, options)
    local origin = inference.origin_of(fit, WHO)
    options = errors.check_options(WHO, options, { cluster = errors.rules.list })
    local task = results.task_of(fit, WHO)
    if not task.count then
        errors.fail("%s needs one term per observation, but the function returns their total", WHO)
    end
    local weights = array.columns(task.weights or array.ones(task.count))
    local rows = array.where(weights * array.transpose(1 - origin.spread.excluded), scores(task, origin.theta), 0)
    local title = "Sandwich (HC0) standard errors"
    if options.cluster then
        if #options.cluster ~= task.count then
            errors.fail("%s: there are %d cluster labels for %d observations", WHO, #options.cluster, task.count)
        end
        local codes, levels = data.factor(options.cluster)
        if #levels < 2 then errors.fail("%s: there must be at least two clusters", WHO) end
        rows, title =
            array.group_sum(rows * weights, codes), ("Sandwich standard errors, from %d clusters"):format(#levels)
    else
        rows = rows * array.sqrt(weights)
    end
    local influence = core.dot(rows, origin.spread.inverse)
    local vcov, se =
        covariance.present(origin, core.cross(influence, influence) * ((fit.df or 1) > 0 and 1 or 0 / 0))
    return inference.printable({ se = se, vcov = vcov }, fit.labels or fit.names, title, {
        { "estimate", origin.theta },
        { "model se", array.sqrt(array.diag(fit.vcov)) },
        { "sandwich se", array.sqrt(array.diag(vcov)) },
    })
end

return M
