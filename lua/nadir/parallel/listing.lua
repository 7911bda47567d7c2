---The result of a multi-start as text.
local digest = require "nadir.parallel.digest"
local errors = require "nadir.base.errors"
local results = require "nadir.result"
local text = require "nadir.base.text"

local M = {}

local TITLES = { sample = "Multi-start", hopping = "Basin hopping", evolution = "Differential evolution" }

---@param failures { status: string }[]
---@return string
function M.count_reasons(failures)
    local counts, parts = {}, {}
    for _, failure in ipairs(failures) do
        counts[failure.status] = (counts[failure.status] or 0) + 1
    end
    for k, status in ipairs(errors.sorted_keys(counts)) do
        parts[k] = ("%d %s"):format(counts[status], status)
    end
    return table.concat(parts, ", ")
end

---@return string|nil
local function passed_over(runs)
    local count, first = 0, nil
    for _, run in ipairs(runs) do
        count, first = count + (run.errors or 0), first or run.first_error
    end
    return first
        and text.wrap(
            ("%s met an error, and went unused; the first was: %s"):format(
                text.count(count, "descent"),
                text.printable(first)
            ),
            "  "
        )
end

---Runs are independent in every search, so `unseen` holds for their ends; but only plain starts end at every optimum.
local function outlook(search)
    local is_large = search.unseen > 0.1
    local percent =
        text.number(is_large and math.floor(100 * search.unseen + 0.5) or 100 * search.unseen, is_large and 3 or 2)
    if search.search == "sample" then
        return ("An estimated %s%% of starts would lead to optima not yet seen."):format(percent)
    end
    return text.wrap(
        ("Each run gives only the best optimum that it met. An estimated %s%% of further runs would end at one \z
        that is not listed."):format(percent)
    )
end

---@return string
function M.show(search)
    local lines = {
        ("%s: %d %s from %s"):format(
            TITLES[search.search],
            #search.optima,
            #search.optima == 1 and "optimum" or "optima",
            text.count(#search.runs, search.search == "sample" and "start" or "run")
        ),
    }
    if search.best then
        local shown, rows = math.min(#search.best.names, 6), { { "", "value", "hits" } }
        for i = 1, shown do
            rows[1][3 + i] = text.printable(results.label(search.best, i))
        end
        for k, at in ipairs(text.ends(#search.optima, 20)) do
            local optimum = search.optima[at]
            rows[k + 1] = at and { tostring(at), text.number(digest(optimum).value, 10), tostring(optimum.hits) }
                or { "..." }
            if at then
                local origin = results.origin(optimum)
                local se = optimum.se ~= nil and origin.layout:flatten(optimum.se, "se") or {}
                for i = 1, shown do
                    rows[k + 1][3 + i] = text.estimate(origin.theta[i], se[i])
                end
            end
        end
        lines[2] = "\n" .. text.table(rows, "r") .. "\n"
    end
    if search.failed > 0 then
        lines[#lines + 1] = ("%s did not converge: %s."):format(
            text.count(search.failed, "run"),
            M.count_reasons(search.failures)
        )
    end
    if search.lower then
        lines[#lines + 1] = text.wrap(
            ("warning: run %d reached the better value %s without converging (%s): %s."):format(
                search.lower.index,
                text.number(search.lower.value, 10),
                search.lower.status,
                text.printable(search.lower.message)
            ),
            "  "
        )
    end
    lines[#lines + 1] = passed_over(search.runs)
    lines[#lines + 1] = search.best and outlook(search)
    return table.concat(lines, "\n")
end

return M
