"""`numpy.fft`. Each transform is linear, so it is its own pushforward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.library.creation import counting
from pyad.library.elementwise import choose_where
from pyad.library.operands import (
    deliver,
    fixed,
    inexact,
    known_int,
    known_ints,
    one_axis,
    some_axes,
)
from pyad.library.routines import linear_routine
from pyad.library.slicing import along
from pyad.tracing.arrays import Array
from pyad.tracing.registry import implements

_OPPOSITE: dict[Any, Any] = {
    None: "forward",
    "backward": "forward",
    "ortho": "ortho",
    "forward": "backward",
}


def opposite(norm: str | None) -> Any:
    """The normalisation that scales the other direction as `norm` scales this one."""
    if norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return _OPPOSITE[norm]


def resized(x: Array, axis: int, n: int) -> Array:
    """`x` cut, or padded with zeros, to the length `n`."""
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if n <= x.shape[axis]:
        return along(x, axis, 0, n)
    return fixed(np.pad(x, [(0, (k == axis) * (n - x.shape[k])) for k in range(x.ndim)]))


def sizes_and_axes(x: Array, s: Any, axes: Any) -> tuple[list[int], list[int]]:
    """The arguments of an n-dimensional transform. A size is -1 where it is left to the data."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    chosen = [one_axis(k, x.ndim) for k in known_ints(axes)]
    sizes = [-1] * len(chosen) if s is None else [-1 if n is None else known_int(n) for n in s]
    if len(sizes) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    return sizes, chosen


def _complex(
    x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any, inverse: bool
) -> Array:
    if not axes:
        return x
    for n, k in zip(sizes, axes, strict=True):
        x = resized(x, k, x.shape[k] if n == -1 else n)
    x = fixed(x, np.result_type(inexact(x.dtype), 1j))
    there, back = (np.fft.ifftn, np.fft.fftn) if inverse else (np.fft.fftn, np.fft.ifftn)
    transform, transposed = (
        partial(there, axes=axes, norm=norm),
        partial(back, axes=axes, norm=opposite(norm)),
    )
    return linear_routine("fft", transform, transposed, x, (x.shape, x.dtype))


def _with_length(x: Array, axis: int, n: int) -> list[int]:
    return [n if k == axis else length for k, length in enumerate(x.shape)]


def _from_real(x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any) -> Array:
    if x.dtype.kind == "c":
        raise TypeError("a real transform needs real input")
    axis, flipped = axes[-1], opposite(norm)
    n = x.shape[axis] if sizes[-1] == -1 else sizes[-1]
    x = fixed(resized(x, axis, n), inexact(x.dtype))
    half = linear_routine(
        "rfft",
        partial(np.fft.rfft, axis=axis, norm=norm),
        partial(np.fft.ifft, n=n, axis=axis, norm=flipped),
        x,
        (_with_length(x, axis, n // 2 + 1), np.result_type(x.dtype, 1j)),
    )
    return _complex(half, sizes[:-1], axes[:-1], norm, inverse=False)


def _to_real(x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any) -> Array:
    axis, flipped = axes[-1], opposite(norm)
    n = 2 * (x.shape[axis] - 1) if sizes[-1] == -1 else sizes[-1]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    x = resized(_complex(x, sizes[:-1], axes[:-1], norm, inverse=True), axis, n // 2 + 1)
    x = fixed(x, np.result_type(inexact(x.dtype), 1j))

    def transposed(cotangent: Any) -> Any:
        modes = np.fft.rfft(cotangent, axis=axis, norm=flipped)
        np.moveaxis(modes, axis, 0)[1 : (n + 1) // 2] *= 2  # these stand for their conjugates too
        return modes

    transform = partial(np.fft.irfft, n=n, axis=axis, norm=norm)
    return linear_routine(
        "irfft", transform, transposed, x, (_with_length(x, axis, n), x.real.dtype)
    )


TRANSFORMS: dict[str, Callable[..., Any]] = {
    "fft": partial(_complex, inverse=False),
    "ifft": partial(_complex, inverse=True),
    "rfft": _from_real,
    "irfft": _to_real,
    "hfft": lambda x, sizes, axes, norm: _to_real(x.conj(), sizes, axes, opposite(norm)),
    "ihfft": lambda x, sizes, axes, norm: _from_real(x, sizes, axes, opposite(norm)).conj(),
}


def _along_one_axis(transform: Callable[..., Any]) -> Callable[..., Any]:
    def function(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        x = fixed(a)
        return deliver(transform(x, *sizes_and_axes(x, [n], [axis]), norm), out)

    return function


def _along_axes(transform: Callable[..., Any], default_axes: Any) -> Callable[..., Any]:
    def function(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        x = fixed(a)
        return deliver(transform(x, *sizes_and_axes(x, s, axes), norm), out)

    return function


for _name, _transform in TRANSFORMS.items():
    implements(getattr(np.fft, _name))(_along_one_axis(_transform))
    if hasattr(np.fft, f"{_name}n"):
        implements(getattr(np.fft, f"{_name}2"))(_along_axes(_transform, (-2, -1)))
        implements(getattr(np.fft, f"{_name}n"))(_along_axes(_transform, None))


def _shift(direction: int, x: Any, axes: Any = None) -> Any:
    x = fixed(x)
    chosen = some_axes(axes, x.ndim)
    return np.roll(x, [direction * (x.shape[k] // 2) for k in chosen], chosen)


implements(np.fft.fftshift)(partial(_shift, 1))
implements(np.fft.ifftshift)(partial(_shift, -1))


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    n = known_int(n)
    k = counting(n)
    return choose_where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    n = known_int(n)
    return counting(n // 2 + 1) * (1.0 / (n * d))
