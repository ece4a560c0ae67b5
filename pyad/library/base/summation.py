"""The order in which NumPy adds the terms of a sum. A program keeps it where a branch may care."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pyad.library.base.operands import result_order
from pyad.tracing.arrays import Array
from pyad.tracing.elements import DType
from pyad.tracing.views import bound_of


def pairwise_run(x: Array, reduced: Sequence[int], dtype: DType) -> int:
    """How many terms in a row NumPy sums pairwise, before it adds them to the total."""
    rank = len(x.dims)
    order = [k for k in result_order([x], rank) or range(rank) if x.dims[k] != 1]
    shape = tuple(bound_of(x.dims[k]) for k in order)
    if not order or order[-1] not in reduced or 0 in shape:
        return 1
    strides = tuple(x.layout.axes[k].stride // x.dtype.itemsize for k in order)
    return _inner_loop_length(shape, strides, tuple(k in reduced for k in order), x.dtype, dtype)


@lru_cache(maxsize=1024)
def _inner_loop_length(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    is_reduced: tuple[bool, ...],
    given: DType,
    dtype: DType,
) -> int:
    """Ask NumPy's iterator, whose buffering differs between versions. It touches few pages."""
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    memory = np.zeros(1 + sum(map(abs, reaches)), given)[-sum(min(r, 0) for r in reaches) :]
    terms = np.lib.stride_tricks.as_strided(memory, shape, [s * given.itemsize for s in strides])
    totals = np.zeros(np.where(is_reduced, 1, shape), dtype)
    iterator = np.nditer(
        [totals, terms],
        ["buffered", "external_loop", "grow_inner", "reduce_ok"],
        [["readwrite"], ["readonly"]],
        [dtype, dtype],
        order="C",
        casting="unsafe",
    )
    return len(next(iterator)[1])
