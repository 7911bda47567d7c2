---The REPL's variables. A chunk's top-level locals live on: later lines reach the very same variables as globals.
local M = {}

---For each such local, a function that has it as its one upvalue; or, for a constant, only its value.
---@type table<string, function>
local holders = {}

M.environment = setmetatable({}, {
    __index = function(_, name)
        if holders[name] then return holders[name]() end
        return _G[name]
    end,
    __newindex = function(_, name, value)
        if holders[name] and debug.setupvalue(holders[name], 1, value) then return end
        holders[name], _G[name] = nil, value
    end,
})

---@return string[]
function M.names()
    local names = {}
    for _, source in ipairs { holders, _G } do
        for name in pairs(source) do
            if type(name) == "string" then names[#names + 1] = name end
        end
    end
    return names
end

local function keep(readers)
    for name, reader in pairs(readers) do
        -- A name that was local only to an inner block is read as a global here.
        if debug.getupvalue(reader, 1) ~= "_ENV" then holders[name] = reader end
    end
end
rawset(M.environment, "__keep_locals", keep)

---Like load, for statements.
---@param code string
---@param chunk_name string
---@return function|nil chunk
---@return string|nil problem
function M.load(code, chunk_name)
    local chunk, problem = load(code, chunk_name, "t", M.environment)
    local readers = {}
    for declared in (chunk and code or ""):gmatch("%f[%w_]local%s+([%w_%s,<>]+)") do
        for name in declared:gmatch("[%a_][%w_]*") do
            readers[#readers + 1] = load("local " .. name) and ("%s = function() return %s end"):format(name, name)
                or nil
        end
    end
    -- A chunk that ends in `return` can take no more statements, and then stays as it is.
    local keeping = readers[1]
        and load(
            ("%s\n;__keep_locals { %s }"):format(code, table.concat(readers, ", ")),
            chunk_name,
            "t",
            M.environment
        )
    return keeping or chunk, problem
end

return M
