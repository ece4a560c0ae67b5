"""`scipy.fft`: the Fourier transforms, and the cosine and sine ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from pyad.library.base.elementwise import choose_where, make_complex
from pyad.library.base.operands import as_static, inexact, known_int, known_ints, one_axis
from pyad.library.numpy.creation import counting, zeros_like
from pyad.library.numpy.fft import (
    TRANSFORMS,
    fftfreq,
    length_for,
    resized,
    rfftfreq,
    sizes_and_axes,
)
from pyad.library.numpy.fourier import opposite, valid
from pyad.tracing.arrays import constant
from pyad.tracing.registry import FUNCTIONS, implements
from pyad.tracing.trace import unsupported

_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# The input elements that an unnormalised transform weighs by 1, not 2.
_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


def _sizes_and_axes(x: Any, s: Any, axes: Any) -> tuple[list[int | None], list[int]]:
    sizes, chosen = sizes_and_axes(x, s if s is None else known_ints(s), axes)
    if len(set(chosen)) < len(chosen):
        raise ValueError("all axes must be unique")
    return sizes, chosen


def _fourier(transform: Callable[..., Any], default_axes: Any) -> Callable[..., Any]:
    def function(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        x = as_static(x)
        return transform(x, *_sizes_and_axes(x, s, axes), norm)

    return function


def _fourier_1d(transform: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        x = as_static(x)
        return transform(x, [n], [one_axis(axis, x.ndim)], norm)

    return function


for _name, _transform in TRANSFORMS.items():
    implements(getattr(scipy.fft, _name))(_fourier_1d(_transform))
    implements(getattr(scipy.fft, f"{_name}2"))(_fourier(_transform, (-2, -1)))
    implements(getattr(scipy.fft, f"{_name}n"))(_fourier(_transform, None))
implements(scipy.fft.fftfreq)(fftfreq)
implements(scipy.fft.rfftfreq)(rfftfreq)
implements(scipy.fft.fftshift)(FUNCTIONS[np.fft.fftshift])
implements(scipy.fft.ifftshift)(FUNCTIONS[np.fft.ifftshift])


# The cosine and sine transforms along the last axis, unnormalised, by way of the Fourier ones.


def _twiddles(angles: Any, like: Any) -> Any:
    return constant(np.exp(-1j * np.pi * angles).astype(np.result_type(like.dtype, 1j)))


def _dct1(x: Any) -> Any:
    if x.shape[-1] < 2:
        raise RuntimeError("a cosine transform of type 1 needs at least two points")
    return np.fft.rfft(np.concatenate([x, x[..., -2:0:-1]], -1)).real


def _dct2(x: Any) -> Any:
    # The even samples followed by the odd ones reversed are one period of a shorter transform.
    n, folded = x.shape[-1], np.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
    modes = 2 * np.fft.rfft(folded) * _twiddles(np.arange(n // 2 + 1) / (2 * n), x)
    return np.concatenate([modes.real, -modes.imag[..., (n - 1) // 2 : 0 : -1]], -1)


def _dct3(x: Any) -> Any:
    n, half = x.shape[-1], x.shape[-1] // 2 + 1
    mirrored = np.concatenate([zeros_like(x[..., :1]), x[..., :0:-1]], -1)
    modes = make_complex(x[..., :half], -mirrored[..., :half])
    folded = np.fft.irfft(modes * _twiddles(-np.arange(half) / (2 * n), x), n, norm="forward")
    y = zeros_like(x)
    y[..., ::2], y[..., 1::2] = folded[..., : (n + 1) // 2], folded[..., ::-1][..., : n // 2]
    return y


def _dct4(x: Any) -> Any:
    n = x.shape[-1]
    modes = np.fft.fft(x * _twiddles(np.arange(n) / (2 * n), x), 2 * n)[..., :n]
    return 2 * (modes * _twiddles((2 * np.arange(n) + 1) / (4 * n), x)).real


def _dst1(x: Any) -> Any:
    node = zeros_like(x[..., :1])
    return -np.fft.rfft(np.concatenate([node, x, node, -x[..., ::-1]], -1)).imag[..., 1:-1]


def _alternating(x: Any) -> Any:
    return choose_where(counting(x.shape[-1]) % 2 == 0, x, -x)


_TRIGONOMETRIC: dict[tuple[str, int], Callable[[Any], Any]] = {
    ("dct", 1): _dct1,
    ("dct", 2): _dct2,
    ("dct", 3): _dct3,
    ("dct", 4): _dct4,
    ("dst", 1): _dst1,
    ("dst", 2): lambda x: _dct2(_alternating(x))[..., ::-1],
    ("dst", 3): lambda x: _alternating(_dct3(x[..., ::-1])),
    ("dst", 4): lambda x: _alternating(_dct4(x[..., ::-1])),
}


def _root_weights(family: str, kind: int, x: Any) -> Any:
    weights = np.ones(x.shape[-1], x.dtype)
    weights[_HALVED.get((family, kind), [])] = math.sqrt(0.5)
    return constant(weights)


def _trigonometric(family: str, kind: int, x: Any, norm: str, orthogonalize: bool) -> Any:
    if x.dtype.kind == "c":
        if orthogonalize != (norm == "ortho"):
            raise unsupported("`orthogonalize` on complex data, where SciPy ignores it")
        parts = (_trigonometric(family, kind, p, norm, orthogonalize) for p in (x.real, x.imag))
        return make_complex(*parts)
    y = _TRIGONOMETRIC[family, kind](x / _root_weights(family, kind, x) if orthogonalize else x)
    y = y * _root_weights(family, _TRANSPOSED_TYPE[kind], y) if orthogonalize else y
    period = 2 * (x.shape[-1] + (0 if kind != 1 else 1 if family == "dst" else -1))
    return y * {"backward": 1, "ortho": period**-0.5, "forward": 1 / period}[norm]


def _real_transforms(family: str, inverse: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def along_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        x, kind = as_static(x), known_int(type)
        if kind not in _TRANSPOSED_TYPE:
            raise ValueError(f"invalid {family.upper()} type")
        kind, norm = (_TRANSPOSED_TYPE[kind], opposite(norm)) if inverse else (kind, valid(norm))
        orthogonalize = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        x = as_static(x, inexact(x.dtype))
        for n, axis in zip(*_sizes_and_axes(x, s, axes), strict=True):
            rows = resized(x, axis, length_for(x, axis, n)).swapaxes(axis, -1)
            x = _trigonometric(family, kind, rows, norm, orthogonalize).swapaxes(axis, -1)
        return x.copy()

    def along_one_axis(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        if n is not None and known_int(n) < 1:
            raise ValueError(f"invalid number of data points ({n}) specified")
        return along_axes(x, type, n, [axis], norm, orthogonalize=orthogonalize)

    return along_one_axis, along_axes


for _name in ("dct", "idct", "dst", "idst"):
    _one, _many = _real_transforms(_name[-3:], inverse=_name.startswith("i"))
    implements(getattr(scipy.fft, _name))(_one)
    implements(getattr(scipy.fft, f"{_name}n"))(_many)
