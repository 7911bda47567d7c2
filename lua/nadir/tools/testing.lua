---Assertions for LuaUnit suites. Tolerances are relative, and a failure names the worst entry.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local results = require "nadir.result"
local text = require "nadir.base.text"

local rules = errors.rules

local M = {}

local BASELINE_VERSION = 1
-- A baseline must notice a move of a hundredth of a standard error, so it allows half of that,
local SHARE_OF_AN_ERROR = 0.005
-- but always the last few bits of the estimate.
local ROUNDING = 2 ^ -50

---Set by `nadir test --update`.
M.updating = false

---Fails as LuaUnit's own assertions do, at the test's line.
local function fail(message, ...)
    local luaunit = package.loaded.luaunit
    errors.fail((luaunit and luaunit.FAILURE_PREFIX or "") .. message:format(...))
end

local function is_container(value)
    local kind = core.kind(value)
    return kind == "table" or kind == "vector" or kind == "matrix"
end

local function path_to(path, key)
    return type(key) == "string" and (path == "" and key or path .. "." .. key)
        or ("%s[%s]"):format(path, tostring(key))
end

---How many times its allowance an entry is off by. An expected 0 allows the tolerance itself.
---@param se? number of the expected value, which can only narrow the allowance
local function excess(got, want, limits, se)
    if got == want or got ~= got and want ~= want then return 0 end
    if type(got) ~= "number" or type(want) ~= "number" then return math.huge end
    local size = want == 0 and not limits.absolute and 1 or math.abs(want)
    local allowance = math.max(limits.tolerance * size, limits.absolute or 0)
    if type(se) == "number" and se > 0 then
        allowance = math.min(allowance, math.max(SHARE_OF_AN_ERROR * se, ROUNDING * math.abs(want)))
    end
    local ratio = math.abs(got - want) / allowance
    return ratio == ratio and ratio or math.huge
end

local function entry(container, key)
    if type(container) == "table" then return rawget(container, key) end
    return container[key]
end

local function length(container) return type(container) == "table" and rawlen(container) or #container end

---The errors of one entry of an expected value. A fit has those of its `x` beside it.
local function errors_of_entry(want, key, se, limits)
    if is_container(se) then return entry(se, key) end
    return limits.heeds_errors and key == "x" and entry(want, "se") or nil
end

---Whether this is the first meeting of two containers. A table may hold itself, or another many times over.
local function meet(tally, got, want)
    local partners = tally.met[got] or {}
    local is_first = not partners[want]
    tally.met[got], partners[want] = partners, true
    return is_first
end

local function compare(got, want, path, limits, tally, se)
    if is_container(got) and is_container(want) then
        if type(got) == "table" and type(want) == "table" and not (meet(tally, got, want) or is_container(se)) then
            return
        end
        if length(got) ~= length(want) then
            fail(
                "%s has %d entries, but %d were expected",
                path ~= "" and path or "the value",
                length(got),
                length(want)
            )
        end
        local keys = {}
        for _, side in ipairs { want, got } do
            for key in pairs(side) do
                keys[key] = true
            end
        end
        for key in pairs(keys) do
            compare(
                entry(got, key),
                entry(want, key),
                path_to(path, key),
                limits,
                tally,
                errors_of_entry(want, key, se, limits)
            )
        end
        return
    end
    local ratio = excess(got, want, limits, se)
    tally.count, tally.wrong = tally.count + 1, tally.wrong + (ratio > 1 and 1 or 0)
    if ratio > tally.ratio or ratio == tally.ratio and path < (tally.path or "") then
        tally.ratio, tally.path, tally.got, tally.want, tally.se = ratio, path, got, want, se
    end
end

local LIMITS = {
    tolerance = { "a number, 0 or more", function(value) return type(value) == "number" and value >= 0 end },
    absolute = rules.positive,
}

local function describe_gap(tally, limits)
    if type(tally.got) ~= "number" or type(tally.want) ~= "number" then return "" end
    local gap = math.abs(tally.got - tally.want)
    if excess(tally.got, tally.want, limits) <= 1 then
        return (" (off by %s standard errors, against a tolerance of %s)"):format(
            text.number(gap / tally.se, 2),
            text.number(SHARE_OF_AN_ERROR)
        )
    end
    return (" (off by %s, against a tolerance of %s)"):format(
        text.number(gap / (tally.want == 0 and 1 or math.abs(tally.want)), 2),
        text.number(limits.tolerance)
    )
end

---@param heeds_errors? boolean unless a tolerance is given, a fit's `x` is also held to its standard errors
local function require_close(who, got, want, options, context, heeds_errors)
    local given =
        errors.check_options(who, type(options) == "number" and { tolerance = options } or options, LIMITS)
    local limits = { tolerance = given.tolerance or 1e-6, absolute = given.absolute }
    limits.heeds_errors = heeds_errors and not next(given)
    local tally = { count = 0, wrong = 0, ratio = 0, met = {} }
    compare(got, want, "", limits, tally)
    if tally.wrong == 0 then return end
    local resolution = type(tally.se) == "number" and SHARE_OF_AN_ERROR * tally.se or nil
    local function shown(value)
        return type(value) == "number" and text.estimate(value, resolution, 12) or errors.describe(value)
    end
    fail(
        "%s%s is %s, but %s was expected%s%s",
        context,
        tally.path ~= "" and tally.path or "the value",
        shown(tally.got),
        shown(tally.want),
        describe_gap(tally, limits),
        tally.wrong > 1 and ("; that is the worst of %d wrong entries in %d"):format(tally.wrong, tally.count) or ""
    )
end

---Numbers, lists, arrays or named tables, entry by entry. NaN matches NaN.
---@param options? number|{ tolerance?: number, absolute?: number } relative 1e-6 by default
function M.assert_close(actual, expected, options)
    if expected == nil then errors.fail("assert_close: the expected value is nil") end
    require_close("assert_close", actual, expected, options, "")
end

---@param result nadir.Result
---@param expected? any its x
---@param options? number|table as for assert_close
function M.assert_converged(result, expected, options)
    if not results.is_result(result) then fail("expected a result, but got %s", errors.describe(result)) end
    if not result.converged then fail("not converged (%s): %s", result.status, result.message) end
    if expected ~= nil then require_close("assert_converged", result.x, expected, options, "x: ") end
end

---@param f function
---@param gradient function
function M.assert_gradient(f, gradient, x)
    local check = require("nadir.model.check").check_gradient(f, gradient, x)
    if not check.ok then fail("%s", tostring(check)) end
end

---@param result nadir.Result
---@param options? table as for result:crosscheck
function M.assert_agrees_with_gsl(result, options)
    if not results.is_result(result) then fail("expected a result, but got %s", errors.describe(result)) end
    local check = result:crosscheck(options)
    if not check.agrees then fail("%s", tostring(check)) end
end

---The test file that has used each baseline.
local users = {}

---What a baseline holds of a result: its answer, and not the route to it.
local function essence(value)
    if not results.is_result(value) then return value end
    return { status = value.status, x = value.x, value = value.value, se = value.se, nobs = value.nobs }
end

---Compares with baselines/NAME.json beside the test file, which only `nadir test --update` writes.
---@param name string
---@param value any a result, or numbers in any shape
---@param options? number|table as for assert_close
function M.assert_baseline(name, value, options)
    if type(name) ~= "string" or not name:find("^[%w_][%w_. -]*$") then
        errors.fail(
            "assert_baseline: a name has letters, digits, spaces and _ . - only, not %s",
            errors.describe(name)
        )
    end
    local files = require "nadir.base.files"
    local json = require "nadir.result.json"
    local folder = (select(2, core.where()):match("^@(.*/)") or "") .. "baselines"
    local path = ("%s/%s.json"):format(folder, name)
    local user = select(2, core.where())
    if (users[path] or user) ~= user then
        fail("the baseline %s already belongs to %s", path, users[path]:sub(2))
    end
    users[path] = user
    if M.updating then
        io.stderr:write("writing ", path, results.is_result(value) and (" (%s)"):format(value.status) or "", "\n")
        core.make_folder(folder)
        return files.write(
            "assert_baseline",
            path,
            json.to_json { format = "nadir baseline", version = BASELINE_VERSION, value = essence(value) } .. "\n"
        )
    end
    local exists <close> = io.open(path, "rb")
    if not exists then fail("there is no baseline %s; write it with `nadir test --update`", path) end
    local read, stored = pcall(json.from_json, files.read("assert_baseline", path))
    if not read or type(stored) ~= "table" or stored.version ~= BASELINE_VERSION then
        fail("%s is not a baseline of format version %d%s", path, BASELINE_VERSION, read and "" or ": " .. stored)
    end
    -- At an exact fit the value is only rounding, so it is held against the value at the start.
    if
        results.is_result(value)
        and type(value.value) == "number"
        and type(stored.value.value) == "number"
        and math.max(math.abs(value.value), math.abs(stored.value.value))
            <= 1e-14 * math.abs(value.history[1].value)
    then
        stored.value.value = value.value
    end
    require_close("assert_baseline", essence(value), stored.value, options, ("baseline %s: "):format(name), true)
end

return M
