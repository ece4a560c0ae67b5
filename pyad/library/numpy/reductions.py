"""Reductions and scans: `ufunc.reduce`, `ufunc.accumulate`, and the functions built on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad import _core
from pyad.library.base.control import loop
from pyad.library.base.elementwise import loop_for, mask_operand
from pyad.library.base.operands import (
    Operand,
    as_array,
    as_static,
    copied,
    deliver,
    destination,
    dtype_or,
    element_as,
    fit,
    one_axis,
    operand,
    some_axes,
    unwrapped,
)
from pyad.library.base.predicated import unpacked
from pyad.library.base.slicing import along, at_position, minus
from pyad.library.base.summation import pairwise_run
from pyad.library.base.terms import rule_for
from pyad.library.numpy.shaping import expand_dims, moveaxis
from pyad.tracing.arrays import Array, compute
from pyad.tracing.elements import (
    BOOL,
    INT,
    DType,
    Element,
    Index,
    as_expr,
    axes,
    convert,
    from_parts,
    linear,
    literal,
    op,
    parts,
    real,
    select,
)
from pyad.tracing.registry import implements, method
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import Mode, current
from pyad.tracing.views import Dim, bound_of, length_of

_MODES: dict[np.ufunc, Mode] = {
    np.add: "add",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "max",
    np.logical_and: "min",
}


def store_mode(ufunc: np.ufunc, dtype: DType) -> Mode | None:
    """The mode of `Array.store` that combines values as `ufunc` does, if there is one."""
    mode = _MODES.get(ufunc)
    if dtype.kind == "b":
        return "max" if mode == "add" else mode
    if ufunc in (np.logical_or, np.logical_and) or (dtype.kind == "c" and mode != "add"):
        return None
    return mode


def neutral(mode: Mode, dtype: DType) -> Element:
    """The value that changes nothing when it is stored in `mode`."""
    if mode == "add" or dtype.kind == "b":
        return literal(mode == "min", dtype)
    if dtype.kind == "f":
        return literal(math.inf if mode == "min" else -math.inf, dtype)
    return literal(np.iinfo(dtype).max if mode == "min" else np.iinfo(dtype).min, dtype)


def _accumulator(ufunc: np.ufunc, x: Array, dtype: Any, out: Any) -> DType:
    """The dtype in which NumPy reduces `x`."""
    if dtype is None and out is not None and ufunc in (np.add, np.multiply):
        dtype = np.promote_types(destination(out).dtype, x.dtype)
    return np.asarray(ufunc.reduce(np.ones(1, x.dtype), dtype=dtype)).dtype


def reduce_into(
    target: Array, x: Array, reduced: Sequence[int], value: Element, mode: Mode, run: int = 0
) -> None:
    """Combine `value`, an expression in the axes of `x`, into `target`, which lacks `reduced`.

    A sum of floats has a `run` if NumPy's order of additions is known: see `pairwise_run`.
    """
    order = x.layout.memory_order()
    at = [_core.axis(order.index(k)) for k in range(len(order))]
    value = from_parts([_core.substitute_axes(part, at) for part in parts(value)])
    kept = [index for k, index in enumerate(at) if k not in reduced]
    dims = [x.dims[k] for k in order]
    if run and reduced and mode == "add" and target.dtype.kind == "f":
        target.add_in_order(dims, kept, real(value), run)
    else:
        target.store(dims, kept, value, mode)


def sum_in_runs(x: Array, reduced: Sequence[int], run: int, start: Any = 0) -> Any:
    """A sum of floats that is added in another order than that of `np.sum`, or with 0 in any."""
    total = _filled(x, reduced, x.dtype, element_as(operand(start), (), x.dtype))
    reduce_into(total, x, reduced, element_as(x, x.dims, x.dtype), "add", run)
    return unwrapped(total)


def _filled(x: Array, reduced: Sequence[int], dtype: DType, value: Element) -> Array:
    """An array for the result of reducing `x`, laid out like it."""
    kept = [k for k in range(len(x.dims)) if k not in reduced]
    order = [kept.index(k) for k in x.layout.memory_order() if k in kept]
    total = compute([x.dims[k] for k in kept], dtype, value, order)
    total.inherit_unknown_layout(plain.storage.buffer for plain in x.alternatives)
    return total


def finish(total: Operand, reduced: Sequence[int], keepdims: Any, out: Any) -> Operand:
    """A reduction's result, as its `keepdims` and `out` arguments ask for it."""
    if keepdims and reduced:
        total = expand_dims(total, reduced)
    return unwrapped(total) if out is None else deliver(total, out, "unsafe")


def _require_elements(dims: Sequence[Dim], message: str) -> None:
    for dim in dims:
        current().require(op("greater", as_expr(length_of(dim)), 0), ValueError, message)


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = as_array(array)
    reduced = () if not x.dims and axis in (0, -1) else some_axes(axis, len(x.dims))
    dtype = _accumulator(ufunc, x, dtype, out)
    if initial is None and ufunc.identity is None:
        name = f"reduction operation {ufunc.__name__}"
        if where is not True:
            raise ValueError(f"{name} has no identity, so a where mask needs 'initial'")
        _require_elements(
            [x.dims[k] for k in reduced], f"zero-size array to {name} which has no identity"
        )
    asked = reduced
    if where is True and store_mode(ufunc, dtype):
        x, reduced, where = _unpacked_reduction(x, reduced)
    run = pairwise_run(x, reduced, dtype) if ufunc is np.add and dtype.kind == "f" else 0
    mask = None if where is True else fit(mask_operand(where), x.dims)
    start = None if initial is None else element_as(operand(initial), (), dtype)

    mode = store_mode(ufunc, dtype)
    if mode is None:
        total = _fold(ufunc, x, reduced, dtype, start, mask)
    else:
        total = _filled(x, reduced, dtype, neutral(mode, dtype) if start is None else start)
        value = element_as(x, x.dims, dtype)
        if mask is not None:
            value = select(real(element_as(mask, x.dims, BOOL)), value, neutral(mode, dtype))
        reduce_into(total, x, reduced, value, mode, run)
    return finish(total, asked, keepdims, out)


def _unpacked_reduction(x: Array, reduced: tuple[int, ...]) -> tuple[Array, tuple[int, ...], Any]:
    """The array, the axes and the `where` that reduce `y[mask]` with no packing, if `x` is that."""
    form = unpacked(x)
    # With two axes left, the order of the result's would follow from the packed layout.
    if form is None or form.first_axis not in reduced or len(x.dims) - len(reduced) > 1:
        return x, reduced, True
    first, extra = form.first_axis, len(form.mask.dims) - 1
    spread = [*range(first, first + extra), *(k + extra * (k >= first) for k in reduced)]
    return form.values, tuple(sorted(spread)), form.mask[(..., *[None] * form.trailing)]


def _fold(
    ufunc: np.ufunc,
    x: Array,
    reduced: Sequence[int],
    dtype: DType,
    start: Element | None,
    mask: Operand | None,
) -> Array:
    """Reduce in order, by a loop."""
    if len(reduced) > 1 and ufunc.identity is None and ufunc not in (np.fmax, np.fmin, *_MODES):
        raise ValueError(f"reduction operation '{ufunc.__name__}' is not reorderable")

    def in_rows(array: Array) -> Array:
        # NumPy goes through memory in order, which decides whether a product overflows.
        in_order = [k for k in x.layout.memory_order() if k in reduced]
        moved = moveaxis(array, in_order, range(len(reduced)))
        if len(reduced) == 1:
            return as_array(moved)
        shape = as_static(moved).shape
        return as_array(moved.reshape(math.prod(shape[: len(reduced)]), *shape[len(reduced) :]))

    rows = in_rows(x)
    masks = None if mask is None else in_rows(as_array(np.broadcast_to(mask, as_static(x).shape)))
    dims = rows.dims[1:]
    if start is None and ufunc.identity is not None:
        start = literal(np.array(ufunc.identity).astype(dtype), dtype)
    elif start is None:
        start = element_as(at_position(rows, 0, 0), dims, dtype)
        rows = along(rows, 0, 1)
    total = compute(dims, dtype, start)
    rule = rule_for(ufunc.__name__, dtype.kind)
    if bound_of(rows.dims[0]):
        with loop(length_of(rows.dims[0])) as k:
            so_far = element_as(total, dims, dtype)
            value = convert(rule(so_far, element_as(at_position(rows, 0, k), dims, dtype)), dtype)
            if masks is not None:
                value = select(
                    real(element_as(at_position(masks, 0, k), dims, BOOL)), value, so_far
                )
            total.overwrite(value)
    return total


def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x = as_array(array)
    if not x.dims:
        raise TypeError("cannot accumulate on a scalar")
    axis = one_axis(axis, len(x.dims))
    total = copied(x, _accumulator(ufunc, x, dtype, out))
    rule = loop_for(ufunc, [total, total]).rule
    if bound_of(x.dims[axis]) > 1:
        with loop(minus(length_of(x.dims[axis]), 1)) as k:
            before, here = at_position(total, axis, k), at_position(total, axis, linear(1, (1, k)))
            at = axes(len(here.dims))
            here.overwrite(rule(before.element(at), here.element(at)))
    return deliver(total, out, "unsafe")


def _with_dtype(ufunc: np.ufunc) -> Any:
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    return reduction


def _extremum(ufunc: np.ufunc) -> Any:
    def reduction(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    return reduction


def _logical(ufunc: np.ufunc) -> Any:
    def reduction(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Any:
        return reduce(ufunc, a, axis, BOOL, out, keepdims, None, where)

    return reduction


def _location(ufunc: np.ufunc, name: str) -> Any:
    def location(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        array = as_array(a)
        x = as_array(array.ravel()) if axis is None or not array.dims else array
        k = 0 if axis is None else one_axis(axis, len(x.dims))
        _require_elements([x.dims[k]], f"attempt to get {name} of an empty sequence")
        best = reduce(ufunc, x, k, keepdims=True)
        # A NaN wins, and then nothing equals the best.
        found = real(element_as((x == best) | (x != x), x.dims, BOOL))
        last: Index = max(bound_of(x.dims[k]) - 1, 0)
        first = _filled(x, [k], INT, as_expr(last))
        reduce_into(first, x, [k], select(found, _core.axis(k), as_expr(last)), "min")
        if out is None and not keepdims and not first.dims:
            # Stating its range spares the checks when it is used as an index.
            index = op("minimum", op("maximum", real(first.element(())), 0), as_expr(last))
            return Scalar.fixed(current(), index, np.int64)
        return finish(first, some_axes(axis, len(array.dims)) if array.dims else (), keepdims, out)

    return location


def _running(ufunc: np.ufunc) -> Any:
    def scan(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        x = as_array(a)
        return accumulate(
            ufunc, x.ravel() if axis is None or not x.dims else x, axis or 0, dtype, out
        )

    return scan


def _cumulative(ufunc: np.ufunc) -> Any:
    def scan(
        x: Any,
        /,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        x = np.atleast_1d(as_array(x))
        if axis is None and x.ndim > 1:
            raise ValueError(
                "For arrays which have more than one dimension ``axis`` argument is required."
            )
        total = accumulate(ufunc, x, axis or 0, dtype_or(dtype, None))
        if include_initial:
            total = np.insert(total, 0, ufunc.identity, axis or 0)
        return deliver(total, out, "unsafe")

    return scan


_FUNCTIONS: list[tuple[str, list[Any], Any]] = [
    ("sum", [np.sum], _with_dtype(np.add)),
    ("prod", [np.prod], _with_dtype(np.multiply)),
    ("max", [np.max, np.amax], _extremum(np.maximum)),
    ("min", [np.min, np.amin], _extremum(np.minimum)),
    ("any", [np.any], _logical(np.logical_or)),
    ("all", [np.all], _logical(np.logical_and)),
    ("argmax", [np.argmax], _location(np.maximum, "argmax")),
    ("argmin", [np.argmin], _location(np.minimum, "argmin")),
    ("cumsum", [np.cumsum], _running(np.add)),
    ("cumprod", [np.cumprod], _running(np.multiply)),
]
for _name, _functions, _implementation in _FUNCTIONS:
    method(_name)(implements(*_functions)(_implementation))
if hasattr(np, "cumulative_sum"):
    implements(np.cumulative_sum)(_cumulative(np.add))
    implements(np.cumulative_prod)(_cumulative(np.multiply))
