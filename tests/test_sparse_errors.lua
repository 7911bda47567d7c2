-- Sandwich and delta errors of sparse fits, against closed forms and whole matrices; and sparse arithmetic.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local GROUPS, ROWS, QUIET = 130, 4, { quiet = true }

local function range(first, last) return nd.linspace(first, last, last - first + 1) end

local function grouped(count)
    local rng, group = nd.rng(count), range(0, count * ROWS - 1) // ROWS + 1
    local x = rng:normal(#group)
    return group, x, rng:normal(count)[group] + 2 * x + rng:normal(#group) * (1 + nd.abs(x))
end

local function gram(A) return nd.dot(nd.transpose(A), A) end

local function agree(a, b) lu.assertTrue(nd.max(nd.abs(a - b)) <= 1e-6 * nd.max(nd.abs(b))) end

TestSparseErrors = {}

function TestSparseErrors.test_sandwich_and_delta_match_whole_matrices()
    local group, x, y = grouped(GROUPS)
    local fit = nd.least_squares(
        function(p) return y - p.u[group] - p.b * x end,
        { b = nd.positive(1), u = nd.zeros(GROUPS) },
        QUIET
    )
    local X = nd.columns(x, nd.identity(GROUPS)[group])
    local bread, scores = nd.inverse(gram(X)), X * nd.columns(y - nd.dot(X, nd.concat(fit.x.b, fit.x.u)))
    local function quantity(p) return nd.concat(nd.exp(p.u), p.u + 3 * p.b) end
    local G = nd.transpose(
        nd.columns(
            nd.transpose(nd.columns(0, nd.diag(nd.exp(fit.x.u)))),
            nd.transpose(nd.columns(3, nd.identity(GROUPS)))
        )
    )
    local function errors_by(V) return nd.sqrt(nd.sum(nd.dot(G, V) * G, "rows")) end
    agree(fit:delta(quantity).se, fit.residual_sd * errors_by(bread))
    for _, cluster in ipairs { range(1, #y), range(1, #y) % 37 + 1 } do
        local expected = gram(nd.dot(nd.group_sum(scores, cluster), bread))
        local sandwich = fit:sandwich { cluster = nd.max(cluster) < #y and cluster or nil }
        agree(sandwich.vcov, expected)
        agree(nd.concat(sandwich.se.b, sandwich.se.u), nd.sqrt(nd.diag(expected)))
        agree(fit:delta(quantity, { vcov = sandwich.vcov }).se, errors_by(expected))
        close(fit:delta(function(p) return p.b end, { vcov = sandwich.vcov }).se, sandwich.se.b, 1e-9)
    end
end

function TestSparseErrors.test_an_effect_that_rests_on_one_cluster_has_no_error()
    local group, _, y = grouped(GROUPS)
    local fit = nd.least_squares(function(u) return y - u[group] end, nd.zeros(GROUPS), QUIET)
    local sandwich = fit:sandwich { cluster = group }
    lu.assertEquals(nd.sum(nd.isnan(sandwich.se)), GROUPS)
    lu.assertEquals(sandwich.findings[1].code, "no_standard_errors")
end

function TestSparseErrors.test_many_groups_need_no_whole_matrix()
    local count = 2050
    local group, _, y = grouped(count)
    local fit = nd.mle(function(u) return nd.logpdf.normal(y, u[group], 1) end, nd.zeros(count), QUIET)
    local sandwich = fit:sandwich()
    agree(sandwich.se, nd.sqrt(nd.group_sum((y - fit.x[group]) ^ 2, group)) / ROWS)
    agree(fit:delta(nd.exp).se, nd.exp(fit.x) / math.sqrt(ROWS))
    lu.assertNil(rawget(sandwich, "vcov"))
    lu.assertNil(rawget(fit, "vcov"))
    close(sandwich.vcov[7][7], sandwich.se[7] ^ 2, 1e-12)
end

function TestSparseErrors.test_arithmetic_matches_dense()
    local rng = nd.rng(1)
    local function random(rows, columns)
        return nd.sparse(rng:integer(20, 1, rows), rng:integer(20, 1, columns), rng:normal(20), rows, columns)
    end
    local A, B, C = random(5, 7), random(5, 7), random(7, 4)
    local a, b = nd.array(A), nd.array(B)
    agree(nd.array(2 * A + B * 3 - -A / 4), 2.25 * a + 3 * b)
    agree(nd.array(nd.dot(A, C)), nd.dot(a, nd.array(C)))
    lu.assertEquals((A + A).entries, nd.sum(nd.not_equal(a, 0)))
    lu.assertErrorMsgContains("do not match", nd.dot, A, B)
    lu.assertErrorMsgContains("do not match", function() return A + C end)
    lu.assertErrorMsgContains("use nd.dot", function() return A * B end)
    lu.assertErrorMsgContains("nd.array", function() return A + 1 end)
    lu.assertErrorMsgContains("NaN", function() return A / 0 end)
end
