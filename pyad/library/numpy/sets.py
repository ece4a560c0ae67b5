"""Unique values and set operations. A value has the derivative of its first occurrence."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.fallback import call_passively
from pyad.library.base.operands import (
    as_static,
)
from pyad.library.numpy.sorting import sort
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
implements(np.union1d)(
    lambda ar1, ar2: unique(np.concatenate([as_static(ar1), as_static(ar2)], None))
)


def _unique_value_indices(x: Any) -> Any:
    """For some dtypes the values come in the order of a hash table."""
    order = np.argsort(x, stable=True)
    return order[np.searchsorted(x, np.unique_values(x), sorter=order)]


@implements(np.unique_values)
def unique_values(x: Any, /) -> Any:
    values = as_static(x).ravel()
    return values[call_passively(_unique_value_indices, (values,), {})]


def _as_set(ar: Any, assume_unique: bool) -> Any:
    return as_static(ar).ravel() if assume_unique else unique(ar)


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    members = _as_set(ar1, assume_unique)
    return as_static(members[np.isin(members, as_static(ar2), invert=True)])


def _merged(ar1: Any, ar2: Any, assume_unique: bool) -> tuple[Any, Any]:
    """The members of both in order, and whether each equals the next."""
    both = sort(np.concatenate([_as_set(ar, assume_unique) for ar in (ar1, ar2)]))
    return both, both[1:] == both[:-1]


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both, repeats = _merged(ar1, ar2, assume_unique)
    return as_static(both[:-1][repeats])


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both, repeats = _merged(ar1, ar2, assume_unique)
    is_shared = np.pad(repeats, (0, 1)) | np.pad(repeats, (1, 0))
    return as_static(both[~is_shared[: len(both)]])
