"""The support of a dense array: the elements that may be nonzero or have a derivative."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from pyad.library.base.operands import usually_all
from pyad.tracing.arrays import Array, constant
from pyad.tracing.elements import BOOL
from pyad.tracing.subfunctions import array_in, buffer_of, inlined
from pyad.tracing.trace import current


def support(x: Array) -> npt.NDArray[np.bool_] | None:
    """A mask, outside which `x` is zero and has no derivative. `None` if there may be no zeros.

    It follows from where the recording writes, and never from a value that happens to be zero.
    Each run checks it, since indices may change and a zero times an infinity is no zero.
    """
    trace = current()
    found = trace.foresight.support(trace, buffer_of(x)) if x.dtype.kind == "f" else None
    if found is None:
        return None
    mask, function, captured = found
    cause = f"a dense matrix that is made sparse has the same {mask.sum()} entries"
    if mask.all() or trace.would_unroll(cause):
        return None
    present = x != 0
    if captured:
        present = present | array_in(inlined(function, captured)[0], x.shape, BOOL)
    return mask if usually_all(constant(mask) | ~present, cause) else None
