"""The one type that a variable gets, where paths give it numbers of different types."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.tracing import Scalar
from pyad.tracing.scalars import DTYPES, PYTHON_DTYPES


def kind_of(value: object) -> type | None:
    """The type of a number that a register can hold."""
    if type(value) is Scalar:
        return value.pytype
    if type(value) is int and abs(value) > 2**62:
        return None
    return type(value) if type(value) in DTYPES else None


def fits(value: object, kind: type) -> bool:
    """Whether a number may be taken as one of type `kind`, as in `total = 0; total += x`."""
    own = kind_of(value)
    if own is None or own is kind:
        return own is not None
    narrow, wide = DTYPES[own], DTYPES[kind]
    if narrow == wide:
        return own in PYTHON_DTYPES
    if own not in PYTHON_DTYPES:
        return kind not in PYTHON_DTYPES and narrow.kind in "iu" and wide == np.float64
    ranks = ["b", "iu", "f", "c"]
    if not any(
        wide.kind in r for r in ranks[next(k for k, r in enumerate(ranks) if narrow.kind in r) :]
    ):
        return False
    if wide in PYTHON_DTYPES.values():
        return type(value) is not int or wide.kind == "i" or float(value) == value
    try:
        with np.errstate(all="ignore"):
            return type(value) is not Scalar and bool(kind(value).item() == value)
    except OverflowError:
        return False


def common_kind(values: Sequence[Any]) -> type | None:
    """The type, among those of some numbers, that they all fit."""
    kinds = dict.fromkeys(map(kind_of, values))
    if None in kinds:
        return None
    for kind in (*kinds, np.float64):
        if kind is not None and all(fits(value, kind) for value in values):
            return kind
    return None
