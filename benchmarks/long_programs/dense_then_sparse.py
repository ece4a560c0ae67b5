"""A grid of resistors, assembled in a dense matrix that is made sparse just before the solve.

The factorisation and the matrix's cotangent must be those of its few entries, not of a full matrix.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from case import Case

SIDE = 45


def voltages(conductance, current):
    node = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    first = np.concatenate([node[:-1].ravel(), node[:, :-1].ravel()])
    second = np.concatenate([node[1:].ravel(), node[:, 1:].ravel()])
    matrix = np.zeros((node.size, node.size))
    matrix[0, 0] = 1.0
    for g, a, b in zip(conductance, first, second):
        matrix[a, a] += g
        matrix[b, b] += g
        matrix[a, b] -= g
        matrix[b, a] -= g
    return scipy.sparse.linalg.spsolve(scipy.sparse.csr_matrix(matrix), current)


def make_args(rng):
    return 1.0 + rng.random(2 * SIDE * (SIDE - 1)), rng.standard_normal(SIDE * SIDE)


CASE = Case(voltages, make_args, outputs="return", wrt=("conductance", "current"), step=1e-4)
