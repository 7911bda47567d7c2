-- Models with a free shift, or with effects that run to infinity. Each is held against the same model without them.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local QUIET = { quiet = true }
local T = {}

local function finding(fit, code)
    for _, found in ipairs(fit.findings) do
        if found.code == code then return found end
    end
    lu.fail(("no finding %s, but %s"):format(code, fit.message))
end

local function games(teams, leagues, seed)
    local rng, count = nd.rng(seed), 20 * teams * leagues
    local home, offset = rng:integer(count, 1, teams), teams * rng:integer(count, 0, leagues - 1)
    local away = (home + rng:integer(count, 1, teams - 1) - 1) % teams + 1
    return home + offset, away + offset, rng:bernoulli(count, 0.5)
end

--- The error of strength 1 less strength 2, from the inverse of the weighted Laplacian without team 2.
local function contrast_error(strength, home, away, members)
    local information, place = nd.zeros(#members, #members), {}
    for k, team in ipairs(members) do
        place[team] = k
    end
    local chance = nd.sigmoid(strength[home] - strength[away])
    local rows = information:tolist()
    for game = 1, #home do
        local i, j, weight = place[home[game]], place[away[game]], chance[game] * (1 - chance[game])
        if i then rows[i][i] = rows[i][i] + weight end
        if j then rows[j][j] = rows[j][j] + weight end
        if i and j then
            rows[i][j], rows[j][i] = rows[i][j] - weight, rows[j][i] - weight
        end
    end
    local first = nd.zeros(#members)
    first[1] = 1
    return math.sqrt(nd.linear_solve(nd.array(rows), first)[1])
end

local function teams_but(count, left_out)
    local members = {}
    for team = 1, count do
        if team ~= 2 and team ~= left_out then members[#members + 1] = team end
    end
    return members
end

local function fit_strengths(count, home, away, won)
    return nd.mle(function(p) return nd.logpdf.bernoulli_logit(won, p[home] - p[away]) end, nd.zeros(count), QUIET)
end

local function contrast(p) return p[1] - p[2] end

function T.test_paired_comparisons_have_one_free_shift()
    for _, teams in ipairs { 20, 150 } do
        local home, away, won = games(teams, 1, teams)
        local fit = fit_strengths(teams, home, away, won)
        lu.assertEquals({ fit.status, fit.rank }, { "converged", teams - 1 })
        lu.assertEquals(#finding(fit, "not_identified").parameters, teams)
        t.close(fit:delta(contrast).se, contrast_error(fit.x, home, away, teams_but(teams)), 1e-6)
    end
end

function T.test_only_the_unbeaten_team_runs_off()
    for leagues = 1, 2 do
        local home, away, won = games(30, leagues, 7)
        won = nd.where(nd.equal(home, 5), 1, nd.where(nd.equal(away, 5), 0, won))
        local fit = fit_strengths(30 * leagues, home, away, won)
        lu.assertEquals({ fit.status, fit.rank }, { "no_finite_optimum", 29 * leagues })
        lu.assertEquals(finding(fit, "optimum_at_infinity").parameters, { "x[5]" })
        lu.assertEquals(#finding(fit, "not_identified").parameters, 30 * leagues - 1)
        t.close(fit:delta(contrast).se, contrast_error(fit.x, home, away, teams_but(30, 5)), 1e-5)
    end
end

function T.test_ordinal_model_with_a_redundant_intercept()
    local rng = nd.rng(2)
    local x = rng:normal(1000, 50, 10)
    local latent = 0.05 * x + rng:logistic(1000)
    local y = 1 + nd.greater(latent, 1) + nd.greater(latent, 2.5) + nd.greater(latent, 4)
    for _, outermost in ipairs { 1000, math.huge } do
        local fit = nd.mle(function(p)
            local cuts = nd.concat(-outermost, p.c, outermost) - p.a
            return nd.log(nd.sigmoid(cuts[y + 1] - p.b * x) - nd.sigmoid(cuts[y] - p.b * x))
        end, { a = 0, b = 0, c = nd.ordered { -1, 0, 1 } }, QUIET)
        lu.assertEquals({ fit.status, fit.rank }, { "converged", 4 })
        finding(fit, "not_identified")
        lu.assertAlmostEquals(fit.se.b, 0.005887, 1e-6)
    end
end

function T.test_groups_without_events_leave_the_slope_its_error()
    for _, groups in ipairs { 12, 250 } do
        local rng, rows = nd.rng(3), 5 * groups
        local group, x = nd.floor(nd.linspace(0, rows - 1, rows) / 5) + 1, rng:normal(rows)
        local counts = rng:poisson(rows, nd.exp(rng:normal(groups)[group] + 0.3 * x)) * nd.greater(group, 1)
        local fit = nd.mle(
            function(p) return nd.logpdf.poisson_log(counts, p.u[group] + p.b * x) end,
            { u = nd.zeros(groups), b = 0 },
            QUIET
        )
        -- Given each group's total, the information is that total times the variance of x under weights exp(b x).
        local function by_group(values) return nd.group_sum(values, group, groups) end
        local weight = nd.exp(fit.x.b * x)
        local variance = by_group(weight * x ^ 2) / by_group(weight) - (by_group(weight * x) / by_group(weight)) ^ 2
        lu.assertEquals(fit.status, "no_finite_optimum")
        t.close(fit.se.b, nd.sum(by_group(counts) * variance) ^ -0.5, 1e-6)
        lu.assertNaN(fit.se.u[1])
    end
end

function T.test_rounding_is_not_called_a_kink()
    local times = nd.linspace(0, 10, 24)
    local gaps = nd.outer(times, times, function(a, b) return (a - b) ^ 2 end)
    local y = nd.sin(times) + 2e-5 * nd.rng(1):normal(24)
    local fit = nd.mle(
        function(p)
            return nd.logpdf.mvnormal(y, 0, p.h ^ 2 * nd.exp(gaps * (-0.5 / p.w ^ 2)) + p.s ^ 2 * nd.identity(24))
        end,
        { h = nd.positive(1), w = nd.positive(1), s = nd.positive(1) },
        QUIET
    )
    lu.assertEquals(fit.status, "imprecise")
    finding(fit, "noise")
end

return T
