---What follows from a fit's covariance: tables, Wald intervals, ellipses, draws, the delta method and tests.
local array = require "nadir.array"
local core = require "nadir.core"
local data = require "nadir.data"
local dependence = require "nadir.inference.dependence"
local derivatives = require "nadir.model.derivatives"
local effects = require "nadir.result.effects"
local errors = require "nadir.base.errors"
local factors = require "nadir.inference.factor"
local findings = require "nadir.result.findings"
local random = require "nadir.array.random"
local results = require "nadir.result"
local returns = require "nadir.model.returns"
local sample = require "nadir.inference.sample"
local slopes = require "nadir.model.slopes"
local solve = require "nadir.solve"
local sparse_errors = require "nadir.inference.sparse_errors"
local sparse_spread = require "nadir.result.sparse_spread"
local text = require "nadir.base.text"

local rules = errors.rules

local M = {}

local NAN, CANCELLED = 0 / 0, 1e-13

---@param fit nadir.Result
---@param who string
---@return nadir.Origin
function M.origin_of(fit, who)
    if not results.is_result(fit) or fit.se == nil then
        errors.fail("%s needs a fit by nd.mle, nd.least_squares, nd.curve_fit or nd.ols", who)
    end
    if not results.has_covariance(fit) then
        errors.fail("%s: this fit has too many parameters for a covariance matrix", who)
    end
    return results.origin(fit)
end

---The two-sided critical value: of t where the error variance was estimated, and otherwise of the normal.
---@param fit nadir.Result
---@param level number
---@return number
function M.critical_value(fit, level) return -core.t_quantile((1 - level) / 2, fit.df or math.huge) end

---@param fit nadir.Result
---@return nadir.SparseSpread|nil
local function sparse_of(fit)
    local spread = results.origin(fit).spread
    return spread and spread.sparse
end

---Some rows of a factor of a sparse fit's covariance.
local function sparse_rows(fit, positions)
    return (fit.residual_sd or 1) * sparse_spread.rows(sparse_of(fit) or {}, #results.origin(fit).theta, positions)
end

local function covariance_of(fit, i, j)
    if not sparse_of(fit) then return fit.vcov[i][j] end
    local rows, se = sparse_rows(fit, { i, j }), results.errors(fit)
    return array.sum(rows[1] * rows[2]) + 0 * se[i] * se[j]
end

---With two names, their covariance; without, the whole matrix.
function M.cov(fit, a, b)
    fit = effects.with_coefficients(fit)
    M.origin_of(fit, "fit:cov")
    if a == nil then return fit.vcov:copy() end
    return covariance_of(fit, results.position(fit, "fit:cov", a), results.position(fit, "fit:cov", b or a))
end

---With two names, their correlation; without, the whole matrix.
function M.cor(fit, a, b)
    fit = effects.with_coefficients(fit)
    M.origin_of(fit, "fit:cor")
    local se = results.errors(fit)
    if a ~= nil then
        local i, j = results.position(fit, "fit:cor", a), results.position(fit, "fit:cor", b or a)
        return i == j and se[i] / se[i] or covariance_of(fit, i, j) / se[i] / se[j]
    end
    local matrix =
        array.where(array.identity(#se), array.columns(se / se), fit.vcov / array.columns(se) / array.transpose(se))
    matrix.names = fit.labels or fit.names
    return matrix
end

---Wald limits, formed on the log or logit scale for an open domain, and cut at the bounds of a closed one.
---@param fit nadir.Result
---@param level number
---@return nadir.Array lower
---@return nadir.Array upper
function M.wald(fit, level)
    local origin = results.origin(fit)
    local theta, margin = origin.theta, M.critical_value(fit, level) * origin.layout:flatten(fit.se, "se")
    local lower, upper = theta - margin, theta + margin
    for _, leaf in ipairs(origin.layout.leaves) do
        for i = leaf.offset + 1, leaf.domain ~= "free" and leaf.offset + leaf.count or 0 do
            local x, domain = theta[i], origin.layout:domain_of(i)
            if domain == "bounded" then
                lower[i], upper[i] =
                    array.max(lower[i], origin.layout.lower[i]), array.min(upper[i], origin.layout.upper[i])
            elseif domain == "positive" then
                lower[i], upper[i] = x * math.exp(-margin[i] / x), x * math.exp(margin[i] / x)
            elseif domain ~= "free" then
                local centre, half = array.logit(x), margin[i] / (x * (1 - x))
                lower[i], upper[i] = array.sigmoid(centre - half), array.sigmoid(centre + half)
            end
        end
    end
    return lower, upper
end

---The least of some errors that is positive, entry by entry; infinite where none is.
---@param ... nadir.Numbers
---@return any
function M.finest(...)
    local finest = math.huge
    for _, se in ipairs { ... } do
        finest = array.min(finest, array.where(array.less(0, se), se, math.huge))
    end
    return finest
end

---The error to print an interval by. Limits lie some two errors out, and serve where there is none or it misleads.
---@return any
function M.resolution(estimate, se, lower, upper)
    return M.finest(se, (estimate - lower) / 2, (upper - estimate) / 2)
end

---Gives a table of figures by parameter a printed form, and a method `table` for nd.write_csv.
---@param value table
---@param labels string[]
---@param title string
---@param columns [string, nadir.Array][]
---@param se nadir.Array the error that sets each row's printed digits
---@return table value
function M.printable(value, labels, title, columns, se)
    local function as_columns()
        local names, by_name = { "parameter" }, { parameter = table.move(labels, 1, #labels, 1, {}) }
        local se_by_name = {}
        for j, column in ipairs(columns) do
            names[j + 1], by_name[column[1]], se_by_name[column[1]] = column[1], column[2]:copy(), se
        end
        return data.new(by_name, names, se_by_name)
    end
    return setmetatable(value, {
        __index = { table = as_columns },
        __tostring = function()
            local rows = { { "" } }
            for k, i in ipairs(text.ends(#labels, 60)) do
                rows[k + 1] = { i and text.printable(labels[i]) or "..." }
            end
            for j, column in ipairs(columns) do
                rows[1][j + 1] = column[1]
                for k, i in ipairs(text.ends(#labels, 60)) do
                    rows[k + 1][j + 1] = i and text.estimate(column[2][i], se[i]) or ""
                end
            end
            local notes = value.findings and value.findings[1] and "\n" .. findings.show(value.findings) or ""
            return title .. "\n" .. text.table(rows) .. notes
        end,
    })
end

---1 for each parameter whose domain holds 0, so that a test against 0 means something.
---@param fit nadir.Result
---@return nadir.Array
function M.may_be_zero(fit)
    local layout = results.origin(fit).layout
    local lower, upper = layout:edges()
    local mask = array.less_equal(lower, 0) * array.less_equal(0, upper)
    for _, leaf in ipairs(layout.leaves) do
        for i = leaf.offset + 1, leaf.domain ~= "free" and leaf.offset + leaf.count or 0 do
            local domain = layout:domain_of(i)
            if domain ~= "free" and domain ~= "bounded" then mask[i] = 0 end
        end
    end
    return mask
end

---The summary as a table of columns, for nd.write_csv.
---@param fit nadir.Result
---@param options? { level?: number }
---@return nadir.Data
function M.table(fit, options)
    options = errors.check_options("fit:table", options, { level = rules.share })
    fit = effects.with_coefficients(fit)
    local origin, labels = results.origin(fit), fit.labels or fit.names
    local columns = { parameter = table.move(labels, 1, #labels, 1, {}), estimate = origin.theta:copy() }
    if fit.se == nil then return data.new(columns, { "parameter", "estimate" }) end
    local statistic = fit.df and "t" or "z"
    columns.se = origin.layout:flatten(fit.se, "se")
    columns[statistic] = array.where(M.may_be_zero(fit), columns.estimate / columns.se, NAN)
    columns.p = array.zeros(#labels)
    if fit.constraints then columns[statistic] = array.where(columns.se, columns[statistic], NAN) end
    for i = 1, #labels do
        columns.p[i] = 2 * core.t_upper_tail(math.abs(columns[statistic][i]), fit.df or math.huge)
    end
    columns.lower, columns.upper = M.wald(fit, options.level or 0.95)
    return data.new(
        columns,
        { "parameter", "estimate", "se", statistic, "p", "lower", "upper" },
        { estimate = columns.se, lower = columns.se, upper = columns.se }
    )
end

local function require_errors(fit, who, positions)
    local se = results.errors(fit)
    for _, i in ipairs(positions) do
        if se[i] ~= se[i] then
            errors.fail("%s: `%s` has no standard error; see the fit's findings", who, results.label(fit, i))
        end
    end
end

---Rows of a factor of the covariance, for some parameters whose joint distribution spans `rank` directions.
local function joint_root(fit, who, positions, rank)
    require_errors(fit, who, positions)
    if sparse_of(fit) then return sparse_rows(fit, positions) end
    local factor = factors.of(fit, fit.vcov)
    if not factors.resolves(factor, positions, rank) then
        errors.fail("%s: the parameters are too nearly collinear for the covariance matrix alone; fit again", who)
    end
    return factors.root(factor)[positions]
end

---The angle whose cosine is the correlation of two rows of a factor. It keeps its digits where that rounds to ±1.
local function angle_between(root, i, j)
    local units = root / array.columns(slopes.lengths(root))
    local apart, together = array.sum((units[i] - units[j]) ^ 2), array.sum((units[i] + units[j]) ^ 2)
    return apart == apart and 2 * math.atan(math.sqrt(apart), math.sqrt(together)) or 0
end

local ELLIPSE_POINTS = 181

---The outline of the joint Wald region, as a list of points { a, b } that also has the arrays `x` and `y`.
---@param fit nadir.Result
---@param level? number
function M.ellipse(fit, a, b, level)
    local who = "fit:ellipse"
    fit = effects.with_coefficients(fit)
    local theta, i, j = M.origin_of(fit, who).theta, results.position(fit, who, a), results.position(fit, who, b)
    level = errors.check(who, "the level", level or 0.95, rules.share)
    if i == j then errors.fail("%s needs two different parameters", who) end
    local layout = results.origin(fit).layout
    local leaf = layout:locate(i)
    local are_tied = leaf.domain == "simplex" and leaf.count == 2 and leaf == layout:locate(j)
    local phase = angle_between(joint_root(fit, who, { i, j }, are_tied and 1 or 2), 1, 2)
    -- The squared radius is the quantile of χ²(2), or twice that of F(2, df).
    local radius =
        math.sqrt(fit.df and fit.df * array.expm1(-2 / fit.df * math.log(1 - level)) or -2 * math.log(1 - level))
    local angle = array.linspace(0, 2 * math.pi, ELLIPSE_POINTS)
    local outline = {
        x = theta[i] + radius * results.errors(fit)[i] * array.cos(angle),
        y = theta[j] + radius * results.errors(fit)[j] * array.cos(angle - phase),
        level = level,
    }
    for k = 1, ELLIPSE_POINTS do
        outline[k] = { outline.x[k], outline.y[k] }
    end
    return outline
end

---Draws from MVN(x, vcov), each in the start's shape.
---@param fit nadir.Result
---@param count integer
---@param options? integer|{ seed?: integer }
---@return any[]
function M.draws(fit, count, options)
    local who = "fit:draws"
    fit = effects.joint_fit(fit)
    local origin = M.origin_of(fit, who)
    options = errors.check_options(
        who,
        type(options) == "number" and { seed = options } or options,
        { seed = rules.count }
    )
    errors.check(who, "the count", count, rules.count)
    local rng, all, sparse = random.rng(options.seed), core.fill(1, 1, origin.layout.size):tolist(), sparse_of(fit)
    local function normal(rows) return core.slice(rng:normal(rows * count), 0, rows, count) end
    local moves
    if sparse then
        require_errors(fit, who, all)
        moves = (fit.residual_sd or 1) * sparse_spread.combine(sparse, normal)
    else
        local root = joint_root(fit, who, all, fit.rank)
        moves = core.dot(root, normal(root.columns))
    end
    local points, draws = moves + array.columns(origin.theta), {}
    for k = 1, count do
        draws[k] = origin.layout:shape(points:column(k))
    end
    return draws
end

---Not 0 for each row of a Jacobian that leans along a direction which the data do not determine.
local function leans_along(null, jacobian)
    local along, scale = array.dot(jacobian, null), array.dot(slopes.mapped(jacobian, array.abs), array.abs(null))
    return array.sum(array.less(1e-5 * scale, array.abs(along)), "rows")
end

---A quantity can be level along a ridge just at the estimates, as b + c is where b = c. Another point tells.
---@param depends nadir.Array not 0 for each quantity that depends on a parameter of the ridge
local function moves_along_ridge(fit, g, depends, value, se)
    local origin = results.origin(fit)
    if not origin.task or array.sum(depends) == 0 then return depends end
    local task = results.task_of(fit, "fit:delta")
    local session <close> = task:open { at = origin.theta }
    local z, rng = session:variables(), random.rng(0)
    local moved = session:parameters(z + array.where(z, z, 1) * rng:uniform(#z, -0.2, 0.2))
    local other = solve.again(task, moved)
    local has_arrived = other.converged or other.status == fit.status
    local gap = has_arrived and array.abs(task:as_vector(g(other.x), g) - value) or math.huge
    return depends * array.less(1e-4 * se + 1e-5 * array.abs(value), gap)
end

---Values with their errors and Wald limits, as a table that prints.
---@param value nadir.Array
---@param se nadir.Array
---@param is_number boolean the answer holds numbers, and not arrays of one
---@param found nadir.Finding[]
---@param stack? nadir.Stack gives the answer its shape
function M.with_limits(fit, title, level, value, se, is_number, found, stack)
    level = level or 0.95
    local margin, labels, answer =
        M.critical_value(fit, level) * se, stack and stack:labels() or {}, { findings = found }
    local columns = { { "value", value }, { "se", se }, { "lower", value - margin }, { "upper", value + margin } }
    for _, column in ipairs(columns) do
        answer[column[1]] = stack and stack:shape(column[2], is_number) or is_number and column[2][1] or column[2]
    end
    for k = #labels + 1, #value do
        labels[k] = is_number and "" or ("[%d]"):format(k)
    end
    return M.printable(
        answer,
        labels,
        ("%s, with %s%% limits"):format(title, text.number(100 * level)),
        columns,
        se
    )
end

local function as_covariance(who, vcov, size)
    vcov = core.kind(vcov) == "matrix" and vcov or array.array(vcov)
    if vcov.rows ~= size or vcov.columns ~= size then
        errors.fail("%s: `vcov` must be %d by %d, but is %s", who, size, size, errors.describe(vcov))
    end
    return core.kind(vcov) == "matrix" and vcov or array.columns(vcov)
end

---@param factor nadir.Factor
---@param differenced boolean
local function why_lost(factor, differenced)
    if factor.plain then
        return "the covariance matrix alone does not give a standard error to three digits; centre the data, or use \z
            the `vcov` of a new fit or sandwich, unchanged"
    elseif differenced then
        return "finite differences do not give a standard error to three digits; let the function be recorded"
    elseif factor.middle or factor.sandwich then
        return "the scores cancel, as when a quantity rests on one cluster, so its sandwich error is unknown"
    end
    return "rounding leaves a standard error fewer than three digits; centre the data"
end

---The standard errors of some quantities, and the factor that gave them. A sparse fit's axes are not formed.
---@param at nadir.Linearised
---@param vcov? nadir.Array
---@return nadir.Array
---@return nadir.Factor|{}
local function errors_of(fit, at, vcov)
    local spread = results.origin(fit).spread --[[@as nadir.Spread]]
    if spread.sparse and not vcov and not at.differenced then
        return (fit.residual_sd or 1) * sparse_errors.of_model(spread, at.jacobian), {}
    end
    local factor = factors.of(fit, vcov)
    if factor.sandwich then return sparse_errors.of_quantities(factor.spread, factor.sandwich, at), factor end
    if core.kind(at.jacobian) == "sparse" then at.jacobian = core.sparse_to_dense(at.jacobian) end
    return factors.standard_errors(factor, at.jacobian, slopes.along(at, factor.axes)), factor
end

---1 for each quantity whose slopes along the parameters cancel on every axis.
---@param spread nadir.Spread
local function is_fixed_by_equalities(spread, jacobian)
    local gross = core.dot(array.abs(jacobian), slopes.lengths(spread.root))
    return array.less(slopes.lengths(core.dot(jacobian, spread.root)), CANCELLED * gross)
end

---The value of a quantity at the estimates, with its standard error and Wald limits.
---@param fit nadir.Result
---@param quantity function of the parameters, giving a number, list or array
---@param options? { level?: number, vcov?: nadir.Array }
---@return { value: any, se: any, lower: any, upper: any, findings: nadir.Finding[] }
function M.delta(fit, quantity, options)
    local who = "fit:delta"
    options = errors.check_options(who, options, { level = rules.share, vcov = rules.any })
    if M.origin_of(fit, who).effects and options.vcov then
        errors.fail("%s: `vcov` does not go with random effects", who)
    end
    fit = effects.joint_fit(fit)
    local origin = results.origin(fit)
    errors.check(who, "the function", quantity, rules.call)
    local function g(p) return returns.list(who, quantity, quantity(p)) end
    local theta = array.where(array.isnan(origin.theta), 0, origin.theta)
    local at, is_number = derivatives.linearise_at(who, g, origin.layout:restart(theta), nil, sparse_of(fit) ~= nil)
    local jacobian, value = at.jacobian, at.value
    local se, factor = errors_of(fit, at, options.vcov and as_covariance(who, options.vcov, #theta))
    local spread = origin.spread --[[@as nadir.Spread]]
    if spread.is_tied then se = array.where(is_fixed_by_equalities(spread, jacobian), 0, se) end
    local function depends_on(marked) return dependence(g, origin.layout, theta, jacobian, marked) end
    local unknown = array.isnan(value)
        + depends_on(options.vcov and array.max(spread.withheld, spread.excluded) or spread.excluded)
        + (spread.null and leans_along(spread.null, jacobian) or 0)
    se = array.where(unknown, NAN, se)
    local found = {}
    if array.sum(array.isnan(se) * array.equal(unknown, 0)) > 0 and fit.df ~= 0 then
        found[1] = findings.make(fit, "no_standard_errors", nil, why_lost(factor, at.differenced))
    end
    if spread.null then
        se = array.where(moves_along_ridge(fit, g, depends_on(spread.withheld), value, se), NAN, se)
    end
    return M.with_limits(fit, "Delta method", options.level, value, se, is_number, found)
end

---The likelihood-ratio test of `small` against `big`, the model that contains it.
---@param small nadir.Result
---@param big nadir.Result
---@return { statistic: number, df: integer, p: number }
function M.lrtest(small, big)
    sample.check_comparable("nd.lrtest", small, big)
    local statistic = 2 * (big.loglik - small.loglik)
    local df = big.rank + (big.df and 1 or 0) - small.rank - (small.df and 1 or 0)
    sample.check_nested("nd.lrtest", small, big, df, statistic < -1e-8 * (1 + math.abs(big.loglik)))
    statistic = math.max(statistic, 0)
    return setmetatable({ statistic = statistic, df = df, p = core.chi_squared_upper_tail(statistic, df) }, {
        __tostring = function(test)
            return ("Likelihood-ratio test: statistic %s on %d df, p %s"):format(
                text.number(test.statistic),
                test.df,
                text.p_value(test.p)
            )
        end,
    })
end

return M
