---The findings: stable codes, each saying what was seen and what to try. docs/verdict.md lists them.
local core = require "nadir.core"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

---In a message, @ stands for the parameters that the finding names.
---@type table<string, string[]>
M.catalogue = {
    not_finite = { "error", "%s" },
    runaway = { "error", "the value keeps %s without limit%s" },
    optimum_at_infinity = { "error", "the value improves, or stays level, as @ grow(s) without limit%s" },
    edge_of_domain = { "error", "the best value lies at the edge of the domain of @; %s" },
    plateau = { "error", "the value does not change with @ here; start where it does, or rescale the data" },
    saddle = {
        "error",
        'this is a saddle point or an inflection, with better values close by; start elsewhere, or use method = "auto"',
    },
    stalled = { "error", "%s" },
    budget_spent = { "error", "%s; raise `%s`, or go on from this `x`" },
    stopped = { "error", "%s before the end; `x` is the point that had been reached" },
    learning_rate_too_large = { "error", "the steps overshoot, so the learning rate is too large; %s" },
    learning_rate_too_small = {
        "warning",
        "the steps are far shorter than the curvature allows, so the learning rate is too small; try about %s",
    },
    poor_scaling = {
        "warning",
        "the curvatures along @ differ by a factor of %s, which slows this method; rescale them, or standardise \z
            the data with nd.standardize",
    },
    noise = {
        "warning",
        "rounding noise of about %s in the value fixes @ only to about %s, short of the tolerance %s; %s",
    },
    collinear = {
        "error",
        "@ are so nearly collinear that rounding cannot tell whether the data determine them; centre the data",
    },
    not_identified = { "warning", "%s" },
    on_bound = { "note", "%s" },
    infeasible = {
        "error",
        "no point near here meets %s; this is a local statement, so check the limits, or try nd.multistart",
    },
    not_smooth = { "warning", "%s" },
    no_mode = { "error", "%s" },
    laplace_inaccurate = { "warning", "%s" },
    flat_prior = {
        "warning",
        "no density was found for @, so the prior is flat, as for the coefficients of REML; a random effect needs \z
            its own term of nd.logpdf",
    },
    worse_than_constant = {
        "warning",
        "the curve fits worse than the mean of y does (%s against %s), so this is a poor local minimum or the \z
            wrong model; try nd.multistart",
    },
    poor_fit = {
        "warning",
        "chi-squared is %s on %s df, so the residuals are %s times their stated errors; the model is wrong, this is a \z
            poor local minimum, or the errors are too small. The standard errors rest on them, unless \z
            absolute_sigma = false",
    },
    unequal_scatter = {
        "warning",
        "the data set `%s` scatters %s times as much as the rest, but the standard errors take all to be alike; give \z
            each its own `sigma`, or use fit:sandwich",
    },
    better_elsewhere = { "warning", "this optimum is only local: %s" },
    finite_differences = { "note", "derivatives came %sfrom finite differences, because %s" },
    no_standard_errors = { "warning", "%s" },
    fractional_weights = {
        "warning",
        "`weights` count repeated rows, and these are not whole; for relative precisions, as in R, give \z
        sigma = 1 / nd.sqrt(weights) and absolute_sigma = false",
    },
    aliased = { "warning", "the column(s) @ repeat(s) what earlier columns hold, and had to be left out" },
    sensitive_to_start = { "warning", "%d of %d nearby starts ended at another optimum; try nd.multistart" },
    unbounded_interval = {
        "warning",
        "the data set no %s limit on @ at this level, short of the edge of its domain",
    },
    profile_failed = {
        "warning",
        "the %s profile limit of @%s could not be found, because the profile jumps or its fits do not converge",
    },
    zero_derivative = {
        "error",
        "the derivative vanishes, or its matrix is singular, so Newton's step does not exist; %s",
    },
    cycle = {
        "error",
        "Newton's steps go round in a cycle; leave `damping` on, or bracket the root with nd.root_between",
    },
    no_root = { "error", "%s" },
    pole = { "error", "the function changes sign at %s without passing through zero: this is a %s, and no root" },
    not_positive_definite = {
        "error",
        "the matrix or the preconditioner is not symmetric positive definite; use nd.linear_solve",
    },
}

---@param mask nadir.Array
---@return integer[] positions where it is not 0
function M.positions(mask)
    local list = core.which(mask):tolist()
    for k, position in ipairs(list) do
        list[k] = math.tointeger(position)
    end
    return list
end

---Turns "lie(s)" and "column(s)" to suit one parameter or several.
local function agree(template, count)
    return (
        template:gsub(
            "(%a+)%(s%)",
            function(word) return word .. ((word == "column") == (count > 1) and "s" or "") end
        )
    )
end

---@param code string
---@param names string[] of the parameters concerned
---@param labels string[] as the message shows them
---@return nadir.Finding
function M.about(code, names, labels, ...)
    local severity, template = table.unpack(M.catalogue[code])
    local arguments = { ... }
    if template == "%s" then
        template, arguments = arguments[1], { select(2, ...) }
    end
    local message = agree(template, #names)
        :gsub("@", (text.list(labels):gsub("%%", "%%%%%%%%")))
        :format(table.unpack(arguments))
    return { code = code, severity = severity, message = message, parameters = names }
end

---@param result nadir.Result
---@param code string
---@param positions? integer[] of the parameters concerned
---@return nadir.Finding
function M.make(result, code, positions, ...)
    local origin, names, labels = results.origin(result), {}, {}
    for k, i in ipairs(positions or {}) do
        names[k] = origin.layout:name(i)
        labels[k] = text.printable(result.labels and result.labels[i] or names[k])
    end
    return M.about(code, names, labels, ...)
end

---@param result nadir.Result
---@param code string
---@param positions? integer[]
---@return nadir.Finding
function M.add(result, code, positions, ...)
    result.findings[#result.findings + 1] = M.make(result, code, positions, ...)
    return result.findings[#result.findings]
end

---@param findings nadir.Finding[]
---@return string
function M.show(findings)
    local lines = {}
    for k, finding in ipairs(findings) do
        local sentence = text.printable(finding.message):gsub("[^?]$", "%0.")
        lines[k] = text.wrap(("%s [%s]: %s"):format(finding.severity, finding.code, sentence), "  ")
    end
    return table.concat(lines, "\n")
end

return M
