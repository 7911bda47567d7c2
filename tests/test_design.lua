local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local trial = { dose = { 1, 2, 3, 1, 2, 4 }, site = { "east", "east", "north", "north", "west", "west" } }
-- Exactly 10 + 2 dose, with 3 more in the north and 5 less in the west.
local yield = { 12, 14, 19, 15, 9, 13 }
local X = nd.design(trial, { "dose", "site" })

TestDesign = {}

function TestDesign.test_new_data_keep_the_terms_and_levels()
    local new = nd.design({ dose = { 5, 6 }, site = { "west", "north" }, other = { 0, 0 } }, X)
    close({ new.names, new }, { X.names, { { 1, 5, 0, 1 }, { 1, 6, 1, 0 } } }, 0)
    close(nd.design({ dose = { 7 }, site = { "east" } }, new), { { 1, 7, 0, 0 } }, 0)
    close(nd.ols(X, yield):predict(new).value, { 15, 25 })
    local coded = nd.design(trial, { "dose", "site" }, { intercept = false, factors = { "dose" } })
    close(nd.design({ dose = nd.array { 3 }, site = { "west" } }, coded), { { 0, 0, 1, 0, 0, 1 } }, 0)
    refuses("`dose` is 2.5 in row 1", nd.design, { dose = { 2.5 }, site = { "west" } }, coded)
end

function TestDesign.test_new_data_that_do_not_fit_are_refused()
    refuses('`site` is "south" in row 2', nd.design, { dose = { 1, 2 }, site = { "west", "south" } }, X)
    refuses("`site` is missing", nd.design, { dose = { 1 }, site = { "" } }, X)
    refuses("`dose` is text here", nd.design, { dose = { "high" }, site = { "west" } }, X)
    refuses("no column `site`", nd.design, { dose = { 1 } }, X)
    refuses("its own options", nd.design, trial, X, { intercept = false })
    refuses("the very matrix", nd.design, trial, (nd.standardize(X)))
end

function TestDesign.test_a_factor_of_one_level_adds_no_column()
    local single = nd.design({ site = { "east", "east" }, dose = { 3, 4 } }, { "site", "dose" })
    close({ single.names, single }, { { "intercept", "dose" }, { { 1, 3 }, { 1, 4 } } }, 0)
end

function TestDesign.test_rows_and_copies_of_a_design_keep_its_names()
    local all, other_order = { 1, 2, 3, 4, 5, 6 }, nd.design(trial, { "site", "dose" })
    local shifted = nd.design({ dose = { 1, 2, 3 }, site = { "centre", "north", "west" } }, { "dose", "site" })
    for _, fit in ipairs { nd.ols(X, yield), nd.ols(X[all], yield), nd.ols(X:copy(), yield) } do
        close(fit:predict(other_order[{ 3, 5 }]).value, { 19, 9 })
        close(fit:predict(other_order:copy()).value, yield)
    end
    local fit = nd.ols(X[all], yield)
    refuses("first level", fit.predict, fit, shifted[{ 1 }])
end

function TestDesign.test_predict_pairs_columns_by_name()
    for _, fit in ipairs {
        nd.ols(X, yield),
        nd.ols(X, yield, { labels = { "a", "b", "c", "d" } }),
        nd.curve_fit(nd.dot, X, yield, nd.zeros(4), { sigma = 1 }),
    } do
        close(fit:predict(nd.design(trial, { "site", "dose" })).value, yield)
        close(fit:predict({ { 1, 5, 0, 1 } }).value, { 15 })
        local function predict(sites)
            return fit:predict(nd.design({ dose = { 1, 2, 3 }, site = sites }, { "dose", "site" }))
        end
        refuses("sitesouth", predict, { "north", "south", "west" })
        refuses('first level of `site` is "centre"', predict, { "centre", "north", "west" })
        lu.assertFalse((pcall(predict, { "north", "west", "west" })))
    end
end

function TestDesign.test_against_R()
    local d = t.example_data "birthwt"
    local new = { age = { 12, 50 }, lwt = { 130, 85 }, race = { 3, 2 }, smoke = { 1, 0 } }
    local errors, warnings = require "nadir.base.errors", {}
    local warn = errors.warn
    for _, case in ipairs(require "support.designs") do
        local terms, intercept, row, predicted = table.unpack(case)
        local design = nd.design(d, terms, { intercept = intercept, factors = { "race", "smoke" } })
        errors.warn = function(message) warnings[#warnings + 1] = message end
        local for_new = nd.design(new, design)
        errors.warn = warn
        local found = { design[7], nd.ols(design, d.low):predict(for_new).value }
        close({ [terms] = found }, { [terms] = { row, predicted } }, 1e-9)
    end
    lu.assertEquals(#warnings, 2)
    lu.assertStrContains(warnings[1], "bs(age): some values lie outside 14 to 45")
end

function TestDesign.test_labels_and_reference_levels()
    local crossed = nd.design(trial, { "site*poly(dose, 2)" }, { reference = { site = "north" } })
    lu.assertEquals(
        table.concat(crossed.names, " "),
        "intercept siteeast sitewest poly(dose)1 poly(dose)2 siteeast:poly(dose)1 sitewest:poly(dose)1 \z
            siteeast:poly(dose)2 sitewest:poly(dose)2"
    )
    close(nd.ols(nd.design(trial, "dose + site", { reference = { site = "west" } }), yield).x, { 5, 2, 5, 8 })
    lu.assertEquals(nd.design(trial, "dose", { reference = { dose = 3 } }).names[2], "dose1")
    lu.assertEquals(nd.design({ ["a*b (kg)"] = { 1, 2 } }, { "a*b (kg)" }).names, { "intercept", "a*b (kg)" })
end

function TestDesign.test_polynomials_are_orthonormal_far_from_zero()
    local P = nd.design({ year = 1e9 + nd.range(40) }, "poly(year, 10)", { intercept = false })
    close(nd.dot(nd.transpose(P), P), nd.identity(10), { absolute = 1e-13 })
end

function TestDesign.test_a_basis_from_other_data_is_refused()
    for _, term in ipairs { "poly(dose, 2)", "ns(dose, 2)" } do
        local fit = nd.ols(nd.design(trial, term), yield)
        close(fit:predict(nd.design(trial, term)).value, fit.fitted)
        refuses("built on other data", fit.predict, fit, nd.design({ dose = { 1, 2, 3 } }, term))
    end
end

function TestDesign.test_mistaken_terms_are_explained()
    for term, message in pairs {
        ["dose:sit"] = "did you mean `site`",
        ["log(dose)"] = "add a column",
        ["factor(dose)"] = "option `factors`",
        ["dose^2"] = "poly(x, 2)",
        ["y ~ dose"] = "after the ~",
        ["dose - 1"] = "intercept = false",
        ["dose +"] = "empty",
        ["poly(dose, 4)"] = "5 distinct values",
        ["poly(site, 2)"] = "needs numbers",
        ["ns(dose, k)"] = "`k` is not a number",
        ["ns(dose, dof = 2)"] = "did you mean `df`",
        ["bs(dose, 2)"] = "at least 3",
        ["bs(dose, knots = { 9 })"] = "between 1 and 4",
    } do
        refuses(message, nd.design, trial, term)
    end
    refuses('no level "south"', nd.design, trial, "site", { reference = { site = "south" } })
end
