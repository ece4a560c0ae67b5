"""NumPy's and SciPy's compiled loops, called by pointer: no Python runs, and no GIL is held."""

from __future__ import annotations

import importlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from pyad._core import NativeRoutine
from pyad.library.base.custom_calls import FLAG, Rule, attempting, emit_call, routine
from pyad.library.base.operands import as_static
from pyad.tracing.arrays import Array
from pyad.tracing.elements import FLOAT
from pyad.tracing.routine_memory import note_work
from pyad.tracing.subfunctions import Spec

# NumPy keeps these private, so each is used only while it has the signature that we know.
_PRIVATE = {
    "numpy.fft._pocketfft_umath": {
        "fft": "(n),()->(m)",
        "ifft": "(m),()->(n)",
        "rfft_n_even": "(n),()->(m)",
        "rfft_n_odd": "(n),()->(m)",
        "irfft": "(m),()->(n)",
    },
    "numpy.linalg._umath_linalg": {
        "solve": "(m,m),(m,n)->(m,n)",
        "inv": "(m,m)->(m,m)",
        "det": "(m,m)->()",
        "slogdet": "(m,m)->(),()",
        "cholesky_lo": "(m,m)->(m,m)",
        "eigh_lo": "(m,m)->(m),(m,m)",
        "eigh_up": "(m,m)->(m),(m,m)",
        "eig": "(m,m)->(m),(m,m)",
        "eigvals": "(m,m)->(m)",
        "svd_s": "(m,n)->(m,p),(p),(p,n)",
        "svd_f": "(m,n)->(m,m),(p),(n,n)",
        "lstsq": "(m,n),(m,nrhs),()->(n,nrhs),(nrhs),(),(p)",
        "qr_r_raw": "(m,n)->(p)",
        "qr_reduced": "(m,n),(k)->(m,k)",
        "qr_complete": "(m,n),(n)->(m,m)",
    },
}


def private_ufunc(name: str, types: Sequence[Any]) -> np.ufunc | None:
    """One of NumPy's generalised ufuncs, if it is as expected and has a loop for these dtypes."""
    module, signature = next((m, known[name]) for m, known in _PRIVATE.items() if name in known)
    try:
        ufunc = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return None
    if not isinstance(ufunc, np.ufunc) or (ufunc.signature or "").replace(" ", "") != signature:
        return None
    return ufunc if _codes(types) in [loop.replace("->", "") for loop in ufunc.types] else None


def _codes(types: Sequence[Any]) -> str:
    return "".join(np.dtype(dtype).char for dtype in types)


def ufunc_loop(
    ufunc: np.ufunc,
    inputs: Sequence[Array],
    outputs: Sequence[Spec],
    axes: Any = None,
    exported_as: Rule | None = None,
) -> list[Array]:
    """The outputs, and whether the loop left the invalid flag clear. They have no derivative.

    `axes` has the core axes of each operand. By default they are its last ones. `exported_as` is as
    for `emit_call`, and gives the flag too.
    """
    specs = [(x.shape, x.dtype) for x in inputs] + list(outputs)
    axes = axes or _last_axes(ufunc, [len(shape) for shape, _ in specs])
    # NumPy gives LAPACK copies of one matrix of each stack at a time.
    cores = zip(specs, axes, strict=True)
    sizes = (math.prod(shape[k] for k in core) * np.dtype(t).itemsize for (shape, t), core in cores)
    note_work(ufunc.__name__, sum(sizes))
    loop = NativeRoutine.numpy_loop(ufunc, _codes([t for _, t in specs]), axes, reports=True)
    return emit_call(ufunc.__name__, loop, inputs, [*outputs, FLAG], exported_as)


def _last_axes(ufunc: np.ufunc, ranks: Sequence[int]) -> list[list[int]]:
    cores = re.findall(r"\((.*?)\)", ufunc.signature or "()" * ufunc.nargs)
    counts = [len(re.findall(r"\w+", core)) for core in cores]
    return [list(range(rank - count, rank)) for rank, count in zip(ranks, counts, strict=True)]


def in_double(dtype: Any) -> Any:
    """The dtype in which `numpy.linalg` works."""
    return np.promote_types(dtype, FLOAT) if dtype.kind in "fc" else dtype


def lapack(
    name: str,
    public: Callable[..., Any],
    inputs: Sequence[Array],
    outputs: Sequence[Spec],
    exported_as: Rule | None = None,
) -> list[Array]:
    """The outputs of a loop of `numpy.linalg`, or else of `public`, and whether it succeeded.

    As in NumPy, the work is in double precision.
    """
    given = [as_static(x, in_double(x.dtype)) for x in inputs]
    doubles = [(shape, in_double(dtype)) for shape, dtype in outputs]
    ufunc = private_ufunc(name, [x.dtype for x in given] + [dtype for _, dtype in doubles])
    if ufunc is None or not all(x.size for x in given):
        return in_python(name, public, inputs, outputs)
    *found, succeeded = ufunc_loop(ufunc, given, doubles, exported_as=exported_as)
    return [*(as_static(x, dtype) for x, (_, dtype) in zip(found, outputs, strict=True)), succeeded]


def in_python(
    name: str, function: Callable[..., Any], inputs: Sequence[Array], outputs: Sequence[Spec]
) -> list[Array]:
    """The outputs of a function of plain arrays, and whether it raised no `LinAlgError`."""
    return routine(name, attempting(function, outputs, LinAlgError), inputs, [*outputs, FLAG])


def householder_qr(a: Any, columns: int, exported_as: tuple[Rule, Rule]) -> list[Array]:
    """Q with so many `columns`, and the square R, of matrices that are not wide.

    `exported_as` stands for the loop that finds the reflectors, and for the one that expands them.
    """
    *batch, m, n = a.shape
    mode, double = "reduced" if columns == n else "complete", in_double(a.dtype)
    reflect = private_ufunc("qr_r_raw", [double] * 2)
    expand = private_ufunc(f"qr_{mode}", [double] * 3)
    if reflect is None or expand is None or not a.size:

        def public(x: Any) -> Any:
            q, r = np.linalg.qr(x, mode)  # type: ignore[call-overload]
            return q, r[..., :n, :]

        return routine(
            "qr", public, [a], [((*batch, m, columns), a.dtype), ((*batch, n, n), a.dtype)]
        )
    # The first loop leaves R and the reflectors in its input, so that is given as an output.
    axes = _last_axes(reflect, [a.ndim, a.ndim - 1])
    loop = NativeRoutine.numpy_loop(
        reflect, double.char * 2, axes, operands=[1, 2], copies=[(0, 1)]
    )
    packed, scales = emit_call(
        "qr",
        loop,
        [as_static(a, double)],
        [(a.shape, double), ((*batch, n), double)],
        exported_as[0],
    )
    q, _ = ufunc_loop(
        expand, [packed, scales], [((*batch, m, columns), double)], exported_as=exported_as[1]
    )
    return [as_static(q, a.dtype), as_static(np.triu(packed[..., :n, :]), a.dtype)]
