"""`numpy.fft`. Each transform is linear, so it is its own pushforward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad.library.creation import counting
from pyad.library.elementwise import choose_where
from pyad.library.native import private_ufunc, ufunc_loop
from pyad.library.operands import (
    deliver,
    fixed,
    inexact,
    known_int,
    known_ints,
    one_axis,
    some_axes,
)
from pyad.library.routines import routine, with_rules
from pyad.library.slicing import along
from pyad.tracing.arrays import Array
from pyad.tracing.registry import implements

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_TRANSPOSED = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}


def valid(norm: str | None) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return norm or "backward"


def opposite(norm: str | None) -> str:
    """The normalisation that scales the other direction as `norm` scales this one."""
    return _OPPOSITE[valid(norm)]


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


def _pocketfft(name: str, x: Array, axis: int, n: int, norm: Any) -> Any:
    """NumPy's transform of `n` points, by the name of its public function."""
    shape = [m if k != axis else n // 2 + 1 if name == "rfft" else n for k, m in enumerate(x.shape)]
    precision = np.finfo(x.dtype).dtype
    spec = shape, precision if name == "irfft" else np.result_type(precision, 1j)
    loop = f"rfft_n_{'odd' if n % 2 else 'even'}" if name == "rfft" else name
    ufunc = private_ufunc(loop, [x.dtype, precision, spec[1]])
    if ufunc is None:
        return routine(name, partial(getattr(np.fft, name), n=n, axis=axis, norm=norm), [x], [spec])
    # The two directions share a factor of 1 / n, and `norm` names the one that has it.
    is_scaled = (norm == "forward") != name.startswith("i")
    scale = n**-0.5 if norm == "ortho" else 1 / n if is_scaled else 1
    return ufunc_loop(ufunc, [x, fixed(scale, precision)], [spec], [[axis], [], [axis]])[0]


def _linear(name: str, x: Any, axis: int, n: int, norm: Any) -> Array:
    """The same, with its derivative. `x` has the length and the dtype that the loop takes."""

    def multiplicity(modes: Any) -> Any:
        """How many modes each one of a real transform stands for: itself, and its conjugate."""
        k = counting(n // 2 + 1)[(..., *[None] * (modes.ndim - 1 - axis))]
        return choose_where((k == 0) | (2 * k == n), 1, 2).astype(modes.real.dtype)

    def pullback(x: Any, y: Any, dy: Any) -> Any:
        dy = dy * (1 / multiplicity(dy)) if name == "rfft" else dy
        dx = _linear(_TRANSPOSED[name], dy, axis, n, opposite(norm))
        return dx * multiplicity(dx) if name == "irfft" else dx

    def pushforward(x: Any, y: Any, dx: Any) -> Any:
        return _linear(name, dx, axis, n, norm)

    body = partial(_pocketfft, name, axis=axis, n=n, norm=norm)
    return with_rules(name, body, [x], pushforward, pullback)[0]


def _as_complex(x: Array) -> Array:
    return fixed(x, np.result_type(inexact(x.dtype), 1j))


def _complex(name: str, x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any) -> Array:
    for size, axis in zip(sizes[::-1], axes[::-1], strict=True):
        n = x.shape[axis] if size == -1 else size
        x = _linear(name, _as_complex(resized(x, axis, n)), axis, n, valid(norm))
    return x


def _from_real(x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any) -> Array:
    if x.dtype.kind == "c":
        raise TypeError("a real transform needs real input")
    axis = axes[-1]
    n = x.shape[axis] if sizes[-1] == -1 else sizes[-1]
    half = _linear("rfft", fixed(resized(x, axis, n), inexact(x.dtype)), axis, n, valid(norm))
    return _complex("fft", half, sizes[:-1], axes[:-1], norm)


def _to_real(x: Array, sizes: Sequence[int], axes: Sequence[int], norm: Any) -> Array:
    axis = axes[-1]
    n = 2 * (x.shape[axis] - 1) if sizes[-1] == -1 else sizes[-1]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    half = resized(_complex("ifft", x, sizes[:-1], axes[:-1], norm), axis, n // 2 + 1)
    return _linear("irfft", _as_complex(half), axis, n, valid(norm))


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
def fftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    n = known_int(n)
    k = counting(n)
    return choose_where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    n = known_int(n)
    return counting(n // 2 + 1) * (1.0 / (n * d))
