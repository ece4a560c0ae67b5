"""A forward sweep that later sweeps can return to, whatever has happened to its arguments since.

It owns no arena. If its engine has swept elsewhere meanwhile, it runs forward again, from
copies of its inputs and with the outcomes of its effects, which are thus never repeated.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyad.call._fast import Runner
from pyad.call.plan.plans import Mode
from pyad.call.plan.variant import Variant
from pyad.call.plan.variant_cache import Failure
from pyad.call.run.engine import Engine
from pyad.recording.journal import Journal
from pyad.support.array_copies import relocated
from pyad.tracing.arrays import real_form

_T = TypeVar("_T")
_OVERHEAD_BYTES = 2048
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class ForwardInputs:
    """Copies of what a forward sweep read. An input is None if the caller keeps it instead."""

    variant: Variant
    inputs: list[Any]
    journal: Journal | None
    own_bytes: int
    """Roughly, the memory that it shares with no earlier instance."""

    @classmethod
    def of(
        cls, runner: Runner, *, keeps_wrt: bool = True, like: "ForwardInputs | None" = None
    ) -> "ForwardInputs":
        """That of a bound runner's sweep. It shares with `like` whatever has not changed."""
        variant, given = runner.plan.variant, runner.binding.input_arrays()
        if like is not None and like.variant is not variant:
            like = None
        inputs: list[Any] = [None] * len(given)
        own_bytes = _OVERHEAD_BYTES
        for group in _groups(variant):
            if keeps_wrt or not set(group) <= set(variant.recording.wrt):
                if like and all(_have_same_bits(like.inputs[k], given[k]) for k in group):
                    copies = [like.inputs[k] for k in group]
                else:
                    copies = relocated([given[k] for k in group])
                    own_bytes += sum(array.nbytes for array in copies)
                for k, array in zip(group, copies, strict=True):
                    inputs[k] = array
        if runner.journal is not None:
            runner.journal.args = ()
            own_bytes += sum(map(sys.getsizeof, itertools.chain(*runner.journal.outcomes)))
        elif like and all(a is b for a, b in zip(inputs, like.inputs, strict=True)):
            return like
        return cls(variant, inputs, runner.journal, own_bytes)


class SavedForward(NamedTuple):
    """A forward sweep's residuals: its inputs, and the serial of the tape that it left."""

    forward_inputs: ForwardInputs
    serial: int

    @classmethod
    def of(cls, runner: Runner, **options: Any) -> "SavedForward":
        """Where a bound runner has just swept forward. `ForwardInputs.of` takes the options."""
        saved = cls(ForwardInputs.of(runner, **options), next(_serials))
        runner.tape_serial = saved.serial
        return saved

    def elsewhere(self) -> "SavedForward":
        """For other values of the inputs that were not kept, at which the same variant holds."""
        return self._replace(serial=next(_serials))

    def sweep(
        self,
        engine: Engine,
        mode: Mode,
        directions: tuple[Any, ...],
        outs: tuple[Any, ...],
        wrt: Sequence[np.ndarray] = (),
    ) -> tuple[Any, ...]:
        """The derivative in each direction. `wrt` has the inputs that were not kept."""
        variant, inputs = self.forward_inputs.variant, list(self.forward_inputs.inputs)
        for k, array in zip(variant.recording.wrt, wrt, strict=False):
            inputs[k] = array if inputs[k] is None else inputs[k]

        def attempt(runner: Runner) -> Failure | None:
            runner.binding.load(inputs)
            has_tape = runner.tape_serial == self.serial and runner.plan.direction_name == "seed"
            return runner.attempt(directions, outs, None, not has_tape)

        def job(engine: Engine) -> tuple[Any, ...]:
            runner = engine.sweep(variant, mode, len(outs), attempt, self.forward_inputs.journal)
            try:
                runner.tape_serial = self.serial
                derivatives = tuple(runner.derivative(k, out) for k, out in enumerate(outs))
                runner.deliver()
                return derivatives
            finally:
                runner.release()

        return engine.exclusively(job)


def after_forward_sweep(
    engine: Engine,
    mode: Mode,
    args: tuple[Any, ...],
    finish: Callable[[Runner, tuple[Any, ...]], _T],
    journal: Journal | None = None,
) -> _T:
    """Sweep forward, which writes nothing of the caller's, and give `finish(runner, args)`."""
    args += engine.last_arguments

    def job(engine: Engine) -> _T:
        runner = engine.search(mode, args, lambda r: r.attempt((), (), None), journal=journal)
        try:
            return finish(runner, args)
        finally:
            runner.release()

    return engine.exclusively(job)


def _groups(variant: Variant) -> list[list[int]]:
    """The recording's inputs, with those that must overlap together."""
    groups: dict[int, list[int]] = {}
    for array in variant.recording.arrays:
        groups.setdefault(array.group, []).append(array.input)
    return [*groups.values(), *([scalar.input] for scalar in variant.recording.scalars)]


def _have_same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    a, b = real_form(a), real_form(b)
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))
