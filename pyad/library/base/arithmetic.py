"""Arithmetic between Python's own numbers, with Python's result types and errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyad._core import Expr
from pyad.errors import UnsupportedError
from pyad.library.base.elementwise import scalar_result
from pyad.library.base.operands import both
from pyad.library.base.terms import rule_for
from pyad.tracing.elements import COMPLEX, FLOAT, INT, Element, convert, op, real, truth
from pyad.tracing.scalars import PYTHON_DTYPES, Scalar

_INT_LIMIT = 2**62
# Ints stay within half the range of int64, so steps this small would take months to overflow it.
_SMALL_STEP = 2**10
_ORDERINGS = {"less", "less_equal", "greater", "greater_equal"}
_COMPARISONS = _ORDERINGS | {"equal", "not_equal"}
_BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor"}
_DIVISIONS = {"divide", "floor_divide", "remainder"}


def binary(name: str, a: Scalar, b: Scalar) -> Any:
    """The operator that the ufunc `name` stands for, or `NotImplemented`."""
    types = (a.pytype, b.pytype)
    depth = max(a.depth, b.depth)
    if name == "power":
        return _power(a, b, depth)
    pytype: type = complex if complex in types else float if float in types else int
    if name in _BITWISE or name.endswith("shift"):
        if pytype is not int:
            return NotImplemented
        if name in _BITWISE and types == (bool, bool):
            pytype = bool
    elif pytype is complex and (name in _ORDERINGS or name in ("floor_divide", "remainder")):
        return NotImplemented
    if name in _DIVISIONS:
        a.owner.require(truth(b.expr), ZeroDivisionError, "division by zero")
        if name == "divide" and pytype is int:
            pytype = float
    dtype = PYTHON_DTYPES[pytype]
    x = a.expr if a.pytype is pytype else convert(a.expr, dtype)
    y = b.expr if b.pytype is pytype else convert(b.expr, dtype)
    if pytype is int and name in _INTEGER_RULES:
        value: Element = _INTEGER_RULES[name](a, real(x), real(y))
    else:
        value = rule_for(name, dtype.kind)(x, y)
    return scalar_result(value, bool if name in _COMPARISONS else pytype, depth)


def unary(name: str, a: Scalar) -> Any:
    pytype = int if a.pytype is bool else a.pytype
    if name == "invert" and pytype is not int:
        raise TypeError(f"bad operand type for unary ~: {pytype.__name__!r}")
    dtype = PYTHON_DTYPES[pytype]
    value = rule_for(name, dtype.kind)(convert(a.expr, dtype))
    return scalar_result(
        value, float if (name, pytype) == ("absolute", complex) else pytype, a.depth
    )


def require_small(a: Scalar, estimate: Expr) -> None:
    """Refuse an int, given as a float, that Python would hold but int64 arithmetic might not."""
    fits = op("less", op("absolute", estimate), float(_INT_LIMIT))
    message = a.owner.explain("A Python int has outgrown 62 bits.", "Use a float for it.")
    a.owner.require(fits, UnsupportedError, message)


def _magnitude(value: Expr) -> int:
    low, high = value.bounds
    return max(-low, high)


def _estimate(name: str, x: Expr, y: Expr) -> Expr:
    return op(name, real(convert(x, FLOAT)), real(convert(y, FLOAT)))


def _sum(sign: int) -> Callable[[Scalar, Expr, Expr], Expr]:
    def rule(a: Scalar, x: Expr, y: Expr) -> Expr:
        sizes = _magnitude(x), _magnitude(y)
        if min(sizes) > _SMALL_STEP and sum(sizes) >= _INT_LIMIT:
            require_small(a, _estimate("add" if sign > 0 else "subtract", x, y))
        return op("add" if sign > 0 else "subtract", x, y)

    return rule


def _product(a: Scalar, x: Expr, y: Expr) -> Expr:
    sizes = _magnitude(x), _magnitude(y)
    if min(sizes) > 1 and sizes[0] * sizes[1] >= _INT_LIMIT:
        require_small(a, _estimate("multiply", x, y))
    return op("multiply", x, y)


def _left_shift(a: Scalar, x: Expr, y: Expr) -> Expr:
    a.owner.require(op("greater_equal", y, 0), ValueError, "negative shift count")
    scale = op("exp2", real(convert(op("minimum", y, 64), FLOAT)))
    require_small(a, op("multiply", real(convert(x, FLOAT)), scale))
    return op("left_shift", x, y)


def _right_shift(a: Scalar, x: Expr, y: Expr) -> Expr:
    a.owner.require(op("greater_equal", y, 0), ValueError, "negative shift count")
    return op("right_shift", x, y)


_INTEGER_RULES = {
    "add": _sum(1),
    "subtract": _sum(-1),
    "multiply": _product,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
}


def is_pole(base: Expr, exponent: Expr) -> Expr:
    """Whether a power of floats divides by zero."""
    return both(op("equal", base, 0), both(op("less", exponent, 0), op("isfinite", exponent)))


def _power(a: Scalar, b: Scalar, depth: int) -> Any:
    trace, types = a.owner, (a.pytype, b.pytype)
    if complex in types:
        return _complex_power(a, b, depth)
    base, exponent = real(convert(a.expr, FLOAT)), real(convert(b.expr, FLOAT))
    if float not in types:
        x, y = real(convert(a.expr, INT)), real(convert(b.expr, INT))
        if trace.assume(op("greater_equal", y, 0), "an int is raised to a power of at least 0"):
            if y.bounds[1] > 62 or _magnitude(x) ** y.bounds[1] >= _INT_LIMIT:
                require_small(a, op("power", base, exponent))
            return scalar_result(op("power", x, y), int, depth)
    message = "0.0 cannot be raised to a negative power"
    trace.require(op("invert", is_pole(base, exponent)), ZeroDivisionError, message)
    if b.pytype is float:
        fractional = op("greater", exponent, op("floor", exponent))
        is_complex = both(fractional, both(op("less", base, 0), op("isfinite", base)))
        if not trace.assume(op("invert", is_complex), "a power of a Python float is real"):
            return _complex_power(a, b, depth)
    value = scalar_result(op("power", base, exponent), float, depth)
    if isinstance(value, Scalar) and not (b.known is not None and 0 <= b.known <= 1):
        finite = both(op("isfinite", base), op("isfinite", exponent))
        overflow = both(op("isinf", real(value.expr)), finite)
        trace.require(op("invert", overflow), OverflowError, "Numerical result out of range")
    return value


def _complex_power(a: Scalar, b: Scalar, depth: int) -> Any:
    base, exponent = convert(a.expr, COMPLEX), convert(b.expr, COMPLEX)
    allowed = op("bitwise_or", truth(base), op("greater_equal", real(convert(exponent, FLOAT)), 0))
    a.owner.require(allowed, ZeroDivisionError, "0.0 to a negative or complex power")
    return scalar_result(rule_for("power", "c")(base, exponent), complex, depth)


def converted(a: Scalar, pytype: type) -> Any:
    """`pytype(a)`, for one of Python's number types."""
    if a.pytype is pytype:
        return a
    if a.pytype is complex and pytype in (int, float):
        raise TypeError(f"{pytype.__name__}() argument must be a real number, not 'complex'")
    if pytype is int and a.dtype.kind in "fc":
        value = real(convert(a.expr, FLOAT))
        trace = a.owner
        trace.require(op("equal", value, value), ValueError, "cannot convert float NaN to integer")
        trace.require(
            op("isfinite", value), OverflowError, "cannot convert float infinity to integer"
        )
        require_small(a, value)
    elif pytype is int and a.dtype.kind == "u" and a.dtype.itemsize == 8:
        require_small(a, real(convert(a.expr, FLOAT)))
    return scalar_result(convert(a.expr, PYTHON_DTYPES[pytype]), pytype, a.depth)
