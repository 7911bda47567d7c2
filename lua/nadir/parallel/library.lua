---Tells the code and modules of nadir and of Lua from the user's.
local M = {}

local SOURCE_PREFIX = debug.getinfo(1, "S").source:gsub("parallel/library%.lua$", "")

M.STANDARD = { "coroutine", "debug", "io", "math", "os", "package", "string", "table", "utf8" }

---@param name any a key of package.loaded
---@return boolean
function M.is_nadir_module(name) return name == "nadir" or type(name) == "string" and name:sub(1, 6) == "nadir." end

---@param f function
---@return boolean
function M.is_nadir_function(f) return debug.getinfo(f, "S").source:sub(1, #SOURCE_PREFIX) == SOURCE_PREFIX end

---@param f function
---@return boolean
function M.is_users(f) return debug.getinfo(f, "S").what ~= "C" and not M.is_nadir_function(f) end

return M
