-- A quick share of the seeded trials of ordinary models, and tests of their judge.
-- `nadir scripts/bench/verdict.lua NUMBER` explains a trial that fails.
local P, Problem = require "support.property.parameters", require "support.property.problem"
local descend, families = require "support.property.descent", require "support.property.families"
local lu, nd = require "luaunit", require "nadir"
local trials, truth = require "support.property.trials", require "support.property.truth"

local TRIALS = 324 -- twelve of each family
local LEAST_SOLVED = 0.94 -- a little under the share that is solved, so that giving up is no way to pass

TestFamilies = {}

-- Later trials of rare kinds: kinks by differences, terms lost in rounding, and plateaus that look like ridges.
local RARE =
    { 3015, 5345, 6074, 11242, 14336, 18828, 19169, 20924, 26142, 26219, 27657, 74141, 96632, 4617, 409860 }
-- Walks that lose sight of a plateau's edge, turn back or leap over it; faint terms; and a start that would underflow.
for _, number in ipairs {
    20044,
    21819,
    30051,
    31355,
    31384,
    32433,
    39349,
    58733,
    206307,
    208207,
    216063,
    235227,
    244946,
} do
    RARE[#RARE + 1] = number
end

function TestFamilies.test_no_false_success_and_no_wrong_error()
    local faults, solved = {}, 0
    for k = 1, TRIALS + #RARE do
        local trial = trials.draw(RARE[k - TRIALS] or k)
        local verdict = truth.judge(trial, trials.fit(trial))
        local fault = verdict.outcome == "false success" and verdict.reason or verdict.wrong_errors[1]
        faults[#faults + 1] = fault and ("%s: %s"):format(trials.describe(trial), fault)
        solved = solved + (verdict.outcome == "solved" and 1 or 0)
    end
    lu.assertEquals(faults, {})
    lu.assertTrue(solved >= LEAST_SOLVED * TRIALS, ("only %d of %d are solved"):format(solved, TRIALS))
end

TestJudge = {}

--- The first trial of a family that has no bounds.
local function trial_of(name)
    for number = 1, math.huge do
        local trial = trials.draw(number)
        if trial.family.name == name and trial.domains == "free" then return trial end
    end
end

local function to_user(trial, c) return P.to_user(trial.family.parameters, trial.disguise, c) end
local function optimum(trial) return (descend(Problem.new(trial), trial.truth)) end

--- The verdict on a result that claims success at the canonical point `c`, unless `fields` say otherwise.
local function judged(trial, c, fields)
    local claim = { converged = true, status = "converged", findings = {}, x = to_user(trial, c) }
    return truth.judge(trial, setmetatable(fields or {}, { __index = claim }))
end

function TestJudge.test_both_forms_of_each_model_agree()
    for _, family in ipairs(families) do
        local trial = trial_of(family.name)
        local problem, best = Problem.new(trial), optimum(trial)
        local function users_cost(c) return problem:total(trial.terms(to_user(trial, c)):tolist()) end
        local users_gain = users_cost(trial.truth) - users_cost(best)
        lu.assertAlmostEquals(users_gain, problem:cost(trial.truth) - problem:cost(best), 1e-3, family.name)
    end
end

function TestJudge.test_tells_the_optimum_from_a_point_beside_it()
    for _, name in ipairs { "two peaks", "gamma regression", "absolute deviations", "broken stick" } do
        local trial = trial_of(name)
        local c = optimum(trial)
        lu.assertEquals(judged(trial, c).outcome, "solved", name)
        lu.assertEquals(judged(trial, c, { converged = false, status = "stalled" }).outcome, "false alarm", name)
        c[2] = c[2] + 0.003
        lu.assertEquals(judged(trial, c).outcome, "false success", name)
        lu.assertEquals(judged(trial, c, { converged = false, status = "stalled" }).outcome, "honest failure", name)
    end
end

function TestJudge.test_accuses_a_plateau()
    local verdict = judged(trial_of("Gaussian peak"), { 1, 30, 0.2 })
    lu.assertEquals(verdict.outcome, "false success")
    lu.assertStrContains(verdict.reason, "plateau")
end

--- Newton's method in 80 digits converges within 3e-9 of this point, where the least curvature is 5e-6. The first peak
--- touches two points, and its tails at the next two hold it in place.
function TestJudge.test_accepts_a_minimum_that_only_the_residuals_curve()
    local c = { -0.119201084, -0.828461849, 0.0335857993, 1.23499428, 0.0954635842, -0.375424072 }
    lu.assertEquals(judged(trials.draw(39349), c).outcome, "other optimum")
end

function TestJudge.test_accuses_terms_that_cancel_on_a_plateau()
    lu.assertEquals(judged(trials.draw(21819), { 1e9, 620255557, -1e9 + 1.7532884 }).outcome, "false success")
end

function TestJudge.test_leaves_a_ridge_that_is_a_saddle()
    local trial = trial_of("two rates")
    local single = setmetatable({ family = trial_of("decay").family }, { __index = trial })
    local height, rate = table.unpack((descend(Problem.new(single), { 4, 4 })))
    local verdict = judged(
        trial,
        { height / 2, rate, height / 2, rate },
        { findings = { { code = "not_identified" } } }
    )
    lu.assertEquals(verdict.outcome, "false success")
    lu.assertStrContains(verdict.reason, "descent gains")
end

--- The slope of a line has the error s / sqrt(sum of (x - mean)^2).
function TestJudge.test_accuses_an_error_that_is_off_by_two_percent()
    local trial = trial_of("line")
    local c, x = optimum(trial), nd.array(trial.x)
    local variance = nd.sum(trial.terms(to_user(trial, c)) ^ 2) / (#x - 2)
    local exact = math.sqrt(variance / nd.sum((x - nd.mean(x)) ^ 2))
    for factor, accusations in pairs { [0.98] = 1, [1] = 0, [1.02] = 1 } do
        lu.assertEquals(#judged(trial, c, { se = { b0 = 0 / 0, b1 = factor * exact } }).wrong_errors, accusations)
    end
end
