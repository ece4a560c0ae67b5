"""The linear filters and the linear interpolation of `scipy.ndimage`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from pyad.library.calculus import correlated, multilinear
from pyad.library.creation import counting, full
from pyad.library.elementwise import choose_where
from pyad.library.operands import SEQUENCES, deliver, fixed, known_int, one_axis, some_axes
from pyad.library.polynomials import basis
from pyad.library.shaping import expand_dims
from pyad.library.statistics import root
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_PAD_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}


def _each(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (*SEQUENCES, Array)) else [value] * rank
    if len(values) != rank:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def _by_axis(x: Array, axes: Any, *settings: Any) -> list[tuple[Any, ...]]:
    """Each axis that a separable filter runs along, with its settings."""
    chosen = some_axes(axes, x.ndim)
    return list(zip(chosen, *(_each(value, len(chosen)) for value in settings), strict=True))


def _finish(value: Any, x: Array, output: Any) -> Any:
    if isinstance(output, (Array, np.ndarray)):
        return deliver(value, output, "unsafe")
    return value.astype(x.dtype if output is None else output)


@implements(ndimage.correlate)
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    x, kernel = fixed(input), fixed(weights)
    if x.dtype.kind not in "fc":
        raise unsupported("a filter of integer data")
    if kernel.dtype.kind == "c":
        x, kernel = fixed(x, np.result_type(x.dtype, 1j)), kernel.conj()
    if kernel.ndim != x.ndim or mode not in _PAD_MODES:
        raise RuntimeError("the filter's weights have an incorrect shape, or its mode is unknown")
    if not x.size:
        return _finish(x, x, output)
    before = [
        n // 2 + known_int(k) for n, k in zip(kernel.shape, _each(origin, x.ndim), strict=True)
    ]
    widths = [(k, n - 1 - k) for n, k in zip(kernel.shape, before, strict=True)]
    options = {"constant_values": cval} if _PAD_MODES[mode] == "constant" else {}
    padded = np.pad(x, widths, _PAD_MODES[mode], **options)  # type: ignore[call-overload]
    return _finish(correlated(padded, kernel), x, output)


@implements(ndimage.convolve)
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    kernel = fixed(weights)
    origins = [
        -k - (n + 1) % 2 for n, k in zip(kernel.shape, _each(origin, kernel.ndim), strict=True)
    ]
    return correlate(input, np.flip(kernel).conj(), output, mode, cval, origins)


def _along_axis(apply: Callable[..., Any]) -> Callable[..., Any]:
    def filter_1d(
        input: Any,
        weights: Any,
        axis: Any = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> Any:
        x = fixed(input)
        axis = one_axis(axis, x.ndim)
        kernel = expand_dims(weights, [k for k in range(x.ndim) if k != axis])
        return apply(x, kernel, output, mode, cval, [origin * (k == axis) for k in range(x.ndim)])

    return filter_1d


correlate1d = implements(ndimage.correlate1d)(_along_axis(correlate))
implements(ndimage.convolve1d)(_along_axis(convolve))


@implements(ndimage.laplace)
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    x = fixed(input)
    modes = _by_axis(x, axes, mode)
    return _finish(sum(correlate1d(x, [1, -2, 1], k, None, m, cval) for k, m in modes), x, output)


@implements(ndimage.uniform_filter1d)
def uniform_filter1d(input: Any, size: Any, axis: Any = -1, *args: Any, **options: Any) -> Any:
    size = known_int(size)
    return correlate1d(input, full(size, 1 / size), axis, *args, **options)


@implements(ndimage.uniform_filter)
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
    value = x = fixed(input)
    for k, n, m, shift in _by_axis(x, axes, size, mode, origin):
        value = uniform_filter1d(value, n, k, None, m, cval, shift) if n > 1 else value
    return _finish(value, x, output)


@implements(ndimage.gaussian_filter1d)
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
    if known_int(order) < 0:
        raise ValueError("order must be non-negative")
    reach = int(truncate * sigma + 0.5) if radius is None else known_int(radius)
    offsets = (counting(2 * reach + 1) - reach) / sigma
    bell = np.exp(-0.5 * offsets**2)
    slope = basis("hermite_e.hermeval", offsets, known_int(order))[-1] / sigma ** known_int(order)
    return correlate1d(input, slope * bell / bell.sum(), axis, output, mode, cval)


@implements(ndimage.gaussian_filter)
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
    value = x = fixed(input)
    for k, width, n, m, reach in _by_axis(x, axes, sigma, order, mode, radius):
        if width > 1e-15:
            value = gaussian_filter1d(value, width, k, n, None, m, cval, truncate, radius=reach)
    return _finish(value, x, output)


def _gaussian_derivatives(order: int, combine: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def combined(
        input: Any,
        sigma: Any,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        *,
        truncate: Any = 4.0,
    ) -> Any:
        x = fixed(input)
        if not isinstance(mode, str):
            raise unsupported("this filter with a mode for each axis")
        orders = (order * np.eye(x.ndim, dtype=int)).tolist()
        parts = [gaussian_filter(x, sigma, n, None, mode, cval, truncate) for n in orders]
        return _finish(combine(parts), x, output)

    return combined


implements(ndimage.gaussian_laplace)(_gaussian_derivatives(2, sum))
implements(ndimage.gaussian_gradient_magnitude)(
    _gaussian_derivatives(1, lambda slopes: root(sum(slope * slope for slope in slopes)))
)


def _edge_filter(smoothing: list[int]) -> Callable[..., Any]:
    def edges(
        input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
    ) -> Any:
        value = x = fixed(input)
        axis, modes = one_axis(axis, x.ndim), _each(mode, x.ndim)
        for k in sorted(range(x.ndim), key=lambda k: k != axis):
            value = correlate1d(
                value, [-1, 0, 1] if k == axis else smoothing, k, None, modes[k], cval
            )
        return _finish(value, x, output)

    return edges


implements(ndimage.sobel)(_edge_filter([1, 2, 1]))
implements(ndimage.prewitt)(_edge_filter([1, 1, 1]))


@implements(ndimage.map_coordinates)
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x, points = fixed(input), fixed(coordinates, FLOAT)
    if known_int(order) != 1 or mode not in ("constant", "nearest", "grid-wrap"):
        raise unsupported(f"`map_coordinates` of order {order} in the mode {mode!r}")
    if x.dtype.kind not in "fc" or not x.size:
        raise unsupported("`map_coordinates` of integer or empty data")
    if points.ndim < 2 or len(points) != x.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    cells, inside = [], True
    for at, n in zip(points, x.shape, strict=True):
        inside = inside & (at >= 0) & (at <= n - 1)
        # Unlike `clip`, this leaves a point on the edge all of its derivative.
        within = at if mode == "grid-wrap" else np.where(at < 0, 0, np.where(at > n - 1, n - 1, at))
        low = (
            np.floor(within) if mode == "grid-wrap" else np.minimum(np.floor(within), max(n - 2, 0))
        )
        cells.append((low.astype(INT) % n, (low.astype(INT) + 1) % n, within - low))
    value = multilinear(x, cells)
    return _finish(choose_where(inside, value, cval) if mode == "constant" else value, x, output)
