"""A `LinearOperator` as a library's function gets it.

The recorder follows SciPy's source of that class as it does the user's. So the user's subclasses,
sums and products of operators all work, and all that one holds is guarded.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from scipy.sparse.linalg import LinearOperator

from pyad.library.base.fallback import as_constants, concrete_tree
from pyad.library.base.operands import as_array
from pyad.support.ownership import LINEAR_OPERATORS
from pyad.tracing.registry import implements
from pyad.tracing.trace import running


def _at_least_nd(x: Any, /, *, ndim: int, xp: object = None) -> Any:
    x = as_array(x)
    return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x


# From SciPy 1.18, `aslinearoperator` passes its array through this, and keeps the view.
if _helpers := getattr(sys.modules[LINEAR_OPERATORS], "xpx", None):
    implements(_helpers.atleast_nd)(_at_least_nd)


class HookedOperator(LinearOperator):
    """A proxy whose products go through the hooks. SciPy's own code gets real values from it.

    `follow(f)` is what to call in place of `f`. `as_it_is()` gives the original if it may run with
    no hooks in any call of the program, and otherwise None.
    """

    def __init__(
        self,
        original: Any,
        follow: Callable[[Any], Callable[..., Any]],
        as_it_is: Callable[[], Any] = lambda: None,
    ) -> None:
        self._original, self._follow, self.as_it_is = original, follow, as_it_is
        dtype, shape = (follow(getattr)(original, name) for name in ("dtype", "shape"))
        super().__init__(dtype, concrete_tree(tuple(shape), "the shape of an operator"))

    def method(self, name: str) -> Callable[[Any], Any]:
        """One of the original's products, for tracers."""
        return self._follow(self._follow(getattr)(self._original, name))

    def _on_real_values(self, name: str, x: Any) -> Any:
        product = self.method(name)(as_constants(x) if running() else x)
        return concrete_tree(product, "a solver needs real values").copy()

    def _matvec(self, x: Any) -> Any:
        return self._on_real_values("matvec", x)

    def _rmatvec(self, x: Any) -> Any:
        return self._on_real_values("rmatvec", x)
