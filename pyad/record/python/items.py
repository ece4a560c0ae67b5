"""Subscripts and iteration."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import appends, dynamic_index
from pyad.record.control_flow.iterables import TracedRange, Walk
from pyad.record.effects import effect_calls
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import Exposure
from pyad.record.python.attributes import array_in, array_of_table, special
from pyad.record.state.undo_log import NEW_KEY, Slot
from pyad.record.state.wrapping import Refused
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.tracing import PARAMETER, Array, Scalar, concrete
from pyad.tracing.elements import real
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import Follower

_PLAIN_INDICES = {int, Scalar, Array, type(None), type(...)}
_ARRAYS = (Traced, np.ndarray)
_LONG = 1000  # items


def key(follower: Follower, value: Any) -> Any:
    """`value` as the key of a dict or the member of a set."""
    if type(value) in trace_rules.ATOMS:
        return value
    if type(value) is Scalar:
        follower.locate()
        return concrete(value, "a value is used as a key")
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [key(follower, member) for member in value])
    if type(value) is Text:
        return str(value)
    if trace_rules.is_record(value) and type(value).__hash__ is not object.__hash__:
        Exposure(follower).expose(value)
    follower.outside.pin(value)
    return value


def get(follower: Follower, container: Any, index: Any) -> Any:
    """`container[index]`."""
    kind = type(container)
    if issubclass(kind, _ARRAYS):
        follower.locate()
        if kind is np.ndarray:
            follower.inputs.met_unhooked(container)
        return container[index if type(index) in _PLAIN_INDICES else _array_index(follower, index)]
    if kind is dict:
        name = key(follower, index)
        found = follower.outside.read(Slot(Target.DICT_ITEM, container, name))
        if found is ABSENT:
            raise KeyError(name)
        return found
    is_traced_index = type(index) is Scalar and index.dtype.kind in "iu"
    if kind is list:
        if is_traced_index or type(index) is int:
            if (found := appends.item(follower, container, index)) is not ABSENT:
                return found
        appends.open_list(follower, container)
    if kind in (tuple, list) and is_traced_index:
        follower.locate()
        if (found := dynamic_index.select(follower, container, index)) is not None:
            return found
    if kind in (tuple, list, str, range):
        found = container[_position(follower, index, kind)]
        return follower.changes.born(found) if type(index) is slice else found
    if kind is Text or kind is TracedRange:
        return get(follower, str(container) if kind is Text else container.real(), index)
    if method := special(follower, container, "__getitem__"):
        return method(index)
    if isinstance(container, dict):
        follower.outside.open(container)
        index = key(follower, index)
        if not dict.__contains__(container, index):
            follower.before_reshaping(container, NEW_KEY)
            if missing := special(follower, container, "__missing__"):
                return missing(index)
            if factory := getattr(container, "default_factory", None):
                dict.__setitem__(container, index, follower.hooks.call(factory)())
        found = container[index]
        return follower.borrowed.take(container, found) if type(found) is np.ndarray else found
    if isinstance(container, type) or kind is Refused or not hasattr(kind, "__getitem__"):
        return container[index]
    return follower.hooks.call(container.__getitem__)(index)


def put_in_dict(follower: Follower, container: Any, index: Any, value: Any) -> None:
    """`dict.__setitem__(container, index, value)`."""
    slot = Slot(Target.DICT_ITEM, container, key(follower, index))
    if type(container) is not dict:
        follower.outside.open(container)
    follower.store(slot, value)


def put(follower: Follower, container: Any, index: Any, value: Any) -> None:
    """`container[index] = value`, or `del` if `value` is ABSENT."""
    name, args = ("__delitem__", ()) if value is ABSENT else ("__setitem__", (value,))
    if issubclass(type(container), _ARRAYS) and value is not ABSENT:
        if type(container) is np.ndarray:
            follower.inputs.met_unhooked(container, is_write=True)
        if not isinstance(value, Traced):
            Exposure(follower).expose(value := array_in(follower, array_of_table(follower, value)))
        follower.locate()
        index = index if type(index) in _PLAIN_INDICES else _array_index(follower, index)
        container[index] = value.real() if type(value) is TracedRange else value
    elif method := special(follower, container, name):
        method(index, *args)
    elif isinstance(container, dict) and value is not ABSENT:
        put_in_dict(follower, container, index, value)
    elif type(container) is list and value is not ABSENT and type(index) is not slice:
        appends.open_list(follower, container)
        position = range(len(container))[_position(follower, index, list)]
        follower.store(Slot(Target.ITEM, container, position), value)
    elif hasattr(type(container), name):
        follower.hooks.perform(getattr(container, name))(index, *args)
    else:
        (operator.delitem if value is ABSENT else operator.setitem)(container, index, *args)


def iterate(follower: Follower, iterable: Any) -> Iterable[Any]:
    """Something that Python's own `for` can run over in place of `iterable`."""
    kind = type(iterable)
    if kind is tuple or kind is str:
        return iterable
    follower.locate()
    if kind is range or kind is TracedRange or isinstance(iterable, Traced):
        return _counted(follower, iterable)
    if method := special(follower, iterable, "__iter__"):
        iterator = method()
        advance = special(follower, iterator, "__next__")
        return advancing(follower, advance) if advance else iterate(follower, iterator)
    if isinstance(iterable, list):
        return follower.changes.born(_listed(follower, iterable))
    if isinstance(iterable, trace_rules.CONTAINERS):
        follower.outside.open(iterable)
    elif kind is Text:
        return str(iterable)
    elif isinstance(iterable, Iterator):
        if iterable in follower.outside:
            return follower.changes.born(_drawn(follower, iterable))
        follower.deny("it takes items from an iterator that was made before it", iterable)
        if kind is Walk or kind.__module__ == "itertools":  # It may never end.
            return _counted(follower, iterable)
    elif not hasattr(kind, "__iter__") and (method := special(follower, iterable, "__getitem__")):
        return follower.changes.born(_indexed(method))
    elif iterable in follower.outside and not isinstance(iterable, type):
        return iterate(follower, effect_calls.run_now(follower, iter, (iterable,), {}))
    return iterable


def unpack(follower: Follower, value: Any, shape: tuple[Any, ...]) -> Any:
    """Something that Python can unpack into targets nested as `shape` says."""
    items = iterate(follower, value)
    if tuple not in map(type, shape):
        return items
    found = list(items if "*" in shape else itertools.islice(items, len(shape) + 1))
    star = shape.index("*") if "*" in shape else len(shape)
    for k, inner in enumerate(shape):
        position = k if k < star else k - len(shape)
        if type(inner) is tuple and -len(found) <= position < len(found):
            found[position] = unpack(follower, found[position], inner)
    return found


def _position(follower: Follower, index: Any, kind: type) -> Any:
    if type(index) is int:
        return index
    follower.locate()
    if type(index) is Scalar and index.dtype.kind in "biu":
        return concrete(index, f"it indexes a {kind.__name__}, not an array")
    return (special(follower, index, "__index__") or (lambda: index))()


def _array_index(follower: Follower, index: Any) -> Any:
    if type(index) is tuple:
        return tuple([i if type(i) in _PLAIN_INDICES else _array_index(follower, i) for i in index])
    if type(index) is slice:
        if Scalar not in (type(index.start), type(index.stop)):
            return index
        return slice(_bound(follower, index.start), _bound(follower, index.stop), index.step)
    if type(index) is TracedRange:
        return index.real()
    Exposure(follower).expose(index)
    return _position(follower, index, np.ndarray)


def _bound(follower: Follower, bound: Any) -> Any:
    """A slice that ends at an int argument is a fixed shape, until that argument changes."""
    if type(bound) is Scalar and bound.depth == PARAMETER and bound.dtype.kind in "iu":
        if follower.inputs.steady_integers(real(bound.expr)):
            return concrete(bound, "the bound of a slice")
    return bound


def _counted(follower: Follower, iterable: Any) -> Iterable[Any]:
    """`iterable`, whose trips count against the budget: all at once if they are few."""
    if not isinstance(iterable, Iterator):
        try:
            count = len(iterable)
        except TypeError:  # Iterating over it raises the proper error.
            return iterable
        except OverflowError:
            count = _LONG + 1
        if count <= _LONG:
            follower.budget.trips(count)
            return iterable

    def items() -> Iterator[Any]:
        for item in iterable:
            follower.budget.trips()
            yield item

    return follower.changes.born(items())


def _listed(follower: Follower, owner: list[Any]) -> Iterator[Any]:
    for k in itertools.count():
        appends.open_list(follower, owner)  # The loop's body may have appended to it.
        if k >= list.__len__(owner):
            return
        yield list.__getitem__(owner, k)


def advancing(follower: Follower, advance: Callable[[], Any]) -> Iterator[Any]:
    """An iterator over what the user's `__next__` gives."""

    def items() -> Iterator[Any]:
        try:
            while True:
                with follower.hooks.trying():
                    item = advance()
                yield item
        except StopIteration:
            return

    return follower.changes.born(items())


def _drawn(follower: Follower, iterator: Any) -> Iterator[Any]:
    try:
        while True:
            yield effect_calls.run_now(follower, next, (iterator,), {})
    except StopIteration:
        return


def _indexed(method: Any) -> Iterator[Any]:
    try:
        yield from map(method, itertools.count())
    except IndexError:
        return
