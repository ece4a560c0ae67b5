"""The inputs of an exported program that are no arguments, and so become its constants."""

from typing import Any

import numpy as np

from pyad.call._fast import Binding
from pyad.call.plan.plans import Plan
from pyad.embedding.pointer_map import Input, PointerMap
from pyad.errors import PreparationMismatchError, UnsupportedError


def present_inputs(plan: Plan, args: tuple[Any, ...]) -> list[np.ndarray]:
    """The recording's inputs, in order."""
    binding = Binding(plan.variant, len(plan.function.inputs))
    if not binding.bind(args):
        row, problem = binding.missed
        raise PreparationMismatchError(
            f"`{plan.variant.label(row or 0)}` {problem} while `{plan.spec.parameters.function}` "
            "was being exported.\nChange it only before or afterwards."
        )
    return binding.input_arrays()


def freeze(plan: Plan, pointers: PointerMap) -> None:
    """Give each input that has no slot a copy of its own, which overlaps nothing."""
    inputs, ports = pointers.inputs, plan.recording.arrays
    # A `Params` array that an argument holds is that argument.
    slots = {id(leaf): slot for slot, (_, leaf) in enumerate(pointers.slots)}
    for port in ports:
        if port.is_param and (given := inputs[port.input]).slot is None:
            inputs[port.input] = given._replace(slot=slots.get(id(given.given)))
    _require_separable(plan, pointers)
    for k, given in enumerate(inputs):
        if given.slot is None:
            inputs[k] = Input(None, _copy(given.given), None if given.leader is None else k)


def _require_separable(plan: Plan, pointers: PointerMap) -> None:
    def refuse(cause: str, way_out: str) -> UnsupportedError:
        name = plan.spec.parameters.function
        return UnsupportedError(f"`{name}` can't be exported: {cause}.\n{way_out}")

    written = {row for row, _ in plan.outcome.writes}
    for port in plan.recording.arrays:
        if pointers.inputs[port.input].slot is not None:
            continue
        array, label = pointers.inputs[port.input].given, plan.variant.label(port.source)
        if port.source in written:
            place = plan.recording.sources.entries[port.source].place
            raise refuse(
                f"it writes `{label}` ({place}), which is not an argument", "Pass it as one."
            )
        for path, leaf in pointers.slots:
            if isinstance(leaf, np.ndarray) and np.shares_memory(leaf, array):
                raise refuse(
                    f"`{label}`, which would be frozen, shares memory with the argument "
                    f"`{plan.spec.parameters.spell(path)}`",
                    "Export with a copy of that argument, and as a plain array.",
                )
    fed = {given.slot for given in pointers.inputs}
    for slot, given, size in pointers.fixed:
        if given is not None and given.size and not size and slot not in fed:
            label = plan.spec.parameters.spell(pointers.slots[slot][0])
            raise refuse(
                f"the recording holds only for the very array that is given as `{label}`",
                "Export with a copy of it that nothing else refers to.",
            )


def _copy(array: np.ndarray) -> np.ndarray:
    """With the same strides, and with zeros in place of whatever lies between the elements."""
    if not array.size:
        return array
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    below, span = -sum(r for r in reaches if r < 0), sum(map(abs, reaches)) + array.itemsize
    copy = np.ndarray(array.shape, array.dtype, np.zeros(span, np.uint8), below, array.strides)
    copy[...] = array
    return copy
