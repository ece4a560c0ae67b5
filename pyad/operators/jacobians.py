"""Dense Jacobians: a row for each unit seed, or a column for each unit tangent."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad import _core
from pyad.call import complaints
from pyad.call._fast import Runner
from pyad.call.engine import Engine, Failure
from pyad.call.plans import DERIVATIVE, Derivation
from pyad.call.selection import Selector
from pyad.call.task import Task
from pyad.call.trees import Leaf, Tree, flat
from pyad.call.variant import Variant
from pyad.errors import UnsupportedError
from pyad.operators.prep import Prep
from pyad.operators.pullbacks import derive_pullback
from pyad.operators.pushforwards import derive_pushforward
from pyad.params import Params


def for_matrix(derivation: Derivation) -> Derivation:
    """The same derivation, over flat tuples of real arrays."""
    assert derivation.directions is not None and derivation.derivatives is not None
    directions, derivatives = flat(derivation.directions), flat(derivation.derivatives)
    if any(leaf.layout.dtype.kind == "c" for leaf in directions.leaves + derivatives.leaves):
        raise UnsupportedError(
            "Jacobians and Hessians take real inputs and outputs.\n"
            "Pass the real and imaginary parts separately, or use a pullback or a pushforward."
        )
    return derivation._replace(directions=directions, derivatives=derivatives, uses_buffers=False)


def derive_jacobian(variant: Variant, function: _core.Function, outputs: list[int]) -> Derivation:
    cheaper, dearer = derive_pullback, derive_pushforward
    if _size(variant.wrt) < _size(variant.outputs):
        cheaper, dearer = dearer, cheaper
    try:
        return for_matrix(cheaper(variant, function, outputs))
    except _core.NoDerivativeError:  # a rule may serve one mode alone
        return for_matrix(dearer(variant, function, outputs))


def value_and_matrix(engine: Engine, args: tuple[Any, ...], out: Any) -> tuple[Any, np.ndarray]:
    """Run a `for_matrix` derivation in every unit direction. The engine must be locked."""
    matrix = np.empty(0)

    def attempt(runner: Runner) -> Failure | None:
        nonlocal matrix
        directions, derivatives = runner.plan.directions, runner.plan.derivatives
        assert directions is not None and derivatives is not None
        dtypes = [leaf.layout.dtype for leaf in directions.leaves + derivatives.leaves]
        shape, dtype = (_size(directions), _size(derivatives)), np.result_type(np.float32, *dtypes)
        by_rows = runner.plan.direction_name == "seed"
        matrix = np.empty(shape if by_rows else shape[::-1], dtype)
        return _fill(matrix if by_rows else matrix.T, runner, directions, derivatives, by_rows)

    runner = engine.search(DERIVATIVE, args, attempt)
    try:
        if out is None:
            return runner.commit(args), matrix
        _check_out(out, matrix, runner)
        out[...] = matrix
        return runner.commit(args), out
    finally:
        runner.release()


def _fill(
    rows: np.ndarray, runner: Runner, directions: Tree, derivatives: Tree, shares_forward: bool
) -> Failure | None:
    if not len(rows):
        return runner.attempt((None,), (None,), None)
    units = tuple(leaf.zeros() for leaf in directions.leaves)
    parts = tuple(leaf.zeros() for leaf in derivatives.leaves)
    pieces = [part.reshape(-1) for part in parts]
    places = ((unit.reshape(-1), k) for unit in units for k in range(unit.size))
    forward = True
    for row, (unit, k) in zip(rows, places, strict=True):
        unit[k] = 1
        if (failure := runner.attempt((units,), (parts,), None, forward)) is not None:
            return failure
        runner.deliver(0, parts)
        if pieces:
            np.concatenate(pieces, out=row)
        unit[k], forward = 0, not shares_forward
    return None


def _check_out(out: Any, matrix: np.ndarray, runner: Runner) -> None:
    Leaf(matrix, (), "").check_leaf(out, "out")
    if not out.flags.writeable:
        raise complaints.unwritable("out", out)
    if (row := runner.binding.row_overlapping(out)) >= 0:
        raise complaints.overlap("out", runner.plan.variant.label(row))


def _size(tree: Tree) -> int:
    return sum(leaf.size for leaf in tree.leaves)


def refuse_sparse(sparse: bool) -> None:
    if sparse:
        raise UnsupportedError(
            "`sparse=True` is not available.\nUse the dense matrix, or products with it: a "
            "pushforward, a pullback or an hvp."
        )


class JacobianPrep(Prep):
    """The value and Jacobian of a function, from `prepare_jacobian`."""

    def value_and_jacobian(self, *args: Any, out: Any = None) -> tuple[Any, Any]:
        """Return the outputs, as `f` leaves them, and the Jacobian, in `out` if that is given."""
        return self._engine.exclusively(lambda engine: value_and_matrix(engine, args, out))

    def jacobian(self, *args: Any, out: Any = None) -> Any:
        """As `value_and_jacobian`, but return the Jacobian alone."""
        return self.value_and_jacobian(*args, out=out)[1]


def prepare_jacobian(
    f: Callable[..., Any],
    /,
    *args: Any,
    outputs: Selector = 0,
    wrt: Selector | Params | None = None,
    sparse: bool = False,
    **options: Any,
) -> JacobianPrep:
    """Prepare the Jacobian, by whichever of forward and reverse mode needs fewer sweeps.

    It has a row for each element of the outputs and a column for each element of `wrt`. Arrays
    are flattened in C order, and joined in the order of their structure. The other keywords are
    those of `prepare_pullback`.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_jacobian(lambda x: x * x[0], x, outputs="return").jacobian(x)
    array([[2., 0.],
           [2., 1.]])
    """
    refuse_sparse(sparse)
    return JacobianPrep._prepared(Task.of(derive_jacobian, f, args, outputs, wrt, options), args)
