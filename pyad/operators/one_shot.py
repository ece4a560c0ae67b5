"""Derivatives with no prep. Each operator keeps its recent recordings, and starts interpreted."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, Unpack, cast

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
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.record.tracebacks import hide_internal_frames

_F = TypeVar("_F", bound=Callable[..., Any])


class _Nested(NamedTuple):
    """A function that the function being recorded has passed to a one-shot operator."""

    context: RecordingContext
    f: Any


def _engine(
    derive: Derive,
    f: Any,
    args: tuple[Any, ...],
    outputs: Selector | Default,
    wrt: Selector | Params | None,
    options: OptionKeywords,
) -> tuple[Any, tuple[Any, ...]]:
    """An engine, and the arguments for its call."""
    if isinstance(f, _Nested):
        spec = PrepSpec.of(derive, f.f, args, outputs, wrt, options)
        return NestedEngine(f.context, spec.one_shot()), (*args, f)
    engine = one_shot_engine(derive, f, args, outputs, wrt, options)
    return engine, engine.spec.completed(f, args)


def _operator(function: _F) -> _F:
    """A one-shot operator: it nests in a recording, and its errors have short tracebacks."""

    @functools.wraps(function)
    def operator(*args: object, **keywords: object) -> Any:
        try:
            return function(*args, **keywords)
        except Exception as error:
            hide_internal_frames(error)
            raise

    def nested(context: RecordingContext, f: Any, /, *args: object, **keywords: object) -> Any:
        return function(_Nested(context, f), *args, **keywords)

    OVERRIDES[operator] = nested
    return documents_options(cast(_F, operator))


def _takes_keywords_of(other: Callable[..., Any]) -> Callable[[_F], _F]:
    """Let `help` list the keywords that a function passes on to `other`."""

    def decorate(function: Any) -> Any:
        function.__signature__ = inspect.signature(other)
        return function

    return decorate


@_operator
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
    engine, args = _engine(derive_pullback, f, args, outputs, wrt, options)
    return PullbackPrep(engine).value_and_pullback(
        *args, seed=seed, seeds=seeds, out=out, args_to_zero=args_to_zero
    )


@_operator
@_takes_keywords_of(value_and_pullback)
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


@_operator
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
    engine, args = _engine(derive, f, args, RETURN, wrt, options)
    return GradientPrep(engine).value_and_gradient(*args, out=out)


@_operator
@_takes_keywords_of(value_and_gradient)
def gradient(f: Callable[..., Any], /, *args: object, **keywords: Any) -> Any:
    """As `value_and_gradient`, but return the gradient alone.

    Examples
    --------
    >>> pyad.gradient(lambda t: t**3, 2.0)
    12.0
    """
    return value_and_gradient(f, *args, **keywords)[1]


@_operator
def value_and_pushforward(
    f: Callable[..., Any],
    /,
    *args: object,
    tangent: Pytree = MISSING,
    tangents: Iterable[Pytree] | None = None,
    out: Pytree = None,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> tuple[Any, Any]:
    """`prepare_pushforward` and `PushforwardPrep.value_and_pushforward` in one call."""
    engine, args = _engine(derive_pushforward, f, args, outputs, wrt, options)
    prep = PushforwardPrep(engine)
    return prep.value_and_pushforward(*args, tangent=tangent, tangents=tangents, out=out)


@_operator
@_takes_keywords_of(value_and_pushforward)
def pushforward(f: Callable[..., Any], /, *args: object, **keywords: Any) -> Any:
    """As `value_and_pushforward`, but return the outputs' tangent alone."""
    return value_and_pushforward(f, *args, **keywords)[1]


@_operator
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
    engine, args = _engine(derive, f, args, outputs, wrt, options)
    return JacobianPrep(engine).jacobian(*args, out=out)


@_operator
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
    engine, args = _engine(derive_hvp, f, args, RETURN, wrt, options)
    return HVPPrep(engine).hvp(*args, tangent=tangent, out=out)


@_operator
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
    engine, args = _engine(derive, f, args, RETURN, wrt, options)
    return HessianPrep(engine).hessian(*args, out=out)
