-- Real data sets against R 4.2 (glm, MASS::glm.nb, survival::survreg, nls), from naive starts.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local function expect(fit, x, se, loglik)
    close({ fit.status, fit.differentiation, fit.findings }, { "converged", "automatic", {} })
    close(
        { x = nd.concat(fit:table().estimate), se = fit:table().se, loglik = fit.loglik },
        { x = x, se = se, loglik = loglik },
        2e-8
    )
end

--- The fit of a regression written with arrays, after checking it and the same written as a scalar loop.
local function both_ways(X, term, columns, extra, x, se, loglik)
    local fit = nd.mle(
        function(p) return term(nd.dot(X, p.b), p.extra, table.unpack(columns)) end,
        { b = nd.zeros(X.columns), extra = extra }
    )
    expect(fit, x, se, loglik)
    local rows = X:tolist()
    expect(
        nd.mle(function(p)
            local sum = 0
            for i, row in ipairs(rows) do
                local eta = 0
                for j, value in ipairs(row) do
                    eta = eta + p.b[j] * value
                end
                sum = sum + term(eta, p.extra, columns[1][i], columns[2] and columns[2][i])
            end
            return sum
        end, { b = nd.zeros(X.columns):tolist(), extra = extra }),
        x,
        se,
        loglik
    )
    return fit
end

TestRealData = {}

function TestRealData.test_heart_rate()
    local d = nd.read_csv(t.reference("heart_rate.csv"))
    local fit = nd.mle(
        function(p) return nd.logpdf.normal(d.rate, p.b0 + p.b1 * d.hours, p.sigma) end,
        { b0 = 0, b1 = 0, sigma = nd.positive(1) }
    )
    close(
        { fit.x.b0, fit.x.b1, fit.se.b0, fit.se.b1, fit:cov("b0", "b1") },
        { 71.7714, -1.2711, 1.7226, 0.2915, -0.4415 },
        { absolute = 5.1e-5 }
    )
    close(nd.ols(nd.columns(1, d.hours), d.rate).se, { 1.7521, 0.2965 }, { absolute = 5.1e-5 })
end

function TestRealData.test_doctor_visits()
    local d = nd.read_csv(t.reference("real/randhie.csv"))
    local terms = { "lncoins", "idp", "lpi", "fmde", "physlm", "disea", "hlthg", "hlthf", "hlthp" }
    local X = nd.design(d, terms)
    local poisson = both_ways(
        X,
        function(eta, _, y) return y * eta - math.exp(eta) - nd.lgamma(y + 1) end,
        { d.mdvis },
        nil,
        {
            0.7003528786,
            -0.05253511535,
            -0.2470867941,
            0.03529020170,
            -0.03457750672,
            0.2717139788,
            0.03394147448,
            -0.01263503440,
            0.05405632989,
            0.2061151184,
        },
        {
            0.01116266713,
            0.002883989198,
            0.01061725190,
            0.001828336844,
            0.001612848526,
            0.01223913844,
            0.0005647649744,
            0.009250611226,
            0.01530987068,
            0.02627928272,
        },
        -62419.5885644
    )
    close(poisson:sandwich().se.b, {
        0.02855270525,
        0.007204999144,
        0.02683527895,
        0.004606874850,
        0.004137110725,
        0.03307210139,
        0.001576941688,
        0.02242421851,
        0.04247833652,
        0.07700817682,
    }, 2e-8)
    local function negative_binomial(eta, alpha, y) return nd.logpdf.negative_binomial(y, 1 / alpha, nd.exp(eta)) end
    local big = both_ways(X, negative_binomial, { d.mdvis }, nd.positive(1), {
        0.6635560897,
        -0.05794695303,
        -0.2677877149,
        0.04120607605,
        -0.03813767993,
        0.2689157704,
        0.03816374436,
        -0.04413388208,
        0.01725218371,
        0.1779607944,
        1.292953344,
    }, {
        0.02477117908,
        0.006089727536,
        0.02269308794,
        0.004146990559,
        0.003399513592,
        0.02994500724,
        0.001463229411,
        0.02005228116,
        0.03614501690,
        0.07426120526,
        0.01860975941,
    }, -43383.6620765)
    local fewer = nd.design(d, { table.unpack(terms, 1, 6) })
    local small = nd.mle(
        function(p) return negative_binomial(nd.dot(fewer, p.b), p.alpha, d.mdvis) end,
        { b = nd.zeros(7), alpha = nd.positive(1) }
    )
    close(nd.lrtest(small, big), { statistic = 13.51385967, df = 3, p = 0.003647420814 }, 1e-7)
    close(nd.lrtest(poisson, big), { statistic = 38071.85298, df = 1, p = 0 }, 1e-9)
end

function TestRealData.test_survival()
    local function weibull(log_scale, shape, time, death)
        local z = shape * (math.log(time) - log_scale)
        return death * (math.log(shape) + z - math.log(time)) - math.exp(z)
    end
    local function from(d)
        local X = nd.design(d, { "age", "sex", "creatinine" })
        return nd.mle(
            function(p) return weibull(nd.dot(X, p.b), p.shape, d.futime, d.death) end,
            { b = nd.zeros(4), shape = nd.positive(1) },
            t.quiet()
        ),
            X
    end
    local d = nd.read_csv(t.reference("real/flchain.csv"))
    lu.assertStrContains(from(d).message, "1353 of 7874 terms are not finite")
    lu.assertStrContains(from(d).message, "in rows 16, 22, 31, 54,")
    d = nd.drop_missing(d, "creatinine")
    lu.assertStrContains(from(d).message, "3 of 6524 terms")
    d.futime = nd.max(d.futime, 0.5)
    expect(
        from(d),
        { 16.44749107, -0.09802091873, -0.2782519208, -0.2471041445, 1.067672768 },
        { 0.2130177326, 0.002655367859, 0.04474423149, 0.02678133602, 0.02178454496 },
        -19285.0128563
    )
    d = nd.filter(d, nd.greater(d.futime, 0.5))
    both_ways(
        select(2, from(d)),
        weibull,
        { d.futime, d.death },
        nd.positive(1),
        { 16.36468026, -0.09701989779, -0.2781195534, -0.2438348862, 1.078420929 },
        { 0.2109491112, 0.002630373199, 0.04433113943, 0.02663155048, 0.02200751803 },
        -19262.8499289
    )
end

function TestRealData.test_low_birth_weight()
    local d = t.example_data("birthwt")
    local X = nd.design(d, { "age", "lwt", "race", "smoke", "ptl", "ht", "ui", "ftv" }, { factors = { "race" } })
    local fit = both_ways(
        X,
        function(eta, _, low) return low * eta - math.log(1 + math.exp(eta)) end,
        { d.low },
        nil,
        {
            0.4806232091,
            -0.02954902707,
            -0.01542428398,
            1.272259798,
            0.8804959258,
            0.9388457016,
            0.5433370311,
            1.863302870,
            0.7676481458,
            0.06530183478,
        },
        {
            1.196904107,
            0.03703141739,
            0.006919381067,
            0.5273637032,
            0.4407856645,
            0.4021540768,
            0.3454054307,
            0.6975400593,
            0.4593214782,
            0.1723958260,
        },
        -100.642397528
    )
    close({ fit:confint().lower.b, fit:confint().upper.b }, {
        {
            -1.865265734,
            -0.1021292714,
            -0.02898602167,
            0.2386459328,
            0.01657189844,
            0.1506381947,
            -0.1336451730,
            0.4961494765,
            -0.1326054089,
            -0.2725877753,
        },
        {
            2.826512153,
            0.04303121730,
            -0.001862546293,
            2.305873663,
            1.744419953,
            1.727053208,
            1.220319235,
            3.230456264,
            1.667901700,
            0.4031914448,
        },
    }, 2e-8)
    local profile = fit:confint { method = "profile" }
    close({ profile.lower.b, profile.upper.b }, {
        {
            -1.841202454,
            -0.1037312566,
            -0.02978398438,
            0.2416862571,
            0.02661085683,
            0.1615811450,
            -0.1234484673,
            0.5324184088,
            -0.1435257684,
            -0.2830686990,
        },
        {
            2.877357374,
            0.04207587178,
            -0.002464749877,
            2.326039677,
            1.765079456,
            1.747869906,
            1.246006006,
            3.321076060,
            1.670876527,
            0.3988121138,
        },
    }, 1e-7)
    close({ fit.aic, fit.bic }, { 201.284795056 + 20, 201.284795056 + 10 * math.log(189) }, 1e-10)
    -- By hand in R, from glm's scores summed within each value of ftv.
    local clustered = nd.mle(
        function(b) return nd.logpdf.bernoulli_logit(d.low, b[1] + b[2] * d.age + b[3] * d.smoke) end,
        { 0, 0, 0 }
    )
    close(clustered:sandwich { cluster = d.ftv }.se, { 1.1061308219426, 0.0513391188771, 0.2179387900492 }, 1e-7)
end

function TestRealData.test_old_faithful()
    local waiting = t.example_data("faithful").waiting
    local function term(p, v)
        return nd.log(
            p.w * nd.exp(nd.logpdf.normal(v, p.mu[1], p.sigma[1]))
                + (1 - p.w) * nd.exp(nd.logpdf.normal(v, p.mu[2], p.sigma[2]))
        )
    end
    for _, loglik in ipairs {
        function(p) return term(p, waiting) end,
        function(p)
            local terms = {}
            for i, v in ipairs(waiting) do
                terms[i] = term(p, v)
            end
            return terms
        end,
    } do
        expect(
            nd.mle(loglik, { w = nd.probability(0.5), mu = { 50, 80 }, sigma = nd.positive { 5, 5 } }),
            { 54.61485614, 80.09106940, 5.871219412, 5.867734424, 0.3608860738 },
            { 0.6996749794, 0.5045947140, 0.5373223822, 0.4009615039, 0.03116475469 },
            -1034.00174983
        )
    end
end

function TestRealData.test_puromycin()
    local d = t.example_data("puromycin")
    local function rate(conc, p) return p.Vm * conc / (p.K + conc) end
    local fit = nd.curve_fit(rate, d.conc, d.rate, { Vm = 200, K = 0.1 })
    expect(fit, { 0.06412128168, 212.6837431 }, { 0.008280949498, 6.947155160 }, -44.6354843245)
    local at_half = fit:delta(function(p) return rate(0.5, p) end)
    close(
        {
            fit.value,
            fit.residual_sd,
            fit:cov("Vm", "K"),
            fit.aic,
            fit.bic,
            at_half.value,
            at_half.se,
            fit:predict({ 0.5 }).se[1],
        },
        { 1195.448814, 10.93365819, 0.04401453168, 95.27096865, 96.72568860, 188.5088810, 4.415842587, 4.415842587 },
        2e-8
    )
    -- By uniroot in R, with Vm eliminated by lm.
    close({ fit:profile("K").lower, fit:profile("K").upper }, { 0.0469203420436, 0.0861569134133 }, 1e-7)
end
