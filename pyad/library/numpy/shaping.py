"""Functions that give another view of an array, or a copy where NumPy does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from pyad.library.base.operands import (
    Operand,
    as_array,
    as_static,
    axis_order,
    broadcast,
    copied,
    fit,
    known_int,
    known_ints,
    one_axis,
    operand,
    shape_of,
    some_axes,
    unwrapped,
    with_sure_layout,
)
from pyad.library.base.slicing import along
from pyad.library.base.source import follow_source
from pyad.tracing.arrays import Array, Choice
from pyad.tracing.concretisation import fixed_length, with_one_layout
from pyad.tracing.registry import attribute, implements, method
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import unsupported
from pyad.tracing.views import Dim, View


def _like(original: Any, array: Array) -> Any:
    """`array`, but a NumPy scalar's methods give a scalar again if they add no axis."""
    return unwrapped(array) if isinstance(original, Scalar) and not original.weak else array


def permuted(array: Array, order: Sequence[int]) -> Array:
    return array.viewed(lambda view: view.with_axes([view.axes[k] for k in order]))


@attribute("T")
@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    x = as_array(a)
    rank = len(x.dims)
    order = range(rank)[::-1] if axes is None else some_axes(axes, rank)
    if len(order) != rank:
        raise ValueError("axes don't match array")
    return _like(a, permuted(x, order))


@method("transpose")
def _transpose_method(a: Operand, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@method("swapaxes")
@implements(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    x = as_array(a)
    order = list(range(len(x.dims)))
    i, j = one_axis(axis1, len(order)), one_axis(axis2, len(order))
    order[i], order[j] = j, i
    return permuted(x, order)


@attribute("mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    if len(operand(x).dims) < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    x = as_array(a)
    moved, places = some_axes(source, len(x.dims)), some_axes(destination, len(x.dims))
    if len(moved) != len(places):
        raise ValueError("`source` and `destination` must have the same number of elements")
    order = [k for k in range(len(x.dims)) if k not in moved]
    for place, k in sorted(zip(places, moved, strict=True)):
        order.insert(place, k)
    return permuted(x, order)


def _full_shape(shape: Sequence[int], size: int) -> list[int]:
    unknown = [k for k, n in enumerate(shape) if n < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    rest = math.prod(n for n in shape if n >= 0)
    full = [size // max(rest, 1) if n < 0 else n for n in shape]
    if math.prod(full) != size or (unknown and not rest):
        raise ValueError(f"cannot reshape array of size {size} into shape {tuple(shape)}")
    return full


def _reshaped_view(array: Array, shape: Sequence[int]) -> Array | None:
    """The view that NumPy gives for a C-order reshape, or `None` where it copies."""
    if array.layout.reshaped(shape, by_strides=True) is None:
        return None
    if isinstance(array, Choice):
        return Choice(array.selector, [reshape(option, shape) for option in array.options])
    flat = array.layout.flat(array.storage.buffer.shape)
    view = array.layout.reshaped(shape) or flat.reshaped(shape)
    if view is None:
        raise unsupported(
            "a reshape that is a view only because of the gaps in an argument's memory",
            "Reshape a copy, or pass a contiguous array.",
        )
    return array.viewed(lambda _: view)


def _compacted(x: Array) -> Array:
    """A copy in C order, where NumPy's strides would call for one or pyad's gaps do."""
    copy, order = copied(x, order="C"), x.layout.memory_order()
    if x.storage.has_slack and order == sorted(order):
        copy.storage.may_alias(x.storage)
    return copy


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> Any:
    x, shape, order = as_array(a), known_ints(shape), (order or "C").upper()
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if len(x.dims) == 1 and sorted(shape) == [-1] + [1] * (len(shape) - 1) and not copy:
        return expand_dims(x, [k for k, n in enumerate(shape) if n == 1])  # keeps a run-time length
    x = as_static(x if len(x.dims) < 2 and x.unknown_layout else with_sure_layout(x, order))
    if order == "F" or (len(x.dims) > 1 and axis_order(order, x)[0] != 0):
        return reshape(x.T, shape[::-1], copy=copy).T
    shape = _full_shape(shape, x.size)
    view = None if copy else _reshaped_view(x, shape)
    if view is None and copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    if view is None:
        view = reshape(copied(x, order="C") if copy else _compacted(x), shape)
    return _like(a, view)


@method("reshape")
def _reshape_method(a: Operand, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@method("ravel")
@implements(np.ravel)
def ravel(a: Any, order: str | None = "C") -> Array:
    x = with_sure_layout(as_array(a), order or "C")
    x = permuted(x, axis_order(order or "C", x))
    x = x if len(x.dims) == 1 else as_static(x)
    if not x.layout.is_contiguous(x.dtype.itemsize):
        x = _compacted(x)
    return as_array(reshape(x, -1))


@method("flatten")
def flatten(a: Operand, order: str | None = "C") -> Array:
    x = as_array(a) if order in ("C", "F") else with_one_layout(as_array(a))
    x = x if len(x.dims) == 1 else as_static(x)
    return ravel(copied(permuted(x, axis_order(order or "C", x)), order="C"))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    x = as_array(a)
    added = some_axes(axis, len(x.dims) + len(known_ints(axis)))

    def change(view: View) -> View:
        along = list(view.axes)
        for k in sorted(added):
            along.insert(k, view.repeating(1))
        return view.with_axes(along)

    return x.viewed(change)


@method("squeeze")
@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    x = as_array(a)
    chosen = some_axes(axis, len(x.dims))
    dropped = [k for k in chosen if fixed_length(x.dims[k]) == 1]
    if axis is not None and len(dropped) < len(chosen):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _like(a, permuted(x, [k for k in range(len(x.dims)) if k not in dropped]))


def _at_least(*added_axes: tuple[int, ...]) -> Any:
    def at_least(*arys: Any) -> Any:
        arrays = [as_array(x) for x in arys]
        padded = [
            expand_dims(x, added_axes[len(x.dims)]) if len(x.dims) < len(added_axes) else x
            for x in arrays
        ]
        return padded[0] if len(padded) == 1 else tuple(padded)

    return at_least


implements(np.atleast_1d)(_at_least((0,)))
implements(np.atleast_2d)(_at_least((0, 1), (0,)))
implements(np.atleast_3d)(_at_least((0, 1, 2), (0, 2), (2,)))


def stretched(x: Array, dims: Sequence[Dim], *, writable: bool = False) -> Array:
    """`x` broadcast to `dims`, which it is known to fit."""

    def change(view: View) -> View:
        along = [view.repeating(1)] * (len(dims) - len(view.axes)) + list(view.axes)
        return view.with_axes(
            [
                view.repeating(dim) if axis.dim == 1 else axis.scaled(1, dim)
                for axis, dim in zip(along, dims, strict=True)
            ]
        )

    return x.viewed(change, writable=writable)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    x, dims = as_array(array), known_ints(shape)
    if len(x.dims) > len(dims) or min(dims, default=0) < 0:
        raise ValueError(f"cannot broadcast an array of shape {shape_of(x)} to {dims}")
    return stretched(as_array(fit(x, dims)), dims)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    dims, arrays = broadcast(*map(as_array, args))
    return tuple(as_array(x) if x.dims == dims else stretched(as_array(x), dims) for x in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids: Sequence[Array] = [
        reshape(as_array(x), [-1 if k == place else 1 for k in range(len(xi))])
        for x, place in zip(xi, places, strict=True)
    ]
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(copied(grid, order="C") if copy else grid for grid in grids)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = as_array(m)
    for k in some_axes(axis, len(x.dims)):
        x = along(x, k, step=-1)
    return unwrapped(x)


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    x = as_array(m)[...]
    first, second = some_axes(axes, len(x.dims))
    for _ in range(known_int(k) % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def diagonal_view(x: Array, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    """As `np.diagonal`, but writable."""
    if len(x.dims) < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    i, j = some_axes((axis1, axis2), len(x.dims))
    offset = known_int(offset)
    x = along(along(as_static(x), i, max(-offset, 0)), j, max(offset, 0))
    length = min(x.shape[i], x.shape[j])

    def change(view: View) -> View:
        others = [axis for k, axis in enumerate(view.axes) if k not in (i, j)]
        return view.with_axes([*others, view.axes[i].joined(view.axes[j], length)])

    return x.viewed(change)


@method("diagonal")
@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    return diagonal_view(as_array(a), offset, axis1, axis2).viewed(lambda v: v, writable=False)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


@implements(sliding_window_view)
def windows(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    array, widths = as_static(x), known_ints(window_shape)
    rank = len(array.dims)
    chosen = range(rank) if axis is None else [one_axis(k, rank) for k in known_ints(axis)]
    if len(chosen) != len(widths):
        raise ValueError("Must provide matching length window_shape and axis")

    def change(view: View) -> View:
        along = list(view.axes)
        for k, width in zip(chosen, widths, strict=True):
            if not 0 <= width <= fixed_length(along[k].dim):
                raise ValueError("window shape cannot be negative or larger than input array shape")
            along.append(along[k].scaled(1, width))
            along[k] = along[k].scaled(1, fixed_length(along[k].dim) - width + 1)
        return view.with_axes(along)

    return array.viewed(change, writable=writeable)


@implements(as_strided)
def strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Array:
    array = as_static(with_one_layout(as_array(x)))
    size = array.dtype.itemsize
    lengths = array.shape if shape is None else known_ints(shape)
    steps = array.strides if strides is None else known_ints(strides)
    ordered = permuted(array, array.layout.memory_order())
    run = _reshaped_view(ordered, [array.size])
    gap = 0 if run is None else run.layout.axes[0].stride if array.size > 1 else size
    refusal = unsupported("`as_strided` other than inside an evenly spaced array")
    if run is None or not gap:
        raise refusal
    counts = [step // gap if n > 1 else 0 for n, step in zip(lengths, steps, strict=True)]
    reach = sum(max(n - 1, 0) * k for n, k in zip(lengths, counts, strict=True))
    is_aligned = all(step % gap == 0 for n, step in zip(lengths, steps, strict=True) if n > 1)
    if not is_aligned or min(counts, default=0) < 0 or reach >= array.size:
        raise refusal

    def change(view: View) -> View:
        (unit,) = view.axes
        return view.with_axes([unit.scaled(k, n) for n, k in zip(lengths, counts, strict=True)])

    return run.viewed(change, writable=writeable)


follow_source(np.rollaxis)
