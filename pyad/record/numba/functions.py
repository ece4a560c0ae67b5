"""What a call means inside a kernel."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.typing import Signature
from numba.np.numpy_support import from_dtype
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc
from numba.typed import Dict, List

from pyad.library.base.elementwise import scalar_result
from pyad.library.base.terms import rule_for
from pyad.record.numba import classes, draws, stencils, ufuncs
from pyad.record.numba.inference import CONTEXT, Call
from pyad.record.numba.values import ARRAYS, boxed, cast, dtype_for, dtype_of, is_number, strong
from pyad.record.python.calls import is_replaced
from pyad.record.python.operators import ARITHMETIC, BINARY
from pyad.support.ownership import is_users_code
from pyad.tracing import Scalar, implementation_of
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.elements import FLOAT
from pyad.tracing.scalars import DTYPES, PYTHON_DTYPES

if TYPE_CHECKING:
    from pyad.record.numba.hooks import KernelHooks
    from pyad.record.numba.kernels import Specialisation

_Plain = Callable[[Any], Callable[..., Any]]
"""Gives what a callable means outside a kernel."""


def _gamma(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if type(x) is Scalar:
            return scalar_result(rule_for(name, "f")(x.expr), x.pytype, x.depth)
        try:
            return getattr(math, name)(x)
        except (OverflowError, ValueError):
            return math.nan if name == "gamma" and x < 0 else math.inf

    return function


_ANALYTIC = {name: name for name in "sqrt exp log log10 sin cos tan sinh cosh tanh".split()}
_ANALYTIC |= {f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh".split()}
_OF_NUMBERS: dict[Any, Callable[..., Any]] = {
    **{getattr(m, a): getattr(np, b) for m in (math, cmath) for a, b in _ANALYTIC.items()},
    math.exp2: np.exp2, math.expm1: np.expm1, math.log2: np.log2, math.log1p: np.log1p,
    math.fabs: np.fabs, math.fmod: np.fmod, math.hypot: np.hypot, math.atan2: np.arctan2,
    math.floor: np.floor, math.ceil: np.ceil, math.trunc: np.trunc, math.ldexp: np.ldexp,
    math.pow: lambda x, y: x ** strong(y, x.dtype),
    math.gamma: _gamma("gamma"), math.lgamma: _gamma("lgamma"),
    int: lambda x: x, float: lambda x: x, abs: abs,
    round: lambda x, *digits: np.round(x, *digits),
}  # fmt: skip
"""Functions that raise nothing in a kernel. Numba's signature gives the casts around them."""

_OPERATORS = {getattr(operator, f"__{name}__"): name for name in BINARY} | {pow: "pow"}
_IN_PLACE = {getattr(operator, f"__i{name}__"): name for name in ARITHMETIC}
_CONTAINERS = {List: list, Dict: dict}


def resolve(hooks: KernelHooks, function: Any, plain: _Plain) -> Callable[..., Any]:
    """What to call for `function`."""
    context = hooks.context
    if type(function) is _Method:
        return partial(function, plain)
    if is_replaced(function) or is_replaced(getattr(function, "py_func", None)):
        return plain(function)
    if isinstance(function, Dispatcher):
        return partial(_kernel, hooks, function)
    if isinstance(function, DUFunc | GUFunc):
        return partial(ufuncs.call, hooks.kernels, function, hooks.specialised, True)
    if isinstance(function, StencilFunc):
        return partial(stencils.call, hooks.kernels, function, hooks.specialised)
    if classes.has_stand_in(hooks.context, function):
        return partial(_construct, hooks, function)
    if kernel := classes.kernel_of(function):
        followed = partial(_kernel, hooks, kernel, function.__self__)
        is_real = type(function.__self__) is not classes.Instance
        return (
            partial(classes.if_active, context, followed, plain(function)) if is_real else followed
        )
    if isinstance(function, CFunc):
        return partial(_compiled, hooks, function, plain)
    if isinstance(function, _Intrinsic):
        cause = f"pyad can't follow `{function._name}`, an intrinsic, which emits LLVM's own IR."
        raise context.refusal(cause, "Use pyad.substitute, or give its caller a @pyad.rule.")
    if type(function) is FunctionType and function in context.definitions.inner:
        if function not in hooks.typing.calls:
            return plain(function)
    if found := draws.resolve(context, function):
        return partial(_typed, hooks, function, found)
    return partial(_call, hooks, function, plain)


def method(hooks: KernelHooks, value: object, name: str) -> _Method | None:
    """What stands for `value.name`, if the kernel calls that."""
    if isinstance(value, type) and value in _CONTAINERS:  # as in `Dict.empty(key, value)`
        return _Method(lambda *_, **__: hooks.new(_CONTAINERS[value]()))
    is_data = dtype_of(value) is not None or isinstance(value, tuple | list | dict)
    if not is_data or name not in hooks.typing.calls or name in getattr(value, "_fields", ()):
        return None

    def call(plain: _Plain, /, *args: object, **kwargs: object) -> Any:
        found = hooks.typing.call(name, (value, *args), kwargs)
        if found and (overload := _overload(hooks, found)):
            return hooks.specialised(overload)(value, *args, **kwargs)
        if name in ("append", "insert", "setdefault"):
            args = (*args[:-1], cast(args[-1], hooks.item_type(value)))
        result = _library(plain(hooks.context.hooks.attribute(strong(value), name)), args, kwargs)
        return cast(result, found and found.signature.return_type)

    return _Method(call)


def overloaded(hooks: KernelHooks, operation: Any, *operands: Any) -> Callable[..., Any] | None:
    """What follows the user's overload of an operator, if Numba runs one for these operands."""
    call = hooks.typing.call(operation, operands, {})
    found = call and _overload(hooks, call)
    return hooks.specialised(found) if found else None


def differ_from_python(hooks: KernelHooks) -> bool:
    """Whether any of a kernel's calls is a draw, or runs an overload in place of the function."""
    return any(
        draws.is_draw(key)
        or ((found := _overload(hooks, call)) and found.dispatcher.py_func != key)
        for key, calls in hooks.typing.calls.items()
        for call in calls
    )


class _Method:
    """A bound method, whose call is given what a callable means outside a kernel."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __call__(self, plain: _Plain, /, *args: object, **kwargs: object) -> Any:
        return self._call(plain, *args, **kwargs)


def _kernel(hooks: KernelHooks, dispatcher: Dispatcher, /, *args: object, **kwargs: object) -> Any:
    if call := hooks.typing.call(dispatcher, args, kwargs):
        kinds, keywords = call.args, call.keywords
    else:
        kinds = tuple(map(hooks.kernels.typeof, args))
        keywords = {name: hooks.kernels.typeof(value) for name, value in kwargs.items()}
    folded = dispatcher._compiler.fold_argument_types(kinds, keywords)[1]
    return hooks.specialised(hooks.kernels.called(dispatcher, tuple(folded)))(*args, **kwargs)


def _construct(hooks: KernelHooks, jitclass: Any, /, *args: object, **kwargs: object) -> Any:
    instance = classes.Instance(hooks.context, jitclass)
    _kernel(hooks, jitclass.class_type.jit_methods["__init__"], instance, *args, **kwargs)
    return instance


def _compiled(hooks: KernelHooks, function: CFunc, plain: _Plain, /, *args: object) -> Any:
    if any(map(is_ever_active, args)):
        cause = f"Differentiated data reaches `{function.__name__}`, which is a C callback."
        raise hooks.context.refusal(cause, "Make it a function under @numba.njit.")
    return cast(plain(function.ctypes)(*map(boxed, args)), function._sig.return_type)


def _call(hooks: KernelHooks, function: Any, plain: _Plain, /, *args: Any, **kwargs: object) -> Any:
    hooks.context.locate()
    call = hooks.typing.call(function, args, kwargs)
    if call and (overload := _overload(hooks, call)):
        return hooks.specialised(overload)(*args, **kwargs)
    if type(function) is FunctionType and is_users_code(function.__code__, function.__globals__):
        cause = f"pyad can't tell which overload of `{function.__name__}` Numba runs here."
        raise hooks.context.refusal(cause, "Make it a function under @numba.njit.")
    if function is numba.prange:
        steps = plain(range)(*args)
        hooks.parallel_range = steps if hooks.specialisation.options.get("parallel") else None
        return steps
    if function in (numba.literal_unroll, numba.literally):
        return args[0]
    if function in (numba.objmode, numba.parallel_chunksize):
        return function
    if function in _CONTAINERS:
        return plain(_CONTAINERS[function])(*args)
    if function is print:
        return plain(print)(*map(boxed, args))
    if function in _OPERATORS:
        return hooks.binary(_OPERATORS[function], *args)
    if function in _IN_PLACE:
        return hooks.augmented(_IN_PLACE[function], *args)
    if function is divmod:
        return hooks.binary("floordiv", *args), hooks.binary("mod", *args)
    if function in (min, max) and len(args) == 1 and isinstance(args[0], tuple):
        args = args[0] * (2 if len(args[0]) == 1 else 1)
    if args and all(map(is_number, args)) and not kwargs:
        if (found := _of_numbers(function, call, plain, args)) is not None:
            return found
    if _is_elementwise(function) and all(dtype_of(x) is not None for x in args):
        operands, out = args[: function.nin], kwargs.get("out", args[function.nin :] or None)
        if out is None:
            return hooks.elementwise(function, *operands)
        return hooks.elementwise_into(out[0] if type(out) is tuple else out, function, *operands)
    if call and call.signature.return_type == types.float64:  # as `sum` of a float32 array does
        args = tuple(strong(x, FLOAT) if dtype_of(x) == np.float32 else x for x in args)
    return cast(_library(plain(function), args, kwargs), call and call.signature.return_type)


def _typed(
    hooks: KernelHooks, key: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    call = hooks.typing.call(key, args, kwargs)
    return cast(function(*args, **kwargs), call and call.signature.return_type)


def _library(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """A call of NumPy's, in which a Python number must not adapt to the array beside it."""
    if any(isinstance(x, ARRAYS) for x in args):
        args = [strong(x) if type(x) is not bool else x for x in args]
    return function(*args, **kwargs)


def _of_numbers(function: Any, call: Call | None, plain: _Plain, args: tuple[Any, ...]) -> Any:
    """A builtin, a function of `math` or a number type. None for any other function."""
    kinds = tuple(from_dtype(dtype_of(x)) for x in args)
    if function in DTYPES and function not in PYTHON_DTYPES:
        return cast(args[0], from_dtype(DTYPES[function]))
    if function in (min, max):
        kind = CONTEXT.unify_types(*kinds)
        return cast(plain(function)(*(cast(x, kind) for x in args)), kind)
    if function not in _OF_NUMBERS:
        return None
    signature = call.signature if call else CONTEXT.resolve_function_type(function, kinds, {})
    given = [strong(x, dtype_for(kind)) for x, kind in zip(args, signature.args, strict=False)]
    result = signature.return_type
    if function is not abs and isinstance(result, types.Float | types.Complex):
        given[0] = cast(given[0], result)
    with np.errstate(all="ignore"):
        if function in (math.log, cmath.log) and len(given) == 2:
            return cast(np.log(given[0]) / np.log(cast(given[1], result)), result)
        return cast(_OF_NUMBERS[function](*given), result)


def _is_elementwise(function: Any) -> bool:
    is_plain = isinstance(function, np.ufunc) and function.nout == 1 and not function.signature
    return is_plain and getattr(np, function.__name__, None) is function


def _overload(hooks: KernelHooks, call: Call) -> Specialisation | None:
    """The user's implementation that Numba has compiled for `call`, if it has."""
    callee, args = call.callee, call.signature.args
    if isinstance(callee, types.BoundFunction):
        if not hasattr(callee.template, "_overload_func"):
            return None
        args = (callee.this, *args)
        callee = CONTEXT.resolve_value_type(callee.template._overload_func)
    candidates = [
        (key[-1] == hooks.typing.flags, dispatcher)
        for template in getattr(callee, "templates", ())
        for key, (dispatcher, _) in getattr(template, "_impl_cache", {}).items()
        if dispatcher is not None and args in dispatcher.overloads
        if is_users_code(dispatcher.py_func.__code__, dispatcher.py_func.__globals__)
    ]
    if not candidates:
        return None
    dispatcher = max(candidates, key=operator.itemgetter(0))[1]
    found = hooks.kernels.specialise(dispatcher, partial(Signature, None, args, None))
    # An overload that calls into C is how a kernel gets at a function of SciPy's.
    is_binding = any(isinstance(key, types.ExternalFunctionPointer) for key in found.typing.calls)
    return None if is_binding and implementation_of(callee.typing_key) else found
