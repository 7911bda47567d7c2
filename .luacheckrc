std = "lua54"
include_files = { "lua/**/*.lua", "scripts/**/*.lua", "tests/**/*.lua", "*.rockspec" }
-- `not (a < b)` is written on purpose: it is true for NaN, and `a >= b` is not.
ignore = { "581" }
-- LuaUnit finds tests among the globals.
files["**/test_*.lua"] = { ignore = { "1[1-4]./^[Tt]est" } }
