"""Python's builtins, on tracers."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base import arithmetic
from pyad.library.base.custom_calls import routine
from pyad.library.base.elementwise import choose_where, make_complex, scalar_result
from pyad.library.base.operands import (
    as_array,
    assemble,
    known_int,
    operand,
    promoted,
    scalar_as,
    size_along,
)
from pyad.library.numpy.attributes import example_value
from pyad.library.numpy.reductions import sum_in_runs
from pyad.library.python.operators import only_element, truth_of
from pyad.tracing import mixed
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT, INT, DType, convert, op, real, select
from pyad.tracing.registry import Traced, implements, method
from pyad.tracing.scalars import PYTHON_DTYPES, Mix, Scalar, as_scalar, number_type
from pyad.tracing.tracer import Tracer


def _on_tracer(
    function: Callable[..., Any], kind: type = Tracer
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an implementation for calls whose first argument is a tracer."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            traced = args and isinstance(args[0], kind)
            return (implementation if traced else function)(*args, **kwargs)

        implements(function, creates=True)(call)
        return implementation

    return register


_on_tracer(float)(lambda x: arithmetic.converted(only_element(operand(x)), float))
_on_tracer(int)(lambda x: arithmetic.converted(only_element(operand(x)), int))
_on_tracer(bool)(truth_of)
_on_tracer(len)(lambda x: size_along(x.dims[0]) if x.dims else len(example_value(x)))
_on_tracer(isinstance, Traced)(lambda x, kinds: issubclass(x.pytype, kinds))
_on_tracer(hasattr)(lambda x, name: hasattr(x.pytype, name))
_on_tracer(type, Traced)(lambda x: x.pytype)
for _function in (abs, divmod, pow):
    implements(_function, creates=True)(_function)  # they reach the tracers' own methods


@implements(complex)
def complex_(real: Any = 0, imag: Any = 0) -> Any:
    a, b = (arithmetic.converted(only_element(operand(x)), complex) for x in (real, imag))
    if operand(real).dtype.kind == "c" or operand(imag).dtype.kind == "c":
        return a + b * 1j
    return make_complex(a.real, b.real).item()


def rounded(ufunc: np.ufunc, x: Any) -> Any:
    """A number rounded to a Python int."""
    x = only_element(operand(x))
    return arithmetic.converted(as_scalar(ufunc(x)) if x.dtype.kind == "f" else x, int)


method("__floor__")(functools.partial(rounded, np.floor))
method("__ceil__")(functools.partial(rounded, np.ceil))
method("__trunc__")(functools.partial(rounded, np.trunc))
implements(round, creates=True)(round)


@method("__round__")
def _round(x: Scalar, ndigits: Any = None) -> Any:
    if ndigits is None:
        return rounded(np.rint, x)
    digits = known_int(ndigits)
    if x.pytype is not float:
        return np.round(x, digits).item() if x.weak else np.round(x, digits)
    # Python rounds the exact decimal value, which scaling by a power of ten doesn't reproduce.
    return routine("round", lambda value: round(float(value), digits), [x], [((), FLOAT)])[0].item()


def _is_real_number(value: Any) -> bool:
    pytype = value.pytype if isinstance(value, Scalar) else number_type(value)
    return pytype is not None and not issubclass(pytype, (complex, np.complexfloating))


def _is_within(number: int, dtype: DType) -> bool:
    return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)


def _extremum(function: Callable[..., Any], ufunc: np.ufunc, worst: float) -> Callable[..., Any]:
    """`min` or `max` with no branch. As in Python, only a NaN that comes first is the result."""

    def of_array(x: Any) -> Any:
        if x.dtype.kind != "f":
            return ufunc.reduce(x)
        candidates = choose_where(np.isnan(x), worst, x)
        candidates[:1] = x[:1]
        return ufunc.reduce(candidates)

    def of_numbers(numbers: list[Scalar]) -> Any:
        if any(x.dtype.kind in "iu" for x in numbers):  # an infinite start never wins
            numbers = [x for x in numbers if x.known != worst]
        dtype = promoted(*numbers)
        if dtype.kind in "iu" and not all(_is_within(x.known or 0, dtype) for x in numbers):
            dtype = INT
        best = in_dtype(numbers, dtype)
        kinds = mixed.joint_kinds(mixed.kinds_of(best)[0], numbers)
        if type(best) is Scalar and len(kinds) > 1 and not mixed.NARROW.isdisjoint(kinds):
            best = mixed.as_kind(best, best.pytype)
            best.mix = winner(numbers, dtype, kinds)
        return best

    def winner(numbers: list[Scalar], dtype: DType, kinds: tuple[type, ...]) -> Mix:
        """What the first number that no other beats really is."""
        trace, wide = numbers[0].owner, FLOAT if dtype.kind == "f" else dtype
        code, value = mixed.code_of(numbers[0]), real(scalar_as(numbers[0], wide))
        for x in numbers[1:]:
            other = real(scalar_as(x, wide))
            rivals = (real(convert(side, dtype)) for side in (other, value))
            beats = op("greater" if ufunc is np.maximum else "less", *rivals)
            code = trace.value(op("select", beats, mixed.code_of(x), code))
            value = trace.value(op("select", beats, other, value))
        exact = Scalar.fixed(trace, value, float) if kinds[0] in mixed.SINGLES else None
        return Mix(kinds, code, exact)

    def in_dtype(numbers: list[Scalar], dtype: DType) -> Any:
        pytype = dtype.type
        if all(x.weak for x in numbers):
            pytype = next(kind for kind, held in PYTHON_DTYPES.items() if held == dtype)
        if len(numbers) > 2 and dtype.kind == "f":  # all at once, so that ties share equally
            best = of_array(assemble(numbers, dtype))
            return best if pytype is dtype.type else best.item()
        value = real(scalar_as(numbers[0], dtype))
        for x in numbers[1:]:
            other = real(scalar_as(x, dtype))
            combined = op(ufunc.__name__, value, other)
            value = (
                real(select(op("isnan", other), value, combined)) if dtype.kind == "f" else combined
            )
        return scalar_result(value, pytype, max(x.depth for x in numbers))

    def extremum(*args: Any, **options: Any) -> Any:
        if options.get("key") is not None or not args:
            return function(*args, **options)
        if len(args) == 1 and isinstance(args[0], Array) and len(args[0].dims) == 1 and not options:
            return of_array(args[0])
        items = list(args[0] if len(args) == 1 else args)
        numbers = [x[()] if isinstance(x, Array) and not x.dims else x for x in items]
        if any(isinstance(x, Scalar) for x in numbers) and all(map(_is_real_number, numbers)):
            return of_numbers([as_scalar(x) for x in numbers])
        return function(items, **options) if len(args) == 1 else function(*items, **options)

    return extremum


implements(max, creates=True)(_extremum(max, np.maximum, -math.inf))
implements(min, creates=True)(_extremum(min, np.minimum, math.inf))


@implements(sum, creates=True)
def sum_(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Array) and iterable.dims and iterable.dims[0] != 0:
        if iterable.dtype.kind == "f" and type(start) in (int, float):
            return sum_in_runs(iterable, [0], 1, start)
        return start + iterable.sum(axis=0, dtype=np.result_type(iterable.dtype, 0))
    return builtins.sum(iterable, start)


def _quantifier(function: Callable[[Any], bool], ufunc: np.ufunc) -> Callable[[Any], Any]:
    def quantify(iterable: Any, /) -> Any:
        # A generator must stop at the first answer, so it branches on each item instead.
        if (
            isinstance(iterable, (list, tuple))
            and iterable
            and all(isinstance(x, Scalar) for x in iterable)
        ):
            iterable = as_array(iterable, np.dtype(bool))
        if isinstance(iterable, Array) and len(iterable.dims) == 1:
            return ufunc.reduce(iterable).item()
        return function(iterable)

    return quantify


implements(any, creates=True)(_quantifier(any, np.logical_or))
implements(all, creates=True)(_quantifier(all, np.logical_and))
