"""How the pointers of a call from C map onto a plan. `embedded.pxi` copies these into structs.

A *slot* is a position in the call's list of argument pointers: there is one for each leaf.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pyad.call.plans import Plan
from pyad.call.selection import RETURN
from pyad.call.trees import Leaf
from pyad.record.sources import NO_PARENT, Access, Sources, Test
from pyad.structure import Path, walk
from pyad.tracing.arrays import real_form

_NONE = -1


class Input(NamedTuple):
    """One of the recording's inputs. Its elements lie from `low` to `high` bytes past its address.

    It must keep its distance from the input `leader`, and if `exclusive` meet no other.
    """

    slot: int
    given: int
    low: int
    high: int
    alignment: int
    leader: int
    exclusive: bool


class Fixed(NamedTuple):
    """A slot that must hold the `size` bytes at `given`; or with no size, that very address."""

    slot: int
    given: int
    size: int


class Output(NamedTuple):
    """A result that goes back to an input. `strides` is their address, or 0 for C order."""

    input: int
    result: int
    strides: int


class Dense(NamedTuple):
    """A seed, a returned value or a cotangent. `argument` is its entry in `args_to_zero`."""

    result: int
    size: int
    alignment: int
    argument: int = _NONE
    zeros: int = 0


class Wiring:
    """For a plan whose guards hold for `args`. `arrays` are the recording's inputs in that call."""

    def __init__(self, plan: Plan, args: tuple[Any, ...], arrays: Sequence[np.ndarray]) -> None:
        self._kept: list[np.ndarray] = []
        self._recording, self._args = plan.recording, args
        self.slots: list[tuple[Path, Any]] = list(walk(plan.variant.task.arguments(args)))
        self.inputs = self._inputs(arrays)
        self.fixed = self._fixed()
        ports = {array.row: array.input for array in plan.recording.arrays}
        self.outputs = [
            Output(ports[row], result, self._strides(arrays[ports[row]]))
            for row, result in plan.writes
        ]
        self.has_reverse = plan.has_reverse
        self.unit_seed = 0 if plan.unit_seed is None else self._address(plan.unit_seed)
        self.returned = [_dense(plan, result) for result in _returned_results(plan)]
        self.seeds = (
            [self._seed(leaf) for leaf in plan.directions.leaves] if plan.directions else []
        )
        leaves = plan.derivatives.leaves if plan.derivatives else []
        self.outs = [
            _dense(plan, k)._replace(argument=_NONE if leaf.argument is None else leaf.argument)
            for k, leaf in enumerate(leaves, len(plan.function.results) - len(leaves))
        ]

    def _inputs(self, arrays: Sequence[np.ndarray]) -> list[Input]:
        recording = self._recording
        slots: dict[Any, int] = {
            tuple(step.key for step in path): k for k, (path, _) in enumerate(self.slots)
        }

        def plain(port: Any) -> Input:
            array, slot = arrays[port.input], slots.get(_keys(recording.sources, port.row), _NONE)
            alignment = array.dtype.alignment
            return Input(slot, self._address(array), 0, 0, alignment, port.input, False)

        inputs = {scalar.input: plain(scalar) for scalar in recording.scalars}
        for port in recording.arrays:
            array = arrays[port.input]
            low, high = (end - array.ctypes.data if array.size else 0 for end in byte_bounds(array))
            inputs[port.input] = plain(port)._replace(
                low=low,
                high=high,
                leader=recording.arrays[port.group].input,
                exclusive=port.written or port.is_param,
            )
        return [inputs[k] for k in range(len(inputs))]

    def _fixed(self) -> list[Fixed]:
        """The slots that feed no input, unless `f` reads them by no route at all."""
        recording, sources = self._recording, self._recording.sources
        rows = [guard.row for guard in sources.guards if guard.test in (Test.IS, Test.EQUAL)]
        rows += [port.row for ports in (recording.arrays, recording.scalars) for port in ports]
        values = [sources.fetch(row, self._args) for row in rows]
        read, fed, fixed = set(map(id, values)), {port.slot for port in self.inputs}, []
        for slot, (_, leaf) in enumerate(self.slots):
            if slot in fed:
                continue
            if (array := as_pointee(leaf)) is None:
                fixed.append(Fixed(slot, 0, 0))
            elif id(leaf) in read:
                size = 0 if array is leaf else array.nbytes
                fixed.append(Fixed(slot, self._address(array), size))
        return fixed

    def _seed(self, leaf: Leaf) -> Dense:
        zeros = self._address(leaf.zeros())
        return Dense(_NONE, leaf.nbytes, leaf.layout.dtype.alignment, zeros=zeros)

    def _strides(self, array: np.ndarray) -> int:
        if array.flags.c_contiguous:
            return 0
        return self._address(np.array(real_form(array).strides, np.intp))

    def _address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data


def as_pointee(leaf: Any) -> np.ndarray | None:
    """What a pointer to an array or a number points to. Other leaves take no pointer."""
    if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
        return None
    array = np.asanyarray(leaf)
    return array if array.dtype.kind in "biufc" else None


def _keys(sources: Sources, row: int) -> tuple[Any, ...] | None:
    """The keys that lead to a row, from the arguments and through their members alone."""
    access, parent, key = sources.rows[row][:3]
    if parent == NO_PARENT:
        return (key,) if access is Access.ARGUMENT else None
    keys = _keys(sources, parent)
    if keys is None or access not in (Access.ITEM, Access.DICT_ITEM, Access.ATTRIBUTE):
        return None
    return keys if access is Access.ATTRIBUTE and key == "__dict__" else (*keys, key)


def _returned_results(plan: Plan) -> list[int]:
    if not plan.has_reverse:
        return list(plan.simple_return[:1]) if plan.simple_return[0] >= 0 else []
    pairs = zip(plan.outputs, plan.variant.outputs.leaves, strict=True)
    return [result for result, leaf in pairs if leaf.path[0].key == RETURN]


def _dense(plan: Plan, result: int) -> Dense:
    buffer = plan.function.results[result]
    unit = np.dtype(buffer.dtype).itemsize
    return Dense(result, int(np.prod(buffer.shape)) * unit, unit)
