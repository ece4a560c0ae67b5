"""The convolutions of `scipy.signal`, and its recursive filter."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library.calculus import correlated
from pyad.library.creation import zeros
from pyad.library.operands import as_array, fixed, inexact, loop, promoted
from pyad.library.shaping import moveaxis
from pyad.tracing.registry import implements
from pyad.tracing.scalars import integer
from pyad.tracing.trace import current

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}
_LARGEST_DIRECT_KERNEL = 256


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
    axes = range(x.ndim)
    circular = np.fft.ifftn(np.fft.fftn(x) * np.fft.fftn(kernel, x.shape, axes))
    dtype = np.promote_types(x.dtype, kernel.dtype)
    kept = circular[tuple(slice(n - 1, None) for n in kernel.shape)]
    return (kept if dtype.kind == "c" else kept.real).astype(dtype)


@implements(signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return _convolve(in1, in2, mode)


@implements(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    x = fixed(in1)
    return _convolve(fixed(x, inexact(x.dtype)), in2, mode)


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
        with loop(n) as index:
            k = integer(index, current().depth)
            y[..., k + order] -= y[..., k : k + order] @ recent
    return moveaxis(y[..., order:].copy(), -1, axis)
