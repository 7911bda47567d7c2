"""Prints special.lua, for StyLua to format: Voigt profiles and Bessel functions with their derivatives, by mpmath.
The argument `all` gives a finer grid."""
import itertools
import sys

import mpmath as mp

mp.mp.dps = 60


def voigt(x, sigma, gamma):
    if sigma == 0:
        return gamma / mp.pi / (x * x + gamma * gamma)
    s = abs(sigma) * mp.sqrt(2)
    z = mp.mpc(x, gamma) / s
    with mp.extradps(250):
        return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (s * mp.sqrt(mp.pi))


FUNCTIONS = {
    "voigt": voigt,
    "besselj": mp.besselj,
    "bessely": mp.bessely,
    "besseli": mp.besseli,
    "besselk": mp.besselk,
    "besseli_scaled": lambda order, x: mp.besseli(order, x) * mp.exp(-x),
    "besselk_scaled": lambda order, x: mp.besselk(order, x) * mp.exp(x),
}
PEAKS = [(0.3, 0.6, 0.4), (0.5, 0, 0.4), (1.5, 1, 0), (12, 1, 0), (9, 1, 0.1), (9.3, 1, 1e-25), (-1e6, 1, 2), (1, 1e-9, 3)]
WAVES = [(0, 300), (2, 7.1), (15.016, 0.27), (-1.3, 2.5)]
if sys.argv[1:] == ["all"]:
    PEAKS = list(itertools.product((0.1, 2, 6, 8, 9.1, 9.3, 12, 30, 1e3), (0, 1e-5, 1), (0, 1e-12, 0.05, 0.2, 3, 8, 100)))
    WAVES = list(itertools.product((0, 0.5, 1, 2.5, -3, -0.4, 20.2, 70), (1e-4, 0.5, 3, 12, 29, 40, 500)))
CASES = [("voigt", at) for at in PEAKS if at[1] + at[2] > 0] + list(itertools.product(list(FUNCTIONS)[1:], WAVES))
CASES += [("besseli_scaled", (1, 1e8)), ("besselk_scaled", (0.7, 1e8))]


def listed(values):
    return "{ %s }" % ", ".join("%.15g" % mp.re(value) for value in values)


print("-- By mpmath (special.py): the arguments; the value; and the first and second derivatives in each argument.\nreturn {")
for name, at in CASES:
    def derivative(k, order):
        return mp.diff(lambda v: FUNCTIONS[name](*map(mp.mpf, at[:k]), v, *map(mp.mpf, at[k + 1:])), at[k], order, h=1e-18)

    slopes, bends = ([derivative(k, order) for k in range(len(at))] for order in (1, 2))
    value = FUNCTIONS[name](*map(mp.mpf, at))
    print('    { "%s", %s, %.15g, %s, %s },' % (name, listed(at), value, listed(slopes), listed(bends)))
print("}")
