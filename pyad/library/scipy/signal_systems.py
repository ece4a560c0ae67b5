"""The conversions of `scipy.signal` between forms of a linear system."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library.base.operands import as_static, require_all
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.trimming import shortened, trimmed
from pyad.tracing.arrays import constant
from pyad.tracing.registry import implements

_NEGLIGIBLE = 1e-14  # to SciPy, in a numerator


@implements(signal.tf2ss)
def tf2ss(num: Any, den: Any) -> tuple[Any, ...]:
    """SciPy drops a numerator's leading zeros and pads it again, which loses their derivatives."""
    feedback, forward = trimmed(den), np.atleast_2d(as_static(num))
    if forward.ndim != 2:
        raise ValueError("Numerator polynomial must be rank-1 or rank-2 array.")
    require_all(feedback[0] != 0, ValueError, "Denominator must have at least one nonzero element.")
    forward, feedback, order = forward / feedback[0], feedback / feedback[0], len(feedback) - 1
    if (excess := forward.shape[1] - order - 1) > 0:
        is_proper = abs(forward[:, :excess]) <= _NEGLIGIBLE
        require_all(is_proper, ValueError, "Improper transfer function.")
        forward = np.stack([shortened(row, order + 1) for row in forward])
    else:
        forward = np.hstack([zeros((len(forward), -excess), forward.dtype), forward])
    direct = forward[:, :1]
    if not order:
        return zeros((1, 1)), zeros((1, 1)), zeros((len(direct), 1)), direct
    transition = np.vstack([-feedback[1:], constant(np.eye(order - 1, order))])
    return transition, constant(np.eye(order, 1)), forward[:, 1:] - direct * feedback[1:], direct
