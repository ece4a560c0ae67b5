"""Derivatives with no prep. Each operator keeps its recent recordings, and starts interpreted."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Unpack

from pyad.call._fast import MISSING
from pyad.call.arguments.selection import RETURN, Default, Selector
from pyad.call.plan.plans import Derive
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.call.run.engine_cache import one_shot_engine
from pyad.operators.gradients import GradientPrep, derive_gradient, derive_gradient_with_aux
from pyad.operators.hessians import (
    HessianPrep,
    HVPPrep,
    derive_hessian,
    derive_hvp,
    derive_sparse_hessian,
)
from pyad.operators.jacobians import JacobianPrep, derive_jacobian, derive_sparse_jacobian
from pyad.operators.nested.nesting import NestedEngine
from pyad.operators.pullbacks import PullbackPrep, derive_pullback
from pyad.operators.pushforwards import PushforwardPrep, derive_pushforward
from pyad.options import OptionKeywords
from pyad.params import Params
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext


class _Nested(NamedTuple):
    """A function that the function being recorded has passed to a one-shot operator."""

    context: RecordingContext
    f: Any


def _engine(
    derive: Derive,
    f: Any,
    args: Sequence[Any],
    outputs: Selector | Default,
    wrt: Selector | Params | None,
    options: OptionKeywords,
) -> Any:
    """An engine whose calls take `f` as a last argument."""
    if isinstance(f, _Nested):
        spec = PrepSpec.of(derive, f.f, args, outputs, wrt, options)
        return NestedEngine(f.context, spec.one_shot())
    return one_shot_engine(derive, f, args, outputs, wrt, options)


def value_and_pullback(
    f: Callable[..., Any],
    /,
    *args: object,
    seed: Pytree = MISSING,
    seeds: Iterable[Pytree] | None = None,
    out: Pytree = None,
    args_to_zero: Sequence[bool] | None = None,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> tuple[Any, Any]:
    """`prepare_pullback` and `PullbackPrep.value_and_pullback` in one call."""
    if args_to_zero is not None and out is None and not all(args_to_zero):
        raise TypeError("With no prep, `args_to_zero` needs an `out` to add to.")
    prep = PullbackPrep(_engine(derive_pullback, f, args, outputs, wrt, options))
    return prep.value_and_pullback(
        *args, f, seed=seed, seeds=seeds, out=out, args_to_zero=args_to_zero
    )


def pullback(f: Callable[..., Any], /, *args: object, **keywords: Any) -> Any:
    """As `value_and_pullback`, but return the cotangent alone.

    Examples
    --------
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> pyad.pullback(square, np.empty(2), np.array([1.0, 2.0]), seed=np.ones(2))
    array([2., 4.])
    """
    return value_and_pullback(f, *args, **keywords)[1]


def value_and_gradient(
    f: Callable[..., Any],
    /,
    *args: object,
    out: Pytree = None,
    wrt: Selector | Params = 0,
    has_aux: bool = False,
    **options: Unpack[OptionKeywords],
) -> tuple[Any, Any]:
    """`prepare_gradient` and `GradientPrep.value_and_gradient` in one call."""
    derive = derive_gradient_with_aux if has_aux else derive_gradient
    prep = GradientPrep(_engine(derive, f, args, RETURN, wrt, options))
    return prep.value_and_gradient(*args, f, out=out)


def gradient(f: Callable[..., Any], /, *args: object, **keywords: Any) -> Any:
    """As `value_and_gradient`, but return the gradient alone.

    Examples
    --------
    >>> pyad.gradient(lambda t: t**3, 2.0)
    12.0
    """
    return value_and_gradient(f, *args, **keywords)[1]


def pushforward(
    f: Callable[..., Any],
    /,
    *args: object,
    tangent: Pytree,
    out: Pytree = None,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> Any:
    """`prepare_pushforward` and `PushforwardPrep.pushforward` in one call."""
    prep = PushforwardPrep(_engine(derive_pushforward, f, args, outputs, wrt, options))
    return prep.pushforward(*args, f, tangent=tangent, out=out)


def jacobian(
    f: Callable[..., Any],
    /,
    *args: object,
    out: Pytree = None,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    sparse: bool = False,
    **options: Unpack[OptionKeywords],
) -> Any:
    """`prepare_jacobian` and `JacobianPrep.jacobian` in one call."""
    derive = derive_sparse_jacobian if sparse else derive_jacobian
    prep = JacobianPrep(_engine(derive, f, args, outputs, wrt, options))
    return prep.jacobian(*args, f, out=out)


def hvp(
    f: Callable[..., Any],
    /,
    *args: object,
    tangent: Pytree,
    out: Pytree = None,
    wrt: Selector | Params = 0,
    **options: Unpack[OptionKeywords],
) -> Any:
    """`prepare_hvp` and `HVPPrep.hvp` in one call."""
    prep = HVPPrep(_engine(derive_hvp, f, args, RETURN, wrt, options))
    return prep.hvp(*args, f, tangent=tangent, out=out)


def hessian(
    f: Callable[..., Any],
    /,
    *args: object,
    out: Pytree = None,
    wrt: Selector | Params = 0,
    sparse: bool = False,
    **options: Unpack[OptionKeywords],
) -> Any:
    """`prepare_hessian` and `HessianPrep.hessian` in one call."""
    derive = derive_sparse_hessian if sparse else derive_hessian
    prep = HessianPrep(_engine(derive, f, args, RETURN, wrt, options))
    return prep.hessian(*args, f, out=out)


def _trace_operator(
    operator: Callable[..., Any], context: RecordingContext, f: Any, /, *args: object, **kw: object
) -> Any:
    return operator(_Nested(context, f), *args, **kw)


_FIRST_ORDER = value_and_pullback, pullback, value_and_gradient, gradient, pushforward, jacobian
for _operator in (*_FIRST_ORDER, hvp, hessian):
    OVERRIDES[_operator] = functools.partial(_trace_operator, _operator)
