-- Tables as instruments, spreadsheets and people lay them out.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, errors, refuses = t.close, require "nadir.base.errors", t.refuses

local NAN = 0 / 0

local function read(content, options)
    local path = os.tmpname()
    local warn = errors.warn
    local _ <close> = setmetatable({}, {
        __close = function()
            errors.warn = warn
            os.remove(path)
        end,
    })
    -- Warnings have tests of their own.
    errors.warn = function() end
    assert(io.open(path, "wb")):write(content):close()
    return (nd.read_csv(path, options))
end

local function holds(content, columns, options)
    local d = read(content, options)
    close({ [content] = d }, { [content] = columns }, 0)
    lu.assertItemsEquals(nd.names(d), nd.names(columns), content)
end

local ROWS = "400,0.12\n410,0.25\n420,0.31\n"
local NAMED = { x = { 400, 410, 420 }, y = { 0.12, 0.25, 0.31 } }
local BARE = { V1 = NAMED.x, V2 = NAMED.y }

local function with(delimiter, text) return (text:gsub(",", delimiter)) end

TestNotes = {}

function TestNotes.test_notes_above_a_header()
    for _, notes in ipairs {
        "Instrument,UV-7\nSlit width,2\nScan speed,480\nAverages,3\n\n",
        "Instrument,UV-7\nSlit width,2\n",
        "[Header]\nGain=3\nMode=fast\nLamp=on\nRange=2\n[Data]\n",
        "Setting,Value,Unit\nSlit,2,nm\nSpeed,480,nm/min\n\n",
        'Notes:\n"Big" sample, kept cold\nby Ann, Bo, Cy\nfor 3 days\n\n',
        "// made by a script\n// on Monday\n// twice\n// over\n// again\n",
        ("Key,7\n"):rep(60) .. ",\n",
    } do
        for _, delimiter in ipairs { ",", ";", "\t", "  " } do
            holds(with(delimiter, notes .. "x,y\n" .. ROWS), NAMED)
        end
    end
    holds("Slit,2\nSpeed,480\n\nsample,y\nA,1\nB,2\n", { sample = { "A", "B" }, y = { 1, 2 } })
    holds("Model,UV-7\nSlit,2\n\nsample,y\nA,1\nB,2\n", { sample = { "A", "B" }, y = { 1, 2 } })
    holds("Operator,Ann\nSlit:,2\n\nsample,y\nA,1\nB,2\n", { sample = { "A", "B" }, y = { 1, 2 } })
    holds("Made by Ann\nin 2 days\n\nData:  x  y\n" .. with(" ", ROWS), NAMED)
end

function TestNotes.test_notes_above_bare_numbers()
    holds("Name: Bath\n\nA probe cools, slowly, in\n3 Observations\n\n" .. with("  ", ROWS), BARE)
    holds("Name: Bath\n\n3 Observations\nA probe cools in water\n\n" .. with("  ", ROWS), BARE)
    holds("Gain = 3\nMode = fast\n0 1 5\n", { V1 = { 0 }, V2 = { 1 }, V3 = { 5 } })
    holds("! Probe\n! cold\n" .. with(" ", ROWS), BARE)
    holds("Slit,2\nSpeed,480\n\n" .. ROWS, BARE)
    holds("Cooling\n" .. with("\t", ROWS), BARE)
    holds("Cooling\n1\t9.5\n2\t7.5\n", { V1 = { 1, 2 }, V2 = { 9.5, 7.5 } })
    holds("Cooling\n" .. ROWS, BARE)
    holds("Cooling\n0,1,7\n5,3,4\n", { V1 = { 0, 5 }, V2 = { 1, 3 }, V3 = { 7, 4 } })
    refuses("skip = 1 for a title", read, "Cooling curve\n0 1 7\n5 3 4\n")
    holds("Weights of the first batch\nin 2 lots\n\n1.5\n2.5\n", { V1 = { 1.5, 2.5 } })
end

function TestNotes.test_rows_are_never_taken_for_notes()
    refuses("line 2", read, "x,y\n390,oops\n\n" .. ROWS)
    refuses("line 2", read, "x,y\n<LOD,3\n\n" .. ROWS)
    refuses("line 2", read, "x,y\noops\n" .. ROWS)
    refuses("line 2", read, "x y\n390 oops\n\n" .. with(" ", ROWS))
    refuses("line 2", read, "x,y\n<LOD,<LOD\n" .. ROWS)
    refuses("line 6", read, "x,y\n" .. ROWS .. "\nu,v\n" .. ROWS)
    refuses("line 5", read, "name,v\nA,1\nB,2\n\nstat,value\nmean,1.5\n")
    refuses("line", read, "name,u,v\nA,1,2\nB,2,3\nC,3,4\n\nstat,value\nmean,2\n")
    holds(
        "name,note\nA,no 1\n\nB,is 3\nC,was 4\n",
        { name = { "A", "B", "C" }, note = { "no 1", "is 3", "was 4" } }
    )
    holds("x\tt\nM\tbig dog\nF\tcat 2\n", { x = { "M", "F" }, t = { "big dog", "cat 2" } })
    holds("x\nan old dog\nbig dog\ncat 2\n", { x = { "an old dog", "big dog", "cat 2" } })
    holds("x\nB6\nA1\nB5\nA2\n79\nA1\n", { x = { "B6", "A1", "B5", "A2", "79", "A1" } })
    holds("y\n1\n#N/A\n3\n", { y = { 1, NAN, 3 } })
end

function TestNotes.test_percent_signs()
    holds("% Model: beam\n% x  y\n" .. with("  ", ROWS), NAMED)
    holds("x,y\n400,0.12\n% lamp changed\n410,0.25\n420,0.31\n", NAMED)
    holds("% yield,y\n1,2\n", { ["% yield"] = { 1 }, y = { 2 } })
    holds("what,y\nmass,1\n% fat,2\n", { what = { "mass", "% fat" }, y = { 1, 2 } })
end

function TestNotes.test_files_of_nist()
    local count = 0
    for path in t.shell("ls " .. t.quote(t.reference("nist")) .. "/*/*.dat"):gmatch("[^\n]+") do
        local text, d = t.read(path), nd.read_csv(path)
        local names, numbers = text:match(".*\nData:([^\n]*)(.*)")
        lu.assertEquals(table.concat(nd.names(d), " "), names:gsub("%s+", " "):match("^ (.-) ?$"))
        lu.assertEquals(#d, tonumber(text:match("(%d+) Observations")), path)
        lu.assertEquals(d.y[1], tonumber(numbers:match("%S+")))
        lu.assertEquals(read(text:gsub("\nData: +y[^\n]*", "\n"), nil).V1:tolist(), d.y:tolist(), path)
        count = count + 1
    end
    lu.assertEquals(count, 38)
end

TestUnitsAndTotals = {}

function TestUnitsAndTotals.test_a_row_of_units_is_left_out()
    for _, row in ipairs {
        "s,mol/L",
        "nm,",
        "[furlongs],[-]",
        "(nm),(a.u.)",
        "°C,%",
        "µg/mL,1",
        "kg m^-3,-",
        "---,---",
        "-,-",
    } do
        holds("x,y\n" .. row .. "\n" .. ROWS, NAMED)
        holds("Slit,2\n\nx,y\n" .. row .. "\n" .. ROWS, NAMED)
    end
    holds("y\nkg\n1\n2\n", { y = { 1, 2 } })
    holds("id,y\nunits,smoots\nA,1\n", { id = { "A" }, y = { 1 } })
    holds("x,y\nsmoots,jiffies\n" .. ROWS, NAMED, { units = true })
    local doubtful = "id,y\nunit,1\nA,0.5\n"
    refuses("line 2 may hold units or data", read, doubtful)
    refuses("line 2 may hold units or data", read, "id,u,v\n-,1,1\nA,0.5,0.2\n")
    holds(doubtful, { id = { "unit", "A" }, y = { 1, 0.5 } }, { units = false })
    refuses('"nm" is not a number', read, "id,y\nA,nm\nB,1\nC,2\n")
    holds("sex,y\nM,1\nF,2\n", { sex = { "M", "F" }, y = { 1, 2 } })
end

local SITES = "site,n,rate\nnorth,12,1.5\nsouth,30,2.25\neast,7,4\n"

function TestUnitsAndTotals.test_a_footer_of_totals_is_left_out_with_a_warning()
    local output = t.script(([[
        for _, footer in ipairs { "Total,49,7.75", "TOTAL:,49,2.4", "Sum,49,\nMean,16.3,2.58\nSD,12.1,1.3",
            ",,\nAverage,16.33,2.6", "Total (3 sites),49,7.8" } do
            io.open("a.csv", "w"):write(%q, footer):close()
            io.write("<", #nd.read_csv("a.csv"), ">")
        end
        io.open("a.csv", "w"):write("year,n\n2020,1\n2021,5\nTotal,6\n"):close()
        io.write("<", nd.sum(nd.read_csv("a.csv").year), ">")]]):format(SITES))
    lu.assertEquals(output:gsub("[^<]*(%b<>)", "%1"), "<3><3><3><3><3><4041>")
    lu.assertEquals(select(2, output:gsub("left out the totals from line", "")), 6)
end

function TestUnitsAndTotals.test_a_doubtful_total_is_an_error()
    for _, last in ipairs { "Total,60,9", ",49,7.75", "Yhteensä,49,7.75" } do
        refuses("line 5 looks like a total of other rows; give ignore = { 5 }", read, SITES .. last)
        lu.assertEquals(#read(SITES .. last, { totals = "keep" }), 4)
    end
    refuses("line 4 looks like a total", read, "sex,n\nM,1\nF,2\nTotal,3\nM,4\nF,5\nTotal,9\n")
    refuses("line 5 looks like a total", read, "x,y\n1,2.5\n2,4\n3,7\n,13.5\n")
    refuses("line 2 looks like a total", read, "sex,n\nTotal,3\nM,1\nF,2\n")
end

function TestUnitsAndTotals.test_rows_that_only_resemble_totals_are_data()
    lu.assertEquals(#read("firm,sales\nShell,380\nBP,240\nTotal,260\n"), 3)
    lu.assertEquals(#read("diet,id\nnone of it,1\nsome,2\nall,3\n"), 3)
    lu.assertEquals(#read("a,b\n1,2\n2,4\n3,6\n"), 3)
    lu.assertEquals(#read("stat,v\nmin,1\nmax,3\nmean,2\n"), 3)
    lu.assertEquals(#read("a,b\n0,0\n0,0\n0,0\n0,0\n"), 4)
end

TestCells = {}

function TestCells.test_one_column_of_decimal_commas()
    holds("mass\n1,5\n2\n4,75\n", { mass = { 1.5, 2, 4.75 } })
    holds("mass\n1,5\n2,05\n", { mass = { 1.5, 2.05 } })
    refuses('decimal = ","', read, "mass\n1,5\n2,25\n3,75\n")
    holds("mass\n1,5\n2,25\n", { mass = { 1.5, 2.25 } }, { decimal = "," })
    holds("1,5\n2,25\n", { V1 = { 1.5, 2.25 } }, { decimal = "," })
    refuses('decimal = ","', read, "mass\n1,5E-3\n2,5E-3\n")
    refuses("ambiguous", read, "price\n987\n1,234\n")
    holds('"mass"\n"1",5\n"2",25\n', { mass = { 5, 25 } })
end

function TestCells.test_thousands_and_exponents()
    holds('a,b\n"1,234.5","2,000"\n987.25,1\n', { a = { 1234.5, 987.25 }, b = { 2000, 1 } })
    holds('a,b\n"1,234,567",1\n"1,000",2\n', { a = { 1234567, 1000 }, b = { 1, 2 } })
    holds('a,b\n"1,234",1\n0.5,2\n', { a = { 1234, 0.5 }, b = { 1, 2 } })
    holds('a,b\n"1,200",1.5\n"3,000",2\n', { a = { 1200, 3000 }, b = { 1.5, 2 } })
    holds("a;b\n1.234,5;2.000\n", { a = { 1234.5 }, b = { 2000 } })
    holds("a,b,c\n1.5D+03,2d-1,1D2\n", { a = { 1500 }, b = { 0.2 }, c = { "1D2" } })
    refuses("expected a value", nd.from_json, "1.5D3")
end

function TestCells.test_quoted_text_is_kept_to_the_byte()
    for _, text in ipairs { "  a", "a\t", "a\r\nb", "a\rb\n\n# c", "a\tb  c", "x 1\u{A0}000", "\u{A0}a", 'a, "b"' } do
        for _, delimiter in ipairs { ",", "\t", " " } do
            local content = with(delimiter, 'n,note\r\n" 4 ",@\r\nend\r\n9,b\r\n')
            holds(content:gsub("@", '"' .. text:gsub('"', '""') .. '"'), { n = { 4, 9 }, note = { text, "b" } }, {
                thousands = " ",
                ignore = { 3 + select(2, text:gsub("\r\n", "\n"):gsub("[\r\n]", "")) },
            })
        end
    end
    holds('a,b\n"x",5" nail\n', { a = { "x" }, b = { '5" nail' } })
end

function TestCells.test_identifiers_keep_their_digits()
    local long = "id,y\n9007199254740993,1\n9007199254740992,2\n.,3\n12,4\n"
    holds(long, { id = { "9007199254740993", "9007199254740992", "", "12" }, y = { 1, 2, 3, 4 } })
    close(read(long, { numbers = { "id" } }).id, { 2 ^ 53, 2 ^ 53, NAN, 12 }, 0)
    holds("n\n602214076000000000000000\n18014398509481984\n", { n = { 6.02214076e23, 2 ^ 54 } })
    holds('zip,month\n"01234","07"\n"1234","12"\n', { zip = { "01234", "1234" }, month = { 7, 12 } })
    refuses("too long to keep its digits", nd.from_json, "[12345678901234567891]")
    lu.assertEquals(
        nd.from_json("[9007199254740993, 123456789012345680000]"),
        { 9007199254740993, 1.2345678901234568e20 }
    )
end

function TestCells.test_no_column_is_lost()
    holds("a,a,a_2,a\n1,2,3,4\n", { a = { 1 }, a_3 = { 2 }, a_2 = { 3 }, a_4 = { 4 } })
    holds(",y\n1990,1\n1991,2\n", { V1 = { 1990, 1991 }, y = { 1, 2 } })
    holds(",y\n0,1\n2,2\n4,3\n", { V1 = { 0, 2, 4 }, y = { 1, 2, 3 } })
end

function TestCells.test_any_text_and_long_integers_come_back_as_written()
    local folder <close> = t.folder()
    local path, rng = folder.path .. "/out.csv", nd.rng(3)
    local scraps = { " ", "\t", "\r", "\n", '"', ",", ";", "|", "#", "%", "=", "'", "\u{A0}", "word" }
    for _ = 1, 60 do
        local words = {}
        for i = 1, 3 do
            words[i] = scraps[rng:integer(nil, #scraps)] .. "x" .. scraps[rng:integer(nil, #scraps)]
        end
        nd.write_csv(path, { a = words, code = { "007", "7", "010" }, id = { 1, 2, (1 << 53) + 1 } })
        holds(t.read(path), { a = words, code = { "007", "7", "010" }, id = { "1", "2", "9007199254740993" } })
    end
end
