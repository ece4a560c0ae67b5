"""The functions of `scipy.special` that run in SciPy's own loops, and their derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pyad.library.elementwise import make_complex, promotion_key, times_partial
from pyad.library.native import ufunc_loop
from pyad.library.operands import deliver, fixed, operand, unwrapped
from pyad.library.passive import concrete_tree
from pyad.library.routines import with_rules
from pyad.library.shaping import broadcast_arrays
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_ROOT_PI = math.sqrt(math.pi)


def _has_slope(name: str, slope: Callable[..., Any], kinds: str = "f") -> None:
    """Register the ufunc `name(*parameters, x)`, for an `x` of one of these `kinds`.

    `slope(*parameters, x, *results)` is tracer code for the derivative of each result in `x`. The
    parameters are plain numbers or arrays.
    """
    ufunc = getattr(special, name)

    def implementation(*args: Any, out: Any = None) -> Any:
        if len(args) != ufunc.nin:
            raise TypeError(f"{name}() takes {ufunc.nin} positional arguments")
        given, x = concrete_tree(args[:-1], f"a parameter of `{name}`"), operand(args[-1])
        parameters = [np.array(p) if np.ndim(p) else np.asarray(p).item() for p in given]
        keys = [promotion_key(operand(value)) for value in (*given, x)]
        dtypes = ufunc.resolve_dtypes((*keys, *[None] * ufunc.nout))
        takes, gives = dtypes[: ufunc.nin], dtypes[ufunc.nin :]
        if x.dtype.kind == "c" and "c" not in kinds:
            raise unsupported(f"`{name}` of complex data")

        def evaluate(x: Any) -> Any:
            arrays = broadcast_arrays(*map(fixed, (*parameters, x), takes))
            return ufunc_loop(ufunc, arrays, [(arrays[0].shape, dtype) for dtype in gives])[:-1]

        def pushforward(*values: Any) -> Any:
            slopes = slope(*parameters, *values[:-1])
            return [times_partial(values[-1], s) for s in (slopes if ufunc.nout > 1 else [slopes])]

        found = [
            unwrapped(y) for y in with_rules(name, evaluate, [fixed(x, takes[-1])], pushforward)
        ]
        if ufunc.nout == 1:
            return deliver(found[0], out)
        return tuple(map(deliver, found, out or [None] * ufunc.nout))

    if isinstance(ufunc, np.ufunc):  # SciPy's support for other array types wraps them
        implements(ufunc)(implementation)


def _neighbours(bessel: np.ufunc, below: int, above: int, n: Any, x: Any, y: Any) -> Any:
    """The slope of a Bessel function: the mean of the neighbouring orders, with these signs."""
    return (below * bessel(n - 1, x) + above * bessel(n + 1, x)) / 2


for _name, _below, _above in [
    ("jv", 1, -1),
    ("yv", 1, -1),
    ("yn", 1, -1),
    ("hankel1", 1, -1),
    ("hankel2", 1, -1),
    ("iv", 1, 1),
    ("kv", -1, -1),
    ("kn", -1, -1),
]:
    _has_slope(_name, partial(_neighbours, getattr(special, _name), _below, _above), "fc")
_has_slope("ive", lambda n, x, y: _neighbours(special.ive, 1, 1, n, x, y) - np.sign(x) * y)
_has_slope("kve", lambda n, x, y: _neighbours(special.kve, -1, -1, n, x, y) + y)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


_REAL: dict[str, Callable[..., Any]] = {
    "j0": lambda x, y: -special.j1(x),
    "j1": lambda x, y: (special.j0(x) - special.jv(2, x)) / 2,
    "y0": lambda x, y: -special.y1(x),
    "y1": lambda x, y: special.y0(x) - y / x,
    "i0": lambda x, y: special.i1(x),
    "i1": lambda x, y: (special.i0(x) + special.iv(2, x)) / 2,
    "k0": lambda x, y: -special.k1(x),
    "k1": lambda x, y: -special.k0(x) - y / x,
    "i0e": lambda x, y: special.i1e(x) - np.sign(x) * y,
    "i1e": lambda x, y: (special.i0e(x) + special.ive(2, x)) / 2 - np.sign(x) * y,
    "k0e": lambda x, y: y - special.k1e(x),
    "k1e": lambda x, y: y - special.k0e(x) - y / x,
    "erfinv": lambda x, y: _ROOT_PI / 2 * np.exp(y * y),
    "erfcinv": lambda x, y: -_ROOT_PI / 2 * np.exp(y * y),
    "ndtri": lambda x, y: math.sqrt(2 * math.pi) * np.exp(y * y / 2),
    "log_ndtr": lambda x, y: math.sqrt(2 / math.pi) / special.erfcx(-x * math.sqrt(0.5)),
    "expn": lambda n, x, y: np.where(n > 0, -special.expn(np.maximum(n - 1, 0), x), -y - y / x),
    "gammainc": lambda a, x, y: _gamma_density(a, x),
    "gammaincc": lambda a, x, y: -_gamma_density(a, x),
    "betainc": lambda a, b, x, y: _beta_density(a, b, x),
    # The usual quotients of K and E cancel at zero; these series don't.
    "ellipk": lambda m, y: math.pi / 8 * special.hyp2f1(1.5, 1.5, 2, m),
    "ellipe": lambda m, y: -math.pi / 8 * special.hyp2f1(0.5, 1.5, 2, m),
    "sici": lambda x, *y: (np.sinc(x / math.pi), np.cos(x) / x),
}
_ANALYTIC: dict[str, Callable[..., Any]] = {
    "erfcx": lambda x, y: 2 * x * y - 2 / _ROOT_PI,
    "erfi": lambda x, y: 2 / _ROOT_PI * np.exp(x * x),
    "dawsn": lambda x, y: 1 - 2 * x * y,
    "wofz": lambda x, y: 2j / _ROOT_PI - 2 * x * y,
    "exp1": lambda x, y: -np.exp(-x) / x,
    "expi": lambda x, y: np.exp(x) / x,
    "hyp1f1": lambda a, b, x, y: special.hyp1f1(a + 1, b + 1, x) * (a / b),
    "hyp2f1": lambda a, b, c, x, y: special.hyp2f1(a + 1, b + 1, c + 1, x) * (a * b / c),
    "airy": lambda x, ai, dai, bi, dbi: (dai, x * ai, dbi, x * bi),
    "fresnel": lambda x, *y: (np.sin(math.pi / 2 * x * x), np.cos(math.pi / 2 * x * x)),
}
for _kinds, _slopes in (("f", _REAL), ("fc", _ANALYTIC)):
    for _name, _slope in _slopes.items():
        _has_slope(_name, _slope, _kinds)


@implements(special.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any, /) -> Any:
    keys = [promotion_key(operand(value)) for value in (x, sigma, gamma)]
    dtype = special.voigt_profile.resolve_dtypes((*keys, None))[-1]
    x, sigma, gamma = (fixed(value, dtype) for value in (x, sigma, gamma))
    width = sigma * math.sqrt(2)
    profile = special.wofz(make_complex(x / width, gamma / width)).real / (width * _ROOT_PI)
    return unwrapped(np.where(sigma == 0, gamma / math.pi / (x * x + gamma * gamma), profile))
