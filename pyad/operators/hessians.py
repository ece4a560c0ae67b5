"""Second derivatives of a function that returns a real scalar: the adjoint of its tangent."""

from collections.abc import Callable
from typing import Any

from pyad import _core
from pyad.call.plans import DERIVATIVE, Derivation
from pyad.call.selection import RETURN, Selector
from pyad.call.task import Task
from pyad.call.variant import Variant
from pyad.operators.gradients import scalar_output
from pyad.operators.jacobians import for_matrix, refuse_sparse, value_and_matrix
from pyad.operators.prep import Prep
from pyad.params import Params


def derive_hvp(variant: Variant, function: _core.Function, outputs: list[int]) -> Derivation:
    scalar, one = scalar_output(variant, outputs)
    wrt, slope = variant.recording.wrt, [len(function.results)] * len(scalar)
    second = function.tangent(wrt, scalar).adjoint(wrt, slope)
    return Derivation(second, variant.wrt, "tangent", variant.wrt, has_reverse=True, unit_seed=one)


def derive_hessian(variant: Variant, function: _core.Function, outputs: list[int]) -> Derivation:
    return for_matrix(derive_hvp(variant, function, outputs))


class HVPPrep(Prep):
    """Hessian-vector products of a function, from `prepare_hvp`."""

    def hvp(self, *args: Any, tangent: Any, out: Any = None) -> Any:
        """Return the Hessian times `tangent`. That and `out` have the structure of `wrt`."""
        return self._engine.call(DERIVATIVE, args, tangent, out, None)[1]


class HessianPrep(Prep):
    """The Hessian of a function, from `prepare_hessian`."""

    def hessian(self, *args: Any, out: Any = None) -> Any:
        """Return the Hessian over the flattened `wrt`, in `out` if that is given."""
        return self._engine.exclusively(lambda engine: value_and_matrix(engine, args, out))[1]


def prepare_hvp(
    f: Callable[..., Any], /, *args: Any, wrt: Selector | Params = 0, **options: Any
) -> HVPPrep:
    """Prepare Hessian-vector products of an `f` that returns a real scalar.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_hvp(lambda x: np.sum(x**3), x).hvp(x, tangent=np.array([1.0, 10.0]))
    array([  6., 120.])
    """
    return HVPPrep._prepared(Task.of(derive_hvp, f, args, RETURN, wrt, options), args)


def prepare_hessian(
    f: Callable[..., Any],
    /,
    *args: Any,
    wrt: Selector | Params = 0,
    sparse: bool = False,
    **options: Any,
) -> HessianPrep:
    """Prepare the Hessian of an `f` that returns a real scalar, ordered as for a Jacobian.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> pyad.prepare_hessian(lambda x: x[0] ** 2 * x[1], x).hessian(x)
    array([[4., 2.],
           [2., 0.]])
    """
    refuse_sparse(sparse)
    return HessianPrep._prepared(Task.of(derive_hessian, f, args, RETURN, wrt, options), args)
