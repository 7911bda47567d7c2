-- The sandwich needs independent terms. It refuses those whose normalising sums hold the same observations.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local N = 60
local rng = nd.rng(7)
local x, treated = rng:normal(N), nd.less(rng:uniform(N), 0.5)
-- Rows are in falling order of time, so a row's risk set is itself and those before it.
local event, row = nd.less(rng:uniform(N), 0.7), nd.cumsum(nd.ones(N))

local function each_row(term, count)
    local terms = {}
    for i = 1, count or N do
        terms[i] = term(i)
    end
    return terms
end

local at_risk = nd.array(each_row(function(i) return nd.less_equal(row, i):tolist() end))

local COX = {
    running_sum = function(z, b) return event * (b * z - nd.log(nd.cumsum(nd.exp(b * z)))) end,
    no_censoring = function(z, b) return b * z - nd.log(nd.cumsum(nd.exp(b * z))) end,
    ratio = function(z, b) return event * nd.log(nd.exp(b * z) / nd.cumsum(nd.exp(b * z))) end,
    matrix = function(z, b) return event * (b * z - nd.log(nd.dot(at_risk, nd.exp(b * z)))) end,
    masks = function(z, b)
        local risk = nd.exp(b * z)
        return each_row(function(i) return event[i] * (b * z[i] - nd.log(nd.sum(at_risk[i] * risk))) end)
    end,
    logsumexp = function(z, b)
        local eta = b * z
        return each_row(function(i) return event[i] * (eta[i] - nd.logsumexp(eta[nd.which(at_risk[i])])) end)
    end,
    one_loop = function(z, b)
        local sum = 0
        return each_row(function(i)
            sum = sum + math.exp(b * z[i])
            return event[i] == 1 and b * z[i] - math.log(sum) or 0
        end)
    end,
    two_loops = function(z, b)
        return each_row(function(i)
            local sum = 0
            for j = i, 1, -1 do
                sum = sum + math.exp(b * z[j])
            end
            return event[i] * (b * z[i] - math.log(sum))
        end)
    end,
}

TestSandwich = {}

for name, cox in pairs(COX) do
    TestSandwich["test_cox_is_refused_as_" .. name] = function()
        for _, z in ipairs { x, treated } do
            local fit = nd.mle(function(b) return cox(z, b) end, 0)
            t.converged(fit)
            lu.assertErrorMsgContains("share observations", fit.sandwich, fit)
            lu.assertErrorMsgContains("share observations", fit.sandwich, fit, { cluster = row % 7 })
        end
    end
end

---For one parameter the error is √Σs² / |H|, with the scores s of the clusters.
local function assert_sandwich(terms, start, options, codes)
    local fit = nd.mle(terms, start)
    local b, h = fit.x, 1e-5
    local scores = nd.group_sum((nd.array(terms(b + h)) - nd.array(terms(b - h))) / (2 * h), codes or row)
    t.close(fit:sandwich(options).se, math.sqrt(nd.sum(scores ^ 2)) * fit.se ^ 2, { tolerance = 1e-6 })
end

function TestSandwich.test_risk_sets_within_clusters_are_accepted()
    local stratum = (row + 9) // 10
    local same = nd.array(each_row(function(i) return nd.equal(stratum, stratum[i]):tolist() end))
    local function stratified(b) return event * (b * x - nd.log(nd.dot(at_risk * same, nd.exp(b * x)))) end
    assert_sandwich(stratified, 0, { cluster = stratum }, stratum)
    local fit = nd.mle(stratified, 0)
    lu.assertErrorMsgContains("share observations", fit.sandwich, fit)
end

function TestSandwich.test_the_user_may_vouch_for_the_terms()
    assert_sandwich(function(b) return COX.running_sum(x, b) end, 0, { independent = true })
end

function TestSandwich.test_shared_values_that_are_no_pooled_observations()
    assert_sandwich(function(b)
        return each_row(function(i) return event[i] * b * treated[i] - math.log(1 + math.exp(b * treated[i])) end)
    end, 0)
    -- A count's normalising series.
    local counts, k = nd.floor(3 * nd.abs(x)), nd.cumsum(nd.ones(100)) - 1
    assert_sandwich(function(b) return b * counts - nd.logsumexp(b * k - nd.lgamma(k + 1)) end, 0)
    -- A mean that accumulates.
    local amounts = nd.floor(row * (1 + 0.1 * x))
    assert_sandwich(function(b) return nd.logpdf.poisson(amounts, nd.cumsum(nd.exp(b * treated))) end, 0)
    -- GARCH, whose scores are uncorrelated.
    assert_sandwich(function(b)
        local variance = 1
        return each_row(function(i)
            local term = -0.5 * math.log(variance) - 0.5 * (x[i] - b) ^ 2 / variance
            variance = 0.1 + 0.1 * (x[i] - b) ^ 2 + 0.8 * variance
            return term
        end)
    end, 0)
end

TestGroupEffects = {}

-- Enough rows for several blocks. A group mean's error is the length of its residuals, or of their sums by cluster,
-- over its size.
function TestGroupEffects.test_errors_of_group_means()
    local groups, size = 120, 80
    local position = nd.linspace(0, groups * size - 1, groups * size)
    local group, cluster = nd.floor(position + 0.5) % groups + 1, (position + 0.5) // (groups * size / 4) + 1
    local y = nd.rng(2):normal(#group, group)
    local residuals = y - (nd.group_sum(y, group) / size)[group]
    local by_cluster = nd.reshape(nd.group_sum(residuals, group + groups * (cluster - 1)), groups, 4)
    local fit = nd.mle(function(mean) return nd.logpdf.normal(y, mean[group]) end, nd.zeros(groups))
    t.close(fit:sandwich().se, nd.sqrt(nd.group_sum(residuals ^ 2, group)) / size)
    t.close(fit:sandwich({ cluster = cluster }).se, nd.sqrt(nd.sum(by_cluster ^ 2, "rows")) / size)
end
