"""One forward sweep, kept for any number of pullbacks."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple, Self, Unpack

from pyad.call._fast import MISSING, Runner
from pyad.call.arguments.containers import Copier, hollow
from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import DERIVATIVE, Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.call.run.engine import Engine
from pyad.call.run.saved_forward import SavedForward, after_forward_sweep
from pyad.operators.prep import Prep, Stats, several_directions
from pyad.operators.pullbacks import derive_pullback
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.recording.journal import Journal


class Snapshot(NamedTuple):
    """A forward sweep. `arguments` are as they were then, and hold the saved arrays."""

    saved: SavedForward
    value: Any
    arguments: tuple[Any, ...]

    @staticmethod
    def is_kept(container: object) -> bool:
        """Whether a copy would do harm, by releasing what the original owns."""
        return hasattr(type(container), "__del__")


def take_snapshot(
    engine: Engine, args: tuple[Any, ...], journal: Journal | None = None
) -> Snapshot:
    def finish(runner: Runner, args: tuple[Any, ...]) -> Snapshot:
        saved, copier = SavedForward.of(runner), Copier(hollow, keeps=Snapshot.is_kept)
        inputs = runner.binding.input_arrays()
        for array in runner.plan.recording.arrays:
            real = inputs[array.input]
            copier.copies[id(real)] = (
                real if array.is_param else saved.forward_inputs.inputs[array.input]
            )
        value = runner.plan.outcome.copy_of_value(args, runner.result)
        given = engine.spec.arguments(args)[: len(engine.spec.parameters.given)]
        return Snapshot(saved, value, copier(given))

    return after_forward_sweep(engine, DERIVATIVE, args, finish, journal)


class SamePointPullbackPrep(Prep):
    """Pullbacks at one point, from `prepare_pullback_same_point`."""

    def __init__(self, engine: Engine, take_snapshot: Callable[[], Snapshot]) -> None:
        """The snapshot is taken at first use: `f` may be incomplete while it is unpickled."""
        super().__init__(engine)
        self._take_snapshot = functools.cache(take_snapshot)

    @property
    def _snapshot(self) -> Snapshot:
        return self._take_snapshot()

    @property
    def value(self) -> Any:
        """A copy of the outputs at this point."""
        return self._snapshot.value

    def pullback(
        self, *, seed: Pytree = MISSING, seeds: Iterable[Pytree] | None = None, out: Pytree = None
    ) -> Any:
        """Run the reverse sweep alone. The keywords are those of `PullbackPrep.pullback`."""
        if seeds is None and seed is not MISSING:
            return self._snapshot.saved.sweep(self._engine, DERIVATIVE, (seed,), (out,))[0]
        return self._snapshot.saved.sweep(
            self._engine, DERIVATIVE, *several_directions("seed", seed, seeds, out)
        )

    @property
    def stats(self) -> Stats:
        copied, stats = self._snapshot.saved.forward_inputs.own_bytes, super().stats
        return replace(stats, bytes=stats.bytes + copied)

    def __copy__(self) -> Self:
        return type(self)(self._engine.copy(), self._take_snapshot)


def derive_same_point(plan: Plan) -> Plan:
    return replace(derive_pullback(plan), uses_buffers=False)


@documents_options
def prepare_pullback_same_point(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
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
    engine = Engine(PrepSpec.of(derive_same_point, f, args, outputs, wrt, options))
    snapshot = take_snapshot(engine, args)
    engine.prepare_seconds = perf_counter() - start
    return SamePointPullbackPrep(engine, lambda: snapshot)
