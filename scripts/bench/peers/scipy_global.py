"""SciPy's global searches, with their defaults, on the problems of global_problems.lua.

Arguments: a folder (unused), the method, the problem, its size, its range and the number of seeds.
Prints the seconds and the value of each seed.
"""
import sys
import time

import numpy as np
from scipy import optimize
from scipy.spatial.distance import pdist

ONE_TO_FIVE = np.arange(1, 6)
SHEKEL_CENTRES = np.array([
    [4, 1, 8, 6, 3, 2, 5, 8, 6, 7],
    [4, 1, 8, 6, 7, 9, 5, 1, 2, 3.6],
    [4, 1, 8, 6, 3, 2, 3, 8, 6, 7],
    [4, 1, 8, 6, 7, 9, 3, 1, 2, 3.6],
]).T
SHEKEL_WIDTHS = np.array([0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5])


def places(x):
    return np.arange(1, len(x) + 1)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


def levy(x):
    w = 1 + (x - 1) / 4
    ends = np.sin(np.pi * w[0]) ** 2 + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return ends + np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))


def eggholder(p):
    x, y = p[0], p[1] + 47
    return -y * np.sin(np.sqrt(abs(x / 2 + y))) - x * np.sin(np.sqrt(abs(x - y)))


def lennard_jones(x):
    inverse = pdist(x.reshape(-1, 3), "sqeuclidean") ** -3
    return 4 * np.sum(inverse * (inverse - 1))


PROBLEMS = {
    "Rastrigin": lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)),
    "Ackley": ackley,
    "Griewank": lambda x: 1 + np.sum(x**2) / 4000 - np.prod(np.cos(x / np.sqrt(places(x)))),
    "Schwefel": lambda x: -np.sum(x * np.sin(np.sqrt(np.abs(x)))),
    "Levy": levy,
    "Michalewicz": lambda x: -np.sum(np.sin(x) * np.sin(places(x) * x**2 / np.pi) ** 20),
    "Styblinski-Tang": lambda x: np.sum(x**4 - 16 * x**2 + 5 * x) / 2,
    "Rosenbrock": lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    "Eggholder": eggholder,
    "Shubert": lambda x: np.prod(np.cos(np.outer(x, ONE_TO_FIVE + 1) + ONE_TO_FIVE) @ ONE_TO_FIVE),
    "Shekel": lambda x: -np.sum(1 / (np.sum((SHEKEL_CENTRES - x) ** 2, axis=1) + SHEKEL_WIDTHS)),
    "Lennard-Jones": lennard_jones,
}

method, name, size, low, high, seeds = sys.argv[2:]
for seed in range(1, int(seeds) + 1):
    began = time.perf_counter()
    result = getattr(optimize, method)(PROBLEMS[name], [(float(low), float(high))] * int(size), rng=seed)
    print(time.perf_counter() - began, result.fun)
