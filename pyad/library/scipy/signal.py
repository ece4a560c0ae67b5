"""The convolutions and spectra of `scipy.signal`. It also loads its filters and systems."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import fft, signal

from pyad.library.base.control import when
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import (
    as_static,
    inexact,
    known_int,
    operand,
    promoted,
    require_all,
    some_axes,
    unwrapped,
)
from pyad.library.base.slicing import along
from pyad.library.numpy import convolution
from pyad.library.numpy.creation import counting, zeros
from pyad.library.numpy.fft import fftfreq, rfftfreq
from pyad.library.numpy.shaping import moveaxis, windows
from pyad.library.numpy.statistics import squared_size
from pyad.library.scipy import signal_filters, signal_systems  # noqa: F401
from pyad.library.scipy.ndimage import convolve1d
from pyad.tracing.arrays import constant
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}
# Up to here direct sums are quicker than transforms, and so stand in for them.
_LARGEST_DIRECT_KERNEL = 256


def _pair(in1: Any, in2: Any, mode: str) -> tuple[Any, Any]:
    x, kernel = as_static(in1), as_static(in2)
    if x.ndim != kernel.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    return x, kernel


def _must_swap(x: Any, kernel: Any, mode: str, axes: Iterable[int]) -> bool:
    """Whether it is `x` that slides inside `kernel`."""
    signs = {np.sign(x.shape[k] - kernel.shape[k]) for k in axes if mode == "valid"}
    if signs >= {-1, 1}:
        raise ValueError("For 'valid' mode, one must be at least as large as the other throughout")
    return -1 in signs


def _directly(x: Any, kernel: Any, mode: str, padding: Any = "constant", **options: Any) -> Any:
    if _must_swap(x, kernel, mode, range(x.ndim)):
        x, kernel = kernel, x
    if mode != "valid":
        widths = [
            (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in kernel.shape
        ]
        x = np.pad(as_static(x, promoted(x, kernel)), widths, padding, **options)
    return convolution.correlated(x, as_static(np.flip(kernel)))


def _by_transforms(x: Any, kernel: Any, mode: str, axes: list[int]) -> Any:
    lengths = {k: x.shape[k] + kernel.shape[k] - 1 for k in axes}
    is_real = promoted(x, kernel).kind != "c"
    forward, inverse = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    sizes = [2 * fft.next_fast_len((n + 1) // 2, real=True) for n in lengths.values()]
    if axes:
        full: Any = inverse(forward(x, sizes, axes) * forward(kernel, sizes, axes), sizes, axes)
    else:
        full = x * kernel
    for k, (m, n) in enumerate(zip(x.shape, kernel.shape, strict=True)):
        length = lengths.get(k, max(m, n))
        wanted = m if mode == "same" else m - n + 1 if mode == "valid" and k in axes else length
        full = along(full, k, (length - wanted) // 2, (length + wanted) // 2)
    return full.copy()


def _fast_convolution(*, in_blocks: bool) -> Callable[..., Any]:
    """A transform spreads a NaN over all that it holds: a block, or else the whole of the data."""

    def convolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
        x, kernel = _pair(in1, in2, mode)
        if not x.size or not kernel.size:
            return zeros(0)
        if x.ndim and not (given := some_axes(axes, x.ndim)):
            raise ValueError("when provided, axes cannot be empty")
        chosen = [k for k in range(x.ndim) if k in given and 1 not in (x.shape[k], kernel.shape[k])]
        if _must_swap(x, kernel, mode, chosen):
            x, kernel = kernel, x
        if not chosen:
            return unwrapped(_by_transforms(x, kernel, mode, chosen))
        x, kernel = (as_static(y, inexact(y.dtype)) for y in (x, kernel))
        is_one_kernel = kernel.size == math.prod(kernel.shape[k] for k in chosen)
        if is_one_kernel and kernel.size <= _LARGEST_DIRECT_KERNEL:
            nans = [(0 * stop_gradient(y)).sum(tuple(chosen), keepdims=True) for y in (x, kernel)]
            return _directly(x, kernel, mode) + (0 if in_blocks else nans[0] + nans[1])
        value = _by_transforms(x, kernel, mode, chosen)
        if in_blocks and is_one_kernel:
            with when(~np.isfinite(value).all()):
                value[...] = _directly(x, kernel, mode)
        return value

    return convolve


fftconvolve = implements(signal.fftconvolve)(_fast_convolution(in_blocks=False))
implements(signal.oaconvolve)(_fast_convolution(in_blocks=True))


@implements(signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    x, kernel = _pair(in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if not x.ndim:
        return x * kernel
    if _must_swap(x, kernel, mode, range(x.ndim)) or (mode == "full" and kernel.size > x.size):
        x, kernel = kernel, x
    if method == "auto":
        shaped_alike = (np.broadcast_to(0.0, y.shape) for y in (x, kernel))
        method = signal.choose_conv_method(*shaped_alike, mode)
    if method == "fft" and (dtype := promoted(x, kernel)).kind in "fc":
        return fftconvolve(x, kernel, mode).astype(dtype, copy=False)
    if x.ndim == 1 and (mode != "same" or len(x) >= len(kernel)):
        return convolution.convolve(x, kernel, mode)
    return _directly(x, kernel, mode)


@implements(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(as_static(in2)).conj(), mode, method)


@implements(signal.convolve2d)
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    x, kernel = _pair(in1, in2, mode)
    if x.ndim != 2 or boundary not in _BOUNDARIES:
        raise ValueError("convolve2d needs 2-D arrays, and a boundary of 'fill', 'wrap' or 'symm'")
    if _BOUNDARIES[boundary] != "constant":
        return _directly(x, kernel, mode, _BOUNDARIES[boundary])
    fill = as_static(fillvalue)
    if fill.size != 1 or (fill.dtype.kind == "c" and promoted(x, kernel).kind != "c"):
        raise ValueError("`fillvalue` must be one number, of the output's type")
    return _directly(x, kernel, mode, constant_values=fill.flat[0])


@implements(signal.correlate2d)
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    x, kernel = _pair(in1, in2, mode)
    if _must_swap(x, kernel, mode, range(x.ndim)):  # SciPy then conjugates the other one
        x, kernel = x.conj(), kernel.conj()
    # Flipping the data and not the kernel centres an even kernel as SciPy does.
    return np.flip(convolve2d(np.flip(x), kernel.conj(), mode, boundary, fillvalue)).copy()


def _rows(x: Any, axis: Any) -> Any:
    return moveaxis(as_static(x, inexact(operand(x).dtype)), axis, -1)


@implements(signal.savgol_filter)
def savgol_filter(
    x: Any,
    window_length: Any,
    polyorder: Any,
    deriv: Any = 0,
    delta: Any = 1.0,
    axis: Any = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    design = concrete_tree((window_length, polyorder, deriv, delta), "the design of a filter")
    rows, width = _rows(x, axis), design[0]
    if width % 2 == 0 or rows.dtype.kind == "c" or (mode == "interp" and width > rows.shape[-1]):
        raise unsupported("`savgol_filter` of complex data, or with an even or overlong window")
    if mode not in ("mirror", "constant", "nearest", "wrap", "interp"):
        raise ValueError("mode must be 'mirror', 'constant', 'nearest', 'wrap' or 'interp'.")
    weights = constant(signal.savgol_coeffs(*design))
    y = convolve1d(rows, weights, -1, rows.dtype, "constant" if mode == "interp" else mode, cval)
    if mode == "interp" and (half := width // 2):
        fit = constant(signal.savgol_filter(np.eye(width), *design))
        y[..., :half] = rows[..., :width] @ fit[:, :half]
        y[..., -half:] = rows[..., -width:] @ fit[:, -half:]
    return moveaxis(y, -1, axis)


@implements(signal.detrend)
def without_trend(data: Any, axis: Any = -1, type: str = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError("Trend type must be 'linear' or 'constant'.")
    rows = _rows(data, axis)
    rest, n = rows - rows.mean(-1, keepdims=True), rows.shape[-1]
    if type.startswith("l"):
        require_all(np.isfinite(rows), ValueError, "array must not contain infs or NaNs")
    if type.startswith("l") and n > 1:
        ramp = counting(n, rows.real.dtype) - (n - 1) / 2
        rest -= (rest @ ramp / (ramp @ ramp))[..., None] * ramp
    return moveaxis(rest, -1, axis)


def _doubled(modes: Any, n: int) -> Any:
    """The modes from zero upwards, each with the share of its conjugate."""
    modes[..., 1 : (n + 1) // 2] *= 2
    return modes


@implements(signal.hilbert)
def hilbert(x: Any, N: Any = None, axis: Any = -1) -> Any:
    rows = _rows(x, axis)
    if rows.dtype.kind == "c":
        raise ValueError("x must be real.")
    n = rows.shape[-1] if N is None else known_int(N)
    return moveaxis(np.fft.ifft(_doubled(np.fft.rfft(rows, n), n), n), -1, axis)


@implements(signal.welch)
def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: Any = -1,
) -> Any:
    rows = _rows(x, axis)
    if isinstance(window, (str, tuple)):
        width = min(256 if nperseg is None else int(nperseg), rows.shape[-1])
        window = constant(signal.get_window(concrete_tree(window, "a window's shape"), width))
    elif nperseg not in (None, len(window)):
        raise ValueError("value specified for nperseg is different from length of window")
    taper = as_static(window, rows.real.dtype)
    step = len(taper) - (len(taper) // 2 if noverlap is None else known_int(noverlap))
    n = len(taper) if nfft is None else known_int(nfft)
    is_valid = step > 0 and n >= len(taper) and scaling in ("density", "spectrum")
    if not is_valid or callable(detrend) or not rows.size or np.iscomplexobj(window):
        raise unsupported("`welch` with these settings")
    segments = windows(rows, len(taper), -1)[..., ::step, :]
    segments = taper * (without_trend(segments, type=detrend) if detrend else segments)
    if return_onesided and rows.dtype.kind != "c":
        frequencies, power = (
            rfftfreq(n, 1 / fs),
            _doubled(squared_size(np.fft.rfft(segments, n)), n),
        )
    else:
        frequencies, power = fftfreq(n, 1 / fs), squared_size(np.fft.fft(segments, n))
    scale = fs * (taper @ taper) if scaling == "density" else taper.sum() ** 2
    dtype = np.finfo(np.promote_types(operand(x).dtype, np.complex64)).dtype
    return frequencies, moveaxis((power.mean(-2) / scale).astype(dtype), -1, axis)
