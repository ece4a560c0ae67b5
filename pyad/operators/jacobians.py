"""Jacobians, dense and sparse."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from pyad import _core
from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.sparsity import Sparsity
from pyad.call.plan.trees import Pytree, Tree, tuple_of
from pyad.errors import UnsupportedError
from pyad.operators.prep import Prep
from pyad.operators.pullbacks import derive_pullback
from pyad.operators.pushforwards import derive_pushforward
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.support.extras import require

_USUAL_COLOURS = 8
"""A sparse matrix is planned before its pattern is known."""


def for_matrix(plan: Plan) -> Plan:
    """The same plan, over flat tuples of real arrays."""
    assert plan.directions is not None and plan.derivatives is not None
    directions, derivatives = tuple_of(plan.directions.leaves), tuple_of(plan.derivatives.leaves)
    if any(leaf.layout.dtype.kind == "c" for leaf in directions.leaves + derivatives.leaves):
        raise UnsupportedError(
            "Jacobians and Hessians take real inputs and outputs.\n"
            "Pass the real and imaginary parts separately, or use a pullback or a pushforward."
        )
    count = directions.size if plan.sparsity is None else min(directions.size, _USUAL_COLOURS)
    plan = replace(plan, directions=directions, derivatives=derivatives, uses_buffers=False)
    return replace(plan, matrix_directions=count)


def derive_jacobian(plan: Plan) -> Plan:
    cheaper, dearer = derive_pullback, derive_pushforward
    if plan.wrt.size < plan.outputs.size:
        cheaper, dearer = dearer, cheaper
    try:
        return for_matrix(cheaper(plan))
    except _core.NoDerivativeError:  # a rule may serve one mode alone
        return for_matrix(dearer(plan))


def by_colours(plan: Plan, rows: Tree, of: list[int]) -> Plan:
    """The Jacobian of the results `of`, which have the structure `rows`, by coloured tangents."""
    require("scipy", "`sparse=True`")
    sparsity = Sparsity(plan.function, plan.wrt_inputs, of)
    tangent = plan.function.fingerprinted(plan.wrt_inputs, of).tangent(plan.wrt_inputs, of)
    return for_matrix(replace(plan.with_tangents(tangent, rows), sparsity=sparsity))


def _by_coloured_rows(sparsity: Sparsity, plan: Plan) -> Plan:
    function = plan.function.fingerprinted(plan.wrt_inputs, plan.output_results)
    plan = replace(plan, function=function, sparsity=sparsity, give_up=sparsity.give_up_rows)
    return for_matrix(derive_pullback(plan))


def derive_sparse_jacobian(plan: Plan) -> Plan:
    plan.require_float_outputs()
    by_columns = by_colours(plan, plan.outputs, plan.output_results)
    sparsity = by_columns.sparsity
    assert sparsity is not None
    sparsity.by_rows = partial(_by_coloured_rows, sparsity)
    return by_columns


class JacobianPrep(Prep):
    """The value and Jacobian of a function, from `prepare_jacobian`."""

    _nestable = ("value_and_jacobian", "jacobian")
    _builds_matrix = True

    def value_and_jacobian(self, *args: object, out: Pytree = None) -> tuple[Any, Any]:
        """Return the outputs, as `f` leaves them, and the Jacobian, in `out` if that is given."""
        return self._engine.matrix(args, out)

    def jacobian(self, *args: object, out: Pytree = None) -> Any:
        """As `value_and_jacobian`, but return the Jacobian alone."""
        return self.value_and_jacobian(*args, out=out)[1]


@documents_options
def prepare_jacobian(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    sparse: bool = False,
    **options: Unpack[OptionKeywords],
) -> JacobianPrep:
    """Prepare the Jacobian, by whichever of forward and reverse mode needs fewer sweeps.

    It has a row for each element of the outputs and a column for each element of `wrt`. Arrays
    are flattened in C order, and joined in the order of their structure. The other keywords are
    those of `prepare_pullback`.

    With `sparse=True` it is a `scipy.sparse.csr_array`. Its pattern holds for all values that take
    the same path and indices, and is found again when they don't.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_jacobian(lambda x: x * x[0], x, outputs="return").jacobian(x)
    array([[2., 0.],
           [2., 1.]])
    """
    derive = derive_sparse_jacobian if sparse else derive_jacobian
    return JacobianPrep._prepared(PrepSpec.of(derive, f, args, outputs, wrt, options), args)
