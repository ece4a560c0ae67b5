"""Marking data whose derivative may mislead. `pyad.call.plan.derivative_warnings` warns."""

from __future__ import annotations

import enum
from functools import partial
from typing import Any

import numpy as np

from pyad._core import NativeRoutine
from pyad.library.base.custom_calls import FLAG, emit_call, with_rules
from pyad.library.base.operands import as_array, as_static, unwrapped
from pyad.tracing.arrays import Array
from pyad.tracing.elements import BOOL
from pyad.tracing.scalars import Scalar

_PERTURBATION = 2.0**-10


class _Role(enum.IntEnum):
    PRIMAL = 0
    TANGENT = 1
    COTANGENT = 2


def with_warning(x: Any, where: Any, cause: str, way_out: str) -> Any:
    """The floats `x`, whose derivative is not to be trusted where the bools `where` are true.

    A call draws a `DerivativeWarning` if it differentiates `x`, and if such an element, or its
    tangent or cotangent, has any effect on the derivative that the call gives. That holds even for
    a cotangent of zero, which may stand against an infinite partial.
    """
    if not isinstance(x, Array | Scalar):
        return x
    marked = _marked(NativeRoutine.warning(f"{cause}\n{way_out}"), _Role.PRIMAL, x, where)
    return unwrapped(marked) if isinstance(x, Scalar) else marked


def derivative_with_warning(change: Any, where: Any, cause: str, way_out: str) -> Array:
    """As `with_warning`, for a rule that finds fault with the derivative that it is working out."""
    return _marked(NativeRoutine.warning(f"{cause}\n{way_out}"), _Role.TANGENT, change, where)


def _marked(warning: NativeRoutine, role: _Role, x: Any, where: Any) -> Array:
    def rule(of_change: _Role, _: Array, where: Array, __: Array, change: Array) -> Array:
        return _marked(warning, max(role, of_change), change, where)

    body = partial(_perturbed_on_demand, warning, role)
    rules = partial(rule, _Role.TANGENT), partial(rule, _Role.COTANGENT)
    return with_rules("warning", body, [x, as_array(as_static(where), BOOL)], *rules)[0]


def _perturbed_on_demand(warning: NativeRoutine, role: _Role, x: Any, where: Any) -> Any:
    holds = False if role is _Role.PRIMAL else where.any()
    (is_perturbed,) = emit_call("warning", warning, [holds], [FLAG])
    # The cotangent of an element that nothing uses is zero, and must stay so.
    size = abs(x) if role is _Role.COTANGENT else abs(x) + (x == 0)
    return np.where(where & is_perturbed, x + _PERTURBATION * size, x)
