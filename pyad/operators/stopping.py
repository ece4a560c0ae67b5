"""`stop_gradient`: cutting a derivative off."""

from typing import Any, TypeVar

from pyad import library
from pyad.operators.nested.traced_values import exposed
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.support.pytree import map_with_paths
from pyad.tracing import Array, Scalar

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
    return map_with_paths(
        exposed(context, a),
        lambda _, leaf: library.stop_gradient(leaf) if isinstance(leaf, Array | Scalar) else leaf,
    )


OVERRIDES[stop_gradient] = _trace_stop_gradient
