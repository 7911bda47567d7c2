---Whole files in and out.
local core = require "nadir.core"
local errors = require "nadir.base.errors"

local M = {}

---On a cluster this is replaced, so that only one rank writes.
M.replace = core.replace_file

local LARGEST = 1 << 34

-- The system would end the path at a zero byte, and so take another file.
local PATH =
    { "a string without a zero byte", function(path) return type(path) == "string" and not path:find("\0") end }

---@param who string the public function
---@param path string
---@return string
function M.read(who, path)
    errors.check(who, "the path", path, PATH)
    local file <close>, problem = io.open(path, "rb")
    if not file then return errors.fail("%s: cannot open %s", who, problem) end
    local size = file:seek("end")
    file:seek("set")
    local bytes, fault = file:read(0)
    if fault then errors.fail("%s: cannot read %s: %s", who, path, fault) end
    if size and size > LARGEST then errors.fail("%s: %s is larger than the limit of 16 GiB", who, path) end
    if not bytes then return "" end
    return size and size > 0 and file:read(size) or file:read("a")
end

---A file as UTF-8 without a byte-order mark.
---@param who string
---@param path string
---@param encoding? string any name that iconv knows
---@return string
function M.read_text(who, path, encoding)
    local bytes = M.read(who, path)
    local text, before = bytes, nil
    if encoding then
        text, before = core.to_utf8(bytes, encoding)
        if not text and not before then errors.fail('%s: unknown encoding "%s"', who, encoding) end
    end
    local from = text and core.skip_ascii(text)
    local fault = text and (text:find("\0", from, true) or select(2, utf8.len(text, from)))
    if text and not fault then return text:sub(1, 3) == "\239\187\191" and text:sub(4) or text end
    local _, line_ends = (before or text:sub(1, fault)):gsub("\n", "")
    return errors.fail(
        '%s: %s, line %d is not %s text; name its encoding, as in encoding = "CP1252" or "UTF-16"',
        who,
        path,
        line_ends + 1,
        encoding or "UTF-8"
    )
end

---Replaces the file in one step, so that a failure leaves the old one whole.
---@param who string
---@param path string
---@param bytes string
function M.write(who, path, bytes)
    errors.check(who, "the path", path, PATH)
    local done, problem = M.replace(path, bytes)
    if not done then errors.fail("%s: cannot write %s", who, problem) end
end

return M
