"""NumPy functions that call a function of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.operands import as_array, as_static, assemble, known_ints, one_axis, operand
from pyad.library.numpy.creation import counting, zeros_like
from pyad.library.numpy.shaping import broadcast_arrays, meshgrid, moveaxis
from pyad.tracing.elements import BOOL
from pyad.tracing.mixed import settled
from pyad.tracing.registry import implements


@implements(np.fromfunction, creates=True)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    ranges = [counting(n, np.dtype(dtype)) for n in known_ints(shape)]
    return function(*meshgrid(*ranges, indexing="ij"), **kwargs)


@implements(np.apply_along_axis, creates=True)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = as_static(arr)
    axis = one_axis(axis, x.ndim)
    rows = moveaxis(x, axis, -1)
    results = [func1d(rows[k], *args, **kwargs) for k in np.ndindex(rows.shape[:-1])]
    if not results:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = as_static(results[0])
    stacked = assemble(results, first.dtype).reshape(rows.shape[:-1] + first.shape)
    return moveaxis(stacked, range(x.ndim - 1, stacked.ndim), range(axis, axis + first.ndim))


@implements(np.apply_over_axes, creates=True)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    x = as_array(a)
    for axis in known_ints(axes):
        reduced = as_array(func(x, one_axis(axis, x.ndim)))
        x = reduced if reduced.ndim == x.ndim else as_array(np.expand_dims(reduced, axis))
        if x.ndim != np.ndim(a):
            raise ValueError("function is not returning an array of the correct shape")
    return x


@implements(np.piecewise, creates=True)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x = as_array(x)
    is_listed = isinstance(condlist, (list, tuple))
    rank = len(operand(condlist[0]).dims) + 1 if is_listed else len(operand(condlist).dims)
    is_single = rank == 0 or (rank == 1 and x.ndim > 0)
    masks = [as_array(mask, BOOL) for mask in ([condlist] if is_single else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(as_array(~assemble(masks).any(axis=0)))
    if len(funclist) != len(masks):
        raise ValueError(
            f"with {len(masks)} condition(s), as many functions or one more are expected"
        )
    y = zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        y[mask] = piece(x[mask], *args, **kwargs) if callable(piece) else piece
    return y


def call_vectorized_as(otypes: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`np.vectorize(function, otypes)(*args, **kwargs)`, with a traced call for each element."""
    arrays = [as_static(x) for x in broadcast_arrays(*args, *kwargs.values())]

    def outputs(numbers: list[Any]) -> tuple[Any, ...]:
        named = dict(zip(kwargs, numbers[len(args) :], strict=True))
        found = function(*numbers[: len(args)], **named)
        return found if isinstance(found, tuple) else (found,)

    if otypes:
        dtypes = list(map(np.dtype, otypes))
    elif arrays[0].size:  # NumPy makes one more call to find them, on scalars of its own types.
        dtypes = [operand(settled(y)).dtype for y in outputs([x.flat[0] for x in arrays])]
    else:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    rows = [outputs([x[index].item() for x in arrays]) for index in np.ndindex(arrays[0].shape)]
    gathered = [
        assemble([row[k] for row in rows], dtype).reshape(arrays[0].shape)
        for k, dtype in enumerate(dtypes)
    ]
    return gathered[0] if len(gathered) == 1 else tuple(gathered)


@implements(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    x = as_static(arr)
    return ((index, x[index]) for index in np.ndindex(x.shape))
