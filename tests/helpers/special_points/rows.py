"""What the tables are made of."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mpmath as mp
import numpy as np

INF, NAN = math.inf, math.nan


@dataclass
class Row:
    """A function of real arrays, with real or complex values, and where to judge it."""

    function: Callable
    exact: Callable
    points: Sequence[tuple[float, ...]]
    floor: float = 0
    """How large the terms are that cancel in the value or in a slope, if some do."""
    has_slopes: bool = True
    """False where no derivative is finite, so that only the values can be judged."""


def grid(*axes):
    return list(itertools.product(*axes))


def signed(*sizes):
    """Each with both signs. Those that are near a float32 become it, so both dtypes share them."""
    rounded = [float(np.float32(x)) if 1e-30 < x < 1e30 and abs(x - 1) > 1e-3 else x for x in sizes]
    return [sign * x for x in rounded for sign in (1.0, -1.0)]


NEAR = signed(0, 1e-16, 1e-9, 1e-5, 0.3, 0.5, 1, 2, 3, 7.25)
FAR = signed(20, 40, 100, 400, 800, 1e8, 1e16)
LINE = grid([*NEAR, *FAR, *signed(1e-300, 1e-100, 1 - 2**-30, 1 + 2**-20, 1e100, 1e300, INF), NAN])
# mpmath is slow at the extremes for these, and libraries lose the phase of what oscillates.
SHORT = grid(signed(0, 1e-16, 1e-5, 1, 2.5, 30))
TAILS = SHORT + grid(signed(7.9, 8.1, 60, 1e4, 1e8, 1e16, INF))
UNIT = grid(
    [-1, -0.0, 0, 1e-100, 1e-16, 2**-30, 2**-16, 0.25, 0.5, 0.5 + 2**-30, 0.75, 1 - 2**-30, 1, 2]
)
FEW = [*signed(0, 1e-9, 0.5, 1, 2, 3, 800, INF), NAN]
PLANE = grid(FEW, FEW) + [(1e200, 1e200), (1e-200, 1e-200)]
PLANE += [(1, 1 + 2**-30), (3, 2.0**40), (2.0**40, 2.0**40), (400, 0), (40, 0), (0, 40)]
PARTS = signed(0, 1e-9, 0.5, 1, 3)
COMPLEX = grid(PARTS, PARTS) + [(30, 0), (-30, 1), (1, 30), (0, -30), (2.0**30, 1), (-3, 2.0**18)]
COMPLEX += [(1e200, 1e200), (-1e200, 1), (1e-200, 1e-200), (1e300, 1e300), (800, 0), (0, -800)]
COMPLEX += [(1 + 2**-30, 2**-30), (2**-30 - 1, 2**-30), (0, math.pi / 2), (math.pi / 2, 0)]

POLES = grid([*NEAR, *FAR, INF, -INF, NAN, -1.5, -30.5, -170.5, -1e8 - 0.5, 6, 23, 171, 172])
POLES += grid([1.4616321449683623, 1.47])  # where `psi` is zero, and beside it


def joined(x, y):
    """`x + 1j * y`, with its zeros' signs."""
    z = np.zeros(len(x), np.result_type(x, 1j))
    z.real, z.imag = x, y
    return z


def of_complex(function):
    return lambda *parts: function(*[joined(x, y) for x, y in zip(parts[::2], parts[1::2])])


def of_mpc(exact):
    return lambda *parts: exact(*[mp.mpc(x, y) for x, y in zip(parts[::2], parts[1::2])])


def log_sum_exp(*xs):
    return max(xs) + mp.log1p(mp.fsum(mp.exp(x - max(xs)) for x in sorted(xs)[:-1]))


def within(low, high, exact):
    return lambda *x: exact(*x) if low <= x[-1] <= high else mp.nan
