-- Evaluations on the Moré–Garbow–Hillstrom problems, until the value is within 1e-6 of a listed minimum (or, for a
-- minimum of 0, below 1e-8). Every solver calls the same plain function and exact gradient; a point counts once.
local bench, nd = require "bench", require "nadir"
local mgh, score = require "support.mgh", require "support.score"

local lua_flags = (bench.shell("pkg-config --cflags lua5.4") or ""):gsub("\n", "")
local reference = package.loadlib(bench.compile("lbfgsb", "-shared -fPIC -llbfgsb " .. lua_flags), "minimize")
if not reference then print("skipped: liblbfgsb is not available") end

local function evaluations(problem, solve)
    local f, seen, count, needed = score.sum_of_squares(problem.residuals), {}, 0, nil
    local function counted(x)
        local key, value = string.pack(("d"):rep(#x), table.unpack(x)), f(x)
        count, seen[key] = count + (seen[key] and 0 or 1), true
        for _, minimum in ipairs(problem.minima) do
            needed = needed
                or math.abs(value - minimum) <= 1e-6 * minimum + (minimum == 0 and 1e-8 or 0) and count
                or nil
        end
        return value
    end
    solve(counted, function(x) return nd.gradient(f, x) end, problem.x0, function() return needed ~= nil end)
    return needed
end

local function by(method, bounded)
    return function(f, gradient, start, is_done)
        local options =
            { method = method, gradient = gradient, check_gradient = false, callback = is_done, quiet = true }
        options.max_iterations, options.tolerance = 5000, 1e-12
        nd.minimize(f, bounded and nd.bounded(start, -1e8, 1e8) or start, options)
    end
end

local rows = { { "", "solved", "the other solved", "evaluations, ours over theirs" } }
for k, pair in ipairs {
    { "bfgs against gsl.bfgs2", by "bfgs", by "gsl.bfgs2" },
    { "cg-fr against gsl.conjugate_fr", by "cg-fr", by "gsl.conjugate_fr" },
    { "cg-pr against gsl.conjugate_pr", by "cg-pr", by "gsl.conjugate_pr" },
    reference and { "lbfgsb against liblbfgsb", by("lbfgsb", true), reference } or nil,
} do
    local solved, other, logs = 0, 0, {}
    for _, problem in ipairs(mgh) do
        local ours, theirs = evaluations(problem, pair[2]), evaluations(problem, pair[3])
        solved, other = solved + (ours and 1 or 0), other + (theirs and 1 or 0)
        if ours and theirs then logs[#logs + 1] = math.log(ours / theirs) end
    end
    rows[k + 1] = { pair[1], solved, other, bench.ratio(math.exp(nd.mean(logs)), 1) }
end
bench.table(("Evaluations on %d problems, in geometric mean over those that both solve"):format(#mgh), rows)
