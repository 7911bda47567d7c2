---Hashes of values and all that they reach, which are the same in every process and on every run of a script.
---A function counts by its instructions, and by the upvalues, globals and modules that they name.
local core = require "nadir.core"
local data = require "nadir.data"
local errors = require "nadir.base.errors"
local library = require "nadir.parallel.library"
local random = require "nadir.array.random"
local read_code = require "nadir.parallel.bytecode"
local results = require "nadir.result"

local M = {}

---@class nadir.Fingerprinter
---@field names table<any, string> of the libraries and their functions
---@field catalogues table<table, string> the names of nadir's tables of functions, such as nd.logpdf
---@field hashes table<any, string|integer> a depth, while a value is still being read
---@field depth integer
---@field script? string its path, if `arg` was reached; a script may move and stay the same
---@field deferred any[]
---@field has_cycle boolean or a part was deferred
---@field is_partial boolean something was reached that cannot be read, such as a pipe or a coroutine
---@field aliases { holder: table|function, key: any, value: function }[] where named functions are held
local Fingerprinter = {}
Fingerprinter.__index = Fingerprinter

-- Well within what Lua's stack holds.
local DEEPEST = 1000
-- A result gains these when they are first read.
local LAZY_FIELDS = { names = true, history = true }
-- Code that these load may read any global.
local LOADERS = { load = true, loadfile = true, dofile = true, require = true }
local BASIC =
    "assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs pcall print rawequal \z
    rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall"

---@param bytes string
---@return string
function M.hex(bytes) return ("%016x"):format(core.hash(bytes)) end

local is_users = library.is_users

local function library_names()
    local names, catalogues = { [package] = "package", [package.loaded] = "modules" }, {}
    names[io.stdin], names[io.stdout], names[io.stderr] = "stdin", "stdout", "stderr"
    local function add(name, value)
        if type(value) == "function" and not is_users(value) and name < (names[value] or "~") then
            names[value] = name
        end
    end
    local function add_all(prefix, module)
        for key, value in next, module do
            add(prefix .. "." .. tostring(key), value)
            if module == package.loaded.nadir and type(value) == "table" then
                catalogues[value] = prefix .. key
                add_all(prefix .. key, value)
            end
        end
    end
    for name in BASIC:gmatch("%S+") do
        add(name, rawget(_G, name))
    end
    for name, module in pairs(package.loaded) do
        if library.is_nadir_module(name) then names[module] = name end
    end
    for _, name in ipairs { "nadir", table.unpack(library.STANDARD) } do
        add_all(name, package.loaded[name] or {})
    end
    return names, catalogues
end

---The value that a table or function holds under `key`.
function Fingerprinter:held(holder, key, value)
    if type(value) == "function" and self.names[value] then
        self.aliases[#self.aliases + 1] = { holder = holder, key = key, value = value }
    end
    return self:of(value)
end

---Entries go in the order of their keys' fingerprints, since that of `next` differs between processes.
function Fingerprinter:add_entries(parts, value, skipped)
    local length, others = 0, {}
    while rawget(value, length + 1) ~= nil do
        length = length + 1
        parts[#parts + 1] = self:held(value, length, rawget(value, length))
    end
    for key in next, value do
        if not (math.type(key) == "integer" and key >= 1 and key <= length or skipped and skipped[key]) then
            others[#others + 1] = { self:of(key), key }
        end
    end
    table.sort(others, function(a, b) return a[1] < b[1] end)
    for _, other in ipairs(others) do
        parts[#parts + 1] = other[1] .. "=" .. self:held(value, other[2], rawget(value, other[2]))
    end
end

function Fingerprinter:add_table(parts, value)
    if random.is_rng(value) then
        parts[2] = random.state_of(value)
    elseif rawequal(value, rawget(_G, "arg")) then
        self.script, parts[2] = value[0], self:of { table.unpack(value) }
    elseif self.catalogues[value] then
        -- Another version of nadir may have more functions, so only what the user has put in counts.
        local ours = {}
        for key, entry in next, value do
            ours[key] = self.names[entry] == self.catalogues[value] .. "." .. tostring(key)
        end
        parts[2] = self.catalogues[value]
        self:add_entries(parts, value, ours)
    elseif results.is_result(value) then
        self:add_entries(parts, value, LAZY_FIELDS)
        parts[#parts + 1] = self:of((results.origin(value).task or {}).f)
    else
        self:add_entries(parts, value)
        parts[#parts + 1] = self:of(data.is_data(value) and data.extras(value) or debug.getmetatable(value))
    end
end

---Of a table from which code only reads some named fields, the others do not count.
---@param fields table<string, true>|false
function Fingerprinter:add_upvalue(parts, f, k, fields)
    local name, value = debug.getupvalue(f, k)
    local is_whole = not fields or next(fields) and (type(value) ~= "table" or debug.getmetatable(value))
    for field in pairs(name == "_ENV" and fields or {}) do
        is_whole = is_whole or LOADERS[field]
    end
    if is_whole then
        parts[#parts + 1] = self:held(f, k, value)
        return
    end
    for _, field in ipairs(errors.sorted_keys(fields or {})) do
        parts[#parts + 1] = self:held(value, field, value[field])
    end
end

function Fingerprinter:add_users_function(parts, f)
    local code = read_code(f)
    parts[2] = code.text
    for k, fields in ipairs(code.fields) do
        self:add_upvalue(parts, f, k, fields)
    end
    for _, text in ipairs(code.strings) do
        if text ~= "_G" and not library.is_nadir_module(text) then
            parts[#parts + 1] = package.loaded[text] and self:of(package.loaded[text])
        end
    end
end

---A function of nadir's without a public name counts by its code and by what it wraps. Its tables are caches.
function Fingerprinter:add_nadirs_function(parts, f)
    parts[2] = read_code(f).text
    for k = 1, debug.getinfo(f, "u").nups do
        local _, value = debug.getupvalue(f, k)
        local kind = core.kind(value)
        local is_internal = kind == "table" and not results.is_result(value)
            or kind == "userdata"
            or kind == "function"
                and not (self.names[value] or is_users(value) or library.is_nadir_function(value))
        parts[#parts + 1] = not is_internal and self:of(value) or nil
    end
end

---A file that is being read counts by the time of its last change. One that is only written decides no answer.
function Fingerprinter:add_file(parts, file)
    local source = core.source_of(file)
    local changed = source and select(2, core.file_stamp(source))
    if changed then
        parts[2], parts[3] = self:of(changed), file:seek()
    elseif source ~= false then
        self.is_partial = true
    end
end

function Fingerprinter:add_parts(parts, value, kind)
    if kind == "table" then
        self:add_table(parts, value)
    elseif kind == "vector" or kind == "matrix" then
        parts[2], parts[3], parts[4] = M.hex(core.bytes(value)), value.rows, self:of(value.names)
    elseif kind == "sparse" then
        parts[2] = self:of { value.rows, value.columns, core.sparse_triples(value) }
    elseif kind == "function" and is_users(value) then
        self:add_users_function(parts, value)
    elseif kind == "function" and library.is_nadir_function(value) then
        self:add_nadirs_function(parts, value)
    elseif io.type(value) then
        self:add_file(parts, value)
    else
        self.is_partial = true
    end
end

---@return string
function Fingerprinter:of(value)
    local kind = core.kind(value)
    if kind == "string" then return "s" .. #value .. ":" .. value end
    if kind == "number" then return ("%q"):format(core.peek(value)) end
    if kind == "boolean" or kind == "nil" then return tostring(value) end
    local known = self.names[value] or self.hashes[value]
    if math.type(known) then
        self.has_cycle = true
        return "up " .. self.depth - known
    end
    -- One value reached twice differs from two equal ones.
    if known then return "again " .. known end
    if self.depth == DEEPEST then
        self.has_cycle, self.deferred[#self.deferred + 1] = true, value
        return "later"
    end
    local parts = { kind }
    self.hashes[value], self.depth = self.depth, self.depth + 1
    self:add_parts(parts, value, kind)
    local hash = M.hex(table.concat(parts, "\0"))
    self.hashes[value], self.depth = hash, self.depth - 1
    return hash
end

---The same for a whole value, of which the deepest parts are read afterwards.
---@return string
function Fingerprinter:of_root(value)
    self.has_cycle, self.deferred = false, { value }
    local hashes = { self:of(value) }
    while self.deferred[#hashes + 1] do
        hashes[#hashes + 1] = self:of(self.deferred[#hashes + 1])
    end
    return table.concat(hashes, " ")
end

---@class nadir.Fingerprint
---@field keys string[] for each task, a hash of all that decides its answer within the process
---@field is_partial boolean
---@field script? string
---@field aliases { holder: table|function, key: any, value: function }[]

---@param job nadir.Job
---@return nadir.Fingerprint
function M.of_job(job)
    local self = setmetatable({ hashes = {}, depth = 0, aliases = {} }, Fingerprinter)
    self.names, self.catalogues = library_names()
    -- Methods that a script adds to strings are reached without a name.
    local common, keys = M.hex(self:of_root { job.who, job.seed, job.shared or job.run, string }), {}
    for index = 1, job.count do
        keys[index] = M.hex(common .. index .. " " .. self:of_root(job.item and job.item(index)))
        -- A hash from inside a cycle leaves out the rest of the cycle, and a later item may reach it.
        if self.has_cycle then common = keys[index] end
    end
    return { keys = keys, is_partial = self.is_partial or false, script = self.script, aliases = self.aliases }
end

return M
