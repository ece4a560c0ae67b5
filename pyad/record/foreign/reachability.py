"""Refuse to run untraced code that can reach traced data.

It would read the values from before the call, and drop their derivatives. What code can reach is
found without running it or guarding anything: by `Reach` for the user's code, and by `parts_of`
for a library's object.
"""

from __future__ import annotations

import functools
import gc
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.state.external import Change
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.support import trace_rules
from pyad.support.ownership import is_users_class, is_users_code, is_users_module
from pyad.support.pytree import members
from pyad.tracing import Tracer
from pyad.tracing.subclass_arrays import SubclassArray

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_DEEPEST, _WIDEST = 8, 5000
_SHARED_BY_ALL = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


def require_unchanged(
    context: RecordingContext, roots: Iterable[object], cause: str, way_out: str
) -> None:
    """Refuse, if that could show in what `roots` hold or name, now or on a later trip of a loop."""
    reach = Reach(*roots, whole_objects=True)
    if _sees_changes(context, reach):
        raise context.refusal(cause, way_out)
    context.trace.assume_invariant(lambda: not _sees_changes(context, reach))


def require_current(context: RecordingContext, owner: object) -> None:
    """A library is about to compute with one of its own objects, which is external."""
    if context.is_traced:
        require_unchanged(
            context,
            [owner],
            f"pyad can't follow a {type(owner).__name__} that holds data which is differentiated "
            "or overwritten.",
            "Make it inside the function, or compute with that data itself.",
        )


def _sees_changes(context: RecordingContext, reach: Reach) -> bool:
    """Whether anything within reach is differentiated, or is no longer as the call found it."""
    inputs, external = context.inputs, context.external
    watched = [
        array.real
        for array in inputs.arrays.values()
        if array.tracer.storage.written or array.source in inputs.params
    ]
    for thing in reach.things.values():
        if isinstance(thing, np.ndarray):
            if any(np.shares_memory(thing, array) for array in watched):
                return True
        elif isinstance(thing, Tracer | SubclassArray) or id(thing) in external.differentiated:
            return True
    if not reach.things.keys().isdisjoint([*external.appended, *context.staging.append_buffers]):
        return True
    return any(_is_within(reach, change) for change in external.changes())


def _is_within(reach: Reach, change: Change) -> bool:
    owner, target, key, _ = change
    if target is Target.CELL:
        functions = (f for f in reach.things.values() if type(f) is types.FunctionType)
        cells = (cell for function in functions for cell in function.__closure__ or ())
        return any(cell is owner.__closure__[key] for cell in cells)
    if id(owner) in reach.namespaces:
        return key is None or key in reach.names
    return id(owner) in reach.things


class Reach:
    """A reachable set: all that `roots` hold, or that their code names in any namespace.

    With `whole_objects`, every attribute of an object counts, as a library may read any of them.
    The search looks at the first `most_items` of a container, and ends at `most_things`.
    """

    def __init__(
        self,
        *roots: object,
        whole_objects: bool = False,
        most_items: int | None = None,
        most_things: float = float("inf"),
    ) -> None:
        self.things: dict[int, Any] = {}
        """By id."""
        self.names: set[str] = set()
        """The globals, attributes and strings in the code among them."""
        self.namespaces: dict[int, Mapping[str, Any]] = {}
        """Where those names are looked up, by the id of the dict, class or object that has them."""
        self._whole_objects, self._most_items = whole_objects, most_items
        pending = list(roots)
        while pending and len(self.things) < most_things:
            thing = pending.pop()
            if id(thing) not in self.things:
                self.things[id(thing)] = thing
                pending += self._parts(thing)
            if not pending:
                pending = [named for named in self._named() if id(named) not in self.things]

    def _named(self) -> Iterator[Any]:
        for namespace in self.namespaces.values():
            yield from (namespace[name] for name in self.names & namespace.keys())

    def _parts(self, thing: Any) -> list[Any]:
        kind = type(thing)
        if kind is types.FunctionType:
            if is_users_code(thing.__code__, thing.__globals__):
                self.names |= _names_in(thing.__code__)
                self.namespaces[id(thing.__globals__)] = thing.__globals__
            cells = [Slot(Target.CELL, cell).get() for cell in thing.__closure__ or ()]
            return [*cells, thing.__defaults__, thing.__kwdefaults__]
        if kind is types.MethodType:
            return [thing.__func__, thing.__self__]
        if issubclass(kind, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if kind is property:
            return [thing.fget]
        if kind is staticmethod or kind is classmethod:
            return [thing.__func__]
        if issubclass(kind, types.ModuleType):
            if is_users_module(thing):
                self.namespaces[id(vars(thing))] = vars(thing)
            return []
        if issubclass(kind, type):
            return self._of_class(thing)
        if issubclass(kind, trace_rules.CONTAINERS + (tuple,)):
            items = dict.values(thing) if issubclass(kind, dict) else thing
            return [kind, *itertools.islice(items, self._most_items)]
        if self._whole_objects and trace_rules.is_science_object(thing):
            return gc.get_referents(thing)
        if (inside := members(thing)) is None:
            return []
        attributes = {step.key: member for step, member in inside}
        self.namespaces[id(thing)] = attributes
        if hasattr(thing, "__dict__"):
            self.namespaces[id(vars(thing))] = attributes
        return [kind, *(attributes.values() if self._whole_objects else ())]

    def _of_class(self, kind: type) -> list[Any]:
        """Its special methods, which run without being named."""
        bases = [base for base in kind.__mro__ if is_users_class(base)]
        self.namespaces.update({id(base): vars(base) for base in bases})
        return [
            member
            for base in bases
            for name, member in vars(base).items()
            if name.endswith("__") and type(member) is types.FunctionType
        ]


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> frozenset[str]:
    strings = (constant for constant in code.co_consts if type(constant) is str)
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType))
    return frozenset(code.co_names).union(strings, *inner)


def parts_of(owner: object) -> Iterator[object]:
    """A library's object and what it holds, short of classes, functions and deep levels."""
    level = [owner]
    seen: set[int] = set()
    for _ in range(_DEEPEST):
        fresh = {id(x): x for x in level if id(x) not in seen}
        seen.update(fresh)
        yield from fresh.values()
        level = [part for x in fresh.values() for part in _referents(x)][:_WIDEST]


def arrays_in(owner: object) -> list[np.ndarray]:
    """The arrays among its parts."""
    return [part for part in parts_of(owner) if isinstance(part, np.ndarray)]


def _referents(thing: object) -> list[object]:
    if type(thing) is np.ndarray and thing.dtype == object:
        return list(thing.flat[:_WIDEST])
    return [] if isinstance(thing, _SHARED_BY_ALL) else gc.get_referents(thing)
