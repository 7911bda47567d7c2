---A task is the user's problem as functions of one flat vector, always to be minimised. Sessions run it in C.
local accuracy = require "nadir.model.accuracy"
local call_first = require "nadir.model.first_call"
local constraints = require "nadir.model.constraints"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local estimates = require "nadir.model.estimates"
local new_layout = require "nadir.model.layout"
local new_loss = require "nadir.model.losses"
local parameters = require "nadir.model.parameters"
local returns = require "nadir.model.returns"
local reuse = require "nadir.model.reuse"

local in_solve, kind, vector_length = core.in_solve, core.kind, core.vector_length

---@class nadir.Task
---@field who string the public function
---@field kind nadir.Kind
---@field user function
---@field has_run table<function, true> those of the user's functions that have been called
---@field layout nadir.Layout
---@field options table
---@field sign 1|-1 the user's value over the minimised one
---@field has_residuals boolean `f` gives a vector
---@field f fun(theta: nadir.Array): any
---@field terms? fun(theta: nadir.Array): any of a fit, one per observation and without weights, if it has them
---@field gradient? fun(theta: nadir.Array): nadir.Array
---@field hessian? fun(theta: nadir.Array): nadir.Array
---@field jacobian? fun(theta: nadir.Array): nadir.Array
---@field rounding? fun(theta: nadir.Array): number, boolean a bound on that of `f`, and whether it covers all of it
---@field store? nadir.Store|false of a compiled function; false where no recording may be shared
---@field data? any
---@field x? any of a curve
---@field y? nadir.Array
---@field misfit? nadir.Array the curve less y, in the latest call
---@field weights? nadir.Array
---@field factors? nadir.Array their square roots, for residuals
---@field has_zero_weights? boolean
---@field sigma? nadir.Array
---@field sigma_x? nadir.Array
---@field whitener? nadir.Array makes the residuals over `sigma` independent
---@field loss? nadir.Loss
---@field orthogonal? nadir.Orthogonal with `sigma_x`
---@field stack? nadir.Stack the shape of the observations, where that is known
---@field misfit_at? fun(theta: nadir.Array): nadir.Array the residuals in the data's units
---@field standardised? fun(theta: nadir.Array): nadir.Array and in units of their errors, before any loss
---@field terms_jacobian? fun(theta: nadir.Array): nadir.Array `jacobian` without the weights
---@field count? integer of the terms
---@field rows? integer[] the minibatch
---@field curve? nadir.Curve
---@field linear? { X: nadir.Array, y: nadir.Array, design?: nadir.Array }
---@field session? nadir.Session of the solve in progress, whose budget pays for every call
---@field no_constraints? nadir.Constraints in their place, where `subject_to` gave none at the start
---@field guest? nadir.Session that of its constraints
---@field bracket? number[]
---@field marginal? nadir.Marginal where the start has random effects; `f` is then its value
---@field constraints? nadir.Constraints unless there are none
local Task = {}
Task.__index = Task

---@class nadir.Curve
---@field model fun(x: any, p: any): any with the data, if there are any
---@field x any
---@field y nadir.Array stacked
---@field stack nadir.Stack

local M = {}

-- The list of all rows then takes 4 GB.
local MOST_SAMPLES = 250000000
-- Two calls at one point may differ by this share, as when `pairs` adds terms in another order.
local REPEATABLE = 1e-12

local PER_OBSERVATION, NONE = { "weights", "sigma", "sigma_x" }, {}

---Raises about what a function returned, at the line where that function begins.
---@return any never
function Task:fail_result(user, expected, value)
    local hint = returns.hint(value)
    return errors.fail(
        "%s: %s must return %s, but returned %s%s",
        self.who,
        returns.describe(user),
        expected,
        errors.describe(value),
        hint
    )
end

---@param x? any in place of a curve's own
---@param p? any the parameters, where they are in shape already
function Task:call(user, theta, x, p)
    if not in_solve() then return core.as_in_solve(Task.call, self, user, theta, x) end
    if not self.has_run[user] then return call_first(self, user, theta, x) end
    local data = self.data
    p = p or self.layout:shape(theta)
    if data == nil then
        if self.y then return user(x or self.x, p) end
        if self.rows then return user(p, self.rows) end
        return user(p)
    end
    if self.y then return user(x or self.x, p, data) end
    if self.rows then return user(p, self.rows, data) end
    return user(p, data)
end

---From now on, the integrals and ODEs in the task's functions have tolerances that are smaller by this factor.
---@param factor number
function Task:tighten(factor)
    self.store = false
    if self.marginal then
        self.marginal.joint:tighten(factor)
        self.marginal:close()
    end
    function self.call(task, ...) return accuracy.within(factor, Task.call, task, ...) end
end

---@return nadir.Array
function Task:as_vector(value, user)
    if vector_length(value) > 0 then return value end
    local its_kind = kind(value)
    if its_kind == "number" then return core.as_array({ value }, self.who) end
    if its_kind == "table" then
        local list, what = returns.from_one(value), self.who .. ": the function's result"
        local first = kind(rawget(list, 1))
        if first == "number" then return core.as_array(list, what) end
        if first == "vector" or first == "table" then return core.join(list, what) end
        if math.type((next(list))) then core.check_list(list, what) end
    end
    if
        its_kind == "matrix"
        and (self.kind.takes_matrix or value.columns == 1)
        and value.rows * value.columns > 0
    then
        return core.slice(value, 0, value.rows * value.columns)
    end
    return self:fail_result(user or self.user, self.kind.expected_terms, value)
end

function Task:check_count(count)
    for _, name in ipairs((self.weights or self.sigma) and PER_OBSERVATION or NONE) do
        if self[name] and #self[name] ~= count then
            errors.fail("%s: there are %d `%s` for %d observations", self.who, #self[name], name, count)
        end
    end
    if not self.rows or #self.rows == self.options.samples then self.count = count end
end

---A supplied matrix, as rows or as an array. Rows may have the start's shape.
function Task:as_matrix(value, rows, user, what)
    local columns, its_kind = self.layout.size, kind(value)
    if its_kind == "table" and type(value[1]) == "table" and rawlen(value[1]) == 0 then
        local flat_rows = {}
        for i, row in ipairs(value) do
            flat_rows[i] = self.layout:flatten_gradient(row, ("%s: row %d of the %s"):format(self.who, i, what))
        end
        value = flat_rows
    end
    local usable = its_kind == "number"
        or its_kind == "vector"
        or its_kind == "matrix"
        or its_kind == "table" and rawlen(value) > 0
    local matrix = usable
        and core.as_array(its_kind == "number" and { value } or value, ("%s: the %s"):format(self.who, what))
    if matrix and kind(matrix) == "vector" and math.min(rows, columns) == 1 and #matrix == rows * columns then
        return core.slice(matrix, 0, rows, columns)
    end
    if not matrix or matrix.rows ~= rows or matrix.columns ~= columns then
        self:fail_result(user, ("a %s of %d rows and %d columns"):format(what, rows, columns), matrix or value)
    end
    return matrix
end

---@param theta nadir.Array
---@return nadir.Array
function Task:differenced_gradient(theta)
    local session <close> = self:metered():open { at = theta, plain = true }
    session:gradient()
    return (select(3, session:state()))
end

local function supply_derivatives(self)
    local gradient, hessian = self.options.gradient, self.options.hessian
    local what = self.who .. ": the gradient"
    self.gradient = gradient
        and function(theta)
            local flat = self.layout:flatten_gradient(self:call(gradient, theta), what)
            return self.sign > 0 and flat or -flat
        end
    self.hessian = hessian
        and function(theta)
            return self:as_matrix(self:call(hessian, theta), self.layout.size, hessian, "Hessian") * self.sign
        end
    if hessian and not gradient then self.gradient = function(theta) return self:differenced_gradient(theta) end end
end

local function add_constraints(self, user)
    local without_x = self.y and function(_, ...) return user(...) end or user
    local found = constraints.new(
        self.who,
        user,
        function(theta) return self:call(without_x, theta) end,
        self.layout.start
    )
    self[found.count > 0 and "constraints" or "no_constraints"] = found
end

---Lets a session take its recordings from a store, and leave them there.
---@param settings table for core.session
---@param store nadir.Store
---@param data table those of the task's fields that are to be inputs
function Task:share(settings, store, data)
    local f = settings.f or self.f
    settings.store, settings.data = store, data
    settings.shape = self.who
        .. (f == self.f and " " or " terms ")
        .. (self.has_zero_weights and "0 " or "")
        .. (self.options.samples or "")
        .. (self.loss and ("%s %a "):format(self.loss.name, self.loss.scale) or "")
        .. (self.curve and not self.stack.is_plain and self.stack.signature or "")
        .. self.layout:signature()
    function settings.with_copy(theta, copy)
        local function exchange()
            for name, value in pairs(copy) do
                self[name], copy[name] = value, self[name]
            end
        end
        exchange()
        local _ <close> = setmetatable({}, { __close = exchange })
        return f(theta)
    end
end

---@param settings? table for core.session; `plain` leaves out the supplied derivatives, `shares` says that its
---own `f` is the task's terms, and `twins` is the store to use for want of another
---@return nadir.Session
function Task:open(settings)
    settings = settings or {}
    local layout = self.layout
    local may_share = self.store ~= false and not settings.store and (not settings.f or settings.shares)
    local store = may_share and (self.store or reuse.shared_store(self.user))
    if store then
        self:share(settings, store, {
            data = self.data,
            x = self.x,
            y = self.y,
            weights = self.weights,
            factors = self.factors,
            sigma = self.sigma,
            whitener = self.whitener,
        })
    end
    settings.store = settings.store or settings.twins
    if not settings.f then
        settings.f, settings.residuals, settings.rounding = self.f, self.has_residuals, self.rounding
    end
    settings.start, settings.blocks = settings.start or layout.start, layout.blocks
    settings.lower, settings.upper, settings.seed = layout.lower, layout.upper, self.options.seed
    settings.tolerance = settings.tolerance or self.options.tolerance
    if not settings.plain then
        settings.gradient, settings.hessian, settings.jacobian = self.gradient, self.hessian, self.jacobian
    end
    return core.session(settings)
end

---The task as a solve's own checks must use it: each call counts as an evaluation, and is NaN beyond the budget.
---@return nadir.Task
function Task:metered()
    local session = self.session
    if not session then return self end
    local function f(theta)
        if session:spend() then return self.f(theta) end
        return self.has_residuals and core.fill(0 / 0, 0, self.count) or 0 / 0
    end
    return setmetatable({ f = f, session = false, store = false }, { __index = self })
end

---What `f` gives, as the one number that is minimised.
---@param theta nadir.Array
---@return number
function Task:minimised(theta) return self.sign * self.kind.value_of(self.f(theta)) end

---@return boolean
function Task:is_supplied() return (self.gradient or self.jacobian) ~= nil end

---@return boolean
function Task:may_record()
    return not (self:is_supplied() or self.orthogonal) and self.options.differentiation ~= "finite-difference"
end

---Whether the derivatives that it supplies are the user's, and not those of a model under `sigma_x`.
---@return boolean
function Task:has_users_derivatives()
    return self:is_supplied() and not self.marginal and (not self.orthogonal or self.options.jacobian ~= nil)
end

---Evaluates the start, and sets up its derivatives.
---@param session nadir.Session
---@param order? integer of the derivatives that the user will see, which are then checked too
---@return boolean finite
---@return boolean replaying
function Task:begin(session, order)
    local value = session:value()
    if value - value ~= 0 then return false, false end
    if self:may_record() and session:record(order) then return true, true end
    local again = session:value()
    if math.abs(again - value) > REPEATABLE * math.abs(value) or again ~= again then
        errors.fail(
            '%s: two calls at one point gave %.15g and %.15g; is a variable, such as a sum, missing its `local`? \z
                If the function draws random numbers, give it a fixed seed (nd.rng(1) inside it), or use \z
                method = "sgd" with `samples`',
            self.who,
            self.sign * value,
            self.sign * again
        )
    end
    return true, false
end

---Evaluates a newly opened session, and records the function where that is allowed.
function Task:prime(session)
    session:value()
    if self:may_record() then session:record() end
end

---The sum of the weights, or the number of terms; nil where the function gives a total.
---@return number|nil
function Task:observations()
    local total = self.weights and core.sum(self.weights)
    return total and (math.tointeger(total) or total) or self.count
end

---@param i integer
---@return string
function Task:label(i) return self.layout:name(i, self.options.labels) end

---Frequency weights or standard deviations, as a plain vector.
---@param who string
---@param name "weights"|"sigma"|"sigma_x"
---@return nadir.Array|nil values nil where every x is exact
local function per_observation(who, name, values)
    values = parameters.entries(who, values)
    local least = name ~= "sigma" and core.elementwise.less_equal(0, values) or core.elementwise.less(0, values)
    local bad = core.which(1 - least * core.elementwise.less(values, math.huge))
    if #bad > 0 then
        errors.fail(
            "%s: `%s` must be finite and %s, but row %d is %s",
            who,
            name,
            name ~= "sigma" and "not negative" or "positive",
            bad[1],
            errors.describe(values[bad[1]])
        )
    end
    if core.sum(values) > 0 then return values end
    if name == "weights" then errors.fail("%s: `weights` are all zero", who) end
    return nil
end

---@param who string
---@param task_kind nadir.Kind
---@param options table already checked
---@param curve? nadir.Curve
---@return nadir.Task
function M.new(who, task_kind, given, start, options, curve)
    local user, store = reuse.unwrap(errors.check(who, "the first argument", given, errors.rules.call))
    local self = setmetatable({
        who = who,
        kind = task_kind,
        user = user,
        has_run = {},
        store = store,
        options = options,
        data = options.data,
        curve = curve,
        x = curve and curve.x,
        y = curve and curve.y,
        layout = new_layout(who, task_kind.is_likelihood and estimates.as_start(start) or start),
        sign = task_kind.sign,
        has_residuals = task_kind.has_residuals,
        weights = options.weights and per_observation(who, "weights", options.weights),
        sigma = options.sigma and per_observation(who, "sigma", options.sigma),
    }, Task)
    self.stack, self.loss = curve and curve.stack or options.stack, new_loss(options.loss, options.loss_scale)
    self.whitener = options.correlation and options.correlation.whitener
    self.sigma_x = options.sigma_x and per_observation(who, "sigma_x", options.sigma_x)
    if self.sigma_x then self.store = false end
    self.has_zero_weights = self.weights and #core.which(self.weights) < #self.weights
    if options.labels and not self.layout.effects then self.layout:check_labels(who, options.labels) end
    if options.samples then
        if options.samples > MOST_SAMPLES then
            errors.fail("%s: `samples` is %d, beyond the limit of %d", who, options.samples, MOST_SAMPLES)
        end
        self.rows = {}
        for i = 1, options.samples do
            self.rows[i] = i
        end
    end
    if self.layout.effects then
        local joint_options = { data = options.data, labels = options.labels }
        require "nadir.model.marginal"(
            self,
            function(joint_start) return M.new(who, task_kind, user, joint_start, joint_options) end
        )
    elseif options.quadrature then
        errors.fail("%s: `quadrature` needs random effects; mark them in the start with nd.random", who)
    else
        self.f = task_kind.objective(self)
        supply_derivatives(self)
    end
    if options.subject_to then add_constraints(self, (reuse.unwrap(options.subject_to))) end
    return self
end

return M
