-- Mothers' weight on their age: least squares by QR, and by gradient descent on raw and on standardised predictors.
local nd = require "nadir"

local d = nd.read_csv((arg[0]:match("^.*/") or "") .. "data/birthwt.csv")
local X = nd.design(d, { "age" })

local exact = nd.ols(X, d.lwt)
print(exact)

local function descend(predictors)
    local function residuals(b) return nd.dot(predictors, b) - d.lwt end
    return nd.least_squares(residuals, nd.zeros(2), { method = "gradient-descent" })
end

local Z, means, deviations = nd.standardize(X)
local raw, standardised = descend(X), descend(Z)
local unscaled = standardised.x / deviations
unscaled[1] = unscaled[1] - nd.dot(unscaled, means)
print(("\nraw predictors: %s after %d iterations"):format(raw.x, raw.iterations))
print(("standardised:   %s after %d iterations"):format(unscaled, standardised.iterations))

return { exact = exact, raw = raw, standardised = standardised, unscaled = unscaled }
