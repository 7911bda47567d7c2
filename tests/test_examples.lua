-- Runs each script of scripts/examples, and checks what it returns.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local function example(name)
    local folder <close> = t.folder()
    local path = t.shell("realpath " .. t.quote(t.root .. "scripts/examples/" .. name .. ".lua")):gsub("\n", "")
    folder:write(
        "run.lua",
        ('arg[0] = %q io.open("out", "w"):write(require("nadir").to_json(dofile(arg[0]))):close()'):format(path)
    )
    local output, status = folder:run("run.lua")
    lu.assertEquals(status, 0, output)
    lu.assertNotStrContains(output, "warning")
    return nd.from_json(t.read(folder.path .. "/out")), output
end

TestExamples = {}

-- The figures are those of glm in R.
function TestExamples.test_birth_weight()
    local fit, output = example("birth_weight")
    close({ fit.x.beta[4], fit.se.beta[4] }, { 0.679020399, 0.331939318 }, 1e-6)
    lu.assertStrContains(output, "beta[smoke]")
    lu.assertStrContains(output, "GSL: agrees")
end

function TestExamples.test_learning_rates()
    local runs, output = example("learning_rates")
    close(
        { runs[1].x, runs[2].x, runs[3].history[2].x, runs[3].history[3].x },
        { 2 - 2 * 0.8 ^ 25, 2 - 2 * 0.98 ^ 25, 3.2, 1.28 },
        1e-12
    )
    lu.assertEquals(runs[4].status, "diverged")
    lu.assertStrContains(output, "iteration ")
end

function TestExamples.test_square_root()
    local roots = example("square_root")
    local steps = roots.newton.history
    close(
        { roots.bisection.x, steps[2].x, steps[3].x, steps[4].x },
        { math.sqrt(2), 17 / 12, 577 / 408, 665857 / 470832 },
        1e-14
    )
end

function TestExamples.test_newton()
    local runs = example("newton")
    close(
        { runs.one_step.iterations, runs.one_step.x, runs.conjugate.iterations, runs.conjugate.x },
        { 1, { 1, 2, 3 }, 3, { 1, 2, 3 } }
    )
    close({ runs.plain.status, runs.damped.status, math.abs(runs.damped.x[1]) }, { "saddle", "converged", 1 })
end

function TestExamples.test_regression_by_descent()
    local fits = example("regression_by_descent")
    close({ fits.raw.x, fits.unscaled }, { fits.exact.x, fits.exact.x })
    lu.assertTrue(5 * fits.standardised.iterations < fits.raw.iterations)
end

function TestExamples.test_normal()
    local found = example("normal")
    close(
        { found.fit.x, found.fit.se.log_sigma },
        { { mean = found.mean, log_sigma = found.log_sigma }, 1 / 20 },
        1e-8
    )
end

function TestExamples.test_every_method()
    local verdicts = example("every_method")
    for name, method in pairs(require "nadir.solve.methods") do
        local serves = not method.residuals and name ~= "interior-point"
        lu.assertEquals(verdicts[name], serves and { "converged", "agrees" } or nil, name)
    end
end

function TestExamples.test_standard_errors()
    t.needs("gnuplot")
    local found = example("standard_errors")
    close({ found.se[2], found.fit.se.a }, { found.ols.se[2] * 0.9 ^ 0.5, found.ols.se[1] * 0.9 ^ 0.5 })
    close(found.heights[3] / found.heights[1], 0.25, 0.4)
end

function TestExamples.test_mixture() close(example("mixture").loglik, -1034.00174983, 1e-10) end
