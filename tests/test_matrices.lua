-- Functions of matrices. Decimal references are from mpmath at 40 digits.
local lu, nd, t = require "luaunit", require "nadir", require "support"
local close, refuses = t.close, t.refuses

local AUTOMATIC = { differentiation = "automatic" }

local function random_matrix(rng, rows, columns) return nd.reshape(rng:normal(rows * columns), rows, columns) end
local function gram(A) return nd.dot(nd.transpose(A), A) end
local function worst(A) return nd.max(nd.abs(A)) end
local function scaled(A, rows, columns) return A * nd.outer(rows, columns) end

local function covariance(a, b) return nd.array { { 4 + a, b, 1 }, { b, 3, a * b }, { 1, a * b, 2 + b ^ 2 } } end
local function general(a, b) return nd.array { { -a, 2, b }, { a * b, -1, 0.5 }, { 3, b, -2 * a } } end
local function weigh(A) return nd.sum(nd.array { { 1, -2, 3 }, { 4, 5, -6 }, { -7, 8, 9 } } * A) end

local function square_root(A)
    local values, vectors = nd.eigen(A)
    return nd.dot(vectors * nd.sqrt(values), nd.transpose(vectors))
end

TestMatrices = {}

function TestMatrices.test_values_and_derivatives()
    for _, case in ipairs {
        {
            nd.cholesky,
            covariance,
            21.710951003,
            2.4160187585,
            6.2660860442,
            -0.59335394341,
            3.8672984629,
            5.043185384,
        },
        { nd.inverse, general, 7.85236822, 3.51515971, -16.423431763, 8.2990042791, -20.429839193, 35.824439663 },
        {
            square_root,
            covariance,
            23.005593434,
            0.49513365189,
            3.337781682,
            -0.21299700002,
            0.18338488761,
            5.5958448225,
        },
        { nd.expm, general, 11.123538434, -7.3363738119, 13.444049151, 10.809828673, -9.1445961231, 11.272331874 },
    } do
        local function f(p) return weigh(case[1](case[2](p[1], p[2]))) end
        close(f { 0.7, 0.4 }, case[3], 1e-9)
        close(nd.gradient(f, { 0.7, 0.4 }, AUTOMATIC), { case[4], case[5] }, 1e-8)
        close(nd.hessian(f, { 0.7, 0.4 }, AUTOMATIC), { { case[6], case[7] }, { case[7], case[8] } }, 1e-8)
    end
end

-- Each takes a symmetric positive definite matrix, a general one, and two columns.
local FUNCTIONS = {
    function(S, A) return nd.logdet(S) * nd.logabsdet(A) end,
    function(S, A, B) return nd.linear_solve(S, B) * nd.linear_solve(A, B) end,
    function(S, A) return nd.inverse(A) * nd.inverse(S) end,
    function(S, _, B) return nd.dot(nd.cholesky(S), B) end,
    function(S) return select(2, nd.eigen(S)) * nd.transpose(nd.eigen(S)) end,
    function(_, A) return nd.expm(A - 3 * nd.identity(#A)) end,
    function(S, A, B)
        return nd.logpdf.mvnormal(nd.transpose(B), B:column(1) ^ 2, S) + nd.mean(nd.logpdf.mvnormal(A, 1, S))
    end,
    function(S, A, B)
        return nd.outer(B:column(1), B:column(2), nd.atan) * nd.tanh(S / 3)
            + nd.dot(nd.transpose(A), A * nd.columns(B:column(1)))
    end,
}

-- Along a random direction, against Richardson's extrapolation of central differences.
function TestMatrices.test_random_derivatives_match_differences()
    local rng = nd.rng(5)
    for _, n in ipairs { 1, 2, 3, 7, 12, 56 } do
        local R, T, U = random_matrix(rng, n, n) / n, random_matrix(rng, n, n) / n, random_matrix(rng, n, 2)
        for k, g in ipairs(FUNCTIONS) do
            local function f(p)
                local A = nd.diag(nd.linspace(2, 3, n)) + p[1] * R + nd.sin(p[2] + T) / n
                return nd.sum(nd.sin(g(gram(A) + p[3] ^ 2 * nd.identity(n), A, U * p[3] + p[1])))
            end
            local x, v = rng:uniform(3, 0.1, 0.4), rng:normal(3)
            local function slope(of)
                local function central(h) return (of(x + h * v) - of(x - h * v)) / (2 * h) end
                return (4 * central(1e-4) - central(2e-4)) / 3
            end
            local function gradient(at) return nd.gradient(f, at, AUTOMATIC) end
            local exact = nd.concat(nd.dot(gradient(x), v), nd.dot(nd.hessian(f, x, AUTOMATIC), v))
            local gap = worst(exact - nd.concat(slope(f), slope(gradient)))
            lu.assertTrue(
                gap < 1e-6 * worst(exact) + 1e-9,
                ("function %d of side %d is off by %g"):format(k, n, gap)
            )
        end
    end
end

-- With S[i][j] = r^|i - j|, the determinant is (1 - r²)^(n - 1), and the inverse has three diagonals.
function TestMatrices.test_large_matrices_in_blocks()
    local n, r = 301, 0.6
    local lag = nd.outer(nd.linspace(1, n, n), nd.linspace(1, n, n), function(i, j) return nd.abs(i - j) end)
    local inverse = ((1 + r ^ 2) * nd.equal(lag, 0) - r * nd.equal(lag, 1)) / (1 - r ^ 2)
    inverse[1][1], inverse[n][n] = 1 / (1 - r ^ 2), 1 / (1 - r ^ 2)
    lu.assertTrue(worst(nd.inverse(r ^ lag) - inverse) < 1e-13)
    lu.assertTrue(worst(nd.linear_solve(r ^ lag, nd.identity(n)) - inverse) < 1e-13)
    lu.assertTrue(worst(gram(nd.transpose(nd.cholesky(r ^ lag))) - r ^ lag) < 1e-14)
    local function f(p)
        return nd.logdet(p[1] ^ lag) + nd.logabsdet(p[2] * r ^ lag * nd.columns(nd.linspace(1, 2, n)))
    end
    local bend = -2 * (n - 1) * (1 + r ^ 2) / (1 - r ^ 2) ^ 2
    lu.assertTrue(worst(nd.hessian(f, { r, 2 }, AUTOMATIC) - nd.diag { bend, -n / 4 }) < 1e-9)
end

function TestMatrices.test_threads_change_no_bit()
    local script = [[
        local x = nd.rng(1):normal(450)
        local function f(p)
            local K = nd.outer(x, x, function(a, b) return nd.exp(-p[1] * (a - b) ^ 2) end) + p[2] * nd.identity(#x)
            return nd.logpdf.mvnormal(x, 0, K)
        end
        print(("%a %a %a %a"):format(table.unpack(nd.concat(nd.hessian(f, { 1, 2 })):tolist())))]]
    local alone, status = t.script(script, "NADIR_THREADS=1")
    lu.assertEquals(status, 0, alone)
    lu.assertEquals(t.script(script), alone)
end

function TestMatrices.test_units_make_no_matrix_singular()
    local rng = nd.rng(2)
    for trial = 1, 60 do
        local n = 2 + trial % 9
        local A = random_matrix(rng, n, n) / n * nd.reshape(rng:bernoulli(n * n, 0.3), n, n) + nd.identity(n)
        local rows, columns = 10 ^ rng:uniform(n, -40, 40), 10 ^ rng:uniform(n, -40, 40)
        A = trial % 3 == 0 and gram(A) or A[rng:permutation(n)]
        columns = trial % 3 == 0 and rows or columns
        local x = rng:uniform(n, 1, 2)
        local in_units = scaled(A, rows, columns)
        close(nd.linear_solve(in_units, nd.dot(A, x) * rows) * columns, x, 1e-9)
        lu.assertAlmostEquals(nd.logabsdet(in_units), nd.logabsdet(A) + nd.sum(nd.log(rows * columns)), 1e-10)
    end
end

function TestMatrices.test_singular_matrices_are_refused()
    local rng = nd.rng(3)
    for n = 2, 30, 4 do
        local B = random_matrix(rng, n - 1, n)
        refuses("singular", nd.inverse, gram(B))
        refuses("singular", nd.linear_solve, nd.dot(random_matrix(rng, n, n - 1), B), nd.ones(n))
    end
    refuses("singular", nd.inverse, { { 1, 0, 0 }, { 1, 0, 0 }, { 1, 2, 3 } })
    refuses("not positive definite", nd.cholesky, { { 1, 2 }, { 2, 1 } })
    refuses("not symmetric", nd.cholesky, { { 2, 0 }, { 1, 2 } })
    refuses("not symmetric", nd.eigen, { { 2, 0 }, { 1, 2 } })
    refuses("infinite", nd.expm, { { math.huge } })
    refuses("square", nd.expm, { { 1, 2 } })
    close(nd.minimize(function(v) return v + 1 / nd.cholesky({ { v } })[1][1] end, 50).x, 0.25 ^ (1 / 3), 1e-6)
end

function TestMatrices.test_a_written_matrix_is_factorised_again()
    local A = nd.identity(20)
    close(nd.logdet(A), 0, 1e-15)
    A[3][3] = 5
    close({ nd.logdet(A), nd.linear_solve(A, nd.ones(20))[3] }, { math.log(5), 0.2 }, 1e-15)
end

-- The sum of the squared values is that of the squared entries, which is smooth where they repeat.
function TestMatrices.test_repeated_eigenvalues()
    local function matrix(p) return nd.array { { p[1], p[2], 0 }, { p[2], 1, 0 }, { 0, 0, p[3] } } end
    local function squares(p, centre) return nd.sum((nd.eigen(matrix(p)) - (centre or 0)) ^ 2) end
    lu.assertTrue(worst(nd.hessian(squares, { 1, 0, 3 }) - nd.diag { 2, 4, 2 }) < 1e-6)
    local function is_right_or_nan(value, truth) return not (math.abs(value - truth) > 1e-6) end
    lu.assertTrue(is_right_or_nan(nd.hessian(function(p) return squares(p, 1) end, { 1, 0, 3 })[2][2], 4))
    local function corner_of_log(p)
        local values, vectors = nd.eigen(matrix(p))
        return nd.dot(vectors * nd.log(values), nd.transpose(vectors))[1][2]
    end
    close(nd.gradient(corner_of_log, { 1, 0, 3 })[2], 1, 1e-7)
    lu.assertTrue(is_right_or_nan(nd.jacobian(corner_of_log, { 1, 0, 3 })[1][2], 1))
    local function corner(p) return square_root(matrix(p))[1][2] end
    lu.assertTrue(worst(nd.gradient(corner, nd.array { 1, 0, 3 }) - nd.array { 0, 0.5, 0 }) < 1e-7)
    local function greatest(p) return nd.eigen(matrix(p))[3] ^ 2 end
    lu.assertEquals(nd.hessian(greatest, { 1, 0, 3 }, AUTOMATIC):tolist(), nd.diag({ 0, 0, 2 }):tolist())
end

function TestMatrices.test_exponentials_keep_their_digits()
    local cos, sin = math.cos(20), math.sin(20)
    close(nd.expm { { 0, 20e30 }, { -20e-30, 0 } }, { { cos, 1e30 * sin }, { -1e-30 * sin, cos } }, 1e-12)
    local stiff = nd.expm { { -1e12, 1e12, 0 }, { 0, -1, 1 }, { 0, 0, 0 } }
    close({ stiff[2][2], stiff[1][2] }, { math.exp(-1), math.exp(-1) / (1 - 1e-12) }, 1e-14)
    lu.assertEquals({ stiff[2][1], stiff[3][1], stiff[3][2], stiff[3][3] }, { 0, 0, 0, 1 })
    close(nd.expm({ { -300 } })[1][1] / math.exp(-300), 1, 1e-12)
    local steps = nd.linspace(1, 30, 30)
    local births = nd.outer(steps, steps, function(i, j) return nd.equal(j, i + 1) - nd.equal(j, i) end)
    close(nd.log(nd.expm(0.1 * births)[1]), nd.logpdf.poisson(steps - 1, 0.1), 1e-5)
end

function TestMatrices.test_outer()
    close(nd.outer({ 1, 2 }, { 3, 4, 5 }), { { 3, 4, 5 }, { 6, 8, 10 } }, 1e-15)
    close(nd.outer({ 1, 2 }, { 3, 4 }, function(_, b) return b end), { { 3, 4 }, { 3, 4 } }, 1e-15)
    local x = nd.linspace(1, 40, 40)
    local function fast(a, b)
        return nd.equal(a, b) + nd.equal(nd.abs(a - b), 2) * a + nd.equal(b, 17) + nd.less(a, b)
    end
    local function slow(a, b)
        return (a == b and 1 or 0) + (math.abs(a - b) == 2 and a or 0) + (b == 17 and 1 or 0) + (a < b and 1 or 0)
    end
    lu.assertEquals(nd.outer(x, x, slow):tolist(), nd.outer(x, x, fast):tolist())
    for _, test in ipairs {
        function(a, b) return a == b end,
        function(a, b) return a - b == 40 end,
        function(a) return a == 9 end,
    } do
        local function total(s)
            return nd.sum(nd.outer(x, 40 - x, function(a, b) return test(a, b) and s * a or 0 * (a + b) end))
        end
        local expected = 0
        for k = 0, 40 * 40 - 1 do
            expected = expected + (test(k % 40 + 1, 39 - k // 40) and k % 40 + 1 or 0)
        end
        lu.assertEquals({ total(1), nd.gradient(total, 2, AUTOMATIC) }, { expected, expected })
    end
    refuses("must be a list", nd.outer, { { 1, 2 }, { 3, 4 } }, { 1 })
    refuses("a number for each pair", nd.outer, { 1, 2 }, { 1, 2 }, function() end)
end

-- The first coordinate, and then the second given the first.
function TestMatrices.test_multivariate_normal()
    local S, mean = { { 4, 1.2 }, { 1.2, 1 } }, { 1, -1 }
    local Y = nd.rng(1):mvnormal(4000, mean, S)
    local a, b = Y:column(1), Y:column(2)
    local expected = nd.logpdf.normal(a, 1, 2) + nd.logpdf.normal(b, -1 + 0.3 * (a - 1), 0.8)
    close(nd.logpdf.mvnormal(Y, mean, S), expected, 1e-13)
    local function total(m) return nd.sum(nd.logpdf.mvnormal(Y, m, S)) end
    close(nd.gradient(total, mean, AUTOMATIC), nd.linear_solve(S, nd.sum(Y, "columns") - #Y * nd.array(mean)), 1e-9)
    close(nd.logpdf.mvnormal(Y[7], mean, S), expected[7], 1e-13)
    close(nd.logpdf.mvnormal(Y + nd.columns(a), nd.columns(1 + a, a - 1), S), expected, 1e-12)
    close(gram(Y - nd.array(mean)) / #Y, S, 0.06)
    for _, faulty in ipairs { { { -1, 0 }, { 0, -1 } }, { { 2, 1 }, { 0, 2 } } } do
        lu.assertIsNaN(nd.logpdf.mvnormal({ 0, 0 }, 0, faulty))
    end
    refuses("each row is a point", nd.logpdf.mvnormal, nd.transpose(Y), mean, S)
    refuses("`mean` is", nd.logpdf.mvnormal, Y, a, S)
    refuses("not positive definite", function() nd.rng(1):mvnormal(1, 0, { { 0 } }) end)
end

function TestMatrices.test_a_far_row_without_weight_costs_no_digits()
    local Y, weights = nd.rng(4):mvnormal(600, 0, nd.identity(2)), nd.ones(600)
    Y[1], weights[1] = { 1e12, 0 }, 0
    local fit = nd.mle(
        function(m) return nd.logpdf.mvnormal(Y, m, nd.identity(2)) end,
        { 1, 1 },
        { weights = weights }
    )
    close(fit.x, nd.dot(weights, Y) / 599, 1e-7)
end
