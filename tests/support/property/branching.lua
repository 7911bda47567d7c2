-- Random loops with branches, as the source of a function of a vector p of three parameters.
-- It reads the lists x, y and w, and the list `kind` of booleans.
local M = {}

local TERMS = {
    "C * r * r",
    "C * (r - C)",
    "-r",
    "math.sin(r) * p[3]",
    "math.exp(-r * r)",
    "r ^ 2 * s",
    "(r + last) ^ 2",
    "p[2] * p[3]",
    "C",
}
-- Each is not finite where its test fails.
local PARTIAL = { ["r > 0.2"] = "math.log(r)", ["r < -0.1"] = "math.sqrt(-r)", ["r >= 0.3"] = "r ^ 1.5" }
local TESTS =
    { "r > 0.2", "r < -0.1", "r >= 0.3", "math.abs(r) < 0.8", "x[i] < p[3]", "r < s", "r > -0.5 and r < 0.6" }
local UPDATES = { "s = 0.5 * s + C * math.cos(r)", "s = C * math.tanh(s + r)", "s = 0.3 * s + p[3] * C" }
-- What no other row's arm can show.
local HIDDEN = { "sum = sum + w[i] * r", "sum = sum + w[i] * C * r", "count = count + 1", "s = 0.25", "last = r" }

local Writer = {}
Writer.__index = Writer

function Writer:pick(list) return list[1 + math.floor(self.rng:uniform() * #list)] end

function Writer:chance(share) return self.rng:uniform() < share end

function Writer:arm(test)
    if self.hides and self:chance(0.3) then return self:pick(HIDDEN) end
    local term = PARTIAL[test] and self:chance(0.5) and PARTIAL[test] or self:pick(TERMS)
    local statement = self:pick { "sum = sum + %s", "sum = sum - %s", "term = %s", "term = term + %s" }
    return statement:format(term) .. (self:chance(0.3) and "\n" .. self:pick(UPDATES) or "")
end

function Writer:branch()
    local test = self:pick(TESTS)
    local lines = { ("if %s then"):format(test), self:arm(test) }
    if self:chance(0.3) then
        test = self:pick(TESTS)
        lines[#lines + 1] = ("elseif %s then\n%s"):format(test, self:arm(test))
    end
    if self:chance(0.6) then lines[#lines + 1] = "else\n" .. self:arm() end
    return table.concat(lines, "\n") .. "\nend"
end

local FRAME = [[
local sum, s, last, count, terms = p[1] ^ 2, p[2] / 4, p[1] / 2, 0, {}
for i = 1, #x do
local r = y[i] - p[1] - p[2] * x[i]
%s
local term = r * s
%s
%s
%s
last = r * 0.5
end
return %s + s + count
]]
local ENDINGS = {
    { "sum = sum + w[i] * (term + r)", "sum" },
    { "terms[i] = term", "sum + nd.sum(terms)" },
    { "terms[i] = term + r", "sum + nd.sum(nd.sin(terms))" },
}

--- With `hides`, some arms do what cannot be inferred from other rows.
function M.source(rng, hides)
    local writer = setmetatable({ rng = rng, hides = hides }, Writer)
    local by_data = hides and writer:chance(0.3) and "if kind[i] then r = r + p[3] * w[i] end" or ""
    local ending = writer:pick(ENDINGS)
    local second = writer:chance(0.4) and writer:branch() or ""
    local source = FRAME:format(by_data, writer:branch(), second, ending[1], ending[2])
    return (source:gsub("%f[%w]C%f[%W]", function() return ("%.2f"):format(0.1 + 0.8 * rng:uniform()) end))
end

return M
