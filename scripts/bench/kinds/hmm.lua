-- A hidden Markov model with three Gaussian states, by the scaled forward algorithm in a plain loop.
local nd = require "nadir"

local STEPS = 10000
local MOVE = { { 0.90, 0.07, 0.03 }, { 0.05, 0.85, 0.10 }, { 0.04, 0.08, 0.88 } }
local MEAN, SD = { -2, 0, 2.5 }, { 0.8, 0.6, 1.1 }

local rng, y, state = nd.rng(1), {}, 1
for i = 1, STEPS do
    y[i] = rng:normal(nil, MEAN[state], SD[state])
    local u, chance = rng:uniform(), MOVE[state]
    state = u < chance[1] and 1 or u < chance[1] + chance[2] and 2 or 3
end

local function loglik(p)
    local mean, precision = p.mean, { 1 / p.sd[1], 1 / p.sd[2], 1 / p.sd[3] }
    local move = { p.from1, p.from2, p.from3 }
    local prior, joint, sum = { 1 / 3, 1 / 3, 1 / 3 }, {}, 0
    for i = 1, #y do
        for j = 1, 3 do
            local z = (y[i] - mean[j]) * precision[j]
            joint[j] = prior[j] * math.exp(-0.5 * z * z) * precision[j]
        end
        local total = joint[1] + joint[2] + joint[3]
        sum = sum + math.log(total)
        for k = 1, 3 do
            prior[k] = (joint[1] * move[1][k] + joint[2] * move[2][k] + joint[3] * move[3][k]) / total
        end
    end
    return sum - 0.5 * #y * math.log(2 * math.pi)
end

local start = {
    mean = { -1, 0.5, 2 },
    sd = nd.positive { 1, 1, 1 },
    from1 = nd.simplex { 0.8, 0.1, 0.1 },
    from2 = nd.simplex { 0.1, 0.8, 0.1 },
    from3 = nd.simplex { 0.1, 0.1, 0.8 },
}

return {
    data = { y = nd.array(y) },
    peers = { "JAX", "TMB" },
    { name = "hidden Markov model", fit = function(keep) keep(nd.mle(loglik, start)) end },
}
