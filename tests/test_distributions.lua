-- Densities, tails and quantiles where a plain formula loses its digits.
local core, lu, nd, t = require "nadir.core", require "luaunit", require "nadir", require "support"
local close = t.close

local INF, KINDS = math.huge, { "logpdf", "logcdf", "logsf" }

TestExtremes = {}

function TestExtremes.test_against_mpmath_alone_and_in_columns()
    local by_family = {}
    for _, row in ipairs(require "support.extremes") do
        by_family[row[1]] = by_family[row[1]] or {}
        table.insert(by_family[row[1]], { table.unpack(row, 2) })
    end
    for name, rows in pairs(by_family) do
        local count, columns = #rows[1] - #KINDS, {}
        for j = 1, count do
            columns[j] = {}
            for i, row in ipairs(rows) do
                columns[j][i] = row[j]
            end
        end
        for k, kind in ipairs(KINDS) do
            local together = nd[kind][name](table.unpack(columns))
            for i, row in ipairs(rows) do
                local label = ("%s.%s(%s)"):format(kind, name, table.concat(row, ", ", 1, count))
                -- With shapes near 1e15, the last bit of an argument moves a tail by as much.
                local tolerance = math.max(table.unpack(row, 1, count)) >= 1e9 and 1e-6 or 1e-10
                close(
                    { [label] = { nd[kind][name](table.unpack(row, 1, count)), together[i] } },
                    { [label] = { row[count + k], row[count + k] } },
                    { tolerance = tolerance, absolute = kind == "logpdf" and 1e-9 or 1e-300 }
                )
            end
        end
    end
end

function TestExtremes.test_a_count_adds_its_density_to_the_tail()
    local rng = nd.rng(5)
    for _ = 1, 200 do
        local size, p = nd.floor(10 ^ rng:uniform(nil, 1, 7)), 10 ^ rng:uniform(nil, -6, -0.01)
        local k = 1 + nd.floor((size - 1) * rng:uniform() ^ 4)
        for name, parameters in pairs {
            binomial = { size, p },
            poisson = { size * p },
            negative_binomial = { 1 / p, size },
        } do
            local function at(kind, x) return nd[kind][name](x, table.unpack(parameters)) end
            local accuracy = { tolerance = 1e-9, absolute = 1e-9 }
            close(nd.logsumexp { at("logcdf", k - 1), at("logpdf", k) }, at("logcdf", k), accuracy)
            close(nd.logsumexp { at("logsf", k), at("logpdf", k) }, at("logsf", k - 1), accuracy)
        end
    end
end

function TestExtremes.test_the_ends_of_the_line_and_missing_parameters()
    for _, case in ipairs(require "support.distributions") do
        local name, parameters = case[1], { table.unpack(case[2], 2) }
        local function at(kind, x) return nd[kind][name](x, table.unpack(parameters)) end
        local ends = { at("logpdf", { -INF, INF }), at("logcdf", { -INF, INF }), at("logsf", { -INF, INF }) }
        close({ [name] = ends }, { [name] = { { -INF, -INF }, { -INF, 0 }, { 0, -INF } } }, 0)
        parameters[#parameters] = 0 / 0
        lu.assertNaN(at("logsf", -1), name)
        lu.assertNaN(at("logpdf", 1), name)
    end
end

function TestExtremes.test_a_count_may_have_rounding()
    close(
        nd.logpdf.poisson({ 0.1 * 3 * 10, 3 - 1e-12, 3.01 }, 2),
        { math.log(4 / 3) - 2, math.log(4 / 3) - 2, -INF }
    )
    close(nd.logcdf.poisson({ 1 - 1e-12, 0.99 }, 2), { math.log(3) - 2, -2 })
    close(nd.logpdf.binomial(3, 3 - 1e-15, 0.5), math.log(1 / 8))
    lu.assertEquals(nd.logpdf.poisson(1e8 + 0.5, 1e8), -INF)
end

function TestExtremes.test_censored_counts_give_the_rate_in_silence()
    local output = t.script [[
        local fit = nd.mle(function(p)
            return nd.sum(nd.logpdf.binomial({ 58, 39 }, 20000, p)) + 3 * nd.logcdf.binomial(34, 20000, p)
        end, nd.probability(0.5))
        io.write(fit.x)]]
    close(tonumber(output), 0.001894800320518, 1e-7)
end

function TestExtremes.test_quantiles_of_t_against_mpmath()
    for _, case in ipairs {
        { 1e-300, 2.5, -8.76543788227999e+119 },
        { 1e-12, 0.3, -3.00718580879098e+38 },
        { 0.025, 1e15, -1.95996398454006 },
        { 0.025, 7, -2.36462425159279 },
        { 0.5 - 1e-12, 4, -2.66660767541301e-12 },
        { 1e-300, INF, -37.0470962993612 },
        { 1e-200, 1, -1e200 / math.pi },
    } do
        local p, df, quantile = table.unpack(case)
        close(
            { core.t_quantile(p, df), core.t_upper_tail(-quantile, df) },
            { quantile, p },
            { tolerance = 1e-11, absolute = 1e-320 }
        )
    end
    close({ core.t_quantile(0, 3), core.t_quantile(0.5, 3), core.t_quantile(0.75, 1) }, { -INF, 0, 1 }, 1e-14)
    close(core.chi_squared_upper_tail(1000, 2), math.exp(-500), { tolerance = 1e-12, absolute = 1e-320 })
end

function TestExtremes.test_polygamma_against_mpmath()
    for order, expected in pairs {
        [0] = { 3.317323157561823, -1000.57557193181, 1.103156640645243, 13.81551005796419 },
        { 14.72591216096129, 1000001.642533196, 0.3303577561002349, 1.000000500000167e-6 },
        { 68.7137925292703, -2000000002.397632, -0.1082040516417274, -1.0000010000005e-12 },
        { 768.9350646661422, 6000000000006.469, 0.07030584881725205, 2.000003000002e-18 },
        { 9738.671736569251, -2.400000000000002e+16, -0.06799599950673136, -6.00001200001e-24 },
    } do
        local values = core.elementwise.polygamma(nd.array { -2.3, 1e-3, 3.5, 1e6 }, order)
        close(values / nd.array(expected), nd.ones(4), 1e-13)
    end
end

function TestExtremes.test_quantiles_of_data_next_to_infinities()
    close(nd.quantile({ -INF, 1, 2, 3, INF }, { 0, 0.1, 0.25, 0.5, 0.75, 0.9 }), { -INF, -INF, 1, 2, 3, INF }, 0)
    lu.assertEquals(nd.median { -1.5e308, 1.5e308 }, 0)
end

function TestExtremes.test_short_globals_of_a_host_change_nothing()
    t.needs("cc")
    local folder <close> = t.folder()
    folder:write("host.c", "double dt = 0.01, pt, qt, pbeta, pgamma, lbeta, choose;")
    folder:write("script.lua", 'io.write(require("nadir.core").t_quantile(0.975, 7))')
    lu.assertEquals(t.shell(("cd %s && cc -shared -fPIC -o host.so host.c"):format(folder.path)), "")
    local output = folder:run("script.lua", "ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=./host.so")
    close(tonumber(output), 2.36462425159279, 1e-12)
end
