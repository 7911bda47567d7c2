---The runs of a global search. Each explores by itself from its start, and the solver finishes the best that it met.
local digest = require "nadir.parallel.digest"
local new_landscape = require "nadir.parallel.landscape"
local random = require "nadir.array.random"
local strategy = require "nadir.solve.strategy"

local M = {}

local SEARCHES = { hopping = require "nadir.parallel.hopping", evolution = require "nadir.parallel.evolution" }

-- Unless their number is given, runs go on until enough of them agree on the best value.
local LEAST_RUNS, AGREEING = 8, 4
M.MOST_RUNS = 40
-- The descents without a gain that end a run: the first, the second for each variable, and at most the third.
local PATIENCE, PATIENCE_PER_VARIABLE, MOST_PATIENCE = 100, 30, 2000
-- A second search may take this many times the evaluations of the first.
local SECOND_SEARCH = 3

---Whether the runs themselves decide their number.
---@param options table
---@return boolean
function M.is_open_ended(options) return options.search ~= "sample" and not (options.starts or options.unseen) end

---@param runs integer
---@param basins nadir.Basins
---@return boolean
function M.is_settled(runs, basins)
    return runs >= LEAST_RUNS and (not basins[1] or basins:hits_of_best() >= AGREEING)
end

---@param task nadir.Task
---@param layout nadir.Layout
---@param options table
---@return nadir.Exploration
function M.plan(task, layout, options)
    return {
        search = options.search,
        task = task,
        layout = layout,
        ranges = options.ranges,
        patience = options.patience or math.min(PATIENCE + PATIENCE_PER_VARIABLE * layout.size, MOST_PATIENCE),
        population = options.population,
    }
end

---Ctrl-C ends all Lua code of a run, even that which would close its session; and holds as long as one is open.
---@param plan nadir.Exploration
function M.release(plan) local _ <close> = plan.session end

local function is_final(run) return run.status == "converged" or strategy.LIMITS[run.status] end

---@param landscape nadir.Landscape
local function explore(landscape, start)
    local _ <close> = landscape
    SEARCHES[landscape.plan.search](landscape, landscape:place_of(start))
    return landscape
end

---The solver's run from the best minimum.
---@param landscape nadir.Landscape
local function finish(landscape, start, solve_from)
    local run, evaluations = nil, landscape.evaluations
    for _, from in ipairs(landscape.best and landscape:final_starts() or { start }) do
        local attempt = digest(solve_from(from))
        attempt.from, evaluations = from, evaluations + attempt.evaluations
        run = attempt.status ~= "converged" and run or attempt
        if is_final(attempt) then break end
    end
    run.evaluations = evaluations
    run.descents, run.errors, run.first_error = landscape.descents, landscape.errors, landscape.first_error
    return run
end

---@param plan nadir.Exploration
---@param start nadir.Array
---@param solve_from fun(theta: nadir.Array): nadir.Result
---@return table digest with `from`, the solver's start, and any end `beyond` it that did not converge
function M.run(plan, start, solve_from)
    local rng = random.rng()
    local landscape = explore(new_landscape(plan, rng), start)
    local run = finish(landscape, start, solve_from)
    if is_final(run) or not landscape.best then return run end
    -- What is lowest may be no optimum, as where a mixture collapses onto one point. A second search passes those by.
    landscape = explore(new_landscape(plan, rng, SECOND_SEARCH * run.evaluations), start)
    local other = landscape.best and finish(landscape, start, solve_from)
    local totals = other or landscape
    local chosen = other and other.status == "converged" and other or run
    for _, count in ipairs { "evaluations", "descents", "errors" } do
        chosen[count] = run[count] + totals[count]
    end
    chosen.first_error, chosen.beyond = run.first_error or landscape.first_error, chosen ~= run and run or nil
    return chosen
end

return M
