"""Joining, splitting, repeating, rolling and inserting into arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad._core import Expr
from pyad.library.base.indexing import assign
from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    axis_order,
    check_cast,
    copied,
    deliver,
    dtype_or,
    known_int,
    known_ints,
    one_axis,
    operand,
    promoted,
    result_order,
    same_length,
)
from pyad.library.base.slicing import Span, along, depth_of, extent, index_of, sliced
from pyad.library.base.source import follow_source
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.ranges import arange, linspace
from pyad.library.numpy.shaping import broadcast_to, expand_dims, meshgrid, moveaxis, stretched
from pyad.tracing.arrays import Array, allocate, compute, constant
from pyad.tracing.concretisation import concrete
from pyad.tracing.elements import INT, Index, as_expr, axes, linear, op, simplest
from pyad.tracing.registry import implements, method
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current, unsupported
from pyad.tracing.views import bound_of, length_of


def _members(arrays: Any) -> list[Array]:
    if not isinstance(arrays, (*SEQUENCES, Array, np.ndarray)):
        raise TypeError(
            'arrays to stack must be passed as a "sequence" type such as list or tuple.'
        )
    members = [as_array(x) for x in arrays]
    if not members:
        raise ValueError("need at least one array to concatenate")
    return members


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces = _members(arrays)
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both.")
    if axis is None:  # only here may a piece be a Python number, which adapts to the others
        dtype = dtype_or(dtype, promoted(*map(operand, arrays)))
        pieces, axis = [x.ravel() for x in pieces], 0
    dims = list(pieces[0].dims)
    if not dims:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = one_axis(axis, len(dims))
    dtype = dtype_or(dtype, promoted(*pieces))
    for x in pieces:
        if len(x.dims) != len(dims):
            raise ValueError("all the input arrays must have same number of dimensions")
        if any(same_length(dim, x.dims[k]) is None for k, dim in enumerate(dims) if k != axis):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match"
            )
        check_cast(x.dtype, dtype, casting)
    lengths = [x.dims[axis] for x in pieces]
    total = linear(0, *((1, length_of(dim)) for dim in lengths))
    dims[axis] = extent(total, sum(map(bound_of, lengths)), max(map(depth_of, lengths)))
    joined = allocate(dims, dtype, result_order(pieces, len(dims)))
    start: Index = 0
    for x in pieces:
        assign(sliced(joined, axis, Span(start, 1, x.dims[axis])), x)
        start = linear(start, (1, length_of(x.dims[axis])))
    return deliver(joined, out, casting)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    pieces = _members(arrays)
    if len({len(x.dims) for x in pieces}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(x, axis) for x in pieces], axis, out, **options)


@implements(np.vstack, getattr(np, "row_stack", np.vstack))
def vstack(tup: Any, **options: Any) -> Any:
    return concatenate([np.atleast_2d(x) for x in _members(tup)], 0, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Any:
    pieces = [np.atleast_1d(x) for x in _members(tup)]
    return concatenate(pieces, int(pieces[0].ndim > 1), **options)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([as_array(arr), as_array(values)], axis)


def _points(span: slice) -> Any:
    """The range that a slice stands for. An imaginary step is a number of points."""
    if span.step is not None and operand(span.step).dtype.kind == "c":
        return linspace(0 if span.start is None else span.start, span.stop, int(abs(span.step)))
    return arange(span.start, span.stop, span.step)


def _grid(key: Any, *, sparse: bool) -> Any:
    if not isinstance(key, tuple):
        return _points(key)
    ranges = [_points(span) for span in key]
    ends = [operand(x) for span in key for x in (span.start, span.stop, span.step) if x is not None]
    dtype = promoted(*(operand(x.real) for x in ends))
    grids = meshgrid(*(as_array(x, dtype) for x in ranges), indexing="ij", sparse=sparse)
    return grids if sparse else stack(grids)


def _join_ranges(key: Any, axis: int, rank: int, place: int) -> Any:
    """Join along `axis`, each piece raised to `rank` axes with its own ones starting at `place`."""
    items = list(key) if isinstance(key, tuple) else [key]
    if isinstance(items[0], str):
        directive = items.pop(0)
        if directive in ("r", "c"):
            raise unsupported("an `np.matrix` from `np.r_` or `np.c_`")
        given = [int(word) for word in directive.split(",")]
        axis, rank, place = given + [axis, rank, place][len(given) :]
    pieces = [_points(item) if isinstance(item, slice) else operand(item) for item in items]

    def raised(x: Array) -> Array:
        spare = max(rank - len(x.dims), 0)
        before = place if place >= 0 else spare + 1 + place
        before = min(before, spare)
        return expand_dims(x, [*range(before), *range(before + len(x.dims), spare + len(x.dims))])

    return concatenate([raised(as_array(x, promoted(*pieces))) for x in pieces], axis)


implements(np.mgrid.__getitem__)(lambda key: _grid(key, sparse=False))
implements(np.ogrid.__getitem__)(lambda key: _grid(key, sparse=True))
implements(np.r_.__getitem__)(lambda key: _join_ranges(key, 0, 1, -1))
implements(np.c_.__getitem__)(lambda key: _join_ranges(key, -1, 2, 0))


# Splitting


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    x = as_static(ary)
    axis = one_axis(axis, x.ndim)
    if isinstance(indices_or_sections, SEQUENCES) or np.ndim(indices_or_sections):
        cuts: Sequence[Any] = [0, *indices_or_sections, None]
    else:
        count = known_int(int(indices_or_sections))
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(x.shape[axis], count)
        cuts = [k * each + min(k, extra) for k in range(count + 1)]
    return [along(x, axis, start, stop) for start, stop in itertools.pairwise(cuts)]


if hasattr(np, "unstack"):
    implements(np.unstack)(lambda x, /, *, axis=0: tuple(moveaxis(x, axis, 0)))


# Repeating


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    x, counts = as_static(A), known_ints(reps)
    rank = max(x.ndim, len(counts))
    pairs = list(
        zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape, strict=True)
    )
    spaced = x.reshape([n for _, length in pairs for n in (1, length)])
    repeated = stretched(spaced, [n for pair in pairs for n in pair])
    return copied(repeated, order="C").reshape([count * length for count, length in pairs])


@method("repeat")
@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x = as_static(a)
    x, axis = (x.ravel(), 0) if axis is None or not x.dims else (x, one_axis(axis, x.ndim))
    counts = known_ints(as_array(repeats, INT) if np.ndim(repeats) else repeats)
    if len(counts) != 1 or counts[0] < 0:
        return np.take(x, constant(np.repeat(np.arange(x.shape[axis]), counts)), axis)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = stretched(expand_dims(x, axis + 1), (*before, length, *counts, *after))
    return copied(repeated, order="C").reshape((*before, length * counts[0], *after))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    x, shape = as_static(a).ravel(), known_ints(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError("all elements of `new_shape` must be non-negative")
    size = math.prod(shape)
    if not x.size:
        return zeros(shape, x.dtype)
    return tile(x, -(-size // x.size))[:size].reshape(shape)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = as_static(a)
    if axis is None and x.ndim != 1:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    shifts = list(shift) if isinstance(shift, SEQUENCES) or np.ndim(shift) else [shift]
    chosen = [one_axis(k, x.ndim) for k in known_ints(0 if axis is None else axis)]
    if 1 not in (len(shifts), len(chosen)) and len(shifts) != len(chosen):
        raise ValueError("shape mismatch: `shift` and `axis` cannot be broadcast together")
    offsets: list[Index] = [0] * x.ndim
    for k in range(max(len(shifts), len(chosen))):
        step, axis = operand(shifts[k % len(shifts)]), chosen[k % len(chosen)]
        offsets[axis] = linear(
            offsets[axis], (-1, index_of(step if isinstance(step, Scalar) else step[()]))
        )
    indices: list[Index] = []
    for at, offset, n in zip(axes(x.ndim), offsets, x.shape, strict=True):
        ahead = simplest(current().value(op("remainder", as_expr(offset), max(n, 1))))
        moves = isinstance(ahead, Expr) or ahead != 0
        indices.append(op("wrap", as_expr(linear(ahead, (1, at))), max(n, 1)) if moves else at)
    return compute(x.dims, x.dtype, x.element(indices), axis_order("K", x))


# Inserting and deleting


def _flat_or_along(arr: Any, axis: Any) -> tuple[Any, int]:
    x = as_static(arr)
    return (x.ravel(), 0) if axis is None else (x, one_axis(axis, x.ndim))


def _positions(obj: Any) -> Any:
    if isinstance(obj, slice):
        return slice(*(concrete(end) for end in (obj.start, obj.stop, obj.step)))
    return [concrete(k) for k in obj] if isinstance(obj, SEQUENCES) else concrete(obj)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, axis = _flat_or_along(arr, axis)
    return np.take(x, constant(np.delete(np.arange(x.shape[axis]), _positions(obj))), axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, axis = _flat_or_along(arr, axis)
    places, new = _positions(obj), as_static(values, x.dtype)
    if not isinstance(places, slice) and np.size(places) == 1:
        new = expand_dims(new, range(x.ndim - new.ndim))
        new = moveaxis(new, 0, axis) if np.ndim(places) == 0 else new
        count = new.shape[axis]
    else:
        count = len(np.insert(np.zeros(x.shape[axis]), places, 0)) - x.shape[axis]
    new = broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(x.shape[axis]), places, np.arange(count) + x.shape[axis])
    return np.take(concatenate([x, new], axis), constant(order), axis)


follow_source(np.block, np.column_stack, np.dstack, np.dsplit, np.hsplit, np.split, np.vsplit)
