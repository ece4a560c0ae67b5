"""What the user's code can come to, found without running it or guarding anything."""

import functools
import gc
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import Any

from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.support import trace_rules
from pyad.support.ownership import is_users_class, is_users_code, is_users_module
from pyad.support.pytree import members


class Reach:
    """All that `roots` hold, and all that their code names in a module, a class or an object.

    With `whole_objects`, every attribute of an object counts, as a library may read any of them.
    The search looks at the first `most_items` of a container, and ends at `most_things`.
    """

    def __init__(
        self,
        *roots: Any,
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
