"""Copies of arrays that a program can read in their place."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds


def relocated(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Aligned copies with the same strides, that overlap as the arrays do."""
    if len(arrays) == 1 and (arrays[0].flags.forc or not arrays[0].size):
        return [arrays[0].copy("K")]
    bounds = [byte_bounds(array) for array in arrays]
    low = min(start for start, _ in bounds)
    block = np.zeros(max(end for _, end in bounds) - low, np.uint8)
    copies = [np.ndarray(a.shape, a.dtype, block, a.ctypes.data - low, a.strides) for a in arrays]
    for twin, array in zip(copies, arrays, strict=True):
        twin[...] = array
    return copies


def aligned(array: np.ndarray) -> np.ndarray:
    """`array`, or a copy if it is not aligned, as one that came in a message may not be."""
    return array if array.flags.aligned else relocated([array])[0]
