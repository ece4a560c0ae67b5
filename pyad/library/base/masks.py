"""The positions that a boolean mask selects.

Their number is a run-time length, so that another mask never needs another recording.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.control import loop
from pyad.library.base.operands import as_array, element_as
from pyad.library.base.predicated import snapshot
from pyad.library.base.slicing import Span, extent, sliced
from pyad.tracing.arrays import Array, allocate, compute, constant
from pyad.tracing.concretisation import constant_contents, known_contents, specialise
from pyad.tracing.elements import BOOL, INT, axes, convert, literal, op, real, truth
from pyad.tracing.registry import implements, method
from pyad.tracing.trace import current
from pyad.tracing.views import bound_of, length_of


def positions(mask: Array) -> tuple[Array, ...]:
    """For each axis, the indices of the nonzero elements, in C order. Don't write to them."""
    known = known_contents(mask)
    if known is None and not mask.writable and (known := constant_contents(mask)) is not None:
        specialise(mask)  # A loop around this would hardly write it under another name.
    if known is not None:
        return tuple(map(constant, np.nonzero(known)))
    mask = snapshot(mask)  # so that equal masks select arrays of one length
    return mask.remembered("positions", lambda: _compact(mask))


def _compact(mask: Array) -> tuple[Array, ...]:
    trace = current()
    if len(mask.dims) > 1:
        shape = tuple(map(bound_of, mask.dims))
        padded = allocate(shape, BOOL)
        if shape != mask.dims:
            padded.initialize(literal(False, BOOL))
        padded.store(mask.dims, axes(len(shape)), element_as(mask, mask.dims, BOOL))
        (flat,) = _compact(padded.reshape(-1))
        sizes = [max(int(np.prod(shape[k + 1 :])), 1) for k in range(len(shape))]
        return tuple(flat // size % max(n, 1) for size, n in zip(sizes, shape, strict=True))
    (dim,) = mask.dims
    found = allocate([bound_of(dim)], INT, name="positions").initialize(literal(0, INT))
    count = compute((), INT, literal(0, INT))
    if bound_of(dim):
        with loop(length_of(dim)) as k:
            so_far = trace.value(real(count.element(())))
            found.store((), [so_far], k)
            count.overwrite(op("add", so_far, real(convert(truth(mask.element([k])), INT))))
    # Counted apart, the length doesn't keep the loop alive.
    count = compute((), INT, literal(0, INT))
    count.store(mask.dims, (), convert(truth(mask.element(axes(1))), INT), "add")
    total = trace.value(op("minimum", op("maximum", real(count.element(())), 0), bound_of(dim)))
    return (sliced(found, 0, Span(0, 1, extent(total, bound_of(dim), trace.depth))),)


@method("nonzero")
@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Array, ...]:
    mask = as_array(a)
    if not mask.dims:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return tuple(found.copy() for found in positions(mask))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return nonzero(as_array(a).ravel())[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a)).T
