"""`numpy.fft`: its signatures, over the single transforms of `fourier`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import (
    as_static,
    deliver,
    inexact,
    known_int,
    known_ints,
    one_axis,
)
from pyad.library.base.slicing import along
from pyad.library.base.source import follow_source
from pyad.library.numpy import fourier
from pyad.library.numpy.creation import counting
from pyad.library.numpy.fourier import opposite
from pyad.tracing.arrays import Array
from pyad.tracing.registry import implements


def resized(x: Array, axis: int, n: int) -> Array:
    """`x` cut, or padded with zeros, to the length `n`."""
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if n <= x.shape[axis]:
        return along(x, axis, 0, n)
    return as_static(np.pad(x, [(0, (k == axis) * (n - x.shape[k])) for k in range(x.ndim)]))


def sizes_and_axes(x: Array, s: Any, axes: Any) -> tuple[list[int | None], list[int]]:
    """The arguments of an n-dimensional transform. A size of `None` is the transform's default."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    chosen = [one_axis(k, x.ndim) for k in known_ints(axes)]
    if s is None:
        return [None] * len(chosen), chosen
    if len(s) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    sizes = [n if n is None else known_int(n) for n in s]
    return [x.shape[k] if n == -1 else n for n, k in zip(sizes, chosen, strict=True)], chosen


def length_for(x: Array, axis: int, size: Any) -> int:
    return x.shape[axis] if size is None else known_int(size)


def _as_complex(x: Array) -> Array:
    return as_static(x, np.result_type(inexact(x.dtype), 1j))


def _complex(name: str, x: Array, sizes: Sequence[Any], axes: Sequence[int], norm: Any) -> Array:
    for size, axis in zip(sizes[::-1], axes[::-1], strict=True):
        n = length_for(x, axis, size)
        x = fourier.transform(name, _as_complex(resized(x, axis, n)), axis, n, norm)
    return x


def _from_real(x: Array, sizes: Sequence[Any], axes: Sequence[int], norm: Any) -> Array:
    if x.dtype.kind == "c":
        raise TypeError("a real transform needs real input")
    n = length_for(x, axes[-1], sizes[-1])
    lengths = [length_for(x, k, size) for size, k in zip(sizes, axes[:-1], strict=False)]
    rows = as_static(resized(x, axes[-1], n), inexact(x.dtype))
    return _complex(
        "fft", fourier.transform("rfft", rows, axes[-1], n, norm), lengths, axes[:-1], norm
    )


def _to_real(x: Array, sizes: Sequence[Any], axes: Sequence[int], norm: Any) -> Array:
    axis = axes[-1]
    n = 2 * (x.shape[axis] - 1) if sizes[-1] is None else known_int(sizes[-1])
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    # NumPy takes the other axes in order here, which shows if one is repeated.
    half = resized(_complex("ifft", x, sizes[-2::-1], axes[-2::-1], norm), axis, n // 2 + 1)
    return fourier.transform("irfft", _as_complex(half), axis, n, norm)


TRANSFORMS: dict[str, Callable[..., Any]] = {
    "fft": partial(_complex, "fft"),
    "ifft": partial(_complex, "ifft"),
    "rfft": _from_real,
    "irfft": _to_real,
    "hfft": lambda x, sizes, axes, norm: _to_real(x.conj(), sizes, axes, opposite(norm)),
    "ihfft": lambda x, sizes, axes, norm: _from_real(x, sizes, axes, opposite(norm)).conj(),
}


def _along_one_axis(transform: Callable[..., Any]) -> Callable[..., Any]:
    def function(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        x = as_static(a)
        return deliver(transform(x, [n], [one_axis(axis, x.ndim)], norm), out)

    return function


def _along_axes(transform: Callable[..., Any], default_axes: Any) -> Callable[..., Any]:
    def function(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        x = as_static(a)
        return deliver(transform(x, *sizes_and_axes(x, s, axes), norm), out)

    return function


for _name, _transform in TRANSFORMS.items():
    implements(getattr(np.fft, _name))(_along_one_axis(_transform))
    if hasattr(np.fft, f"{_name}n"):
        implements(getattr(np.fft, f"{_name}2"))(_along_axes(_transform, (-2, -1)))
        implements(getattr(np.fft, f"{_name}n"))(_along_axes(_transform, None))


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    n = known_int(n)
    k = counting(n)
    return choose_where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    n = known_int(n)
    return counting(n // 2 + 1) * (1.0 / (n * d))


follow_source(np.fft.fftshift, np.fft.ifftshift)
