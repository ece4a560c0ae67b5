"""How the pointers of a call from C map onto a plan. `runtime/pointer_call.h` does the rest.

A *slot* is a position in the call's list of argument pointers: there is one for each leaf.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, assert_never

import numpy as np

from pyad import _core
from pyad.call.arguments.selection import RETURN
from pyad.call.plan.plans import Plan
from pyad.recording.sources import NO_PARENT, Accessor, GuardKind, SourceTable
from pyad.support.pytree import Path, Step, walk


class Input(NamedTuple):
    """One of the recording's inputs. An array must keep its distance from the input `leader`."""

    slot: int | None
    given: np.ndarray
    leader: int | None = None
    is_exclusive: bool = False


class Fixed(NamedTuple):
    """A slot that must hold the `size` bytes of `given`; or with no size, point to that array."""

    slot: int
    given: np.ndarray | None = None
    size: int = 0


class Returned(NamedTuple):
    """A part of the returned value, which the caller has dense room for."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class PointerMap:
    """A plan's C calling convention, at `args`, where the recording's inputs are `arrays`."""

    def __init__(self, plan: Plan, args: tuple[Any, ...], arrays: Sequence[np.ndarray]) -> None:
        self._plan, self._recording, self._args = plan, plan.recording, args
        self.slots: list[tuple[Path, Any]] = list(walk(plan.spec.arguments(args)))
        self.inputs = self._inputs(arrays)
        self.fixed = self._fixed()
        self._returned = _returned_by_result(plan)
        self.returned = [part for _, part in self._returned]

    @property
    def derivative(self) -> Literal["", "pullback", "pushforward"]:
        if self._plan.derivatives is None:
            return ""
        return "pullback" if self._plan.has_reverse else "pushforward"

    @property
    def routes(self) -> tuple[list[tuple[int, int | None]], list[tuple[int, int, int]]]:
        """The leaves and the outputs, as a `PreparedCall` takes them."""
        plan = self._plan
        inputs = {array.source: array.input for array in plan.recording.arrays}
        return (
            [*((result, None) for result, _ in self._returned), *plan.derivative_results],
            [(result, inputs[row], inputs[row]) for row, result in plan.outcome.writes],
        )

    def signature(self) -> _core.Signature:
        return _core.Signature(
            self._plan.function,
            self.inputs,
            self.fixed,
            self._plan.unit_seed,
            slot_count=len(self.slots),
            returned_count=len(self.returned),
        )

    def prep(self, arena: _core.Arena, messages: Iterable[str]) -> _core.EmbeddedPrep:
        """The `pyad_prep` that runs in `arena`, with a message for each status."""
        return _core.EmbeddedPrep(
            _core.PreparedCall(arena, *self.routes),
            self.signature(),
            self.derivative,
            [message.encode(errors="replace") for message in messages],
        )

    def _inputs(self, arrays: Sequence[np.ndarray]) -> list[Input]:
        recording = self._recording
        slots: dict[Any, int] = {
            tuple(step.key for step in path): k for k, (path, _) in enumerate(self.slots)
        }

        def slot(row: int) -> int | None:
            return slots.get(_keys(recording.sources, row))

        inputs = {s.input: Input(slot(s.source), arrays[s.input]) for s in recording.scalars}
        for port in recording.arrays:
            leader, is_exclusive = recording.arrays[port.group].input, port.written or port.is_param
            inputs[port.input] = Input(slot(port.source), arrays[port.input], leader, is_exclusive)
        return [inputs[k] for k in range(len(inputs))]

    def _fixed(self) -> list[Fixed]:
        """The slots that feed no input, unless `f` reads them by no route at all."""
        recording, sources = self._recording, self._recording.sources
        rows = [guard.source for guard in sources.guards if _fixes_value(guard.test)]
        rows += [port.source for ports in (recording.arrays, recording.scalars) for port in ports]
        values = [sources.fetch(row, self._args) for row in rows]
        read, fed, fixed = set(map(id, values)), {port.slot for port in self.inputs}, []
        for slot, (_, leaf) in enumerate(self.slots):
            if slot in fed:
                continue
            if (array := as_pointee(leaf)) is None:
                fixed.append(Fixed(slot))
            elif id(leaf) in read:
                fixed.append(Fixed(slot, array, 0 if array is leaf else array.nbytes))
        return fixed


def as_pointee(leaf: object) -> np.ndarray | None:
    """What a pointer to an array or a number points to. Other leaves take no pointer."""
    if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
        return None
    array = np.asanyarray(leaf)
    return array if array.dtype.kind in "biufc" else None


def _fixes_value(test: GuardKind) -> bool:
    """Whether a call from C, which runs no guards, must compare the bytes that it is given."""
    match test:
        case GuardKind.IS | GuardKind.EQUAL:
            return True
        case GuardKind.TYPE | GuardKind.LENGTH | GuardKind.SAME | GuardKind.DISTINCT:
            return False
        case _:
            assert_never(test)


def _keys(sources: SourceTable, row: int) -> tuple[Any, ...] | None:
    """The keys that lead to a row, from the arguments and through their members alone."""
    access, parent, key = sources.entries[row][:3]
    if parent == NO_PARENT:
        return (key,) if access is Accessor.ARGUMENT else None
    keys = _keys(sources, parent)
    if keys is None or access not in (Accessor.ITEM, Accessor.DICT_ITEM, Accessor.ATTRIBUTE):
        return None
    return keys if access is Accessor.ATTRIBUTE and key == "__dict__" else (*keys, key)


def _returned_by_result(plan: Plan) -> list[tuple[int, Returned]]:
    if not plan.outcome.is_everything:
        return [
            (result, Returned(leaf.path, leaf.layout.shape, leaf.layout.dtype))
            for result, leaf in zip(plan.output_results, plan.outputs.leaves, strict=True)
            if leaf.path[0].key == RETURN
        ]
    if (result := plan.outcome.simple_return[0]) < 0:
        return []
    buffer = plan.function.results[result]
    return [
        (result, Returned((Step("item", RETURN),), tuple(buffer.shape), np.dtype(buffer.dtype)))
    ]
