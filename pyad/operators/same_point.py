"""One forward sweep, kept for any number of pullbacks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Any, Self

from pyad import _core
from pyad.call._fast import MISSING
from pyad.call.derivations import Derivation
from pyad.call.engine import Engine
from pyad.call.outcome import copy_of_value
from pyad.call.plans import DERIVATIVE
from pyad.call.point import Point, after_forward_sweep
from pyad.call.selection import Selector
from pyad.call.task import Task
from pyad.call.variant import Sides
from pyad.operators.prep import Prep, Stats
from pyad.operators.pullbacks import derive_pullback, several_seeds
from pyad.params import Params


class SamePointPullbackPrep(Prep):
    """Pullbacks at one point, from `prepare_pullback_same_point`."""

    def __init__(self, engine: Engine, point: Point, value: Any) -> None:
        super().__init__(engine)
        self._point, self._value = point, value

    @property
    def value(self) -> Any:
        """A copy of the outputs at this point."""
        return self._value

    def pullback(
        self, *, seed: Any = MISSING, seeds: Iterable[Any] | None = None, out: Any = None
    ) -> Any:
        """Run the reverse sweep alone. The keywords are those of `PullbackPrep.pullback`."""
        if seeds is None and seed is not MISSING:
            return self._point.sweep(self._engine, DERIVATIVE, (seed,), (out,))[0]
        return self._point.sweep(self._engine, DERIVATIVE, *several_seeds(seed, seeds, out))

    @property
    def stats(self) -> Stats:
        stats = super().stats
        return replace(stats, bytes=stats.bytes + self._point.setting.own_bytes)

    def __copy__(self) -> Self:
        return type(self)(self._engine.copy(), self._point, self._value)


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
    point, value = after_forward_sweep(
        engine, DERIVATIVE, args, lambda r, args: (Point.of(r), copy_of_value(r, args))
    )
    engine.prepare_seconds = perf_counter() - start
    return SamePointPullbackPrep(engine, point, value)
