"""What a call returns and writes back, for real or on copies of the caller's objects."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from pyad.call.arguments.containers import Copier
from pyad.call.arguments.selection import RETURN, Selection
from pyad.recording.reconstruct import Contents, Known, Number, Reconstructor, Store
from pyad.recording.recording import Recording
from pyad.wrappers import unwrap

ReadResult: TypeAlias = Callable[[int], np.ndarray]


class Outcome:
    """The side effects and the value of a call, in terms of its program's results.

    Only those under `outputs` count. With no `outputs`, the call does all that `f` does.

    Attributes
    ----------
    function, kept
        The recorded function less the results that no one reads, and the new number of each other.
    writes
        The row and the result of each array that is written back.
    simple_return
        The result (or -1), scalar type and constant of a returned value that needs no Python.
    rebuilds
        Whether a call needs `rebuild`.
    """

    def __init__(self, recording: Recording, outputs: Selection | None) -> None:
        self.is_everything = everything = outputs is None
        roots: list[Any] = [RETURN] if outputs is None else outputs.roots
        self.positions: list[int | None] = [None if root == RETURN else root for root in roots]
        self.is_tuple = outputs is not None and outputs.several
        if everything:
            recording = replace(recording, outputs={})
        elif RETURN not in roots:
            recording = replace(recording, returned=Known(None))
        self.recording = recording
        needed = recording.results_needed(everything=everything)
        self.function = recording.function.keeping(needed)
        self.kept = {result: k for k, result in enumerate(needed)}
        self.writes = [
            (array.source, self.kept[array.result])
            for array in recording.arrays
            if array.written and array.result is not None and (everything or array.is_output)
        ]
        self._stores = [store for store in recording.stores if everything or store.is_output]
        simple = self._simple_return()
        self.simple_return = simple or (-1, None, None)
        self.rebuilds = simple is None or bool(self._stores)

    def rebuild(
        self, args: Sequence[object], result: ReadResult
    ) -> tuple[object, list[tuple[Store, object, object]]]:
        """The returned value, and each store to make with its owner and value."""
        fetch = functools.partial(self.recording.sources.fetch, args=args)
        build = Reconstructor(fetch, lambda k: result(self.kept[k]), self.is_everything).build
        stores = [(store, fetch(store.source), build(store.value)) for store in self._stores]
        return build(self.recording.returned), stores

    def copy_of_value(self, args: Sequence[object], result: ReadResult) -> Any:
        """The value that a commit would give, with copies in place of the output arguments."""
        recording, copier = self.recording, Copier(np.copy)
        for array in recording.arrays:
            if array.is_output and array.result is not None:
                contents = result(self.kept[array.result]).view(array.dtype).reshape(array.shape)
                copier.copies[id(recording.sources.fetch(array.source, args))] = contents
        copies = {k: copier(unwrap(args[k])) for k in self.positions if k is not None}
        returned = _replay(recording, args, lambda k: result(self.kept[k]), copier, False)
        values = tuple(returned if k is None else copies[k] for k in self.positions)
        return values if self.is_tuple else values[0]

    def _simple_return(self) -> tuple[int, type | None, object] | None:
        match self.recording.returned:
            case Known(value=value):
                return -1, None, value
            case Contents(result=k):
                return self.kept[k], None, None
            case Number(result=k, kind=kind) if not self.function.results[self.kept[k]].shape:
                return self.kept[k], kind, None
        return None


def example_values(recording: Recording, args: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
    """Values with the structure that a call gives to the arguments and to the returned value."""
    results = recording.function.results

    def zeros(k: int) -> np.ndarray:
        return np.zeros(results[k].shape, results[k].dtype)

    copier = Copier(lambda array: array)
    values = tuple(copier(unwrap(arg)) if recording.stores else unwrap(arg) for arg in args)
    return values, _replay(recording, args, zeros, copier, everything=True)


def _replay(
    recording: Recording, args: Sequence[Any], result: ReadResult, copier: Copier, everything: bool
) -> Any:
    """As `Outcome.rebuild`, with the stores made, to copies alone."""
    reconstructor = Reconstructor(
        lambda row: copier(recording.sources.fetch(row, args)), result, everything
    )
    returned = reconstructor.build(recording.returned)
    waiting = [
        (store, id(recording.sources.fetch(store.source, args)))
        for store in recording.stores
        if everything or store.is_output
    ]
    # A stored value may bring in further objects, which are then stored to too.
    while ready := [pair for pair in waiting if pair[1] in copier.copies]:
        waiting = [pair for pair in waiting if pair[1] not in copier.copies]
        for store, owner in ready:
            store.apply(copier.copies[owner], reconstructor.build(store.value))
    return returned
