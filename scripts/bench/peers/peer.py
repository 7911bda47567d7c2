"""What the peers in JAX share. The first argument is the folder that bench.export has filled."""
import os
import sys
import time

import numpy as np


def load(name, rows=None):
    """A vector, or with `rows` a matrix."""
    values = np.fromfile(os.path.join(sys.argv[1], name))
    return np.ascontiguousarray(values.reshape(-1, rows).T) if rows else values


def best(runs, f):
    """The least time of several calls, and the last call's result."""
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        result = f()
        times.append(time.perf_counter() - began)
    return min(times), result
