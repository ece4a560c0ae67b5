"""NumPy functions that call a function of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.operands import as_static, assemble, operand
from pyad.library.base.source import follow_source
from pyad.library.numpy.shaping import broadcast_arrays
from pyad.tracing.mixed import settled
from pyad.tracing.registry import implements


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


follow_source(np.apply_along_axis, np.apply_over_axes, np.fromfunction, np.piecewise, creates=True)
