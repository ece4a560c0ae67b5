"""Giving a result the order of axes in memory that the real function gives it.

The order decides whether a later `ravel` or `reshape` is a view, and so what a write through it
reaches. It is mostly C order for C-ordered arguments, but otherwise follows from how each function
happens to be written. So the function itself is asked, with made-up contents.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad.library.base.operands import element_as, shape_of
from pyad.library.base.slicing import along
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array, allocate, compute
from pyad.tracing.elements import literal
from pyad.tracing.registry import Traced
from pyad.tracing.scalars import Scalar
from pyad.tracing.views import Extent

_MOVE_THEIR_AXES = (np.nanpercentile, np.nanquantile)


def laid_out(result: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """`result`, with its new arrays in the order that `function(*args, **kwargs)` has them in."""
    if not any(map(_has_an_order, leaves(result))):
        return result
    given = leaves((args, kwargs))
    arrays = [x for x in given if isinstance(x, Array)]
    used = {option.storage for x in arrays for option in x.alternatives}
    is_new = [_has_an_order(x) and x.storage not in used for x in leaves(result)]
    if any(x.unknown_layout for x in arrays):
        for x in itertools.compress(leaves(result), is_new):
            x.inherit_unknown_layout(storage.buffer for storage in used)
        return result
    module = getattr(function, "__module__", None) or ""
    uses_lapack = module.startswith("scipy.linalg") and module != "scipy.linalg._solvers"
    may_reorder = uses_lapack or module.startswith("scipy.signal") or function in _MOVE_THEIR_AXES
    if not may_reorder and all(_is_c_ordered(x) for x in arrays if _has_an_order(x)):
        return result
    if not any(is_new) or not all(map(_has_a_specimen, given)):
        return result
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            real = leaves(
                function(*map_leaves(args, _example_value), **map_leaves(kwargs, _example_value))
            )
    except Exception:  # the made-up contents don't suit it
        real = [
            np.empty(x.dims, bool, "F") if uses_lapack and new else None
            for x, new in zip(leaves(result), is_new, strict=True)
        ]
    if len(real) != len(is_new):
        return result
    models = iter([model if new else None for model, new in zip(real, is_new, strict=True)])
    return map_leaves(result, lambda x: _ordered_like(x, next(models)))


def _has_an_order(x: Any) -> bool:
    if not isinstance(x, Array) or Extent in map(type, x.dims):
        return False
    return len(x.dims) - x.dims.count(1) > 1 and 0 not in x.dims


def _long_axes(order: Sequence[int], x: Array) -> list[int]:
    return [k for k in order if x.dims[k] != 1]


def _is_c_ordered(x: Array) -> bool:
    order = [k for k in x.layout.long_axes() if x.layout.axes[k].stride]
    return order == sorted(order)


def _has_a_specimen(x: Any) -> bool:
    if isinstance(x, Array):
        return Extent not in map(type, x.dims) and 0 not in x.dims
    return isinstance(x, (Scalar, type)) or not (isinstance(x, Traced) or callable(x))


def _example_value(x: Any) -> Any:
    """A real value with the strides of a tracer. Indices are valid, and matrices regular."""
    if isinstance(x, Scalar):
        guarded = x.owner.guarded.get(x.expr, 1) if x.dtype.kind != "c" else 1  # type: ignore[arg-type]
        return x.pytype(guarded) if x.known is None else x.known
    if not isinstance(x, Array):
        return x.copy("K") if isinstance(x, np.ndarray) else x
    shape, strides = shape_of(x), [axis.stride for axis in x.layout.axes]
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + x.dtype.itemsize, np.uint8)
    start = -sum(reach for reach in reaches if reach < 0)
    example_value: npt.NDArray[Any] = np.ndarray(shape, x.dtype, memory, start, strides)
    if x.dtype.kind in "fc":
        example_value[...] = 1
        if len(shape) > 1:
            example_value += np.eye(*shape[-2:], dtype=x.dtype)
    return example_value


def _ordered_like(x: Any, model: Any) -> Any:
    if not isinstance(model, np.ndarray) or model.shape != x.dims:
        return x
    order = sorted(range(model.ndim), key=lambda k: -abs(model.strides[k]))
    if not model.transpose(order).flags.c_contiguous:  # it is part of a larger array
        last = _long_axes(order, x)[-1]
        wider = allocate([n + (k == last) for k, n in enumerate(model.shape)], x.dtype, order)
        part = along(wider.initialize(literal(0, x.dtype)), last, 0, -1)
        return part.initialize(element_as(x, x.dims, x.dtype))
    if _long_axes(order, x) == x.layout.long_axes():
        return x
    return compute(x.dims, x.dtype, element_as(x, x.dims, x.dtype), order)
