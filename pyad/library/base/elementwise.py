"""Calling an elementwise ufunc: promotion, broadcasting, `out=` and `where=`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pyad._core import Expr
from pyad.library.base.object_arrays import is_object_array, object_array
from pyad.library.base.operands import (
    Operand,
    as_array,
    axis_order,
    broadcast,
    check_cast,
    destination,
    element_as,
    everywhere,
    holds_arrays,
    operand,
    promoted,
    result,
    same_length,
    scalar_as,
    shape_text,
)
from pyad.library.base.predicated import Unpacked, attach, note_formula, predicated
from pyad.library.base.terms import Rule, rule_for
from pyad.tracing.arrays import Array, compute
from pyad.tracing.elements import (
    BOOL,
    FLOAT,
    INT,
    DType,
    Element,
    Pair,
    convert,
    core_name,
    from_parts,
    literal,
    op,
    parts,
    real,
    select,
)
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current, unsupported
from pyad.tracing.views import Dim

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}


class Loop(NamedTuple):
    """The dtypes in which NumPy runs a ufunc, and our rule for them."""

    inputs: tuple[DType, ...]
    output: DType
    rule: Rule


def promotion_key(x: Operand) -> Any:
    """What `ufunc.resolve_dtypes` takes: a dtype, or the type of a Python number."""
    return x.pytype if x.pytype in (float, int, complex) else x.dtype


@cache
def _resolve(ufunc: np.ufunc, keys: tuple[Any, ...], out: Any, dtype: Any, casting: Any) -> Loop:
    # A dtype equals its Python type, so each key carries whether it is weak.
    types = [key for key, _ in keys]
    if ufunc in _COMPARISONS and all(t is int or np.dtype(t).kind in "iu" for t in types):
        types = [INT if t is int else t for t in types]  # a Python int of any size compares exactly
    signature: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,)}
    *inputs, output = ufunc.resolve_dtypes((*types, out), casting=casting, **signature)
    core_name(output)
    if ufunc in _COMPARISONS and {dtype.kind for dtype in inputs} == {"i", "u"}:
        return Loop(tuple(inputs), output, partial(_compare_across_signs, ufunc.__name__))
    if len(set(inputs)) > 1:
        raise unsupported(f"`{ufunc.__name__}` of {' and '.join(map(str, inputs))}")
    return Loop(tuple(inputs), output, rule_for(ufunc.__name__, inputs[0].kind))


def _compare_across_signs(name: str, a: Any, b: Any) -> Element:
    """No dtype holds both a uint64 and an int64, but as floats a negative one compares right."""
    is_negative = op("less", a if a.dtype == "int64" else b, 0)
    as_floats, as_unsigned = (
        op(name, real(convert(a, dtype)), real(convert(b, dtype)))
        for dtype in (FLOAT, np.dtype(np.uint64))
    )
    return select(is_negative, as_floats, as_unsigned)


def loop_for(
    ufunc: np.ufunc,
    operands: Sequence[Operand],
    out: DType | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> Loop:
    keys = tuple([(key, isinstance(key, type)) for key in map(promotion_key, operands)])
    return _resolve(ufunc, keys, out, dtype, casting)


def operands_of(inputs: Sequence[Any], ufunc: np.ufunc | None = None) -> list[Operand]:
    """The inputs as tracers. Beside floats, and in a comparison, a Python int may have any size."""
    if not any(map(_is_huge, inputs)):
        return [operand(x) for x in inputs]
    kinds = {operand(x).dtype.kind for x in inputs if type(x) is not int}

    def held(number: int) -> Any:
        if kinds & {"f", "c"}:
            return float(number)
        if "u" in kinds and 0 <= number < 2**64 and ufunc in _COMPARISONS:
            return np.uint64(number)
        return (np.inf if number > 0 else -np.inf) if ufunc in _COMPARISONS else number

    return [operand(held(x) if _is_huge(x) else x) for x in inputs]


def _is_huge(value: Any) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**63


def scalar_result(value: Element, pytype: type, depth: int) -> Any:
    """The outcome of an operation on scalars: a plain number if it is known."""
    if not isinstance(value, Pair) and (known := value.constant) is not None:
        return pytype(known)
    return Scalar.derived(current(), value, pytype, depth)


def _can_raise(ufunc: np.ufunc, loop: Loop) -> bool:
    return ufunc is np.power and loop.output.kind == "i"


def _apply(ufunc: np.ufunc, loop: Loop, values: list[Element], dims: Sequence[Dim]) -> Element:
    if _can_raise(ufunc, loop):
        allowed = everywhere(dims, op("greater_equal", real(values[1]), 0))
        current().require(
            allowed, ValueError, "Integers to negative integer powers are not allowed."
        )
    if ufunc is np.power and dims and loop.output.kind == "f" and real(values[1]).constant == 0.5:
        return op("sqrt", real(values[0]))  # as NumPy has it, which shows at -0 and -inf
    return loop.rule(*values)


def elementwise(ufunc: np.ufunc, *inputs: Any) -> Any:
    """`ufunc(*inputs)`, with no options."""
    if np.ndarray in map(type, inputs) and any(map(holds_arrays, inputs)):
        # NumPy's loop for objects pairs each of those arrays with one number.
        return ufunc(*(x if is_object_array(x) else object_array(as_array(x)) for x in inputs))
    operands = operands_of(inputs, ufunc)
    loop = loop_for(ufunc, operands)
    scalars = [x for x in operands if isinstance(x, Scalar)]
    if len(scalars) == len(operands):
        values = list(map(scalar_as, scalars, loop.inputs))
        depth = max([x.depth for x in scalars])
        return scalar_result(_apply(ufunc, loop, values, ()), loop.output.type, depth)
    dims, fitted = broadcast(*operands)
    values = [element_as(x, dims, dtype) for x, dtype in zip(fitted, loop.inputs, strict=True)]
    outcome = result(dims, loop.output, _apply(ufunc, loop, values, dims), fitted)
    if isinstance(outcome, Array):
        note_formula(outcome, (ufunc, loop.inputs), operands)
        attach(outcome, _predicated(ufunc, loop, operands))
    return outcome


def _predicated(ufunc: np.ufunc, loop: Loop, operands: Sequence[Operand]) -> Unpacked | None:
    """The outcome's other form, where the operands are `x[mask]` for one mask."""
    return None if _can_raise(ufunc, loop) else predicated(partial(elementwise, ufunc), operands)


def call_ufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    """`ufunc(*args, ...)`, for a ufunc with one output."""
    if len(args) == ufunc.nin + 1 and out is None:
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs but {len(args)} were given")
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is None and where is True and dtype is None and (casting, order) == ("same_kind", "K"):
        if ufunc is np.conjugate and hasattr(type(args[0]), "tocsr"):
            return args[0].conjugate()  # To NumPy, a sparse matrix is one object with this method.
        return elementwise(ufunc, *args)

    target = None if out is None or out is ... else destination(out)
    operands = operands_of(args, ufunc)
    if isinstance(dtype, type) and issubclass(dtype, np.dtype):  # as NumPy's source passes it
        dtype = dtype.type
    wanted = None if dtype is None else np.dtype(dtype)
    loop = loop_for(ufunc, operands, None if target is None else target.dtype, wanted, casting)
    masks = [] if where is True else [mask_operand(where)]
    dims, fitted = broadcast(*operands, *masks, *([] if target is None else [target]))
    values = [element_as(x, dims, dtype) for x, dtype in zip(fitted, loop.inputs, strict=False)]
    mask = real(element_as(fitted[ufunc.nin], dims, BOOL)) if masks else None
    if mask is not None and _can_raise(ufunc, loop):
        values[1] = select(mask, values[1], literal(0, loop.output))
    value = _apply(ufunc, loop, values, dims)

    if target is None:
        if mask is not None:
            value = select(mask, value, literal(0, loop.output))
        if out is None and (order == "K" or not dims):
            return result(dims, loop.output, value, fitted)
        return compute(dims, loop.output, value, axis_order(order, fitted[0], len(dims)))
    written = as_array(fitted[-1])
    pairs = zip(dims, written.dims, strict=False)
    if len(dims) != len(written.dims) or any(same_length(m, n) is None for m, n in pairs):
        raise ValueError(
            f"non-broadcastable output operand with shape {shape_text(target)} doesn't match "
            "the broadcast shape"
        )
    is_plain = mask is None and dtype is None and loop.output == target.dtype
    form = _predicated(ufunc, loop, operands) if is_plain and operands[0] is target else None
    write(written, convert(value, target.dtype), mask)
    attach(target, form)
    return target


def mask_operand(where: Any) -> Operand:
    mask = as_array(where, BOOL) if isinstance(where, (list, tuple)) else operand(where)
    if isinstance(mask, Array):
        check_cast(mask.dtype, BOOL, "safe")
    return mask


def write(target: Array, value: Element, mask: Expr | None = None) -> None:
    """Overwrite `target`, only where `mask` holds if there is one."""
    if mask is not None:
        value = select(mask, value, element_as(target, target.dims, target.dtype))
    target.overwrite(value)


def choose_where(condition: Any, x: Any, y: Any) -> Array:
    """The three-argument `np.where`."""
    dims, (mask, *sides) = broadcast(*operands_of((condition, x, y)))
    dtype = promoted(*sides)
    value = select(real(element_as(mask, dims, BOOL)), *(element_as(s, dims, dtype) for s in sides))
    outcome = as_array(result(dims, dtype, value, [mask, *sides]))
    attach(outcome, predicated(choose_where, [mask, *sides]))
    return outcome


def make_complex(real_part: Any, imaginary_part: Any) -> Operand:
    """`real_part + 1j * imaginary_part`, exactly."""
    dims, operands = broadcast(operand(real_part), operand(imaginary_part))
    dtype = np.result_type(promoted(*operands), 1j)
    value = Pair(*(real(element_as(x, dims, np.finfo(dtype).dtype)) for x in operands))
    return result(dims, dtype, value, operands)


def times_partial(change: Any, partial: Any) -> Any:
    """Their product, but zero wherever either is, even if the other is not finite there."""
    dims, operands = broadcast(operand(change), operand(partial))
    dtype = promoted(*operands)
    values = [element_as(x, dims, dtype) for x in operands]
    return result(dims, dtype, rule_for("mul0", dtype.kind)(*values), operands)


def with_derivative(value: Any, source: Any) -> Any:
    """`value`, with the derivative of `source`, which is another formula for it."""
    dims, operands = broadcast(operand(value), operand(source))
    dtype = promoted(*operands)
    pairs = zip(*(parts(element_as(x, dims, dtype)) for x in operands), strict=True)
    combined = from_parts([op("with_derivative", *pair) for pair in pairs])
    return result(dims, dtype, combined, operands)


def stop_gradient(value: Operand) -> Operand:
    """A copy of `value` that carries no derivative."""
    if value.dtype.kind not in "fc":
        return value
    stopped = element_as(value, value.dims, value.dtype)
    if isinstance(stopped, Pair):
        stopped = Pair(*(op("stop_gradient", part) for part in stopped))
    else:
        stopped = op("stop_gradient", stopped)
    with current().activity.ignoring():
        if isinstance(value, Scalar):
            return Scalar.derived(current(), stopped, value.pytype, value.depth)
        return compute(value.dims, value.dtype, stopped, axis_order("K", value))
