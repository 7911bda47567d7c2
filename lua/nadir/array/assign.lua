---a[indices] = values, and a[mask] = values.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local masks = require "nadir.array.masks"

local each, kind, fail, describe = core.elementwise, core.kind, errors.fail, errors.describe

local WHO = "assignment"
-- So few are stored one by one, since a loop that made a whole new array each time would be quadratic.
local FEW = 64

local function like(target, values)
    return core.slice(values, 0, target.rows, kind(target) == "matrix" and target.columns or nil)
end

local function is_one_row(target, values) return kind(target) == "matrix" and kind(values) == "vector" end

---A number, or one row of a matrix, is repeated.
local function is_repeated(target, values) return kind(values) == "number" or is_one_row(target, values) end

local function check_fit(target, count, values)
    if kind(values) == "number" then return end
    local rows, columns = values.rows, values.columns
    if is_one_row(target, values) then
        rows, columns = count, #values
    end
    if rows ~= count or columns ~= target.columns or kind(target) == "vector" and kind(values) == "matrix" then
        local what = kind(target) == "matrix" and "rows" or "entries"
        fail("cannot store %s in %d %s of %s", describe(values), count, what, describe(target))
    end
end

---Stores in the entries, or rows, where `chosen` is not 0. `values` are repeated, or have the target's shape.
local function store_where(target, chosen, values)
    if kind(target) == "matrix" and kind(chosen) == "vector" then chosen = core.slice(chosen, 0, #chosen, 1) end
    if is_one_row(target, values) then values = core.slice(values, 0, 1, #values) end
    core.overwrite(target, each.where(chosen, values, target))
end

local function store_one_by_one(target, indices, values)
    for k, index in ipairs(indices:tolist()) do
        local value = is_repeated(target, values) and values or values[k]
        if kind(target) == "vector" then
            target[index] = value
        else
            local row = target[index]
            for j = 1, #row do
                row[j] = kind(value) == "number" and value or value[j]
            end
        end
    end
end

---Of repeated indices, the last counts.
local function store_at(target, indices, values)
    core.check_indices(indices, #target)
    check_fit(target, #indices, values)
    if #indices == 0 then return end
    -- The values may be the target's own.
    if kind(values) ~= "number" then values = values:copy() end
    if #indices <= FEW and not core.varies(indices) then return store_one_by_one(target, indices, values) end
    local sources = core.last_mention(indices, #target)
    store_where(target, sources, is_repeated(target, values) and values or values[each.where(sources, sources, 1)])
end

local function store_by_mask(target, mask, values)
    local by_entry = kind(mask) == "matrix"
    if mask.rows ~= target.rows or by_entry and (kind(target) ~= "matrix" or mask.columns ~= target.columns) then
        fail("%s: the mask is %s, but the array is %s", WHO, describe(mask), describe(target))
    end
    -- How many a mask chooses may change with the parameters, which does not matter to one value for all.
    if core.varies(mask) and (kind(values) == "number" or not by_entry and is_one_row(target, values)) then
        check_fit(target, 1, values)
        return store_where(target, mask, values)
    end
    local positions = masks.positions(WHO, mask)
    if not by_entry then return store_at(target, positions, values) end
    local entries = core.slice(target, 0, target.rows * target.columns)
    store_at(entries, positions, values)
    core.overwrite(target, like(target, entries))
end

local function mask_of_booleans(list)
    local mask = {}
    for i, flag in ipairs(core.check_list(list, WHO)) do
        mask[i] = errors.check(WHO, ("entry %d of the mask"):format(i), flag, errors.rules.flag) and 1 or 0
    end
    return core.as_array(mask, WHO)
end

---@param target nadir.Array
return function(target, chosen, values)
    values = kind(values) == "number" and values or core.as_array(values, WHO)
    if type(chosen) == "table" and type(rawget(chosen, 1)) == "boolean" then
        return store_by_mask(target, mask_of_booleans(chosen), values)
    end
    chosen = core.as_array(chosen, WHO)
    return (core.masking(chosen) == "mask" and store_by_mask or store_at)(target, chosen, values)
end
