"""What a call would leave behind, built on copies so that the caller's objects stay as they are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyad.call._fast import Runner
from pyad.call.arguments.containers import Copier
from pyad.call.arguments.selection import RETURN
from pyad.recording.reconstruct import Reconstructor
from pyad.recording.recording import Recording
from pyad.wrappers import unwrap


def copy_of_value(runner: Runner, args: Sequence[Any]) -> Any:
    """The value that `runner.commit` would give, with copies in place of the output arguments."""
    plan = runner.plan
    recording, outputs = plan.recording, plan.variant.spec.outputs
    result, copier = plan.results_by(runner.result), Copier(np.copy)
    for array in recording.arrays:
        if array.is_output and array.result is not None:
            contents = result(array.result).view(array.dtype).reshape(array.shape)
            copier.copies[id(recording.sources.fetch(array.row, args))] = contents
    copies = {root: copier(unwrap(args[root])) for root in outputs.roots if root != RETURN}
    returned = _replay(recording, args, result, copier, everything=False)
    return outputs.pack([copies.get(root, returned) for root in outputs.roots])


def example_values(recording: Recording, args: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
    """Values with the structure that a call gives to the arguments and to the returned value."""
    results = recording.function.results

    def zeros(k: int) -> np.ndarray:
        return np.zeros(results[k].shape, results[k].dtype)

    copier = Copier(lambda array: array)
    values = tuple(copier(unwrap(arg)) if recording.stores else unwrap(arg) for arg in args)
    return values, _replay(recording, args, zeros, copier, everything=True)


def _replay(
    recording: Recording,
    args: Sequence[Any],
    result: Callable[[int], np.ndarray],
    copier: Copier,
    *,
    everything: bool,
) -> Any:
    """As `Plan.rebuild`, with the stores made, to copies alone."""
    reconstructor = Reconstructor(
        lambda row: copier(recording.sources.fetch(row, args)), result, everything
    )
    returned = reconstructor.build(recording.returned)
    waiting = [
        (store, id(recording.sources.fetch(store.row, args)))
        for store in recording.stores
        if everything or store.is_output
    ]
    # A stored value may bring in further objects, which are then stored to in their turn.
    while ready := [pair for pair in waiting if pair[1] in copier.copies]:
        waiting = [pair for pair in waiting if pair[1] not in copier.copies]
        for store, owner in ready:
            store.apply(copier.copies[owner], reconstructor.build(store.value))
    return returned
