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
        { nd.ols(nd.columns(1, { 1, 2, 4 }), { 1, 3, 4 }), {}, "fitted value" },
        { search, {}, "optimum 2" },
        { search, { kind = "values" }, "run" },
        { nd.minimize(function(x) return x end, 0, t.quiet()), {}, "end" },
    } do
        case[1]:plot(folder.path .. "/picture.svg", case[2])
        lu.assertStrContains(t.read(folder.path .. "/picture.svg"), ">" .. case[3] .. "<")
    end
    fit:plot(folder.path .. "/picture.PNG")
    lu.assertEquals(t.read(folder.path .. "/picture.PNG"):sub(2, 4), "PNG")
    lu.assertStrContains(t.script("nd.minimize(nd.cosh, 1):plot()"), "iterates")
    t.refuses(".svg or .png", fit.plot, fit, "picture.pdf")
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

function TestPlots.test_the_curve_passes_through_the_fitted_values()
    local x = nd.linspace(1, 400, 400)
    local function ringing(at, a) return a * nd.sin(2 * at) end
    local function running(at, a) return a * nd.cumsum(nd.sin(at) ^ 2) end
    for _, model in ipairs { ringing, running } do
        local fit = nd.curve_fit(model, x, model(x, 3) + nd.rng(1):normal(400), 1)
        local line, heights = require("nadir.report.panels").fit(fit, {})[1][2], {}
        for k, at in ipairs(line.x) do
            heights[math.tointeger(at) or 0] = line.y[k]
        end
        t.close(table.move(heights, 1, 400, 1, {}), model(x, fit.x))
    end
end
