-- L-BFGS on a million parameters, against liblbfgs with a C callback. The objective is Raydan's first function with
-- seeded weights and centres: the sum of w (exp(x - c) - (x - c)).
local bench, nd = require "bench", require "nadir"

local N, MEMORY = 1000000, 10

local rng = nd.rng(1)
bench.export { weight = rng:uniform(N, 1, 100), centre = rng:normal(N) }
local theirs, their_error, their_iterations =
    bench.numbers("liblbfgs", "%s %s %d", bench.compile("lbfgs", "-llbfgs"), bench.scratch, N)

local ours, searching, our_error, iterations, bytes = bench.alone(
    [[local rng = nd.rng(1)
    local weight, centre, start = rng:uniform(%d, 1, 100), rng:normal(%d), nd.zeros(%d)
    collectgarbage()
    local before, began, searched = bench.peak_memory(true), nd.clock(), nil
    local result = nd.minimize(function(x) return nd.sum(weight * (nd.exp(x - centre) - (x - centre))) end, start,
        { method = "lbfgs", memory = %d, callback = function() searched = nd.clock() end })
    local ended, peak = nd.clock(), bench.peak_memory()
    assert(result.converged)
    print(ended - began, searched - began, nd.max(nd.abs(result.x - centre)), result.iterations, peak - before)]],
    N,
    N,
    N,
    MEMORY
)

bench.table(("L-BFGS, %d parameters, memory %d"):format(N, MEMORY), {
    { "", "time", "iterations", "worst error", "on the verdict", "vectors held" },
    {
        "nadir",
        bench.time(ours),
        iterations,
        ("%.0e"):format(our_error),
        ("%.0f%%"):format(100 * (1 - searching / ours)),
        ("%.1f"):format(bytes / 8 / N),
    },
    { "liblbfgs", bench.time(theirs), their_iterations or "-", theirs and ("%.0e"):format(their_error) or "-" },
    { "ratio", bench.ratio(theirs, ours) },
})
