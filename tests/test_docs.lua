-- Runs each page's Lua blocks as one script, and compares the output with the page's text blocks.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local function run_page(page)
    local blocks, folder <close> = { 'local nd = require "nadir"' }, t.folder()
    for code in page:gmatch("```lua\n(.-)```") do
        blocks[#blocks + 1] = page:find("^# Reference") and "do " .. code .. " end" or code
    end
    local is_suite = page:find("function test_")
    folder:write("test_page.lua", table.concat(blocks, "\n"))
    t.shell(("ln -s $(realpath %s) %s"):format(t.quote(t.root .. "scripts"), folder.path))
    return folder:run(is_suite and "test test_page.lua --update" or "test_page.lua")
end

TestDocs = {}

for path in t.shell(("cd %s && ls README.md docs/*.md"):format(t.quote(t.root .. "."))):gmatch("%S+") do
    TestDocs["test_" .. path:match("([^/]*)%.md$"):gsub("-", "_")] = function()
        local page = t.read(t.root .. path)
        for target in page:gmatch("%]%(([%w./_-]+)[#)]") do
            local file <close> = io.open(t.root .. path:match("^(.-)[^/]*$") .. target)
            lu.assertNotNil(file, "a broken link to " .. target)
        end
        if page:find("plot") or page:find("chart") then t.needs("gnuplot") end
        local output, status = run_page(page)
        lu.assertEquals(status, 0, output)
        for shown in page:gmatch("```text\n(.-)```") do
            for line in shown:gmatch("[^\n]+") do
                -- The effort differs a little between processors.
                lu.assertStrContains(output, (line:gsub(".* evaluations", "")))
            end
        end
    end
end

function TestDocs.test_every_function_has_help()
    local help = require "nadir.tools.repl.help"
    for name, value in pairs(nd) do
        if name ~= "version" then lu.assertStrContains(help(value), "nd." .. name) end
    end
    for _, name in ipairs(require("nadir.result").method_names) do
        lu.assertStrContains(help(name), ":" .. name .. "(")
    end
end
