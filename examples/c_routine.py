"""Give a Fortran or C routine a rule, and differentiate a time loop that calls it.

LAPACK's tridiagonal solver overwrites its right-hand side. pyad can't see inside it, so the rule
supplies the adjoint: a solve with the transposed matrix.
"""

import numpy as np
from scipy.linalg.lapack import dgtsv

import pyad


def solve_in_place(lower, diagonal, upper, b):
    b[:] = dgtsv(lower, diagonal, upper, b)[3]


@pyad.rule(solve_in_place, mutates=(3,))
def solve_rule(config, lower, diagonal, upper, b):
    solve_in_place(lower, diagonal, upper, b)

    def pullback(dvalue, dsolution):
        db = dgtsv(upper, diagonal, lower, dsolution)[3]
        return -db[1:] * b[:-1], -db * b, -db[:-1] * b[1:], db

    return None, pullback


def conduct(temperature, conductivity):
    """Implicit steps of heat conduction along an insulated rod."""
    diagonal = np.ones_like(temperature)
    diagonal[1:] += conductivity
    diagonal[:-1] += conductivity
    for _ in range(50):
        solve_in_place(-conductivity, diagonal, -conductivity, temperature)


def main():
    temperature, conductivity = np.linspace(1.0, 0.0, 9) ** 4, np.full(8, 0.3)
    pyad.testing.check_pullback(conduct, temperature, conductivity)
    print("the rule agrees with finite differences")

    far_end = np.zeros(9)
    far_end[-1] = 1.0
    sensitivity = pyad.pullback(conduct, temperature, conductivity, seed=far_end)
    print("far-end temperature:", temperature[-1].round(4))
    print("its sensitivity to each conductivity:", sensitivity.round(4))


if __name__ == "__main__":
    main()
