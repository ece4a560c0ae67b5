"""Calls of code that has no hooks and no effects: a library's, and cheap queries."""

from __future__ import annotations

import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.library.base.fallback import call_on_real_values, concrete_tree
from pyad.polyfills import polyfill_for
from pyad.record.control_flow import appends
from pyad.record.effects import effect_calls
from pyad.record.effects.dates import LazyTime
from pyad.record.foreign.reachability import require_current
from pyad.record.foreign.untraced_frames import Escape, declared_slots, watching
from pyad.record.python import attributes, items, mixed_numbers
from pyad.record.state.external import contents_of, holds
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT, Accessor
from pyad.support import trace_rules
from pyad.support.ownership import LINEAR_OPERATORS, is_science_file
from pyad.support.rule_table import SUBSTITUTES
from pyad.tracing import Array, Choice, Scalar, tracers_in
from pyad.tracing.concretisation import is_active
from pyad.tracing.registry import ArrayHolder

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_SIMPLE = (trace_rules.ATOMS - {range}) | {Scalar, Array, Choice}
_TAKE_LISTS_AS_ARRAYS = {np.array, np.asarray, np.stack, np.sum, np.mean, np.max, np.min}
_READ_AN_ATTRIBUTE = (np.imag, np.ndim, np.real, np.shape, np.size)
"""Of an object that has one by their name, they give that."""
_CONVERTERS = ("array", "asanyarray", "asarray", "ascontiguousarray")
_TAKE_TABLES_AS_ARRAYS = {
    "append", "column_stack", "concatenate", "convolve", "copyto", "dot", "einsum", "hstack",
    "interp", "outer", "polyval", "searchsorted", "stack", "trapezoid", "vstack", "where",
}  # fmt: skip
"""NumPy converts their arguments first. Others may leave the work to a Series, and return one."""
_INDEX_TRICKS = tuple({type(x) for x in (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)})
_FUNCTIONS = (types.FunctionType, types.MethodType, partial)


def query(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A cheap query of the outside world, which the guards repeat on each call."""
    args, pairs = items.key(context, (args, tuple(kwargs.items())))
    external, owner = context.external, getattr(function, "__self__", None)
    name = (id(owner), function.__name__ if owner is not None else function, args, pairs)
    if name not in external.queries:

        def ask(_: object) -> Any:
            try:
                return function(*args, **dict(pairs))
            except Exception:
                return ABSENT

        external.pin(owner)
        with context.untraced():
            answer = ask(None)
        label = f"{function.__name__}({', '.join(map(repr, args))})"
        source = external.source(Accessor.CALL, external.source_of(ask, label), ask, label)
        external.queries[name] = external.wrap(answer, source)
    if external.queries[name] is ABSENT:
        with context.untraced():
            function(*args, **dict(pairs))  # so that it raises
    return external.queries[name]


def of_table(
    context: RecordingContext, method: types.MethodType, /, *args: Any, **kwargs: Any
) -> Any:
    """A column of a table, or its array. Guards can ask for it again, if no effect comes first."""
    table: Any = method.__self__
    is_column = all(type(arg) is str for arg in args) if args else table.ndim == 1
    if is_column and not kwargs and context.foreign_objects.can_guard(table):
        return attributes.asked(context, table, method.__name__, args)
    return effect_calls.run_now(context, method, args, kwargs)


def of_library(
    context: RecordingContext,
    original: Callable[..., Any],
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`function`, which takes tracers in place of `original`."""
    call = partial(_on_tracers, context, original, function, args, kwargs)
    return context.library_source.call_operation(original, call)


def _on_tracers(
    context: RecordingContext,
    original: Callable[..., Any],
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    context.locate()
    if mixed_numbers.holds_narrow((args, *kwargs.values())):
        is_plain_ufunc = isinstance(original, np.ufunc) and _SIMPLE.issuperset(map(type, args))
        if not is_plain_ufunc or mixed_numbers.shows_in_promotion(args):
            function = partial(mixed_numbers.call, context, function)
    if not kwargs and _SIMPLE.issuperset(map(type, args)):
        return context.text_taint.parsed(
            function(*args), (args, getattr(function, "__self__", None))
        )
    if (
        context.staging.append_buffers
        and args
        and any(original is known for known in _TAKE_LISTS_AS_ARRAYS)
    ):
        if found := appends.gathered(context, args[0]):
            args = (appends.as_new_array(context, found[0]), *args[1:])
    holder = next((x for x in (*args, *kwargs.values()) if isinstance(x, ArrayHolder)), None)
    if holder is not None and trace_rules.package(original) != "builtins":
        return holder.take_call(original, args, kwargs)
    if len(args) == 1 and not kwargs and any(original is known for known in _READ_AN_ATTRIBUTE):
        if trace_rules.is_record(args[0]) and not hasattr(type(args[0]), "__array_function__"):
            with suppress(AttributeError), context.hooks.trying():
                return attributes.get(context, args[0], original.__name__)
    passes_them_on = any(isinstance(arg, _FUNCTIONS) for arg in args)
    if not passes_them_on and trace_rules.package(original) not in ("builtins", "cmath", "math"):
        args = _with_arrays(context, args, getattr(original, "__name__", ""))
    if context.is_traced and context.subclasses.is_involved(original, args, kwargs):
        return context.subclasses.call(original, args, kwargs)
    return call_exposed(context, function, args, kwargs, wrap=_followed)


def of_untraced_array(context: RecordingContext, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of an array of text or objects. It runs for real, on any tracers among those."""
    array = method.__self__
    if method.__name__ == "astype" and any(True for _ in tracers_in(array)):
        return context.hooks.call(np.array)(array, *args[:1], **kwargs)
    context.locate()
    return context.hooks.result(call_exposed(context, method, args, kwargs, _followed, array))


def _with_arrays(context: RecordingContext, values: Any, name: str) -> Any:
    """`values`, or a copy with arrays for the objects that stand for one."""
    if isinstance(values, ArrayHolder):
        return values.held_array()
    if type(values) not in (tuple, list):
        kind = type(values)
        converts = name in _TAKE_TABLES_AS_ARRAYS and not hasattr(kind, "__array_function__")
        if converts or (name in _CONVERTERS and context.is_users_class(kind)):
            values = attributes.array_of_table(context, values)
        is_operator = name.startswith("__")
        return attributes.array_in(context, values, "__array_priority__" if is_operator else name)
    old = list(items.iterate(context, values))
    new = [x if type(x) in _SIMPLE else _with_arrays(context, x, name) for x in old]
    return values if all(map(operator.is_, old, new)) else type(values)(new)


def _followed(context: RecordingContext, value: Any) -> Any:
    """An argument of a library's function: if it is a function itself, the hooked one."""
    if type(value) is LazyTime:
        return value.real()
    if _is_operator(value):
        from pyad.library.scipy.linear_operators import HookedOperator

        return HookedOperator(value, context.hooks.call, partial(_as_it_is, context, value))
    is_kernel = hasattr(type(value), "__numba__")
    if (
        isinstance(value, _FUNCTIONS)
        or is_kernel
        or (value in SUBSTITUTES and not isinstance(value, type))
        or (trace_rules.is_record(value) and callable(value))
    ):
        return context.hooks.call(value)
    return value


def _is_operator(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get(LINEAR_OPERATORS), "LinearOperator", ()))


def _as_it_is(context: RecordingContext, owner: object) -> object:
    """An object that the program may call with no hooks, if it is older than the call."""
    if owner not in context.external:
        return None
    require_current(context, owner)
    context.external.pin(owner)
    return owner


def call_exposed(
    context: RecordingContext,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    wrap: Callable[[RecordingContext, Any], Any],
    owner: object = None,
) -> Any:
    """Call code behind the hooks, which can reach its arguments and the `owner` of its method."""
    escape = Escape(context)
    escape.expose(owner)

    def given(value: Any) -> Any:
        wrapped = wrap(context, value)
        if wrapped is value:
            escape.expose(value)
            if isinstance(value, types.GeneratorType | map | filter | zip):
                return map(partial(escape.exposing, lambda item: item), value)
        return context.hooks.plain(wrapped)

    args, kwargs = [given(value) for value in args], {k: given(v) for k, v in kwargs.items()}
    context.foreign_objects.before_reading(escape.unguarded, "computes with")
    own = getattr(function, "__self__", None)
    within_reach = escape.containers + [own] * isinstance(own, trace_rules.CONTAINERS)
    with (
        _denying_changes(context, within_reach, escape.records),
        context.shared_memory.watching_for_views(escape.array_likes),
    ):
        with watching(context) if escape.has_code else nullcontext():
            result = function(*args, **kwargs)
    return context.text_taint.parsed(result, (args, kwargs, own))


@contextmanager
def _denying_changes(
    context: RecordingContext, containers: list[Any], records: list[Any]
) -> Iterator[None]:
    """Give up the regions in which code that is not known as a mutator changes one of these."""
    is_older = context.undo_log.regions_since
    before = [(x, contents_of(x)) for x in containers if is_older(x)]
    slots = [slot for record in filter(is_older, records) for slot in declared_slots(record)]
    values = [slot.get() for slot in slots]
    try:
        yield
    finally:
        for slot, old in zip(slots, values, strict=True):
            if (new := slot.get()) is not old:  # A slot's store can be logged after the event.
                slot.put(old)
                context.store(slot, new)
        changed = [(x, contents) for x, contents in before if not holds(x, contents)]
        for container, contents in changed:
            put(Target.CONTENTS, container, None, contents)
        for container, _ in changed:
            context.abort_staging(
                f"a library changes a {type(container).__name__} in it", container
            )


def owner_of(function: object) -> object:
    """The object whose state a call may use, or None. A callable object is its own."""
    owner = getattr(function, "__self__", None) if hasattr(function, "__name__") else function
    is_class_method = isinstance(owner, type) and trace_rules.definer(function) is not type
    return None if is_class_method or isinstance(owner, types.ModuleType) else owner


def _needs_source(function: Callable[..., Any], *arguments: object) -> bool:
    """Whether only the source of a function of NumPy or SciPy could give its derivative."""
    source = getattr(function, "_implementation", function)
    if type(source) is not types.FunctionType or not is_science_file(source.__code__.co_filename):
        return False
    return any(map(is_active, tracers_in(arguments))) and not polyfill_for(function)


def on_real_values(
    context: RecordingContext, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A pure function that needs real values."""
    cause = f"`{trace_rules.real_name(function)}` needs real values"
    owner = owner_of(function)
    if isinstance(owner, trace_rules.VALUES + trace_rules.FIXED + _INDEX_TRICKS):
        owner = None
    elif trace_rules.package(function) not in ("numpy", "scipy"):
        owner = None  # Python's own have no state that matters.
    context.locate()
    if _needs_source(function, args, kwargs):
        with suppress(UnsupportedError):  # It is refused below, under its own name.
            return context.library_source.call_unlisted(function, args, kwargs)
    context.shared_memory.before_holder_use(owner)
    if owner in context.external:
        require_current(context, owner)
        context.mark_uncacheable(f"it computes with a {type(owner).__name__}")
    elif owner is not None:
        context.abort_staging(f"it uses a {type(owner).__name__} that was made before it", owner)

    def wrap(context: RecordingContext, value: Any) -> Any:
        followed = _followed(context, value)
        if followed is value or not callable(followed) or _is_operator(value):
            return followed
        traced = context.hooks.result
        return lambda *a, **k: concrete_tree(followed(*traced(a), **traced(k)), cause)

    def call(*args: Any, **kwargs: Any) -> Any:
        return context.hooks.result(call_on_real_values(function, cause, *args, **kwargs))

    return context.undo_log.born(call_exposed(context, call, args, kwargs, wrap))
