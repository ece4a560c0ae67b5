"""A `LinearOperator` as a library's function gets it.

The recorder follows SciPy's source of that class as it does the user's. So the user's subclasses,
sums and products of operators all work, and all that one holds is guarded.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scipy.sparse.linalg import LinearOperator

from pyad.library.base.fallback import as_constants, concrete_tree
from pyad.tracing.trace import running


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
