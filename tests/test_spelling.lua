-- A misspelt parameter's error names it, wherever its nil has gone.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local START, Y = { mu = 1, sigma = 2 }, nd.array { 1, 2, 4 }
local HINT = "there is no parameter `sgima`; did you mean `sigma`?"

local function bowl(p) return p.mu ^ 2 + (p.sigma - 1) ^ 2 end

TestSpelling = {}

function TestSpelling.test_any_use_in_any_function()
    for _, model in ipairs {
        function(p) return p.mu * p.sgima end,
        function(p) return Y * p.sgima end,
        function(p) return math.exp(p.sgima) end,
        function(p) return nd.logpdf.normal(Y, p.mu, p.sgima) end,
        function(p)
            local sd, shift = p.sgima, p.optional or 0
            return shift + 2 * sd
        end,
    } do
        t.refuses(HINT, nd.mle, model, START)
    end
    t.refuses(HINT, nd.curve_fit, function(x, p) return x / p.sgima end, Y, Y, START)
    t.refuses(HINT, nd.gradient, function(p) return -p.sgima end, START)
    t.refuses(HINT, nd.minimize, bowl, START, { subject_to = function(p) return nd.at_most(p.sgima, 1) end })
    local function nested(p) return nd.exp(p.peaks[1].width) end
    t.refuses("`peaks[1]` has no `width`; the choices are mu, sigma", nd.minimize, nested, { peaks = { START } })
end

function TestSpelling.test_absent_parameters_stay_nil()
    local function model(p)
        assert(p.sgima == nil and getmetatable(p) == nil)
        return bowl(p)
    end
    t.close(nd.minimize(model, START).x.sigma, 1, 1e-8)
    local problem = select(2, pcall(nd.minimize, function(p) return (p.sgima or 1) * START.scale end, START))
    lu.assertNotStrContains(problem, "sgima")
end
