"""Forward mode: a tangent of the inputs gives the tangent of the outputs."""

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from pyad.call._fast import MISSING
from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import DERIVATIVE, Plan
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.operators.prep import Prep, several_directions
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params


def derive_pushforward(plan: Plan) -> Plan:
    plan.require_float_outputs()
    tangent = plan.function.tangent(plan.wrt_inputs, plan.output_results)
    return plan.with_tangents(tangent, plan.outputs)


class PushforwardPrep(Prep):
    """The value and pushforward of a function, from `prepare_pushforward`."""

    _nestable = ("value_and_pushforward", "pushforward")

    def value_and_pushforward(
        self,
        *args: object,
        tangent: Pytree = MISSING,
        tangents: Iterable[Pytree] | None = None,
        out: Pytree = None,
    ) -> tuple[Any, Any]:
        """Return the outputs, as `f` leaves them, and the Jacobian times `tangent`.

        `tangent` has the structure of `wrt`, with None for zero, and `out` that of the outputs.
        With several `tangents` the results come as a tuple, and `out` is a sequence.
        """
        if tangents is None and tangent is not MISSING:
            return self._engine.call(DERIVATIVE, args, tangent, out, None)
        listed, outs = several_directions("tangent", tangent, tangents, out)
        return self._engine.call_each(DERIVATIVE, args, listed, outs, None)

    def pushforward(
        self,
        *args: object,
        tangent: Pytree = MISSING,
        tangents: Iterable[Pytree] | None = None,
        out: Pytree = None,
    ) -> Any:
        """As `value_and_pushforward`, but return the outputs' tangent alone."""
        if tangents is None and tangent is not MISSING:
            return self._engine.call(DERIVATIVE, args, tangent, out, None)[1]
        return self.value_and_pushforward(*args, tangent=tangent, tangents=tangents, out=out)[1]


@documents_options
def prepare_pushforward(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> PushforwardPrep:
    """Prepare Jacobian-vector products. The keywords are those of `prepare_pullback`.

    Examples
    --------
    >>> x = np.array([1.0, 2.0])
    >>> prep = pyad.prepare_pushforward(lambda x: x * x[0], x, outputs="return")
    >>> prep.pushforward(x, tangent=np.array([1.0, 0.0]))
    array([2., 2.])
    """
    spec = PrepSpec.of(derive_pushforward, f, args, outputs, wrt, options)
    return PushforwardPrep._prepared(spec, args)
