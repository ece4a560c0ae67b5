"""Calls whose inputs include the `Data` of operators, where the core takes only flat lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyad.library.base.custom_calls import with_rules
from pyad.library.numpy.creation import zeros_like
from pyad.library.scipy.iterative.operators import Data
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array


def added(first: Data, second: Data) -> Data:
    """The sum of two cotangents of one operator's data."""
    return tuple(None if a is None else a + b for a, b in zip(first, second, strict=True))


def structured(function: Callable[..., Any], inputs: Sequence[Any]) -> Callable[..., Any]:
    """`function`, taking the leaves of such `inputs` in their place. Further arguments follow."""
    skeleton = map_leaves(tuple(inputs), lambda _: None)

    def call(*values: Any) -> Any:
        rest = iter(values)
        return function(*map_leaves(skeleton, lambda _: next(rest)), *rest)

    return call


def with_structured_rules(
    name: str,
    body: Callable[..., Any],
    inputs: Sequence[Any],
    pushforward: Callable[..., Any],
    pullback: Callable[..., Any] | None = None,
) -> list[Array]:
    """`with_rules`, where an input may be `Data`. Derivatives have the structure of the inputs.

    The rules are `pushforward(inputs, outputs, tangents)` and, if just one output is of floats,
    `pullback(inputs, outputs, cotangent)`. That may give None for zeros.
    """
    is_float = map_leaves(tuple(inputs), lambda x: x.dtype.kind in "fc")
    count, floats = len(leaves(is_float)), sum(leaves(is_float))
    regrouped = structured(lambda *parts: parts, inputs)

    def forward(*values: Array) -> Any:
        changes = iter(values[-floats:])
        tangents = map_leaves(is_float, lambda has: next(changes) if has else None)
        return pushforward(regrouped(*values[:count]), values[count:-floats], tangents)

    def backward(*values: Any) -> Any:
        assert pullback is not None
        shares = pullback(regrouped(*values[:count]), values[count:-1], values[-1])
        triples = zip(leaves(is_float), values[:count], leaves(shares), strict=True)
        return [zeros_like(x) if share is None else share for has, x, share in triples if has]

    given = leaves(tuple(inputs))
    return with_rules(name, structured(body, inputs), given, forward, pullback and backward)
