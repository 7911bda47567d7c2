-- A branch on each row: one recording where its arms can be merged, and the right answer whether or not they can.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local branching, core = require "support.property.branching", require "nadir.core"
local close = t.close

TestBranches = {}

local ROWS = 400
local draws = nd.rng(7)
local x, noise = draws:normal(ROWS), draws:normal(ROWS)
local y, w, sign = 1 + 2 * x + noise, 0.5 + draws:uniform(ROWS), nd.where(nd.less(x + noise, 0.3), -1, 1)
local bent = 1 + x + 2 * nd.max(x - 0.4, 0) + 0.3 * noise
local LINE, KNOT = { a = 0.5, b = 1 }, { a = 0, b = 0.5, c = 1, knot = 0 }

--- The function, and a table whose `count` is how often it has been recorded.
local function counted(f)
    local recordings = { count = 0 }
    local function counting(...)
        if select(2, core.in_solve()) then recordings.count = recordings.count + 1 end
        return f(...)
    end
    return counting, recordings
end

--- The loop must reach the optimum of the same model in arrays, with exact derivatives and at most `most` recordings.
local function fits_alike(loop, arrays, start, most, solver)
    solver = solver or nd.minimize
    local f, recordings = counted(loop)
    local fit, expected = solver(f, start, t.quiet()), solver(arrays, start, t.quiet())
    t.converged(fit)
    t.converged(expected)
    close(fit.value, expected.value, 1e-9)
    close(fit.x, expected.x, 1e-5)
    if expected.se then close(fit.se, expected.se, 1e-5) end
    lu.assertEquals(fit.differentiation, "automatic")
    if most then lu.assertTrue(recordings.count <= most, recordings.count .. " recordings") end
end

local function residuals(p) return y - p.a - p.b * x end

--- The sum over rows that `add(sum, r, i)` builds from the residuals.
local function by_rows(add)
    return function(p)
        local sum = 0
        for i = 1, ROWS do
            sum = add(sum, y[i] - p.a - p.b * x[i], i)
        end
        return sum
    end
end

local function huber(r)
    if r < -1 then
        return -r - 0.5
    elseif r > 1 then
        return r - 0.5
    end
    return r * r / 2
end

local function hubers(r) return nd.where(nd.less(nd.abs(r), 1), r * r / 2, nd.abs(r) - 0.5) end

local SUMS = {
    elseif_chain = { function(sum, r) return sum + huber(r) end, hubers },
    weighted = { function(sum, r, i) return sum + w[i] * huber(r) end, function(r) return w * hubers(r) end },
    chosen_constant = {
        function(sum, r) return sum + (r < 0 and 0.2 or 0.8) * r ^ 2 end,
        function(r) return nd.where(nd.less(r, 0), 0.2, 0.8) * r ^ 2 end,
    },
    constant_arm = {
        function(sum, r) return sum + (math.abs(r) < 3 and 1 - (1 - (r / 3) ^ 2) ^ 3 or 1) end,
        function(r) return 1 - nd.max(1 - (r / 3) ^ 2, 0) ^ 3 end,
    },
    two_ifs_of_one_arm = {
        function(sum, r)
            if r > 0.5 then sum = sum + (r - 0.5) ^ 2 end
            if r < -0.5 then sum = sum + (r + 0.5) ^ 2 end
            return sum
        end,
        function(r) return nd.max(nd.abs(r) - 0.5, 0) ^ 2 end,
    },
    chain_on_one_line = {
        function(sum, r) return sum + (r < -1 and -r - 0.5 or r < 1 and r * r / 2 or r - 0.5) end,
        hubers,
    },
    arm_undefined_elsewhere = {
        function(sum, r) return sum + (r > 1 and 1 + 2 * math.log(r) or r * r) end,
        function(r) return nd.min(r, 1) ^ 2 + 2 * nd.log(nd.max(r, 1)) end,
    },
    dead_zone = {
        function(sum, r) return sum + (r > 0.5 and r - 0.5 or r < -0.5 and -(r + 0.5) or 0) end,
        function(r) return nd.max(nd.abs(r) - 0.5, 0) end,
        most = 2, -- the first row adds a plain number to a plain sum, which leaves no trace, so it keeps its guards
    },
    quantile = {
        function(sum, r) return r < 0 and sum - 0.26 * r or sum + 0.74 * r end,
        function(r) return nd.max(-0.26 * r, 0.74 * r) end,
    },
}

for name, forms in pairs(SUMS) do
    TestBranches["test_one_recording_serves_" .. name] = function()
        fits_alike(by_rows(forms[1]), function(p) return nd.sum(forms[2](residuals(p))) end, LINE, forms.most or 1)
    end
end

function TestBranches.test_an_arm_that_no_row_takes_at_first_costs_one_more_recording()
    fits_alike(function(p)
        local sum = 0
        for i = 1, ROWS do
            local margin = sign[i] * (p.a + p.b * x[i])
            if margin < 1 then sum = sum + (1 - margin) end
        end
        return sum + p.b ^ 2
    end, function(p) return nd.sum(nd.max(1 - sign * (p.a + p.b * x), 0)) + p.b ^ 2 end, { a = 0, b = 0 }, 2)
end

function TestBranches.test_a_list_of_terms()
    fits_alike(function(p)
        local terms = {}
        for i = 1, ROWS do
            terms[i] = -huber((y[i] - p.a - p.b * x[i]) / p.scale) - math.log(p.scale)
        end
        return terms
    end, function(p) return -hubers(residuals(p) / p.scale) - nd.log(p.scale) end, {
        a = 0.5,
        b = 1,
        scale = nd.positive(1),
    }, 1, nd.mle)
end

function TestBranches.test_a_list_that_a_second_loop_reads()
    fits_alike(function(p)
        local terms, sum = {}, 0
        for i = 1, ROWS do
            terms[i] = huber(y[i] - p.a - p.b * x[i])
        end
        for i = 1, ROWS do
            sum = sum + w[i] * terms[i]
        end
        return sum
    end, function(p) return nd.sum(w * hubers(residuals(p))) end, LINE, 1)
end

function TestBranches.test_a_second_list_that_is_read_after_the_first_was_merged()
    fits_alike(function(p)
        local above, below = {}, {}
        for i = 1, ROWS do
            local r = y[i] - p.a - p.b * x[i]
            if r > 0 then
                above[i], below[i] = r ^ 2, r ^ 4
            else
                above[i], below[i] = 2 * r * r, -r ^ 3
            end
        end
        return nd.sum(above) + nd.sum(below)
    end, function(p)
        local r = residuals(p)
        return nd.sum(nd.where(nd.less(0, r), r ^ 2 + r ^ 4, 2 * r * r - r ^ 3))
    end, LINE)
end

function TestBranches.test_a_knot()
    fits_alike(function(p)
        local gaps = {}
        for i = 1, ROWS do
            local mean = p.a + p.b * x[i]
            if x[i] > p.knot then mean = mean + p.c * (x[i] - p.knot) end
            gaps[i] = bent[i] - mean
        end
        return gaps
    end, function(p) return bent - p.a - p.b * x - p.c * nd.max(x - p.knot, 0) end, KNOT, 1, nd.least_squares)
end

function TestBranches.test_loops_within_a_loop_and_rows_that_differ_by_their_data()
    fits_alike(function(p)
        local total = 0
        for first = 1, ROWS, 20 do
            local sum = 0
            for i = first, first + 19 do
                sum = sum + huber(y[i] - p.a - p.b * x[i])
            end
            total = total + sum
        end
        return total
    end, function(p) return nd.sum(hubers(residuals(p))) end, LINE, 1)
    fits_alike(function(p)
        local sum = 0
        for i = 1, ROWS do
            local r = y[i] - p.a
            if sign[i] > 0 then r = r - p.b * x[i] end
            sum = sum + huber(r)
        end
        return sum
    end, function(p) return nd.sum(hubers(y - p.a - p.b * x * nd.max(sign, 0))) end, LINE, 2)
end

function TestBranches.test_a_variance_that_answers_to_the_sign_of_a_return()
    local returns, variance = {}, 1
    for i = 1, ROWS do
        returns[i] = math.sqrt(variance) * noise[i]
        variance = 0.2 + (noise[i] < 0 and 0.5 or 0.15) * returns[i] ^ 2 + 0.5 * variance
    end
    local function likelihood(news)
        return function(p)
            local v, sum = 1, 0
            for i = 1, ROWS do
                local r = returns[i] - p.mu
                sum = sum - (math.log(v) + r * r / v) / 2
                v = p.omega + news(p, r) + p.beta * v
            end
            return sum
        end
    end
    fits_alike(
        likelihood(function(p, r) return r < 0 and (p.alpha + p.gamma) * r * r or p.alpha * r * r end),
        likelihood(function(p, r) return p.alpha * r * r + p.gamma * nd.min(r, 0) ^ 2 end),
        { mu = 0.3, omega = nd.positive(0.2), alpha = nd.positive(0.1), gamma = nd.positive(0.1), beta = 0.5 },
        1,
        nd.mle
    )
end

function TestBranches.test_a_store_that_overflows()
    local function flows(p, limit)
        local store, out = 1, {}
        for i = 1, ROWS do
            store = limit(store + x[i] ^ 2 - p.rate * store, p.capacity)
            out[i] = p.rate * store
        end
        return nd.array(out)
    end
    local seen = flows({ rate = 0.3, capacity = 5 }, math.min) + 0.05 * noise
    fits_alike(function(p)
        return seen - flows(p, function(level, most) return level > most and most or level end)
    end, function(p) return seen - flows(p, nd.min) end, { rate = 0.25, capacity = 4 }, 1, nd.least_squares)
end

function TestBranches.test_a_value_that_is_clamped_to_a_number_and_then_meets_data()
    local combinations = {
        function(r, i) return r + w[i] end,
        function(r, i) return r - w[i] end,
        function(r, i) return w[i] - r end,
        function(r, i) return w[i] * r end,
    }
    for _, combine in ipairs(combinations) do
        local function model(clamp)
            return by_rows(function(sum, r, i) return sum + (combine(clamp(r), i) + 3 * r) ^ 2 end)
        end
        fits_alike(
            model(function(r) return r > 0.7 and 0.7 or r < -2 and -2 or r end),
            model(function(r) return nd.max(nd.min(r, 0.7), -2) end),
            LINE,
            1
        )
    end
end

function TestBranches.test_arms_that_other_rows_cannot_show_still_give_the_answer()
    fits_alike(
        by_rows(function(sum, r, i) return sum + w[i] * (r < 0 and 0.2 or 0.8) * r ^ 2 end),
        function(p) return nd.sum(w * nd.where(nd.less(residuals(p), 0), 0.2, 0.8) * residuals(p) ^ 2) end,
        LINE
    )
    fits_alike(function(p)
        local sum, outliers = 0, 0
        for i = 1, ROWS do
            local r = y[i] - p.a - p.b * x[i]
            if math.abs(r) < 3 then
                sum = sum + r * r
            else
                outliers = outliers + 1
            end
        end
        return sum + 9 * outliers
    end, function(p) return nd.sum(nd.min(residuals(p) ^ 2, 9)) end, LINE)
end

--- No row changes sides near the start, so only the check at the answer can see that the arms read other data.
function TestBranches.test_a_wrong_guess_that_shows_only_at_the_answer()
    local far = 40 * sign + 25
    fits_alike(function(a)
        local sum = 0
        for i = 1, ROWS do
            local r = far[i] - a
            sum = sum + (r < 0 and w[i] or 1 / w[i]) * r ^ 2 + (a - 200) ^ 2
        end
        return sum
    end, function(a) return nd.sum(nd.where(nd.less(far, a), w, 1 / w) * (far - a) ^ 2 + (a - 200) ^ 2) end, 0)
end

function TestBranches.test_a_jump_is_no_verified_optimum_for_its_threshold()
    local fit = nd.least_squares(function(p)
        local gaps = {}
        for i = 1, ROWS do
            gaps[i] = bent[i] - (x[i] < p.threshold and p.low or p.high)
        end
        return gaps
    end, { low = 0, high = 1, threshold = 0 }, t.quiet())
    local is_low = nd.less(x, fit.x.threshold)
    close(fit.x.low, nd.sum(is_low * bent) / nd.sum(is_low), 1e-6)
    lu.assertTrue(not fit.converged or t.finding(fit, "not_identified") ~= nil)
    lu.assertNaN(fit.se.threshold)
end

local function random_loop(seed, hides)
    local rng = nd.rng(seed)
    local data = { x = rng:normal(200):tolist(), y = rng:normal(200):tolist(), w = rng:uniform(200):tolist() }
    data.kind, data.nd, data.math = {}, nd, math
    for i = 1, 200 do
        data.kind[i] = rng:uniform() < 0.5
    end
    local source = branching.source(rng, hides)
    return assert(load("local p = ...\n" .. source, "=loop", "t", data)), rng, ("seed %d:\n%s"):format(seed, source)
end

function TestBranches.test_random_loops_replay_as_plain_calls_and_their_differences()
    local TRIALS, STEP, merged = 150, 1e-7, 0
    for seed = 1, TRIALS do
        local f, rng, label = random_loop(seed, false)
        local start = 0.3 * rng:normal(3)
        local session <close> = core.session { f = f, start = start, blocks = { "free", 3 } }
        session:value()
        lu.assertTrue(session:record(0), label)
        merged = merged + (session:has_guessed() and 1 or 0)
        local at, direction = start + 0.1 * rng:normal(3), rng:normal(3)
        local function slope_at(point)
            session:move(point)
            session:gradient()
            local _, value, gradient = session:state()
            lu.assertAlmostEquals(value, f(point), 1e-10 * (1 + math.abs(value)), label)
            return nd.dot(gradient, direction)
        end
        local ahead, behind = at + STEP * direction, at - STEP * direction
        local bend, slope = (slope_at(ahead) - slope_at(behind)) / (2 * STEP), slope_at(at)
        lu.assertAlmostEquals(slope, (f(ahead) - f(behind)) / (2 * STEP), 1e-4 * (1 + math.abs(slope)), label)
        lu.assertAlmostEquals(
            nd.dot(direction, session:product(direction)),
            bend,
            1e-4 * (1 + math.abs(bend)),
            label
        )
    end
    lu.assertTrue(merged > 0.85 * TRIALS, merged .. " merged")
end

function TestBranches.test_random_broken_lines_become_min_and_max_only_where_that_is_right()
    local rng = nd.rng(3)
    for trial = 1, 100 do
        local first, second, slopes = rng:normal() / 2, rng:normal() / 2, rng:normal(3)
        local turn = rng:uniform() < 0.5 and 1 or -1
        local level = slopes[2] * (first - second) + (trial % 5 == 0 and 0.5 or 0)
        local f = by_rows(function(sum, r)
            if turn * r < turn * first then
                return sum + (slopes[1] * (r - first) + level)
            elseif r < second then
                return sum + slopes[2] * (r - second)
            end
            return sum + slopes[3] * (r - second)
        end)
        local function of_vector(p) return f { a = p[1], b = p[2] } end
        local session <close> = core.session { f = of_vector, start = nd.array { 1, 2 }, blocks = { "free", 2 } }
        session:value()
        lu.assertEquals({ session:record(0) }, { true, false })
        lu.assertTrue(session:has_guessed(), "trial " .. trial)
    end
end

function TestBranches.test_random_loops_that_defeat_merging_end_at_their_own_value()
    for seed = 1, 25 do
        local loop, rng, label = random_loop(seed, true)
        local function f(p) return loop(p) + 300 * nd.sum(p ^ 2) end
        local fit = nd.minimize(f, 0.3 * rng:normal(3), t.quiet { max_iterations = 15 })
        lu.assertAlmostEquals(fit.value, f(fit.x), 1e-10 * (1 + math.abs(fit.value)), label)
    end
end
