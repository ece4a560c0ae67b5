from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import numpy.typing as npt

from pyad import _core
from pyad.call.plan.plans import Plan
from pyad.call.plan.variant import Variant
from pyad.call.run.workspace import Cotangents
from pyad.recording.journal import Journal

_T = TypeVar("_T")

class Layout:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    def __init__(
        self, shape: Sequence[int], dtype: npt.DTypeLike, byte_strides: Sequence[int] | None = None
    ) -> None: ...

class Binding:
    missed: tuple[int | None, str]
    def __init__(self, variant: Variant, input_count: int) -> None: ...
    def bind(self, args: tuple[Any, ...]) -> bool: ...
    def release(self) -> None: ...
    def input_arrays(self) -> list[npt.NDArray[Any]]: ...
    def row_overlapping(self, array: npt.NDArray[Any]) -> int: ...
    def load(self, inputs: list[npt.NDArray[Any]]) -> None: ...

class Node:
    layout: Layout
    scalar: type | None
    children: tuple[Any, ...]
    kind: Any
    count: int
    def __init__(
        self,
        layout: Layout | None = None,
        scalar: type | None = None,
        children: Sequence[Node | None] = (),
        kind: Any = None,
    ) -> None: ...
    def leaves_of(self, given: Any, role: str) -> list[Any]: ...
    def holding(self, leaves: Sequence[Any]) -> Any: ...

class Runner:
    plan: Plan
    program: _core.Program
    arena: _core.Arena
    binding: Binding
    journal: Journal | None
    tape_serial: int | None
    warned: set[tuple[str, tuple[str, int]]]
    bytes: int
    def __init__(self, plan: Plan, program: _core.Program, buffers: Cotangents | None) -> None: ...
    def attempt(
        self,
        directions: tuple[Any, ...],
        outs: tuple[Any, ...],
        args_to_zero: Sequence[bool] | None,
        forward: bool = True,
    ) -> int | Exception | None: ...
    def repeat(self, arena: _core.Arena, reverse: bool) -> int | Exception | None: ...
    def derivative(self, which: int, out: Any) -> Any: ...
    def deliver(self) -> None: ...
    def commit(
        self, args: tuple[Any, ...], last_steps: Iterable[Callable[[], object]] | None = None
    ) -> Any: ...
    def result(self, k: int) -> npt.NDArray[Any]: ...
    def release(self) -> None: ...

MOST_DIRECTIONS: int
"""That one sweep serves."""

def steady_slot(mode: int, count: int) -> int: ...

class Dispatcher:
    steady: list[Runner | None]
    last_arguments: tuple[Any, ...]
    calls: int
    def call(
        self,
        mode: int,
        args: tuple[Any, ...],
        direction: Any,
        out: Any,
        args_to_zero: Sequence[bool] | None,
    ) -> tuple[Any, Any]: ...
    def call_each(
        self,
        mode: int,
        args: tuple[Any, ...],
        directions: tuple[Any, ...],
        outs: tuple[Any, ...],
        args_to_zero: Sequence[bool] | None,
    ) -> tuple[Any, tuple[Any, ...]]: ...
    def exclusively(self, job: Callable[[Self], _T]) -> _T: ...

MISSING: Any
"""No seed at all, whereas None is a seed of zero."""

class PullbackCalls:
    def value_and_pullback(
        self,
        *args: Any,
        seed: Any = ...,
        seeds: Iterable[Any] | None = None,
        out: Any = None,
        args_to_zero: Sequence[bool] | None = None,
    ) -> tuple[Any, Any]: ...
    def pullback(
        self,
        *args: Any,
        seed: Any = ...,
        seeds: Iterable[Any] | None = None,
        out: Any = None,
        args_to_zero: Sequence[bool] | None = None,
    ) -> Any: ...
