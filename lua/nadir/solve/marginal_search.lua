---One turn of "auto" on a marginal likelihood. Its scales change as its variances do, and it levels off where one is
---small. So the method runs in short stretches, each from a measured Hessian, with a look at the edges between them.
local new_edges = require "nadir.solve.edges"
local search_by_factors = require "nadir.solve.factor_search"

-- A stretch ends when the log of a variance has moved this far, or after so many iterations and more for each variable.
local LEASH, ITERATIONS, ITERATIONS_PER_VARIABLE = 4, 30, 5
-- Newton's method takes a Hessian by differences for each of its iterations.
local NEWTON_ITERATIONS = 8
-- The effort is a share of the evaluations that the strategy allows.
local MOST_STRETCHES, MOST_EFFORT = 40, 1
-- Covariances are searched by their factors when one first looks singular, and after so many stretches in a row that
-- did not finish; but only so often.
local PATIENCE, MOST_FACTOR_SEARCHES = 3, 4
-- Where the verdict with pinned variables fails, they are taken back to show this many times more clearly, so
-- often.
local CLEARER, MOST_RETREATS = 20, 3
-- The evaluations that a verdict may take, for each variable. One that takes more is following rounding noise.
local PINNED_VERDICT, LAST_VERDICT = 150, 1000
-- The gradient passes through the square of a covariance's inverse. Below this open share, differences of values are
-- the less noisy.
local NEARLY_SINGULAR = 1e-5

---@param task nadir.Task
local function can_search_by_factors(task)
    for _, leaf in ipairs(task.layout.leaves) do
        if leaf.triangle then return task.gradient ~= nil and not task.layout.lower end
    end
    return false
end

---The least share of a variance in some covariance that the variables before it leave open.
---@param task nadir.Task
local function least_open_share(task, session)
    local theta, z, least = session:state(), session:variables(), 1
    for _, leaf in ipairs(task.layout.leaves) do
        for _, k in ipairs(leaf.triangle and leaf.triangle.diagonal or {}) do
            least = math.min(least, math.exp(z[leaf.variable_offset + k]) / theta[leaf.offset + k])
        end
    end
    return least
end

---@param search nadir.Search
---@return nadir.Outcome
local function judge(search, method, stop, allowance)
    search.exact = search.task.gradient ~= nil and least_open_share(search.task, search.session) > NEARLY_SINGULAR
    search.session:use_gradient(search.exact)
    search.session:value()
    return search:judge(method, stop, allowance * search.n)
end

---By how much the verdict has found a lower point. A saved point ends in its value.
---@param search nadir.Search
---@param outcome nadir.Outcome
local function gain_of(search, outcome)
    return outcome.better and search:value() - outcome.better[#outcome.better] or 0
end

---@param search nadir.Search
---@param method string of the first stretch
---@param closeness number
---@return nadir.Outcome
---@return string stop why the last stretch ended
return function(search, method, closeness)
    local task, session = search.task, search.session
    local edges, next_method = new_edges(task, session), method
    local quasi_newton, most =
        search.has_bounds and "lbfgs" or "bfgs", ITERATIONS + ITERATIONS_PER_VARIABLE * search.n
    local settings = { closeness = closeness, log_leash = LEASH, relative = true }
    local factor_searches = can_search_by_factors(task) and MOST_FACTOR_SEARCHES or 0
    local stop, unfinished, retreats = "finished", 0, 0
    for _ = 1, MOST_STRETCHES do
        settings.measured, settings.scaled = search.exact, search.exact
        stop = search:run(next_method, settings, next_method == "trust-region" and NEWTON_ITERATIONS or most)
        if stop ~= "finished" and (stop ~= "max_iterations" or search.iterations <= 0) then break end
        if search:effort() > MOST_EFFORT then break end
        next_method, unfinished = quasi_newton, stop == "finished" and 0 or unfinished + 1
        local has_changed, is_newly_singular = edges:review(stop == "finished")
        if factor_searches > 0 and (is_newly_singular or unfinished >= PATIENCE) then
            edges:inflate()
            settings.max_iterations = math.min(most, search.iterations)
            local theta, iterations = search_by_factors(task, (session:state()), settings)
            session:move(theta)
            edges:review(false)
            search.iterations, factor_searches, unfinished = search.iterations - iterations, factor_searches - 1, 0
        elseif stop == "finished" and not has_changed then
            if not edges.pinned[1] then break end
            local outcome = judge(search, method, stop, PINNED_VERDICT)
            if outcome.status == "converged" then return edges:conclude(outcome), stop end
            if gain_of(search, outcome) > edges.shortfall then
                session:restore(outcome.better)
                next_method = "trust-region"
            elseif retreats == MOST_RETREATS then
                break
            else
                edges.shows, retreats = CLEARER * edges.shows, retreats + 1
            end
        end
    end
    session:pin()
    return judge(search, method, stop, LAST_VERDICT), stop
end
