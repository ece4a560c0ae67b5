"""The callables and other opaque values that a rule is given. No derivative may hide in them."""

import types
from collections.abc import Callable
from typing import Any

from pyad.operators.nested.sparse_leaves import SparseLayout, is_traced_sparse
from pyad.record.foreign.describe import Describer
from pyad.record.foreign.reachability import require_unchanged
from pyad.record.state.context import RecordingContext
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import ORIGINS
from pyad.recording.reconstruct import Computed, Known, Target, Template
from pyad.support import trace_rules


class Closures(Describer):
    """A describer that takes what `f` made by value, and an external object by identity."""

    def __init__(self, context: RecordingContext, export: Callable[[Any], int], name: str) -> None:
        super().__init__(context, export)
        self._name = name
        self._roots: list[Any] = []
        """What the rule gets as it is, and not as `f` has left it."""

    def template(self, value: Any) -> Template:
        if isinstance(value, trace_rules.FIXED):
            self._roots.append(value)
        elif trace_rules.is_record(value):
            self._roots.append(type(value))
        if is_traced_sparse(value):
            return Computed(SparseLayout.of(value).make, [self.template(value.values)])
        return super().template(value)

    def external(self, value: object) -> Template:
        self.context.external.pin(value)
        self._roots.append(value)
        return Known(value)

    def require_unchanged(self, *roots: object) -> None:
        """A rule sees external objects as they were before the call, and with no derivative."""
        require_unchanged(
            self.context,
            [*roots, *self._roots],
            f"`{self._name}` has a rule, and it or a callable that it is given closes over data "
            "that is differentiated or overwritten.",
            "Pass that data as an argument, so that the rule can give its cotangent.",
        )

    def _function(self, function: types.FunctionType) -> Template:
        code = ORIGINS[function]
        no_cells = tuple(types.CellType() for _ in code.co_freevars)
        self._roots.append(types.FunctionType(code, function.__globals__, closure=no_cells))
        return super()._function(function)

    def _cell(self, cell: types.CellType) -> Template:
        def fill(new: types.CellType, contents: list[Any]) -> None:
            Slot(Target.CELL, new).put(contents[0])

        return self._filled(cell, types.CellType, fill, [Slot(Target.CELL, cell).get()])
