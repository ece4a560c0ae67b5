"""The base classes of all preps, and their statistics."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from pyad.call._fast import MISSING
from pyad.call.plan.plans import DERIVATIVE, PRIMAL
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.call.plan.variant_cache import Miss
from pyad.call.run.engine import Engine
from pyad.call.run.explain import explain, summary
from pyad.call.run.profile import Profile, profile
from pyad.errors import PreparationMismatchError
from pyad.operators.nested import subroutines  # noqa: F401 (it registers an override)
from pyad.operators.nested.nesting import NestedEngine
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext


@dataclass(frozen=True)
class Stats:
    """A prep's figures at one moment.

    Attributes
    ----------
    recordings
        The number of times that `f` was recorded.
    last_miss
        The `file`, `line` and `cause` of the latest recording after the first, or None.
    bytes
        The memory held for arrays, and an estimate of what solvers and other routines take.
    prepare_seconds
        The time that preparing took.
    """

    recordings: int
    last_miss: Miss | None
    bytes: int
    prepare_seconds: float


class Prepared:
    """The public face of an engine. Its calls run one at a time."""

    _mode: ClassVar[int] = DERIVATIVE

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def stats(self) -> Stats:
        """The count of recordings, the latest miss, the memory held and the time to prepare."""
        engine, recorded = self._engine, self._engine.variant_cache
        held = engine.workspace.bytes + sum(v.routine_memory.bytes for v in recorded.variants)
        return Stats(recorded.recordings, recorded.last_miss, held, engine.prepare_seconds)

    def explain(self) -> str:
        """Say what is slow and what takes memory, then list kernels, saves and guards, by line.

        The text displays as tables in a notebook.
        """
        return self._engine.exclusively(lambda engine: explain(engine, self._mode))

    def __copy__(self) -> Self:
        return type(self)(self._engine.copy())

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        from pyad import pickling

        return pickling.reduce(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {summary(self._engine.variant_cache)}>"


class Prep(Prepared):
    """A function that is ready to run, on arguments that each call brings."""

    _nestable: ClassVar[tuple[str, ...]] = ()
    _builds_matrix: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        """Inside a recording, a prep's calls nest as one-shot operators do."""
        for name in ("__call__", *cls._nestable):
            method = getattr(cls, name)
            OVERRIDES[method] = functools.partial(_trace_method, method)

    @classmethod
    def _prepared(cls, spec: PrepSpec, args: tuple[Any, ...]) -> Self:
        engine = Engine(spec)
        engine.prepare(cls._mode, args)
        return cls(engine)

    def __call__(self, *args: object) -> Any:
        """Run `f` alone, with the effects and the return value of `f(*args)`."""
        return self._engine.call(PRIMAL, args, None, None, None)[0]

    def profile(self, *args: object, **keywords: Any) -> Profile:
        """Time a call, and report its time and memory by source line.

        It takes the keywords of a call, but writes neither the outputs nor an `out`. With no seed
        or tangent, that is all ones. Effects happen once. The report displays as a table, and each
        of its `rows` has `file`, `line`, `forward_seconds`, `reverse_seconds`,
        `recomputed_seconds` and `bytes`.
        """
        job = functools.partial(profile, builds_matrix=self._builds_matrix)
        return self._engine.exclusively(lambda engine: job(engine, self._mode, args, keywords))


def several_directions(
    name: str, one: Pytree, several: Any, out: Pytree
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The seeds or tangents of a call that has anything but `one`, and an `out` for each."""
    if (one is MISSING) == (several is None):
        raise TypeError(f"Pass either `{name}`, or `{name}s` for several.")
    listed = tuple(several)
    outs = (None,) * len(listed) if out is None else tuple(out)
    if len(outs) != len(listed):
        raise PreparationMismatchError(
            f"`out` needs an entry for each of the {len(listed)} {name}s, but it has {len(outs)}."
        )
    return listed, outs


def _trace_method(
    method: Callable[..., Any],
    context: RecordingContext,
    prep: Prep,
    /,
    *args: object,
    **keywords: object,
) -> Any:
    context.external.pin(prep)
    spec = prep._engine.spec
    f = context.external.root(spec.f, spec.parameters.function)
    engine: Any = NestedEngine(context, replace(spec, f=f))
    nested = type(prep).__new__(type(prep))
    Prep.__init__(nested, engine)
    return method(nested, *args, **keywords)
