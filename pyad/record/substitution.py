"""Changing over from a library's callable to its substitute in `pyad.substitutes`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.record import lists
from pyad.record.signals import Restart
from pyad.substitutes import CannotSubstitute, stacked, substitute_for

if TYPE_CHECKING:
    from pyad.record.follower import Follower


def or_substitute(
    follower: Follower, function: Any, original: Callable[..., Any]
) -> Callable[..., Any]:
    """`original`, which calls `function`, for as long as that can do without a substitute."""
    if not follower.is_traced:
        return original
    if function is stacked:
        return partial(_stacked, follower)
    substitute = substitute_for(function)
    return partial(_call, follower, original, substitute) if substitute else original


def _call(follower: Follower, original: Any, substitute: Any, /, *args: Any, **kwargs: Any) -> Any:
    follower.locate()
    call = follower.place, substitute
    if call not in follower.lessons.substituted:
        try:
            return original(*args, **kwargs)
        except Exception:
            # Compiled code may report a refusal as any error. And it has already run some of the
            # user's code, so the substitute can't just take over from here.
            follower.lessons.substituted.add(call)
            follower.interrupt(Restart())
    try:
        inspect.signature(substitute).bind(*args, **kwargs)
    except TypeError as error:
        raise _refusal(
            follower, f"`{substitute.__name__}` with these arguments ({error})"
        ) from None
    try:
        return follower.hooks.call(substitute)(*args, **kwargs)
    except CannotSubstitute as error:
        raise _refusal(follower, str(error)) from None


def _refusal(follower: Follower, what: str) -> Exception:
    way_out = "Change the call, or move it into a function and give that a rule with @pyad.rule."
    return follower.refusal(f"pyad can't follow {what}.", way_out)


def _stacked(follower: Follower, items: list[Any]) -> Any:
    found = lists.gathered(follower, items)
    return found[0] if found else follower.hooks.call(np.array)(items)
