"""The convolutions of `scipy.signal`, and its recursive filter."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library.calculus import correlated
from pyad.library.creation import zeros
from pyad.library.operands import (
    as_array,
    each_below,
    fixed,
    inexact,
    operand,
    promoted,
    some_axes,
)
from pyad.library.shaping import moveaxis
from pyad.library.slicing import along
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


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1) -> Any:
    forward, feedback = (fixed(np.atleast_1d(as_array(c))) for c in (b, a))
    samples = moveaxis(fixed(x), axis, -1)
    dtype = inexact(promoted(forward, feedback, samples))
    weights = (forward / feedback[0]).astype(dtype)[(*[None] * (samples.ndim - 1), ...)]
    n, order = samples.shape[-1], len(feedback) - 1
    y = zeros((*samples.shape[:-1], order + n), dtype)
    if samples.size:
        y[..., order:] = _convolve(fixed(samples, dtype), weights, "full")[..., :n]
    if samples.size and order:
        recent = feedback[:0:-1] / feedback[0]
        with each_below(n) as k:
            y[..., k + order] -= y[..., k : k + order] @ recent
    return moveaxis(y[..., order:].copy(), -1, axis)
