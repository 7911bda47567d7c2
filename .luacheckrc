std = "lua54"
max_line_length = 120
include_files = { "lua", "scripts", "tests", "*.rockspec" }
-- LuaUnit finds tests among the globals.
files["**/test_*.lua"] = { ignore = { "1[1-4]./^[Tt]est" } }
files["**/*.d.lua"] = { unused_args = false }
