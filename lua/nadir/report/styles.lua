---How each style of series looks, in gnuplot's words. Series differ in shape as well as in colour, and so in grey too.
local text = require "nadir.base.text"

local M = {}

-- Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
local PALETTE = { 0x0072B2, 0xD55E00, 0x009E73, 0xCC79A7, 0xE69F00, 0x56B4E9, 0x000000 }
local NAMED = { grey = 0x8C8C8C, black = 0x000000, pale = 0xF6E3D7, silver = 0xC4C4C4, mist = 0xEBEBEB }
-- Filled; one less is the same shape, open. They repeat out of step with the colours.
local SHAPES = { 7, 5, 9, 13, 11, 15 }
local DASHES = { "solid", "(9,4)", "(2,3)", "(9,3,2,3)", "(5,3)" }
local LETTERS = { "o", "+", "s", "v", "^", "=", "%", grey = "?", black = "X" }

-- Widths and radii are in pixels of a figure of the default size. Higher layers cover lower ones.
local STYLES = {
    boxes = { layer = 1, with = "boxxyerror fs solid 1" },
    contours = { layer = 2, with = "lines", width = 0.9, text = "dots" },
    band = { layer = 3, with = "filledcurves fs transparent solid 0.22 noborder" },
    ["faint bars"] = { layer = 2, with = "lines", width = 0.7, whitened = 0.75 },
    dots = { layer = 2.5, with = "points", radius = 1.4, whitened = 0.4, text = "points pt '.'" },
    strokes = { layer = 2.5, with = "lines", width = 2.7, whitened = 0.4 },
    ["large dots"] = { layer = 8, with = "points", radius = 2.6, whitened = 0.4 },
    guide = { layer = 4, with = "lines", width = 1, text = "lines lt 0" },
    dashed = { layer = 6.5, with = "lines", width = 1.5, dash = 2, text = "lines lt 0" },
    line = { layer = 6, with = "lines", width = 1.9, text = "lines lt #" },
    path = { layer = 6, with = "linespoints", width = 1.5, radius = 2.6, text = "linespoints lt # pt '@'" },
    bars = { layer = 7, with = "lines", width = 1.1 },
    points = { layer = 8, with = "points", width = 1.1, radius = 3.3, text = "points pt '@'" },
    below = { layer = 8, with = "points", width = 1.1, radius = 3.3, point = 10, text = "points pt 'v'" },
    left = { layer = 8, with = "points", width = 1.1, radius = 3.3, point = 12, text = "points pt '<'" },
    mark = { layer = 9, with = "points", width = 2.2, radius = 6, point = 2, text = "points pt 'X'" },
}
-- Points shrink from the first number of them to the second, where they are this much of their size.
local FEW, MANY, SHRUNK = 40, 500, 0.55

local function cycle(list, k) return list[(k - 1) % #list + 1] end

local function colour_of(series, style)
    local rgb, mixed = NAMED[series.colour] or cycle(PALETTE, series.colour or 1), 0
    for shift = 0, 16, 8 do
        local channel = rgb >> shift & 255
        mixed = mixed | math.floor(channel + (255 - channel) * (style.whitened or 0)) << shift
    end
    return mixed
end

---@param series nadir.Series
---@return number
function M.layer(series) return STYLES[series.style].layer end

---@param series nadir.Series
---@return boolean
function M.is_line(series) return STYLES[series.style].with:find("^lines") ~= nil end

---@param series nadir.Series
---@param pen { line: number, point: number } gnuplot's width and point size for one pixel of the default figure
---@return string
function M.drawn(series, pen)
    local style, words = STYLES[series.style], {}
    words[1] = style.with
    if style.width then words[2] = "lw " .. text.number(style.width * pen.line * (series.weight or 1), 3) end
    if style.radius then
        local crowding = series.style == "points" and math.log(#series.x / FEW) / math.log(MANY / FEW) or 0
        local radius = style.radius * (1 - (1 - SHRUNK) * math.min(math.max(crowding, 0), 1))
        local point = style.point or cycle(SHAPES, series.shape or 1) - (series.is_open and 1 or 0)
        words[#words + 1] = ("pt %d ps %s"):format(point, text.number(radius * pen.point, 3))
    end
    if M.is_line(series) then words[#words + 1] = "dt " .. cycle(DASHES, series.dash or style.dash or 1) end
    return ("%s lc rgb '#%06X'"):format(table.concat(words, " "), colour_of(series, style))
end

---@param series nadir.Series
---@return string|nil style nil for what characters cannot show
function M.in_text(series)
    local pattern, colour = STYLES[series.style].text, series.colour or 1
    local letter = series.shape and cycle(LETTERS, series.shape + (series.is_open and 3 or 0))
        or LETTERS[colour]
        or "o"
    return pattern and (pattern:gsub("[#@]", { ["#"] = tonumber(colour) or 0, ["@"] = letter }))
end

return M
