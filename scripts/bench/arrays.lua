-- Whole fits of array models, with their checks and standard errors, against GSL and compiled JAX.
local bench, models = require "bench", require "models"

local ROWS = 300000

local d = models.simulate(ROWS)
bench.export(d)
local gsl = { bench.numbers("GSL", "%s %s %d", bench.compile("gsl_fits", "-lgsl -lopenblas"), bench.scratch, ROWS) }
local jax = { bench.python("JAX", "jax_fits.py") }

local rows = { { "", "nadir", "passes", "GSL, C gradient", "ratio", "JAX, compiled", "ratio" } }
for k, name in ipairs(models.names) do
    local ours, fit = bench.best(10, models[name], d)
    assert(fit.converged and fit.differentiation == "automatic" and not fit.findings[1], tostring(fit))
    rows[k + 1] = { name, bench.time(ours), fit.evaluations }
    for _, peer in ipairs { gsl, jax } do
        local seconds, value = peer[2 * k - 1], peer[2 * k]
        assert(
            not value or math.abs(math.abs(value / fit.value) - 1) < 1e-6,
            name .. ": a peer found another optimum"
        )
        table.move({ bench.time(seconds), bench.ratio(seconds, ours) }, 1, 2, #rows[k + 1] + 1, rows[k + 1])
    end
end
bench.table(("Array models, %d rows"):format(ROWS), rows)
