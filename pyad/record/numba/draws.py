"""Draws inside a kernel, which come from Numba's own generators and not from NumPy's."""

from __future__ import annotations

import ctypes
import functools
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import _helperlib
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.cpython.randomimpl import rnd_state_t

from pyad.record.effects import effect_calls, random_draws
from pyad.record.numba.dispatch import jitted
from pyad.record.python.polyfill_calls import or_polyfill

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def is_draw(function: object) -> bool:
    """Whether it is a function of `numpy.random` or `random`."""
    name = getattr(function, "__name__", "")
    return any(getattr(module, name, None) is function for module in (np.random, random))


def resolve(context: RecordingContext, function: Callable[..., Any]) -> Callable[..., Any] | None:
    """What to call for a draw. None for any other function."""
    if not is_draw(function):
        return None
    name = function.__name__

    def draw(source: Any, /, *args: object, **kwargs: object) -> Any:
        return random_draws.draw(context, _in_numba(source), args, kwargs, spare=_rehearsed)

    def shuffle(items: np.ndarray) -> None:
        items[...] = items[draw(_ORDERS[function], len(items))]

    def seed(value: object) -> None:
        effect_calls.observe(context, _in_numba(function), (value,), {})

    if name in ("seed", "shuffle"):
        return seed if name == "seed" else shuffle
    if name == "permutation":
        return lambda x: x[draw(function, len(x))] if np.ndim(x) else draw(function, x)
    return or_polyfill(context, function, functools.partial(draw, function))


def _python_order(length: int) -> np.ndarray:
    order = np.arange(length)
    random.shuffle(order)  # type: ignore[arg-type]
    return order


_ORDERS = {np.random.shuffle: np.random.permutation, random.shuffle: _python_order}


@functools.cache
def _in_numba(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a kernel calls it."""

    def call(*args: object, **kwargs: object) -> Any:
        kwargs = {name: value for name, value in kwargs.items() if value is not None}
        while args and args[-1] is None:
            args = args[:-1]
        return _kernel(function, len(args), tuple(kwargs))(*args, *kwargs.values())

    call.__name__ = function.__name__
    return call


@functools.cache
def _kernel(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> Dispatcher:
    if function is _python_order:
        return jitted(function)
    positional = [f"a{k}" for k in range(count)]  # Numba has no `**kwargs` to pass them on with.
    parameters = ", ".join([*positional, *keywords])
    given = ", ".join([*positional, *(f"{name}={name}" for name in keywords)])
    return jitted(eval(f"lambda {parameters}: function({given})", {"function": function}))


def _rehearsed(draw: Callable[..., Any]) -> Callable[..., Any]:
    """`draw`, but leaving the generators as they were."""

    def call(*args: object, **kwargs: object) -> Any:
        # The whole state, as `rnd_get_state` leaves out the second of a pair of normal draws.
        size = cpu_target.target_context.get_abi_sizeof(rnd_state_t)
        pointers = _helperlib.rnd_get_np_state_ptr(), _helperlib.rnd_get_py_state_ptr()
        states = [ctypes.string_at(pointer, size) for pointer in pointers]
        try:
            return draw(*args, **kwargs)
        finally:
            for pointer, state in zip(pointers, states, strict=True):
                ctypes.memmove(pointer, state, size)

    return call
