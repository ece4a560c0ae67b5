"""A solver that runs in Python on each call, and evaluates the user's function as a program.

f, data = outline(residual, start)
(x,) = call_solver("fsolve", scipy.optimize.fsolve, [(f, data)], [start], [spec_of(start)])
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad import _core, jit
from pyad.errors import UnsupportedError
from pyad.library.base.control import when
from pyad.library.base.custom_calls import routine
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined
from pyad.tracing.arrays import Array, real_form
from pyad.tracing.elements import INT, real
from pyad.tracing.routine_memory import note_holder
from pyad.tracing.subfunctions import Spec
from pyad.tracing.trace import current


class FailedCheck(BaseException):
    """A signal that a subprogram stopped at the check whose code is `args[0]`."""


class Subprogram:
    """An `Outlined` as a function of plain arrays, for any number of threads.

    It gives a new array, or a tuple of several. It is interpreted until compiling would pay.
    """

    def __init__(self, outlined: Outlined) -> None:
        self.outlined = outlined
        self._is_complex = [dtype.kind == "c" for _, dtype in outlined.outputs]
        self._is_warming, self._seconds = outlined.compiles, 0.0
        # As one attribute, so that another thread never sees a program with another's arenas.
        self._tier: tuple[_core.Program, list[_core.Arena]] | None = None
        note_holder("the arena of a solver's function", self)

    @property
    def held_bytes(self) -> int:
        tier = self._tier
        return 0 if tier is None else sum(arena.bytes for arena in list(tier[1]))

    def __call__(self, *arrays: Any) -> Any:
        return self._run(self.operands(arrays))

    def bound(self, *data: Any) -> Callable[..., Any]:
        """The function of the inputs that come before `data`."""
        rest = self.operands(data, len(self.outlined.inputs) - len(data))
        return lambda *arrays: self._run(self.operands(arrays) + rest)

    def operands(self, arrays: Sequence[Any], first: int = 0) -> list[Any]:
        """`arrays` as the core takes them, for the inputs from `first` on."""
        return [
            real_form(np.asarray(x, dtype, order="C").reshape(shape))
            for x, (shape, dtype) in zip(arrays, self.outlined.inputs[first:], strict=False)
        ]

    def _run(self, operands: list[Any]) -> Any:
        program, idle = self._tier = self._tier or (_core.Program(self.outlined.function), [])
        try:
            arena = idle.pop()
        except IndexError:
            arena = _core.Arena(program)
        start = time.perf_counter()
        if status := arena.run(_core.FORWARD, operands):
            raise FailedCheck(status)
        found = [arena.result(k) for k in range(len(self._is_complex))]
        idle.append(arena)
        if self._is_warming:
            self._seconds += time.perf_counter() - start
            if self._seconds > jit.LEAST_COMPILE_SECONDS:
                self._compile_if_it_pays(program)
        for k, is_complex in enumerate(self._is_complex):
            if is_complex:
                found[k] = found[k].view(self.outlined.outputs[k][1])[..., 0]
        return found[0] if len(found) == 1 else tuple(found)

    def _compile_if_it_pays(self, interpreted: _core.Program) -> None:
        if self._seconds > jit.compile_seconds(interpreted):
            self._is_warming = False
            self._tier = jit.program_for(self.outlined.function, compiled=True), []


def call_solver(
    name: str,
    solver: Callable[..., Any],
    functions: Sequence[tuple[Outlined | Subprogram, Sequence[Array]]],
    inputs: Sequence[Any],
    outputs: Sequence[Spec],
) -> list[Array]:
    """Emit a pure call of `solver(*functions, *inputs)` on plain arrays. It has no derivative.

    Each of `functions` is a function and its data, and reaches `solver` bound to that data. The
    inputs are read-only, and valid only during the call.
    """
    programs = [f if isinstance(f, Subprogram) else Subprogram(f) for f, _ in functions]
    ends = np.cumsum([0, *(len(data) for _, data in functions)]).tolist()

    def run(*values: Any) -> Any:
        spans = zip(programs, ends, ends[1:], strict=False)
        return solver(*(f.bound(*values[a:b]) for f, a, b in spans), *values[ends[-1] :])

    operands = [*(x for _, data in functions for x in data), *inputs]
    return call_with_subprograms(name, run, operands, outputs)


def call_with_subprograms(
    name: str, function: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Spec]
) -> list[Array]:
    """As `routine` with no derivative. A check that fails in a subprogram fails in the caller."""
    trace = current()
    run = partial(_with_status, name, function, list(outputs), frozenset(trace.checks))
    given = [stop_gradient(as_static(x)) for x in inputs]
    *found, status = routine(name, run, given, [*outputs, ((), INT)])
    with when(status != 0):
        for code in trace.checks:
            trace.builder.check(real(as_static(status != code).element(())), code)
    return found


def _with_status(
    name: str,
    function: Callable[..., Any],
    outputs: list[Spec],
    codes: frozenset[int],
    *values: Any,
) -> tuple[Any, ...]:
    try:
        found = function(*values)
    except FailedCheck as failure:
        if failure.args[0] in codes:
            return *(0 for _ in outputs), failure.args[0]
        raise UnsupportedError(  # from a rule, which has no way to record again
            f"The function that `{name}` evaluates fails at a point that its derivative needs.\n"
            "Keep its indices in range and its conditions true for any input."
        ) from None
    return *(found if isinstance(found, tuple) else (found,)), 0
