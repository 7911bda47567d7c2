-- The C tests of tests/core, which `make test` builds beside the program.
local lu, t = require "luaunit", require "support"

TestCore = {}

local program = t.quote((t.program:gsub("[^/]*$", "core_tests")))
local names, status = t.shell(program)

for name in (status == 0 and names or ""):gmatch("%S+") do
    TestCore["test_" .. name] = function() lu.assertEquals({ t.shell(program .. " " .. name) }, { "", 0 }) end
end

function TestCore.test_an_unknown_name_fails()
    lu.skipIf(status == 127, "the C tests are not built")
    lu.assertEquals({ status, (select(2, t.shell(program .. " unknown"))) }, { 0, 1 })
end
