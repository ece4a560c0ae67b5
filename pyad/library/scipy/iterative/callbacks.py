"""The `callback` of a Krylov method.

The solver only counts its calls. The user's function is then followed in a loop of that many trips,
like any other code. If it looks at the iterates, a second run of the solver collects them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyad.library.base.custom_calls import routine, without_derivative
from pyad.library.base.operands import as_static
from pyad.library.scipy.iterative.iteration import Krylov
from pyad.library.scipy.iterative.structured_calls import structured
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.subfunctions import Spec
from pyad.tracing.trace import current


class _History:
    """The iterates of the latest solve, until the last has been taken."""

    def __init__(self, solver: Krylov) -> None:
        self._solver = solver
        self._latest: tuple[list[Any], list[Any]] | None = None

    def iterate(self, k: Any, *inputs: Any) -> Any:
        latest = self._latest
        if latest is None or not all(map(np.array_equal, latest[0], leaves(inputs))):
            iterates: list[Any] = []
            a, m, b, start, reference = inputs
            self._solver.call(a, m, b, start, reference, lambda x: iterates.append(np.copy(x)))
            latest = [x.copy() for x in leaves(inputs)], iterates
        self._latest = latest if k + 1 < len(latest[1]) else None
        return latest[1][k]


def call_back(
    callback: Callable[[Any], object], solver: Krylov, inputs: Sequence[Any], x: Any, count: Any
) -> None:
    """Call `callback` as the solve with these `inputs` would have, which gave `x`."""
    history, name = _History(solver), solver.method.__name__
    shows_residual = name == "gmres" and solver.options.get("callback_type") != "x"
    spec: Spec = ((), x.real.dtype) if shows_residual else (x.shape, x.dtype)

    inputs = map_leaves(tuple(inputs), np.copy)  # The callback may write to them.

    def argument(k: Any) -> Any:
        operands = as_static(k), *inputs
        run = structured(history.iterate, operands)
        (found,) = routine(f"the iterates of {name}", run, leaves(operands), [spec])
        iterate = without_derivative(f"the argument of {name}'s callback", found, x)
        iterate.storage.protection = f"is the iterate of `{name}`, as pyad shows it afterwards"
        return iterate[()] if shows_residual else iterate

    current().callees.call_repeatedly(callback, argument, count)
