"""`stop_gradient`: cutting a derivative off."""

from typing import Any, TypeVar

import numpy as np

from pyad import library
from pyad.library.base.object_arrays import filled_with, is_object_array
from pyad.operators.nested.traced_values import exposed
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.support.pytree import map_with_paths
from pyad.tracing import Array, Scalar, Tracer
from pyad.tracing.subclass_arrays import SubclassArray

_T = TypeVar("_T")


def stop_gradient(a: _T) -> _T:
    """Return the value of `a`, with no derivative.

    Outside pyad this returns `a` itself, so code that uses it still runs as plain NumPy. Inside, it
    returns a copy, which later writes to `a` don't change.

    Examples
    --------
    >>> pyad.gradient(lambda x: np.sum(x * pyad.stop_gradient(x)), np.array([1.0, 2.0]))
    array([1., 2.])
    """
    return a


def _trace_stop_gradient(context: RecordingContext, a: Any) -> Any:
    def stopped(_: object, leaf: Any) -> Any:
        if type(leaf) is SubclassArray and leaf.pytype is not type(np.ma.masked):
            made = SubclassArray(stopped(_, leaf.plain), leaf.pytype)
            for name, member in context.subclasses.attributes_of(leaf).items():
                vars(made)[name] = stopped(name, member) if isinstance(member, Tracer) else member
            return context.undo_log.born(made)
        if is_object_array(leaf):
            return filled_with(leaf.shape, *map_with_paths([*leaf.flat], stopped))
        return library.stop_gradient(leaf) if isinstance(leaf, Array | Scalar) else leaf

    return map_with_paths(exposed(context, a), stopped)


OVERRIDES[stop_gradient] = _trace_stop_gradient
