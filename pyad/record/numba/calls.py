"""What to call for one of Numba's objects, where Python calls it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
from numba.core import config, sigutils, types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.errors import ForceLiteralArg
from numba.core.typing import Signature
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc
from numba.typed import List

from pyad.record.numba import classes, stencils, ufuncs
from pyad.record.numba.dispatch import parameters_of, selected
from pyad.record.numba.hooks import run
from pyad.record.numba.kernels import Kernels, Specialisation, kernels_of
from pyad.record.numba.values import boxed, cast, dtype_of, in_numpy
from pyad.record.python.calls import by_trace_rules, is_replaced
from pyad.support import plugins
from pyad.tracing import concrete
from pyad.tracing.subclass_arrays import as_plain

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_Function = Callable[..., Any]
_METHODS = {"accumulate": ufuncs.accumulate, "outer": ufuncs.outer, "reduce": ufuncs.reduce}


def resolve(context: RecordingContext, function: Any, is_dropped: bool) -> _Function | None:
    """What to call for `function`, if anything."""
    unknown = partial(by_trace_rules, context, function, is_dropped)
    plain, owner = context.hooks.call, getattr(function, "__self__", None)
    if function is numba.prange:
        return plain(range)
    if isinstance(function, types.Type):
        return partial(_number_or_signature, plain, function)
    if isinstance(owner, types.Type):
        return function
    if function in (numba.jit, numba.njit, numba.vectorize, numba.guvectorize):
        return partial(_decorate, context, function)
    if isinstance(function, CFunc):
        return plain(function._pyfunc)
    if isinstance(function, Dispatcher):
        if is_replaced(function.py_func) or function.targetoptions.get("forceobj"):
            return plain(function.py_func)
    kernels = kernels_of(context)
    runner = partial(partial, run, kernels)
    if isinstance(function, Dispatcher):
        return partial(_call, kernels, function)
    if isinstance(function, DUFunc | GUFunc):
        return partial(ufuncs.call, kernels, function, runner, False)
    if isinstance(owner, DUFunc) and function.__name__ in _METHODS:
        return partial(_METHODS[function.__name__], kernels, owner, runner)
    if isinstance(function, StencilFunc):
        return partial(stencils.call, kernels, function, runner)
    if classes.has_stand_in(context, function):
        return partial(_construct, kernels, function)
    if classes.is_jitclass(function):
        return unknown()
    if kernel := classes.kernel_of(function):
        return partial(
            classes.if_active, context, partial(_call, kernels, kernel, owner), unknown()
        )
    if function is List:
        return partial(classes.if_active, context, partial(_typed_list, kernels), unknown())
    return None


def _call(kernels: Kernels, dispatcher: Dispatcher, /, *args: object, **kwargs: object) -> Any:
    kernels.context.locate()
    args = tuple(map(as_plain, args))  # Numba ignores a subclass.
    kwargs = {name: as_plain(value) for name, value in kwargs.items()}
    given = parameters_of(dispatcher).bind(*args, **kwargs)

    def kind(name: str, default: object) -> types.Type:
        if name in given.arguments or default is given.signature.empty:
            return kernels.typeof(given.arguments.get(name, ()))
        return kernels.typeof(default) if dispatcher in kernels.defined else types.Omitted(default)

    kinds = tuple(kind(name, p.default) for name, p in given.signature.parameters.items())

    def specialise(kinds: tuple[types.Type, ...]) -> Specialisation:
        select = partial(selected, dispatcher, kernels.defined.get(dispatcher), kinds)
        try:
            return kernels.specialise(dispatcher, select)
        except ForceLiteralArg as error:
            given.apply_defaults()
            values = [*given.arguments.values()]
            literals = {
                k: types.literal(concrete(values[k], "the kernel takes it literally"))
                for k in error.requested_args
            }
            return specialise(tuple(literals.get(k, kind) for k, kind in enumerate(kinds)))

    return boxed(run(kernels, specialise(kinds), *args, **kwargs))


def _construct(kernels: Kernels, jitclass: Any, /, *args: object, **kwargs: object) -> Any:
    instance = classes.Instance(kernels.context, jitclass)
    _call(kernels, jitclass.class_type.jit_methods["__init__"], instance, *args, **kwargs)
    return instance


def _typed_list(kernels: Kernels, iterable: object) -> list[Any]:
    """A list that kernels take as a `numba.typed.List`, whose first item sets its type."""
    hooks = kernels.context.hooks
    items = list(hooks.iterate(iterable))
    kind = kernels.typeof(items[0])
    made: list[Any] = hooks.new([boxed(cast(item, kind)) for item in items])
    kernels.containers[id(made)] = made, types.ListType(kind)
    return made


def _number_or_signature(plain: Callable[..., Any], kind: types.Type, /, *args: object) -> Any:
    is_cast = len(args) == 1 and dtype_of(args[0]) is not None
    return plain(in_numpy(kind))(*args) if is_cast else kind(*args)


def _decorate(context: RecordingContext, decorator: Any, /, *args: Any, **options: Any) -> Any:
    """One of Numba's decorators, inside `f`. It makes an object that has compiled nothing."""
    if args and isinstance(args[0], FunctionType | Dispatcher):
        return _decorate(context, decorator, *args[1:], **options)(args[0])
    is_jit = decorator in (numba.jit, numba.njit)
    layouts = args[-1:] if decorator is numba.guvectorize else ()
    given = args[0] if len(args) > len(layouts) else options.pop("signature_or_function", None)
    listed = context.hooks.iterate(given) if isinstance(given, list) else [given] * bool(given)
    signatures = [Signature(*sigutils.normalize_signature(s)[::-1], None) for s in listed]
    options = {name: value for name, value in options.items() if name not in ("cache", "target")}

    def define(function: FunctionType) -> Any:
        if is_jit and config.DISABLE_JIT:
            return function
        made = decorator(*layouts, **options)(function)
        kernels_of(context).define(getattr(made, "_dispatcher", made), signatures)
        return made

    context.definitions.inner.add(define)
    return define


plugins.CALL_RESOLVERS["numba"] = resolve
