"""The fits of models.lua by SciPy's L-BFGS-B with compiled JAX gradients, and a Hessian by their differences.

Usage: jax_fits.py FOLDER. Prints the seconds and the optimum of each; compiling is not timed.
"""
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
from peer import best, load
from scipy.optimize import minimize

jax.config.update("jax_enable_x64", True)


def logistic(p, d):
    eta = d["X"] @ p
    return d["yes"] * eta - jnp.log(1 + jnp.exp(eta))


def mixture(p, d):
    a, b, w = jnp.exp(-p[2]), jnp.exp(-p[3]), jax.nn.sigmoid(p[4])
    u, v = (d["mix"] - p[0]) * a, (d["mix"] - p[1]) * b
    return jnp.log(w * a * jnp.exp(-0.5 * u * u) + (1 - w) * b * jnp.exp(-0.5 * v * v))


def weibull(p, d):
    z = jnp.exp(p[8]) * (d["log_life"] - d["X"] @ p[:8])
    return d["event"] * (p[8] + z) - jnp.exp(z)


def negbin(p, d):
    size, eta, y = jnp.exp(p[8]), d["X"] @ p[:8], d["count"]
    return size * p[8] - gammaln(size) + gammaln(y + size) + y * eta - (size + y) * jnp.log(size + jnp.exp(eta))


def softmax(p, d):
    scores = d["X"] @ jnp.concatenate([jnp.zeros((8, 1)), p.reshape(8, 3)], axis=1)
    return jnp.take_along_axis(scores, d["class"][:, None], axis=1)[:, 0] - logsumexp(scores, axis=1)


def student(p, d):
    df, z = jnp.exp(p[8]), (d["heavy"] - d["X"] @ p[:8]) * jnp.exp(-p[9])
    peak = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * jnp.log(df * jnp.pi) - p[9]
    return peak - (df + 1) / 2 * jnp.log1p(z * z / df)


def groups(p, d):
    eta = p[:100][d["group"]] + p[100] * d["x"]
    return d["visits"] * eta - jnp.exp(eta)


def curve(p, d):
    t = d["t"]
    return -((p[0] * jnp.exp(-p[1] * t) + p[2] * jnp.exp(-(((t - p[3]) / p[4]) ** 2)) + p[5] - d["signal"]) ** 2)


def fit(both, start):
    result = minimize(both, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-6, "ftol": 0})
    for step in 1e-6 * np.eye(len(start)):
        both(result.x + step)
    return result.fun


data = {name: load(name) for name in "yes mix log_life event count heavy class group x visits t signal".split()}
data["X"] = load("X", len(data["t"]))
for name in ("class", "group"):
    data[name] = data[name].astype(np.int32) - 1
data = {name: jnp.array(values) for name, values in data.items()}

STARTS = {logistic: [0] * 8, mixture: [-2, 2, 0, 0, 0], weibull: [0] * 9, negbin: [0] * 9, softmax: [0] * 24,
          student: [0] * 10, groups: [0] * 101, curve: [1, 1, 1, 4.5, 1, 0]}
for terms, start in STARTS.items():
    compiled = jax.jit(jax.value_and_grad(lambda p, d, terms=terms: -terms(p, d).mean()))
    seconds, mean = best(
        11, lambda: fit(lambda p: tuple(np.asarray(part) for part in compiled(p, data)), np.array(start, float))
    )
    print(seconds, mean * len(data["t"]))
