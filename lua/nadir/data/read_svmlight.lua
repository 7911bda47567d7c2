---Reads the sparse format of SVMlight and LIBSVM.
local core = require "nadir.core"
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"

local OPTIONS = { columns = errors.rules.size, zero_based = errors.rules.flag, encoding = errors.rules.text }

---@param path string
---@param options? { columns?: integer, zero_based?: boolean, encoding?: string }
---@return any matrix sparse
---@return nadir.Array|nil labels
return function(path, options)
    options = errors.check_options("nd.read_svmlight", options, OPTIONS)
    local first_index = options.zero_based == nil and -1 or options.zero_based and 0 or 1
    local text = files.read_text("nd.read_svmlight", path, options.encoding)
    local matrix, labels_or_fault, line, token = core.read_svmlight(text, first_index, options.columns or 0)
    if matrix then return matrix, labels_or_fault end
    if line == 0 then errors.fail("nd.read_svmlight: %s: %s", path, labels_or_fault) end
    return errors.fail(
        "nd.read_svmlight: %s, line %d, at %s: %s",
        path,
        line,
        errors.describe(token),
        labels_or_fault
    )
end
