"""Ufuncs and operators on subclasses: `__array_ufunc__`, `__array_wrap__`, and who goes first."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.operands import as_array
from pyad.library.python.operators import ARITHMETIC, COMPARISONS, UNARY
from pyad.record.python import attributes, operators
from pyad.record.subclasses import instances
from pyad.recording.sources import ABSENT
from pyad.tracing import Array, Scalar
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import SubclassArray, as_plain, class_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_NO_VALUE = vars(np)["_NoValue"]
_BINARY = ARITHMETIC | {"matmul": np.matmul, "divmod": np.divmod}
_OPTIONS = {
    "reduce": (1, ("axis", "dtype", "out", "keepdims", "initial", "where")),
    "accumulate": (1, ("axis", "dtype", "out")),
    "reduceat": (2, ("axis", "dtype", "out")),
}
"""For a ufunc's method, the number of its inputs, and the names of the parameters after them."""


def call(context: RecordingContext, ufunc: np.ufunc, how: str, args: Any, kwargs: Any) -> Any:
    """`getattr(ufunc, how)(*args, **kwargs)`."""
    inputs, options = _normalised(ufunc, how, args, kwargs)
    claimants = in_order_of_claim(context, _involved(inputs, options), "__array_ufunc__")
    if not claimants:
        return _wrapped_call(context, ufunc, how, inputs, options)
    options = {name: value for name, value in options.items() if value is not ...}
    hooks = [instances.override(context, array, "__array_ufunc__") for array in claimants]
    for hook in hooks if all(hooks) else ():
        if hook and (result := hook(ufunc, how, *inputs, **options)) is not NotImplemented:
            return result
    raise TypeError(f"no operand's __array_ufunc__ implements {ufunc!r}.{how}")


def inherited(
    context: RecordingContext, _: object, ufunc: np.ufunc, how: str, /, *inputs: Any, **options: Any
) -> Any:
    """`ndarray.__array_ufunc__`."""
    if in_order_of_claim(context, _involved(inputs, options), "__array_ufunc__"):
        return NotImplemented
    function = ufunc if how == "__call__" else getattr(ufunc, how)
    return context.hooks.call(function)(*inputs, **options)


def in_order_of_claim(
    context: RecordingContext, values: Iterable[object], name: str
) -> list[SubclassArray]:
    """The first instance of each class that overrides `name`, subclasses before their bases."""
    found: list[SubclassArray] = []
    for value in values:
        if type(value) is SubclassArray and all(value.pytype is not x.pytype for x in found):
            if instances.overrides(context, value.pytype, name):
                bases = (k for k, x in enumerate(found) if issubclass(value.pytype, x.pytype))
                found.insert(next(bases, len(found)), value)
    return found


def _involved(inputs: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    outputs = options.get("out")
    return [*inputs, *(outputs if type(outputs) is tuple else [outputs]), options.get("where")]


def _normalised(ufunc: np.ufunc, how: str, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """The inputs and the options, as `__array_ufunc__` gets them."""
    options = dict(kwargs)
    if how in _OPTIONS:
        count, names = _OPTIONS[how]
        args, options = args[:count], dict(zip(names, args[count:], strict=False)) | options
        if options.get("initial", ABSENT) is _NO_VALUE:
            del options["initial"]
    elif how == "__call__" and len(args) > ufunc.nin:
        outputs = args[ufunc.nin :]
        args, options["out"] = args[: ufunc.nin], (*outputs, *[None] * (ufunc.nout - len(outputs)))
    outputs = options.pop("out", None)
    outputs = outputs if type(outputs) is tuple or outputs is ... else (outputs,)
    if outputs is ... or any(output is not None for output in outputs):
        options["out"] = outputs
    return tuple(args), options


def _wrapped_call(
    context: RecordingContext, ufunc: np.ufunc, how: str, inputs: Any, options: dict[str, Any]
) -> Any:
    if how == "outer":
        how, inputs = "__call__", _crossed(context, *inputs)
    plain = {name: as_plain(value) for name, value in options.items() if name != "subok"}
    given = options["out"] if type(options.get("out")) is tuple else ()
    if given:
        plain["out"] = tuple(map(as_plain, given))
    function = ufunc if how == "__call__" else getattr(ufunc, how)
    results = context.hooks.call(function)(*map(as_plain, inputs), **plain)
    if how == "at":
        return None
    is_reduction = how in _OPTIONS
    wrapper = wrapper_among(context, inputs[:1] if is_reduction else inputs)

    def finished(k: int, result: Any) -> Any:
        origin = None if is_reduction else (ufunc, (*inputs, *given), k)
        if given and given[k] is not None:
            hook = None if is_reduction else instances.override(context, given[k], "__array_wrap__")
            return _call_wrap(context, hook, given[k], origin, False) if hook else given[k]
        if wrapper is None or not options.get("subok", True):
            return result
        return wrapped(context, wrapper, result, origin, not isinstance(result, Array))

    if type(results) is tuple:
        return tuple([finished(k, result) for k, result in enumerate(results)])
    return finished(0, results)


def _crossed(context: RecordingContext, a: Any, b: Any) -> tuple[Any, Any]:
    """The inputs of the call that `outer` makes."""
    if any(issubclass(class_of(x), np.matrix) for x in (a, b)):
        cause = "pyad can't follow a ufunc's `outer` of a matrix, which NumPy has deprecated."
        raise context.refusal(cause, "Pass it a plain array, such as np.asarray gives.")
    column = as_array(as_plain(a))[(..., *[None] * np.ndim(as_plain(b)))]
    return instances.derived(context, column, a) if type(a) is SubclassArray else column, b


def wrapper_among(context: RecordingContext, inputs: Iterable[Any]) -> SubclassArray | None:
    """The input whose `__array_wrap__` gets the result, unless a plain array comes before it."""
    best, highest = None, None
    for value in inputs:
        if type(value) is SubclassArray:
            priority = attributes.get(context, value, "__array_priority__")
            if highest is None or priority > highest or (priority == 0 and best is None):
                best, highest = value, priority
        elif isinstance(value, Array) and (highest is None or highest < 0):
            best, highest = None, 0
    return best


def wrapped(
    context: RecordingContext, wrapper: SubclassArray, result: Any, origin: object, scalar: bool
) -> Any:
    """`wrapper.__array_wrap__(result, origin, scalar)`."""
    if hook := instances.override(context, wrapper, "__array_wrap__"):
        return _call_wrap(context, hook, as_array(result), origin, scalar)
    return instances.wrap(context, wrapper, result)


def _call_wrap(context: RecordingContext, hook: Callable[..., Any], *args: Any) -> Any:
    """NumPy still takes a hook that has only the first one or two parameters."""
    for count in 3, 2:
        try:
            with context.hooks.trying():
                return hook(*args[:count])
        except TypeError:
            continue
    return hook(args[0])


# `ndarray`'s operators


def _forward(name: str, context: RecordingContext, a: Any, b: Any, /) -> Any:
    if _defers_to(context, a, b):
        return NotImplemented
    ufunc, inputs = _ufunc_of(name, a, b)
    return call(context, ufunc, "__call__", inputs, {})


def _reflected(name: str, context: RecordingContext, b: Any, a: Any, /) -> Any:
    return NotImplemented if _is_sparse(a) else call(context, _BINARY[name], "__call__", (a, b), {})


def _in_place(name: str, context: RecordingContext, a: Any, b: Any, /) -> Any:
    ufunc, inputs = _ufunc_of(name, a, b)
    return call(context, ufunc, "__call__", inputs, {"out": (a,)})


def _unary(ufunc: np.ufunc, context: RecordingContext, a: Any, /) -> Any:
    return call(context, ufunc, "__call__", (a,), {})


OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": partial(_forward, name) for name in _BINARY | COMPARISONS},
    **{f"__r{name}__": partial(_reflected, name) for name in _BINARY},
    **{f"__i{name}__": partial(_in_place, name) for name in operators.ARITHMETIC},
    **{f"__{name}__": partial(_unary, ufunc) for name, ufunc in UNARY.items()},
}
"""By name. Each takes the context, and then the method's arguments."""


class _Witness(np.ndarray):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc, len(inputs)


def _ufunc_of(name: str, a: Any, b: Any) -> tuple[np.ufunc, tuple[Any, ...]]:
    """What an operator calls. For some exponents, that depends on NumPy's version."""
    base = as_plain(a)
    if name == "pow" and isinstance(base, Array) and type(b) in (int, float):
        ufunc, count = operator.pow(np.ones(1, base.dtype).view(_Witness), b)
        return ufunc, (a, b)[:count]
    return (_BINARY.get(name) or COMPARISONS[name]), (a, b)


def _defers_to(context: RecordingContext, a: Any, b: Any) -> bool:
    if _is_sparse(b):
        return True
    if not context.is_users_class(kind := class_of(b)):
        return False
    if (hook := attributes.lookup(context, kind, "__array_ufunc__")) is not ABSENT:
        return hook is None
    priority = context.hooks.call(getattr)(b, "__array_priority__", -np.inf)
    return bool(priority > attributes.get(context, a, "__array_priority__"))


def _is_sparse(value: object) -> bool:
    return isinstance(value, Traced) and value.pytype.__module__.startswith("scipy.sparse")


# Python's side of an operator


def binary(context: RecordingContext, name: str, a: Any, b: Any) -> Any:
    """An operator or a comparison, where either operand is an instance of a subclass."""
    mirror, first, second = operators.mirror_of(name), _python_class(a), _python_class(b)
    attempts = [(a, f"__{name}__", b)]
    if first is not second or name in COMPARISONS:
        attempts.append((b, mirror, a))
    if first is not second and issubclass(second, first):
        own, base = (attributes.lookup(context, kind, mirror) for kind in (second, first))
        if name in COMPARISONS or own is not base:
            attempts.reverse()
    for value, method, other in attempts:
        if (result := _attempt(context, value, method, other)) is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return (a is b) == (name == "eq")
    raise TypeError(
        f"unsupported operand type(s) for {name}: {first.__name__!r} and {second.__name__!r}"
    )


def augmented(context: RecordingContext, name: str, a: Any, b: Any) -> Any:
    """The new value of `a` after `a op= b`, where either is an instance of a subclass."""
    if _python_class(a) is np.ndarray or type(a) is SubclassArray:
        if (result := _attempt(context, a, f"__i{name}__", b)) is not NotImplemented:
            return result
    return binary(context, name, a, b)


def _python_class(value: object) -> type:
    return value.pytype if isinstance(value, Traced) else type(value)


def _attempt(context: RecordingContext, value: Any, method: str, other: Any) -> Any:
    """`value.method(other)`, or NotImplemented."""
    if own := attributes.special(context, value, method):
        return own(other)
    if _is_sparse(value):  # SciPy converts the other operand, and gives a matrix for a matrix.
        result = getattr(value, method)(as_plain(other))
        keeps_class = isinstance(result, Array) and issubclass(other.pytype, np.matrix)
        return instances.view(context, result, np.matrix, result) if keeps_class else result
    if issubclass(_python_class(value), np.ndarray | np.generic):
        return OPERATORS[method](context, value, other)
    if isinstance(value, Traced) and type(value) is not Scalar:
        names = " and a ".join(_python_class(x).__name__ for x in (value, other))
        raise context.refusal(
            f"pyad can't follow an operator between a {names}.", "Pass one through np.asarray."
        )
    return NotImplemented
