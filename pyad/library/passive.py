"""Calling any pure function of NumPy or SciPy, where no derivative can be lost."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pyad.library.operands import operand
from pyad.library.routines import Failure, routine
from pyad.tracing.arrays import Array, constant
from pyad.tracing.demand import concrete, evaluate, is_active, known_contents, shown
from pyad.tracing.elements import is_supported
from pyad.tracing.scalars import DTYPES, Scalar
from pyad.tracing.trace import current, unsupported
from pyad.tracing.tracer import Tracer


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to all that its tuples, lists, dicts and slices hold."""
    if isinstance(value, (tuple, list)):
        members = [replaced(member, change) for member in value]
        if hasattr(value, "_make"):
            return value._make(members)
        return type(value)(members) if type(value) in (tuple, list) else change(value)
    if type(value) is dict:
        return {key: replaced(member, change) for key, member in value.items()}
    if isinstance(value, slice):
        return slice(change(value.start), change(value.stop), change(value.step))
    return change(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    replaced(value, found.append)
    return found


def concrete_tree(value: Any, cause: str) -> Any:
    """`concrete`, for all the tracers that `value` holds."""
    return replaced(value, lambda x: concrete(x, cause))


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and is_supported(value.dtype)


def as_constants(value: Any) -> Any:
    """A result that is the same in every run, with its arrays as tracers."""
    return replaced(value, _as_constant)


def _as_constant(value: Any) -> Any:
    if type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocoo"):
        return importlib.import_module("pyad.library.sparse").SparseMatrix.standing_for(value)
    return constant(value) if _is_array(value) else value


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", repr(function))
    if isinstance(owner, np.ufunc):
        return f"{owner.__name__}.{name}"
    module = getattr(function, "__module__", None)
    return f"{module.partition('._')[0]}.{name}" if module else name


def call_passively(function: Any, args: Any, kwargs: Any, refusal: Exception | None = None) -> Any:
    """`function(*args, **kwargs)` as a call that runs each time, and has no derivative.

    Differentiated arguments are refused, with `refusal` if there is one, unless all the results
    are integers and bools.
    """
    name = name_of(function)
    arguments = replaced(
        (args, kwargs), lambda x: operand(x) if type(x) is np.ndarray and _is_array(x) else x
    )
    tracers = [leaf for leaf in _leaves(arguments) if isinstance(leaf, (Array, Scalar))]
    refusal = refusal or unsupported(
        f"`{name}` on differentiated data",
        "Give it a rule:\n\n"
        f"    @pyad.rule({name})\n"
        "    def rule(config, *args):\n"
        f"        return {name}(*args), lambda cotangent: (...)  # one for each argument\n\n"
        "or pass it pyad.stop_gradient(value) if its result should have no derivative.",
    )

    def call_with(values: Iterator[Any]) -> Any:
        positional, keywords = replaced(
            arguments, lambda x: next(values) if isinstance(x, Tracer) else x
        )
        return function(*positional, **keywords)

    if any(callable(leaf) and not isinstance(leaf, type) for leaf in _leaves(arguments)):
        raise unsupported(f"`{name}` with a function as an argument")
    samples = [
        evaluate(x, f"`{name}` needs the values to find its result's shape") for x in tracers
    ]
    try:
        sample = call_with(iter(samples))
    except Exception as error:
        if "read-only" in str(error) or "writeable" in str(error):
            raise unsupported(f"`{name}`, which writes to an argument") from None
        for x in tracers:  # the error belongs to these values
            shown(x, f"`{name}` raised an error")
        raise
    results = _leaves(sample)
    arrays = [x for x in samples if isinstance(x, np.ndarray)]
    if any(
        isinstance(x, np.ndarray) and np.may_share_memory(x, a) for x in results for a in arrays
    ):
        raise unsupported(f"`{name}`, which gives a view of an argument")
    numeric = [x for x in results if _is_array(x) or type(x) in DTYPES]
    is_discrete = len(numeric) == len(results) and all(
        np.asarray(x).dtype.kind in "biu" for x in numeric
    )
    if not is_discrete and any(map(is_active, tracers)):
        raise refusal
    if len(numeric) < len(results) or not numeric or all(map(_is_known, tracers)):
        for x in tracers:
            shown(x, f"`{name}` needs the values")
        return as_constants(sample)

    pytypes = [x.pytype for x in tracers]
    specs = [(np.shape(x), np.asarray(x).dtype) for x in results]

    def run(*values: Any) -> tuple[Any, ...]:
        typed = (
            x.copy() if t is np.ndarray else t(x) for x, t in zip(values, pytypes, strict=True)
        )
        found = _leaves(call_with(typed))
        if [(np.shape(x), np.asarray(x).dtype) for x in found] != specs:
            raise Failure
        return tuple(found)

    made = iter(routine(name, run, tracers, specs, fails=(None, f"the shape that `{name}` gives")))
    return replaced(sample, lambda x: _like(next(made), x))


def _is_known(x: Array | Scalar) -> bool:
    return (x.known if isinstance(x, Scalar) else known_contents(x)) is not None


def _like(array: Array, sample: Any) -> Any:
    if isinstance(sample, np.ndarray):
        return array
    return Scalar.fixed(current(), array.element(()), type(sample))
