"""What the compiled methods of `ndarray` do, where a subclass has a say part-way."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.subclasses.instances import derived
from pyad.tracing.subclass_arrays import SubclassArray

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_IN_PYTHON = {name: f"_{name}" for name in "all any clip mean prod std sum var".split()}
_IN_PYTHON |= {"max": "_amax", "min": "_amin"}
"""The methods of `ndarray` that only call a function of `numpy._core._methods`."""


def call(context: RecordingContext, method: Any, args: Any, kwargs: Any) -> Any:
    """`method(*args, **kwargs)`, or NotImplemented."""
    name, (array, *options) = method.__name__, args
    if name in _IN_PYTHON:
        source = getattr(importlib.import_module("numpy._core._methods"), _IN_PYTHON[name])
        return context.library_source.call_unlisted(source, args, kwargs)
    if type(array) is not SubclassArray:
        return NotImplemented
    if name in ("argmax", "argmin") and all(x is None for x in (*options, *kwargs.values())):
        return context.hooks.call(method)(*_ravelled(context, array))
    if name == "reshape" and len(array.plain.dims) == 1:  # No example has a run-time length.
        return derived(context, array.plain.reshape(*options, **kwargs), array)
    return _BY_UFUNC[name](context, *args, **kwargs) if name in _BY_UFUNC else NotImplemented


def _ravelled(context: RecordingContext, array: SubclassArray) -> tuple[Any, int]:
    """The array and the axis that `axis=None` stands for. A matrix still has two axes."""
    row = context.hooks.call(np.ndarray.ravel)(array)
    return row, len(row.plain.dims) - 1


def _accumulate(
    ufunc: np.ufunc,
    context: RecordingContext,
    array: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    if axis is None:
        array, axis = _ravelled(context, array)
    options = {} if dtype is None else {"dtype": dtype}
    return context.hooks.call(ufunc.accumulate)(array, axis=axis, out=out, **options)


def _conjugate(context: RecordingContext, array: Any) -> Any:
    return context.hooks.call(np.conjugate)(array)


def _trace(
    context: RecordingContext,
    array: Any,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    diagonal = context.hooks.call(np.ndarray.diagonal)(array, offset, axis1, axis2)
    options = {} if dtype is None else {"dtype": dtype}
    total = context.hooks.call(np.add.reduce)(diagonal, axis=-1, out=out, **options)
    is_number = out is None and type(total) is SubclassArray and not total.plain.dims
    return total.plain[()] if is_number else total


_BY_UFUNC: dict[str, Callable[..., Any]] = {
    "conj": _conjugate,
    "conjugate": _conjugate,
    "cumprod": partial(_accumulate, np.multiply),
    "cumsum": partial(_accumulate, np.add),
    "trace": _trace,
}
"""The methods of `ndarray` that call a ufunc from C."""
