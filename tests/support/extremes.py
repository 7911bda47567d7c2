"""Prints extremes.lua, for StyLua to format: log densities and tails at extreme arguments, by mpmath.
The argument `all` gives the whole grid, which takes some minutes."""
import itertools
import math
import sys

import mpmath as mp

INF = math.inf


def log_integral(log_f, slope, width, start, side):
    """The log of the integral of exp(log_f) from `start` to side * infinity, where log_f is concave and falls."""
    top, step = log_f(start), min(width, 1 / abs(slope) if slope else width, 1)
    points = [mp.mpf(0), step]
    while log_f(start + side * points[-1]) - top > -60:
        points.append(points[-1] * 2)

    def scaled(u):
        with mp.workdps(120):
            return mp.exp(log_f(start + side * u * step) - top)

    with mp.workdps(20):
        area = mp.quad(scaled, [point / step for point in points], method="gauss-legendre")
    return top + mp.log(step * area)


def both_tails(log_f, slope, width, at):
    """Integrates the side away from the mode, or both where the other may be small too."""
    side = -1 if slope > 0 else 1
    outer = log_integral(log_f, slope, width, at, side)
    inner = mp.log1p(-mp.exp(outer)) if outer < -1e-3 else log_integral(log_f, 0, width, at, -side)
    if outer >= -1e-3:
        outer = mp.log1p(-mp.exp(inner))
    return (outer, inner) if side < 0 else (inner, outer)


def gamma_tails(x, shape):
    if x == 0:
        return -INF, 0
    norm = mp.loggamma(shape)
    log_f = lambda u: shape * u - mp.exp(u) - norm
    if shape < 100 and x < 1000:
        lower, upper = (mp.gammainc(shape, *ends, regularized=True) for ends in ((0, x), (x, mp.inf)))
        return (mp.log(lower), mp.log1p(-lower)) if lower < 0.5 else (mp.log1p(-upper), mp.log(upper))
    return both_tails(log_f, shape - x, 1 / mp.sqrt(x), mp.log(x))


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta_tails(x, y, a, b):
    if x == 0 or y == 0:
        return (-INF, 0) if x == 0 else (0, -INF)
    if x * (a + b) < 1e-3 and a < 1:
        lower = mp.betainc(a, b, 0, x, regularized=True)
        return mp.log(lower), mp.log1p(-lower)
    norm = log_beta(a, b)
    log_f = lambda z: -a * mp.log1p(mp.exp(-z)) - b * mp.log1p(mp.exp(z)) - norm
    return both_tails(log_f, a * y - b * x, 1 / mp.sqrt((a + b) * x * y), mp.log(x / y))


def power(exponent, base):
    return exponent * mp.log(base) if exponent else 0


def from_hazard(hazard):
    return (mp.log(-mp.expm1(-hazard)) if hazard < 1 else mp.log1p(-mp.exp(-min(hazard, 1e4)))), -hazard


def normal(x, mean, sd):
    z = (x - mean) / sd
    lower = gamma_tails(z * z / 2, mp.mpf(0.5))[1] - mp.log(2)
    upper = mp.log1p(-mp.exp(lower))
    return (-z * z / 2 - mp.log(sd * mp.sqrt(2 * mp.pi)), *((lower, upper) if z < 0 else (upper, lower)))


def lognormal(x, meanlog, sdlog):
    density, lower, upper = normal(mp.log(x), meanlog, sdlog)
    return density - mp.log(x), lower, upper


def student_t(t, df):
    if df == INF:
        return normal(t, 0, 1)
    density = -log_beta(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(t * t / df)
    beyond = beta_tails(df / (df + t * t), t * t / (df + t * t), df / 2, mp.mpf(0.5))[0] - mp.log(2)
    within = mp.log1p(-mp.exp(beyond))
    return (density, *((beyond, within) if t < 0 else (within, beyond)))


def logistic(x):
    lower, upper = -mp.log1p(mp.exp(-x)), -mp.log1p(mp.exp(x))
    return lower + upper, lower, upper


def exponential(x, rate):
    return (mp.log(rate) - rate * x, *from_hazard(rate * x))


def weibull(x, shape, scale):
    hazard = (x / scale) ** shape
    return (mp.log(shape / x * hazard) - hazard, *from_hazard(hazard))


def gamma(x, shape, rate):
    return (shape * mp.log(rate * x) - rate * x - mp.loggamma(shape) - mp.log(x), *gamma_tails(rate * x, shape))


def beta(x, a, b):
    return ((a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b), *beta_tails(x, 1 - x, a, b))


def bernoulli(x, p):
    return (mp.log(p), 0, -INF) if x else (mp.log1p(-p), mp.log1p(-p), mp.log(p))


def bernoulli_logit(x, logit):
    _, yes, no = logistic(logit)
    return (yes, 0, -INF) if x else (no, no, yes)


def binomial(k, n, p):
    density = power(k, p) + power(n - k, 1 - p) - log_beta(k + 1, n - k + 1) - mp.log(n + 1)
    return (density, *(beta_tails(1 - p, p, n - k, k + 1) if k < n else (0, -INF)))


def poisson(k, mean):
    return (power(k, mean) - mean - mp.loggamma(k + 1), *reversed(gamma_tails(mean, k + 1)))


def poisson_log(k, log_mean):
    return poisson(k, mp.exp(log_mean))


def negative_binomial(k, size, mean):
    if size == INF:
        return poisson(k, mean)
    p, q = mean / (size + mean), size / (size + mean)
    density = power(k, p) - size * mp.log1p(mean / size) - log_beta(k + 1, size) - mp.log(k + size)
    return (density, *beta_tails(q, p, size, k + 1))


SHAPES = [1e-10, 0.01, 0.7, 1, 2.5, 38, 2e3, 3e5, 1e9, 3e10, 1e15]
SCORES = [-40, -4, -1, 0, 0.3, 2.9, 9, 300]
SHARES = [1e-300, 1e-20, 1e-6, 0.1, 0.5, 0.93, 1 - 1e-12]
SPAN = [1e-300, 1e-20, 0.3, 1, 7, 900, 1e18, 1e200]


def around(mean, sd):
    return [mean + score * sd for score in SCORES]


def counts(mean, sd, most=1e16):
    return sorted({float(round(k)) for k in [0, 1, 37, 2e5, most] + around(mean, sd) if 0 <= k <= most})


def grid():
    product, signed = itertools.product, [0] + SPAN[1:] + [-x for x in SPAN[1:]] + [-38, -36, 38]
    yield from ((normal, x, 0, 1) for x in signed if abs(x) < 1e100)
    yield from ((lognormal, x, 1, sd) for x, sd in product(SPAN, [1e-3, 1, 200]))
    yield from ((student_t, t, df) for t, df in product(signed + [2e-3, -0.01], SHAPES + [INF]) if df < INF or abs(t) < 1e90)
    yield from ((logistic, x) for x in signed if abs(x) < 1e100)
    yield from ((exponential, x, rate) for x, rate in product(SPAN, [1e-200, 1, 1e50]))
    yield from ((weibull, x, shape, 2) for x, shape in product(SPAN, SHAPES[:7]))
    yield from ((bernoulli, x, p) for x, p in product([0, 1], SHARES))
    yield from ((bernoulli_logit, x, logit) for x, logit in product([0, 1], [-900, -40, 1e-20, 40, 900]))
    for shape, rate in product(SHAPES, [1, 2**-100]):
        points = SPAN[:-1] + [x / rate for x in around(shape, math.sqrt(shape))]
        yield from ((gamma, x, shape, rate) for x in points if x > 0)
    for a, b in product(SHAPES, SHAPES):
        points = SHARES + around(a / (a + b), math.sqrt(a * b / (a + b + 1)) / (a + b))
        yield from ((beta, x, a, b) for x in points if 0 < x < 1)
    for n, p in product([1, 40, 1e4, 3e5, 1e11, 1e15], SHARES):
        yield from ((binomial, k, n, p) for k in counts(n * p, math.sqrt(n * p * (1 - p)), n))
    for mean in [1e-300] + SHAPES:
        yield from ((poisson, k, mean) for k in counts(mean, math.sqrt(mean)))
    yield from ((poisson_log, k, log_mean) for k, log_mean in product([0, 3, 5e5], [-900, -30, 1, 13.1, 50]))
    for size, mean in product(SHAPES + [INF], [1e-20, 5, 3e5, 1e12]):
        yield from ((negative_binomial, k, size, mean) for k in counts(mean, math.sqrt(mean + mean * mean / size)))


def lua(number):
    return repr(float(number)).replace("inf", "math.huge").removesuffix(".0")


def row(case):
    with mp.workdps(120):
        values = case[0](*map(mp.mpf, case[1:]))
    values = ", ".join(lua("%.13g" % float(value)) for value in values)
    return '    { "%s", %s, %s },' % (case[0].__name__, ", ".join(map(lua, case[1:])), values)


if __name__ == "__main__":
    # A step that divides no side of the grid keeps a spread of it.
    cases = list(grid())[:: 1 if "all" in sys.argv else 7]
    print("-- A family, its arguments, and its log density, lower tail and upper tail by mpmath (extremes.py).\nreturn {")
    print("\n".join(map(row, cases)) + "\n}")
