-- A regression suite for a model of your own. Run it with `nadir test`, and store its baseline with `--update`.
local nd = require "nadir"
local testing = nd.testing

local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""
local d = nd.read_csv(folder .. "data/puromycin.csv")

local function rate(conc, p) return p.Vm * conc / (p.K + conc) end

local function fit() return nd.curve_fit(rate, d.conc, d.rate, { Vm = 200, K = 0.1 }) end

TestKinetics = {}

-- From nls in R, to four digits.
function TestKinetics.test_the_known_estimates() testing.assert_converged(fit(), { Vm = 212.7, K = 0.06412 }, 1e-4) end

function TestKinetics.test_gsl_agrees() testing.assert_agrees_with_gsl(fit()) end

function TestKinetics.test_a_gradient_worked_out_by_hand()
    local function gradient(p) return { Vm = 0.5 / (p.K + 0.5), K = -p.Vm * 0.5 / (p.K + 0.5) ^ 2 } end
    testing.assert_gradient(function(p) return rate(0.5, p) end, gradient, { Vm = 200, K = 0.1 })
end

function TestKinetics.test_nothing_has_moved() testing.assert_baseline("kinetics", fit()) end
