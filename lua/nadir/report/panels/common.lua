---What several kinds of picture need.
local array = require "nadir.array"
local errors = require "nadir.base.errors"
local results = require "nadir.result"

local M = {}

function M.field_of(rows, name)
    local values = {}
    for k, row in ipairs(rows) do
        values[k] = row[name]
    end
    return array.array(values)
end

function M.has_any(values) return array.sum(array.isfinite(values)) > 0 end

function M.value_name(result) return results.kind_of(result).value_name end

---The two parameters of a picture: those named, or the first.
function M.choose_axes(result, names)
    if names and #names ~= 2 then errors.fail("result:plot: `parameters` must name two") end
    return names and results.position(result, "result:plot", names[1]) or 1,
        names and results.position(result, "result:plot", names[2]) or 2
end

function M.coordinates(layout, rows, field, i)
    local values = {}
    for k, row in ipairs(rows) do
        values[k] = layout:flatten(row[field], field)[i]
    end
    return array.array(values)
end

return M
