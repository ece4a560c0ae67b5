"""`numba.stencil`: a staged loop around a kernel whose indices are relative."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba.core import ir_utils, types
from numba.core.typing import Signature
from numba.stencils.stencil import StencilFunc

from pyad.record.numba import frozen
from pyad.record.numba.dispatch import jitted
from pyad.record.numba.grids import for_each_index
from pyad.record.numba.kernels import Kernels, Specialisation
from pyad.record.numba.values import ARRAYS, dtype_for, strong
from pyad.tracing import Array
from pyad.tracing.registry import Traced

_KERNELS: weakref.WeakKeyDictionary[StencilFunc, Any] = weakref.WeakKeyDictionary()


class _Shifted(Traced):
    """An array, as seen from one of its elements."""

    def __init__(self, array: Array | np.ndarray, origin: tuple[Any, ...]) -> None:
        self._array, self._origin = array, origin

    def __getitem__(self, index: object) -> Any:
        def shifted(offset: Any, k: Any) -> Any:
            return slice(k + offset.start, k + offset.stop) if type(offset) is slice else k + offset

        offsets = index if isinstance(index, tuple) else (index,)
        return self._array[tuple(map(shifted, offsets, self._origin))]


def call(
    kernels: Kernels,
    stencil: StencilFunc,
    runner: Callable[[Specialisation], Callable[..., Any]],
    /,
    *args: Any,
    out: Any = None,
) -> Any:
    """`stencil(*args, out=out)`."""
    context, grid = kernels.context, args[0]
    kinds = tuple(map(kernels.typeof, args))
    if stencil not in _KERNELS:
        _KERNELS[stencil] = jitted(frozen.function_of(stencil))
    found = kernels.specialise(_KERNELS[stencil], partial(Signature, None, kinds, None))
    absolute = stencil.options.get("standard_indexing", ())
    names, reach = stencil.kernel_ir.arg_names, _neighbourhood(stencil, kinds)
    border = stencil.options.get("cval")
    if out is None:
        dtype = dtype_for(found.typing.signature.return_type)
        out = context.hooks.call(np.full)(grid.shape, border or 0, dtype)
    elif border is not None:
        out[...] = border
    starts = [max(-low, 0) for low, _ in reach]
    inner = [
        n - k - max(high, 0) for n, k, (_, high) in zip(grid.shape, starts, reach, strict=True)
    ]
    kernel = runner(found)

    def store(index: tuple[Any, ...]) -> None:
        origin = tuple(start + k for start, k in zip(starts, index, strict=True))
        given = [
            _Shifted(x, origin) if isinstance(x, ARRAYS) and name not in absolute else x
            for name, x in zip(names, args, strict=True)
        ]
        out[origin] = strong(kernel(*given), out.dtype)

    for_each_index(context, inner, store)
    return out


def _neighbourhood(
    stencil: StencilFunc, kinds: tuple[types.Type, ...]
) -> Sequence[tuple[int, int]]:
    """For each axis, the least and the greatest offset, as Numba finds them in the kernel's IR."""
    if stencil.neighborhood is not None:
        return stencil.neighborhood
    _, typemap, calltypes = stencil.get_return_type(kinds)
    kernel, calltypes = stencil.copy_ir_with_calltypes(stencil.kernel_ir, calltypes)
    ir_utils.remove_args(kernel.blocks)
    indices = [f"$index{axis}" for axis in range(kinds[0].ndim)]
    absolute = stencil.options.get("standard_indexing", ())
    return stencil.add_indices_to_kernel(
        kernel, indices, len(indices), None, absolute, typemap, calltypes
    )[0]
