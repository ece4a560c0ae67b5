"""Elementwise operations: the library aligns the operands, and NumPy's tracers compute."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.record.labelled.formats import Declined, is_numeric
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import format_of, real
from pyad.record.labelled.tables import Table, sample_of, table_of
from pyad.record.python.operators import ARITHMETIC, BINARY, FUNCTIONS
from pyad.record.state.context import RecordingContext
from pyad.tracing import Array, Scalar
from pyad.tracing.scalars import number_type

Operation = Callable[..., Any]


def is_number(value: object) -> bool:
    return isinstance(value, Scalar) or number_type(value) is not None


def sample_for(value: Any) -> Any:
    """An ordinary value in place of a stand-in or a tracer."""
    if table := table_of(value):
        return table.sample()
    if isinstance(value, Array):
        return sample_of(value)
    return value.pytype(sample_of(value)) if isinstance(value, Scalar) else value


def on_samples(function: Operation, *operands: Any) -> Any:
    """What the library gives, but for the numbers. It raises what the real call would."""
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        return function(*map(sample_for, operands))


def elementwise(
    of_library: Operation, of_arrays: Operation, operands: Sequence[Any], axis: object = None
) -> Any:
    """`of_library(*operands)`, whose numbers are `of_arrays` of theirs, once they are aligned."""
    tables = [table for table in map(table_of, operands) if table]
    context = tables[0].context
    operands = [_operand(context, x) for x in operands]
    if any(len(table.columns) != table.format.count(table.like) for table in tables):
        raise Declined
    if all(table_of(x).is_constant if table_of(x) else number_type(x) for x in operands):
        raise Declined  # The library's own result is a constant too.
    like = on_samples(of_library, *operands)
    format = format_of(like)
    if format is None or len(parts := format.numeric_parts(like)) != format.count(like):
        raise Declined
    first = tables[0]
    is_aligned = format.has_one_part and all(
        table.format is format
        and table.guard_labels is first.guard_labels
        and format.fits(table.like, like)
        for table in tables
    )
    if is_aligned:  # whatever their labels are, so those need no guard yet
        each = [[table.array(0) if (table := table_of(x)) else x] for x in operands]
    else:
        shaped = [x for x in operands if not is_number(x)]
        found = iter(rearranged(context, lambda *xs: format.aligned(like, xs, axis), *shaped))
        each = [[x] * len(parts) if is_number(x) else next(found) for x in operands]
    arrays = {
        k: as_part(context, of_arrays(*(x[k] for x in each)), part) for k, part in parts.items()
    }
    return Table.of(context, format, like, arrays, first.guard_labels).stand_in()


def _operand(context: RecordingContext, value: Any) -> Any:
    if table_of(value) or is_number(value) or isinstance(value, Array) or is_numeric(value):
        return value
    if isinstance(value, list | tuple) and all(map(is_number, value)):
        return context.hooks.call(np.asarray)(value)
    if hasattr(value, "is_") and is_numeric(array := np.asarray(value)):  # an index
        return context.hooks.result(array.copy())
    raise Declined


def as_part(context: RecordingContext, numbers: Any, like: np.ndarray) -> Any:
    """New `numbers`, as an array with the shape and dtype that the library gives them."""
    array = context.hooks.call(np.asarray)(numbers, like.dtype)
    return array if tuple(array.shape) == like.shape else np.broadcast_to(array, like.shape).copy()


def binary(
    name: str, a: Any, b: Any, of_library: Operation | None = None, axis: object = None
) -> Any:
    """An operator, or the method `of_library` that is another spelling of it."""
    table = table_of(a) or table_of(b)
    operate = partial(table.context.hooks.binary, name)

    def of_arrays(x: Any, y: Any) -> Any:
        # pandas has its own rules for integers that are divided by zero, and for mixed logic.
        kinds = {np.asarray(sample_for(v)).dtype.kind for v in (x, y)}
        if name in ("floordiv", "mod") and "f" not in kinds:
            raise Declined
        if name in ("and", "or", "xor") and kinds != {"b"}:
            raise Declined
        return operate(x, y)

    return elementwise(of_library or FUNCTIONS[name], of_arrays, (a, b), axis)


def mapped(name: str, of_arrays: Operation) -> Operation:
    """The method `name`, whose arguments are labels or options, and which maps each number."""

    def method(table: Table, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = real((args, kwargs))
        of_library = operator.methodcaller(name, *args, **kwargs)
        return elementwise(of_library, lambda x: of_arrays(x, *args, **kwargs), [table.stand_in()])

    return method


def with_operands(name: str, of_arrays: Operation, *operands: Any, axis: object = None) -> Any:
    """The method `name` of the first operand, given the others, of which some may be None."""
    given = [k for k, x in enumerate(operands) if x is not None]

    def spread(function: Operation, *values: Any) -> Any:
        by_place = dict(zip(given, values, strict=True))
        return function(*map(by_place.get, range(len(operands))))

    options = {} if axis is None else {"axis": axis}
    of_library = partial(spread, lambda first, *rest: getattr(first, name)(*rest, **options))
    return elementwise(of_library, partial(spread, of_arrays), [operands[k] for k in given], axis)


def filled(x: Any, value: Any) -> Any:
    """`x`, with `value` in place of each NaN."""
    return np.where(np.isnan(x), value, x) if _may_be_nan(x) else x


def _may_be_nan(x: Any) -> bool:
    return np.asarray(sample_for(x)).dtype.kind in "fc"


def _cast(x: Any, dtype: Any, **options: Any) -> Any:
    if options.get("copy") is False or isinstance(dtype, dict):
        raise Declined
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        raise Declined  # pandas raises at a NaN.
    return x.astype(dtype)


def common_operations() -> dict[str, Operation]:
    """The operators and elementwise methods that both libraries have."""
    found: dict[str, Operation] = {}
    for name in set(BINARY) - {"matmul"}:
        found[f"__{name}__"] = lambda t, other, name=name: binary(name, t.stand_in(), other)
        if name in ARITHMETIC:
            found[f"__r{name}__"] = lambda t, other, name=name: binary(name, other, t.stand_in())
    unary: dict[str, Operation] = {
        "__neg__": lambda x: ~x if x.dtype.kind == "b" else -x,
        "__pos__": np.copy,
        "__invert__": operator.invert,
        "__abs__": np.abs,
        "astype": _cast,
        "isnull": np.isnan,
        "notnull": lambda x: ~np.isnan(x),
        "round": lambda x, decimals=0, out=None: np.round(x, decimals),
    }
    return found | {name: mapped(name, function) for name, function in unary.items()}
