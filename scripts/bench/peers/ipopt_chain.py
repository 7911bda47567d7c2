"""The hanging chain by Ipopt, with exact sparse derivatives in NumPy.

Usage: ipopt_chain.py FOLDER KIND RUNS. Prints the seconds, the optimum, and 0 for the standard errors.
"""
import sys

import cyipopt
import numpy as np
from peer import best, load

weights = load("weights")
joints = len(weights)
links, span = joints + 1, 0.6 * (joints + 1)
at = np.arange(joints)


def sides(z):
    return np.diff(z[:joints], prepend=0, append=span), np.diff(z[joints:], prepend=0, append=0)


class Chain:
    """Joint j ends link j and begins link j + 1."""

    def objective(self, z):
        return weights @ z[joints:] / links

    def gradient(self, z):
        return np.concatenate([np.zeros(joints), weights / links])

    def constraints(self, z):
        dx, dy = sides(z)
        return dx**2 + dy**2

    def jacobianstructure(self):
        return np.concatenate([at, at + 1, at, at + 1]), np.concatenate([at, at, at + joints, at + joints])

    def jacobian(self, z):
        dx, dy = sides(z)
        return 2 * np.concatenate([dx[:-1], -dx[1:], dy[:-1], -dy[1:]])

    def hessianstructure(self):
        rows, columns = np.concatenate([at, at[1:]]), np.concatenate([at, at[:-1]])
        return np.concatenate([rows, rows + joints]), np.concatenate([columns, columns + joints])

    def hessian(self, z, multipliers, _):
        return 2 * np.tile(np.concatenate([multipliers[:-1] + multipliers[1:], -multipliers[1:-1]]), 2)


def solve():
    problem = cyipopt.Problem(2 * joints, links, Chain(), cl=np.ones(links), cu=np.ones(links))
    problem.add_option("print_level", 0)
    problem.add_option("sb", "yes")
    along = (at + 1) / links
    return problem.solve(np.concatenate([span * along, -links * along * (1 - along)]))[1]["obj_val"]


print(*best(int(sys.argv[3]), solve), 0)
