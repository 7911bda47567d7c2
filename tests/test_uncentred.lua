-- Errors that follow from a covariance are right or NaN, however far the predictors lie from zero.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local N, EPOCH = 60, 1.7e9
local z = nd.linspace(-30, 30, N)
local time = EPOCH + z
z = time - EPOCH
local y = z / 60 + nd.rng(1):normal(N, 0, 0.2)

-- The line's closed forms: z has mean 0, so the fitted value at `at` is the sum of these weights times y.
local function weights(at) return 1 / N + at * z / nd.sum(z ^ 2) end
local residuals = y - nd.mean(y) - z * nd.sum(z * y) / nd.sum(z ^ 2)
local SD = math.sqrt(nd.sum(residuals ^ 2) / (N - 2))
local function model_se(at) return SD * math.sqrt(nd.sum(weights(at) ^ 2)) end
local function sandwich_se(at) return math.sqrt(nd.sum((weights(at) * residuals) ^ 2)) end

local function near(got, want, share)
    lu.assertTrue(math.abs(got / want - 1) <= (share or 5e-4), ("got %s, want %s"):format(got, want))
end

local function line(x, p) return p[1] + p[2] * x end
local function middle(p) return line(EPOCH, p) end

---Formatting needs a plain number, so this cannot be recorded.
local function plain(x) return tonumber(("%a"):format(x)) end
local function opaque_line(x, p) return plain(p[1]) + plain(p[2]) * x end

local function fits()
    local function loglik(p) return nd.logpdf.normal(y, line(time, p), SD) end
    return {
        nd.ols(nd.columns(1, time), y),
        nd.curve_fit(line, time, y, { 0, 0 }),
        nd.mle(loglik, { 0, 0 }),
        nd.mle(loglik, { 0, 0 }, { differentiation = "finite-difference" }),
    }
end

local function without_factor(fit) return nd.from_json((nd.to_json(fit):gsub('"root"', '"unused"'))) end

TestUncentred = {}

function TestUncentred.test_delta_and_sandwich()
    for _, fit in ipairs(fits()) do
        local vcov = fit:sandwich().vcov
        for _, at in ipairs { 0, 25 } do
            for _, model in ipairs { line, opaque_line } do
                local function g(p) return model(EPOCH + at, p) end
                near(fit:delta(g).se, model_se(at))
                near(fit:delta(g, { vcov = fit.vcov }).se, model_se(at))
                near(nd.from_json(nd.to_json(fit)):delta(g).se, model_se(at))
                near(fit:delta(g, { vcov = vcov }).se, sandwich_se(at))
            end
        end
    end
end

function TestUncentred.test_predict()
    near(nd.curve_fit(line, time, y, { 0, 0 }):predict(EPOCH).se, model_se(0))
    local aliased = nd.ols(nd.columns(1, nd.ones(N), time), y)
    near(aliased:delta(function(p) return p[1] + p[3] * EPOCH end).se, model_se(0))
    near(nd.ols(nd.columns(1, time), y):predict(nd.columns(1, { EPOCH + 9 })).se[1], model_se(9))
end

function TestUncentred.test_a_plain_matrix_is_right_or_nan()
    local given = 0
    for power = 0, 9 do
        local shift = 10 ^ power
        local fit = nd.ols(nd.columns(1, shift + z), y)
        local function g(p) return line(shift, p) end
        for _, answer in ipairs { fit:delta(g, { vcov = 4 * fit.vcov / 4 * 1.0001 }), without_factor(fit):delta(g) } do
            if answer.se == answer.se then
                near(answer.se, model_se(0))
                given = given + 1
            else
                lu.assertEquals(answer.findings[1].code, "no_standard_errors")
            end
        end
    end
    lu.assertTrue(given >= 14 and given < 20)
end

function TestUncentred.test_a_changed_or_faulty_vcov()
    local fit = nd.ols(nd.columns(1, z), y)
    local function se(vcov)
        return fit:delta(function(p) return { p[1], p[2], p[1] - p[2] } end, { vcov = vcov }).se
    end
    local vcov = fit:sandwich().vcov
    vcov[1][1] = 9
    near(se(vcov)[1], 3)
    local indefinite, missing = se { { 1, 2 }, { 2, 1 } }, se { { 4, 0 }, { 0, 0 / 0 } }
    near(indefinite[1], 1)
    near(missing[1], 2)
    lu.assertNaN(indefinite[3])
    lu.assertNaN(missing[2])
    t.refuses("must be 2 by 2", se, nd.identity(3))
end

function TestUncentred.test_rough_differences_are_right_or_nan()
    local fit = nd.ols(nd.columns(1, z), y)
    for digits = 3, 14 do
        local se = fit:delta(function(p) return tonumber(("%." .. digits .. "f"):format(p[1])) end).se
        if se == se or digits > 9 then near(se, model_se(0), 2e-3) end
    end
end

function TestUncentred.test_draws_and_ellipse()
    local fit = nd.ols(nd.columns(1, time), y)
    local squares, widest = 0, 0
    for _, p in ipairs(fit:draws(4000, 1)) do
        squares = squares + (middle(p) - nd.mean(y)) ^ 2
    end
    near(math.sqrt(squares / 4000), model_se(0), 0.05)
    for _, p in ipairs(fit:ellipse(1, 2)) do
        widest = math.max(widest, middle(p) - nd.mean(y))
    end
    near(widest, model_se(0) * math.sqrt((N - 2) * (0.05 ^ (-2 / (N - 2)) - 1)), 1e-3)
    local stored = without_factor(fit)
    t.refuses("too nearly collinear", stored.draws, stored, 1)
    t.refuses("too nearly collinear", stored.ellipse, stored, 1, 2)
end

function TestUncentred.test_one_treated_cluster()
    local cluster = nd.rng(2):integer(N, 1, 10)
    local treated = nd.equal(cluster, 1)
    local control = (1 - treated) * (y - nd.sum((1 - treated) * y) / nd.sum(1 - treated))
    local want = math.sqrt(nd.sum(nd.group_sum(control, cluster) ^ 2)) / nd.sum(1 - treated)
    local function loglik(p) return nd.logpdf.normal(y, p[1] * treated + p[2] * (1 - treated), 1) end
    for _, fit in ipairs {
        nd.ols(nd.columns(treated, 1 - treated), y),
        nd.mle(loglik, { 0, 0 }),
        nd.mle(loglik, { 0, 0 }, { differentiation = "finite-difference" }),
    } do
        local sandwich = fit:sandwich { cluster = cluster }
        lu.assertNaN(sandwich.se[1])
        near(sandwich.se[2], want)
        lu.assertEquals(sandwich.findings[1].code, "no_standard_errors")
        lu.assertNil(tostring(sandwich):find(("%d"):rep(10)))
    end
    local effect = nd.ols(nd.columns(1, treated), y)
    local vcov = effect:sandwich({ cluster = cluster }).vcov
    lu.assertNaN(effect:delta(function(p) return p[1] + p[2] end, { vcov = vcov }).se)
end

TestFarProfiles = {}

function TestFarProfiles.test_noise_is_no_better_optimum()
    local counts, L = nd.rng(3):binomial(60, 12, 0.3), nd.lgamma
    local function loglik(p)
        return L(counts + p.a) + L(12 - counts + p.b) - L(12 + p.a + p.b) - L(p.a) - L(p.b) + L(p.a + p.b)
    end
    local fit = nd.mle(loglik, { a = nd.positive(1), b = nd.positive(1) })
    local interval = fit:confint { method = "profile", workers = 1 }
    lu.assertNil(interval.better)
    local held = nd.mle(loglik, { a = nd.fixed(interval.lower.a), b = nd.positive(10) })
    near(2 * (fit.value - held.value), 3.841459, 1e-5)
    -- The binomial, which is the limit as a and b grow, lies within the threshold.
    local share = nd.mean(counts) / 12
    lu.assertTrue(2 * (fit.value - nd.sum(counts * math.log(share) + (12 - counts) * math.log(1 - share))) < 3.84)
    lu.assertEquals(interval.upper.a, math.huge)
end
