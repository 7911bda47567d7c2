---Errors that name their cause and the user's line.
local core = require "nadir.core"
local text = require "nadir.base.text"

local M = {}

---Raises at the nearest line of the user's code.
---@param message string a format, if there are further arguments
---@return any never but typed so that `value or fail(...)` checks
function M.fail(message, ...) return core.fail(select("#", ...) > 0 and message:format(...) or message) end

---@type { reason: string? }?
local listener

---For a calculation that has no answer. That raises; but to a solver it is NaN, which only means a shorter step, and
---the reason is kept in case the solver cannot start.
---@param message string a format
function M.fail_outside_fits(message, ...)
    if not core.in_solve() then M.fail(message, ...) end
    if listener then listener.reason = listener.reason or message:format(...) end
    core.blame(message:format(...))
end

---The reason that a call first gives to `fail_outside_fits`, if it gives any. Its errors are passed over.
---@param f function
---@return string|nil
function M.first_failure(f, ...)
    local outer, own = listener, {}
    listener = own
    pcall(f, ...)
    listener = outer
    return own.reason
end

---One line on stderr, at the user's line.
---@param message string
function M.warn(message)
    io.stdout:flush()
    io.stderr:write(text.printable(core.where() .. "warning: " .. message), "\n")
end

---An error with its traceback, less the frames of nadir itself, unless that is where it arose.
---@param message string
---@return string
function M.users_traceback(message)
    if message:find("^nadir/") then return message end
    return (
        message:gsub("\n\t([^\n]*)", function(frame)
            local is_ours = frame:find("^nadir/") or frame:find("^%[C%]") or frame:find("^%(%.%.%.tail")
            return is_ours and "" or nil
        end)
    )
end

---A value as a message should mention it.
---@return string
function M.describe(value)
    local kind = core.kind(value)
    if kind == "string" then return ('"%s"'):format(#value > 40 and value:sub(1, 40) .. "..." or value) end
    if kind == "vector" then return ("a vector of %d"):format(#value) end
    if kind == "matrix" then return ("a %d by %d matrix"):format(value.rows, value.columns) end
    if kind == "table" then return rawlen(value) > 0 and ("a list of %d"):format(rawlen(value)) or "a table" end
    if kind == "function" or kind == "userdata" or kind == "thread" then return "a " .. kind end
    return value ~= value and "NaN" or tostring(value)
end

local function edit_distance(a, b)
    local row = {}
    for j = 0, #b do
        row[j] = j
    end
    for i = 1, #a do
        local diagonal = row[0]
        row[0] = i
        for j = 1, #b do
            local change = diagonal + (a:byte(i) == b:byte(j) and 0 or 1)
            diagonal, row[j] = row[j], math.min(row[j] + 1, row[j - 1] + 1, change)
        end
    end
    return row[#b]
end

---@param set table
---@return any[]
function M.sorted_keys(set)
    local keys = {}
    for key in pairs(set) do
        keys[#keys + 1] = key
    end
    table.sort(keys)
    return keys
end

-- What R and Python call some options.
local ELSEWHERE = {
    sep = "delimiter",
    dec = "decimal",
    na = "missing",
    na_values = "missing",
    maxit = "max_iterations",
    maxiter = "max_iterations",
    jac = "gradient",
    gr = "gradient",
}

---The end of a message about an unknown name: the near ones, or else the choices.
---@param name any
---@param known string[]
---@return string
function M.suggest(name, known)
    local wanted, near = tostring(name):lower():sub(1, 60), {}
    for _, candidate in ipairs(known) do
        if candidate == ELSEWHERE[wanted] then return ("; did you mean `%s`?"):format(candidate) end
        local lower = candidate:lower():sub(1, 60)
        local contained = #wanted > 2 and lower:find(wanted, 1, true)
        if #near < 5 and (contained or edit_distance(wanted, lower) <= math.min(2, (#wanted + 1) // 2)) then
            near[#near + 1] = candidate
        end
    end
    if #near > 0 then return ("; did you mean `%s`?"):format(table.concat(near, "` or `")) end
    return ("; the choices are %s%s"):format(
        table.concat(known, ", ", 1, math.min(#known, 30)),
        #known > 30 and ", ..." or ""
    )
end

---@class nadir.Rule
---@field [1] string what the value must be
---@field [2] fun(value: any): any
---@field is_list? boolean a table must have no gap or stray entry

local function is_whole(value, least)
    return type(value) == "number" and value >= least and value < 2 ^ 53 and value % 1 == 0
end

---@type table<string, nadir.Rule>
M.rules = {
    flag = { "true or false", function(value) return type(value) == "boolean" end },
    text = { "a string", function(value) return type(value) == "string" end },
    call = { "a function", function(value) return type(value) == "function" end },
    table = { "a table", function(value) return type(value) == "table" end },
    count = { "a whole number, 0 or more", function(value) return is_whole(value, 0) end },
    size = { "a whole number, 1 or more", function(value) return is_whole(value, 1) end },
    positive = { "a positive number", function(value) return type(value) == "number" and value > 0 end },
    share = {
        "a number between 0 and 1",
        function(value) return type(value) == "number" and value > 0 and value < 1 end,
    },
    list = {
        "a list or array",
        function(value) return type(value) == "table" or core.kind(value) == "vector" end,
        is_list = true,
    },
    any = { "anything", function() return true end },
}

---A rule that allows these strings.
---@return nadir.Rule
function M.one_of(...)
    local allowed = {}
    for _, choice in ipairs { ... } do
        allowed[choice] = true
    end
    return { ('"%s"'):format(table.concat({ ... }, '" or "')), function(value) return allowed[value] end }
end

---@param who string the public function
---@param what string the argument
---@param rule nadir.Rule
---@return any value
function M.check(who, what, value, rule)
    if not rule[2](value) then M.fail("%s: %s must be %s, not %s", who, what, rule[1], M.describe(value)) end
    if rule.is_list and type(value) == "table" then core.check_list(value, ("%s: %s"):format(who, what)) end
    return value
end

---Checks a table of options, which may be nil, against a rule for each name.
---@param who string
---@param rules table<string, nadir.Rule>
---@return table options
function M.check_options(who, options, rules)
    if options == nil then return {} end
    for name, value in pairs(M.check(who, "the options", options, M.rules.table)) do
        local rule = rules[name]
        if not rule then
            M.fail("%s: unknown option `%s`%s", who, tostring(name), M.suggest(name, M.sorted_keys(rules)))
        end
        if rule.is_list or not rule[2](value) then M.check(who, ("option `%s`"):format(name), value, rule) end
    end
    return options
end

return M
