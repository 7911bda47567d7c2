---The verdict on the chart along the constraints that bind, and the search from chart to chart where it finds fault.
local array = require "nadir.array"
local numbers = require "nadir.base.numbers"
local random = require "nadir.array.random"
local strategy = require "nadir.solve.strategy"

local M = {}

local METHOD = "interior-point"
-- Charts in a row, beyond one for each inequality; and the times that one wall may be held anew, which ends a cycle.
local SPARE_CHARTS, MOST_CHARTS, MOST_HOLDS = 10, 200, 3
-- No method gets along a wall, so this many steps first show whether one is in the way.
local STEPS_TO_A_WALL = 40
local PROBES_OF_A_CONSTANT = 4

---The statuses that no other start or chart would change.
M.FINAL = { converged = true, diverged = true, no_finite_optimum = true, max_iterations = true }

---An outcome without the verdict's evidence.
---@param status string
---@param conflict? integer[]
---@param bounds? integer[]
---@return nadir.Outcome
function M.outcome_of(status, conflict, bounds)
    return {
        status = status,
        method = METHOD,
        marks = { bound = bounds },
        rank = 0,
        noise = 0,
        accuracy = 0 / 0,
        conflict = conflict,
    }
end

---The search with every other constraint as a wall.
---@param search nadir.Search
---@param noise number
---@return nadir.Outcome outcome
---@return integer|boolean|nil next a wall to hold, or true for a new chart at the point that was reached
local function search_within_walls(search, noise)
    local session, before = search.session, search:value()
    local function has_gained() return not (before - search:value() <= numbers.same_within(before, noise)) end
    session:raise_walls()
    if search.n > 0 then search:run(search:routes()[1][1], {}, STEPS_TO_A_WALL) end
    local outcome = not (session:obstacle() and has_gained()) and search:solve()
    if not outcome or outcome.status == "not_finite" then outcome = M.outcome_of("stalled") end
    if session:status() ~= "running" then return outcome end
    local fault = session:fault()
    if fault then return M.outcome_of("stalled"), fault end
    local wall = session:obstacle()
    -- Beside a wall the verdict sees only a part of what is feasible, which may be a sliver.
    if outcome.status == "converged" and wall then return M.outcome_of("stalled"), wall end
    if outcome.status == "converged" then return outcome, has_gained() end
    return outcome, wall or has_gained() and not M.FINAL[outcome.status]
end

---@param task nadir.Task
local function is_constant(task, value)
    local session <close> = task:metered():open { plain = true }
    local z, rng = session:variables(), random.rng(0)
    for spread = 0, PROBES_OF_A_CONSTANT do
        session:move(session:parameters(z + spread * array.max(array.abs(z), 1) * rng:normal(#z)))
        if session:value() ~= value then return false end
    end
    return true
end

---The point is first judged as if only the chart's own constraints existed, which can only make that harder.
---@param whole nadir.Search
---@return nadir.Outcome outcome
---@return integer|boolean|nil next
local function explore(whole, n, has_bounds, only_judges)
    local task, session = whole.task, whole.session
    local search = strategy.new(task, session, whole.exact and task.guest:cost("value") ~= nil)
    search.method, search.n, search.has_bounds, search.iterations = "auto", n, has_bounds, whole.iterations
    local start = session:save()
    local outcome, next = search:judge(METHOD, "finished"), nil
    -- Where the objective is constant, to meet the constraints was the whole task.
    if outcome.status == "flat" and is_constant(task, search:value()) then outcome.status = "converged" end
    if outcome.status ~= "converged" or session:fault() then
        session:restore(start)
        if only_judges then return M.outcome_of("stalled") end
        outcome, next = search_within_walls(search, outcome.noise)
    end
    whole.iterations = search.iterations
    outcome.method, outcome.cause = METHOD, outcome.cause ~= "rest_holds" and outcome.cause or nil
    return outcome, next
end

---Where the value is infinitely steep at a constraint, its slopes along that are all rounding.
---@param session nadir.Session
---@param outcome nadir.Outcome
local function doubt_noise(session, outcome)
    local multipliers, _, is_at_edge = session:multipliers()
    if outcome.status == "converged" and is_at_edge and array.sum(0 * multipliers) ~= 0 then
        outcome.status, outcome.cause = "stalled", "steep"
    end
    return outcome
end

---The verdict on one chart, which leaves the point where it was unless that is a minimum.
---@param whole nadir.Search
---@param most_variables integer
---@return nadir.Outcome|nil
function M.confirm(whole, most_variables)
    local session = whole.session
    local n, has_bounds = session:open_chart(most_variables)
    if not n then return nil end
    local outcome = not session:fault() and explore(whole, n, has_bounds, true) or M.outcome_of("stalled")
    session:leave_chart(outcome.status == "converged")
    return doubt_noise(session, outcome).status == "converged" and outcome or nil
end

---Goes from chart to chart until the verdict is in.
---@param whole nadir.Search which counts the iterations
---@param most_variables integer
---@return nadir.Outcome|false|nil outcome false where no chart is feasible, and nil where one would be too large
function M.follow(whole, most_variables)
    local session, constraints = whole.session, whole.task.constraints
    ---@cast constraints nadir.Constraints
    local holds, outcome = {}, false ---@type integer[], any
    for _ = 1, math.min(SPARE_CHARTS + constraints.count - array.sum(constraints.equalities), MOST_CHARTS) do
        local n, has_bounds = session:open_chart(most_variables)
        if n == nil and not outcome then return nil end
        if not n then break end
        local next = session:fault() ---@type any
        local is_usable = not next and math.abs(whole:value()) < math.huge
        if is_usable then
            outcome, next = explore(whole, n, has_bounds)
        end
        session:leave_chart(is_usable)
        if not next then
            if is_usable then return doubt_noise(session, outcome) end
            break
        elseif next ~= true then
            holds[next] = (holds[next] or 0) + 1
            if holds[next] > MOST_HOLDS then break end
            session:hold(next)
        end
    end
    return outcome and (outcome.status == "converged" and M.outcome_of("stalled") or outcome)
end

return M
