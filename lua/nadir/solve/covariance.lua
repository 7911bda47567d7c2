---Measures the spread of a fit's estimates. Whatever cannot be trusted is withheld, with a finding.
local array = require "nadir.array"
local core = require "nadir.core"
local derivatives = require "nadir.model.derivatives"
local figures = require "nadir.solve.figures"
local findings = require "nadir.result.findings"
local goodness = require "nadir.solve.goodness"
local numbers = require "nadir.base.numbers"
local objectives = require "nadir.model.objectives"
local results = require "nadir.result"
local slopes = require "nadir.model.slopes"

local M = {}

local NAN, MOST_PARAMETERS = 0 / 0, 2000
-- Rounding times this amplification by collinearity is in a standard error's fourth digit.
local GREATEST_AMPLIFICATION = 1e12
-- Two variances by differences must agree to this share, and so their standard errors to half of it.
local CONFIRMED = 4e-4
-- How far an entry of A'J'J A may be from the identity's; a standard error is then within half of this.
local ORTHONORMAL = 4e-3
-- Where the Hessian is 1, J below this is no more than rounding; and a parameter with less of such an axis is spared.
local FOLDED, SPARED = 1e-5, 1e-5
-- A parameter follows a ridge if it moves this share as many standard errors as any other.
local LEANS = 1e-4
-- A covariance stands still if it moves by under this share of what its variances do.
local STANDS_STILL = 1e-13
-- Variances outside this range have lost digits to underflow, or soon overflow.
local LEAST_VARIANCE, GREATEST_VARIANCE = 1e-290, 1e290
-- Residuals are all rounding where their sum of squares is within this many times its noise.
local EXACT_FIT = 1e3
-- In log-likelihood: the curvature, over its own size, of a parameter that no longer matters.
local FADED = 1e-3
-- Noise of this share of the value can make a parabola look rough.
local NOISY = 1e-10

---@class nadir.Spread
---@field inverse? nadir.Array a generalised inverse of the information, or of J'J, on the user's scale
---@field root? nadir.Array A, with A A' the inverse; a stored result may lack it
---@field sparse? nadir.SparseSpread in place of those two, with the next
---@field variances? nadir.Array the diagonal of the inverse
---@field conditional? nadir.Array with random effects, the part of that which the further axes do not give
---@field withheld nadir.Array 1 for each parameter that has no standard error
---@field excluded nadir.Array 1 for those on which nothing else may depend either
---@field null? nadir.Array columns that span the directions which the data do not determine
---@field is_tied? boolean by equalities, while no inequality binds
---@field rank integer

local function as_column(vector) return core.slice(vector, 0, #vector, 1) end

local function mask_of(size, ...)
    local mask = array.zeros(size)
    for _, positions in pairs { ... } do
        for _, i in ipairs(positions) do
            mask[i] = 1
        end
    end
    return mask
end

local function columns_of(matrix, first, last)
    return core.slice(matrix, (first - 1) * matrix.rows, matrix.rows, last - first + 1)
end

local function greatest_by_row(matrix)
    return matrix.columns > 0 and array.max(array.abs(matrix), "rows") or array.zeros(matrix.rows)
end

---@return nadir.Spread
local function blank(size, rank, is_sparse)
    local spread = { withheld = array.ones(size), excluded = array.ones(size), rank = rank }
    if is_sparse then
        spread.sparse, spread.variances = {}, array.zeros(size)
    else
        spread.inverse, spread.root = array.zeros(size, size), array.zeros(size, 1)
    end
    return spread
end

local function withhold(result, spread, mask, code, why)
    mask = mask * (1 - spread.withheld)
    if array.sum(mask) == 0 then return end
    findings.add(result, code, findings.positions(mask), why)
    spread.withheld, spread.excluded = spread.withheld + mask, array.max(spread.excluded, mask)
end

---An entry of a covariance that an equality holds at 0 is a product with a factor that is 0 but for rounding. It would
---move with the other factor.
---@param layout nadir.Layout
---@param stretch nadir.Array
local function without_rounding(layout, stretch)
    local moves, keeps = greatest_by_row(stretch), array.ones(stretch.rows)
    for _, leaf in ipairs(layout.leaves) do
        for k = 1, leaf.triangle and leaf.count or 0 do
            local row, column = leaf.triangle.row[k], leaf.triangle.column[k]
            local sides = moves[leaf.offset + leaf.triangle.diagonal[row]]
                * moves[leaf.offset + leaf.triangle.diagonal[column]]
            if moves[leaf.offset + k] < STANDS_STILL * math.sqrt(sides) then keeps[leaf.offset + k] = 0 end
        end
    end
    return stretch * as_column(keeps)
end

---@class nadir.Axes
---@field root nadir.Array A, on the user's scale, with A A' the inverse of the information or of J'J
---@field steps? nadir.Array A in the search variables
---@field jacobian? nadir.Array of the residuals, in the search variables
---@field ridges? nadir.Array a column along each
---@field folds? nadir.Array
---@field amplification number

---@param task nadir.Task
---@param session nadir.Session
---@param outcome nadir.Outcome
---@return nadir.Axes|nil
---@return boolean|nil differenced
local function find_axes(result, task, session, outcome, second_opinion)
    if #session:variables() == 0 then return { root = array.zeros(task.layout.size, 1), amplification = 1 } end
    local all, rank, amplification, differenced =
        session:axes(outcome.variables, second_opinion and not task.has_residuals)
    if not all then return nil end
    local has_ridges = rank < all.columns
    local root, folds, jacobian = has_ridges and columns_of(all, 1, rank) or all, nil, nil
    if task.has_residuals and rank > 0 then
        jacobian, differenced = session:jacobian(second_opinion)
        if task.loss then
            local shrinkage = task.loss:slope(results.origin(result).standardised)
            jacobian = jacobian / as_column(array.where(task.weights or 1, shrinkage, 1))
        end
        -- In the Hessian's axes, units and collinearity are gone. Along a fold of the model, J is zero.
        root, folds = core.whiten(jacobian, root, FOLDED)
        if not root then return nil end
    end
    local stretch = session:stretch()
    if task.constraints and stretch then stretch = without_rounding(task.layout, stretch) end
    local function stretched(axes) return stretch and axes and axes.columns > 0 and core.dot(stretch, axes) or axes end
    return {
        root = rank > 0 and root.columns > 0 and stretched(root) or array.zeros(task.layout.size, 1),
        steps = rank > 0 and root.columns > 0 and root or nil,
        jacobian = rank > 0 and root.columns > 0 and jacobian or nil,
        ridges = has_ridges and stretched(columns_of(all, rank + 1, all.columns)) or nil,
        folds = stretched(folds),
        amplification = amplification,
    },
        differenced
end

---Confirms a Jacobian that came from differences along the parameters. Where those are nearly collinear or far from
---zero, two lengths of step can share one error. Along the axes A of J'J nothing cancels, and J A is orthonormal.
---@param task nadir.Task
---@param session nadir.Session
---@param axes nadir.Axes
local function jacobian_holds(result, task, session, axes)
    local theta, stretch, unit =
        results.origin(result).theta, session:stretch(), math.sqrt(result.value / task.count)
    local jacobian = axes.jacobian --[[@as nadir.Array]]
    local back = stretch
        and (
            task.constraints and core.solve(core.cross(stretch, stretch), core.transpose(stretch))
            or derivatives.left_inverse(stretch, task.layout)
        )
    local seen = slopes.along({
        f = task.f,
        layout = task.layout,
        theta = theta,
        value = task.f(theta),
        jacobian = back and core.dot(jacobian, back) or jacobian,
        differenced = true,
    }, unit * axes.root) / unit
    return array.max(array.abs(core.cross(seen, seen) - array.identity(seen.columns))) <= ORTHONORMAL
end

---Confirms a Hessian that came from differences of an exact gradient, by one more difference along each of its axes.
---@param session nadir.Session
---@param steps nadir.Array
local function hessian_holds(session, steps)
    local products = {}
    for k = 1, steps.columns do
        products[k] = session:product(steps:column(k))
    end
    local seen = core.cross(steps, core.slice(core.join(products, "a Hessian"), 0, steps.rows, steps.columns))
    return array.max(array.sum(array.abs(seen - array.identity(steps.columns)), "rows")) <= CONFIRMED
end

local function attach_hessian(result, task, session)
    if result.hessian then return end
    local stretch, hessian = session:stretch(), session:hessian()
    local back = stretch and derivatives.left_inverse(stretch, task.layout)
    hessian = back and core.cross(back, core.dot(hessian, back)) or hessian
    result.hessian = task.sign > 0 and hessian or -hessian
end

---@class nadir.SparseAxes: nadir.SparseSpread
---@field variances nadir.Array those that the information gives, without the further axes
---@field ridges? nadir.Array
---@field folds? nadir.Array
---@field amplification number

---@param axes nadir.SparseAxes
---@param task nadir.Task
---@return table spread
---@return nadir.Array variances
local function spread_of_sparse(axes, task, standardised)
    -- The information is 2 J'J; or under a robust loss its Hessian, which is that times the loss's curvature.
    local curvature = task.loss and goodness.mean_curvature(task, standardised) or 1
    local scale = task.has_residuals and math.sqrt(2 * curvature) or 1
    local variances = scale ^ 2 * (axes.variances + (axes.axes and array.sum(axes.axes ^ 2, "rows") or 0))
    local sparse = { scale = scale }
    sparse.information, sparse.hessian, sparse.stretch = axes.information, axes.hessian, axes.stretch
    sparse.axes = axes.axes
    return { sparse = sparse, variances = variances }, variances
end

---@param axes nadir.Axes
---@return table spread
---@return nadir.Array variances
---@return boolean is_in_range where that is known of all variances
local function spread_of_dense(axes)
    local inverse, variances, least, greatest = core.outer_square(axes.root)
    if least > LEAST_VARIANCE and greatest < GREATEST_VARIANCE then
        return { inverse = inverse, root = axes.root }, variances, true
    end
    local function finite(matrix) return array.where(array.isfinite(matrix), matrix, 0) end
    return { inverse = finite(inverse), root = finite(axes.root) }, variances, false
end

---@param task nadir.Task
---@param steps? nadir.Array the axes, unless the fit is sparse
local function has_jumps(result, task, session, steps, rank)
    local jumps = require "nadir.solve.jumps"
    local variance = figures.estimates_variance(task) and result.value / ((task:observations() or 0) - rank) or 1
    if not (variance > 0 and variance < math.huge) then return false end
    local curvature = task.has_residuals and 2 * variance or 1
    if not steps then return jumps.anywhere(session, curvature) end
    return jumps.along(session, steps * math.sqrt(variance), core.fill(curvature, 0, steps.columns))
end

---@param outcome nadir.Outcome
---@return nadir.Spread
---@return nadir.Array|nil variances where none is withheld
local function measure(result, task, session, outcome, is_sparse)
    local size, marks = task.layout.size, outcome.marks
    local has_marks, held = next(marks) ~= nil, mask_of(size, marks.bound, marks.no_effect, marks.unbounded)
    local level = has_marks and mask_of(size, marks.ridge) or held
    local rough = marks.rough and mask_of(size, marks.rough) * (1 - held)
    if
        rough
        and array.sum(rough) > 0
        and not (task.has_residuals and result.value <= EXACT_FIT * outcome.noise)
    then
        local is_noise = marks.vague
            and result.value ~= 0
            and result.differentiation == "automatic"
            and outcome.noise > NOISY * math.abs(result.value)
        local why = is_noise and "rounding noise hides the curvature in @, so there are no standard errors"
            or "the function has a kink or no curvature in @ at the optimum, so standard errors do not apply; use \z
                nd.bootstrap"
        findings.add(result, is_noise and "no_standard_errors" or "not_smooth", findings.positions(rough), why)
        if not is_sparse then attach_hessian(result, task, session) end
        return blank(size, outcome.rank, is_sparse)
    end
    local axes, differenced ---@type any, boolean?
    if is_sparse then
        axes = session:sparse_spread(outcome.variables, task.has_residuals and not task.loss)
        -- Whole matrices keep twice the digits.
        is_sparse = size > MOST_PARAMETERS or axes and axes.amplification <= GREATEST_AMPLIFICATION
    end
    if not is_sparse then
        attach_hessian(result, task, session)
        axes, differenced = find_axes(result, task, session, outcome)
    end
    if axes and (is_sparse or axes.steps) and not task:is_supplied() and session:may_jump() then
        results.origin(result).may_jump = true
        if has_jumps(result, task, session, axes.steps, outcome.rank) then
            findings.add(result, "not_smooth", findings.positions(1 - held), require("nadir.solve.jumps").WHY)
            return blank(size, outcome.rank, is_sparse)
        end
        axes = session:status() == "running" and axes or nil
    end
    if not axes or axes.amplification > GREATEST_AMPLIFICATION then
        local why = session:status() == "max_evaluations"
                and "the limit on evaluations left none for standard errors"
            or axes and "the parameters are too nearly collinear for standard errors; centre the data"
            or "the curvature at the optimum could not be found, so there are no standard errors; use nd.bootstrap"
        findings.add(result, "no_standard_errors", nil, why)
        return blank(size, outcome.rank, is_sparse)
    end
    local spread, variances, is_in_range = (is_sparse and spread_of_sparse or spread_of_dense)(
        axes,
        task,
        results.origin(result).standardised
    )
    spread.withheld, spread.excluded, spread.rank = has_marks and array.max(held, level) or held, held, outcome.rank
    if is_sparse and axes.ridges then
        -- Among thousands, a parameter may follow a ridge by less than the walks could tell from noise.
        local leaning = array.where(variances, greatest_by_row(axes.ridges) / array.sqrt(variances), 0)
        local follows = array.less(LEANS * array.max(leaning), leaning) * (1 - held)
        withhold(result, spread, follows, "not_identified", "the data do not determine @ either")
        level = array.max(level, follows)
    end
    spread.null = axes.ridges and axes.ridges.columns > 0 and axes.ridges * as_column(level) or nil
    if axes.folds and not differenced then
        local folded = array.less(SPARED * array.sqrt(variances), greatest_by_row(axes.folds))
        withhold(result, spread, folded, "not_identified", "the data do not determine @ to first order at this fit")
    end
    local pinned = task.constraints and array.equal(variances, 0) or 0
    if task.constraints then
        -- What the equalities fix is known exactly. What an inequality holds is as on a bound.
        spread.is_tied = #outcome.pressing == 0
        local is_pressed = pinned * array.less(0, greatest_by_row(without_rounding(task.layout, session:stretch())))
        spread.withheld, spread.excluded =
            array.max(spread.withheld, is_pressed), array.max(spread.excluded, is_pressed)
    end
    if not is_in_range then
        local in_range = array.less(LEAST_VARIANCE, variances) * array.less(variances, GREATEST_VARIANCE) + pinned
        withhold(
            result,
            spread,
            1 - in_range,
            "no_standard_errors",
            "the variance of @ is beyond the range of numbers; centre or rescale the data"
        )
    end
    if differenced and not (task.gradient and axes.steps and hessian_holds(session, axes.steps)) then
        local has_spread = task.has_residuals and result.value > EXACT_FIT * outcome.noise
        -- A difference that leaps over a narrow peak looks like a fold.
        local is_refuted = axes.folds ~= nil
            or has_spread
                and axes.jacobian
                and not jacobian_holds(result, objectives.without_loss(task):metered(), session, axes)
        local other = not is_refuted and find_axes(result, task, session, outcome, true)
        local gap = other and array.abs(select(2, core.outer_square(other.root)) - variances) or math.huge
        withhold(
            result,
            spread,
            1 - array.less_equal(gap, CONFIRMED * variances),
            "no_standard_errors",
            "finite differences do not give the standard error of @ to three digits; supply derivatives, or let \z
                the function be recorded"
        )
    end
    return spread, spread.withheld == held and not has_marks and variances or nil
end

---Whether the free parameters that run off have ceased to matter, as an effect at minus infinity has. One that others
---make up for, as an intercept does for a knot beyond the data, is still curved, and held would shrink their errors.
---@param task nadir.Task
---@param session nadir.Session
---@param positions integer[]
local function has_faded(result, task, session, positions)
    local at = session:variables()
    local move, k = array.zeros(#at), 1
    for _, leaf in ipairs(task.layout.leaves) do
        while positions[k] and positions[k] <= leaf.offset + leaf.count do
            local i = positions[k] - leaf.offset + leaf.variable_offset
            if leaf.domain == "free" or leaf.domain == "bounded" then move[i] = at[i] * (1 + numbers.scatter(k)) end
            k = k + 1
        end
    end
    if array.max(array.abs(move)) == 0 then return true end
    local unit = figures.estimates_variance(task) and result.value / task.count or 1
    return math.abs(array.sum(move * session:product(move))) <= FADED * unit
end

---Whether the other parameters are at a regular optimum while some go to the edge of their domain, or to infinity.
---Their errors are then those of the model at that limit. A dead parameter shows a plateau, which is no such limit.
---@param outcome nadir.Outcome
local function holds_at_an_edge(result, task, session, outcome)
    return outcome.status == "no_finite_optimum"
        and outcome.cause == "rest_holds"
        and not outcome.marks.no_effect
        and has_faded(result, task, session, outcome.marks.unbounded)
end

---@param result nadir.Result
---@param session nadir.Session
---@param outcome nadir.Outcome
function M.attach(result, session, outcome)
    local origin = results.origin(result)
    local task = origin.task --[[@as nadir.Task]]
    local size, is_sparse = task.layout.size, not task.constraints and session:sparsity() ~= nil
    if size > MOST_PARAMETERS and not is_sparse then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            task.constraints and "under constraints, standard errors are computed for at most %d parameters"
                or "standard errors are computed for at most %d parameters, unless the function can be recorded and \z
                its Hessian is sparse",
            MOST_PARAMETERS
        )
        return figures.complete(result, { rank = outcome.rank })
    end
    session:lift_deadline()
    local has_errors = size > 0 and (result.converged or holds_at_an_edge(result, task, session, outcome))
    if has_errors and (task.loss or result.data_sets and figures.estimates_variance(task)) then
        origin.standardised = session:spend() and task.standardised(origin.theta) or core.fill(NAN, 0, task.count)
    end
    local unchecked = has_errors and task:has_users_derivatives() and task.options.check_gradient == false
    local fault = unchecked and require("nadir.model.check").find_fault(task:metered(), origin.theta, false)
    if fault then
        findings.add(
            result,
            "no_standard_errors",
            nil,
            "standard errors would rest on a wrong derivative: %s",
            fault
        )
    end
    if has_errors and not fault and task.constraints then
        attach_hessian(result, task, session)
        has_errors = not outcome.has_no_chart and session:rejoin_chart()
        if not has_errors then
            findings.add(
                result,
                "no_standard_errors",
                nil,
                "too many constraints bind, or they depend on each other, for standard errors; use nd.bootstrap"
            )
        end
    end
    if fault or not has_errors then
        if not is_sparse then result.hessian = core.fill(NAN, 0, size, size) end
        return figures.complete(result, blank(size, outcome.rank, is_sparse))
    end
    figures.complete(result, measure(result, task, session, outcome, is_sparse))
end

return M
