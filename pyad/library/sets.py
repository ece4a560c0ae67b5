"""Unique values and set operations. A value has the derivative of its first occurrence."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.operands import (
    fixed,
    promoted,
)
from pyad.library.passive import call_passively
from pyad.library.sorting import sort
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
    x = fixed(ar)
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
implements(np.unique_values)(lambda x: unique(x, equal_nan=False))
implements(np.union1d)(lambda ar1, ar2: unique(np.concatenate([fixed(ar1), fixed(ar2)], None)))


def _members(ar1: Any, ar2: Any, *, invert: bool) -> Any:
    """Those of the vector `ar1` that are in `ar2`, or with `invert` those that are not."""
    return fixed(ar1[np.isin(ar1, fixed(ar2), invert=invert)])


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _members(unique(ar1), ar2, invert=False).astype(promoted(fixed(ar1), fixed(ar2)))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _members(fixed(ar1).ravel() if assume_unique else unique(ar1), ar2, invert=True)


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return sort(np.concatenate([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))
