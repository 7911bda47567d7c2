-- Where standard errors come from, on a straight line through seeded synthetic data.
-- Usage: nadir standard_errors.lua [PICTURE.svg]
local nd = require "nadir"

local rng = nd.rng(3)
local all_x = rng:uniform(320, 0, 10)
local all_y = 2 + 0.5 * all_x + rng:normal(320)

local function fit_first(n)
    local x, y = all_x[nd.linspace(1, n, n)], all_y[nd.linspace(1, n, n)]
    local function loglik(p) return nd.logpdf.normal(y, p.a + p.b * x, p.sigma) end
    return nd.mle(loglik, { a = 0, b = 0, sigma = nd.positive(1) }), nd.ols(nd.columns(1, x), y)
end

local n = 20
local fit, ols = fit_first(n)
print(
    "The Hessian is the curvature of the log-likelihood at its peak, in a, b and sigma:\n" .. tostring(fit.hessian)
)
local information = -fit.hessian
print("\nIts negative is the information. A sharp peak holds much:\n" .. tostring(information))
local covariance = nd.linear_solve(information, nd.identity(3))
print("\nThe inverse of the information is the covariance:\n" .. tostring(covariance))
local se = nd.sqrt(nd.diag(covariance))
print("\nThe roots of its diagonal are the standard errors: " .. tostring(se))

print(("\nLeast squares gives %s. It takes σ² as RSS / (n - 2), and the likelihood as RSS / n."):format(ols.se))
print(
    ("So the ratio is √((n - 2) / n) = %.6f, and it is %.6f."):format(math.sqrt((n - 2) / n), se[2] / ols.se[2])
)

local outlines, heights = {}, {}
for k, rows in ipairs { 20, 80, 320 } do
    local outline = fit_first(rows):ellipse("a", "b")
    outlines[k] = { x = outline.x, y = outline.y, label = "n = " .. rows }
    heights[k] = nd.max(outline.y) - nd.min(outline.y)
end
nd.chart(
    outlines,
    arg[1],
    { title = "Four times the data halves the 95% ellipse", xlabel = "intercept a", ylabel = "slope b" }
)

return { se = se, fit = fit, ols = ols, heights = heights }
