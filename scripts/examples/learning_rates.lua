-- Gradient descent on x² - 4x + 5. Each step multiplies the distance from 2 by 1 - 2 × rate.
local nd = require "nadir"

local function f(x) return x ^ 2 - 4 * x + 5 end

local runs = {}
for k, rate in ipairs { 0.1, 0.01, 0.8, 1.1 } do
    local options = { method = "gradient-descent", learning_rate = rate, max_iterations = 25, quiet = true }
    options.trace = k == 1
    runs[k] = nd.minimize(f, 0, options)
    local path = runs[k].history
    print(
        ("\nrate %g: %.4g, %.4g, %.4g, ..., %.10g (%s)"):format(
            rate,
            path[1].x,
            path[2].x,
            path[3].x,
            runs[k].x,
            runs[k].status
        )
    )
    for _, finding in ipairs(runs[k].findings) do
        print("  " .. finding.message)
    end
end

return runs
