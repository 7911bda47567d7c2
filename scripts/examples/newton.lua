-- Newton's method at its best and its worst, and conjugate gradients.
local nd = require "nadir"

local A, b = nd.array { { 4, 1, 0 }, { 1, 3, 1 }, { 0, 1, 2 } }, nd.array { 6, 10, 8 }

local function quadratic(x) return nd.dot(x, nd.dot(A, x)) / 2 - nd.dot(b, x) end
local one_step = nd.minimize(quadratic, nd.zeros(3), { method = "newton" })
print(("A convex quadratic takes %d step, to %s."):format(one_step.iterations, one_step.x))

-- The Hessian is indefinite at the start, so the plain step heads for the saddle at the origin.
local function wells(p) return (p[1] ^ 2 - 1) ^ 2 + p[2] ^ 2 end
local plain = nd.minimize(wells, { 0.2, 1 }, { method = "newton", damping = false, quiet = true })
local damped = nd.minimize(wells, { 0.2, 1 }, { method = "newton" })
print(
    ("Plain steps end at x = %.4f (%s); damped ones at x = %.4f (%s)."):format(
        math.abs(plain.x[1]),
        plain.status,
        damped.x[1],
        damped.status
    )
)

local conjugate = nd.linear_cg(A, b)
print(("Conjugate gradients take %d steps for %d unknowns."):format(conjugate.iterations, #b))

return { one_step = one_step, plain = plain, damped = damped, conjugate = conjugate }
