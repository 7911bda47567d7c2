local lu, nd, t = require "luaunit", require "nadir", require "support"

local function kinetics(names)
    local d = t.example_data("puromycin")
    return nd.curve_fit(
        function(conc, p) return p.b[1] * conc / (p.b[2] + conc) end,
        d.conc,
        d.rate,
        { b = { 200, 0.1 } },
        { labels = { b = names } }
    )
end

TestPlots = {}

function TestPlots.setUp() t.needs("gnuplot") end

function TestPlots.test_every_picture_has_its_axes()
    local folder <close> = t.folder()
    local fit, search = kinetics { "top", "half" }, nd.multistart(math.cos, 0, { ranges = { -9, 9 }, starts = 12 })
    for _, case in ipairs {
        { fit, {}, "residual" },
        { fit, { logx = true }, "0.1" },
        { fit, { kind = "history" }, "iteration" },
        { fit, { kind = "path" }, "b[half]" },
        { fit, { kind = "profile" }, "deviance" },
        { fit, { kind = "ellipse", parameters = { "b[2]", "b[top]" } }, "95% ellipse" },
        { fit:profile(1), {}, "b[top]" },
        { nd.check_gradient(math.exp, math.exp, 1), {}, "relative error" },
        { nd.root_between(math.cos, 1, 2), {}, "iterates" },
        { nd.ols(nd.columns({ 3, 1, 2 }, { 1, 2, 4 }), { 1, 3, 4 }), {}, "fitted value" },
        { search, {}, "optimum 2" },
        { search, { kind = "values" }, "run, best first" },
        { nd.minimize(function(x) return x end, 0, t.quiet()), {}, "end" },
    } do
        case[1]:plot(folder.path .. "/picture.svg", case[2])
        lu.assertStrContains(t.read(folder.path .. "/picture.svg"), ">" .. case[3] .. "<")
    end
    fit:plot(folder.path .. "/picture.PNG")
    lu.assertEquals(t.read(folder.path .. "/picture.PNG"):sub(2, 4), "PNG")
    lu.assertStrContains(t.script("nd.minimize(nd.cosh, 1):plot()"), "iterates")
    t.refuses(".svg, .png or .pdf", fit.plot, fit, "picture.jpg")
end

function TestPlots.test_labels_and_file_names_stay_text()
    local folder <close> = t.folder()
    local label = ("`touch %s/a`'\nsystem('touch %s/b')#<script>x_1&#x"):format(folder.path, folder.path)
    local fit = kinetics { "<script>", "</svg><script>'\\" }
    for _, name in ipairs { "|touch c.svg", "page.html" } do
        local path = folder.path .. "/" .. name
        fit[name:find("html") and "report" or "plot"](fit, path, { title = label, xlabel = "x_1 & y" })
        lu.assertNotStrContains(t.read(path), "<script")
        lu.assertStrContains(t.read(path), "x_1 &amp; y")
    end
    nd.chart({ { x = { 1, 2 }, y = { 3, 4 }, label = label } }, folder.path .. "/chart.svg")
    lu.assertNotStrContains(t.read(folder.path .. "/chart.svg"), "<script")
    lu.assertEquals(t.shell("LC_ALL=C ls " .. folder.path), "chart.svg\npage.html\n|touch c.svg\n")
end

function TestPlots.test_labels_come_out_as_written()
    local folder <close> = t.folder()
    local path, punctuation = folder.path .. "/chart.svg", [[!"#$%'()*+,-./:;=?@[\]^_`{|}~1]]
    nd.chart(
        { { x = { 1, 2 }, y = { 3, 4 }, label = "'90s" }, { x = { 1, 2 }, y = { 4, 3 }, label = "µg\\n\\101" } },
        path,
        { ylabel = "f''(x)", title = punctuation }
    )
    for _, label in ipairs { "'90s", "µg\\n\\101", "f''(x)", punctuation } do
        lu.assertStrContains(t.read(path), ">" .. label .. "<")
    end
end

function TestPlots.test_the_users_gnuplot_settings_change_nothing()
    local folder <close> = t.folder()
    folder:write(".gnuplot", 'set label "DRAFT" at graph 0.5, 0.5')
    folder:write("draw.lua", 'require("nadir").chart { { x = { 1, 2 }, y = { 3, 4 } } }')
    lu.assertEquals(
        { folder:run("draw.lua", "HOME=$PWD GNUTERM=absent") },
        { folder:run("draw.lua", "HOME=/none"), 0 }
    )
end

function TestPlots.test_every_kind_of_result_has_a_report()
    local folder <close> = t.folder()
    for _, result in ipairs {
        kinetics(),
        nd.root(math.cos, 1),
        nd.mle(math.log, -1, t.quiet()),
        nd.linear_cg({ { 2 } }, { 1 }),
        nd.from_json(nd.to_json(kinetics())),
        nd.mle(function(w) return nd.dot({ 1, 2 }, nd.log(w)) end, nd.simplex { 0.5, 0.5 }),
        nd.ols(nd.columns({ 1, 2, 3 }, { 2, 4, 6 }), { 1, 3, 2 }),
    } do
        result:report(folder.path .. "/page.html")
        local page = t.read(folder.path .. "/page.html")
        lu.assertStrContains(page, result.status)
        lu.assertNotStrContains(page:gsub('xmlns[%w:]*="[^"]*"', ""), "http:")
    end
end

function TestPlots.test_all_else_works_without_gnuplot()
    local output = t.script(
        [[local r = nd.minimize(nd.cosh, 1) r:report("page.html")
        print(io.open("page.html"):read("a"):match("need gnuplot")) r:plot()]],
        "PATH=/none"
    )
    lu.assertStrContains(output, "^need gnuplot\nnadir: script.lua:2: result:plot: pictures need gnuplot", true)
end

function TestPlots.test_a_pdf_has_its_size_and_text_grows_with_the_picture()
    local folder <close> = t.folder()
    local fit, path = kinetics(), folder.path .. "/picture."
    fit:plot(path .. "pdf", { width = 320, height = 240, title = "@{x_1}`'" })
    lu.assertStrContains(t.read(path .. "pdf"), "^%%PDF.*/MediaBox %[ 0 0 240 180 %]", true)
    local function font(options)
        fit:plot(path .. "svg", options)
        return tonumber(t.read(path .. "svg"):match('font%-size="([%d.]+)"[^<]*<text>residual<'))
    end
    t.close({ font { width = 1440 } / font {}, font { font_size = 9 } }, { 2, 12 }, 1e-3)
end

function TestPlots.test_the_report_shows_data_sets_and_the_plane()
    local folder <close> = t.folder()
    local function model(w, r) return { ["<b>"] = r / nd.complex(1, w), plain = r * w } end
    local y = model(nd.array { 1, 2, 3 }, 2)
    y.plain = y.plain + { 0.1, -0.1, 0.1 }
    nd.curve_fit(model, { 1, 2, 3 }, y, 1):report(folder.path .. "/page.html", { logx = true })
    local page = t.read(folder.path .. "/page.html")
    for _, expected in ipairs { "<td>&lt;b&gt;</td><td>6</td>", ">&lt;b>, imaginary<", "Complex plane" } do
        lu.assertStrContains(page, expected)
    end
    lu.assertNotStrContains(page, "<b>")
end
