"""`array[key]` and `array[key] = value`, for every kind of key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad._core import Expr
from pyad.library.base.elementwise import write
from pyad.library.base.masks import positions
from pyad.library.base.operands import (
    SEQUENCES,
    Operand,
    as_array,
    as_item,
    broadcast,
    copied,
    element_as,
    element_at,
    everywhere,
    fit,
    operand,
    result_order,
    same_length,
    scalar_as,
    shape_of,
)
from pyad.library.base.predicated import Unpacked, attach, snapshot, unpack_for
from pyad.library.base.slicing import (
    Span,
    from_end,
    in_range,
    index_of,
    out_of_bounds,
    position,
    resolve,
)
from pyad.tracing.arrays import Array, compute
from pyad.tracing.concretisation import fixed_length, known_contents
from pyad.tracing.elements import BOOL, INT, Index, axes, convert, real
from pyad.tracing.registry import ArrayHolder, method
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current, running
from pyad.tracing.views import Axis, Dim, Extent, View, bound_of, length_of

_INDEX_TYPES = {int, Expr}
_WIDEST_PREDICATED = 16  # elements for each of a mask's. Wider rows are better skipped.
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)


class Scattered(NamedTuple):
    """The elements that a key with arrays selects: `source` at `indices`, over `dims`."""

    source: Array
    dims: tuple[Dim, ...]
    indices: list[Index]
    order: list[int]


def _item(key: Any) -> Any:
    """One member of a key: `None`, `...`, a slice, an index, or an array of ints or bools."""
    if key is None or key is ... or type(key) is int or isinstance(key, slice):
        return key
    if type(key) is Scalar and key.dtype is INT and key.owner is running():
        return key.expr
    if isinstance(key, (bool, np.bool_)):
        return as_array(key)
    if isinstance(key, (*SEQUENCES, ArrayHolder)):
        key = as_array(key)
        key = as_array(key, INT) if 0 in key.dims else key
    if not isinstance(key, (Scalar, Array, np.ndarray)):
        if not hasattr(key, "__index__"):
            raise IndexError(_INVALID)
        return int(key.__index__())
    key = operand(key)
    if key.dtype.kind not in "biu":
        raise IndexError(
            _INVALID
            if isinstance(key, Scalar)
            else "arrays used as indices must be of integer (or boolean) type"
        )
    return index_of(key) if isinstance(key, Scalar) and key.dtype != BOOL else as_array(key)


def _items(key: Any) -> list[Any]:
    return [_item(member) for member in key] if isinstance(key, tuple) else [_item(key)]


def _element_indices(array: Array, items: list[Any]) -> list[Index] | None:
    """The checked indices, if the key names a single element."""
    if len(items) != len(array.dims) or not _INDEX_TYPES.issuperset(map(type, items)):
        return None
    return list(map(position, items, array.dims, range(len(items))))


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype == BOOL


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else len(item.dims) if _is_mask(item) else 1


def _basic(array: Array, items: list[Any]) -> tuple[Array, list[tuple[int, int, Array]]]:
    """The view that the items other than arrays select.

    With it comes each array among them, the axis of the view where it applies, and the axis of
    `array` that this was.
    """
    rank, taken = len(array.dims), sum(map(_axes_taken, items))
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if taken > rank:
        raise IndexError(
            f"too many indices for array: array is {rank}-dimensional, but {taken} were indexed"
        )
    if not any(item is ... for item in items):
        items = [*items, ...]
    starts: list[Index] = []
    kept: list[tuple[int, Span] | None] = []
    arrays = []
    for item in items:
        k = len(starts)
        if isinstance(item, (int, Expr)):
            starts.append(position(item, array.dims[k], k))
            continue
        if isinstance(item, Array):
            arrays.append((len(kept), k, item))
        if isinstance(item, slice):
            spans = [resolve(item, array.dims[k])]
        else:
            count = rank - taken if item is ... else _axes_taken(item)
            spans = [Span(0, 1, dim) for dim in array.dims[k : k + count]]
        if item is not ... and not spans:
            kept.append(None)
        kept += enumerate(spans, k)
        starts += [span.start for span in spans]

    def axis(view: View, entry: tuple[int, Span] | None) -> Axis:
        if entry is None:
            return view.repeating(1)
        return view.axes[entry[0]].scaled(entry[1].step, entry[1].dim)

    return array.viewed(lambda view: view.moved(starts, [axis(view, e) for e in kept])), arrays


def _check_mask(mask: Array, dims: Sequence[Dim], first_axis: int) -> None:
    for k, (dim, wanted) in enumerate(zip(mask.dims, dims, strict=False)):
        if same_length(dim, wanted) is None:
            raise IndexError(
                f"boolean index did not match indexed array along axis {first_axis + k}; size of "
                f"axis is {fixed_length(wanted)} but size of corresponding boolean axis is "
                f"{fixed_length(dim)}"
            )


def _check_indices(index: Array, dim: Dim, axis: int) -> bool:
    """Check that an array of indices is in range, and tell whether it may hold negative ones."""
    known = known_contents(index)
    if known is not None and not isinstance(dim, Extent):
        low, high = (int(known.min()), int(known.max())) if known.size else (0, -1)
        if known.size:
            position(high, dim, axis)
            position(low, dim, axis)
        return low < 0

    def check() -> bool:
        valid = in_range(real(element_as(index, index.dims, INT)), length_of(dim))
        current().require(everywhere(index.dims, valid), IndexError, out_of_bounds(axis, dim))
        return True

    return index.remembered(("in range", dim), check)


def _scattered(array: Array, items: list[Any]) -> Scattered:
    source, arrays = _basic(array, items)
    index_arrays: dict[int, Operand] = {}
    signed = set()
    for axis, original, item in arrays:
        if _is_mask(item):
            _check_mask(item, source.dims[axis:], original)
            index_arrays |= dict(enumerate(positions(item if item.dims else item[None]), axis))
        else:
            index_arrays[axis] = item
    try:
        block, fitted = broadcast(*index_arrays.values())
    except ValueError:
        shapes = " ".join(str(shape_of(x)) for x in index_arrays.values())
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    for axis, original, item in arrays:
        if (
            not _is_mask(item)
            and 0 not in block
            and _check_indices(item, source.dims[axis], original)
        ):
            signed.add(axis)

    first = min(index_arrays) if _are_adjacent(items) else 0
    rest = [k for k in range(len(source.dims)) if k not in index_arrays]
    others = [source.dims[k] for k in rest]
    dims = (*others[:first], *block, *others[first:])
    at = axes(len(dims))
    inside = range(first, first + len(block))
    outside = [k for k in range(len(dims)) if k not in inside]
    indices: dict[int, Index] = {axis: at[k] for axis, k in zip(rest, outside, strict=True)}
    for axis, index in zip(index_arrays, fitted, strict=True):
        value = real(convert(element_at(index, [at[k] for k in inside]), INT))
        indices[axis] = from_end(value, length_of(source.dims[axis])) if axis in signed else value
    # NumPy lays the result out with the arrays' axes outermost, wherever they appear.
    order = [*inside, *(outside[rest.index(k)] for k in source.layout.memory_order() if k in rest)]
    if not rest:
        order = list(result_order(fitted, len(block)) or order)
    return Scattered(source, dims, [indices[k] for k in range(len(source.dims))], order)


def selection(array: Array, key: Any) -> Scattered:
    """What any key selects, as a domain and indices."""
    items = _items(key)
    if any(isinstance(item, Array) for item in items):
        return _scattered(array, items)
    view, _ = _basic(array, items)
    return Scattered(view, view.dims, list(axes(len(view.dims))), view.layout.memory_order())


class _Masked(NamedTuple):
    """A key whose one array is a mask: it selects `source[..., mask, :, :]`, from `axis` on."""

    source: Array
    mask: Array
    axis: int

    @property
    def trailing(self) -> int:
        return len(self.source.dims) - self.axis - len(self.mask.dims)

    def store(self, value: Operand) -> None:
        """Write `value`, which broadcasts against all of `source`, where the mask holds."""
        source, condition = self.source, self.mask.element(axes(len(self.mask.dims), self.axis))
        write(source, element_as(value, source.dims, source.dtype), real(condition))


def _masked(array: Array, items: list[Any]) -> _Masked | None:
    arrays = [item for item in items if isinstance(item, Array)]
    if len(arrays) != 1 or not _is_mask(arrays[0]):
        return None
    source, ((axis, original, mask),) = _basic(array, items)
    _check_mask(mask, source.dims[axis:], original)
    return _Masked(source, mask, axis)


def _predicable(masked: _Masked, items: list[Any]) -> bool:
    """Whether to work on all of the source, in place of packing what the mask selects."""
    source, mask, axis = masked
    end = axis + len(mask.dims)
    others = [*source.dims[:axis], *source.dims[end:]]
    return (
        bool(mask.dims)
        and mask.dims == source.dims[axis:end]
        and known_contents(mask) is None
        and (axis == 0 or _are_adjacent(items))
        and Extent not in map(type, others)
        and 0 < math.prod(map(bound_of, others)) <= _WIDEST_PREDICATED
    )


def _are_adjacent(items: list[Any]) -> bool:
    """Whether the arrays and integers of a key are. If not, the arrays' axes go first."""
    places = [k for k, item in enumerate(items) if isinstance(item, (int, Expr, Array))]
    return places[-1] - places[0] == len(places) - 1


@method("__getitem__")
def getitem(tracer: Operand, key: Any) -> Any:
    if isinstance(tracer, Scalar) and tracer.weak:
        raise TypeError(f"{tracer.pytype.__name__!r} object is not subscriptable")
    array, items = tracer if isinstance(tracer, Array) else as_array(tracer), _items(key)
    if (indices := _element_indices(array, items)) is not None:
        return Scalar.fixed(array.owner, array.element(indices), array.dtype.type)
    if not any(isinstance(item, Array) for item in items):
        return _basic(array, items)[0]
    source, dims, indices, order = _scattered(array, items)
    gathered = compute(dims, array.dtype, source.element(indices), order)
    masked = _masked(array, items) if Extent in map(type, dims) else None
    if masked and _predicable(masked, items):
        attach(gathered, Unpacked(snapshot(masked.mask), copied(masked.source), masked.trailing))
    return gathered if dims or any(item is ... for item in items) else gathered[()]


@method("__setitem__")
def setitem(array: Array, key: Any, value: Any) -> None:
    items = _items(key)
    x = as_array(value, array.dtype) if isinstance(value, SEQUENCES) else operand(value)
    arrays = [item for item in items if isinstance(item, Array)]
    x = x if arrays else as_item(x, array.dtype)
    if (indices := _element_indices(array, items)) is not None:
        if x.dims:
            raise ValueError("setting an array element with a sequence.")
        element = scalar_as(x, array.dtype) if isinstance(x, Scalar) else x.element(())
        array.store((), indices, convert(element, array.dtype))
        return
    if not arrays:
        assign(_basic(array, items)[0], x)
    elif (masked := _masked(array, items)) and (whole := _unpacked(masked, items, x)) is not None:
        masked.store(whole)
    else:
        source, dims, indices, _ = _scattered(array, items)
        source.store(dims, indices, element_as(fit(x, dims), dims, array.dtype))


def _unpacked(masked: _Masked, items: list[Any], value: Operand) -> Operand | None:
    """The right side of a masked assignment as one for all of the source, if it can be."""
    if not value.dims:
        return value
    if not _predicable(masked, items):
        return None
    whole, dims = unpack_for(snapshot(masked.mask), masked.trailing, value), masked.source.dims
    if whole is None or len(whole.dims) > len(dims):
        return None
    pairs = zip(reversed(whole.dims), reversed(dims), strict=False)
    return whole if all(m in (1, n) for m, n in pairs) else None


def assign(target: Array, value: Operand) -> None:
    """`target[...] = value`."""
    # `a[key] += b` ends by assigning the view that it has just updated to itself.
    if isinstance(value, Array) and value.identity == target.identity and target.storage.written:
        return
    target.overwrite(element_as(fit(value, target.dims), target.dims, target.dtype))
