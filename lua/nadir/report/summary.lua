---A result as text.
local array = require "nadir.array"
local constraints = require "nadir.model.constraints"
local core = require "nadir.core"
local effects = require "nadir.result.effects"
local findings = require "nadir.result.findings"
local inference = require "nadir.inference"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local MOST_ROWS, MOST_CONSTRAINTS, MOST_DATA_SETS = 60, 12, 12

local UNALIGNED = { [""] = true, t = true, z = true, p = true }

local DERIVATIVES = {
    automatic = ", automatic derivatives",
    supplied = ", supplied derivatives",
    ["finite-difference"] = ", finite differences",
    none = "",
}

---@param result nadir.Result
---@return string verdict
---@return string effort
function M.heading(result)
    local verdict = result.converged and "converged" or ("NOT CONVERGED (%s)"):format(result.status)
    local effort = results.kind_of(result).is_direct and ""
        or (", %s, %s"):format(
            text.count(result.iterations, "iteration"),
            text.count(result.evaluations, "evaluation")
        )
    return ("%s: %s"):format(results.kind_of(result).title, verdict),
        result.method .. effort .. DERIVATIVES[result.differentiation]
end

---Pads a column of numbers so that their decimal points line up.
local function align_points(rows, j)
    local longest = 0
    for i = 2, #rows do
        longest = math.max(longest, #((rows[i][j] or ""):match("[.e].*") or ""))
    end
    for i = 2, #rows do
        if rows[i][j] then rows[i][j] = rows[i][j] .. (" "):rep(longest - #(rows[i][j]:match("[.e].*") or "")) end
    end
end

local function p_value(p)
    return p < 1e-16 and "<1e-16" or p < 1e-4 and text.format("%.0e", p) or text.format("%.4f", p)
end

---A test against 0 stands between the error and the limits.
local function insert_test(row, statistic, p)
    table.insert(row, 4, statistic)
    table.insert(row, 5, p)
end

---The parameters as cells, under a row of titles.
---@param fit nadir.Result
---@return string[][]
function M.rows(fit)
    local result = effects.with_coefficients(fit)
    local origin = results.origin(result)
    local rows = { { "", result.se ~= nil and "estimate" or "x" } }
    local has_errors = results.has_covariance(result)
        and (result.converged or array.sum(array.isfinite(results.errors(result))) > 0)
    local shown = has_errors and result:table()
    local is_tested = shown and inference.may_be_zero(result)
    local has_tests = is_tested and array.sum(is_tested) > 0
    if shown then rows[1] = { "", "estimate", "std. error", "95% lower", "95% upper" } end
    if has_tests then insert_test(rows[1], result.df and "t" or "z", "p") end
    for k, i in ipairs(text.ends(origin.layout.size, shown and MOST_ROWS or 20)) do
        local label = i and text.printable(result.labels and result.labels[i] or origin.layout:name(i)) or "..."
        local se = shown and i and shown.se[i] or nil
        local row = { label, i and text.estimate(origin.theta[i], se, shown and 6 or 10) or nil }
        if shown and i then
            row[3] = text.number(shown.se[i], 5)
            -- On a log scale, the upper limit can lie very many errors out.
            local far_out = math.max(shown.se[i], (shown.upper[i] - origin.theta[i]) / 100)
            row[4], row[5] = text.estimate(shown.lower[i], se, 5), text.estimate(shown.upper[i], far_out, 5)
            if is_tested and is_tested[i] == 1 then
                local statistic = shown[result.df and "t" or "z"][i]
                local format = math.abs(statistic) < 1e5 and "%.2f" or "%.0e"
                insert_test(row, text.format(format, statistic), p_value(shown.p[i]))
            elseif has_tests then
                insert_test(row, "", "")
            end
        end
        rows[k + 1] = row
    end
    return rows
end

---The constraints that bind, or short of an optimum those that bind or are broken, as cells under a row of titles.
---@param result nadir.Result
---@return string[][]|nil
function M.constraint_rows(result)
    local all, active = constraints.entries(result.constraints or {}), {}
    if #all == 0 then return nil end
    for _, entry in ipairs(all) do
        active[#active + 1] = entry.active and entry or nil
    end
    local title = ("%d of %s %s"):format(
        #active,
        text.count(#all, "constraint"),
        result.converged and "active" or "active or broken"
    )
    local rows = { { title, active[1] and (result.converged and "multiplier" or "a - b") } }
    for k, i in ipairs(text.ends(#active, MOST_CONSTRAINTS)) do
        local entry = active[i]
        rows[k + 1] = i
                and {
                    text.printable(entry.name),
                    text.number(result.converged and entry.multiplier or entry.value, 6),
                }
            or { "..." }
    end
    return rows
end

local function value_name(result)
    return result.loss and result.loss .. " loss" or result.df and "sum of squares" or "chi-squared"
end

---Each data set's part of the value, as cells under a row of titles.
---@param result nadir.Result
---@return string[][]|nil
function M.data_set_rows(result)
    local sets = result.data_sets
    if not sets then return nil end
    local rows = { { "data set", "observations", sets[1].value and value_name(result) } }
    for k, i in ipairs(text.ends(#sets, MOST_DATA_SETS)) do
        local set = sets[i]
        rows[k + 1] = i
                and { text.printable(set.name), text.number(set.nobs, 15), set.value and text.number(set.value) }
            or { "..." }
    end
    return rows
end

---@param result nadir.Result of least squares
local function misfit_line(result)
    local line, chi2 = ("%s %s"):format(value_name(result), text.number(result.value, 8)), result.chi2
    if result.loss then line = ("%s at scale %s"):format(line, text.number(result.loss_scale)) end
    if not result.converged then return line end
    if result.df then
        local name = result.loss and "equivalent residual sd" or "residual sd"
        return ("%s, %s %s on %s df"):format(
            line,
            name,
            text.number(result.residual_sd),
            text.number(result.df, 15)
        )
    end
    if not chi2 then return line end
    line = ("%s on %s df"):format(line, text.number(chi2.df, 15))
    if chi2.df <= 0 then return line end
    return ("%s (%s per df), p %s"):format(line, text.number(chi2.statistic / chi2.df, 4), p_value(chi2.p))
end

---Weights count rows, so their total stands beside the rows that were given.
local function observations(result)
    local rows, count = results.rows_of(result), text.count(result.nobs, "observation")
    return rows and rows.weights and ("%s (the weights of %s)"):format(count, text.count(#rows.weights, "row"))
        or count
end

---@param result nadir.Result
---@return string
function M.figures(result)
    if result.se == nil then
        local value = core.kind(result.value) == "number" and text.number(result.value, 12)
            or tostring(core.as_array(result.value, "value"))
        return "value " .. value
    end
    local lines, parts = { not results.kind_of(result).is_likelihood and misfit_line(result) or nil }, {}
    local has_effects = results.origin(result).effects
    lines[#lines + 1] = has_effects and text.wrap(effects.describe(result), "  ")
    if not result.loss then parts[1] = "log-likelihood " .. text.number(result.loglik, 9) end
    if results.has_estimates(result) and not result.loss then
        parts[2] = "AIC " .. text.number(result.aic, 8)
        parts[3] = result.nobs and "BIC " .. text.number(result.bic, 8)
            or not has_effects and "BIC needs one term per observation"
            or nil
    end
    parts[#parts + 1] = result.nobs and observations(result)
    lines[#lines + 1] = table.concat(parts, ", ")
    return table.concat(lines, "\n")
end

---@param result nadir.Result
---@return string
function M.show(result)
    local rows = M.rows(result)
    for j, title in ipairs(rows[1]) do
        if not UNALIGNED[title] then align_points(rows, j) end
    end
    local parts = { table.concat({ M.heading(result) }, "\n"), text.table(rows) }
    local active = M.constraint_rows(result)
    if active then align_points(active, 2) end
    parts[#parts + 1] = active and text.table(active)
    local sets = M.data_set_rows(result)
    if sets then align_points(sets, 3) end
    parts[#parts + 1] = sets and text.table(sets)
    parts[#parts + 1] = M.figures(result)
    parts[#parts + 1] = result.findings[1] and findings.show(result.findings)
    return table.concat(parts, "\n\n")
end

return M
