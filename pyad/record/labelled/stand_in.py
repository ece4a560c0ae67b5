"""What `f` holds in place of a labelled object: Python's and NumPy's protocols, sent on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from pyad.record.foreign.describe import Describer
from pyad.record.labelled import external, methods, numpy_calls
from pyad.record.labelled.formats import Format, Labels
from pyad.record.labelled.real_values import View, as_constant, real
from pyad.record.labelled.tables import HasTable, Table, Tables, sample_of
from pyad.record.python.operators import ARITHMETIC, BINARY
from pyad.record.state.context import RecordingContext
from pyad.record.state.stand_ins import StandIn
from pyad.recording.reconstruct import Template
from pyad.support import plugins
from pyad.support.pytree import NODE_TYPES, NodeType, Part
from pyad.tracing import Array
from pyad.tracing.concretisation import concrete, for_text

_OPERATORS = {
    *(f"__{name}__" for name in (*BINARY, "neg", "pos", "invert", "abs", "round", "delitem")),
    *(f"__{side}{name}__" for name in ARITHMETIC for side in "ri"),
}
_CONVERSIONS = {"__bool__": bool, "__float__": float, "__int__": int, "__complex__": complex}


class Labelled(HasTable, StandIn):
    """The stand-in of a Series, a DataFrame, a DataArray or a Dataset."""

    __slots__ = ()
    __array_priority__ = 2000.0
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, table: Table) -> None:
        object.__setattr__(self, "_table", table)

    @property
    def pytype(self) -> type:
        return self._table.format.kind

    # For the recorder

    def held_array(self) -> Any:
        return methods.call(self._table, "__array__")

    def held_tracers(self) -> list[Array]:
        arrays = (column.array for column in self._table.columns.values())
        return [array for array in arrays if isinstance(array, Array)]

    def take_call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return numpy_calls.call(self._table, function, args, kwargs)

    def special_method(self, name: str) -> Callable[..., Any] | None:
        if not hasattr(self.pytype, name):
            return None
        if name in _CONVERSIONS:
            return partial(self._converted, name)
        is_forwarded = name in _OPERATORS or name in ("__array__", "__contains__")
        return partial(methods.call, self._table, name) if is_forwarded else None

    def _converted(self, name: str) -> Any:
        table, convert = self._table, _CONVERSIONS[name]
        convert(table.sample())  # so that it raises
        return table.context.hooks.call(convert)(self.held_array().reshape(()))

    def template_by(self, describer: Describer) -> Template:
        return self._table.template(describer)

    def given_to_effect(self) -> None:
        self._table.given_to_effect()

    def as_output(self) -> object:
        if isinstance(table := self._table, external.ExternalTable):
            table.is_output = True
            return table.origin
        return self

    def as_old_as(self) -> object:
        return self._table  # The log would keep a stand-in alive, and a write would copy for it.

    def carried_members(self) -> dict[Any, Any]:
        table = self._table
        table.refresh()
        known = table.context.state_of(Tables).carried
        dtypes = [array.dtype for array in table.arrays().values()]
        labels = table.format, dtypes, table.format.all_but_numbers(table.guarded())
        number = next((k for k, (other, _) in enumerate(known) if other == labels), len(known))
        if number == len(known):
            known.append((labels, table.format.skeleton(table.like)))
        return {(number, k): x for k, x in table.arrays().items()} or {(number, None): None}

    @classmethod
    def from_carried(cls, context: RecordingContext, members: dict[Any, Any]) -> Any:
        (format, _, _), like = context.state_of(Tables).carried[next(iter(members))[0]]
        arrays = {k: array for (_, k), array in members.items() if k is not None}
        return Table.of(context, format, like, arrays).stand_in()

    # For `f`

    def __getattr__(self, name: str) -> Any:
        table = self._table
        if name.startswith("__") and name not in _OPERATORS:
            raise AttributeError(name)
        if name in table.format.accessors:
            return Accessor(table, name)
        if inspect.isfunction(inspect.getattr_static(table.format.kind, name, None)):
            return _bound(table, name)
        return methods.get_attribute(table, name)

    def __setattr__(self, name: str, value: object) -> None:
        methods.set_attribute(self._table, name, value)

    def __getitem__(self, key: object) -> Any:
        return methods.select(self._table, None, key)

    def __setitem__(self, key: object, value: object) -> None:
        methods.assign(self._table, None, key, value)

    def __len__(self) -> int:
        return int(methods.call(self._table, "__len__"))

    def __iter__(self) -> Iterator[Any]:
        return iter(methods.call(self._table, "__iter__"))

    def __contains__(self, key: object) -> bool:
        return bool(methods.call(self._table, "__contains__", key))

    def __copy__(self) -> Any:
        return methods.call(self._table, "copy", deep=False)

    def __deepcopy__(self, memo: object) -> Any:
        return methods.call(self._table, "copy")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return real(self, "it is pickled").__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = concrete(self.held_array(), "labelled data is given to code outside NumPy")
        return np.array(array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: object, **options: object) -> Any:
        return self.take_call(ufunc if how == "__call__" else getattr(ufunc, how), inputs, options)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return self.take_call(function, args, kwargs)

    def _shown(self) -> Any:
        table = self._table
        table.refresh()
        arrays = {k: for_text(array) for k, array in table.arrays().items()}
        return table.format.with_parts(table.guarded(), arrays)

    def __repr__(self) -> str:
        if (
            self._table.context.definitions.hooks_cell.cell_contents
            is not self._table.context.hooks
        ):
            return f"<traced {self.pytype.__name__}>"
        return repr(self._shown())

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)


def _bound(table: Table, name: str) -> Callable[..., Any]:
    stand_in = table.stand_in()  # It stays alive, as the object of a bound method does.

    def method(*args: Any, **kwargs: Any) -> Any:
        return methods.call(stand_in._table, name, *args, **kwargs)

    return table.context.hooks.defining(None)(method)


def _forward(name: str) -> Callable[..., Any]:
    if convert := _CONVERSIONS.get(name):
        return lambda self: convert(self._converted(name))
    return lambda self, *args: methods.call(self._table, name, *args)


for _name in (*_OPERATORS, *_CONVERSIONS):
    setattr(Labelled, _name, _forward(_name))


class Accessor(View):
    """The stand-in of `object.loc`, `object.coords` and their like."""

    __slots__ = ("_name", "_owner", "_table")

    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name, self._owner = table, name, table.stand_in()

    @property
    def pytype(self) -> type:
        return type(getattr(self._table.like, self._name))

    def real(self) -> Any:
        return getattr(self._table.format.skeleton(self._table.guarded()), self._name)

    def __getitem__(self, key: object) -> Any:
        return methods.select(self._table, self._name, key)

    def __setitem__(self, key: object, value: object) -> None:
        methods.assign(self._table, self._name, key, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def _keys(self) -> list[Any]:
        if not isinstance(found := self.real(), Mapping):
            raise TypeError(f"{self.pytype.__name__!r} object is not iterable")
        return list(found)

    def __getattr__(self, name: str) -> Any:
        context = self._table.context
        views: dict[str, Callable[..., Any]] = {
            "keys": self._keys,
            "values": lambda: [self[key] for key in self],
            "items": lambda: [(key, self[key]) for key in self],
            "get": lambda key, default=None: self[key] if key in self._keys() else default,
        }
        if name.startswith("_") or not hasattr(self.pytype, name):
            raise AttributeError(f"{self.pytype.__name__!r} object has no attribute {name!r}")
        if name not in views:
            cause = f"pyad can't follow `{self._name}.{name}` of a {self._owner.pytype.__name__}."
            raise context.refusal(cause, f"Subscript `{self._name}`, or use the object's methods.")
        return context.hooks.defining(None)(lambda *args: views[name](*args))


class _StandInNode(NodeType):
    """A stand-in as a node of a pytree, with the same steps as the real object."""

    def children(self, value: Labelled) -> Iterator[tuple[Part, Any]]:
        table = value._table
        table.refresh()
        table.guard_labels()
        return ((Part(k), x) for k, x in table.arrays().items() if x.dtype.kind in "fc")

    def get(self, value: Labelled, k: int) -> Array:
        value._table.guard_labels()
        array: Array = value._table.array(k)
        return array

    def put(self, value: Labelled, k: int, member: object) -> None:
        value._table.columns[k].array = member

    def blank(self, value: Labelled) -> Any:
        table = value._table
        return Table.of(table.context, table.format, table.guarded(), table.arrays()).stand_in()

    def skeleton(self, value: Labelled) -> Any:
        return self.blank(value)

    def labels(self, value: Labelled) -> Labels:
        return value._table.format.labels(value._table.guarded())

    def derivative(self, value: Labelled, arrays: Mapping[int, Any]) -> Any:
        table = value._table
        samples = {k: sample_of(array) for k, array in arrays.items()}
        like = table.format.derivative(table.guarded(), samples)
        parts = dict(enumerate(arrays.values()))
        return Table.of(table.context, table.format, like, parts).stand_in()

    def fits(self, given: Any, like: Labelled) -> bool:
        table = like._table
        return type(given) is Labelled and table.format.fits(given._table.guarded(), table.like)


def _wrap(format: Format, context: RecordingContext, value: Any, is_external: bool) -> Any:
    if not format.can_follow(value):
        return value
    return external.adopt(context, format, value) if is_external else as_constant(context, value)


def register(format: Format) -> None:
    """Have the objects of a format get stand-ins."""
    NODE_TYPES[format.kind] = format
    plugins.VALUE_WRAPPERS[format.kind] = partial(_wrap, format)


Tables.stand_in_for = Labelled
NODE_TYPES[Labelled] = _StandInNode()
plugins.OUTPUT_HOOKS.append(external.store_changes)
