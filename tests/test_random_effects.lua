-- Marginal likelihoods against closed forms, integrals, and R's lme4, glmmTMB and TMB.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local results = require "nadir.result"

local function normal(x, mean, sd) return nd.sum(nd.logpdf.normal(x, mean, sd)) end
local function effects(count, columns) return nd.random(nd.zeros(count, columns)) end
local function same_group(codes) return nd.outer(codes, codes, nd.equal) end

local function agree(fit, exact, names)
    t.converged(fit)
    t.close(fit.loglik, exact.loglik, 1e-10)
    for name in names:gmatch("%S+") do
        t.close(fit.x[name], exact.x[name], 1e-5)
        t.close(fit.se[name], exact.se[name], 1e-4)
    end
end

--- The marginal likelihood at a start, as the search sees it.
local function marginal_of(joint, start, options)
    options = t.quiet(options)
    options.max_iterations = 0
    local origin = results.origin(nd.mle(joint, start, options))
    return origin.task, origin.layout.start
end

local function gradient_is_exact(joint, start, options)
    local task, theta = marginal_of(joint, start, options)
    t.close(task.gradient(theta), nd.gradient(task.f, theta, { differentiation = "finite-difference" }), 1e-7)
end

TestRandomEffects = {}

-- With so many levels in both factors, the Hessian is read through the gathered columns.
function TestRandomEffects.test_crossed_effects_are_a_multivariate_normal()
    local rng, rows = nd.rng(1), 300
    local g, h, x = nd.linspace(0, rows - 1, rows) % 24 + 1, rng:integer(rows, 22), rng:normal(rows)
    local y = 2 + x + rng:normal(24)[g] + 0.8 * rng:normal(22)[h] + 0.5 * rng:normal(rows)
    local function start(u, v) return { b = { 0, 0 }, sd = nd.positive { 1, 1, 1 }, u = u, v = v } end
    local G, H = same_group(g), same_group(h)
    local function covariance(sd) return sd[1] ^ 2 * nd.identity(rows) + sd[2] ^ 2 * G + sd[3] ^ 2 * H end
    local exact = nd.mle(
        function(p) return nd.logpdf.mvnormal(y, p.b[1] + p.b[2] * x, covariance(p.sd)) end,
        start()
    )
    local fit = nd.mle(function(p)
        local mean = p.b[1] + p.b[2] * x + p.u[g] + (p.sd[3] * p.v)[h]
        return normal(y, mean, p.sd[1]) + normal(p.u, 0, p.sd[2]) + normal(p.v, 0, 1)
    end, start(effects(24), effects(22)))
    agree(fit, exact, "b sd")
    lu.assertEquals(fit.findings, {})
    lu.assertEquals(fit.names, exact.names)

    -- The best linear predictor, whose error is its own plus that of its slopes in the parameters.
    local first = nd.equal(g, 1)
    local function predictor(p)
        return p.sd[2] ^ 2 * nd.dot(first, nd.linear_solve(covariance(p.sd), y - p.b[1] - p.b[2] * x))
    end
    local predicted, variance = exact:delta(predictor), exact.x.sd[2] ^ 2
    local own = variance - variance ^ 2 * nd.dot(first, nd.linear_solve(covariance(exact.x.sd), first))
    t.close({ fit.x.u[1], fit.se.u[1] }, { predicted.value, math.sqrt(own + predicted.se ^ 2) }, 1e-5)
end

function TestRandomEffects.test_gradients_are_exact_for_any_structure()
    for seed = 1, 3 do
        local rng, rows = nd.rng(seed), 900
        local g, h, x = rng:integer(rows, 45), rng:integer(rows, 40), rng:normal(rows)
        local y = rng:poisson(rows, nd.exp(0.5 + 0.4 * rng:normal(45)[g]))
        local start = { a = 0.3, b = 0.2, sd = nd.positive(0.4), u = effects(45), v = effects(40) }
        local function with_priors(eta)
            return function(p)
                return nd.sum(nd.logpdf.poisson_log(y, eta(p))) + normal(p.u, 0, p.sd) + normal(p.v, p.b, 0.3)
            end
        end
        gradient_is_exact(with_priors(function(p) return p.a + p.u[g] + p.v[h] * x end), start)
        gradient_is_exact(with_priors(function(p) return nd.exp(p.b * p.v)[h] * nd.sin(p.a + p.u)[g] end), start)
        gradient_is_exact(with_priors(function(p) return p.a + nd.cumsum(p.u)[g] / 5 + nd.mean(p.v) end), start)
    end
end

-- The rule is coarse, so that its nodes' own movement with the parameters shows in the gradient.
function TestRandomEffects.test_gradients_of_quadrature_are_exact()
    local rng, rows = nd.rng(1), 120
    local g, x, y = rng:integer(rows, 15), rng:normal(rows), rng:bernoulli(rows, 0.4)
    local function joint(p)
        local own = p.u[g]
        local eta = p.a + own:column(1) + own:column(2) * x + own:column(3) * x ^ 2
        return nd.sum(nd.logpdf.bernoulli_logit(y, eta))
            + nd.sum(nd.logpdf.mvnormal(p.u, 0, p.S))
            + nd.logpdf.poisson_log(2, p.lone + p.a)
            + nd.logpdf.normal(p.lone, 0, 1)
    end
    local S = nd.covariance { { 2, 0.5, 0 }, { 0.5, 1, 0.3 }, { 0, 0.3, 1 } }
    gradient_is_exact(joint, { a = 0.2, S = S, u = effects(15, 3), lone = nd.random(0) }, { quadrature = 3 })
end

function TestRandomEffects.test_quadrature_is_the_integral()
    local counts, sd = nd.array { 0, 1, 7, 2 }, 1.3
    local exact = 0
    for _, count in ipairs(counts) do
        local function density(u) return nd.exp(nd.logpdf.poisson_log(count, u) + nd.logpdf.normal(u, 0.2, sd)) end
        exact = exact + math.log(nd.integrate(density, -15, 15))
    end
    local function by_arrays(u) return nd.sum(nd.logpdf.poisson_log(counts, u)) + normal(u, 0.2, sd) end
    local function by_a_loop(u)
        local sum = -nd.dot(u - 0.2, u - 0.2) / (2 * sd ^ 2)
        for i = 1, 4 do
            sum = sum + nd.logpdf.poisson_log(counts[i], u[i]) - math.log(2 * math.pi * sd ^ 2) / 2
        end
        return sum
    end
    for _, joint in ipairs { by_arrays, by_a_loop } do
        t.close(nd.mle(joint, effects(4), { quadrature = 60 }).loglik, exact, 1e-9)
    end
end

-- Where both can be had, the series must see what quadrature does.
function TestRandomEffects.test_the_next_term_of_the_series_is_the_error()
    local rng, rows = nd.rng(2), 400
    local g, x = rng:integer(rows, 20), rng:normal(rows)
    local y = rng:poisson(rows, nd.exp(0.5 * rng:normal(20)[g]))
    local task, theta = marginal_of(function(p)
        local counts = nd.logpdf.poisson_log(y, p.a + p.u[g] + p.v[g] * x)
        return nd.sum(counts) + normal(p.u, 0, 0.8) + normal(p.v, 0, 0.8)
    end, { a = 0, u = effects(20), v = effects(20) })
    local laplace = task.marginal:at(theta)
    local error = laplace:value(15) - laplace:value(1)
    t.close(laplace:next_term() / error, 1, 0.15)
end

local sleep = t.example_data("sleepstudy")
local subject = nd.factor(sleep.subject)

local function sleep_fit(beta, reaction, options)
    return nd.mle(function(p)
        local own = p.u[subject]
        local mean = p.beta[1] + own:column(1) + (p.beta[2] + own:column(2)) * sleep.days
        return normal(reaction or sleep.reaction, mean, p.sd) + nd.sum(nd.logpdf.mvnormal(p.u, 0, p.S))
    end, { beta = beta, sd = nd.positive(1), S = nd.covariance(nd.identity(2)), u = effects(18, 2) }, options)
end

-- glmmTMB, and TMB's sdreport.
function TestRandomEffects.test_correlated_slopes()
    local fit = sleep_fit { 0, 0 }
    t.close(fit.x.S:tolist(), { { 565.51537, 11.055429 }, { 11.055429, 32.682197 } }, 1e-5)
    t.close({ fit.loglik, fit.aic }, { -875.96967223, 1763.9393445 }, 1e-9)
    t.close({ fit.se.beta, fit.se.u[1]:tolist() }, { { 6.63228, 1.50224 }, { 13.6537, 2.74139 } }, 1e-4)
    t.close(fit:delta(function(p) return p.u[1][2] end).se, 2.74139, 1e-4)
    lu.assertNil(fit.nobs)

    local function own_slope(p) return p.beta[2] + p.u[1][2] end
    local slopes, se = {}, fit:delta(own_slope).se
    for k, draw in ipairs(fit:draws(2000)) do
        slopes[k] = own_slope(draw)
    end
    t.close(nd.sd(slopes) / se, 1, 0.05)

    local stored = nd.from_json(nd.to_json(fit))
    lu.assertEquals(tostring(stored), tostring(fit))
    lu.assertEquals(stored:delta(own_slope).se, se)
    t.refuses("they have no profile", fit.profile, fit, own_slope)
end

function TestRandomEffects.test_restricted_likelihood()
    local fit = sleep_fit(nd.random { 0, 0 })
    t.close({ fit.loglik, fit.x.S[2][2], fit.se.beta }, { -871.81413598, 35.07166, { 6.82456, 1.54579 } }, 1e-5)
    lu.assertEquals(fit.findings, {})
    lu.assertStrContains(tostring(fit), "beta%[2%] +10.4673 +1.5458", true)
    t.refuses("restricted likelihoods", nd.lrtest, fit, sleep_fit { 0, 0 })
end

-- The Kalman filter is the exact likelihood, whichever way the states are written.
function TestRandomEffects.test_a_random_walk_is_its_filter()
    local flow = t.example_data("nile").flow
    local function start(more)
        more.sd, more.step = nd.positive(100), nd.positive(30)
        return more
    end
    local exact = nd.mle(function(p)
        local level, variance, sum = flow[1], p.sd ^ 2, 0
        for i = 2, #flow do
            variance = variance + p.step ^ 2
            local total = variance + p.sd ^ 2
            sum = sum + nd.logpdf.normal(flow[i], level, math.sqrt(total))
            level, variance = level + variance / total * (flow[i] - level), variance * p.sd ^ 2 / total
        end
        return sum
    end, start {})
    local function by_states(p) return normal(flow, p.level, p.sd) + normal(nd.diff(p.level), 0, p.step) end
    agree(nd.mle(by_states, start { level = effects(100) }), exact, "sd step")
    local function by_steps(p)
        local level, sum = p.first, normal(p.z, 0, 1)
        for i = 1, #flow do
            sum = sum + nd.logpdf.normal(flow[i], level, p.sd)
            level = i < #flow and level + p.step * p.z[i] or level
        end
        return sum
    end
    agree(nd.mle(by_steps, start { first = nd.random(0), z = effects(99) }), exact, "sd step")
end

function TestRandomEffects.test_a_recursion_for_each_subject_keeps_them_apart()
    local rng, subjects, trials = nd.rng(1), 12, 40
    local x, y = nd.reshape(rng:normal(subjects * trials), subjects, trials), nd.zeros(subjects, trials)
    local function each_trial(rate_of, visit)
        for s = 1, subjects do
            local rate, belief = nd.sigmoid(rate_of(s)), 0
            for k = 1, trials do
                belief = belief + rate * (x[s][k] - belief)
                visit(s, k, belief)
            end
        end
    end
    each_trial(function() return rng:normal() end, function(s, k, belief) y[s][k] = belief + 0.3 * rng:normal() end)
    local function joint(p)
        local sum = normal(p.u, p.mean, p.sd)
        local function observe(s, k, belief) sum = sum + nd.logpdf.normal(y[s][k], belief, 0.3) end
        each_trial(function(s) return p.u[s] end, observe)
        return sum
    end
    gradient_is_exact(joint, { mean = 0, sd = nd.positive(1), u = effects(subjects) }, { quadrature = 5 })
end

-- The solution is linear in its limit, so some of its derivatives are 0 only by cancellation.
function TestRandomEffects.test_an_ode_inside()
    local rng, ages = nd.rng(1), nd.linspace(1, 12, 6)
    local function by_formula(limit, rate) return limit * nd.sigmoid(rate * ages - 2) end
    local function by_ode(limit, rate)
        return nd.ode(function(_, y) return rate * y * (1 - y / limit) end, limit * nd.sigmoid(-2), 0, ages)
    end
    local sizes = {}
    for tree = 1, 4 do
        sizes[tree] = by_formula(20 + 3 * rng:normal(), 0.5) + rng:normal(6)
    end
    local function fit(growth)
        return nd.mle(function(p)
            local sum = normal(p.limit, p.mean, p.sd)
            for tree = 1, 4 do
                sum = sum + normal(sizes[tree], growth(p.limit[tree], p.rate), 1)
            end
            return sum
        end, { mean = 20, rate = 0.4, sd = nd.positive(2), limit = nd.random(nd.ones(4) * 20) })
    end
    local solved, exact = fit(by_ode), fit(by_formula)
    lu.assertEquals(solved.differentiation, "automatic")
    t.close({ solved.x, solved.se }, { exact.x, exact.se }, 1e-4)
end

function TestRandomEffects.test_branches_on_the_effects_and_the_parameters()
    local function fit(bend)
        return nd.mle(function(p)
            if p.spread <= 0 then return -math.huge end
            local sum = normal(p.u, p.mean, p.spread)
            for i = 1, #sleep do
                local r = (sleep.reaction[i] - p.u[subject[i]]) / 40
                sum = sum - r ^ 2 / 2 - bend(r)
            end
            return sum
        end, { mean = 200, spread = 5, u = effects(18) })
    end
    local exact = fit(function(r) return nd.max(r, 0) ^ 4 / 10 end)
    agree(fit(function(r) return r > 0 and r ^ 4 / 10 or 0 end), exact, "mean spread")
end

-- lme4's Dyestuff (Davies and Goldsmith 1972); the limits are roots of the exact likelihood's profile, by R's mvtnorm.
local batch = nd.linspace(0, 29, 30) // 5 + 1
-- stylua: ignore
local yields = nd.array {
    1545, 1440, 1440, 1520, 1580, 1540, 1555, 1490, 1560, 1495, 1595, 1550, 1605, 1510, 1560,
    1445, 1440, 1595, 1465, 1545, 1595, 1630, 1515, 1635, 1625, 1520, 1455, 1450, 1480, 1445,
}

local function one_way(y)
    return function(p) return normal(y, p.mean + p.u[batch], p.sd) + normal(p.u, 0, p.between) end,
        { mean = 1500, sd = nd.positive(30), between = nd.positive(30), u = effects(6) },
        t.quiet()
end

local function pooled(y)
    return nd.mle(function(p) return nd.logpdf.normal(y, p.mean, p.sd) end, { mean = 1500, sd = nd.positive(30) })
end

function TestRandomEffects.test_profiles_tests_and_many_fits()
    local fit = nd.mle(one_way(yields))
    local profile = fit:profile("between", { points = 3 })
    t.close({ profile.lower, profile.upper }, { 12.196505, 84.063411 }, 1e-5)
    t.close(nd.lrtest(pooled(yields), fit).statistic, 5.4028261, 1e-6)

    local joint, start = one_way(yields)
    local found = nd.multistart(joint, start, { solver = nd.mle, starts = 4, workers = 2 })
    t.close({ found.best.loglik, found.best.x.u }, { fit.loglik, fit.x.u }, 1e-5)

    local function simulate(rng) return fit.x.mean + 15 * rng:normal(6)[batch] + fit.x.sd * rng:normal(30) end
    local boot = nd.bootstrap(
        yields,
        function(y) return nd.mle(one_way(y)) end,
        { simulate = simulate, replicates = 40 }
    )
    lu.assertEquals(boot.failed, 0)
    lu.assertTrue(boot.lower.between < 0.1)
end

function TestRandomEffects.test_a_variance_of_zero_leaves_the_other_errors()
    local y = yields - (nd.group_sum(yields, batch) / 5)[batch] * 0.9
    local fit, plain = nd.mle(one_way(y)), pooled(y)
    lu.assertEquals({ fit.status, t.codes(fit) }, { "no_finite_optimum", { "edge_of_domain" } })
    lu.assertEquals(fit.findings[1].parameters, { "between" })
    t.close(
        { fit.loglik, fit.x.sd, fit.se.mean, fit.se.sd },
        { plain.loglik, plain.x.sd, plain.se.mean, plain.se.sd },
        1e-6
    )
    lu.assertNaN(fit.se.between)
    t.close(nd.lrtest(plain, fit).p, 1, 1e-3)
end

function TestRandomEffects.test_the_estimates_serve_as_a_start()
    local joint, start = one_way(yields)
    local fit, early = nd.mle(joint, start), nd.mle(joint, start, t.quiet { max_iterations = 2 })
    for _, x in ipairs { early.x, nd.from_json(nd.to_json(early)).x } do
        agree(nd.mle(joint, x), fit, "mean sd between")
    end
    agree(nd.multistart(joint, early.x, { solver = nd.mle, starts = 2 }).best, fit, "between")
    early.x.sd = nd.fixed(50)
    lu.assertEquals(nd.mle(joint, early.x).names, { "between", "mean" })
    t.close(nd.gradient(joint, fit.x).u, nd.zeros(6), 1e-7)
end

-- In a balanced layout, REML's mean is that of the batches' means, with their standard error.
function TestRandomEffects.test_the_coefficients_of_reml_are_listed()
    local function reml(y)
        local joint, start = one_way(y)
        start.mean = nd.random(1500)
        return nd.mle(joint, start, t.quiet())
    end
    local fit, means = reml(yields), nd.group_sum(yields, batch) / 5
    local se = nd.sd(means) / math.sqrt(6)
    t.refuses("`mean` is integrated out", fit.profile, fit, "mean")
    for _, listed in ipairs { fit, nd.from_json(nd.to_json(fit)) } do
        lu.assertEquals(listed:table().parameter, { "between", "mean", "sd" })
        t.close({ listed:cov("mean"), listed:cov()[2][2] }, { se ^ 2, se ^ 2 }, 1e-6)
        t.close(listed:confint({ parameters = "mean" }).upper.mean, nd.mean(means) + 1.959964 * se, 1e-7)
        lu.assertNil(listed:confint().upper.u)
    end
    local boot =
        nd.bootstrap(yields, reml, { simulate = function(_, y) return y + 7 end, replicates = 2, quiet = true })
    t.close(boot.upper.mean, nd.mean(means) + 7, 1e-8)
end

-- Small samples in any units, from starts of 1. Most have a singular best covariance.
function TestRandomEffects.test_edges_are_those_of_the_exact_likelihood()
    for seed = 1, 12 do
        local rng, g, scale = nd.rng(seed), nd.range(0, 39) // 5 + 1, 10 ^ (seed % 4 - 1)
        local x = rng:normal(40) + (seed % 3 == 0 and 10 or 0)
        local y, Z = scale * (x + 0.3 * rng:normal(8)[g] + rng:normal(40)), nd.columns(1, x)
        local fit = nd.mle(function(p)
            local mean = nd.dot(Z, p.b) + nd.sum(p.u[g] * Z, "rows")
            return normal(y, mean, p.sd) + nd.sum(nd.logpdf.mvnormal(p.u, 0, p.S))
        end, { b = { 0, 0 }, sd = nd.positive(1), S = nd.covariance(nd.identity(2)), u = effects(8, 2) }, t.quiet())
        local exact = nd.mle(function(p)
            local first, second = p.L[1] + p.L[2] * x, p.L[3] * x
            local shared = (nd.outer(first, first) + nd.outer(second, second)) * same_group(g)
            return nd.logpdf.mvnormal(y, nd.dot(Z, p.b), shared + p.sd ^ 2 * nd.identity(40))
        end, { b = fit.x.b, sd = nd.positive(scale), L = 0.1 * scale * nd.ones(3) }, t.quiet())
        lu.assertAlmostEquals(fit.loglik, exact.loglik, 1e-3)
        t.close(fit.se.b, exact.se.b, 0.02)
    end
end

-- The exact likelihood, with the covariance held at each limit, is lower by the threshold.
function TestRandomEffects.test_profiles_leave_a_covariance_of_zero()
    local rng, g = nd.rng(2), nd.range(0, 47) // 6 + 1
    local x, noise = rng:normal(48), rng:normal(48)
    local y = x
        + noise
        - (nd.group_sum(noise, g) / 6)[g]
        - x * (nd.group_sum(noise * x, g) / nd.group_sum(x ^ 2, g))[g]
    local fit = nd.mle(function(p)
        local mean = p.b * x + nd.sum(p.u[g] * nd.columns(1, x), "rows")
        return normal(y, mean, p.sd) + nd.sum(nd.logpdf.mvnormal(p.u, 0, p.S))
    end, { b = 0, sd = nd.positive(1), S = nd.covariance(nd.identity(2)), u = effects(8, 2) }, t.quiet())
    lu.assertTrue(nd.max(fit.x.S) < 1e-5)
    local limits = fit:confint { method = "profile", parameters = "S[2][1]" }
    for _, held in ipairs { limits.lower.S[2][1], limits.upper.S[2][1] } do
        local exact = nd.mle(function(p)
            local first, second = p.a + held / p.a * x, p.c * x
            local shared = (nd.outer(first, first) + nd.outer(second, second)) * same_group(g)
            return nd.logpdf.mvnormal(y, p.b * x, shared + p.sd ^ 2 * nd.identity(48))
        end, { a = nd.positive(0.3), b = 1, c = 0.1, sd = nd.positive(1) })
        t.close(2 * (fit.loglik - exact.loglik), 3.841459, 1e-3)
    end
end

-- lme4's fit of the days themselves, which is the same model.
function TestRandomEffects.test_a_slope_in_calendar_years()
    local fit = nd.mle(function(p)
        local own = p.u[subject]
        local mean = p.b[1] + own:column(1) + (p.b[2] + own:column(2)) * (sleep.days + 2000)
        return normal(sleep.reaction, mean, p.sd) + nd.sum(nd.logpdf.mvnormal(p.u, 0, p.S))
    end, { b = { 0, 0 }, sd = nd.positive(1), S = nd.covariance(nd.identity(2)), u = effects(18, 2) })
    t.converged(fit)
    t.close(fit.loglik, -875.96967, 1e-7)
    t.close(fit.se.b[2], 1.502237, 1e-2)
end

-- A factor of the covariance reaches a singular one at a regular point.
function TestRandomEffects.test_singular_covariances_are_told_from_regular_ones()
    local seen = {}
    for seed = 1, 8 do
        local rng = nd.rng(seed)
        local z = rng:normal(18)[subject]
        local y = 250 + 20 * z + (10 + 4 * z) * sleep.days + 25 * rng:normal(180)
        local by_factor = nd.mle(function(p)
            local first, second = p.z[subject], p.w[subject]
            local mean = p.beta[1] + p.L[1] * first + (p.beta[2] + p.L[2] * first + p.L[3] * second) * sleep.days
            return normal(y, mean, p.sd) + normal(p.z, 0, 1) + normal(p.w, 0, 1)
        end, { beta = { 250, 10 }, sd = nd.positive(25), L = { 20, 4, 2 }, z = effects(18), w = effects(18) })
        local fit, is_singular = sleep_fit({ 250, 0 }, y, t.quiet()), math.abs(by_factor.x.L[3]) < 1e-4
        lu.assertEquals(t.codes(fit), is_singular and { "edge_of_domain" } or {})
        t.close(fit.loglik, by_factor.loglik, 1e-6)
        t.close(fit.se.beta, by_factor.se.beta, 0.02)
        seen[is_singular] = true
    end
    lu.assertEquals(seen, { [true] = true, [false] = true })
end

-- 300 pairs of answers; the exact estimate is from R's integrate.
function TestRandomEffects.test_a_poor_approximation_is_named()
    local first = nd.concat(nd.zeros(165), nd.ones(135))
    local second = nd.concat(nd.zeros(110), nd.ones(55), nd.zeros(25), nd.ones(110))
    local function joint(p)
        local eta = p.beta[1] + p.u + (p.shared or 0)
        return nd.sum(nd.logpdf.bernoulli_logit(first, eta) + nd.logpdf.bernoulli_logit(second, eta + p.beta[2]))
            + normal(p.u, 0, p.sd)
            + normal(p.shared or 0, 0, 0.01)
    end
    local start = { beta = { 0, 0 }, sd = nd.positive(1), u = effects(300) }
    local finding = t.finding(nd.mle(joint, start), "laplace_inaccurate")
    lu.assertTableContains(finding.parameters, "sd")
    lu.assertStrContains(finding.message, "set quadrature")
    local exact = nd.mle(joint, start, { quadrature = 25 })
    t.close({ exact.x.sd, exact.se.sd }, { 2.6103606, 0.369698 }, 1e-4)
    lu.assertEquals(exact.findings, {})

    start.shared = nd.random(0)
    lu.assertTableContains(t.finding(nd.mle(joint, start), "laplace_inaccurate").parameters, "sd")
    t.refuses("301 of these hang together", nd.mle, joint, start, { quadrature = 5 })
end

function TestRandomEffects.test_a_second_mode_is_named()
    local squares = nd.array { 9, 16, 25, 36 }
    local fit = nd.mle(function(p) return normal(squares, p.u ^ 2, 0.5) + normal(p.u, 0, p.sd) end, {
        sd = nd.positive(3),
        u = effects(4),
    })
    t.close(nd.abs(fit.x.u), { 3, 4, 5, 6 }, 1e-2)
    lu.assertStrContains(t.finding(fit, "laplace_inaccurate").message, "more than one peak in u")
end

-- Only the effects near 0 have a mirror image that their density allows.
function TestRandomEffects.test_a_second_mode_of_a_few_effects_is_named()
    local squares = nd.array { 0.4, 9, 16, 12, 6, 10, 14, 8 }
    local fit = nd.mle(
        function(p) return normal(squares, p.u ^ 2, 0.05) + normal(p.u, p.mean, 2) end,
        { mean = 3, u = nd.random(3 * nd.ones(8)) }
    )
    lu.assertStrContains(t.finding(fit, "laplace_inaccurate").message, "more than one peak in u[1],")
end

-- Groups of all 0 or all 1 have their best sd at infinity.
function TestRandomEffects.test_an_optimum_of_the_quadratures_error_is_doubted()
    local g = nd.range(0, 79) // 4 + 1
    local fit = nd.mle(
        function(p) return nd.sum(nd.logpdf.bernoulli_logit(g % 2, p.mean + p.u[g])) + normal(p.u, 0, p.sd) end,
        { mean = 0, sd = nd.positive(1), u = effects(20) },
        t.quiet { quadrature = 25 }
    )
    lu.assertTrue(not fit.converged or t.finding(fit, "laplace_inaccurate").message:find("not settled") ~= nil)
end

function TestRandomEffects.test_effects_without_a_density_or_a_mode_are_named()
    local function finding(code, joint, start)
        local found = t.finding(nd.mle(joint, start, t.quiet()), code)
        return table.concat(found.parameters, " ") .. ": " .. found.message
    end
    local joint, start = one_way(yields)
    local function forgetful(p) return normal(yields, p.mean + p.u[batch], p.sd) end
    lu.assertStrContains(finding("flat_prior", forgetful, start), "u: no density was found for u")
    local function one_short(p) return forgetful(p) + normal(p.u[{ 1, 2, 3, 4, 5 }], 0, p.between) end
    lu.assertStrContains(finding("flat_prior", one_short, start), "no density was found for u[6],")
    local function by_row(p) return forgetful(p) + normal(p.u[batch], 0, p.between) end
    lu.assertStrContains(finding("runaway", by_row, start), "its density exactly once")
    local function kinked(p) return forgetful(p) - nd.sum(nd.abs(p.u)) end
    lu.assertStrContains(
        finding("no_mode", kinked, start),
        "u: at the start, the joint density has no smooth maximum"
    )
    start.v = effects(3)
    lu.assertStrContains(
        finding("no_mode", joint, start),
        "v: at the start, the joint density has no proper maximum in v"
    )
    local function counts(u) return nd.sum(nd.logpdf.poisson_log({ 3, 0, 5 }, u)) end
    lu.assertStrContains(finding("no_mode", counts, effects(3)), "maximum in x[2]")
    local function missing(p) return joint(p) + nd.sum(p.v * { 1, 0 / 0, 1 }) end
    lu.assertStrContains(finding("not_finite", missing, start), "It first arises at")
end

function TestRandomEffects.test_misuse_is_refused()
    local joint, start = one_way(yields)
    t.refuses("only for the start of nd.mle", nd.maximize, joint, start)
    t.refuses("`weights` does not go with random effects", nd.mle, joint, start, { weights = { 1 } })
    local function unsummed(p) return joint(p) + nd.logpdf.normal(p.u) end
    t.refuses("put nd.sum around each part", nd.mle, unsummed, start)
    t.refuses("`quadrature` needs random effects", nd.mle, function(x) return -x ^ 2 end, 1, { quadrature = 5 })
    t.refuses("they take no nd.positive", nd.random, nd.positive(1))
    local function opaque(p) return joint(p) - tonumber(tostring(p.sd)) end
    t.refuses("need a function that can be recorded", nd.mle, opaque, start)
    t.refuses("each must meet few others", nd.mle, function(u) return normal(nd.cumsum(u), 0, 1) end, effects(3001))
end
