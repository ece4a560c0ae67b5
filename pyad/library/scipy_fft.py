"""`scipy.fft`: the Fourier transforms, and the cosine and sine ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from pyad.library.elementwise import make_complex
from pyad.library.fft import TRANSFORMS, fftfreq, opposite, resized, rfftfreq, sizes_and_axes
from pyad.library.operands import fixed, inexact, known_int
from pyad.library.routines import linear_routine
from pyad.tracing.arrays import constant
from pyad.tracing.registry import FUNCTIONS, implements

_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# The input elements that an unnormalised transform weighs by 1, not 2.
_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


def _fourier(transform: Callable[..., Any], default_axes: Any) -> Callable[..., Any]:
    def function(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        x = fixed(x)
        return transform(x, *sizes_and_axes(x, s, axes), norm)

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
        return _fourier(transform, None)(x, [n], [axis], norm)

    return function


for _name, _transform in TRANSFORMS.items():
    implements(getattr(scipy.fft, _name))(_fourier_1d(_transform))
    if "h" not in _name:
        implements(getattr(scipy.fft, f"{_name}2"))(_fourier(_transform, (-2, -1)))
        implements(getattr(scipy.fft, f"{_name}n"))(_fourier(_transform, None))
implements(scipy.fft.fftfreq)(fftfreq)
implements(scipy.fft.rfftfreq)(rfftfreq)
implements(scipy.fft.fftshift)(FUNCTIONS[np.fft.fftshift])
implements(scipy.fft.ifftshift)(FUNCTIONS[np.fft.ifftshift])


def _weights(family: str, kind: int, x: Any, axis: int) -> Any:
    weights = np.ones(x.shape[axis], x.dtype)
    weights[_HALVED.get((family, kind), [])] = 0.5
    return weights[(..., *[None] * (x.ndim - 1 - axis))]


def _trigonometric(family: str, x: Any, kind: int, axis: int, norm: Any) -> Any:
    if x.dtype.kind == "c":
        return make_complex(
            *(_trigonometric(family, p, kind, axis, norm) for p in (x.real, x.imag))
        )
    function, other = getattr(scipy.fft, family), _TRANSPOSED_TYPE[kind]
    inputs, outputs = _weights(family, kind, x, axis), _weights(family, other, x, axis)
    if norm == "ortho":
        x = x / constant(np.sqrt(inputs))
    y = linear_routine(
        family,
        partial(function, type=kind, axis=axis),
        lambda cotangent: inputs * function(cotangent / outputs, type=other, axis=axis),
        x,
        (x.shape, x.dtype),
    )
    period = 2 * (x.shape[axis] + (0 if kind != 1 else 1 if family == "dst" else -1))
    if norm == "ortho":
        return y * constant(np.sqrt(outputs) / math.sqrt(period))
    return y / period if norm == "forward" else y


def _real_transforms(family: str, inverse: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def along_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        x, kind, flipped = fixed(x), known_int(type), opposite(norm)
        if kind not in _TRANSPOSED_TYPE:
            raise ValueError(f"invalid {family.upper()} type")
        kind, norm = (_TRANSPOSED_TYPE[kind], flipped) if inverse else (kind, norm)
        x = fixed(x, inexact(x.dtype))
        for n, axis in zip(*sizes_and_axes(x, s, axes), strict=True):
            x = _trigonometric(family, x if n == -1 else resized(x, axis, n), kind, axis, norm)
        return x

    def along_one_axis(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return along_axes(x, type, [n], [axis], norm)

    return along_one_axis, along_axes


for _name in ("dct", "idct", "dst", "idst"):
    _one, _many = _real_transforms(_name[-3:], inverse=_name.startswith("i"))
    implements(getattr(scipy.fft, _name))(_one)
    implements(getattr(scipy.fft, f"{_name}n"))(_many)
