"""The user's functions and classes, as they are called while recording."""

from __future__ import annotations

import dataclasses
import linecache
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.foreign.untraced_frames import without_source
from pyad.record.python import attributes
from pyad.record.syntax import ORIGINS, rewritten
from pyad.record.syntax.source import lend_source
from pyad.recording.sources import Accessor, GuardKind
from pyad.support.convention import signature_of
from pyad.support.ownership import is_users_code
from pyad.tracing.subclass_arrays import class_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def hooked(context: RecordingContext, function: types.FunctionType) -> Callable[..., Any]:
    """The stand-in for an external function: its code rewritten, its cells and defaults wrapped."""
    external = context.external
    source = external.source_of(function)
    label = external.label(source)
    # cloudpickle makes equal code and new globals each time that it loads a function.
    definition = f"the definition of {label}"
    part = external.source(Accessor.ATTRIBUTE, source, "__code__", definition)
    external.sources.guard(part, GuardKind.EQUAL, function.__code__)
    if external.sources.entries[source].access is not Accessor.OBJECT:
        if is_module_namespace(function.__globals__):
            part = external.source(Accessor.ATTRIBUTE, source, "__globals__", definition)
            external.sources.guard(part, GuardKind.IS, function.__globals__)
        else:
            external.wrap(
                function.__globals__, external.source(Accessor.ATTRIBUTE, source, "__globals__", "")
            )
    external.globals(function.__globals__)
    # A function that was defined under other hooks runs from its own source under these.
    code = ORIGINS.get(function, function.__code__)
    free = function.__code__.co_freevars
    cells = {name: external.cell(function, free.index(name), name) for name in code.co_freevars}
    if code.co_filename.startswith("<") and not is_module_namespace(function.__globals__):
        # cloudpickle hides the file's name in the code, and keeps it in the globals.
        lend_source("".join(linecache.getlines(str(function.__globals__.get("__file__", "")))))
    form = rewritten(code, function.__globals__, staged=context.is_traced)
    if form is None:
        made = types.FunctionType(code, function.__globals__, None, None, tuple(cells.values()))
    else:
        made = form.bind(function, cells, context.definitions.hooks_cell)
    if function.__defaults__:
        made.__defaults__ = external.member(
            function, Accessor.ATTRIBUTE, "__defaults__", " defaults"
        )
    if function.__kwdefaults__:
        keywords = external.member(function, Accessor.ATTRIBUTE, "__kwdefaults__", " defaults")
        external.open(keywords, ordered=False)
        made.__kwdefaults__ = keywords
    context.definitions.inner.add(made)
    return made if form else without_source(context, made)


def is_module_namespace(namespace: dict[str, Any]) -> bool:
    """Whether a function's globals are those of an imported module."""
    return getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is namespace


def construct(context: RecordingContext, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__(kind, ...)`."""
    hooks = context.hooks
    new = attributes.bind(context, attributes.lookup(context, kind, "__new__"), None, kind)
    if new is object.__new__:
        instance = context.undo_log.born(object.__new__(kind))
    elif new is np.ndarray.__new__ or (
        isinstance(new, types.FunctionType) and is_users_code(new.__code__, new.__globals__)
    ):
        instance = hooks.call(new)(kind, *args, **kwargs)
    else:
        given = map(hooks.plain, args) if issubclass(kind, BaseException) else args
        instance = context.undo_log.born(new(kind, *given, **kwargs))
    if kind in class_of(instance).__mro__:
        initializer = attributes.lookup(context, class_of(instance), "__init__")
        if initializer is not object.__init__:
            hooks.call(initializer)(instance, *args, **kwargs)
        elif new is object.__new__ and (args or kwargs):
            raise TypeError(f"{kind.__name__}() takes no arguments")
    return instance


def initialize_dataclass(
    context: RecordingContext,
    initializer: types.FunctionType,
    instance: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> None:
    """What the `__init__` that `dataclasses` wrote does. It has no source to rewrite."""
    hooks = context.hooks
    owner: Any = next(c for c in type(instance).__mro__ if vars(c).get("__init__") is initializer)
    given = signature_of(initializer).bind(instance, *args, **kwargs).arguments
    stored = {field.name for field in dataclasses.fields(owner)}
    store = attributes.put_plain if owner.__dataclass_params__.frozen else attributes.put
    extras = []
    for name, field in owner.__dataclass_fields__.items():
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            value = hooks.call(field.default_factory)()
        elif field.default is not dataclasses.MISSING:
            is_external = context.is_external_class(owner)
            value = context.external.root(field.default, name) if is_external else field.default
        else:
            continue
        if name in stored:
            store(context, instance, name, value)
        elif name in initializer.__code__.co_varnames:
            extras.append(value)
    if hasattr(owner, "__post_init__"):
        hooks.call(hooks.attribute(instance, "__post_init__"))(*extras)
