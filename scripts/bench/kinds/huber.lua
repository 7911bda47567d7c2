-- Regression with Huber's density and an unknown scale, with an `if` for each row.
local nd = require "nadir"

local ROWS, BEND = 20000, 1.345

local rng = nd.rng(1)
local X = nd.reshape(rng:normal(4 * ROWS), ROWS, 4)
local y = (1 + nd.dot(X, { 2, -1, 0.5, 0.2 }) + 0.7 * rng:student_t(ROWS, 3)):tolist()
local x1, x2, x3, x4 = table.unpack(nd.transpose(X):tolist())

local function loglik(p)
    local b0, b1, b2, b3, b4, scale = p.b0, p.b1, p.b2, p.b3, p.b4, p.scale
    local loss = 0
    for i = 1, #y do
        local r = math.abs((y[i] - (b0 + b1 * x1[i] + b2 * x2[i] + b3 * x3[i] + b4 * x4[i])) / scale)
        if r < BEND then
            loss = loss + 0.5 * r * r
        else
            loss = loss + BEND * (r - BEND / 2)
        end
    end
    return -loss - #y * math.log(scale)
end

local start = { b0 = 0, b1 = 0, b2 = 0, b3 = 0, b4 = 0, scale = nd.positive(1) }

return {
    data = { X = X, y = nd.array(y) },
    peers = { "TMB" },
    { name = "Huber, with a branch", fit = function(keep) keep(nd.mle(loglik, start)) end },
}
