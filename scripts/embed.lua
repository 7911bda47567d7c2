-- Prints the C source that builds Lua modules into the program. Usage: lua5.4 embed.lua lua/nadir/init.lua ...
-- The one Markdown file among them is the reference, which help() prints from.
print('#include "host/modules.h"\n')
local rows = {}
for number, path in ipairs(arg) do
    local file <close> = assert(io.open(path, "rb"))
    local source, chunk_name = file:read("a"), path:gsub("^lua/", "@")
    if path:find("%.md$") then
        source, chunk_name = ("return %q"):format(source), "@nadir/tools/repl/reference.lua"
    end
    -- Compiled here, since compiling them would be a quarter of the program's start-up.
    local code = string.dump(assert(load(source, chunk_name)))
    local bytes = code:gsub(".", function(byte) return byte:byte() .. (byte == "\0" and ",\n" or ",") end)
    print(("static const unsigned char module_%d[] = {\n%s};\n"):format(number, bytes))
    local name = chunk_name:sub(2, -5):gsub("/init$", ""):gsub("/", ".")
    rows[number] = ('    {"%s", "%s", module_%d, sizeof module_%d},\n'):format(name, chunk_name, number, number)
end
print("const nd_module nd_modules[] = {\n" .. table.concat(rows) .. "    {0},\n};")
