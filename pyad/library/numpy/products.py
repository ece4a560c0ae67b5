"""Matrix products and the other contractions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad.library.base.layouts import laid_out
from pyad.library.base.operands import (
    as_array,
    as_static,
    check_cast,
    deliver,
    destination,
    dtype_or,
    known_ints,
    same_length,
    shape_of,
    shape_text,
    some_axes,
    unwrapped,
)
from pyad.library.base.source import follow_source
from pyad.library.base.terms import rule_for
from pyad.library.numpy.shaping import moveaxis
from pyad.tracing.arrays import Array, allocate
from pyad.tracing.elements import DType, Element, Pair, axes, convert, literal, op, real
from pyad.tracing.registry import implements, method
from pyad.tracing.trace import unsupported
from pyad.tracing.views import Dim, Extent

# Loops over pairs of points test such products all the time, and a call of BLAS would dominate.
_LONGEST_INLINE_DOT = 4


class Factor(NamedTuple):
    """An operand of a contraction, with a label for each axis."""

    array: Array
    labels: Sequence[Hashable]


def label_lengths(factors: Sequence[Factor]) -> dict[Hashable, Dim]:
    """The length for each label. An axis of length 1 broadcasts."""
    lengths: dict[Hashable, Dim] = {}
    for array, labels in factors:
        for label, dim in zip(labels, array.dims, strict=True):
            seen = lengths.get(label, 1)
            common = dim if seen == 1 else seen if dim == 1 else same_length(seen, dim)
            if common is None:
                if any(Extent in map(type, factor.array.dims) for factor in factors):
                    raise unsupported("a product that broadcasts a run-time length of 1")
                shapes = " ".join(shape_text(factor.array) for factor in factors)
                raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
            lengths[label] = common
    return lengths


def _summed_term(a: Element, b: Element) -> Element:
    """`a * b` by the core's `product`, so that its sum is one or more real matrix products."""
    if not isinstance(a, Pair) or not isinstance(b, Pair):
        return op("product", real(a), real(b))
    if a.imag.constant == 0:
        a, b = b, a
    by_real = Pair(op("product", a.real, b.real), op("product", a.imag, b.real))
    if b.imag.constant == 0:
        return by_real
    return Pair(
        op("subtract", by_real.real, op("product", a.imag, b.imag)),
        op("add", op("product", a.real, b.imag), by_real.imag),
    )


def contract(
    factors: Sequence[Factor], output: Sequence[Hashable], dtype: DType, out: Array | None = None
) -> Array:
    """The product of one or two factors, summed over the labels that are not in `output`.

    It is computed straight into `out` where that gives the same result; else it is a new array.
    """
    lengths = label_lengths(factors)
    domain = [*output, *(label for label in lengths if label not in output)]
    at = dict(zip(domain, axes(len(domain)), strict=True))
    values = []
    for array, labels in factors:
        indices = [0 if n == 1 else at[label] for label, n in zip(labels, array.dims, strict=True)]
        values.append(convert(array.element(indices), dtype))
    if len(values) == 1:
        value = values[0]
    elif dtype.kind in "fc" and len(domain) > len(output):
        value = _summed_term(*values)
    else:
        value = rule_for("multiply", dtype.kind)(*values)

    dims = tuple(lengths[label] for label in output)
    read = {x.storage for factor in factors for x in factor.array.alternatives}
    if (
        out is None
        or (out.dims, out.dtype) != (dims, dtype)
        or any(x.storage in read for x in out.alternatives)
    ):
        out = allocate(dims, dtype)
    if len(domain) == len(output):
        out.overwrite(value)
        return out
    out.overwrite(literal(0, dtype))
    indices = [at[label] for label in output]
    summed = [lengths[k] for k in domain]
    is_dot = len(factors) == 2 and not output and len(summed) == 1 and dtype.kind == "f"
    if is_dot and isinstance(summed[0], int) and summed[0] > _LONGEST_INLINE_DOT:
        out.add_in_order(summed, indices, real(value), summed[0])
    else:
        out.store(summed, indices, value, "max" if dtype.kind == "b" else "add")
    return out


def _product(
    a: Factor, b: Factor, output: Sequence[Hashable], out: Any = None, dtype: Any = None
) -> Any:
    dtype = dtype_or(dtype, np.promote_types(a.array.dtype, b.array.dtype))
    for factor in a, b:
        check_cast(factor.array.dtype, dtype, "same_kind")
    target = None if out is None else destination(out)
    total = contract([a, b], output, dtype, target)
    if target is None:
        return unwrapped(total)
    return target if total is target else deliver(total, target)


def _aligned(a: Array, i: int, b: Array, j: int, name: str) -> None:
    if same_length(a.dims[i], b.dims[j]) is None:
        raise ValueError(
            f"{name}: shapes {shape_text(a)} and {shape_text(b)} not aligned: "
            f"{shape_of(a)[i]} (dim {i}) != {shape_of(b)[j]} (dim {j})"
        )


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    a, b = as_array(x1), as_array(x2)
    if not a.dims or not b.dims:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    m, n = len(a.dims), len(b.dims)
    _aligned(a, m - 1, b, max(n - 2, 0), "matmul")
    rows, columns = ["row"] * (m > 1), ["column"] * (n > 1)
    left = Factor(a, [*range(2 - m, 0), *rows, "inner"])
    right = Factor(b, [*range(2 - n, 0), "inner", *columns])
    product = _product(left, right, [*range(2 - max(m, n), 0), *rows, *columns], out, dtype)
    # Only stacking axes follow the operands' order in memory.
    return product if max(m, n) < 4 or out is not None else laid_out(product, np.matmul, (a, b), {})


def _over(a: Array, left: Sequence[int], b: Array, right: Sequence[int], out: Any = None) -> Any:
    """Sum over the paired axes. The others of `a`, then those of `b`, remain."""
    for i, j in zip(left, right, strict=True):
        _aligned(a, i, b, j, "dot")
    first = list(range(len(a.dims)))
    second = [left[right.index(k)] if k in right else -1 - k for k in range(len(b.dims))]
    output = [label for label in first + second if label not in left]
    return _product(Factor(a, first), Factor(b, second), output, out)


@method("dot")
@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if out is not None and destination(out).dtype != np.promote_types(a.dtype, b.dtype):
        raise ValueError("output array is not acceptable (must have the right datatype)")
    if not a.dims or not b.dims:
        return _over(a, [], b, [], out)
    return _over(a, [len(a.dims) - 1], b, [max(len(b.dims) - 2, 0)], out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_array(a), as_array(b)
    return _over(a, [len(a.dims) - 1], b, [len(b.dims) - 1]) if a.dims and b.dims else dot(a, b)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return dot(as_array(a).ravel().conj(), as_array(b).ravel())


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(as_array(a).ravel()[:, None], as_array(b).ravel(), out=out)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    if not isinstance(axes, (tuple, list)) and not np.ndim(axes):
        (count,) = known_ints(axes)
        axes = range(-count, 0), range(count)
    left, right = some_axes(axes[0], len(a.dims)), some_axes(axes[1], len(b.dims))
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return as_array(_over(a, left, b, right))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: Any = -1) -> Any:
    a, b = (as_array(moveaxis(as_array(x), axis, -1)) for x in (x1, x2))
    m, n = len(a.dims), len(b.dims)
    _aligned(a, m - 1, b, n - 1, "vecdot")
    left, right = Factor(a.conj(), range(-m, 0)), Factor(b, range(-n, 0))
    return _product(left, right, range(-max(m, n), -1), out)


if hasattr(np, "matvec"):

    @implements(np.matvec)
    def matvec(x1: Any, x2: Any, /, out: Any = None) -> Any:
        return deliver(matmul(x1, as_array(x2)[..., None])[..., 0], out)

    @implements(np.vecmat)
    def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Any:
        return deliver(matmul(as_array(x1).conj()[..., None, :], x2)[..., 0, :], out)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    chain = [as_static(array) for array in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    inner_ranks = {x.ndim for x in chain[1:-1]}
    if inner_ranks and (inner_ranks != {2} or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    while len(chain) > 2:
        sizes = [math.prod(a.shape[:-1] + b.shape[1:]) for a, b in itertools.pairwise(chain)]
        k = sizes.index(min(sizes))
        chain[k : k + 2] = [dot(chain[k], chain[k + 1])]
    return dot(chain[0], chain[1], out)


follow_source(np.cross, np.kron, np.linalg.cross, np.linalg.outer)
