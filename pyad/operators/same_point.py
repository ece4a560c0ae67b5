"""One forward sweep, kept for any number of pullbacks."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Any, Self

from pyad import _core
from pyad.call._fast import MISSING
from pyad.call.engine import Engine
from pyad.call.outcome import final_values
from pyad.call.plans import DERIVATIVE, Derivation
from pyad.call.selection import RETURN, Selector
from pyad.call.task import Task
from pyad.call.variant import Sides
from pyad.operators.prep import Prep, Stats
from pyad.operators.pullbacks import derive_pullback, several_seeds
from pyad.params import Params


class Point:
    """A forward sweep, with its own arena and its own copies of the inputs.

    With `commit`, the outputs are written as by any call, and `value` is those objects.
    Otherwise the arguments stay as they are, and `value` is a copy.
    """

    def __init__(self, engine: Engine, args: tuple[Any, ...], *, commit: bool) -> None:
        runner = engine.search(DERIVATIVE, args, lambda runner: runner.attempt((), (), None))
        engine.give_up(runner)
        self._runner, self._lock = runner, threading.Lock()
        try:
            self._copied_bytes = runner.binding.copy_inputs()
            self.value = runner.commit(args) if commit else self._copy_of_value(args)
        finally:
            runner.release()

    @property
    def bytes(self) -> int:
        return self._runner.bytes + self._copied_bytes

    def pull_back(self, seeds: tuple[Any, ...], outs: tuple[Any, ...]) -> tuple[Any, ...]:
        with self._lock:
            try:
                if self._runner.attempt(seeds, outs, None, False) is not None:
                    raise self._runner.plan.programs.overflow()
                return tuple(self._runner.deliver(k, out) for k, out in enumerate(outs))
            finally:
                self._runner.release()

    def _copy_of_value(self, args: tuple[Any, ...]) -> Any:
        plan = self._runner.plan
        outputs = plan.variant.task.outputs
        positions = [root for root in outputs.roots if root != RETURN]
        result = plan.results_by(self._runner.result)
        copies, returned = final_values(plan.recording, args, positions, result)
        return outputs.pack([copies.get(root, returned) for root in outputs.roots])


class SamePointPullbackPrep(Prep):
    """Pullbacks at one point, from `prepare_pullback_same_point`."""

    def __init__(self, engine: Engine, point: Point) -> None:
        super().__init__(engine)
        self._point = point

    @property
    def value(self) -> Any:
        """A copy of the outputs at this point."""
        return self._point.value

    def pullback(
        self, *, seed: Any = MISSING, seeds: Iterable[Any] | None = None, out: Any = None
    ) -> Any:
        """Run the reverse sweep alone. The keywords are those of `PullbackPrep.pullback`."""
        if seeds is None and seed is not MISSING:
            return self._point.pull_back((seed,), (out,))[0]
        return self._point.pull_back(*several_seeds(seed, seeds, out))

    @property
    def stats(self) -> Stats:
        return replace(super().stats, bytes=self._engine.bytes + self._point.bytes)

    def __copy__(self) -> Self:
        return type(self)(self._engine.copy(), self._point)


def _derive(sides: Sides, function: _core.Function, outputs: list[int]) -> Derivation:
    return derive_pullback(sides, function, outputs)._replace(uses_buffers=False)


def prepare_pullback_same_point(
    f: Callable[..., Any],
    /,
    *args: Any,
    outputs: Selector = 0,
    wrt: Selector | Params | None = None,
    **options: Any,
) -> SamePointPullbackPrep:
    """Run `f` forward once, for any number of pullbacks at `args`.

    The arguments stay as they are, and what happens to them later has no effect. The keywords
    are those of `prepare_pullback`.

    Examples
    --------
    >>> prep = pyad.prepare_pullback_same_point(np.square, np.array([1.0, 2.0]), outputs="return")
    >>> prep.value, prep.pullback(seed=np.array([1.0, 10.0]))
    (array([1., 4.]), array([ 2., 40.]))
    """
    start = perf_counter()
    engine = Engine(Task.of(_derive, f, args, outputs, wrt, options))
    point = Point(engine, args, commit=False)
    engine.prepare_seconds = perf_counter() - start
    return SamePointPullbackPrep(engine, point)
