---Completes the names of files inside a string.
local core = require "nadir.core"

local M = {}

---The string that is still open at the end of some code, as it was typed, and its quotation mark.
---@return string|nil typed
---@return string|nil quote
local function open_string(code)
    local at = 1
    while true do
        local first, _, mark = code:find("([\"'%-])", at)
        if not first then return nil end
        if code:sub(first, first + 1) == "--" then
            at = code:find("\n", first, true) or #code + 1
        elseif mark == "-" then
            at = first + 1
        else
            local rest = code:sub(first + 1)
            local last = rest:gsub("\\.", "__"):find(mark, 1, true)
            if not last then return rest, mark end
            at = first + last + 1
        end
    end
end

---A file's name is text: in the string, it must not end it, or move the cursor.
local function escape(path, quote)
    return (
        path:gsub("[\\" .. quote .. "]", "\\%0")
            :gsub("%c", function(byte) return ("\\%03d"):format(byte:byte()) end)
    )
end

---@param word string the part that the matches replace, which may be only the end of the path
---@param before string
---@return string[]|nil matches nil outside a string
function M.complete(word, before)
    local typed, quote = open_string(before .. word)
    if not typed then return nil end
    local read, matches = load("return " .. quote .. typed .. quote, "=path", "t", {}), {}
    local folder, begun = (read and read() or ""):match("^(.-)([^/]*)$")
    for _, name in ipairs(read and core.list_folder(folder == "" and "." or folder) or {}) do
        local fits = name:sub(1, #begun) == begun and (begun ~= "" or not name:find("^%."))
        matches[#matches + 1] = fits and word .. escape(name:sub(#begun + 1), quote) or nil
    end
    return matches
end

return M
