-- Runs the benchmarks, or those named. Every figure that matters is a ratio within one run.
-- Usage: nadir scripts/bench/run.lua [NAME...]
local folder = arg[0]:match("^(.*)/") or "."
package.path = ("%s/?.lua;%s/../../tests/?.lua;%s"):format(folder, folder, package.path)
local bench = require "bench"

local ALL = {
    "kinds",
    "arrays",
    "loops",
    "recursions",
    "inner",
    "small",
    "many",
    "text",
    "growth",
    "files",
    "parallel",
    "global",
    "evaluations",
}

io.stdout:setvbuf("line")
local _ <close> = bench.open(folder)
for _, name in ipairs(arg[1] and arg or ALL) do
    require(name)
end
