"""A minimum as a root: of the gradient, and with bounds or constraints, of the KKT conditions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import followed, outline
from pyad.library.implicit.equations import with_partial_rules
from pyad.library.implicit.roots import Root
from pyad.library.implicit.solvers import dense_jacobian
from pyad.library.linalg import solves
from pyad.library.numpy.creation import zeros
from pyad.tracing.elements import FLOAT

_TOUCHING = 1e-4


class Constraints(NamedTuple):
    """`lower <= function(x) <= upper`, for vectors."""

    function: Callable[[Any], Any]
    lower: Any
    upper: Any


def minimum(
    objective: Callable[[Any], Any],
    x: Any,
    bounds: tuple[Any, Any] | None = None,
    constraints: Constraints | None = None,
    **options: Any,
) -> Root:
    """The stationary point of the sum of `objective` near the vector `x`. See `Root` for options.

    With constraints, the root goes on after `x`: with their values, and then their multipliers.
    """
    x = stop_gradient(as_static(x, FLOAT))
    # Along a curved valley the Hessian is singular only on its very floor, so go all the way there.
    options = options | {"precision": 0.0}

    def total(x: Any) -> Any:
        return as_static(followed(objective)(x), FLOAT).sum()

    if bounds is None and constraints is None:
        gradient = _gradient(total, x)
        return Root(gradient, x, **options)
    lower, upper = (zeros(x.shape) + limit for limit in bounds or (-np.inf, np.inf))
    if constraints is not None:
        return _constrained(total, x, lower, upper, constraints, options)
    return _bounded(_gradient(total, x), x, lower, upper, options)


def _gradient(total: Callable[[Any], Any], like: Any) -> Callable[[Any], Any]:
    f, data = outline(total, like)
    pullback = f.pullback([0])
    if not any(grows for *_, grows in _core.Program(pullback.function).saves):
        return lambda x: pullback(x, *data, 1.0)[0]

    # A tape that grows has no pullback. But a gradient's is that of the directional derivative.
    def forward(varied: list[int], inputs: list[Any], _: Any, changes: list[Any]) -> Any:
        return pullback.pushforward(varied)(*inputs, 1.0, *changes)

    def backward(varied: list[int], inputs: list[Any], _: Any, seed: Any) -> Any:
        return f.pushforward([0]).pullback(varied)(*inputs, seed, 1.0)

    def body(*inputs: Any) -> Any:
        return pullback(*inputs, 1.0)

    return lambda x: with_partial_rules("gradient", body, [x, *data], forward, backward)


def _bounded(gradient: Callable[[Any], Any], x: Any, lower: Any, upper: Any, options: Any) -> Root:
    """An element is on its bound if a Newton step for it alone would reach that.

    An interior method stops just short of the bound, so nearness would be too crude a test.
    """
    f, data = outline(gradient, x)
    probe = irregular(x.shape)
    curvature = stop_gradient(abs(f.pushforward([0])(x, *data, probe)[0]))

    def conditions(x: Any) -> Any:
        slope = gradient(x)
        is_low = (slope > curvature * (x - lower)) | (lower == upper)
        is_high = slope < curvature * (x - upper)
        return np.where(is_low, x - lower, np.where(is_high, x - upper, slope))

    return Root(conditions, x, **options)


def _constrained(
    total: Callable[[Any], Any],
    x: Any,
    lower: Any,
    upper: Any,
    constraints: Constraints,
    options: Any,
) -> Root:
    """Each constraint becomes an equation for a new unknown, which has the constraint's bounds."""
    f, data = outline(lambda x: as_static(followed(constraints.function)(x), FLOAT), x)
    values: Any = f(x, *data)[0]
    n, m = len(x), len(values)

    def lagrangian(z: Any) -> Any:
        return total(z[:n].copy()) + z[n + m :] @ (f(z[:n], *data)[0] - z[n : n + m])

    is_active = _touches(values, constraints.lower) | _touches(values, constraints.upper)
    is_free = ~(_touches(x, lower) | _touches(x, upper))
    normals = np.where(is_active & is_free[:, None], dense_jacobian(f, [x, *data]).T, 0)
    gram = normals.T @ normals + np.diag(~is_active)
    multipliers = solves.inverse(gram, raises=False) @ (-_gradient(total, x)(x) @ normals)
    z = stop_gradient(as_static(np.concatenate([x, values, multipliers])))
    unbounded = zeros(m) + np.inf
    lower = np.concatenate([lower, zeros(m) + constraints.lower, -unbounded])
    upper = np.concatenate([upper, zeros(m) + constraints.upper, unbounded])
    return _bounded(_gradient(lagrangian, z), z, lower, upper, options)


def _touches(value: Any, limit: Any) -> Any:
    return abs(value - limit) <= _TOUCHING * (1 + abs(value))


def jacobian_at(residuals: Callable[[Any], Any], x: Any) -> Any:
    """The dense Jacobian of a fit's residuals, with its own derivatives."""
    f, data = outline(residuals, x)
    return dense_jacobian(f, [x, *data])


def covariance(jacobian: Any) -> Any:
    """That of a fit's parameters, for residuals of unit variance. NaN if they are singular."""
    return solves.inverse(as_static(jacobian.T @ jacobian), raises=False)
