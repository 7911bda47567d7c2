---The names of the columns of a matrix that is made from others.
local M = {}

---@type table<string[], string[][]>
local sources_of = setmetatable({}, { __mode = "k" })

---Whether a name only gives the position of a column that has none.
---@return boolean
function M.is_placeholder(name) return type(name) == "string" and name:find("^x%[%d+%]$") ~= nil end

---@param pieces nadir.Array[] side by side
---@return string[]|nil names unless no piece has any
function M.joined(pieces)
    local names, sources = {}, {}
    for _, piece in ipairs(pieces) do
        if type(piece.names) == "table" and #piece.names == piece.columns then
            sources[#sources + 1] = piece.names
        end
    end
    if not sources[1] then return nil end
    for _, piece in ipairs(pieces) do
        local own = type(piece.names) == "table" and #piece.names == piece.columns and piece.names or {}
        for j = 1, piece.columns do
            names[#names + 1] = not M.is_placeholder(own[j]) and own[j] or ("x[%d]"):format(#names + 1)
        end
    end
    sources_of[names] = sources
    return names
end

---@param names string[]
---@return string[]
function M.copy(names)
    local copy = table.move(names, 1, #names, 1, {})
    sources_of[copy] = sources_of[names] or { names }
    return copy
end

---The lists that this one was made from.
---@param names string[]
---@return string[][]
function M.sources(names) return sources_of[names] or {} end

return M
