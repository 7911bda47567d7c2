-- nd.lrtest compares fits of one sample only, whether they are live or were read back.
local nd, t = require "nadir", require "support"

local x, y = nd.array { 1, 2, 3, 4, 5, 6 }, nd.array { 2.0, 4.1, 5.9, 8.2, 9.7, 12.4 }
local sigma = nd.array { 1, 1, 2, 2, 3, 3 }

local function level(response, options) return nd.ols(nd.ones(#response, 1), response, options) end
local function line(response, options) return nd.ols(nd.columns(1, x), response, options) end
local function curve(response, options)
    return nd.curve_fit(function(at, p) return p[1] + p[2] * at end, x, response, { 0, 0 }, options)
end

local function spread(data, options)
    return nd.mle(function(sd) return nd.logpdf.normal(data, 0, sd) end, nd.positive(1), options)
end
local function normal(data, options)
    return nd.mle(function(p) return nd.logpdf.normal(data, p[1], p[2]) end, { 0, nd.positive(1) }, options)
end

local function saved(fit) return nd.from_json(nd.to_json(fit)) end

TestLrtest = {}

function TestLrtest.test_linear_fits_must_be_nested()
    for seed = 1, 20 do
        local rng, rows = nd.rng(seed), 10 * seed
        local year, u, v = 1990 + 30 * rng:uniform(rows), rng:normal(rows), rng:normal(rows)
        local response = 3 * v + rng:normal(rows) + (seed % 2) * 1e6
        local options = seed % 3 == 0 and { sigma = rng:uniform(rows, 1, 3) } or nil
        local function fit(...) return nd.ols(nd.columns(1, ...), response, options) end
        local big = fit(year, year ^ 2, v, v + year)
        for _, keep in ipairs { saved, function(live) return live end } do
            t.close(nd.lrtest(keep(fit((year - 2000) ^ 2)), keep(big)).df, 2)
            t.refuses("not nested", nd.lrtest, keep(fit(u)), keep(big))
        end
    end
end

function TestLrtest.test_fits_of_other_samples_are_refused()
    local edited, weights = y:copy(), { 5, 1, 1, 1, 1, 1 }
    edited[3] = edited[3] * (1 + 1e-9)
    for _, case in ipairs {
        { "y differ", level(y), line(edited) },
        { "y differ", level(y), curve(nd.log(y)) },
        { "`weights` differ", level(y, { weights = { 1, 1, 1, 1, 1, 5 } }), line(y, { weights = weights }) },
        { "`weights` differ", spread(y), normal(y, { weights = { 2, 0, 1, 1, 1, 1 } }) },
        { "`sigma` differ", level(y, { sigma = 1 }), curve(y, { sigma = 2 }) },
        { "`sigma` differ", level(y), line(y, { sigma = sigma, absolute_sigma = false }) },
    } do
        local message, small, big = table.unpack(case)
        t.refuses(message, nd.lrtest, small, big)
        t.refuses(message, nd.lrtest, saved(saved(small)), big)
        t.refuses(message, nd.lrtest, small, saved(big))
    end
end

function TestLrtest.test_one_sample_may_come_in_several_forms()
    local correlation = nd.sum((x - 3.5) * y) / (5 * nd.sd(x) * nd.sd(y))
    for _, big in ipairs {
        saved(line(y)),
        saved(curve(y)),
        line(y, { weights = nd.ones(6) }),
        line(y, { sigma = 0.3, absolute_sigma = false }),
    } do
        t.close(nd.lrtest(saved(level(y)), big).statistic, -6 * math.log(1 - correlation ^ 2))
    end
    -- The second moments of 1, 1, 4 about 0 and about their mean are 6 and 2.
    t.close(nd.lrtest(spread({ 1, 4 }, { weights = { 2, 1 } }), normal { 1, 1, 4 }).statistic, 3 * math.log(3))
end
