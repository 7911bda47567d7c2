-- A small problem, and the time from starting the program to its first answer, against R.
local bench, nd = require "bench", require "nadir"

local SOLVES = 1000

local function rosenbrock(p) return 100 * (p[2] - p[1] ^ 2) ^ 2 + (1 - p[1]) ^ 2 end

local function solve_many()
    for _ = 1, SOLVES do
        assert(nd.minimize(rosenbrock, { -1.2, 1 }).converged)
    end
end

-- In turns, so that both meet the machine at its best.
local solve, optim = math.huge, math.huge
for _ = 1, 6 do
    solve = math.min(solve, bench.best(10, solve_many) / SOLVES)
    local theirs = optim and bench.numbers("R", "Rscript %s/peers/rosenbrock.R %d", bench.folder, SOLVES)
    optim = theirs and math.min(optim, theirs)
end

local start =
    bench.best(20, bench.shell, [[exec %s -e 'print(require("nadir").minimize(math.cos, 3).x)']], bench.program)
local rscript = optim and bench.best(5, bench.shell, [[exec Rscript -e 'optim(3, cos, method = "BFGS")$par']])

bench.table("Small problems", {
    { "", "nadir", "R", "ratio" },
    { "Rosenbrock", bench.time(solve), bench.time(optim), bench.ratio(optim, solve) },
    { "start-up to first answer", bench.time(start), bench.time(rscript), bench.ratio(rscript, start) },
})
