"""The loop in which a solver's callback is followed, after the solver has run."""

from collections.abc import Callable
from typing import Any


def call_repeatedly(
    f: Callable[[Any], object], argument: Callable[[int], object], count: int
) -> None:
    for k in range(count):
        f(argument(k))
