"""Loops and branches that the library puts into the program itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyad import _core
from pyad._core import Expr
from pyad.library.base.operands import operand, unwrapped
from pyad.tracing.elements import Index, real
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
def when(condition: Any) -> Iterator[None]:
    """Emit the statements of the `with` block to run only if the bool `condition` holds."""
    trace, holds = current(), real(unwrapped(operand(condition)).element(()))
    with trace.region() as body:
        yield
    trace.builder.branch(holds, body, _core.Block())
