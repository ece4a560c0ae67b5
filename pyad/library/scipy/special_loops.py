"""The functions of `scipy.special` that run in SciPy's own loops, and their derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pyad.library.base.custom_calls import with_rules
from pyad.library.base.elementwise import make_complex, promotion_key, times_partial
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.native import ufunc_loop
from pyad.library.base.operands import as_static, deliver, operand, unwrapped
from pyad.library.base.series import faddeeva_tail, hankel_log_slope
from pyad.library.numpy.shaping import broadcast_arrays
from pyad.library.scipy.densities import beta_density, gamma_density
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_ROOT_PI = math.sqrt(math.pi)
_OF_WHOLE_ORDER = ("yn", "kn", "expn")
_FAR = 8
"""Beyond this, the slopes of `wofz` and its kin cancel, and their series is exact."""


def _has_slope(name: str, slope: Callable[..., Any], kinds: str = "f") -> None:
    """Register the ufunc `name(*parameters, x)`, for an `x` of one of these `kinds`.

    `slope(*parameters, x, *results)` is tracer code for the derivative of each result in `x`. The
    parameters are plain arrays. Like SciPy, we work in double precision and round at the end.
    """
    ufunc = getattr(special, name)

    def implementation(*args: Any, out: Any = None) -> Any:
        if len(args) != ufunc.nin:
            raise TypeError(f"{name}() takes {ufunc.nin} positional arguments")
        given, x = concrete_tree(args[:-1], f"a parameter of `{name}`"), operand(args[-1])
        keys = [promotion_key(operand(value)) for value in (*given, x)]
        dtypes = ufunc.resolve_dtypes((*keys, *[None] * ufunc.nout))
        takes, gives = dtypes[ufunc.nin - 1], dtypes[ufunc.nin :]
        parameters = [
            np.array(p, dtype).astype(FLOAT) for p, dtype in zip(given, dtypes, strict=False)
        ]
        if name in _OF_WHOLE_ORDER:
            parameters = list(map(np.trunc, parameters))
        if x.dtype.kind == "c" and "c" not in kinds:
            raise unsupported(f"`{name}` of complex data")

        def evaluate(x: Any) -> Any:
            arrays = broadcast_arrays(*map(as_static, parameters), x)
            specs = [(arrays[0].shape, np.promote_types(dtype, FLOAT)) for dtype in gives]
            return ufunc_loop(ufunc, arrays, specs)[:-1]

        def pushforward(*values: Any) -> Any:
            x, *results, change = values
            with np.errstate(all="ignore"):  # the parameters also meet arms that are not taken
                slopes = slope(*parameters, x, *results)
            # A function that has a limit at infinity is flat there.
            return [
                times_partial(change, np.where(np.isinf(x) & np.isfinite(y), 0, s))
                for y, s in zip(results, slopes if ufunc.nout > 1 else [slopes], strict=True)
            ]

        wide = as_static(x, np.promote_types(takes, FLOAT))
        results = with_rules(name, evaluate, [wide], pushforward)
        found = [unwrapped(as_static(y, dtype)) for y, dtype in zip(results, gives, strict=True)]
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


def _scaled_i(n: Any, x: Any, y: Any, unscaled_slope: Any) -> Any:
    far = -y / x * hankel_log_slope(n, -1 / abs(x))
    return np.where(abs(x) > 50 + n * n, far, unscaled_slope - np.sign(x) * y)


def _scaled_k(n: Any, x: Any, y: Any, unscaled_slope: Any) -> Any:
    return np.where(x > 50 + n * n, -y / x * hankel_log_slope(n, 1 / x), unscaled_slope + y)


def _gaussian_part(z: Any) -> Any:
    """What the series of `wofz` leaves out. On the real axis, it is all of the real part."""
    copies = np.where(abs(z.imag) < 1e-3, 1, 2)
    return np.where(z.imag < 1e-3, copies * np.exp(-z * z), 0)


def _wofz(z: Any, w: Any) -> Any:
    far = -2j / _ROOT_PI * faddeeva_tail(0.5 / z / z) - times_partial(_gaussian_part(z), 2 * z)
    return np.where(abs(z) > _FAR, far, 2j / _ROOT_PI - 2 * z * w)


def _erfcx(x: Any, y: Any) -> Any:
    if x.dtype.kind == "c":
        return 1j * _wofz(1j * x, y)
    return np.where(x > _FAR, 2 * faddeeva_tail(-0.5 / x / x), 2 * _ROOT_PI * x * y - 2) / _ROOT_PI


def _dawsn(x: Any, y: Any) -> Any:
    return np.where((x * x).real > _FAR**2, -faddeeva_tail(0.5 / x / x), 1 - 2 * x * y)


def _elliptic(m: Any, quotient: Any, first: float, sign: int) -> Any:
    """The slope of K or E: a quotient of them, which cancels near zero, or else its series."""
    is_near = abs(m) < 0.5
    series = special.hyp2f1(first, 1.5, 2, np.where(is_near, m, 0))
    return np.where(is_near, sign * math.pi / 8 * series, quotient)


def _hypergeometric(function: np.ufunc, *arguments: Any) -> Any:
    *above, below, x, _ = arguments
    factor, following = math.prod(above), function(*(p + 1 for p in (*above, below)), x)
    # A zero above ends the series, so the function is constant though the next one may diverge.
    return np.where(factor == 0, 0, factor / below * following)


_REAL: dict[str, Callable[..., Any]] = {
    "j0": lambda x, y: -special.j1(x),
    "j1": lambda x, y: (special.j0(x) - special.jv(2, x)) / 2,
    "y0": lambda x, y: -special.y1(x),
    "y1": lambda x, y: special.y0(x) - y / x,
    "i0": lambda x, y: special.i1(x),
    "i1": lambda x, y: (special.i0(x) + special.iv(2, x)) / 2,
    "k0": lambda x, y: -special.k1(x),
    "k1": lambda x, y: -special.k0(x) - y / x,
    "i0e": lambda x, y: _scaled_i(0, x, y, special.i1e(x)),
    "i1e": lambda x, y: _scaled_i(1, x, y, (special.i0e(x) + special.ive(2, x)) / 2),
    "ive": lambda n, x, y: _scaled_i(n, x, y, _neighbours(special.ive, 1, 1, n, x, y)),
    "k0e": lambda x, y: _scaled_k(0, x, y, -special.k1e(x)),
    "k1e": lambda x, y: _scaled_k(1, x, y, -special.k0e(x) - y / x),
    "kve": lambda n, x, y: _scaled_k(n, x, y, _neighbours(special.kve, -1, -1, n, x, y)),
    "erfinv": lambda x, y: _ROOT_PI / 2 * np.exp(y * y),
    "erfcinv": lambda x, y: -_ROOT_PI / 2 * np.exp(y * y),
    "ndtri": lambda x, y: math.sqrt(2 * math.pi) * np.exp(y * y / 2),
    "log_ndtr": lambda x, y: math.sqrt(2 / math.pi) / special.erfcx(-x * math.sqrt(0.5)),
    "expn": lambda n, x, y: np.where(n > 0, -special.expn(np.maximum(n - 1, 0), x), -y - y / x),
    "gammainc": lambda a, x, y: gamma_density(a, x),
    "gammaincc": lambda a, x, y: -gamma_density(a, x),
    "betainc": lambda a, b, x, y: beta_density(a, b, x),
    "betaincc": lambda a, b, x, y: -beta_density(a, b, x),
    "ellipk": lambda m, k: _elliptic(m, (special.ellipe(m) / (1 - m) - k) / (2 * m), 1.5, 1),
    "ellipe": lambda m, e: _elliptic(m, (e - special.ellipk(m)) / (2 * m), 0.5, -1),
    "sici": lambda x, *y: (np.sinc(x / math.pi), np.cos(x) / x),
}
_ANALYTIC: dict[str, Callable[..., Any]] = {
    "erfcx": _erfcx,
    "erfi": lambda x, y: 2 / _ROOT_PI * np.exp(x * x),
    "dawsn": _dawsn,
    "wofz": _wofz,
    "exp1": lambda x, y: -np.exp(-x) / x,
    "expi": lambda x, y: np.exp(x) / x,
    "hyp1f1": partial(_hypergeometric, special.hyp1f1),
    "hyp2f1": partial(_hypergeometric, special.hyp2f1),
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
    x, sigma, gamma = (as_static(value, FLOAT) for value in (x, sigma, gamma))
    width = sigma * math.sqrt(2)
    z: Any = make_complex(x / width, gamma / width)
    near = special.wofz(z).real / (width * _ROOT_PI)
    # In the wings it is a Lorentzian times a series in sigma**2, and so smooth where that is zero.
    inverse = 1 / make_complex(x, gamma)
    wings = -(inverse * (1 + faddeeva_tail((sigma * inverse) ** 2))).imag / math.pi
    wings = wings + np.where(np.isfinite(z), _gaussian_part(z).real / (width * _ROOT_PI), 0)
    is_far = (sigma == 0) | ((sigma > 0) & (abs(z) > _FAR))
    is_spike = (sigma == 0) & (gamma == 0) & (x == 0)
    return unwrapped(as_static(np.where(is_spike, math.inf, np.where(is_far, wings, near)), dtype))
