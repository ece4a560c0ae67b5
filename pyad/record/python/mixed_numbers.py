"""Operations that would show the real type of a mixed number. Each type gets an arm of a branch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record.control_flow import branches
from pyad.record.control_flow.promotion import kind_of
from pyad.record.control_flow.variables import cells_of
from pyad.record.syntax import Site
from pyad.tracing import Array, Scalar
from pyad.tracing.mixed import (
    NARROW,
    as_kind,
    has_kind,
    is_mixed,
    is_narrow,
    kinds_of,
    settled,
    traced_as,
)
from pyad.tracing.scalars import DTYPES

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext
    from pyad.recording.sources import SourceLine

_COMPARISONS = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge}
_LOGICAL = {operator.and_, operator.or_, operator.xor, operator.iand, operator.ior, operator.ixor}
_SEQUENCES = (list, tuple)
_RANKS = {"i": 0, "u": 0, "f": 1, "c": 2}


def operate(context: RecordingContext, function: Callable[..., Any], *operands: object) -> Any:
    """One of Python's operators, on numbers and arrays."""
    k = next((k for k, x in enumerate(operands) if is_mixed(x)), None)
    if k is None or not _shows_in_operator(function, operands):
        return function(*operands)
    return _by_kind(context, functools.partial(operate, context, function), operands, k)


def call(
    context: RecordingContext, function: Callable[..., Any], /, *args: object, **kwargs: object
) -> Any:
    """`function(*args, **kwargs)`, for a numeric function that may be given mixed numbers."""
    if not (holds_narrow(args) or holds_narrow([*kwargs.values()])):
        return function(*args, **kwargs)
    names, values = [*kwargs], [*args, *kwargs.values()]

    def again(*values: object) -> Any:
        keywords = dict(zip(names, values[len(args) :], strict=True))
        return call(context, function, *values[: len(args)], **keywords)

    k = next((k for k, value in enumerate(values) if is_narrow(value)), None)
    return again(*with_real_types(values)) if k is None else _by_kind(context, again, values, k)


def shows_in_promotion(operands: Sequence[Any]) -> bool:
    """Whether the dtype in which NumPy combines these may depend on the path."""
    dtypes = [x.dtype for x in operands if _is_strong(x)]
    return any(
        not dtypes or len({np.result_type(*dtypes, kind(0)) for kind in kinds_of(x)}) > 1
        for x in filter(is_narrow, operands)
    )


def any_kind(value: Any, test: Callable[[type], bool]) -> Any:
    """Whether the type of a number passes `test`: a bool, or a traced one."""
    passing = [kind for kind in kinds_of(value) if test(kind)]
    if len(passing) == len(kinds_of(value)):
        return True
    return functools.reduce(operator.or_, (has_kind(value, kind) for kind in passing), False)


def holds_narrow(value: Any, within: tuple[type, ...] = _SEQUENCES) -> bool:
    """Whether `value` is a mixed number with a narrow type, or nested sequences with one."""
    if type(value) in within:
        return any(holds_narrow(item, within) for item in value)
    return is_narrow(value)


def with_real_types(value: Any, within: tuple[type, ...] = _SEQUENCES) -> Any:
    """`value`, or a copy in which each such number has one type, under a check."""
    if is_narrow(value):
        return settled(value)
    if holds_narrow(value, within):
        return type(value)(with_real_types(item, within) for item in value)
    return value


def _is_strong(value: object) -> bool:
    if type(value) is Scalar:
        return not (value.mix or value.weak)
    return isinstance(value, Array | np.ndarray | np.generic)


def _shows_in_operator(function: Callable[..., object], operands: tuple[Any, ...]) -> bool:
    kinds = {DTYPES[kind].kind if (kind := kind_of(x)) else "" for x in operands}
    if kinds == {"b"}:  # True + True is 2, but not for NumPy's.
        return function not in _COMPARISONS | _LOGICAL
    is_exact = function in _COMPARISONS and kinds <= set("biu")
    return not is_exact and shows_in_promotion(operands)


def _by_kind(
    context: RecordingContext, function: Callable[..., Any], args: Sequence[Any], k: int
) -> Any:
    """`function(*args)`, with each type that argument `k` may have."""
    value, results = args[k], []

    def given(number: Scalar) -> Any:
        return function(*args[:k], number, *args[k + 1 :])

    def arm(kind: type) -> Any:
        results.append(given(as_kind(value, kind)))
        return _like(results[-1], results[0])

    def among(first: type, *others: type) -> Any:
        if not others:
            return arm(first)
        context.locate()
        site = _site(context.place, len(context.regions))
        arms = lambda: arm(first), lambda: among(*others)
        result = branches.staged(context, site, has_kind(value, first), cells_of(site), *arms)
        return given(settled(value)) if result is branches.UNSTAGED else result

    return among(*kinds_of(value))


@functools.lru_cache(maxsize=4096)
def _site(place: SourceLine, depth: int) -> Site:
    return Site(place)


def _like(value: Any, other: object) -> Any:
    """A number in a form that one carry can hold together with `other`, if that is narrower."""
    kind, narrow = kind_of(value), kind_of(other)
    if not kind or not narrow or kind is narrow or narrow not in NARROW:
        return value
    is_lower = _RANKS.get(DTYPES[kind].kind, 0) <= _RANKS[DTYPES[narrow].kind]
    return traced_as(value, narrow) if is_lower else value
