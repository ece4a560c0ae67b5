"""Vector and matrix norms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import as_array, inexact, some_axes, unwrapped
from pyad.library.numpy.reductions import finish
from pyad.library.numpy.statistics import root, squared_size
from pyad.tracing.concretisation import concrete
from pyad.tracing.registry import implements


def _vector_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return root(squared_size(x).sum(axes))
    sizes = as_array(abs(x))
    if order == 0:
        return (sizes != 0).sum(axes, sizes.dtype)
    if math.isinf(order):
        return sizes.max(axes, initial=0) if order > 0 else sizes.min(axes)
    if order == 1:
        return sizes.sum(axes)
    total = (sizes**order).sum(axes)
    return unwrapped(choose_where((total == 0) & (order > 0), 0, total ** (1 / order)))


def _matrix_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if order in (2, -2, "nuc"):
        sizes = np.linalg.svd(matrices, compute_uv=False)
    elif order in (1, -1, math.inf, -math.inf):
        sizes = abs(matrices).sum(-2 if abs(order) == 1 else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return (
        sizes.sum(-1)
        if order == "nuc"
        else sizes.max(-1, initial=0)
        if order > 0
        else sizes.min(-1)
    )


def _inexact(x: Any) -> Any:
    array = as_array(x)
    return as_array(array, inexact(array.dtype))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, order = _inexact(x), concrete(ord, "the order of a norm")
    axes = some_axes(axis, x.ndim)
    if axis is None and order in (None, 2) and x.ndim == 1 and x.dtype.kind == "f":
        return finish(root(x @ x), axes, keepdims, None)  # as NumPy rounds it
    if len(axes) not in (1, 2) and not (axis is None and order is None):
        raise ValueError("Improper number of dimensions to norm.")
    return finish(
        (_matrix_norm if len(axes) == 2 else _vector_norm)(x, order, axes), axes, keepdims, None
    )


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    axes = some_axes(axis, x.ndim)
    return finish(_vector_norm(x, concrete(ord, "the order of a norm"), axes), axes, keepdims, None)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
