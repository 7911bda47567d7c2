-- The 27 NIST StRD nonlinear regression problems, read from NIST's own .dat files.
--
--   local nist = require "support.nist"
--   for _, p in ipairs(nist.load(folder)) do ... end
--
-- Each problem has
--   name, difficulty ("lower", "average" or "higher"), n (rows)
--   x, y                     columns as in the file (Nelson has x1 and x2, and no x)
--   starts                   {start1, start2}; start 1 is the far one
--   certified, certified_sd  parameters and their standard deviations
--   rss                      certified residual sum of squares
--   model(b, i)              prediction for row i
--   response(i)              what model(b, i) predicts: y[i], or log y[i] for Nelson
--
-- certified_sd is the Gauss-Newton one, sqrt(diag((J'J)^-1) * rss / (n - #b)).
-- Two traps, both in the files: Lanczos1's parameters, rounded to 11 digits, give 4.0e-21
-- and not its certified rss of 1.4e-25; Rat43 states 9 degrees of freedom but uses 11.
-- Models look up math.* at every call, so a host may replace those functions.

local nist = {}

local function saturation(b, x) return b[1] * (1 - math.exp(-b[2] * x)) end

local function chwirut(b, x) return math.exp(-b[1] * x) / (b[2] + b[3] * x) end

local function lanczos(b, x)
    return b[1] * math.exp(-b[2] * x) + b[3] * math.exp(-b[4] * x) + b[5] * math.exp(-b[6] * x)
end

local function gauss(b, x)
    return b[1] * math.exp(-b[2] * x)
              + b[3] * math.exp(-(x - b[4])^2 / b[5]^2)
              + b[6] * math.exp(-(x - b[7])^2 / b[8]^2)
end

local function cubic_ratio(b, x)
    return (b[1] + b[2] * x + b[3] * x^2 + b[4] * x^3) / (1 + b[5] * x + b[6] * x^2 + b[7] * x^3)
end

local function enso(b, x)
    local w = 2 * math.pi * x
    return b[1] + b[2] * math.cos(w / 12) + b[3] * math.sin(w / 12)
                  + b[5] * math.cos(w / b[4]) + b[6] * math.sin(w / b[4])
                  + b[8] * math.cos(w / b[7]) + b[9] * math.sin(w / b[7])
end

-- Lower difficulty first, then average, then higher.
local formulas = {
    { "Misra1a", saturation },
    { "Chwirut2", chwirut },
    { "Chwirut1", chwirut },
    { "Lanczos3", lanczos },
    { "Gauss1", gauss },
    { "Gauss2", gauss },
    { "DanWood", function(b, x) return b[1] * x^b[2] end },
    { "Misra1b", function(b, x) return b[1] * (1 - (1 + b[2] * x / 2)^(-2)) end },
    { "Kirby2", function(b, x) return (b[1] + b[2] * x + b[3] * x^2) / (1 + b[4] * x + b[5] * x^2) end },
    { "Hahn1", cubic_ratio },
    { "Nelson", function(b, x1, x2) return b[1] - b[2] * x1 * math.exp(-b[3] * x2) end },
    { "MGH17", function(b, x) return b[1] + b[2] * math.exp(-x * b[4]) + b[3] * math.exp(-x * b[5]) end },
    { "Lanczos1", lanczos },
    { "Lanczos2", lanczos },
    { "Gauss3", gauss },
    { "Misra1c", function(b, x) return b[1] * (1 - (1 + 2 * b[2] * x)^(-0.5)) end },
    { "Misra1d", function(b, x) return b[1] * b[2] * x / (1 + b[2] * x) end },
    { "Roszman1", function(b, x) return b[1] - b[2] * x - math.atan(b[3] / (x - b[4])) / math.pi end },
    { "ENSO", enso },
    { "MGH09", function(b, x) return b[1] * (x^2 + x * b[2]) / (x^2 + x * b[3] + b[4]) end },
    { "Thurber", cubic_ratio },
    { "BoxBOD", saturation },
    { "Rat42", function(b, x) return b[1] / (1 + math.exp(b[2] - b[3] * x)) end },
    { "MGH10", function(b, x) return b[1] * math.exp(b[2] / (x + b[3])) end },
    { "Eckerle4", function(b, x) return (b[1] / b[2]) * math.exp(-0.5 * ((x - b[3]) / b[2])^2) end },
    { "Rat43", function(b, x) return b[1] / (1 + math.exp(b[2] - b[3] * x))^(1 / b[4]) end },
    { "Bennett5", function(b, x) return b[1] * (b[2] + x)^(-1 / b[3]) end },
}

local function numbers(text, where)
    local list = {}
    for word in text:gmatch("%S+") do
        list[#list + 1] = (tonumber(word) or error(where .. ": not a number: " .. word)) + 0.0
    end
    return list
end

local function read(dir, name, formula)
    local path = dir .. "/" .. name .. ".dat"
    local lines = {}
    for line in io.lines(path) do lines[#lines + 1] = line end
    local text = table.concat(lines, "\n")
    local function field(pattern)
        return text:match(pattern) or error(path .. ": nothing matches " .. pattern)
    end

    local p = {
        name = name,
        difficulty = field("(%a+) Level of Difficulty"):lower(),
        n = tonumber(field("Number of Observations:%s*(%d+)")),
        rss = tonumber(field("Residual Sum of Squares:%s*(%S+)")),
        starts = { {}, {} }, certified = {}, certified_sd = {},
    }
    local first = tonumber(field("Data%s+%(lines%s+(%d+)"))
    for k = 1, first - 1 do
        local j, rest = lines[k]:match("^%s*b(%d+)%s*=(.*)")
        if j then
            j = tonumber(j)
            p.starts[1][j], p.starts[2][j], p.certified[j], p.certified_sd[j] = table.unpack(numbers(rest, path))
        end
    end
    assert(#p.certified_sd == tonumber(field("(%d+) Parameters")), path .. ": wrong number of parameters")

    local y, x1, x2 = {}, {}, {}
    for i = 1, p.n do
        y[i], x1[i], x2[i] = table.unpack(numbers(lines[first + i - 1] or "", path))
        assert(x1[i], path .. ": too few data rows")
    end
    p.y = y
    if name == "Nelson" then
        p.x1, p.x2 = x1, x2
        p.model = function(b, i) return formula(b, x1[i], x2[i]) end
        p.response = function(i) return math.log(y[i]) end
    else
        p.x = x1
        p.model = function(b, i) return formula(b, x1[i]) end
        p.response = function(i) return y[i] end
    end
    return p
end

function nist.load(dir)
    local problems = {}
    for k, entry in ipairs(formulas) do problems[k] = read(dir, entry[1], entry[2]) end
    return problems
end

return nist
