-- Whole fits with standard errors, beside the fastest tools for each kind of model.
-- NADIR_BENCH_KINDS="gp hmm" picks some.
--
-- Each file of kinds/ returns a list of models { name, fit }, with the fields `data` and `peers`, and a `tolerance`
-- if its optima are approximate. `fit(keep)` is timed; it hands each result to `keep`, with `false` to leave out its
-- standard errors. A peer fits the exported data by its own function of the kind's name, and prints its seconds, its
-- optimum and the sum of its standard errors.
local bench, nd = require "bench", require "nadir"

local KINDS =
    "garch kalman hmm huber wide_logistic gp curves poses many_poses predators kinetics chain crossed volatility"
local RUNS = 5
local SAME_OPTIMUM, SAME_ERRORS = 1e-6, 0.02 -- relative; the peers stop sooner than nadir does

-- BLAS gets one thread, as it does in nadir. So does CHOLMOD, which heeds only the limit.
local ONE_THREAD = "OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1"

local function in_r(peer, library)
    return ("Rscript %s/peers/kinds.R %s %s"):format(bench.folder, peer, library or "-")
end

local COMMANDS = {
    JAX = function() return bench.python_command("jax_kinds.py") end,
    Ipopt = function() return bench.python_command("ipopt_chain.py") end,
    Ceres = function() return bench.make("ceres") end,
    TMB = function() return in_r("TMB", bench.make("tmb_models.so")) end,
    deSolve = function() return in_r("deSolve", bench.make("rates.so")) end,
    ["glm.fit"] = in_r,
    ["minpack.lm"] = in_r,
}

--- The answers of the peers that can run, the fastest first.
local function run_peers(name, peers)
    local answers = {}
    for _, peer in ipairs(peers) do
        local seconds, optimum, errors =
            bench.numbers(peer, "%s %s %s %s %d", ONE_THREAD, COMMANDS[peer](peer), bench.scratch, name, RUNS)
        answers[#answers + 1] = seconds and { name = peer, seconds = seconds, optimum = optimum, errors = errors }
    end
    table.sort(answers, function(a, b) return a.seconds < b.seconds end)
    return answers
end

local function total(values)
    if type(values) == "number" then return values end
    if type(values) ~= "table" then return nd.sum(values) end
    local sum = 0
    for _, value in pairs(values) do
        sum = sum + total(value)
    end
    return sum
end

local function run_nadir(model)
    local optimum, errors
    local function keep(fit, with_errors)
        if not fit.converged then error(("%s: %s"):format(model.name, fit.message)) end
        optimum, errors = optimum + fit.value, errors + (with_errors == false and 0 or total(fit.se))
    end
    local seconds = bench.best(RUNS, function()
        optimum, errors = 0, 0
        model.fit(keep)
    end)
    return { name = model.name, seconds = seconds, optimum = optimum, errors = errors }
end

local function check_agreement(ours, theirs, field, tolerance)
    local a, b = ours[field], theirs[field]
    if not (b and math.abs(a - b) <= tolerance * math.abs(a)) then
        error(("%s: nadir has the %s %s, and %s has %s"):format(ours.name, field, a, theirs.name, b))
    end
end

local function row(ours, peers)
    local fastest, others = peers[1] or {}, {}
    for k = 2, #peers do
        others[k - 1] = ("%s %s"):format(peers[k].name, bench.time(peers[k].seconds))
    end
    return {
        ours.name,
        bench.time(ours.seconds),
        fastest.name or "-",
        bench.time(fastest.seconds),
        bench.ratio(fastest.seconds, ours.seconds),
        table.concat(others, ", "),
    }
end

local rows = { { "model", "nadir", "fastest peer", "its time", "ratio", "other peers" } }
for name in (os.getenv("NADIR_BENCH_KINDS") or KINDS):gmatch("%S+") do
    local kind = dofile(("%s/kinds/%s.lua"):format(bench.folder, name))
    bench.export(kind.data)
    local peers = run_peers(name, kind.peers)
    for _, model in ipairs(kind) do
        collectgarbage()
        local ours = run_nadir(model)
        for _, theirs in ipairs(peers) do
            check_agreement(ours, theirs, "optimum", kind.tolerance or SAME_OPTIMUM)
            check_agreement(ours, theirs, "errors", SAME_ERRORS)
        end
        rows[#rows + 1] = row(ours, peers)
    end
end
bench.table("Kinds of model, beside their specialists", rows)
