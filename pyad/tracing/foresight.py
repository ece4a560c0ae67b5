"""Facts about a run, found without interpreting all that has been recorded.

The length of a list of snapshots usually follows from a loop's counter alone. Its *slice*, the
statements that it depends on, is then a few operations on ints for each step. A slice that holds
the whole simulation is compiled.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt

from pyad import _core, jit
from pyad._core import Buffer, Expr

if TYPE_CHECKING:
    from pyad.tracing.trace import Trace

_WORTH_SLICING, _WORTH_COMPILING = 1e7, 3e7  # operations, at about a nanosecond each
_MOST_SLICES = 4  # Each runs from the start, where the evaluator goes on from where it stopped.
_MOST_ANALYSED = 1_000_000  # statements. An unrolled loop asks on each trip, about all before it.


class Support(NamedTuple):
    """A mask, and the function that gives it in any run from the ints and bools `captured`."""

    mask: npt.NDArray[np.bool_]
    function: _core.Function
    captured: list[Buffer]


class Foresight:
    """The slices that one recording has run."""

    def __init__(self) -> None:
        self._found: dict[Expr, bool | int | float | None] = {}
        self._analysed = 0

    def value(self, trace: Trace, scalar: Expr, pending_work: float) -> bool | int | float | None:
        """A top-level scalar's value, or `None` if the evaluator had better find it."""
        if scalar.dtype.startswith("float"):
            return None  # In its slice it would decide nothing, and so may round differently.
        may_slice = trace.has_values and len(self._found) < _MOST_SLICES
        if may_slice and pending_work > _WORTH_SLICING and scalar not in self._found:
            self._found[scalar] = _run_slice(trace, scalar)
        return self._found.get(scalar)

    def support(self, trace: Trace, buffer: Buffer) -> Support | None:
        """Where a float buffer may by now be nonzero or have a derivative, if that can be told."""
        self._analysed += trace.builder.size
        if not trace.has_values or self._analysed > _MOST_ANALYSED:
            return None
        if (found := trace.builder.support(buffer, trace.regions)) is None:
            return None
        function, captured = found
        arena = _core.Arena(_core.Program(function))
        status = arena.run(_core.FORWARD, [trace.evaluator().read(b) for b in captured])
        return None if status else Support(arena.result(0), function, captured)


def _run_slice(trace: Trace, scalar: Expr) -> bool | int | float | None:
    function = trace.builder.slice(scalar, [buffer for buffer, _ in trace.inputs])
    if function is None:
        return None
    is_compiled = trace.callees.compiles and function.work > _WORTH_COMPILING
    arena = _core.Arena(jit.program_for(function, is_compiled))
    if status := arena.run(_core.FORWARD, [contents for _, contents in trace.inputs]):
        trace.fail(status)
    value: bool | int | float = arena.result(0).item()
    return value
