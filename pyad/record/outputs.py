"""The end of a recording: the results, the stores and the template of the return value."""

from __future__ import annotations

import types
from functools import partial
from typing import Any

import numpy as np

from pyad.record.control_flow import appends
from pyad.record.control_flow.aliases import is_fixed
from pyad.record.control_flow.array_identity import Shared
from pyad.record.effects.live_lists import LiveList
from pyad.record.foreign.describe import Deferred, Describer
from pyad.record.foreign.read_set import conclude
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.python.mixed_numbers import with_real_types
from pyad.record.state.context import RecordingContext
from pyad.record.state.external import Change
from pyad.record.state.inputs import is_written
from pyad.recording.journal import current_journal
from pyad.recording.reconstruct import (
    Computed,
    Fetched,
    Known,
    Store,
    Target,
    Template,
    Undelivered,
)
from pyad.recording.recording import Leaf, Recording, Unrolled
from pyad.support import plugins
from pyad.support.pytree import is_float, walk
from pyad.tracing import Array, Choice, Scalar, Storage, export
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.elements import Index
from pyad.tracing.subclass_arrays import SubclassArray, as_plain
from pyad.tracing.views import dense_view


class _Final(Describer):
    """Templates for what outlives the call. Stored arrays that share memory go on sharing it."""

    outlives_the_call = True

    def __init__(self, context: RecordingContext) -> None:
        super().__init__(context, self._export)
        self.keeps_views = False
        self._results: dict[Any, tuple[Any, int]] = {}
        self._wholes: dict[Storage, Template] = {}

    def _export(self, value: object) -> int:
        key = value.identity if isinstance(value, Array) else id(value)
        if key not in self._results:
            self._results[key] = value, export(value, "result")
        return self._results[key][1]

    def array(self, value: Array) -> Template:
        origins, contents = self.context.identities, self._array(value)
        if not (self.keeps_views and origins.is_in_question(value)):
            return contents
        if any(plain.storage in self.context.inputs.members for plain in value.alternatives):
            return contents
        origin, start = map(self._integer, origins.of(value))
        slices = {
            k: self._view(like, start)
            for k, like in origins.slices.items()
            if (like.dims, like.dtype) == (value.dims, value.dtype)
        }
        return Shared(origin, start, contents, origins.callers_arrays(), slices)

    def instance_of_subclass(self, value: SubclassArray) -> Template:
        if value not in self.context.external or value.pytype is type(np.ma.masked):
            return super().instance_of_subclass(value)
        if type(self.template(value.plain)) is Fetched:
            return self.external(value)
        source = self.context.external.source_by_id[id(value)]
        return Undelivered(source, super().instance_of_subclass(value))

    def _integer(self, index: Index) -> Template:
        if isinstance(index, int):
            return Known(index)
        return self.template(Scalar.fixed(self.context.trace, index, int))

    def _array(self, value: Array) -> Template:
        inputs = self.context.inputs
        for plain in value.alternatives:
            for member in inputs.members.get(plain.storage, ()):
                self.context.result_guards.needs_own(member.source)
        if isinstance(value, Choice):
            if any(plain.storage in inputs.members for plain in value.alternatives):
                options = [self.template(option) for option in value.options]
                return Computed(lambda k, *each: each[k], [self.template(value.selector), *options])
        elif imported := inputs.imported(value):
            if imported.is_output or (self.keeps_views and not is_written(imported)):
                return Fetched(imported.source)
            return Undelivered(imported.source, super().array(value))
        elif self.keeps_views and (is_fixed(value) or value.storage in inputs.members):
            if 0 not in (value := fixed_shape(value)).dims:
                (start,), _ = value.layout.flat(value.storage.buffer.shape)
                return self._view(value, self._integer(start))
        return super().array(value)

    def external(self, value: object) -> Template:
        self.context.result_guards.needs_own(self.context.external.source_of(value))
        return super().external(value)

    def deferred(self, value: Deferred) -> Template:
        if type(value) is LiveList and value.source is not None:
            self.context.result_guards.needs_own(value.source)
            return value.template()
        raise self.context.refusal(
            "pyad can't follow a random generator or a progress bar out of the function.",
            "Make it outside the function, and pass it in.",
        )

    def opaque(self, value: object) -> Template:
        self.context.mark_uncacheable(f"it leaves behind a new {type(value).__name__}")
        return Known(value)

    def _view(self, value: Array, start: Template) -> Template:
        """A part of an array, as a view of what the whole becomes. `start` is in its buffer."""
        storage = value.storage
        shape, unit = storage.buffer.shape, np.dtype(storage.buffer.dtype)
        _, axes = value.layout.flat(shape)
        if members := self.context.inputs.members.get(storage):
            whole, base = members[0].tracer, self.template(members[0].tracer)
            strides = [axis.stride for axis in axes]
        else:
            layout = dense_view(shape, range(len(shape)), unit.itemsize, pairs=False)
            whole = Array(storage, layout, unit)
            base = self._wholes.setdefault(storage, super().array(whole))
            strides = [axis.steps[0] * unit.itemsize for axis in axes]
            if whole.identity == value.identity:
                return base
        sizes = [
            next((a.stride // a.steps[d] for a in whole.layout.axes if a.steps[d]), unit.itemsize)
            for d in range(len(shape))
        ]
        offset = Computed(
            partial(_offset, shape, sizes, whole.layout.flat(shape).origin[0]), [start]
        )
        whole_strides = tuple(axis.stride for axis in whole.layout.axes)
        make = partial(_view_of, whole_strides, value.dims, value.dtype, strides)
        return Computed(make, [offset, base])


def _offset(shape: Any, sizes: list[int], first: Any, start: int) -> int:
    """The bytes from one element of a buffer to another, whose dimensions have these `sizes`."""
    places = np.unravel_index([start, first], shape or (1,))
    return sum(int(a - b) * size for (a, b), size in zip(places, sizes, strict=False))


def _view_of(
    expected: tuple[int, ...],
    shape: object,
    dtype: Any,
    strides: Any,
    offset: int,
    base: np.ndarray,
) -> np.ndarray:
    """A view that starts `offset` bytes from the first element of an array with those strides."""
    if any(n > 1 and a != b for n, a, b in zip(base.shape, base.strides, expected, strict=True)):
        # A dense copy stands for the array, so it is first laid out as the array is.
        reach = sum(abs(stride) * n for stride, n in zip(expected, base.shape, strict=True))
        spread = np.ndarray(base.shape, base.dtype, np.zeros(2 * reach, np.uint8), reach, expected)
        spread[...] = base
        base = spread
    address, is_read_only = base.__array_interface__["data"]
    interface = {
        "version": 3,
        "typestr": dtype.str,
        "shape": shape,
        "strides": tuple(strides),
        "data": (address + offset, is_read_only),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, base=base))


def finish(
    context: RecordingContext,
    args: list[Any],
    returned: object,
    wrt: list[int],
    under_outputs: set[int],
) -> Recording:
    """The recording, once `f` has returned. `under_outputs` has the ids of output containers."""
    trace, inputs, describer = context.trace, context.inputs, _Final(context)
    for buffer in list(context.staging.append_buffers.values()):
        if buffer.owner in context.external:
            appends.settle(context, buffer.owner)
    returned = with_real_types(returned, within=(tuple,))  # A list may be an external one.
    for hook in plugins.OUTPUT_HOOKS:
        returned = hook(context, returned, wrt)
    values = {k: returned if k == "return" else args[k] for k in context.request.outputs}
    Escape(context).expose(tuple(values.values()))

    template = describer.template(returned)
    outputs: dict[Leaf, int] = {}
    taken: set[int] = set()
    for position, value in values.items():
        for path, member in walk(value):
            leaf = as_plain(member)
            if leaf.dtype.kind in "fc" if isinstance(leaf, Array | Scalar) else is_float(leaf):
                result = describer.export(leaf)
                outputs[position, path] = export(leaf, "result") if result in taken else result
                taken.add(result)

    describer.keeps_views = True
    stores = _stores(context, describer, under_outputs)
    for imported in list(inputs.arrays.values()):
        if is_written(imported) or imported.tracer.storage in context.aliases.stale:
            imported.result = describer.export(imported.tracer)
    context.error_state.finish()
    context.resume_interruption()
    inputs.fix_demanded_integers()
    context.result_guards.settle(store.source for store in stores)
    if context.read_set.is_watched:
        context.read_set.close()
        trace.call("effects", _conclude, [], [], effect=True, observer=True)

    return Recording(
        function=trace.builder.finish(),
        sources=context.external.sources,
        scalars=list(inputs.scalars.values()),
        arrays=inputs.describe(),
        wrt=wrt,
        outputs=outputs,
        stores=stores,
        returned=template,
        checks=trace.checks,
        unrolled=[
            Unrolled(place, reason, context.staging.unrolled_trips.get(place))
            for place, reason in context.staging.unrolled.items()
        ],
        serial=context.staging.serial,
        unstaged_trips=context.staging.unstaged_trips,
        has_effects=context.has_effects,
        uses_results=context.uses_results,
        communicates=context.mpi_calls > 0,
        uncacheable=context.uncacheable,
        call_paths=context.call_paths,
    )


def _conclude(*_: object) -> None:
    conclude(current_journal())


def _stores(context: RecordingContext, describer: _Final, under_outputs: set[int]) -> list[Store]:
    external = context.external
    changes = [*external.changes()]
    changes += [
        Change(owner, Target.END, None, items) for owner, items in external.appended.values()
    ]
    owners = list({id(change[0]): change[0] for change in changes}.values())
    if any(id(owner) in external.twins for owner in owners):
        raise context.refusal(
            "The function changes an object that it is passed twice, once under `wrt`.",
            "Pass a copy for one of the two arguments.",
        )
    stores = [
        Store(
            external.source_by_id[id(owner)],
            target,
            key,
            describer.template(value),
            id(owner) in under_outputs,
        )
        for owner, target, key, value in changes
    ]
    external.keep_apart(owners)
    return stores
