---What integrals and bracketed roots share: a function of one variable between limits, for one row or for many.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local new_branches = require "nadir.inner.branches"
local numbers = require "nadir.base.numbers"
local returns = require "nadir.model.returns"

local each, kind, fail = core.elementwise, core.kind, errors.fail

-- Of the points that a solve tried, so many are traced to find the function's branches.
local TRACED_POINTS = 60
local ODD_SHARE = 0.382
-- Rows are independent to this share of their values, which allows for another order of operations.
local SAME_VALUE = 1e-9

---@class nadir.Rows
---@field who string
---@field user function
---@field data? any
---@field a any a number, or with `count` a vector
---@field b any
---@field count? integer
---@field tried any[] the points, where they are kept
---@field has_plain_floors? boolean
---@field branch_points number[] one on each branch that a survey has found
local Rows = {}
Rows.__index = Rows

---@param count integer
function Rows:widen(count)
    local zeros = core.fill(0, 0, count)
    self.count, self.a, self.b = count, self.a + zeros, self.b + zeros
end

---A number, or a vector with an entry for each row.
function Rows:call(x)
    local user = self.user
    local value
    if self.data == nil then
        value = returns.terms(self.who, user, user(x))
    else
        value = returns.terms(self.who, user, user(x, self.data))
    end
    if kind(value) == "number" then return value end
    if kind(value) == "table" and rawlen(value) > 0 then
        value = core.as_array(value, self.who .. ": the function's result")
    end
    if kind(value) ~= "vector" or self.count and #value ~= self.count then
        fail(
            "%s: %s must return %s, but returned %s%s",
            self.who,
            returns.describe(user),
            self.count and ("%d numbers, one for each pair of limits"):format(self.count) or "a number or a vector",
            errors.describe(value),
            returns.hint(value)
        )
    end
    return value
end

---A point between the limits, and at no round share of the way.
function Rows:inside()
    local low, high = each.min(self.a, self.b), each.max(self.a, self.b)
    local point = low + ODD_SHARE * (high - low)
    if numbers.are_finite(point) then return point end
    local beyond = each.min(each.max(ODD_SHARE, low + ODD_SHARE), high - ODD_SHARE)
    return each.where(each.equal(point * 0, 0), point, beyond)
end

---All rows are solved at once, each at its own x, so a function that mixes them would give nonsense.
---@param moves_first 0|1 whether the first half of the rows is moved, or the second
function Rows:check_independence(moves_first)
    local x, half = self:inside(), self.count // 2
    local is_moved =
        core.join({ core.fill(moves_first, 0, half), core.fill(1 - moves_first, 0, self.count - half) }, self.who)
    local first, moved = self:call(x), self:call(each.where(is_moved, (x + each.max(self.a, x - 1)) / 2, x))
    local gaps = each.where(is_moved, 0, each.abs(first - moved))
    local row = core.which(each.less(SAME_VALUE * each.abs(first), gaps))[1]
    if row then
        fail(
            "%s: x has an entry for each row, and entry i of the result may depend only on x[i], but entry %d \z
                depends on others",
            self.who,
            row
        )
    end
end

---Runs a solver of the core on plain values.
---@param solver fun(f: function, a: any, b: any, ...): any, integer, string?, integer, number
function Rows:solve(solver, ...)
    if self.count and self.count > 1 then
        self:check_independence(1)
        self:check_independence(0)
    end
    local tried, is_recording = self.tried, select(2, core.in_solve())
    return solver(function(x)
        tried[#tried + 1] = is_recording and not self.count and x or nil
        return self:call(x)
    end, core.plain(self.a, self.who), core.plain(self.b, self.who), ...)
end

---@return nadir.Branches
function Rows:branches()
    return new_branches(function(x) return self:call(x) end, self.has_plain_floors)
end

---Records the answer.
---@param record fun(answer: any, x: integer, f: any, a: any, b: any, ...): any a function of the core
---@param at any where to trace first
function Rows:record(record, answer, at, ...)
    local x, branches = core.argument(self.count or 1), self:branches()
    if branches:trace(x, at) then
        for _, point in ipairs(self.branch_points) do
            branches:trace(x, point)
        end
        local tried = {}
        for _, point in ipairs(self.tried) do
            tried[#tried + 1] = point == point and point or nil
        end
        table.sort(tried)
        for k = 0, #tried > 0 and TRACED_POINTS or -1 do
            branches:trace(x, tried[1 + k * (#tried - 1) // TRACED_POINTS])
        end
    end
    answer = record(answer, x, (branches:merge()), self.a, self.b, ...)
    if branches.count > 0 then core.insist(answer) end
    return answer
end

---" in row 3", where there are rows.
---@param row integer
function Rows:place(row) return self.count and (" in row %d"):format(row) or "" end

---The plain limits of a row.
---@param row integer
---@return number, number
function Rows:limits(row)
    if not self.count then return core.peek(self.a), core.peek(self.b) end
    return core.peek(self.a[row]), core.peek(self.b[row])
end

local function check_limit(who, limit)
    if kind(limit) == "number" then return limit end
    local is_list = kind(limit) == "vector" or kind(limit) == "table" and (rawlen(limit) > 0 or not next(limit))
    limit = is_list and core.as_array(limit, who .. ": a limit") or limit
    if kind(limit) ~= "vector" then
        fail("%s: a limit must be a number, a list or a vector, not %s", who, errors.describe(limit))
    end
    return limit
end

---@param who string
---@param data? any
---@return nadir.Rows
return function(who, f, a, b, data)
    errors.check(who, "the first argument", f, errors.rules.call)
    a, b = check_limit(who, a), check_limit(who, b)
    local self =
        setmetatable({ who = who, user = f, data = data, a = a, b = b, tried = {}, branch_points = {} }, Rows)
    local first, second = kind(a) == "vector" and #a, kind(b) == "vector" and #b
    if first and second and first ~= second then
        fail("%s: there are %d lower limits, but %d upper ones", who, first, second)
    end
    if first or second then
        self:widen(first or second --[[@as integer]])
    end
    return self
end
