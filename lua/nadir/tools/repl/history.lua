---The entries that Up recalls, and their file. It has a line for each line typed; one that continues an entry begins
---with a tab, which no entry does.
local core = require "nadir.core"
local terminal = require "nadir.terminal"

local M = {}

-- The file is cut back to this many entries once it has twice as many.
local KEPT = 5000

local function find_path()
    local path = os.getenv("NADIR_HISTORY") or os.getenv("HOME") and os.getenv("HOME") .. "/.nadir_history"
    return path ~= "" and path or nil
end

local function as_lines(entry) return entry:gsub("\n", "\n\t") .. "\n" end

local function read_entries(path)
    local file <close> = io.open(path, "rb")
    local entries = {}
    for line in (file and file:read("a") or ""):gmatch("[^\n]+") do
        if line:find("^\t") and entries[1] then
            entries[#entries] = entries[#entries] .. "\n" .. line:sub(2)
        else
            entries[#entries + 1] = line
        end
    end
    return entries
end

local function recall(path)
    local entries, kept = read_entries(path), {}
    local is_long = #entries > 2 * KEPT
    for k = is_long and #entries - KEPT + 1 or 1, #entries do
        terminal.remember(entries[k])
        kept[#kept + 1] = is_long and as_lines(entries[k]) or nil
    end
    if is_long then core.replace_file(path, table.concat(kept)) end
end

---Loads the entries of earlier runs. A file that cannot be read or written is passed over.
---@return fun(entry: string) remember
function M.open()
    local path = find_path()
    if path then recall(path) end
    return function(entry)
        entry = entry:gsub("^%s+", "")
        if entry == "" then return end
        terminal.remember(entry)
        if path then terminal.append(path, as_lines(entry)) end
    end
end

return M
