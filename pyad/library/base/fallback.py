"""Calling any pure function of NumPy or SciPy, where no derivative can be lost."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pyad.library.base.custom_calls import Failure, routine
from pyad.library.base.operands import operand
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array, constant
from pyad.tracing.concretisation import (
    concrete,
    evaluate,
    is_ever_active,
    known_contents,
    specialise,
)
from pyad.tracing.elements import is_supported
from pyad.tracing.scalars import DTYPES, Scalar
from pyad.tracing.subclass_arrays import SubclassArray, as_plain, is_followed_instance
from pyad.tracing.subfunctions import Spec
from pyad.tracing.trace import current, running, unsupported
from pyad.tracing.tracer import Tracer

_OPEN = object()

CONVERTERS: list[Callable[[Any], Any]] = []
"""Each gives the stand-in for a constant of a kind that it knows, and any other value as it is."""


def concrete_tree(value: Any, cause: str, of: Callable[[Any, str], Any] = concrete) -> Any:
    """`value`, with `of(tracer, cause)` for all the tracers that it holds."""

    def real(leaf: Any) -> Any:
        is_instance = type(leaf) is SubclassArray
        return current().subclasses.concrete(leaf, cause, of) if is_instance else of(leaf, cause)

    return map_leaves(value, real)


def call_on_real_values(function: Any, cause: str, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, under guards on all the tracers among those."""
    real_args, real_kwargs = real = concrete_tree((args, kwargs), cause)
    result = function(*real_args, **real_kwargs)
    if not running():
        return result
    given = list(zip(leaves((args, kwargs)), leaves(real), strict=True))
    current().on_real_call(leaves(result), given)

    def as_alias(value: Any) -> Any:
        """A view of an argument, as a copy that goes out of use when either is written."""
        is_instance = isinstance(value, np.ndarray) and is_followed_instance(value)
        pairs = [(as_plain(x), real) for x, real in given if is_instance or _is_array(value)]
        copies = [pair for pair in pairs if isinstance(pair[0], Array)]
        viewed = [tracer for tracer, copy in copies if np.may_share_memory(value, copy)]
        view = (as_constants if is_instance else constant)(value) if viewed else value
        for plain in (plain for tracer in viewed for plain in tracer.alternatives):
            as_plain(view).storage.may_alias(plain.storage)
        return view

    return map_leaves(result, as_alias)


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and is_supported(value.dtype)


def as_constants(value: Any) -> Any:
    """A result that is the same in every run, with its arrays as tracers."""
    return map_leaves(value, _as_constant)


def _as_constant(value: Any) -> Any:
    if not _is_array(value):
        if isinstance(value, np.ndarray) and is_followed_instance(value):
            return current().subclasses.constant(value)
        return functools.reduce(lambda found, convert: convert(found), CONVERTERS, value)
    array = constant(value)
    low, high = byte_bounds(value)
    if high - low < value.nbytes:
        array.storage.protection = "repeats elements of its memory"
    if on_result := array.owner.on_result:
        on_result(value, array)
    return array


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", repr(function))
    if isinstance(owner, np.ufunc):
        return f"{owner.__name__}.{name}"
    module = getattr(function, "__module__", None)
    return f"{module.partition('._')[0]}.{name}" if module else name


def _as_argument(value: Any) -> Any:
    if type(value) is SubclassArray:
        return concrete_tree(value, "an instance of a subclass is given to a library")
    if hasattr(type(value), "real_matrix"):
        return value.real_matrix()
    return operand(value) if _is_array(value) else value


def _no_rule(name: str) -> Exception:
    return unsupported(
        f"`{name}` on differentiated data",
        "Give it a rule:\n\n"
        f"    @pyad.rule({name})\n"
        "    def rule(config, *args):\n"
        f"        return {name}(*args), lambda cotangent: (...)  # one for each argument\n\n"
        "or a twin in Python with pyad.substitute, or pass it pyad.stop_gradient(value) if its "
        "result should have no derivative.",
    )


class _Call:
    """A call whose traced arguments are left open."""

    def __init__(self, function: Any, arguments: Any) -> None:
        self.function = function
        self.name = name_of(function)
        self._pytypes = [x.pytype for x in leaves(arguments) if isinstance(x, Tracer)]
        self._arguments = map_leaves(arguments, lambda x: _OPEN if isinstance(x, Tracer) else x)

    def __call__(self, values: Sequence[Any]) -> Any:
        typed = (x if t is np.ndarray else t(x) for x, t in zip(values, self._pytypes, strict=True))
        args, kwargs = map_leaves(self._arguments, lambda x: next(typed) if x is _OPEN else x)
        return self.function(*args, **kwargs)


def _try_out(call: _Call, tracers: Sequence[Any]) -> Any:
    """What `call` gives for the values in this recording, if it leaves its arguments alone."""
    cause = f"`{call.name}` needs the values to find its result's shape"
    before = [evaluate(x, cause) for x in tracers]
    given = [x.copy("K") if isinstance(x, np.ndarray) else x for x in before]
    try:
        sample = call(given)
    except Exception:
        for x in tracers:  # the error belongs to these values
            specialise(x, f"`{call.name}` raised an error")
        raise
    arrays = [(old, new) for old, new in zip(before, given, strict=True) if old is not new]
    if sample is None or any(old.tobytes() != new.tobytes() for old, new in arrays):
        raise unsupported(f"`{call.name}`, which writes to an argument")
    results = [x for x in leaves(sample) if isinstance(x, np.ndarray)]
    if any(np.may_share_memory(x, argument) for x in results for _, argument in arrays):
        raise unsupported(f"`{call.name}`, whose result shares memory with an argument")
    current().on_real_call(leaves(sample), zip(tracers, given, strict=True))
    return sample


def _specs(results: Sequence[Any]) -> list[Spec]:
    return [(np.shape(x), np.asarray(x).dtype) for x in results]


def call_passively(function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs)` as a call that runs each time, and has no derivative.

    Differentiated arguments are refused, unless all the results are integers and bools.
    """
    arguments = map_leaves((args, kwargs), _as_argument)
    tracers = [x for x in leaves(arguments) if isinstance(x, (Array, Scalar))]
    call = _Call(function, arguments)
    if any(callable(x) and not isinstance(x, type) for x in leaves(arguments)):
        raise unsupported(f"`{call.name}` with a function as an argument")
    sample = _try_out(call, tracers)
    results = leaves(sample)
    is_numeric = bool(results) and all(_is_array(x) or type(x) in DTYPES for x in results)
    specs = _specs(results) if is_numeric else []
    is_discrete = is_numeric and all(dtype.kind in "biu" for _, dtype in specs)
    if not is_discrete and any(map(is_ever_active, tracers)):
        raise _no_rule(call.name)
    if not is_numeric or all(map(_is_known, tracers)):
        for x in tracers:
            specialise(x, f"`{call.name}` needs the values")
        return as_constants(sample)

    def run(*values: Any) -> tuple[Any, ...]:
        found = leaves(call([x.copy() for x in values]))
        if _specs(found) != specs:
            raise Failure
        return tuple(found)

    fails = (None, f"the shape that `{call.name}` gives")
    made = iter(routine(call.name, run, tracers, specs, fails=fails))
    return map_leaves(sample, lambda x: _like(next(made), x))


def _is_known(x: Array | Scalar) -> bool:
    return (x.known if isinstance(x, Scalar) else known_contents(x)) is not None


def _like(array: Array, sample: Any) -> Any:
    if isinstance(sample, np.ndarray):
        return array
    return Scalar.fixed(current(), array.element(()), type(sample))
