"""Jacobians, dense and sparse."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyad import _core
from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.sparsity import Sparsity
from pyad.call.plan.trees import Leaf, Pytree, Tree, tuple_of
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


def sparse_plan(plan: Plan, rows: Tree, of: list[int], *, may_reverse: bool) -> Plan:
    """The Jacobian of the results `of`, which have the structure `rows`, by coloured tangents.

    Its `sparsity` offers the operators that may be faster.
    """
    require("scipy", "`sparse=True`")
    function, wrt, sparsity = plan.function, plan.wrt_inputs, Sparsity(plan, rows, of)
    tangent = function.fingerprinted(wrt, of).tangent(wrt, of)
    by_columns = for_matrix(replace(plan.with_tangents(tangent, rows), sparsity=sparsity))
    if may_reverse:
        sparsity.operators["seed"] = partial(_by_rows, sparsity)
    # `check_finite` would look at partials that are in no entry.
    if not plan.spec.options.check_finite and (found := function.entries(wrt, of)):
        partials, sparsity.places = found
        sparsity.operators[""] = partial(_by_partials, sparsity, partials)
    return by_columns


def _by_rows(sparsity: Sparsity, plan: Plan) -> Plan:
    function = plan.function.fingerprinted(plan.wrt_inputs, plan.output_results)
    plan = replace(plan, sparsity=sparsity, give_up=partial(sparsity.give_up, "seed"))
    return for_matrix(derive_pullback(replace(plan, function=function)))


def _by_partials(sparsity: Sparsity, function: _core.Function, plan: Plan) -> Plan:
    partials = function.results[sparsity.fingerprint_result + 1 :]
    leaves = [Leaf(np.empty(b.shape, b.dtype), (), "") for b in partials]
    plan = replace(plan, sparsity=sparsity, give_up=partial(sparsity.give_up, ""))
    return replace(plan, function=function, directions=tuple_of([]), derivatives=tuple_of(leaves))


def derive_sparse_jacobian(plan: Plan) -> Plan:
    plan.require_float_outputs()
    return sparse_plan(plan, plan.outputs, plan.output_results, may_reverse=True)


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
