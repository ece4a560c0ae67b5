"""The `math` and `cmath` modules, which raise where NumPy would give a NaN or an infinity."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base import arithmetic
from pyad.library.base.elementwise import make_complex, scalar_result, stop_gradient
from pyad.library.base.operands import both, operand, require_all
from pyad.library.base.terms import rule_for
from pyad.library.python.builtin_functions import rounded
from pyad.library.python.operators import only_element
from pyad.tracing.elements import FLOAT, convert, op, real, truth
from pyad.tracing.registry import implements
from pyad.tracing.scalars import Scalar, as_scalar
from pyad.tracing.trace import current

_DOMAIN = (ValueError, "math domain error")
_RANGE = (OverflowError, "math range error")


def _number(value: Any, pytype: type = float) -> Scalar:
    return as_scalar(arithmetic.converted(only_element(operand(value)), pytype))


def _function(
    name: str, *, nan: bool = False, infinite: tuple[type[Exception], str] | None = None
) -> Callable[..., Any]:
    """The rule `name` on floats, with Python's errors for a new NaN and a new infinity."""

    def function(*args: Any) -> Any:
        numbers = [_number(x) for x in args]
        given = [real(x.expr) for x in numbers]
        value = real(rule_for(name, "f")(*given))
        outcome = scalar_result(
            value, bool if value.dtype == "bool" else float, max(x.depth for x in numbers)
        )
        value = real(as_scalar(outcome).expr)
        if nan:
            proper = functools.reduce(both, [op("equal", x, x) for x in given])
            current().require(op("invert", both(proper, op("isnan", value))), *_DOMAIN)
        if infinite is not None:
            finite = functools.reduce(both, [op("isfinite", x) for x in given])
            current().require(op("invert", both(finite, op("isinf", value))), *infinite)
        return outcome

    return function


_ARC = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"}
_ARC |= {"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh"}
_REAL: dict[str, Callable[..., Any]] = {}
for _names, _errors in [
    ("atan atan2 asinh tanh cbrt erf erfc fabs copysign degrees radians isnan isinf isfinite", {}),
    ("sqrt sin cos tan asin acos acosh fmod", {"nan": True}),
    ("log log2 log10 log1p atanh", {"nan": True, "infinite": _DOMAIN}),
    ("lgamma", {"infinite": _DOMAIN}),
    ("exp exp2 expm1 sinh cosh", {"infinite": _RANGE}),
]:
    for _name in _names.split():
        _REAL[_name] = _function(_ARC.get(_name, _name), **_errors)  # type: ignore[arg-type]
        implements(getattr(math, _name))(_REAL[_name])

implements(math.floor)(functools.partial(rounded, np.floor))
implements(math.ceil)(functools.partial(rounded, np.ceil))
implements(math.trunc)(functools.partial(rounded, np.trunc))


@implements(math.gamma)
def gamma(x: Any, /) -> Any:
    current().require(truth(_number(x).expr), *_DOMAIN)
    return _function("gamma", nan=True, infinite=_RANGE)(x)


@implements(math.log)
def log(x: Any, *base: Any) -> Any:
    return _REAL["log"](x) / _REAL["log"](*base) if base else _REAL["log"](x)


@implements(math.pow)
def power(x: Any, y: Any, /) -> Any:
    base, exponent = (real(convert(_number(v).expr, FLOAT)) for v in (x, y))
    current().require(op("invert", arithmetic.is_pole(base, exponent)), *_DOMAIN)
    return _function("power", nan=True, infinite=_RANGE)(x, y)


@implements(math.hypot)
def hypot(*coordinates: Any) -> Any:
    if len(coordinates) < 2:
        return _REAL["fabs"](*coordinates)
    # With the largest first, no partial result is at its kink unless the whole is.
    largest, second, *others = map(_number, coordinates)
    rest = [second]
    for x in others:
        is_larger = abs(x) > abs(largest)
        rest.append(np.where(is_larger, largest, x).item())
        largest = np.where(is_larger, x, largest).item()
    return functools.reduce(_function("hypot"), rest, largest)


@implements(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return hypot(*(_number(a) - _number(b) for a, b in zip(p, q, strict=True)))


@implements(math.fsum, creates=True)
def fsum(values: Any, /) -> Any:
    terms = list(values)
    if not any(isinstance(x, Scalar) for x in terms):
        return math.fsum(terms)
    # Neumaier's compensated sum: as accurate as a plain one in twice the precision.
    total: Any = 0.0
    lost: Any = 0.0
    for term in map(_number, terms):
        new = total + term
        part = new - total
        lost += stop_gradient(as_scalar((total - (new - part)) + (term - part)))
        total = new
    return np.where(np.isfinite(as_scalar(total)), total + lost, total).item()


@implements(math.modf)
def modf(x: Any, /) -> tuple[Any, ...]:
    return tuple(part.item() for part in np.modf(_number(x)))


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> Any:
    value = np.ldexp(_number(x), only_element(operand(i)))
    require_all(np.isfinite(value) | ~np.isfinite(_number(x)), *_RANGE)
    return value.item()


@implements(math.frexp)
def frexp(x: Any, /) -> tuple[Any, ...]:
    return tuple(part.item() for part in np.frexp(_number(x)))


@implements(math.remainder)
def remainder(x: Any, y: Any, /) -> Any:
    # Two periods hold both parities of the quotient, and `fmod` and these differences are exact.
    period = abs(_number(y))
    rest = _REAL["fmod"](x, 2 * period)
    periods = np.where(2 * (abs(rest) - period) >= period, 2, 2 * abs(rest) > period)
    side = np.copysign(1, rest)  # which a zero keeps
    return np.where(periods == 0, rest, side * (side * rest - periods * period)).item()


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    a, b = _number(a), _number(b)
    margin = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return operand((a == b) | (np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= margin))).item()


implements(math.prod, creates=True)(math.prod)  # it reaches the tracers' own operators


def _complex_function(ufunc: np.ufunc) -> Callable[[Any], Any]:
    def function(z: Any, /) -> Any:
        z = _number(z, complex)
        value = operand(ufunc(z))
        if value.dtype.kind == "c":
            overflows = ufunc in (np.exp, np.sin, np.cos, np.sinh, np.cosh)
            fine = real(operand(np.isfinite(value) | ~np.isfinite(z)).element(()))
            current().require(fine, *(_RANGE if overflows else _DOMAIN))
        return value.item()

    return function


for _name in (
    "sqrt exp log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh "
    "isnan isinf isfinite"
).split():
    implements(getattr(cmath, _name))(_complex_function(getattr(np, _ARC.get(_name, _name))))


@implements(cmath.log)
def complex_log(z: Any, /, *base: Any) -> Any:
    natural = _complex_function(np.log)
    return natural(z) / natural(*base) if base else natural(z)


@implements(cmath.phase)
def phase(z: Any, /) -> Any:
    z = _number(z, complex)
    return _REAL["atan2"](z.imag, z.real)


implements(cmath.polar)(lambda z: (abs(_number(z, complex)), phase(z)))
implements(cmath.rect)(
    lambda r, phi: make_complex(
        _number(r) * _REAL["cos"](phi), _number(r) * _REAL["sin"](phi)
    ).item()
)
