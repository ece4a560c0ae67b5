"""Operators, comparisons and truth, for operands that are more than numbers and arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.operators import truth_of
from pyad.record import catalog, items, lists
from pyad.record.attributes import special
from pyad.record.sources import ABSENT, Access, take
from pyad.record.steps import TracedRange
from pyad.record.text import Text
from pyad.record.unhooked import Exposure, watching
from pyad.tracing import Array, Choice, Scalar, Tracer
from pyad.tracing.registry import Traced

if TYPE_CHECKING:
    from pyad.record.session import Session

NUMERIC = (catalog.ATOMS - {str, bytes, range}) | {Scalar, Array, Choice}
"""The types whose operators need no help."""

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
BINARY = (*_ARITHMETIC, *_MIRRORS)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, f"__{name}__")
    for name in (*BINARY, *(f"i{n}" for n in _ARITHMETIC), "neg", "pos", "invert")
}


def binary(session: Session, name: str, a: Any, b: Any) -> Any:
    """An arithmetic operator or a rich comparison."""
    if isinstance(a, str | Text) and (
        name == "mod" or (name == "add" and isinstance(b, str | Text))
    ):
        return session.hooks.text(FUNCTIONS[name], a, b)
    mirror = f"__{_MIRRORS.get(name, 'r' + name)}__"
    own, other = special(session, a, f"__{name}__"), special(session, b, mirror)
    if name == "ne" and not own and not other:
        if special(session, a, "__eq__") or special(session, b, "__eq__"):
            return negate(condition(session, binary(session, "eq", a, b)))
    if not own and not other:
        return _native(session, FUNCTIONS[name], a, b)
    if isinstance(a, Tracer | np.ndarray) and getattr(a, "pytype", np.ndarray) is np.ndarray:
        defers = getattr(type(b), "__array_ufunc__", True) is None or hasattr(
            b, "__array_priority__"
        )
        if not defers:
            return _native(session, FUNCTIONS[name], a, b)
    attempts = [(own, b), (other if type(a) is not type(b) or name in _MIRRORS else None, a)]
    if type(a) is not type(b) and isinstance(b, type(a)):
        inherited = take(Access.CLASS_ATTRIBUTE, type(a), mirror)
        if name in _MIRRORS or take(Access.CLASS_ATTRIBUTE, type(b), mirror) is not inherited:
            attempts.reverse()
    for method, operand in attempts:
        if method and (result := method(operand)) is not NotImplemented:
            return result
    return _native(session, FUNCTIONS[name], a, b)


def augmented(session: Session, name: str, a: Any, b: Any) -> Any:
    """The new value of `a` after `a op= b`."""
    method = special(session, a, f"__i{name}__")
    if method and (result := method(b)) is not NotImplemented:
        return result
    if type(a) is list and name == "add":
        for item in list(items.iterate(session, b)):
            lists.append(session, a, item)
        return a
    if method or take(Access.CLASS_ATTRIBUTE, type(a), f"__i{name}__") is ABSENT:
        return binary(session, name, a, b)
    if isinstance(a, catalog.CONTAINERS):
        session.before_reshaping(a, f"it changes a {type(a).__name__} in place")
    elif isinstance(a, np.ndarray):
        session.inputs.met_unhooked(a, is_write=True)
    elif not isinstance(a, Traced):
        return session.hooks.call(getattr(a, f"__i{name}__"))(b)
    return _native(session, FUNCTIONS["i" + name], a, b)


def unary(session: Session, name: str, a: Any) -> Any:
    """`-a`, `+a` or `~a`."""
    method = special(session, a, f"__{name}__")
    return method() if method else _native(session, FUNCTIONS[name], a)


def condition(session: Session, value: Any) -> Any:
    """The truth of `value`: a bool, or a traced one."""
    if isinstance(value, Tracer):
        session.locate()
        return truth_of(value)  # type: ignore[arg-type]
    if method := special(session, value, "__bool__") or special(session, value, "__len__"):
        return condition(session, method())
    if type(value) is list:
        return condition(session, lists.length(session, value))
    if type(value) is TracedRange:
        return condition(session, value.count)
    if isinstance(value, catalog.CONTAINERS):
        if isinstance(value, list):
            lists.open_list(session, value)
        session.outside.open(value)
    elif value in session.outside and not catalog.is_record(value):
        if hasattr(type(value), "__bool__") or hasattr(type(value), "__len__"):
            session.use_once(f"it asks whether a {type(value).__name__} is empty")
    return bool(str(value) if type(value) is Text else value)


def negate(truth: Any) -> Any:
    """`not truth`, for the result of `condition`."""
    return truth ^ True if type(truth) is Scalar else not truth


def identical(session: Session, a: Any, b: Any) -> Any:
    """`a is b`."""
    if a is None or b is None:
        return a is b
    if isinstance(a, Array) and isinstance(b, Array):
        return _same_array(session, a, b)
    for traced, other in (a, b), (b, a):
        if type(traced) is Scalar and type(other) is bool:
            return traced.pytype is bool and traced == other
    outside, frozen = session.outside, session.changes.frozen
    if a is not b and type(a) is type(b):
        for copied in frozen.keys() & {id(a), id(b)}:
            session.setback(
                frozen[copied][1], "it rebinds an object whose identity matters", final=True
            )
        if a in outside and b in outside:
            outside.relate(outside.rows[id(a)], outside.rows[id(b)], same=False)
    return a is b


def contains(session: Session, container: Any, item: Any) -> Any:
    """`item in container`."""
    if method := special(session, container, "__contains__"):
        return condition(session, method(item))
    if type(container) is dict:
        return session.hooks.has_key(container, item)
    if isinstance(container, dict | set | frozenset):
        session.outside.open(container)
        return items.key(session, item) in container
    if isinstance(container, Array):
        return condition(session, np.any(binary(session, "eq", container, item)))
    if isinstance(container, str | Text):
        return (str(item) if type(item) is Text else item) in str(container)
    if type(container) in (range, TracedRange) and type(item) is not Scalar:
        return item in (container if type(container) is range else container.real())
    if container in session.outside and not isinstance(container, list):
        if hasattr(type(container), "__contains__"):
            return session.hooks.call(container.__contains__)(item)
    tests = []
    for member in items.iterate(session, container):
        found = identical(session, member, item) is True or condition(
            session, session.hooks.compare("eq", member, item)
        )
        if found is True:
            return True
        tests.append(found)
    return reduce(operator.or_, tests, False)


def _same_array(session: Session, a: Array, b: Array) -> Any:
    if a is b:
        return True
    session.locate()
    for choice, other in (a, b), (b, a):
        if isinstance(choice, Choice):
            cases = [
                (choice.selector == k) & _same_array(session, option, other)
                for k, option in enumerate(choice.options)
            ]
            return reduce(operator.or_, cases)
    if site := session.aliases.linking_site(a, b):
        session.setback(site, "it rebinds an array whose identity matters")
    first, second = session.inputs.imported(a), session.inputs.imported(b)
    if first and second and first.tracer is a and second.tracer is b:
        session.outside.relate(first.row, second.row, same=first.real is second.real)
        return first.real is second.real
    return a is b


def _native(session: Session, function: Callable[..., Any], *operands: Any) -> Any:
    exposure = Exposure(session)
    is_sequence = function in (operator.add, operator.mul) and not any(
        isinstance(operand, Array | np.ndarray) for operand in operands
    )
    plain = []
    for operand in operands:
        if is_sequence and type(operand) is list:
            lists.open_list(session, operand)
        elif not (is_sequence and type(operand) is tuple):
            exposure.expose(operand)
        if function in (operator.eq, operator.ne) and type(operand).__eq__ is object.__eq__:
            session.outside.pin(operand)
        plain.append(session.hooks.plain(operand))
    session.locate()
    if exposure.unguarded:
        session.use_once(f"it computes with a {type(exposure.unguarded[0]).__name__}")
    if exposure.has_code:
        with watching(session):
            return session.hooks.result(function(*plain))
    result = function(*plain)
    return (
        session.changes.born(result)
        if type(result) in (list, dict, set) and result is not plain[0]
        else session.hooks.result(result)
    )
