"""LAPACK's own routines, called by pointer, for factors that `numpy.linalg` would throw away."""

from __future__ import annotations

import ctypes
import importlib
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pyad._core import NativeRoutine
from pyad.library.base.custom_calls import emit_call
from pyad.library.base.operands import as_static
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import DType

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}

_FROM_NUMPY = [kind + name for kind in "dz" for name in ("getrf", "getrs", "getri", "trtrs")]
# How NumPy's builds spell a routine's symbol, by the width of their integers.
_SPELLINGS = {
    "int64": ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64"),
    "int32": ("scipy_{}_", "{}$NEWLAPACK", "{}_"),
}


class Overwritten(NamedTuple):
    """An argument in which the routine works."""

    contents: Any


class Lapack(NamedTuple):
    """One build of LAPACK: the address of each routine by its full name, and its integer type."""

    address: Callable[[str], int]
    integer: DType

    def call(self, name: str, dtype: Any, *arguments: Any, stack: Sequence[int] = ()) -> list[Any]:
        """The final contents of the `Overwritten` arguments, and `info`.

        LAPACK reads an array by columns, and so sees the transpose of ours. If every array begins
        with the dimensions `stack`, the routine runs once for each of its places.
        """

        def as_input(x: Any) -> Array:
            if isinstance(x, str):
                return constant(np.array(ord(x), np.int8))
            if isinstance(x, int):
                return constant(np.array(x, self.integer))
            return as_static(x.contents if isinstance(x, Overwritten) else x)

        inputs = list(map(as_input, arguments))
        worked_in = [k for k, x in enumerate(arguments) if isinstance(x, Overwritten)]
        places = {k: len(inputs) + j for j, k in enumerate(worked_in)}
        operands = [places.get(k, k) for k in range(len(inputs))] + [len(inputs) + len(places)]
        full_name, is_standard = PREFIXES[dtype.char] + name, self.integer == STANDARD.integer
        routine = NativeRoutine.c_function(
            self.address(full_name),
            operands,
            copies=list(places.items()),
            count=math.prod(stack),
            symbol=f"{full_name}_" if is_standard else "",
            letters=sum(isinstance(x, str) for x in arguments),
        )
        specs = [(inputs[k].shape, inputs[k].dtype) for k in worked_in]
        literals = {k: x for k, x in enumerate(arguments) if isinstance(x, str | int)}

        def with_standard_integers(*arrays: Array) -> list[Any]:
            narrow = [as_static(x, STANDARD.integer) if x.dtype.kind == "i" else x for x in arrays]
            given = (
                Overwritten(x) if k in places else literals.get(k, x) for k, x in enumerate(narrow)
            )
            return STANDARD.call(name, dtype, *given, stack=stack)

        exported_as = None if is_standard else with_standard_integers
        return emit_call(name, routine, inputs, [*specs, (stack, self.integer)], exported_as)


STANDARD = Lapack(lambda name: 0, np.dtype(np.int32))
"""The LAPACK that an exported library is linked to. It has no address here."""


def _library_of(module: ModuleType) -> ctypes.CDLL:
    """A look-up in a shared library also searches those that it depends on, except on Windows."""
    if sys.platform == "win32":
        for bundled in Path(np.__file__).parents[1].glob("numpy.libs/*openblas*.dll"):
            return ctypes.CDLL(str(bundled))
    return ctypes.CDLL(module.__file__)


@cache
def of_numpy() -> Lapack | None:
    """The LAPACK that `numpy.linalg` is linked to, if its routines can be found from there."""
    try:
        module = importlib.import_module("numpy.linalg._umath_linalg")
        library, integer = _library_of(module), "int64" if module._ilp64 else "int32"
    except (ImportError, AttributeError, OSError):
        return None
    for spelling in _SPELLINGS[integer]:
        found = {name: getattr(library, spelling.format(name), None) for name in _FROM_NUMPY}
        if all(found.values()):
            addresses = {
                name: ctypes.cast(symbol, ctypes.c_void_p).value or 0
                for name, symbol in found.items()
                if symbol
            }
            return Lapack(addresses.__getitem__, np.dtype(integer))
    return None
