"""The linear filters and the linear interpolation of `scipy.ndimage`.

Each pass of a filter works in double precision, and rounds to the dtype of the output.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from pyad.library.base.control import when
from pyad.library.base.elementwise import choose_where, make_complex, stop_gradient
from pyad.library.base.operands import (
    as_array,
    as_static,
    known_int,
    one_axis,
)
from pyad.library.base.slicing import along
from pyad.library.base.source import follow_source
from pyad.library.numpy.convolution import correlated, correlated_by_pairs
from pyad.library.numpy.creation import counting, ones
from pyad.library.numpy.interpolation import multilinear
from pyad.library.numpy.polynomials import basis
from pyad.library.numpy.shaping import expand_dims
from pyad.library.numpy.statistics import root
from pyad.library.scipy.ndimage_options import (
    by_axis,
    by_parts,
    implements_filter,
    with_margins,
)
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import known_contents
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import Implementation
from pyad.tracing.trace import unsupported

_NEGLIGIBLE_WEIGHT = np.finfo(FLOAT).eps


def _weighted_sums(
    sums: Callable[[Any, Any], Any], x: Any, kernel: Any, origins: Any, mode: Any, cval: Any
) -> Any:
    """A correlation with no conjugate, which `sums` takes of extended real data."""
    if kernel.ndim != x.ndim or not kernel.size:
        raise RuntimeError("filter weights array has incorrect shape")
    if kernel.dtype.kind == "c":
        a, b = (_weighted_sums(sums, x, k, origins, mode, cval) for k in (kernel.real, kernel.imag))
        return make_complex(a.real - b.imag, a.imag + b.real)

    def of_real(part: Any, fill: Any) -> Any:
        return sums(with_margins(part, kernel.shape, origins, mode, fill), kernel)

    return by_parts(of_real, x, cval) if x.size else x


def _sums_along_a_line(x: Array, kernel: Array) -> Array:
    known = known_contents(kernel)
    is_odd = known is not None and known.dtype.kind in "fi" and (known == -np.flip(known)).all()
    return (correlated_by_pairs if is_odd else correlated)(x, as_array(kernel, FLOAT))


def _sums_over_a_footprint(x: Array, kernel: Array) -> Array:
    """SciPy leaves out negligible weights, and those that are NaN. They keep their derivatives."""
    known, weights = known_contents(kernel), as_array(kernel, FLOAT)
    if known is not None and (abs(known) > _NEGLIGIBLE_WEIGHT).all():
        return correlated(x, weights)
    zero = choose_where(np.isnan(weights), 0, weights - stop_gradient(weights))
    weights = choose_where(abs(weights) > _NEGLIGIBLE_WEIGHT, weights, zero)
    return correlated(x, weights, skips_zeros=True)


def _along_only(x: Array, axis: int, value: Any, otherwise: int) -> list[Any]:
    return [value if k == axis else otherwise for k in range(x.ndim)]


def _correlations(*, flips: bool) -> tuple[Implementation, Implementation]:
    def apply(sums: Any, x: Array, weights: Any, origins: list[Any], *edges: Any) -> Any:
        if not flips:
            return _weighted_sums(sums, x, weights.conj(), origins, *edges)
        origins = [-k - (n + 1) % 2 for n, k in zip(weights.shape, origins, strict=False)]
        return _weighted_sums(sums, x, np.flip(weights), origins, *edges)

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
        kernel = expand_dims(as_static(weights), [k for k in range(input.ndim) if k != axis])
        origins = _along_only(input, axis, origin, 0)
        return apply(_sums_along_a_line, input, kernel, origins, mode, cval).astype(
            output, copy=False
        )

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
        shifts = dict(by_axis(input, axes, origin))
        others = [k for k in range(input.ndim) if k not in shifts]
        origins = [shifts.get(k, 0) for k in range(input.ndim)] if others else [*shifts.values()]
        kernel = expand_dims(as_static(weights), others)
        return apply(_sums_over_a_footprint, input, kernel, origins, mode, cval)

    return along_one_axis, along_axes


correlate1d, _correlate = _correlations(flips=False)
convolve1d, _convolve = _correlations(flips=True)
implements_filter(ndimage.correlate1d)(correlate1d)
implements_filter(ndimage.correlate)(_correlate)
implements_filter(ndimage.convolve1d)(convolve1d)
implements_filter(ndimage.convolve)(_convolve)


@implements_filter(ndimage.laplace)
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    modes = by_axis(input, axes, mode)
    parts = [correlate1d(input, [1, -2, 1], k, output, m, cval) for k, m in modes]
    return sum(parts) if parts else input


@implements_filter(ndimage.uniform_filter1d)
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
        extended = with_margins(part, shape, origins, mode, fill)
        means = correlated(extended, ones(shape)) / size
        # SciPy keeps a running sum, which is NaN once it has dropped a value that is not finite.
        with when(~np.isfinite(means).all()):
            dropped = stop_gradient(along(extended, axis, 0, -size))
            later = along(means, axis, 1)
            later += np.cumsum(0 * dropped, axis)
        return means

    return (by_parts(of_real, input, cval) if input.size else input).astype(output, copy=False)


@implements_filter(ndimage.uniform_filter)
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
    for k, n, m, shift in by_axis(input, axes, size, mode, origin):
        input = uniform_filter1d(input, int(n), k, output, m, cval, shift) if n > 1 else input
    return input


@implements_filter(ndimage.gaussian_filter1d)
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
    kernel = (slope * bell / bell.sum()).reshape(
        _along_only(input, one_axis(axis, input.ndim), -1, 1)
    )
    sums = correlated_by_pairs if order % 2 else correlated
    value = _weighted_sums(sums, input, kernel, [0] * input.ndim, mode, cval)
    return value.astype(output, copy=False)


@implements_filter(ndimage.gaussian_filter)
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
    for k, width, n, m, reach in by_axis(input, axes, sigma, order, mode, radius):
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
            widths = dict(by_axis(input, axes, sigma))
            sigma = [widths.get(k, 0) for k in range(input.ndim)]
        smooth = functools.partial(gaussian_filter, cval=cval, truncate=truncate, radius=radius)
        parts = [
            smooth(input, sigma, _along_only(input, k, order, 0), output, m).astype(output)
            for k, m in by_axis(input, axes, mode)
        ]
        return combine(parts) if parts else input

    return combined


def _magnitude(slopes: list[Any]) -> Any:
    square: Any = sum(slope * slope for slope in slopes)
    return np.sqrt(square) if square.dtype.kind == "c" else root(square)


implements_filter(ndimage.gaussian_laplace)(_gaussian_derivatives(2, sum))
implements_filter(ndimage.gaussian_gradient_magnitude)(_gaussian_derivatives(1, _magnitude))


@implements_filter(ndimage.map_coordinates)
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
    points = as_static(coordinates, FLOAT)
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

    return by_parts(of_real, input, cval)


follow_source(ndimage.prewitt, ndimage.sobel)
