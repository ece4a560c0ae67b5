"""SciPy's `overwrite_*` flags.

Whether a result really lands in the argument depends on the routine, the dtype, the layout and
SciPy's version, so SciPy is tried on small arrays of the same kind. Where it leaves only scraps of
its work in an argument, ours keeps its values.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from pyad.library.base.operands import as_array, as_static
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import concrete
from pyad.tracing.registry import Implementation

_LARGEST_SPECIMEN = 4


def honouring_overwrites(function: Any, implementation: Implementation) -> Implementation:
    """`implementation`, leaving its result in an argument wherever `function` would."""
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if f"overwrite_{name}" in signature.parameters]

    def call(*args: Any, **kwargs: Any) -> Any:
        results = implementation(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        targets = [
            n for n in names if given.get(f"overwrite_{n}") and _may_hold(given.get(n), results)
        ]
        if not targets:
            return results
        # A target has the shape of a result, so the lengths of a transform say nothing new.
        trial = {n: _example_value(x, n, given) for n, x in given.items() if n not in ("n", "s")}
        outcomes = iter(leaves(function(**trial)))

        def placed(value: Any) -> Any:
            outcome = next(outcomes)
            for name in targets:
                if _may_hold(given[name], value) and np.array_equal(outcome, trial[name]):
                    given[name][...] = value
                    return given[name][...] if np.shares_memory(outcome, trial[name]) else value
            return value

        return map_leaves(results, placed)

    return call if names else implementation


def _may_hold(argument: Any, results: Any) -> bool:
    if not isinstance(argument, Array) or not argument.flags.writeable or not argument.size:
        return False
    kinds = [(x.dtype, x.dims) for x in leaves(results) if isinstance(x, Array)]
    return (argument.dtype, argument.dims) in kinds


def _example_value(value: Any, name: str, given: dict[str, Any]) -> Any:
    """A small array, laid out like `value`, on which the routine succeeds."""
    if isinstance(value, tuple):
        return tuple(_example_value(member, name, given) for member in value)
    if isinstance(value, list) and name in ("a", "ab", "b"):
        value = as_array(value)
    if not isinstance(value, Array):
        return concrete(value)
    x = as_static(value)
    shape = [
        n if (name, k) == ("ab", 0) else min(n, _LARGEST_SPECIMEN) for k, n in enumerate(x.shape)
    ]
    if x.dtype.kind in "iu" and x.ndim == 1:
        return np.arange(shape[0], dtype=x.dtype)  # as pivots, these swap nothing
    values = np.random.default_rng(0).uniform(0.1, 0.2, shape)
    if name == "ab":
        values[0 if given.get("lower") else -1] += 2 * len(values)
    elif x.ndim >= 2:
        values += 2 * np.eye(shape[-2], shape[-1])
    values = values.astype(x.dtype, order="F" if x.flags.f_contiguous else "C")
    is_dense = x.flags.f_contiguous or x.flags.c_contiguous
    return values if is_dense else np.repeat(values, 2, axis=-1)[..., ::2]
