"""Wrapping an external value: what `f` gets in its place, and the guards on it."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyad.errors import UnsupportedError
from pyad.library.base.object_arrays import filled_with, is_untraced_array
from pyad.recording.sources import ABSENT, NO_PARENT, Accessor, GuardKind, SourceTable, take
from pyad.support import plugins, trace_rules
from pyad.support.ownership import is_users_class, is_users_code
from pyad.support.pytree import is_struct_sequence
from pyad.support.rule_table import resembles_one_with_rules
from pyad.tracing.registry import Traced
from pyad.tracing.scalars import DTYPES
from pyad.tracing.subclass_arrays import (
    SubclassArray,
    instance_of,
    is_followed_instance,
    plain_view,
)

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_LARGEST_INPUT = 2**62
_MOST_PAIRS = 2000


class Refused:
    """An external value that pyad can't take in. It is an error only if `f` uses it.

    Of structured data, `f` may still use the `fields`: each is a function that wraps one.
    `original` is the value itself.
    """

    def __init__(
        self,
        cause: str,
        way_out: str,
        context: RecordingContext,
        original: object,
        fields: Mapping[str, Callable[[], Any]] = types.MappingProxyType({}),
    ) -> None:
        self.original, self.is_structured = original, bool(fields)
        self._error = lambda: context.refusal(cause, way_out)
        self._fields = fields

    def __getitem__(self, key: object) -> Any:
        return self._fields.get(key, self.refuse)() if type(key) is str else self.refuse()

    def refuse(self, *args: object, **kwargs: object) -> NoReturn:
        """Raise the error."""
        raise self._error()

    __getattr__ = __array__ = __array_ufunc__ = __array_function__ = refuse
    __bool__ = __len__ = __iter__ = __setitem__ = __float__ = __str__ = refuse


class ValueWrapper:
    """The builder of tracers and guards from external values, like Dynamo's `VariableBuilder`.

    Arrays and most numbers become tracers. Mutable objects stay themselves, and get a source.
    """

    def __init__(self, context: RecordingContext, sources: SourceTable) -> None:
        self.context = context
        self.sources = sources
        self.source_by_id: dict[int, int] = {}
        """By id, the source of each external object that may change."""
        self.objects: dict[int, Any] = {}
        """The same objects, by source."""
        self.twin_of: dict[int, object] = {}
        """By the id of a copy that stands for a shared object under one argument, that object."""
        self.twins: set[int] = set()
        """The ids of containers that two arguments share, of which `wrt` names only one."""
        self.differentiated: set[int] = set()
        """The ids of the containers on the paths of `wrt`."""
        self.originals: dict[object, list[Any]] = {}
        """What each effect was given copies of: by its key, and once it has run, its position."""
        self._arrays: dict[int, Any] = {}  # by source, those that are no inputs of the IR

    def source(self, access: Accessor, parent: int, key: object, label: str) -> int:
        """The source for one step, which is first taken on the user's present line."""
        self.context.locate()
        return self.sources.add(access, parent, key, label, self.context.place)

    def label(self, source: int) -> str:
        """How the user would spell a source."""
        return self.sources.entries[source].label

    def source_of(self, thing: object, label: str | None = None) -> int:
        """The source of an external object, which is the object itself if no path led to it."""
        if id(thing) not in self.source_by_id:
            name = getattr(thing, "__qualname__", None) if label is None else label
            name = name if isinstance(name, str) else type(thing).__name__
            self._register(thing, self.source(Accessor.OBJECT, NO_PARENT, thing, name))
        return self.source_by_id[id(thing)]

    def root(self, value: object, label: str) -> Any:
        """Wrap a value that no path leads to."""
        return self.wrap(value, self.root_source(value, label))

    def root_source(self, value: object, label: str) -> int:
        """The source that is `value` itself."""
        return self.source(Accessor.OBJECT, NO_PARENT, value, label)

    def member(self, owner: object, access: Accessor, key: object, suffix: str) -> Any:
        """Wrap a part of an external object that `f` can't store to."""
        parent = self.source_of(owner)
        source = self.source(access, parent, key, self.label(parent) + suffix)
        return self.wrap(take(access, owner, key), source)

    def pin(self, thing: object) -> None:
        """The identity of `thing` matters, if it is an external object."""
        if id(thing) in self.source_by_id and id(thing) not in self.twins:
            self._guard(self.source_by_id[id(thing)], GuardKind.IS, thing)
            self.context.result_guards.needs_own(self.source_by_id[id(thing)])

    def relate(self, a: int, b: int, *, same: bool) -> None:
        """Whether the values of two sources are one object matters."""
        if a != b:
            self.sources.guard(max(a, b), GuardKind.SAME if same else GuardKind.DISTINCT, min(a, b))

    def keep_apart(self, changed: list[Any]) -> None:
        """No other external object may turn out to be one of those that `f` changed."""
        is_exempt = self.context.result_guards.is_in_opaque_result
        peers: dict[type, dict[int, Any]] = {type(thing): {} for thing in changed}
        for source, other in self.objects.items():
            if type(other) in peers and not is_exempt(source):
                peers[type(other)][id(other)] = other
        rivals = [len(kin := peers[type(thing)]) - (id(thing) in kin) for thing in changed]
        if sum(rivals) > _MOST_PAIRS:
            at_risk = [thing for thing, count in zip(changed, rivals, strict=True) if count]
            kinds = dict.fromkeys(map(type, at_risk))
            for thing in (*at_risk, *(other for kind in kinds for other in peers[kind].values())):
                self.pin(thing)
            return
        for thing in changed:
            for other in peers[type(thing)].values():
                if other is not thing and not (self._is_root(thing) and self._is_root(other)):
                    source, its_source = self.source_by_id[id(thing)], self.source_by_id[id(other)]
                    self.relate(source, its_source, same=False)

    def wrap(self, value: Any, source: int, *, is_state: bool = False) -> Any:
        """What `f` gets in place of `value`. `is_state` means that an attribute or cell has it."""
        kind = type(value)
        if kind in DTYPES and kind not in (bool, np.bool_):
            return self._number(value, source, is_state)
        if isinstance(value, Traced):
            return value
        _, position, k = self.context.journal.copies.get(id(value), (None, None, 0))
        if position in self.originals:
            return self.originals[position][k]
        if value is ABSENT or isinstance(value, trace_rules.FIXED) or is_struct_sequence(value):
            self._guard(source, GuardKind.IS, value)
        elif (
            kind in trace_rules.ATOMS
            or isinstance(value, trace_rules.VALUES)
            or _is_plain_slice(value)
        ):
            self._guard(source, GuardKind.EQUAL, value)
        elif kind is np.ndarray and value.dtype.names and self.context.is_traced:
            return self._structured(value, source)
        elif isinstance(value, np.void):  # Unlike other scalars, it is a view of its array.
            self._guard(source, GuardKind.TYPE, kind)
            contents = self.source(Accessor.CALL, source, _contents_of_void, self.label(source))
            self._guard(contents, GuardKind.EQUAL, _contents_of_void(value))
        elif kind is slice:
            self._guard(source, GuardKind.TYPE, slice)
            return slice(
                *(self._attribute(value, source, name) for name in ("start", "stop", "step"))
            )
        elif isinstance(value, np.ndarray):
            self._guard(source, GuardKind.TYPE, kind)
            if is_followed_instance(value):
                return self._once(self._instance_of_subclass, value, source)
            if is_untraced_array(value) and self.context.is_traced:
                return self._once(self._untraced_array, value, source)
            return self._array(value, source)
        elif isinstance(value, tuple):
            return self._tuple(value, source)
        elif isinstance(value, float | int | str) and source in self.context.inputs.active:
            return self._number(float(value), source, is_state, kind)
        elif _is_sparse_matrix(value) and self.context.is_traced:
            return self._sparse_matrix(value, source)
        elif kind is types.MethodType or _is_bound_builtin(value):
            return self._method(value, source)
        elif callable(value) and not _has_parts(value):
            self._guard(source, GuardKind.IS, value)
            self.source_by_id.setdefault(id(value), source)
            self.objects.setdefault(source, value)
        elif wrapper := plugins.value_wrapper(kind):
            return wrapper(self.context, self._object(value, source), True)
        else:
            return self._object(value, source)
        return value

    def _guard(self, source: int, test: GuardKind, expected: object) -> None:
        if self.sources.entries[source].access is not Accessor.OBJECT:
            self.sources.guard(source, test, expected)

    def _is_root(self, thing: object) -> bool:
        return self.sources.entries[self.source_by_id[id(thing)]].access is Accessor.OBJECT

    def _register(self, thing: object, source: int) -> None:
        self.source_by_id[id(thing)] = source
        self.objects[source] = thing

    def _number(self, value: Any, source: int, is_state: bool, kind: type | None = None) -> Any:
        if not self.context.is_traced:
            return value
        speculation, route = self.context.speculation, self.sources.route(source)
        is_integer = DTYPES[type(value)].kind in "iu"
        if self.sources.entries[source].access is not Accessor.OBJECT:
            if repr(speculation.numbers.setdefault(route, value)) != repr(value) and (
                route in speculation.fixed
                or not self._starts_as_input(source, is_state, is_integer)
            ):
                speculation.varying.add(route)
        is_input = route in speculation.varying or (
            self._starts_as_input(source, is_state, is_integer) and route not in speculation.fixed
        )
        if not is_input or (is_integer and abs(int(value)) > _LARGEST_INPUT):
            self._guard(source, GuardKind.EQUAL, value)
            return value
        self._guard(source, GuardKind.TYPE, kind or type(value))
        return self.context.inputs.number(value, source)

    def _starts_as_input(self, source: int, is_state: bool, is_integer: bool) -> bool:
        return self.sources.argument_of(source) is not None or (is_state and not is_integer)

    def _array(self, value: np.ndarray, source: int) -> Any:
        inputs = self.context.inputs
        param = inputs.param_by_id.get(id(value))
        if param is not None:
            self._guard(source, GuardKind.IS, value)
            return inputs.arrays[param].tracer
        try:
            return inputs.array(value, source)
        except UnsupportedError as error:
            if source in inputs.active:
                raise
            self._guard(source, GuardKind.IS, value)
            cause, *_, way_out = str(error).splitlines()
            return Refused(cause, way_out, self.context, value)

    def _once(self, make: Callable[[Any, int], Any], value: object, source: int) -> Any:
        if source not in self._arrays:
            self._arrays[source] = make(value, source)
        return self._arrays[source]

    def plain_source(self, source: int) -> int:
        """The source of the memory of an instance of a subclass of `ndarray`."""
        return self.source(Accessor.CALL, source, plain_view, self.label(source))

    def _instance_of_subclass(self, value: np.ndarray, source: int) -> Any:
        inputs, memory, label = self.context.inputs, self.plain_source(source), self.label(source)
        if id(value) in inputs.param_by_id:
            cause = f"pyad can't follow a parameter of type {type(value).__name__}."
            raise self.context.refusal(cause, "Make it a plain array, or pass it as an argument.")
        if source in inputs.active:
            inputs.active.add(memory)
        plain = self._array(plain_view(value), memory)
        namespace = self.source(Accessor.ATTRIBUTE, source, "__dict__", label)
        if not self.context.is_traced:  # NumPy will run its hooks on a copy.
            if value is np.ma.masked:
                return value
            held = {
                name: self.wrap(member, self.source(Accessor.DICT_ITEM, namespace, name, label))
                for name, member in vars(value).items()
            }
            return instance_of(type(value), plain, held)
        if type(plain) is Refused:
            return plain
        made = SubclassArray(plain, type(value))
        made.__dict__ = self.wrap(vars(value), namespace)
        self._register(made, source)
        return made

    def _untraced_array(self, value: np.ndarray, source: int) -> np.ndarray:
        """A read-only copy of an array of text, dates or objects, under guards on all of it."""
        label = self.label(source)
        self._guard(self.source(Accessor.CALL, source, _form, label), GuardKind.EQUAL, _form(value))
        contents = self.source(Accessor.CALL, source, _elements, label)
        elements = _elements(value)
        if type(elements) is bytes or {*map(type, elements)} <= {bool, str, type(None)}:
            self._guard(contents, GuardKind.EQUAL, elements)
            made = value.copy("K")
        else:
            made = filled_with(value.shape, *self.wrap(elements, contents))
        made.flags.writeable = False
        return made

    def _structured(self, value: Any, source: int) -> Any:
        @functools.cache
        def field(name: str) -> Any:
            label = f"{self.label(source)}[{name!r}]"
            return self.wrap(
                value[name], self.source(Accessor.CALL, source, _field_getter(name), label)
            )

        self._guard(source, GuardKind.TYPE, type(value))
        cause = f"pyad can't follow `{self.label(source)}`, which is structured, as a whole."
        fields = {name: functools.partial(field, name) for name in value.dtype.names}
        return Refused(
            cause, "Take a field of it first, as in `table['x'][k]`.", self.context, value, fields
        )

    def _attribute(self, owner: object, source: int, name: str) -> Any:
        label = f"{self.label(source)}.{name}"
        return self.wrap(getattr(owner, name), self.source(Accessor.ATTRIBUTE, source, name, label))

    def _tuple(self, value: tuple[Any, ...], source: int) -> tuple[Any, ...]:
        self._guard(source, GuardKind.TYPE, type(value))
        self._guard(source, GuardKind.LENGTH, len(value))
        label = self.label(source)
        members = [
            self.wrap(member, self.source(Accessor.ITEM, source, k, f"{label}[{k}]"))
            for k, member in enumerate(tuple.__iter__(value))
        ]
        has_attributes = hasattr(value, "__dict__")
        if has_attributes:
            self.wrap(vars(value), self.source(Accessor.ATTRIBUTE, source, "__dict__", label))
        if all(new is old for new, old in zip(members, tuple.__iter__(value), strict=True)):
            return value
        twin = tuple.__new__(type(value), members)
        if has_attributes:
            object.__setattr__(twin, "__dict__", vars(value))
        return twin

    def _sparse_matrix(self, value: Any, source: int) -> Any:
        from pyad.library.scipy.sparse_matrix import SparseMatrix

        self._guard(source, GuardKind.TYPE, type(value))
        self._guard(
            self.source(Accessor.ATTRIBUTE, source, "shape", self.label(source)),
            GuardKind.EQUAL,
            value.shape,
        )
        return SparseMatrix.standing_for(value, functools.partial(self._attribute, value, source))

    def _method(self, value: Any, source: int) -> Any:
        self._guard(source, GuardKind.TYPE, type(value))

        def part(name: str) -> Any:
            label = self.label(source).rpartition(".")[0] or "self"
            return self.wrap(
                getattr(value, name), self.source(Accessor.ATTRIBUTE, source, name, label)
            )

        owner = part("__self__")
        if type(value) is types.MethodType:
            if resembles_one_with_rules(value):
                self.pin(owner)
            return types.MethodType(part("__func__"), owner)
        name = part("__name__")
        return value if owner is value.__self__ else getattr(owner, name)

    def _object(self, value: object, source: int) -> Any:
        first = self.source_by_id.get(id(value), source)
        if first != source:
            positions = {self.sources.argument_of(first), self.sources.argument_of(source)}
            if id(value) in self.differentiated and len(positions - {None}) == 2:
                # Each argument gets its own partial derivatives, so each needs its own members.
                twin = self.objects[source] if source in self.objects else copy.copy(value)
                self.twin_of[id(twin)] = value
                self.twins |= {id(value), id(twin)}
                self.differentiated.add(id(twin))
                return self._object(twin, source)
            self.relate(first, source, same=True)
        else:
            self._guard(source, GuardKind.TYPE, type(value))
            self._register(value, source)
            if isinstance(value, float | int | str | bytes) or (
                callable(value) and resembles_one_with_rules(value)
            ):
                self.pin(value)
        return value


@functools.cache
def _field_getter(name: str) -> Callable[[Any], Any]:
    return lambda value: value[name] if name in (value.dtype.names or ()) else ABSENT


def _form(value: np.ndarray) -> tuple[Any, ...]:
    return value.dtype, value.shape


def _elements(value: np.ndarray) -> Any:
    return tuple(value.flat) if value.dtype.hasobject else value.tobytes()


def _contents_of_void(value: np.void) -> str:
    return f"{value.dtype} {value.tobytes().hex()}"


def _is_plain_slice(value: object) -> bool:
    return type(value) is slice and all(
        type(bound) in trace_rules.ATOMS for bound in (value.start, value.stop, value.step)
    )


def _is_sparse_matrix(value: object) -> bool:
    return type(value).__module__.startswith("scipy.sparse.") and hasattr(value, "tocsr")


def _is_bound_builtin(value: object) -> bool:
    return isinstance(value, types.BuiltinMethodType | types.MethodWrapperType) and not isinstance(
        value.__self__, types.NoneType | types.ModuleType | type | np.ufunc
    )


def _has_parts(function: object) -> bool:
    """Whether a callable is guarded part by part, so that an equal one made later will do."""
    if isinstance(function, types.FunctionType):
        return is_users_code(function.__code__, function.__globals__)
    return isinstance(function, functools.partial) or is_users_class(type(function))
