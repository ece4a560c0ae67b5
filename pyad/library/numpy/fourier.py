"""One Fourier transform along one axis, and its derivative.

Each goes by the name of NumPy's function: `fft`, `ifft`, `rfft` or `irfft`. It has `n` points, and
its argument has the length and the dtype that this takes.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from pyad import _core
from pyad.library.base.custom_calls import emit_call, routine, with_rules
from pyad.library.base.elementwise import choose_where, make_complex
from pyad.library.base.native import private_ufunc, ufunc_loop
from pyad.library.base.operands import as_static
from pyad.library.numpy.creation import counting, zeros
from pyad.tracing.arrays import Array, constant
from pyad.tracing.subfunctions import Spec

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_TRANSPOSED = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}
_KINDS = {"fft": 0, "ifft": 0, "rfft": 1, "irfft": 2}  # as `FourierPlan::Kind` numbers them
# The core has a row in each lane. With lanes empty, NumPy is quicker on all but short rows.
_FEWEST_ROWS, _LONGEST_LONE_ROW = 3, 512


def valid(norm: str | None) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return norm or "backward"


def opposite(norm: str | None) -> str:
    """The normalisation that scales the other direction as `norm` scales this one."""
    return _OPPOSITE[valid(norm)]


def _is_smooth(name: str, n: int) -> bool:
    return 30 ** n.bit_length() % n == 0 and (n % 2 == 0 or not _KINDS[name])


def _suits_the_core(name: str, n: int, rows: int) -> bool:
    return _is_smooth(name, n) and (rows >= _FEWEST_ROWS or n <= _LONGEST_LONE_ROW)


def _roots_of_unity(n: int, precision: Any) -> Array:
    # Whole quarter turns are split off, so that the roots on the axes are exact.
    quarters, rest = np.divmod(4 * np.arange(n), n)
    roots = np.exp(-0.5j * np.pi * rest / n) * np.array([1, -1j, -1, 1j])[quarters]
    return constant(roots.astype(np.result_type(precision, 1j)))


def _in_the_core(name: str, x: Any, axis: int, n: int, scale: Array, output: Spec) -> Any:
    precision, (outer, inner) = scale.dtype, map(math.prod, (x.shape[:axis], x.shape[axis + 1 :]))
    plan = constant(np.array([_KINDS[name], n, outer, inner, precision == np.float32], np.int64))
    turn = -1 if name == "ifft" else 1
    parts = [x, scale] if name == "rfft" else [x.real, x.imag][::turn]
    plane = output[0], precision
    work = [4 * (n + 1) * _core.FOURIER_VECTOR_BYTES // precision.itemsize], precision
    outputs = [plane, ((), precision) if name == "irfft" else plane, work]
    call = _core.NativeRoutine.c_function(_core.FOURIER, range(8), symbol="pyad_fourier")
    *found, _ = emit_call(name, call, [plan, _roots_of_unity(n, precision), scale, *parts], outputs)
    return found[0] if name == "irfft" else make_complex(*found[::turn])


def _by_convolution(name: str, x: Any, axis: int, n: int, scale: Array) -> Any:
    """Bluestein's algorithm: a transform of any length, from two whose length is a power of 2."""
    x, dtype, k = np.moveaxis(x, axis, -1), np.result_type(scale.dtype, 1j), np.arange(n)
    length, given = 1 << (2 * n - 1).bit_length(), x.shape[-1]
    chirp = np.exp((1j if name.startswith("i") else -1j) * np.pi * (k * k % (2 * n)) / n)
    kernel = np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]]).conj()
    if name == "irfft":  # each mode but the real ones stands for its conjugate too
        is_real = ((k == 0) | (2 * k == n))[:given]
        x = np.where(constant(is_real), x.real, 2 * x)
    padded = zeros((*x.shape[:-1], length), dtype)
    padded[..., :given] = x * constant(chirp[:given].astype(dtype))
    last, spec, one = x.ndim - 1, (padded.shape, dtype), as_static(1, scale.dtype)
    modes = _in_the_core("fft", padded, last, length, one, spec)
    modes = modes * constant(np.fft.fft(kernel / length).astype(dtype))
    y = _in_the_core("ifft", modes, last, length, scale, spec)[..., :n]
    y = y * constant(chirp.astype(dtype))
    y = y.real if name == "irfft" else y[..., : n // 2 + 1] if name == "rfft" else y
    return np.moveaxis(y, -1, axis)


def _evaluate(name: str, x: Array, axis: int, n: int, norm: Any) -> Any:
    shape = [m if k != axis else n // 2 + 1 if name == "rfft" else n for k, m in enumerate(x.shape)]
    precision = np.finfo(x.dtype).dtype
    output = shape, precision if name == "irfft" else np.result_type(precision, 1j)
    # The two directions share a factor of 1 / n, and `norm` names the one that has it.
    is_scaled = (norm == "forward") != name.startswith("i")
    scale = as_static(n**-0.5 if norm == "ortho" else 1 / n if is_scaled else 1, precision)
    if _suits_the_core(name, n, x.size // x.shape[axis]):
        return _in_the_core(name, x, axis, n, scale, output)

    def exported_as(x: Array, scale: Array) -> Any:
        if _is_smooth(name, n):
            return _in_the_core(name, x, axis, n, scale, output), as_static(True)
        return _by_convolution(name, x, axis, n, scale), as_static(True)

    loop = f"rfft_n_{'odd' if n % 2 else 'even'}" if name == "rfft" else name
    if (ufunc := private_ufunc(loop, [x.dtype, precision, output[1]])) is not None:
        return ufunc_loop(ufunc, [x, scale], [output], [[axis], [], [axis]], exported_as)[0]
    return routine(name, partial(getattr(np.fft, name), n=n, axis=axis, norm=norm), [x], [output])


def transform(name: str, x: Any, axis: int, n: int, norm: str | None) -> Array:
    def multiplicity(modes: Any) -> Any:
        """How many modes each one of a real transform stands for: itself, and its conjugate."""
        k = counting(n // 2 + 1)[(..., *[None] * (modes.ndim - 1 - axis))]
        return choose_where((k == 0) | (2 * k == n), 1, 2).astype(modes.real.dtype)

    def pullback(x: Any, y: Any, dy: Any) -> Any:
        dy = dy * (1 / multiplicity(dy)) if name == "rfft" else dy
        dx = transform(_TRANSPOSED[name], dy, axis, n, opposite(norm))
        return dx * multiplicity(dx) if name == "irfft" else dx

    def pushforward(x: Any, y: Any, dx: Any) -> Any:
        return transform(name, dx, axis, n, norm)

    body = partial(_evaluate, name, axis=axis, n=n, norm=valid(norm))
    return with_rules(name, body, [x], pushforward, pullback)[0]
