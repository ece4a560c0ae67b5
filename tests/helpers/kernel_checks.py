"""Checks of a function `f(x)` that calls Numba's kernels, against plain calls of it."""

import numpy as np
from numpy.testing import assert_allclose
from recording_checks import unrolled_loops

import pyad

X = np.array([0.3, -1.1, 0.7, 1.9, -0.4, 0.6])


def prepare(f, x=X, backend="interpreted"):
    return pyad.prepare_pullback(f, x.copy(), outputs="return", backend=backend)


def agrees(prep, f, x=X, *, slopes=True):
    """One call gives the value of `f`, and the derivative that central differences give."""
    wanted = np.asarray(f(x.copy()))
    rng = np.random.default_rng(0)
    seed = rng.standard_normal(wanted.shape).astype(wanted.dtype)
    value, dx = prep.value_and_pullback(x.copy(), seed=seed[()])
    is_single = np.float32 in (x.dtype, wanted.dtype)
    assert_allclose(np.asarray(value), wanted, rtol=1e-6 if is_single else 1e-12, strict=True)
    if slopes:
        h, rtol = (1e-2, 1e-2) if is_single else (1e-6, 1e-5)
        step = (h * rng.uniform(-1, 1, x.shape)).astype(x.dtype)
        change = np.sum(seed * (np.asarray(f(x + step)) - f(x - step))) / 2
        assert_allclose(np.sum(dx * step), change, rtol=rtol, atol=1e-13)


def check(f, x=X, *, slopes=True, backend="interpreted"):
    """`f` comes out right, from one recording with no loop unrolled. Gives the prep."""
    prep = prepare(f, x, backend)
    agrees(prep, f, x, slopes=slopes)
    assert unrolled_loops(prep) == []
    assert prep.stats.recordings == 1, prep.stats.last_miss
    return prep
