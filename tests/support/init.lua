-- What the suites share.
local core = require "nadir.core"
local lu = require "luaunit"
local nd = require "nadir"

local M = { close = nd.testing.assert_close, converged = nd.testing.assert_converged, program = core.program() }

M.root = debug.getinfo(1, "S").source:match("^@(.-)tests/support/init%.lua$") or "../"
M.modes = { "automatic", "finite-difference" }

--- A file among the reference data. Skips the test where they are absent.
function M.reference(name)
    local folder = os.getenv("NADIR_REFERENCE_DATA") or ""
    lu.skipIf(folder == "", "NADIR_REFERENCE_DATA is not set")
    return folder .. "/" .. name
end

function M.example_data(name) return nd.read_csv(("%sscripts/examples/data/%s.csv"):format(M.root, name)) end

function M.quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

--- Runs a shell command; returns its output, with its errors, and its exit status.
function M.shell(command)
    local pipe = assert(io.popen("exec 2>&1; " .. command))
    local output = pipe:read("a")
    local _, how, status = pipe:close()
    return output, how == "signal" and 128 + status or status
end

function M.needs(program)
    lu.skipIf(select(2, M.shell("command -v " .. program)) ~= 0, program .. " is not installed")
end

function M.read(path)
    local file <close> = assert(io.open(path, "rb"))
    return file:read("a")
end

local Folder = {}
Folder.__index = Folder

function Folder:__close() M.shell("rm -rf " .. M.quote(self.path)) end

function Folder:write(name, content)
    local path = self.path .. "/" .. name
    local file <close> = assert(io.open(path, "wb"))
    file:write(content)
    return path
end

--- Runs the program in this folder, after `prefix` (variables, or a launcher).
function Folder:run(arguments, prefix)
    return M.shell(("cd %s && %s %s %s"):format(M.quote(self.path), prefix or "", M.quote(M.program), arguments))
end

--- A new folder, removed when its variable closes.
function M.folder() return setmetatable({ path = M.shell("mktemp -d"):gsub("\n", "") }, Folder) end

--- Runs a script, with `nd` loaded, in a process of its own.
function M.script(code, prefix)
    local folder <close> = M.folder()
    folder:write("script.lua", 'local nd = require "nadir" ' .. code)
    return folder:run("script.lua", prefix)
end

--- Fails unless the call raises an error that holds `text` and names a line of the test.
function M.refuses(text, f, ...)
    local succeeded, problem = pcall(f, ...)
    lu.assertFalse(succeeded, "accepted, where an error should say: " .. text)
    lu.assertStrContains(problem, text)
    lu.assertStrContains(problem:match("[^\n]*"), "^[^:]*tests/[^:]*%.lua:%d+: ", true)
end

function M.finding(result, code)
    for _, finding in ipairs(result.findings) do
        if finding.code == code then return finding end
    end
end

--- The findings' codes, in order.
function M.codes(result)
    local codes = {}
    for k, finding in ipairs(result.findings) do
        codes[k] = finding.code
    end
    return codes
end

function M.quiet(options)
    local copy = { quiet = true }
    for name, value in pairs(options or {}) do
        copy[name] = value
    end
    return copy
end

--- Fails unless `f` can be recorded, and has the value, gradient and Hessian of `exact`.
function M.same_derivatives(f, exact, x, tolerance, name)
    local function all(g)
        local automatic = { differentiation = "automatic" }
        return { [name or "f"] = { g(x), nd.gradient(g, x, automatic), nd.hessian(g, x, automatic):tolist() } }
    end
    M.close(all(f), all(exact), tolerance)
    local stopped = nd.minimize(f, x, { callback = function() return true end, quiet = true })
    lu.assertEquals(stopped.differentiation, "automatic", name)
end

function M.rosenbrock(p) return 100 * (p[2] - p[1] ^ 2) ^ 2 + (1 - p[1]) ^ 2 end

function M.rosenbrock_gradient(p)
    return { -400 * p[1] * (p[2] - p[1] ^ 2) - 2 * (1 - p[1]), 200 * (p[2] - p[1] ^ 2) }
end

return M
