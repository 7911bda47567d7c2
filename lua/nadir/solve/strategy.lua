---What to run next: a named method until the verdict is in, or "auto", which carries on until it passes.
local errors = require "nadir.base.errors"
local methods = require "nadir.solve.methods"
local numbers = require "nadir.base.numbers"

local M = {}

-- The most variables for which "auto" keeps a full matrix: for BFGS, whose update then costs about a gradient; for
-- Newton's method; and for that as a rescue, once L-BFGS has laboured.
local MOST_FOR_BFGS, MOST_FOR_NEWTON, MOST_FOR_RESCUE = 100, 300, 1000
-- A Hessian by differences takes some 5 n² calls.
local MOST_FOR_DIFFERENCED_HESSIANS = 40
-- Up to this many variables an exact Hessian is always cheap. Beyond, it may cost this many gradients or nanoseconds.
local FEW_VARIABLES, GRADIENTS_PER_HESSIAN, NEGLIGIBLE_NANOSECONDS = 12, 40, 1e6
-- A Hessian that costs more is updated from gradients.
local SEVERAL_GRADIENTS = 3
-- The most entries of a Jacobian (1.6 GB), and the most work to factorise one that was only found in a recording.
local LARGEST_JACOBIAN, DEAREST_FOUND_JACOBIAN = 2e8, 1e8
-- A sparse Newton step may cost this many gradients where a quasi-Newton method could go first, if a gradient
-- costs this many values and a flop of the factor takes this long.
local GRADIENTS_PER_SPARSE_STEP, GRADIENT_OVER_VALUE, NANOSECONDS_PER_FLOP = 500, 3, 0.05
-- Iterations of one method before the verdict is heard; fewer where each takes a Hessian by differences.
local TURN, TURN_OF_DIFFERENCED_HESSIANS = 500, 40
-- Few sparse problems need more Newton steps than this, unless they have kinks, which the verdict deals with.
local FIRST_SPARSE_TURN = 100
-- The most turns on one route, and the most that may use all their iterations: beyond that, the search is crawling.
local MOST_TURNS, MOST_CRAWLS = 25, 6
-- After this many evaluations for each variable no new route begins, and after this share of them on a route, no turn.
local MOST_CALLS, SHARE_OF_A_ROUTE = 40000, 0.25
-- The same for a marginal likelihood, each value of which is a search of its own.
local MOST_MARGINALS = 1000
-- A gradient dearer than this many nanoseconds is not spent on starting afresh.
local CHEAP_GRADIENT = 2e6
-- Finding the linear parameters takes a Jacobian for each parameter.
local MOST_FOR_PROJECTION = 50
-- Levenberg-Marquardt pays a factorisation for each bound that it finds. With more variables, L-BFGS-B finds them.
local MOST_FOR_BOUNDS_IN_TURN = 50
-- In resolutions, how near a method must think itself before it stops: at first, and then that much more strictly.
local CLOSENESS, STRICTER, MOST_RESTARTS = 0.1, 1e-3, 4
-- One route's end is clearer than another's with this many times less noise.
local CLEARER = 1e3
local DEFAULT_EPOCHS, DEFAULT_BATCH = 200, 32

---@class nadir.Outcome: nadir.Verdict
---@field method string
---@field lower? number a value below the answer's, met on another route
---@field edges? integer[] the unbounded parameters at the edge of an open domain, where that is known
---@field infinities? integer[] and the others
---@field shortfall? number at such an edge, a bound on what the value would still gain on its way there
---@field inside? nadir.Array and parameters close by that are clear of it, to start another search from
---@field has_no_chart? boolean
---@field pressing? integer[] the inequalities that bind
---@field conflict? integer[] the constraints that could not be met
---@field misfit? nadir.Array a curve less y, from the plain call that checked the answer

---@class nadir.Search
---@field task nadir.Task
---@field session nadir.Session
---@field exact boolean derivatives are automatic or supplied
---@field iterations integer that may still be spent
---@field method string
---@field n integer
---@field has_bounds boolean
local Search = {}
Search.__index = Search

---The statuses with which the budget ends a solve.
M.LIMITS = { max_evaluations = true, max_time = true, stopped = true, interrupted = true }

---Whether a search with a recording is sure to begin with a Hessian, unless it finds residuals.
---@param task nadir.Task
---@return boolean
function M.begins_with_newton(task)
    local is_auto = (task.options.method or "auto") == "auto"
    return is_auto and not task.has_residuals and not task.constraints and task.layout.size <= FEW_VARIABLES
end

---@param task nadir.Task
---@param session nadir.Session
---@param exact boolean
---@return nadir.Search
function M.new(task, session, exact)
    local options = task.options
    local default = options.samples and DEFAULT_EPOCHS or methods[options.method or "auto"].iterations
    return setmetatable({
        task = task,
        session = session,
        exact = exact,
        method = options.method or "auto",
        n = task.layout:dimension(),
        has_bounds = task.layout.lower ~= nil,
        iterations = options.max_iterations or options.epochs or default,
    }, Search)
end

---@return string stop
---@return integer iterations
function Search:run(method, settings, most)
    settings.max_iterations = math.min(most or math.huge, self.iterations)
    local stop, used = self.session:run(self:concrete(method), settings)
    self.iterations = self.iterations - used
    return stop, used
end

function Search:is_named() return self.method ~= "auto" end

---@param method string
---@param stop string why the method stopped
---@param allowance? number of evaluations
---@return nadir.Outcome
function Search:judge(method, stop, allowance)
    local options = self.task.options
    local outcome = self.session:judge {
        stop = stop == "max_iterations" and self.iterations > 0 and "finished" or stop,
        named = self:is_named(),
        fixed_steps = options.learning_rate or options.damping == false or method == "sgd" or method == "adam",
        exact = self.exact,
        is_fit = self.task.kind.is_fit,
        allowance = allowance,
    }
    ---@cast outcome nadir.Outcome
    outcome.method = method
    return outcome
end

function Search:concrete(name)
    if name == "lbfgs" and self.has_bounds then return "lbfgsb" end
    local too_large = self.method == "trust-region" and self.n > 2 * MOST_FOR_NEWTON
    return too_large and not self.session:sparsity(true) and "trust-region-cg" or name
end

---@return nadir.Outcome
function Search:named()
    local options = self.task.options
    local name, rate = options.method, options.learning_rate
    local settings = {
        learning_rate = type(rate) == "number" and rate or nil,
        undamped = options.damping == false,
        memory = options.memory,
        samples = options.samples,
        batch_size = options.samples and (options.batch_size or DEFAULT_BATCH),
        closeness = CLOSENESS,
    }
    local most = methods[name].most_if_dense
    if most and self.n > most and not self.session:sparsity(true) then
        errors.fail(
            '%s: method "%s" takes at most %d parameters, unless the Jacobian is sparse; use "lbfgs"',
            self.task.who,
            name,
            most
        )
    end
    local keeps_state = name == "sgd" or name == "adam" or type(rate) == "function"
    local outcome
    -- A method that stopped early, mistaking slow progress for arrival, goes on with a stricter test.
    for round = 1, MOST_RESTARTS do
        local stop, used = self:run(name, settings)
        outcome = self:judge(name, stop)
        if outcome.status ~= "stalled" or stop ~= "finished" or keeps_state or round > 1 and used == 0 then
            break
        end
        settings.closeness, settings.precise = settings.closeness * STRICTER, round > 1
    end
    return outcome
end

---The evaluations so far, as a share of those that are worth spending.
function Search:effort()
    return select(2, self.session:progress()) / ((self.task.rounding and MOST_MARGINALS or MOST_CALLS) * self.n)
end

function Search:value() return (self.session:progress()) end

---@return integer
function Search:turn_of(method, turn)
    if turn == 1 and self.session:sparsity() then return FIRST_SPARSE_TURN end
    if method == "lbfgs" and self.n > MOST_FOR_BFGS then return self.n > MOST_FOR_RESCUE and 5 * TURN or TURN end
    if method == "trust-region" and self.n > MOST_FOR_NEWTON and not self.session:sparsity() then
        return TURN // 5
    end
    return not self.exact and method:find("^trust") and TURN_OF_DIFFERENCED_HESSIANS or TURN + 10 * self.n
end

---What a Hessian costs in gradients, where it takes long and that is several.
---@return number|nil
function Search:hessian_price()
    if self.session:sparsity() then return nil end
    local hessian = self.session:cost("hessian")
    local price = hessian and hessian > NEGLIGIBLE_NANOSECONDS and hessian / self.session:cost("gradient")
    return price and price > SEVERAL_GRADIENTS and price < math.huge and price or nil
end

---Runs the route's methods in turn, going on from any lower point that the verdict finds.
---@param route { [integer]: string, yields_at_bounds?: boolean }
---@param relative boolean whether steps are measured against the variables' sizes
---@param stops_on_plateaus? boolean
---@return nadir.Outcome
function Search:pursue(route, relative, stops_on_plateaus)
    local outcome, idle, crawls, last = nil, 0, 0, math.huge
    local last_effort = self:effort() + SHARE_OF_A_ROUTE
    for turn = 1, MOST_TURNS do
        local method = route[(turn - 1) % #route + 1]
        local stop
        if self.task.rounding and not self.task.constraints then
            outcome, stop = require "nadir.solve.marginal_search"(self, method, turn > 1 and STRICTER or CLOSENESS)
        else
            stop = self:run(method, {
                relative = relative or method == "bfgs",
                precise = idle > 0,
                closeness = turn > 1 and STRICTER or CLOSENESS,
                hessian_price = turn == 1 and method == "trust-region" and self:hessian_price(),
                scaled = self.exact,
                yields_at_bounds = turn == 1 and route.yields_at_bounds,
            }, self:turn_of(method, turn))
            outcome = self:judge(method, stop)
        end
        crawls = crawls + (stop == "max_iterations" and 1 or 0)
        local value = self:value()
        if M.LIMITS[outcome.status] or outcome.status == "max_iterations" then break end
        if turn > #route and self:effort() > last_effort then break end
        if stops_on_plateaus and outcome.status == "flat" and self:may_start_afresh(outcome) then break end
        if outcome.better and turn < MOST_TURNS and crawls < MOST_CRAWLS then
            self.session:restore(outcome.better)
        elseif outcome.status == "stalled" or outcome.status == "imprecise" then
            idle = value < last and 1 or idle + 1
            if idle > #route or crawls >= MOST_CRAWLS or outcome.cause == "wall" and turn > #route then break end
        else
            break
        end
        last = value
    end
    return outcome
end

---Newton's method wherever a Hessian costs no more than the gradients that it saves.
function Search:likes_hessians()
    if self.n > MOST_FOR_NEWTON then return false end
    local hessian = self.n > FEW_VARIABLES and self.session:cost("hessian")
    if not hessian then return self.task.hessian ~= nil or self.session:cost("value") ~= nil end
    local gradients = GRADIENTS_PER_HESSIAN * self.session:cost("gradient")
    return hessian + 2 * self.n ^ 3 < math.max(gradients, NEGLIGIBLE_NANOSECONDS)
end

function Search:likes_residuals()
    local entries = self.n <= MOST_FOR_NEWTON and self.session:squares() * self.n or 0
    return entries > 0
        and entries <= LARGEST_JACOBIAN
        and (self.task.has_residuals or entries * self.n <= DEAREST_FOUND_JACOBIAN)
end

---The routes for a problem with a sparse Hessian; nil for any other.
---@return string[][]|nil
function Search:sparse_routes()
    local session = self.session
    if not self.exact or self.n <= MOST_FOR_BFGS then return nil end
    local has_squares = session:squares() > 0
    local colours, flops = session:sparsity(true)
    if not colours then return nil end
    local gradients = colours + NANOSECONDS_PER_FLOP * flops / session:cost("value") / GRADIENT_OVER_VALUE
    local routes = { { "trust-region", "lbfgs" }, { "lbfgs", "trust-region" } }
    if gradients > GRADIENTS_PER_SPARSE_STEP then return { routes[2], routes[1] } end
    if has_squares then table.insert(routes, 1, { "levenberg-marquardt", "trust-region", "lbfgs" }) end
    return routes
end

---The methods to take turns, and other routes to try from the start if those fail.
---@return string[][]
function Search:routes()
    local quasi_newton = self.n <= MOST_FOR_BFGS and not self.has_bounds and "bfgs" or "lbfgs"
    local affordable = self.n <= (self.exact and MOST_FOR_RESCUE or MOST_FOR_DIFFERENCED_HESSIANS)
    local newton, squares = affordable and "trust-region" or "trust-region-cg", "levenberg-marquardt"
    if self:likes_residuals() then
        local routes = { { squares, newton, quasi_newton }, { newton, squares }, { quasi_newton, squares } }
        if self.has_bounds and self.n > MOST_FOR_BOUNDS_IN_TURN then
            routes[1] = { squares, quasi_newton, newton, yields_at_bounds = true }
        end
        if self.n <= MOST_FOR_PROJECTION then
            table.insert(routes, 2, { "variable-projection", squares, newton })
        end
        return routes
    end
    local first, second = { newton, quasi_newton }, { quasi_newton, newton }
    return self:likes_hessians() and { first, second } or { second, first }
end

---@param outcome nadir.Outcome
function Search:may_start_afresh(outcome)
    local is_over = outcome.status == "converged" or M.LIMITS[outcome.status] or self.iterations <= 0
    -- A variance of zero is a common answer, and no other route would end elsewhere.
    local has_lost_variance = self.task.rounding and outcome.cause == "rest_holds"
    return not (is_over or has_lost_variance)
        and self:effort() < 1
        and self.n <= (self.exact and MOST_FOR_NEWTON or MOST_FOR_DIFFERENCED_HESSIANS)
        and (self.session:cost("gradient") or 0) < CHEAP_GRADIENT
end

---A verified minimum wins, unless it lies higher with some variables dead, or its ridge is the same level stretch seen
---from a luckier point. Of two failures at one value, the one that rounding hides far less has the better reason.
---@param outcome nadir.Outcome
---@param best nadir.Outcome
---@param gain number of the outcome's value over the best's
---@param noise number
local function replaces(outcome, best, gain, noise)
    if outcome.status ~= "converged" then
        local is_clearer = CLEARER * outcome.noise < best.noise
        return gain > ((best.better or is_clearer) and -noise or noise)
    end
    if outcome.marks.no_effect and gain < -noise then return false end
    return not outcome.marks.ridge
        or math.abs(gain) > noise
        or best.status ~= "no_finite_optimum" and best.status ~= "flat"
end

---@return nadir.Outcome
function Search:auto()
    local session = self.session
    local start, routes = session:save(), self:sparse_routes() or self:routes()
    -- A leap onto a plateau has lost what the start knew, so more careful steps from there come before any way off it.
    local best = self:pursue(routes[1], false, true)
    -- Another route from the start may miss the plateau or the valley that held this one.
    for attempt = 2, 2 * #routes do
        if not self:may_start_afresh(best) then break end
        local saved, value = session:save(), self:value()
        session:restore(start)
        local outcome = self:pursue(routes[(attempt + 1) // 2], attempt % 2 == 0)
        local gain = value - self:value()
        local noise = numbers.same_within(value, math.max(best.noise, outcome.noise))
        if replaces(outcome, best, gain, noise) then
            outcome.lower, best = gain < -noise and value or nil, outcome
        else
            session:restore(saved)
            best = M.LIMITS[outcome.status] and outcome or best
        end
    end
    return best
end

---@return nadir.Outcome
function Search:solve()
    if self.n == 0 then return self:judge("none", "finished") end
    local method = self.method
    if self.task.rounding then self.session:use_gradient(true) end
    if self.task.kind.is_fit or method == "trust-region" or method == "levenberg-marquardt" then
        self.session:need_hessians()
    end
    return self:is_named() and self:named() or self:auto()
end

return M
