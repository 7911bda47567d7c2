-- Problems with sparse Hessians, against closed forms and against matrices that are written out by hand.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

-- Beyond any whole matrix, and small enough to write one out.
local LARGE, SMALL, ROWS = 2100, 130, 4

local function range(first, last) return nd.linspace(first, last, last - first + 1) end

---Rows in equal groups, with a covariate that sums to 0 in each.
local function grouped(count)
    local rng, rows = nd.rng(count), range(0, count * ROWS - 1)
    local group, x = rows // ROWS + 1, rows % ROWS - (ROWS - 1) / 2
    local counts = 1 + rng:poisson(#rows, 4 * nd.exp(0.2 * x))
    return { group = group, x = x, y = rng:normal(count)[group] + 2 * x + rng:normal(#rows), counts = counts }
end

local function group_sums(values)
    local first = ROWS * range(1, #values // ROWS) - ROWS + 1
    return values[first] + values[first + 1] + values[first + 2] + values[first + 3]
end

local function named(fit, code) return #t.finding(fit, code).parameters end

local function check_against(fit, information, scale)
    t.converged(fit)
    lu.assertNil(rawget(fit, "vcov"))
    local vcov = nd.linear_solve(information, nd.identity(information.rows)) * scale
    close(fit:table().se, nd.sqrt(nd.diag(vcov)), { tolerance = 1e-5 })
    close(fit.vcov, vcov, { absolute = 1e-5 * nd.max(nd.abs(vcov)) })
end

TestSparse = {}

function TestSparse.test_group_effects_have_their_closed_form()
    local d = grouped(LARGE)
    local slope, means = nd.dot(d.x, d.y) / nd.dot(d.x, d.x), group_sums(d.y) / ROWS
    local squares = nd.sum((d.y - means[d.group] - slope * d.x) ^ 2)
    local fit = nd.least_squares(
        function(p) return p.u[d.group] + p.b * d.x - d.y end,
        { u = nd.zeros(LARGE), b = 0 }
    )
    local variance = squares / (#d.y - LARGE - 1)
    close(fit.x.u, means, { absolute = 1e-8 })
    close(fit.se.u, nd.ones(LARGE) * math.sqrt(variance / ROWS))
    close(fit.se.b, math.sqrt(variance / nd.dot(d.x, d.x)))

    fit = nd.mle(
        function(p) return nd.logpdf.normal(d.y, p.u[d.group] + p.b * d.x, p.sd) end,
        { u = nd.zeros(LARGE), b = 0, sd = nd.positive(1) }
    )
    local sd = math.sqrt(squares / #d.y)
    lu.assertEquals(fit.findings, {})
    close(
        { fit.x.sd, fit.se.sd, fit.se.u[7] },
        { sd, sd / math.sqrt(2 * #d.y), sd / math.sqrt(ROWS) },
        { tolerance = 1e-5 }
    )
    close(fit:delta(function(p) return p.u[1] - p.u[2] end).se, sd * math.sqrt(2 / ROWS), { tolerance = 1e-5 })
    close(fit:cov("u[3]"), sd ^ 2 / ROWS, { tolerance = 1e-5 })
    close(fit:confint().upper.b, slope + 1.959963985 * sd / math.sqrt(nd.dot(d.x, d.x)))
    lu.assertStrContains(tostring(fit), "std. error")
    lu.assertNil(rawget(fit, "vcov"))
end

-- Graphs with long links fill in, so the factor has wide panels as well as narrow ones.
function TestSparse.test_random_graphs()
    for seed = 1, 4 do
        local rng, n = nd.rng(seed), SMALL + 40 * seed
        local rows = seed * n
        local from, to = nd.floor(n * rng:uniform(rows)) + 1, nd.floor(n * rng:uniform(rows)) + 1
        local weight, y, prior = rng:normal(rows), rng:normal(rows), rng:uniform(n, 0.1, 1)
        local fit = nd.least_squares(
            function(x) return nd.concat(x[from] + weight * x[to] - y, prior * x) end,
            nd.zeros(n)
        )
        local J = nd.array(
            nd.sparse(
                nd.concat(range(1, rows), range(1, rows)),
                nd.concat(from, to),
                nd.concat(nd.ones(rows), weight),
                rows,
                n
            )
        )
        local information = nd.dot(nd.transpose(J), J) + nd.diag(prior ^ 2)
        close(fit.x, nd.linear_solve(information, nd.dot(y, J)), { absolute = 1e-8 })
        check_against(fit, information, fit.residual_sd ^ 2)
        close(fit.hessian, 2 * information, { absolute = 1e-9 })
    end
end

-- A missing link in an operation's rule would lose entries of the Hessian. Whole ones take no pattern.
function TestSparse.test_each_operation_says_what_it_reads()
    local n, rng = 120, nd.rng(1)
    local shuffled = nd.floor(n * rng:uniform(n)) + 1
    local S = nd.sparse(nd.concat(range(1, n), range(1, n)), nd.concat(range(1, n), shuffled), rng:normal(2 * n))
    local dummies, small = nd.array(S), nd.reshape(rng:normal(9), 3, 3)
    local function tall(x) return nd.reshape(x, n // 3, 3) end
    for name, mix in pairs {
        gather = function(x) return x[shuffled] * x end,
        concat = function(x) return nd.concat(x[range(2, n)], x[1]) * x end,
        sparse = function(x) return nd.dot(S, x) end,
        sparse_transposed = function(x) return nd.dot(x, S) end,
        dummies = function(x) return nd.dot(dummies, x) end,
        dummies_transposed = function(x) return nd.dot(x, dummies) end,
        product = function(x) return nd.dot(tall(x), small) end,
        shared_product = function(x) return nd.dot(tall(x), x[{ 1, 2, 3 }]) end,
        transposed = function(x) return nd.sum(nd.dot(small, nd.transpose(tall(x))) ^ 2, "columns") end,
        across = function(x) return nd.logsumexp(tall(x), "rows") end,
        repeated = function(x) return tall(x) * nd.transpose(x[{ 4, 5, 6 }]) * nd.columns(x[range(1, n // 3)]) end,
        running = function(x) return nd.cumsum(x[range(1, 9)]) end,
        no_rule = function(x) return nd.linear_solve(nd.diag(5 + x[{ 1, 2, 3 }]) + small, x[{ 7, 8, 9 }]) end,
    } do
        local function loglik(x) return -nd.sum(nd.softplus(mix(x))) / 4 - nd.sum((x - 0.5) ^ 2) end
        local fit = nd.mle(loglik, nd.zeros(n))
        lu.assertNil(rawget(fit, "vcov"), name)
        check_against(fit, -nd.hessian(loglik, fit.x), 1)
    end
end

function TestSparse.test_a_plain_loop_with_open_domains()
    local y = nd.exp(nd.sin(range(1, SMALL) / 9)):tolist()
    local function loglik(p)
        local sum = 3 * math.log(p.w[1]) + 5 * math.log(p.w[2]) + 2 * math.log(p.w[3])
        for i = 1, SMALL do
            sum = sum + y[i] * math.log(p.r[i]) - p.r[i] * (1 + p.w[1] / 50)
            if i > 1 then sum = sum - (p.r[i] - p.r[i - 1]) ^ 2 end
        end
        return sum
    end
    local fit = nd.mle(loglik, { r = nd.positive(nd.ones(SMALL)), w = nd.simplex { 0.3, 0.3, 0.4 } })
    local function on_plane(v)
        return loglik { r = v, w = { v[SMALL + 1], v[SMALL + 2], 1 - v[SMALL + 1] - v[SMALL + 2] } }
    end
    local hessian = nd.hessian(on_plane, nd.concat(fit.x.r, fit.x.w[1], fit.x.w[2]))
    local vcov, free = nd.linear_solve(-hessian, nd.identity(SMALL + 2)), range(1, SMALL + 2)
    lu.assertNil(rawget(fit, "vcov"))
    close(fit:table().se[free], nd.sqrt(nd.diag(vcov)), { tolerance = 1e-5 })
    close(fit:cov("r[2]", "w[1]"), vcov[2][SMALL + 1], { tolerance = 1e-4 })
    close(fit.hessian[5][6], 2, { tolerance = 1e-5 })
end

function TestSparse.test_bounds()
    local y = nd.sin(range(1, LARGE))
    local fit = nd.least_squares(
        function(p) return nd.concat(p.x - y, p.x) end,
        { x = nd.bounded(nd.ones(LARGE), 0, 9) }
    )
    close(fit.x.x, nd.max(y, 0) / 2, { absolute = 1e-8 })
    close(nd.isnan(fit.se.x), nd.less(y, 0))
    close(fit.se.x[1], fit.residual_sd / math.sqrt(2))
end

function TestSparse.test_chained_rosenbrock()
    local this, next = range(1, 299), range(2, 300)
    local function f(x) return nd.sum(100 * (x[next] - x[this] ^ 2) ^ 2 + (1 - x[this]) ^ 2) end
    for _, method in ipairs { "auto", "trust-region" } do
        close(nd.minimize(f, -nd.ones(300), { method = method }).x, nd.ones(300))
    end
end

function TestSparse.test_gauges_and_dead_parameters_leave_the_other_errors()
    local d = grouped(LARGE)
    local zeros = nd.zeros(LARGE)
    local function level(p) return p.u[d.group] + p.b * d.x - d.y end
    for _, case in ipairs {
        { function(p) return level(p) + p.a end, { u = zeros, b = 0, a = 0 }, LARGE + 1 },
        { function(p) return level(p) + p.v[d.group] end, { u = zeros, b = 0, v = zeros }, 2 * LARGE },
        { level, { u = nd.zeros(LARGE + 50), b = 0 }, 50 },
    } do
        local fit = nd.least_squares(case[1], case[2])
        t.converged(fit)
        lu.assertEquals({ fit.rank, named(fit, "not_identified") }, { LARGE + 1, case[3] })
        lu.assertEquals(nd.sum(nd.isnan(fit:table().se)), case[3])
        close(fit.se.b, math.sqrt(fit.value / (#d.y - LARGE - 1) / nd.dot(d.x, d.x)))
    end
end

function TestSparse.test_an_effect_near_zero_still_follows_a_common_factor()
    local d = grouped(LARGE)
    local effects = nd.concat(2e-3, 3 + nd.sin(range(2, LARGE)))
    local y = effects[d.group] + d.x + 0.1 * (d.x ^ 2 - 1.25)
    local fit = nd.least_squares(
        function(p) return p.a * p.u[d.group] + p.b * d.x - y end,
        { u = nd.ones(LARGE), a = 1, b = 0 }
    )
    lu.assertEquals(nd.sum(nd.isnan(fit.se.u)), LARGE)
    close(fit.se.b, fit.residual_sd / math.sqrt(nd.dot(d.x, d.x)))
end

function TestSparse.test_a_fold_has_no_error()
    local d = grouped(SMALL)
    local fit = nd.least_squares(
        function(p) return p.u[d.group] - p.b ^ 2 * d.x - d.y end,
        { u = nd.zeros(SMALL), b = 1 }
    )
    lu.assertEquals(t.finding(fit, "not_identified").parameters, { "b" })
    close(fit.se.u[1], fit.residual_sd / math.sqrt(ROWS))
end

function TestSparse.test_groups_without_events_run_off()
    local d = grouped(SMALL * 2)
    for _, empty in ipairs { 1, 50 } do
        local counts = d.counts * nd.less(empty, d.group)
        local fit = nd.mle(
            function(u) return nd.logpdf.poisson_log(counts, u[d.group]) end,
            nd.zeros(SMALL * 2),
            t.quiet()
        )
        lu.assertEquals({ fit.status, named(fit, "optimum_at_infinity") }, { "no_finite_optimum", empty })
        fit = nd.mle(
            function(r) return nd.logpdf.poisson(counts, r[d.group]) end,
            nd.positive(nd.ones(SMALL * 2)),
            t.quiet()
        )
        lu.assertEquals(named(fit, "edge_of_domain"), empty)
        close(fit.se[SMALL], math.sqrt(group_sums(counts)[SMALL]) / ROWS, { tolerance = 1e-5 })
    end
end

function TestSparse.test_saddles()
    local this, next = range(1, LARGE - 1), range(2, LARGE)
    local function chain(x) return nd.sum((x[this] - x[next]) ^ 2) end
    -- Every diagonal entry is positive, and the one way down is a shift of the whole chain.
    local function shallow(x) return chain(x) + nd.sum(x ^ 4 - 1e-4 * x ^ 2) end
    local function crossed(x)
        return chain(x[range(1, LARGE)]) + x[1] ^ 2 + x[LARGE + 1] * x[LARGE + 2] + nd.sum(x ^ 4)
    end
    lu.assertEquals(nd.minimize(shallow, nd.zeros(LARGE), t.quiet { method = "lbfgs" }).status, "saddle")
    lu.assertEquals(nd.minimize(crossed, nd.zeros(LARGE + 2), t.quiet { method = "lbfgs" }).status, "saddle")
    close(nd.abs(nd.minimize(shallow, nd.zeros(LARGE)).x), nd.ones(LARGE) * math.sqrt(0.5e-4), { tolerance = 1e-5 })
end

-- So stiff a smoother is a straight line, of which its normal equations keep no digit.
function TestSparse.test_a_stiff_problem_gets_the_right_errors_or_none()
    local function smooth(n, stiffness)
        local y, at, i = nd.rng(n):normal(n), range(1, n) - (n + 1) / 2, range(2, n - 1)
        local function residuals(x) return nd.concat(x - y, stiffness * (x[i - 1] - 2 * x[i] + x[i + 1])) end
        local fit = nd.least_squares(residuals, nd.zeros(n))
        return fit, fit.residual_sd * nd.sqrt(1 / n + at ^ 2 / nd.dot(at, at))
    end
    for _, case in ipairs { { SMALL, 1e9 }, { LARGE, 1.1e7 } } do
        local fit, of_line = smooth(case[1], case[2])
        close(fit.se, of_line, { tolerance = 1e-3 })
    end
    local fit, of_line = smooth(LARGE, 1e9)
    close(nd.where(nd.isnan(fit.se), of_line, fit.se), of_line, { tolerance = 1e-3 })
    lu.assertNil(t.finding(fit, "not_identified"))
end

function TestSparse.test_a_stored_fit_keeps_its_covariance()
    local d = grouped(SMALL)
    local x = d.x + 1
    local fit = nd.least_squares(
        function(p) return p.u[d.group] + p.b * x - d.y end,
        { u = nd.zeros(SMALL), b = 0 }
    )
    local text = nd.to_json(fit)
    local stored, of_slope = nd.from_json(text), fit.residual_sd ^ 2 / nd.dot(d.x, d.x)
    lu.assertNotStrContains(text, '"vcov"')
    close({ stored:cov("b", "u[4]"), stored.vcov[2][3] }, { -of_slope, of_slope })
    close(fit:profile("b").upper, fit:confint().upper.b, { tolerance = 1e-4 })
    local slopes = {}
    for k, draw in ipairs(stored:draws(400, 1)) do
        slopes[k] = draw.b
    end
    close(nd.sd(slopes), math.sqrt(of_slope), { tolerance = 0.15 })
end

function TestSparse.test_linear_solve()
    local n = LARGE
    local all, this, next = range(1, n), range(1, n - 1), range(2, n)
    local function tridiagonal(below, diagonal, above)
        local ones = nd.ones(n - 1)
        return nd.sparse(
            nd.concat(next, all, this),
            nd.concat(this, all, next),
            nd.concat(below * ones, diagonal, above * ones)
        )
    end
    close(nd.linear_solve(tridiagonal(-1, 2 * nd.ones(n), -1), nd.ones(n)), all * (n + 1 - all) / 2)
    local A, x = tridiagonal(1, nd.zeros(n), -1.001), nd.sin(all)
    close(nd.linear_solve(A, nd.columns(nd.dot(A, x), nd.dot(A, all))), nd.columns(x, all), { absolute = 1e-6 })
    local slope = nd.gradient(function(b) return nd.dot(x, nd.linear_solve(A, b)) end, all)
    close(nd.dot(slope, A), x, { absolute = 1e-9 })
    t.refuses("singular", nd.linear_solve, tridiagonal(-0.1, 0.1 * nd.concat(1, 2 * nd.ones(n - 2), 1), -0.1), x)
    t.refuses("square", nd.linear_solve, nd.sparse({ 1 }, { 2 }, { 1 }), { 1 })
    t.refuses("right-hand side", nd.linear_solve, A, { 1, 2 })
end
