"""The arguments that `scipy.ndimage`'s functions share: `output`, `mode`, `cval` and `axes`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from pyad.library.base.elementwise import make_complex
from pyad.library.base.fallback import call_passively
from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    deliver,
    known_int,
    operand,
    promoted,
    some_axes,
)
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT, DType
from pyad.tracing.registry import Implementation, implements
from pyad.tracing.trace import unsupported

_PAD_MODES: dict[str, Any] = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}
_REREAD_INPUT = (ndimage.laplace, ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude)


def _output_dtype(x: Array, weights: Any, output: Any) -> DType:
    is_array = isinstance(output, (Array, np.ndarray))
    dtype = x.dtype if output is None else output.dtype if is_array else np.dtype(output)
    is_complex = promoted(x, operand(weights)).kind == "c"
    if is_complex and not is_array:
        return np.promote_types(dtype, np.complex64)
    if is_complex != (dtype.kind == "c"):
        raise RuntimeError("output must have complex dtype if, and only if, the data have")
    return dtype


def implements_filter(function: Any) -> Callable[[Implementation], Implementation]:
    """Register an implementation that takes `input` as an array, and `output` as a float dtype."""

    def register(implementation: Implementation) -> Implementation:
        @implements(function)
        @functools.wraps(implementation)
        def call(*args: Any, **options: Any) -> Any:
            bound = inspect.signature(implementation).bind(*args, **options)
            given = bound.arguments
            x, output = as_static(given["input"]), given.get("output")
            dtype = _output_dtype(x, given.get("weights", 1), output)
            given.update(input=x, output=dtype)
            is_array = isinstance(output, (Array, np.ndarray))
            rereads = function in _REREAD_INPUT and x.ndim > 1
            if rereads and is_array and np.shares_memory(x, output):
                raise unsupported(f"`{function.__name__}` into its input, which SciPy reads again")
            if dtype.kind in "fc":
                value = implementation(*bound.args, **bound.kwargs).astype(dtype)
            else:  # No derivative is lost, and where an integer is cut turns on the last bit.
                value = call_passively(function, bound.args, bound.kwargs)
            if is_array and as_static(output).shape != value.shape:
                raise RuntimeError("output shape not correct")
            return deliver(value, output if is_array else None)

        return implementation

    return register


def for_each_axis(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, SEQUENCES) or np.ndim(value) else [value] * rank
    if len(values) != rank:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def by_axis(x: Array, axes: Any, *settings: Any) -> list[tuple[Any, ...]]:
    """Each axis that a filter runs along, with its settings."""
    chosen = some_axes(axes, x.ndim)
    return list(
        zip(chosen, *(for_each_axis(value, len(chosen)) for value in settings), strict=True)
    )


def by_parts(apply: Callable[[Any, Any], Any], x: Any, cval: Any) -> Any:
    """`apply(x, cval)` for real arguments, so that a NaN in one part stays in that part."""
    if x.dtype.kind == "c":
        return make_complex(apply(x.real, np.real(cval)), apply(x.imag, np.imag(cval)))
    if np.iscomplexobj(cval):
        raise ValueError("Cannot provide a complex-valued cval when the input is real.")
    return apply(x, cval)


def with_margins(x: Any, shape: Sequence[int], origins: Sequence[Any], mode: Any, cval: Any) -> Any:
    """`x` with the margins that windows of `shape` reach into."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise RuntimeError("boundary mode not supported")
    before = [n // 2 + known_int(k) for n, k in zip(shape, origins, strict=True)]
    widths = [(k, n - 1 - k) for n, k in zip(shape, before, strict=True)]
    if _PAD_MODES[mode] == "constant":
        return np.pad(as_array(x, FLOAT), widths, constant_values=cval)
    return np.pad(x, widths, _PAD_MODES[mode])
