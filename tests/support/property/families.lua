-- Ordinary models, each written twice: `user` as people write it, and `canonical` for one well-scaled observation.
--
-- A curve gives its prediction from (x, parameters), and a likelihood its logarithm, less any constant, from
-- (x, y, parameters), with `draw` to simulate y. `x` is the range of the design. `shift_x` and `shift_y` are the
-- largest powers of ten by which the model lets an origin move, and `counts` says that y has no units.
-- `ridge` tells whether a point lies where a whole line of parameters gives one and the same fit.
-- A family with kinks brings its own `descend`, and `absolute` fits by absolute deviations rather than squares.
local P, kinks = require "support.property.parameters", require "support.property.kinks"
local nd, plain = require "nadir", require "support.property.plain"
local abs, exp, log = math.abs, math.exp, math.log
local lgamma, log1p, log_mixture, log_rising = plain.lgamma, plain.log1p, plain.log_mixture, plain.log_rising

local ALIKE = 1e-3 -- along a ridge the value is of fourth order in the gap, which is so resolved no better

local function alike(a, b, scale) return abs(a - b) <= ALIKE * abs(scale or a) end

--- Terms of heights `a` and `b` that nearly cancel magnify a gap: they are on their way to infinity, not on a ridge.
local function uncancelled(a, b) return (a + b) / (abs(a) + abs(b)) end

local function one_decay(c) return alike(c[2], c[4], c[2] * uncancelled(c[1], c[3])) end

local function one_peak(c)
    local scale = c[3] * uncancelled(c[1], c[4])
    return alike(c[2], c[5], scale) and alike(abs(c[3]), abs(c[6]), scale)
end

local function bell(x, centre, width) return exp(-((x - centre) / width) ^ 2 / 2) end
local function user_bell(x, centre, width) return nd.exp(-(x - centre) ^ 2 / (2 * width ^ 2)) end
local function normal(y, mean, sd) return -((y - mean) / sd) ^ 2 / 2 - log(sd) end
local function poisson(y, mean) return y * log(mean) - mean end

local function slope(name, low, high)
    return P.number(name, low, high, { convert = function(d) return d.sy / d.sx end })
end

local function regression(low, high, link, extra)
    return { P.coefficient(0, 1, low, high, link), P.coefficient(1, 1, 0.5, 1.5, link), extra }
end

local function quadratic(low, high, link)
    return {
        P.coefficient(0, 2, low, high, link),
        P.coefficient(1, 2, -1, 1, link),
        P.coefficient(2, 2, -1, -0.3, link),
    }
end

return {
    {
        name = "decay",
        x = { 0, 1 },
        parameters = { P.height("a", 1, 3), P.rate("k", 1.5, 6) },
        user = function(x, p) return p.a * nd.exp(-p.k * x) end,
        canonical = function(x, a, k) return a * exp(-k * x) end,
    },
    {
        name = "decay, offset",
        x = { 0, 1 },
        shift_y = 9,
        parameters = { P.height("a", 1, 3), P.rate("k", 2, 6), P.level("c", 0.2, 1) },
        user = function(x, p) return p.a * nd.exp(-p.k * x) + p.c end,
        canonical = function(x, a, k, c) return a * exp(-k * x) + c end,
    },
    {
        name = "time constant",
        x = { 0, 1 },
        shift_y = 9,
        parameters = { P.height("a", 1, 3), P.width("tau", 0.15, 0.5), P.level("c", 0.2, 1) },
        user = function(x, p) return p.a * nd.exp(-x / p.tau) + p.c end,
        canonical = function(x, a, tau, c) return a * exp(-x / tau) + c end,
    },
    {
        name = "two rates",
        x = { 0, 1 },
        parameters = { P.height("a", 2, 5), P.rate("fast", 8, 20), P.height("b", 1, 3), P.rate("slow", 0.7, 2) },
        user = function(x, p) return p.a * nd.exp(-p.fast * x) + p.b * nd.exp(-p.slow * x) end,
        canonical = function(x, a, fast, b, slow) return a * exp(-fast * x) + b * exp(-slow * x) end,
        ridge = one_decay,
    },
    {
        name = "two time constants",
        x = { 0.03, 1 },
        parameters = {
            P.height("a", 3, 8),
            P.width("fast", 0.06, 0.12),
            P.height("b", 1, 3),
            P.width("slow", 0.5, 1.5),
        },
        user = function(x, p) return p.a * nd.exp(-x / p.fast) + p.b * nd.exp(-x / p.slow) end,
        canonical = function(x, a, fast, b, slow) return a * exp(-x / fast) + b * exp(-x / slow) end,
        ridge = one_decay,
    },
    {
        name = "growth",
        x = { -1, 1 },
        shift_x = 2,
        parameters = {
            P.height("a", 0.5, 2, { convert = function(d, c) return d.sy * exp(-c[2] * d.x0 / d.sx) end }),
            P.rate("k", 0.4, 2),
        },
        user = function(x, p) return p.a * nd.exp(p.k * x) end,
        canonical = function(x, a, k) return a * exp(k * x) end,
    },
    {
        name = "Gaussian peak",
        x = { -1, 1 },
        shift_x = 9,
        parameters = { P.height("a", 1, 3), P.position("mu", -0.4, 0.4, P.beside(3)), P.width("w", 0.12, 0.4) },
        user = function(x, p) return p.a * user_bell(x, p.mu, p.w) end,
        canonical = function(x, a, mu, w) return a * bell(x, mu, w) end,
    },
    {
        name = "peak, background",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        parameters = {
            P.height("a", 1, 3),
            P.position("mu", -0.4, 0.4, P.beside(3)),
            P.width("w", 0.12, 0.3),
            P.level("c", 0.2, 1),
        },
        user = function(x, p) return p.a * user_bell(x, p.mu, p.w) + p.c end,
        canonical = function(x, a, mu, w, c) return a * bell(x, mu, w) + c end,
    },
    {
        name = "Lorentzian",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        parameters = {
            P.height("a", 1, 3),
            P.position("mu", -0.4, 0.4, P.beside(3)),
            P.width("w", 0.1, 0.3),
            P.level("c", 0.2, 1),
        },
        user = function(x, p) return p.a / (1 + ((x - p.mu) / p.w) ^ 2) + p.c end,
        canonical = function(x, a, mu, w, c) return a / (1 + ((x - mu) / w) ^ 2) + c end,
    },
    {
        name = "two peaks",
        x = { -1, 1 },
        shift_x = 9,
        parameters = {
            P.height("a1", 1, 3),
            P.position("mu1", -0.5, -0.25, P.beside(3)),
            P.width("w1", 0.1, 0.2),
            P.height("a2", 1, 3),
            P.position("mu2", 0.25, 0.5, P.beside(6)),
            P.width("w2", 0.1, 0.2),
        },
        user = function(x, p) return p.a1 * user_bell(x, p.mu1, p.w1) + p.a2 * user_bell(x, p.mu2, p.w2) end,
        canonical = function(x, a1, mu1, w1, a2, mu2, w2) return a1 * bell(x, mu1, w1) + a2 * bell(x, mu2, w2) end,
        ridge = one_peak,
    },
    {
        name = "Michaelis-Menten",
        x = { 0.03, 1 },
        parameters = { P.height("V", 1, 3), P.width("K", 0.08, 0.6) },
        user = function(x, p) return p.V * x / (p.K + x) end,
        canonical = function(x, V, K) return V * x / (K + x) end,
    },
    {
        name = "logistic curve",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        parameters = {
            P.level("bottom", 0.1, 0.5),
            P.level("top", 1.5, 3),
            P.position("mid", -0.3, 0.3, P.beside(4)),
            P.width("w", 0.08, 0.25),
        },
        user = function(x, p) return p.bottom + (p.top - p.bottom) / (1 + nd.exp((p.mid - x) / p.w)) end,
        canonical = function(x, bottom, top, mid, w) return bottom + (top - bottom) / (1 + exp((mid - x) / w)) end,
    },
    {
        name = "Hill",
        x = { 0.03, 1 },
        parameters = { P.height("V", 1, 3), P.width("K", 0.15, 0.45), P.shape("n", 1.2, 4) },
        user = function(x, p) return p.V * x ^ p.n / (p.K ^ p.n + x ^ p.n) end,
        canonical = function(x, V, K, n) return V / (1 + (K / x) ^ n) end,
    },
    {
        name = "power law",
        x = { 0.1, 2 },
        parameters = {
            P.height("a", 1, 3, { convert = function(d, c) return d.sy / d.sx ^ c[2] end }),
            P.number("b", 0.3, 2.5),
        },
        user = function(x, p) return p.a * x ^ p.b end,
        canonical = function(x, a, b) return a * x ^ b end,
    },
    {
        name = "line",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        parameters = regression(0.5, 2),
        user = function(x, p) return p.b0 + p.b1 * x end,
        canonical = function(x, b0, b1) return b0 + b1 * x end,
    },
    {
        name = "quadratic",
        x = { -1, 1 },
        shift_x = 4,
        shift_y = 9,
        parameters = quadratic(0.5, 2),
        user = function(x, p) return p.b0 + p.b1 * x + p.b2 * x ^ 2 end,
        canonical = function(x, b0, b1, b2) return b0 + (b1 + b2 * x) * x end,
    },
    {
        name = "logistic regression",
        x = { -2, 2 },
        shift_x = 9,
        counts = true,
        parameters = regression(-1, 1, "link"),
        draw = function(rng, x, b0, b1) return rng:bernoulli(nil, 1 / (1 + exp(-b0 - b1 * x))) end,
        user = function(x, y, p) return nd.logpdf.bernoulli_logit(y, p.b0 + p.b1 * x) end,
        canonical = function(x, y, b0, b1) return -plain.softplus((1 - 2 * y) * (b0 + b1 * x)) end,
    },
    {
        name = "Poisson regression",
        x = { -1, 1 },
        shift_x = 9,
        counts = true,
        parameters = regression(0.5, 4, "link"),
        draw = function(rng, x, b0, b1) return rng:poisson(nil, exp(b0 + b1 * x)) end,
        user = function(x, y, p) return nd.logpdf.poisson(y, nd.exp(p.b0 + p.b1 * x)) end,
        canonical = function(x, y, b0, b1) return y * (b0 + b1 * x) - exp(b0 + b1 * x) end,
    },
    {
        name = "Poisson quadratic",
        x = { -1, 1 },
        shift_x = 4,
        counts = true,
        parameters = quadratic(1.5, 4, "link"),
        draw = function(rng, x, b0, b1, b2) return rng:poisson(nil, exp(b0 + (b1 + b2 * x) * x)) end,
        user = function(x, y, p) return nd.logpdf.poisson_log(y, p.b0 + p.b1 * x + p.b2 * x ^ 2) end,
        canonical = function(x, y, b0, b1, b2)
            local eta = b0 + (b1 + b2 * x) * x
            return y * eta - exp(eta)
        end,
    },
    {
        name = "gamma regression",
        x = { -1, 1 },
        shift_x = 9,
        parameters = regression(-1, 1, "log", P.shape("shape", 1, 8)),
        draw = function(rng, x, b0, b1, shape) return rng:gamma(nil, shape, shape / exp(b0 + b1 * x)) end,
        user = function(x, y, p) return nd.logpdf.gamma(y, p.shape, p.shape / nd.exp(p.b0 + p.b1 * x)) end,
        canonical = function(x, y, b0, b1, shape)
            local excess = log(y) - b0 - b1 * x
            return shape * (log(shape) + excess - exp(excess)) - lgamma(shape)
        end,
    },
    {
        name = "negative binomial", -- at the larger sizes, some samples have no overdispersion and so no maximum
        counts = true,
        parameters = { P.shape("mu", 2, 12), P.shape("size", 1, 25) },
        draw = function(rng, _, mu, size) return rng:negative_binomial(nil, size, mu) end,
        user = function(_, y, p)
            local ways = nd.lgamma(y + p.size) - nd.lgamma(p.size) - nd.lgamma(y + 1)
            return ways + p.size * nd.log(p.size / (p.size + p.mu)) + y * nd.log(p.mu / (p.size + p.mu))
        end,
        canonical = function(_, y, mu, size)
            return log_rising(size, y) + y * log(mu) - (size + y) * log1p(mu / size)
        end,
    },
    {
        name = "Weibull survival", -- `draw` also gives x: 1 for a death, and 0 for one who left alive
        parameters = { P.shape("shape", 0.7, 4), P.spread("scale", 0.5, 2) },
        draw = function(rng, _, shape, scale)
            local death, exit = rng:weibull(nil, shape, scale), rng:uniform(nil, 0.5 * scale, 3 * scale)
            return math.min(death, exit), death < exit and 1 or 0
        end,
        user = function(died, y, p)
            return nd.where(died, nd.logpdf.weibull(y, p.shape, p.scale), nd.logsf.weibull(y, p.shape, p.scale))
        end,
        canonical = function(died, y, shape, scale)
            local log_hazard = shape * log(y / scale)
            return (died > 0 and log(shape) + log_hazard or 0) - exp(log_hazard)
        end,
    },
    {
        name = "Student t",
        shift_y = 9,
        parameters = { P.level("mu", 0.5, 2, P.beside(2)), P.spread("s", 0.5, 1.5), P.shape("df", 1.5, 6) },
        draw = function(rng, _, mu, s, df) return rng:student_t(nil, df, mu, s) end,
        user = function(_, y, p) return nd.logpdf.student_t(y, p.df, p.mu, p.s) end,
        canonical = function(_, y, mu, s, df)
            return log_rising(df / 2, 0.5) - log(s) - (df + 1) / 2 * log1p(((y - mu) / s) ^ 2 / df)
        end,
    },
    {
        name = "two normals",
        shift_y = 9,
        parameters = {
            P.share("w", 0.3, 0.7),
            P.level("mu1", -1.5, -0.7, P.beside(3)),
            P.spread("s1", 0.3, 0.6),
            P.level("mu2", 0.7, 1.5, P.beside(5)),
            P.spread("s2", 0.3, 0.6),
        },
        draw = function(rng, _, w, mu1, s1, mu2, s2)
            return rng:uniform() < w and rng:normal(nil, mu1, s1) or rng:normal(nil, mu2, s2)
        end,
        user = function(_, y, p)
            local first, second = nd.logpdf.normal(y, p.mu1, p.s1), nd.logpdf.normal(y, p.mu2, p.s2)
            return nd.log(p.w * nd.exp(first) + (1 - p.w) * nd.exp(second))
        end,
        canonical = function(_, y, w, mu1, s1, mu2, s2)
            return log_mixture(w, normal(y, mu1, s1), normal(y, mu2, s2))
        end,
        ridge = function(c) return alike(c[2], c[4], c[3]) and alike(c[3], c[5]) end,
    },
    {
        name = "two Poissons",
        counts = true,
        parameters = { P.share("w", 0.3, 0.7), P.shape("low", 1, 4), P.shape("high", 5, 15) },
        draw = function(rng, _, w, low, high) return rng:poisson(nil, rng:uniform() < w and low or high) end,
        user = function(_, y, p)
            local first, second = nd.logpdf.poisson(y, p.low), nd.logpdf.poisson(y, p.high)
            return nd.log(p.w * nd.exp(first) + (1 - p.w) * nd.exp(second))
        end,
        canonical = function(_, y, w, low, high) return log_mixture(w, poisson(y, low), poisson(y, high)) end,
        ridge = function(c) return alike(c[2], c[3]) end,
    },
    {
        name = "absolute deviations",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        absolute = true,
        parameters = regression(0.5, 2),
        user = function(x, p) return p.b0 + p.b1 * x end,
        canonical = function(x, b0, b1) return b0 + b1 * x end,
        descend = kinks.best_line,
    },
    {
        name = "broken stick",
        x = { -1, 1 },
        shift_x = 9,
        shift_y = 9,
        parameters = {
            P.level("c", 0.5, 2),
            slope("before", -1, 0.3),
            slope("after", 1.5, 3),
            P.position("knot", -0.5, 0.5),
        },
        user = function(x, p) return p.c + nd.where(nd.less(x, p.knot), p.before, p.after) * (x - p.knot) end,
        canonical = function(x, c, before, after, knot) return c + (x < knot and before or after) * (x - knot) end,
        descend = kinks.slide_knot,
        on_kink = kinks.knot_on_a_point,
        ridge = kinks.knot_isolates_a_point,
    },
}
