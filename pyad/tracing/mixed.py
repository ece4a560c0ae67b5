"""Numbers whose type depends on the path, as that of `level` after `if dark: level = pixels[0]`.

Such a scalar has one `pytype`, which holds its value, or rounds it to single precision. Its `mix`
has the truth, in registers that the core drops unless something asks for them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.tracing.elements import INT, convert, op, real
from pyad.tracing.scalars import DTYPES, PYTHON_DTYPES, Mix, Scalar, as_scalar
from pyad.tracing.trace import Cause

SINGLES: dict[type, type] = {np.float32: float, np.complex64: complex}
"""The types that round a Python number, and those that don't."""

NARROW = {kind for kind, dtype in DTYPES.items() if dtype not in PYTHON_DTYPES.values()}
"""The types that wrap round, or round, where Python's numbers don't."""

_CODES = {kind: k for k, kind in enumerate(sorted(DTYPES, key=repr))}
_DOUBLES = ({float, np.float64}, {complex, np.complex128})


def kinds_of(value: object) -> tuple[type, ...]:
    """The types that a number may have. The first is the one that it is traced as."""
    if type(value) is not Scalar:
        return (type(value),)
    return value.mix.kinds if value.mix else (value.pytype,)


def joint_kinds(kind: type, values: Any) -> tuple[type, ...]:
    """`kind`, and then the other types that one of `values` may have, if they differ in use."""
    kinds = {kind}.union(*map(kinds_of, values))
    return (kind, *sorted(kinds - {kind}, key=repr)) if kinds not in _DOUBLES else (kind,)


def is_mixed(value: object) -> bool:
    """Whether `value` is a number whose type depends on the path."""
    return type(value) is Scalar and value.mix is not None


def is_narrow(value: Any) -> bool:
    """Whether `value` is mixed, and of a narrow type on some path."""
    return is_mixed(value) and not NARROW.isdisjoint(value.mix.kinds)


def code_of(value: Any) -> Expr:
    """The number that stands for the type of a number."""
    return value.mix.code if is_mixed(value) else _code(kinds_of(value)[0])


def exact(value: Any) -> Any:
    """A number as it is before any rounding to the type that it is traced as."""
    return value.mix.exact if is_mixed(value) and value.mix.exact is not None else value


def has_kind(value: Any, kind: type) -> Any:
    """Whether a number has this type: a bool, or a traced one."""
    if not is_mixed(value) or kind not in value.mix.kinds:
        return kind in kinds_of(value)
    return Scalar.derived(value.owner, op("equal", value.mix.code, _code(kind)), bool, value.depth)


def as_kind(value: Scalar, kind: type) -> Scalar:
    """A mixed number, on the paths where it has this type."""
    source = value if kind is value.pytype else exact(value)
    return Scalar.derived(value.owner, convert(source.expr, DTYPES[kind]), kind, value.depth)


def settled(value: Any) -> Any:
    """`value` with one type, under a check if it is mixed."""
    if not is_mixed(value):
        return value
    *likely, last = value.mix.kinds
    assume = value.owner.assume
    found = (k for k in likely if assume(real(has_kind(value, k).expr), Cause.KEEPS_ITS_TYPE))
    return as_kind(value, next(found, last))


def traced_as(value: object, kind: type) -> Scalar:
    """A number as one of a narrow type, which remembers what it really is."""
    x = as_scalar(value)
    if DTYPES[kind].kind in "iu":
        limits, number = np.iinfo(kind), real(convert(x.expr, INT))
        nearest = op("minimum", op("maximum", number, limits.min), min(limits.max, 2**63 - 1))
        if not x.owner.assume(op("equal", nearest, number), f"an int fits {kind.__name__}"):
            return x
    result = Scalar.derived(x.owner, convert(x.expr, DTYPES[kind]), kind, x.depth)
    wide = as_kind(exact(x), SINGLES[kind]) if kind in SINGLES else None
    result.mix = Mix(joint_kinds(kind, [x]), code_of(x), wide)
    return result


def _code(kind: type) -> Expr:
    return _core.constant(_CODES[kind], "int8")
