"""Turn values that hold tracers into templates, from which each call reconstructs real ones."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.object_arrays import filled_with, is_object_array
from pyad.polyfills import Result
from pyad.record.control_flow import appends
from pyad.record.control_flow.iterables import TracedRange
from pyad.record.foreign.text import Lazy
from pyad.record.state.stand_ins import StandIn
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.record.syntax import ORIGINS
from pyad.recording.reconstruct import (
    Computed,
    Contents,
    Fetched,
    Filled,
    Known,
    Number,
    Target,
    Template,
    put,
)
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.support.ownership import builtin_base
from pyad.support.pytree import is_struct_sequence, stored_attributes
from pyad.tracing import Array, Scalar, Tracer
from pyad.tracing.registry import METHODS, Traced
from pyad.tracing.subclass_arrays import SubclassArray, instance_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class Deferred:
    """A placeholder for an object that exists only when the program runs."""

    def template(self) -> Template:
        """How an effect gets the real thing."""
        raise NotImplementedError


class Describer:
    """A builder of templates, with a method to override for each kind of value.

    `export` saves a tracer's present value, and gives the number under which it is found.
    """

    outlives_the_call = False
    """Whether the values are what `f` returns and stores."""

    def __init__(self, context: RecordingContext, export: Callable[[Array | Scalar], int]) -> None:
        self.context = context
        self.export = export
        self._made: dict[int, tuple[Any, Template]] = {}

    def template(self, value: object) -> Template:
        """The template of `value`. One object gets one template."""
        if type(value) in trace_rules.ATOMS or value is ABSENT:
            return Known(value)
        if id(value) not in self._made:
            self._made[id(value)] = value, self._new(self.context.hooks.use(value))
        return self._made[id(value)][1]

    def copied(self, *, containers: bool = True) -> list[tuple[Any, Template]]:
        """The values so far that are made anew, and whose identity can matter."""
        return [
            (value, template)
            for value, template in self._made.values()
            if isinstance(template, Filled) or isinstance(value, Array | types.FunctionType)
            if not isinstance(template, Known | Fetched)
            if containers or not isinstance(value, trace_rules.CONTAINERS)
        ]

    def array(self, value: Array) -> Template:
        """The template of a traced array."""
        contents = Contents(self.export(value))
        if value.dtype.kind != "c":
            return contents
        return Computed(functools.partial(_complex, value.dtype), [contents])

    def instance_of_subclass(self, value: SubclassArray) -> Template:
        """The template of an array of a subclass, by its contents and attributes."""
        if value.pytype is type(np.ma.masked):
            return Known(np.ma.masked)
        held = self.context.subclasses.attributes_of(value)
        make = functools.partial(instance_of, value.pytype)
        return Computed(make, [self.template(value.plain), self.container(held)])

    def external(self, value: object) -> Template:
        """The template of an external object."""
        return Fetched(self.context.external.source_by_id[id(value)])

    def deferred(self, value: Deferred) -> Template:
        """The template of an object that an effect makes."""
        return value.template()

    def opaque(self, value: object) -> Template:
        """The template of a library's object that `f` made."""
        return Known(value)

    def container(self, value: Any) -> Template:
        """The template of a list, dict, set or deque, by its contents."""
        if isinstance(value, list):
            appends.open_list(self.context, value)
        self.context.external.open(value)
        blank = copy.copy(value) if type(value) not in (list, dict, set) else type(value)()
        builtin_base(type(value)).clear(blank)
        items = list(dict.items(value) if isinstance(value, dict) else value)
        return self._filled(value, functools.partial(copy.copy, blank), _fill_contents, items)

    def record(self, value: object) -> Template:
        """The template of the user's object, by its attributes."""
        inside, kind = stored_attributes(value) or [], type(value)
        empty = functools.partial(builtin_base(kind).__new__, kind)
        fill = functools.partial(_fill_record, [name for name, _ in inside])
        return self._filled(value, empty, fill, [member for _, member in inside])

    def _new(self, value: Any) -> Template:
        kind = type(value)
        if kind is Scalar and value.dtype.kind == "c":
            pytype, dtype = value.pytype, value.dtype
            return Computed(
                lambda pair: pytype(_complex(dtype, pair)), [Contents(self.export(value))]
            )
        if kind is Scalar:
            return Number(self.export(value), value.pytype)
        if isinstance(value, Array):
            return self.array(value)
        if kind is SubclassArray:
            return self.instance_of_subclass(value)
        if is_object_array(value):
            make = functools.partial(filled_with, value.shape)
            return Computed(make, [self.template(element) for element in value.flat])
        if isinstance(value, np.ndarray):
            return Computed(copy.copy, [Known(value.copy())])
        if kind is Refused:
            value.refuse()
        if isinstance(value, StandIn):
            return value.template_by(self)
        if isinstance(value, Deferred):
            return self.deferred(value)
        if kind in trace_rules.ATOMS or is_struct_sequence(value):
            return Known(value)
        if isinstance(value, trace_rules.FIXED + trace_rules.VALUES):
            return Known(value)
        if value in self.context.external:
            return self.external(value)
        if isinstance(value, Result):
            return Computed(value.outside, [self.container(dict(vars(value)))])
        if isinstance(value, trace_rules.CONTAINERS):
            return self.container(value)
        if recipe := _recipe(value):
            return Computed(recipe[0], [self.template(part) for part in recipe[1]])
        if kind is types.FunctionType and value in ORIGINS:
            return self._function(value)
        if kind is types.CellType:
            return self._cell(value)
        if trace_rules.is_record(value):
            return self.record(value)
        if isinstance(value, Iterator | Traced):
            name = getattr(value, "pytype", kind).__name__
            cause = f"pyad can't follow a value of type {name} out of the function."
            raise self.context.refusal(cause, "Make a list or an array of it first.")
        return (
            Known(value)
            if callable(value) and not hasattr(value, "__dict__")
            else self.opaque(value)
        )

    def _filled(
        self,
        value: object,
        empty: Callable[[], object],
        fill: Callable[[Any, list[Any]], None],
        parts: Iterable[object],
    ) -> Template:
        template = Filled(empty, fill)
        self._made[id(value)] = value, template
        template.parts.extend(self.template(part) for part in parts)
        return template

    def _function(self, function: types.FunctionType) -> Template:
        """A function that `f` defined, with its own code in place of the hooked one."""
        code, namespace = ORIGINS[function], function.__globals__
        self.context.external.pin(namespace)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

        def make(
            defaults: tuple[object, ...] | None,
            keywords: dict[str, object] | None,
            *closure: types.CellType,
        ) -> types.FunctionType:
            made = types.FunctionType(code, namespace, None, defaults, closure)
            made.__kwdefaults__ = keywords
            return made

        parts = function.__defaults__, function.__kwdefaults__, *map(cells.get, code.co_freevars)
        return Computed(make, [self.template(part) for part in parts])

    def _cell(self, cell: types.CellType) -> Template:
        if holder := self.context.external.holder_of(cell):
            function, k = holder
            return Computed(lambda found: found.__closure__[k], [self.external(function)])
        return self._filled(cell, types.CellType, _fill_cell, [Slot(Target.CELL, cell).get()])


def _recipe(value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """For an immutable value, a function that makes it and the arguments to that."""
    kind = type(value)
    if isinstance(value, tuple):
        return lambda *parts: tuple.__new__(kind, parts), tuple(value)
    if isinstance(value, Lazy):
        return value.function, value.parts
    if kind is slice or kind is TracedRange:
        return slice if kind is slice else range, (value.start, value.stop, value.step)
    if kind is functools.partial:
        return lambda f, a, k: functools.partial(f, *a, **k), (
            value.func,
            value.args,
            value.keywords,
        )
    if kind is types.MethodType and isinstance(value.__self__, Tracer):
        name = next((name for name, method in METHODS.items() if method is value.__func__), "")
        return getattr, (value.__self__, name)
    if kind is types.MethodType:
        return types.MethodType, (value.__func__, value.__self__)
    owner = getattr(value, "__self__", None)
    if kind in (types.BuiltinMethodType, types.MethodWrapperType) and owner is not None:
        return None if isinstance(owner, types.ModuleType) else (getattr, (owner, value.__name__))
    return None


def _complex(dtype: np.dtype[Any], pairs: np.ndarray) -> np.ndarray:
    return pairs.view(dtype)[..., 0]


def _fill_contents(container: object, items: list[Any]) -> None:
    put(Target.END, container, None, items)


def _fill_record(names: list[str], record: object, values: list[Any]) -> None:
    for name, value in zip(names, values, strict=True):
        object.__setattr__(record, name, value)


def _fill_cell(cell: types.CellType, values: list[Any]) -> None:
    Slot(Target.CELL, cell).put(values[0])
