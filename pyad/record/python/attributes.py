"""Python's attribute protocol, step by step, so that each step is guarded or followed."""

from __future__ import annotations

import enum
import functools
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.numpy.attributes import example_value
from pyad.record.control_flow.iterables import TracedRange
from pyad.record.effects import effect_calls, live_lists
from pyad.record.foreign.foreign_objects import is_array_like, is_bare_array, is_foreign_array
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import unproxied
from pyad.record.state.context import is_library_calling
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import users_frames
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT, Accessor, GuardKind, take
from pyad.support import trace_rules
from pyad.support.ownership import (
    is_subclass_module,
    is_users_code,
    is_users_module,
)
from pyad.tracing import Array, Scalar, Tracer
from pyad.tracing.registry import ArrayHolder, Traced
from pyad.tracing.subclass_arrays import SubclassArray, class_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_BUILTIN = trace_rules.ATOMS | {tuple, list, dict, set, slice}
_TEXT = ("__format__", "__repr__", "__str__")
_HAVE_PARTS = (types.FunctionType, functools.partial)
_METHODS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)


def lookup(context: RecordingContext, kind: type, name: str) -> Any:
    """What a class or one of its bases holds under `name`, or ABSENT."""
    base: Any
    for base in kind.__mro__:
        if name in base.__dict__:
            break
    else:
        base = None
    if (kind, name) in context.external.lookups and base in (None, object, np.ndarray):
        return ABSENT if base is None else vars(base)[name]
    if not context.is_external_class(kind):
        if base is None or base is kind or not context.is_external_class(base):
            return ABSENT if base is None else vars(base)[name]
        return lookup(context, base, name)
    external = context.external
    slot = Slot(Target.ATTRIBUTE, base, name)
    is_users = base is not None and context.is_users_class(base)
    if is_users:
        external.source_of(base)
    if (kind, name) not in context.external.lookups and not external.is_replaced(slot):
        context.external.lookups.add((kind, name))
        label = f"{kind.__name__}.{name}"
        source = external.source(Accessor.CLASS_ATTRIBUTE, external.source_of(kind), name, label)
        if is_users:
            external.relate(source, external.slot_source(slot), same=True)
        else:
            external.sources.guard(source, GuardKind.IS, take(Accessor.CLASS_ATTRIBUTE, kind, name))
    if base is None:
        return ABSENT
    return external.read(slot) if is_users else vars(base)[name]


def special(context: RecordingContext, value: object, name: str) -> Callable[..., Any] | None:
    """The special method that the user's code gives `value`, bound and hooked, if there is one."""
    if isinstance(value, ArrayHolder):
        return value.special_method(name)
    kind = class_of(value)
    if kind in _BUILTIN or not context.is_users_class(kind):
        return None
    if (member := lookup(context, kind, name)) is ABSENT:
        return None
    if type(value) is SubclassArray:
        if name == "__array__" or (name in _TEXT and is_subclass_module(_module_of(member))):
            return None  # NumPy ignores the first, and makes the text when the program runs.
        if name not in _TEXT and _is_of_ndarray(member) or is_subclass_module(_module_of(member)):
            return functools.partial(context.hooks.call(member), value)
    if type(member) is types.FunctionType:
        if not is_users_code(member.__code__, member.__globals__) or trace_rules.is_generated(
            member.__code__
        ):
            return None
    elif isinstance(member, property | functools.partialmethod):
        found = bind(context, member, value, kind)
        return None if found is ABSENT else context.hooks.call(found)
    elif not callable(member) or isinstance(member, types.BuiltinFunctionType):
        return None
    elif isinstance(member, _METHODS) and member.__name__ == name:
        return None  # It is inherited, unlike that of `__getattr__ = dict.get`.
    return context.hooks.call(bind(context, member, value, kind))


def _module_of(member: object) -> object:
    source = getattr(member, "__wrapped__", member)
    return source.__globals__.get("__name__") if type(source) is types.FunctionType else None


def _is_of_ndarray(member: object) -> bool:
    return isinstance(member, (*_METHODS, types.GetSetDescriptorType)) and (
        member.__objclass__ is np.ndarray
    )


def array_in(context: RecordingContext, value: object, unless: str = "") -> Any:
    """What the user's `__array__` gives, if NumPy would ask for nothing else. Otherwise `value`.

    Many of NumPy's functions first try a method of their own name, which `unless` gives.
    """
    if is_bare_array(value) and value in context.external:
        if context.foreign_objects.can_guard(value):
            return asked(context, value, "__array__", ())
    if not (offer := special(context, value, "__array__")):
        return value
    asked_first = "__array_ufunc__", "__array_function__", "__array_wrap__", unless
    has_a_say = any(lookup(context, type(value), name) is not ABSENT for name in asked_first)
    return value if has_a_say else offer()


def array_of_table(context: RecordingContext, value: object) -> Any:
    """The array in an object such as a Series, where NumPy only converts. Otherwise `value`."""
    if offer := special(context, value, "__array__"):
        return offer()
    if (found := array_in(context, value)) is not value:
        return found
    return context.hooks.call(np.array)(value) if is_foreign_array(value) else value


def bind(context: RecordingContext, member: Any, instance: object, kind: type) -> Any:
    """`member.__get__(instance, kind)`, or `member` if it is no descriptor."""
    if type(member) is types.FunctionType:
        return member if instance is None else types.MethodType(member, instance)
    if (
        type(member) in _BUILTIN
        or isinstance(member, Traced)
        or not hasattr(type(member), "__get__")
    ):
        return member
    if type(member) is staticmethod:
        return member.__func__
    if type(member) is classmethod:
        return types.MethodType(member.__func__, kind)
    if type(member) is functools.singledispatchmethod and context.is_external_class(kind):
        dispatcher = context.external.member(member, Accessor.ATTRIBUTE, "dispatcher", "")
        return functools.partial(_call_overload, context, dispatcher, instance, kind)
    if type(member) is functools.partialmethod and instance is not None:
        return _bound_partial(context, member, instance, kind)
    if getter := special(context, member, "__get__"):
        return getter(instance, kind)
    if type(instance) is SubclassArray and type(member) is not types.ClassMethodDescriptorType:
        if isinstance(member, _METHODS):
            return types.MethodType(member, instance)
        if _is_of_ndarray(member):
            return context.subclasses.attribute(instance, member.__name__)
    if instance is None or isinstance(member, _METHODS):
        return member.__get__(instance, kind)
    if isinstance(member, property | types.DynamicClassAttribute) and _is_users(member.fget):
        return context.hooks.call(member.fget)(instance)
    if callable(member):
        return member.__get__(instance, kind)
    return ABSENT  # A library computes it.


def _bound_partial(context: RecordingContext, member: Any, instance: object, kind: type) -> Any:
    function, args, keywords = (
        context.external.member(member, Accessor.ATTRIBUTE, name, "")
        if member in context.external
        else getattr(member, name)
        for name in ("func", "args", "keywords")
    )
    context.external.open(keywords, ordered=False)
    if not hasattr(type(function), "__get__"):
        return functools.partial(function, instance, *args, **keywords)
    return functools.partial(bind(context, function, instance, kind), *args, **keywords)


def overload(context: RecordingContext, generic: Any, value: object) -> Any:
    """The function that `functools.singledispatch` picks for `value`."""
    hooks, dispatch = context.hooks, generic.dispatch
    return (hooks.call(dispatch) if generic in context.external else dispatch)(
        hooks.call(type)(value)
    )


def _call_overload(
    context: RecordingContext, generic: Any, instance: Any, kind: type, /, *args: Any, **kwargs: Any
) -> Any:
    method = bind(context, overload(context, generic, args[0]), instance, kind)
    return context.hooks.call(method)(*args, **kwargs)


def get_each(context: RecordingContext, paths: tuple[str, ...], value: object) -> Any:
    """`operator.attrgetter(*paths)(value)`."""
    step = functools.partial(get, context)
    found = tuple(functools.reduce(step, path.split("."), value) for path in paths)
    return found if len(found) > 1 else found[0]


def get(context: RecordingContext, value: Any, name: str) -> Any:
    """`getattr(value, name)`."""
    kind = type(value)
    if kind in _BUILTIN:
        return getattr(value, name)
    if isinstance(value, Traced) and kind is not SubclassArray:
        context.locate()
        if name == "__class__":
            return value.pytype
        return _of_tracer(value, name) if isinstance(value, Tracer) else getattr(value, name)
    if isinstance(value, types.ModuleType):
        return _of_module(context, value, name)
    if kind is types.MethodType and not hasattr(kind, name):
        return get(context, value.__func__, name)
    if kind is super or kind is _Super:
        return _of_super(context, value, name)
    if kind is effect_calls.Handle:
        return effect_calls.HandleMethod(value, name)
    if kind is effect_calls.HandleMethod:
        cause = f"pyad can't follow `.{value.name}.{name}` of an object that the function makes."
        raise context.refusal(cause, "Make the object outside the function, and pass it in.")
    if kind is types.FrameType and name == "f_back":
        return next(users_frames(value.f_back), None)
    if kind is types.FrameType and name == "f_locals":
        cause = "pyad can't follow code that looks up its caller's variables by name."
        raise context.refusal(cause, "Pass it the values, or write the expression in NumPy.")
    if kind is Text or kind is TracedRange:
        return getattr(str(value) if kind is Text else value.real(), name)
    try:
        if custom := special(context, value, "__getattribute__"):
            return custom(name)
        return (
            _of_class(context, value, name)
            if isinstance(value, type)
            else plain(context, value, name)
        )
    except AttributeError:
        if fallback := special(context, value, "__getattr__"):
            return fallback(name)
        raise


def _of_tracer(value: Tracer, name: str) -> Any:
    """Only what the real value has. A hook may ask any array for its `dims` or its `owner`."""
    if not hasattr(value.pytype, name):
        raise AttributeError(f"{value.pytype.__name__!r} object has no attribute {name!r}")
    if name == "__array_priority__":
        return example_value(value).__array_priority__
    if name == "__array_interface__" and isinstance(value, Array) and is_library_calling():
        # `np.ma` compares addresses, to tell a view from a copy.
        start = value.layout.flat(value.storage.buffer.shape).origin
        return {"data": (hash((value.storage, start)), not value.writable)}
    return getattr(value, name)


def plain(context: RecordingContext, value: object, name: str) -> Any:
    """`object.__getattribute__(value, name)`."""
    kind, external = class_of(value), context.external
    if name == "__class__":
        return kind
    if isinstance(value, enum.Enum) and name in ("name", "value"):
        name = f"_{name}_" if lookup(context, kind, name) is vars(enum.Enum)[name] else name
    if value in external and live_lists.is_of_a_logger(value, name):
        return live_lists.LiveList(context, value, name)
    namespace = external.namespace(value)
    if name == "__dict__" and namespace is not None:
        return namespace
    member = lookup(context, kind, name)
    if type(member) is types.MemberDescriptorType and context.is_users_class(member.__objclass__):
        found = external.read(Slot(Target.ATTRIBUTE, value, name))
        return _missing(value, name) if found is ABSENT else found
    overrides = _is_data_descriptor(member) and hasattr(type(member), "__get__")
    if namespace is not None and not overrides:
        slot = Slot(Target.DICT_ITEM, namespace, name)
        if (found := external.read(slot)) is not ABSENT:
            is_shared = type(found) is np.ndarray and not trace_rules.is_record(value)
            return context.shared_memory.attribute(value, found) if is_shared else found
        if type(member) is functools.cached_property:
            if isinstance(value, trace_rules.FIXED) and not context.is_users_class(kind):
                return getattr(value, name)  # A constant, such as `np.finfo(float).tiny`.
            found = context.hooks.call(member.func)(value)
            if not context.inputs.is_constant(external.source_by_id.get(id(value))):
                context.store(slot, found)
            return found
    if member is ABSENT and (trace_rules.is_record(value) or context.is_users_class(kind)):
        return _missing(value, name)
    found = ABSENT if member is ABSENT else bind(context, member, value, kind)
    return _of_library(context, value, name) if found is ABSENT else found


def put(context: RecordingContext, value: object, name: str, new: object) -> None:
    """`setattr(value, name, new)`, or `delattr` if `new` is ABSENT."""
    if type(value) is Scalar:
        return setattr(value.pytype(0), name, new)  # so that it raises
    if isinstance(value, Traced) and type(value) is not SubclassArray:
        context.locate()
        return setattr(value, name, new)
    custom, args = ("__delattr__", ()) if new is ABSENT else ("__setattr__", (new,))
    if method := special(context, value, custom):
        return method(name, *args)
    if getattr(
        take(Accessor.CLASS_ATTRIBUTE, type(value), "__dataclass_params__"), "frozen", False
    ):
        return getattr(value, custom)(name, *args)
    return put_plain(context, value, name, new)


def put_plain(context: RecordingContext, value: object, name: str, new: object) -> None:
    """`object.__setattr__(value, name, new)`."""
    kind, external = class_of(value), context.external
    member = lookup(context, kind, name)
    accessor, args = ("__delete__", ()) if new is ABSENT else ("__set__", (new,))
    function = (
        getattr(member, "fdel" if new is ABSENT else "fset")
        if isinstance(member, property)
        else None
    )
    if method := special(context, member, accessor):
        method(value, *args)
    elif _is_users(function):
        context.hooks.call(function)(value, *args)
    elif value in external and live_lists.is_of_a_logger(value, name):
        effect_calls.perform(
            context, delattr if new is ABSENT else setattr, (value, name, *args), {}
        )
    elif type(value) is SubclassArray and type(member) is types.GetSetDescriptorType:
        context.subclasses.set_attribute(value, name, new)
    elif name == "_getitem" and issubclass(kind, np.matrix) and name in vars(value):
        # A flag that is only up while a matrix is being indexed, which is no change to the matrix.
        external.install(slot := Slot(Target.DICT_ITEM, external.namespace(value), name))
        slot.put(new)
    elif isinstance(value, type):
        if context.is_external_class(value):
            lookup(context, value, name)
        _store(context, Slot(Target.ATTRIBUTE, value, name), new)
    elif type(member) is types.MemberDescriptorType and context.is_users_class(member.__objclass__):
        _store(context, Slot(Target.ATTRIBUTE, value, name), new)
    elif isinstance(value, types.ModuleType):
        if not is_users_module(value):
            cause = f"pyad can't follow a store to `{value.__name__}.{name}`."
            raise context.refusal(cause, "Make the change outside the function.")
        _store(context, Slot(Target.DICT_ITEM, external.globals(vars(value)), name), new)
    elif not _is_data_descriptor(member) and (namespace := external.namespace(value)) is not None:
        _store(context, Slot(Target.DICT_ITEM, namespace, name), new)
    elif value in external and not trace_rules.is_record(value):
        effect_calls.perform(
            context, delattr if new is ABSENT else setattr, (value, name, *args), {}
        )
    elif value in external and hasattr(member, "__set__") and not isinstance(member, property):
        cause = f"pyad can't follow a store to `{name}`, which is implemented in C."
        raise context.refusal(cause, "Make the change outside the function.")
    else:
        context.abort_staging(f"it sets `{name}` of a library's object", value)
        (object.__delattr__ if new is ABSENT else object.__setattr__)(value, name, *args)


def _store(context: RecordingContext, slot: Slot, new: object) -> None:
    if new is ABSENT:
        if context.external.read(slot) is ABSENT:
            raise AttributeError(slot.key)
        if slot.target is Target.DICT_ITEM:
            context.before_reshaping(slot.owner, f"it deletes `{slot.key}`")
    context.store(slot, new)


def _of_module(context: RecordingContext, module: types.ModuleType, name: str) -> Any:
    namespace = vars(module)
    value = namespace.get(name, ABSENT)
    if not is_users_module(module):
        if value is ABSENT:
            value = getattr(module, name)  # It may be imported on demand.
        is_number = type(value) in trace_rules.ATOMS and module.__name__ in ("math", "numpy")
        if is_number or callable(value) or isinstance(value, types.ModuleType):
            context.external.library_member(namespace, name)
            return value
    found = context.external.read(Slot(Target.DICT_ITEM, context.external.globals(namespace), name))
    return asked(context, module, name) if found is ABSENT else unproxied(found)


def _of_class(context: RecordingContext, kind: type, name: str) -> Any:
    external, meta = context.external, take(Accessor.CLASS_ATTRIBUTE, type(kind), name)
    if _is_data_descriptor(meta) and meta is vars(type).get(name):
        if not context.is_external_class(kind):
            return getattr(kind, name)
        if name == "__dict__":
            return _members_of_class(context, kind)
        found = external.member(kind, Accessor.ATTRIBUTE, name, f".{name}")
        return getattr(kind, name) if found is ABSENT else found
    member = lookup(context, kind, name)
    if member is ABSENT or _is_data_descriptor(meta):
        if context.is_users_class(type(kind)):
            found = bind(context, lookup(context, type(kind), name), kind, type(kind))
            return getattr(kind, name) if found is ABSENT else found
        return getattr(kind, name)
    return bind(context, member, None, kind)


def _members_of_class(context: RecordingContext, kind: type) -> Any:
    members = {name: lookup(context, kind, name) for name in names_in(context, kind)}
    return types.MappingProxyType(context.undo_log.born(members))


def names_in(context: RecordingContext, kind: type) -> tuple[str, ...]:
    """The names that a class itself defines, under a guard."""
    external = context.external
    if context.is_external_class(kind) and (kind, "") not in external.lookups:
        external.lookups.add((kind, ""))
        label = f"vars({kind.__name__})"
        source = external.source(Accessor.CALL, external.source_of(kind), _names_in, label)
        with external.restored():
            external.sources.guard(source, GuardKind.EQUAL, _names_in(kind))
    return _names_in(kind)


def _names_in(kind: type) -> tuple[str, ...]:
    return tuple(vars(kind))


class _Super:
    """`super(base, instance)`, for a stand-in that Python's own would not take."""

    def __init__(self, base: type, instance: SubclassArray) -> None:
        self.__thisclass__, self.__self__, self.__self_class__ = base, instance, instance.pytype


def make_super(*args: Any) -> Any:
    """`super(*args)`."""
    return _Super(*args) if SubclassArray in map(type, args) else super(*args)


def _of_super(context: RecordingContext, view: Any, name: str) -> Any:
    instance, kind = view.__self__, view.__self_class__
    later = kind.__mro__[kind.__mro__.index(view.__thisclass__) + 1 :]
    base = next((base for base in later if name in vars(base)), None)
    if base is not None:
        member = lookup(context, base, name)
        found = bind(context, member, None if instance is kind else instance, kind)
        if found is not ABSENT:
            return found
    return getattr(view, name)


def _of_library(context: RecordingContext, value: object, name: str) -> Any:
    """An attribute that a library computes."""
    jitclass = take(Accessor.CLASS_ATTRIBUTE, type(value), "_numba_type_")
    if accessors := getattr(jitclass, "jit_props", {}).get(name):
        return context.hooks.call(accessors["get"])(value)
    if value in context.external:
        if is_array_like(value) and not context.foreign_objects.can_guard(value):
            return effect_calls.run_once(context, getattr, (value, name), {})
        return asked(context, value, name)
    found = getattr(value, name)
    return found if isinstance(value, tuple) else context.shared_memory.attribute(value, found)


def asked(
    context: RecordingContext, value: object, name: str, args: tuple[Any, ...] | None = None
) -> Any:
    """An attribute of an external object, or its method's result, that each call asks for again."""
    external, ask = context.external, _getter(name, args)
    with external.restored():
        found = ask(value)
        is_new_each_time = callable(found) and _is_new(found, ask(value))
    if is_new_each_time and args is None:  # as an indexer is, which no guard would know again
        return effect_calls.run_once(context, getattr, (value, name), {})
    if is_array_like(value):
        context.foreign_objects.require_as_first_seen(value, ask, found)
    parent = external.source_of(value)
    label = f"{external.label(parent)}.{name}"
    label += "" if args is None else f"({', '.join(map(repr, args))})"
    found = external.wrap_once(found, external.source(Accessor.CALL, parent, ask, label))
    if found is ABSENT and args is not None:
        with external.restored():
            getattr(value, name)(*args)  # so that it raises
    return _missing(value, name) if found is ABSENT else found


def _is_new(a: object, b: object) -> bool:
    return a is not b and type(a).__eq__ is object.__eq__ and not isinstance(a, _HAVE_PARTS)


@functools.cache
def _getter(name: str, args: tuple[Any, ...] | None) -> Callable[[Any], Any]:
    def call(value: object) -> Any:
        try:
            return getattr(value, name)(*args or ())
        except Exception:
            return ABSENT

    return (lambda value: getattr(value, name, ABSENT)) if args is None else call


def _missing(value: object, name: str) -> Any:
    raise AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")


def _is_data_descriptor(member: object) -> bool:
    return hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")


def _is_users(function: object) -> bool:
    if isinstance(function, types.FunctionType):
        return is_users_code(function.__code__, function.__globals__)
    return isinstance(function, operator.attrgetter | functools.partial)
