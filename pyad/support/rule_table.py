"""The tables of custom derivative rules and of substitutes, by the callable that each is for."""

import functools
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyad.support.callable_map import ByCallable


class RuleConfig:
    """The first argument of every rule, which passes it on to `rrule_via_ad`."""

    __module__ = "pyad"

    def __repr__(self) -> str:
        return "RuleConfig()"


class Rules(NamedTuple):
    """The rules that are registered for one callable."""

    reverse: Callable[..., Any] | None = None
    forward: Callable[..., Any] | None = None
    mutates: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Substitute:
    """One call of `pyad.substitute`."""

    replacement: Callable[..., Any]


RULES: ByCallable[Rules] = ByCallable()

SUBSTITUTES: ByCallable[list[Substitute]] = ByCallable()
"""By the original, those that have not ended. The last is in force."""

EDITION: list[object] = [object()]
"""Its one item is replaced whenever either table changes. Every variant guards it."""


def resembles_one_with_rules(function: Any) -> bool:
    """Whether only its identity tells whether `function` has rules or a substitute, and which."""
    return any(_definition(other) == _definition(function) for other in (*RULES, *SUBSTITUTES))


def _definition(function: Any) -> Any:
    if type(function) is types.MethodType:
        return (_definition(function.__func__),)
    if type(function) is functools.partial:
        return functools.partial, _definition(function.func)
    return function.__code__ if type(function) is types.FunctionType else type(function)
