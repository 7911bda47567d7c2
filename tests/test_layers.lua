-- The Lua modules and the C folders stand in layers, and each uses only its own layer and those before it.
local lu, t = require "luaunit", require "support"

local LAYERS =
    { "base", "array", "data", "model", "result", "solve", "inner", "parallel", "inference", "report", "tools" }
local ROOT = t.root .. "lua/"
-- Modules with no Lua source: two in C, and the manual.
local BUILT_IN = { ["nadir.core"] = true, ["nadir.terminal"] = true, ["nadir.tools.repl.reference"] = true }
-- These require names that they compute: the library's front, which is above all, and the command's -l.
local COMPUTES_NAMES = { nadir = true, ["nadir.tools.command"] = true }

local HEIGHT = {}
for height, layer in ipairs(LAYERS) do
    HEIGHT[layer] = height
end

-- The front offers the test assertions, and the other tools use the front, so it stands among them.
local function height_of(module) return module == "nadir" and #LAYERS or HEIGHT[module:match("^nadir%.(%l+)")] end

local function read_sources()
    local sources = {}
    local paths <close> = assert(io.popen(("cd '%s' && find nadir -name '*.lua' ! -name '*.d.lua'"):format(ROOT)))
    for path in paths:lines() do
        local file <close> = assert(io.open(ROOT .. path))
        sources[path:gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")] = file:read("a")
    end
    return sources
end

---Every module that a source requires, inside a function or not.
local function required_by(source)
    local modules = {}
    for module in source:gmatch('require[%s(]*"(nadir[%w_.]*)"') do
        modules[#modules + 1] = not BUILT_IN[module] and module:sub(-1) ~= "." and module or nil
    end
    return modules
end

local function layer_faults(sources)
    local faults = {}
    local function fault(...) faults[#faults + 1] = table.concat({ ... }, " ") end
    for module, source in pairs(sources) do
        if not height_of(module) then fault(module, "is in no layer") end
        if
            not COMPUTES_NAMES[module]
            and (source:find('%f[%w_]require%([^"]') or source:find('require%("nadir%."'))
        then
            fault(module, "requires a computed name")
        end
        for _, other in ipairs(required_by(source)) do
            if not sources[other] then
                fault(module, "requires the missing", other)
            elseif (height_of(other) or 0) > (height_of(module) or #LAYERS) then
                fault(module, "requires the higher", other)
            end
        end
    end
    table.sort(faults)
    return faults
end

local function find_cycle(sources)
    local path, place, cleared = {}, {}, {}
    local function visit(module)
        if cleared[module] or not sources[module] then return nil end
        if place[module] then return table.concat(path, " > ", place[module]) .. " > " .. module end
        path[#path + 1], place[module] = module, #path + 1
        for _, other in ipairs(required_by(sources[module])) do
            local cycle = visit(other)
            if cycle then return cycle end
        end
        path[#path], cleared[module] = nil, true
    end
    for module in pairs(sources) do
        local cycle = visit(module)
        if cycle then return cycle end
    end
end

local SOURCES = read_sources()

TestLayers = {}

function TestLayers.test_requires_point_down()
    lu.assertNotNil(SOURCES["nadir.solve"])
    lu.assertEquals(layer_faults(SOURCES), {})
end

function TestLayers.test_includes_point_down()
    local order =
        " base linalg calculus io ops graph inner trace branches solve constraints verdict model marginal \z
            bind host mpi "
    local includes = t.shell(("cd %s && grep -r '^#include \"' ."):format(t.quote(t.root .. "src")))
    lu.assertStrContains(includes, '#include "ops/ops.h"')
    for line, folder, other in includes:gmatch('(%./(%l+)/[^\n]-"(%l+)/[^\n]*)') do
        lu.assertTrue(order:find(" " .. other .. " ") <= order:find(" " .. folder .. " "), line)
    end
end

function TestLayers.test_no_cycle() lu.assertNil(find_cycle(SOURCES)) end

function TestLayers.test_no_module_asks_which_kind_a_task_is()
    for module, source in pairs(SOURCES) do
        lu.assertNil(source:match("task%.kind [=~]=[^\n]*") or source:match('%.solver [=~]= "[^\n]*'), module)
    end
end

function TestLayers.test_faults_are_seen()
    local sources = {
        ["nadir.array"] = 'function f() return require("nadir.solve").g() end',
        ["nadir.solve"] = 'local array = require "nadir.array"',
        ["nadir.loose"] = "return require(name)",
    }
    lu.assertEquals(layer_faults(sources), {
        "nadir.array requires the higher nadir.solve",
        "nadir.loose is in no layer",
        "nadir.loose requires a computed name",
    })
    lu.assertStrContains(find_cycle(sources), "nadir.array > nadir.solve")
end
