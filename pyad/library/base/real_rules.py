"""What each elementwise ufunc does to bools, integers and real numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyad.library.base.terms import cast, formula, primitive, where, with_derivative

_LOG_2 = math.log(2)

for _name in (
    "divide sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 "
    "sinh cosh tanh arcsinh arccosh arctanh hypot floor ceil trunc rint copysign isnan isinf "
    "isfinite logaddexp nextafter erf erfc gamma lgamma polygamma stop_gradient with_derivative "
    "mul0"
).split():
    primitive(_name, "f")
for _name in (
    "add subtract multiply negative power floor_divide remainder fmod absolute sign maximum minimum"
).split():
    primitive(_name, "iuf")
for _name in "equal not_equal less less_equal greater greater_equal".split():
    primitive(_name, "biuf")
for _name in "bitwise_and bitwise_or bitwise_xor invert".split():
    primitive(_name, "biu")
for _name in "left_shift right_shift".split():
    primitive(_name, "iu")

for _name in "add maximum fmax".split():
    primitive(_name, "b", "bitwise_or")
for _name in "multiply minimum fmin".split():
    primitive(_name, "b", "bitwise_and")
primitive("fmax", "iu", "maximum")
primitive("fmin", "iu", "minimum")
primitive("fabs", "f", "absolute")
primitive("float_power", "f", "power")

for _name in "floor ceil trunc".split():
    formula(_name, "biu", lambda x: x)
formula("absolute", "b", lambda x: x)
formula("positive", "iufc", lambda x: x)
formula("conjugate", "iuf", lambda x: x)
formula("isnan", "biu", lambda x: x != x)
formula("isinf", "biu", lambda x: x != x)
formula("isfinite", "biu", lambda x: x == x)

formula("logical_not", "biufc", lambda x: ~cast(x, bool))
formula("logical_and", "biufc", lambda a, b: cast(a, bool) & cast(b, bool))
formula("logical_or", "biufc", lambda a, b: cast(a, bool) | cast(b, bool))
formula("logical_xor", "biufc", lambda a, b: cast(a, bool) ^ cast(b, bool))

formula("square", "iufc", lambda x: x * x)
formula("reciprocal", "fc", lambda x: 1 / x)
formula("signbit", "f", lambda x: np.copysign(1, x) < 0)
formula("heaviside", "f", lambda x, h: where(x == 0, h, np.maximum(np.sign(x), 0)))
formula("fmax", "f", lambda a, b: where(np.isnan(b), a, where(np.isnan(a), b, np.maximum(a, b))))
formula("fmin", "f", lambda a, b: where(np.isnan(b), a, where(np.isnan(a), b, np.minimum(a, b))))
for _name in "deg2rad radians".split():
    formula(_name, "f", lambda x: x * (math.pi / 180))
for _name in "rad2deg degrees".split():
    formula(_name, "f", lambda x: x * (180 / math.pi))


def _logaddexp2(a: Any, b: Any) -> Any:
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    value = where(a == b, a + 1, larger + np.log1p(np.exp2(smaller - larger)) / _LOG_2)
    return with_derivative(value, np.logaddexp(a * _LOG_2, b * _LOG_2) / _LOG_2)


formula("logaddexp2", "f", _logaddexp2)
