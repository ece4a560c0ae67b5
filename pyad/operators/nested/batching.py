"""`vmap` inside a recording.

One member is traced into a detached block, on private copies of its slices. That becomes a
function, which the core batches, and which is then inlined. If the members' order shows, or Python
needs their values, they run in a loop that is staged like a user's.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad._core import Block, Buffer
from pyad.errors import MutationError
from pyad.library.base.operands import as_static, copied
from pyad.operators.nested.members import Arguments, Axes, Mapped, Result
from pyad.record.control_flow.aliases import is_fixed, overlap
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import RecordingContext
from pyad.record.state.sharing import Sharing
from pyad.record.state.signals import Restart, raise_if_bug
from pyad.record.syntax import Site
from pyad.recording.sources import SourceLine
from pyad.support.pytree import walk
from pyad.tracing import Array, NeedsConcrete, Scalar, allocate
from pyad.tracing.arrays import compute
from pyad.tracing.concretisation import with_one_layout
from pyad.tracing.elements import Element, axes, from_parts, linear, parts
from pyad.tracing.subfunctions import as_type


class _Serial(Exception):
    """A signal that the members can't run together. Its text says why."""


class _Slot(NamedTuple):
    """A mapped array, and the private array that stands for a member's slice of it."""

    mapped: Mapped
    entry: Buffer
    """What the slice holds to begin with."""
    private: Array


class BatchCall:
    """One call of a batched function."""

    def __init__(
        self, context: RecordingContext, f: Callable[..., Any], arguments: Arguments, out_axes: Axes
    ) -> None:
        self._context, self._trace, self._place = context, context.trace, context.place
        self._f, self._arguments, self._out_axes = f, arguments, out_axes
        self._count = arguments.count

    def run(self) -> Any:
        context = self._context
        if not context.is_traced:
            return self._in_a_loop()
        try:
            return self._together()
        except _Serial as serial:
            reason = str(serial)
        self._trace.at(*self._place)
        if not self._count:
            raise context.refusal(
                f"vmap needs a member to find the shapes of the results, since {reason}.",
                "Skip the call if the batch is empty.",
            )
        context.staging.serial.setdefault(self._place, f"the whole function, since {reason}")
        samples = context.speculation.samples
        lacking = [key for key, sample in samples.items() if sample is None]
        stacked = self._in_a_loop()
        if any(samples[key] is not None for key in lacking):
            context.interrupt(Restart())  # A rule has now seen real values, and needs no more.
        return stacked

    # All members at once

    def _together(self) -> Any:
        trace = self._trace
        if not self._context.speculation.stages:
            raise _Serial("staging changed what the function does")
        self._slots: dict[Hashable, _Slot] = {}
        since = _core.local("since", "bool")
        with self._attempt() as block, self._watching() as sharing:
            slices = {path: self._slice(x) for path, x in self._arguments.mapped.items()}
            result = Result(self._context, self._arguments.call(self._f, slices))
            stacked = {path: _dense(leaf) for path, leaf in result.leaves.items()}
        trace.at(*self._place)
        out_axes, slots = result.axes(self._out_axes), list(self._slots.values())
        written = [slot for slot in slots if slot.private.storage in sharing.written]
        finals = [*(slot.private for slot in written), *stacked.values()]
        function, free = trace.builder.outline(
            block, [slot.entry for slot in slots], [x.storage.buffer for x in finals], since
        )
        for slot in written:
            self._require_apart(slot, free, sharing)
        wide = dict(zip(map(id, finals), self._inline(function, free, finals), strict=True))

        for (array, axis), _, private in written:
            array.overwrite(_element(wide[id(private)], private, axis))
        for path, one in stacked.items():
            dims = list(one.dims)
            dims.insert(out_axes[path], self._count)
            stacked[path] = compute(dims, one.dtype, _element(wide[id(one)], one, out_axes[path]))
        return result.holding(stacked)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[Block]:
        """Trace into a detached block, and give up if that did more than compute."""
        context, trace, staging = self._context, self._trace, self._context.staging
        mark, depth, assumed = context.undo_log.mark(), trace.depth, len(trace.invariants)
        had_effects, context.has_effects = context.has_effects, False
        verdicts = dict(staging.verdicts), dict(staging.unrolled)
        reason = None
        try:
            with context.region(Site(self._place), mark, trips=1) as block:
                context.regions[-1].is_batch = True
                yield block
            if context.has_effects and self._count:
                reason = "it has effects, such as printing or random draws"
            elif context.undo_log.has_changes_since(mark):
                reason = "it changes an object from outside"
            elif not all(holds() for holds in trace.invariants[assumed:]):
                reason = "one member changes what the next sees"
        except NeedsConcrete as need:
            if need.depth <= depth:
                raise
            trace.interruption, reason = None, f"{need.cause} (at {need.place})"
        except (MutationError, SizeLimitError, _core.InternalError):
            raise
        except Exception as error:
            context.resume_interruption()
            raise_if_bug(error)
            message = str(error).partition("\n")[0].rstrip(".")
            reason = f"batching it raised {type(error).__name__}: {message}"
        finally:
            context.has_effects = had_effects
            context.undo_log.abandon(mark)
        if reason:
            staging.verdicts, staging.unrolled = verdicts
            raise _Serial(reason)

    def _slice(self, mapped: Mapped) -> Any:
        """What the member gets for a mapped array. Equal views get the same."""
        array, axis = mapped
        if (array.identity, axis) not in self._slots:
            layout = with_one_layout(array).layout
            view = layout.with_axes(layout.axes[:axis] + layout.axes[axis + 1 :])
            private = allocate(view.dims, array.dtype, view.memory_order())
            # NumPy's strides decide between a view and a copy, and the order of a sum.
            pairs = zip(private.layout.axes, view.axes, strict=True)
            layout = private.layout.with_axes([a._replace(stride=b.stride) for a, b in pairs])
            storage = private.storage
            entry = _core.local("member", storage.buffer.dtype, storage.buffer.shape)
            self._trace.activity.flows.append(
                (entry, [x.storage.buffer for x in array.alternatives])
            )
            storage.copy_from(entry)
            private = Array(storage, layout, array.dtype, array.writable)
            storage.protection = array.storage.protection
            self._slots[array.identity, axis] = _Slot(mapped, entry, private)
        private = self._slots[array.identity, axis].private
        if not private.dims:
            return as_type(private, private.dtype.type)
        return private.viewed(lambda view: view)

    def _require_apart(self, slot: _Slot, free: Sequence[Buffer], sharing: Sharing) -> None:
        """A private copy can't stand for memory that is written, and also reached otherwise."""
        array, aliases = slot.mapped.array, self._context.aliases
        for _, other in walk(self._arguments.shared):
            if isinstance(other, Array) and is_fixed(array) and is_fixed(other):
                if overlap(array, other):
                    sharing.refuse("memory that is both mapped and shared")
        own = {plain.storage for plain in array.alternatives}
        linked = aliases.reach(array).union(*(x.possible_aliases for x in own)) - own
        others = [x.mapped.array for x in self._slots.values() if x is not slot]
        pairs = itertools.product(array.alternatives, (x for y in others for x in y.alternatives))
        if (
            array.layout.may_repeat_elements()
            or any(storage.buffer in free for storage in own | linked)
            or any(_may_overlap(a, b) or b.storage in linked for a, b in pairs)
        ):
            raise _Serial("it writes memory that it may also reach in another way")

    def _inline(
        self, function: _core.Function, free: list[Buffer], finals: Sequence[Array]
    ) -> list[Buffer]:
        """Emit `function` for all members, and give its results, whose last axis is theirs."""
        trace, count, slots = self._trace, self._count, self._slots.values()
        if not count:
            return [_core.local("none", b.dtype, (*b.shape, 0)) for b in function.results]
        function, serial = function.batched(count, range(len(slots)), range(len(finals)))
        for what, file, line in serial:
            self._context.staging.serial.setdefault(SourceLine(file, line), what)
        inputs = [_members_last(slot) for slot in slots]
        results = trace.builder.inline(function, inputs + free[len(slots) :])
        trace.activity.flows += zip(results, ([x.storage.buffer] for x in finals), strict=True)
        return results

    # Member by member

    def _in_a_loop(self) -> Any:
        hooks, born = self._context.hooks, self._context.undo_log.born
        first = self._member(0)
        out_axes = first.axes(self._out_axes)
        columns = {path: born([leaf]) for path, leaf in first.leaves.items()}

        def add_member(k: Any) -> None:
            result = self._member(k)
            if result.form != first.form:
                raise ValueError("vmap can't stack the members' results, whose structures differ.")
            for path, column in columns.items():
                hooks.call(hooks.attribute(column, "append"))(result.leaves[path])

        self._trace.callees.call_repeatedly(add_member, lambda k: k + 1, self._count - 1)
        self._trace.at(*self._place)
        stacked = {path: hooks.call(np.array)(column) for path, column in columns.items()}
        return first.holding(
            {path: np.moveaxis(x, 0, out_axes[path]).copy() for path, x in stacked.items()}
        )

    def _member(self, k: Any) -> Result:
        mapped = self._arguments.mapped
        slices = {path: x.member(k) for path, x in mapped.items()}
        with self._watching() as sharing:
            if self._context.is_traced:
                sharing.own = {x.storage for y in mapped.values() for x in y.array.alternatives}
            result = Result(self._context, self._arguments.call(self._f, slices))
        for path, leaf in result.leaves.items():
            if isinstance(
                leaf, Array | np.ndarray
            ):  # It may be a view of what the next one writes.
                result.leaves[path] = leaf.copy()
        return result

    @contextlib.contextmanager
    def _watching(self) -> Iterator[Sharing]:
        watches = self._context.sharing
        watches.append(Sharing(self._trace, self._arguments.shared))
        try:
            yield watches[-1]
        finally:
            watches.pop()


def _may_overlap(a: Array, b: Array) -> bool:
    """As `overlap`, but `u[t]` and `u[t + 1]` don't, since both have the same `t`."""
    if a.storage is b.storage and len(a.layout.origin) == len(b.layout.origin) > 1:
        for d, (i, j) in enumerate(zip(a.layout.origin, b.layout.origin, strict=True)):
            gap = linear(0, (1, i), (-1, j))
            moves = any(axis.steps[d] for axis in a.layout.axes + b.layout.axes)
            is_last = d == len(a.layout.origin) - 1  # where a complex number has two parts
            if isinstance(gap, int) and gap and not moves and not is_last:
                return False
    return overlap(a, b)


def _dense(leaf: Any) -> Array:
    """A number whose type depends on the path takes the widest, as it would in `np.stack`."""
    return copied(leaf if isinstance(leaf, Scalar) else as_static(leaf), order="C")


def _element(wide: Buffer, one: Array, axis: int) -> Element:
    """An element of the buffer that has `one` for each member, with the members along `axis`."""
    indices = list(axes(len(one.dims) + 1))
    member = indices.pop(axis)
    layouts = [one.layout, one.layout.imaginary()] if one.dtype.kind == "c" else [one.layout]
    return from_parts([_core.load(wide, [*view.locate(indices), member]) for view in layouts])


def _members_last(slot: _Slot) -> Buffer:
    (array, axis), entry, private = slot
    wide = _core.local("members", entry.dtype, (*entry.shape, array.shape[axis]))
    targets, values = _element(wide, private, axis), array.element(axes(array.ndim))
    for target, value in zip(parts(targets), parts(values), strict=True):
        array.owner.assign(array.shape, target, value)
    return wide
