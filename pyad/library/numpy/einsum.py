"""`np.einsum`, as contractions of two operands at a time."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pyad.library.base.operands import (
    as_array,
    copied,
    deliver,
    destination,
    dtype_or,
    promoted,
    same_length,
    unwrapped,
)
from pyad.library.numpy.products import Factor, contract, label_lengths
from pyad.tracing.elements import DType
from pyad.tracing.registry import implements
from pyad.tracing.views import View, bound_of


def _labels(term: str, rank: int | None, broadcast_rank: int = 0) -> list[Hashable]:
    """Letters as they are, and the axes under an ellipsis counted back from its end."""
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"invalid subscript in einstein sum subscripts string {term!r}")
    count = broadcast_rank if rank is None else rank - len(before + after)
    if count < 0 or (count and not dots):
        raise ValueError(f"einstein sum subscripts {term!r} don't match the number of dimensions")
    return [*before, *range(-count, 0), *after]


def _subscripts(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The string and the operands, from either of einsum's two forms."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]
    letters = string.ascii_uppercase + string.ascii_lowercase

    def term(sublist: Any) -> str:
        return "".join("..." if k is ... else letters[k] for k in sublist)

    output = f"->{term(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(term, arguments[1::2])) + output, arguments[:-1:2]


def _parse(arguments: Sequence[Any]) -> tuple[list[Factor], list[Hashable]]:
    subscripts, operands = _subscripts(arguments)
    inputs, arrow, wanted = subscripts.partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError("the number of operands differs from that in the subscripts string")
    arrays = [as_array(x) for x in operands]
    factors = [Factor(x, _labels(t, len(x.dims))) for x, t in zip(arrays, terms, strict=True)]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    used = {label for factor in factors for label in factor.labels}
    output = _labels(wanted, None, sum(isinstance(label, int) for label in used))
    if len(set(output)) < len(output) or not used.issuperset(output):
        raise ValueError(f"einstein sum output {wanted!r} repeats a subscript or has a new one")
    return [_without_repeats(factor) for factor in factors], output


def _without_repeats(factor: Factor) -> Factor:
    """The diagonal, for a label that names several axes."""
    labels = list(dict.fromkeys(factor.labels))

    def change(view: View) -> View:
        joined: dict[Hashable, Any] = {}
        for label, axis in zip(factor.labels, view.axes, strict=True):
            if label in joined and same_length(joined[label].dim, axis.dim) is None:
                raise ValueError(
                    f"dimensions in operand for collapsing index {label!r} don't match"
                )
            joined[label] = joined[label].joined(axis, axis.dim) if label in joined else axis
        return view.with_axes(list(joined.values()))

    return Factor(factor.array.viewed(change), labels)


def _contract_cheapest_pair(
    factors: list[Factor], output: Sequence[Hashable], dtype: DType
) -> None:
    sizes = {label: bound_of(dim) for label, dim in label_lengths(factors).items()}

    def kept(i: int, j: int) -> list[Hashable]:
        needed = {*output}.union(*(f.labels for k, f in enumerate(factors) if k not in (i, j)))
        return [x for x in dict.fromkeys([*factors[i].labels, *factors[j].labels]) if x in needed]

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        involved = {*factors[pair[0]].labels, *factors[pair[1]].labels}
        return math.prod(sizes[x] for x in kept(*pair)), math.prod(sizes[x] for x in involved)

    i, j = min(itertools.combinations(range(len(factors)), 2), key=cost)
    labels = kept(i, j)
    factors[i] = Factor(contract([factors[i], factors[j]], labels, dtype), labels)
    del factors[j]


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    factors, output = _parse(operands)
    (array, labels), *others = factors
    if not others and len(labels) == len(output) and out is None:  # a view, whatever `dtype` says
        return unwrapped(array.transpose([labels.index(label) for label in output]))
    involved = [factor.array for factor in factors] + ([] if out is None else [destination(out)])
    dtype, order = dtype_or(dtype, promoted(*involved)), (order or "K").upper()
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got '{order}')")
    if not all(np.can_cast(factor.array.dtype, dtype, casting) for factor in factors):
        raise TypeError(f"einsum can't cast an operand to {dtype} under the rule {casting!r}")
    while len(factors) > 2:
        _contract_cheapest_pair(factors, output, dtype)
    total = contract(factors, output, dtype)
    if out is not None:
        return deliver(total, out, casting)
    return unwrapped(copied(total, order="F") if order == "F" else total)
