"""Branches on data. Both arms are traced and their results merged, or else the test is guarded."""

from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any, NamedTuple

from pyad import _core
from pyad._core import Block
from pyad.errors import PyadError, UnsupportedError
from pyad.record.control_flow import appends
from pyad.record.control_flow.aliases import Move
from pyad.record.control_flow.carry import NOTHING, Carry, Lost, emit_moves
from pyad.record.control_flow.carry_types import CarryTypes
from pyad.record.control_flow.variables import (
    Jump,
    Values,
    Variables,
    code_of,
    jump_among,
    options_of,
)
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import DeadArm, raise_if_bug
from pyad.record.syntax import JUMP, NO_JUMP, Site
from pyad.recording.recording import CheckSite
from pyad.tracing import NeedsConcrete, Scalar, concrete
from pyad.tracing.elements import op, real

_RESULT = "result"
UNSTAGED: Any = object()


class _Arm(NamedTuple):
    """One traced arm of a staged branch."""

    block: Block
    values: Values
    jump: Jump | int


def branch(
    context: RecordingContext,
    site: Site,
    condition: Scalar,
    cells: dict[str, CellType],
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
) -> Any:
    """The result of `then() if condition else otherwise()`. The arms may bind `cells`."""
    result = staged(context, site, condition, cells, then, otherwise)
    if result is not UNSTAGED:
        return result
    cause = f"a branch on data is not staged, as {context.staging.why_not(site)}"
    if (taken := context.guesses.test(site, condition, cause)) is None:
        taken = concrete(condition, cause)
    return then() if taken else otherwise()


def staged(
    context: RecordingContext,
    site: Site,
    condition: Scalar,
    cells: dict[str, CellType],
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
) -> Any:
    """As `branch`, but it gives UNSTAGED and changes nothing, rather than guard the test."""
    context.trace.at(*site.place)
    if context.observer:
        context.observer.branch(context, site, condition)
    if not context.staging.can_stage(site):
        return UNSTAGED
    result = _Branch(context, site, condition, cells).stage(then, otherwise)
    context.trace.at(*site.place)
    context.guesses.verify()
    return result


def unless_jumped(
    context: RecordingContext, site: Site, cells: dict[str, CellType], block: Callable[[], Any]
) -> None:
    """Run `block` where no jump is under way."""
    cell = cells[JUMP]
    jump = cell.cell_contents
    if not isinstance(jump, Jump):
        if jump == NO_JUMP:
            block()
    elif NO_JUMP in jump.options:

        def go_on() -> None:
            cell.cell_contents = NO_JUMP
            block()

        def skip() -> None:
            cell.cell_contents = jump.among(jump.options - {NO_JUMP})

        branch(context, site, jump.test(NO_JUMP), cells, go_on, skip)


class _Branch:
    """One attempt to stage a branch."""

    def __init__(
        self, context: RecordingContext, site: Site, condition: Scalar, cells: dict[str, CellType]
    ) -> None:
        self.context = context
        self.trace = context.trace
        self.site = site
        self.condition = real(condition.expr)
        self.variables = Variables(context, site, cells)
        self.cause = "the function raises an exception here"

    def stage(self, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        first = None
        try:
            first = self._trace(then)
            second = first and self._trace(otherwise)
            if first and second:
                return self._merge([first, second])
        except NeedsConcrete as need:
            self.trace.at(*self.site.place)
            if need.depth <= self.trace.depth and not self.context.guesses.loop_at(need.depth):
                self.variables.abandon()
                raise
            self.trace.interruption = None
            return self._give_up(f"{need.cause} (at {need.place})", easy_arm=first is not None)
        self.variables.abandon()
        self.trace.at(*self.site.place)
        # One arm raises, so the program goes on only by the other.
        usual, raising = (then, otherwise) if first else (otherwise, then)
        holds = self.condition if first else op("invert", self.condition)
        is_usual = self.trace.assume(holds, self.cause, Exception)
        return usual() if is_usual else raising()

    def _trace(self, arm: Callable[[], Any]) -> _Arm | None:
        """The traced arm, or None if it raises."""
        context = self.context
        try:
            with context.region(self.site, self.variables.mark) as block:
                result = arm()
        except DeadArm:
            context.interruption = None
            return None
        except SizeLimitError:
            raise
        except Exception as error:
            context.resume_interruption()
            if isinstance(error, PyadError | RecursionError) and not self.trace.depth:
                self.trace.need_concrete(error, 1, "pyad can't follow one of its arms")
            if isinstance(error, _core.InternalError):
                raise
            raise_if_bug(error)
            if isinstance(error, UnsupportedError):
                self.cause = "no call takes the arm that pyad can't follow"
                context.staging.refused_arms[CheckSite(self.site.place, self.cause)] = str(error)
            return None
        values, jump = self.variables.leave()
        return _Arm(block, {**values, _RESULT: result}, jump)

    def _give_up(self, reason: str, *, easy_arm: bool = False) -> Any:
        self.context.guesses.easy_arms[self.site] = easy_arm
        self.variables.abandon(forget_verdicts=True)
        self.context.staging.verdicts[self.site] = reason
        return UNSTAGED

    def _merge(self, arms: list[_Arm]) -> Any:
        variables, trace = self.variables, self.trace
        trace.at(*self.site.place)
        carry_types = CarryTypes(self.context, self.site, partial(appends.open_list, self.context))
        carries: dict[Any, Carry] = {}
        for key in (*variables.slots, _RESULT):
            entry = variables.entry.get(key, NOTHING)
            name = "the result" if key == _RESULT else variables.describe(key)
            carry = carry_types.plan(
                [arm.values.setdefault(key, entry) for arm in arms], entry, name
            )
            if key not in variables.names and (not carry or carry.is_for_variables):
                reason = f"its arms give {name} values of different kinds"
                return self._give_up(reason, easy_arm=arms[0].values[key] is entry)
            carries[key] = carry or Carry()

        jumps = options_of(arms[0].jump) | options_of(arms[1].jump)
        jump = _core.load(_core.local("jump", "int64"))
        alternatives: list[list[Move]] = []
        for arm in arms:
            alternatives.append([])
            with trace.region(arm.block):
                for key, carry in carries.items():
                    carry.store(arm.values[key], alternatives[-1])
                emit_moves(self.context, alternatives[-1])
                if len(jumps) > 1:
                    trace.assign((), jump, code_of(arm.jump))
        if carry_types.copies_changed(slot.owner for slot in variables.slots.values()):
            return self._give_up("an object that it rebinds is also changed in place")
        self.context.aliases.copied(self.site, alternatives)
        trace.builder.branch(self.condition, arms[0].block, arms[1].block)

        variables.jump.cell_contents = jump_among(
            jumps, trace.value(jump) if len(jumps) > 1 else jump
        )
        for key in variables.slots:
            variables.set(key, self._merged(key, carries[key], arms))
        return carries[_RESULT].load()

    def _merged(self, key: Any, carry: Carry, arms: list[_Arm]) -> Any:
        if (value := carry.load()) is not NOTHING:
            return value
        entry, values = self.variables.entry.get(key), [arm.values[key] for arm in arms]
        lost = [x for x in values if type(x) is Lost and x is not entry]
        inner = tuple(site for x in lost for site in (x.site, *x.inner))
        return Lost(self.site, self.variables.describe(key), inner)
