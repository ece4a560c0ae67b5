"""Pairwise distances, from `scipy.spatial.distance`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from pyad.library.base.operands import as_static, require_all
from pyad.library.linalg.norms import norm
from pyad.library.numpy.creation import zeros
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_METRICS: dict[Any, Callable[[Any], Any]] = {
    "euclidean": lambda offsets: norm(offsets, axis=-1),
    "sqeuclidean": lambda offsets: (offsets * offsets).sum(axis=-1),
    "cityblock": lambda offsets: norm(offsets, 1, axis=-1),
    "chebyshev": lambda offsets: norm(np.where(np.isnan(offsets), 0, offsets), math.inf, axis=-1),
}


def _points(value: Any, metric: Any) -> Array:
    if metric not in _METRICS:
        raise unsupported(f"the metric {metric!r}")
    if np.iscomplexobj(value):
        raise unsupported("distances between complex points")
    points = as_static(value, FLOAT)
    if points.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return points


def _pairs(n: int) -> tuple[Array, ...]:
    return tuple(map(constant, np.triu_indices(n, 1)))


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Any:
    a, b = _points(XA, metric), _points(XB, metric)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return _METRICS[metric](a[:, None] - b)


@implements(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean") -> Any:
    points = _points(X, metric)
    first, second = _pairs(len(points))
    return _METRICS[metric](points[first] - points[second])


@implements(distance.squareform)
def squareform(X: Any) -> Any:
    x = as_static(X)
    if x.ndim == 2:
        is_valid = np.all(x == x.T) & np.all(x.diagonal() == 0)
        require_all(
            is_valid, ValueError, "Distance matrix must be symmetric, with a zero diagonal."
        )
        return x[_pairs(len(x))]
    n = math.isqrt(2 * x.size) + 1
    if x.ndim != 1 or n * (n - 1) != 2 * x.size:
        raise ValueError("Incompatible vector size. It must be n choose 2 for some integer n >= 2.")
    upper = zeros((n, n), x.dtype)
    upper[_pairs(n)] = x
    return upper + upper.T
