-- No row of a file is lost or invented in silence.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local NAN = 0 / 0

local function reader(read)
    return function(content, options)
        local path = os.tmpname()
        local _ <close> = setmetatable({}, { __close = function() os.remove(path) end })
        assert(io.open(path, "wb")):write(content):close()
        return (read(path, options))
    end
end

local read, read_svmlight = reader(nd.read_csv), reader(nd.read_svmlight)

local function holds(content, columns, options)
    local d = read(content, options)
    close({ [content] = d }, { [content] = columns }, 0)
    lu.assertItemsEquals(nd.names(d), nd.names(columns), content)
end

TestDoubts = {}

function TestDoubts.test_row_numbers_can_still_be_had()
    local d = read(",y\n0,7\n1,8\n2,9\n5,4\n")
    lu.assertEquals(nd.names(d), { "y" })
    close(d.V1, { 0, 1, 2, 5 })
    close(nd.filter(d, nd.less(d.y, 8)).V1, { 0, 5 })
    close(nd.design(d, { "V1" }):column("V1"), { 0, 1, 2, 5 })
end

function TestDoubts.test_a_first_row_that_may_be_either()
    for _, content in ipairs {
        "0,1,2\n5,3,8\n2,9,4\n",
        "0,1\n2.5,0.3\n1.5,0.7\n",
        "0,1,10,100\n0.3,0.5,0.8,0.9\n0.2,0.4,0.7,1.1\n",
        "#DIV/0!,2.5,3\n0.2,2.75,7\n0.3,3.5,4\n",
        "about 0.1,2.5,3\n0.2,2.75,7\n0.3,3.5,4\n",
    } do
        refuses("header = true or header = false", read, content)
    end
    holds(
        "0,10,100\n0.5,9.5,98.5\n1.5,8.5,90.5\n",
        { V1 = { 0, 0.5, 1.5 }, V2 = { 10, 9.5, 8.5 }, V3 = { 100, 98.5, 90.5 } }
    )
    holds("PM2.5,2019\n1.5,3\n", { ["PM2.5"] = { 1.5 }, ["2019"] = { 3 } })
end

function TestDoubts.test_names_hide_no_row_of_text()
    local content, names = "ann,red\nbo,blue\n", { "who", "what" }
    refuses("header = true or header = false", read, content, { names = names })
    holds(content, { who = { "ann", "bo" }, what = { "red", "blue" } }, { names = names, header = false })
    holds("name,colour\nbo,blue\n", { who = { "bo" }, what = { "blue" } }, { names = names })
end

function TestDoubts.test_a_faulty_first_value_is_no_name_under_a_title()
    for _, cell in ipairs { "ND", "<0.5", "#DIV/0!", "about 61.5", "\u{FF16}\u{FF11}" } do
        refuses("line 2, column `weight`", read, ("weight\n%s\n72.25\n80\n"):format(cell))
    end
end

function TestDoubts.test_numbered_items()
    local content = "item,y\n1.1,5\n1.2,6\n1.10,7\n"
    refuses("1.1 and 1.10", read, content)
    holds(content, { item = { "1.1", "1.2", "1.10" }, y = { 5, 6, 7 } }, { text = { "item" } })
    holds(content, { item = { 1.1, 1.2, 1.1 }, y = { 5, 6, 7 } }, { numbers = { "item" } })
    holds("y\n1.1\n1.05\n1.10\n", { y = { 1.1, 1.05, 1.1 } })
    holds("y\n2.1\n1.5\n1.50\n3.10\n", { y = { 2.1, 1.5, 1.5, 3.1 } })
end

function TestDoubts.test_one_dash_for_units() holds("name,y\n,-\nAnn,1\n", { name = { "Ann" }, y = { 1 } }) end

TestStacked = {}

function TestStacked.test_a_table_above_another_is_no_note()
    local below = "name,conc,sd\nA,1,2\nB,2,2\nC,3,1\nD,4,1\nE,5,2\n"
    for _, above in ipairs {
        "name,conc\nS1,5\nS2,7\n\n",
        "name,conc\nAnn,5\nBo,ND\nCy,7\nDi,8\nEd,9\n\n",
        "name,u,v,w\nAnn,5,1,2\nBo,7,3,4\n\n",
        "t,v\n0,1.5\n1,2.5\n\n",
    } do
        for _, delimiter in ipairs { ",", ";", "\t", "  " } do
            local content, lines = (above .. below):gsub(",", delimiter), select(2, above:gsub("\n", ""))
            refuses("skip", read, content)
            lu.assertEquals(#read(content, { skip = lines }), 5)
        end
    end
    refuses("line 1 begins a table, and line 5 another; give skip = 4", read, "S1,5\nS2,7\nS3,9\n\n" .. below)
    refuses("line 2 begins a table", read, "Plate 1\nname,conc\nAnn,5\nBo,7\n\n" .. below)
    refuses("line 1 begins a table", read, "name;v\nAnn;5\nBo;7\n\n" .. below)
    lu.assertEquals(#read("Operator,Ann\nSlit,2\nSpeed,480\n\n" .. below), 5)
end

function TestStacked.test_what_may_be_settings_or_rows_is_left_out_with_a_warning()
    local output = t.script [[
        io.open("a.csv", "w"):write("Ann,5\nBo,7\n\nx,y,z\n1,2,3\n"):close()
        nd.read_csv("a.csv")
        nd.read_csv("a.csv", { skip = 3 })]]
    lu.assertEquals(select(2, output:gsub("left out lines 1 to 3 as notes", "")), 1)
end

TestFooters = {}

local BODY = "id,v\na,10.1\nb,12.3\nc,11.7\nd,9.9\ne,13.0\n"

function TestFooters.test_usual_statistics_are_left_out()
    local output = t.script(([[
        for _, rest in ipairs { "StDev,1.36", "Std. Dev.,1.36\nCV%%,11.9", "%%RSD,11.9", ",\n95%% CI,9.7-13.1" } do
            io.open("a.csv", "w"):write(%q, "Mean,11.4\n", rest):close()
            io.write("<", #nd.read_csv("a.csv"), ">")
        end]]):format(BODY))
    lu.assertEquals(output:gsub("[^<]*(%b<>)", "%1"), "<5><5><5><5>")
end

function TestFooters.test_an_unknown_label_is_an_error()
    for _, footer in ipairs { "Mean,11.4\nSkew,0.1\n", "Skew,0.1\nMean,11.4\n", "Total,57\nChecked by JS,\n" } do
        refuses("ignore = { 7, 8 } if all those lines are a footer", read, BODY .. footer)
        lu.assertEquals(#read(BODY .. footer, { ignore = { 7, 8 } }), 5)
        lu.assertEquals(#read(BODY .. footer, { totals = "keep" }), 7)
    end
    refuses("line 7 looks like a total", read, BODY .. "Mean,11.4\n" .. ("f,2\n"):rep(20))
    refuses("line 6 looks like a total", read, "x,y\n1,2.5\n2,4\n3,7\n,\n,13.5\n")
end

TestFirstRow = {}

function TestFirstRow.test_numbers_as_names()
    holds('"2019",id\n1.5,a\n2.5,b\n', { ["2019"] = { 1.5, 2.5 }, id = { "a", "b" } })
    holds(",0,1\n0,1.5,2.5\n1,3.5,4.5\n", { ["0"] = { 1.5, 3.5 }, ["1"] = { 2.5, 4.5 } })
    holds("time,400\n0,1\n5,2\n", { time = { 0, 5 }, ["400"] = { 1, 2 } })
    holds("id,Na\nA,1\nB,2\n", { id = { "A", "B" }, Na = { 1, 2 } })
    holds(",name\n0,a\n1,b\n", { name = { "a", "b" } })
    holds("id,ND\nA,1\nB,2\n", { id = { "A", "B" }, ND = { 1, 2 } })
    refuses("decimal commas", read, "dose,resp\n1,2,5\n2,3,7\n3,4,1\n")
    local folder <close> = t.folder()
    for _, name in ipairs { "1", "0.5", "-3", "1e3", "NA", "Inf" } do
        nd.write_csv(folder.path .. "/a.csv", { [name] = { 1, 2 } })
        holds(t.read(folder.path .. "/a.csv"), { [name] = { 1, 2 } })
    end
end

function TestFirstRow.test_written_names_are_never_in_doubt()
    local folder <close> = t.folder()
    for _, columns in ipairs {
        { x1 = { "x2", "x3" }, y = { 1, 2 } },
        { a = { "a", "b" } },
        { ND = { 1, 2 } },
        { a = { "u", "" }, b = { "v", "" } },
    } do
        nd.write_csv(folder.path .. "/a.csv", columns)
        holds(t.read(folder.path .. "/a.csv"), columns)
    end
end

function TestFirstRow.test_doubt_names_the_option()
    for _, content in ipairs {
        "country,2019,2020\nPeru,1,2\nChad,3,4\n",
        "Land,2019,2020\nPeru,1,2\nChad,3,4\n",
        "sample,400,410\ns1,0.1,0.2\ns2,0.2,0.3\n",
        ",2019,2020\na,1,2\nb,3,4\n",
        "Lake,0,6,12\nErie,10,3,50\nHuron,2,7,9\n",
        "2019,2020\n1,2\n3,4\n",
        "0,1,2\n0.3,0.1,0.7\n0.2,0.9,0.4\n",
        "S1,ND\nS2,7\nS3,2\n",
        "S1,lost\nS2,7\nS3,2\n",
        "Ann,<0.5\nBo,7\nCy,2\n",
        "1,lost\n2,7\n3,2\n",
        "Ann,,\nBo,1,2\nCy,3,4\n",
    } do
        refuses("line 1 may be the header or a row of data; give header = true or header = false", read, content)
        local missing = { "ND", "lost", "<0.5" }
        lu.assertEquals(#read(content, { header = true }), 2, content)
        lu.assertEquals(#read(content, { header = false, missing = missing }), 3, content)
    end
end

function TestFirstRow.test_rows_without_a_header_are_kept()
    holds("A,NA,NA\nB,2.5,3\nC,3.5,4\n", { V1 = { "A", "B", "C" }, V2 = { NAN, 2.5, 3.5 }, V3 = { NAN, 3, 4 } })
    for _, first in ipairs {
        "S1,400,410\nS2",
        "0,1,100\n0.5",
        '"0,5",1,2\n1',
        "2019,5,3\n2020",
        "Oslo,0.4,0.1\nRome",
    } do
        lu.assertEquals(#read(first .. ",2,3\n"), 2, first)
    end
    local rng = nd.rng(5)
    for _ = 1, 100 do
        local lines = {}
        for i = 1, 6 do
            lines[i] = ("%d,%.3g,%.3g"):format(i, rng:normal(), 100 * rng:uniform())
        end
        lu.assertEquals(#read(table.concat(lines, "\n")), 6)
    end
end

function TestFirstRow.test_aligned_names_with_blanks()
    local columns = { ["Time (s)"] = { 0.1, 0.2 }, ["Volt (V)"] = { 2, 3 } }
    for _, top in ipairs {
        "Time (s)   Volt (V)",
        "Time (s) Volt (V)",
        "Time (s)   Volt (V)\n",
        "Time (s)   Volt (V)\n[s]   [V]",
        "# Time (s)   Volt (V)",
        "A run of the cell\n\nTime (s)   Volt (V)",
        "Time (s)   Volt (V)\n--------   --------",
    } do
        holds(top .. "\n0.1   2\n0.2   3\n", columns)
    end
    holds("Time (s)   Volt (V)\n0.1   2\n0.2   3\n", columns, { header = true })
    holds("Sample ID   Dry mass\nA   2\nB   3\n", { ["Sample ID"] = { "A", "B" }, ["Dry mass"] = { 2, 3 } })
    holds("Time (s)\n1\n2\n", { ["Time (s)"] = { 1, 2 } })
    refuses(
        "If this line is the header, under a title, give skip = 1",
        read,
        "Experiment 4, run 2\nx,y\n1,2\n3,4\n5,6\n"
    )
end

TestGaps = {}

function TestGaps.test_empty_rows_between_others_are_missing_values()
    holds("y\n1\n\n3\n \n\n6\n\n\n", { y = { 1, NAN, 3, NAN, NAN, 6 } })
    holds("y\r\na\r\n\r\n# remark\r\nb\r\n\r\n", { y = { "a", "", "b" } })
    holds("x,y\n1,a\n,\n\n3,b\n,\n", { x = { 1, NAN, 3 }, y = { "a", "", "b" } })
    holds("x\ty\n1\t2\n\t\n3\t4\n", { x = { 1, NAN, 3 }, y = { 2, NAN, 4 } })
    holds("y\n1\noops\n3\n", { y = { 1, 3 } }, { ignore = { 3 } })
    holds("y\r\r\n1\r\r\n2\r\r\n", { y = { 1, 2 } })
    refuses("line 2 is blank", read, "y\n\n1\n2\n")
    holds("y\n\n1\n2\n", { y = { NAN, 1, 2 } }, { header = true })
    holds("y\n\n1\n2\n", { y = { 1, 2 } }, { ignore = { 2 } })
end

function TestGaps.test_codes_that_would_merge_are_text()
    holds("zip,run\n02134,001\n2134,002\n", { zip = { "02134", "2134" }, run = { 1, 2 } })
    holds("zip\n02134\n2134\n", { zip = { 2134, 2134 } }, { numbers = { "zip" } })
end

TestSparseRows = {}

function TestSparseRows.test_a_repeated_index_anywhere_in_a_long_row()
    local entries = {}
    for k = 1, 5000 do
        entries[k] = (5001 - k) .. ":1"
    end
    local row = "1 " .. table.concat(entries, " ")
    lu.assertEquals(read_svmlight(row .. "\n" .. row).rows, 2)
    refuses('line 2, at "7:2"', read_svmlight, row .. "\n" .. row .. " 7:2")
end
