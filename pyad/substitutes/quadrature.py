"""`quad`, by bisecting the interval whose error is largest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

import pyad
from pyad.substitutes import CannotSubstitute
from pyad.substitutes.implicit import with_arguments

__all__ = ["quad"]

# Two Gauss rules on [0, 1]. The first row of weights gives the integral, and the second its error.
(_FINE, _FINE_WEIGHTS), (_COARSE, _COARSE_WEIGHTS) = leggauss(21), leggauss(10)
_NODES = (1 + np.concatenate([_FINE, _COARSE])) / 2
_WEIGHTS = np.block([[_FINE_WEIGHTS, 0 * _COARSE], [_FINE_WEIGHTS, -_COARSE_WEIGHTS]]) / 2
# Bisection alone needs more intervals at a singularity than QUADPACK's extrapolation does.
_ROOM = 4


def quad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: int = 50,
) -> tuple[Any, Any]:
    integrand = _on_unit_interval(with_arguments(func, args), np.float64(a), np.float64(b))
    starts, widths, parts, errors = np.zeros((4, _ROOM * limit))
    widths[0], samples, worst = 1.0, np.zeros(len(_NODES)), 0
    for newest in range(len(starts)):
        if newest:
            widths[worst] /= 2
            starts[newest], widths[newest] = starts[worst] + widths[worst], widths[worst]
        for half in range(2 if newest else 1):
            k = worst if half else newest
            for node in range(len(_NODES)):
                samples[node] = integrand(starts[k] + widths[k] * _NODES[node])
            part, error = widths[k] * (_WEIGHTS @ samples)
            parts[k], errors[k] = part, pyad.stop_gradient(abs(error))
        if errors.sum() <= max(epsabs, epsrel * abs(parts.sum())):
            return float(parts.sum()), float(errors.sum())
        worst = int(errors.argmax())
    raise CannotSubstitute("an integral that does not converge")


def _on_unit_interval(f: Callable[[Any], Any], a: Any, b: Any) -> Callable[[Any], Any]:
    """A function whose integral over [0, 1] is that of `f` from `a` to `b`."""

    def integrand(u: Any) -> Any:
        if np.isfinite(a) and np.isfinite(b):
            x, slope = a + (b - a) * u, b - a
        elif np.isfinite(a):
            x, slope = a + np.sign(b) * (1 - u) / u, np.sign(b) / u**2
        elif np.isfinite(b):
            x, slope = b + np.sign(a) * (1 - u) / u, -np.sign(a) / u**2
        else:
            x, slope = 1 / u - 1 / (1 - u), (np.sign(b) - np.sign(a)) / 2 * (u**-2 + (1 - u) ** -2)
        return slope * float(f(float(x)))

    return integrand
