"""Derivatives with no prep. Each form keeps its recent recordings, and starts out interpreted."""

import threading
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from pyad.call.engine import Engine
from pyad.call.plans import Derive
from pyad.call.selection import RETURN, Selector
from pyad.call.task import Task
from pyad.operators.gradients import GradientPrep, derive_gradient, derive_gradient_with_aux
from pyad.operators.hessians import HessianPrep, HVPPrep, derive_hessian, derive_hvp
from pyad.operators.jacobians import JacobianPrep, derive_jacobian, refuse_sparse
from pyad.operators.pullbacks import MISSING, PullbackPrep, derive_pullback
from pyad.operators.pushforwards import PushforwardPrep, derive_pushforward
from pyad.params import Params

_MOST_ENGINES, _MOST_IDLE_BYTES = 32, 2**28

_engines: dict[Hashable, Engine] = {}
"""The most recently used last. Each keeps its function alive, and so the `id` in its key valid."""
_lock = threading.Lock()


def recent_engine(f: Any, key: Hashable, make_task: Callable[[], Task]) -> Engine:
    """The engine that served `f` and `key` before, or a new one."""
    identity = (id(f.__self__), id(f.__func__)) if isinstance(f, types.MethodType) else id(f)
    with _lock:
        engine = _engines.pop((identity, key), None)
        if engine is None:
            engine = Engine(make_task(), one_shot=True)
            while len(_engines) >= _MOST_ENGINES or _held_bytes() > _MOST_IDLE_BYTES:
                del _engines[next(iter(_engines))]
        _engines[identity, key] = engine
    return engine


def _held_bytes() -> int:
    return sum(engine.bytes for engine in _engines.values())


def _engine(
    derive: Derive, f: Any, args: Sequence[Any], outputs: Any, wrt: Any, options: dict[str, Any]
) -> Engine:
    options = options | {"strict": False}
    key = derive, len(args), wrt if isinstance(wrt, Params) else repr(wrt), repr((outputs, options))
    return recent_engine(f, key, lambda: Task.of(derive, f, args, outputs, wrt, options))


def value_and_pullback(
    f: Callable[..., Any],
    /,
    *args: Any,
    seed: Any = MISSING,
    seeds: Iterable[Any] | None = None,
    out: Any = None,
    args_to_zero: Sequence[bool] | None = None,
    outputs: Selector = 0,
    wrt: Selector | Params | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """`prepare_pullback` and `PullbackPrep.value_and_pullback` in one call."""
    if args_to_zero is not None and out is None and not all(args_to_zero):
        raise TypeError("With no prep, `args_to_zero` needs an `out` to add to.")
    prep = PullbackPrep(_engine(derive_pullback, f, args, outputs, wrt, options))
    return prep.value_and_pullback(
        *args, seed=seed, seeds=seeds, out=out, args_to_zero=args_to_zero
    )


def pullback(f: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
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
    *args: Any,
    out: Any = None,
    wrt: Selector | Params = 0,
    has_aux: bool = False,
    **options: Any,
) -> tuple[Any, Any]:
    """`prepare_gradient` and `GradientPrep.value_and_gradient` in one call."""
    derive = derive_gradient_with_aux if has_aux else derive_gradient
    prep = GradientPrep(_engine(derive, f, args, RETURN, wrt, options))
    return prep.value_and_gradient(*args, out=out)


def gradient(f: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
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
    *args: Any,
    tangent: Any,
    out: Any = None,
    outputs: Selector = 0,
    wrt: Selector | Params | None = None,
    **options: Any,
) -> Any:
    """`prepare_pushforward` and `PushforwardPrep.pushforward` in one call."""
    prep = PushforwardPrep(_engine(derive_pushforward, f, args, outputs, wrt, options))
    return prep.pushforward(*args, tangent=tangent, out=out)


def jacobian(
    f: Callable[..., Any],
    /,
    *args: Any,
    out: Any = None,
    outputs: Selector = 0,
    wrt: Selector | Params | None = None,
    sparse: bool = False,
    **options: Any,
) -> Any:
    """`prepare_jacobian` and `JacobianPrep.jacobian` in one call."""
    refuse_sparse(sparse)
    prep = JacobianPrep(_engine(derive_jacobian, f, args, outputs, wrt, options))
    return prep.jacobian(*args, out=out)


def hvp(
    f: Callable[..., Any],
    /,
    *args: Any,
    tangent: Any,
    out: Any = None,
    wrt: Selector | Params = 0,
    **options: Any,
) -> Any:
    """`prepare_hvp` and `HVPPrep.hvp` in one call."""
    prep = HVPPrep(_engine(derive_hvp, f, args, RETURN, wrt, options))
    return prep.hvp(*args, tangent=tangent, out=out)


def hessian(
    f: Callable[..., Any],
    /,
    *args: Any,
    out: Any = None,
    wrt: Selector | Params = 0,
    sparse: bool = False,
    **options: Any,
) -> Any:
    """`prepare_hessian` and `HessianPrep.hessian` in one call."""
    refuse_sparse(sparse)
    prep = HessianPrep(_engine(derive_hessian, f, args, RETURN, wrt, options))
    return prep.hessian(*args, out=out)
