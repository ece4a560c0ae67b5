"""The points at which a tool, such as `diagnose`, can watch a recording and step in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import CellType
from typing import TYPE_CHECKING, Any, Protocol

from pyad.record.syntax import Site
from pyad.recording.sources import SourceLine
from pyad.tracing import Scalar

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


class Observer(Protocol):
    """What a `Request` may bring. It also sees the attempts that are given up, but no replay."""

    def start(self, context: RecordingContext) -> None: ...

    def visit(self, context: RecordingContext, place: SourceLine) -> None: ...

    def resolve(
        self, context: RecordingContext, function: object, *, is_dropped: bool
    ) -> Callable[..., Any]:
        """In place of `calls.resolve`."""

    def branch(self, context: RecordingContext, site: Site, condition: Scalar) -> None:
        """A branch on data is about to be taken or staged."""

    def start_loop(self, context: RecordingContext, site: Site) -> None: ...

    def end_loop(
        self, context: RecordingContext, site: Site, cells: Mapping[str, CellType], *, is_open: bool
    ) -> None:
        """`cells` has the variables that it binds. It `is_open` if a test or a jump may end it."""

    def returned(self, context: RecordingContext, value: object) -> object:
        """What the recording is to return, where `f` has returned `value`."""
