"""Follows subscripts and iteration, for arrays, containers and the user's own classes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from types import GeneratorType
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.object_arrays import is_object_array, object_array
from pyad.record.control_flow import appends, dynamic_index, lookups
from pyad.record.control_flow.iterables import StagedIterator, TracedRange
from pyad.record.effects import effect_calls
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.python.attributes import array_in, array_of_table, special
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.support.pytree import is_struct_sequence
from pyad.tracing import PARAMETER, Array, Cause, Scalar, concrete, tracers_in
from pyad.tracing.elements import real
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import SubclassArray, as_element

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_PLAIN_INDICES = {int, Scalar, Array, type(None), type(...)}
_ARRAYS = (Traced, np.ndarray)
_LONG = 1000  # items


def key(context: RecordingContext, value: object) -> Any:
    """`value` as the key of a dict or the member of a set."""
    if type(value) in trace_rules.ATOMS:
        return value
    if type(value) is Scalar:
        context.locate()
        return concrete(value, "a value is used as a key")
    if isinstance(value, tuple) and not is_struct_sequence(value):
        return tuple.__new__(type(value), [key(context, member) for member in value])
    if type(value) is Text:
        return str(value)
    if trace_rules.is_record(value) and type(value).__hash__ is not object.__hash__:
        Escape(context).expose(value)
    context.external.pin(value)
    return value


def get(context: RecordingContext, container: Any, index: Any) -> Any:
    """`container[index]`."""
    kind = type(container)
    if issubclass(kind, _ARRAYS) and kind is not SubclassArray:
        context.locate()
        if kind is np.ndarray:
            context.inputs.met_unhooked(container)
        return container[index if type(index) in _PLAIN_INDICES else _array_index(context, index)]
    if kind is dict:
        if lookups.varies(context, index):
            if (found := lookups.value_at(context, container, index)) is not None:
                return found
        name = key(context, index)
        found = context.external.read(Slot(Target.DICT_ITEM, container, name))
        if found is ABSENT:
            raise KeyError(name)
        return found
    is_traced_index = type(index) is Scalar and index.dtype.kind in "iu"
    if kind is list:
        if is_traced_index or type(index) is int:
            if (found := appends.item(context, container, index)) is not ABSENT:
                return context.hooks.use(found)
        appends.open_list(context, container)
    if kind in (tuple, list) and is_traced_index:
        context.locate()
        if (found := dynamic_index.select(context, container, index)) is not None:
            return found
    if kind in (tuple, list, str, range):
        found = container[_position(context, index, kind)]
        return context.undo_log.born(found) if type(index) is slice else found
    if kind is Text or kind is TracedRange:
        return get(context, str(container) if kind is Text else container.real(), index)
    if method := special(context, container, "__getitem__"):
        return method(index)
    if isinstance(container, dict):
        context.external.open(container)
        index = key(context, index)
        if not dict.__contains__(container, index):
            context.before_reshaping(container, Cause.NEW_KEY)
            if missing := special(context, container, "__missing__"):
                return missing(index)
            if factory := getattr(container, "default_factory", None):
                dict.__setitem__(container, index, context.hooks.call(factory)())
        found = container[index]
        return (
            context.shared_memory.attribute(container, found)
            if type(found) is np.ndarray
            else found
        )
    if isinstance(container, type) or kind is Refused or not hasattr(kind, "__getitem__"):
        return container[index]
    return context.hooks.call(container.__getitem__)(index)


def put_in_dict(context: RecordingContext, container: Any, index: object, value: object) -> None:
    """`dict.__setitem__(container, index, value)`."""
    slot = Slot(Target.DICT_ITEM, container, key(context, index))
    if type(container) is not dict:
        context.external.open(container)
    context.store(slot, value)


def put(context: RecordingContext, container: Any, index: Any, value: object) -> None:
    """`container[index] = value`, or `del` if `value` is ABSENT."""
    name, args = ("__delitem__", ()) if value is ABSENT else ("__setitem__", (value,))
    is_array = issubclass(type(container), _ARRAYS) and type(container) is not SubclassArray
    if is_array and value is not ABSENT:
        if type(container) is np.ndarray:
            context.inputs.met_unhooked(container, is_write=True)
        if type(value) is SubclassArray and not is_object_array(container):
            value = as_element(value)
        elif not isinstance(value, Traced):
            Escape(context).expose(value := array_in(context, array_of_table(context, value)))
        context.locate()
        index = index if type(index) in _PLAIN_INDICES else _array_index(context, index)
        if is_object_array(container) and any(True for _ in tracers_in(value)):
            if np.ndim(np.broadcast_to(0, container.shape)[index]):  # not a single element
                value = object_array(value)
        container[index] = value.real() if type(value) is TracedRange else value
    elif method := special(context, container, name):
        method(index, *args)
    elif isinstance(container, dict) and value is not ABSENT:
        put_in_dict(context, container, index, value)
    elif type(container) is list and value is not ABSENT and type(index) is not slice:
        appends.open_list(context, container)
        position = range(len(container))[_position(context, index, list)]
        context.store(Slot(Target.ITEM, container, position), value)
    elif hasattr(type(container), name):
        context.hooks.perform(getattr(container, name))(index, *args)
    else:
        (operator.delitem if value is ABSENT else operator.setitem)(container, index, *args)


def iterate(context: RecordingContext, iterable: Any) -> Iterable[Any]:
    """Something that Python's own `for` can run over in place of `iterable`."""
    kind = type(iterable)
    if kind is tuple or kind is str:
        return iterable
    context.locate()
    if kind is range or kind is TracedRange or isinstance(iterable, Traced):
        return _counted(context, iterable)
    if method := special(context, iterable, "__iter__"):
        iterator = method()
        advance = special(context, iterator, "__next__")
        return advancing(context, advance) if advance else iterate(context, iterator)
    if isinstance(iterable, list):
        return context.undo_log.born(_listed(context, iterable))
    if isinstance(iterable, trace_rules.CONTAINERS):
        context.external.open(iterable)
    elif kind is Text:
        return str(iterable)
    elif isinstance(iterable, Iterator):
        if iterable in context.external:
            return context.undo_log.born(_drawn(context, iterable))
        if kind is GeneratorType and (consumer := context.staging.consumers.get(iterable)):  # type: ignore[call-overload]
            consumer.refuse("its body also takes items from its generator")
        context.abort_staging("it takes items from an iterator that was made before it", iterable)
        if kind is StagedIterator or kind.__module__ == "itertools":  # It may never end.
            return _counted(context, iterable)
    elif not hasattr(kind, "__iter__") and (method := special(context, iterable, "__getitem__")):
        return context.undo_log.born(indexed(context, method))
    elif iterable in context.external and not isinstance(iterable, type):
        return iterate(context, effect_calls.run_now(context, iter, (iterable,), {}))
    return iterable


def unpack(context: RecordingContext, value: object, shape: tuple[Any, ...]) -> Any:
    """Something that Python can unpack into targets nested as `shape` says."""
    items = iterate(context, value)
    if tuple not in map(type, shape):
        return items
    found = list(items if "*" in shape else itertools.islice(items, len(shape) + 1))
    star = shape.index("*") if "*" in shape else len(shape)
    for k, inner in enumerate(shape):
        position = k if k < star else k - len(shape)
        if type(inner) is tuple and -len(found) <= position < len(found):
            found[position] = unpack(context, found[position], inner)
    return found


def _position(context: RecordingContext, index: object, kind: type) -> Any:
    if type(index) is int:
        return index
    context.locate()
    if type(index) is Scalar and index.dtype.kind in "biu":
        return concrete(index, f"it indexes a {kind.__name__}, not an array")
    return (special(context, index, "__index__") or (lambda: index))()


def _array_index(context: RecordingContext, index: object) -> Any:
    if type(index) is tuple:
        return tuple([i if type(i) in _PLAIN_INDICES else _array_index(context, i) for i in index])
    if type(index) is slice:
        if Scalar not in (type(index.start), type(index.stop)):
            return index
        return slice(_bound(context, index.start), _bound(context, index.stop), index.step)
    if type(index) is SubclassArray:
        return index.plain
    if type(index) is TracedRange:
        return index.real()
    Escape(context).expose(index)
    return _position(context, index, np.ndarray)


def _bound(context: RecordingContext, bound: object) -> Any:
    """A slice that ends at an int argument is a fixed shape, until that argument changes."""
    if type(bound) is Scalar and bound.depth == PARAMETER and bound.dtype.kind in "iu":
        if context.inputs.steady_integers(real(bound.expr)):
            return concrete(bound, "the bound of a slice")
    return bound


def _counted(context: RecordingContext, iterable: Any) -> Iterable[Any]:
    """`iterable`, whose trips count against the budget: all at once if they are few."""
    if not isinstance(iterable, Iterator):
        try:
            count = len(iterable)
        except TypeError:  # Iterating over it raises the proper error.
            return iterable
        except OverflowError:
            count = _LONG + 1
        if count <= _LONG:
            context.budget.trips(count)
            return iterable

    def items() -> Iterator[Any]:
        for item in iterable:
            context.budget.trips()
            yield item

    return context.undo_log.born(items())


def _listed(context: RecordingContext, owner: list[Any]) -> Iterator[Any]:
    for k in itertools.count():
        appends.open_list(context, owner)  # The loop's body may have appended to it.
        if k >= list.__len__(owner):
            return
        yield list.__getitem__(owner, k)


def advancing(context: RecordingContext, advance: Callable[[], Any]) -> Iterator[Any]:
    """An iterator over what the user's `__next__` gives."""

    def items() -> Iterator[Any]:
        try:
            while True:
                with context.hooks.trying():
                    item = advance()
                yield item
        except StopIteration:
            return

    return context.undo_log.born(items())


def _drawn(context: RecordingContext, iterator: Iterator[object]) -> Iterator[Any]:
    try:
        while True:
            yield effect_calls.run_now(context, next, (iterator,), {})
    except StopIteration:
        return


def indexed(context: RecordingContext, method: Callable[[int], object]) -> Iterator[Any]:
    """An iterator over what a `__getitem__` gives."""
    try:
        for k in itertools.count():
            with context.hooks.trying():
                item = method(k)
            yield item
    except IndexError:
        return
