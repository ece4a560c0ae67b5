"""`embed`, and the handle that it gives."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pyad import _core
from pyad.call._fast import Binding
from pyad.call.plan import derivative_warnings
from pyad.call.plan.plans import Plan
from pyad.call.plan.variant_cache import VariantCache
from pyad.embedding.eligibility import Embeddable, at_line, bound_runner, refusal
from pyad.embedding.pointer_map import PointerMap, as_pointee
from pyad.embedding.statuses import errors_of
from pyad.errors import PreparationMismatchError


def get_include() -> str:
    """Return the folder of `pyad.h` and `pyad.pxd`, for a compiler's and Cython's include paths.

    Examples
    --------
    >>> import os
    >>> sorted(os.listdir(pyad.get_include()))
    ['pyad.h', 'pyad.pxd']
    """
    return str(Path(__file__).parents[1] / "include")


@contextlib.contextmanager
def embed(prep: Embeddable, /, *args: object) -> Iterator["Embedded"]:
    """Inside this block, compiled code can run `prep` with no GIL, on data laid out as `args` are.

    Entering runs `f` once, and writes nothing, to choose the recording that holds. Compiled code
    can't watch Python's objects, so leaving the block raises if one that `f` reads has changed.
    The contents of arrays may change freely. Each block has an arena of its own.

    Examples
    --------
    >>> x = np.ones(3)
    >>> with pyad.embed(pyad.prepare_gradient(lambda x, k: k * x @ x, x, 2.0), x, 2.0) as embedded:
    ...     print(embedded)
    <Embedded <lambda>: args (x: float64[3], k: float64), 1 returned, 0 seed, 1 out>
    """
    args, runner = bound_runner("embed", prep, args)
    embedded = Embedded(prep._engine.variant_cache, runner.plan, args)
    del runner
    try:
        yield embedded
        embedded.check()
    finally:
        drawn = embedded._close()
    for warning in drawn:
        derivative_warnings.issue(warning)


class Embedded:
    """The handle of a `pyad_prep`, which lives as long as this and works until `embed` ends."""

    def __init__(self, variant_cache: VariantCache, plan: Plan, args: tuple[Any, ...]) -> None:
        self._variant_cache, self._is_closed = variant_cache, False
        self._plan, self._args, self._name = plan, args, plan.spec.parameters.function
        plan.variant.is_hot = True
        program = plan.compiler.current()
        if program.python_calls:
            name, file, line = program.python_calls[0]
            raise refusal("embed", plan, f"it calls `{name}` in Python.{at_line(file, line)}")
        self._inputs = self._present_inputs()
        if not all(array.flags.aligned for array in self._inputs):
            raise refusal("embed", plan, "it reads an array that is not aligned in memory.")
        pointers = variant_cache.locked(args, lambda args: PointerMap(plan, args, self._inputs))
        self._errors, self._summary = errors_of(plan, pointers), _summary(plan, pointers)
        self._arena = plan.compiler.fitter.new_arena(program, is_embedded=True)
        self._entry = pointers.prep(self._arena, (message for _, message in self._errors.values()))

    @property
    def capsule(self) -> object:
        """The `pyad_prep*`, in a capsule named "pyad.prep"."""
        return self._entry.capsule

    @property
    def address(self) -> int:
        """The `pyad_prep*`, for ctypes or cffi."""
        return self._entry.address

    def check(self, status: int = 0) -> None:
        """Raise the error for a call's `status`, or if an object that `f` reads has changed."""
        if status:
            kind, message = self._errors.get(status, (ValueError, f"{status} is not a status."))
            raise kind(message)
        if self._is_closed:
            return
        recording, now = self._plan.recording, self._present_inputs()
        changed = [a.source for a in recording.arrays if now[a.input] is not self._inputs[a.input]]
        changed += [
            scalar.source
            for scalar in recording.scalars
            if now[scalar.input].tobytes() != self._inputs[scalar.input].tobytes()
        ]
        if changed:
            raise self._stale(changed[0], "changed")

    def __repr__(self) -> str:
        return f"<Embedded {self._name}: {self._summary}>"

    def _close(self) -> list[_core.Warning]:
        """Let go of the memory, and give the warnings that the calls have drawn."""
        self._entry.close()
        self._is_closed, self._args, self._inputs = True, (), []
        drawn = self._arena.take_warnings()
        del self._arena
        return drawn

    def _present_inputs(self) -> list[np.ndarray]:
        binding = Binding(self._plan.variant, len(self._plan.function.inputs))
        if not self._variant_cache.locked(self._args, binding.bind):
            raise self._stale(*binding.missed)
        return binding.input_arrays()

    def _stale(self, row: int | None, problem: str) -> PreparationMismatchError:
        label = self._plan.variant.label(row or 0)
        return PreparationMismatchError(
            f"`{label}` {problem} while `{self._name}` was embedded, so the calls since then may "
            "have used its old value.\nEnter pyad.embed again after such a change."
        )


def _summary(plan: Plan, pointers: PointerMap) -> str:
    def brief(leaf: object) -> str:
        if (array := as_pointee(leaf)) is None:
            return "null"
        return f"{array.dtype}{list(array.shape) if array is leaf else ''}"

    spell = plan.spec.parameters.spell
    slots = ", ".join(f"{spell(path)}: {brief(leaf)}" for path, leaf in pointers.slots)
    directions = (
        f"{plan.directions.count if plan.directions else 0} {plan.direction_name or 'seed'}"
    )
    out = len(plan.derivative_results)
    return f"args ({slots}), {len(pointers.returned)} returned, {directions}, {out} out"
