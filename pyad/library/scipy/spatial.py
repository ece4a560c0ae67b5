"""Pairwise distances, and k-d trees of differentiated points, from `scipy.spatial`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree, cKDTree, distance

from pyad.library.base.custom_calls import Failure, routine
from pyad.library.base.fallback import (
    as_constants,
    call_on_real_values,
    call_passively,
    concrete_tree,
)
from pyad.library.base.operands import as_static, require_all
from pyad.library.linalg.norms import norm
from pyad.library.numpy.creation import zeros
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array, constant, version_of
from pyad.tracing.concretisation import evaluate, is_ever_active, known_contents
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current, unsupported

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


def _tree(kind: type, data: Any, *args: Any, **options: Any) -> Any:
    if any(map(is_ever_active, leaves(data))):
        args, options = concrete_tree((args, options), "the options of a k-d tree")
        return Tree(lambda points: kind(points, *args, **options), data)
    cause = f"`scipy.spatial.{kind.__name__}` needs real values"
    return call_on_real_values(kind, cause, data, *args, **options)


for _kind in KDTree, cKDTree:
    implements(_kind)(partial(_tree, _kind))


def query_of(tree: Any, read: Callable[[Any, str], Any]) -> Callable[..., Any] | None:
    """What to call in place of the `query` of SciPy's own tree, whose attributes `read` gives."""
    if tree.boxsize is not None:
        return None

    def query(x: Any, *args: Any, **options: Any) -> Any:
        data = as_static(read(tree, "data"))
        if known_contents(data) is not None and not any(map(is_ever_active, leaves(x))):
            cause = "`scipy.spatial.KDTree.query` needs real values"
            return as_constants(call_on_real_values(tree.query, cause, x, *args, **options))
        if data.storage.is_external and data.storage.written:
            raise unsupported("a k-d tree whose points have been written to", "Make a new one.")
        return Tree(lambda points: tree, data).query(x, *args, **options)

    return query


class Tree:
    """A k-d tree of traced points. SciPy finds the indices, which have no derivative."""

    __slots__ = ("_make", "_version", "data", "m", "n")

    def __init__(self, make: Callable[[Any], Any], data: Any) -> None:
        self._make = make
        self.data = _points(data, "euclidean")
        self.n, self.m = self.data.shape
        self._version = version_of(self.data)

    def query(
        self, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, *args: Any, **options: Any
    ) -> Any:
        """The distances to the nearest points, which are computed again, and their indices."""
        x, (k, p) = as_static(x, FLOAT), concrete_tree((k, p), "the options of `query`")
        if self._make(np.zeros((1, self.m))).boxsize is not None:
            raise unsupported("distances in a periodic k-d tree of differentiated points")
        has_axis = np.ndim(k) or k > 1
        shape = (*x.shape[:-1], *[np.size(k) if np.ndim(k) else k] * bool(has_axis))
        args, options = concrete_tree((args, options), "the options of `query`")
        make = self._make

        def nearest(points: Any, x: Any) -> Any:
            return make(points).query(x, k, eps, p, *args, **options)[1]

        outputs = [(shape, np.dtype(np.intp))]
        fails = ValueError, "The points of a k-d tree must be finite."
        (index,) = routine("query", nearest, [self._current(), x], outputs, fails=fails)
        neighbours = self.data[np.minimum(index, self.n - 1)]
        lengths = norm(neighbours - (x[..., None, :] if has_axis else x), p, axis=-1)
        lengths = np.where(index < self.n, lengths, np.inf)
        return (lengths, index) if shape else (lengths.item(), index.item())

    def query_pairs(self, *args: Any, **options: Any) -> Any:
        return self._search("query_pairs", args, options)

    def query_ball_point(self, *args: Any, **options: Any) -> Any:
        return self._search("query_ball_point", args, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"`{name}` of a k-d tree of differentiated points")

    def _current(self) -> Array:
        """SciPy's tree shares the points, and a write to them would spoil it."""
        data, version = self.data, self._version
        if version_of(data) != version:
            raise unsupported("a k-d tree whose points have been written to", "Make a new one.")
        current().assume_invariant(lambda: version_of(data) == version)
        return data

    def _search(self, name: str, args: Any, options: dict[str, Any]) -> Any:
        """A method that gives indices. Those in an array may change, but not their number."""
        make, arguments = self._make, (self._current(), args, options)

        def search(points: Any, args: Any, options: dict[str, Any]) -> Any:
            return getattr(make(points), name)(*args, **options)

        search.__name__, search.__module__ = name, "scipy.spatial.KDTree"
        tracers = [x for x in leaves(arguments) if isinstance(x, Array | Scalar)]
        template = map_leaves(arguments, lambda x: ... if isinstance(x, Array | Scalar) else x)

        def run(*values: Any) -> Any:
            given = iter(values)
            return search(*map_leaves(template, lambda x: next(given) if x is ... else x))

        values = [evaluate(x, f"`{name}` needs the points") for x in tracers]
        found, expected = run(*values), _listed(run(*values))
        if isinstance(found, np.ndarray) and found.dtype != object:
            return call_passively(search, arguments, {})

        def require_same(*values: Any) -> tuple[()]:
            if _listed(run(*values)) != expected:
                raise Failure
            return ()

        routine(name, require_same, tracers, [], fails=(None, f"what `{name}` finds"))
        return found


def _listed(found: Any) -> Any:
    """With a set's order, in which the function may go through it."""
    return list(found) if isinstance(found, set) else np.asarray(found, object).tolist()
