"""A check of a function whose results may be labelled, against a plain run of the library."""

import numpy as np
import pandas as pd
import xarray as xr
from recording_checks import unrolled_loops

import pyad
from pyad.support.pytree import is_float, leaves, map_with_paths, walk

X = np.array([0.7, 1.3, 0.4, 1.9, 1.1])


def function_of(expression, namespace, folder):
    """`lambda x: expression`, with a file for its source."""
    (path := folder / "expression.py").write_text(f"def f(x):\n    return {expression}\n")
    exec(compile(path.read_text(), str(path), "exec"), namespace := dict(namespace))
    return namespace["f"]


def assert_same(found, expected):
    """They have the same types, labels and dtypes, and the same numbers up to rounding."""
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert type(a) is type(b)
        if isinstance(b, pd.Series):
            pd.testing.assert_series_equal(a, b, rtol=1e-10)
        elif isinstance(b, pd.DataFrame):
            pd.testing.assert_frame_equal(a, b, rtol=1e-10)
        elif isinstance(b, xr.DataArray | xr.Dataset):
            xr.testing.assert_allclose(a, b, rtol=1e-10)
            xr.testing.assert_identical(xr.zeros_like(a), xr.zeros_like(b))
            assert [x.dtype for _, x in walk(a)] == [x.dtype for _, x in walk(b)]
        elif isinstance(b, str):
            assert a == b
        else:
            np.testing.assert_allclose(a, b, rtol=1e-10, strict=True)


def floats_in(value):
    parts = [np.ravel(x) for _, x in walk(value) if is_float(x)]
    return np.concatenate(parts)


def check_against_the_library(f, *, is_recorded_once=True):
    """`f` is right at two points, and so is its derivative wherever its value is a number."""
    prep = pyad.prepare_pushforward(f, X, backend="interpreted")
    direction, h = np.cos(np.arange(5.0)), 1e-6
    for x in X, 1.01 * X:
        value, tangent = prep.value_and_pushforward(x.copy(), tangent=direction)
        assert_same(value, f(x.copy()))
        slopes = (floats_in(f(x + h * direction)) - floats_in(f(x - h * direction))) / (2 * h)
        is_number = np.isfinite(slopes)
        np.testing.assert_allclose(
            floats_in(tangent)[is_number], slopes[is_number], rtol=1e-5, atol=1e-7
        )

    if is_recorded_once:
        assert unrolled_loops(prep) == []
        assert prep.stats.recordings == 1, prep.stats.last_miss
    finite = (np.isfinite(leaf) for _, leaf in walk(value) if is_float(leaf))
    seed = map_with_paths(tangent, lambda _, t: None if t is None else next(finite) * 1.0)
    cotangent = pyad.pullback(f, x, seed=seed, backend="interpreted")
    np.testing.assert_allclose(cotangent @ direction, slopes[is_number].sum(), 1e-5, 1e-7)
