---Which solves share their recordings: those of a compiled function, and those of one job, such as a bootstrap.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local M = {}

-- A job that makes a new function for each fit keeps the recordings of only so many.
local MOST_FUNCTIONS = 8

---@type table<function, { f: function, store: nadir.Store }>
local compiled = setmetatable({}, { __mode = "k" })

---@param f function
---@return function
function M.compile(f)
    errors.check("nd.compile", "the argument", f, errors.rules.call)
    if compiled[f] then return f end
    -- Snapshots and fingerprints follow a function that is an upvalue, but take a table there for a cache.
    local function stand_in(...) return f(...) end
    compiled[stand_in] = { f = f, store = core.store() }
    return stand_in
end

---The function that the user wrote, and its store if it was compiled.
---@param f function
---@return function
---@return nadir.Store|nil
function M.unwrap(f)
    local known = compiled[f]
    return known and known.f or f, known and known.store
end

---@type { f: function, store: nadir.Store }[]|nil the functions of the job in progress, latest last
local shared

local function end_sharing()
    for _, known in ipairs(shared or {}) do
        known.store:close()
    end
    shared = nil
end

---Until the value is closed, every function that is solved counts as compiled.
---@return table|nil
function M.share()
    if shared then return nil end
    shared = {}
    return setmetatable({}, { __close = end_sharing })
end

---Two closures of the same code are one function if their upvalues are the same.
local function is_same(f, g)
    if f == g then return true end
    local about, other = debug.getinfo(f, "Su"), debug.getinfo(g, "Su")
    if about.what == "C" or other.what == "C" or about.nups ~= other.nups then return false end
    for k = 1, about.nups do
        if not rawequal(select(2, debug.getupvalue(f, k)), select(2, debug.getupvalue(g, k))) then return false end
    end
    return string.dump(f, true) == string.dump(g, true)
end

---A function's store within the job in progress, if there is one. A solve inside a model has none, since its function
---changes with the model's parameters.
---@param f function
---@return nadir.Store|nil
function M.shared_store(f)
    if not shared or core.in_solve() then return nil end
    local at = #shared
    while at > 0 and not is_same(f, shared[at].f) do
        at = at - 1
    end
    if at == 0 and #shared == MOST_FUNCTIONS then table.remove(shared, 1).store:close() end
    local known = at > 0 and table.remove(shared, at) or { f = f, store = core.store() }
    shared[#shared + 1] = known
    return known.store
end

return M
