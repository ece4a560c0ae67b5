"""Pickling a same-point prep: its arguments, its draws, and a probe that checks the rest."""

import pickle
from typing import Any

import numpy as np

from pyad.call._fast import Layout
from pyad.call.arguments.containers import Copier
from pyad.call.plan.plans import DERIVATIVE
from pyad.call.run.engine import Engine
from pyad.operators.same_point import Snapshot, take_snapshot
from pyad.params import Params
from pyad.recording.journal import Journal


def plain_snapshot(engine: Engine, snapshot: Snapshot) -> dict[str, Any]:
    forward_inputs, wrt = snapshot.saved.forward_inputs, engine.spec.wrt
    blocks: dict[int, bytearray] = {}

    def portable(array: np.ndarray) -> Any:
        is_param = isinstance(wrt, Params) and array in wrt
        is_plain = type(array) is np.ndarray and array.dtype.kind in "biufc"
        return _View(array, blocks) if is_plain and not is_param else array

    outcomes = forward_inputs.journal.outcomes if forward_inputs.journal else []
    if not forward_inputs.variant.recording.uses_results:  # only the draws are read again
        outcomes = [(_if_numeric(result), error) for result, error in outcomes]
    return {
        "arguments": Copier(portable, keeps=Snapshot.is_kept)(snapshot.arguments),
        "effects": outcomes,
        "value": snapshot.value,
        "probe": _probe(engine, snapshot),
    }


def restored(engine: Engine, plain: dict[str, Any]) -> Snapshot:
    """Sweep forward at a stored point, and make sure that it is the same one."""
    journal = Journal((*plain["arguments"], *engine.last_arguments))
    journal.outcomes = list(plain["effects"])
    snapshot = take_snapshot(engine, plain["arguments"], journal)._replace(value=plain["value"])
    leaves = snapshot.saved.forward_inputs.variant.wrt.leaves
    for leaf, now, then in zip(leaves, _probe(engine, snapshot), plain["probe"], strict=True):
        tolerance = np.sqrt(np.finfo(leaf.layout.dtype).eps) * np.nan_to_num(then[0], posinf=0)
        if not np.allclose(now, then, rtol=0, atol=tolerance, equal_nan=True):
            raise pickle.UnpicklingError(
                f"`{engine.spec.parameters.function}` has another derivative here than at the "
                "point that was pickled.\nSomething that it reads besides its arguments has "
                "changed. Pass that as an argument, or prepare again."
            )
    return snapshot


class _View:
    """A proxy that pickles as an array with the same strides and the same overlaps."""

    def __init__(self, array: np.ndarray, blocks: dict[int, bytearray]) -> None:
        whole = array.base if isinstance(array.base, np.ndarray) else array
        if not whole.flags.forc:
            whole = array = array.copy()
        if id(whole) not in blocks:
            blocks[id(whole)] = bytearray(whole.tobytes("A"))
        offset = array.ctypes.data - whole.ctypes.data if array.size else 0
        self._whole = whole  # its id must stay its own
        self._parts = array.shape, array.dtype.str, blocks[id(whole)], offset, array.strides

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, self._parts


def _if_numeric(value: object) -> Any:
    return value if isinstance(value, np.ndarray | np.generic | int | float | complex) else None


def _probe(engine: Engine, snapshot: Snapshot) -> list[tuple[float, complex]]:
    """Of each leaf of one pullback: the sum of its magnitudes, and a weighted sum."""

    def weights(layout: Layout) -> np.ndarray:
        waves = np.cos(np.arange(np.prod(layout.shape, dtype=int)))
        return waves.astype(layout.dtype).reshape(layout.shape)

    variant = snapshot.saved.forward_inputs.variant
    seed = variant.outputs.holding([weights(leaf.layout) for leaf in variant.outputs.leaves])
    (cotangent,) = snapshot.saved.sweep(engine, DERIVATIVE, (seed,), (None,))
    pairs = zip(variant.wrt.leaves, variant.wrt.leaves_of(cotangent, "cotangent"), strict=True)
    with np.errstate(all="ignore"):
        return [
            (float(np.sum(np.abs(found))), complex(np.sum(weights(leaf.layout) * found)))
            for leaf, found in pairs
        ]
