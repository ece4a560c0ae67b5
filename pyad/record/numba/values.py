"""Numba's types for the values in a recording, and its casts between them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

from pyad.library.base.elementwise import scalar_result
from pyad.tracing import Array, Scalar
from pyad.tracing.elements import BOOL, FLOAT, INT, DType, convert
from pyad.tracing.scalars import DTYPES

ARRAYS = (Array, np.ndarray)

_BOXES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def dtype_of(value: object) -> DType | None:
    """The dtype of a number or an array. To Numba, no number is weak."""
    if isinstance(value, (Scalar, *ARRAYS)):
        return value.dtype
    if type(value) is int and value >= 2**63:
        return np.dtype(np.uint64)
    return DTYPES.get(type(value))


def is_number(value: object) -> bool:
    """Whether it is a number, traced or not."""
    return type(value) is Scalar or type(value) in DTYPES


@functools.lru_cache(maxsize=1024)
def dtype_for(kind: types.Type) -> DType | None:
    """The dtype of one of Numba's number types, or of the elements of an array type."""
    kind = kind.dtype if isinstance(kind, types.Array) else types.unliteral(kind)
    return as_dtype(kind) if isinstance(kind, types.Number | types.Boolean) else None


def in_numpy(value: object) -> Any:
    """NumPy's type for one of Numba's number types, which kernels use as dtypes. Else `value`."""
    return as_dtype(value).type if isinstance(value, types.Number | types.Boolean) else value


def strong(value: object, dtype: DType | None = None) -> Any:
    """A number as a NumPy scalar, or an array, cast to `dtype` as in C. Else `value`."""
    own = dtype_of(value)
    if own is None:
        return value
    dtype = own if dtype is None else dtype
    if isinstance(value, ARRAYS):
        return value if own == dtype else value.astype(dtype)
    return _number(value, dtype.type)


def held(value: Any, dtype: DType | None = None) -> Any:
    """As `strong`, but indices and truths are Python's, which the recorder knows best."""
    value = strong(value, dtype)
    if not is_number(value) or value.dtype not in (INT, BOOL):
        return value
    is_huge = type(value) is not Scalar and abs(int(value)) > 2**62
    return value if is_huge else _number(value, _BOXES[value.dtype.kind])


def cast(value: object, kind: types.Type | None) -> Any:
    """`value` as one of Numba's type `kind`."""
    return _converted(value, kind, held)


def widened(value: object, kind: types.Type | None) -> Any:
    """As `cast`, for a value on its way to where paths meet, which may first be read as it is.

    An int stays exact, as the recorder itself merges ints with floats.
    """

    def widen(number: object, dtype: DType) -> Any:
        return number if is_index(number) and dtype == FLOAT else held(number, dtype)

    return _converted(value, kind, widen)


def is_index(value: object) -> bool:
    """Whether it is a Python int, traced or not."""
    return (value.pytype if type(value) is Scalar else type(value)) is int


def boxed(value: object) -> Any:
    """`value` as Numba hands it to Python, where all numbers are Python's own."""
    if isinstance(value, tuple):
        return like(value, map(boxed, value))
    if not is_number(value):
        return value
    dtype = strong(value).dtype
    return strong(value).item() if dtype == np.uint64 else _number(value, _BOXES[dtype.kind])


def like(model: tuple[Any, ...], members: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class as `model`."""
    return tuple.__new__(type(model), members)


def matches(value: Any, kind: types.Type) -> bool:
    """Whether `value` may be of that type, as far as dtypes, ranks and known literals tell."""
    if isinstance(kind, types.Optional):
        return value is None or matches(value, kind.type)
    if isinstance(kind, types.Omitted):
        return True
    if isinstance(kind, types.Literal) and type(value) in (bool, int, str):
        return bool(value == kind.literal_value)
    if isinstance(value, ARRAYS):
        is_alike = isinstance(kind, types.Array) and kind.ndim == value.ndim
        return is_alike and dtype_for(kind) == value.dtype
    if isinstance(kind, types.Array):
        return not is_number(value) and value is not None
    if is_number(value) or dtype_for(kind) is not None:
        return (
            is_number(value) and dtype_for(kind) is not None and dtype_for(kind) == dtype_of(value)
        )
    if isinstance(value, tuple) or isinstance(kind, types.BaseTuple):
        is_alike = isinstance(value, tuple) and isinstance(kind, types.BaseTuple)
        return is_alike and len(value) == len(kind) and all(map(matches, value, kind))
    if isinstance(kind, types.NumberClass | types.DType) and isinstance(value, type | np.dtype):
        return bool(dtype_for(kind.dtype) == value)
    return (value is None) == isinstance(kind, types.NoneType)


def _number(value: object, pytype: type) -> Any:
    dtype = DTYPES[pytype]
    if type(value) is not Scalar:
        if type(value) is pytype:
            return value
        with np.errstate(all="ignore"):
            return pytype(np.asarray(value).astype(dtype)[()])
    if value.dtype != dtype:
        return scalar_result(convert(value.expr, dtype), pytype, value.depth)
    return value if value.pytype is pytype else Scalar(value.owner, value.expr, pytype, value.depth)


def _converted(value: object, kind: types.Type | None, to: Callable[[Any, DType], Any]) -> Any:
    if isinstance(kind, types.Optional):
        kind = kind.type
    if isinstance(value, tuple) and isinstance(kind, types.BaseTuple) and len(value) == len(kind):
        members = [_converted(member, k, to) for member, k in zip(value, kind, strict=True)]
        is_same = all(new is old for new, old in zip(members, value, strict=True))
        return value if is_same else like(value, members)
    dtype = None if kind is None else dtype_for(kind)
    return value if dtype is None else to(value, dtype)
