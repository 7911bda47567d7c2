---What a run of a multi-start sends back: far less than its result.
local array = require "nadir.array"
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local results = require "nadir.result"

local WHO = "nd.multistart"

---@param result nadir.Result
---@return table
return function(result)
    if not results.is_result(result) then
        errors.fail("%s: the solver must return a result, not %s", WHO, errors.describe(result))
    end
    local origin = results.origin(result)
    local is_root, ridge = origin.task.kind.seeks_zero, nil
    for _, finding in ipairs(result.findings) do
        for _, name in ipairs(finding.code == "not_identified" and finding.parameters or {}) do
            ridge = ridge or array.zeros(origin.layout.size)
            ridge[results.position(result, WHO, name)] = 1
        end
    end
    return {
        theta = origin.theta,
        status = result.status,
        message = not result.converged and result.message or nil,
        ridge = ridge,
        value = is_root and array.max(array.abs(core.join({ result.value }, WHO))) or result.value,
        sign = is_root and 0 or origin.task.sign,
        noise = origin.noise,
        is_infeasible = origin.is_infeasible or nil,
        iterations = result.iterations,
        evaluations = result.evaluations,
    }
end
