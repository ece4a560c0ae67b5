"""What each elementwise ufunc does to complex numbers, in terms of their real parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyad.library.base.terms import apply, cast, formula, pair, where, with_derivative


def _multiply(a: Any, b: Any) -> Any:
    if a.imag.is_zero or (a.real.is_zero and not b.imag.is_zero):
        a, b = b, a
    if b.imag.is_zero:
        return pair(a.real * b.real, a.imag * b.real)
    if b.real.is_zero:
        return pair(-(a.imag * b.imag), a.real * b.imag)
    return pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _times_partial(a: Any, b: Any) -> Any:
    real = apply("mul0", a.real, b.real) - apply("mul0", a.imag, b.imag)
    return pair(real, apply("mul0", a.imag, b.real) + apply("mul0", a.real, b.imag))


def _divide(a: Any, b: Any) -> Any:
    if b.imag.is_zero:
        return pair(a.real / b.real, a.imag / b.real)
    # Smith's method: dividing through by the larger part avoids squaring it.
    flat = abs(b.real) >= abs(b.imag)
    large, small = where(flat, b.real, b.imag), where(flat, b.imag, b.real)
    first, second = where(flat, a.real, a.imag), where(flat, a.imag, a.real)
    ratio = where(large == 0, small, small / large)
    size = large + small * ratio
    imaginary = (second - first * ratio) / size
    return pair((first + second * ratio) / size, where(flat, imaginary, -imaginary))


def _sqrt(z: Any) -> Any:
    large = np.sqrt((abs(z) + where(z.real >= 0, z.real, -z.real)) / 2)
    small = where(large == 0, z.imag, z.imag / (2 * large))
    side = np.copysign(1, z.imag)
    return where(z.real >= 0, pair(large, small), pair(side * small, side * large))


def _power(z: Any, p: Any) -> Any:
    n = p.real.value.constant if p.imag.is_zero else None
    if n is not None and abs(n) < 100 and n == int(n):
        return _whole_power(z, int(n)) if n >= 0 else 1 / _whole_power(z, -int(n))
    at_zero = cast(where(p.real > 0, 0j, complex(math.nan, math.nan)), z.dtype)
    for whole in range(5):  # whose derivatives at zero, up to the fourth, are not all zero
        at_zero = where(p == whole, _whole_power(z, whole), at_zero)
    return where(z == 0, at_zero, np.exp(p * np.log(z)))


def _whole_power(z: Any, n: int) -> Any:
    if n < 2:
        return z if n else pair(np.power(z.real, 0), 0)
    half = _whole_power(z, n // 2)
    return half * half * z if n % 2 else half * half


def _times_sine(size: Any, angle: Any) -> Any:
    """A function that is real on the real axis stays so where it overflows."""
    return where((angle == 0) & np.isinf(size), angle, size * np.sin(angle))


def _exp(z: Any) -> Any:
    size = np.exp(z.real)
    return pair(size * np.cos(z.imag), _times_sine(size, z.imag))


def _expm1(z: Any) -> Any:
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * np.square(np.sin(z.imag / 2))
    return pair(with_derivative(real, _exp(z).real), _exp(z).imag)


def _log(x: Any, less_one: Any, y: Any) -> Any:
    """Of `x + iy`, given `x - 1` too, which near 1 has the digits that the modulus loses."""
    plain = np.log(np.hypot(x, y))
    near = np.log1p(less_one * (x + 1) + y * y) / 2
    return pair(with_derivative(where(abs(plain) < 0.25, near, plain), plain), np.arctan2(y, x))


def _tanh(z: Any) -> Any:
    # Unlike sinh / cosh, this can't overflow.
    t, s = np.tanh(z.real), np.tan(z.imag)
    return pair(t, s) / pair(1, t * s)


def _arcsin(z: Any) -> Any:
    # Kahan's formulas keep the sign of zero, and so the side of each branch cut.
    a, b = np.sqrt(pair(1 - z.real, -z.imag)), np.sqrt(pair(1 + z.real, z.imag))
    real = np.arctan2(z.real, a.real * b.real - a.imag * b.imag)
    return pair(real, np.arcsinh(a.real * b.imag - a.imag * b.real))


def _arccos(z: Any) -> Any:
    a, b = np.sqrt(pair(1 - z.real, -z.imag)), np.sqrt(pair(1 + z.real, z.imag))
    return pair(2 * np.arctan2(a.real, b.real), np.arcsinh(b.real * a.imag - b.imag * a.real))


def _arccosh(z: Any) -> Any:
    a, b = np.sqrt(pair(z.real - 1, z.imag)), np.sqrt(pair(z.real + 1, z.imag))
    return pair(np.arcsinh(a.real * b.real + a.imag * b.imag), 2 * np.arctan2(a.imag, b.real))


def _arctanh(z: Any) -> Any:
    x, y = z.real, z.imag
    # The real part is odd in x, and this form of it would cancel for a negative one.
    side = np.copysign(1, x)
    distance = np.hypot(1 - side * x, y)
    real = side * np.log1p(4 * (side * x / distance) / distance) / 4
    return pair(real, np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def _turned(function: Any) -> Any:
    """`z -> -i function(i z)`, which takes a hyperbolic function to its circular twin and back."""

    def twin(z: Any) -> Any:
        w = function(pair(-z.imag, z.real))
        return pair(w.imag, -w.real)

    return twin


def _before(a: Any, b: Any, compare: Any) -> Any:
    return where(a.real == b.real, compare(a.imag, b.imag), compare(a.real, b.real))


_FORMULAS: dict[str, Any] = {
    "add": lambda a, b: pair(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: pair(a.real - b.real, a.imag - b.imag),
    "multiply": _multiply,
    "mul0": _times_partial,
    "divide": _divide,
    "power": _power,
    "float_power": _power,
    "negative": lambda z: pair(-z.real, -z.imag),
    "conjugate": lambda z: pair(z.real, -z.imag),
    "absolute": lambda z: np.hypot(z.real, z.imag),
    "sign": lambda z: where(z == 0, 0, z / abs(z)),
    "rint": lambda z: pair(np.rint(z.real), np.rint(z.imag)),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: np.exp(z * math.log(2)),
    "expm1": _expm1,
    "log": lambda z: _log(z.real, z.real - 1, z.imag),
    "log2": lambda z: np.log(z) / math.log(2),
    "log10": lambda z: np.log(z) / math.log(10),
    "log1p": lambda z: _log(1 + z.real, z.real, z.imag),
    "sinh": lambda z: pair(np.sinh(z.real) * np.cos(z.imag), _times_sine(np.cosh(z.real), z.imag)),
    "cosh": lambda z: pair(np.cosh(z.real) * np.cos(z.imag), _times_sine(np.sinh(z.real), z.imag)),
    "tanh": _tanh,
    "sin": _turned(np.sinh),
    "cos": lambda z: np.cosh(pair(-z.imag, z.real)),
    "tan": _turned(_tanh),
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _turned(_arctanh),
    "arcsinh": _turned(_arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "less": lambda a, b: _before(a, b, np.less),
    "less_equal": lambda a, b: _before(a, b, np.less_equal),
    "greater": lambda a, b: _before(a, b, np.greater),
    "greater_equal": lambda a, b: _before(a, b, np.greater_equal),
    "maximum": lambda a, b: where(np.isnan(a) | (a >= b), a, b),
    "minimum": lambda a, b: where(np.isnan(a) | (a <= b), a, b),
    "fmax": lambda a, b: where(np.isnan(b) | (a >= b), a, b),
    "fmin": lambda a, b: where(np.isnan(b) | (a <= b), a, b),
    "isnan": lambda z: np.isnan(z.real) | np.isnan(z.imag),
    "isinf": lambda z: np.isinf(z.real) | np.isinf(z.imag),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}
for _name, _body in _FORMULAS.items():
    formula(_name, "c", _body)
