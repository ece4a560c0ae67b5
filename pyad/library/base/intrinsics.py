"""What a polyfill may ask of the recorder, beyond the public API."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.tracing.arrays import constant
from pyad.tracing.concretisation import concrete
from pyad.tracing.elements import real
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current


def trace_once(f: Callable[..., Any], *args: Any) -> Any:
    """The `Subroutine` for arguments like `args`, or None if Python must look at their values.

    `f` takes floats and arrays of them, and returns an array. What it does to its last argument
    is kept. Its other writes and stores are dropped, and its effects happen at each call.
    """
    raise AssertionError("`pyad.operators.nested.subroutines` overrides this while recording")


def irregular(shape: tuple[int, ...], seed: int = 0) -> Any:
    """Fixed numbers near 1 or -1, with no pattern that a model could share."""
    rng = np.random.default_rng(seed)
    return constant(np.asarray(rng.uniform(0.5, 1.5, shape) * rng.choice([-1.0, 1.0], shape)))


def decided(condition: Any, cause: str) -> bool:
    """`condition` under a guard, so that only one arm of a branch on it is in the program.

    If it may change from trip to trip of a loop, it is taken to hold until a check says otherwise.
    """
    trace = current()
    if isinstance(condition, Scalar) and trace.depth and condition.depth > 0:
        return trace.assume(real(condition.expr), cause)
    return bool(concrete(condition, cause))
