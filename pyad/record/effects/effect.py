"""One side effect in a program: how it gets its arguments in each call, and what is watched."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad._core import Buffer
from pyad.errors import UnsupportedError
from pyad.record.effects.argument_copies import ArgumentCopies
from pyad.record.foreign import read_set
from pyad.record.foreign.describe import Describer
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import Escape
from pyad.recording.journal import Journal, current_journal, is_in_forward_sweep
from pyad.recording.reconstruct import Reconstructor, Template
from pyad.support import trace_rules
from pyad.support.pytree import leaves
from pyad.tracing import Array, Scalar, allocate, running
from pyad.tracing.concretisation import fixed_shape, is_ever_active
from pyad.tracing.elements import axes

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class _Arguments(Describer):
    """The builder of templates for an effect's arguments.

    With `by_value`, external objects are given as `f` now sees them, and not as they are.
    """

    by_value = False
    keeps_logs = False
    """Whether a container that `f` hasn't touched is given itself all the same."""
    in_text = False

    def __init__(self, context: RecordingContext, export: Callable[[Array | Scalar], int]) -> None:
        super().__init__(context, export)
        self.shared: list[Any] = []
        """The objects that `f` has made, and that are given themselves."""

    def opaque(self, value: object) -> Template:
        self.shared.append(value)
        return super().opaque(value)

    def template(self, value: object) -> Template:
        outer, self.in_text = self.in_text, self.in_text or type(value) is Text
        try:
            return super().template(value)
        finally:
            self.in_text = outer

    def external(self, value: object) -> Template:
        self.context.shared_memory.before_holder_use(value)
        if self.by_value and isinstance(value, trace_rules.CONTAINERS):
            if not (self.keeps_logs and self.context.external.is_untouched(value)):
                return self.container(value)
        elif self.by_value and trace_rules.is_record(value):
            Escape(self.context).expose(value)
            return self.record(value)
        return super().external(value)


class Effect:
    """A side effect: one call, with its arguments as they are at this point of the program.

    Code that `is_unknown` might change what `f` reads, and so is watched.
    """

    def __init__(
        self,
        context: RecordingContext,
        function: object,
        args: Sequence[object],
        kwargs: dict[str, Any],
        *,
        shows: bool = False,
        is_callback: bool = False,
        is_unknown: bool = False,
    ) -> None:
        context.locate()
        self.name = str(getattr(function, "__name__", getattr(function, "name", "effect")))
        self.buffers: list[Buffer] = []
        self.tracers: list[Array | Scalar] = []
        """What was copied to `buffers`. Emitting forgets them, as the program keeps this object."""
        self._orders: list[Sequence[int]] = []
        """Of their axes in memory, on which it depends whether a routine works in place."""
        self.is_active = False
        self.copies: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        """By position among `buffers`, the arrays given to the last call that are still alive."""
        self.holders: set[Hashable] = set()
        """See `TextTaint`. They are known once the recording has run the call."""
        self._context = weakref.ref(context)
        self._sources = context.external.sources
        self._reads = context.read_set if is_unknown else None
        self._suspect = f"`{self.name}` (called at {context.place})"
        context.may_have_written |= is_unknown or self.name.startswith("save")
        self._shows = shows
        self._error = context.trace.explain(
            f"`{self.name}` changes a value that it is given, and pyad can't follow that.",
            "Let it return its result, or keep what it changes outside the function.",
        )
        self._in_reverse = context.trace.explain(
            f"pyad can't follow `{self.name}` in the equation that a solver solves.",
            "Call it before the solver, and use its result.",
        )
        describer = self._describer = _Arguments(context, self._export)
        self._function = describer.template(function)
        describer.by_value, describer.keeps_logs = True, is_callback
        self._arguments = describer.template((args, kwargs))
        given = [*objects_of(function, args, kwargs), *describer.shared]
        self._may_change = given if is_unknown else []
        self.shares_objects = not all(hasattr(x, "__qualname__") for x in describer.shared)
        """Whether it is given an object of the recording's own, other than a function."""
        self.has_copies = bool(describer.copied(containers=False))
        # In a staged region, one original stands for the copies of many trips.
        is_followed = is_unknown and not is_callback and not context.regions
        copied = describer.copied() if is_followed else []
        self._made, self._key = [template for _, template in copied], object()
        if copied:
            context.external.originals[self._key] = [original for original, _ in copied]
        del self._describer  # The program keeps this object, and must not keep the context.

    def emit(
        self,
        context: RecordingContext,
        routine: Callable[[Journal, Callable[..., Any], Sequence[np.ndarray]], object],
        outputs: Sequence[Buffer] = (),
    ) -> None:
        """Have `routine(journal, call, outputs)` run here. `call()` makes the call itself."""

        def run(inputs: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
            if not is_in_forward_sweep():  # An implicit derivative evaluates its residual again.
                if results:
                    raise UnsupportedError(self._in_reverse)
                return
            journal = current_journal()
            if running() and not journal.dry_run and (recorder := self._context()):
                rebuilt = self._rebuilt(journal, inputs)[1:]
                self.holders = recorder.text_taint.given(self.buffers, *rebuilt)
                if self._made:
                    recorder.external.originals[journal.position] = recorder.external.originals[
                        self._key
                    ]
            routine(journal, partial(self._call, journal, inputs), results)

        context.has_effects = True
        context.read_set.is_watched |= self._reads is not None
        context.foreign_objects.given(self._may_change)
        self.tracers.clear()
        self._may_change.clear()
        if context.is_traced:
            context.trace.call(self.name, run, self.buffers, outputs, effect=True, observer=True)
        else:
            run([], [])

    def _export(self, tracer: Array | Scalar) -> int:
        source = fixed_shape(tracer) if isinstance(tracer, Array) else tracer
        dense = allocate(source.dims, source.dtype).initialize(
            source.element(axes(len(source.dims)))
        )
        if not (self._shows or self._describer.in_text):
            self.is_active = self.is_active or is_ever_active(tracer)
        self.buffers.append(dense.storage.buffer)
        self.tracers.append(tracer)
        self._orders.append(source.layout.memory_order() if isinstance(source, Array) else ())
        return len(self.buffers) - 1

    def _rebuilt(self, journal: Journal, inputs: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """A reconstructor, and the function, arguments and keywords that it has made."""
        fetch = partial(self._sources.fetch, args=journal.args, handles=journal.handles)

        def copy_of(k: int) -> np.ndarray:
            order = [*self._orders[k], *range(len(self._orders[k]), inputs[k].ndim)]
            self.copies[k] = made = inputs[k].transpose(order).copy().transpose(np.argsort(order))
            return made

        reconstructor = Reconstructor(fetch, copy_of)
        return (
            reconstructor,
            reconstructor.build(self._function),
            *reconstructor.build(self._arguments),
        )

    def _call(
        self,
        journal: Journal,
        inputs: Sequence[np.ndarray],
        swap: Callable[[Any], Any] | None = None,
    ) -> Any:
        reconstructor, function, args, kwargs = self._rebuilt(journal, inputs)
        templates = () if self._shows else (self._function, self._arguments)
        copies = ArgumentCopies(reconstructor, templates, self._error)
        call = partial(swap(function) if swap else function, *args, **kwargs)
        if self._reads is None:
            result = call()
        else:
            result = read_set.watched(journal, self._reads, self._suspect, call)
        copies.require_unchanged()
        if self._made:
            made = [reconstructor.build(template) for template in self._made]
            copies.note_survivors(journal, made, getattr(function, "__self__", None), result)
        return result


def objects_of(function: object, args: Sequence[object], kwargs: dict[str, Any]) -> list[Any]:
    return leaves((function, getattr(function, "__self__", None), args, kwargs))
