"""The convolutions and spectra of `scipy.signal`. It also loads the recursive filters."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library import scipy_signal_filters  # noqa: F401
from pyad.library.calculus import correlated
from pyad.library.creation import counting
from pyad.library.fft import fftfreq, rfftfreq
from pyad.library.operands import (
    fixed,
    inexact,
    known_int,
    operand,
    promoted,
    some_axes,
)
from pyad.library.passive import concrete_tree
from pyad.library.scipy_ndimage import correlate1d
from pyad.library.shaping import moveaxis, windows
from pyad.library.slicing import along
from pyad.library.statistics import squared_size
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
_LARGEST_DIRECT_KERNEL = 256


def _circular(x: Any, kernel: Any, lengths: Any, axes: Any) -> Any:
    """The circular convolution along `axes`, padded to these lengths."""
    modes = np.fft.fftn(x, lengths, axes) * np.fft.fftn(kernel, lengths, axes)
    values, dtype = np.fft.ifftn(modes, axes=axes), np.promote_types(x.dtype, kernel.dtype)
    return (values if dtype.kind == "c" else values.real).astype(dtype)


def _convolve(in1: Any, in2: Any, mode: str, padding: str = "constant", **options: Any) -> Any:
    x, kernel = fixed(in1), fixed(in2)
    if x.ndim != kernel.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if mode == "valid":
        if any(n > m for m, n in zip(x.shape, kernel.shape, strict=True)):
            x, kernel = kernel, x
    elif mode in ("full", "same"):
        widths = [
            (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in kernel.shape
        ]
        x = np.pad(x, widths, padding, **options)  # type: ignore[call-overload]
    else:
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    if kernel.size <= _LARGEST_DIRECT_KERNEL or x.dtype.kind not in "fc":
        return correlated(x, fixed(np.flip(kernel)))
    # Only the part of a circular convolution that is cut away here wraps around.
    circular = _circular(x, kernel, x.shape, range(x.ndim))
    return circular[tuple(slice(n - 1, None) for n in kernel.shape)].copy()


@implements(signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return _convolve(in1, in2, mode)


@implements(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    x, kernel = fixed(in1, inexact(operand(in1).dtype)), fixed(in2)
    chosen = sorted(some_axes(axes, x.ndim))
    if len(chosen) == x.ndim or x.ndim != kernel.ndim:
        return _convolve(x, kernel, mode)
    lengths = [x.shape[k] + kernel.shape[k] - 1 for k in chosen]
    full = _circular(x, kernel, lengths, chosen)
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    for k, (m, n) in enumerate(zip(x.shape, kernel.shape, strict=True)):
        is_cut = mode == "valid" and k in chosen
        wanted = m if mode == "same" else abs(m - n) + 1 if is_cut else full.shape[k]
        start = (full.shape[k] - wanted) // 2
        full = along(full, k, start, start + wanted)
    return full.copy()


@implements(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return _convolve(in1, np.flip(fixed(in2)).conj(), mode)


@implements(signal.convolve2d)
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    if fixed(in1).ndim != 2 or boundary not in _BOUNDARIES:
        raise ValueError("convolve2d needs 2-D arrays, and a boundary of 'fill', 'wrap' or 'symm'")
    options = {"constant_values": fillvalue} if _BOUNDARIES[boundary] == "constant" else {}
    return _convolve(in1, in2, mode, _BOUNDARIES[boundary], **options)


@implements(signal.correlate2d)
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    x, kernel = fixed(in1), fixed(in2)
    if mode == "valid" and x.size < kernel.size and promoted(x, kernel).kind == "c":
        raise unsupported("a valid complex correlation with the smaller array first")
    # Flipping the data and not the kernel centres an even kernel as SciPy does.
    return np.flip(convolve2d(np.flip(x), kernel.conj(), mode, boundary, fillvalue)).copy()


def _rows(x: Any, axis: Any) -> Any:
    return moveaxis(fixed(x, inexact(operand(x).dtype)), axis, -1)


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
    weights = constant(signal.savgol_coeffs(*design)[::-1])
    y = correlate1d(rows, weights, -1, None, "constant" if mode == "interp" else mode, cval)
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
        width = min(256 if nperseg is None else known_int(nperseg), rows.shape[-1])
        window = constant(signal.get_window(concrete_tree(window, "a window's shape"), width))
    taper = fixed(window, rows.real.dtype)
    step = len(taper) - (len(taper) // 2 if noverlap is None else known_int(noverlap))
    n = len(taper) if nfft is None else known_int(nfft)
    is_valid = step > 0 and n >= len(taper) and scaling in ("density", "spectrum")
    if not is_valid or callable(detrend) or not rows.size:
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
    return frequencies, moveaxis((power.mean(-2) / scale).astype(taper.dtype), -1, axis)
