-- Scores default-option solves of sum-of-squares problems, with a check that owes nothing to nadir.
local M = {}

function M.sum_of_squares(residuals, scale)
    return function(x)
        local s = 0
        for _, r in ipairs(residuals(x)) do
            s = s + r * r
        end
        return (scale or 1) * s
    end
end

--- Correct digits of the worst entry.
function M.digits(got, want)
    local worst = 1e-15
    for i, w in ipairs(want) do
        local err = math.abs(got[i] - w) / math.abs(w)
        worst = math.max(worst, err == err and err or 1)
    end
    return -math.log(worst, 10)
end

local function solve(A, b)
    local n = #b
    for k = 1, n do
        for i = k + 1, n do
            local m = A[i][k] / A[k][k]
            for j = k, n do
                A[i][j] = A[i][j] - m * A[k][j]
            end
            b[i] = b[i] - m * b[k]
        end
    end
    for i = n, 1, -1 do
        for j = i + 1, n do
            b[i] = b[i] - A[i][j] * b[j]
        end
        b[i] = b[i] / A[i][i]
    end
    return b
end

local function damped_step(residuals, x, damping)
    local r, columns, A, b = residuals(x), {}, {}, {}
    for j = 1, #x do
        local up, down, h = { table.unpack(x) }, { table.unpack(x) }, 1e-6 * math.abs(x[j]) + 1e-12
        up[j], down[j] = x[j] + h, x[j] - h
        local ru, rd = residuals(up), residuals(down)
        columns[j] = {}
        for i = 1, #r do
            columns[j][i] = (ru[i] - rd[i]) / (2 * h)
        end
    end
    local function dot(u, v)
        local s = 0
        for i = 1, #u do
            s = s + u[i] * v[i]
        end
        return s
    end
    for j = 1, #x do
        A[j], b[j] = {}, -dot(columns[j], r)
        for k = 1, #x do
            A[j][k] = dot(columns[j], columns[k])
        end
        A[j][j] = A[j][j] * (1 + damping) + 1e-300
    end
    return solve(A, b)
end

--- True where short downhill steps from `x` lower the sum of squares by over 1e-6 of it plus `floor`.
function M.improvable(residuals, x, floor)
    local f = M.sum_of_squares(residuals)
    local first, damping = f(x), 1
    if not (first < math.huge) then return true end
    local value = first
    for _ = 1, 60 do
        local step, trial, longest = damped_step(residuals, x, damping), {}, 1
        for j = 1, #x do
            longest = math.max(longest, math.abs(step[j]) / (0.01 * math.abs(x[j]) + 1e-6))
        end
        for j = 1, #x do
            trial[j] = x[j] + step[j] / longest
        end
        local v = f(trial)
        if v < value then
            x, value, damping = trial, v, damping / 5
        else
            damping = damping * 10
        end
    end
    return first - value > 1e-6 * first + floor
end

--- A running count. `add` takes whether the run was solved, and its result.
function M.tally(title)
    local t = { runs = 0, solved = 0, false_successes = 0, false_alarms = 0 }
    function t.add(label, solved, result, residuals, floor)
        t.runs = t.runs + 1
        local note
        if solved then
            t.solved = t.solved + 1
            if not result.converged then
                t.false_alarms, note = t.false_alarms + 1, "false alarm"
            end
        elseif result.converged and M.improvable(residuals, result.x, floor) then
            t.false_successes, note = t.false_successes + 1, "FALSE SUCCESS"
        else
            note = "not solved"
        end
        t[#t + 1] = note and ("\n%s: %s (%s)"):format(label, note, result.status)
    end
    function t.summary()
        return ("%s %d/%d (%d false, %d alarms)"):format(title, t.solved, t.runs, t.false_successes, t.false_alarms)
            .. table.concat(t)
    end
    return t
end

--- Adds a run of an MGH problem: solved means within 1e-6 of one of its listed minima.
function M.add_mgh(tally, label, problem, residuals, result)
    local f, floor, solved = M.sum_of_squares(residuals)(result.x), problem.minima[1] == 0 and 1e-8 or 0, false
    for _, minimum in ipairs(problem.minima) do
        solved = solved or math.abs(f - minimum) <= 1e-6 * minimum + floor
    end
    tally.add(label, solved, result, residuals, floor)
end

return M
