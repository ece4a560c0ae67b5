"""Heat in a rod, exported for `main.c` and `main.f90`, which each recover its diffusivity.

python rod.py build
cc main.c -Ibuild build/librod.a -lm -o from_c && ./from_c
gfortran build/rod.f90 main.f90 build/librod.a -o from_fortran && ./from_fortran
"""

import sys

import numpy as np

import pyad


def diffuse(y, x, nu):
    assert 0 < nu < 0.5, "the scheme is unstable"
    y[:] = x
    for _ in range(100):
        y[1:-1] += nu * np.tanh(y[2:] - 2 * y[1:-1] + y[:-2])


if __name__ == "__main__":
    y, x = np.zeros(50), np.zeros(50)
    prep = pyad.prepare_pullback(diffuse, y, x, 0.1, outputs="y", wrt="nu")
    pyad.export(prep, sys.argv[1], y, x, 0.1, name="rod")
