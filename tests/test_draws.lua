-- Generators at extreme and invalid arguments.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local N, HUGE, NAN = 20000, math.huge, 0 / 0
local EULER, PHI_OF_ONE = 0.5772156649015329, 0.8413447460685429

TestDraws = {}

-- Each case is a point, the probability of a draw at or below it, and the distribution.
function TestDraws.test_shares_at_extreme_arguments()
    local rng = nd.rng(1)
    for number, case in ipairs {
        -- With tiny shapes, a beta draw is near 0 with the probability b / (a + b).
        { 0.5, 0.75, "beta", 1e-3, 3e-3 },
        { 0.5, 0.75, "beta", 1e-300, 3e-300 },
        { 1e-300, 10 ^ -0.3, "beta", 1e-3, 1 },
        { 0.5 + 1e-10 / math.sqrt(8), PHI_OF_ONE, "beta", 1e20, 1e20 },
        { 0.4999, 0, "beta", 1e308, 1e308 },
        -- Near 0, the gamma's distribution function is (rate x)^a / Γ(1 + a).
        { 1e-300, 10 ^ -0.6 * (1 + 1e-3 * EULER), "gamma", 1e-3, 1e-300 },
        { 1e18 + 1e9, PHI_OF_ONE, "gamma", 1e18 },
        { 1e15 + 1e15 ^ 0.5, PHI_OF_ONE, "poisson", 1e15 },
        { 2e9 + 2e9 ^ 0.5, PHI_OF_ONE, "poisson", 2e9 },
        { 0, 1, "poisson", 1e-300 },
        { 1e9 + 2e9 ^ 0.5 / 2, PHI_OF_ONE, "binomial", 2e9, 0.5 },
        { 2e14 + 1e15 ^ 0.5 * 0.4, PHI_OF_ONE, "binomial", 1e15, 0.2 },
        { 0, math.exp(-1), "binomial", 1e15, 1e-15 },
        { 0, math.exp(-1), "binomial", 1e9, 1e-9 },
        { 1e15 - 1, 0, "binomial", 1e15, 1 },
        { 0, math.exp(-2), "negative_binomial", HUGE, 2 },
        { 0, (1e-3 / 1e12) ^ 1e-3, "negative_binomial", 1e-3, 1e12 },
        { 1, PHI_OF_ONE, "student_t", HUGE },
        -- Far out with a tiny df, each tail is (√df / 2x)^df / 2.
        { -1e300, (1e-3 ^ 0.5 / 2e300) ^ 1e-3 / 2, "student_t", 1e-3 },
        { 1e-300, 1 - math.exp(-10 ^ -0.6), "weibull", 1e-3, 1e300 },
        { 5e307, 0.75, "uniform", -1e308, 1e308 },
        { 1e300, 1 - math.exp(-1), "exponential", 1e-300 },
        { 2 ^ 52, 0.75, "integer", -2 ^ 53, 2 ^ 53 },
    } do
        local share, label = case[2], number .. " " .. case[3]
        local draws = rng[case[3]](rng, N, table.unpack(case, 4))
        t.close(
            { [label] = nd.mean(nd.less_equal(draws, case[1])) },
            { [label] = share },
            { absolute = 4 * math.sqrt(share * (1 - share) / N) + 1e-12 }
        )
    end
    t.close(nd.mean(rng:integer(N, 2 ^ 53) % 2), 0.5, 0.03)
end

function TestDraws.test_impossible_parameters_are_named()
    local rng = nd.rng(1)
    for name, valid in pairs {
        normal = { 0, 1 },
        lognormal = { 0, 1 },
        logistic = { 0, 1 },
        uniform = { 0, 1 },
        integer = { 0, 1 },
        exponential = { 1 },
        gamma = { 1, 1 },
        weibull = { 1, 1 },
        beta = { 1, 1 },
        binomial = { 1, 1 },
        bernoulli = { 1 },
        poisson = { 1 },
        negative_binomial = { 1, 1 },
        student_t = { 1, 0, 1 },
    } do
        for k = 1, #valid do
            for _, bad in ipairs { NAN, -HUGE, "1", false, { 1, 1 }, { 1, NAN, 1 }, valid[k] == 1 and -2 or HUGE } do
                local parameters = { table.unpack(valid) }
                parameters[k] = bad
                t.refuses("rng:" .. name .. ": `", rng[name], rng, 3, table.unpack(parameters))
            end
        end
        t.refuses("number of draws", rng[name], rng, -1, table.unpack(valid))
    end
    t.refuses("whole number", rng.integer, rng, 3, 0.5, 4)
    t.refuses("whole number", rng.integer, rng, 3, math.maxinteger)
    t.refuses("`shape`", rng.weibull, rng, 3)
    t.refuses("at most 1", rng.poisson, rng, 3, 1, 2)
    t.refuses("number of draws is 1", rng.normal, rng, nil, { 1, 2, 3 })
    t.refuses("colon", rng.permutation, 3)
end

function TestDraws.test_a_fit_differentiates_through_draws()
    local y = nd.rng(1):normal(50, 2, 0.01)
    local fit = nd.least_squares(function(p) return nd.rng(1):normal(50, p[1], p[2]) - y end, { 0, 5 })
    t.converged(fit, { 2, 0.01 })
    lu.assertEquals(fit.differentiation, "automatic")
end
