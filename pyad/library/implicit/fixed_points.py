"""A fixed-point iteration as a loop with no tape, whose derivative iterates too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.errors import ConvergenceError
from pyad.library.base.control import loop_until
from pyad.library.base.elementwise import stop_gradient, with_derivative
from pyad.library.base.operands import refuse_unless
from pyad.library.base.outlined import followed, outline
from pyad.library.implicit.equations import Equation, with_implicit_derivative
from pyad.library.implicit.packing import Packing, has_floats
from pyad.library.implicit.solvers import Richardson
from pyad.library.numpy.creation import zeros
from pyad.support.pytree import walk
from pyad.tracing.trace import current, unsupported

MOST_STEPS = 100_000
DIVERGED = (
    "`fixed_point` does not converge within `max_steps`.",
    "Raise `max_steps` or `tol`, damp the step, or solve by Newton's method and use pyad.implicit.",
)

_MOST_CHANGES_OF_TYPE = 3


def has_converged(change: Any, size: Any, first_size: Any, tol: float, eps: float) -> Any:
    """The test that ends the iteration. `first_size` lets it end on the way to zero."""
    return change <= max(tol, 4 * eps) * (size + eps**2 * first_size)


def iterate(step: Callable[[Any], Any], start: Any, tol: float, max_steps: int) -> Any:
    """The fixed point of `step` that the iteration from the pytree `start` comes to."""
    for peeled in range(_MOST_CHANGES_OF_TYPE):
        try:
            before_last = _all_but_the_last(step, start, tol, max_steps - peeled)
        except _NotSteady:
            start = current().callees.exposed(followed(step)(start))
        else:
            # This one is the user's own call, so that what it stores has a derivative too.
            return followed(step)(before_last)
    raise unsupported(
        "a `fixed_point` whose step keeps changing the shapes, or the integers, in its state",
        "Keep the state to floats and arrays of them, of fixed shapes.",
    )


class _NotSteady(Exception):
    """The step gives another structure than it takes, as when it starts from the number 0."""


def _all_but_the_last(step: Callable[[Any], Any], start: Any, tol: float, max_steps: int) -> Any:
    packing = Packing(start)

    def on_vectors(x: Any) -> Any:
        state = current().callees.exposed(followed(step)(packing.unpack(x)))
        if Packing(state).layout != packing.layout or not _are_others_the_same(state, start):
            raise _NotSteady
        return packing.pack(state)

    first = packing.pack(start)
    x = stop_gradient(first)
    function, data = outline(on_vectors, x)
    if not packing.size:
        return start
    eps = float(np.finfo(x.dtype).eps)
    first_size, converged, following = abs(x).max(), zeros((), bool), x.copy()
    with loop_until(max(max_steps, 0)) as (_, stop):
        x[...] = following
        following[...] = function(x, *data)[0]
        change = abs(following - x).max()
        is_finite = np.isfinite(change)
        converged[...] = is_finite & has_converged(
            change, abs(following).max(), first_size, tol, eps
        )
        stop(converged | ~is_finite)
    refuse_unless(converged, ConvergenceError, *DIVERGED)

    def defect(x: Any, first: Any, *data: Any) -> Any:
        # Only a contraction forgets its start. For any other step the derivative's iteration fails,
        # and this zero takes that failure to the start.
        return x - function(x, *data)[0] + with_derivative(0.0, first - first)

    residual = function.composed(defect, [function.inputs[0], *function.inputs])
    # However warm the start, the derivative's own iteration starts cold.
    solver = Richardson(residual, tol, max(max_steps, MOST_STEPS))
    return packing.unpack(with_implicit_derivative(Equation(residual, solver), x, [first, *data]))


def _are_others_the_same(state: Any, start: Any) -> bool:
    new, old = ({p: x for p, x in walk(tree) if not has_floats(x)} for tree in (state, start))
    return new.keys() == old.keys() and all(
        x is old[p] or (not {type(x), type(old[p])} - {int, bool, str} and x == old[p])
        for p, x in new.items()
    )
