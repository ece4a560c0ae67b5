"""Pytrees that hold tracers."""

from typing import Any

import numpy as np

from pyad.library.base.operands import as_static
from pyad.record.state.context import RecordingContext
from pyad.support.pytree import Path, map_with_paths
from pyad.tracing import Scalar, Tracer
from pyad.tracing.subclass_arrays import SubclassArray
from pyad.tracing.trace import unsupported


def exposed(context: RecordingContext, value: Any) -> Any:
    """`value`, once its containers hold what `f` sees in them, so that they can be walked."""
    return context.trace.callees.exposed(value)


def example_value(tracer: Any) -> Any:
    """A new ordinary value of a tracer's type and shape."""
    if isinstance(tracer, Scalar):
        return tracer.dtype.type(0) if tracer.pytype is int else tracer.pytype(0)
    return np.broadcast_to(tracer.dtype.type(0), as_static(tracer).shape)


def example_values(value: Any, found: dict[int, tuple[Any, Any]] | None = None) -> Any:
    """A copy of `value` with example values for its tracers. `found` gets those, by id."""

    def stand_in(path: Path, leaf: Any) -> Any:
        if type(leaf) is SubclassArray:
            raise unsupported(
                f"a {leaf.pytype.__name__} as an input or an output of a nested derivative",
                "Pass and return plain arrays, and view them inside the inner function.",
            )
        if not isinstance(leaf, Tracer):
            return leaf
        made = example_value(leaf)
        if found is not None:
            found[id(made)] = made, leaf
        return made

    return map_with_paths(value, stand_in)
