"""Operators, comparisons and truth, for operands that are more than numbers and arrays."""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, ItemsView, KeysView
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.object_arrays import is_object_array, object_array
from pyad.library.python.operators import truth_of
from pyad.record.control_flow import appends, lookups
from pyad.record.control_flow.iterables import TracedRange
from pyad.record.foreign.foreign_objects import is_bare_array
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import Escape, watching
from pyad.record.python import items
from pyad.record.python.attributes import array_in, array_of_table, special
from pyad.record.python.mixed_numbers import with_real_types
from pyad.record.state.signals import Restart
from pyad.recording.sources import ABSENT, Accessor, take
from pyad.support import trace_rules
from pyad.tracing import Array, Choice, Scalar, Tracer
from pyad.tracing.elements import real
from pyad.tracing.mixed import has_kind, kinds_of
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import SubclassArray

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

NUMERIC = (trace_rules.ATOMS - {str, bytes, range}) | {Scalar, Array, Choice}
"""The types whose operators need no help."""

_SEARCHED = (list, tuple, deque, range, TracedRange, np.ndarray, KeysView, ItemsView)
"""Where `in` compares with each member in turn."""
_LOOKED_UP = {dict, defaultdict, OrderedDict, set, frozenset, list, tuple, type(dict.keys({}))}
"""Where `in` can search for a number at run time."""
ARITHMETIC: list[str] = (
    "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
)
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
BINARY: tuple[str, ...] = (*ARITHMETIC, *_MIRRORS)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, f"__{name}__")
    for name in (*BINARY, *(f"i{n}" for n in ARITHMETIC), "neg", "pos", "invert")
}


def mirror_of(name: str) -> str:
    """The method of the right operand."""
    return f"__{_MIRRORS.get(name, 'r' + name)}__"


def binary(context: RecordingContext, name: str, a: object, b: object) -> Any:
    """An arithmetic operator or a rich comparison."""
    if isinstance(a, str | Text) and (
        name == "mod" or (name == "add" and isinstance(b, str | Text))
    ):
        return context.hooks.text(FUNCTIONS[name], a, b)
    if SubclassArray in (type(a), type(b)):
        return context.subclasses.binary(name, a, b)
    mirror = mirror_of(name)
    own, other = special(context, a, f"__{name}__"), special(context, b, mirror)
    if name == "ne" and not own and not other:
        if special(context, a, "__eq__") or special(context, b, "__eq__"):
            return negate(condition(context, binary(context, "eq", a, b)))
    if not own and not other:
        return _native(context, FUNCTIONS[name], a, b)
    if isinstance(a, Tracer | np.ndarray) and getattr(a, "pytype", np.ndarray) is np.ndarray:
        defers = getattr(type(b), "__array_ufunc__", True) is None or hasattr(
            b, "__array_priority__"
        )
        if not defers:
            return _native(context, FUNCTIONS[name], a, b)
    attempts = [(own, b), (other if type(a) is not type(b) or name in _MIRRORS else None, a)]
    if type(a) is not type(b) and isinstance(b, type(a)):
        inherited = take(Accessor.CLASS_ATTRIBUTE, type(a), mirror)
        if name in _MIRRORS or take(Accessor.CLASS_ATTRIBUTE, type(b), mirror) is not inherited:
            attempts.reverse()
    for method, operand in attempts:
        if method and (result := method(operand)) is not NotImplemented:
            return result
    return _native(context, FUNCTIONS[name], a, b)


def augmented(context: RecordingContext, name: str, a: object, b: object) -> Any:
    """The new value of `a` after `a op= b`."""
    if type(a) is SubclassArray or (isinstance(a, Array) and type(b) is SubclassArray):
        return context.subclasses.augmented(name, a, b)
    method = special(context, a, f"__i{name}__")
    if method and (result := method(b)) is not NotImplemented:
        return result
    if type(a) is list and name == "add":
        for item in list(items.iterate(context, b)):
            appends.append(context, a, item)
        return a
    if method or take(Accessor.CLASS_ATTRIBUTE, type(a), f"__i{name}__") is ABSENT:
        return binary(context, name, a, b)
    if isinstance(a, trace_rules.CONTAINERS):
        context.before_reshaping(a, f"it changes a {type(a).__name__} in place")
    elif isinstance(a, np.ndarray):
        context.inputs.met_unhooked(a, is_write=True)
        if is_object_array(a) and isinstance(b, Traced):
            return FUNCTIONS["i" + name](a, object_array(b))
    elif not isinstance(a, Traced):
        return context.hooks.call(getattr(a, f"__i{name}__"))(b)
    return _native(context, FUNCTIONS["i" + name], a, b)


def unary(context: RecordingContext, name: str, a: object) -> Any:
    """`-a`, `+a` or `~a`."""
    method = special(context, a, f"__{name}__")
    return method() if method else _native(context, FUNCTIONS[name], a)


def condition(context: RecordingContext, value: object) -> Any:
    """The truth of `value`: a bool, or a traced one."""
    if isinstance(value, Tracer):
        context.locate()
        return truth_of(value)  # type: ignore[arg-type]
    if method := special(context, value, "__bool__") or special(context, value, "__len__"):
        return condition(context, method())
    if type(value) is list:
        return condition(context, appends.length(context, value))
    if type(value) is TracedRange:
        return condition(context, value.count)
    if isinstance(value, trace_rules.CONTAINERS):
        if isinstance(value, list):
            appends.open_list(context, value)
        context.external.open(value)
    elif value in context.external and not trace_rules.is_record(value):
        if hasattr(type(value), "__bool__") or hasattr(type(value), "__len__"):
            context.foreign_objects.before_reading([value], "asks for the truth of")
    return bool(str(value) if type(value) is Text else value)


def negate(truth: object) -> Any:
    """`not truth`, for the result of `condition`."""
    return truth ^ True if type(truth) is Scalar else not truth


def identical(context: RecordingContext, a: object, b: object) -> Any:
    """`a is b`."""
    if a is None or b is None:
        return a is b
    if isinstance(a, Array) and isinstance(b, Array):
        return _same_array(context, a, b)
    if a is not b and Scalar in (type(a), type(b)):
        return _same_number(context, a, b)
    external, frozen = context.external, context.undo_log.frozen
    if type(a) is type(b) is SubclassArray:
        if a.pytype is not b.pytype:
            return False
        if vars(a) is vars(b):  # One external instance has a stand-in for each way to it.
            return True
    if a is not b and type(a) is type(b):
        for copied in frozen.keys() & {id(a), id(b)}:
            context.restart_with(
                frozen[copied][1], "it rebinds an object whose identity matters", final=True
            )
        if a in external and b in external:
            same = external.twin_of.get(id(a), a) is external.twin_of.get(id(b), b)
            external.relate(external.source_by_id[id(a)], external.source_by_id[id(b)], same=same)
            return same
    return a is b


def contains(context: RecordingContext, container: Any, item: Any) -> Any:
    """`item in container`."""
    if method := special(context, container, "__contains__"):
        return condition(context, method(item))
    if type(container) in _LOOKED_UP and lookups.varies(context, item):
        if match := lookups.search(context, list(items.iterate(context, container)), item):
            return match.is_found
    if type(container) is dict:
        return context.hooks.has_key(container, item)
    if isinstance(container, dict | set | frozenset):
        context.external.open(container)
        return items.key(context, item) in container
    if isinstance(container, Array):
        return condition(context, np.any(binary(context, "eq", container, item)))
    if isinstance(container, str | Text):
        return (str(item) if type(item) is Text else item) in str(container)
    if type(container) in (range, TracedRange) and type(item) is not Scalar:
        return item in (container if type(container) is range else container.real())
    if hasattr(type(container), "__contains__") and not isinstance(container, _SEARCHED):
        return context.hooks.call(container.__contains__)(item)
    tests = []
    for member in items.iterate(context, container):
        is_itself = (
            member is item
            if Scalar in (type(member), type(item))
            else identical(context, member, item)
        )
        found = is_itself is True or condition(context, context.hooks.compare("eq", member, item))
        if found is True:
            return True
        tests.append(found)
    return reduce(operator.or_, tests, False)


def _same_number(context: RecordingContext, a: Any, b: Any) -> Any:
    """There is one object for each bool, Python's and NumPy's, and for each small int."""
    context.locate()
    found: Any = False
    for kind in bool, np.bool_, int:
        if kind in kinds_of(a) and kind in kinds_of(b):
            same = has_kind(a, kind) & has_kind(b, kind) & condition(context, a == b)
            found |= same & condition(context, (a >= -5) & (a <= 256)) if kind is int else same
    if found is not False or {*kinds_of(a)}.isdisjoint({*kinds_of(b)} - {bool, np.bool_, int}):
        return found
    differ = condition(context, (a != b) & ((a == a) | (b == b)))
    if type(differ) is Scalar:
        differ = context.trace.assume(real(differ.expr), "two numbers under `is` differ")
    return not differ and _is_one_object(context, a, b)


def _is_one_object(context: RecordingContext, a: object, b: object) -> bool:
    """For equal numbers. A staged site would have made two tracers of one."""
    if context.speculation.stages:
        context.speculation.stages = False
        context.interrupt(Restart())
    first, second = map(context.inputs.real_number, (a, b))
    if first is not a or second is not b:
        context.mark_uncacheable("it asks whether two equal numbers are one object")
    return first is second


def _same_array(context: RecordingContext, a: Array, b: Array) -> Any:
    if a is b:
        return True
    context.locate()
    for choice, other in (a, b), (b, a):
        if isinstance(choice, Choice):
            cases = [
                (choice.selector == k) & _same_array(context, option, other)
                for k, option in enumerate(choice.options)
            ]
            return reduce(operator.or_, cases)
    if site := context.aliases.linking_site(a, b):
        context.restart_with(site, "it rebinds an array whose identity matters")
    first, second = context.inputs.imported(a), context.inputs.imported(b)
    if first and second and first.tracer is a and second.tracer is b:
        context.external.relate(first.source, second.source, same=first.real is second.real)
        return first.real is second.real
    return a is b


def _native(context: RecordingContext, function: Callable[..., Any], *operands: object) -> Any:
    if any(isinstance(operand, Array | np.ndarray) for operand in operands):
        operands = tuple(array_in(context, operand) for operand in operands)
    if any(isinstance(operand, Tracer) for operand in operands):
        operands = tuple(array_of_table(context, x) if is_bare_array(x) else x for x in operands)
    escape = Escape(context)
    is_sequence = function in (operator.add, operator.mul) and not any(
        isinstance(operand, Array | np.ndarray) for operand in operands
    )
    plain = []
    for operand in operands:
        if is_sequence and type(operand) is list:
            appends.open_list(context, operand)
        elif not (is_sequence and type(operand) is tuple):
            escape.expose(operand)
        if function in (operator.eq, operator.ne) and type(operand).__eq__ is object.__eq__:
            context.external.pin(operand)
        plain.append(context.hooks.plain(operand))
    context.locate()
    if any(isinstance(operand, Array) for operand in plain):
        plain = with_real_types(plain)
    context.foreign_objects.before_reading(escape.unguarded, "computes with")
    if escape.has_code:
        with watching(context):
            return context.hooks.result(function(*plain))
    result = function(*plain)
    return (
        context.undo_log.born(result)
        if type(result) in (list, dict, set) and result is not plain[0]
        else context.hooks.result(result)
    )
