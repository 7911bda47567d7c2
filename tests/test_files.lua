local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local NAN = 0 / 0

local function reader(read)
    return function(content, options)
        local folder <close> = t.folder()
        return read(folder:write("data", content), options)
    end
end

local read_csv, read_svmlight = reader(nd.read_csv), reader(nd.read_svmlight)

TestCsv = {}

function TestCsv.test_one_table_however_it_was_saved()
    for name, content in pairs {
        clean = "dose,site,y\n1.5,north,20\n2.25,south,NA\n-3,north,40\n",
        windows = "\239\187\191dose,site,y\r\n1.5,north,20\r\n2.25,south,\r\n-3,north,40",
        old_mac = "dose,site,y\r1.5,north,20\r2.25,south,#N/A\r-3,north,40\r",
        semicolons = "dose;site;y\n1,5;north;20\n2,25;south;n/a\n-3;north;40\n",
        excel_hint = "sep=;\ndose;site;y\n1.5;north;20\n2.25;south;.\n-3;north;40\n",
        tabs = "dose\tsite\ty\n1.5\tnorth\t20\n2.25\tsouth\t\n-3\tnorth\t40\n",
        aligned = " dose  site    y\n 1.50  north  20\n 2.25  south  NA\n-3.00  north  40\n",
        quoted = '"dose" , "site","y"\n"1.5", north ,20\n2.25,"south", NaN\n\226\136\1463,north,4e1\n',
        quoted_commas = 'dose,site,y\n"1,5",north,20\n"2,25",south,NA\n-3,north,40\n',
        comments = "# made by hand, twice\ndose,site,y\n\n1.5,north,20\n# a \z
            remark\n2.25,south,null\n\n-3,north,40\n,,\n\n",
        title = "Trial 7, second run\n\ndose,site,y\n1.5,north,20\n2.25,south,NA\n-3,north,40\n",
        padded_title = "Trial 7,,,\n,,,\ndose,site,y,\n1.5,north,20,\n2.25,south,NA,\n-3,north,40,\n",
        notes = "Operator;Ann;\nSamples:;3;\n;;\ndose;site;y\n1,5;north;20\n2,25;south;\n-3;north;40\n",
        r_csv = '"","dose","site","y"\n"1",1.5,"north",20\n"2",2.25,"south",NA\n"3",-3,"north",40\n',
        r_table = '"dose" "site" "y"\n"1" 1.5 "north" 20\n"2" 2.25 "south" NA\n"3" -3 "north" 40\n',
        pandas = ",dose,site,y\n0,1.5,north,20.0\n1,2.25,south,\n5,-3.0,north,40.0\n",
        numpy = "# dose,site,y\n1.5,north,20\n2.25,south,nan\n-3,north,40\n",
    } do
        local d = read_csv(content)
        close({ [name] = { nd.names(d), d } }, {
            [name] = {
                { "dose", "site", "y" },
                { dose = { 1.5, 2.25, -3 }, site = { "north", "south", "north" }, y = { 20, NAN, 40 } },
            },
        }, 0)
    end
end

function TestCsv.test_other_layouts()
    close(read_csv("1,a\n2,b\n"), { V1 = { 1, 2 }, V2 = { "a", "b" } })
    close(read_csv("1,2\n3,4\n", { names = { "u", "v" } }), { u = { 1, 3 }, v = { 2, 4 } })
    close(read_csv("2019,2020\n3,4\n", { header = true }), { ["2019"] = { 3 }, ["2020"] = { 4 } })
    close(
        read_csv('note,size,ok\n"a, ""b""\nc",nail,TRUE\n'),
        { note = { 'a, "b"\nc' }, size = { "nail" }, ok = { 1 } }
    )
    close(read_csv('note,size\nx,5" nail\n#2,a\n'), { note = { "x", "#2" }, size = { '5" nail', "a" } })
    close(read_csv("id,v\n007,-99\n", { text = { "id" }, missing = { -99 } }), { id = { "007" }, v = { NAN } })
    close(read_csv('a,b\n"1,234",2\n', { thousands = "," }), { a = { 1234 }, b = { 2 } })
    close(read_csv("caf\233,b\n1,2\n", { encoding = "CP1252" }), { ["café"] = { 1 }, b = { 2 } })
    close(read_csv("\255\254a\0\n\0007\0", { encoding = "UTF-16" }), { a = { 7 } })
    close(read_csv("a;b\n1\u{A0}234,5;2,5\n", { thousands = " " }), { a = { 1234.5 }, b = { 2.5 } })
    close(read_csv("a,b\r\nmg,s\r\n1,2\r\n\r\nSource: lab", { ignore = { 2, 5 } }), { a = { 1 }, b = { 2 } })
    close(read_csv("a,b\n"), { a = {}, b = {} })
    close(read_csv("n,town\n4,Vinh", { encoding = "CP1258" }), { n = { 4 }, town = { "Vinh" } })
end

function TestCsv.test_doubt_is_an_error_that_names_the_line_the_column_and_the_option()
    refuses('line 2, column `a`: "1,234" is ambiguous; give thousands', read_csv, 'a,b\n"1,234",2\n')
    refuses('line 2, column `a`: "1.234" is ambiguous', read_csv, "a;b\n1.234;2\n")
    refuses(
        'line 4, column `b`: "oops" is not a number; correct it, list it in missing',
        read_csv,
        "a,b\n1,2\n\n3,oops\n5,6\n"
    )
    refuses('line 2, column `b`: "12%" is not a number', read_csv, "a,b\n1,12%\n2,15%\n")
    refuses("line 3 has 1 fields, but the table has 2 columns", read_csv, "a,b\n1,2\n3\n4,5\n")
    refuses("line 2 has 2 fields", read_csv, "a,b,c\n3,z\n")
    refuses("line 3 has 3 fields", read_csv, "a,b\n1,2\n3,4,5\n6,7\n")
    refuses("line 3: a quote is never closed", read_csv, 'a,b\n1,2\n3,"4\n5,6\n')
    refuses("line 2 is not UTF-8 text", read_csv, "a\ncaf\233\n")
    refuses("`names` has `a` twice", read_csv, "1,2\n", { names = { "a", "a" } })
    refuses('give thousands = " "', read_csv, "a;b\n1\u{202F}234;2\n")
    refuses("decimal commas", read_csv, "x\n7,5\n2,25\n")
    refuses("cannot open", nd.read_csv, "/no/such/file")
    refuses("no column `dse`; did you mean `dose`", function() return read_csv("dose,y\n1,2\n").dse end)
end

function TestCsv.test_numbers_do_not_depend_on_the_locale_or_their_length()
    local digits = "0." .. ("0"):rep(400) .. "1" .. ("7"):rep(900) .. "e400"
    close(
        read_csv("a\n" .. digits .. "\n9007199254740993\n1e23\n-Inf\n").a,
        { 0.17777777777777778, 9007199254740992, 1e23, -math.huge },
        0
    )
end

function TestCsv.test_writing_round_trips_and_disarms_formulas()
    local folder <close> = t.folder()
    local path = folder.path .. "/out.csv"
    local words = { "=1+1", "'=x", "@a", "-b", 'say "hi", twice', "two\nlines", "#x", "a;b", "" }
    local columns = { ["+n"] = nd.concat(nd.rng(1):normal(6), NAN, math.huge, 1e-310), words = words }
    nd.write_csv(path, columns)
    close(nd.read_csv(path), columns, 0)
    lu.assertStrContains(t.read(path), "^'%+n,words\n[^,]*,'=1%+1\n", true)
    refuses("row 1 is a table", nd.write_csv, path, { a = { {} } })
    close(nd.read_csv(path), columns, 0)
    lu.assertEquals(t.shell("ls " .. folder.path), "out.csv\n")
end

TestData = {}

function TestData.test_filtering_and_design()
    local d = read_csv("age,sex,y\n30,M,1\n40,F,NA\n50,,3\n60,F,4\n")
    lu.assertEquals({
        #nd.drop_missing(d, "y"),
        #nd.drop_missing(d),
        #nd.filter(d, nd.where(nd.equal(d.sex, ""), 0, nd.equal(d.sex, "F"))),
        #nd.filter(d, { true, false, false, false }),
    }, { 3, 2, 2, 1 })
    refuses("missing (NaN) in row 3", nd.filter, d, nd.not_equal(d.sex, "F"))
    refuses("`sex` is missing in 1 row, first in row 3", nd.design, d, { "sex" })
    local X = nd.design(nd.drop_missing(d, "sex"), { "age", "sex" })
    close({ X.names, X }, { { "intercept", "age", "sexM" }, { { 1, 30, 1 }, { 1, 40, 0 }, { 1, 60, 0 } } })
    close({ nd.standardize(nd.columns(1, { 1, 2, 3 })) }, { { { 1, -1 }, { 1, 0 }, { 1, 1 } }, { 0, 2 }, { 1, 1 } })
    lu.assertEquals(
        tostring(nd.drop_missing(d)),
        "   age  sex  y\n1   30    M  1\n2   60    F  4\n2 rows, 3 columns"
    )
    refuses("Lua boolean", nd.filter, d, d.age == 30)
end

TestSvmlight = {}

function TestSvmlight.test_reading()
    for _, content in ipairs {
        "+1 1:0.5 3:2\n-1\n2 2:1e1\n",
        "\239\187\191# head\r\n1\tqid:4 3:2  1:.5 # note\r\n\r\n-1 \r2 2:10",
        "1 0:0.5 2:2\n-1\n2 1:10\n",
    } do
        local X, labels = read_svmlight(content)
        close({ nd.array(X), labels }, { { { 0.5, 0, 2 }, { 0, 0, 0 }, { 0, 10, 0 } }, { 1, -1, 2 } })
    end
    lu.assertEquals(read_svmlight("1 1:1\n", { columns = 9 }).columns, 9)
    refuses('line 2, at "2:x"', read_svmlight, "1 1:1\n1 2:x\n")
    refuses("repeated", read_svmlight, "1 2:1 2:1\n")
    refuses("out of range", read_svmlight, "1 99999999999:1\n")
end

-- Seeded mutations of good files. Each must be read or refused with a message of ours; CI runs this under ASan.
TestFuzz = {}

local function fuzz(seeds, who, read)
    local rng, folder <close> = nd.rng(tonumber(os.getenv("NADIR_FUZZ_SEED")) or 1), t.folder()
    local scraps = {
        '"',
        ",",
        ";",
        "\n",
        "\r",
        "\t",
        " ",
        "#",
        ":",
        "\0",
        "\255",
        "-",
        "e",
        "9999999999",
        "[",
        "{",
        "}",
        "\\",
        "null",
        ".",
        "0",
    }
    for trial = 1, tonumber(os.getenv("NADIR_FUZZ_TRIALS")) or 600 do
        local content = seeds[trial % #seeds + 1]
        for _ = 1, rng:integer(nil, 4) do
            local at, from = rng:integer(nil, 0, #content), rng:integer(nil, 0, #content)
            local scrap = rng:uniform() < 0.7 and scraps[rng:integer(nil, #scraps)]
                or content:sub(from, from + rng:integer(nil, 0, 12))
            content = content:sub(1, at) .. scrap .. content:sub(at + 1 + rng:integer(nil, 0, 3))
        end
        local succeeded, problem = pcall(read, folder:write("file", content))
        lu.assertTrue(
            succeeded or problem:find("^[^ ]*test_files.lua:%d+: " .. who) ~= nil,
            ("%q gave %s"):format(content, succeeded or problem)
        )
    end
end

function TestFuzz.test_csv()
    fuzz(
        { 'a,b,c\n1,"x ""y""",2.5\n# c\n3,z,NA\n', "T\n;a;b\n1;1,5;2\n2;3;4\n", "a b\n1  2\n3 4\n", "v\n1\n2\n" },
        "nd.read_csv",
        function(path) tostring(nd.read_csv(path)) end
    )
end

function TestFuzz.test_svmlight()
    fuzz({ "1 1:0.5 3:2 # c\n-1 qid:2 2:1\n" }, "nd.read_svmlight", function(path)
        local X, labels = nd.read_svmlight(path)
        return X.columns < 1e6 and nd.dot(labels, X)
    end)
end

function TestFuzz.test_json()
    fuzz({
        t.read(t.root .. "tests/formats/result-1.json"),
        nd.to_json { nd.sparse({ { 1, 0 } }), { [3] = "\255" }, nd.bounded(1, 0), "\u{E9}\n" },
    }, "nd.from_json", function(path) nd.from_json(t.read(path)) end)
end

function TestFuzz.test_checkpoints()
    fuzz({ t.read(t.root .. "tests/formats/checkpoint-1") }, "nd.map", function(path)
        assert(
            table.concat(nd.map(function(v) return v * v end, { 1, 2, 3 }, { checkpoint = path, workers = 1 }), " ")
                == "1 4 9"
        )
    end)
end
