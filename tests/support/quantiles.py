"""Prints quantiles.lua, for StyLua to format: by SciPy, a name, its parameters, p, and the quantile of each tail."""
from scipy import stats

CASES = [
    ("normal", (1, 2), stats.norm(1, 2)),
    ("lognormal", (0, 0.7), stats.lognorm(0.7)),
    ("student_t", (3.5, 1, 2), stats.t(3.5, 1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("exponential", (4,), stats.expon(0, 0.25)),
    ("gamma", (0.3, 4), stats.gamma(0.3, 0, 0.25)),
    ("weibull", (1.5, 2), stats.weibull_min(1.5, 0, 2)),
    ("beta", (2.5, 7), stats.beta(2.5, 7)),
    ("chi_squared", (7,), stats.chi2(7)),
    ("f", (3, 11), stats.f(3, 11)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("gev", (1, 2, 0.3), stats.genextreme(-0.3, 1, 2)),
    ("gev", (1, 2, -0.2), stats.genextreme(0.2, 1, 2)),
    ("gpd", (1, 2, 0.3), stats.genpareto(0.3, 1, 2)),
    ("gpd", (1, 2, -0.2), stats.genpareto(-0.2, 1, 2)),
    ("bernoulli", (0.4,), stats.bernoulli(0.4)),
    ("binomial", (50, 0.3), stats.binom(50, 0.3)),
    ("poisson", (1000,), stats.poisson(1000)),
    ("negative_binomial", (2, 6), stats.nbinom(2, 0.25)),
    ("beta_binomial", (40, 2.5, 7), stats.betabinom(40, 2.5, 7)),
]


def listed(values):
    return "{ %s }" % ", ".join("%.15g" % value for value in values)


print("-- By SciPy (quantiles.py): parameters; the lower and upper quantiles of 1e-5 and of 0.3; and at the third of those,")
print("-- the log density and the log tails.\nreturn {")
for name, parameters, law in CASES:
    quantiles = [law.ppf(1e-5), law.isf(1e-5), law.ppf(0.3), law.isf(0.3)]
    x = quantiles[2]
    logs = [(law.logpdf if hasattr(law, "pdf") else law.logpmf)(x), law.logcdf(x), law.logsf(x)]
    print('    { "%s", %s, %s, %s },' % (name, listed(parameters), listed(quantiles), listed(logs)))
print("}")
