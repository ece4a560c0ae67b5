"""What a callable holds and what its code names, found without running it or guarding anything."""

import functools
import types
from collections.abc import Iterator
from typing import Any

from pyad.record.changes import Slot
from pyad.record.templates import Target


def held_by(function: Any) -> list[Any] | None:
    """The parts of a function, a method or a `partial`, but for globals. None for anything else."""
    kind = type(function)
    if kind is types.MethodType:
        return [function.__func__, function.__self__]
    if issubclass(kind, functools.partial):
        return [function.func, function.args, function.keywords]
    if kind is types.FunctionType:
        cells = [Slot(Target.CELL, cell).get() for cell in function.__closure__ or ()]
        return [*cells, function.__defaults__, function.__kwdefaults__]
    return None


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and that of all the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)
