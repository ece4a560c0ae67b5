"""Loops and branches that the library puts into the program itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyad import _core
from pyad._core import Expr
from pyad.library.base.operands import operand, unwrapped
from pyad.tracing.arrays import compute
from pyad.tracing.elements import BOOL, Index, real
from pyad.tracing.scalars import integer
from pyad.tracing.trace import current


@contextmanager
def loop(count: Index) -> Iterator[Expr]:
    """Emit the statements of the `with` block as a loop, and give its index."""
    trace = current()
    index = _core.loop_index(count)
    with trace.region() as body:
        yield _core.load(index)
    trace.builder.loop(index, count, body)


@contextmanager
def each_below(count: int) -> Iterator[Any]:
    """As `loop`, with the index as a traced Python int."""
    with loop(count) as index:
        yield integer(index, current().depth)


@contextmanager
def loop_until(count: int) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """As `each_below`, and gives `stop(condition)` too, which makes the present trip the last."""
    trace, index = current(), _core.loop_index(count)
    running = compute((), BOOL, _core.constant(True, "bool"))

    def stop(condition: Any) -> None:
        running[...] = np.logical_not(condition)

    with trace.region() as body:
        yield integer(_core.load(index), trace.depth), stop
    trace.builder.loop(index, count, body, running.storage.buffer)


@contextmanager
def when(condition: Any) -> Iterator[None]:
    """Emit the statements of the `with` block to run only if the bool `condition` holds."""
    trace, holds = current(), real(unwrapped(operand(condition)).element(()))
    with trace.region() as body:
        yield
    trace.builder.branch(holds, body, _core.Block())
