---Derivatives at a point: automatic where the function can be recorded, and otherwise by differences.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local kinds = require "nadir.model.kinds"
local parameters = require "nadir.model.parameters"
local returns = require "nadir.model.returns"
local reuse = require "nadir.model.reuse"
local tasks = require "nadir.model.task"

local M = {}

-- With this many parameters for each value, recording a function once for each value costs less than a column for each.
local WIDE = 200
-- Up to this many parameters, a model takes differences where an exact derivative is not finite.
local MOST_DIFFERENCED = 1000

local OPTIONS = { differentiation = errors.one_of("automatic", "finite-difference"), data = errors.rules.any }

local function new_task(who, task_kind, f, x, options)
    return tasks.new(who, task_kind, f, x, errors.check_options(who, options, OPTIONS))
end

---∂variables/∂parameters: the left inverse of the session's stretch, which is 0 across each simplex.
---@param stretch nadir.Array
---@param layout nadir.Layout
---@return nadir.Array
function M.left_inverse(stretch, layout)
    local size, is_diagonal, square = layout.size, true, { stretch }
    local positions = core.fill(1, 1, size)
    for _, leaf in ipairs(layout.leaves) do
        is_diagonal = is_diagonal and not parameters.is_joint(leaf.domain)
        if leaf.domain == "simplex" then
            square[#square + 1] = array.less(leaf.offset, positions)
                * array.less_equal(positions, leaf.offset + leaf.count)
        end
    end
    if is_diagonal then return array.diag(1 / array.diag(stretch)) end
    local inverse = core.solve(core.slice(core.join(square, "a stretch"), 0, size, size), array.identity(size))
    return inverse[core.fill(1, 1, stretch.columns)]
end

---@param session nadir.Session
---@param layout nadir.Layout
---@return nadir.Array|nil
local function variables_by_parameters(session, layout)
    local stretch = session:stretch()
    return stretch and M.left_inverse(stretch, layout)
end

---@param session nadir.Session
local function raise_if_interrupted(session)
    if session:status() == "interrupted" then errors.fail("interrupted") end
end

---@param f function
---@param options? table
---@return any gradient in the shape of x
function M.gradient(f, x, options)
    local task = new_task("nd.gradient", kinds.minimize, f, x, options)
    local session <close> = task:open()
    task:begin(session, 1)
    session:gradient()
    raise_if_interrupted(session)
    return task.layout:shape_gradient((select(3, session:state())))
end

---@param f function
---@param options? table
---@return any hessian a matrix in the order of the parameters' names; a number if x is one
function M.hessian(f, x, options)
    local task = new_task("nd.hessian", kinds.minimize, f, x, options)
    local session <close> = task:open()
    task:begin(session, 2)
    local back, hessian = variables_by_parameters(session, task.layout), session:hessian()
    raise_if_interrupted(session)
    hessian = back and core.cross(back, core.dot(hessian, back)) or hessian
    return task.layout.root.kind == "number" and hessian[1][1] or hessian
end

---The Hessian times `direction`, which like the answer has the shape of x. The matrix is never formed.
---@param f function
---@param options? table
function M.hessian_product(f, x, direction, options)
    local task = new_task("nd.hessian_product", kinds.minimize, f, x, options)
    local layout = task.layout
    local v = layout:flatten(direction, "nd.hessian_product: the direction")
    layout.blocks, layout.lower, layout.upper = { "free", layout.size }, layout:box_around(layout.start)
    local session <close> = task:open()
    task:begin(session, 2)
    local product = session:product(v)
    raise_if_interrupted(session)
    return layout:shape_gradient(product)
end

---A Jacobian from a gradient for each row; nothing unless every row can be recorded.
---@param task nadir.Task
---@param rows integer
---@return nadir.Array|nil
local function jacobian_by_rows(task, f, theta, rows)
    local gradients = {}
    for i = 1, rows do
        local session <close> =
            task:open { f = function(at) return f(at)[i] end, residuals = false, at = theta, plain = true }
        session:value()
        if not session:record(1) or session:gradient() then return nil end
        raise_if_interrupted(session)
        gradients[i] = select(3, session:state())
    end
    return array.transpose(core.slice(core.join(gradients, "a Jacobian"), 0, task.layout.size, rows))
end

---Nothing where the Jacobian is dense, or has an entry that differences may make finite.
---@param session nadir.Session
local function sparse_jacobian(session)
    local jacobian = session:sparse_jacobian()
    if not jacobian or jacobian.columns > MOST_DIFFERENCED then return jacobian end
    local _, _, entries = core.sparse_triples(jacobian)
    return array.sum(array.isfinite(entries)) == #entries and jacobian or nil
end

---A vector function of a task's flat parameters, with its value and Jacobian.
---@param task nadir.Task
---@param f fun(theta: nadir.Array): nadir.Array
---@param theta? nadir.Array
---@param may_be_sparse? boolean the caller can use a sparse Jacobian
---@return nadir.Linearised
function M.linearise(task, f, theta, may_be_sparse)
    local session <close> =
        task:open { f = f, residuals = true, at = theta, plain = true, shares = f == task.terms }
    local _, rows = session:value()
    local recorded = task.options.differentiation ~= "finite-difference" and session:record(1)
    local is_wide = recorded and rows > 0 and task.layout.size > WIDE * rows
    local jacobian = is_wide and jacobian_by_rows(task, f, theta, rows) ---@type any
    if recorded and may_be_sparse and not jacobian then jacobian = sparse_jacobian(session) end
    local back, differenced, value = nil, false, jacobian and session:residuals(session:variables())
    if not jacobian then
        back, jacobian, differenced, value = variables_by_parameters(session, task.layout), session:jacobian()
    end
    raise_if_interrupted(session)
    return {
        f = f,
        layout = task.layout,
        theta = theta or task.layout.start,
        value = value,
        jacobian = back and core.dot(jacobian, back) or jacobian,
        differenced = differenced,
    }
end

---@param who string
---@param f function
---@param options? table
---@param may_be_sparse? boolean
---@return nadir.Linearised
---@return boolean is_number whether f gives a single number
function M.linearise_at(who, f, x, options, may_be_sparse)
    errors.check(who, "the function", f, errors.rules.call)
    local is_number
    local user, store = reuse.unwrap(f)
    local task = new_task(who, kinds.least_squares, function(...)
        local value = returns.list(who, user, user(...))
        is_number = core.kind(value) == "number"
        return value
    end, x, options)
    task.store = store or false
    local linearised = M.linearise(task, task.f, nil, may_be_sparse)
    return linearised, is_number
end

---@param f function giving a list or array
---@param options? table
---@return nadir.Array jacobian a row for each value, and a column for each parameter
function M.jacobian(f, x, options) return M.linearise_at("nd.jacobian", f, x, options).jacobian end

return M
