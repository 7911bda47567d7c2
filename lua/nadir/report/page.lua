---One self-contained HTML page about a result.
local errors = require "nadir.base.errors"
local files = require "nadir.base.files"
local gnuplot = require "nadir.report.gnuplot"
local panels = require "nadir.report.panels"
local plot = require "nadir.report.plot"
local is_joint = require("nadir.model.parameters").is_joint
local results = require "nadir.result"
local summary = require "nadir.report.summary"
local text = require "nadir.base.text"

local M = {}

local PAGE = [[
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>%s</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2rem; font-size: 1.2rem; border-bottom: 1px solid #ddd; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #eee; }
th:first-child, td:first-child { text-align: left; }
.verdict, .finding { padding: .5rem 1rem; border-left: 4px solid #0072B2; background: #f4f8fb; }
.error { border-color: #D55E00; background: #fdf3ec; }
.warning { border-color: #E69F00; background: #fdf8ec; }
pre, .scroll { overflow-x: auto; }
figure { margin: 0; max-width: 45rem; }
svg { width: 100%%; height: auto; }
figure.wide { max-width: none; }
</style>
</head>
<body>
%s
</body>
</html>
]]

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

local function escape(value) return (value:gsub("[&<>\"']", ENTITIES)) end

local function html_table(rows)
    local lines = {}
    for i, row in ipairs(rows) do
        local tag, cells = i == 1 and "th" or "td", {}
        for j, cell in ipairs(row) do
            cells[j] = ("<%s>%s</%s>"):format(tag, escape(cell), tag)
        end
        lines[i] = "<tr>" .. table.concat(cells) .. "</tr>"
    end
    return '<div class="scroll"><table>\n' .. table.concat(lines, "\n") .. "\n</table></div>"
end

local function is_complex(task)
    for _, set in ipairs(task.curve and task.curve.stack.sets or {}) do
        if set.is_complex then return true end
    end
    return false
end

---The pictures that this result allows, as titles and kinds.
local function pictures_of(result)
    local task, size, list = results.origin(result).task, #result.names, {}
    local function offer(possible, title, kind) list[#list + 1] = possible and { title, kind } or nil end
    local are_joint = size > 0
        and task
        and (is_joint(task.layout:locate(1).domain) or is_joint(task.layout:locate(math.min(size, 2)).domain))
    local usable = task and size > 0 and result.status ~= "not_finite"
    local has_errors = usable
        and result.converged
        and results.has_covariance(result)
        and (result.residual_sd or 1) > 0
    offer(task and usable and task.has_residuals and result.se ~= nil, "Fit", "fit")
    offer(usable and is_complex(task), "Complex plane", "nyquist")
    offer(has_errors, "Profiles", "profile")
    offer(has_errors and size > 1 and result:cor(1, 2) == result:cor(1, 2), "Confidence ellipse", "ellipse")
    offer(#result.history > 1, "Convergence", "history")
    offer(
        usable and size <= 2 and #result.history > 1 and result.history[1].x ~= nil and not are_joint,
        "Path",
        "path"
    )
    return list
end

local function add_pictures(parts, result, options)
    for _, picture in ipairs(pictures_of(result)) do
        local is_fit = picture[2] == "fit"
        local figure = panels[picture[2]](result, is_fit and options or {})
        if is_fit then plot.relabel(figure, { xlabel = options.xlabel, ylabel = options.ylabel }) end
        local svg = gnuplot.render(figure, "svg", {})
        if not svg then return table.insert(parts, "<p>Pictures need gnuplot, which is not installed.</p>") end
        parts[#parts + 1] = ('<h2>%s</h2>\n<figure%s role="img" aria-label="%s">%s</figure>'):format(
            picture[1],
            (figure.across or 1) > 1 and ' class="wide"' or "",
            picture[1],
            svg:match("<svg.*")
        )
    end
end

---@param result nadir.Result
---@param path string
---@param options? { title?: string, xlabel?: string, ylabel?: string, logx?: boolean, logy?: boolean }
function M.report(result, path, options)
    errors.check("result:report", "the path", path, errors.rules.text)
    options = errors.check_options("result:report", options, {
        title = errors.rules.text,
        xlabel = errors.rules.text,
        ylabel = errors.rules.text,
        logx = errors.rules.flag,
        logy = errors.rules.flag,
    })
    local diagnosis = result:diagnose()
    local verdict, effort = summary.heading(result)
    local title = escape(text.printable(options.title or verdict:match("^[^:]*")))
    local parts = {
        ("<h1>%s</h1>"):format(title),
        ('<p class="verdict%s"><strong>%s</strong><br>%s</p>'):format(
            result.converged and "" or " error",
            escape(verdict),
            escape(effort)
        ),
    }
    for _, finding in ipairs(diagnosis.findings) do
        parts[#parts + 1] = ('<p class="finding %s"><code>%s</code>: %s.</p>'):format(
            escape(finding.severity),
            escape(finding.code),
            escape(finding.message)
        )
    end
    parts[#parts + 1] = ("<h2>Estimates</h2>\n%s\n<p>%s</p>"):format(
        html_table(summary.rows(result)),
        (escape(summary.figures(result)):gsub("\n", "<br>"))
    )
    local active = summary.constraint_rows(result)
    parts[#parts + 1] = active and "<h2>Constraints</h2>\n" .. html_table(active)
    local sets = summary.data_set_rows(result)
    parts[#parts + 1] = sets and "<h2>Data sets</h2>\n" .. html_table(sets)
    add_pictures(parts, result, options)
    parts[#parts + 1] = ("<h2>Diagnosis</h2>\n<pre>%s</pre>"):format(escape(tostring(diagnosis)))
    files.write("result:report", path, PAGE:format(title, table.concat(parts, "\n")))
end

return M
