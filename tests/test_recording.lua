-- The answer never rests on the recording.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, converged = t.close, t.converged

TestRecording = {}

function TestRecording.test_a_smooth_function_is_called_four_times()
    local calls = 0
    converged(
        nd.minimize(function(x)
            calls = calls + 1
            return nd.cosh(x - 3)
        end, 0),
        3
    )
    lu.assertEquals(calls, 4)
end

function TestRecording.test_lost_dependences_are_noticed()
    for name, read in pairs {
        type = function(a) return type(a) == "number" and a or 0 end,
        tonumber = function(a) return tonumber(a) or 0 end,
        format = function(a) return tonumber(("%.17g"):format(a)) end,
        text = function(a) return tonumber(tostring(a)) end,
        nested_start = function(a)
            return nd.gradient(function(x) return x ^ 2 / 2 end, a)
        end,
    } do
        local result = nd.minimize(function(p) return (read(p.a) - 1) ^ 2 + (p.b - 2) ^ 2 end, { a = 0, b = 0 })
        converged(result, { a = 1, b = 2 })
        lu.assertEquals(result.differentiation, "finite-difference", name)
        lu.assertEquals(t.codes(result), { "finite_differences" }, name)
    end
end

function TestRecording.test_the_finding_gives_the_line()
    local result = nd.minimize(function(x) return (x - 1) ^ 2 + 0 * #("%g"):format(x) end, 0)
    lu.assertStrContains(result.findings[1].message, "test_recording.lua:" .. debug.getinfo(1, "l").currentline - 1)
end

function TestRecording.test_recording_resumes_away_from_a_special_point()
    local function box_cox(x, lambda) return lambda == 0 and math.log(x) or (x ^ lambda - 1) / lambda end
    local result = nd.minimize(function(lambda) return (box_cox(4, lambda) - 2) ^ 2 end, 0)
    converged(result, 0.5)
    lu.assertEquals({ result.differentiation, result.findings }, { "automatic", {} })
end

function TestRecording.test_a_loss_only_near_the_answer_is_noticed()
    local result = nd.minimize(function(p)
        local pull = p[1] > 2 and (tonumber(p[2]) or 0) or 0
        return (p[1] - 3) ^ 2 + p[2] ^ 2 + pull * (p[1] - 2) ^ 2 * 0.1
    end, { 0, 0 })
    converged(result)
    close(2 * result.x[2] + 0.1 * (result.x[1] - 2) ^ 2, 0, 1e-6)
end

function TestRecording.test_branches_follow_the_point()
    local y = nd.rng(1):student_t(3000, 2, 5)
    local function huber(m)
        local sum = 0
        for _, v in ipairs(y) do
            sum = sum + (math.abs(v - m) < 1 and (v - m) ^ 2 / 2 or math.abs(v - m) - 0.5)
        end
        return sum
    end
    local result = nd.minimize(huber, 0)
    converged(result)
    close(nd.mean(nd.max(-1, nd.min(1, y - result.x))), 0, 1e-9)
end

function TestRecording.test_values_decay_once_their_recording_ends()
    local kept = {}
    nd.minimize(function(p)
        kept[#kept + 1] = { p.a * 2, p.v + 1 }
        return p.a ^ 2 + nd.sum(p.v ^ 2)
    end, { a = 3, v = nd.ones(2) })
    close({ kept[2][1] + 1, kept[2][2] * 2, kept[2][2][1] }, { 7, { 4, 4 }, 2 })
    converged(nd.minimize(function(x) return (x - kept[2][1]) ^ 2 end, 0), 6)
end

function TestRecording.test_data_may_be_rewritten_between_uses()
    local scratch = nd.zeros(2)
    local result = nd.minimize(function(x)
        local sum = 0
        for _, centre in ipairs { 1, 5 } do
            scratch[1], scratch[2] = centre, centre
            sum = sum + nd.sum((scratch - x) ^ 2)
        end
        return sum
    end, 0)
    converged(result, 3)
    lu.assertEquals(result.differentiation, "automatic")
end

function TestRecording.test_a_function_may_write_to_its_argument()
    for _, start in ipairs { { 0, 0 }, nd.zeros(2) } do
        converged(
            nd.least_squares(function(p)
                p[1], p[2] = p[1] - 3, p[2] + 1
                return p
            end, start),
            { 3, -1 }
        )
        close(start, { 0, 0 }, 0)
    end
end

function TestRecording.test_a_random_function_is_refused()
    local rng = nd.rng(1)
    for _, mode in ipairs(t.modes) do
        t.refuses(
            "fixed seed",
            nd.minimize,
            function(x) return (x - rng:normal()) ^ 2 end,
            0,
            { differentiation = mode }
        )
    end
end

function TestRecording.test_later_methods_notice_changed_data()
    local y = nd.array { 1, 2, 4 }
    local fit = nd.mle(function(m) return nd.logpdf.normal(y, m) end, 0)
    y[1] = 10
    t.refuses("have changed", fit.crosscheck, fit)
    t.refuses("have changed", fit.confint, fit, { method = "profile" })
end

function TestRecording.test_errors_keep_their_traceback_and_their_identity()
    local function deep(x) return x < 0.5 and x or error("too far") end
    for _, mode in ipairs(t.modes) do
        local _, problem = pcall(
            nd.minimize,
            function(x) return (deep(x) - 1) ^ 2 end,
            0,
            { differentiation = mode }
        )
        lu.assertStrContains(problem, "^[^\n]*test_recording.lua:%d+: too far\nstack traceback:.*'deep'", true)
    end
    local token = {}
    lu.assertIs(select(2, pcall(nd.minimize, function() error(token) end, 0)), token)
end

function TestRecording.test_bad_results_are_named()
    t.refuses("is `return` missing", nd.minimize, function() end, 0)
    t.refuses("nd.sum", nd.minimize, function(x) return x end, nd.ones(2))
    t.refuses(
        "2 values at one point and 1",
        nd.least_squares,
        function(x) return x < 1 and { x - 2, x - 2 } or { x } end,
        0
    )
    t.refuses("3 predictions", nd.curve_fit, function(_, p) return { p } end, { 1, 2, 3 }, { 1, 2, 3 }, 0)
end

function TestRecording.test_endless_nesting_is_an_error_and_no_crash()
    local function endless(x) return nd.minimize(endless, x).value end
    lu.assertErrorMsgContains("stack overflow", endless, 0)
end

function TestRecording.test_a_deep_recursion_is_recorded()
    close(
        nd.gradient(function(x)
            local y = x
            for _ = 1, 100000 do
                y = y * 1.00001
            end
            return y
        end, 1),
        1.00001 ^ 100000,
        1e-10
    )
end

TestParameters = {}

function TestParameters.test_every_shape()
    local start = {
        b10 = 0,
        b2 = { 0, nd.positive(1) },
        k = nd.fixed { 1, 2 },
        M = nd.zeros(2, 2),
        v = nd.probability(nd.ones(1) / 2),
    }
    local result = nd.minimize(function(p)
        lu.assertEquals(math.type(p.k[1]), "float")
        return (p.b10 - p.k[2]) ^ 2
            + nd.sum((p.b2 - nd.array { 3, 4 }) ^ 2)
            + nd.sum((p.M - { { 1, 2 }, { 3, 4 } }) ^ 2)
            + (p.v[1] - 0.2) ^ 2
    end, start)
    converged(result, { b10 = 2, b2 = { 3, 4 }, k = { 1, 2 }, M = { { 1, 2 }, { 3, 4 } }, v = { 0.2 } })
    lu.assertEquals(result.names, { "M[1][1]", "M[2][1]", "M[1][2]", "M[2][2]", "b2[1]", "b2[2]", "b10", "v[1]" })
    lu.assertEquals({ type(result.x.b2), type(result.gradient.M) }, { "table", "userdata" })
    close(result.history[1].x.b2, { 0, 1 })
end

function TestParameters.test_a_simplex_gives_multinomial_estimates()
    local counts, shares = nd.array { 10, 30, 60 }, nd.array { 0.1, 0.3, 0.6 }
    for _, mode in ipairs(t.modes) do
        local fit = nd.mle(
            function(w) return nd.dot(counts, nd.log(w)) end,
            nd.simplex { 1 / 3, 1 / 3, 1 / 3 },
            { differentiation = mode }
        )
        converged(fit, shares)
        close(
            { fit.se, fit:cov(1, 2), fit.aic },
            { nd.sqrt(shares * (1 - shares) / 100), -0.0003, 4 - 2 * fit.loglik },
            1e-5
        )
    end
end

function TestParameters.test_the_function_is_never_called_outside_its_domain()
    for _, mode in ipairs(t.modes) do
        local result = nd.minimize(
            function(p)
                assert(
                    p.a > 0
                        and p.a < math.huge
                        and p.b > 0
                        and p.b < 1
                        and p.c >= 1
                        and p.c <= 2
                        and p.w[1] > 0
                        and p.w[2] < 1
                )
                return p.a - p.b + p.c + p.w[1]
            end,
            { a = nd.positive(1), b = nd.probability(0.5), c = nd.bounded(1.5, 1, 2), w = nd.simplex { 0.5, 0.5 } },
            t.quiet { differentiation = mode }
        )
        lu.assertEquals(result.status, "no_finite_optimum")
        result:crosscheck()
    end
end

function TestParameters.test_everything_fixed()
    local fit = nd.mle(function(p) return nd.logpdf.normal({ 0, 0 }, p.m) end, { m = nd.fixed(0) })
    close({ fit.converged, fit.loglik, fit.se }, { true, -math.log(2 * math.pi), { m = 0 } })
    lu.assertStrContains(tostring(fit), "converged")
end

function TestParameters.test_bad_starts_and_options()
    local function f() return 0 end
    t.refuses("above 0", nd.positive, { 1, 0 })
    t.refuses("sum to 1", nd.simplex, { 1, 1 })
    t.refuses("within its bounds", nd.bounded, 3, 0, 1)
    t.refuses("the start of b[2] is NaN", nd.minimize, f, { b = { 0, 0 / 0 } })
    t.refuses("the start of a must be a number", nd.minimize, f, { a = "1" })
    t.refuses("no parameters", nd.minimize, f, {})
    t.refuses("did you mean `max_iterations`", nd.minimize, f, 0, { max_iteration = 1 })
    t.refuses("did you mean `bfgs`", nd.minimize, f, 0, { method = "BFGS" })
    t.refuses("would ignore `learning_rate`", nd.minimize, f, 0, { method = "bfgs", learning_rate = 1 })
    t.refuses("cannot keep to the bounds", nd.minimize, f, nd.bounded(0, 0), { method = "cg-pr" })
    t.refuses("needs residuals", nd.minimize, f, 0, { method = "levenberg-marquardt" })
    t.refuses("a list of 2", nd.minimize, f, { b = { 0, 0 } }, { labels = { b = { "age" } } })
end
