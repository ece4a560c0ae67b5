"""Gradients of a function that returns a real scalar: a pullback with a seed of one."""

import functools
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from pyad.call.arguments.selection import RETURN, Selector
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import DERIVATIVE, Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.errors import NotDifferentiableError
from pyad.operators.prep import Prep
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params


def scalar_output(plan: Plan, has_aux: bool = False) -> tuple[list[int], np.ndarray | None]:
    """The result that holds the returned scalar, and its seed; neither if that is an int."""
    value, name = plan.returned, plan.spec.parameters.function
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    if has_aux and not is_pair:
        raise NotDifferentiableError(
            f"With has_aux=True, `{name}` must return a pair (scalar, aux), not {describe(value)}."
        )
    scalar = value[0] if has_aux else value
    if isinstance(scalar, np.ndarray) and not scalar.ndim:
        scalar = scalar[()]
    if not isinstance(scalar, numbers.Real):
        way_out = "Sum it, or use a pullback or a Jacobian."
        if is_pair and not has_aux:
            way_out = "If the second item needs no derivative, pass has_aux=True."
        elif scalar is None:
            way_out = "For a function that writes its result into an argument, use a pullback."
        raise NotDifferentiableError(
            f"`{name}` must return a real scalar, not {describe(scalar)}.\n{way_out}"
        )
    if isinstance(scalar, numbers.Integral):
        return [], None
    return plan.output_results[:1], np.ones((), plan.outputs.leaves[0].layout.dtype)


def derive_gradient(plan: Plan, has_aux: bool = False) -> Plan:
    seeded, one = scalar_output(plan, has_aux)
    return replace(plan.adjoint(plan.wrt_inputs, seeded), unit_seed=one)


derive_gradient_with_aux = functools.partial(derive_gradient, has_aux=True)


class GradientPrep(Prep):
    """The value and gradient of a function, from `prepare_gradient`."""

    _nestable = ("value_and_gradient", "gradient")

    def value_and_gradient(self, *args: object, out: Pytree = None) -> tuple[Any, Any]:
        """Return what `f` returns, and the gradient. No argument or other state changes.

        With `out`, in the structure of `wrt`, the gradient is written there.
        """
        return self._engine.call(DERIVATIVE, args, None, out, None)

    def gradient(self, *args: object, out: Pytree = None) -> Any:
        """As `value_and_gradient`, but return the gradient alone."""
        return self._engine.call(DERIVATIVE, args, None, out, None)[1]


@documents_options
def prepare_gradient(
    f: Callable[..., Any],
    /,
    *args: object,
    wrt: Selector | Params = 0,
    has_aux: bool = False,
    **options: Unpack[OptionKeywords],
) -> GradientPrep:
    """Prepare the gradient of an `f` that returns a real scalar, and may mutate as it likes.

    With `has_aux`, `f` returns `(scalar, aux)`, and the value is that pair. `wrt` and the options
    are those of `prepare_pullback`.

    Examples
    --------
    >>> prep = pyad.prepare_gradient(lambda x: np.sum(x**3), np.ones(2))
    >>> prep.gradient(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    derive = derive_gradient_with_aux if has_aux else derive_gradient
    return GradientPrep._prepared(PrepSpec.of(derive, f, args, RETURN, wrt, options), args)
