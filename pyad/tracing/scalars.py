"""Traced scalars: immutable Python numbers and NumPy scalars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.tracing.elements import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    DType,
    Element,
    Index,
    Pair,
    convert,
    from_parts,
    is_supported,
    literal,
    parts,
)
from pyad.tracing.trace import Trace, current, unsupported
from pyad.tracing.tracer import Number
from pyad.tracing.views import Dim

PARAMETER = -1
"""The depth of a scalar that depends on nothing but constants and the numbers passed in."""

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
DTYPES = PYTHON_DTYPES | {
    kind: np.dtype(kind) for kind in set(np.sctypeDict.values()) if is_supported(np.dtype(kind))
}
"""The dtype that holds each type of number."""


class Mix(NamedTuple):
    """What a number really is, where its type depends on the path. See `mixed`."""

    kinds: tuple[type, ...]
    code: Expr
    """Which of them it has."""
    exact: Scalar | None
    """Its value in double precision, if it is traced in single."""


class Scalar(Number):
    """The tracer of a number of type `pytype`, whose value is `expr` and never changes.

    `depth` is that of the innermost region that the value depends on.
    """

    __slots__ = ("depth", "dtype", "expr", "mix", "owner", "pytype")

    dims: tuple[Dim, ...] = ()

    def __init__(self, owner: Trace, expr: Element, pytype: type, depth: int) -> None:
        self.owner = owner
        self.expr = expr
        self.pytype = pytype
        self.dtype = DTYPES[pytype]
        self.depth = depth
        self.mix: Mix | None = None

    @classmethod
    def fixed(cls, owner: Trace, value: Element, pytype: type) -> Scalar:
        """The present value of an expression that loads from memory."""
        if isinstance(value, Pair):
            value = Pair(owner.value(value.real), owner.value(value.imag))
        else:
            value = owner.value(value)
        return cls(owner, value, pytype, owner.depth)

    @classmethod
    def derived(cls, owner: Trace, value: Element, pytype: type, depth: int) -> Scalar:
        """An expression in scalars, the deepest of which is at `depth`.

        An integer or a bool that doesn't change in the open region gets no register there, so
        that it can still be evaluated outside, should Python need it.
        """
        if isinstance(value, Pair):
            value = Pair(owner.value(value.real), owner.value(value.imag))
        elif not owner.depth or depth >= owner.depth or DTYPES[pytype].kind == "f":
            value = owner.value(value)
        else:
            return cls(owner, value, pytype, depth)
        return cls(owner, value, pytype, owner.depth or depth)

    @property
    def weak(self) -> bool:
        """Whether it is a Python number, which adapts to the dtype of the other operand."""
        return self.pytype in PYTHON_DTYPES

    @property
    def known(self) -> Any:
        """The value, if it is a constant, else `None`."""
        values = [part.constant for part in parts(self.expr)]
        if None in values:
            return None
        return self.pytype(complex(*values) if len(values) == 2 else values[0])  # type: ignore[arg-type]

    def element(self, indices: Sequence[Index] = ()) -> Element:
        return self.expr

    def store_to(self, registers: Sequence[_core.Buffer], dtype: DType) -> None:
        """Assign the value, as a `dtype`, to one register, or to two for a complex number."""
        for register, part in zip(registers, parts(convert(self.expr, dtype)), strict=True):
            self.owner.assign((), _core.load(register), part)

    @classmethod
    def load_from(cls, registers: Sequence[_core.Buffer], pytype: type) -> Scalar:
        return cls.fixed(current(), from_parts([_core.load(r) for r in registers]), pytype)


def number_type(value: object) -> type | None:
    """The type among `DTYPES` that a real number behaves as, if there is one."""
    if type(value) in DTYPES:
        return type(value)
    if isinstance(value, np.generic):
        return None
    return next((kind for kind in (int, float, complex) if isinstance(value, kind)), None)


def as_scalar(value: Any) -> Scalar:
    """A traced scalar as it is, or a number as a constant."""
    if isinstance(value, Scalar):
        return value
    pytype = number_type(value)
    if pytype is None:
        raise unsupported(f"a number of type {type(value).__name__}")
    expr: Element
    if pytype is float:
        expr = _core.constant(float(value), "float64")
    elif pytype is int and not -(2**63) <= value < 2**63:
        raise unsupported(f"the integer {value}, which needs more than 64 bits", "Use a float.")
    else:
        expr = literal(value, DTYPES[pytype])
    return Scalar(current(), expr, pytype, PARAMETER)


def integer(value: Index, depth: int) -> Any:
    """An int64 expression in scalars as a Python int, which is traced unless it is known."""
    if isinstance(value, Expr):
        known = value.constant
        return Scalar(current(), value, int, depth) if known is None else int(known)
    return value
