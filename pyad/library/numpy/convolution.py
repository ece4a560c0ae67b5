"""Convolution by direct sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.library.base.operands import as_array, as_static
from pyad.library.base.terms import rule_for
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.reductions import store_mode
from pyad.library.numpy.shaping import flip, windows
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import is_active
from pyad.tracing.elements import DType, Element, Index, axes, convert, linear, op, real
from pyad.tracing.registry import implements

_LONGEST_STENCIL = 5


def _term(kernel: Array, taps: Sequence[Index], sample: Element, dtype: DType) -> Element:
    weight, sample = convert(kernel.element(taps), dtype), convert(sample, dtype)
    # The adjoint of a `multiply` keeps a NaN that nothing uses out of the weights' derivatives.
    # A fixed stencil has no need of that, and is quicker without.
    if (
        dtype.kind == "f"
        and max(kernel.shape, default=1) <= _LONGEST_STENCIL
        and not is_active(kernel)
    ):
        return op("product", real(weight), real(sample))
    return rule_for("multiply", dtype.kind)(weight, sample)


def correlated(x: Array, kernel: Array, *, skips_zeros: bool = False) -> Array:
    """The sums of `kernel` times each window of `x` that has its shape.

    With `skips_zeros`, a weight of zero hides a NaN or an infinity in real data.
    """
    patches, dtype = windows(x, kernel.shape), np.promote_types(x.dtype, kernel.dtype)
    total, at = zeros(patches.shape[: x.ndim], dtype), axes(patches.ndim)
    taps, sample = at[x.ndim :], patches.element(at)
    if skips_zeros:
        term = rule_for("mul0", "f")(convert(kernel.element(taps), dtype), convert(sample, dtype))
    else:
        term = _term(kernel, taps, sample, dtype)
    total.store(patches.dims, at[: x.ndim], term, store_mode(np.add, dtype) or "add")
    return total


def correlated_by_pairs(x: Array, kernel: Array) -> Array:
    """As `correlated`, for a real kernel along one axis that changes sign when it is reversed.

    The samples on either side are subtracted first, so that an offset in them cancels exactly.
    """
    patches, dtype = windows(x, kernel.shape), np.promote_types(x.dtype, kernel.dtype)
    total, at = zeros(patches.shape[: x.ndim], dtype), axes(patches.ndim)
    mirrored = flip(patches, range(x.ndim, patches.ndim))
    rise = op("subtract", *(real(convert(side.element(at), dtype)) for side in (patches, mirrored)))
    domain = (*total.shape, *((n + 1) // 2 for n in kernel.shape))
    total.store(domain, at[: x.ndim], _term(kernel, at[x.ndim :], rise, dtype), "add")
    return total


def convolved(x: Array, kernel: Array) -> Array:
    """The full convolution of each row of `x` with the vector `kernel`.

    Each product is added where it belongs. Padding `x` with zeros instead would spread a NaN in
    the kernel over the whole result.
    """
    (*stack, n), dtype = x.shape, np.promote_types(x.dtype, kernel.dtype)
    total, (*row, tap, place) = zeros((*stack, n + len(kernel) - 1), dtype), axes(x.ndim + 1)
    term = _term(kernel, [tap], x.element([*row, place]), dtype)
    target = [*row, linear(0, (1, tap), (1, place))]
    total.store((*stack, len(kernel), n), target, term, store_mode(np.add, dtype) or "add")
    return total


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    short, long = sorted((as_static(np.atleast_1d(as_array(x))) for x in (v, a)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not len(short):
        raise ValueError("convolve needs two 1-D arrays that are not empty")
    if mode in ("valid", 0):
        return correlated(long, short[::-1])
    if mode not in ("same", 1, "full", 2):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    full, start = convolved(long, short), (len(short) - 1) // 2
    return full if mode in ("full", 2) else full[start : start + len(long)].copy()


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    x, kernel = as_static(a), as_static(v).conj()
    if x.ndim != 1 or kernel.ndim != 1:
        raise ValueError("correlate needs two 1-D arrays")
    if len(kernel) > len(x):
        return convolve(kernel, x[::-1], mode)[::-1].copy()
    return convolve(x, kernel[::-1], mode)
