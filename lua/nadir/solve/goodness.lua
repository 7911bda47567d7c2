---What a fit's residuals say: χ² where the errors are known, and the scale of the errors under a robust loss.
local array = require "nadir.array"
local core = require "nadir.core"
local findings = require "nadir.result.findings"
local text = require "nadir.base.text"

local M = {}

-- One right model in ten thousand is called poor.
local POOR = 1e-4
-- A data set scatters unlike the rest if its mean square is so many of its errors from theirs, and this many times.
local UNLIKE_IN_ERRORS, UNLIKE_IN_RATIO = 4, 1.5
-- The loss's curvature is averaged over this many sds of the residuals, times the cube root of p / n.
local WINDOW = 2
-- The median size of a normal error, in sds; and the halvings that find a median to rounding.
local NORMAL_MEDIAN, HALVINGS = 0.6745, 50
-- A robust error divides by the mean curvature, whose own error must be within this share of it.
local KNOWN_CURVATURE = 0.4

---@param result nadir.Result with known errors, its `nobs` and its `rank`
function M.add_chi_squared(result)
    local statistic, df = result.value, (result.nobs or 0) - result.rank
    local p = result.converged and df > 0 and core.chi_squared_upper_tail(statistic, df) or 0 / 0
    result.chi2 = { statistic = statistic, df = df, p = p }
    if p < POOR then
        local excess = text.number(math.sqrt(statistic / df), 3)
        findings.add(result, "poor_fit", nil, text.number(statistic), text.number(df, 15), excess)
    end
end

---@param task nadir.Task
local function total(task, values)
    return core.sum(task.weights and array.where(task.weights, values, 0) * task.weights or values)
end

---@param task nadir.Task
---@param residuals nadir.Array in units of `sigma`
---@return number
function M.mean_curvature(task, residuals) return total(task, task.loss:curvature(residuals)) / task:observations() end

---The curvature ψ′ of the loss at each residual. Where the loss is far narrower than the residuals, only those that
---the fit has drawn to 0 would count, so it is averaged over a window, as for quantile regression (Powell 1991).
---@param task nadir.Task
---@param residuals nadir.Array in units of `sigma`
---@param rank integer
---@return nadir.Array
---@return boolean is_averaged
function M.curvatures(task, residuals, rank)
    local loss, n, sizes = assert(task.loss), task:observations() or 0, array.abs(residuals)
    local window_per_median = WINDOW * (rank / n) ^ (1 / 3) / NORMAL_MEDIAN
    local function is_past_median(size) return total(task, array.less_equal(sizes, size)) >= n / 2 end
    local low = loss.scale / math.min(window_per_median, 1 / NORMAL_MEDIAN)
    if is_past_median(low) then return loss:curvature(residuals), false end
    local high = array.max(array.where(array.isfinite(sizes), sizes, low))
    for _ = 1, HALVINGS do
        local middle = math.sqrt(low * high)
        if is_past_median(middle) then
            high = middle
        else
            low = middle
        end
    end
    local width = math.sqrt((window_per_median * high) ^ 2 - loss.scale ^ 2)
    return (loss:influence(residuals + width) - loss:influence(residuals - width)) / (2 * width), true
end

---The variance that (J'J)⁻¹ takes under a robust loss, with J the Jacobian of the plain residuals: Huber's (1973)
---K² Σψ² / (n - p) / mean(ψ′)², where K = 1 + p var(ψ′) / (n mean(ψ′)²).
---@param task nadir.Task
---@param residuals nadir.Array in units of `sigma`
---@param curvatures nadir.Array
---@param rank integer
---@return number variance NaN where too few residuals lie within the loss's scale
---@return number curvature the mean of ψ′
function M.robust_variance(task, residuals, curvatures, rank)
    local n = task:observations() or 0
    local mean = total(task, curvatures) / n
    local doubt = math.sqrt(total(task, (curvatures - mean) ^ 2)) / (n * mean)
    local squares = total(task, task.loss:influence(residuals) ^ 2) / (n - rank)
    return mean > 0 and doubt <= KNOWN_CURVATURE and ((1 + rank * doubt ^ 2) / mean) ^ 2 * squares or 0 / 0, mean
end

---One estimated scale serves all data sets, which is right only if they scatter alike.
---@param result nadir.Result with its `data_sets`
---@param task nadir.Task
---@param residuals nadir.Array in units of `sigma`
function M.compare_scatter(result, task, residuals)
    local squares, n = (task.loss and task.loss:influence(residuals) or residuals) ^ 2, task:observations() or 0
    local weights, mean = task.weights or array.ones(#squares), total(task, squares) / n
    local sd, worst, greatest = math.sqrt(total(task, (squares - mean) ^ 2) / n), nil, UNLIKE_IN_RATIO
    for k, set in ipairs(task.stack.sets) do
        local count, own = result.data_sets[k].nobs, core.slice(weights, set.offset, set.size)
        local its_mean = core.sum(array.where(own, core.slice(squares, set.offset, set.size), 0) * own) / count
        local ratio = its_mean / ((n * mean - count * its_mean) / (n - count))
        local is_clear = math.abs(its_mean - mean) > UNLIKE_IN_ERRORS * sd * math.sqrt(1 / count - 1 / n)
        if is_clear and ratio > greatest then
            worst, greatest = set, ratio
        end
    end
    if not worst then return end
    findings.add(
        result,
        "unequal_scatter",
        nil,
        text.printable(tostring(worst.key)),
        text.number(math.sqrt(greatest), 2)
    )
end

---Each data set's observations and its part of the value. Correlated errors leave the parts undefined.
---@param task nadir.Task
---@param residuals nadir.Array whose squares add up to the value
---@return { name: string|integer, nobs: number, value?: number }[]
function M.by_data_set(task, residuals)
    local rows = {}
    for k, set in ipairs(task.stack.sets) do
        local weight = task.weights and core.sum(core.slice(task.weights, set.offset, set.size))
        rows[k] = {
            name = set.key,
            nobs = weight and (math.tointeger(weight) or weight) or set.size,
            value = not task.whitener and core.sum(core.slice(residuals, set.offset, set.size) ^ 2) or nil,
        }
    end
    return rows
end

return M
