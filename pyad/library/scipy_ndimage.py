"""The linear filters and the linear interpolation of `scipy.ndimage`.

Each pass of a filter works in double precision, and rounds to the dtype of the output.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from pyad.library.control import when
from pyad.library.convolution import correlated
from pyad.library.creation import counting, ones
from pyad.library.elementwise import choose_where, make_complex, stop_gradient
from pyad.library.interpolation import multilinear
from pyad.library.operands import (
    SEQUENCES,
    as_array,
    deliver,
    fixed,
    known_int,
    one_axis,
    operand,
    promoted,
    some_axes,
)
from pyad.library.passive import call_passively
from pyad.library.polynomials import basis
from pyad.library.shaping import expand_dims
from pyad.library.slicing import along
from pyad.library.statistics import root
from pyad.tracing.arrays import Array
from pyad.tracing.demand import known_contents
from pyad.tracing.elements import FLOAT, INT, DType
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
_NEGLIGIBLE_WEIGHT = np.finfo(FLOAT).eps


def _output_dtype(x: Array, weights: Any, output: Any) -> DType:
    is_array = isinstance(output, (Array, np.ndarray))
    dtype = x.dtype if output is None else output.dtype if is_array else np.dtype(output)
    is_complex = promoted(x, operand(weights)).kind == "c"
    if is_complex and not is_array:
        return np.promote_types(dtype, np.complex64)
    if is_complex != (dtype.kind == "c"):
        raise RuntimeError("output must have complex dtype if, and only if, the data have")
    return dtype


def _filter(function: Any) -> Callable[[Implementation], Implementation]:
    """Register an implementation that takes `input` as an array, and `output` as a float dtype."""

    def register(implementation: Implementation) -> Implementation:
        @implements(function)
        @functools.wraps(implementation)
        def call(*args: Any, **options: Any) -> Any:
            bound = inspect.signature(implementation).bind(*args, **options)
            given = bound.arguments
            x, output = fixed(given["input"]), given.get("output")
            dtype = _output_dtype(x, given.get("weights", 1), output)
            given.update(input=x, output=dtype)
            if dtype.kind in "fc":
                value = implementation(*bound.args, **bound.kwargs).astype(dtype)
            else:  # No derivative is lost, and where an integer is cut turns on the last bit.
                value = call_passively(function, bound.args, bound.kwargs)
            is_array = isinstance(output, (Array, np.ndarray))
            if is_array and output.shape != value.shape:
                raise RuntimeError("output shape not correct")
            return deliver(value, output if is_array else None)

        return implementation

    return register


def _each(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, SEQUENCES) or np.ndim(value) else [value] * rank
    if len(values) != rank:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def _by_axis(x: Array, axes: Any, *settings: Any) -> list[tuple[Any, ...]]:
    """Each axis that a filter runs along, with its settings."""
    chosen = some_axes(axes, x.ndim)
    return list(zip(chosen, *(_each(value, len(chosen)) for value in settings), strict=True))


def _by_parts(apply: Callable[[Any, Any], Any], x: Any, cval: Any) -> Any:
    """`apply(x, cval)` for real arguments, so that a NaN in one part stays in that part."""
    if x.dtype.kind == "c":
        return make_complex(apply(x.real, np.real(cval)), apply(x.imag, np.imag(cval)))
    if np.iscomplexobj(cval):
        raise ValueError("Cannot provide a complex-valued cval when the input is real.")
    return apply(x, cval)


def _extended(x: Any, shape: Sequence[int], origins: Sequence[Any], mode: Any, cval: Any) -> Any:
    """`x` with the margins that windows of `shape` reach into."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise RuntimeError("boundary mode not supported")
    before = [n // 2 + known_int(k) for n, k in zip(shape, origins, strict=True)]
    widths = [(k, n - 1 - k) for n, k in zip(shape, before, strict=True)]
    if _PAD_MODES[mode] == "constant":
        return np.pad(as_array(x, FLOAT), widths, constant_values=cval)
    return np.pad(x, widths, _PAD_MODES[mode])


def _weighted_sums(
    x: Any, kernel: Any, origins: Sequence[Any], mode: Any, cval: Any, *, skips: bool
) -> Any:
    """A correlation with no conjugate. With `skips`, negligible weights are left out."""
    if kernel.ndim != x.ndim or not kernel.size:
        raise RuntimeError("filter weights array has incorrect shape")
    if kernel.dtype.kind == "c":
        a, b = (
            _weighted_sums(x, part, origins, mode, cval, skips=skips)
            for part in (kernel.real, kernel.imag)
        )
        return make_complex(a.real - b.imag, a.imag + b.real)
    known, kernel = known_contents(kernel), as_array(kernel, FLOAT)
    if skips := skips and (known is None or not (abs(known) > _NEGLIGIBLE_WEIGHT).all()):
        zero = choose_where(np.isnan(kernel), 0, kernel - stop_gradient(kernel))
        kernel = choose_where(abs(kernel) > _NEGLIGIBLE_WEIGHT, kernel, zero)

    def of_real(part: Any, fill: Any) -> Any:
        extended = _extended(part, kernel.shape, origins, mode, fill)
        return correlated(extended, kernel, skips_zeros=skips)

    return _by_parts(of_real, x, cval) if x.size else x


def _along_only(x: Array, axis: int, value: Any, otherwise: int) -> list[Any]:
    return [value if k == axis else otherwise for k in range(x.ndim)]


def _correlations(*, flips: bool) -> tuple[Implementation, Implementation]:
    def apply(x: Array, weights: Any, origins: list[Any], *edges: Any, skips: bool) -> Any:
        if flips:
            pairs = zip(weights.shape, origins, strict=False)
            weights, origins = np.flip(weights), [-k - (n + 1) % 2 for n, k in pairs]
        return _weighted_sums(x, weights if flips else weights.conj(), origins, *edges, skips=skips)

    def along_one_axis(
        input: Any,
        weights: Any,
        axis: Any = -1,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> Any:
        axis = one_axis(axis, input.ndim)
        kernel = expand_dims(fixed(weights), [k for k in range(input.ndim) if k != axis])
        origins = _along_only(input, axis, origin, 0)
        return apply(input, kernel, origins, mode, cval, skips=False).astype(output, copy=False)

    def along_axes(
        input: Any,
        weights: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Any:
        shifts = dict(_by_axis(input, axes, origin))
        others = [k for k in range(input.ndim) if k not in shifts]
        origins = [shifts.get(k, 0) for k in range(input.ndim)] if others else [*shifts.values()]
        return apply(input, expand_dims(fixed(weights), others), origins, mode, cval, skips=True)

    return along_one_axis, along_axes


correlate1d, _correlate = _correlations(flips=False)
convolve1d, _convolve = _correlations(flips=True)
_filter(ndimage.correlate1d)(correlate1d)
_filter(ndimage.correlate)(_correlate)
_filter(ndimage.convolve1d)(convolve1d)
_filter(ndimage.convolve)(_convolve)


@_filter(ndimage.laplace)
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    modes = _by_axis(input, axes, mode)
    parts = [correlate1d(input, [1, -2, 1], k, output, m, cval) for k, m in modes]
    return sum(parts) if parts else input


@_filter(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    axis, size = one_axis(axis, input.ndim), known_int(size)
    if size < 1:
        raise RuntimeError("incorrect filter size")
    shape, origins = _along_only(input, axis, size, 1), _along_only(input, axis, origin, 0)

    def of_real(part: Any, fill: Any) -> Any:
        extended = _extended(part, shape, origins, mode, fill)
        means = correlated(extended, ones(shape)) / size
        # SciPy keeps a running sum, which is NaN once it has dropped a value that is not finite.
        with when(~np.isfinite(means).all()):
            dropped = stop_gradient(along(extended, axis, 0, -size))
            later = along(means, axis, 1)
            later += np.cumsum(0 * dropped, axis)
        return means

    return (_by_parts(of_real, input, cval) if input.size else input).astype(output, copy=False)


@_filter(ndimage.uniform_filter)
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    for k, n, m, shift in _by_axis(input, axes, size, mode, origin):
        input = uniform_filter1d(input, int(n), k, output, m, cval, shift) if n > 1 else input
    return input


@_filter(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    reach = int(truncate * sigma + 0.5) if radius is None else known_int(radius)
    if known_int(order) < 0 or reach < 0:
        raise ValueError("order and radius must be non-negative")
    offsets = (counting(2 * reach + 1) - reach) / sigma
    bell = np.exp(-0.5 * offsets**2)
    slope = basis("hermite_e.hermeval", offsets, known_int(order))[-1] / sigma ** known_int(order)
    return correlate1d(input, slope * bell / bell.sum(), axis, output, mode, cval)


@_filter(ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    for k, width, n, m, reach in _by_axis(input, axes, sigma, order, mode, radius):
        if width > 1e-15:
            input = gaussian_filter1d(input, width, k, n, output, m, cval, truncate, radius=reach)
    return input


def _gaussian_derivatives(order: int, combine: Callable[[list[Any]], Any]) -> Implementation:
    def combined(
        input: Any,
        sigma: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        *,
        axes: Any = None,
        truncate: Any = 4.0,
        radius: Any = None,
    ) -> Any:
        if order == 2:  # The gradient's magnitude is smoothed along the other axes too.
            widths = dict(_by_axis(input, axes, sigma))
            sigma = [widths.get(k, 0) for k in range(input.ndim)]
        smooth = functools.partial(gaussian_filter, cval=cval, truncate=truncate, radius=radius)
        parts = [
            smooth(input, sigma, _along_only(input, k, order, 0), output, m).astype(output)
            for k, m in _by_axis(input, axes, mode)
        ]
        return combine(parts) if parts else input

    return combined


_filter(ndimage.gaussian_laplace)(_gaussian_derivatives(2, sum))
_filter(ndimage.gaussian_gradient_magnitude)(
    _gaussian_derivatives(1, lambda slopes: root(sum(slope * slope for slope in slopes)))
)


def _edge_filter(smoothing: list[int]) -> Implementation:
    def edges(
        input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
    ) -> Any:
        axis, modes = one_axis(axis, input.ndim), _each(mode, input.ndim)
        for k in sorted(range(input.ndim), key=lambda k: k != axis):
            weights = [-1, 0, 1] if k == axis else smoothing
            input = correlate1d(input, weights, k, output, modes[k], cval)
        return input

    return edges


_filter(ndimage.sobel)(_edge_filter([1, 2, 1]))
_filter(ndimage.prewitt)(_edge_filter([1, 1, 1]))


@_filter(ndimage.map_coordinates)
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    if known_int(order) != 1 or mode not in ("constant", "nearest", "grid-wrap"):
        raise unsupported(f"`map_coordinates` of order {order} in the mode {mode!r}")
    if not input.size or np.iscomplexobj(coordinates):
        raise unsupported("`map_coordinates` of empty data, or at complex points")
    points = fixed(coordinates, FLOAT)
    if points.ndim < 2 or len(points) != input.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    cells, inside = [], True
    for at, n in zip(points, input.shape, strict=True):
        inside = inside & (at >= 0) & (at <= n - 1)
        # Unlike `clip`, this leaves a point on the edge all of its derivative.
        within = at if mode == "grid-wrap" else np.where(at < 0, 0, np.where(at > n - 1, n - 1, at))
        low = (
            np.floor(within) if mode == "grid-wrap" else np.minimum(np.floor(within), max(n - 2, 0))
        )
        high = low + 1 - ((at < 0) & (mode == "nearest"))
        cells.append((low.astype(INT) % n, high.astype(INT) % n, within - low))

    def of_real(part: Any, fill: Any) -> Any:
        value = multilinear(part, cells, hides_low=mode == "nearest")
        return choose_where(inside, value, fill) if mode == "constant" else value

    return _by_parts(of_real, input, cval)
