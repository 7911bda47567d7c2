---The bootstrap: by rows, by clusters or from a model, with percentile or BCa intervals.
local array = require "nadir.array"
local core = require "nadir.core"
local effects = require "nadir.result.effects"
local errors = require "nadir.base.errors"
local further = require "nadir.array.further"
local inference = require "nadir.inference"
local new_layout = require "nadir.model.layout"
local new_resampler = require "nadir.inference.resample"
local new_snapshot = require "nadir.parallel.snapshot"
local numbers = require "nadir.base.numbers"
local parallel = require "nadir.parallel"
local random = require "nadir.array.random"
local results = require "nadir.result"
local returns = require "nadir.model.returns"
local reuse = require "nadir.model.reuse"
local text = require "nadir.base.text"

local WHO, NAN, MOST_JACKKNIFE_GROUPS = "nd.bootstrap", 0 / 0, 400
local rules = errors.rules

local OPTIONS = {
    replicates = {
        "a whole number from 2 to 10 million",
        function(value) return rules.size[2](value) and value >= 2 and value <= 1e7 end,
    },
    level = rules.share,
    method = errors.one_of("percentile", "bca"),
    simulate = rules.call,
    cluster = {
        "a column's name, or a label for each row",
        function(value) return type(value) == "string" or rules.list[2](value) end,
        is_list = true,
    },
}
for name, rule in pairs(parallel.OPTIONS) do
    OPTIONS[name] = rule
end

---Hyndman and Fan's sixth definition, which is the usual one for the bootstrap.
local function quantile(sorted, share)
    local position = math.max(1, math.min(share * (#sorted + 1), #sorted))
    local below = math.floor(position)
    return share == share
            and sorted[below] + (position - below) * (sorted[math.min(below + 1, #sorted)] - sorted[below])
        or NAN
end

local function normal_quantile(p) return core.t_quantile(p, math.huge) end

---Efron's (1987) shift of a share, for bias and for skewness.
local function adjusted(share, sorted, estimate, jackknife)
    local draws = array.array(sorted)
    local bias = normal_quantile(array.mean(array.less(draws, estimate) + array.equal(draws, estimate) / 2))
    local influence = array.mean(jackknife) - jackknife
    local squares, z = array.sum(influence ^ 2), bias + normal_quantile(share)
    local acceleration = squares ~= 0 and array.sum(influence ^ 3) / (6 * squares ^ 1.5) or 0
    return acceleration * z < 1 and core.t_upper_tail(-(bias + z / (1 - acceleration * z)), math.huge) or NAN
end

---The successes as a matrix with a row each; the failures, less tasks that Ctrl-C left; and whether all succeeded.
local function sort_out(values, first, last, size)
    local rows, failures = {}, {}
    for index = first, last do
        local value = values[index]
        if not parallel.is_failure(value) then
            rows[#rows + 1] = value
        elseif not value.interrupted then
            failures[#failures + 1] = value
        end
    end
    return rows[1] and array.array(rows) or array.zeros(0, size), failures, #rows == last - first + 1
end

local function limits(replicates, jackknife, estimate, level)
    local lower, upper = estimate * NAN, estimate * NAN
    for i = 1, #replicates >= 2 and #estimate or 0 do
        local sorted = replicates:column(i):tolist()
        table.sort(sorted)
        for limit, share in pairs { [lower] = (1 - level) / 2, [upper] = (1 + level) / 2 } do
            limit[i] =
                quantile(sorted, jackknife and adjusted(share, sorted, estimate[i], jackknife:column(i)) or share)
        end
    end
    return lower, upper
end

---Runs the user's estimate in silence, and gives its numbers as one vector; an unconverged fit is an error.
local function flat_estimate(estimate, sample, layout)
    local was_silent = results.silent
    local _ <close> = setmetatable({}, { __close = function() results.silent = was_silent end })
    results.silent = true
    local value = returns.terms(WHO, estimate, further.dropped(estimate(sample)))
    local fit = results.is_result(value) and value or nil
    if fit and not results.has_estimates(fit) then
        errors.fail("%s: the fit did not converge (%s): %s", WHO, fit.status, fit.message)
    end
    fit = fit and effects.with_coefficients(fit)
    layout = layout or fit and results.origin(fit).layout or new_layout(WHO .. ": the estimate", value)
    local theta = fit and results.origin(fit).theta or layout:flatten(value, WHO .. ": each estimate")
    if #theta ~= layout.size then
        errors.fail(
            "%s: a refit has %d parameters instead of %d, as when a resample lacks a level of a factor",
            WHO,
            #theta,
            layout.size
        )
    end
    if not numbers.are_finite(theta) then errors.fail("%s: an estimate is not finite", WHO) end
    return theta, layout, fit
end

---The same outside a task, where what the estimate changes must be undone here. Also tells whether that is `original`.
local function estimate_and_undo(estimate, sample, original, layout)
    local snapshot <close> = new_snapshot({ estimate }, function() return original end, 1)
    local theta, its_layout, fit = flat_estimate(estimate, sample, layout)
    return theta, its_layout, fit, snapshot:undo_item(1)
end

---Runs the replicates and then, for BCa, the jackknife: it leaves out one unit at a time, or with many a random group.
local function refit(sample, resampler, estimate, options, layout, seconds)
    local units = resampler and resampler.units
    local count, seed = math.tointeger(options.replicates) or 1000, random.job_seed(options.seed)
    local groups = options.method == "bca" and math.min(units, MOST_JACKKNIFE_GROUPS) or 0
    local group_of = groups > 0 and random.rng(seed, -1):permutation(units) % groups + 1
    local function resample(index)
        local rng = random.rng(seed, -1 - index)
        if options.simulate then
            return returns.terms(WHO, options.simulate, further.dropped(options.simulate(rng, sample)))
        end
        local drawn = index <= count and rng:integer(units, units)
            or array.which(array.not_equal(group_of, index - count))
        return resampler:take(drawn)
    end
    local values = parallel.run {
        who = WHO,
        count = count + groups,
        seed = seed,
        workers = options.workers,
        seconds = seconds,
        checkpoint = options.checkpoint,
        quiet = options.quiet,
        shared = { estimate, options.simulate, sample, options.cluster, resampler and resampler:renewed_keys() },
        item = groups > 0 and function(index) return index > count and count end or nil,
        run = function(index) return (flat_estimate(estimate, resample(index), layout)) end,
    }
    local replicates, failures = sort_out(values, 1, count, layout.size)
    local jackknife, _, complete = sort_out(values, count + 1, count + groups, layout.size)
    return replicates, failures, groups > 0 and (complete and jackknife or array.ones(2, layout.size) * NAN), count
end

---Why the figures may mislead, if they may.
local function doubt_about(replicates, failures, jackknife, count)
    if #replicates + #failures < count then
        return ("interrupted after %d of %d replicates"):format(#replicates + #failures, count)
    elseif failures[1] then
        return ("%d refits failed and are left out, which can bias the figures; the first: %s"):format(
            #failures,
            failures[1].message
        )
    elseif jackknife and array.sum(array.isnan(jackknife)) > 0 then
        return "a refit of the jackknife did not finish, so there are no BCa limits"
    elseif array.sum(array.max(replicates, "columns") - array.min(replicates, "columns")) == 0 then
        return "every replicate is the same; does the function use the resampled data that it is given?"
    end
end

local function doubt_about_names(tied, labels)
    local names = {}
    for k, i in ipairs(array.which(tied)) do
        names[k] = labels[i]
    end
    return ("there is no error for what changes with the clusters' labels (%s), since each draw gets a new label; \z
        where their values matter, read them from a copy of the column"):format(text.list(names))
end

---@param sample any a table of columns, a list or an array
---@param estimate fun(resampled: any): any a fit, or numbers in any shape
---@param options? table
---@return table
return function(sample, estimate, options)
    errors.check(WHO, "the second argument", estimate, rules.call)
    options = errors.check_options(WHO, options, OPTIONS)
    if options.simulate and (options.cluster or options.method == "bca") then
        errors.fail("%s: `simulate` goes with neither `cluster` nor BCa", WHO)
    end
    local _ <close> = reuse.share()
    local level, began = options.level or 0.95, core.clock()
    local theta, layout, fit, changes_sample = estimate_and_undo(estimate, sample, sample)
    local seconds = core.clock() - began
    local function estimate_for(other) return (estimate_and_undo(estimate, other, sample, layout)) end
    local resampler = not options.simulate
            and new_resampler(sample, options.cluster, estimate_for, theta, changes_sample)
        or nil
    local replicates, failures, jackknife, count = refit(sample, resampler, estimate, options, layout, seconds)
    local lower, upper = limits(replicates, jackknife, theta, level)
    local se = #replicates >= 2 and array.sd(replicates, "columns") or theta * NAN
    local labels, tied = fit and (fit.labels or fit.names) or layout:names(), resampler and resampler.tied
    if tied then
        se, lower, upper = array.where(tied, NAN, se), array.where(tied, NAN, lower), array.where(tied, NAN, upper)
    end
    local answer = {
        estimate = layout:shape(theta),
        se = layout:shape(se, 0),
        lower = layout:shape(lower),
        upper = layout:shape(upper),
        replicates = {},
        failed = #failures,
        failures = failures,
        level = level,
        method = options.method or "percentile",
    }
    for k = 1, #replicates do
        answer.replicates[k] = layout:shape(array.array(replicates[k]))
    end
    local intervals = ("%s%% %s intervals"):format(text.number(100 * level), jackknife and "BCa" or "percentile")
    local title = ("Bootstrap: %s, %d failed; %s"):format(text.count(count, "replicate"), #failures, intervals)
    local doubts = { tied and doubt_about_names(tied, labels) }
    doubts[#doubts + 1] = doubt_about(replicates, failures, jackknife, count)
    for _, doubt in ipairs(doubts) do
        title = title .. "\n" .. text.wrap("warning: " .. text.printable(doubt), "  ")
        if not options.quiet then errors.warn(WHO .. ": " .. doubt) end
    end
    local columns = { { "estimate", theta }, { "se", se }, { "lower", lower }, { "upper", upper } }
    return inference.printable(answer, labels, title, columns, inference.resolution(theta, se, lower, upper))
end
