"""What to call for one of Numba's objects, where Python calls it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
from numba.core import config, sigutils, types
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from pyad.record.calls import OVERRIDES
from pyad.record.numba import ufuncs
from pyad.record.numba.hooks import run
from pyad.record.numba.kernels import Kernels, kernels_of, parameters_of, selected
from pyad.record.numba.values import boxed, dtype_of, in_numpy

if TYPE_CHECKING:
    from pyad.record.follower import Follower

_METHODS = {"accumulate": ufuncs.accumulate, "outer": ufuncs.outer, "reduce": ufuncs.reduce}


def resolve(follower: Follower, function: Any, *, is_dropped: bool) -> Callable[..., Any] | None:
    """What to call for `function`, or None if it is unknown code like any other."""
    plain = follower.hooks.perform if is_dropped else follower.hooks.call
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if function is numba.prange:
        return plain(range)  # type: ignore[no-any-return]
    if isinstance(function, types.Type):
        return partial(_number_or_signature, plain, function)
    if isinstance(owner, types.Type):
        return function  # type: ignore[no-any-return]
    if function in (numba.jit, numba.njit, numba.vectorize, numba.guvectorize):
        return partial(_decorate, follower, function)
    if isinstance(function, Dispatcher | DUFunc | GUFunc):
        dispatcher = getattr(function, "_dispatcher", function)
        if dispatcher.py_func in OVERRIDES and dispatcher is function:
            return plain(dispatcher.py_func)  # type: ignore[no-any-return]
        if dispatcher is function and dispatcher.targetoptions.get("forceobj"):
            return plain(dispatcher.py_func)  # type: ignore[no-any-return]
        kernels = kernels_of(follower)
        if dispatcher is function:
            return partial(_call, kernels, dispatcher)
        return partial(ufuncs.call, kernels, function, partial(partial, run, kernels), False)
    if isinstance(owner, DUFunc) and name in _METHODS:
        kernels = kernels_of(follower)
        return partial(_METHODS[name], kernels, owner, partial(partial, run, kernels))
    return None


def _call(kernels: Kernels, dispatcher: Dispatcher, /, *args: Any, **kwargs: Any) -> Any:
    kernels.follower.locate()
    given = parameters_of(dispatcher).bind(*args, **kwargs)

    def kind(name: str, default: Any) -> types.Type:
        if name in given.arguments or default is given.signature.empty:
            return kernels.typeof(given.arguments.get(name, ()))
        return kernels.typeof(default) if dispatcher in kernels.defined else types.Omitted(default)

    kinds = tuple(kind(name, p.default) for name, p in given.signature.parameters.items())
    select = partial(selected, dispatcher, kernels.defined.get(dispatcher), kinds)
    return boxed(run(kernels, kernels.specialise(dispatcher, select), *args, **kwargs))


def _number_or_signature(plain: Callable[..., Any], kind: types.Type, /, *args: Any) -> Any:
    is_cast = len(args) == 1 and dtype_of(args[0]) is not None
    return plain(in_numpy(kind))(*args) if is_cast else kind(*args)


def _decorate(follower: Follower, decorator: Any, /, *args: Any, **options: Any) -> Any:
    """One of Numba's decorators, inside `f`. It makes an object that has compiled nothing."""
    if args and isinstance(args[0], FunctionType):
        return _decorate(follower, decorator, *args[1:], **options)(args[0])
    is_jit = decorator in (numba.jit, numba.njit)
    layouts = args[-1:] if decorator is numba.guvectorize else ()
    given = args[0] if len(args) > len(layouts) else options.pop("signature_or_function", None)
    listed = follower.hooks.iterate(given) if isinstance(given, list) else [given] * bool(given)
    signatures = [Signature(*sigutils.normalize_signature(s)[::-1], None) for s in listed]
    options = {name: value for name, value in options.items() if name not in ("cache", "target")}

    def define(function: FunctionType) -> Any:
        if is_jit and config.DISABLE_JIT:
            return function
        made = decorator(*layouts, **options)(function)
        dispatcher = follower.changes.born(getattr(made, "_dispatcher", made))
        kernels_of(follower).defined[dispatcher] = signatures
        return made

    follower.inner.add(define)
    return define
