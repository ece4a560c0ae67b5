"""What a call would leave behind, built on copies so that the caller's objects stay as they are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyad.call.containers import blank_like, set_member
from pyad.record.recording import Recording
from pyad.record.templates import Rebuilder
from pyad.structure import members
from pyad.wrappers import unwrap

_DEEPEST = 100


class _Copier:
    """Copies containers, and arrays through `copy_array`. What was shared stays shared."""

    def __init__(self, copy_array: Callable[[np.ndarray], np.ndarray]) -> None:
        self.copy_array = copy_array
        self.copies: dict[int, Any] = {}

    def __call__(self, value: Any, depth: int = 0) -> Any:
        if id(value) in self.copies:
            return self.copies[id(value)]
        if isinstance(value, np.ndarray):
            return self.copies.setdefault(id(value), self.copy_array(value))
        inside = members(value)
        if inside is None or depth > _DEEPEST:
            return value
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [self(member, depth + 1) for _, member in inside])
        twin = blank_like(value)
        if hasattr(value, "__dict__"):  # stores to attributes are made through it
            self.copies[id(vars(value))] = vars(twin)
        self.copies[id(value)] = twin
        for step, member in inside:
            set_member(twin, step, self(member, depth + 1))
        return twin


def final_values(
    recording: Recording,
    args: Sequence[Any],
    positions: Sequence[int],
    result: Callable[[int], np.ndarray],
) -> tuple[dict[int, Any], Any]:
    """Copies of the output arguments as a call leaves them, by position, and the returned value."""
    copier = _Copier(np.copy)
    for array in recording.arrays:
        if array.is_output and array.result is not None:
            contents = result(array.result).view(array.dtype).reshape(array.shape)
            copier.copies[id(recording.sources.fetch(array.row, args))] = contents
    copies = {position: copier(unwrap(args[position])) for position in positions}
    return copies, _replay(recording, args, result, copier, everything=False)


def specimens(recording: Recording, args: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
    """Values with the structure that a call gives to the arguments and to the returned value."""
    results = recording.function.results

    def zeros(k: int) -> np.ndarray:
        return np.zeros(results[k].shape, results[k].dtype)

    copier = _Copier(lambda array: array)
    values = tuple(copier(unwrap(arg)) if recording.stores else unwrap(arg) for arg in args)
    return values, _replay(recording, args, zeros, copier, everything=True)


def _replay(
    recording: Recording,
    args: Sequence[Any],
    result: Callable[[int], np.ndarray],
    copier: _Copier,
    *,
    everything: bool,
) -> Any:
    """As `Recording.commit`, but storing to copies alone."""
    rebuilder = Rebuilder(
        lambda row: copier(recording.sources.fetch(row, args)), result, everything
    )
    returned = rebuilder.build(recording.returned)
    waiting = [
        (store, id(recording.sources.fetch(store.row, args)))
        for store in recording.stores
        if everything or store.is_output
    ]
    # A stored value may bring in further objects, which are then stored to in their turn.
    while ready := [pair for pair in waiting if pair[1] in copier.copies]:
        waiting = [pair for pair in waiting if pair[1] not in copier.copies]
        for store, owner in ready:
            store.apply(copier.copies[owner], rebuilder.build(store.value))
    return returned
