"""The derivative of an equation's solution. Each rule is one solve, so any order works."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pyad._core import Function
from pyad.library.base.custom_calls import emit_call
from pyad.library.base.derivative_warnings import derivative_with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined
from pyad.library.implicit.solvers import Solver
from pyad.library.numpy.creation import zeros_like
from pyad.tracing.arrays import Array
from pyad.tracing.subfunctions import spec_of, traced_function


class Equation(NamedTuple):
    """`residual(x, *data) = 0`, for real vectors of one length. A *point* is `[x, *data]`."""

    residual: Outlined
    solver: Solver


def with_implicit_derivative(equation: Equation, x: Any, data: Sequence[Array]) -> Array:
    """A copy of `x`, which is taken on trust as a solution, with the derivative of one."""

    def pushforward(varied: list[int], inputs: list[Array], x: Array, changes: list[Array]) -> Any:
        point = [x, *inputs[1:]]
        (change,) = equation.residual.pushforward(varied)(*point, *changes)
        return -solve_jacobian(equation, point, change)

    def pullback(varied: list[int], inputs: list[Array], x: Array, seed: Array) -> Any:
        point = [x, *inputs[1:]]
        multiplier = solve_jacobian(equation, point, seed, transpose=True)
        return equation.residual.pullback(varied)(*point, -multiplier)

    inputs = [as_static(stop_gradient(x)), *data]
    return with_partial_rules("implicit", lambda x, *data: x, inputs, pushforward, pullback)


def solve_jacobian(
    equation: Equation, point: Sequence[Array], b: Any, *, transpose: bool = False
) -> Array:
    """Solve with the residual's Jacobian in `x`, or with its transpose."""
    solver, last = equation.solver, len(point)

    def solve(*inputs: Array) -> Any:
        y, succeeded = solver.inverse(inputs[:-1])(inputs[-1], transpose)
        # A solution that nothing uses, or that nothing moves, may be singular.
        is_idle = (solver.norm(inputs[-1]) == 0) & (transpose or not solver.has_start)
        y = np.where(succeeded | np.isfinite(y), y, np.nan)
        return np.where(is_idle, 0, y), ~(succeeded | is_idle)

    def pushforward(varied: list[int], inputs: list[Array], y: Array, changes: list[Array]) -> Any:
        change = changes.pop() if last in varied else zeros_like(y)
        if moved := [k for k in varied if k != last]:
            product = solver.product(transpose)
            change = change - product.pushforward(moved)(*inputs[:-1], y, *changes)[0]
        return solve_jacobian(equation, inputs[:-1], change, transpose=transpose)

    def pullback(varied: list[int], inputs: list[Array], y: Array, seed: Array) -> Any:
        db = solve_jacobian(equation, inputs[:-1], seed, transpose=not transpose)
        moved = [k for k in varied if k != last]
        shares = solver.product(transpose).pullback(moved)(*inputs[:-1], y, -db) if moved else []
        return shares + [db] * (last in varied)

    def warned(*inputs: Array) -> Any:
        y, has_failed = solve(*inputs)
        return derivative_with_warning(y, has_failed, *solver.failure)

    return with_partial_rules(
        "implicit solve", warned, [*point, as_static(b)], pushforward, pullback
    )


def with_partial_rules(
    name: str,
    body: Callable[..., Any],
    inputs: Sequence[Array],
    pushforward: Callable[[list[int], list[Array], Array, list[Array]], Any],
    pullback: Callable[[list[int], list[Array], Array, Array], Any],
) -> Array:
    """As `with_rules`, for one output, and with rules that see only to the inputs that vary.

    The user's function may have no derivative in the others.
    """
    specs, count = list(map(spec_of, inputs)), len(inputs)
    floats = [k for k, (_, dtype) in enumerate(specs) if dtype.kind == "f"]
    function, (output,) = traced_function(name, specs, body)

    @cache
    def tangent(*varied: int) -> Function:
        def rule(*values: Array) -> Any:
            changes = [values[count + 1 + floats.index(k)] for k in varied]
            return pushforward(list(varied), list(values[:count]), values[count], changes)

        return traced_function("tangent", [*specs, output, *(specs[k] for k in floats)], rule)[0]

    @cache
    def adjoint(*varied: int) -> Function:
        def rule(*values: Array) -> Any:
            found = pullback(list(varied), list(values[:count]), *values[count:])
            shares = dict(zip(varied, found, strict=True))
            return [shares[k] if k in shares else zeros_like(values[k]) for k in floats]

        return traced_function("cotangent", [*specs, output, output], rule)[0]

    def builder(build: Callable[..., Function]) -> Callable[[list[bool], list[bool]], Function]:
        return lambda flags, _: build(*(k for k, flag in zip(floats, flags, strict=True) if flag))

    rules = {"pushforward": builder(tangent), "pullback": builder(adjoint)}
    return emit_call(name, function, inputs, [output], **rules)[0]
