---Seeded random numbers. A draw takes the count first, as in R; without one it gives a single number.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local matrices = require "nadir.array.matrices"
local multinomial = require "nadir.array.multinomial"
local mvnormal = require "nadir.array.mvnormal"
local recipes = require "nadir.array.draws"

local M = {}

---@class nadir.Rng
---@field generator any
---@field [string] function a draw for each recipe
local Rng = {}
Rng.__index = Rng

---The script, or a parallel task in it. A task that draws from a generator made outside it gets a branch of that
---generator, which depends on the task and on how many jobs the generator has lived through.
---@class nadir.Scope
---@field jobs integer begun so far, here and in the scopes around
---@field outer? nadir.Scope
---@field seed? integer
---@field index? integer
---@field streams? integer handed out to generators and jobs that have no seed
---@field branches? table<nadir.Rng, any>
---@field owner? fun(rng: nadir.Rng): integer?
local scope = { jobs = 0 }

---@type table<nadir.Rng, { scope: nadir.Scope, jobs: integer }>
local origins = setmetatable({}, { __mode = "k" })

local function mix(...) return core.hash(string.pack(("j"):rep(select("#", ...)), ...)) end

---@param task nadir.Scope
---@param rng nadir.Rng
local function generator_in(task, rng)
    local origin = origins[rng]
    if origin.scope == task or not task.outer then return rng.generator end
    if not task.branches[rng] then
        local stem = generator_in(task.outer, rng)
        task.branches[rng] = task.owner and task.owner(rng) == task.index and stem:copy()
            or core.generator(mix(stem:state(), task.outer.jobs - origin.jobs, task.seed, task.index))
    end
    return task.branches[rng]
end

---Counts a job that has ended, so that the next one's branches are new.
function M.count_job() scope.jobs = scope.jobs + 1 end

---@param seed integer
---@param index integer
---@param owner? fun(rng: nadir.Rng): integer? the task that draws from a generator as it stands, without a branch
function M.enter_task(seed, index, owner)
    scope =
        { jobs = scope.jobs, outer = scope, seed = seed, index = index, streams = 0, branches = {}, owner = owner }
    math.randomseed(seed, index)
end

function M.leave_task() scope = assert(scope.outer) end

---@return boolean
function M.in_task() return scope.outer ~= nil end

---The seed of a job: the given one; by default 0, or in a task a new one each time.
---@param given? number
---@return integer
function M.job_seed(given)
    if given or not scope.outer then return math.tointeger(given or 0) or 0 end
    scope.streams = scope.streams + 1
    return mix(scope.seed, scope.index, -scope.streams)
end

---@return boolean
function M.is_rng(value) return origins[value] ~= nil end

---All that decides a generator's branches.
---@param rng nadir.Rng
---@return integer
function M.state_of(rng) return mix(generator_in(scope, rng):state(), scope.jobs - origins[rng].jobs) end

local WHOLE = { "a whole number", function(value) return type(value) == "number" and math.tointeger(value) end }

---@param seed? integer by default 0, or in a task a new stream of that task's own
---@param stream? integer each stream of a seed is independent of the others
---@return nadir.Rng
function M.rng(seed, stream)
    errors.check("nd.rng", "the seed", seed == nil and 0 or seed, WHOLE)
    errors.check("nd.rng", "the stream", stream == nil and 0 or stream, WHOLE)
    if not seed and scope.outer and stream then
        seed = mix(scope.seed, scope.index)
    elseif not seed and scope.outer then
        seed, stream = scope.streams == 0 and scope.seed or mix(scope.seed, scope.index, scope.streams), scope.index
        scope.streams = scope.streams + 1
    end
    local rng = setmetatable({ generator = core.generator(seed or 0, stream) }, Rng)
    origins[rng] = { scope = scope, jobs = scope.jobs }
    return rng
end

local function generator_of(rng, name)
    if not M.is_rng(rng) then errors.fail("call it with a colon, as in rng:%s(10)", name) end
    return generator_in(scope, rng)
end

---A number, or a vector with an entry for each draw.
local function as_parameter(who, name, value, count)
    local kind = core.kind(value)
    if kind == "number" then return value end
    if kind ~= "table" and kind ~= "vector" and kind ~= "matrix" then
        errors.fail("%s: `%s` must be a number, list or array, not %s", who, name, errors.describe(value))
    end
    local given = core.as_array(value, who)
    local entries = given.rows * given.columns
    if entries ~= count and entries ~= 1 then
        errors.fail("%s: `%s` is %s, but the number of draws is %d", who, name, errors.describe(given), count)
    end
    if entries == count and given.columns == 1 then return given end
    return entries == count and core.slice(given, 0, count) or core.slice(given, 0, 1)[1]
end

---What is wrong with the parameters' values, if anything.
---@param recipe nadir.Draw
local function find_fault(recipe, values)
    for k, parameter in ipairs(recipe) do
        local value, domain = values[k], parameter.domain
        local least, most = value, value
        if core.kind(value) ~= "number" then
            least, most = array.min(value), array.max(value)
        end
        if not domain[2](least, most) or domain.is_whole and not (array.max(value % 1) <= 0) then
            local culprit = not domain[2](least, least) and least or not domain[2](most, most) and most or value
            return ("`%s` must be %s, so %s is impossible"):format(
                parameter.name,
                domain[1],
                errors.describe(culprit)
            )
        end
    end
    if recipe.is_interval and array.min(core.elementwise.sub(values[2], values[1])) < 0 then
        return "`low` is above `high`, which is impossible"
    end
end

for name, recipe in pairs(recipes) do
    local who = "rng:" .. name
    Rng[name] = function(self, count, ...)
        local generator, values = generator_of(self, name), { further.dropped(...) }
        local size = count == nil and 1 or errors.check(who, "the number of draws", count, errors.rules.count)
        if name == "integer" and values[2] == nil then
            values[1], values[2] = 1, values[1]
        end
        if #values > #recipe then
            errors.fail("%s takes the number of draws and at most %d more arguments", who, #recipe)
        end
        for k, parameter in ipairs(recipe) do
            values[k] = as_parameter(who, parameter.name, values[k] == nil and parameter.default or values[k], size)
        end
        if size == 0 then return array.zeros(0) end
        local fault = find_fault(recipe, values)
        -- In a fit, NaN makes the search step back.
        if fault and not core.in_solve() then errors.fail("%s: %s", who, fault) end
        local draws = fault and core.fill(0 / 0, 0, size)
            or recipe.make(function(kind, a, b) return generator:draw(kind, size, a, b) end, table.unpack(values))
        return count and draws or draws[1]
    end
end

---A row for each draw, or without a count one vector.
---@param count? integer
---@return nadir.Array
function Rng:mvnormal(count, mean, covariance)
    local who, generator = "rng:mvnormal", generator_of(self, "mvnormal")
    local rows = count == nil and 1 or errors.check(who, "the number of draws", count, errors.rules.count)
    covariance = mvnormal.as_covariance(who, covariance)
    local size, fault = covariance.rows, not core.in_solve() and matrices.why_no_covariance(covariance)
    if fault then errors.fail("%s: the covariance %s", who, fault) end
    mean = mvnormal.as_mean(who, mean, size, rows)
    local standard = core.slice(generator:draw("normal", size * rows), 0, size, rows)
    local draws = core.transpose(core.dot(core.cholesky(covariance), standard)) + mean
    return count and draws or core.slice(draws, 0, size)
end

---A row of counts for each draw, or without a count one vector.
---@param count? integer
---@return nadir.Array
function Rng:multinomial(count, size, prob)
    local who, generator = "rng:multinomial", generator_of(self, "multinomial")
    local rows = count == nil and 1 or errors.check(who, "the number of draws", count, errors.rules.count)
    size, prob = as_parameter(who, "size", size, rows), multinomial.as_chances(who, prob, rows)
    local fault = rows > 0 and (find_fault(recipes.binomial, { size, 0 }) or multinomial.why_no_chances(prob))
    if fault and not core.in_solve() then errors.fail("%s: %s", who, fault) end
    local function binomial(left, share) return generator:draw("binomial", rows, left, share) end
    local draws = fault and core.fill(0 / 0, 0, rows, prob.columns) or multinomial.draw(binomial, size, prob)
    return count and draws or core.slice(draws, 0, prob.columns)
end

---The numbers 1 to `count` in a random order.
---@param count integer
---@return nadir.Array
function Rng:permutation(count)
    local generator = generator_of(self, "permutation")
    errors.check("rng:permutation", "the count", count, errors.rules.count)
    local order, draws = core.fill(1, 1, count), generator:draw("uniform", count)
    for i = count, 2, -1 do
        local j = draws[i] * i // 1 + 1
        order[i], order[j] = order[j], order[i]
    end
    return order
end

return M
