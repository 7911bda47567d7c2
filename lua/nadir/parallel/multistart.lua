---Solves from many starts, or explores from each first, and merges the runs into distinct, verified optima.
local array = require "nadir.array"
local classes = require "nadir.base.classes"
local core = require "nadir.core"
local digest = require "nadir.parallel.digest"
local errors = require "nadir.base.errors"
local estimates = require "nadir.model.estimates"
local global = require "nadir.parallel.global"
local inner = require "nadir.inner"
local listing = require "nadir.parallel.listing"
local new_basins = require "nadir.parallel.basins"
local new_layout = require "nadir.model.layout"
local parallel = require "nadir.parallel"
local results = require "nadir.result"
local reuse = require "nadir.model.reuse"
local rules_by_solver = require("nadir.solve.options").rules
local solve = require "nadir.solve"
local spread = require "nadir.parallel.starts"

local WHO, DEFAULT_STARTS, LEAST_BEFORE_STOPPING = "nd.multistart", 100, 20
-- The starts are one array, and each run keeps several copies of its own.
local MOST_NUMBERS = 2e8
local rules = errors.rules

local OPTIONS = {
    starts = {
        "a count up to a million, or a list of starts",
        function(value) return type(value) == "table" or rules.size[2](value) and value <= 1e6 end,
        is_list = true,
    },
    search = errors.one_of("sample", "hopping", "evolution"),
    patience = rules.size,
    population = {
        "a whole number from 4 to 10000",
        function(value) return rules.size[2](value) and value >= 4 and value <= 1e4 end,
    },
    ranges = rules.table,
    solver = rules.call,
    options = rules.table,
    unseen = rules.share,
    strict = rules.flag,
}
for name, rule in pairs(parallel.OPTIONS) do
    OPTIONS[name] = rule
end

---Options that are not ours are the solver's, which checks them.
local function split_options(given)
    local ours, theirs = {}, {}
    for name, value in pairs(errors.check(WHO, "the options", given or {}, rules.table)) do
        local known_to_solvers = false
        for _, solver_rules in pairs(rules_by_solver) do
            known_to_solvers = known_to_solvers or solver_rules[name]
        end
        (known_to_solvers and not OPTIONS[name] and theirs or ours)[name] = value
    end
    for name, value in pairs(errors.check_options(WHO, ours, OPTIONS).options or {}) do
        theirs[name] = value
    end
    theirs.quiet = true
    ours.search = ours.search or "sample"
    if ours.search == "sample" and type(ours.starts) == "table" and ours.ranges then
        errors.fail("%s: `ranges` would be ignored, since the starts are given", WHO)
    elseif ours.search == "sample" and ours.patience then
        errors.fail('%s: `patience` is for search = "hopping" or "evolution"', WHO)
    elseif ours.search ~= "evolution" and ours.population then
        errors.fail('%s: `population` is for search = "evolution"', WHO)
    end
    return ours, theirs
end

---@class nadir.Call
---@field start any
---@field options table
---@field solver function
---@field solver_options table
---@field curve? { x: any, y: any }
---@field solve fun(start: any): nadir.Result

---The arguments are the solver's own: a curve has x and y before its start.
---@return nadir.Call
local function read_call(f, ...)
    local x, y = ...
    local curve = select(3, ...) ~= nil and { x = x, y = y } or nil
    local start, given = select(curve and 3 or 1, ...)
    local own = type(given) == "table" and inner.outermost[given.solver]
    if own and (own == solve.curve_fit) ~= (curve ~= nil) then
        errors.fail(
            "%s: for nd.curve_fit, and no other solver, the arguments are (model, x, y, start, options)",
            WHO
        )
    end
    local options, solver_options = split_options(given)
    local solver = own or options.solver or curve and solve.curve_fit or solve.minimize
    return {
        start = solver == solve.mle and estimates.as_start(start) or start,
        options = options,
        solver = solver,
        solver_options = solver_options,
        curve = curve,
        solve = function(from)
            if curve then return solver(f, x, y, from, solver_options) end
            return solver(f, from, solver_options)
        end,
    }
end

---A column for each start, the user's first.
local function make_starts(layout, options)
    local pieces = { layout.start }
    local count = type(options.starts) == "table" and #options.starts
        or options.starts
        or global.is_open_ended(options) and global.MOST_RUNS
        or DEFAULT_STARTS
    if count * layout.size > MOST_NUMBERS then
        errors.fail(
            "%s: %d starts of %d parameters are too many: the limit is %d numbers in all",
            WHO,
            count,
            layout.size,
            MOST_NUMBERS
        )
    end
    if type(options.starts) == "table" then
        for k, start in ipairs(options.starts) do
            local is_wrapped, own = pcall(new_layout, WHO, start)
            local theta = is_wrapped and own.size == layout.size and own.start
                or layout:flatten(start, ("%s: start %d"):format(WHO, k))
            layout:restart(theta)
            if array.sum(array.not_equal(theta, layout.start)) > 0 then pieces[#pieces + 1] = theta end
        end
    else
        pieces[2] = spread.sample(layout, count - 1, options.ranges, options.seed or 0)
    end
    local flat = core.join(pieces, WHO)
    return core.slice(flat, 0, layout.size, #flat // layout.size)
end

local Search = classes.Multistart
Search.__index, Search.__tostring = Search, listing.show

---What the user sees of a run. Until the basins are ranked, `optimum` is the basin itself.
local function describe_run(index, run, layout, starts, basin)
    local failed = parallel.is_failure(run)
    return {
        index = index,
        start = layout:shape(starts:column(index)),
        x = not failed and layout:shape(run.theta) or nil,
        value = not run.is_infeasible and run.value or (0 / 0),
        status = failed and (run.interrupted and "interrupted" or "error") or run.status,
        converged = basin ~= nil,
        optimum = basin,
        message = run.message,
        traceback = run.traceback,
        iterations = run.iterations,
        evaluations = run.evaluations,
        descents = run.descents,
        errors = run.errors,
        first_error = run.first_error,
    }
end

local function rank_basins(search, basins)
    table.sort(basins, function(a, b)
        local gap = a.run.sign * (a.run.value - b.run.value)
        return gap < 0 or gap == 0 and a.index < b.index
    end)
    for rank, basin in ipairs(basins) do
        basin.rank = rank
    end
    for _, run in ipairs(search.runs) do
        run.optimum = run.optimum and run.optimum.rank
        search.failures[#search.failures + 1] = not run.converged and run or nil
    end
end

---@param unconverged table[] runs, or the ends that they gave up for an optimum
local function find_lower(search, best, unconverged)
    local level = 1e-6 * math.abs(best.value) + 1e4 * (best.noise or 0)
    for _, run in ipairs(unconverged) do
        if
            best.sign * (best.value - run.value) > level
            and not (search.lower and best.sign * (search.lower.value - run.value) <= 0)
        then
            search.lower = run
        end
    end
end

---Fills in the optima, as whole results.
---@param basins nadir.Basins
---@param solve_from fun(theta: nadir.Array): nadir.Result
local function confirm_optima(search, basins, starts, solve_from)
    for rank, basin in ipairs(basins) do
        -- The best is solved again from its start, for its history. The others need only be confirmed where they are.
        local optimum = rank > 1 and solve_from(basin.run.theta)
        if not (optimum and optimum.converged and basins:holds(basin, digest(optimum))) then
            optimum = solve_from(basin.run.from or starts:column(basin.index))
        end
        if not optimum.converged then
            errors.fail("%s: a run that had converged did not do so again (%s)", WHO, optimum.message)
        end
        optimum.hits, search.optima[rank] = basin.hits, optimum
    end
end

local function announce(search, options)
    local problem = not search.best
        and ("%s: no run converged (%s)"):format(WHO, listing.count_reasons(search.failures))
    if problem and options.strict then errors.fail(problem) end
    if (problem or search.lower) and not options.quiet then
        errors.warn(
            problem
                or ("%s: run %d went beyond the best optimum without converging (%s)"):format(
                    WHO,
                    search.lower.index,
                    search.lower.status
                )
        )
    end
    return search
end

---@param so_far nadir.Basins
---@return (fun(index: integer, answer: string): boolean)|nil
local function stopping_rule(options, so_far)
    if not (options.unseen or global.is_open_ended(options)) then return nil end
    return function(index, answer)
        so_far:add(index, parallel.open_answer(index, answer))
        if not options.unseen then return global.is_settled(index, so_far) end
        return index >= LEAST_BEFORE_STOPPING and so_far:unseen() <= options.unseen
    end
end

---@param f function
---@param ... any a start and options; or x, y, a start and options
---@return table
return function(f, ...)
    local call = read_call(f, ...)
    local options, tolerance, layout = call.options, call.solver_options.tolerance, new_layout(WHO, call.start)
    if layout.size == 0 then errors.fail("%s: every parameter is fixed", WHO) end
    local starts = make_starts(layout, options)
    local _ <close> = reuse.share()
    local function solve_from(theta) return call.solve(layout:restart(theta)) end
    -- A fault in the call itself should be an error, and not a hundred failed runs.
    local began = core.clock()
    local first_result = solve_from(layout.start)
    local first, seconds = digest(first_result), core.clock() - began
    local task = assert(results.origin(first_result).task)
    local plan = options.search ~= "sample" and global.plan(task, layout, options) or nil
    local basins, unconverged = new_basins(starts, task, tolerance), {}
    local shared = { f, call.solver, call.solver_options, layout:restart(layout.start), starts }
    shared.curve, shared.search = call.curve, plan and { plan.search, plan.ranges, plan.patience, plan.population }
    local runs = parallel.run {
        who = WHO,
        count = first.status == "interrupted" and 1 or starts.columns,
        seed = math.tointeger(options.seed) or 0,
        workers = options.workers,
        seconds = plan and seconds * plan.patience or seconds,
        checkpoint = options.checkpoint,
        quiet = options.quiet,
        shared = shared,
        -- Another version of nadir may take a start to another optimum, but must agree that a stored one is an optimum.
        still_holds = function(run)
            if run.status ~= "converged" then return true end
            local again = digest(solve_from(run.theta))
            return again.status == "converged" and basins:is_repeat(run, again)
        end,
        format_1 = function(run) return run and { starts, run.theta, run.value } end,
        run = function(index)
            if plan and first.status ~= "interrupted" then
                return global.run(plan, starts:column(index), solve_from)
            end
            -- A checkpoint must see what the first run reads.
            return index == 1 and not options.checkpoint and first or digest(solve_from(starts:column(index)))
        end,
        keep = function(index, run)
            local described = describe_run(index, run, layout, starts, basins:add(index, run))
            unconverged[#unconverged + 1] = not described.converged and described
                or run.beyond and describe_run(index, run.beyond, layout, starts)
            return described
        end,
        enough = stopping_rule(options, new_basins(starts, task, tolerance)),
    }
    if plan then global.release(plan) end
    local search = setmetatable({ search = options.search, runs = runs, optima = {}, failures = {} }, Search)
    rank_basins(search, basins)
    confirm_optima(search, basins, starts, solve_from)
    search.best, search.failed, search.unseen = search.optima[1], #search.failures, basins:unseen()
    if search.best then find_lower(search, basins[1].run, unconverged) end
    return announce(search, options)
end
