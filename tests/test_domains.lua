-- nd.covariance and nd.ordered. The references are the sample's moments and proportions, and their known variances.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged, refuses = t.close, t.converged, t.refuses

local QUIET = { quiet = true }
local TRUTH = nd.array { { 4, 1, -1 }, { 1, 2, 0.5 }, { -1, 0.5, 1 } }

local function sample(count, units)
    local Y = nd.rng(1):mvnormal(count, 0, TRUTH) * nd.transpose(units or { 1, 1, 1 })
    return Y, nd.dot(nd.transpose(Y), Y) / count
end

local function errors_of(S, count) return nd.sqrt((nd.outer(nd.diag(S), nd.diag(S)) + S ^ 2) / count) end

local function likelihood_of(Y)
    return function(p)
        nd.cholesky(p.S)
        return nd.logpdf.mvnormal(Y, 0, p.S)
    end
end

local function start() return { S = nd.covariance(nd.identity(3)) } end

local COUNTS = nd.array { 10, 30, 40, 20 }

local function grades(p)
    assert(p.cuts[1] < p.cuts[2] and p.cuts[2] < p.cuts[3])
    local below = nd.concat(0, nd.sigmoid(p.cuts), 1)
    return nd.log(below[{ 2, 3, 4, 5 }] - below[{ 1, 2, 3, 4 }])
end

local function fit_grades(counts)
    return nd.mle(grades, { cuts = nd.ordered { 0, 1, 2 } }, { weights = counts, quiet = true })
end

TestDomains = {}

function TestDomains.test_covariance_in_any_units()
    for _, units in ipairs { { 1, 1, 1 }, { 1e6, 1e6, 1e6 }, { 1e-5, 1, 1e5 }, { 1e5, 1, 1e-5 } } do
        local Y, S = sample(50, units)
        for _, mode in ipairs(t.modes) do
            local from = mode == "automatic" and start() or { S = nd.covariance(nd.diag(nd.array(units) ^ 2)) }
            local fit = nd.mle(likelihood_of(Y), from, { differentiation = mode })
            converged(fit)
            close(fit.x.S / S, nd.ones(3, 3), 1e-5)
            close(fit.se.S / errors_of(S, 50), nd.ones(3, 3), 1e-3)
            close(nd.diag(nd.dot(fit.hessian, fit.vcov)), -nd.ones(6), 1e-3)
        end
    end
end

function TestDomains.test_names_and_storage()
    local fit = nd.mle(likelihood_of(sample(50)), start(), { labels = { S = { "a", "b", "c" } } })
    lu.assertEquals(fit.names, { "S[1][1]", "S[2][1]", "S[3][1]", "S[2][2]", "S[3][2]", "S[3][3]" })
    lu.assertEquals(fit.rank, 6)
    lu.assertStrContains(tostring(fit), "S[c][b]")
    for _, result in ipairs { fit, fit_grades(COUNTS) } do
        local stored = nd.from_json(nd.to_json(result))
        lu.assertEquals(tostring(stored), tostring(result))
        lu.assertEquals(nd.to_json(stored), nd.to_json(result))
    end
end

-- Away from an optimum, the transform's own bending must come out again.
function TestDomains.test_derivatives_are_in_the_entries()
    local function of_entries(v) return nd.sum(nd.sin(v * nd.linspace(1, 2, #v))) * v[2] * v[9] + v[10] ^ 2 end
    local function f(p) return of_entries(nd.concat(nd.concat(p.S)[{ 1, 2, 3, 5, 6, 9 }], p.cuts, p.rate)) end
    local at, flat =
        { S = nd.covariance(TRUTH), cuts = nd.ordered { -1, 0.5, 3 }, rate = nd.positive(2) },
        nd.array { 4, 1, -1, 2, 0.5, 1, -1, 0.5, 3, 2 }
    local g, H, gradient = nd.gradient(of_entries, flat), nd.hessian(of_entries, flat), nd.gradient(f, at)
    close(
        gradient.S,
        { { g[1], g[2] / 2, g[3] / 2 }, { g[2] / 2, g[4], g[5] / 2 }, { g[3] / 2, g[5] / 2, g[6] } },
        1e-12
    )
    close(gradient.cuts, g[{ 7, 8, 9 }], 1e-12)
    lu.assertTrue(nd.max(nd.abs(nd.hessian(f, at) - H)) < 1e-11)
    close(nd.jacobian(f, at)[1], g, 1e-12)
    close(
        nd.hessian_product(f, at, { S = TRUTH, cuts = { -1, 0.5, 3 }, rate = 2 }).cuts,
        nd.dot(H, flat)[{ 7, 8, 9 }],
        1e-12
    )
end

function TestDomains.test_supplied_gradient()
    local Y, S = sample(50)
    local function gradient(p)
        local inverse = nd.inverse(p.S)
        return { S = 25 * (nd.dot(nd.dot(inverse, S), inverse) - inverse) }
    end
    local function total(p) return nd.sum(likelihood_of(Y)(p)) end
    lu.assertTrue(nd.check_gradient(total, gradient, start()).ok)
    lu.assertFalse(
        nd.check_gradient(total, function(p) return { S = gradient(p).S * (2 - nd.identity(3)) } end, start()).ok
    )
    local fit = nd.mle(total, start(), { gradient = gradient })
    close({ fit.x.S, fit.se.S }, { S, errors_of(S, 50) }, 1e-4)
end

-- A variance's profile is that of its own column. A covariance's is checked by a fit that holds it by hand.
function TestDomains.test_profiles_of_a_covariance()
    local Y, S = sample(30)
    local fit, threshold = nd.mle(likelihood_of(Y), start()), 3.841458820694124
    local interval = fit:confint { method = "profile" }
    for _, limits in ipairs { interval.lower.S, interval.upper.S } do
        local ratios = nd.diag(S) / nd.diag(limits)
        close(30 * (ratios - 1 - nd.log(ratios)), threshold * nd.ones(3), 1e-4)
        local c = limits[3][2]
        local held = nd.mle(
            function(v)
                return nd.logpdf.mvnormal(Y, 0, { { v[1], v[2], v[3] }, { v[2], v[4], c }, { v[3], c, v[5] } })
            end,
            { 4, 0, 0, 3, 3 }
        )
        close(2 * (fit.loglik - held.loglik), threshold, 1e-4)
    end
    close(fit:confint({ method = "wald" }).lower.S[2][1], S[2][1] - math.sqrt(threshold) * fit.se.S[2][1], 1e-6)
end

-- Each cut is the logit of a binomial proportion.
function TestDomains.test_ordered()
    local fit, shares = fit_grades(COUNTS), nd.array { 0.1, 0.4, 0.8 }
    converged(fit)
    close({ fit.x.cuts, fit.se.cuts }, { nd.logit(shares), 1 / nd.sqrt(100 * shares * (1 - shares)) }, 1e-6)
    local limits = nd.sigmoid(fit:confint({ method = "profile" }).upper.cuts)
    local deviances = 200 * (shares * nd.log(shares / limits) + (1 - shares) * nd.log((1 - shares) / (1 - limits)))
    close(deviances, 3.841458820694124 * nd.ones(3), 1e-4)
end

function TestDomains.test_edges()
    local tied = fit_grades { 10, 0, 40, 20 }
    local singular = nd.minimize(
        function(S) return nd.sum((S - nd.array { { 1, 2 }, { 2, 1 } }) ^ 2) end,
        nd.covariance(nd.identity(2)),
        QUIET
    )
    for _, result in ipairs { tied, singular } do
        lu.assertEquals({ result.status, result.findings[1].code }, { "no_finite_optimum", "edge_of_domain" })
    end
    close(singular.x, 1.5 * nd.ones(2, 2), 1e-5)
    close(tied.se.cuts[1], math.sqrt(1 / 10 + 1 / 60), 1e-4)
    lu.assertIsNaN(tied.se.cuts[2])
end

function TestDomains.test_multistart_keeps_to_the_domains()
    local Y, S = sample(30)
    local function f(p) return nd.sum(likelihood_of(Y)(p)) + nd.dot(COUNTS, grades(p)) end
    local search = nd.multistart(
        f,
        { S = start().S, cuts = nd.ordered { 0, 1, 2 } },
        { solver = nd.maximize, starts = 8, ranges = { S = { 2, 3 }, cuts = { -3, 3 } } }
    )
    lu.assertEquals(#search.optima, 1)
    close(search.best.x.S, S, 1e-5)
    for k = 2, 8 do
        local variances = nd.diag(search.runs[k].start.S)
        lu.assertTrue(nd.min(variances) >= 2 and nd.max(variances) <= 3)
    end
end

function TestDomains.test_bad_starts()
    refuses("not positive definite", nd.covariance, { { 1, 2 }, { 2, 1 } })
    refuses("not symmetric", nd.covariance, { { 2, 0 }, { 1, 2 } })
    refuses("square matrix", nd.covariance, { 1, 2 })
    refuses("square matrix", nd.covariance, 1)
    refuses("must rise, but entry 3", nd.ordered, { 1, 2, 2 })
    refuses("rising list", nd.ordered, 1)
end

function TestDomains.test_a_list_is_indexed_by_an_array()
    local codes, y = nd.array { 1, 2, 2, 3 }, nd.array { 5, 1, 3, 7 }
    local fit = nd.least_squares(function(p) return p.effect[codes] - y end, { effect = { 0, 0, 0 } })
    lu.assertEquals(fit.differentiation, "automatic")
    close(fit.x.effect[codes], { 5, 2, 2, 7 }, 1e-9)
    close(
        nd.gradient(function(p) return nd.sum(p[{ 2, 2 }]) end, { { 0, 0 }, { 0, 0 } }),
        { { 0, 0 }, { 2, 2 } },
        1e-15
    )
end
