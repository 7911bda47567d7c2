-- Two normals for the waits between eruptions of Old Faithful, from poor starts, with bootstrap intervals.
local nd = require "nadir"

local d = nd.read_csv((arg[0]:match("^.*/") or "") .. "data/faithful.csv")

local function model(waiting)
    return function(p)
        local short = p.share * nd.exp(nd.logpdf.normal(waiting, p.mean[1], p.sd[1]))
        local long = (1 - p.share) * nd.exp(nd.logpdf.normal(waiting, p.mean[2], p.sd[2]))
        return nd.log(short + long)
    end
end

local function start(mean) return { share = nd.probability(0.5), mean = mean, sd = nd.positive { 6, 6 } } end

local ranges = { mean = { 40, 100 }, sd = { 1, 20 } }
local search = nd.multistart(model(d.waiting), start { 70, 70 }, { solver = nd.mle, ranges = ranges, starts = 40 })
print(search)
print()
print(
    nd.bootstrap(
        d.waiting,
        function(waiting) return nd.mle(model(waiting), start(search.best.x.mean)) end,
        { replicates = 200 }
    )
)

return search.best
