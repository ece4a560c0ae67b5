"""The value of one element: a scalar expression, or a pair of them for a complex number."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.tracing.trace import unsupported


class Pair(NamedTuple):
    """A complex element, as the expressions of its two parts."""

    real: Expr
    imag: Expr


Element: TypeAlias = Expr | Pair
Index: TypeAlias = Expr | int
DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT = np.dtype(np.int64)
FLOAT = np.dtype(np.float64)
COMPLEX = np.dtype(np.complex128)

_CORE_NAMES: dict[DType, str] = {np.dtype(code): np.dtype(code).name for code in "?bhilqBHILQfd"}
_CORE_NAMES |= {np.dtype(np.complex64): "float32", COMPLEX: "float64"}


_ONLY_EXPRESSIONS = {Expr}
_MOST_AXES = 64  # the core keeps a bit for each
_AXES = [_core.axis(k) for k in range(8)]
_AXIS_NUMBERS = {id(axis): k for k, axis in enumerate(_AXES)}


def core_name(dtype: DType) -> str:
    """The core's name for `dtype`, or for each part of a complex one."""
    try:
        return _CORE_NAMES[dtype]
    except KeyError:
        raise unsupported(
            f"data of dtype {dtype}",
            "Use bool, an integer type, float32, float64, complex64 or complex128, in native "
            "byte order.",
        ) from None


def is_supported(dtype: DType) -> bool:
    return dtype in _CORE_NAMES


def parts(value: Element) -> tuple[Expr, ...]:
    return value if isinstance(value, Pair) else (value,)


def from_parts(values: Sequence[Expr]) -> Element:
    return values[0] if len(values) == 1 else Pair(*values)


def axes(rank: int, first: int = 0) -> list[Expr]:
    if first + rank <= len(_AXES):
        return _AXES[first : first + rank]
    if first + rank > _MOST_AXES:
        raise unsupported(f"an operation over more than {_MOST_AXES} axes", "Squeeze the arrays.")
    return [_core.axis(k) for k in range(first, first + rank)]


def as_expr(index: Index) -> Expr:
    return index if isinstance(index, Expr) else _core.constant(index, "int64")


def simplest(index: Index) -> Index:
    """`index` as an int, if it is known."""
    if isinstance(index, Expr) and (known := index.constant) is not None:
        return int(known)
    return index


def linear(offset: Index, *terms: tuple[int, Index]) -> Index:
    """`offset + sum(k * index for k, index in terms)`."""
    known, varying = (offset, []) if isinstance(offset, int) else (0, [(1, offset)])
    for k, index in terms:
        if isinstance(index, int):
            known += k * index
        elif k:
            varying.append((k, index))
    if not varying:
        return known
    if not known and len(varying) == 1 and varying[0][0] == 1:
        return simplest(varying[0][1])
    return simplest(_core.affine(known, varying))


def stepped(start: Index, step: int, index: Index) -> Index:
    """`start + step * index`, which every access to a slice needs."""
    if type(start) is int:
        if type(index) is int:
            return start + step * index
        if step == 1 and not start:
            return index
        if (k := _AXIS_NUMBERS.get(id(index))) is not None:
            return _stepped_axis(start, step, k)
    return linear(start, (step, index))


@functools.lru_cache(maxsize=1024)
def _stepped_axis(start: int, step: int, k: int) -> Index:
    return linear(start, (step, _AXES[k]))


def literal(number: Any, dtype: DType) -> Element:
    """A constant of `dtype`, converted as by assignment into an array."""
    name = core_name(dtype)
    if dtype is FLOAT and type(number) in (float, int, np.float64):
        return _core.constant(float(number), name)
    if dtype is INT and type(number) is int and -(2**63) <= number < 2**63:
        return _core.constant(number, name)
    with np.errstate(over="ignore"):
        value = dtype.type(number).item()
    if dtype.kind == "c":
        return Pair(_core.constant(value.real, name), _core.constant(value.imag, name))
    return _core.constant(value, name)


def op(name: str, *operands: Expr | float) -> Expr:
    """A core operation. Plain numbers take the dtype of the last expression among the operands."""
    if _ONLY_EXPRESSIONS.issuperset(map(type, operands)):
        return _core.apply(name, *operands)  # type: ignore[arg-type]
    dtype = next((x.dtype for x in reversed(operands) if isinstance(x, Expr)), "int64")
    return _core.apply(
        name, *(x if isinstance(x, Expr) else _core.constant(x, dtype) for x in operands)
    )


def select(condition: Expr, chosen: Element, otherwise: Element) -> Element:
    pairs = zip(parts(chosen), parts(otherwise), strict=True)
    return from_parts([_core.apply("select", condition, a, b) for a, b in pairs])


def truth(value: Element) -> Expr:
    """Whether `value` is nonzero."""
    if isinstance(value, Pair):
        return op("bitwise_or", truth(value.real), truth(value.imag))
    return value if value.dtype == "bool" else op("not_equal", value, 0)


def convert(value: Element, dtype: DType) -> Element:
    """`value` cast to `dtype`, as by `astype`."""
    if dtype.kind == "b":
        return truth(value)
    name = core_name(dtype)
    if dtype.kind != "c" and not isinstance(value, Pair):
        return _core.cast(value, name)
    cast = [_core.cast(part, name) for part in parts(value)]
    if dtype.kind != "c":
        return cast[0]
    return Pair(cast[0], cast[1] if len(cast) == 2 else _core.constant(0.0, name))


def real(value: Element) -> Expr:
    """An element that is known not to be complex."""
    assert isinstance(value, Expr)
    return value
