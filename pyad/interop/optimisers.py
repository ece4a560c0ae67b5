"""What SciPy's optimisers and Krylov solvers take: functions and operators on flat vectors."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pyad.call.arguments.selection import RETURN, Default, Selector
from pyad.call.plan.plans import DERIVATIVE
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.call.run.engine import Engine
from pyad.call.run.engine_cache import one_shot_engine
from pyad.call.run.saved_forward import SavedForward, after_forward_sweep
from pyad.errors import UnsupportedError
from pyad.interop.sweeps import PULLBACK, PUSHFORWARD, Sweep
from pyad.interop.vectors import flattened, split
from pyad.interop.wrt_values import WrtValues
from pyad.operators.gradients import derive_gradient
from pyad.operators.hessians import derive_hvp
from pyad.operators.prep import Prepared
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.support.extras import require


class Objective(Prepared):
    """A function of one flat vector, from `objective`.

    Attributes
    ----------
    x0
        The values that `wrt` had, as a float64 vector.
    """

    def __init__(self, engine: Engine, args: tuple[Any, ...], x0: np.ndarray) -> None:
        super().__init__(engine)
        self._args, self.x0 = args, x0

    def fun(self, v: ArrayLike) -> tuple[float, np.ndarray]:
        """Return the value at `v` and the gradient, as `minimize(..., jac=True)` expects."""
        value, gradient = self._call(self._engine, v, None)
        return float(value), flattened(self._inputs.tree.leaves_of(gradient, "gradient"))

    def hessp(self, v: ArrayLike, p: ArrayLike) -> np.ndarray:
        """Return the Hessian at `v` times `p`. The first call prepares that."""
        tree = self._inputs.tree
        tangent = tree.holding(split(p, tree, "p"))
        _, product = self._call(self._second_order, v, tangent)
        return flattened(tree.leaves_of(product, "product"))

    def unravel(self, v: ArrayLike) -> Any:
        """Return a copy of the parts that `wrt` names, with their values taken from `v`."""
        return self._inputs.structured([a.copy() for a in split(v, self._inputs.tree, "v")])

    def __copy__(self) -> Self:
        return type(self)(self._engine.copy(), self._args, self.x0.copy())

    @functools.cached_property
    def _inputs(self) -> WrtValues:
        return WrtValues(self._engine.spec, self._args)

    @functools.cached_property
    def _second_order(self) -> Engine:
        return Engine(replace(self._engine.spec, derive=derive_hvp))

    def _call(self, engine: Engine, v: ArrayLike, tangent: Pytree) -> tuple[Any, Any]:
        values = split(v, self._inputs.tree, "v")
        return self._inputs.call(
            lambda at: engine.call(DERIVATIVE, at, tangent, None, None), values
        )


@documents_options
def objective(
    f: Callable[..., Any],
    /,
    *args: object,
    wrt: Selector | Params = 0,
    **options: Unpack[OptionKeywords],
) -> Objective:
    """Prepare an `f` that returns a real scalar for `scipy.optimize`. `args` never change.

    The unknowns are the elements of `wrt`, flattened in C order and joined. A complex element
    counts as two. The other arguments are those given here, with the contents that they have at
    each call. The options are those of `prepare_pullback`.

    Examples
    --------
    >>> from scipy.optimize import minimize
    >>> problem = pyad.objective(lambda x, a: np.sum((x - a) ** 2), np.zeros((1, 2)), 3.0)
    >>> found = minimize(problem.fun, problem.x0, jac=True, hessp=problem.hessp, method="trust-ncg")
    >>> problem.unravel(found.x).round(6)
    array([[3., 3.]])
    """
    spec, args = PrepSpec.of(derive_gradient, f, args, RETURN, wrt, options).explicit(args)
    engine = Engine(spec)
    inputs = WrtValues(engine.spec, args)
    inputs.call(functools.partial(engine.prepare, DERIVATIVE), inputs.given)
    return Objective(engine, args, flattened(inputs.given))


@documents_options
def linear_operator(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> Any:
    """Return the Jacobian at `args` as a `scipy.sparse.linalg.LinearOperator`.

    It has the layout of `prepare_jacobian`'s matrix. `f` runs once, here. The arguments stay as
    they are, and what happens to them later has no effect. Like `pyad.jacobian`, this reuses its
    recordings, so it may be called at every step of a solver.

    Examples
    --------
    >>> jacobian = pyad.linear_operator(lambda x: x * x[0], np.array([1.0, 2.0]), outputs="return")
    >>> jacobian @ np.array([1.0, 0.0]), jacobian.T @ np.array([0.0, 1.0])
    (array([2., 2.]), array([2., 1.]))
    """
    linalg = require("scipy.sparse.linalg", "pyad.linear_operator")
    engine = one_shot_engine(PULLBACK, f, args, outputs, wrt, options)
    saved = after_forward_sweep(
        engine, Sweep(), engine.spec.completed(f, args), lambda runner, _: SavedForward.of(runner)
    )
    columns, rows = saved.forward_inputs.variant.wrt, saved.forward_inputs.variant.outputs
    dtype = np.result_type(np.float32, *(x.layout.dtype for x in columns.leaves + rows.leaves))
    if dtype.kind == "c":
        raise UnsupportedError(
            "A linear operator takes real inputs and outputs.\n"
            "Pass the real and imaginary parts separately, or use a pullback or a pushforward."
        )

    def jacobian_product(sweep: Sweep, vectors: np.ndarray) -> np.ndarray:
        """Of the Jacobian or its transpose with one vector, or with each column of a matrix."""
        vectors = np.asarray(vectors.toarray() if hasattr(vectors, "toarray") else vectors)
        if np.iscomplexobj(vectors):  # as an eigensolver gives
            real, imaginary = (jacobian_product(sweep, v) for v in (vectors.real, vectors.imag))
            return real + 1j * imaginary
        given, found = (rows, columns) if sweep.is_reverse else (columns, rows)
        directions = tuple(tuple(split(v, given, "the vector")) for v in np.atleast_2d(vectors.T))
        result = np.empty((found.size, len(directions)), dtype, "F")
        derivatives = saved.sweep(engine, sweep, directions, (None,) * len(directions))
        for column, leaves in zip(result.T, derivatives, strict=True):
            column[...] = flattened(leaves, dtype)
        return result

    forward, reverse = (functools.partial(jacobian_product, s) for s in (PUSHFORWARD, PULLBACK))
    shape = rows.size, columns.size
    return linalg.LinearOperator(shape, forward, reverse, forward, dtype, reverse)
