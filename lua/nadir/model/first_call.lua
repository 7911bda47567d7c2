---The likely cause of an error in a function's first call. Slips nearly always show there, so later calls pay nothing.
local spelling = require "nadir.base.spelling"

---@class nadir.FirstCall
---@field task nadir.Task
---@field user function
---@field theta nadir.Array
---@field x? any
local FirstCall = {}

---Whether a curve's model looks as other tools have them: f(x, a, b), or f(p, x).
---@param task nadir.Task
local function has_foreign_signature(task, user)
    local about = task.y and user == task.user and type(user) == "function" and debug.getinfo(user, "u")
    if not about or about.nparams < 2 then return false end
    local first = debug.getlocal(user --[[@as integer]], 1) or ""
    return about.nparams > 2 and task.data == nil or first == "p" or first:find("^par") ~= nil
end

function FirstCall:__close(problem)
    if type(problem) ~= "string" then return end
    local task = self.task
    if has_foreign_signature(task, self.user) then
        error(problem:gsub("^[^\n]*", "%0; a model takes (x, p), with all parameters in p", 1), 0)
    end
    local p = spelling.may_be_the_cause(problem) and task.layout:shape(self.theta)
    if type(p) ~= "table" then return end
    error(
        spelling.explain(problem, spelling.misses(p, function() task:call(self.user, self.theta, self.x, p) end)),
        0
    )
end

---@param task nadir.Task
---@return any ... the function's results
return function(task, user, theta, x)
    local _ <close> = setmetatable({ task = task, user = user, theta = theta, x = x }, FirstCall)
    task.has_run[user] = true
    return task:call(user, theta, x)
end
