"""Functions that have no implementation here, because the recorder follows their own source.

See `pyad.record.python.library_source` for how it does that.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _array_converter  # type: ignore[import-not-found]

from pyad.errors import UnsupportedError
from pyad.library.base.fallback import call_passively
from pyad.library.base.operands import as_array, inexact, operand, promoted, unwrapped
from pyad.support.pytree import leaves
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import is_active
from pyad.tracing.registry import Traced, implements
from pyad.tracing.trace import current


def follow_source(*functions: Callable[..., Any], creates: bool = False) -> None:
    """List functions whose source has the right derivative everywhere, as their tests show.

    The library's own derivative rules can't call them: those are traced with no recorder.
    """
    for function in functions:
        implements(function, creates=creates)(partial(_call_listed, function))


def _call_listed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return current().source.call_listed(function, args, kwargs)


def call_unlisted(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A call in Python if that loses no derivative, and otherwise through the function's source."""
    trace = current()
    if trace.depth and any(map(is_active, leaves((args, kwargs)))):
        with contextlib.suppress(UnsupportedError):  # A call in Python would unroll the loop.
            return trace.source.call_unlisted(function, args, kwargs)
    try:
        return call_passively(function, args, kwargs)
    except UnsupportedError as error:
        refusal = error
    try:
        return trace.source.call_unlisted(function, args, kwargs)
    except UnsupportedError as cause:
        raise refusal from cause


@implements(_array_converter, creates=True)
class ArrayConverter(Traced):
    """The compiled helper with which NumPy's source takes its arguments and wraps its results."""

    pytype = _array_converter

    def __init__(self, *values: Any) -> None:
        self._values = values
        self._operands = [operand(value) for value in values]
        self.scalar_input = tuple(not isinstance(x, Array) for x in self._operands)

    def __getitem__(self, k: int) -> Any:
        return as_array(self._operands[k])

    def as_arrays(self, *, subok: bool = True, pyscalars: str = "convert_if_no_array") -> Any:
        are_python = [x.pytype in (int, float, complex) for x in self._operands]
        keeps = pyscalars == "preserve" or (pyscalars != "convert" and not all(are_python))
        return tuple(
            self._values[k] if keeps and is_python else self[k]
            for k, is_python in enumerate(are_python)
        )

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        extras = [] if extra_dtype is None else [operand(np.zeros((), extra_dtype))]
        dtype = promoted(*self._operands, *extras)
        return inexact(dtype) if ensure_inexact else dtype

    def wrap(self, array: Any, to_scalar: bool | None = None) -> Any:
        is_scalar = all(self.scalar_input) if to_scalar is None else to_scalar
        return unwrapped(as_array(array)) if is_scalar else as_array(array)
