"""The fits of kinds/ by SciPy's L-BFGS-B with compiled JAX gradients, and JAX's Hessian. Compiling is not timed.

Usage: jax_kinds.py FOLDER KIND RUNS. Prints the seconds, the optimum, and the sum of the standard errors.
Each kind loads its data, and returns the fit to be timed.
"""
import sys

import jax
import jax.numpy as jnp
import numpy as np
from peer import best, load
from scipy.optimize import minimize
from scipy.special import logit

jax.config.update("jax_enable_x64", True)
HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


def mle(loglik, natural, start, *data):
    """Maximises loglik(natural(p), *data), and reports errors of natural(p). All compiling is done here."""
    start, data = np.array(start, float), [jnp.asarray(column) for column in data]

    def compiled(f, *arguments):
        return jax.jit(f).lower(start, *arguments).compile()

    def cost(p, *data):
        return -loglik(natural(p), *data)

    value_and_grad, hessian = compiled(jax.value_and_grad(cost), *data), compiled(jax.hessian(cost), *data)
    slopes = compiled(jax.jacobian(natural))

    def evaluate(p):
        value, gradient = value_and_grad(p, *data)
        return float(value), np.asarray(gradient)

    def fit():
        found = minimize(evaluate, start, jac=True, method="L-BFGS-B")
        J = np.asarray(slopes(found.x))
        covariance = J @ np.linalg.solve(np.asarray(hessian(found.x, *data)), J.T)
        return -found.fun, np.sqrt(np.diag(covariance)).sum()

    return fit


def garch():
    def loglik(p, r, first):
        mu, omega, alpha, beta = p
        squares = (r - mu) ** 2
        _, v = jax.lax.scan(lambda v, square: (omega + alpha * square + beta * v, v), first, squares)
        return -0.5 * jnp.sum(jnp.log(v) + squares / v) - len(r) * HALF_LOG_TWO_PI

    def natural(p):
        return jnp.concatenate([p[:1], jnp.exp(p[1:2]), jax.nn.sigmoid(p[2:])])

    r = load("r")
    return mle(loglik, natural, [0, np.log(0.1), logit(0.05), logit(0.8)], r, r.var(ddof=1))


def kalman():
    def loglik(sd, y):
        noise, level_variance, slope_variance = sd**2

        def step(state, y):
            level, slope, p11, p12, p22 = state
            e, f = y - level, p11 + noise
            k1, k2 = p11 / f, p12 / f
            slope = slope + k2 * e
            q11, q12, q22 = p11 - k1 * p11, p12 - k1 * p12, p22 - k2 * p12
            p11, p12, p22 = q11 + 2 * q12 + q22 + level_variance, q12 + q22, q22 + slope_variance
            return (level + k1 * e + slope, slope, p11, p12, p22), (e, f)

        _, (e, f) = jax.lax.scan(step, (y[0], 0.0, 10.0, 0.0, 1.0), y)
        return -0.5 * jnp.sum(jnp.log(f) + e**2 / f) - len(y) * HALF_LOG_TWO_PI

    return mle(loglik, jnp.exp, np.log([0.5, 0.5, 0.1]), load("y"))


def hmm():
    def loglik(p, y):
        mean, sd, move = p[:3], p[3:6], p[6:].reshape(3, 3)

        def step(prior, density):
            joint = prior * density
            total = joint.sum()
            return (joint[:, None] * move).sum(0) / total, total

        _, totals = jax.lax.scan(step, jnp.full(3, 1 / 3), jnp.exp(-0.5 * ((y[:, None] - mean) / sd) ** 2) / sd)
        return jnp.log(totals).sum() - len(y) * HALF_LOG_TWO_PI

    def natural(p):
        move = jax.nn.softmax(jnp.column_stack([p[6:].reshape(3, 2), jnp.zeros(3)]))
        return jnp.concatenate([p[:3], jnp.exp(p[3:6]), move.ravel()])

    move = 0.1 + 0.7 * np.eye(3)
    return mle(loglik, natural, [-1, 0.5, 2, 0, 0, 0, *np.log(move[:, :2] / move[:, 2:]).ravel()], load("y"))


def wide_logistic():
    def loglik(beta, X, y):
        eta = X @ beta
        return jnp.sum(y * eta - jax.nn.softplus(eta))

    y = load("y")
    X = load("X", len(y))
    return mle(loglik, lambda p: p, np.zeros(X.shape[1]), X, y)


def gp():
    def loglik(p, distance2, y):
        amplitude, length, noise = p
        K = amplitude**2 * jnp.exp(distance2 * (-0.5 / length**2)) + noise**2 * jnp.eye(len(y))
        L = jnp.linalg.cholesky(K)
        z = jax.scipy.linalg.solve_triangular(L, y, lower=True)
        return -jnp.log(jnp.diag(L)).sum() - 0.5 * z @ z - len(y) * HALF_LOG_TWO_PI

    y = load("y")
    return mle(loglik, jnp.exp, np.log([1, 1, 0.5]), load("distance2", len(y)), y)


seconds, answer = best(int(sys.argv[3]), globals()[sys.argv[2]]())
print(seconds, *answer)
