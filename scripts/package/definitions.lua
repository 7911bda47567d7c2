-- Turns the reference manual, on standard input, into LuaLS definitions of the public functions.
-- A section's first block holds its signatures, and the paragraph after that describes them.
print([[
---@meta nadir

---@class nadir.Library
---@field version string
---@field logpdf table<string, function>
---@field logcdf table<string, function>
---@field logsf table<string, function>
---@field icdf table<string, function>
---@field isf table<string, function>
local nd = { testing = {} }

---@class nadir.Answer
---@field converged boolean
---@field status string
---@field message string
---@field findings { code: string, severity: string, message: string, parameters: string[] }[]
---@field names string[]
---@field [string] any
local result = {}
]])

local function declare(signature, description)
    local name, parameters, gives = signature:match("^([%w_.:]+)%((.-)%)(.*)")
    print((("---" .. description):gsub("\n", "\n---")))
    for parameter in parameters:gmatch("[%w_]+") do
        print(("---@param %s? any"):format(parameter))
    end
    print(gives == "!" and "---@return nadir.Answer" or "---@return any ...")
    print(("function %s(%s) end\n"):format(name:gsub("^fit:", "result:"), parameters))
end

for signatures, description in (io.read("a") .. "\n"):gmatch("\n### [^\n]*\n\n```\n(.-)```\n\n(.-)\n\n") do
    for signature in signatures:gsub(" %-> result", "!"):gmatch("[%w_.:]+%b()!?") do
        if not signature:find("NAME") then declare(signature, description) end
    end
end
print("return nd")
