"""Operators and ufuncs on numbers and arrays, in the types that Numba picks for them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype, ufunc_find_matching_loop

from pyad.record.numba.inference import CONTEXT
from pyad.record.numba.values import ARRAYS, dtype_for, dtype_of, held, strong
from pyad.tracing import Array, Scalar, Tracer
from pyad.tracing.elements import BOOL, FLOAT, DType, real, truth

Operation = Callable[..., Any]
"""A function of the module `operator`, or a ufunc."""

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_POWERS = (operator.pow, np.power)


def on_elements(operation: Operation, operands: Sequence[object], *, raises: bool = False) -> Any:
    """`operation` as Numba has it for numbers. It computes each element of an array so too.

    With `raises`, a division by zero is an error.
    """
    inputs, output = _loop(operation, tuple(map(dtype_of, operands)))
    if operation in _POWERS and inputs[1].kind in "iu":
        return held(_power(strong(operands[0], output), strong(operands[1]), raises), output)
    given = list(map(strong, operands, inputs))
    if raises and operation in _DIVISIONS:
        _require(given[1], "division by zero")
    if any(isinstance(x, Tracer) for x in given):
        return held(operation(*given), output)
    with np.errstate(all="ignore"):
        return held(operation(*given), output)


def keeps_dtype(operation: Operation, a: Array | np.ndarray, b: object) -> bool:
    """Whether `operation` computes in the dtype of `a`."""
    return bool(_loop(operation, (dtype_of(a), dtype_of(b)))[1] == a.dtype)


def array_dtype(operation: Operation, operands: Sequence[object]) -> DType | None:
    """The dtype of the array that `operation` gives, which may be narrower than for numbers."""
    return _array_dtype(operation, tuple((dtype_of(x), isinstance(x, ARRAYS)) for x in operands))


@functools.cache
def _array_dtype(operation: Operation, operands: tuple[tuple[DType, bool], ...]) -> DType | None:
    kinds = [
        types.Array(from_dtype(dtype), 1, "C") if is_array else from_dtype(dtype)
        for dtype, is_array in operands
    ]
    return dtype_for(CONTEXT.resolve_function_type(operation, kinds, {}).return_type)


@functools.cache
def _loop(operation: Operation, dtypes: tuple[DType, ...]) -> tuple[list[Any], Any]:
    """The dtypes that the operands are cast to, and that of the result."""
    kinds = tuple(map(from_dtype, dtypes))
    if isinstance(operation, np.ufunc):
        loop = ufunc_find_matching_loop(operation, kinds)
        inputs, output = [dtype_for(kind) for kind in loop.inputs], dtype_for(loop.outputs[0])
    else:
        signature = CONTEXT.resolve_function_type(operation, kinds, {})
        inputs, output = [dtype_for(k) for k in signature.args], dtype_for(signature.return_type)
        is_widened_after = len(inputs) == 1 and inputs != [BOOL]  # so `-np.uint8(1)` is 255
        if output != BOOL and operation is not operator.pow and not is_widened_after:
            inputs = [output] * len(inputs)
    if output == BOOL and len(set(inputs)) > 1:
        inputs = [FLOAT] * len(inputs)
    return inputs, output


def _power(base: Any, exponent: Any, raises: bool) -> Any:
    """A power with an integer exponent. That of an integer is truncated, like a quotient."""
    is_inverse = exponent < 0
    if raises and is_inverse is not np.False_:
        _require((base != 0) | ~is_inverse, "0 cannot be raised to a negative power")
    with np.errstate(all="ignore"):
        if base.dtype.kind in "fc":
            return base ** strong(exponent, np.finfo(base.dtype).dtype)
        power = base ** strong(abs(exponent), base.dtype)
    if is_inverse is np.False_:
        return power
    at_zero = strong(-(2**63), base.dtype)
    inverse = (abs(base) == 1) * power + (base == 0) * at_zero
    return is_inverse * inverse + ~is_inverse * power


def _require(nonzero: object, message: str) -> None:
    if type(nonzero) is Scalar:
        nonzero.owner.require(real(truth(nonzero.expr)), ZeroDivisionError, message)
    elif not nonzero:
        raise ZeroDivisionError(message)
