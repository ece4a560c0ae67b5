"""The user's callables, as the library calls or outlines them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyad import _core
from pyad.errors import UnsupportedError
from pyad.library.base.operands import as_static, copied
from pyad.polyfills import callbacks
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.syntax import Site
from pyad.support.pytree import members
from pyad.tracing import Array, Cause, NeedsConcrete, allocate
from pyad.tracing.subfunctions import Spec, spec_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class Callees:
    """The recorder's side of `pyad.library.base.outlined`."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self.compiles = context.request.compiles
        self.pattern_misses = context.speculation.pattern_misses

    def follow(self, f: Callable[..., Any]) -> Callable[..., Any]:
        return self._context.hooks.call(f)

    def exposed(self, tree: Any) -> Any:
        """`tree`, once its containers hold what `f` sees in them, so that they can be walked."""
        if members(tree) is not None:
            Escape(self._context).expose(tree)
        return tree

    @contextlib.contextmanager
    def without_effects(self, what: str) -> Iterator[None]:
        context = self._context
        had_effects, context.has_effects = context.has_effects, False
        try:
            yield
            if context.has_effects:
                raise context.refusal(
                    f"pyad can't follow an effect, such as printing or a random draw, in {what}.",
                    "Move it to the solver's callback, or out of the solver.",
                )
        finally:
            context.has_effects |= had_effects

    def call_repeatedly(
        self, f: Callable[[Any], object], argument: Callable[[int], object], count: int
    ) -> None:
        self.follow(callbacks.call_repeatedly)(f, argument, count)

    def outline(
        self, f: Callable[..., Any], args: Sequence[Array]
    ) -> tuple[_core.Function, list[Spec], list[_core.Buffer]]:
        context, trace = self._context, self._context.trace
        entries = [allocate(*spec_of(x)) for x in args]
        inputs = [x.storage.buffer for x in entries]
        for buffer in inputs:
            trace.activity.activate(buffer)
        since, messages, place = _core.local("since", "bool"), context.mpi_calls, context.place

        def rehearse() -> None:
            self.follow(f)(*map(copied, args))

        with detached(context, "a function that a solver evaluates", rehearse) as block:
            found = self.follow(f)(*map(copied, entries))
            parts = found if isinstance(found, tuple) else (found,)
            results = [copied(as_static(x), order="C") for x in parts]
        trace.at(*place)
        if context.mpi_calls > messages:
            raise context.refusal(
                "pyad can't follow MPI calls in a function that a solver evaluates.",
                "Write the solver's loop out, or give it a rule with @pyad.rule.",
            )
        trace.activity.flows += [
            (part, [whole]) for part, whole in trace.builder.hoist(block, inputs, since)
        ]
        outputs = [x.storage.buffer for x in results]
        function, free = trace.builder.outline(block, inputs, outputs, since)
        # What is hoisted from within an inlined function has no flows on record.
        for buffer in trace.activity.unrecorded(free[len(inputs) :], outputs):
            trace.activity.activate(buffer)
        return function, list(map(spec_of, results)), free[len(inputs) :]


@contextlib.contextmanager
def detached(
    context: RecordingContext, what: str, rehearse: Callable[[], object]
) -> Iterator[_core.Block]:
    """Trace `what` into a block, and afterwards undo all that was stored to Python's objects.

    A block has no real values. If a rule needs them, `rehearse` traces the same code in the open,
    where the rule notes what it needs and starts the recording again.
    """
    trace, mark = context.trace, context.undo_log.mark()
    depth, unmet = trace.depth, None
    sharing, context.sharing = context.sharing, []  # The block's writes go to copies.
    try:
        with context.region(Site(context.place), mark, trips=1) as block:
            yield block
    except NeedsConcrete as need:
        if need.depth <= depth:
            raise
        trace.interruption, unmet = None, need
    finally:
        context.sharing = sharing
        context.undo_log.abandon(mark)
    if unmet is not None:
        if unmet.kind is Cause.RULE_SAMPLE:
            rehearse()
        trace.at(*unmet.place)
        raise UnsupportedError(
            trace.explain(
                f"pyad can't follow this in {what}: {unmet.cause}.",
                "Keep the inner function to array operations, loops and branches.",
            )
        )
