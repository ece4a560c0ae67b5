"""Second derivatives of a function that returns a real scalar: the adjoint of its tangent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

from pyad import _core
from pyad.call.arguments.selection import RETURN, Selector
from pyad.call.plan.plans import DERIVATIVE, Plan, finished
from pyad.call.plan.prep_spec import SECOND_ORDER, PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.operators.gradients import scalar_output
from pyad.operators.jacobians import for_matrix, sparse_plan
from pyad.operators.prep import Prep
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params


def derive_hvp(plan: Plan) -> Plan:
    scalar, one = scalar_output(plan)
    wrt, slope = plan.wrt_inputs, [len(plan.function.results)] * len(scalar)
    tangent = plan.with_tangents(plan.function.tangent(wrt, scalar), plan.outputs)
    return replace(tangent.adjoint(wrt, slope), unit_seed=one)


def derive_hessian(plan: Plan) -> Plan:
    return for_matrix(derive_hvp(plan))


def derive_sparse_hessian(plan: Plan) -> Plan:
    """The sparse Jacobian of the gradient, which is first made into a function of one entry."""
    scalar, one = scalar_output(plan)
    builder, function = _core.Builder("gradient"), plan.function
    inputs = plan.same_inputs(builder)
    if one is not None:
        inputs.append(_core.local("one", one.dtype.name))
        builder.assign((), _core.load(inputs[-1]), _core.constant(1.0, one.dtype.name))
    results = builder.inline(function.adjoint(plan.wrt_inputs, scalar), inputs)
    gradients = list(range(len(function.results), len(results)))
    plan = replace(plan, function=finished(builder, results))
    return sparse_plan(plan, plan.wrt, gradients, may_reverse=False)


SECOND_ORDER.update((derive_hvp, derive_hessian, derive_sparse_hessian))


class HVPPrep(Prep):
    """Hessian-vector products of a function, from `prepare_hvp`."""

    _nestable = ("hvp",)

    def hvp(self, *args: object, tangent: Pytree, out: Pytree = None) -> Any:
        """Return the Hessian times `tangent`. That and `out` have the structure of `wrt`."""
        return self._engine.call(DERIVATIVE, args, tangent, out, None)[1]


class HessianPrep(Prep):
    """The Hessian of a function, from `prepare_hessian`."""

    _nestable = ("hessian",)
    _builds_matrix = True

    def hessian(self, *args: object, out: Pytree = None) -> Any:
        """Return the Hessian over the flattened `wrt`, in `out` if that is given."""
        return self._engine.matrix(args, out)[1]


@documents_options
def prepare_hvp(
    f: Callable[..., Any],
    /,
    *args: object,
    wrt: Selector | Params = 0,
    **options: Unpack[OptionKeywords],
) -> HVPPrep:
    """Prepare Hessian-vector products of an `f` that returns a real scalar.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_hvp(lambda x: np.sum(x**3), x).hvp(x, tangent=np.array([1.0, 10.0]))
    array([  6., 120.])
    """
    return HVPPrep._prepared(PrepSpec.of(derive_hvp, f, args, RETURN, wrt, options), args)


@documents_options
def prepare_hessian(
    f: Callable[..., Any],
    /,
    *args: object,
    wrt: Selector | Params = 0,
    sparse: bool = False,
    **options: Unpack[OptionKeywords],
) -> HessianPrep:
    """Prepare the Hessian of an `f` that returns a real scalar, laid out as a Jacobian is.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_hessian(lambda x: x[0] ** 2 * x[1], x).hessian(x)
    array([[4., 2.],
           [2., 0.]])
    """
    derive = derive_sparse_hessian if sparse else derive_hessian
    return HessianPrep._prepared(PrepSpec.of(derive, f, args, RETURN, wrt, options), args)
