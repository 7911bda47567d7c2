---What a task takes from outside the process, so that a checkpoint can tell whether its answer still stands.
---Inputs are a table from "file PATH" to a hash of its contents, and from "variable NAME" to its value; false is for
---one that is absent. `version` is nadir's, `script` is arg[0] where the task can reach that, and `unseen` is set
---where it also depends on something that cannot be followed.
local core = require "nadir.core"
local files = require "nadir.base.files"
local fingerprint = require "nadir.parallel.fingerprint"
local library = require "nadir.parallel.library"

local M = {}

local BLOCK_BYTES, SIGINT = 1 << 20, 2
local NEVER_THE_SAME = "changing"

---@class nadir.Inputs
---@field noted table<string, any> of the running task
---@field paths table<string, "read"|"named"|"written"|"rewritten"> the last is for one that was read first
---@field stamps table<string, string|false> when each path was first met
---@field began number
---@field ran_command boolean
---@field job_print nadir.Fingerprint
---@field hashes table<string, string> by a file's stamp
---@field replaced { holder: table|function, key: any, value: function }[]
---@field open function the io.open that is not watched
---@field getenv function likewise
---@field outer? nadir.Inputs those of the task that this job is part of
local Inputs = {}
Inputs.__index = Inputs

---@return string|false
function Inputs:hash_file(path)
    local stamp = core.file_stamp(path)
    if not stamp then return false end
    if not self.hashes[stamp] then
        local file <close> = self.open(path, "rb")
        local hash = file and "" or "unreadable"
        while file and file:read(0) do
            hash = fingerprint.hex(hash .. (file:read(BLOCK_BYTES) or ""))
        end
        self.hashes[stamp] = hash
    end
    return self.hashes[stamp]
end

function Inputs:begin()
    self.noted, self.paths, self.stamps =
        { version = core.version, script = self.job_print.script, unseen = self.job_print.is_partial or nil },
        {},
        {}
    self.began, self.ran_command = core.file_time(), false
end

---@param use "read"|"named"
function Inputs:note_path(path, use)
    if type(path) ~= "string" or (self.paths[path] or "named") ~= "named" then return end
    local stamp, _, is_special = core.file_stamp(path)
    if use == "read" and is_special then self.noted.unseen = true end
    if is_special then return end
    self.paths[path] = use
    if self.stamps[path] == nil then self.stamps[path] = stamp or false end
end

function Inputs:note_open(path, mode)
    if type(mode) ~= "string" or mode:find("^r") or mode:find("^a%+") then return self:note_path(path, "read") end
    if type(path) ~= "string" or self.paths[path] == "rewritten" then return end
    self.paths[path] = self.paths[path] == "read" and self.stamps[path] and "rewritten" or "written"
end

---What a command reads is not known, but it is likely to include the files that it names.
function Inputs:note_command(command)
    if type(command) ~= "string" then return end
    self.noted.unseen, self.ran_command = true, true
    for _, pattern in ipairs { "[^%s;|&<>()='\"]+", "'([^']+)'", '"([^"]+)"' } do
        for word in command:gmatch(pattern) do
            self:note_path(word, "named")
        end
    end
end

---The inputs of the task that has just ended. A file that changed while its commands ran is their product.
---@return table<string, any>
function Inputs:finish()
    for path, use in pairs(self.paths) do
        local stamp, changed = core.file_stamp(path)
        local is_steady = (stamp or false) == self.stamps[path] and (changed or 0) < self.began
        if is_steady and (use == "read" or use == "named" and stamp) then
            self.noted["file " .. path] = self:hash_file(path)
        elseif use == "rewritten" or use == "read" and not self.ran_command then
            self.noted["file " .. path] = NEVER_THE_SAME
        end
    end
    return self.noted
end

---What has become of a stored answer's inputs. A changed variable is only a doubt: most have no bearing on an answer.
---@param noted table<string, any>
---@return boolean is_stale
---@return string|nil doubt "version", "unseen", or the variables that have changed
function Inputs:judge(noted)
    local variables = { noted.script and noted.script ~= self.job_print.script and "script" or nil }
    for input, before in pairs(noted) do
        local kind, name = tostring(input):match("^(%a+) (.*)")
        if kind == "variable" and (os.getenv(name) or false) ~= before then variables[#variables + 1] = input end
        if kind == "file" and self:hash_file(name) ~= before then return true end
        -- The task that holds this job depends on the file as well.
        if kind == "file" and self.outer then self.outer:note_path(name, "read") end
    end
    table.sort(variables)
    if variables[1] then return false, table.concat(variables, ", ") end
    return false, noted.version ~= core.version and "version" or noted.unseen and "unseen" or nil
end

---@param self nadir.Inputs
---@return table<function, function> for each of Lua's functions that reads from outside, one that also takes note
local function watchers(self)
    local watching = {}
    local function watch(original, note)
        watching[original] = function(...)
            note(...)
            return original(...)
        end
    end
    local function note_read(path) self:note_path(path, "read") end
    local function note_read_or_stdin(path) note_read(path or "/dev/stdin") end
    watch(io.open, function(path, mode) self:note_open(path, mode) end)
    watch(io.output, function(path) self:note_open(path, "w") end)
    watch(files.replace, function(path) self:note_open(path, "w") end)
    watch(io.input, note_read)
    watch(io.lines, note_read_or_stdin)
    watch(dofile, note_read_or_stdin)
    watch(loadfile, note_read_or_stdin)
    watch(io.popen, function(command) self:note_command(command) end)
    watch(io.read, function() self.noted.unseen = true end)
    watch(
        os.getenv,
        function(name) self.noted["variable " .. tostring(name)] = self.getenv(tostring(name)) or false end
    )
    watch(require, function(name)
        if type(name) == "string" and package.loaded[name] == nil and not library.is_nadir_module(name) then
            note_read(package.searchpath(name, package.path) or package.searchpath(name, package.cpath))
        end
    end)
    local execute = os.execute
    watching[execute] = function(command)
        self:note_command(command)
        local ending = table.pack(execute(command))
        -- During os.execute, Ctrl-C reaches only the command, and the task goes on without its work.
        if ending[2] == "signal" and ending[3] == SIGINT then self.noted["file "] = NEVER_THE_SAME end
        return table.unpack(ending, 1, ending.n)
    end
    return watching
end

local function set(place, value)
    if type(place.holder) == "table" then
        rawset(place.holder --[[@as table]], place.key, value)
    else
        debug.setupvalue(place.holder --[[@as function]], place.key, value)
    end
end

local innermost

function Inputs:__close()
    for _, place in ipairs(self.replaced) do
        set(place, place.value)
    end
    innermost = self.outer
end

---Watches Lua's libraries, and the job's own copies of their functions, until it is closed.
---@param job_print nadir.Fingerprint
---@return nadir.Inputs
function M.watch(job_print)
    local self = setmetatable({ job_print = job_print, hashes = {}, replaced = {} }, Inputs)
    self.open, self.getenv, self.outer, innermost = io.open, os.getenv, innermost, self
    self:begin()
    local watching, places = watchers(self), table.move(job_print.aliases, 1, #job_print.aliases, 1, {})
    for _, holder in ipairs { io, os, _G, files } do
        for key, value in next, holder do
            places[#places + 1] = { holder = holder, key = key, value = value }
        end
    end
    for _, place in ipairs(places) do
        if watching[place.value] then
            set(place, watching[place.value])
            self.replaced[#self.replaced + 1] = place
        end
    end
    return self
end

return M
