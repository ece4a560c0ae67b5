"""The state that a branch or a loop may change: its function's variables, and other slots."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any, TypeAlias

from pyad import _core
from pyad._core import Expr
from pyad.record.control_flow.carry import NOTHING, Lost
from pyad.record.state.context import RecordingContext
from pyad.record.state.undo_log import Slot
from pyad.record.syntax import JUMP, NO_JUMP, Site
from pyad.record.syntax.sites import CONSUMER, LENT
from pyad.recording.reconstruct import Target
from pyad.tracing import Scalar, current
from pyad.tracing.elements import op

Values: TypeAlias = dict[Hashable, Any]
"""By the name of a slot."""


@dataclass(frozen=True)
class Jump:
    """A `break`, `continue` or `return` that is known only at run time: the value of JUMP."""

    options: frozenset[int]
    code: Expr

    def among(self, options: Iterable[int]) -> Jump | int:
        """The same jump, where it is known to be one of `options`."""
        return jump_among(options, self.code)

    def test(self, jump: int) -> Scalar:
        """Whether it is `jump`."""
        return Scalar.fixed(current(), op("equal", self.code, jump), bool)


def jump_among(options: Iterable[int], code: Expr) -> Jump | int:
    """A jump that is one of `options`. With none, the code that follows is never reached."""
    possible = frozenset(options)
    return Jump(possible, code) if len(possible) > 1 else min(possible, default=NO_JUMP)


def options_of(jump: Jump | int) -> frozenset[int]:
    """The values that a jump may have."""
    return jump.options if isinstance(jump, Jump) else frozenset([jump])


def code_of(jump: Jump | int) -> Expr:
    """A jump as an expression."""
    return jump.code if isinstance(jump, Jump) else _core.constant(jump, "int64")


def replacing(jump: Jump | int, old: int, new: int) -> Jump | int:
    """`jump`, but `new` where it is `old`."""
    if not isinstance(jump, Jump):
        return new if jump == old else jump
    if old not in jump.options:
        return jump
    code = op("select", op("equal", jump.code, old), _core.constant(new, "int64"), jump.code)
    return jump_among(jump.options - {old} | {new}, current().value(code))


def cells_of(site: Site, *blocks: Callable[..., Any]) -> dict[str, CellType]:
    """By name, the cells of the variables that the blocks of `site` may bind, and one for JUMP."""
    cells = {
        name: cell
        for block in blocks
        if isinstance(block, FunctionType) and block.__closure__
        for name, cell in zip(block.__code__.co_freevars, block.__closure__, strict=True)
        if name in site.assigned or name == JUMP
    }
    if consumer := cells.pop(CONSUMER, None):
        cells |= consumer.cell_contents.cells
    cells.setdefault(JUMP, CellType(NO_JUMP))
    return cells


class Variables:
    """A snapshot of the variables as a site was entered. Other slots join them when stored to."""

    def __init__(self, context: RecordingContext, site: Site, cells: dict[str, CellType]) -> None:
        self.context = context
        self.site = site
        self.jump = cells[JUMP]
        self.entry_jump: Jump | int = self.jump.cell_contents
        own = {name: Slot(Target.CELL, cell) for name, cell in cells.items() if name != JUMP}
        self.names: dict[Hashable, str] = {slot.name: name for name, slot in own.items()}
        self.slots: dict[Hashable, Slot] = {slot.name: slot for slot in own.values()}
        self.entry: Values = {key: slot.get() for key, slot in self.slots.items()}
        if not context.regions:
            context.aliases.forget_accesses()
            context.trace.invariants.clear()
        self.mark = context.undo_log.mark()
        self._verdicts = dict(context.staging.verdicts), dict(context.staging.unrolled)

    def describe(self, key: Hashable) -> str:
        """A slot's name, for the user."""
        name = self.names.get(key) or self.slots[key].key
        if name is None:
            return "a value"
        return "the result" if str(name).startswith(".") else f"`{str(name).rstrip(LENT)}`"

    def is_live(self, key: Hashable, jumps: Iterable[int]) -> bool:
        """Whether a slot may be read after control leaves by one of these jumps."""
        return key not in self.names or any(self.names[key] in self.site.live[j] for j in jumps)

    def leave(self) -> tuple[Values, Jump | int]:
        """The state as a block has left it, which goes back to that on entry."""
        for slot, old in self.context.undo_log.stores_since(self.mark):
            if slot.name not in self.slots:
                self.slots[slot.name], self.entry[slot.name] = slot, old
        jump = self.jump.cell_contents
        jumps = options_of(jump)
        values = {
            key: slot.get() if self.is_live(key, jumps) else NOTHING
            for key, slot in self.slots.items()
        }
        self.context.undo_log.undo_stores(self.mark)
        self._reset()
        return values, jump

    def abandon(self, *, forget_verdicts: bool = False) -> None:
        """Go back to the entry, as if nothing had been traced since.

        A site inside may have failed only for this one's being staged, so its verdict can go too.
        """
        context = self.context
        context.undo_log.abandon(self.mark)
        self._reset()
        if forget_verdicts:
            context.staging.verdicts, context.staging.unrolled = self._verdicts

    def set(self, key: Hashable, value: object) -> None:
        """Give a slot its value from here on."""
        if key in self.names:
            self.slots[key].put(Lost(self.site, self.describe(key)) if value is NOTHING else value)
        elif self.slots[key].get() is not value:
            self.context.undo_log.store(self.slots[key], value)

    def _reset(self) -> None:
        for key in self.names:
            self.slots[key].put(self.entry[key])
        self.jump.cell_contents = self.entry_jump
