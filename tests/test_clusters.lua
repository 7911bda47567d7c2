-- The cluster bootstrap. For the mean of G cluster means m, its error is √Σ(m - mean)² / G.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close = t.close

local MEANS = nd.array { 12, 95, 40, 71, 8, 55, 23, 88, 64, 31, 102, 47 }
local G = #MEANS
local SE = math.sqrt(nd.sum((MEANS - nd.mean(MEANS)) ^ 2)) / G

---Two pupils in each school, with two scores each.
local function schools(label)
    local d = { school = {}, pupil = {}, score = {} }
    for row = 1, 4 * G do
        local school, pupil = (row + 3) // 4, (row + 1) // 2
        d.school[row], d.pupil[row] = label(school), label(pupil)
        d.score[row] = MEANS[school] + ({ -1.5, 0.25, 0.5, 0.75 })[(row - 1) % 4 + 1] * school
    end
    return d
end

local function mean_of_groups(score, codes)
    return nd.mean(nd.group_sum(score, codes) / nd.group_sum(nd.ones(#codes), codes))
end

local function bootstrap(d, estimate, options)
    options = t.quiet(options)
    options.cluster, options.replicates, options.workers =
        options.cluster or "school", options.replicates or 1000, 1
    return nd.bootstrap(d, estimate, options)
end

local LABELS = {
    function(k) return k end,
    function(k) return 100 + 7 * k end,
    function(k) return "no. " .. k end,
    function(k) return 1 + k / 100 end,
}

TestClusters = {}

function TestClusters.test_a_cluster_drawn_twice_is_two_and_so_are_its_groups()
    for _, label in ipairs(LABELS) do
        local d = schools(label)
        local function estimate(s)
            assert(type(s.school[1]) == type(d.school[1]))
            local school, pupil = nd.factor(s.school), nd.factor(s.pupil)
            return { mean_of_groups(s.score, school), mean_of_groups(s.score, pupil), nd.max(school), nd.max(pupil) }
        end
        for _, cluster in ipairs { "school", table.move(d.school, 1, 4 * G, 1, {}), (nd.factor(d.school)) } do
            local boot = bootstrap(d, estimate, { cluster = cluster })
            close({ boot.se, boot.lower[3], boot.lower[4], boot.failed }, { { SE, SE, 0, 0 }, G, 2 * G, 0 }, 0.06)
        end
    end
end

function TestClusters.test_matrices_and_records()
    local d, records = schools(LABELS[1]), {}
    for row, school in ipairs(d.school) do
        records[row] = { school, d.score[row] }
    end
    local function estimate(rows) return mean_of_groups(nd.array(rows):column(2), nd.array(rows):column(1)) end
    for _, sample in ipairs { records, nd.array(records) } do
        close(bootstrap(sample, estimate, { cluster = d.school }).se, SE, 0.06)
    end
    close(nd.array(records):column(1), d.school, 0)
end

function TestClusters.test_codes_stay_indices_in_the_jackknife_too()
    local d = schools(LABELS[1])
    local function estimate(s)
        local fit = nd.least_squares(function(effect) return effect[s.school] - s.score end, nd.zeros(G), t.quiet())
        return { mean = nd.mean(fit.x[s.school]), first = fit.x[1], pupils = mean_of_groups(s.score, s.pupil) }
    end
    local boot = bootstrap(d, estimate, { method = "bca" })
    close({ boot.se, boot.failed }, { { mean = SE, first = 0 / 0, pupils = SE }, 0 }, 0.06)
    close(boot.upper.mean - boot.lower.mean, 2 * 1.96 * SE, 0.1)
    lu.assertStrContains(tostring(boot), "(first)")
end

function TestClusters.test_values_that_matter_are_kept_or_the_error_is_withheld()
    local d = schools(function(k) return k <= G and MEANS[k] or 0 end)
    d.size = nd.array(d.school)
    close(bootstrap(d, function(s) return { nd.mean(s.size), nd.mean(s.school) } end).se, { SE, 0 / 0 }, 0.06)
end

function TestClusters.test_doses_from_1_on_are_no_labels()
    local d = schools(LABELS[1])
    d.dose = nd.array(d.school)
    close(bootstrap(d, function(s) return nd.mean(s.dose) end).se, math.sqrt((G ^ 2 - 1) / 12 / G), 0.06)
end

function TestClusters.test_a_checkpoint_with_merged_clusters_is_refused()
    local folder <close> = t.folder()
    local d = { school = { 1, 1, 2, 3 }, score = { 1, 2, 4, 8 } }
    local function run(path)
        local function estimate(s) return mean_of_groups(s.score, (nd.factor(s.school))) end
        return bootstrap(d, estimate, { replicates = 4, checkpoint = path })
    end
    t.refuses(
        "delete it",
        run,
        folder:write("merged", t.read(t.root .. "tests/formats/checkpoint-1-merged-clusters"))
    )
    close(run(folder.path .. "/new").replicates, run(folder.path .. "/new").replicates, 0)
end
