"""Instances of a `jitclass`, whose methods are kernels and whose fields have types."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from numba.core import types
from numba.core.dispatcher import Dispatcher

from pyad.record.numba.values import cast
from pyad.record.state.signals import Restart
from pyad.record.state.stand_ins import StandIn
from pyad.tracing import tracers_in
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_Function = Callable[..., Any]


class Instance(Traced, StandIn):
    """A proxy of a jitclass instance that the function makes. It can hold tracers."""

    __slots__ = ("_fields", "_context", "_numba_type_", "pytype")

    def __init__(self, context: RecordingContext, jitclass: Any) -> None:
        fields = context.undo_log.born(SimpleNamespace())
        values = fields, context, jitclass.class_type.instance_type, jitclass
        for name, value in zip(self.__slots__, values, strict=True):
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        kind, hooks = self._numba_type_, self._context.hooks
        if name in kind.jit_methods:
            return MethodType(kind.jit_methods[name], self)
        if name in kind.jit_props:
            return hooks.call(kind.jit_props[name]["get"])(self)
        if name in kind.jit_static_methods:
            return kind.jit_static_methods[name]
        return hooks.attribute(self._fields, name)

    def __setattr__(self, name: str, value: object) -> None:
        kind, hooks = self._numba_type_, self._context.hooks
        if name in kind.jit_props:
            hooks.call(kind.jit_props[name]["set"])(self, value)
        else:
            hooks.attributes(self._fields)[name] = cast(value, kind.struct[name])

    def left_behind(self) -> NoReturn:
        """Only Numba can make the real one, so record again with that."""
        context: RecordingContext = self._context
        context.speculation.fixed.add(self.pytype.__qualname__)
        context.interrupt(Restart())


def class_of(value: Any) -> types.ClassInstanceType | None:
    """The type of an instance of a jitclass, real or not. None for anything else."""
    kind = value._numba_type_ if type(value) is Instance else vars(type(value)).get("_numba_type_")
    return kind if isinstance(kind, types.ClassInstanceType) else None


def is_jitclass(function: object) -> bool:
    kind = vars(function).get("class_type") if isinstance(function, type) else None
    return isinstance(kind, types.ClassType)


def has_stand_in(context: RecordingContext, function: Any) -> bool:
    """Whether it is a jitclass with no operators, whose instances all stay inside the function."""
    if not is_jitclass(function) or function.__qualname__ in context.speculation.fixed:
        return False
    return all(
        name == "__init__" or not name.startswith("__") for name in function.class_type.jit_methods
    )


def kernel_of(method: Any) -> Dispatcher | None:
    """The dispatcher behind a bound method of a jitclass. None for any other callable."""
    kind = class_of(method.__self__) if type(method) is MethodType else None
    return kind and kind.jit_methods.get(method.__name__)


def if_active(
    context: RecordingContext, followed: _Function, real: _Function, /, *args: Any, **kwargs: Any
) -> Any:
    """Follow a call only if it is given differentiated data, which Numba's objects can't hold."""
    context.locate()
    call = context.place, "numba"  # A replay must do the same, and has no tracers to go by.
    if any(is_ever_active(x) or type(x) is Instance for x in tracers_in((args, kwargs))):
        context.speculation.polyfilled.add(call)
    return (followed if call in context.speculation.polyfilled else real)(*args, **kwargs)
