"""QUADPACK's Gauss-Kronrod rules on [0, 1], and an extrapolation to a singular end."""

import numpy as np
from numpy.polynomial import legendre

from pyad.polyfills import EPSILON, Floats


def _rule(n: int) -> Floats:
    """Rows of 21: the nodes of the `2n + 1` point rule, its weights, and those less Gauss's."""
    gauss, gauss_weights = legendre.leggauss(n)
    # The new nodes are the roots of the polynomial that P_n makes orthogonal to all lower ones.
    x, w = legendre.leggauss(2 * n + 2)
    basis = legendre.legvander(x, n + 1)
    products = (basis[:, : n + 1].T * w * basis[:, n]) @ basis
    series = np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1.0)
    added = legendre.legroots(series)
    added -= legendre.legval(added, series) / legendre.legval(added, legendre.legder(series))
    nodes = np.concatenate([gauss, (added - added[::-1]) / 2])
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, np.eye(2 * n + 1)[0])
    excess = weights - np.pad(gauss_weights / 2, (0, n + 1))
    return np.pad([(1 + nodes) / 2, weights, excess], ((0, 0), (0, 20 - 2 * n)))


RULES = np.array([_rule(10), _rule(7)])
"""For finite ranges, and for infinite ones."""


def estimates(rule: Floats, samples: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For each column: the mean, its error, the mean magnitude, and the mean deviation."""
    mean, magnitude = rule[1] @ samples, rule[1] @ np.abs(samples)
    deviation, error = rule[1] @ np.abs(samples - mean), np.abs(rule[2] @ samples)
    tempered = deviation * np.minimum(1.0, (200 * error / deviation) ** 1.5)
    error = np.maximum(np.where(deviation == 0, error, tempered), 50 * EPSILON * magnitude)
    return mean, error, magnitude, deviation


TERMS = 6
"""The most geometric series that an extrapolation can tell apart."""


def extrapolation(changes: Floats, count: int) -> Floats:
    """The weights on the last `TERMS` changes that give the sum of all those still to come.

    Each halving of the interval at a singular end changes the integral by a sum of geometric
    terms. `changes` has `count` such rows, newest first and in tolerances, with a column for the
    integral and for each probe. This is Shanks's transformation, as in QUADPACK, but with one set
    of weights for all columns. That makes it linear, so that it holds for any derivative too.
    """
    terms, columns = min(count // 2, TERMS), changes.shape[1]
    matrix, wanted = np.zeros((TERMS, columns, TERMS)), np.zeros((TERMS, columns))
    for k in range(min(count - terms, TERMS)):
        steps = changes[k + 1 + np.arange(TERMS)] - changes[k + np.arange(TERMS)]
        matrix[k], wanted[k] = steps.T * (np.arange(TERMS) < terms), changes[k]
    # The ridge keeps the weights from fitting what is far within the tolerances.
    system = np.concatenate([matrix.reshape(-1, TERMS), 1e-3 * np.eye(TERMS)])
    q, r = np.linalg.qr(system)
    return np.linalg.solve(r, wanted.ravel() @ q[:-TERMS])
