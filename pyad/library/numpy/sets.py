"""Unique values and set operations. A value has the derivative of its first occurrence."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.fallback import call_passively
from pyad.library.base.operands import (
    as_static,
)
from pyad.library.base.source import follow_source
from pyad.tracing.registry import implements


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x = as_static(ar)
    first, *others = call_passively(_unique_indices, (x, axis, equal_nan), {})
    wanted = return_index, return_inverse, return_counts
    extras = [found for found, is_wanted in zip([first, *others], wanted, strict=True) if is_wanted]
    return (x.take(first, axis), *extras) if extras else x.take(first, axis)


def _unique_indices(x: Any, axis: Any, equal_nan: bool) -> Any:
    return np.unique(x, True, True, True, axis, equal_nan=equal_nan)[1:]


def _unique_parts(function: Any, *flags: bool) -> None:
    kind = type(function(np.zeros(1)))
    implements(function)(lambda x: kind(*unique(x, *flags, equal_nan=False)))


_unique_parts(np.unique_all, True, True, True)
_unique_parts(np.unique_inverse, False, True, False)
_unique_parts(np.unique_counts, False, False, True)


def _unique_value_indices(x: Any) -> Any:
    """For some dtypes the values come in the order of a hash table."""
    order = np.argsort(x, stable=True)
    return order[np.searchsorted(x, np.unique_values(x), sorter=order)]


@implements(np.unique_values)
def unique_values(x: Any, /) -> Any:
    values = as_static(x).ravel()
    return values[call_passively(_unique_value_indices, (values,), {})]


follow_source(np.intersect1d, np.setdiff1d, np.setxor1d, np.union1d)
