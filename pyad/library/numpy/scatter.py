"""Gathering and scattering by arrays of indices, and choosing by conditions."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.control import each_below, loop
from pyad.library.base.elementwise import call_ufunc, choose_where, loop_for
from pyad.library.base.indexing import selection
from pyad.library.base.masks import nonzero
from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    check_cast,
    deliver,
    element_as,
    fit,
    known_int,
    known_ints,
    one_axis,
    operand,
    promoted,
    require_all,
    same_length,
    unwrapped,
)
from pyad.library.base.slicing import along
from pyad.library.numpy.creation import ascontiguousarray, copyto, counting, zeros
from pyad.library.numpy.reductions import reduce, store_mode
from pyad.library.numpy.shaping import expand_dims, moveaxis
from pyad.tracing.arrays import Array, compute
from pyad.tracing.elements import BOOL, FLOAT, INT, as_expr, convert, real
from pyad.tracing.registry import implements, method
from pyad.tracing.trace import current, unsupported


def _indices(value: Any) -> Array:
    """Indices for `take` and its kin, to which bools are 0 and 1."""
    x = as_array(value)
    if x.dtype.kind not in "biu" and not isinstance(value, SEQUENCES):
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to dtype('int64')")
    return as_array(x, INT)


def _in_mode(indices: Any, length: Any, mode: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    if mode == "raise":
        return indices
    return as_array(indices % length if mode == "wrap" else np.clip(indices, 0, length - 1))


@method("take")
@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    x = as_array(a)
    x, axis = (x.ravel(), 0) if axis is None or not x.dims else (x, one_axis(axis, x.ndim))
    taken = x[(slice(None),) * axis + (_in_mode(_indices(indices), x.shape[axis], mode),)]
    return deliver(ascontiguousarray(taken) if taken.dims else taken, out)


@method("put")
@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x = as_static(a)
    x.flat[_in_mode(_indices(ind).ravel(), x.size, mode)] = v


def _along_axis(arr: Any, indices: Any, axis: Any) -> tuple[Any, ...]:
    x, chosen = as_array(arr), as_array(indices)
    if chosen.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if x.ndim != chosen.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = one_axis(axis, x.ndim)
    return tuple(
        chosen if k == axis else expand_dims(counting(dim), [j for j in range(x.ndim) if j != k])
        for k, dim in enumerate(x.dims)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x, axis = (as_array(arr).ravel(), 0) if axis is None else (as_array(arr), axis)
    return x[_along_axis(x, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise unsupported("`put_along_axis` with `axis=None`", "Use np.put.")
    as_array(arr)[_along_axis(arr, indices, axis)] = values


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    arrays = [as_array(x) for x in args]
    if any(len(x.dims) != 1 for x in arrays):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(
        expand_dims(
            nonzero(x)[0] if x.dtype == BOOL else as_array(x, INT) if x.dims == (0,) else x,
            [j for j in range(len(arrays)) if j != k],
        )
        for k, x in enumerate(arrays)
    )


def _direction(order: str) -> int:
    """The step that takes axes from the slowest to the fastest."""
    if order not in ("C", "c", "F", "f"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return 1 if order in "Cc" else -1


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    rest, lengths, step = unwrapped(_indices(indices)), known_ints(shape), _direction(order)
    require_all((rest >= 0) & (rest < np.prod(lengths)), ValueError, "index is out of bounds")
    coordinates = []
    for n in lengths[::-step]:
        rest, coordinate = rest // n, rest % n
        coordinates.append(coordinate)
    return tuple(coordinates[::-step])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    flat: Any = 0
    modes: Any = mode if isinstance(mode, SEQUENCES) else [mode] * len(multi_index)
    by_axis = list(zip(multi_index, known_ints(dims), modes, strict=True))
    for coordinate, n, how in by_axis[:: _direction(order)]:
        index = _in_mode(_indices(coordinate), n, how)
        require_all((index >= 0) & (index < n), ValueError, "invalid entry in coordinates array")
        flat = flat * n + index
    return flat


# By conditions


@implements(np.where)
def where(condition: Any, /, *sides: Any) -> Any:
    if len(sides) not in (0, 2):
        raise ValueError("either both or neither of x and y should be given")
    return choose_where(condition, *sides) if sides else nonzero(condition)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    if any(operand(condition).dtype != BOOL for condition in condlist):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    chosen = as_array(default, promoted(*map(operand, [*choicelist, default])))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        chosen = choose_where(condition, choice, chosen)
    return chosen


@method("choose")
@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    index = _in_mode(_indices(a), len(choices), mode)
    require_all((index >= 0) & (index < len(choices)), ValueError, "invalid entry in choice array")
    options = [operand(choice) for choice in choices]
    return deliver(
        unwrapped(select([index == k for k in range(len(options))], options, False)), out
    )


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if len(operand(condition).dims) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, nonzero(condition)[0], axis, out)


method("compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis, out))
implements(np.extract)(lambda condition, arr: compress(as_array(condition).ravel(), arr))


def _fillers(values: Any, target: Array) -> Any:
    """The values for `putmask` and `place`, which cast an array only if that is safe."""
    if isinstance(values, (Array, np.ndarray)):
        check_cast(values.dtype, target.dtype, "safe")
    return as_static(values, target.dtype).ravel()


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    x = as_static(a)
    new, chosen = _fillers(values, x), as_static(mask, BOOL).reshape(x.shape)
    if len(new):
        copyto(x, np.resize(new, x.shape), where=chosen)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    x = as_static(arr)
    values, chosen = _fillers(vals, x), as_static(mask, BOOL).reshape(x.shape)
    if len(values):
        copyto(x, values[(chosen.cumsum() - 1) % len(values)].reshape(x.shape), where=chosen)
    else:
        require_all(~chosen, ValueError, "Cannot insert from an empty array!")


# Accumulating


def ufunc_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(
            f"`{ufunc.__name__}.at` takes {ufunc.nin - 1} operand(s) after the indices"
        )
    source, dims, at, _ = selection(as_array(a), indices)
    others = [] if b is None else [fit(as_array(b), dims)]
    dtype = source.dtype
    applied = loop_for(ufunc, [source, *others], dtype, casting="unsafe")
    mode = store_mode(np.add if ufunc is np.subtract else ufunc, dtype)
    # Casting first commutes with a sum, but not with a comparison of integers that it wraps.
    wraps = mode != "add" and applied.output != dtype and dtype.kind != "f"
    if mode is not None and applied.output.kind == dtype.kind and not wraps:
        values = -as_array(others[0], dtype) if ufunc is np.subtract else others[0]
        source.store(dims, at, element_as(values, dims, dtype), mode)
        return
    # Each element sees the updates before it, which takes a loop.
    places = [as_static(compute(dims, INT, as_expr(index))).ravel() for index in at]
    values = [
        as_static(compute(dims, x.dtype, element_as(x, dims, x.dtype))).ravel() for x in others
    ]
    if len(places[0]):
        with loop(len(places[0])) as k:
            here = [current().value(real(place.element([k]))) for place in places]
            elements = [source.element(here), *(x.element([k]) for x in values)]
            source.store(
                (), here, convert(applied.rule(*map(convert, elements, applied.inputs)), dtype)
            )


def ufunc_outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    left, right = as_array(a), as_array(b)
    return call_ufunc(ufunc, left[(..., *[None] * len(right.dims))], right, **options)


def ufunc_reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x, starts = as_static(array), as_static(_indices(indices))
    axis = one_axis(axis, x.ndim)
    length = x.shape[axis]
    require_all((starts >= 0) & (starts < length), IndexError, "index out-of-bounds in reduceat")
    stops = np.maximum(np.append(starts[1:], length), starts + 1)
    sample = reduce(ufunc, along(x, axis, 0, 1), axis, dtype)
    totals = zeros((len(starts), *sample.shape), sample.dtype)
    if len(starts):
        with each_below(len(starts)) as k:
            totals[k] = reduce(ufunc, along(x, axis, starts[k], stops[k]), axis, dtype)
    return deliver(moveaxis(totals, 0, axis), out)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    bins, length = _indices(x), known_int(minlength)
    if len(bins.dims) != 1:
        raise ValueError("object too deep for desired array, or of too small depth")
    if weights is not None:
        weights = as_array(weights)
        check_cast(weights.dtype, FLOAT, "safe")
        if len(weights.dims) != 1 or same_length(weights.dims[0], bins.dims[0]) is None:
            raise ValueError("The weights and list don't have the same length.")
    require_all(bins >= 0, ValueError, "'list' argument must have no negative elements")
    needed = operand(bins.max(initial=-1) + 1)
    fits = real(operand(needed <= length).element(()))
    if not length or not current().assume(fits, "`minlength` covers every bin"):
        length = known_int(needed)
    totals = zeros(length, INT if weights is None else FLOAT)
    values = element_as(operand(1 if weights is None else weights), bins.dims, totals.dtype)
    totals.store(bins.dims, [real(element_as(bins, bins.dims, INT))], values, "add")
    return totals
