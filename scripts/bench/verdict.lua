-- Fits disguised families of ordinary models from poor starts, and judges each verdict by an independent truth.
-- Usage: nadir scripts/bench/verdict.lua FIRST LAST [--unsolved] [--workers=N]   a line for each fault, and a table
--        nadir scripts/bench/verdict.lua NUMBER                                  all about one trial
-- Exits with 1 after a false success, a wrong error, or a trial that raised an error.
package.path = ("%s/../../tests/?.lua;%s"):format(arg[0]:match("^(.*)/") or ".", package.path)
local families, nd = require "support.property.families", require "nadir"
local trials, truth = require "support.property.trials", require "support.property.truth"
local map = require("support.property.plain").map

local COLUMNS = { "trials", table.unpack(truth.outcomes) }
table.move({ "wrong errors", "seconds" }, 1, 2, #COLUMNS + 1, COLUMNS)

local function show(label, values, digits)
    local words = map(values, function(value) return ("%." .. (digits or 9) .. "g"):format(value) end)
    print(("%-22s%s"):format(label, table.concat(words, ", ")))
end

local function explain(number)
    local trial = trials.draw(number)
    local result = trials.fit(trial)
    local verdict = truth.judge(trial, result)
    local names = map(trial.family.parameters, function(parameter) return parameter.name end)
    local function in_order(p)
        return map(names, function(name) return p[name] end)
    end
    print(trials.describe(trial))
    show("x", trial.x, 17)
    show("y", trial.y, 17)
    print(("\n%s\n\n%-22s%s"):format(result, "parameters", table.concat(names, ", ")))
    show("start", in_order(trial.start), 17)
    show("answer", in_order(result.x), 17)
    print("\nIn canonical coordinates, with costs in units of log-likelihood:")
    show("lower bounds", trial.lower)
    show("upper bounds", trial.upper)
    show("truth", trial.truth)
    show("reference", verdict.reference)
    show("answer", verdict.answer)
    if verdict.ending then show("descent ends at", verdict.ending) end
    show("cost above reference", { verdict.cost - verdict.reference_cost })
    if verdict.allowed then show("allowed", { verdict.allowed }) end
    print(("\n%s: %s\n%s"):format(verdict.outcome, verdict.reason, table.concat(verdict.wrong_errors, "\n")))
end

local function run(number)
    local trial, began = trials.draw(number), nd.clock()
    local result = trials.fit(trial)
    local seconds = nd.clock() - began
    local verdict = truth.judge(trial, result)
    return {
        family = trial.family.name,
        label = trials.describe(trial),
        outcome = verdict.outcome,
        reason = verdict.reason,
        wrong_error = verdict.wrong_errors[1],
        seconds = seconds,
    }
end

local function tally(records, family)
    local row = {}
    local function add(column, amount) row[column] = (row[column] or 0) + amount end
    for _, record in ipairs(records) do
        if not record.failed and (not family or record.family == family) then
            add("trials", 1)
            add(record.outcome, 1)
            add("wrong errors", record.wrong_error and 1 or 0)
            add("seconds", record.seconds)
        end
    end
    return row
end

local function print_row(name, row)
    local cells = map(
        COLUMNS,
        function(column) return ("%" .. #column .. (column == "seconds" and ".1f" or "d")):format(row[column] or 0) end
    )
    print(("%-21s%s"):format(name, table.concat(cells, "  ")))
end

local function survey(first, last, lists_unsolved, workers)
    local numbers = {}
    for number = first, last do
        numbers[#numbers + 1] = number
    end
    local records, failures = nd.map(run, numbers, { workers = workers, quiet = true })
    for i, record in ipairs(records) do
        if record.failed then
            print(("raised: %d: %s"):format(numbers[i], record.message))
        elseif record.outcome:find("^false") or lists_unsolved and record.outcome ~= "solved" then
            print(("%s: %s: %s"):format(record.outcome, record.label, record.reason))
        end
        if record.wrong_error then print(("wrong error: %s: %s"):format(record.label, record.wrong_error)) end
    end
    print(("\n%-21s%s"):format("family", table.concat(COLUMNS, "  ")))
    for _, family in ipairs(families) do
        print_row(family.name, tally(records, family.name))
    end
    local all = tally(records)
    print_row("all", all)
    return not failures and not all["false success"] and all["wrong errors"] == 0
end

local first, last, flags = math.tointeger(arg[1]), math.tointeger(arg[2]), table.concat(arg, " ")
if not first then error("usage: verdict.lua FIRST [LAST [--unsolved] [--workers=N]]", 0) end
if not last then return explain(first) end
os.exit(survey(first, last, flags:find("--unsolved", 1, true), math.tointeger(flags:match("%-%-workers=(%d+)"))))
