-- Quantiles of every family; and the families of extremes, of ratios of variances and of overdispersed counts.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local INF, NAN, CASES = math.huge, 0 / 0, require "support.quantiles"
local RELATIVE = { tolerance = 1e-9, absolute = 1e-300 }
local IS_COUNT =
    { bernoulli = true, binomial = true, poisson = true, negative_binomial = true, beta_binomial = true }

local function bound(case)
    return function(kind, x) return nd[kind][case[1]](x, table.unpack(case[2])) end
end

TestQuantiles = {}

function TestQuantiles.test_against_scipy()
    for _, case in ipairs(CASES) do
        local name, at, x = case[1], bound(case), case[3][3]
        local quantiles = { at("icdf", 1e-5), at("isf", 1e-5), at("icdf", { 0.3 })[1], at("isf", { 0.3 })[1] }
        local logs = { at("logpdf", x), at("logcdf", x), at("logsf", x) }
        close({ [name] = { quantiles, logs } }, { [name] = { case[3], case[4] } }, RELATIVE)
        close({ [name] = at("icdf", { -0.1, 1.1, NAN }) }, { [name] = { NAN, NAN, NAN } })
        close({ [name] = at("icdf", { 0, 1 }) }, { [name] = at("isf", { 1, 0 }) }, 0)
        local ends =
            { at("logpdf", { -INF, INF, NAN }), at("logcdf", { -INF, INF, NAN }), at("logsf", { -INF, INF }) }
        close({ [name] = ends }, { [name] = { { -INF, -INF, NAN }, { -INF, 0, NAN }, { 0, -INF } } }, 0)
    end
    close({ nd.icdf.gev({ 0, 1 }, 1, 2, 0.5), nd.icdf.gpd({ 0, 1 }, 1, 2, -0.5) }, { { -3, INF }, { 1, 5 } }, 0)
    close(
        { nd.icdf.binomial({ 0, 1 }, 9, 0.1), nd.icdf.student_t({ 0, 0.5, 1 }, 3) },
        { { 0, 9 }, { -INF, 0, INF } },
        0
    )
end

function TestQuantiles.test_tails_lead_back_from_far_out()
    local rng = nd.rng(3)
    local p, a, b = 10 ^ -(300 * rng:uniform(300) ^ 3), 10 ^ rng:uniform(300, -2, 6), 10 ^ rng:uniform(300, -2, 6)
    for name, parameters in pairs { normal = {}, student_t = { a }, gamma = { a, b }, f = { a, b }, gumbel = {} } do
        for quantile, tail in pairs { icdf = "logcdf", isf = "logsf" } do
            local x = nd[quantile][name](p, table.unpack(parameters))
            local is_out_of_range = nd.less(nd.abs(x), 1e-300) + nd.greater(nd.abs(x), 1e300)
            local back = nd.where(is_out_of_range, nd.log(p), nd[tail][name](x, table.unpack(parameters)))
            close({ [name .. quantile] = back }, { [name .. quantile] = nd.log(p) }, 1e-10)
        end
    end
end

function TestQuantiles.test_a_count_is_the_quantile_of_its_own_tail()
    local counts = nd.range(0, 12)
    for name, parameters in pairs {
        binomial = { 12, 0.7 },
        poisson_log = { 1 },
        beta_binomial = { 12, 0.5, counts + 1 },
    } do
        for quantile, tail in pairs { icdf = "logcdf", isf = "logsf" } do
            local p = nd.exp(nd[tail][name](counts, table.unpack(parameters)))
            close(nd[quantile][name](p, table.unpack(parameters)), counts, 0)
        end
    end
end

-- Both sides are p times the product of the parameters.
function TestQuantiles.test_derivatives_of_a_round_trip()
    for _, case in ipairs(CASES) do
        local name = case[1]
        local function product(v) return v[1] * v[#v] end
        local function round_trip(v)
            local x = nd.icdf[name](v[1], table.unpack(v, 2))
            return nd.exp(nd.logcdf[name](x, table.unpack(v, 2))) * v[#v]
        end
        for _, p in ipairs(IS_COUNT[name] and {} or { 0.2, 0.5, 0.9 }) do
            t.same_derivatives(round_trip, product, { p, table.unpack(case[2]) }, 1e-7, name)
        end
    end
end

function TestQuantiles.test_draws_follow_the_tails()
    local rng, count = nd.rng(6), 10000
    for _, case in ipairs(CASES) do
        local share = math.exp(case[4][2])
        local seen = nd.mean(nd.less_equal(rng[case[1]](rng, count, table.unpack(case[2])), case[3][3]))
        close(
            { [case[1]] = seen },
            { [case[1]] = share },
            { absolute = 4 * math.sqrt(share * (1 - share) / count) }
        )
    end
end

TestMoreFamilies = {}

-- With y = z - shape z² / 2 + shape² z³ / 3, the log density of Pareto's is -(1 + shape) y.
function TestMoreFamilies.test_extremes_are_smooth_through_shape_zero()
    local function series(p) return -(1 + p[2]) * (p[1] - p[2] * p[1] ^ 2 / 2 + p[2] ^ 2 * p[1] ^ 3 / 3) end
    for _, shape in ipairs { 0, 1e-300, -1e-13, 1e-13 } do
        t.same_derivatives(function(p) return nd.logpdf.gpd(p[1], 0, 1, p[2]) end, series, { 1.2, shape }, 1e-11)
        close(nd.logpdf.gev({ -2, 3 }, 1, 2, shape), nd.logpdf.gumbel({ -2, 3 }, 1, 2), 1e-11)
    end
    close(nd.logpdf.gpd({ -1, 0, 2, 3 }, 0, 2, -1), { -INF, -math.log(2), -math.log(2), -INF })
    close({ nd.logcdf.gev({ -3, -2 }, 0, 1, 0.5), nd.logsf.gumbel(1e4) }, { { -INF, -INF }, -1e4 }, 0)
end

function TestMoreFamilies.test_limits()
    for _, kind in ipairs { "logpdf", "logcdf", "logsf" } do
        local f, x = nd[kind], nd.array { 1e-9, 0.7, 40 }
        local of_scale = kind == "logpdf" and math.log(5) or 0
        close(f.f(x, 5, INF), f.chi_squared(5 * x, 5) + of_scale, RELATIVE)
        close(f.beta_binomial({ 0, 3, 200 }, 400, 1e17, 3e17), f.binomial({ 0, 3, 200 }, 400, 0.25), RELATIVE)
    end
    close(nd.logpdf.beta_binomial({ 0, 5e11 }, 1e12, 1, 1), -math.log(1e12 + 1) * nd.ones(2), 1e-12)
    close(nd.logsf.f(1e308, 100, 2), math.log(1e-308), 1e-12)
    t.refuses("terms", nd.logcdf.beta_binomial, 5, 1e12, 1, 1)
end

function TestMoreFamilies.test_multinomial()
    local counts, chances = nd.array { { 1, 2, 0 }, { 0, 0, 4 }, { 1, -1, 0 } }, { 0.5, 0.3, 0.2 }
    close(nd.logpdf.multinomial(counts, chances), { math.log(3 * 0.5 * 0.09), 4 * math.log(0.2), -INF })
    close(nd.logpdf.multinomial(counts, 3, { 5, 5, 0 }), { math.log(3 / 8), -INF, -INF })
    close(nd.logpdf.multinomial({ 3e9, 7e9 }, { 0.3, 0.7 }), nd.logpdf.binomial(3e9, 1e10, 0.3), 1e-12)
    lu.assertNaN(nd.logpdf.multinomial({ 1, 0 }, { 2, -1 }))
    t.refuses("3 counts in each observation, but 2 chances", nd.logpdf.multinomial, counts, { 0.5, 0.5 })

    local draws = nd.rng(1):multinomial(2000, 10, chances)
    close(nd.sum(draws, "rows"), 10 * nd.ones(2000), 0)
    local fit = nd.mle(function(p) return nd.logpdf.multinomial(draws, p) end, nd.simplex { 0.2, 0.3, 0.5 })
    local shares = nd.mean(draws, "columns") / 10
    close({ fit.x, fit.se }, { shares, nd.sqrt(shares * (1 - shares) / 20000) })
    close(shares, chances, { absolute = 0.015 })
end
