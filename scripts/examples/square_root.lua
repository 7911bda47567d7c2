-- √2 by bisection, which gains a bit with each step, and by Newton's method, which doubles its digits.
local nd = require "nadir"

local function f(x) return x ^ 2 - 2 end

local bisection = nd.root_between(f, 1, 2, { method = "bisection" })
print(("bisection: %.15f after %d steps\n"):format(bisection.x, bisection.iterations))

local newton = nd.root(f, 1.5, { damping = false })
print("Newton's x         correct digits")
for _, row in ipairs(newton.history) do
    print(("%.15f  %4.1f"):format(row.x, math.min(-math.log(math.abs(row.x - math.sqrt(2)), 10), 16)))
end

return { bisection = bisection, newton = newton }
