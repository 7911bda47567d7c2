---help(), which prints the sections of docs/reference.md.
local errors = require "nadir.base.errors"
local reference = require "nadir.tools.repl.reference"
local text = require "nadir.base.text"

---Each "###" section under every name in its heading, and the names under each "##" chapter.
local function index()
    local sections, chapters = {}, {}
    for level, heading, body in
        (reference .. "\n## "):gsub("\n(###? )", "\n\0%1"):gmatch("%z(###?) ([^\n]*)\n([^\0]*)")
    do
        if level == "##" then chapters[#chapters + 1] = { title = heading } end
        for name in (level == "###" and heading:gsub(" and the other.*", "") or ""):gmatch("[%w_.:]+") do
            sections[name] = body
            table.insert(chapters[#chapters], name)
        end
        for name in (body:match("^\n```\n(.-)```") or ""):gmatch("(nd%.[%w_.]+)%(") do
            sections[name] = body
        end
    end
    return sections, chapters
end

local function name_of(topic, sections)
    if type(topic) == "string" then
        for _, name in ipairs { topic, "nd." .. topic, "fit:" .. topic, "result:" .. topic, "nd.testing." .. topic } do
            if sections[name] then return name end
        end
        return nil
    end
    if require("nadir.result").is_result(topic) then return "result" end
    local method = require("nadir.result").method_name(topic)
    if method then return name_of(method, sections) end
    for name, value in pairs(require "nadir") do
        if value == topic then return "nd." .. name end
        for _, member in next, type(value) == "table" and value or {} do
            if member == topic then return "nd." .. name end
        end
    end
end

local function plain_block(block)
    local code = block:match("^```%a*\n(.-)\n```$")
    if code then return "    " .. code:gsub("\n", "\n    ") end
    block = block:gsub("%[([^%]]*)%]%([^)]*%)", "%1"):gsub("`", "")
    if not block:find("^|") then return text.wrap(block) end
    local rows = {}
    for key, meaning in block:match("^[^\n]*\n[^\n]*(.*)"):gmatch("\n| (.-) | ([^\n]*) |") do
        rows[#rows + 1] = text.wrap("- " .. key .. ": " .. meaning, "    ")
    end
    return table.concat(rows, "\n")
end

---Markdown as plain text: code is indented, tables become lists, and links lose their targets.
local function plain(body)
    local blocks = {}
    for block in (body .. "\n\n"):gmatch("(%S.-)\n\n") do
        blocks[#blocks + 1] = plain_block(block)
    end
    return table.concat(blocks, "\n\n")
end

---The sections that mention the word, or else the names near it.
local function leads(word, sections)
    local mentions, names, seen = {}, {}, {}
    for k, name in ipairs(errors.sorted_keys(sections)) do
        names[k] = name:match("[%w_]*$")
        if not seen[sections[name]] and sections[name]:find(word, 1, true) then mentions[#mentions + 1] = name end
        seen[sections[name]] = true
    end
    if mentions[1] then return ("; it is mentioned under %s"):format(text.list(mentions)) end
    return errors.suggest(word, names):match(".*%?$") or "; try help()"
end

---@param topic? any a function of nadir, a result, or a name
---@return string
return function(topic)
    local sections, chapters = index()
    if topic == nil or topic == require "nadir" then
        local lines = { 'help(nd.mle) or help("confint") explains any of these.\n' }
        for _, chapter in ipairs(chapters) do
            lines[#lines + 1] = text.wrap(chapter.title .. ": " .. table.concat(chapter, ", "), "  ")
        end
        return table.concat(lines, "\n")
    end
    local name = name_of(topic, sections)
    if not sections[name] then
        return "There is no help on that" .. (type(topic) == "string" and leads(topic, sections) or "; try help()")
    end
    local body = sections[name]
    if body:find("(#options)", 1, true) and name ~= "options" then body = body .. "\n" .. sections.options end
    return plain(body)
end
