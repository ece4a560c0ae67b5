"""Reverse mode: a seed on the outputs gives the cotangents of the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from pyad.call._fast import PullbackCalls
from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import DERIVATIVE, Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.operators.prep import Prep, several_directions
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params


def derive_pullback(plan: Plan) -> Plan:
    plan.require_float_outputs()
    return replace(reverse(plan), uses_buffers=True)


def reverse(plan: Plan) -> Plan:
    adjoint = plan.adjoint(plan.wrt_inputs, plan.output_results)
    return replace(adjoint, directions=plan.outputs, direction_name="seed")


class PullbackPrep(PullbackCalls, Prep):
    """The value and pullback of a function, from `prepare_pullback`.

    `value_and_pullback(*args, seed=...)` runs `f` and its reverse sweep, and returns
    `(value, cotangent)`; `pullback` returns the cotangent alone. The outputs are left as `f` would
    leave them, and `value` is those objects. Nothing else changes but `out`. If the call raises,
    nothing changes at all. Both take these keywords:

    seed
        The cotangent of the outputs, in their structure. None, in any place, means zero.
    seeds
        Several seeds, which share one forward sweep. The cotangents then come as a tuple, and
        `out` is a sequence.
    out
        Where to write the cotangent, in the structure of `wrt`. Wherever it is None, the
        cotangent goes to `cotangents` and a copy is returned.
    args_to_zero
        A bool for each argument. False adds that argument's cotangent to its buffer.
    """

    _nestable = ("value_and_pullback", "pullback")

    def _call_with_seeds(
        self,
        args: tuple[Any, ...],
        seed: Pytree,
        seeds: Any,
        out: Pytree,
        args_to_zero: Sequence[bool] | None,
    ) -> tuple[Any, Any]:
        listed, outs = several_directions("seed", seed, seeds, out)
        return self._engine.call_each(DERIVATIVE, args, listed, outs, args_to_zero)

    @property
    def cotangents(self) -> Any:
        """The preallocated buffers, in the structure of `wrt`. A number's is a 0-d array."""
        return self._engine.cotangents


@documents_options
def prepare_pullback(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> PullbackPrep:
    """Record, differentiate and compile `f` for arguments like `args`, which stay as they are.

    Parameters
    ----------
    f
        Ordinary NumPy code, which may write into its arguments.
    *args
        Example arguments. Later calls may have other values, but the same shapes and dtypes.
    outputs
        The arguments whose final contents are the result: a position, a name, "return" for the
        returned value, or a tuple of these. By default it is the first argument; but if that is the
        only one, and `f` doesn't write it, it is the returned value.
    wrt
        The inputs to differentiate with respect to: a position, a name, a path such as
        "model.viscosity", a tuple of these, or a `Params`. It is 1 by default, or 0 with
        `outputs="return"`.

    Examples
    --------
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> y, x = np.empty(3), np.array([1.0, 2.0, 3.0])
    >>> prep = pyad.prepare_pullback(square, y, x)
    >>> prep.value_and_pullback(y, x, seed=np.ones(3))
    (array([1., 4., 9.]), array([2., 4., 6.]))
    """
    return PullbackPrep._prepared(
        PrepSpec.of(derive_pullback, f, args, outputs, wrt, options), args
    )
